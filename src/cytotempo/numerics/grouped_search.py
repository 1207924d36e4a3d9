"""The nearest points among each query's nearest k-means groups, as many as a sample shows to be needed."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ..core.parallel import imap
from .blocks import stack_blocks
from .exact_search import as_probes, as_targets, rough_centre, scan, search_all
from .moments import group_sums

TARGET_RECALL = 0.975  # of the true neighbours; docs/performance.md has the recall that results
_RECALL_SAMPLE = 1000  # queries; they tell the recall to about half a percentage point
# In many noisy dimensions, a point near the centre of its group is a neighbour to many, and one at the rim to few.
# These three gave the fewest products for the recall on a million simulated cells.
_SHELL = 400  # points; a larger group is cut into shells
_SPREAD_WEIGHTS = (0.0, 0.35)  # how much a shell's spread adds to its distance; the sample chooses
_SURE_RECALL = 0.8  # is found in the groups that every query visits


def k_means(points: np.ndarray, centres: np.ndarray, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Lloyd's steps from the given centres: the new centres, and each point's group. Empty groups are dropped.

    scikit-learn's sums depend on its number of threads, and so would every neighbour graph.
    """
    single = np.ascontiguousarray(points, np.float32)
    for _ in range(n_steps):
        nearest = search_all(centres.astype(np.float32), single, 1)[:, 0]
        _, groups, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        before, centres = centres, group_sums(single, groups, len(sizes)) / sizes[:, None]
        if np.array_equal(centres, before):
            break
    return centres, groups


def _group_centres(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    n_groups = int(np.ceil(1.5 * np.sqrt(len(points))))
    sample = points[rng.choice(len(points), min(len(points), 50 * n_groups), replace=False)]
    return k_means(sample, sample[:n_groups], 6)[0].astype(np.float32)


def _shells(points: np.ndarray, centres: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut groups by the distance from their centre: each point's shell, and the shells' centres and spreads."""
    squares = stack_blocks(lambda block, own: ((block - centres[own]) ** 2).sum(axis=1), points, group)
    sizes, order = np.bincount(group), np.lexsort((squares, group))
    n_shells, place = np.maximum(np.rint(sizes / _SHELL).astype(int), 1), np.empty(len(points), int)
    place[order] = np.arange(len(points)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    n_shells[sizes == 0] = 0
    shell = (np.cumsum(n_shells) - n_shells)[group] + place * n_shells[group] // sizes[group]
    sizes = np.bincount(shell)
    means = group_sums(points, shell, len(sizes)) / sizes[:, None]
    return shell, means.astype(np.float32), np.bincount(shell, squares) / sizes


def _distances(probes: np.ndarray, centre_targets: np.ndarray) -> np.ndarray:
    """Half the squared distance of each probe from each centre, with what was added for its spread."""
    own = np.einsum("ij,ij->i", probes[:, :-1], probes[:, :-1]) / 2
    return np.column_stack([probes, own]) @ np.pad(centre_targets, ((0, 0), (0, 1)), constant_values=1).T


def _extent(distances: np.ndarray, needed: np.ndarray, sizes: np.ndarray, k: int) -> tuple[float, int, float]:
    """How far queries must look to reach the target recall and to meet `k` points, from the groups that some needed.

    Each visits its nearest groups, and those within a multiple of the last one's distance: a query to which many groups
    are about equally near visits more. Returns the mean number of points met, that number of groups and that multiple.
    """
    place = np.take_along_axis(distances.argsort(axis=1).argsort(axis=1), needed, axis=1)
    n_sure = int(max(np.quantile(place, _SURE_RECALL), np.searchsorted(np.cumsum(np.sort(sizes)), k))) + 1
    last = np.sort(distances, axis=1)[:, [n_sure - 1]].clip(1e-20)
    reach = max(1.0, float(np.quantile(np.take_along_axis(distances, needed, axis=1) / last, TARGET_RECALL)))
    return float(((distances <= reach * last) @ sizes).mean()), n_sure, reach


def search_groups(
    points: np.ndarray, queries: np.ndarray, k: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's `k` nearest points, unordered, and an order of the queries that keeps near ones together."""
    coarse = _group_centres(points, rng)
    coarse_group = search_all(coarse, points, 1)[:, 0]
    group, centres, spreads = _shells(points, coarse, coarse_group)
    origin = rough_centre(points)
    sample = queries[rng.choice(len(queries), min(len(queries), _RECALL_SAMPLE), replace=False)]
    needed, sizes = group[search_all(points, sample, k)], np.bincount(group)
    options = [as_targets(centres, origin) for _ in _SPREAD_WEIGHTS]
    for option, weight in zip(options, _SPREAD_WEIGHTS, strict=True):
        option[:, -1] += weight * spreads / 2
    extents = [_extent(_distances(as_probes(sample, origin), option), needed, sizes, k) for option in options]
    (n_met, n_sure, reach), centre_targets = min(extents), options[extents.index(min(extents))]
    if n_met > len(points) / 2:  # structureless data: grouping would save nothing
        return search_all(points, queries, k, "Neighbours"), np.arange(len(queries))

    by_group = np.argsort(group, kind="stable").astype(np.int32)
    bounds = np.searchsorted(group[by_group], np.arange(len(centres) + 1))
    targets = as_targets(points[by_group], origin)

    # A query's nearest groups come first: they offer it close points, which the rest seldom displace.
    n_first = min(n_sure, int(np.ceil(2 * k * len(centres) / len(points))))

    def visits(wanted: np.ndarray) -> Iterator[tuple[np.ndarray, int, int]]:
        rows, groups = np.divmod(np.flatnonzero(wanted), len(centres))
        popularity = np.bincount(groups, minlength=len(centres))
        visitors = np.split(rows[np.argsort(groups.astype(np.uint16), kind="stable")], np.cumsum(popularity))
        order = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
        return ((visitors[g], bounds[g], bounds[g + 1]) for g in order)

    def search(chunk: np.ndarray) -> np.ndarray:
        probes = as_probes(queries[chunk], origin)
        scores = _distances(probes, centre_targets)
        nearest = np.sort(np.partition(scores, n_sure - 1, axis=1)[:, :n_sure])  # far quicker than argpartition
        first, visited = scores <= nearest[:, [n_first - 1]], scores <= reach * nearest[:, -1:].clip(1e-20)
        return by_group[scan(probes, targets, chain(visits(first), visits(visited & ~first)), k)]

    # Queries that lie close together visit the same groups, which makes the tiles tall.
    own_group = coarse_group if queries is points else search_all(coarse, queries, 1)[:, 0]
    chunks = np.array_split(np.argsort(_tour(coarse)[own_group], kind="stable"), max(1, len(queries) // 4096))
    candidates = np.empty((len(queries), k), np.int32)
    for chunk, found in zip(chunks, imap(search, chunks, "Neighbours", unit="blocks of cells"), strict=True):
        candidates[chunk] = found
    return candidates, np.concatenate(chunks)


def _tour(centres: np.ndarray) -> np.ndarray:
    """Each centre's place on a walk that always steps to the nearest centre not yet seen."""
    place = np.full(len(centres), -1)
    here = 0
    for step in range(len(centres)):
        place[here] = step
        here = int(np.where(place < 0, ((centres - centres[here]) ** 2).sum(axis=1), np.inf).argmin())
    return place

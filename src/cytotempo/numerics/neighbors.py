"""Euclidean nearest neighbours, by matrix products over tiles.

The exact search visits every tile. The approximate one groups the points by k-means and visits only each query's
nearest groups, as many as a sample of exact searches shows to be needed.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.parallel import imap
from .blocks import stack_blocks
from .kernels import kernel
from .moments import group_sums

EXACT_UP_TO = 20_000  # a choice: up to here, the exact search takes only seconds
TARGET_RECALL = 0.975  # of the true neighbours; docs/performance.md has the recall that results
_TILE = (256, 6144)  # queries x points: the products stay in cache
SPARE = 4  # extra candidates, so that float32 round-off cannot push out a true neighbour
_WORTH_BOUNDING = 8  # neighbours; a smaller heap is kept at little cost
_RECALL_SAMPLE = 1000  # queries; they tell the recall to about half a percentage point
# In many noisy dimensions, a point near the centre of its group is a neighbour to many, and one at the rim to few.
# These three gave the fewest products for the recall on a million simulated cells.
_SHELL = 400  # points; a larger group is cut into shells
_SPREAD_WEIGHTS = (0.0, 0.35)  # how much a shell's spread adds to its distance; the sample chooses
_SURE_RECALL = 0.8  # is found in the groups that every query visits


class Neighbors(NamedTuple):
    indices: np.ndarray  # queries x k, nearest first
    distances: np.ndarray


def nearest_neighbors(
    points: np.ndarray, k: int, *, queries: np.ndarray | None = None, exact: bool | None = None, seed: int = 0
) -> Neighbors:
    """Each point's `k` nearest other points, or each query's `k` nearest points; fewer if there are not enough.

    The search is exact up to `EXACT_UP_TO` points or queries, unless `exact` says otherwise. Among identical
    points the choice is random, so the order of the cells favours none.
    """
    own = queries is None
    points = np.ascontiguousarray(points, dtype=np.float32)
    queries = points if queries is None else np.ascontiguousarray(queries, dtype=np.float32)
    k = min(k, len(points) - own)
    n_candidates = min(k + own + SPARE, len(points))
    if exact is None:
        exact = min(len(points), len(queries)) <= EXACT_UP_TO
    rng = np.random.default_rng(seed)
    if exact:
        candidates = _search_all(points, queries, n_candidates, "Neighbours")
    else:
        candidates = _search_groups(points, queries, n_candidates, rng)
    found = _rank(points, queries, candidates, k, own)
    if k > 0:
        draw_among_twins(points, found.indices, own, rng)
    return found


def _targets(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Rows [p, |p|²/2]. Against a probe [-q, 1], the product ranks points as their distance from q does."""
    targets = np.empty((len(points), points.shape[1] + 1), np.float32)
    centred = np.subtract(points, centre, out=targets[:, :-1])
    targets[:, -1] = np.einsum("ij,ij->i", centred, centred) / 2
    return targets


def _probes(queries: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return np.hstack([centre - queries, np.ones((len(queries), 1), np.float32)])


def _centre(points: np.ndarray) -> np.ndarray:
    return np.median(points[:: max(1, len(points) // 100)], axis=0)


def _scan(probes: np.ndarray, targets: np.ndarray, visits: Iterable[tuple[np.ndarray, int, int]], k: int) -> np.ndarray:
    """Each probe's `k` best targets, unordered. A visit offers the targets start:stop to some rows of `probes`."""
    scores = np.full((len(probes), k), np.inf, np.float32)
    best = np.zeros((len(probes), k), np.int32)
    buffer = np.empty(_TILE[0] * _TILE[1], np.float32)
    for rows, start, stop in visits:
        height = _TILE[0] * (4 if 4 * (stop - start) <= _TILE[1] else 1)  # a narrow tile has room for more queries
        for first_row in range(0, len(rows), height):
            tile_rows = rows[first_row : first_row + height]
            tile_probes = probes.take(tile_rows, axis=0)
            for first in range(start, stop, _TILE[1]):
                tile_targets = targets[first : min(first + _TILE[1], stop)]
                tile = buffer[: len(tile_rows) * len(tile_targets)].reshape(len(tile_rows), -1)
                np.matmul(tile_probes, tile_targets.T, out=tile)
                if (
                    k >= _WORTH_BOUNDING
                    and tile.shape[1] >= 16 * k
                    and np.isinf(scores[tile_rows[0], 0])
                    and np.isinf(scores[tile_rows]).all()
                ):
                    scores[tile_rows] = _bound(tile, k)
                keep_smallest(tile, tile_rows, first, scores, best)
    return best


def _bound(tile: np.ndarray, k: int) -> np.ndarray:
    """For each row, a value just above its `k` smallest or a few more. Heaps that start from it take few others in."""
    n_lanes = 8 * k
    lanes = tile[:, : tile.shape[1] // n_lanes * n_lanes].reshape(len(tile), -1, n_lanes).min(axis=1)
    return np.nextafter(np.partition(lanes, k - 1, axis=1)[:, [k - 1]], np.float32(np.inf))


@kernel()
def keep_smallest(tile: np.ndarray, rows: np.ndarray, first: int, scores: np.ndarray, best: np.ndarray) -> None:
    """Offer ``tile[i, j]``, as item ``first + j``, to the max-heap ``scores[rows[i]]``, ``best[rows[i]]``."""
    k = scores.shape[1]
    for i in range(len(rows)):
        heap, items, worst = scores[rows[i]], best[rows[i]], scores[rows[i], 0]
        for start in range(0, tile.shape[1], 64):
            run = tile[i, start : start + 64]
            hit = False
            for j in range(len(run)):  # no branch, so it vectorises; nearly every run is then skipped
                hit |= run[j] < worst
            if not hit:
                continue
            for j in range(len(run)):
                if run[j] < worst:
                    slot, child = 0, 1
                    while child < k:
                        child += heap[min(child + 1, k - 1)] > heap[child]  # a branch here could not be predicted
                        if heap[child] <= run[j]:
                            break
                        heap[slot], items[slot] = heap[child], items[child]
                        slot, child = child, 2 * child + 1
                    heap[slot], items[slot] = run[j], first + start + j
                    worst = heap[0]


def _search_all(points: np.ndarray, queries: np.ndarray, k: int, description: str | None = None) -> np.ndarray:
    centre = _centre(points)
    targets = _targets(points, centre)

    def search(start: int) -> np.ndarray:
        probes = _probes(queries[start : start + 2 * _TILE[0]], centre)
        return _scan(probes, targets, [(np.arange(len(probes)), 0, len(targets))], k)

    return np.concatenate(
        list(imap(search, range(0, max(len(queries), 1), 2 * _TILE[0]), description, unit="blocks of cells"))
    )


def k_means(points: np.ndarray, centres: np.ndarray, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Lloyd's steps from the given centres: the new centres, and each point's group. Empty groups are dropped.

    scikit-learn's sums depend on its number of threads, and so would every neighbour graph.
    """
    single = np.ascontiguousarray(points, np.float32)
    for _ in range(n_steps):
        nearest = _search_all(centres.astype(np.float32), single, 1)[:, 0]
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


def _search_groups(points: np.ndarray, queries: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    coarse = _group_centres(points, rng)
    coarse_group = _search_all(coarse, points, 1)[:, 0]
    group, centres, spreads = _shells(points, coarse, coarse_group)
    origin = _centre(points)
    sample = queries[rng.choice(len(queries), min(len(queries), _RECALL_SAMPLE), replace=False)]
    needed, sizes = group[_search_all(points, sample, k)], np.bincount(group)
    options = [_targets(centres, origin) for _ in _SPREAD_WEIGHTS]
    for option, weight in zip(options, _SPREAD_WEIGHTS, strict=True):
        option[:, -1] += weight * spreads / 2
    extents = [_extent(_distances(_probes(sample, origin), option), needed, sizes, k) for option in options]
    (n_met, n_sure, reach), centre_targets = min(extents), options[extents.index(min(extents))]
    if n_met > len(points) / 2:  # structureless data: grouping would save nothing
        return _search_all(points, queries, k, "Neighbours")

    by_group = np.argsort(group, kind="stable").astype(np.int32)
    bounds = np.searchsorted(group[by_group], np.arange(len(centres) + 1))
    targets = _targets(points[by_group], origin)

    # A query's nearest groups come first: they fill its heap with close points, which the rest seldom displace.
    n_first = min(n_sure, int(np.ceil(2 * k * len(centres) / len(points))))

    def visits(wanted: np.ndarray) -> Iterator[tuple[np.ndarray, int, int]]:
        rows, groups = np.divmod(np.flatnonzero(wanted), len(centres))
        popularity = np.bincount(groups, minlength=len(centres))
        visitors = np.split(rows[np.argsort(groups.astype(np.uint16), kind="stable")], np.cumsum(popularity))
        order = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
        return ((visitors[g], bounds[g], bounds[g + 1]) for g in order)

    def search(chunk: np.ndarray) -> np.ndarray:
        probes = _probes(queries[chunk], origin)
        scores = _distances(probes, centre_targets)
        nearest = np.sort(np.partition(scores, n_sure - 1, axis=1)[:, :n_sure])  # far quicker than argpartition
        first, visited = scores <= nearest[:, [n_first - 1]], scores <= reach * nearest[:, -1:].clip(1e-20)
        return by_group[_scan(probes, targets, chain(visits(first), visits(visited & ~first)), k)]

    # Queries that lie close together visit the same groups, which makes the tiles tall.
    own_group = coarse_group if queries is points else _search_all(coarse, queries, 1)[:, 0]
    chunks = np.array_split(np.argsort(_tour(coarse)[own_group], kind="stable"), max(1, len(queries) // 4096))
    candidates = np.empty((len(queries), k), np.int32)
    for chunk, found in zip(chunks, imap(search, chunks, "Neighbours", unit="blocks of cells"), strict=True):
        candidates[chunk] = found
    return candidates


def _tour(centres: np.ndarray) -> np.ndarray:
    """Each centre's place on a walk that always steps to the nearest centre not yet seen."""
    place = np.full(len(centres), -1)
    here = 0
    for step in range(len(centres)):
        place[here] = step
        here = int(np.where(place < 0, ((centres - centres[here]) ** 2).sum(axis=1), np.inf).argmin())
    return place


def _rank(points: np.ndarray, queries: np.ndarray, candidates: np.ndarray, k: int, own: bool) -> Neighbors:
    """Order the candidates by true distance: that of the products is too rough for close or identical cells."""
    found = Neighbors(np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32))
    step = max(1, 2**18 // (candidates.shape[1] * points.shape[1]))

    def rank(start: int) -> None:
        indices = candidates[start : start + step]
        gaps = points.take(indices, axis=0)
        gaps -= queries[start : start + step, None]
        squared = np.einsum("ijk,ijk->ij", gaps, gaps)
        if own:
            squared[indices == np.arange(start, start + len(indices))[:, None]] = np.inf
        # Non-negative floats sort as their bits do, so one integer sort orders by distance and then by index.
        keys = np.sort(squared.view(np.int32).astype(np.int64) << 32 | indices, axis=1)[:, :k]
        found.indices[start : start + step] = keys & (2**32 - 1)
        found.distances[start : start + step] = np.sqrt((keys >> 32).astype(np.int32).view(np.float32))

    for _ in imap(rank, range(0, len(queries), step), ahead=64):
        pass
    return found


def draw_among_twins(points: np.ndarray, indices: np.ndarray, own: bool, rng: np.random.Generator) -> None:
    """Where a row of `indices` ends among identical points, give it its own random draw of them, in place.

    The search keeps the first that it meets, so every such row would lead to the same few cells of the first sample.
    """
    if np.diff(np.sort(points[:, 0])).all():
        return
    suspects = rng.permutation(np.flatnonzero(pd.Index(points[:, 0]).duplicated(keep=False)))
    as_bytes = points[suspects].view(f"V{points[0].nbytes}").ravel()
    _, kind, sizes = np.unique(as_bytes, return_inverse=True, return_counts=True)
    twins, starts = suspects[np.argsort(kind, kind="stable")], np.cumsum(sizes) - sizes
    group, place = np.full(len(points), -1), np.zeros(len(points), int)
    group[suspects] = np.where(sizes[kind] > 1, kind, -1)
    place[twins] = np.arange(len(twins))

    rows = np.flatnonzero(group[indices[:, -1]] >= 0)
    last = group[indices[rows, -1]]
    inside = group[rows] == last if own else np.zeros(len(rows), bool)
    n_others = sizes[last] - inside
    step = rng.integers(n_others)
    for column in indices.T:
        tied = group[column[rows]] == last
        step += tied
        drawn = starts[last] + step % n_others
        drawn[inside] += drawn[inside] >= place[rows[inside]]  # a point is not its own neighbour
        column[rows[tied]] = twins[drawn[tied]]

"""Euclidean nearest neighbours: candidates from an exact or a grouped search, put in order."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.parallel import imap
from .exact_search import rough_centre, search_all
from .grouped_search import search_groups
from .moments import distances_from

EXACT_UP_TO = 20_000  # a choice: up to here, the exact search takes only seconds
SPARE = 4  # extra candidates, so that float32 round-off cannot push out a true neighbour
_FAR = 300  # a query's distance from the centre over that from its last neighbour; near 1,000, SPARE is too few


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
        candidates, order = search_all(points, queries, n_candidates, "Neighbours"), np.arange(len(queries))
    else:
        candidates, order = search_groups(points, queries, n_candidates, rng)
    found = _rank(points, queries, candidates, order, k, own)
    if found.indices.size == 0:
        return found
    far = _far(points, queries, found.distances[:, -1])
    if len(far):  # on thin curves, in tight clumps or in offset coordinates, which suit a tree
        from scipy.spatial import KDTree  # seldom needed, and slow to import

        candidates[far] = KDTree(points).query(queries[far], range(1, n_candidates + 1))[1]
        found = _rank(points, queries, candidates, order, k, own)
    draw_among_twins(points, found.indices, own, rng)
    return found


def _far(points: np.ndarray, queries: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The queries whose last neighbour is too close for float32 products about the centre to have ranked it."""
    radii = distances_from(queries, rough_centre(points))
    return np.flatnonzero((last > 0) & (radii > _FAR * last))


def _rank(
    points: np.ndarray, queries: np.ndarray, candidates: np.ndarray, order: np.ndarray, k: int, own: bool
) -> Neighbors:
    """Order the candidates by true distance: that of the products is too rough for close or identical cells.

    The queries take their turns in `order`. Near ones share candidates, which then stay in the cache.
    """
    found = Neighbors(np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32))
    step = max(1, 2**18 // (candidates.shape[1] * points.shape[1]))

    def rank(start: int) -> None:
        rows = order[start : start + step]
        indices = candidates[rows]
        gaps = points.take(indices, axis=0)
        gaps -= queries[rows, None]
        squared = np.einsum("ijk,ijk->ij", gaps, gaps)
        if own:
            squared[indices == rows[:, None]] = np.inf
        # Non-negative floats sort as their bits do, so one integer sort orders by distance and then by index.
        keys = np.sort(squared.view(np.int32).astype(np.int64) << 32 | indices, axis=1)[:, :k]
        found.indices[rows] = keys & (2**32 - 1)
        found.distances[rows] = np.sqrt((keys >> 32).astype(np.int32).view(np.float32))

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

"""The nearest points among all, by matrix products over tiles."""

from collections.abc import Iterable

import numpy as np

from ..core.parallel import imap
from .kernels import kernel

_TILE = (256, 6144)  # queries x points: the products stay in cache
_WORTH_BOUNDING = 8  # neighbours; a smaller heap is kept at little cost


def as_targets(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Rows [p, |p|²/2]. Against a probe [-q, 1], the product ranks points as their distance from q does."""
    targets = np.empty((len(points), points.shape[1] + 1), np.float32)
    centred = np.subtract(points, centre, out=targets[:, :-1])
    targets[:, -1] = np.einsum("ij,ij->i", centred, centred) / 2
    return targets


def as_probes(queries: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return np.hstack([centre - queries, np.ones((len(queries), 1), np.float32)])


def rough_centre(points: np.ndarray) -> np.ndarray:
    return np.median(points[:: max(1, len(points) // 100)], axis=0)


def scan(probes: np.ndarray, targets: np.ndarray, visits: Iterable[tuple[np.ndarray, int, int]], k: int) -> np.ndarray:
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


def search_all(points: np.ndarray, queries: np.ndarray, k: int, description: str | None = None) -> np.ndarray:
    centre = rough_centre(points)
    targets = as_targets(points, centre)

    def search(start: int) -> np.ndarray:
        probes = as_probes(queries[start : start + 2 * _TILE[0]], centre)
        return scan(probes, targets, [(np.arange(len(probes)), 0, len(targets))], k)

    return np.concatenate(
        list(imap(search, range(0, max(len(queries), 1), 2 * _TILE[0]), description, unit="blocks of cells"))
    )

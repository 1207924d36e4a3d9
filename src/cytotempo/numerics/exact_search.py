"""The nearest points among all, by matrix products over tiles."""

from collections.abc import Iterable

import numpy as np

from ..core.parallel import imap
from .smallest import Smallest

_TILE = (256, 6144)  # queries x points: the products stay in cache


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
    best = Smallest(len(probes), k)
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
                best.offer(tile, tile_rows, first)
    return best.result()[0]


def search_all(points: np.ndarray, queries: np.ndarray, k: int, description: str | None = None) -> np.ndarray:
    centre = rough_centre(points)
    targets = as_targets(points, centre)

    def search(start: int) -> np.ndarray:
        probes = as_probes(queries[start : start + 2 * _TILE[0]], centre)
        return scan(probes, targets, [(np.arange(len(probes)), 0, len(targets))], k)

    return np.concatenate(
        list(imap(search, range(0, max(len(queries), 1), 2 * _TILE[0]), description, unit="blocks of cells"))
    )

"""Passes over a symmetric matrix of all pairs of cells, a tile at a time. Each pair is computed once."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..core.log import progress
from ..core.parallel import parallel_map
from ..numerics.neighbors import EXACT_UP_TO, SPARE, Neighbors, draw_among_twins, nearest_neighbors
from ..numerics.pairs import pair_distances
from ..numerics.smallest import Smallest

Value = TypeVar("Value")
Tile = Callable[[slice, slice], np.ndarray]  # the float32 entries in some rows and columns

TILE = 320
_WIDE = 200  # from this many features, the products outweigh the rest of a search


def runs(n: int, size: int = TILE) -> list[slice]:
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def visit_tiles(visit: Callable[[slice, slice], Value], n: int, description: str) -> list[Value]:
    """Visit the tiles on and above the diagonal.

    They come in rounds within which no two share a cell, so `visit` may write to its cells' rows of an array.
    """
    parts, results = runs(n), []
    with progress(description, len(parts), "rounds") as advance:
        for turn in range(len(parts)):
            pairs = [(i, (turn - i) % len(parts)) for i in range(len(parts))]
            tiles = [(parts[i], parts[j]) for i, j in pairs if i <= j]
            results += parallel_map(lambda tile: visit(*tile), tiles)
            advance()
    return results


def sum_rows(tile: Tile, n: int, description: str) -> np.ndarray:
    sums = np.zeros(n)

    def add(rows: slice, columns: slice) -> None:
        entries = tile(rows, columns)
        sums[rows] += entries.sum(axis=1)
        if rows != columns:
            sums[columns] += entries.sum(axis=0)

    visit_tiles(add, n, description)
    return sums


def smallest_in_rows(tile: Tile, n: int, k: int, description: str) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's `k` smallest entries, unordered."""
    best, cells = Smallest(n, k), np.arange(n)

    def offer(rows: slice, columns: slice) -> None:
        entries = tile(rows, columns)
        best.offer(entries, cells[rows], columns.start)
        if rows != columns:
            best.offer(np.ascontiguousarray(entries.T), cells[columns], rows.start)

    visit_tiles(offer, n, description)
    return best.result()


class SquaredDistances:
    """Tiles of squared distances between centred points. Round-off may leave them a little below zero."""

    def __init__(self, points: np.ndarray) -> None:
        self._points, self.squares = points, np.einsum("ij,ij->i", points, points)

    def __call__(self, rows: slice, columns: slice | np.ndarray) -> np.ndarray:
        tile = self._points[rows] @ self._points[columns].T
        tile *= -2
        tile += self.squares[columns]
        tile += self.squares[rows, None]
        if isinstance(columns, slice) and rows == columns:
            np.fill_diagonal(tile, 0)
        return tile


def nearest_cells(points: np.ndarray, k: int, seed: int) -> Neighbors:
    """`nearest_neighbors` of centred points. Over many features, computing each pair once halves its time."""
    n, width = points.shape
    if width < _WIDE or n > EXACT_UP_TO:
        return nearest_neighbors(points, k, seed=seed)
    candidates = smallest_in_rows(SquaredDistances(points), n, min(k + 1 + SPARE, n), "Neighbours")[0]
    own = np.arange(n)[:, None]
    distances = np.where(candidates == own, np.inf, pair_distances(points, own, candidates))
    order = np.argsort(distances, axis=1, kind="stable")[:, : min(k, n - 1)]
    found = Neighbors(np.take_along_axis(candidates, order, 1), np.take_along_axis(distances, order, 1))
    draw_among_twins(np.ascontiguousarray(points), found.indices, True, np.random.default_rng(seed))
    return found

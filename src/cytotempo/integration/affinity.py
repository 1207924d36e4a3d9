"""SNF's affinity kernel, reduced to each cell's strongest links without holding all pairs.

The kernel has a heavy tail: most of a row's sum lies outside the cell's neighbourhood, and the strongest links are
not the nearest cells. So small inputs visit every pair, a tile at a time. Large ones look for links among near cells,
and estimate the tail from a sample.
"""

import numpy as np
from scipy import sparse

from ..core.log import decide
from ..core.parallel import imap
from ..numerics.graph import neighbor_matrix, row_normalise
from ..numerics.neighbors import EXACT_UP_TO
from ..numerics.pairs import entry_rows, largest_per_row, pair_distances
from ..numerics.sampling import random_cells
from .all_pairs import SquaredDistances, nearest_cells, runs, smallest_in_rows, sum_rows

_CANDIDATES = 100
_TAIL_SAMPLE = 2000


def _kernel(distances: np.ndarray, reaches: np.ndarray, mu: float) -> np.ndarray:
    """A normal density, up to a constant. `reaches` adds both ends' mean neighbour distances. Overwrites both."""
    reaches += distances
    precision = np.reciprocal(reaches, out=reaches)
    distances *= precision
    distances *= distances
    distances *= -4.5 / mu**2
    np.exp(np.maximum(distances, -60, out=distances), out=distances)  # the floor keeps subnormal numbers out
    distances *= precision
    return distances


class _Affinities:
    def __init__(self, points: np.ndarray, distances: np.ndarray, mu: float) -> None:
        self._points, self._mu, self._squared = points, mu, SquaredDistances(points)
        # The floor is for a cell among copies of itself, and lies above the round-off of the distances.
        self._reach = np.maximum(distances.mean(axis=1), 3e-3 * np.sqrt(self._squared.squares.mean()))

    def of_pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return _kernel(pair_distances(self._points, first, second), self._reach[first] + self._reach[second], self._mu)

    def tile(self, rows: slice, columns: slice | np.ndarray) -> np.ndarray:
        distances = self._squared(rows, columns)
        np.sqrt(np.maximum(distances, 0, out=distances), out=distances)
        return _kernel(distances, self._reach[rows, None] + self._reach[columns], self._mu)


def _among_all(affinities: _Affinities, n: int, k: int) -> sparse.csr_matrix:
    shares = (1 / sum_rows(affinities.tile, n, "Summing affinities")).astype(np.float32)

    def negated(rows: slice, columns: slice) -> np.ndarray:
        return affinities.tile(rows, columns) * (-shares[rows, None] - shares[columns])

    others, values = smallest_in_rows(negated, n, k, "Choosing links")
    return neighbor_matrix(others, -values)


def _among_near(affinities: _Affinities, nearest: np.ndarray, k: int, seed: int) -> sparse.csr_matrix:
    n = len(nearest)
    near = neighbor_matrix(nearest, np.ones(nearest.shape, bool))
    near = near + near.T + sparse.identity(n, bool, "csr")
    sample = random_cells(n, _TAIL_SAMPLE, seed)
    sampled, values = near[:, sample], np.empty(near.nnz, np.float32)

    def links(cells: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some cells' links: the rows among them, the other ends, and a view of the affinities."""
        entries = slice(near.indptr[cells.start], near.indptr[cells.stop])
        return entry_rows(near[cells]), near.indices[entries], values[entries]

    def add_up(cells: slice) -> np.ndarray:
        rows, others, own = links(cells)
        own[:] = affinities.of_pairs(rows + cells.start, others)
        far, counted = affinities.tile(cells, sample), sampled[cells]
        far[entry_rows(counted), counted.indices] = 0
        tail = far.sum(axis=1) / np.maximum(len(sample) - np.diff(counted.indptr), 1)
        return np.bincount(rows, own) + tail * (n - np.bincount(rows))

    shares = 1 / np.concatenate(list(imap(add_up, runs(n), "Summing affinities", unit="blocks of cells")))

    def strongest(cells: slice) -> tuple[np.ndarray, np.ndarray]:
        rows, others, own = links(cells)
        scaled = own * (shares[cells][rows] + shares[others])
        kept = largest_per_row(rows, scaled, k).reshape(-1, k)
        return others[kept], scaled[kept]

    others, weights = zip(*imap(strongest, runs(n), "Choosing links", unit="blocks of cells"), strict=True)
    return neighbor_matrix(np.concatenate(others), np.concatenate(weights))


def strongest_links(points: np.ndarray, k: int, mu: float, seed: int, exact: bool | None = None) -> sparse.csr_matrix:
    """Each cell's `k` largest normalised affinities, itself eligible, scaled to sum to 1. The points are centred."""
    k = min(k, len(points) - 1)
    exact = len(points) <= EXACT_UP_TO if exact is None else exact
    # Ties among identical cells go to the first that is met, which must not mean the first sample of the file.
    order = np.random.default_rng(seed).permutation(len(points)) if exact else np.arange(len(points))
    points = points[order] / np.abs(points).max()  # the result ignores the scale, and float32 would not
    neighbors = nearest_cells(points, k if exact else max(_CANDIDATES, 2 * k), seed)
    affinities = _Affinities(points, neighbors.distances[:, :k], mu)
    if not exact:
        decide(f"SNF seeks each cell's links among near cells only, as there are over {EXACT_UP_TO:,} cells.")
    links = _among_all(affinities, len(points), k) if exact else _among_near(affinities, neighbors.indices, k, seed)
    links.data[links.data < 1e-12 * np.repeat(links.data.reshape(-1, k).max(axis=1), k)] = 0
    place = np.argsort(order)
    return row_normalise(links[place][:, place]).astype(np.float32)

"""Seurat's weighted nearest neighbours: each cell trusts the view whose neighbours predict it better."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ...core.parallel import imap
from ...core.parameters import Parameter
from ...numerics.graph import fuzzy_weights, neighbor_matrix
from ...numerics.neighbors import Neighbors, nearest_neighbors
from ...numerics.pairs import entry_rows, largest_per_row, pair_distances
from ..all_pairs import runs
from ..coordinates import leading_scores
from ..method import N_NEIGHBORS, Inputs, Integration, Method

PARAMETERS = (
    Parameter("n_pcs", int, 50, "Principal components of each layer.", grid=(10, 20, 30), minimum=2),
    Parameter("n_candidates", int, 149, "Nearest cells in each layer from which neighbours are chosen.", minimum=1),
    Parameter(
        "edges",
        str,
        "weighted",
        "Weigh edges as the other methods do, or give each edge and each cell's own loop a weight of 1.",
        paper="binary",
        choices=("weighted", "binary"),
    ),
    replace(N_NEIGHBORS, help="Neighbours that each cell chooses."),
)


@dataclass(frozen=True)
class _Space:
    """One view: cells as unit vectors, each with a kernel that is 1 out to its nearest neighbour."""

    points: np.ndarray
    candidates: np.ndarray  # each cell's nearest others
    nearest: np.ndarray  # its distance from the first
    close: sparse.csr_matrix  # averages over each cell's nearest others
    bandwidths: np.ndarray

    def affinity(self, distances: np.ndarray, cells: np.ndarray | slice = slice(None)) -> np.ndarray:
        """`distances` has a row for each of the cells."""
        gaps = np.maximum(distances - self.nearest[cells, None], 0)
        return np.exp(-gaps / self.bandwidths[cells, None])

    def predicted_by(self, other: "_Space") -> np.ndarray:
        """Each cell's affinity to the mean, in this view, of its neighbours in the other."""
        errors = np.linalg.norm(self.points - other.close @ self.points, axis=1, keepdims=True)
        return self.affinity(errors)[:, 0].astype(np.float64)


def _bandwidths(points: np.ndarray, nearest: np.ndarray, close: sparse.csr_matrix, k: int) -> np.ndarray:
    """The mean gap to the `k` farthest of the cells whose neighbourhoods only just touch a cell's own."""
    members = ((close != 0) + sparse.identity(len(points), bool, "csr")).astype(np.int32)
    holders = members.T.tocsr()

    def measure(cells: slice) -> np.ndarray:
        overlaps = members[cells] @ holders  # neighbourhoods are of one size, so this ranks as Jaccard's index does
        rows, n = entry_rows(overlaps), overlaps.shape[0]
        histogram = np.bincount(rows * (k + 1) + overlaps.data, minlength=n * (k + 1)).reshape(n, -1)
        slight = overlaps.data <= (histogram.cumsum(axis=1) < k).sum(axis=1)[rows]
        rows, others = rows[slight], overlaps.indices[slight]
        gaps = np.maximum(pair_distances(points, rows + cells.start, others) - nearest[cells][rows], 0)
        farthest = largest_per_row(rows, gaps, k)
        return np.bincount(rows[farthest], gaps[farthest]) / np.bincount(rows[farthest])

    # The floor is for a cell among copies of itself.
    return np.maximum(np.concatenate(list(imap(measure, runs(len(points))))), 1e-6).astype(np.float32)


def _space(inputs: Inputs, view: int, n_pcs: int, n_candidates: int, k: int) -> _Space:
    scores = leading_scores(inputs, view, n_pcs)
    points = scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), np.float32(1e-30))
    candidates, distances = nearest_neighbors(points, max(n_candidates, k), seed=inputs.seed)
    nearest, first = distances[:, 0].copy(), candidates[:, : k - 1]
    close = neighbor_matrix(first, np.full(first.shape, 1 / (k - 1), np.float32))
    return _Space(points, candidates, nearest, close, _bandwidths(points, nearest, close, k))


def _choose(spaces: list[_Space], weights: np.ndarray, k: int) -> Neighbors:
    def choose(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        candidates = np.sort(np.hstack([space.candidates[cells] for space in spaces]), axis=1)
        affinity = np.zeros(candidates.shape, np.float32)
        for space, weight in zip(spaces, weights[cells].T, strict=True):
            affinity += weight[:, None] * space.affinity(
                pair_distances(space.points, cells[:, None], candidates), cells
            )
        affinity[:, 1:][candidates[:, 1:] == candidates[:, :-1]] = -1  # a candidate of both views counts once
        best = np.argpartition(-affinity, k - 1, axis=1)[:, :k]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(affinity, best, 1), axis=1), 1)
        distances = np.sqrt(np.maximum(1 - np.take_along_axis(affinity, best, 1), 0) / 2)
        return np.take_along_axis(candidates, best, 1), distances

    order = reverse_cuthill_mckee(spaces[0].close)  # near cells share candidates, which then stay in the cache
    parts = imap(choose, [order[run] for run in runs(len(order))], "Weighing neighbours", unit="blocks of cells")
    return Neighbors(*(np.concatenate(part)[np.argsort(order)] for part in zip(*parts, strict=True)))


def wnn(inputs: Inputs, *, n_pcs: int, n_candidates: int, edges: str, n_neighbors: int) -> Integration:
    k = min(n_neighbors, inputs.n_cells - 1)
    spaces = [_space(inputs, view, n_pcs, n_candidates, k) for view in (0, 1)]
    ratios = [own.predicted_by(own) / (own.predicted_by(other) + 1e-4) for own, other in (spaces, spaces[::-1])]
    weights = special.softmax(np.minimum(np.column_stack(ratios), 200), axis=1).astype(np.float32)
    chosen = _choose(spaces, weights, k)
    if edges == "binary":
        links = neighbor_matrix(chosen.indices, np.ones_like(chosen.distances))
        graph = links.maximum(links.T) + sparse.identity(inputs.n_cells, np.float32, "csr")
    else:
        graph = fuzzy_weights(chosen)
    return Integration(graph, neighbor_matrix(*chosen), per_cell={"weights": weights})


METHOD = Method(
    "wnn",
    "Neighbours chosen with a weight for each layer in each cell.",
    wnn,
    PARAMETERS,
    4,
    has_embedding=False,
    memory=lambda n_cells, width: 5000 * n_cells,
)

"""DDRTree (Mao et al. 2015): a plane, and a tree of centres in it, fitted to the cells together."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from ..core.parallel import imap
from ..numerics.blocks import row_slices
from ..numerics.grouped_search import k_means
from ..trajectory.trees import spanning_tree

_SIGMA, _GAMMA, _LAMBDA_PER_CELL = 1e-3, 10.0, 5.0  # Monocle's settings
_TOLERANCE = 1e-3
_NEGLIGIBLE = 36.0  # exp(-36) is lost beside 1 in float64
_KMEANS_ROUNDS = 10


class PrincipalTree(NamedTuple):
    cells: np.ndarray  # cells x 2
    centres: np.ndarray  # centres x 2


def n_centres(n_cells: int) -> int:
    return n_cells if n_cells < 100 else round(200 * np.log(n_cells) / (np.log(n_cells) + np.log(100)))


def ddrtree(scores: np.ndarray, rounds: int = 20, centres: np.ndarray | None = None) -> PrincipalTree:
    """Fit the tree to principal component scores (cells x components), starting from the first two.

    The updates need the data only through its Gram matrix and its sums over centres, and the soft assignment is
    nearly one-hot, so nothing of size cells x cells or cells x centres is held.
    """
    data = scores.astype(np.float64)
    gram, weight = data.T @ data, _LAMBDA_PER_CELL * len(data)
    cells = data[:, :2]
    plane = np.eye(data.shape[1])[:, :2]
    centres = _first_centres(cells, n_centres(len(data))) if centres is None else centres
    previous = np.inf
    for _ in range(rounds):
        laplacian = _tree_laplacian(centres)
        assignment, misfit = _assign(cells, centres)
        lost = np.trace(gram) - 2 * np.vdot(data @ plane, cells) + np.vdot(cells, cells)
        objective = lost + weight * np.vdot(centres, laplacian @ centres) + _GAMMA * misfit
        smoothing = np.diag(np.asarray(assignment.sum(axis=0)).ravel()) + weight / _GAMMA * laplacian
        sums = assignment.T @ data
        pulled = linalg.solve((1 + 1 / _GAMMA) * smoothing - (assignment.T @ assignment).toarray(), sums)
        scatter = gram + sums.T @ pulled
        plane = linalg.eigh((scatter + scatter.T) / 2)[1][:, ::-1][:, :2]
        cells = (data @ plane + assignment @ (pulled @ plane)) / (1 + _GAMMA)
        centres = linalg.solve(smoothing, assignment.T @ cells)
        if abs(previous - objective) < _TOLERANCE * abs(objective):
            break
        previous = objective
    return PrincipalTree(cells, centres)


def nearest_centre(cells: np.ndarray, centres: np.ndarray) -> np.ndarray:
    blocks = (cells[rows] for rows in row_slices(len(cells)))
    return np.concatenate(list(imap(lambda block: cdist(block, centres, "sqeuclidean").argmin(axis=1), blocks)))


def _first_centres(cells: np.ndarray, k: int) -> np.ndarray:
    # Monocle starts from evenly spaced rows. Spacing them along the first axis frees the result from the cells' order.
    centres = cells[np.lexsort(cells.T[::-1])[np.linspace(0, len(cells) - 1, k).astype(int)]]
    return k_means(cells, centres, _KMEANS_ROUNDS)[0]


def _tree_laplacian(centres: np.ndarray) -> np.ndarray:
    adjacency = np.zeros((len(centres), len(centres)))
    for a, b in spanning_tree(cdist(centres, centres)):
        adjacency[a, b] = adjacency[b, a] = 1
    return np.diag(adjacency.sum(axis=0)) - adjacency


def _assign_block(centres: np.ndarray, cells: np.ndarray) -> tuple[sparse.csr_matrix, float]:
    squared = cdist(cells, centres, "sqeuclidean")
    least = squared.min(axis=1)
    row, column = np.divmod(np.flatnonzero(squared <= (least + _NEGLIGIBLE * _SIGMA)[:, None]), len(centres))
    weights = np.exp((least[row] - squared[row, column]) / _SIGMA)
    totals = np.bincount(row, weights, len(cells))
    shares = sparse.csr_matrix((weights / totals[row], (row, column)), squared.shape)
    return shares, float((least - _SIGMA * np.log(totals)).sum())


def _assign(cells: np.ndarray, centres: np.ndarray) -> tuple[sparse.csr_matrix, float]:
    """The softmax of -distance²/σ over the centres, and its part of the objective."""
    blocks = [cells[rows] for rows in row_slices(len(cells))]
    shares, misfits = zip(*imap(partial(_assign_block, centres), blocks), strict=True)
    return sparse.vstack(shares, format="csr"), sum(misfits)

"""Where a random walk ends: the linear system behind fate probabilities and label propagation."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.sparse.linalg import LinearOperator, gcrotmk

from ..core.errors import ConvergenceError
from ..core.parallel import parallel_map
from .kernels import kernel
from .moments import indicator

_TOLERANCE = 1e-8  # of the residual; far below any digit that is reported
_SUM_TOLERANCE = 1e-4  # of a cell's probabilities; well-joined cells miss 1 by less than 1e-6
_WEAK_LINK = 1e-3  # of a cell's heaviest link
_MAX_PRODUCTS = 10_000  # a guard: reaching it raises an error
_RESTART = 30  # products in each round of GCROT


class Absorbed(NamedTuple):
    probabilities: np.ndarray  # cells x classes. A row sums to less than 1 where the walk may meet no class.
    reached: np.ndarray  # false for cells with no path to any class, whose rows are 0


def absorb(
    transitions: sparse.csr_matrix,
    codes: np.ndarray,
    n_classes: int,
    *,
    symmetric: bool = False,
    bridges: np.ndarray | None = None,
) -> Absorbed:
    """The chance that a walk from each cell first meets each class. Cells of no class have the code -1.

    The rows of `transitions` need not sum to 1. `bridges` has a row for each cell of no class: the weights of further
    steps, straight to each class, as shares of the weight of its edges.
    """
    known, moving = np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)
    probabilities, reached = np.zeros((len(codes), n_classes)), np.ones(len(codes), bool)
    probabilities[known, codes[known]] = 1
    if len(moving) == 0:
        return Absorbed(probabilities, reached)
    rows = sparse.csr_matrix(transitions)[moving]
    rows.eliminate_zeros()
    # Links summed by the class that they lead to, with the moving cells in the first column.
    ends = (codes.astype(np.min_scalar_type(-n_classes - 1)) + 1)[rows.indices]
    links = sparse.csr_matrix((rows.data, ends, rows.indptr), (len(moving), n_classes + 1), np.float64).toarray()
    degrees, inflow = np.where(links.any(axis=1), links.sum(axis=1), 1), links[:, 1:]
    if bridges is not None:
        inflow += degrees[:, None] * bridges
        degrees = links.sum(axis=1)
    among = rows[:, moving]
    reached[moving] = leading_to(inflow.any(axis=1), among)

    found = solve_walk(among, degrees, inflow, symmetric=symmetric)
    probabilities[moving] = _settle(found, among, inflow, reached[moving]) if symmetric else found
    return Absorbed(probabilities, reached)


def _settle(found: np.ndarray, among: sparse.csr_matrix, inflow: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """Mend the probabilities of tight groups whose links to the rest are too weak to show in the solver's residual.

    On a symmetric graph every walk that can reach a class does, so their rows give them away by not summing to 1. A
    walk forgets its start long before it leaves such a group, so each is solved again as one node.
    """
    missed = np.flatnonzero(reached & (np.abs(found.sum(axis=1) - 1) > _SUM_TOLERANCE))
    if len(missed) == 0:
        return found
    found[missed] = 0
    rows = among[missed].astype(np.float64)
    inner, exits = rows[:, missed], inflow[missed] + rows @ found
    heaviest = np.maximum(inner.max(axis=1).toarray().ravel(), exits.sum(axis=1))
    n_groups, groups = connected_components(sparse.diags(1 / heaviest) @ inner > _WEAK_LINK, directed=False)
    members = indicator(groups, n_groups)
    between, exits = members @ inner @ members.T, members @ exits
    between -= sparse.diags(between.diagonal())
    # Groups may form a tight group in turn. A small leak keeps that solvable, and shows in the sums of the next round.
    degrees = (between @ np.ones(n_groups) + exits.sum(axis=1)) * (1 + _TOLERANCE)
    coarse = solve_walk(between, degrees, exits, symmetric=True)
    found[missed] = _settle(coarse, between, exits, np.ones(n_groups, bool))[groups]
    return found


def leading_to(marked: np.ndarray, graph: sparse.csr_matrix) -> np.ndarray:
    """The cells with a path to a marked one. Often nearly all are marked themselves, so only the rest are searched."""
    reached, rest = marked.copy(), np.flatnonzero(~marked)
    rows = graph[rest]
    rows.eliminate_zeros()
    beside = np.flatnonzero(rows @ marked.astype(np.float64))
    if len(beside):
        reached[rest] = np.isfinite(dijkstra(rows[:, rest].T, indices=beside, unweighted=True, min_only=True))
    return reached


def solve_walk(
    among: sparse.csr_matrix, degrees: np.ndarray, inflow: np.ndarray, *, symmetric: bool = False
) -> np.ndarray:
    """Solve (D - W) F = inflow, where W holds the weights among the cells that move, and D their positive degrees.

    A `symmetric` W is solved by conjugate gradients, and any other by GCROT, which unlike BiCGSTAB cannot break down
    on a walk that never turns back. One class at a time: a million cells' values then stay in the cache.
    """
    left, right = (degrees**-0.5, degrees**-0.5) if symmetric else (1 / degrees, np.ones(len(degrees)))
    scaled = sparse.csr_matrix((among.data * right[among.indices], among.indices, among.indptr), among.shape)
    scaled.data *= np.repeat(left, np.diff(scaled.indptr))
    system = LinearOperator(scaled.shape, lambda values: values - scaled @ values, dtype=np.float64)
    arrays = scaled.data, scaled.indices.astype(np.uint32), scaled.indptr.astype(np.uint64)

    def solve(column: np.ndarray) -> np.ndarray:
        if symmetric:
            found, failed = _conjugate_gradients(*arrays, left * column, _MAX_PRODUCTS)
        else:
            rounds = _MAX_PRODUCTS // _RESTART
            found, failed = gcrotmk(system, left * column, rtol=_TOLERANCE, maxiter=rounds, m=_RESTART, k=10)
        if failed:
            raise ConvergenceError(
                "The random walk's probabilities did not converge, as parts of the graph are barely joined. Use more "
                "neighbours, or analyse those parts separately."
            )
        return right * found

    return np.array(parallel_map(solve, inflow.T)).T.clip(0)


@kernel(error_model="numpy", fastmath={"contract"})
def _conjugate_gradients(
    weights: np.ndarray, columns: np.ndarray, bounds: np.ndarray, wanted: np.ndarray, max_products: int
) -> tuple[np.ndarray, bool]:
    """Solve (I - W) x = wanted for a symmetric W in CSR form, and say whether that failed."""
    found, residual, direction, image = np.zeros(len(wanted)), wanted.copy(), wanted.copy(), np.empty(len(wanted))
    size = first_size = residual @ residual
    for _ in range(max_products):
        if size <= _TOLERANCE**2 * first_size:
            return found, False
        for row in range(len(image)):
            total = direction[row]
            for entry in range(bounds[row], bounds[row + 1]):
                total -= weights[entry] * direction[columns[entry]]
            image[row] = total
        step = size / (direction @ image)
        for row in range(len(image)):
            found[row] += step * direction[row]
            residual[row] -= step * image[row]
        size, before = residual @ residual, size
        for row in range(len(image)):
            direction[row] = residual[row] + size / before * direction[row]
    return found, True

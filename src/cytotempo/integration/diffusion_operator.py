"""One view's diffusion operator, its time scale, and the local denoising that comes before it."""

import numpy as np
from scipy import linalg, sparse
from scipy.special import xlogy

from ..core.log import decide
from ..core.parallel import parallel_map
from ..numerics.blocks import Matrix, as_dense, take_rows
from ..numerics.graph import degree_normalise, neighbor_matrix, row_normalise
from ..numerics.grouped_search import k_means
from ..numerics.pairs import entry_rows, pair_distances
from ..numerics.sampling import random_cells
from ..numerics.spectrum import spectral_density
from .all_pairs import SquaredDistances, nearest_cells, visit_tiles

WHOLE_KERNEL_UP_TO = 10_000  # cells; beyond this, a cell reaches at most 5k others
_DECAY = 40
_REACH = np.log(1e4) ** (1 / _DECAY)  # in bandwidths: past this the kernel is below 1e-4
_N_TIMES = 100


def _pairs_within(points: np.ndarray, radii: np.ndarray) -> sparse.csr_matrix:
    """The pairs that lie closer than the radius of either end, each in one direction or both."""
    squared, limits = SquaredDistances(points), (radii**2).astype(np.float32)

    def find(rows: slice, columns: slice) -> np.ndarray:
        limit = np.maximum(limits[rows, None], limits[columns])
        within = np.maximum(squared(rows, columns), 0) < limit
        places = np.divmod(np.flatnonzero(within), within.shape[1])
        return np.array([places[0] + rows.start, places[1] + columns.start], np.int32)

    ends = np.hstack(visit_tiles(find, len(points), "Finding links"))
    return sparse.csr_matrix((np.ones(ends.shape[1], bool), tuple(ends)), (len(points), len(points)))


def decay_kernel(points: np.ndarray, k: int, seed: int) -> sparse.csr_matrix:
    """exp(-(d/σ)⁴⁰) with σ the distance to the k-th other cell, averaged with its transpose."""
    n = len(points)
    points = points - points.mean(axis=0, dtype=np.float64).astype(np.float32)
    whole = n <= WHOLE_KERNEL_UP_TO
    indices, distances = nearest_cells(points, k if whole else 5 * k, seed)
    bandwidths = np.maximum(distances[:, min(k, n - 1) - 1].astype(np.float64), 1e-30)
    pairs = neighbor_matrix(indices, distances <= _REACH * bandwidths[:, None])
    if whole:
        pairs = pairs + _pairs_within(points, _REACH * bandwidths)
    else:
        decide(
            f"Diffusion uses only each cell's {5 * k} nearest neighbours, as there are over {WHOLE_KERNEL_UP_TO:,} "
            "cells."
        )
    upper = sparse.triu(pairs + pairs.T, k=1, format="csr")
    ends = entry_rows(upper), upper.indices
    ratios = pair_distances(points, *ends) / bandwidths[np.array(ends)]
    weights = np.exp(-(np.minimum(ratios, _REACH) ** _DECAY)) * (ratios <= _REACH)
    upper = sparse.csr_matrix((weights.mean(axis=0), upper.indices, upper.indptr), (n, n))
    return (upper + upper.T + sparse.identity(n)).tocsr()


def knee(curve: np.ndarray) -> int:
    """The index at which two straight lines, fitted to either side, leave the smallest absolute error."""
    n = len(curve)
    if n < 3:
        return n - 1
    x = np.arange(n)
    sums = np.zeros((5, n + 1))
    np.cumsum([np.ones(n), x, curve, x * x, x * curve], axis=1, out=sums[:, 1:])

    def fit(count: np.ndarray, sx: np.ndarray, sy: np.ndarray, sxx: np.ndarray, sxy: np.ndarray) -> np.ndarray:
        slope = (count * sxy - sx * sy) / (count * sxx - sx * sx)
        return np.column_stack([slope, (sy - slope * sx) / count])

    def error(line: np.ndarray, part: slice) -> float:
        return np.abs(line[0] * x[part] + line[1] - curve[part]).sum()

    # The right-hand line is fitted from one point earlier than it is scored, as PHATE's is.
    lines = zip(range(1, n - 1), fit(*sums[:, 2:-1]), fit(*(sums[:, -1:] - sums[:, :-3])), strict=True)
    return 1 + int(np.argmin([error(left, slice(b + 1)) + error(right, slice(b, n)) for b, left, right in lines]))


def entropy_curve(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The entropy of a weighted spectrum's moduli, raised to the powers 1 to 100."""
    powers = (np.abs(values) / np.abs(values).max()) ** np.arange(1, _N_TIMES + 1)[:, None]
    totals = np.maximum(powers @ weights, 1e-12)
    return np.log(totals) - xlogy(powers, powers) @ weights / totals


def potential(points: np.ndarray, k: int, n_landmarks: int, seed: int) -> np.ndarray:
    """Coordinates whose distances are PHATE's: between the logs of where a walk from each cell ends."""
    n = len(points)
    kernel = decay_kernel(points, k, seed)
    walk = row_normalise(kernel)
    to_landmarks = sparse.identity(n, format="csr")
    if n > n_landmarks:
        smoothed = (walk @ points).astype(np.float32)
        _, landmark = k_means(smoothed, smoothed[random_cells(n, n_landmarks, seed)], 3)
        summed = kernel @ sparse.csr_matrix((np.ones(n), landmark, np.arange(n + 1)))
        to_landmarks = row_normalise(summed)
        walk = row_normalise(summed.T.tocsr()) @ to_landmarks
    walk = walk.toarray()
    singular_values = np.sqrt(np.abs(np.linalg.eigvalsh(walk @ walk.T)))
    time = knee(entropy_curve(singular_values, np.ones(len(walk))))
    logs = -np.log(np.linalg.matrix_power(walk, time) + 1e-7)
    logs -= logs.mean(axis=0)
    sizes, directions = np.linalg.eigh(logs @ logs.T)
    return (to_landmarks @ (directions[:, -50:] * np.sqrt(np.abs(sizes[-50:])))).astype(np.float32)


def cluster(points: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """k-means, started from cells drawn in proportion to their squared distance from those already drawn."""
    rng = np.random.default_rng(seed)
    centres: list[np.ndarray] = []
    squared = np.full(len(points), 1e30)
    while len(centres) < n_clusters and squared.sum() > 0:
        centres.append(points[rng.choice(len(points), p=squared / squared.sum())])
        squared = np.minimum(squared, ((points - centres[-1]) ** 2).sum(axis=1))
    return k_means(points, np.array(centres), 15)[1]


def _local_components(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores and directions whose product is one cluster, cut at the knee of its singular values."""
    if len(rows) < 3:
        return np.eye(len(rows), dtype=np.float32), rows
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = rows - mean
    tall = len(rows) >= rows.shape[1]
    squares, vectors = linalg.eigh(centred.T @ centred if tall else centred @ centred.T, driver="evd")
    kept = vectors[:, ::-1][:, : max(1, knee(np.sqrt(np.maximum(squares[::-1], 0))))]
    scores, directions = (centred @ kept, kept.T) if tall else (kept, kept.T @ centred)
    return np.column_stack([scores, np.ones(len(rows), np.float32)]), np.vstack([directions, mean])


def denoise(values: Matrix, clusters: np.ndarray) -> np.ndarray:
    """Each cluster on its own leading components, in coordinates of the subspace that they span together."""
    members = [np.flatnonzero(clusters == label) for label in np.unique(clusters)]
    parts = parallel_map(
        lambda cells: _local_components(as_dense(take_rows(values, cells))), members, "Denoising", unit="clusters"
    )
    basis = linalg.qr(np.vstack([directions for _, directions in parts]).T, mode="economic")[0]
    points = np.empty((len(clusters), basis.shape[1]), np.float32)
    for cells, (scores, directions) in zip(members, parts, strict=True):
        points[cells] = scores @ (directions @ basis)
    return points


def view_operator(values: Matrix, clusters: np.ndarray, k: int, seed: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """The symmetric diffusion operator of the denoised view, and its entropy curve. The curve's knee is its time."""
    operator = degree_normalise(decay_kernel(denoise(values, clusters), k, seed)).astype(np.float32)
    return operator, entropy_curve(*spectral_density(operator, seed))

"""Where genes are detected, and how much they vary."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..numerics.blocks import Block, Matrix, as_dense, map_blocks, sum_blocks
from ..numerics.kernels import kernel
from ..numerics.moments import indicator

_N_BINS = 20  # Seurat's
BARELY_EXPRESSED = 0.012  # log(1 + mean) under which a dispersion rests on a few counts; Ranek et al.'s bound
_STANDARD_ERRORS = 3.0  # about one gene in a hundred of a layer of pure noise passes


def _column_sums(block: Block) -> np.ndarray:
    return np.asarray(block.sum(axis=0, dtype=np.float64)).ravel()


def _detected(block: Block) -> np.ndarray:
    if sparse.issparse(block):
        return np.bincount(block.indices if block.data.all() else block.indices[block.data != 0], None, block.shape[1])
    return np.count_nonzero(block, axis=0)


def seldom_detected(matrix: Matrix, least: int, among: np.ndarray) -> np.ndarray:
    """Which of the genes `among` are detected in under `least` cells. Reading stops once none can be."""
    cells = np.where(among, 0, least)
    for found in map_blocks(_detected, matrix, description="Counting genes") if among.any() else ():
        cells = cells + found
        if cells.min() >= least:
            break
    return cells < least


def _shared(spliced: Block, unspliced: Block) -> np.ndarray:
    spliced, unspliced = sparse.csr_matrix(spliced), sparse.csr_matrix(unspliced)
    both = (spliced > 0).multiply(unspliced > 0)
    return np.array([_column_sums(both), _column_sums(both.multiply(spliced + unspliced))])


def shared_counts(spliced: Matrix, unspliced: Matrix) -> np.ndarray:
    """Two rows: the cells in which a gene has both kinds of count, and its counts in those cells."""
    return sum_blocks(_shared, spliced, unspliced, description="Counting genes")


@kernel()
def _add_rows(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, batches: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(batches)):
        plain, squared = sums[0, batches[row]], sums[1, batches[row]]
        for entry in range(indptr[row], indptr[row + 1]):
            value = np.float64(data[entry])
            plain[indices[entry]] += value
            squared[indices[entry]] += value * value


def _batch_sums(n_batches: int, block: Block, batches: np.ndarray) -> np.ndarray:
    if sparse.issparse(block):
        sums = np.zeros((2, n_batches, block.shape[1]))
        _add_rows(block.data, block.indices.astype(np.int32, copy=False), block.indptr.astype(np.int64), batches, sums)
        return sums
    members, values = indicator(batches, n_batches), block.astype(np.float64)
    return np.array([as_dense(members @ values), as_dense(members @ values**2)])


def batch_moments(matrix: Matrix, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's mean and sample variance in each batch (batches x genes). Batches are numbered from 0."""
    sizes = np.bincount(batches)[:, None]
    function = partial(_batch_sums, len(sizes))
    sums, squares = sum_blocks(function, matrix, batches.astype(np.int64), description="Gene variances")
    scatter = squares - sums**2 / sizes
    return sums / sizes, np.where(scatter > 1e-12 * squares, scatter, 0) / np.maximum(sizes - 1, 1)


class Variability(NamedTuple):
    level: np.ndarray  # log(1 + mean)
    score: np.ndarray  # dispersion, in standard deviations above that of genes of the same level
    beyond_noise: np.ndarray  # whether the gene varies more than counting explains; all, without size factors


def variability(
    normalised: Matrix,
    batches: np.ndarray | None = None,
    among: np.ndarray | None = None,
    size_factors: np.ndarray | None = None,
) -> Variability:
    """Seurat's binned dispersion of unlogged expression, averaged over batches, for all genes or those `among`."""
    batches = np.zeros(normalised.shape[0], int) if batches is None else batches
    means, variances = batch_moments(normalised, batches)
    if among is not None:
        means, variances = means[:, among], variances[:, among]
    scores = [dispersion_scores(mean, variance) for mean, variance in zip(means, variances, strict=True)]
    beyond_noise = np.ones(means.shape[1], bool)
    if size_factors is not None:
        beyond_noise = _beyond_poisson(means, variances, batches, size_factors)
    return Variability(np.log1p(means).mean(axis=0), np.mean(scores, axis=0), beyond_noise)


def _beyond_poisson(means: np.ndarray, variances: np.ndarray, batches: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Compare each gene's sum of squares with its mean and variance for Poisson counts, divided by these factors."""
    first, second, third = (np.bincount(batches, factors.astype(float) ** -power) for power in (1, 2, 3))
    excess = (np.bincount(batches) - 1) @ variances - first @ means
    # Given a gene's total, only the spread of the factors is left of the term that is linear in its mean.
    linear = np.maximum(third - first**2 / np.bincount(batches, factors), 0)
    return excess > _STANDARD_ERRORS * np.sqrt(linear @ means + 2 * second @ means**2)


def most_variable(level: np.ndarray, score: np.ndarray, n_genes: int, first: np.ndarray | None = None) -> np.ndarray:
    """The ascending positions of the best genes by score. Those in `first` lead, and barely expressed ones trail."""
    later = np.zeros(len(score), bool) if first is None else ~first
    return np.sort(np.lexsort((-score, later, level < BARELY_EXPRESSED))[:n_genes])


def dispersion_scores(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Each gene's log dispersion, in standard deviations above that of the genes with about its mean."""
    scores = np.zeros(len(mean))
    varies = (mean > 0) & (variance > 0)
    if varies.any():
        dispersion, level = np.log(variance[varies] / mean[varies]), np.log1p(mean[varies])
        bins = np.searchsorted(np.linspace(level.min(), level.max(), _N_BINS + 1)[1:-1], level)
        sizes = np.bincount(bins)[bins]
        excess = dispersion - np.bincount(bins, dispersion)[bins] / sizes
        spread = np.sqrt(np.bincount(bins, excess**2)[bins] / np.maximum(sizes - 1, 1))
        # A gene alone in its bin scores 1, as in Seurat. Among equals it scores 0, whatever the rounding.
        scores[varies] = np.divide(excess, spread, out=(sizes == 1).astype(float), where=spread > 1e-12)
    return scores

"""Principal components over row blocks. The data is centred implicitly and never scaled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from .blocks import Block, Derived, Matrix, load, select, stack_blocks, sum_blocks
from .eigen import block_eigenpairs, gram_eigenpairs
from .moments import Gram, centred_gram, column_moments
from .products import sparse_times
from .sampling import content_order, random_cells

MAX_GRAM_WIDTH = 4608  # beyond this the Gram matrix costs more than iterating over the data
CACHED_ENTRIES = 2**27  # half a gigabyte, if dense
# With 4,000 features, so many cells reveal a pattern that adds an eighth to the variance of the noise.
MOST_FITTED_CELLS = 250_000
_FITTED_CELLS = 100_000  # more cells no longer move the leading components
_NARROW = 256  # columns; fitting on every cell then costs no more than drawing a sample


@dataclass(frozen=True)
class PCA:
    scores: np.ndarray  # cells x components, float32
    loadings: np.ndarray  # features x components, orthonormal
    variances: np.ndarray
    mean: np.ndarray
    total_variance: float


def fitted_cells(matrix: Matrix, seed: int, most: int | None = None) -> Matrix:
    """The rows to fit components on: all, or a random sample where they are very many, whatever their order."""
    (n, width), most = matrix.shape, most or MOST_FITTED_CELLS
    if n <= most or width <= _NARROW:
        return matrix
    stored = matrix
    while isinstance(stored, Derived) and len(stored.sources[0].shape) == 2:
        stored = stored.sources[0]  # it tells the cells apart as well, and costs no computing
    return select(matrix, np.sort(content_order(stored)[random_cells(n, most, seed)]))


def pca(
    matrix: Matrix,
    n_components: int,
    seed: int = 0,
    *,
    most_cells: int | None = None,
    gram: Callable[[], Gram] | None = None,
) -> PCA:
    """The leading components: at most one fewer than there are cells, and no more than there are features.

    They are fitted on `fitted_cells`, and every cell gets its scores. `gram` gives the `centred_gram` of all
    the cells, where callers share one.
    """
    fitted = fitted_cells(matrix, seed, most_cells)
    n, width = fitted.shape
    n_components = max(1, min(n_components, n - 1, width))
    degrees = max(n - 1, 1)
    if width <= max(MAX_GRAM_WIDTH, 16 * n_components):
        mean, products = gram() if gram and fitted is matrix else centred_gram(fitted)
        values, loadings = gram_eigenpairs(products, n_components, seed)
        total = float(np.trace(products)) / degrees
    else:
        if n * width <= CACHED_ENTRIES:
            fitted = load(fitted)  # spares each of the many passes the reading and the transforms
        mean, variances = column_moments(fitted)
        multiply = partial(scatter_times, fitted, mean)
        block_size = max(16, n_components // 2)
        values, loadings = block_eigenpairs(multiply, width, n_components, seed, block_size=block_size, tolerance=2e-3)
        total = float(variances.sum())
    scores = project(fitted if n == matrix.shape[0] else matrix, loadings, mean)
    return PCA(scores, loadings, np.maximum(values, 0) / degrees, mean, total)


def sampled_pca(matrix: Matrix, n_components: int, seed: int = 0) -> PCA:
    """`pca` on a smaller sample, for uses that need only the leading components."""
    return pca(matrix, n_components, seed, most_cells=_FITTED_CELLS)


def _project(directions: np.ndarray, mean: np.ndarray, offset: np.ndarray, block: Block) -> np.ndarray:
    return sparse_times(block, directions) - offset if sparse.issparse(block) else (block - mean) @ directions


def _projector(directions: np.ndarray, mean: np.ndarray) -> partial[np.ndarray]:
    return partial(_project, *(np.ascontiguousarray(a, np.float32) for a in (directions, mean, mean @ directions)))


def project(matrix: Matrix, directions: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
    """``(matrix - mean) @ directions`` in float32."""
    mean = np.zeros(matrix.shape[1]) if mean is None else mean
    return stack_blocks(_projector(directions, mean), matrix, description="Projecting")


def _scatter_block(projector: partial[np.ndarray], mean: np.ndarray, block: Block) -> np.ndarray:
    scores = projector(block)
    if sparse.issparse(block):
        return block.T @ scores - np.outer(mean, scores.sum(axis=0))
    return (block - mean).T @ scores


def scatter_times(matrix: Matrix, mean: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return sum_blocks(partial(_scatter_block, _projector(vectors, mean), mean.astype(np.float32)), matrix)

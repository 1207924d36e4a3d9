"""Tell raw, normalised, logged and scaled values apart, and move between them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..numerics.blocks import Block, Derived, Matrix, as_dense
from ..numerics.moments import column_moments

SCALES = ("raw", "normalised", "logged", "scaled")
WHOLE_NUMBERS = "it holds whole numbers"

_RUNS, _RUN_ENTRIES = 8, 2**18
_LARGEST_LOG = 30.0  # log2 of a billion
# Quantifiers that share out ambiguous reads leave most counts whole. Rounding to one decimal leaves a tenth whole.
_WHOLE_SHARE = 0.2


class Scale(NamedTuple):
    name: str
    reason: str

    @property
    def is_linear(self) -> bool:
        """Whether values are in proportion to amounts of RNA."""
        return self.name in ("raw", "normalised")


def detect_scale(matrix: Matrix) -> Scale:
    """Decide from a few runs of rows, spread through the matrix."""
    rows = _sample(matrix)
    values = rows.data
    whole = values == np.round(values)
    if whole.all():
        return Scale("raw", WHOLE_NUMBERS)
    small = values.min() > 0 and values.max() <= _LARGEST_LOG
    unlogged = [map_values(undo, rows) for undo in (np.expm1, _exp2m1)] if small else []
    # This goes first, since log2(1 + count) is whole for the commonest counts.
    if any(_near_whole(candidate.data).all() for candidate in unlogged):
        return Scale("logged", "it holds logarithms of whole numbers")
    if _equal_totals(rows) and values.min() > 0:
        return Scale("normalised", "every cell has the same total")
    if any(map(_equal_totals, unlogged)):
        return Scale("logged", "every cell has the same total once the logarithm is undone")
    if whole.mean() > _WHOLE_SHARE and not any(map(_scaled_counts, unlogged)):
        return Scale("raw", "many of its values are whole, as in counts where ambiguous reads are shared out")
    if values.min() < 0 and _centred(rows):
        return Scale("scaled", "its genes are centred on zero, as z-scores are")
    if values.min() < 0:
        return Scale("logged", "it has negative values")
    if _scaled_counts(rows):
        return Scale("normalised", "each cell's values are multiples of one fraction")
    if any(map(_scaled_counts, unlogged)):
        return Scale("logged", "it holds logarithms of normalised counts")
    if _shallow_counts(rows):
        return Scale("raw", "its values are small, and cells with more genes have larger ones, as in fractional counts")
    if values.max() <= _LARGEST_LOG:
        return Scale("logged", f"its values are fractional and none is above {_LARGEST_LOG:g}")
    if _totals_follow_depth(rows):
        return Scale("raw", "its cells' totals vary widely and rise with the number of genes detected")
    return Scale("normalised", "its values are fractional and too large for logarithms")


def holds_counts(matrix: Matrix) -> bool:
    return detect_scale(matrix).name == "raw" and _sample(matrix).data.min(initial=0) >= 0


def _sample(matrix: Matrix) -> sparse.csr_matrix:
    n, width = matrix.shape
    length = int(np.clip(_RUN_ENTRIES // max(width, 1), 16, 256))
    starts = range(0, max(n, 1), max(length, n // _RUNS))
    runs = [sparse.csr_matrix(matrix[start : min(start + length, n)], dtype=np.float64, copy=True) for start in starts]
    rows = sparse.vstack(runs, format="csr")
    rows.data[~np.isfinite(rows.data)] = 0
    rows.eliminate_zeros()
    return rows[np.diff(rows.indptr) > 0]


def _exp2m1(values: np.ndarray) -> np.ndarray:
    return np.exp2(values) - 1


def _near_whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.round(values)) < 0.005 + 2e-6 * values


def _equal_totals(rows: sparse.csr_matrix) -> bool:
    low, high = np.quantile(rows @ np.ones(rows.shape[1]), [0.05, 0.95])
    return rows.shape[0] > 2 and high - low <= 1e-3 * high


def _scaled_counts(rows: sparse.csr_matrix) -> bool:
    """Whether values are whole multiples of their cell's smallest, as counts divided by a size factor are."""
    multiples = rows.data / np.repeat(np.minimum.reduceat(rows.data, rows.indptr[:-1]), np.diff(rows.indptr))
    multiples = multiples[(multiples > 1.01) & (multiples < 50)]
    return len(multiples) > 0 and _near_whole(multiples).mean() > 0.7


def _centred(rows: sparse.csr_matrix) -> bool:
    means, variances = column_moments(rows)
    varying = variances > 0
    return bool(varying.any() and np.median(means[varying] ** 2 / variances[varying]) < 0.1 < np.mean(rows.data < 0))


def _shallow_counts(rows: sparse.csr_matrix) -> bool:
    """Whether values are about a count, and totals keep pace with the genes detected, which normalising undoes."""
    if np.median(rows.data) > 2 or not _totals_follow_depth(rows):
        return False
    return np.polyfit(np.log(np.diff(rows.indptr)), np.log(rows @ np.ones(rows.shape[1])), 1)[0] > 0.9


def _totals_follow_depth(rows: sparse.csr_matrix) -> bool:
    totals, detected = np.log(rows @ np.ones(rows.shape[1])), np.log(np.diff(rows.indptr))
    return totals.std() > 0.2 and detected.std() > 0.05 and np.corrcoef(totals, detected)[0, 1] > 0.7


def map_values(function: Callable[[np.ndarray], np.ndarray], block: Block) -> Block:
    """Apply a function that keeps zero at zero."""
    return with_values(block, function(block.data)) if sparse.issparse(block) else function(block)


def with_values(block: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((values, block.indices, block.indptr), block.shape)


def divide_rows(block: Block, divisors: np.ndarray) -> Block:
    if sparse.issparse(block):
        return with_values(block, block.data / np.repeat(divisors, np.diff(block.indptr)))
    return block / divisors[:, None]


def divided(matrix: Matrix, size_factors: np.ndarray) -> Derived:
    return Derived(divide_rows, (matrix, np.asarray(size_factors, np.float32)), matrix.shape[1])


def take_log(values: np.ndarray) -> np.ndarray:
    """log(1 + value). NumPy vectorises log on more processors than log1p, whose extra digits lie below 1e-7."""
    shifted = values + np.float32(1)
    return np.log(shifted, out=shifted)


def logged(matrix: Matrix) -> Derived:
    return Derived(partial(map_values, take_log), (matrix,), matrix.shape[1])


def log_normalise(counts: Block, size_factors: np.ndarray) -> Block:
    """The rows of ``logged(divided(...))``, from rows of counts."""
    return map_values(take_log, divide_rows(counts, size_factors.astype(np.float32)))


def z_scores(matrix: Matrix, limit: float = np.inf, ddof: int = 1) -> Derived:
    """Each column at mean 0 and variance 1, cut off at `limit`. A constant column becomes zeros."""
    mean, variance = column_moments(matrix, ddof)
    scale = np.divide(1, np.sqrt(variance), out=np.zeros(len(mean)), where=variance > 0)
    transform = partial(_standardise, mean.astype(np.float32), scale.astype(np.float32), limit)
    return Derived(transform, (matrix,), matrix.shape[1])


def _standardise(mean: np.ndarray, scale: np.ndarray, limit: float, block: Block) -> np.ndarray:
    scores = as_dense(block) - mean
    scores *= scale
    return np.clip(scores, -limit, limit, out=scores)


def undo_log(values: np.ndarray) -> np.ndarray:
    """exp(value) - 1, and zero for negative values: there is no negative amount of RNA."""
    amounts = np.clip(values, 0.0, _LARGEST_LOG)
    # NumPy vectorises exp on more processors than expm1, whose extra digits lie below 1e-7 of a count.
    np.exp(amounts, out=amounts)
    amounts -= 1
    return amounts


def unlogged(matrix: Matrix) -> Derived:
    return Derived(partial(map_values, undo_log), (matrix,), matrix.shape[1])

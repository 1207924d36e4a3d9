"""Sums over rows and columns, in one pass each."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .blocks import Block, Matrix, as_dense, row_slices, stack_blocks, sum_blocks
from .kernels import kernel
from .products import sparse_times

_SPARSE_SHARE = 0.15  # of non-zero entries in a column, below which skipping its zeros beats BLAS
_WORTH_SPLITTING = 2**32  # cells x columns²; BLAS does fewer in less time than the compiled loop takes to load


class Gram(NamedTuple):
    mean: np.ndarray
    products: np.ndarray  # (X - mean).T @ (X - mean)


def _row_sums(block: Block) -> np.ndarray:
    if sparse.issparse(block):
        return np.asarray(block @ np.ones(block.shape[1]))
    return block.sum(axis=1, dtype=np.float64)


def row_sums(matrix: Matrix) -> np.ndarray:
    return stack_blocks(_row_sums, matrix)


def distances_from(points: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return np.concatenate([np.linalg.norm(points[rows] - origin, axis=1) for rows in row_slices(len(points))])


def _sums_and_squares(block: Block) -> np.ndarray:
    if sparse.issparse(block):
        values = block.data.astype(np.float64)
        return np.array([np.bincount(block.indices, power, block.shape[1]) for power in (values, values**2)])
    return np.array([block.sum(axis=0, dtype=np.float64), np.einsum("ij,ij->j", block, block, dtype=np.float64)])


def column_moments(matrix: Matrix, ddof: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance. A constant column has a variance of exactly zero."""
    n = matrix.shape[0]
    sums, squares = sum_blocks(_sums_and_squares, matrix)
    scatter = squares - sums**2 / n
    return sums / n, np.where(scatter > 1e-12 * squares, scatter, 0) / max(n - ddof, 1)


def _gram_block(rare: np.ndarray, common: np.ndarray, shift: np.ndarray, block: Block) -> np.ndarray:
    """At least the upper triangle of the Gram matrix of ``[rare columns, common columns - shift, 1]``."""
    n_rare, width = len(rare), block.shape[1]
    dense = np.empty((block.shape[0], len(common) + 1), np.float32)
    np.subtract(as_dense(block[:, common] if n_rare else block), shift, out=dense[:, :-1])
    dense[:, -1] = 1
    if n_rare == 0:
        return dense.T @ dense
    gram = np.zeros((width + 1, width + 1), np.float32)
    gram[n_rare:, n_rare:] = dense.T @ dense
    rows = sparse.csr_matrix(block[:, rare])
    rows.sum_duplicates()
    # By columns: where each entry is stored, and in which row.
    places = sparse.csr_matrix((np.arange(rows.nnz, dtype=np.uint32), rows.indices, rows.indptr), rows.shape).tocsc()
    indices = (array.astype(np.uint32) for array in (rows.indices, rows.indptr, places.indptr, places.indices))
    _rare_products(rows.data, *indices, places.data, gram)
    columns = sparse.csr_matrix((rows.data[places.data], places.indices, places.indptr), rows.shape[::-1])
    gram[:n_rare, n_rare:] = sparse_times(columns, dense)
    return gram


@kernel()
def _rare_products(
    values: np.ndarray,
    columns: np.ndarray,
    row_bounds: np.ndarray,
    bounds: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    gram: np.ndarray,
) -> None:
    """One rare column's row of the result at a time, which stays in the cache while products are added to it."""
    for column in range(len(bounds) - 1):
        products = gram[column]
        for entry in range(bounds[column], bounds[column + 1]):
            value = values[places[entry]]
            for other in range(np.uint64(places[entry]), np.uint64(row_bounds[rows[entry] + 1])):
                products[columns[other]] += value * values[other]


def centred_gram(matrix: Matrix) -> Gram:
    """The column means and the products of the centred columns, in float64.

    A few genes hold most counts. BLAS multiplies those columns, and a loop that skips zeros takes the others.
    """
    n, width = matrix.shape
    first = matrix[0 : min(256, row_slices(*matrix.shape)[0].stop)]
    is_rare = np.zeros(width, bool)
    if sparse.issparse(first) and n * width**2 > _WORTH_SPLITTING:
        is_rare = (as_dense(first) != 0).mean(axis=0) < _SPARSE_SHARE
    rare, common = np.flatnonzero(is_rare), np.flatnonzero(~is_rare)
    # Products run in float32. Taking off a rough mean first keeps them from cancelling; a rare column's is small.
    shift = np.where(is_rare, 0, as_dense(first).mean(axis=0, dtype=np.float64)).astype(np.float32)
    total = sum_blocks(partial(_gram_block, rare, common, shift[common]), matrix, description="Covariance")
    offset = total[:-1, -1] / n
    gram = np.where(np.tri(width, dtype=bool), total[:-1, :-1].T, total[:-1, :-1])
    gram -= np.outer(n * offset, offset)
    if len(rare):
        back = np.argsort(np.append(rare, common))
        offset, gram = offset[back], gram.take(back, axis=0).take(back, axis=1)
    return Gram(shift + offset, gram)


def joined_gram(first: Matrix, second: Matrix, one: Gram, two: Gram) -> Gram:
    """That of two dense matrices side by side, from their own."""
    across = sum_blocks(partial(_across, one.mean, two.mean), first, second, description="Covariance")
    return Gram(np.append(one.mean, two.mean), np.block([[one.products, across], [across.T, two.products]]))


def _across(first_mean: np.ndarray, second_mean: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first - first_mean.astype(np.float32)).T @ (second - second_mean.astype(np.float32))


def indicator(groups: np.ndarray, n_groups: int) -> sparse.csr_matrix:
    """Groups x cells, with a 1 for each member. A cell of group -1 is in none."""
    members = np.flatnonzero(groups >= 0)
    return sparse.csr_matrix((np.ones(len(members)), (groups[members], members)), (n_groups, len(groups)))


def _group_sums(n_groups: int, block: Block, groups: np.ndarray) -> np.ndarray:
    members = indicator(groups, n_groups)
    if not sparse.issparse(block):
        return members @ block
    # A group's rows are joined into one, whose repeated columns add up. A sparse product takes three times as long.
    rows = block.tocsr()[members.indices]
    joined = rows.data.astype(np.float64), rows.indices, rows.indptr[members.indptr]
    return sparse.csr_matrix(joined, (n_groups, block.shape[1])).toarray()


def group_sums(matrix: Matrix, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Sum the rows of each group (groups x columns). Rows in group -1 are left out."""
    return sum_blocks(partial(_group_sums, n_groups), matrix, np.asarray(groups))

"""Passes over row blocks: one code path for dense, sparse, on-disk and derived matrices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from ..core.parallel import imap

Value = TypeVar("Value")
# Anything with a `shape` that can be sliced by rows: an array, a CSR matrix, an HDF5 or zarr array, anndata's
# on-disk CSR matrix, `Derived` or `Rows`. One-dimensional arrays ride along as per-cell values.
Matrix: TypeAlias = Any
# Rows in memory: an array or a CSR matrix, float32 if two-dimensional. Never write to one: it may be the source.
Block: TypeAlias = Any

_BLOCK_ENTRIES = 2**23  # 32 MB when dense, for each thread
_BLOCK_ROWS = (512, 4096)
_WORTH_SHARING = 2**20  # entries; with fewer, a second thread costs more than it saves


@dataclass(frozen=True, eq=False)
class Derived:
    """A matrix whose rows are computed on demand, as ``function(*blocks of the sources)``."""

    function: Callable[..., Block]
    sources: tuple[Matrix, ...]
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.sources[0].shape[0], self.n_columns

    def __getitem__(self, rows: slice) -> Block:
        return _evaluate(_cut(self, rows))


@dataclass(frozen=True, eq=False)
class Rows:
    """Chosen rows of a matrix, read on demand. `index` must ascend."""

    source: Matrix
    index: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.index), *self.source.shape[1:]

    def __getitem__(self, rows: slice) -> Block:
        return take_rows(self.source, self.index[rows])


def in_memory(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray) or sparse.issparse(matrix)


def as_dense(block: Block) -> np.ndarray:
    return block.toarray() if sparse.issparse(block) else np.asarray(block)


def row_slices(n_rows: int, width: int = 1) -> list[slice]:
    """Cut rows into blocks. The cut depends on the shape alone, so sums come out the same on any number of threads."""
    step = int(np.clip(_BLOCK_ENTRIES // max(width, 1), *_BLOCK_ROWS))
    return [slice(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step)]


def _balanced_slices(n_rows: int, width: int = 1) -> list[slice]:
    """Blocks no larger than those of `row_slices`, but equal and even in number, so that no thread waits long."""
    slices = row_slices(n_rows, width)
    if n_rows * width < _WORTH_SHARING or n_rows <= _BLOCK_ROWS[0]:
        return slices
    count = len(slices) + len(slices) % 2
    return [slice(part * n_rows // count, (part + 1) * n_rows // count) for part in range(count)]


def _cut(matrix: Matrix, rows: slice) -> Matrix:
    """Read the rows but put off any computing, so that the piece is small to send and a worker does the work."""
    if isinstance(matrix, Derived):
        return Derived(matrix.function, tuple(_cut(source, rows) for source in matrix.sources), matrix.n_columns)
    if isinstance(matrix, Rows) and isinstance(matrix.source, Derived):
        whole, index = matrix.source, matrix.index[rows]
        return Derived(whole.function, tuple(take_rows(source, index) for source in whole.sources), whole.n_columns)
    piece = stored_rows(matrix, rows)
    if getattr(matrix, "format", None) != "csr":
        return piece
    if sparse.issparse(matrix) and matrix.has_canonical_format:  # SciPy checks once, and remembers
        piece.has_canonical_format = True
        return piece
    return Derived(_canonical, (piece,), piece.shape[1])


def stored_rows(matrix: Matrix, rows: slice) -> Block:
    """A run of rows as they are stored, unchecked."""
    if getattr(matrix, "format", None) != "csr":
        return matrix[rows]
    # Straight from the three arrays. SciPy's slicing would copy them, and anndata's holds the GIL for milliseconds.
    arrays = vars(matrix) if sparse.issparse(matrix) else matrix.group
    start, stop, _ = rows.indices(matrix.shape[0])
    bounds = arrays["indptr"][start : stop + 1]
    first, last = int(bounds[0]), int(bounds[-1])
    piece = sparse.csr_matrix((stop - start, matrix.shape[1]), dtype=matrix.dtype)
    piece.data, piece.indices = arrays["data"][first:last], arrays["indices"][first:last].astype(np.int32, copy=False)
    piece.indptr = (bounds - first).astype(np.int32)
    return piece


def _canonical(block: sparse.csr_matrix) -> sparse.csr_matrix:
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def _evaluate(piece: Matrix) -> Block:
    if isinstance(piece, Derived):
        piece = piece.function(*map(_evaluate, piece.sources))
    if sparse.issparse(piece):
        return (piece if sparse.isspmatrix_csr(piece) else sparse.csr_matrix(piece)).astype(np.float32, copy=False)
    return np.asarray(piece, dtype=np.float32 if piece.ndim == 2 else None)


def _apply(function: Callable[..., Value], pieces: tuple[Matrix, ...]) -> Value:
    return function(*map(_evaluate, pieces))


def map_blocks(
    function: Callable[..., Value], *matrices: Matrix, description: str | None = None, remote: bool = True
) -> Iterator[Value]:
    """Yield ``function(*blocks)`` for each run of rows, in order and in parallel.

    `function` may run on a Dask worker, so it must return its result. Pass ``remote=False`` for light work.
    """
    slices = _balanced_slices(*matrices[0].shape[:2])
    pieces = (tuple(_cut(matrix, rows) for matrix in matrices) for rows in slices)
    return imap(
        partial(_apply, function), pieces, description, total=len(slices), unit="blocks of cells", remote=remote
    )


def sum_blocks(function: Callable[..., np.ndarray], *matrices: Matrix, description: str | None = None) -> np.ndarray:
    """Add up ``function(*blocks)`` in float64."""
    parts = map_blocks(function, *matrices, description=description)
    total = np.array(next(parts), dtype=np.float64)
    for part in parts:
        total += part
    return total


def stack_blocks(function: Callable[..., np.ndarray], *matrices: Matrix, description: str | None = None) -> np.ndarray:
    """Stack ``function(*blocks)``, which has a row for each row of the block, into one array."""
    parts = map_blocks(function, *matrices, description=description)
    first = next(parts)
    stacked = np.empty((matrices[0].shape[0], *first.shape[1:]), first.dtype)
    filled = 0
    for part in chain([first], parts):
        stacked[filled : filled + len(part)] = part
        filled += len(part)
    return stacked


def _stack(blocks: list[Block]) -> Block:
    return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks)


def load(matrix: Matrix) -> Block:
    """Bring a whole matrix into memory, sparse if its blocks are."""
    if in_memory(matrix):
        return _evaluate(matrix)
    if sparse.issparse(matrix[0:1]):
        return _stack(list(map_blocks(lambda block: block, matrix, remote=False)))
    return load_dense(matrix)


def load_dense(matrix: Matrix) -> np.ndarray:
    """Bring a whole matrix into memory as a new float32 array."""
    return stack_blocks(as_dense, matrix)


def take_rows(matrix: Matrix, index: np.ndarray) -> Block:
    """Bring chosen rows into memory, in the order of `index`."""
    if in_memory(matrix):
        return _evaluate(matrix[index])
    if isinstance(matrix, Rows):
        return take_rows(matrix.source, matrix.index[index])
    if isinstance(matrix, Derived):
        return _evaluate(matrix.function(*(take_rows(source, index) for source in matrix.sources)))
    if len(index) == 0:
        return _evaluate(matrix[0:0])
    # On disk, reading a run of rows and dropping some beats a seek for each row, unless they lie far apart.
    order = np.argsort(index, kind="stable")
    ascending = index[order]
    step = row_slices(*matrix.shape)[0].stop
    far = step // 4 if getattr(matrix, "format", None) == "csr" else step  # a dense chunk may span the whole run
    runs = np.split(ascending, np.flatnonzero(np.diff(ascending // step) | (np.diff(ascending) > far)) + 1)
    rows = _stack([_evaluate(_cut(matrix, slice(int(run[0]), int(run[-1]) + 1)))[run - run[0]] for run in runs])
    return rows if np.array_equal(ascending, index) else rows[np.argsort(order)]


def _pick_columns(columns: np.ndarray, block: Block) -> Block:
    return block[:, columns] if sparse.issparse(block) else block.take(columns, axis=1)


def select(matrix: Matrix, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Matrix:
    """Choose rows and columns without reading anything. Each is a mask or ascending indices."""
    if rows is not None and len(_indices(rows)) < matrix.shape[0]:
        matrix = Rows(matrix, _indices(rows))
    columns = None if columns is None else _indices(columns)
    if columns is not None and not np.array_equal(columns, np.arange(matrix.shape[1])):
        matrix = Derived(partial(_pick_columns, columns), (matrix,), len(columns))
    return matrix


def _indices(choice: np.ndarray) -> np.ndarray:
    return np.flatnonzero(choice) if choice.dtype == bool else choice


def _join(*blocks: Block) -> Block:
    if all(map(sparse.issparse, blocks)):
        return sparse.hstack(blocks, format="csr")
    return np.hstack([as_dense(block) for block in blocks])


def side_by_side(*matrices: Matrix) -> Derived:
    return Derived(_join, matrices, sum(matrix.shape[1] for matrix in matrices))

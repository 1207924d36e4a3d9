"""Keep a computed matrix: in memory, or on disk when it is large."""

import errno
import math
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from anndata.io import sparse_dataset
from scipy import sparse

from ..core.files import scratch_space
from .blocks import Block, Matrix, in_memory, map_blocks

MAX_CELLS_IN_MEMORY = 250_000  # with the next, a choice that leaves a laptop room for two layers and their results
MAX_BYTES_IN_MEMORY = 2 * 2**30
_SMALL_BYTES = 2**27  # so small a matrix, such as an embedding, is held however many cells there are
_CHUNK_ENTRIES = 2**18
_HEADER_BYTES = 2**15  # ample for what HDF5 stores about one dataset


def fits_in_memory(n_rows: int, n_bytes: float) -> bool:
    """Whether one matrix is held in memory. Others stay on disk, and are read in blocks."""
    return n_bytes <= (MAX_BYTES_IN_MEMORY if n_rows <= MAX_CELLS_IN_MEMORY else _SMALL_BYTES)


def estimated_bytes(n_rows: int, some: Block) -> float:
    """The size of a matrix of `n_rows`, from some of them."""
    return (8 * some.nnz if sparse.issparse(some) else some.nbytes) * n_rows / max(some.shape[0], 1)


class DiskWriter:
    """Append row blocks to an HDF5 group, in anndata's encoding. `matrix` reads them back."""

    def __init__(self, group: h5py.Group, name: str, shape: tuple[int, int], first: Block) -> None:
        self._filled = 0
        if sparse.issparse(first):
            self._element = group.create_group(name)
            self._element.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape})
            for part, dtype in (("data", first.dtype), ("indices", np.int32)):
                self._element.create_dataset(part, (0,), dtype, maxshape=(None,), chunks=(_CHUNK_ENTRIES,))
            _reserve(group, 8 * shape[0] + (first.dtype.itemsize + 4) * _CHUNK_ENTRIES + 3 * _HEADER_BYTES)
            self._element.create_dataset("indptr", data=np.zeros(shape[0] + 1, np.int64))
        else:
            self._element = group.create_dataset(name, shape, first.dtype)
            self._element.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})

    def append(self, block: Block) -> None:
        start, self._filled = self._filled, self._filled + block.shape[0]
        if not sparse.issparse(block):
            self._element[start : self._filled] = block
            return
        stored = len(self._element["data"])
        _reserve(self._element, (self._element["data"].dtype.itemsize + 4) * block.nnz)
        for part in ("data", "indices"):
            self._element[part].resize((stored + block.nnz,))
            self._element[part][stored:] = getattr(block, part)[: block.nnz]
        self._element["indptr"][start : self._filled + 1] = block.indptr.astype(np.int64) + stored

    def matrix(self) -> Matrix:
        return sparse_dataset(self._element) if isinstance(self._element, h5py.Group) else self._element


class _DenseWriter:
    def __init__(self, shape: tuple[int, int], first: np.ndarray) -> None:
        self._values, self._filled = np.empty(shape, first.dtype), 0

    def append(self, block: np.ndarray) -> None:
        start, self._filled = self._filled, self._filled + block.shape[0]
        self._values[start : self._filled] = block

    def matrix(self) -> Matrix:
        return self._values


class _SparseWriter:
    """Fills one pair of arrays, since stacking the blocks would hold the matrix twice. Unused room costs no memory."""

    def __init__(self, shape: tuple[int, int], first: sparse.csr_matrix) -> None:
        self._shape, self._filled = shape, 0
        self._data, self._indices = np.empty(0, first.dtype), np.empty(0, np.int32)
        self._indptr = np.zeros(shape[0] + 1, np.int64)

    def append(self, block: sparse.csr_matrix) -> None:
        start, self._filled = self._filled, self._filled + block.shape[0]
        first = int(self._indptr[start])
        last = first + block.nnz
        if last > len(self._data):
            room = min(last * self._shape[0] // self._filled * 3 // 2, last + MAX_BYTES_IN_MEMORY // 4)
            self._data, self._indices = (_with_room(part[:first], max(room, 2 * first)) for part in self._parts())
        self._data[first:last], self._indices[first:last] = block.data[: block.nnz], block.indices[: block.nnz]
        self._indptr[start : self._filled + 1] = block.indptr.astype(np.int64) + first

    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        return self._data, self._indices

    def matrix(self) -> Matrix:
        for part in self._parts():
            part.resize(self._indptr[-1], refcheck=False)
        return sparse.csr_matrix((self._data, self._indices, self._indptr), self._shape)


def _with_room(values: np.ndarray, room: int) -> np.ndarray:
    larger = np.empty(room, values.dtype)
    larger[: len(values)] = values
    return larger


class Collector:
    """Gather row blocks into a matrix that AnnData can hold. The first block tells whether it fits in memory."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._writer: Any = None

    def append(self, block: Block) -> None:
        if self._writer is None:
            if fits_in_memory(self._shape[0], estimated_bytes(self._shape[0], block)):
                self._writer = (_SparseWriter if sparse.issparse(block) else _DenseWriter)(self._shape, block)
            else:
                self._writer = DiskWriter(scratch_file(), "matrix", self._shape, block)
        self._writer.append(block)

    def matrix(self) -> Matrix:
        return self._writer.matrix()


def _reserve(group: h5py.Group, n_bytes: int) -> None:
    """Claim room in a scratch file before HDF5 writes there. It can crash the process after a write that fails."""
    file = group.file
    if file.driver != "sec2" or n_bytes == 0:  # an output goes through a Python file, which guards itself
        return
    n_bytes += n_bytes // 256  # for the index of chunks
    descriptor = file.id.get_vfd_handle()
    with scratch_space():
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(descriptor, os.fstat(descriptor).st_size, n_bytes)
        elif shutil.disk_usage(tempfile.gettempdir()).free < n_bytes:
            raise OSError(errno.ENOSPC, "")


class _ScratchFile(h5py.File):
    def create_dataset(self, name: str, shape: Any = None, dtype: Any = None, data: Any = None, **options: Any) -> Any:
        if data is not None:
            shape, dtype = data.shape, dtype or data.dtype
        chunk = options.get("chunks") or (1,) * len(shape)
        padded = [math.ceil(size / step) * step for size, step in zip(shape, chunk, strict=True)]
        _reserve(self, math.prod(padded) * np.dtype(dtype).itemsize + _HEADER_BYTES)
        return super().create_dataset(name, shape, dtype, data, **options)


def scratch_file() -> h5py.File:
    """A temporary file whose `create_dataset` raises `InputError` if there is no room for the whole dataset."""
    with scratch_space():
        descriptor, path = tempfile.mkstemp(prefix="cytotempo-", suffix=".h5")
        try:
            with open(descriptor, "wb") as trial:  # noqa: PTH123
                trial.write(bytes(_HEADER_BYTES))
            file = _ScratchFile(path, "w", locking=False)  # NFS and Lustre may have no locks
        finally:
            with suppress(PermissionError):  # Windows cannot unlink an open file
                Path(path).unlink()  # the space returns when the matrix is dropped, or the process killed
    _reserve(file, _HEADER_BYTES)
    return file


def materialise(matrix: Matrix, description: str | None = None) -> Matrix:
    """Compute a derived matrix once, into a form that AnnData can hold. An in-memory one is returned as it is."""
    if in_memory(matrix):
        return matrix
    collector = Collector(matrix.shape)
    for block in map_blocks(lambda block: block, matrix, description=description, remote=False):
        collector.append(block)
    return collector.matrix()

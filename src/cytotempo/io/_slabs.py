"""Runs of columns of a dense HDF5 array, as a loom file holds its cells."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from deflate import DeflateError, zlib_decompress

_SLAB_ENTRIES = 2**21


@contextmanager
def column_slabs(array: h5py.Dataset) -> Iterator[tuple[Callable[[int], np.ndarray], range]]:
    """A function that reads the slab which starts at a column, and those starts. Each chunk is unpacked once."""
    n_rows, n_columns = array.shape
    width = array.chunks[1] if array.chunks else 1
    step = width * max(1, _SLAB_ENTRIES // max(n_rows * width, 1))
    starts = range(0, max(n_columns, 1), step)
    places = _deflated_chunks(array)
    if places is None:
        yield (lambda start: array[:, start : start + step]), starts
        return
    with Path(array.file.filename).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stored:
        yield partial(_inflate, stored, places, array.shape, array.chunks, array.dtype, step), starts


def _deflated_chunks(array: h5py.Dataset) -> np.ndarray | None:
    """Each chunk's first and last byte in the file, if all are stored with gzip and nothing else.

    Looms have chunks of 64 x 64, on each of which HDF5 and its zlib spend four times as long as libdeflate does.
    """
    is_plain = array.compression == "gzip" and array.id.get_create_plist().get_nfilters() == 1
    is_native = array.dtype.kind in "iuf" and array.id.get_type() == h5py.h5t.py_create(array.dtype)
    if not (is_plain and is_native and hasattr(array.id, "chunk_iter")) or array.file.userblock_size or not array.size:
        return None
    found: list[tuple[int, ...]] = []
    array.id.chunk_iter(lambda chunk: found.append((*chunk[0], *chunk[1:])))
    grid = -(-np.array(array.shape) // array.chunks)
    rows, columns, unfiltered, offsets, sizes = np.array(found, np.int64).reshape(-1, 5).T
    # HDF5 reports all chunks as one long row where its newer layout has room for more columns.
    if len(found) != grid.prod() or unfiltered.any() or columns.max() >= array.shape[1]:
        return None
    places = np.zeros((*grid, 2), np.int64)
    places[rows // array.chunks[0], columns // array.chunks[1]] = np.column_stack([offsets, offsets + sizes])
    return places


def _inflate(
    stored: mmap.mmap,
    places: np.ndarray,
    shape: tuple[int, int],
    chunk: tuple[int, int],
    dtype: np.dtype,
    step: int,
    start: int,
) -> np.ndarray:
    wanted, size = places[:, start // chunk[1] : (start + step) // chunk[1]], chunk[0] * chunk[1] * dtype.itemsize
    try:
        unpacked = b"".join([zlib_decompress(stored[a:b], size) for a, b in wanted.reshape(-1, 2).tolist()])
        tiles = np.frombuffer(unpacked, dtype).reshape(*wanted.shape[:2], *chunk)
    except (DeflateError, ValueError):
        raise ValueError("some of its counts cannot be unpacked") from None
    return tiles.swapaxes(1, 2).reshape(len(tiles) * chunk[0], -1)[: shape[0], : shape[1] - start]

"""A hash of some inputs, for run records and for the keys of checkpoints."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from xxhash import xxh3_128

from .blocks import Block, map_blocks, row_slices


def fingerprint(*things: Any) -> str:
    """Hash matrices (wherever they are stored), arrays, pandas objects, and plain values or containers of these."""
    digest = hashlib.sha256()
    for thing in things:
        digest.update(f"|{getattr(thing, 'shape', '')}|".encode())
        digest.update(_contents(thing))
    return digest.hexdigest()


def _contents(thing: Any) -> bytes:
    if isinstance(thing, Mapping):
        return fingerprint(*sorted(thing.items(), key=lambda item: str(item[0]))).encode()
    if isinstance(thing, Set):
        return fingerprint(*sorted(map(fingerprint, thing))).encode()
    if isinstance(thing, list | tuple):
        return fingerprint(*thing).encode()
    if isinstance(thing, pd.DataFrame):
        return fingerprint(thing.index, [(name, column.array) for name, column in thing.items()]).encode()
    if isinstance(thing, pd.Series):
        return fingerprint(thing.index, thing.array).encode()
    shape = getattr(thing, "shape", ())
    if len(shape) == 2 and np.dtype(getattr(thing, "dtype", float)).kind in "biuf":
        return b"".join([*map_blocks(_digest, thing, remote=False), *_rounded_away(thing)])
    if isinstance(thing, np.ndarray) and thing.dtype.names:  # a record array, as scanpy's marker genes are
        return fingerprint([(name, thing[name]) for name in thing.dtype.names]).encode()
    if len(shape) >= 1:
        return _vector(pd.Series(thing if len(shape) == 1 else np.ravel(thing)))
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):  # its repr would cut its arrays short
        return fingerprint(type(thing).__name__, [getattr(thing, f.name) for f in dataclasses.fields(thing)]).encode()
    return repr(thing).encode()


def _vector(values: pd.Series) -> bytes:
    if isinstance(values.dtype, pd.CategoricalDtype):  # the order of the categories decides splits and references
        return fingerprint(values.cat.codes.to_numpy(), values.cat.categories, values.cat.ordered).encode()
    if values.dtype == object and pd.api.types.infer_dtype(values) != "string":  # pandas would hash 1 as "1"
        values = values.map(fingerprint)
    return values.dtype.kind.encode() + pd.util.hash_pandas_object(values, index=False).to_numpy().tobytes()


def _digest(block: Block) -> bytes:
    digest = xxh3_128()  # several times as fast as SHA-256
    if sparse.issparse(block):
        digest.update(np.ascontiguousarray(block.indices, np.int32).data)
        digest.update(np.diff(block.indptr).astype(np.int32).data)
        block = block.data
    digest.update(np.ascontiguousarray(block).data)
    return digest.digest()


def _rounded_away(matrix: Any) -> Iterator[bytes]:
    """Blocks come as float32. This hashes those that lose digits that way again, in their own type."""
    if np.can_cast(getattr(matrix, "dtype", np.float32), np.float32):
        return
    matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix
    for rows in row_slices(*matrix.shape):
        block = matrix[rows]
        values = block.data if sparse.issparse(block) else block
        if not np.array_equal(values.astype(np.float32).astype(values.dtype), values, equal_nan=True):
            yield _digest(values)

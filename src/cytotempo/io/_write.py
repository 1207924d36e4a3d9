"""Write an AnnData object whole or not at all, wherever its matrices are stored."""

import io
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from anndata.io import write_elem
from scipy import sparse

from ..core.errors import InputError
from ..core.files import atomic_file, real_place, spare_inputs
from ..core.interrupts import holding_interrupts
from ..core.log import progress, recording
from ..numerics.blocks import Block, Matrix, row_slices, stored_rows
from ..numerics.storage import DiskWriter
from ._files import FilePath
from ._write_values import storable, storable_table

_MAPPINGS = ("layers", "obsm", "varm", "obsp", "varp")


def write(adata: AnnData, path: FilePath) -> None:
    """Write `adata` as ``.h5ad`` or ``.zarr``. The output appears whole or not at all, and `adata` is not changed.

    Matrices that are on disk are copied block by block. A name that the format cannot hold, such as one with ``/``, is
    changed with a warning. Dates and columns of mixed types are written as text, and entries of ``uns`` that are
    ``None`` are left out.

    Parameters
    ----------
    adata
        The cells to write.
    path
        A name that ends in ``.h5ad`` or ``.zarr``. It may not be a file that `adata` was read from, nor a folder that
        cytotempo did not write.
    """
    if not isinstance(adata, AnnData):  # scanpy's write takes them the other way round
        raise InputError("The data comes first, and then the path: ct.write(adata, path).")
    path = check_output(path, adata)
    with recording():  # so that a warning about a name comes once
        small, large = _split(adata)
    with holding_interrupts() as leave_if_interrupted, atomic_file(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="zarr|anndata")  # notes on zarr's format versions
        blocks = {name: _blocks(name, matrix, leave_if_interrupted) for name, matrix in large.items()}

        def fill(root: Any) -> None:
            _write_small(root, small, leave_if_interrupted)

        try:
            if path.suffix.lower() == ".zarr":
                from ._write_zarr import write_zarr

                write_zarr(draft, fill, blocks)
            else:
                _write_h5ad(draft, fill, blocks, {name: matrix.shape for name, matrix in large.items()})
        except (OSError, InputError, MemoryError):
            raise
        except Exception as error:  # anndata has no one kind of error for what it cannot store
            cause = " ".join([str(error).rstrip(".") + ".", *getattr(error, "__notes__", ())])
            raise InputError(f"Cannot write {path}: {cause} Nothing there was changed.") from error
        leave_if_interrupted()


def input_paths(adata: AnnData) -> list[Path]:
    """The files and folders that `adata` was read from."""
    return [Path(path) for path in (*adata.uns.get("load", {}).get("inputs", ()), adata.filename) if path]


def check_output(path: FilePath, adata: AnnData | None = None) -> Path:
    """Refuse an output path that `write` would refuse, so that callers can ask before long work."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".h5ad", ".zarr"):
        raise InputError(f"Cannot write {path}: the name must end in .h5ad or .zarr.")
    if adata is not None:
        spare_inputs([path], input_paths(adata))
    place = real_place(path)
    folder = next(parent for parent in place.parents if os.access(parent, os.F_OK))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you can write to. Choose another place.")
    if place.is_dir():
        from ._write_zarr import is_our_store

        if path.suffix.lower() != ".zarr" or not is_our_store(place):
            raise InputError(
                f"Cannot write {path}: a folder of that name holds things that cytotempo did not write. "
                "Choose another name, or remove the folder."
            )
    return path


def _on_disk(value: Any) -> bool:
    return isinstance(value, h5py.Dataset | CSRDataset | CSCDataset) or type(value).__module__.startswith("zarr")


def _split(adata: AnnData) -> tuple[dict[str, Any], dict[str, Matrix]]:
    """What is in memory and the matrices that are on disk, each by its place in the file."""
    uns = dict(adata.uns)
    if isinstance(uns.get("load"), Mapping):  # paths on this computer are nobody else's business
        uns["load"] = {key: value for key, value in uns["load"].items() if key != "inputs"}
    parts = {"X": storable(adata.X, "X"), "uns": storable(uns, "uns")}
    parts |= {slot: storable_table(getattr(adata, slot), slot, categorise=True) for slot in ("obs", "var")}
    for slot in _MAPPINGS:
        items = storable({key: value for key, value in getattr(adata, slot).items() if key is not None}, slot)
        parts[slot] = {}
        parts |= {f"{slot}/{key}": value for key, value in items.items()}
    raw = adata.raw
    if raw is not None:
        genes = storable_table(raw.var, "raw.var", categorise=True)
        parts |= {"raw/X": storable(raw.X, "raw.X"), "raw/var": genes, "raw/varm": storable(dict(raw.varm), "raw.varm")}
    small = {name: value for name, value in parts.items() if value is not None and not _on_disk(value)}
    return small, {name: value for name, value in parts.items() if _on_disk(value)}


def _write_small(root: Any, parts: Mapping[str, Any], leave_if_interrupted: Callable[[], None]) -> None:
    """Part by part: a new AnnData object would change the types of text again."""
    root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    if "raw/var" in parts:
        root.create_group("raw").attrs.update({"encoding-type": "raw", "encoding-version": "0.1.0"})
    for name, value in parts.items():
        leave_if_interrupted()
        parent, _, key = name.rpartition("/")
        write_elem(root[parent] if parent else root, key, value)


def _blocks(name: str, matrix: Matrix, leave_if_interrupted: Callable[[], None]) -> Iterator[Block]:
    """Row blocks in their stored type."""
    slices = row_slices(*matrix.shape[:2])
    with progress(f"Writing {name}", len(slices), unit="blocks of cells") as advance:
        for rows in slices:
            leave_if_interrupted()
            block = stored_rows(matrix, rows)
            yield sparse.csr_matrix(block) if sparse.issparse(block) else block
            advance()


class _DeferredErrorFile(io.FileIO):
    """Keeps a failure to write from HDF5, which can crash the process after one. `check` raises it."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        size = rest.nbytes
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        return size

    def readinto(self, buffer: Any) -> int:
        """HDF5 reads back what it wrote and expects zeros past the end. h5py would hand it stale memory there."""
        view = memoryview(buffer).cast("B")
        n_read = super().readinto(view) or 0
        view[n_read:] = bytes(len(view) - n_read)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0

    def check(self) -> None:
        if self.failure:
            raise self.failure


def _write_h5ad(
    path: Path, fill: Callable[[Any], None], large: Mapping[str, Iterator[Block]], shapes: Mapping[str, tuple[int, int]]
) -> None:
    with _DeferredErrorFile(path, "w+") as stream:
        try:
            # The layout of HDF5 1.8, since the earlier one has no room for the names of over 4,000 columns.
            # Chunks are written once and in order, so a cache would only copy them.
            with h5py.File(stream, "w", libver=("v108", "v108"), rdcc_nbytes=0) as file:
                fill(file)
                for name, blocks in large.items():
                    first = next(blocks)
                    writer = DiskWriter(file, name, shapes[name], first)
                    for block in chain([first], blocks):
                        stream.check()
                        writer.append(block)
        finally:
            stream.check()

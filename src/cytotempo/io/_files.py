"""Opening input files, and the limits on what they may declare."""

import csv
import gzip
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import h5py

from ..core.errors import InputError
from ..core.files import scratch_space
from ..core.log import caution

FilePath: TypeAlias = str | PathLike[str]

MAX_BARCODES = 50_000_000
MAX_FEATURES = 5_000_000
KNOWN_FORMATS = (
    "cytotempo reads loom, h5ad, h5mu, zarr, 10x h5, a CSV or TSV matrix, a sample sheet, and the folders of Cell "
    "Ranger, STARsolo, kb-python, alevin-fry and Parse."
)

# How each kind of file starts. MuData puts 512 bytes of its own before HDF5's mark.
_STARTS = {
    "hdf5": rb"(.{512})?\x89HDF\r\n",
    "mtx": rb"(\xef\xbb\xbf)?%%?(?i:MatrixMarket)",
    "workbook": rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/)",
    "old workbook": rb"\xd0\xcf\x11\xe0",
    "R": rb"(RDX\d\n)?X\n\0\0\0",
    "BAM": rb"BAM\x01",
    "archive": rb"PK\x03\x04|.{257}ustar|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "binary": rb"(?!\xff\xfe|\xfe\xff).*\0",  # UTF-16 is text, and gets its own advice
}

# What the libraries that parse for us raise on a damaged file.
_CHUNK_CACHE = 2**19  # bytes; larger chunks are read whole and once, so the cache would only copy them
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
    RuntimeError,
    csv.Error,
    zlib.error,
    zipfile.BadZipFile,
)


def existing(path: FilePath) -> Path:
    path = Path(path).expanduser()
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
        raise InputError(f"There is no file or folder {str(path)!r}. Check the path.")
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Copy or export it again.")
    return path


def suffix(path: Path) -> str:
    """The file's extension in lower case, without any ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_file(path: Path, mode: str = "rt") -> IO[Any]:
    opener: Any = gzip.open if is_gzipped(path) else open
    return opener(path, mode, encoding=None if "b" in mode else "utf-8-sig")


def content(path: Path) -> str:
    """What kind of file this is, whatever it is called: a key of `_STARTS`, or ``"text"``."""
    with reading(path, "a file"), open_file(path, "rb") as file:
        head = file.read(1024)
    return next((kind for kind, start in _STARTS.items() if re.match(start, head, re.DOTALL)), "text")


def open_hdf5(path: Path) -> h5py.File:
    """Open for reading, also where another program holds the lock or the file system has no locks."""
    try:
        # Locking comes first, since one process cannot have a file open both with and without it.
        return h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE)
    except OSError as error:
        if "unable to lock" not in str(error):
            raise
        if isinstance(error, BlockingIOError):
            caution(f"Another program has {path.name} open for writing. What it has not yet saved was not read.")
        return h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE, locking=False)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn a parser's failure into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path} as {kind}: {os.strerror(error.errno or 0)}.") from None
    except _DAMAGE as error:
        cause = str(error).strip().rstrip(".")[:300]
        if "unable to lock" in cause or "already open for write" in cause:
            raise InputError(
                f"Another program has {path} open for writing, or ended without closing it. Close it there (in "
                "loompy, with ds.close()), or export it again."
            ) from error
        raise InputError(
            f"Cannot read {path} as {kind}: {cause}. It may be cut short or damaged: copy or export it again."
        ) from error


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A gzipped file as a plain one, for readers that must seek."""
    if not is_gzipped(path):
        yield path
        return
    # A matrix that stays on disk keeps its file open, and so outlives the folder.
    with tempfile.TemporaryDirectory(prefix="cytotempo-", ignore_cleanup_errors=True) as folder:
        plain = Path(folder) / path.name.removesuffix(".gz")
        with (
            reading(path, "a gzipped file"),
            open_file(path, "rb") as packed,
            scratch_space(),
            plain.open("wb") as file,
        ):
            shutil.copyfileobj(packed, file)
        yield plain


def check_shape(path: Path, n_cells: int, n_genes: int) -> None:
    """Refuse a declared size before any memory is set aside for it."""
    if not (0 <= n_cells <= MAX_BARCODES and 0 <= n_genes <= MAX_FEATURES):
        raise InputError(
            f"{path} declares {n_cells:,} cells and {n_genes:,} genes; the limits are {MAX_BARCODES:,} and "
            f"{MAX_FEATURES:,}. If its header is damaged, copy or export it again."
        )

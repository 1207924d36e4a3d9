"""Loom files and Cell Ranger's h5 files."""

import html
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..core.errors import InputError, listing
from ..core.log import decide
from ..core.parallel import imap
from ..core.resources import require_memory
from ..numerics.blocks import Matrix
from ..numerics.storage import Collector
from ._counts import assemble, assemble_droplets, check_structure, gene_table, is_blank
from ._files import check_shape, open_hdf5, reading
from ._slabs import column_slabs
from ._stores import declared_bytes

_CELL_NAMES = ("CellID", "barcode", "obs_names", "cell_id", "cell_names", "colnames")
_GENE_IDS = ("Accession", "gene_ids", "gene_id")
_GENE_NAMES = ("Gene", "gene_name", "var_names", "target_name", "gene_names", "rownames")


def hdf5_kind(path: Path) -> str:
    with reading(path, "an HDF5 file"), open_hdf5(path) as file:
        marks = {"row_attrs": "loom", "mod": "h5mu", "obs": "h5ad", "X": "h5ad", "cell.names": "h5Seurat"}
        return next((kind for mark, kind in marks.items() if mark in file), "10x h5")


def read_loom(path: Path) -> AnnData:
    with reading(path, "a loom file"), open_hdf5(path) as file:
        n_genes, n_cells = file["matrix"].shape
        check_shape(path, n_cells, n_genes)
        require_memory(declared_bytes(file["col_attrs"]) + declared_bytes(file["row_attrs"]), f"Reading {path}", "")
        cells, genes = _attributes(file, "col_attrs", n_cells), _attributes(file, "row_attrs", n_genes)
        names, ids, symbols = _take(cells, _CELL_NAMES), _take(genes, _GENE_IDS), _take(genes, _GENE_NAMES)
        if names is None or (ids is None and symbols is None):
            raise InputError(
                f"{path} does not name its cells and genes. It needs a column attribute out of {listing(_CELL_NAMES)} "
                f"and a row attribute out of {listing(_GENE_NAMES + _GENE_IDS)}."
            )
        stored = dict(file.get("layers", {}))
        if uneven := [name for name, layer in stored.items() if layer.shape != (n_genes, n_cells)]:
            raise ValueError(f"the layer {uneven[0]!r} is not of the size of the main matrix")
        matrices = {name: _transposed(layer, f"Reading {name}") for name, layer in stored.items()}
        # Beside spliced counts, the main matrix is only the sum of the layers.
        if all(is_blank(matrix) for name, matrix in matrices.items() if name.lower() in ("spliced", "mature")):
            matrices["X"] = _transposed(file["matrix"], "Reading the matrix")
    adata = assemble(matrices, names, gene_table(ids, symbols).assign(**_columns(genes)))
    adata.obs = pd.DataFrame(_columns(cells), index=adata.obs_names)
    adata.obsm.update({name: values for name, values in cells.items() if values.ndim == 2})
    if "spanning" in matrices:
        decide("Counts that span an exon and an intron stay in the layer 'spanning' and are not used.")
    return adata


def _attributes(file: h5py.File, group: str, length: int) -> dict[str, np.ndarray]:
    entities = "attrs" not in file  # before version 3, text is ASCII with XML entities
    found = {name: item for name, item in file[group].items() if isinstance(item, h5py.Dataset)}
    if uneven := [name for name, item in found.items() if item.shape[:1] != (length,)]:
        raise ValueError(f"the attribute {uneven[0]!r} does not have {length:,} values")
    return {
        name: _text(item, entities) if item.dtype.kind in "SO" else item[()]
        for name, item in found.items()
        if item.ndim == 1 or item.dtype.kind in "iuf"
    }


def _text(dataset: h5py.Dataset, entities: bool = False) -> np.ndarray:
    values = [value.decode() for value in dataset[()].tolist()]
    return np.array([html.unescape(value) for value in values] if entities else values, dtype=object)


def _take(attributes: dict[str, np.ndarray], names: Iterable[str]) -> list[str] | None:
    return next((list(map(str, attributes.pop(name))) for name in names if name in attributes), None)


def _columns(attributes: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: values for name, values in attributes.items() if values.ndim == 1}


def _transposed(layer: h5py.Dataset, description: str) -> Matrix:
    """Read a dense genes x cells array as sparse cells x genes."""
    collector = Collector(layer.shape[::-1])
    with column_slabs(layer) as (read, starts):
        for block in imap(partial(_cells_of_slab, read), starts, description, unit="blocks of cells"):
            collector.append(block)
    return collector.matrix()


def _cells_of_slab(read: Callable[[int], np.ndarray], start: int) -> sparse.csr_matrix:
    dense = read(start)
    stored = np.flatnonzero(dense != 0).astype(np.min_scalar_type(-dense.size - 1))
    genes = stored // max(dense.shape[1], 1)
    cells = stored - genes * dense.shape[1]
    return sparse.csr_matrix((dense.take(stored).astype(np.float32), (cells, genes)), shape=dense.shape[::-1])


def read_10x_h5(path: Path) -> AnnData:
    with reading(path, "a Cell Ranger file"), open_hdf5(path) as file:
        groups = [name for name, item in file.items() if isinstance(item, h5py.Group) and "indptr" in item]
        if len(groups) != 1:
            raise InputError(
                f"{path} should hold one count matrix, and holds {len(groups)} (its parts: {listing(file)}). Give a "
                "feature-barcode matrix, a loom or an h5ad file; for several genomes, the folder of one of them."
            )
        group = file[groups[0]]
        n_genes, n_cells = map(int, group["shape"][:2])
        check_shape(path, n_cells, n_genes)
        require_memory(declared_bytes(group), f"Reading {path}", "Read the filtered matrix, or fewer cells.")
        if "features" in group:
            features = group["features"]
            genes = gene_table(list(_text(features["id"])), list(_text(features["name"])))
            genes["feature_types"] = _text(features["feature_type"])
        else:
            genes = gene_table(list(_text(group["genes"])), list(_text(group["gene_names"])))
        # Genes x cells by columns is cells x genes by rows.
        arrays = group["data"][()].astype(np.float32), group["indices"][()], group["indptr"][()]
        counts = sparse.csr_matrix(arrays, shape=(n_cells, n_genes))
        check_structure(counts)
        return assemble_droplets({"X": counts}, list(_text(group["barcodes"])), genes)

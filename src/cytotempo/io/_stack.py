"""Stack several samples into one object."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..access.views import matrix_scale
from ..core.errors import InputError, listing
from ..core.log import caution, decide
from ..numerics import storage
from ..numerics.blocks import Block, Matrix, map_blocks, select
from ._columns import add_columns
from ._counts import COUNT_LAYERS, layer_names
from ._genes import align_genes

# These are kept on any scale: labelled counts are often estimated, and so fractional.
_ALWAYS_KEPT = (*COUNT_LAYERS, "counts", "given", "new", "old", "total")
_COMPONENT = re.compile(r"(?i)(pca?|umap|t.?sne|dc|harmony|dim|v)?.?\d+")  # as R names their columns


def stack_samples(samples: Mapping[str, AnnData], sheet: pd.DataFrame) -> tuple[AnnData, pd.DataFrame]:
    """Stack the samples over the genes that all of them have. Also returns the genes left out.

    `sheet` has a row for each sample, with the columns to give its cells.
    """
    if lacking := [name for name, adata in samples.items() if adata.X is None]:
        raise InputError(
            f"{listing(lacking)} came without counts, and components that were found for each sample alone cannot be "
            "compared. Give each sample's counts, or one file with all samples."
        )
    _agree_on_counts(samples)
    names = _shared_layers(samples)
    main = _main_matrix(samples, names)
    genes, positions, dropped = align_genes({name: adata.var for name, adata in samples.items()})
    cells = _stack_cells([adata.obs for adata in samples.values()])
    rows = np.repeat(np.arange(len(samples)), [adata.n_obs for adata in samples.values()])
    add_columns(cells, sheet, rows, "sample sheet")

    def stack(layer: str, release: bool) -> Matrix:
        collector = storage.Collector((len(cells), len(genes)))
        for name, adata in samples.items():
            matrix = adata.X if layer == "X" else adata.layers.pop(layer) if release else adata.layers[layer]
            matrix = select(matrix, columns=positions[name])
            for block in map_blocks(_sorted, matrix, remote=False):
                collector.append(block)
        return collector.matrix()

    tables = _shared_tables(samples)
    others = {key for adata in samples.values() for key in (*layer_names(adata), *adata.obsm, *adata.obsp)}
    if left := sorted(others - {*names, *tables}):
        caution(f"A sample sheet keeps only the counts that every sample has, so these were left out: {listing(left)}.")
    layers = {name: stack(name, release=name != main) for name in names}
    return AnnData(stack(main, release=True), obs=cells, var=genes, obsm=tables, layers=layers), dropped


def _sorted(block: Block) -> sparse.csr_matrix:
    rows = sparse.csr_matrix(block)
    return rows if rows.has_sorted_indices else rows.sorted_indices()


def _stack_cells(tables: list[pd.DataFrame]) -> pd.DataFrame:
    cells = pd.concat(tables).rename_axis(None)
    for name in cells.columns[cells.dtypes == np.dtype(object)]:  # perhaps numbers in one sample and text in another
        cells[name] = pd.Categorical(cells[name].map(str, na_action="ignore"))
    return cells


def _agree_on_counts(samples: Mapping[str, AnnData]) -> None:
    """One file may have its counts in X, and another in a layer beside a logged X."""
    if not any("counts" in adata.layers for adata in samples.values()):
        return
    for adata in samples.values():
        if "counts" not in adata.layers and "spliced" not in adata.layers and matrix_scale(adata, "X") == "raw":
            adata.layers["counts"] = adata.X


def _shared_layers(samples: Mapping[str, AnnData]) -> list[str]:
    """The layers of counts that every sample has. What was computed within one sample means nothing beside another."""
    for layer in ("spliced", "unspliced"):
        lacking = [name for name, adata in samples.items() if layer not in adata.layers]
        if 0 < len(lacking) < len(samples):
            raise InputError(
                f"{listing(lacking)} came without {layer} counts, which the other samples have, and zeros would pass "
                "for a difference between samples. Quantify all samples alike, or take these off the sheet."
            )
    first = next(iter(samples.values()))
    shared = [name for name in layer_names(first) if all(name in adata.layers for adata in samples.values())]
    return [name for name in shared if name in _ALWAYS_KEPT or set(_by_scale(samples, name)) == {"raw"}]


def _by_scale(samples: Mapping[str, AnnData], layer: str) -> dict[str, str]:
    """A sample for each scale that occurs."""
    return {matrix_scale(adata, layer): name for name, adata in samples.items()}


def _main_matrix(samples: Mapping[str, AnnData], layers: list[str]) -> str:
    """The matrix that becomes X. Samples must be on one scale."""
    main = next((name for name in ("spliced", "counts") if name in layers), "X")
    by_scale = _by_scale(samples, main)
    if len(by_scale) > 1:
        described = " and ".join(f"{name!r} is {scale}" for scale, name in by_scale.items())
        raise InputError(f"The samples are on different scales: {described}. Give the raw counts of every sample.")
    if main == "X" or len(_by_scale(samples, "X")) == 1:
        return "X"
    decide(f"The samples' X are on different scales, so the layer {main!r} takes its place.")
    return main


def _shared_tables(samples: Mapping[str, AnnData]) -> dict[str, pd.DataFrame]:
    """Measurements with named columns, such as proteins. Each sample's own embedding means nothing beside another's."""
    first = next(iter(samples.values()))
    shared = {}
    for key, table in first.obsm.items():
        parts = [adata.obsm.get(key) for adata in samples.values()]
        alike = all(isinstance(part, pd.DataFrame) and part.columns.equals(table.columns) for part in parts)
        if alike and not all(_COMPONENT.fullmatch(str(name)) for name in table.columns):
            shared[key] = pd.concat(parts).rename_axis(None)
    return shared

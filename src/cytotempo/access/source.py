"""The counts that an analysis of unprepared data may start from."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..core.errors import InputError, listing
from ..core.log import caution
from ..numerics.blocks import take_rows
from ..preprocessing.agreement import misplaced_share, starved
from ..preprocessing.joins import missing_genes, silent_genes
from .groups import sample_columns
from .raw import with_raw_counts
from .subset import shallow_copy
from .views import expression_layers, is_prepared, stored, stored_scale

SOURCES = ("X", "layers")
_COMPARED_CELLS = 1000
_SEARCHED_CELLS = 10_000  # leave 50 cells to each of 200 samples, in which a common gene cannot be missed
_TOLERATED = 0.1  # share of cells with empty layers, which are then dropped; with more, X is used
_MISPLACED = 0.03  # share of cells; on real data with its own layers the estimate is zero


def usable_counts(adata: AnnData, source: str | None = None, *, find_missing: bool = True) -> AnnData:
    """The data itself if it is prepared, and otherwise an object that shares its matrices and is safe to analyse.

    It starts from the counts in ``.raw`` where X has none, and from X where the layers are nearly empty. Layers that
    belong to other cells than X are refused. `source`, one of `SOURCES`, settles both unchecked. Genes that whole
    samples lack are flagged in ``var["missing_in_samples"]``, which `genes.measured_genes` reads.
    """
    if is_prepared(adata) or 0 in adata.shape:
        return adata
    if source == "X" and adata.X is None:
        raise InputError("The data has no X. Leave out the setting source, or set it to layers.")
    has_both = expression_layers(adata) != ("X",) and adata.X is not None
    if has_both and (source == "X" or (source is None and not _layers_are_usable(adata))):
        adata = _without_layers(adata)
    adata = with_raw_counts(adata)
    return _with_missing_genes(adata) if find_missing else adata


def _some_cells(adata: AnnData, most: int) -> np.ndarray:
    """Drawn by their names, so that their order does not matter."""
    return np.argsort(pd.util.hash_array(adata.obs_names.to_numpy(object), categorize=False), kind="stable")[:most]


def _layers_are_usable(adata: AnnData) -> bool:
    names, cells = expression_layers(adata), _some_cells(adata, _COMPARED_CELLS)
    layers, given = [take_rows(stored(adata, name), cells) for name in names], take_rows(stored(adata, "X"), cells)
    if not all(np.isfinite(block.sum()) for block in (given, *layers)):
        return True  # X cannot vouch for anything, and such layers are refused when they are read
    scale, own_scale = stored_scale(adata, "X"), stored_scale(adata, names[0])
    named = f"the layer{'s' * (len(names) > 1)} {' and '.join(names)}"
    insist = "run cytotempo prepare with --set source=layers"
    empty = starved(layers, given, scale.name == own_scale.name == "raw").mean()
    if empty > _TOLERATED:
        caution(
            f"In {empty:.0%} of the cells, {named} hold next to nothing beside X, so X was used alone. They are kept "
            f"as {listing([f'unused_{name}' for name in names])}. Count the reads again, or to use them, {insist}."
        )
        return False
    if empty > 0:
        caution(
            f"In about {empty:.1%} of the cells, {named} hold next to nothing beside X. Cells are judged by the "
            "layers. To use X alone, run cytotempo prepare with --set source=X."
        )
    share = misplaced_share(layers[0], given, scale.is_linear) if own_scale.is_linear else 0
    if share > _MISPLACED:
        raise InputError(
            f"The layer {names[0]!r} does not belong to the cells of X: at least {share:.0%} of its rows are unlike "
            "the same row of X, as when matrices are stacked in another order of cells or genes. Join them by barcode "
            "with cytotempo load. If the cell table fits X, run cytotempo prepare with --set source=X; if it fits the "
            "layers, with --set source=layers."
        )
    return True


def _copy(adata: AnnData) -> AnnData:
    result = shallow_copy(adata)
    result.varp = dict(adata.varp)
    if adata.raw is not None:
        result.raw = AnnData(adata.raw.X, var=adata.raw.var, varm=dict(adata.raw.varm))
    return result


def _without_layers(adata: AnnData) -> AnnData:
    result = _copy(adata)
    for name in expression_layers(adata):
        result.layers[f"unused_{name}"] = result.layers.pop(name)
    return result


def _with_missing_genes(adata: AnnData) -> AnnData:
    columns = {} if "missing_in_samples" in adata.var else sample_columns(adata)
    if not columns:
        return adata
    cells = _some_cells(adata, _SEARCHED_CELLS)
    missing, where = np.zeros(adata.n_vars, bool), []
    silent: dict[str, np.ndarray] = {}
    for name in expression_layers(adata):
        values = sparse.csr_matrix(take_rows(stored(adata, name), cells))
        for column, samples in columns.items():
            found = missing_genes(values, samples[cells])
            where += [column] * bool((found & ~missing).any())
            missing |= found
            if column not in silent:  # by the first layer, as a gene's introns alone may go unseen
                silent[column] = silent_genes(values, samples[cells])
    told = missing.copy()
    for column, genes in silent.items():
        if (genes & ~told).any():
            caution(
                f"Some groups of {column!r} have no count at all of {listing(adata.var_names[genes & ~told], 5)}, "
                "which others have in many cells. This data cannot tell a gene that is switched off or knocked out "
                "from one that a sample's file lacked. Check those files before you report such a difference."
            )
        told |= genes
    if not missing.any():
        return adata
    caution(
        f"{missing.sum():,} genes, such as {listing(adata.var_names[missing][:3])}, are zero in every cell of some "
        f"groups of {listing(dict.fromkeys(where))} and common in others, as after an outer join of samples. They "
        "would look like differences between samples, so analyses leave them out. If the zeros are real, run "
        "cytotempo prepare with --set missing_genes=false."
    )
    result = _copy(adata)
    result.var["missing_in_samples"] = missing
    return result

"""The tables of `fates`: of cells, states, genes and conditions."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..access.genes import readable_names, variable_genes
from ..access.views import PAIR, default_views, expression_layers, matrix_scale, normalised, view
from ..core.log import decide
from ..design.contrasts import Replicates
from ..fates import conditions, genes, trends
from ..fates.ends import Clues, Ends
from ..fates.flow import CLEAR_Z
from ..fates.infer import Walk
from ..fates.lineage import later_than
from ..fates.result import FEW_CELLS, LEVEL
from ..numerics.blocks import Matrix, load_dense, take_rows
from ..numerics.sampling import random_cells
from ..timecourse.graph import LIKELY
from ._fates_inputs import Cells

_GENES_WITH_TRENDS = 50  # of each fate
_CELLS_FOR_TRENDS = 30_000  # in the test across donors, whose power depends on the donors long before that
_VERDICTS = np.array(["disagrees", "unclear", "agrees"], object)


def place_cells(cells: Cells, walk: Walk) -> conditions.Placed:
    """Every cell's probabilities and progress, from those of its landmarks."""
    reached = np.isfinite(walk.probabilities[:, 0])
    share = cells.placement @ reached
    scale = ((share > 0.5) / np.maximum(share, 0.5))[:, None]
    probabilities = cells.placement @ np.nan_to_num(walk.probabilities) * scale
    return conditions.Placed(probabilities, cells.placement @ (walk.along * reached[:, None]) * scale)


def cell_tables(cells: Cells, placed: conditions.Placed, names: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The probabilities, and what else is known of each cell."""
    values, index = placed.probabilities, cells.adata.obs_names.rename("cell")
    known = values.sum(axis=1) > 0
    probabilities = pd.DataFrame(np.where(known[:, None], values, np.nan), index, [f"p_{name}" for name in names])
    table = pd.DataFrame({"state": cells.states}, index)
    if cells.line is not None:
        table["time"] = pd.Categorical.from_codes(cells.line.time, cells.line.names, ordered=True)
    table["fate"] = pd.Categorical.from_codes(np.where(known, values.argmax(axis=1), -1), names)
    entropy = -np.einsum("ij,ij->i", values, np.log(np.maximum(values, 1e-300))) / np.log(max(len(names), 2))
    table["commitment"] = np.where(known, (1 - entropy).clip(0, 1), np.nan)
    table["progress"] = np.where(known, placed.progress, np.nan)
    return probabilities, table


def state_table(
    cells: Cells,
    clues: Clues,
    ends: Ends,
    walk: Walk,
    terminal: np.ndarray,
    probabilities: pd.DataFrame,
    velocity: np.ndarray | None,
) -> pd.DataFrame:
    names, codes = cells.states.categories, np.arange(len(cells.states.categories))
    means = probabilities.groupby(cells.states, observed=False).mean().reset_index(drop=True)
    lost = probabilities.iloc[:, 0].isna().groupby(cells.states, observed=False).mean().to_numpy()
    is_initial, is_terminal = np.isin(codes, walk.initial), np.isin(codes, terminal)
    roles = {
        "initial and terminal": is_initial & is_terminal,
        "terminal": is_terminal,
        "initial": is_initial,
        "no fate": lost > 0.5,
        "cycling": ends.cycling >= LIKELY,
    }
    parent, has_parent = ends.parents.argmax(axis=0), (ends.parents.max(axis=0) > 0) & ~is_initial
    table = pd.DataFrame(
        {
            "state": names,
            "cells": cells.states.value_counts().to_numpy(),
            "role": np.select(list(roles.values()), list(roles), "intermediate"),
            "terminal_confidence": ends.terminal,
            "initial_confidence": ends.initial,
            "parent": np.where(has_parent, names[parent], ""),
            "parent_confidence": np.where(has_parent, ends.parents.max(axis=0), np.nan),
        }
    )
    if clues.time is not None:
        table["time"] = np.where(has_parent, _verdicts(later_than(cells.landmarks, clues.time)[parent, codes]), "")
    if velocity is not None:
        table["velocity"] = np.where(has_parent, velocity, "")
    return pd.concat([table, means], axis=1)


def _verdicts(z: np.ndarray) -> np.ndarray:
    return _VERDICTS[1 + (z >= CLEAR_Z).astype(int) - (z <= -CLEAR_Z)]


def gene_tables(
    cells: Cells, walk: Walk, donors: np.ndarray | None, names: list[str], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The genes of each fate, and the trends of the leading ones."""
    rows = np.flatnonzero(np.isfinite(walk.probabilities[:, 0]) & np.isfinite(walk.progress.overall))
    donors, batches = (None if codes is None else codes[rows] for codes in (donors, cells.codes("batch")))
    if len(names) > 1:
        if donors is None:
            decide(
                "The fates' genes were tested with cells as replicates, so their p-values hold for these samples alone."
            )
        else:
            decide("The fates' genes were tested with donors as the replicates.")
    variable = np.flatnonzero(np.isin(cells.genes, variable_genes(cells.adata)))
    table = genes.fate_genes(
        cells.expression[rows], variable, walk.probabilities[rows], walk.progress.overall[rows], donors, batches, seed
    )
    table["gene"] = cells.genes[table["gene"]]
    common = np.flatnonzero(cells.states.value_counts()[names] >= FEW_CELLS)
    leading = table[(table["fdr"] <= LEVEL) & table["fate"].isin(common)]
    curves, onsets = _trends(cells, walk, leading.groupby("fate").head(_GENES_WITH_TRENDS))
    table = table.join(onsets)
    table["onset_order"] = table.groupby("fate")["onset"].rank(method="first").astype("Int64")
    return _named(table, cells, names), _named(curves, cells, names)


def donors_for_genes(cells: Cells, walk: Walk) -> np.ndarray | None:
    """The landmarks' donors, if enough of them have cells of differing fates. Embryos of one stage each may not."""
    donors = cells.codes("donor")
    if donors is None:
        return None
    by_donor = pd.DataFrame(walk.probabilities).groupby(donors)
    spread = (by_donor.var(ddof=0) * by_donor.count()).sum(axis=1).drop(-1, errors="ignore")
    return donors if (spread >= 1).sum() >= genes.FEWEST_DONORS else None


def _trends(cells: Cells, walk: Walk, leading: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The curves of these rows of the table of genes, and their onsets."""
    layers = default_views(cells.adata)
    chosen = np.unique(leading["gene"])
    curves = leading[["fate", "gene"]].merge(pd.DataFrame({"progress": trends.POINTS}), how="cross")
    onsets = pd.DataFrame(index=leading.index)
    for layer, onset in zip(layers, ("onset", "onset_unspliced"), strict=False):
        smoothed = np.empty((len(trends.POINTS), len(leading)))
        values = load_dense(_unlogged(cells.sample, layer, chosen)) if len(chosen) else np.empty((0, 0))
        for fate in leading["fate"].unique():
            own = (leading["fate"] == fate).to_numpy()
            weights = np.nan_to_num(walk.probabilities[:, fate]) * cells.landmarks.weights
            columns = np.searchsorted(chosen, leading["gene"][own])
            smoothed[:, own] = trends.smoother(walk.along[:, fate], weights) @ values[:, columns]
        curves[layer if layers == PAIR else "expression"] = smoothed.T.ravel()
        onsets[onset] = trends.onsets(smoothed)
    return curves, onsets


def _holds_z_scores(adata: AnnData) -> bool:
    return any(matrix_scale(adata, layer) == "scaled" for layer in expression_layers(adata))


def _unlogged(adata: AnnData, layer: str, columns: np.ndarray) -> Matrix:
    """Normalised expression, or z-scores where the data has nothing else."""
    if _holds_z_scores(adata):
        return view(adata, layer, columns, corrected=False).values
    return normalised(adata, layer, columns, corrected=False)


def condition_tables(
    cells: Cells, placed: conditions.Placed, found: Replicates, names: list[str], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The shifts of fate and of progress, and the changes of genes' trends."""
    shifts = _named(conditions.shifts(placed, found), cells, names)
    layer = default_views(cells.adata)[0]
    if _holds_z_scores(cells.adata):
        decide("Genes' trends were not compared between the labels, as the data holds only z-scores.")
        return shifts, pd.DataFrame(columns=conditions.TREND_COLUMNS).astype({"fdr": float})
    rows = random_cells(len(found.codes), _CELLS_FOR_TRENDS, seed, found.codes, _CELLS_FOR_TRENDS // len(found.table))
    sampled = conditions.Placed(placed.probabilities[rows], placed.along[rows])
    expression = take_rows(_unlogged(cells.adata, layer, cells.genes), rows)
    changes = conditions.trend_changes(expression, sampled, found._replace(codes=found.codes[rows]))
    return shifts, _named(changes.assign(gene=cells.genes[changes["gene"]]), cells, names)


def _named(table: pd.DataFrame, cells: Cells, names: list[str]) -> pd.DataFrame:
    """Put names in place of the positions of fates and genes."""
    table = table.assign(fate=np.array(names, object)[table["fate"]])
    if "gene" not in table:
        return table
    symbols = pd.Index(readable_names(cells.adata))
    unique = symbols.where(~symbols.duplicated(keep=False), cells.adata.var_names)
    return table.assign(gene=unique[table["gene"]].astype(str))

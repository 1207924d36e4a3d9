"""Quality control of cells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..access.groups import annotations, left_unannotated
from ..access.mitochondria import mitochondrial_genes
from ..access.source import usable_counts
from ..access.subset import subset
from ..access.views import is_prepared
from ..core.columns import labels
from ..core.docstrings import documented
from ..core.errors import listing
from ..core.log import caution, decide
from ..core.parallel import runtime
from ..core.parameters import Parameter, names_of, resolve
from ..numerics.blocks import select
from ..preprocessing.droplets import empty_droplets
from ..preprocessing.populations import own_populations
from ._dropped import EMPTY_DROPLET, Dropped
from ._source import Layer, libraries, read_layers

PARAMETERS = (
    Parameter("empty_droplets", bool, True, "Drop the empty droplets of an unfiltered library.", paper=False),
    Parameter("min_counts", float, None, "Fewest counts in a cell. Default: from its library.", paper=0.0, minimum=0),
    Parameter("max_counts", float, None, "Most counts in a cell.", minimum=0),
    Parameter("min_genes", int, None, "Fewest genes detected in a cell.", minimum=0),
    Parameter("max_genes", int, None, "Most genes detected in a cell.", minimum=0),
    Parameter(
        "max_mito",
        float,
        None,
        "Drop cells with this share of mitochondrial counts or more. Default: 0.2, or more in a library where most "
        "cells are high.",
        paper=0.2,
        minimum=0,
        maximum=1,
    ),
    Parameter("mito_prefix", str, None, "How mitochondrial genes' names start. Default: by symbol or Ensembl id."),
)
_MITO_FLOOR = 0.2  # Ranek et al.'s bound
_MITO_COUNTS = 50  # the share of fewer counts is mostly noise
_MAX_GROUPS = 200  # a column with more holds names, not groups
_MADS = 3 * 1.4826  # three standard deviations of a normal distribution; scater's rule for outliers


@documented(PARAMETERS)
def filter_cells(
    adata: AnnData,
    *,
    batch: str | None = None,
    protect: str | Sequence[str] = (),
    protocol: str = "default",
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Any = None,
    **parameters: Any,
) -> AnnData:
    """Return the data without empty droplets, and cells with too few counts or too many mitochondrial ones.

    Bounds that are not given are set for each library, and spare annotated cells and types of cell that fail by their
    nature.

    Returns
    -------
    A new object with the kept cells. It has ``obs["n_counts"]``, ``obs["n_genes"]``, ``obs["mito_share"]`` if any gene
    is mitochondrial, and the tables ``dropped`` and ``dropped_cells`` in ``uns["prepare"]``.
    """
    settings = resolve("filter_cells", PARAMETERS, parameters, protocol)
    with runtime(jobs, scheduler):
        adata = usable_counts(adata)
        layer = read_layers(adata, marked=mitochondrial_genes(adata, settings["mito_prefix"]))[0]
        cells = CellFilter(adata, batch, names_of(protect))
        cells.apply(layer, settings, seed)
        cells.finish()
        result = subset(adata, cells.kept)
    note_measures(result, layer.of_cells(cells.kept))
    cells.write(result)
    return result


def _mito_share(layer: Layer) -> np.ndarray:
    return layer.totals.marked / np.maximum(layer.totals.counts, 1e-30)


def note_measures(adata: AnnData, layer: Layer) -> None:
    """Columns that are there already stay: they may have been measured on more genes."""
    measures = {"n_genes": layer.totals.genes}
    if layer.is_raw:
        measures["n_counts"] = layer.totals.counts
    if layer.totals.marked.any() and layer.scale.is_linear:
        measures["mito_share"] = _mito_share(layer)
    for name, values in measures.items():
        if name not in adata.obs:
            adata.obs[name] = values


def _as_first_measured(layer: Layer, obs: pd.DataFrame) -> Layer:
    """Prepared data may have been cut to some genes, so its cells are judged by what was noted before."""
    noted = obs.reindex(columns=["n_counts", "n_genes", "mito_share"]).apply(pd.to_numeric, errors="coerce")
    counts, genes, share = noted.to_numpy(float, na_value=np.nan).T
    counts, genes = np.fmax(counts, layer.totals.counts), np.fmax(genes, layer.totals.genes)
    marked = np.where(np.isnan(share), layer.totals.marked, share * counts)
    return replace(layer, totals=layer.totals._replace(counts=counts, genes=genes, marked=marked))


class CellFilter(Dropped):
    """Drops cells. No default rule looks at which group a cell is in, or drops one that someone has annotated."""

    def __init__(self, adata: AnnData, batch: str | None, protect: Sequence[str], label: str | None = None) -> None:
        super().__init__("cells", adata.obs_names)
        for column in (*protect, *filter(None, [label])):
            labels(adata.obs, column)
        self._adata, self._annotations = adata, annotations(adata, protect, label)
        self._label, self._real = label, np.ones(adata.n_obs, bool)
        self.libraries = libraries(adata, batch)

    def apply(self, layer: Layer, settings: Mapping[str, Any], seed: int) -> None:
        present = layer
        layer = _as_first_measured(layer, self._adata.obs) if is_prepared(self._adata) else layer
        counts, genes = layer.totals.counts, layer.totals.genes
        self.drop(genes == 0, "no counts", "in which nothing was detected")
        if settings["empty_droplets"] and layer.is_raw:
            self._drop_empty(present, seed)
        self._real = self.kept

        for unit, values in (("counts", counts), ("genes", genes)):
            least = settings[f"min_{unit}"]
            if least is not None and least > 0:
                self.drop(values < least, f"too few {unit}", f"with under {least:,.10g} {unit}")
            most = settings[f"max_{unit}"]
            if most is not None:
                self.drop(values > most, f"too many {unit}", f"with over {most:,.10g} {unit}")
        self.require(3)
        if settings["min_counts"] is None and layer.is_raw:
            self._drop_small(layer, seed)
        if settings["max_mito"] != 1:
            self._drop_mitochondrial(layer, settings, seed)

    def _drop_empty(self, layer: Layer, seed: int) -> None:
        empty = np.zeros(len(self.kept), bool)
        for cells in self.libraries:
            totals, keys = layer.totals.counts[cells], layer.totals.keys[cells]
            empty[cells] = empty_droplets(select(layer.matrix, cells), totals, seed, keys)
        # A column whose groups are all mostly empty droplets came with the samples, and vouches for nothing.
        for column, groups in list(self._annotations.items()):
            if len(_groups_losing(groups, empty | ~self.kept, self._real)) == len(groups.categories):
                del self._annotations[column]
        empty = self._unannotated(empty, "look like empty droplets", "min_counts=200")
        self.drop(empty, EMPTY_DROPLET, "as empty droplets: they are small and look like ambient RNA")

    def _drop_small(self, layer: Layer, seed: int) -> None:
        counts = layer.totals.counts
        bounds = _fewest_counts(self._library_medians(counts))
        setting = f"min_counts={np.ceil(np.nanmax(bounds)):.0f}"
        small = self._unannotated(counts < bounds, "have few counts", setting)
        order, spared = layer.order(np.flatnonzero(self.kept)), np.zeros(len(small), bool)
        for members, doubted in own_populations(layer.matrix, small, order, per_cell=False, seed=seed):
            spared[doubted] |= counts[doubted] >= _fewest_counts(np.median(counts[members]))
        _announce_population(spared, "few counts", setting)
        rule = f"with far fewer counts than is usual in their library ({_cutoff(np.round(bounds, 1), ',.10g')})"
        self._drop_doubted(small & ~spared, "too few counts", rule)

    def _drop_mitochondrial(self, layer: Layer, settings: Mapping[str, Any], seed: int) -> None:
        share, bound, reason = _mito_share(layer), settings["max_mito"], "mitochondrial share"
        if not layer.scale.is_linear:
            decide(
                f"Cells were not filtered by mitochondrial counts, which cannot be measured in {layer.scale.name} "
                "values."
            )
        elif not share.any():
            decide(
                "Cells were not filtered by mitochondrial counts, as no such gene was found. If their names are "
                "unusual, prepare with --set mito_prefix=PREFIX."
            )
        elif bound is not None:
            self.drop((share >= bound) & (share > 0), reason, f"with a mitochondrial share of {bound:.0%} or more")
        else:
            median = self._library_medians(share)
            bounds = np.maximum(_MITO_FLOOR, median + _MADS * self._library_medians(np.abs(share - median)))
            high = (share >= bounds) & (layer.totals.counts >= _MITO_COUNTS)
            high = self._unannotated(high, "have a high mitochondrial share", f"max_mito={_MITO_FLOOR}")
            nuclear = select(layer.matrix, columns=~mitochondrial_genes(self._adata, settings["mito_prefix"]))
            order, spared = layer.order(np.flatnonzero(self.kept)), np.zeros(len(high), bool)
            for members, doubted in own_populations(nuclear, high, order, per_cell=True, seed=seed):
                usual = np.median(share[members])
                # A type's own cells may vary as much as sound cells may differ from none at all.
                leeway = max(_MADS * np.median(np.abs(share[members] - usual)), _MITO_FLOOR)
                spared[doubted] |= share[doubted] < usual + leeway
            _announce_population(spared, "a high mitochondrial share", f"max_mito={_MITO_FLOOR}")
            rule = f"with a high share of mitochondrial counts ({_cutoff(bounds, '.0%')})"
            self._drop_doubted(high & ~spared, reason, rule)

    def _drop_doubted(self, chosen: np.ndarray, reason: str, rule: str) -> None:
        self.drop(chosen, reason, rule)
        if chosen.any() and not self._annotations:
            decide(
                "A rare cell type that shows no marker gene cannot be told from damaged cells. If you expect one, "
                "prepare with --protect and a column of cell types, or with --set qc=false."
            )

    def _unannotated(self, chosen: np.ndarray, fault: str, setting: str) -> np.ndarray:
        chosen = chosen & self.kept
        for column, groups in self._annotations.items():
            n_spared = np.count_nonzero(chosen & (groups.codes >= 0))
            if n_spared and (conditions := left_unannotated(self._adata, groups, self._label)):
                caution(
                    f"Only some groups of {conditions} are annotated in {column}. Keeping only their poor cells would "
                    "make the groups differ, so quality control treated all alike. To keep every cell, prepare with "
                    "--set qc=false."
                )
                continue
            if n_spared:
                decide(
                    f"Kept {n_spared:,} cells that {fault}: they are annotated in {column}, and so have passed your "
                    f"own checks. To drop them, prepare with --set {setting}."
                )
            chosen &= groups.codes < 0
        return chosen

    def _library_medians(self, values: np.ndarray) -> np.ndarray:
        """For each cell, the median over the cells of its library that are still kept."""
        medians, kept = np.full(len(values), np.nan), self.kept
        for cells in self.libraries:
            if kept[cells].any():
                medians[cells] = np.median(values[cells[kept[cells]]])
        return medians

    def finish(self) -> None:
        """Check that cells are left, and name any labelled group that lost most of its own."""
        self.require(3)
        lost = self._real & ~self.kept
        if not lost.any():
            return
        for column, values in self._adata.obs.items():
            if not pd.api.types.is_numeric_dtype(values) and 1 < values.astype(str).nunique() <= _MAX_GROUPS:
                groups = pd.Categorical(values.astype(str).where(values.notna()))
                if hit := _groups_losing(groups, lost, self._real):
                    # Where every group is hit, all columns give the same warning, which is told once.
                    whose = f"{column} {listing(hit)}" if len(hit) < len(groups.categories) else "every group"
                    caution(
                        f"Quality control dropped most cells of {whose}. To keep them, run cytotempo prepare first, "
                        "with --set qc=false and no bounds of your own."
                    )


def _fewest_counts(median: np.ndarray) -> np.ndarray:
    """Cell Ranger's tenth of a typical cell, but no more than EmptyDrops' 100 counts unless cells are very deep."""
    return np.maximum(np.minimum(median / 10, 100), median / 100)


def _announce_population(spared: np.ndarray, fault: str, setting: str) -> None:
    if spared.any():
        decide(
            f"Kept {spared.sum():,} cells with {fault}: they form a population with marker genes of its own. To drop "
            f"them, prepare with --set {setting}."
        )


def _groups_losing(groups: pd.Categorical, lost: np.ndarray, among: np.ndarray) -> list[str]:
    n_lost, sizes = (
        np.bincount(groups.codes[m & (groups.codes >= 0)], None, len(groups.categories)) for m in (lost, among)
    )
    return list(groups.categories[n_lost > sizes / 2])


def _cutoff(bounds: np.ndarray, style: str) -> str:
    low, high = (format(float(bound), style) for bound in (np.nanmin(bounds), np.nanmax(bounds)))
    return f"the cutoff is {low}" if low == high else f"each library has its own cutoff, between {low} and {high}"

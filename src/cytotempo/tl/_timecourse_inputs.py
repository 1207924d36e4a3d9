"""Read a time course, and the options that go with it, out of an AnnData object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from ..access.design import study_design
from ..access.genes import gene_names, measured_genes
from ..access.graphs import cell_embedding, embedding_name
from ..access.source import usable_counts
from ..access.times import keeping_time, study_arms
from ..access.views import describe, expression_layers, is_prepared, stored, stored_scale
from ..core.columns import label_text, labels
from ..core.errors import InputError, listing, not_found
from ..core.log import caution, decide
from ..core.muting import muted
from ..core.parameters import resolve
from ..design.columns import read_column
from ..design.study import Design
from ..design.timeline import timeline
from ..io import read_edges, read_gene_sets
from ..numerics.blocks import Matrix, select
from ..numerics.fingerprint import fingerprint
from ..pp import ensure_prepared
from ..preprocessing.cycle import cycle_genes
from ..preprocessing.totals import cell_totals
from ..timecourse import clustering
from ..timecourse.course import Course
from ..timecourse.growth import with_expected_growth
from ..timecourse.method import TimeMethod
from .analysis import GeneSets

MAX_TIMES, MAX_STATES = 200, 500
MIN_CELLS = 3

Settings = dict[str, dict[str, Any]]  # by method, and under "clustering"


class CourseOptions(NamedTuple):
    """The options of `timecourse` that say what to read."""

    time: str
    state: str | None
    order: Sequence[object] | str | None
    lineage: Any
    root: str | None
    embedding: str | None
    gene_sets: GeneSets
    donor: str | None = None
    label: str | None = None
    reference: str | None = None
    pool: bool = False
    growth: str | None = None


@dataclass(frozen=True)
class CourseInputs:
    adata: AnnData  # as prepared
    design: Design  # of the course's cells
    arms: dict[str, np.ndarray]  # a mask of the course's cells for each, the reference first; or empty
    course: Course
    options: CourseOptions
    rows: np.ndarray  # the course's cells in the AnnData object
    lineage: pd.DataFrame | None
    input_hash: str

    def courses(self) -> dict[str, Course]:
        """The course of each arm, or the whole one under an empty name."""
        of_arms = {name: self.course.of_cells(np.flatnonzero(cells)) for name, cells in self.arms.items()}
        return of_arms or {"": self.course}

    def record(self, protocol: str, methods: list[str], settings: Mapping[str, Any], decisions: list[str]) -> dict:
        """What ``run.json`` says of a run on these inputs."""
        named = {name: getattr(self.options, name) for name in ("time", "state", "root", "embedding", "growth")}
        columns = self.design.columns
        named |= {"donor": columns.get("donor"), "label": columns["label"] if self.arms else None}
        return {
            "protocol": protocol,
            "seed": self.course.seed,
            "methods": methods,
            "parameters": {**named, "order": self.course.times, **settings},
            "input_hash": self.input_hash,
            "decisions": decisions,
        }


def settings_for(methods: Sequence[TimeMethod], clustered: bool, given: Mapping[str, Any], protocol: str) -> Settings:
    """Each method's parameters, and under ``clustering`` those of the clustering. A name goes to all that have it."""
    declared = {method.name: method.parameters for method in methods}
    if clustered:
        declared["clustering"] = clustering.PARAMETERS
    known = list(dict.fromkeys(parameter.name for parameters in declared.values() for parameter in parameters))
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"{', '.join(declared)} has no parameter {listing(unknown)}. There are: {listing(known)}.")
    return {
        name: resolve(name, parameters, {p.name: given[p.name] for p in parameters if p.name in given}, protocol)
        for name, parameters in declared.items()
    }


def check_course(adata: AnnData, options: CourseOptions) -> None:
    """Refuse bad columns, a bad root or a bad lineage from the table of cells alone."""
    rows, design, states = _labelled_cells(adata, options)
    study_arms(adata, design, timeline(design, options.order), options.reference, options.pool, rows)
    names = None if options.state is None else list(states.categories)
    if names is not None:
        _root(options.root, names)
    if options.lineage is not None:
        _lineage(options.lineage, names)
    if options.embedding is not None:
        embedding_name(adata, options.embedding)
    _growth(adata, options.growth)


def read_course(adata: AnnData, options: CourseOptions, settings: Settings, seed: int) -> CourseInputs:
    """Check every label and option, and only then prepare the data, as `run` would."""
    with muted():
        check_course(adata, options)
    sets = None if options.gene_sets is None else read_gene_sets(options.gene_sets)
    adata = _prepared(adata, options, seed)
    rows, design, state_labels = _labelled_cells(adata, options)
    line, states = timeline(design, options.order), list(state_labels.categories)
    design, arms = study_arms(adata, design, line, options.reference, options.pool, rows)
    adata = keeping_time(adata, line, rows)
    if any(layout in (options.embedding or "").lower() for layout in ("umap", "tsne")):
        caution(
            f"The embedding {options.embedding!r} is made for pictures, and distorts the distances that are the "
            "evidence for a transition. The confidences do not hold on it. Leave out --embedding."
        )
    known = None if options.lineage is None else _lineage(options.lineage, states)
    values, is_logged, total = _expression(adata, rows)
    embedding, growth = cell_embedding(adata, options.embedding, seed)[rows], _growth(adata, options.growth)
    course = Course(
        *(values, is_logged, line.time, state_labels.codes.astype(np.int64), line.names, states),
        genes=[str(gene) for gene in adata.var_names[measured_genes(adata)]],
        donor=line.donor,
        gene_sets=sets,
        seed=seed,
        total=total,
        arm=None if arms or design.label is None else design.label.codes.astype(np.int64),
        growth=None if growth is None else growth[rows],
    )
    input_hash = fingerprint(values, course.time, course.state, line.names, states, line.donor, embedding)
    if options.state is None:
        # Unless an embedding is named, each time is clustered on components of its own.
        named = None if options.embedding is None else embedding
        codes, states = clustering.cluster_times(replace(course, given_embedding=named), **settings["clustering"])
        if len(states) > MAX_STATES:
            raise InputError(
                f"Clustering gave {len(states):,} states; the limit is {MAX_STATES}. Lower the resolution."
            )
        course = replace(course, state=codes, states=states)
    course = replace(course, root=_root(options.root, states), given_embedding=embedding)
    if growth is None:
        course = with_expected_growth(course, cycle_genes(gene_names(adata))[measured_genes(adata)])
    return CourseInputs(adata, design, arms, course, options, rows, known, input_hash)


def _prepared(adata: AnnData, options: CourseOptions, seed: int) -> AnnData:
    if adata.n_vars < 2:
        raise InputError(f"A time course needs at least two genes, and there are {adata.n_vars}.")
    if options.embedding is not None and embedding_name(adata, options.embedding) != "pca":
        return usable_counts(adata)
    protect = [column for column in (options.state, options.time) if column is not None]
    if is_prepared(adata):
        return ensure_prepared(adata, protect=protect, seed=seed)
    prepared = ensure_prepared(adata, protect=protect, seed=seed, graph=False)  # the graph would go unused
    if options.embedding is None:
        prepared.obsm.pop("X_pca", None)  # another tool's, which `run` would replace as well
    return prepared


def _labelled_cells(adata: AnnData, options: CourseOptions) -> tuple[np.ndarray, Design, pd.Categorical]:
    """The cells that have a time and a state, their design, and their states."""
    design = study_design(adata, label=options.label, donor=options.donor, time=options.time)
    times = design.time
    if options.order is not None:  # what the user lists is a time, even if it is spelled like a placeholder
        listed = options.order.split(",") if isinstance(options.order, str) else options.order
        every = labels(adata.obs, options.time)
        times = every if set(every.categories) <= set(map(label_text, listed)) else times
    states = pd.Categorical.from_codes(np.zeros(adata.n_obs, int), [""])
    if options.state is not None:
        states = read_column(adata.obs, options.state, "state")
    assert times is not None
    rows = np.flatnonzero((times.codes >= 0) & (states.codes >= 0))
    if len(rows) < adata.n_obs:
        columns = " or ".join(repr(column) for column in (options.time, options.state) if column is not None)
        decide(f"Left out {adata.n_obs - len(rows):,} of {adata.n_obs:,} cells, which have no value in {columns}.")
    times, states = times[rows].remove_unused_categories(), states[rows].remove_unused_categories()
    _check_sizes(options.time, times, states)
    return rows, replace(design.of_cells(rows), time=times), states


def _growth(adata: AnnData, column: str | None) -> np.ndarray | None:
    if column is None:
        return None
    if column not in adata.obs:
        raise not_found("cell column", column, adata.obs)
    rates = pd.to_numeric(adata.obs[column].astype(object), errors="coerce").to_numpy(float)
    if not np.isfinite(rates).all():
        raise InputError(f"The growth in {column!r} must be a number for every cell: births less deaths in a day.")
    return rates


def _check_sizes(column: str, times: pd.Categorical, states: pd.Categorical) -> None:
    if len(times) < MIN_CELLS:
        raise InputError(f"A time course needs {MIN_CELLS} cells with a time and a state, and there are {len(times)}.")
    if len(times.categories) < 2:
        raise InputError(
            f"A time course needs two time points, and {column!r} has only {listing(times.categories)}. "
            "For a single sample, use trajectory."
        )
    n_times = len(times.categories)
    if n_times > MAX_TIMES:
        raise InputError(
            f"{column!r} has {n_times:,} different times, and the limit is {MAX_TIMES}. Give the column of collection "
            "times, or put the values into bins."
        )
    n_states = len(states.categories)
    if n_states > MAX_STATES:
        raise InputError(f"There are {n_states:,} states, and the limit is {MAX_STATES}. Give a column of cell types.")


def _root(root: object, states: list[str]) -> int | None:
    if root is None:
        return None
    name = label_text(root)
    if name not in states:
        raise not_found("state", root, states, "The root must be one of the states.")
    return states.index(name)


def _lineage(source: Any, states: list[str] | None) -> pd.DataFrame:
    if states is None:
        raise InputError("A lineage names states, so it needs their column too (--state, or state= in Python).")
    lineage = read_edges(source)
    lineage = lineage[lineage["from"] != lineage["to"]].reset_index(drop=True)
    named = list(dict.fromkeys([*lineage["from"], *lineage["to"]]))
    absent = [name for name in named if name not in states]
    if len(named) - len(absent) < 2:
        raise InputError(f"The lineage has no two of the states {listing(states)}. It names {listing(named)}.")
    if absent:
        decide(f"No cell has the state {listing(absent)}, which the lineage names. Its edges count as missed.")
    if unnamed := [name for name in states if name not in named]:
        decide(f"The lineage does not name {listing(unnamed)}. Any edge of those states counts as false.")
    return lineage


def _expression(adata: AnnData, rows: np.ndarray) -> tuple[Matrix, bool, float]:
    """The rows of the values as they were given, whether they are logged, and their median total."""
    name = expression_layers(adata)[0]
    values, scale = select(stored(adata, name), rows, measured_genes(adata)), stored_scale(adata, name)
    totals = cell_totals(values, describe(name), scale.name)
    if not totals.genes.any():
        raise InputError(f"{describe(name)} holds only zeros. Give data with the expression in X.")
    if n_empty := np.count_nonzero(totals.genes == 0):
        decide(f"{n_empty:,} cells have no expression at all. They were kept, and count towards their states' sizes.")
    return values, scale.name in ("logged", "scaled"), float(np.median(totals.counts))

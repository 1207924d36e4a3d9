"""Read what `fates` needs out of an AnnData object: the cells of the walk, and the clues to their direction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..access.design import covariate_table, study_design
from ..access.genes import gene_names, measured_genes, read_layer, variable_genes
from ..access.graphs import cell_embedding, embedding_name, has_graph_or_embedding
from ..access.motion import Evidence, agreement, edge_verdicts, evidence
from ..access.root import ROOT_FORMS, Root, root_cells
from ..access.source import usable_counts
from ..access.subset import shallow_copy, subset
from ..access.times import keeping_time
from ..access.velocity import stored_velocity, velocity_genes
from ..access.views import PAIR, default_views, is_prepared, view
from ..core.columns import label_text
from ..core.errors import InputError, NotApplicableError, listing, not_found
from ..core.log import caution, decide
from ..core.muting import muted
from ..design.columns import read_column
from ..design.contrasts import choose_reference
from ..design.study import Design
from ..design.timeline import Timeline, equal_donors, timeline
from ..fates.alignment import aligned
from ..fates.ends import Clues, Ends
from ..fates.flow import Velocity, standardise
from ..fates.landmarks import Landmarks, choose_cells, link, placement
from ..numerics.blocks import Block, as_dense, load, load_dense
from ..numerics.clusters import leiden
from ..numerics.graph import neighbor_graph, row_normalise
from ..numerics.neighbors import nearest_neighbors
from ..pp import ensure_prepared
from ..preprocessing.cycle import cycle_genes, cycling_test
from ..timecourse.couplings import Interval, couple_times
from ..timecourse.course import Course
from ..timecourse.graph import LIKELY
from ..timecourse.leftovers import WHY_LEFT_OUT, leftover_states
from ..timecourse.methods.descent import descent
from ..velocity.confidence import CONFIDENT
from ._integrate import integrate
from ._velocity import velocity

FEWEST_CELLS, MOST_STATES, MOST_TIMES = 30, 200, 200
ASK_FOR_ROOT = f"Say where the cells start with --root. {ROOT_FORMS}"


class Request(NamedTuple):
    """The options of `fates` that say what to read."""

    state: str | None = None
    time: str | None = None
    order: Sequence[object] | str | None = None
    root: Root | None = None
    terminal: Sequence[str] | str | None = None
    label: str | None = None
    reference: str | None = None
    covariates: Sequence[str] | str | None = None
    donor: str | None = None
    batch: str | None = None
    embedding: str | None = None


def has_velocity(adata: AnnData) -> bool:
    return stored_velocity(adata) is not None or default_views(adata) == PAIR


def check_request(adata: AnnData, request: Request, use_velocity: bool = True) -> None:
    """Refuse bad options from the table of cells alone."""
    for option, column in (("order", "time"), ("reference", "label"), ("covariates", "label")):
        if getattr(request, option) is not None and getattr(request, column) is None:
            raise InputError(f"--{option} cannot stand alone. Name the {column} column too.")
    if request.state is not None:
        states = list(read_column(adata.obs, request.state, "state").categories)
        if len(states) < 2:
            raise NotApplicableError(f"Fates need two states, and {request.state!r} has one. Leave out --state.")
        if len(states) > MOST_STATES:
            raise NotApplicableError(
                f"There are {len(states):,} states, and the limit is {MOST_STATES}. Give cell types."
            )
        terminal = terminal_codes(request.terminal, states)
        if terminal is not None and label_text(request.root) in [states[code] for code in terminal]:
            raise InputError(f"The state {request.root!r} cannot be both the root and terminal.")
    if request.root is not None:
        root_cells(adata.obs, request.state, request.root)
    if request.embedding is not None:
        embedding_name(adata, request.embedding)
    design = study_design(adata, label=request.label, donor=request.donor, batch=request.batch, time=request.time)
    if design.label is not None:
        choose_reference(design.label, design.columns["label"], request.reference)
        covariate_table(adata, request.covariates)
    if design.time is not None:
        if not 2 <= len(design.time.categories) <= MOST_TIMES:
            raise InputError(
                f"The column {request.time!r} has {len(design.time.categories):,} different times, and fates take 2 to "
                f"{MOST_TIMES}. Give the column of collection times, or leave out --time."
            )
        timeline(design, request.order)
    if adata.n_obs < FEWEST_CELLS:
        raise NotApplicableError(f"Fates need {FEWEST_CELLS} cells, and there are {adata.n_obs}.")
    if request.root is None and request.time is None and not (use_velocity and has_velocity(adata)):
        raise NotApplicableError(f"With no collection times and no velocity, nothing gives a direction. {ASK_FOR_ROOT}")


def terminal_codes(terminal: Sequence[str] | str | None, states: list[str]) -> np.ndarray | None:
    if terminal is None:
        return None
    whole = isinstance(terminal, str) and label_text(terminal) in states
    entries = [terminal] if whole else terminal.split(",") if isinstance(terminal, str) else terminal
    names = [name for name in dict.fromkeys(map(label_text, entries)) if name]
    if not names:
        raise InputError(f"The list of terminal states is empty. Name some of {listing(states)}.")
    for name in names:
        if name not in states:
            raise not_found("state", name, states, "Terminal states must be among those of --state.")
    return np.array([states.index(name) for name in names])


def ready(adata: AnnData, request: Request, protocol: str, seed: int) -> AnnData:
    """A copy that has an embedding. Data with none is prepared."""
    is_bare = request.embedding is None and not has_graph_or_embedding(adata)
    data = shallow_copy(adata if is_bare else usable_counts(adata))
    if is_prepared(adata) or is_bare:
        protect = [column for column in (request.state, request.time) if column is not None]
        named = {name: getattr(request, name) for name in ("label", "batch") if getattr(request, name) is not None}
        data = ensure_prepared(data, **named, protect=protect, protocol=protocol, seed=seed)
    return data


@dataclass(frozen=True, eq=False)
class Cells:
    """The data, and the sample of it on which the walk is solved."""

    adata: AnnData
    design: Design
    line: Timeline | None
    embedding: str
    points: np.ndarray
    states: pd.Categorical
    root: np.ndarray | None  # a mask
    chosen: np.ndarray  # the landmarks' positions among the cells
    sample: AnnData  # those cells alone
    landmarks: Landmarks
    placement: sparse.csr_matrix  # cells x landmarks

    @cached_property
    def genes(self) -> np.ndarray:
        return np.flatnonzero(measured_genes(self.adata))

    @cached_property
    def expression(self) -> Block:
        """The landmarks' log expression of every measured gene."""
        return load(view(self.sample, default_views(self.sample)[0], self.genes, corrected=False).values)

    @cached_property
    def velocity_evidence(self) -> Evidence:
        """For every cell if the data has a velocity, and else for the landmarks, once theirs is fitted."""
        return evidence(self.sample if stored_velocity(self.adata) is None else self.adata)

    def codes(self, role: str) -> np.ndarray | None:
        """The landmarks' donors or batches."""
        groups = getattr(self.design, role)
        return None if groups is None else groups.codes[self.chosen].astype(np.int64)


def read_cells(adata: AnnData, request: Request, n_cells: int, resolution: float, protocol: str, seed: int) -> Cells:
    design = study_design(adata, label=request.label, donor=request.donor, batch=request.batch, time=request.time)
    line = None if request.time is None else timeline(design, request.order)
    adata = adata if line is None else keeping_time(adata, line)
    name = embedding_name(adata, request.embedding)

    def without_treatment(points: np.ndarray, states: np.ndarray | None, cells: np.ndarray | slice) -> np.ndarray:
        return points if design.label is None else aligned(points, design.label.codes[cells], states, seed)

    points, everyone = cell_embedding(adata, name, seed), slice(None)
    if request.state is None:
        states = _clusters(without_treatment(points, None, everyone), n_cells, resolution, seed)
    else:
        states = read_column(adata.obs, request.state, "state")
    root = None
    if request.root is not None:
        root = np.isin(np.arange(adata.n_obs), root_cells(adata.obs, request.state, request.root))
    if line is not None and request.state is not None:
        states = _without_leftovers(states, points, line.time, root, request.terminal, seed)
    points = without_treatment(points, states.codes, everyone)

    groups = states.codes.astype(np.int64) + 1
    if line is not None:
        groups = groups * (len(line.names) + 1) + line.time + 1
    if root is not None:
        groups = 2 * groups + root
    chosen, weights = choose_cells(groups, n_cells, seed)
    if len(chosen) < adata.n_obs:
        decide(
            f"Fates are computed on a sample of {len(chosen):,} cells. Each other cell gets those of the most alike."
        )
    sample, walked = subset(adata, chosen), points[chosen]
    if request.embedding is None and name == "pca" and is_prepared(adata) and default_views(adata) == PAIR:
        merged = _merged(sample, protocol, seed)
        walked = walked if merged is None else without_treatment(merged, states.codes[chosen], chosen)
    landmarks = link(walked, states.codes[chosen].astype(np.int64), weights, seed)
    places = placement(points, chosen, states.codes, seed)
    return Cells(adata, design, line, name, points, states, root, chosen, sample, landmarks, places)


def _without_leftovers(
    states: pd.Categorical,
    points: np.ndarray,
    time: np.ndarray,
    root: np.ndarray | None,
    terminal: Sequence[str] | str | None,
    seed: int,
) -> pd.Categorical:
    """Blank the labels that `timecourse` leaves out, unless the user named them. They would pass for ends."""
    codes, rows = states.codes.astype(np.int64), (time >= 0) & (states.codes >= 0)
    mixed = leftover_states(points[rows], time[rows], codes[rows], seed) if rows.any() else codes[:0]
    for named in (None if root is None else codes[root], terminal_codes(terminal, list(states.categories))):
        mixed = mixed if named is None else np.setdiff1d(mixed, named)
    for name in states.categories[mixed]:
        decide(f"{name!r} was not taken for a state. {WHY_LEFT_OUT} If it is a fate, name it with --terminal.")
    return states.remove_categories(states.categories[mixed])


def _merged(sample: AnnData, protocol: str, seed: int) -> np.ndarray | None:
    try:
        with muted():
            integrate(sample, "fused", protocol=protocol, seed=seed)
    except NotApplicableError as error:
        decide(f"The two layers could not be merged. {error}")
        return None
    decide("Cells are compared by their spliced and unspliced counts. For spliced counts alone, use --embedding pca.")
    return sample.obsm["X_fused"]


def _clusters(points: np.ndarray, n_cells: int, resolution: float, seed: int) -> pd.Categorical:
    cells = choose_cells(np.zeros(len(points), int), n_cells, seed)[0]
    found = leiden(neighbor_graph(points[cells], 20, seed)[0], resolution, seed)
    if not 1 < found.max() + 1 <= MOST_STATES:
        raise InputError(f"The cells fall into {found.max() + 1:,} clusters. Give --state, or --set resolution=NUMBER.")
    decide(f"No states were given, so the cells were cut into {found.max() + 1} Leiden clusters.")
    codes = found[nearest_neighbors(points[cells], 1, queries=points, seed=seed).indices[:, 0]]
    codes[cells] = found
    return pd.Categorical.from_codes(codes, [f"cluster {code}" for code in range(found.max() + 1)])


def read_clues(cells: Cells, use_velocity: bool, protocol: str, seed: int) -> Clues:
    typical = np.flatnonzero(cells.landmarks.typical)
    members = sparse.csr_matrix(
        (np.ones(len(typical)), (cells.landmarks.states[typical], typical)),
        (len(cells.states.categories), len(cells.chosen)),
    )
    means = as_dense(row_normalise(members).astype(np.float32) @ cells.expression)
    return Clues(
        None if cells.root is None else cells.root[cells.chosen],
        None if cells.line is None else cells.line.time[cells.chosen],
        None if cells.line is None else _time_edges(cells, seed),
        _velocity(cells, protocol, seed) if use_velocity and has_velocity(cells.adata) else None,
        cells.codes("donor"),
        cycling_test(means, cycle_genes(gene_names(cells.adata))[cells.genes]),
    )


def _velocity(cells: Cells, protocol: str, seed: int) -> Velocity | None:
    """The stored velocity of the landmarks, or else one that is fitted to them alone."""
    sample = cells.sample
    is_stored = stored_velocity(sample) is not None
    if not is_stored:
        try:
            with muted():
                velocity(sample, protocol=protocol, seed=seed)
        except InputError as error:
            decide(f"Velocity could not be computed. {error}")
            return None
        decide("Computed RNA velocity, which the data does not have.")
    confidence, objection = cells.velocity_evidence
    if objection:
        caution(objection)
    if is_stored and confidence is not None:
        confidence = confidence[cells.chosen]
    marked = velocity_genes(sample)
    genes = variable_genes(sample) if marked is None else np.flatnonzero(marked)
    moments, rates = (load_dense(read_layer(sample, name, genes)) for name in stored_velocity(sample) or ())
    return standardise(moments, rates, np.ones(sample.n_obs, bool) if confidence is None else confidence >= CONFIDENT)


def velocity_verdicts(cells: Cells, ends: Ends) -> np.ndarray:
    """For each state, what velocity says of the step from its parent: the verdict that every analysis gives."""
    data, codes = cells.adata, cells.states.codes
    if stored_velocity(data) is None:
        data, codes = cells.sample, codes[cells.chosen]
    children = np.flatnonzero(ends.parents.max(axis=0) > 0)
    steps = np.column_stack([ends.parents.argmax(axis=0)[children], children])
    verdicts = np.full(len(ends.parents), "", object)
    verdicts[children] = agreement(edge_verdicts(data, codes, steps, cells.velocity_evidence))
    return verdicts


def _time_edges(cells: Cells, seed: int) -> np.ndarray:
    """States x states: the confidence of `timecourse` that the first gives rise to the second."""
    assert cells.line is not None
    line, states = cells.line, cells.states.codes.astype(np.int64)
    rows = (line.time >= 0) & (states >= 0)
    rooted = np.empty(0, int) if cells.root is None else np.unique(states[cells.root & rows])
    points = cells.points[rows]
    course = Course(
        *(points, True, line.time[rows], states[rows], line.names, list(cells.states.categories)),
        donor=None if line.donor is None else line.donor[rows],
        given_embedding=points,
        seed=seed,
    )
    with muted():
        edges = np.asarray(descent(course, resamples=0).confidence)
        if len(rooted) == 1 and edges[:, rooted[0]].max() < LIKELY:  # a root that the times contradict is not imposed
            edges = np.asarray(descent(replace(course, root=int(rooted[0])), resamples=0).confidence)
    return edges


def intervals(cells: Cells, seed: int) -> list[Interval]:
    """The couplings between the landmarks of each time and the next."""
    if cells.line is None:
        return []
    time = cells.line.time[cells.chosen]
    mass = equal_donors(cells.line.time, cells.line.donor)[cells.chosen] * cells.landmarks.weights
    return list(couple_times(cells.points[cells.chosen], time, cells.line.values, mass, seed=seed))

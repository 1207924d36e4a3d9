"""Link cell states across time points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..access.layout import stored_colours
from ..access.subset import shallow_copy
from ..comparison.methods import describe
from ..comparison.result import SCORE_COLUMNS
from ..core.docstrings import documented
from ..core.errors import InputError, NotApplicableError, listing
from ..core.log import decide, recording
from ..core.parallel import runtime
from ..core.parameters import check_protocol, choose, names_of
from ..timecourse import registry
from ..timecourse.course import Course
from ..timecourse.graph import StateGraph
from ..timecourse.method import TimeMethod
from ..trajectory.edges import edge_f1, edge_list, edit_distance
from ._inputs import preparation_of
from ._timecourse_graphs import Found, state_graphs
from ._timecourse_inputs import CourseOptions, Settings, check_course, read_course, settings_for
from .analysis import Analysis, GeneSets, Options

_OF_RUN = CourseOptions._fields[: CourseOptions._fields.index("pool")]  # the options that `run` has too


@documented(by_method={name: one.parameters for name, one in registry.methods().items()})
def timecourse(
    adata: AnnData,
    *,
    time: str,
    state: str | None = None,
    order: Sequence[object] | str | None = None,
    method: str | Sequence[str] = "descent",
    lineage: Any = None,
    donor: str | None = None,
    label: str | None = None,
    reference: str | None = None,
    pool: bool = False,
    growth: str | None = None,
    root: str | None = None,
    embedding: str | None = None,
    gene_sets: GeneSets = None,
    dataset: str = "data",
    protocol: str = "default",
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Any = None,
    **parameters: Any,
) -> StateGraph:
    """Find which cell state gives rise to which. Nothing is written to `adata`.

    Parameters
    ----------
    adata
        Raw, normalised, logged or prepared expression, in memory or on disk. It is prepared first if it has not been.
    time, state
        Columns of ``obs``. Without `state`, each time point is clustered.
    order
        The times from first to last, where their labels give no order.
    method
        ``descent``, ``idti``, ``monocle2``, ``tscan``, ``slingshot``, ``paga``, ``tempora`` or ``cstreet``; several of
        these; or ``all``. The result then describes the first, and holds every one in ``by_method``.
    lineage
        Known edges to score against: a file, a data frame or (from, to) pairs.
    donor
        A column of ``obs``, found by its name if left out. Donors weigh the same, and are the replicates.
    label, reference
        The column of arms, such as treated and control, and the control's level. Each arm gets a graph of its own from
        a shared baseline. A column named like ``condition``, ``treatment`` or ``genotype`` is found by itself.
    pool
        Whether to give all arms one graph.
    growth
        A column with each cell's expected births less deaths in a day, or in the unit of times that are plain numbers.
        It bears on the flows. Without it, growth is estimated from the genes of the cell cycle.
    root
        The first state. Methods that need one take the earliest by default; ``descent`` needs none, but obeys it.
    embedding
        A key of ``obsm``, for ``descent``, ``slingshot``, ``paga`` and the flows. By default, the data's merged
        embedding, or else its principal components.
    gene_sets
        A GMT file or a dictionary, for ``tempora``.
    dataset
        The name in the table of scores.
    parameters
        The method's own, and without `state` the clustering's ``resolution`` and ``regress``.
        {methods}

    Returns
    -------
    A `StateGraph`, with the edges and their confidence, the flows, and the genes that change along each edge.
    """
    protocol, chosen = check_protocol(protocol), choose_methods(method)
    settings = settings_for(chosen, state is None, parameters, protocol)
    with runtime(jobs, scheduler), recording() as decisions:
        options = CourseOptions(
            time, state, order, lineage, root, embedding, gene_sets, donor, label, reference, pool, growth
        )
        inputs = read_course(adata, options, settings, seed)
        _mention_unused(chosen, root, embedding)
        found, skipped = _run(chosen, inputs.courses(), settings)
        graphs = state_graphs(inputs, found, inputs.record(protocol, list(found), settings, decisions))
        scores = {}
        for one in chosen if inputs.lineage is not None else ():
            views = embedding if embedding and one.uses_embedding else "X"
            about = (dataset, "timecourse", views, one.name, describe(settings[one.name]), "", 0)
            if one.name in skipped:
                scores[one.name] = _score_table(about, dict.fromkeys(("edge_f1", "ged"), (np.nan, skipped[one.name])))
            else:
                graph = graphs[one.name]
                graph.scores = scores[one.name] = _score_table(about, _scores(graph.edges, inputs.lineage, protocol))
    first = next(iter(graphs.values()))
    if len(chosen) > 1:
        every_score = pd.concat(scores.values(), ignore_index=True) if scores else None
        first = replace(first, scores=every_score, by_method=graphs, skipped=skipped)
    source = shallow_copy(adata)
    for graph in (first, *graphs.values()):
        for part in (graph, *graph.by_arm.values()):
            part.colours, part.source = stored_colours(adata, state), source
    first.supporting = preparation_of(inputs.adata)
    return first


def _run(methods: list[TimeMethod], courses: dict[str, Course], settings: Settings) -> tuple[Found, dict[str, str]]:
    """What each method found in each arm, and why any other does not apply. At least one must."""
    found, skipped = Found(), dict[str, str]()
    for one in methods:
        try:
            registry.check_gene_sets(one, next(iter(courses.values())).gene_sets)
            found[one.name] = {arm: one.run(course, **settings[one.name]) for arm, course in courses.items()}
        except NotApplicableError as error:
            if one is methods[-1] and not found:
                raise
            decide(f"Left out {one.name}: {error}")
            skipped[one.name] = str(error)
    return found, skipped


def choose_methods(method: str | Sequence[str]) -> list[TimeMethod]:
    known = registry.methods()
    names = [choose("time-course method", name, [*known, "all"]) for name in names_of(method)]
    if not names:
        raise InputError(f"Name a time-course method: {listing([*known, 'all'])}.")
    expanded = (one for name in names for one in (known if name == "all" else [name]))
    return [known[name] for name in dict.fromkeys(expanded)]


def _mention_unused(methods: list[TimeMethod], root: str | None, embedding: str | None) -> None:
    names = [method.name for method in methods if not method.uses_embedding]
    if embedding is not None and names:
        decide(f"The embedding is not used by {', '.join(names)}: expression is.")
    names = [method.name for method in methods if not method.uses_root]
    if root is not None and names:
        decide(f"The root is not used by {', '.join(names)}: time alone directs the edges.")


def _scores(edges: pd.DataFrame, lineage: pd.DataFrame, protocol: str) -> dict[str, tuple[float, str]]:
    """Each metric's value and note."""
    found, known = edge_list(edges), edge_list(lineage)
    labelled = protocol != "paper"
    return {
        "edge_f1": (edge_f1(found, known), ""),
        "ged": (edit_distance(found, known, labelled), "" if labelled else "unlabelled"),
    }


def _score_table(about: tuple, scores: dict[str, tuple[float, str]]) -> pd.DataFrame:
    return pd.DataFrame([(*about, metric, *value) for metric, value in scores.items()], columns=SCORE_COLUMNS)


def _check(adata: AnnData, options: Options) -> None:
    chosen = choose_methods(options.method or "descent")
    if len(chosen) == 1:  # of several, one that does not apply is left out
        try:
            registry.check_gene_sets(chosen[0], options.gene_sets)
        except NotApplicableError as error:
            raise InputError(str(error)) from None
    check_course(adata, CourseOptions(*(getattr(options, name) for name in _OF_RUN)))


def _analyse(adata: AnnData, options: Options) -> StateGraph:
    return timecourse(adata, **options.given(*_OF_RUN, "method", "dataset"))


ANALYSIS = Analysis("timecourse", 20, lambda adata, options: options.time is not None, _check, _analyse)

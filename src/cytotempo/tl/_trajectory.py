"""Infer a trajectory from a stored graph or embedding, with no reference."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..access.genes import variable_genes
from ..access.graphs import CellGraph, cell_graph, merged_embeddings
from ..access.layout import MAX_DRAWN_CELLS, cell_layout, stored_colours
from ..access.root import ROOT_FORMS, Root, root_cells
from ..access.subset import shallow_copy
from ..access.views import default_views, view
from ..core.columns import labels
from ..core.docstrings import documented
from ..core.errors import InputError, listing
from ..core.log import decide, recording
from ..core.parallel import runtime
from ..core.parameters import Parameter, Step, check_protocol, choose, resolve
from ..numerics.blocks import Matrix, take_rows
from ..numerics.clusters import leiden
from ..numerics.fingerprint import fingerprint
from ..numerics.moments import column_moments
from ..numerics.neighbors import nearest_neighbors
from ..numerics.sampling import random_cells
from ..timecourse.graph import LIKELY, WEAK
from ..trajectory import inference
from ..trajectory.confidence import DOUBTFUL, NEAR_TIE, ON_RING, TIED, UNLIKELY, edge_confidence, edge_evidence
from ..trajectory.drivers import MAX_CELLS, Drivers, sample_cells
from ..trajectory.inference import EVALUATORS, Evaluator, Inferred, check_state_count
from ..trajectory.result import TrajectoryResult
from ..trajectory.rings import rings
from ._inputs import preparation_of, prepared_if_raw

PARAMETERS = (
    *inference.PARAMETERS,
    Parameter("root_first", bool, True, "Point every link of the root's state away from it.", paper=False),
    Parameter("resolution", float, 0.5, "Of the Leiden clustering, when no states are given.", minimum=1e-6),
    Parameter(
        "n_trees",
        int,
        2000,
        "Trees in each random forest that finds the genes which predict a cell's place.",
        minimum=1,
        maximum=1e6,
    ),
)
STEP = Step("trajectory", "trajectory", "PAGA with diffusion pseudotime, or Slingshot.", PARAMETERS)
_CURVE_CELLS, _CURVE_WINDOW = 30, 9  # they only smooth a curve in the figure


@documented(PARAMETERS)
def trajectory(
    adata: AnnData,
    *,
    state: str | None = None,
    root: Root | None = None,
    method: str = "paga",
    integration: str | None = None,
    protocol: str = "default",
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Any = None,
    **parameters: Any,
) -> TrajectoryResult:
    """Find the network of states, each cell's pseudotime, and the genes that predict them.

    Parameters
    ----------
    state
        The column of cell types. Without it, the graph is clustered.
    root
        Where the trajectory starts: a state, a cell's name, or a ``(column, value)`` pair such as the first time point.
    method
        ``paga``, with diffusion pseudotime, or ``slingshot``.
    integration
        The key of an `integrate` result or of any ``obsm`` embedding. By default the data's own neighbour graph and PCA
        are used, and data with none is prepared first.

    Returns
    -------
    A `TrajectoryResult`. Nothing is written to `adata`. To keep the pseudotime: ``adata.obs["pseudotime"] =
    result.cells["pseudotime"]``.
    """
    protocol, method = check_protocol(protocol), choose("trajectory method", method, EVALUATORS)
    settings = resolve("A trajectory", PARAMETERS, parameters, protocol)
    with runtime(jobs, scheduler), recording() as decisions:
        if state is not None:
            check_state_count(labels(adata.obs, state))
        _root_cells(adata.obs, state, root)  # a mistyped root is refused before any work
        adata = prepared_if_raw(adata, integration, protect=[state], protocol=protocol, seed=seed)
        if adata.n_obs < 3:
            raise InputError(f"A trajectory needs at least 3 cells, and there are {adata.n_obs}.")
        if integration is None and merged_embeddings(adata):
            decide(f"The data's own graph was used. The integration can be {listing(merged_embeddings(adata))}.")
        cell_space = cell_graph(adata, integration or "pca", seed)
        _, graph, embedding = cell_space
        states = _clusters(graph, settings["resolution"], seed) if state is None else labels(adata.obs, state)
        check_state_count(states)
        if n_unlabelled := np.count_nonzero(states.codes < 0):
            decide(f"{n_unlabelled:,} cells have no state, and were placed with their neighbours in the graph.")

        evaluator = Evaluator(method, graph, embedding, settings, seed)
        filled = evaluator.fill_in(states)
        first = evaluator.earliest(_root_cells(adata.obs, state, root), filled)
        decide(f"The root is the cell {str(adata.obs_names[first])!r}, in the state {filled[first]!r}.")
        found = evaluator.run(filled, first, settings["root_first"])
        edges = _edges(found, graph, filled, filled[first] if settings["root_first"] else None, settings["cutoff"])
        expression = view(adata, default_views(adata)[0]).values
        drivers = _drivers(
            expression, adata.var_names[variable_genes(adata)], found, filled.codes, settings["n_trees"], seed
        )
        plane, drawn = _picture(adata, cell_space, found, seed)
        input_hash = fingerprint(graph, embedding, states, expression)

    cells = pd.DataFrame({"state": states, "pseudotime": found.pseudotime}, index=adata.obs_names)
    curves = {}
    if lineages := found.lineages:
        for number, path in enumerate(lineages.paths):
            leaf, members = filled.categories[path[-1]], lineages.weights[number] > 0
            cells[f"pseudotime_to_{leaf}"] = np.where(members, lineages.pseudotime[number], np.nan)
            curves[leaf] = drawn[number]
    by_state = cells.groupby("state", observed=True)["pseudotime"].agg(cells="size", pseudotime="median")
    chosen = {"state": state, "root": str(root), "method": method, "integration": integration, **settings}
    result = TrajectoryResult(
        edges=edges,
        states=by_state.sort_values("pseudotime").reset_index(),
        cells=cells,
        drivers=drivers,
        embedding=plane,
        curves=curves,
        milestones=found.trajectory,
        root=str(adata.obs_names[first]),
        record={
            "protocol": protocol,
            "seed": seed,
            "parameters": chosen,
            "input_hash": input_hash,
            "decisions": decisions,
        },
    )
    result.colours, result.source = stored_colours(adata, state), shallow_copy(adata)
    result.supporting = preparation_of(adata)
    return result


def _root_cells(obs: pd.DataFrame, state: str | None, root: Root | None) -> np.ndarray:
    if root is None:
        known = "" if state is None else f" The states are {listing(labels(obs, state).categories)}."
        raise InputError(f"A trajectory needs a root, as a graph has no direction. {ROOT_FORMS}{known}")
    return root_cells(obs, state, root)


def _clusters(graph: sparse.csr_matrix, resolution: float, seed: int) -> pd.Categorical:
    codes = leiden(graph, resolution, seed)
    decide(f"No states were given, so the graph was cut into {codes.max() + 1} Leiden clusters.")
    return pd.Categorical.from_codes(codes, [f"cluster {code}" for code in range(codes.max() + 1)])


def _edges(
    found: Inferred, graph: sparse.csr_matrix, states: pd.Categorical, first: str | None, cutoff: float
) -> pd.DataFrame:
    """`first` is the root's state, where that is known to come before its neighbours."""
    edges = pd.DataFrame(found.edges, columns=["from", "to"])
    start, end = (states.categories.get_indexer(edges[name]) for name in ("from", "to"))
    codes, n_states = states.codes.astype(np.int64), len(states.categories)
    evidence = edge_evidence(graph, codes, found.pseudotime, n_states)
    on_ring = rings(graph, codes, n_states, cutoff)[start, end]
    # States that the graph does not join to the root have no order at all.
    ordered = (evidence[0, start, end] >= NEAR_TIE) | (edges["from"] == first).to_numpy(bool)
    edges["directed"] = ordered & ~on_ring
    # A link with no direction is as likely to run the other way.
    confidence = edge_confidence(evidence)[start, end] * np.where(edges["directed"], 1, 0.5)
    note = np.select(
        [on_ring, ~ordered, confidence < LIKELY, confidence < WEAK], [ON_RING, TIED, UNLIKELY, DOUBTFUL], ""
    )
    measure = {"length": found.trajectory.lengths} if found.strengths is None else {"connectivity": found.strengths}
    return edges.assign(**measure, confidence=confidence, note=note)


def _drivers(
    expression: Matrix, genes: pd.Index, found: Inferred, codes: np.ndarray, n_trees: int, seed: int
) -> pd.DataFrame:
    cells = sample_cells(np.flatnonzero(~np.isnan(found.pseudotime)), codes, MAX_CELLS, np.random.default_rng(seed))
    values = take_rows(expression, cells)
    importance = Drivers(values, cells, seed).importances(found.trajectory, cells, n_trees, description="Forests")
    time = found.pseudotime[cells] - found.pseudotime[cells].mean()
    scale = np.sqrt(column_moments(values, ddof=0)[1] * len(cells) * (time @ time))
    correlation = np.divide(time @ values, scale, out=np.zeros(len(genes)), where=scale > 0)
    table = pd.DataFrame({"gene": genes.astype(str), "importance": importance, "correlation": correlation})
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _picture(adata: AnnData, cells: CellGraph, found: Inferred, seed: int) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The layout of a sample of the cells, and Slingshot's curves on it: each point lies amid its nearest cells."""
    layout = cell_layout(adata, "pca" if cells.embedding is None else cells.name, seed)
    drawn = random_cells(adata.n_obs, MAX_DRAWN_CELLS, seed)
    plane, curves = layout.xy[drawn], []
    if found.lineages and cells.embedding is not None:
        from scipy.ndimage import uniform_filter1d

        points = cells.embedding[drawn]
        nearest = (nearest_neighbors(points, _CURVE_CELLS, queries=curve).indices for curve in found.lineages.curves)
        curves = [uniform_filter1d(plane[near].mean(axis=1), _CURVE_WINDOW, axis=0, mode="nearest") for near in nearest]
    return pd.DataFrame(plane, index=drawn, columns=["x", "y"]), curves

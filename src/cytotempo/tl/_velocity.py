"""RNA velocity for an AnnData object."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..access.genes import variable_genes
from ..access.graphs import cell_embedding, store_graph, usable_graph
from ..access.motion import confidence_in, joint_evidence
from ..access.source import usable_counts
from ..access.velocity import require_splicing, store_velocity
from ..access.views import normalised
from ..core.columns import labels
from ..core.docstrings import documented
from ..core.errors import NotApplicableError
from ..core.log import caution, decide, recording
from ..core.parallel import runtime
from ..core.parameters import Step, check_protocol
from ..integration.method import N_NEIGHBORS
from ..numerics.blocks import Matrix
from ..numerics.clusters import leiden
from ..numerics.graph import neighbor_graph
from ..numerics.neighbors import nearest_neighbors
from ..numerics.sampling import random_cells
from ..velocity.confidence import CONFIDENT
from ..velocity.differential import LEVEL
from ..velocity.estimate import LAYERS, Estimate, FittedCells, estimate, layers_to_store, require_space
from ..velocity.joint import MIN_CELLS, NO_GENES
from ..velocity.settings import PARAMETERS, choose_settings
from ..velocity.steady import fit_steady, moments

STEP = Step("velocity", "velocity", "The fit of RNA velocity, also under prepare --velocity.", PARAMETERS)
_N_NEIGHBORS = N_NEIGHBORS.default


@documented(PARAMETERS)
def velocity(
    adata: AnnData,
    *,
    model: str | None = None,
    clusters: str | None = None,
    protocol: str = "default",
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Any = None,
    **parameters: Any,
) -> None:
    """Estimate RNA velocity and each cell's confidence in it, and store them in place.

    No label, time or root enters the fit. It covers the variable genes, or all genes if none is flagged.

    Parameters
    ----------
    adata
        Cells with the layers ``spliced`` and ``unspliced``, prepared or not.
    model
        ``"joint"`` fits one direction for each cell to all genes together. ``"dynamical"`` (scVelo's) and ``"steady"``
        (velocyto's) fit each gene alone. The default is joint; it is dynamical under the paper's protocol, or if a
        setting is given that only that model has.
    clusters
        Dynamical model: a cell column whose groups are tested for differential kinetics, in place of Leiden clusters.

    Returns
    -------
    Nothing. It writes:

    - ``layers["Ms"]``, ``layers["Mu"]``: the normalised counts, averaged over ``obsp["connectivities"]``, which is
      built if it is missing or has lost cells
    - ``layers["velocity"]``: ds/dt, in the units of ``Ms``; NaN for a gene that a model of single genes cannot fit
    - ``obs["velocity_confidence"]``: from 0 to 1. Chance accounts for at most 5% of the cells at 0.95 or more
    - ``var["velocity_genes"]``: the genes that fit the model well enough to rely on
    - ``var["velocity_score"]``: how well a gene's unspliced counts follow the joint motion, as a correlation
    - ``var["velocity_gamma"]``: unspliced over spliced at steady state (joint and steady)
    - ``var["fit_*"]``, ``layers["fit_t"]``: the dynamical model's rates and times, as scVelo defines them
    - ``obs["velocity_clusters"]``, ``varm["velocity_p_values"]``, ``varm["velocity_differential"]``: the clusters and
      their test, if differential kinetics were tested
    - ``uns["velocity"]``: the model, its settings and the decisions taken
    """
    protocol = check_protocol(protocol)
    given = parameters if clusters is None else {**parameters, "clusters": clusters}
    genes = variable_genes(adata)
    with runtime(jobs, scheduler), recording() as decisions:
        model, settings, layers = check_velocity(adata, (adata.n_obs, len(genes)), model, given, protocol)
        require_splicing(usable_counts(adata, find_missing=False))
        groups = None if clusters is None else labels(adata.obs, clusters)
        if "Mu" not in layers and settings["all_layers"] is None:
            decide("To save disk space, the averaged unspliced counts were not stored. Set all_layers=true for them.")
        spliced, unspliced = normalised(adata, "spliced"), normalised(adata, "unspliced")
        graph, graphs = usable_graph(adata), None
        if graph is None:
            graphs = _new_graphs(cell_embedding(adata, "pca", seed), seed)
            graph = graphs[0]
        joint, reason = joint_evidence(adata, graph, settings["nuclei"], seed)
        if model == "joint":
            found = Estimate({"Ms": moments(spliced, graph)}, joint.genes, joint.velocity_genes)
            if "Mu" in layers:
                found.layers["Mu"] = moments(unspliced, graph)
            found.layers["velocity"] = joint.velocity
        elif model == "steady":
            found = fit_steady(spliced, unspliced, graph, layers)
        else:
            found, groups = _dynamical(adata, spliced, unspliced, graph, groups, settings, layers, seed)
        confidence = joint.confidence
        if model != "joint":
            _report(found, model, settings.get("differential"))
            confidence = confidence_in(found.layers["velocity"], found.velocity_genes, joint)
        if reason:
            caution(reason)
        elif (confidence >= CONFIDENT).any():
            decide(f"Velocity was fitted with the {model} model.")
        else:
            decide(f"The {model} model of velocity gives no cell a confident direction.")
        if "velocity" in adata.layers:
            decide("Replaced the layer velocity, and removed what was derived from it, such as a velocity graph.")
        columns = found.genes.assign(velocity_score=joint.genes["velocity_score"])
        store_velocity(adata, genes, found.layers, columns, found.velocity_genes, confidence, model)
    if graphs:
        store_graph(adata, graphs, _N_NEIGHBORS, seed)
    adata.uns["velocity"] = {
        "model": model,
        "parameters": {name: value for name, value in settings.items() if value is not None},
        "protocol": protocol,
        "seed": seed,
        "objection": reason,
        "decisions": np.array(decisions, dtype=object),
    }
    if groups is not None and found.p_values is not None:
        p_values = pd.DataFrame(found.p_values, genes).reindex(range(adata.n_vars)).to_numpy()
        adata.obs["velocity_clusters"] = groups
        adata.varm.update(velocity_p_values=p_values, velocity_differential=p_values < LEVEL)
        adata.uns["velocity"]["clusters"] = np.array(groups.categories, dtype=object)


def check_velocity(
    adata: AnnData, shape: tuple[int, int], model: str | None, given: dict[str, Any], protocol: str
) -> tuple[str, dict[str, Any], tuple[str, ...]]:
    """The model, its settings and its layers, for data that will have this shape. This reads no matrix."""
    model, settings = choose_settings(model, given, protocol)
    require_splicing(adata)
    n_cells, n_genes = shape
    if n_cells < MIN_CELLS or n_genes == 0:
        raise NotApplicableError(
            f"Velocity needs {MIN_CELLS} cells and a gene, and the data has {n_cells} x {n_genes}."
        )
    layers, n_fitted = layers_to_store(n_cells, n_genes, settings["all_layers"]), 0
    if model == "dynamical":
        settings["fit_cells"] = n_fitted = min(settings["fit_cells"] or n_cells, n_cells)
    else:
        layers = layers[: LAYERS.index("fit_t")]
    require_space(n_cells, n_genes, n_fitted, len(layers), among_others=n_genes < adata.n_vars)
    return model, settings, layers


def with_new_velocity(adata: AnnData, **options: Any) -> AnnData:
    """`velocity` as a step that a stopped run need not repeat."""
    velocity(adata, **options)
    return adata


def _new_graphs(embedding: np.ndarray, seed: int) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    decide(
        f"The data has no neighbour graph to use, so one with {_N_NEIGHBORS} neighbours was built on "
        f"{embedding.shape[1]} principal components and stored. No cell or gene was filtered: prepare does that."
    )
    return neighbor_graph(embedding, _N_NEIGHBORS, seed)


def _dynamical(
    adata: AnnData,
    spliced: Matrix,
    unspliced: Matrix,
    graph: sparse.csr_matrix,
    groups: pd.Categorical | None,
    settings: dict[str, Any],
    layers: tuple[str, ...],
    seed: int,
) -> tuple[Estimate, pd.Categorical]:
    n_fitted, resolution, sample = settings["fit_cells"], settings["resolution"], None
    if adata.n_obs > n_fitted:
        decide(f"Fitted the rates on {n_fitted:,} random cells, then gave all {adata.n_obs:,} a time and velocity.")
        embedding, cells = cell_embedding(adata, "pca", seed), random_cells(adata.n_obs, n_fitted, seed)
        sample = FittedCells(cells, neighbor_graph(embedding[cells], _N_NEIGHBORS, seed)[0])
    if groups is None:
        if sample is not None:  # even without a test: cells held cluster by cluster are read much faster
            nearest = nearest_neighbors(embedding[cells], 1, queries=embedding, seed=seed).indices[:, 0]
            codes = leiden(sample.graph, resolution, seed)[nearest]
        elif settings["differential"]:
            codes = leiden(graph.maximum(graph.T), resolution, seed)
        else:
            codes = np.zeros(adata.n_obs, int)
        groups = pd.Categorical.from_codes(codes, pd.Index(map(str, range(codes.max() + 1)), dtype=object))
    choices = {name: settings[name] for name in ("differential", "smoothing")}
    codes = groups.codes.astype(np.int64)
    return estimate(spliced, unspliced, graph, codes, sample=sample, layers=layers, **choices), groups


def _report(found: Estimate, model: str, differential: str | None) -> None:
    fitted = found.genes.notna().any(axis=1)
    if not fitted.any():
        raise NotApplicableError(NO_GENES)
    decide(
        f"Fitted the {model} model to {fitted.sum():,} of {len(fitted):,} genes, of which "
        f"{found.velocity_genes.sum():,} fit well enough to be velocity genes."
    )
    if found.p_values is not None:
        decide(
            f"The published test flags {(found.p_values < LEVEL).any(axis=1).sum():,} genes for other kinetics in some "
            f"of {found.p_values.shape[1]} clusters. It also flags genes where nothing differs."
            + " Their velocity in those clusters was set to 0."
            * (differential == "zero")
        )

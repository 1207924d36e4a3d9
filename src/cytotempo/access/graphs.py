"""The embedding and neighbour graph that analyses work on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from anndata import AnnData
from scipy import sparse

from ..core.errors import InputError, not_found
from ..core.log import decide
from ..integration.method import N_COMPONENTS, N_NEIGHBORS
from ..numerics.blocks import load, load_dense
from ..numerics.graph import neighbor_graph
from ..numerics.pca import sampled_pca
from .views import correction_name, default_views, stored, view

MAX_DIMENSIONS = 500  # a wider table is expression, not an embedding
MAX_COORDINATE = 1e15  # beyond it, squared distances can overflow float32


class CellGraph(NamedTuple):
    name: str  # such as "pca" or "fused"
    connectivities: sparse.csr_matrix  # symmetric
    embedding: np.ndarray | None  # None only where the name is that of a graph alone, such as "snf"


def cell_graph(adata: AnnData, embedding: str | None = None, seed: int = 0) -> CellGraph:
    """The named embedding, else the merged one, else the principal components, with its graph. Nothing is stored."""
    name = embedding_name(adata, embedding)
    graph = usable_graph(adata, _graph_key(name))
    if graph is not None and is_graph_alone(adata, name):
        return CellGraph(name, (graph + graph.T) / 2, None)
    points = cell_embedding(adata, name, seed)
    if graph is None:
        decide(f"Built a graph of {N_NEIGHBORS.default} neighbours on the embedding {name!r}.")
        graph = neighbor_graph(points, N_NEIGHBORS.default, seed)[0]
    return CellGraph(name, (graph + graph.T) / 2, points)


def cell_embedding(adata: AnnData, embedding: str | None = None, seed: int = 0) -> np.ndarray:
    """The embedding of `cell_graph` alone. Principal components are computed if the data has none."""
    name = embedding_name(adata, embedding)
    key = _embedding_key(adata, name)
    if name == "pca" and (key is None or _predates_correction(adata, "pca")):
        return sampled_pca(view(adata, default_views(adata)[0]).values, N_COMPONENTS.default, seed).scores
    if key is None:
        raise InputError(
            f"{name!r} is a graph with no embedding, or its cells were subset since. Name an embedding, or build the "
            "graph again on these cells with integrate."
        )
    matrix = stored(adata, key)
    if not 0 < matrix.shape[1] <= MAX_DIMENSIONS:
        raise InputError(f"The embedding {key!r} has {matrix.shape[1]:,} columns. Name one with 1 to {MAX_DIMENSIONS}.")
    points = load_dense(matrix)
    n_bad = np.count_nonzero(~np.isfinite(points).all(axis=1))
    if n_bad:
        raise InputError(f"The embedding {key!r} has NaN or infinite values in {n_bad:,} cells. Remove those cells.")
    n_huge = np.count_nonzero(np.maximum(points.max(axis=1), -points.min(axis=1)) > MAX_COORDINATE)
    if n_huge:
        raise InputError(
            f"The embedding {key!r} has values beyond {MAX_COORDINATE:.0e} in {n_huge:,} cells, which may stand for "
            "missing values. Remove those cells."
        )
    return points


def embedding_name(adata: AnnData, embedding: str | None = None) -> str:
    """Check a name, with or without its ``X_``, or choose one. This reads no matrix, so it suits an early check."""
    if embedding is None:
        merged = merged_embeddings(adata)
        if merged:
            decide(
                f"Used the merged embedding {merged[0]!r}. To use expression alone, give --embedding pca "
                '(embedding="pca" in Python).'
            )
        return merged[0] if merged else "pca"
    name = embedding.removeprefix("X_") if isinstance(embedding, str) else type(embedding).__name__
    if name != "pca" and _embedding_key(adata, name) is None and _graph_key(name) not in adata.obsp:
        graphs = [key.removesuffix("_connectivities") for key in adata.obsp if key.endswith("_connectivities")]
        raise not_found("embedding", name, [*adata.obsm, *graphs], "Name an obsm key, or run integrate first.")
    return name


def merged_embeddings(adata: AnnData) -> list[str]:
    """The results of `integrate` that merge two views into an embedding, with those of the default method first.

    One that was made before the batch correction changed is out of date, and is used only where it is named.
    """
    merged = []
    for key, record in adata.uns.items():
        is_ours = isinstance(record, Mapping) and "stored" in record and f"X_{key}" in adata.obsm
        if not is_ours or len(record.get("views", ())) < 2:
            continue
        if not _predates_correction(adata, key):
            merged.append(key)
    return sorted(merged, key=lambda key: (adata.uns[key].get("method") != "fused", key))


def _predates_correction(adata: AnnData, key: str) -> bool:
    """Whether we computed what ``uns[key]`` describes under another batch correction. scanpy's results pass."""
    current = correction_name(adata)
    if adata.uns.get(key, {}).get("correction", current) == current:
        return False
    decide(f"The stored {key!r} dates from before the batch correction changed, so it was not used.")
    return True


def has_graph_or_embedding(adata: AnnData) -> bool:
    return "connectivities" in adata.obsp or "X_pca" in adata.obsm or bool(merged_embeddings(adata))


def is_graph_alone(adata: AnnData, name: str) -> bool:
    """Whether a name from `embedding_name` is that of a graph with no embedding, such as "snf"."""
    return name != "pca" and _embedding_key(adata, name) is None


def _embedding_key(adata: AnnData, name: str) -> str | None:
    return next((key for key in (f"X_{name}", name) if key in adata.obsm), None)


def _graph_key(name: str) -> str:
    return "connectivities" if name == "pca" else f"{name}_connectivities"


def usable_graph(adata: AnnData, key: str = "connectivities") -> sparse.csr_matrix | None:
    """The stored graph, unless there is none, or cells were dropped or batches corrected after it was built."""
    if key not in adata.obsp or (key == "connectivities" and _predates_correction(adata, "neighbors")):
        return None
    graph = sparse.csr_matrix(load(adata.obsp[key]))
    if not (np.isfinite(graph.data).all() and graph.data.min(initial=0) >= 0):
        raise InputError(f"The graph {key!r} has negative or missing weights. Remove it, or prepare the data again.")
    if has_holes(adata, graph):
        decide(f"Many cells lack neighbours in the graph {key!r}, as after taking a subset, so it was not used.")
        return None
    return graph


def has_holes(adata: AnnData, graph: sparse.csr_matrix) -> bool:
    """Whether many cells lack neighbours. Taking a subset of the cells keeps the graph but cuts its edges."""
    degrees = np.asarray((graph > 0).sum(axis=1)).ravel() - (graph.diagonal() > 0)
    lacking = degrees == 0
    distances = adata.obsp.get("distances")
    if sparse.issparse(distances):
        size = np.ravel(adata.uns.get("neighbors", {}).get("params", {}).get("n_neighbors", 0))[0]
        # Among identical cells weights can vanish, and so can distances, so either may vouch for a cell.
        lacking |= np.maximum(degrees, np.diff(distances.tocsr().indptr)) < size - 1
    return bool(lacking.mean() > 0.05)


def store_graph(adata: AnnData, graphs: tuple[sparse.csr_matrix, ...], n_neighbors: int, seed: int) -> None:
    adata.obsp["connectivities"], adata.obsp["distances"] = graphs
    adata.uns["neighbors"] = {
        "connectivities_key": "connectivities",
        "distances_key": "distances",
        "correction": correction_name(adata),
        "params": {"n_neighbors": n_neighbors, "method": "umap", "metric": "euclidean", "random_state": seed},
    }

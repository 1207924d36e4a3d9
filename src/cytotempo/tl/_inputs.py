"""Compute what an analysis needs and the data lacks: its preparation, or its velocity."""

from collections.abc import Sequence

from anndata import AnnData

from ..access.genes import store_layer, variable_genes
from ..access.graphs import embedding_name, has_graph_or_embedding
from ..access.inputs import expression_graph, gather_views, has_view, view_names
from ..access.velocity import VELOCITY_VIEWS, stored_velocity
from ..access.views import is_prepared, normalised, view
from ..core.log import decide
from ..integration.method import Inputs
from ..io.shared import likely_cells
from ..numerics.storage import fits_in_memory
from ..numerics.transpose import ColumnCollector, columns
from ..pp import Preparation, ensure_prepared, report
from ..velocity.neighborhoods import Neighborhoods
from ._velocity import velocity

_USUAL_GENES = 2000  # that preparation selects by default


def expected_shape(adata: AnnData, sketch: int | None = None) -> tuple[int, int]:
    """About how many cells and genes a view will have after preparation, for early checks of memory."""
    n_cells = adata.n_obs if is_prepared(adata) else int(likely_cells(adata).sum())
    return min(n_cells, sketch or n_cells), min(adata.n_vars, _USUAL_GENES)


def prepared_if_raw(
    adata: AnnData, embedding: str | None = None, *, protect: Sequence[str | None] = (), protocol: str, seed: int
) -> AnnData:
    """The data itself if it has an embedding or graph to work on, and otherwise a prepared copy.

    Quality control spares the groups of the columns in `protect`, such as the states and the times.
    """
    if has_graph_or_embedding(adata) or embedding_name(adata, embedding) != "pca":
        return adata
    return ensure_prepared(adata, protect=[column for column in protect if column], protocol=protocol, seed=seed)


def preparation_of(adata: AnnData) -> tuple[Preparation, ...]:
    """What a result's report should say of quality control and normalisation: nothing, if they were not ours."""
    return (report(adata),) if is_prepared(adata) else ()


def integration_inputs(
    adata: AnnData, views: str | Sequence[str] | None = None, *, protocol: str = "default", seed: int = 0
) -> Inputs:
    """Gather the views. Velocity is computed into `adata` if a view needs it and it has none."""
    return gather_views(adata, with_velocity(adata, view_names(adata, views), protocol, seed), seed)


def with_velocity(adata: AnnData, names: tuple[str, ...], protocol: str, seed: int) -> tuple[str, ...]:
    """Point the names Ms and velocity at the layers that hold them, computing those if need be."""
    if all(has_view(adata, name) or name not in (*VELOCITY_VIEWS, "Mu") for name in names):
        return names
    if stored_velocity(adata) is None and {"velocity", "spliced"} <= set(adata.layers):
        _add_moments(adata, "Ms", "spliced", seed)
    if stored := stored_velocity(adata):
        decide(f"Used the velocity that the data already has, in the layers {stored[0]} and {stored[1]}.")
        layers = dict(zip(VELOCITY_VIEWS, stored, strict=True)) | ({"Mu": "M_u"} if "M_u" in adata.layers else {})
        names = tuple(layers.get(name, name) for name in names)
    else:
        decide("The data has no RNA velocity, so it is computed.")
        velocity(adata, protocol=protocol, seed=seed)
    if "Mu" in names and not has_view(adata, "Mu") and {"spliced", "unspliced"} <= set(adata.layers):
        _add_moments(adata, "Mu", "unspliced", seed)
    return names


def _add_moments(adata: AnnData, name: str, layer: str, seed: int) -> None:
    decide(f"The data has a velocity but no smoothed {layer} counts, so the layer {name} was computed to go with it.")
    neighborhoods = Neighborhoods(expression_graph(adata, view(adata, "spliced"), seed))
    genes = variable_genes(adata)
    on_disk = not fits_in_memory(adata.n_obs, 4 * adata.n_obs * len(genes))
    moments = ColumnCollector((adata.n_obs, len(genes)), on_disk=on_disk)
    for column in columns(normalised(adata, layer)):
        moments.append(neighborhoods.mean(column))
    store_layer(adata, name, moments.matrix, genes)

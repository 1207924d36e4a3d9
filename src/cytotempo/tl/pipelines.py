"""What the commands that write one data file do between reading and writing it. Each refuses bad options first."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from anndata import AnnData

from .. import pp
from ..access.inputs import check_view_names, view_names
from ..access.layout import store_layout
from ..access.source import usable_counts
from ..access.subset import shallow_copy
from ..access.velocity import VELOCITY_VIEWS, lacks_velocity, stored_velocity
from ..core.errors import InputError
from ..core.parameters import names_of
from ..core.result import Result
from ..integration import registry
from ..io.shared import evident_cells
from ..numerics.storage import MAX_CELLS_IN_MEMORY
from ._inputs import expected_shape, preparation_of
from ._integrate import check_key, choose_method, integrate
from ._resume import resume, velocity_steps
from ._velocity import check_velocity, velocity, with_new_velocity
from ._velocity_cells import velocity_graph
from ._velocity_trust import check_questions, velocity_trust


def refuse_by_shape(source: Path, methods: str | None, sketch: int | None) -> None:
    """Refuse a named method that is past its limit of cells, before a large file is read and checked."""
    for name in names_of(methods):
        method = registry.methods().get(name.lower())
        if sketch is None and method is not None and method.max_cells is not None:
            registry.check_size(method, evident_cells(source) or 0)


def prepare_and_fit(
    adata: AnnData, fitting: dict[str, Any], checkpoints: Path, *, protocol: str, seed: int, **preparation: Any
) -> tuple[AnnData, Result]:
    """The prepared data with its velocity, which has the parameters `fitting`, and how far to trust that."""
    check_velocity(adata, expected_shape(adata), None, fitting, protocol)
    adata = resume(adata, [partial(pp.prepare, **preparation, protocol=protocol, seed=seed)], checkpoints)
    velocity(adata, **fitting, protocol=protocol, seed=seed)
    return adata, velocity_trust(adata, pictures=False)


def fit_and_check(
    adata: AnnData,
    model: str | None,
    fitting: dict[str, Any],
    questions: dict[str, Any],
    batch: str | None,
    checkpoints: Path,
    *,
    protocol: str,
    seed: int,
) -> Result:
    """The verdict on the data's velocity, with the prepared cells. It is fitted if there is none, or on request."""
    check_questions(adata, **questions)
    fit = model is not None or bool(fitting) or stored_velocity(adata) is None
    if fit:
        check_velocity(adata, expected_shape(adata), model, fitting, protocol)
        protect = [column for column in (questions["state"], questions["time"]) if column is not None]
        preparing = partial(pp.ensure_prepared, batch=batch, protect=protect, protocol=protocol, seed=seed)
        fitter = partial(with_new_velocity, model=model, **fitting, protocol=protocol, seed=seed)
        adata = resume(shallow_copy(adata), [preparing, fitter], checkpoints)
    elif batch is not None:
        raise InputError("The data has a velocity, which --batch cannot correct. Add --model joint to fit it again.")
    store_layout(adata, "pca", seed)
    result = velocity_trust(adata, **questions, protocol=protocol, seed=seed)
    if result.record["origin"] == "fitted":
        velocity_graph(adata, seed=seed)
    result.adata, result.supporting = adata, preparation_of(adata)
    return result


def prepare_and_integrate(
    adata: AnnData,
    method: str | None,
    parameters: dict[str, Any],
    checkpoints: Path,
    *,
    views: str | Sequence[str] | None,
    tune: bool,
    key_added: str | None,
    batch: str | None,
    protect: str | Sequence[str],
    sketch: int | None,
    protocol: str,
    seed: int,
) -> tuple[AnnData, str]:
    """The prepared and integrated data, and the key of the result."""
    adata = usable_counts(adata, find_missing=False)  # preparation looks for those genes
    n_cells, n_genes = expected_shape(adata, sketch)
    chosen, _ = choose_method(adata, method, views, parameters, protocol, n_cells)
    key = check_key(adata, key_added or chosen.name, chosen)
    names = view_names(adata, views or (VELOCITY_VIEWS if chosen.needs_velocity else None))
    check_view_names(adata, names)
    if lacks_velocity(adata, names):
        check_velocity(adata, (n_cells, n_genes), None, {}, protocol)
    registry.check_views(chosen, names)
    registry.check_size(chosen, n_cells, len(names) * n_genes)

    # On very many cells, a graph that nobody asked for would take as long as the one that they did.
    graph = adata.n_obs <= MAX_CELLS_IN_MEMORY
    steps = [partial(pp.ensure_prepared, batch=batch, protect=protect, graph=graph, protocol=protocol, seed=seed)]
    if sketch is not None:
        steps.append(partial(pp.sketch, n=sketch, seed=seed))
    adata = resume(adata, steps + velocity_steps(adata, names, protocol, seed), checkpoints)
    integrate(adata, chosen.name, views=names, tune=tune, key_added=key, protocol=protocol, seed=seed, **parameters)
    return adata, key

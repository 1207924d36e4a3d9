"""What each cell will become, and the genes that lead there."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..access.design import covariate_table
from ..access.layout import stored_colours
from ..access.root import Root
from ..core.docstrings import documented
from ..core.errors import NotApplicableError, listing
from ..core.log import caution, decide, recording
from ..core.muting import muted
from ..core.parallel import runtime
from ..core.parameters import Parameter, Step, check_protocol, resolve
from ..design.contrasts import replicates
from ..fates.ends import Clues, Ends, find_ends
from ..fates.infer import Walk, walk_to_fates
from ..fates.landmarks import denoised
from ..fates.lineage import with_times
from ..fates.result import FEW_CELLS, Fates, Passage, starting_states
from ..numerics.fingerprint import fingerprint
from ..timecourse.graph import LIKELY
from . import _fates_inputs as inputs
from . import _fates_tables as tables
from ._fates_inputs import ASK_FOR_ROOT, Cells, Request
from ._inputs import preparation_of
from .analysis import Analysis, Options

PARAMETERS = (
    Parameter("resolution", float, 1.0, "Of the Leiden clustering, when no states are given.", minimum=1e-6),
    Parameter("walk_cells", int, 5000, "The most cells on which the walk is solved.", minimum=500, maximum=20_000),
    Parameter("resamples", int, 20, "Resamples behind each confidence.", minimum=1, maximum=1000),
)
STEP = Step("fates", "fates", "Terminal states and fate probabilities.", PARAMETERS)
_DOUBTFUL = 0.25  # a confidence this near to that which decides is worth a warning


@documented(PARAMETERS)
def fates(
    adata: AnnData,
    *,
    state: str | None = None,
    time: str | None = None,
    order: Sequence[object] | str | None = None,
    root: Root | None = None,
    terminal: Sequence[str] | str | None = None,
    label: str | None = None,
    reference: str | None = None,
    covariates: Sequence[str] | str | None = None,
    donor: str | None = None,
    batch: str | None = None,
    embedding: str | None = None,
    velocity: bool = True,
    protocol: str = "default",
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Any = None,
    **parameters: Any,
) -> Fates:
    """Find the terminal states, each cell's probability of ending in each, and the genes that lead there.

    The direction comes from whatever the data has: collection times, RNA velocity and a root. `adata` is not changed.

    Parameters
    ----------
    state
        The column of cell states. Without it, the cells are clustered.
    time, order
        The column of collection times, and the times from first to last where their labels give no order.
    root
        Where the cells start: a state, a cell's name, or a column and its value, as in ``("day", "0")``.
    terminal
        The final states, in place of those that would be found.
    label, reference
        The column of a treatment, and its control level. Its effect on fates, progress and trends is then tested.
    covariates
        Columns to adjust the label's effect for.
    donor, batch
        The columns of replicates and of batches. Each is found by its name if left out.
    embedding
        A key of ``obsm`` to work on. By default, the data's merged embedding or else its principal components.
    velocity
        Whether to use RNA velocity. It is computed if the data has spliced and unspliced counts and no velocity.

    Returns
    -------
    A `Fates`, with ``probabilities``, ``terminal_states`` and ``genes``. Its ``adata`` holds each cell's results too.
    """
    protocol = check_protocol(protocol)
    settings = resolve("fates", PARAMETERS, parameters, protocol)
    request = Request(state, time, order, root, terminal, label, reference, covariates, donor, batch, embedding)
    with runtime(jobs, scheduler), recording() as decisions:
        with muted():
            inputs.check_request(adata, request, velocity)
        data = inputs.ready(adata, request, protocol, seed)
        cells = inputs.read_cells(data, request, settings["walk_cells"], settings["resolution"], protocol, seed)
        clues = inputs.read_clues(cells, velocity, protocol, seed)
        ends = find_ends(cells.landmarks, clues, settings["resamples"], seed)
        if cells.line is not None:
            ends = with_times(ends, cells.landmarks, clues)
        final = _terminal_states(cells, clues, ends, terminal)
        verdicts = None if clues.velocity is None else inputs.velocity_verdicts(cells, ends)
        if verdicts is not None:  # it steers no state that it enters backward
            ends = replace(ends, velocity_z=np.where(verdicts == "disagrees", 0, ends.velocity_z))
        walk = walk_to_fates(denoised(cells.landmarks, seed), ends, clues, final, inputs.intervals(cells, seed))
        result = _result(cells, clues, ends, walk, final, verdicts, request, seed)
        _tell(result)
        input_hash = fingerprint(cells.points, cells.states, cells.expression, clues.time, clues.velocity)
    named: dict[str, Any] = {name: value for name, value in request._asdict().items() if isinstance(value, str)}
    named |= {"root": None if root is None else str(root), "terminal": None if terminal is None else result.names}
    chosen = {
        **named,
        **cells.design.columns,
        "embedding": cells.embedding,
        "merged": "X_fused" in cells.sample.obsm and "X_fused" not in cells.adata.obsm,
        "velocity": velocity,
        **settings,
    }
    result.record |= {"protocol": protocol, "seed": seed, "parameters": chosen, "input_hash": input_hash}
    result.record |= {"decisions": decisions, "direction": result.direction}
    result.adata, result.colours = data, stored_colours(adata, state)
    result.supporting = preparation_of(data)
    store(data, result)
    return result


def _terminal_states(cells: Cells, clues: Clues, ends: Ends, named: Sequence[str] | str | None) -> np.ndarray:
    states = cells.states.categories
    if clues.root is None and (ends.initial.sum() < LIKELY or ends.parents.sum(axis=0).max() < LIKELY):
        tried = " and ".join(["the collection times"] * (clues.time is not None) + ["velocity"] * bool(clues.velocity))
        raise NotApplicableError(
            f"This data cannot tell which way its cells go: by {tried or 'its counts'}, no state clearly gives rise to "
            f"another. {ASK_FOR_ROOT}"
        )
    found = np.flatnonzero(ends.terminal >= LIKELY)
    terminal = inputs.terminal_codes(named, list(states))
    if terminal is not None:
        others = np.setdiff1d(found, terminal)
        if len(others):
            caution(
                f"{listing(states[others])} would be terminal too. The probabilities are those of a cell that ends in "
                "one of the named states, and say nothing of these."
            )
        return terminal
    if len(found) == 0:
        raise NotApplicableError(
            "No state is the end of a branch that cells join to the start. If a gap in the data hides the way, name "
            f"the final states with --terminal. The states are {listing(states)}."
        )
    doubtful = np.abs(ends.terminal - LIKELY) < _DOUBTFUL
    if doubtful.any():
        told = ", ".join(f"{states[code]!r} ({ends.terminal[code]:.2f})" for code in np.flatnonzero(doubtful))
        caution(
            f"It is in doubt whether these states are terminal: {told}. A state was taken as terminal if its "
            "confidence is 0.5 or more. To choose them yourself, use --terminal."
        )
    return found


def _result(
    cells: Cells,
    clues: Clues,
    ends: Ends,
    walk: Walk,
    final: np.ndarray,
    verdicts: np.ndarray | None,
    request: Request,
    seed: int,
) -> Fates:
    names = list(cells.states.categories[final])
    placed = tables.place_cells(cells, walk)
    probabilities, by_cell = tables.cell_tables(cells, placed, names)
    states = tables.state_table(cells, clues, ends, walk, final, probabilities, verdicts)
    terminal_states = pd.DataFrame({"state": names, "confidence": ends.terminal[final]})
    terminal_states["cells"] = states["cells"].to_numpy()[final]
    terminal_states["share"] = probabilities[cells.states.isin(starting_states(states))].mean().to_numpy()
    progress = pd.DataFrame(placed.along, by_cell.index, names).where(by_cell["fate"].notna(), axis=0)
    shifts = changes = passage = None
    if cells.design.label is not None:
        adjusted = covariate_table(cells.adata, request.covariates)
        found = replicates(cells.design, reference=request.reference, covariates=adjusted, order=request.order)
        shifts, changes = tables.condition_tables(cells, placed, found, names, seed)
    if walk.jumps is not None:
        passage = Passage(cells.placement, walk.jumps, by_cell["time"].array[cells.chosen], cells.states[cells.chosen])
    used = {
        "root": clues.root is not None and _root_is_start(cells, clues.root, ends, walk),
        "time": clues.time is not None,
    }
    used["velocity"] = verdicts is not None and (walk.follows_velocity or not any(used.values()))
    reached = np.flatnonzero(np.isfinite(walk.probabilities[:, 0]))
    absorbing = pd.Categorical.from_codes(walk.progress.ends[reached], names)
    donors = tables.donors_for_genes(cells, walk)
    return Fates(
        *(probabilities, progress, by_cell, terminal_states, states),
        *tables.gene_tables(cells, walk, donors, names, seed),
        shifts=shifts,
        trend_changes=changes,
        direction=[source for source in used if used[source]],
        transitions=walk.transitions[reached][:, reached],
        terminal_cells=pd.Series(absorbing, by_cell.index[cells.chosen[reached]], name="fate"),
        passage=passage,
        record={"genes_tested_across": "cells" if donors is None else "donors"},
    )


def _root_is_start(cells: Cells, root: np.ndarray, ends: Ends, walk: Walk) -> bool:
    """Only the times can overrule a root."""
    rooted = np.bincount(cells.landmarks.states + 1, root, len(ends.initial) + 1)[1:]
    if cells.line is None or not rooted.any() or rooted[walk.initial].any():
        return True
    state, parent = cells.states.categories[[rooted.argmax(), ends.parents[:, rooted.argmax()].argmax()]]
    caution(
        f"Check the root. By the collection times, {state!r} comes from {parent!r}, and the times were followed. To "
        "follow the root, leave out --time."
    )
    return False


def _tell(result: Fates) -> None:
    """Where the clues disagree, and which cells were left without a fate."""
    states = result.states
    if "velocity" in states and "velocity" not in result.direction:
        decide("Velocity was not used, as there is no state through which it clearly leads away from the start.")
    for source, text in {
        "velocity": "Velocity points backward across {}, and was not used there.",
        "time": "Across {}, the cells of the second state were collected earlier. Check the root.",
    }.items():
        if result.steps_against(source):
            caution(text.format(listing(result.steps_against(source), 8)))
    for role, text in {
        "cycling": "Not taken as terminal, as they stand out only by the genes of the cell cycle: {}.",
        "no fate": "No cells join these states to a fate, so they have no probabilities: {}.",
    }.items():
        if (states["role"] == role).any():
            decide(text.format(listing(states["state"][states["role"] == role])))
    rare = result.terminal_states.query(f"cells < {FEW_CELLS}")["state"]
    if len(rare):
        caution(
            f"These fates have under {FEW_CELLS} cells, so their probabilities and genes are rough, and they "
            f"get no trends: {listing(rare)}."
        )
    if len(result.names) == 1:
        decide("With one terminal state, no gene leads there rather than elsewhere. For its genes, use trajectory.")


def store(adata: AnnData, result: Fates) -> None:
    """Write each cell's results into the data that they were computed from."""
    # As an array, since a state's name may hold a slash, which HDF5 takes for a folder.
    adata.obsm["fate_probabilities"] = result.probabilities.to_numpy(np.float32)
    adata.uns["fates"] = {"terminal_states": np.array(result.names, object)}
    for name, column in {
        "likeliest_fate": "fate",
        "fate_commitment": "commitment",
        "fate_progress": "progress",
    }.items():
        adata.obs[name] = result.cells[column].array
    if "state" not in result.record["parameters"]:
        adata.obs["fate_cluster"] = result.cells["state"].array


def _applies(adata: AnnData, options: Options) -> bool:
    directed = options.time is not None or inputs.has_velocity(adata)
    return options.root is not None or options.terminal is not None or (options.state is not None and directed)


def _check(adata: AnnData, options: Options) -> None:
    inputs.check_request(adata, Request(*(getattr(options, name) for name in Request._fields)))


def _analyse(adata: AnnData, options: Options) -> Fates:
    return fates(adata, **options.given(*Request._fields))


ANALYSIS = Analysis("fates", 30, _applies, _check, _analyse, store)

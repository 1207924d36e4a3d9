"""Run every analysis that the data and the options allow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from ..access.design import store_design, study_design
from ..access.genes import find_genes
from ..access.graphs import embedding_name
from ..access.layout import store_layout, stored_colours
from ..access.shown import request_genes
from ..access.subset import shallow_copy
from ..core.columns import labels
from ..core.docstrings import documented
from ..core.errors import InputError, NotApplicableError, not_found
from ..core.log import caution, logger, recording
from ..core.muting import muted
from ..core.parallel import runtime
from ..core.parameters import check_protocol
from ..core.result import Result, joined_tables
from ..pp import ensure_prepared, prepare, report
from ._design import design
from ._resume import resume
from .analysis import Analysis, Options, analyses

# Each option that means nothing without a column, and that column's option.
_NEEDS = {
    "reference": "label",
    "covariates": "label",
    "by": "label",
    "order": "time",
    "method": "time",
    "lineage": "state",
}


@dataclass(repr=False, eq=False)
class Study(Result):
    """The results of `run`. ``study["timecourse"]`` gives one of them.

    - ``results``: the result of each analysis that ran, by its name
    - ``left_out``: the reason for each analysis that was asked for by the options and gave no result
    - ``failed``: the names of those among them that broke, and did not merely not apply
    - ``adata``: the prepared data, with every result for each cell and the figures' layout; written as ``cells.h5ad``
    """

    kind = "run"

    results: dict[str, Any]
    left_out: dict[str, str]
    failed: list[str]
    record: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        if name not in self.results:
            raise not_found("result", name, self.results, self.left_out.get(name, ""))
        return self.results[name]

    def parts(self) -> tuple[Result, ...]:
        return tuple(self.results.values()) or self.supporting

    def tables(self) -> dict[str, pd.DataFrame]:
        return joined_tables(self.parts())

    def summary(self) -> str:
        missing = [f"There is no result from {', '.join(self.left_out)}; the warnings say why."] * bool(self.left_out)
        return "\n\n".join([*(result.summary() for result in self.parts()), *missing])


@documented()
def run(
    adata: AnnData,
    *,
    label: str | None = None,
    reference: str | None = None,
    covariates: Sequence[str] | str | None = None,
    donor: str | None = None,
    batch: str | None = None,
    by: str | None = None,
    state: str | None = None,
    time: str | None = None,
    order: Sequence[object] | str | None = None,
    lineage: Any = None,
    root: str | None = None,
    terminal: Sequence[str] | str | None = None,
    embedding: str | None = None,
    method: str | Sequence[str] | None = None,
    gene_sets: Any = None,
    model: str | None = None,
    nuclei: bool | None = None,
    genes: Sequence[str] | str | None = None,
    methods: Any = None,
    views: Any = None,
    evaluators: Any = None,
    tune: bool | None = None,
    sketch: int | None = None,
    preparation: Mapping[str, Any] | None = None,
    dataset: str = "data",
    checkpoints: str | PathLike[str] | None = None,
    keep_input: bool = True,
    protocol: str = "default",
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Study:
    """Prepare the data, and run every analysis that its layers and the named columns allow.

    The options are checked first. An analysis that then turns out not to apply, or that fails, is left out with a
    warning, and the others go on. By default, `adata` is not changed.

    Parameters
    ----------
    adata
        Raw or prepared data, in memory or on disk.
    label, reference, covariates
        The column of the treatment or disease, its control level, and columns to adjust its effect for.
    donor, batch
        The columns of replicates and of batches. The donor is found by its name if left out.
    by
        A column, such as the cell type, within whose groups the comparison of methods is repeated.
    state
        The column of cell states or types.
    time, order
        The column of collection times, and the times from first to last where their labels give no order.
    lineage
        Known edges between states: a file, a data frame or (from, to) pairs.
    root, terminal
        The first state and the final states, where they are known.
    embedding
        A key of ``obsm`` to work on. By default, the data's merged embedding or else its principal components.
    method, gene_sets
        The time-course method, and the gene sets that `response` tests and ``tempora`` needs.
    model, nuclei
        The model of splicing, and whether most counts are rightly unspliced, as in `velocity`. Either asks for a fit.
    genes
        Genes to show in any case: on ``explore.html``, and among the phase portraits of velocity.
    methods, views, evaluators, tune, sketch
        What the comparison of methods compares, as in `compare`.
    preparation
        Parameters of `ct.pp.prepare`. Without them, data that is prepared already is used as it is.
    dataset
        The data's name in tables and in the report.
    checkpoints
        A folder for finished steps, from which the same call resumes.
    keep_input
        If false, `adata` loses its X and layers, so that raw and prepared counts are not both held to the end.

    Returns
    -------
    A `Study`. Its ``write(folder)`` writes the folder that the command writes.
    """
    arguments: dict[str, Any] = locals() | {"dataset": str(dataset), "protocol": check_protocol(protocol)}
    arguments["checkpoints"] = None if checkpoints is None else Path(checkpoints)
    options = Options(**{field.name: arguments[field.name] for field in fields(Options)})
    errors: dict[str, Exception] = {}
    with runtime(jobs, scheduler), recording() as decisions:
        _check_options(adata, options)
        summary = design(adata, label=label, donor=donor, batch=batch, time=time, order=order)
        logger.info(summary.for_log())
        chosen = _choose(adata, options, errors)
        data = _prepare(adata, chosen, options, preparation or {}, keep_input)
        request_genes(data, genes)
        results = _analyse(data, chosen, options, errors)
        left_out = {name: _reason(name, error) for name, error in errors.items()}
        for reason in left_out.values():
            caution(reason)

    failed = [name for name, error in errors.items() if not isinstance(error, NotApplicableError)]
    plain = {name: value for name, value in vars(options).items() if isinstance(value, str | int)}
    first = next(iter(results.values()), summary).record
    record = {"protocol": options.protocol, "seed": seed, "parameters": plain, "input_hash": first.get("input_hash")}
    study = Study(results, left_out, failed, {**record, "decisions": decisions, "left_out": list(left_out.values())})
    study.adata, study.supporting = data, (summary, report(data))
    return study


def _check_options(adata: AnnData, options: Options) -> None:
    for name, column in _NEEDS.items():
        if getattr(options, name) is not None and getattr(options, column) is None:
            hint = " To choose integration methods, use --methods." if name == "method" else ""
            raise InputError(f"--{name.replace('_', '-')} cannot stand alone. Name the {column} column too.{hint}")
    if options.gene_sets is not None and options.label is None and options.time is None:
        raise InputError("--gene-sets cannot stand alone. Name the label column or the time column too.")
    for named in (options.state, options.by):
        if named is not None:
            labels(adata.obs, named)
    find_genes(adata, options.genes)
    if options.embedding is not None:
        embedding_name(adata, options.embedding)


def _choose(adata: AnnData, options: Options, errors: dict[str, Exception]) -> list[Analysis]:
    """The analyses that apply and pass their checks."""
    chosen = []
    for analysis in analyses().values():
        if not analysis.applies(adata, options):
            continue
        try:
            with muted():  # the analysis will tell its decisions when it runs
                analysis.check(adata, options)
            chosen.append(analysis)
        except NotApplicableError as error:
            errors[analysis.name] = error
    if errors and not chosen:
        raise next(iter(errors.values()))
    return chosen


def _prepare(
    adata: AnnData, chosen: list[Analysis], options: Options, parameters: Mapping[str, Any], keep_input: bool
) -> AnnData:
    protect = [column for column in (options.by, options.state, options.time) if column is not None]
    preparing = prepare if parameters else ensure_prepared
    steps = [partial(preparing, **options.given("batch", "label"), protect=protect, **parameters)]
    steps += [step for analysis in chosen for step in analysis.steps(adata, options)]
    data = resume(shallow_copy(adata) if keep_input else _taken_from(adata), steps, options.checkpoints)
    store_design(
        data, study_design(data, label=options.label, donor=options.donor, batch=options.batch, time=options.time)
    )
    store_layout(data, options.embedding, options.seed)
    return data


def _taken_from(adata: AnnData) -> AnnData:
    taken = shallow_copy(adata)
    adata.layers = {}
    if not adata.isbacked:  # that X is in the user's file, and takes no memory
        adata.X = None
    return taken


def _analyse(data: AnnData, chosen: list[Analysis], options: Options, errors: dict[str, Exception]) -> dict[str, Any]:
    results = {}
    for analysis in chosen:
        try:
            results[analysis.name] = analysis.run(data, options)
            results[analysis.name].colours = stored_colours(data, options.label, options.state)
            analysis.store(data, results[analysis.name])
        except Exception as error:
            logger.debug("The analysis %s failed.", analysis.name, exc_info=error)
            errors[analysis.name] = error
    if errors and not results:
        raise next(iter(errors.values()))
    return results


def _reason(name: str, error: Exception) -> str:
    if isinstance(error, NotApplicableError):
        return f"The analysis {name} was left out. {error}"
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return f"The analysis {name} failed. {cause}"

"""The ``run`` command."""

from dataclasses import dataclass
from typing import Annotated

from typer import Exit, Option

import cytotempo as ct

from .. import options as o
from ..session import session
from ..steps import dataset_name, result_folder
from . import Command


@dataclass
class Questions:
    """The keywords of `ct.tl.run` that a comparison does not have."""

    reference: o.Reference = None
    covariates: o.Covariates = None
    time: o.Time = None
    order: o.Order = None
    terminal: o.Terminal = None
    embedding: o.Embedding = None
    method: Annotated[str | None, Option(metavar="M", help="The time-course method; several, as M,M; or all.")] = None
    gene_sets: o.GeneSets = None
    model: o.Model = None
    genes: o.Genes = None


def run(
    source: o.Source,
    output: o.OutFolder,
    reading: o.Reading,
    comparing: o.Comparing,
    questions: Questions,
    assignments: o.Settings = None,
    *,
    common: o.Distributed,
) -> None:
    """Load, prepare, and run every analysis that the options allow.

    The folder also gets cells.h5ad: the prepared data, with every result for each cell. --set gives the parameters of
    prepare, and nuclei=true for velocity. If one analysis fails, the others are written and the exit code is 1.
    """
    name, inputs = dataset_name(source), (source, reading.annotation, comparing.lineage, questions.gene_sets)
    options = vars(comparing) | vars(questions) | common.keywords
    options |= {key: o.split(options[key]) for key in ("covariates", "order", "terminal", "genes")}
    with session(common), result_folder(output, name, *inputs) as folder:
        from ...tl.pipelines import refuse_by_shape

        preparation = o.settings(assignments, ct.pp.prepare)
        options["nuclei"] = preparation.pop("nuclei", None)
        if reading.annotation is None:  # it may drop cells
            refuse_by_shape(source, comparing.methods, comparing.sketch)
        adata = folder.read(source, **vars(reading))
        study = ct.tl.run(
            adata, **options, preparation=preparation, dataset=name, checkpoints=folder.checkpoints, keep_input=False
        )
        folder.results.append(study)
    if study.failed:
        raise Exit(1)


COMMAND = Command(run, 1)

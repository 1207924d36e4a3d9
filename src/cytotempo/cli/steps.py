"""Steps that several commands take."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cytotempo as ct

from ..core.log import logger
from .options import split

_LIKELY_CLASHES = ("samples.csv", "edges.csv", "cells.h5ad")  # results whose names users give to inputs too


def read_for(output: Path, source: Path, **options: Any) -> Any:
    """Read the input of a command that writes `output`, and refuse a bad output before any long work."""
    from ..io.shared import check_output

    check_output(output)
    adata = ct.read(source, **options)
    check_output(output, adata)
    return adata


@contextmanager
def checkpoints_beside(output: Path) -> Iterator[Path]:
    """A folder for the finished steps of a command that writes one file. It goes once the command succeeds."""
    folder = output.parent / f".{output.name}.unfinished"
    try:
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        with suppress(OSError):
            folder.rmdir()  # succeeds only if nothing was kept


def written(output: Path, adata: Any) -> str:
    return f"Wrote {output}: {adata.n_obs:,} cells x {adata.n_vars:,} genes."


def dataset_name(source: Path) -> str:
    """The file's name. The cells of a result folder take the folder's, since all such files are named alike."""
    source = source.resolve()
    if source.name == "cells.h5ad" and source.with_name("run.json").exists():
        return source.parent.name
    return Path(source.name.removesuffix(".gz")).stem


def show_design(adata: Any, **columns: Any) -> Any:
    """Check the named columns and log the design, before any long work."""
    design = ct.tl.design(adata, **columns)
    logger.info(design.for_log())
    return design


@dataclass
class ResultFolder:
    draft: Path
    checkpoints: Path
    spare: Callable[[Iterable[Path]], None]
    results: list[Any] = field(default_factory=list)  # these answer the question
    design: Any = None

    def read(self, source: Path, genes: str | None = None, **options: Any) -> Any:
        """Read the input, and mark the `genes` to show. The files behind a folder or a sheet must not be replaced."""
        from ..access.shown import request_genes

        adata = ct.read(source, **options)
        self.spare(map(Path, adata.uns["load"]["inputs"]))
        request_genes(adata, split(genes))
        return adata


@contextmanager
def result_folder(folder: Path, title: str, *inputs: Path | None) -> Iterator[ResultFolder]:
    """Hold the output folder while the block works, then write its results there and print their summaries."""
    from ..core.folder import output_folder

    with output_folder(folder, [path for path in inputs if path is not None], _LIKELY_CLASHES) as workspace:
        work = ResultFolder(workspace.draft, workspace.checkpoints, workspace.spare)
        yield work
        from ..report.folder import fill

        if work.design is not None:
            work.results[0].supporting += (work.design,)
        faults = [" ".join(concern) for concern in fill(work.draft, work.results, title)]
        pages = [f"Cells and genes: {folder / 'explore.html'}"] * (work.draft / "explore.html").exists()
    pages.append(f"Report: {folder / 'report.html'}")
    print("\n\n".join([*faults, *(result.summary() for result in work.results), "\n".join(pages)]))

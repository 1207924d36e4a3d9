"""Write results to a folder."""

import json
import math
import platform
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from .. import __version__
from ..access.layout import store_colours, stored_colours
from ..core.columns import labels
from ..core.errors import InputError
from ..core.files import separately, write_table
from ..core.folder import FORMAT_VERSION, RECORD, output_folder
from ..core.result import Result, joined_tables
from ..io import write as write_data
from ..io.shared import input_paths
from ..pl.style import for_report, palette
from ._page import begin, chapters_of, render
from .exhibit import plain_exhibit
from .explore import page as explore
from .quality import Concern, concerns

_PACKAGES = ("anndata", "igraph", "matplotlib", "numba", "numpy", "pandas", "scikit-learn", "scipy")


def write(folder: str | PathLike[str], *results: Result, title: str = "") -> None:
    """Write one or more results of different kinds to a folder: their tables, ``run.json`` and one ``report.html``.

    Results that have cells also get ``explore.html``.
    The files appear together. If one cannot be written, the rest are kept and the failure is raised. Other files in the
    folder are left alone.

    Parameters
    ----------
    folder
        Where to write. It is made if need be.
    *results
        Results such as that of `ct.tl.compare`, one of each kind.
    title
        The report's heading. By default, the name of the dataset.
    """
    if others := [type(result).__name__ for result in results if not isinstance(result, Result)]:
        raise InputError(f"A report takes results, such as that of compare, not {others[0]}. Data goes to ct.write.")
    kinds = [part.kind for result in results for part in result.parts()]
    if not kinds or len(set(kinds)) < len(kinds):
        raise InputError("A folder holds one result of each kind. To join several comparisons, use rank.")
    inputs = [path for result in results if result.adata is not None for path in input_paths(result.adata)]
    with output_folder(Path(folder).expanduser(), inputs) as workspace:
        fill(workspace.draft, results, title)


def fill(draft: Path, results: Sequence[Result], title: str) -> list[Concern]:
    """Write the results into a draft, and list in ``run.json`` whatever it then holds. Returns the data's faults."""
    main = {part.kind: part for result in results for part in result.parts()}
    by_kind = {extra.kind: extra for result in (*main.values(), *results) for extra in result.supporting} | main
    versions = {"cytotempo": __version__, "python": platform.python_version()} | {p: version(p) for p in _PACKAGES}
    record = results[0].record
    decisions = [text for result in (*results, *by_kind.values()) for text in result.record.get("decisions", ())]
    decisions = list(dict.fromkeys(decisions))
    adata = next((result.adata for result in results if result.adata is not None), None)
    data = next((data for data in (adata, *(one.source for one in main.values())) if data is not None), None)
    title = title or _dataset(next(iter(main.values())))
    if data is not None:
        _settle_colours(data, [*results, *by_kind.values()])
    faults: list[Concern] = []
    with ExitStack() as stack:
        evidence = None
        with separately(draft / "report.html"):  # its figures are drawn while the other files are written
            faults = concerns(data, by_kind)
            evidence = stack.enter_context(begin(by_kind, list(main), brief=results[0].kind == "run"))
        _write_tables(by_kind.values(), draft)
        if data is not None:
            with separately(draft / "explore.html"):
                _write_texts(_explorer(data, by_kind, list(main), title), draft)
        if adata is not None:
            with separately(draft / "cells.h5ad"):
                write_data(adata, draft / "cells.h5ad")
        if evidence is not None:
            notes: Any = {"decisions": decisions, "left_out": record.get("left_out", ()), "concerns": faults}
            notes["has_explorer"] = (draft / "explore.html").exists()
            with separately(draft / "report.html"):
                _write_texts(render(evidence, by_kind, list(main), title, versions, **notes), draft)
    run = {
        "format_version": FORMAT_VERSION,
        "versions": versions,
        **{key: record.get(key) for key in ("protocol", "seed", "parameters", "input_hash")},
        "decisions": decisions,
        "results": list(main),
        "left_out": record.get("left_out", []),
        "files": sorted(path.name for path in draft.iterdir()),
        **{kind: result.record for kind, result in by_kind.items()},
    }
    (draft / RECORD).write_text(json.dumps(_plain(run), indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    return faults


def _dataset(result: Result) -> str:
    name = result.record.get("parameters", {}).get("dataset", "")
    return "" if name == "data" else name  # that of data which was given none


def _settle_colours(adata: Any, results: list[Result]) -> None:
    """Colour all the data's states, whichever the results show, and keep the colours for later subsets of the data."""
    named = (result.record.get("parameters", {}).get("state") for result in results)
    column = next((name for name in named if name in adata.obs), None)
    if column is None:
        return
    states = labels(adata.obs, column).categories
    with for_report(states):
        colours = {name: mark.colour for name, mark in palette(states).items()} | stored_colours(adata, column)
    store_colours(adata, column, colours)
    for result in results:
        result.colours = {**colours, **result.colours}


def _explorer(adata: Any, results: dict[str, Result], main: list[str], title: str) -> dict[str, str]:
    """The interactive page, if the results have cells on a layout."""
    chapters = sorted(chapters_of(results), key=lambda chapter: chapter.name not in main)
    shown = [chapter for chapter in chapters if chapter.name in main or chapter.exhibit is not None]
    exhibits = {chapter.name: (chapter.exhibit or plain_exhibit)(results[chapter.name]) for chapter in shown}
    page = explore.render(adata, {chapter.name: results[chapter.name] for chapter in chapters}, exhibits, title)
    return {} if page is None else {"explore.html": page}


def _write_tables(results: Collection[Result], draft: Path) -> None:
    for name, table in joined_tables(results).items():
        with separately(draft / name):
            write_table(table, draft / name)
    for result in results:
        _write_texts(result.documents(), draft)


def _write_texts(texts: dict[str, str], draft: Path) -> None:
    for name, text in texts.items():
        with separately(draft / name):
            (draft / name).write_text(text, encoding="utf-8")


def _plain(value: Any) -> Any:
    """Strict JSON has neither NumPy's types nor NaN."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

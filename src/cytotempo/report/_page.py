"""Lay results out as one page: the answer, the evidence, the data, the methods."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import quote

import matplotlib as mpl
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from ..core.errors import NotApplicableError
from ..core.log import Caveat
from ..core.processes import started
from ..core.result import Result
from ..pl.style import for_report
from .blocks import Answer, Bullets, Chapter, Picture, Section, Table, Text
from .quality import Concern
from .references import Citations
from .words import joined, quoted

_SVG: Any = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial"],  # margins fit the first, and the second is narrower
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "cytotempo",  # ids repeat from run to run
    "svg.image_inline": True,
    "savefig.bbox": None,
    "savefig.transparent": False,
}
_RASTER_DPI = 150  # of the clouds of cells inside a vector figure


def chapters_of(results: Mapping[str, Any]) -> list[Chapter]:
    """In the order of the page. A result of a kind that has no chapter shows its summary and its tables."""
    return sorted(map(_chapter, results), key=lambda chapter: chapter.order)


def _chapter(kind: str) -> Chapter:
    module = f"{__package__}.chapters.{kind}"
    return import_module(module).CHAPTER if find_spec(module) else Chapter(kind, 55, _plain_answers, _plain_sections)


def _plain_answers(result: Result) -> list[Answer]:
    return [Answer.from_summary(result.kind.capitalize(), result.summary())]


def _plain_sections(result: Result) -> list[Section]:
    return [Section(result.kind.capitalize(), *(Table(name, table, name) for name, table in result.tables().items()))]


def methods_text(results: Mapping[str, Any], versions: dict[str, str]) -> tuple[str, list[str]]:
    """A paragraph for a manuscript, from the records of what was run, and the papers that its numbers refer to."""
    chapters = chapters_of(results)
    cite = Citations({key: paper for one in chapters for key, paper in one.papers.items()})
    in_order = [one for one in reversed(chapters) if one.upstream] + [one for one in chapters if not one.upstream]
    sentences = dict.fromkeys(text for one in in_order for text in one.methods(results[one.name], cite))
    records = [result.record for result in results.values()]
    libraries = ", ".join(f"{name} {number}" for name, number in versions.items() if name != "cytotempo")
    closing = f"Methods were run as implemented in cytotempo {versions['cytotempo']} ({libraries})"
    if protocols := sorted({record["protocol"] for record in records if "protocol" in record}):
        closing += f", with its {joined(map(quoted, protocols))} settings"
    if seeds := sorted({record["seed"] for record in records if "seed" in record}):
        closing += f", and the random seed{'s' * (len(seeds) > 1)} {joined(seeds)}"
    return " ".join([*sentences, f"{closing}."]), cite.papers


class Evidence(NamedTuple):
    """The page's sections, while their figures are being drawn."""

    chapters: list[Chapter]
    sections: list[Section]
    names: list[str]
    drawing: Iterator[str | None]
    is_abridged: bool


@contextmanager
def begin(results: Mapping[str, Any], main: Sequence[str], *, brief: bool = False) -> Iterator[Evidence]:
    """`main` are the kinds of result that were asked for. A `brief` page has no secondary figures."""
    chapters = sorted(chapters_of(results), key=lambda chapter: chapter.name not in main)
    sections = [part for one in chapters for part in one.sections(results[one.name])]
    pictures = [block for part in sections for block in part.blocks if isinstance(block, Picture)]
    shown, states = [one for one in pictures if not (brief and one.secondary)], _states(results)
    with started([partial(_draw, one, states) for one in shown], "Drawing", "figures") as drawing:
        yield Evidence(chapters, sections, [one.name for one in shown], drawing, len(shown) < len(pictures))


def render(
    evidence: Evidence,
    results: Mapping[str, Any],
    main: Sequence[str],
    title: str,
    versions: dict[str, str],
    *,
    decisions: Sequence[str] = (),
    left_out: Sequence[str] = (),
    concerns: Sequence[Concern] = (),
    has_explorer: bool = False,
) -> dict[str, str]:
    """The page and its figures, by file name. `left_out` says why an analysis is missing."""
    chapters, sections = evidence.chapters, evidence.sections
    paragraph, papers = methods_text(results, versions)
    taken = Bullets(list(decisions), "Every choice that cytotempo made for you", folded=True)
    sections.append(Section("Methods", Text(paragraph), Bullets(papers, "References", numbered=True), taken))
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    answered = [one for one in chapters if one.name in main or one.notable(results[one.name])]
    answers = [answer for one in answered for answer in one.answers(results[one.name])]
    template = templates.get_template("page.html")
    drawn = zip(evidence.names, evidence.drawing, strict=True)
    figures = {name: svg for name, svg in drawn if svg is not None}
    for part in sections:
        part.blocks = [block for block in part.blocks if not isinstance(block, Picture) or block.name in figures]
    page = template.render(
        title=title,
        has_explorer=has_explorer,
        version=versions["cytotempo"],
        answers=answers,
        left_out=left_out,
        concerns=concerns,
        warnings=[text for text in decisions if isinstance(text, Caveat) and text not in left_out],
        brief=evidence.is_abridged,
        as_published=any(result.record.get("protocol") == "paper" for result in results.values()),
        sections=[part for part in sections if part.blocks],
        # Quoted, since base64 would swell the pictures inside them a second time.
        figures={name: (number, quote(svg, safe=" /:=;,+()")) for number, (name, svg) in enumerate(figures.items(), 1)},
        kind=lambda block: type(block).__name__,
    )
    return {f"{name}.svg": svg for name, svg in figures.items()} | {"report.html": page}


def _states(results: Mapping[str, Any]) -> set[str]:
    """Every state that the figures may show."""
    tables = [getattr(result, "cells", None) for result in results.values()]
    columns = [table["state"] for table in tables if isinstance(table, pd.DataFrame) and "state" in table]
    return {str(state) for column in columns for state in pd.Categorical(column).categories}


def _draw(picture: Picture, states: set[str]) -> str | None:
    """The SVG, if there is something to show. It does not depend on which figures were drawn before."""
    with mpl.rc_context(_SVG), for_report(states), suppress(NotApplicableError):
        return _as_svg(picture.plot(picture.result, **picture.options))
    return None


def _as_svg(figure: Figure) -> str:
    svg = io.StringIO()
    with warnings.catch_warnings():
        # The browser draws the text, with whatever font has its letters.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=_RASTER_DPI, metadata={"Date": None})
    return svg.getvalue()

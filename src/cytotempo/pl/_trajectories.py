"""Inferred trajectories, and the genes that predict them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from ..comparison.result import Comparison, TrajectoryView
from ..core.errors import NotApplicableError
from ..timecourse.graph import LIKELY, WEAK
from ..trajectory.edges import edge_list
from ..trajectory.result import TrajectoryResult
from ._choose import first, leaders, task_rows, title
from ._layout import (
    AXIS,
    COLOUR_BAR,
    EDGE,
    Entry,
    as_rows,
    bars,
    colour_bar,
    groups_legend,
    line,
    name_rows,
    panels,
    swatch,
)
from ._plane import DASHED, Nodes, colours_of, draw_cells, fit_in
from .style import BLUE, GREY, INK, ORANGE, PALE, figure_of, palette
from .text import all_fitted, widest

_REFERENCE = "Known lineage"
# Lighter than viridis, on whose dark end arrows would be lost.
_PSEUDOTIME = ListedColormap(0.25 + 0.75 * colormaps["viridis_r"](np.linspace(0, 0.85, 64))).with_extremes(bad=PALE)

Edges = list[tuple[str, str, dict[str, Any]]]


class _Panel(NamedTuple):
    title: str
    edges: Edges
    pseudotime: np.ndarray | None = None  # without one, cells take the colours of their states
    curves: tuple[np.ndarray, ...] = ()


def _inferred(result: Comparison, n_methods: int) -> list[tuple[Any, TrajectoryView]]:
    rows = leaders(task_rows(result, None, "trajectory"))
    found = [(row, result.trajectories.get((row.views, row.method, row.evaluator))) for row in rows]
    return first([(row, view) for row, view in found if view is not None], n_methods)


def _compared(result: Comparison, n_methods: int) -> Figure:
    inferred = _inferred(result, n_methods)
    if not (inferred and result.embeddings):
        raise NotApplicableError("No method of this comparison has a trajectory to show.")
    known, wrong = edge_list(result.lineage), {"colour": ORANGE, "dashed": True}
    shown = [_Panel(_REFERENCE, [(*edge, {}) for edge in known])]
    for row, view in inferred:
        edges = [(*edge, {} if edge in known else wrong) for edge in edge_list(view.edges)]
        shown.append(_Panel(title(row, 3.6, f"score {row.score:z.2f}"), edges, view.pseudotime))
    legend = [line("known transition", INK), line("not known, or reversed", ORANGE, linestyle=DASHED)]
    return _draw(next(iter(result.embeddings.values())), result.cells["state"], shown, legend)


def _alone(result: TrajectoryResult) -> Figure:
    cells, curves = result.cells.iloc[result.embedding.index], tuple(result.curves.values())
    confidence = result.edges["confidence"]
    styles: dict[str, dict[str, Any]] = {
        "": {},
        f"doubtful: confidence under {WEAK}": {"dashed": True},
        "side by side; the data cannot tell more": {"dashed": True, "head": False, "colour": GREY},
    }
    kinds = np.array(list(styles))[(confidence < WEAK).to_numpy(int) + (confidence < LIKELY).to_numpy(int)]
    edges = [(a, b, styles[kind]) for a, b, kind in zip(result.edges["from"], result.edges["to"], kinds, strict=True)]
    shown = [
        _Panel("States", edges),
        _Panel("Pseudotime", [], cells["pseudotime"].to_numpy(), curves),
    ]
    legend = [line("Slingshot's curves", INK)] if curves else []
    for kind, style in styles.items():
        if kind and kind in kinds:
            legend.append(line(kind, style.get("colour", INK), linestyle=DASHED))
    return _draw(result.embedding[["x", "y"]].to_numpy(), cells["state"], shown, legend)


def _draw(layout: np.ndarray, states: pd.Series, shown: list[_Panel], legend: list[Entry]) -> Figure:
    marks = palette(states.cat.categories)
    if any(one.pseudotime is not None and np.isnan(one.pseudotime).any() for one in shown):
        legend = [*legend, swatch("not joined to the root", PALE)]
    height = 3.9 * np.clip(np.ptp(layout[:, 1]) / (np.ptp(layout[:, 0]) or 1), 0.6, 1)
    figure, axes = panels(
        len(shown), 2, height, top=0.45, right=COLOUR_BAR, gap=0.2, legend=groups_legend(marks) + legend
    )
    for panel, one in zip(axes, shown, strict=True):
        places, *curves = fit_in(panel, layout, *one.curves)
        if one.pseudotime is None:
            draw_cells(panel, places, colours_of(states, marks), strength=0.55)
        else:
            draw_cells(panel, places, _PSEUDOTIME(pd.Series(one.pseudotime).rank(pct=True).to_numpy()))
        for curve in curves:
            panel.plot(*curve.T, color=INK)
        if one.edges or one.pseudotime is None:
            Nodes(places, states, marks).draw(panel, one.edges)
        panel.set_title(one.title)
    bar = colour_bar(axes[1], ScalarMappable(cmap=_PSEUDOTIME), "Pseudotime (rank)")
    bar.set_ticks([0, 1], labels=["early", "late"])
    return figure


@figure_of("compare", "trajectory")
def trajectories(result: Comparison | TrajectoryResult, *, n_methods: int = 3) -> Figure:
    """Networks of states over the cells, coloured by the rank of their pseudotime.

    For a comparison: the known lineage beside what the baseline and the best methods infer, all on the baseline's
    layout. For the result of `ct.tl.trajectory`: the states beside the pseudotime, with Slingshot's curves.
    """
    return _compared(result, n_methods) if isinstance(result, Comparison) else _alone(result)


@figure_of("compare", "trajectory")
def drivers(
    result: Comparison | TrajectoryResult, *, n_genes: int = 15, n_methods: int = 3, ax: Axes | None = None
) -> Figure:
    """The genes that best predict a cell's place on the trajectory; for a comparison, beside the known lineage's."""

    def top(table: Any) -> pd.DataFrame:
        return first(table[table["importance"] > 0], n_genes)

    if isinstance(result, Comparison):
        inferred = [(title(row, 1.9), top(view.drivers)) for row, view in _inferred(result, n_methods)]
        known = top(result.reference_drivers)
        shown = [(_REFERENCE, known), *inferred]
        colours = [np.where(table["gene"].isin(known["gene"]), BLUE, GREY) for _, table in shown]
        legend = [swatch(f"among the known lineage's first {len(known)}", BLUE), swatch("not among them", GREY)]
    else:
        shown = [("", top(result.drivers))]
        colours = [np.where(shown[0][1]["correlation"] >= 0, BLUE, ORANGE)]
        legend = [swatch("rises with pseudotime", BLUE), swatch("falls with pseudotime", ORANGE)]
    n_rows = max(len(table) for _, table in shown)
    if not n_rows:
        raise NotApplicableError("No gene predicts the cells' places on this trajectory.")
    names = [all_fitted(table["gene"], 1.25 if len(shown) > 2 else 2.5) for _, table in shown]
    room = max(map(widest, names)) + 2 * EDGE
    margins = {"left": room, "gap": room, "right": 0.4, "top": 0.45 if len(shown) > 1 else EDGE, "bottom": AXIS}
    figure, axes = panels(len(shown), 4, 0.19 * n_rows + 0.1, **margins, most_width=3.5, legend=legend, ax=ax)
    highest = max(table["importance"].max() for _, table in shown if len(table))
    for panel, (name, table), genes, colour in zip(axes, shown, names, colours, strict=True):
        as_rows(panel, n_rows)
        name_rows(panel, genes)
        bars(panel, table["importance"], colour)
        panel.set(xlim=(0, highest), title=name, xlabel="Importance")
    return figure

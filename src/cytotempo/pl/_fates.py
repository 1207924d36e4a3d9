"""Fates on the layout and by state, the genes that lead to them, and what a treatment changes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.figure import Figure

from ..access.layout import MAX_DRAWN_CELLS, cell_layout, store_layout
from ..core.errors import NotApplicableError, not_found
from ..fates.result import LEVEL, Fates
from ..numerics.sampling import random_cells
from ..trajectory.edges import depth_first
from ._choose import first
from ._layout import (
    AXIS,
    COLOUR_BAR,
    EDGE,
    as_rows,
    colour_bar,
    dot,
    groups_legend,
    guide_rows,
    line,
    name_rows,
    panels,
    row_panels,
    size_of,
    swatch,
)
from ._plane import Nodes, colours_of, draw_cells, fit_in
from .style import GREY, INK, ORANGE, PALE, figure_of, palette
from .text import all_fitted, fitted, short_names, widest

_MOST_FATES, _MOST_ROWS, _MOST_TIMES_NAMED = 12, 60, 12
_TITLE = 0.3  # inches
_SHADES = LinearSegmentedColormap.from_list("probability", [PALE, "#56b4e9", "#0b1f66"])
_WAY = "Progress toward the fate"


def _shown(result: Fates, fate: str | None) -> list[str]:
    """The fates that get a panel: the one that is named, or else the largest."""
    if fate is None:
        return list(result.terminal_states.nlargest(_MOST_FATES, "cells").sort_index()["state"])
    if fate not in result.names:
        raise not_found("fate", fate, result.names)
    return [fate]


def _places(result: Fates) -> tuple[np.ndarray, np.ndarray]:
    """The cells to draw, and where. The layout is kept with the result's data, as it takes longer than the fates."""
    store_layout(result.adata, result.record["parameters"]["embedding"], result.record["seed"])
    cells = random_cells(len(result.cells), MAX_DRAWN_CELLS)
    return cells, cell_layout(result.adata).xy[cells]


@figure_of("fates")
def fates(result: Fates) -> Figure:
    """The cells' states, beside their likeliest fates. The less committed a cell is, the paler it is drawn."""
    drawn, places = _places(result)
    cells, marks = result.cells.iloc[drawn], palette(result.cells["state"].cat.categories)
    figure, axes = panels(2, 2, 3.8, top=_TITLE, legend=groups_legend(marks))
    # Where two fates are all but tied, noise decides which is ahead, and would paint patches of both.
    ranked = np.sort(np.pad(result.probabilities.iloc[drawn].to_numpy(), ((0, 0), (1, 0))), axis=1)
    strength = np.nan_to_num(np.minimum(cells["commitment"].to_numpy(), ranked[:, -1] - ranked[:, -2]))[:, None]
    faded = strength * colours_of(cells["fate"], marks) + (1 - strength) * np.array(to_rgba(PALE))
    shown = {"State": colours_of(cells["state"], marks), "Likeliest fate": faded}
    for panel, (title, colours) in zip(axes, shown.items(), strict=True):
        draw_cells(panel, fit_in(panel, places)[0], colours)
        panel.set_title(title)
    if any(mark.letter for mark in marks.values()):
        Nodes(fit_in(axes[0], places)[0], cells["state"], marks, apart=-0.03).draw_letters(axes[0])
    return figure


@figure_of("fates")
def fate_probabilities(result: Fates, *, fate: str | None = None, ax: Axes | None = None) -> Figure:
    """The probability of one fate, or of the 12 largest, on the layout. Cells that can reach none are left out."""
    drawn, places = _places(result)
    names, known = _shown(result, fate), result.cells["fate"].notna().to_numpy()[drawn]
    figure, axes = panels(len(names), 4, top=_TITLE, right=COLOUR_BAR, gap=0.1, most_width=3.2, ax=ax)
    for panel, name in zip(axes, names, strict=True):
        values = result.probabilities[f"p_{name}"].to_numpy()[drawn]
        draw_cells(panel, fit_in(panel, places)[0][known], _SHADES(values[known]))
        panel.set_title(short_names(names, size_of(panel)[0] - 0.1, 9)[name])
    colour_bar(axes[min(len(axes), 4) - 1], ScalarMappable(Normalize(0, 1), _SHADES), "Probability")
    return figure


@figure_of("fates")
def fate_shares(result: Fates, *, ax: Axes | None = None) -> Figure:
    """How each state's cells are divided between the fates, for the 60 largest states, each below its parent."""
    states = result.states.set_index("state")
    kept = states.nlargest(_MOST_ROWS, "cells").index
    steps = [(parent, state) for state, parent in states["parent"].items() if parent]
    states = states.loc[[name for name in depth_first(list(states.index)[::-1], steps) if name in kept]]
    marks = palette(result.states["state"])
    legend = [swatch(name, marks[name].colour) for name in result.names]
    figure, (axes,) = row_panels(all_fitted(states.index), 1, legend=legend, ax=ax)
    shares = states[[f"p_{name}" for name in result.names]].fillna(0).to_numpy()
    for name, widths, ends in zip(result.names, shares.T, shares.cumsum(axis=1).T, strict=True):
        axes.hlines(range(len(states)), ends - widths, ends, marks[name].colour, linewidth=11)
    for row in np.flatnonzero(~shares.any(axis=1)):
        axes.text(0.01, float(row), "no fate can be reached", va="center_baseline", color=GREY)
    axes.set(xlim=(0, 1), xlabel="Mean probability of each fate")
    return figure


@figure_of("fates")
def fate_ancestors(result: Fates, *, fate: str | None = None, ax: Axes | None = None) -> Figure:
    """At each time, the states of the cells that are bound for one fate, or for each of the 12 largest."""
    if "time" not in result.cells:
        raise NotApplicableError("Ancestors at each time need collection times. Name their column with --time.")
    tables = {name: result.ancestors(name) for name in _shown(result, fate)}
    marks, times = palette(result.states["state"]), result.cells["time"].cat.categories
    seen = pd.concat(tables.values()).query("share >= 0.02")["state"].unique()
    legend = [swatch(name, mark.colour) for name, mark in marks.items() if name in seen]
    step = -(-len(times) // _MOST_TIMES_NAMED)
    names = all_fitted(
        (f"time {time}" if str(time).replace(".", "").isdigit() else time for time in times[::step]), 1.0
    )
    room = widest(names) + 0.25
    margins: Any = {"left": room + EDGE, "right": 0.25, "top": _TITLE, "bottom": AXIS, "gap": room + 0.1}
    figure, axes = panels(len(tables), 4, max(0.2 * len(names), 0.8), **margins, most_width=4, legend=legend, ax=ax)
    for panel, (name, table) in zip(axes, tables.items(), strict=True):
        starts = table.groupby("time", observed=True)["share"].cumsum() - table["share"]
        colours = [marks[state].colour for state in table["state"]]
        panel.barh(table["time"].cat.codes, table["share"], left=starts, color=colours)
        as_rows(panel, len(times))
        name_rows(panel, names, range(0, len(times), step))
        panel.set(xlim=(0, 1), title=fitted(name, size_of(panel)[0], 9), xlabel="Share of its ancestors")
    return figure


def _curves(result: Fates, fate: str | None, n_genes: int) -> dict[str, pd.DataFrame]:
    """For each fate that has leading genes, the trends of the first of them."""
    found = {}
    for name in _shown(result, fate):
        own = result.trends[result.trends["fate"] == name]
        own = own[own["gene"].isin(first(own["gene"].unique(), n_genes))]
        if len(own):
            found[name] = own
    if not found:
        raise NotApplicableError("No gene is shown to lead toward one fate rather than another.")
    return found


@figure_of("fates")
def fate_heatmap(result: Fates, *, fate: str | None = None, n_genes: int = 20, ax: Axes | None = None) -> Figure:
    """Each fate's leading genes along the way, in their order of onset. Each gene is scaled to its own range."""
    curves, layer = _curves(result, fate, n_genes), result.trends.columns[3]
    room = widest(all_fitted(pd.concat(curves.values())["gene"].unique(), 1.2), 7) + 0.35
    n_rows = max(table["gene"].nunique() for table in curves.values())
    margins: Any = {
        "left": room + EDGE,
        "right": COLOUR_BAR,
        "top": _TITLE,
        "bottom": AXIS,
        "gap": room,
        "most_width": 4,
    }
    figure, axes = panels(len(curves), 3 if len(curves) != 4 else 2, max(0.125 * n_rows, 0.8), **margins, ax=ax)
    for panel, (name, table) in zip(axes, curves.items(), strict=True):
        onsets = result.genes[result.genes["fate"] == name].groupby("gene")["onset"].first().fillna(0)
        values = table.pivot_table(layer, "gene", "progress")
        values = values.loc[onsets[values.index].sort_values(kind="stable").index]
        low, high = values.min(axis=1), values.max(axis=1)
        scaled = values.sub(low, axis=0).div((high - low).clip(lower=1e-12), axis=0)
        extent = (0, 1, len(values) - 0.5, -0.5)
        image = panel.imshow(scaled, "viridis", aspect="auto", interpolation="nearest", extent=extent, vmin=0, vmax=1)
        panel.yaxis.set_visible(False)
        name_rows(panel, all_fitted(values.index, 1.2), size=7)
        panel.set(title=short_names(curves, size_of(panel)[0] + 0.3, 9)[name], xlabel=_WAY)
    colour_bar(axes[min(len(axes), 3 if len(curves) != 4 else 2) - 1], image, "Scaled expression")
    return figure


@figure_of("fates")
def fate_trends(result: Fates, *, fate: str | None = None, n_genes: int = 4, ax: Axes | None = None) -> Figure:
    """The curves of each fate's leading genes, spliced and unspliced, each as a share of its peak."""
    curves, marks = _curves(result, fate, n_genes), palette(result.states["state"])
    styles = dict(zip(result.trends.columns[3:], ("-", "--"), strict=False))
    legend = [line(layer, INK, linestyle=style) for layer, style in styles.items()] if len(styles) > 1 else []
    genes = [(name, gene, curve) for name, table in curves.items() for gene, curve in table.groupby("gene", sort=False)]
    figure, axes = panels(
        len(genes), 4, 1.2, left=AXIS + EDGE, right=0.25, top=_TITLE, bottom=AXIS, gap=0.5, legend=legend, ax=ax
    )
    for place, (panel, (name, gene, curve)) in enumerate(zip(axes, genes, strict=True)):
        for layer, style in styles.items():
            peak = max(curve[layer].abs().max(), 1e-12)
            panel.plot(curve["progress"], curve[layer] / peak, style, color=marks[name].colour)
        room = size_of(panel)[0]
        way = f"Progress to {short_names(curves, room - 0.45, 9)[name]}"
        panel.set(xlim=(0, 1), title=fitted(gene, room + 0.3, 9), xlabel=way)
        panel.set_ylim(min(panel.get_ylim()[0], 0), 1.05)
        panel.set_ylabel("Share of peak" if place % 4 == 0 else "")
    return figure


@figure_of("fates")
def fate_shifts(result: Fates) -> Figure:
    """What the treatment does to each fate and to the progress toward it, with 95% intervals across donors."""
    if result.shifts is None or result.shifts["effect"].isna().all():
        raise NotApplicableError("No treatment was tested. Give a --label whose groups have enough cells.")
    smallest = result.shifts.dropna(subset="effect").groupby(["contrast", "fate"], sort=False)["p"].min().fillna(1)
    rows = smallest.index[smallest.rank(method="first") <= _MOST_ROWS]
    fates, contrasts = (
        all_fitted(rows.get_level_values(key), room) for key, room in (("fate", 1.4), ("contrast", 2.2))
    )
    names = [f"{fate}, {contrast}" for fate, contrast in zip(fates, contrasts, strict=True)]
    tests = result.shifts["test"].unique()
    legend = [dot(f"false discovery rate up to {LEVEL:g}", ORANGE), dot("no change shown", GREY)]
    figure, axes = row_panels(names, len(tests), legend=legend)
    labels = {"fate": "Change in the log odds of the fate", "progress": "Change in progress"}
    for panel, test in zip(axes, tests, strict=True):
        own = result.shifts[result.shifts["test"] == test].set_index(["contrast", "fate"]).loc[rows]
        colours = [ORANGE if fdr <= LEVEL else GREY for fdr in own["fdr"]]
        guide_rows(panel, range(len(own)))
        panel.axvline(0, color=INK, linewidth=0.8)
        panel.hlines(range(len(own)), own["low"].fillna(own["effect"]), own["high"].fillna(own["effect"]), colours)
        panel.scatter(own["effect"], range(len(own)), 18, colours, zorder=3)
        panel.set_xlabel(labels[test])
    return figure

"""The state graph of a time course."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ..core.errors import not_found
from ..timecourse.graph import EARLY, LIKELY, POSSIBLE, WEAK, StateGraph
from ..trajectory.edges import depth_first, edge_list
from ._layout import (
    COLOUR_BAR,
    EDGE,
    WIDTH,
    ColumnNames,
    Entry,
    colour_bar,
    dot,
    groups_legend,
    guide_rows,
    line,
    name_rows,
    panels,
    size_of,
)
from ._plane import DASHED, Arrow, Labels, Nodes, bowed, colours_of, curve, draw_arrows, draw_cells, fit_in
from .style import GREY, INK, Mark, figure_of, palette
from .text import all_fitted, fitted, widest

_LEAST_PITCH, _PITCH_FOR_NUMBERS = 0.22, 0.5  # inches between times
_MOST_SIBLINGS = 3
_POSSIBLE = "#aaaaaa"
_NUMBER_COLUMN = 0.7
_INCREMENT = ListedColormap(colormaps["bone_r"](np.linspace(0.08, 0.9, 256))).with_extremes(bad="white")


def _of_arm(graph: StateGraph, arm: str | None) -> tuple[str, StateGraph]:
    if arm is None:
        return next(iter(graph.by_arm.items()), ("", graph))
    if arm not in graph.by_arm:
        raise not_found("arm", arm, graph.by_arm)
    return arm, graph.by_arm[arm]


def _style(graph: StateGraph, edge: Any) -> dict[str, Any]:
    trust = edge[graph.measure]
    if np.isnan(trust):
        return {}
    is_possible = graph.measure == "confidence" and trust < LIKELY
    return {"width": 0.6 + 0.8 * trust, "dashed": trust < WEAK, "colour": _POSSIBLE if is_possible else INK}


def _legend(graph: StateGraph) -> list[Entry]:
    entries = []
    if (graph.edges[graph.measure] < WEAK).any():
        entries.append(line(f"doubtful: {graph.measure} under {WEAK}", INK, linestyle=DASHED, linewidth=1))
    if len(graph.possible):
        entries.append(line(f"possible: {POSSIBLE} to {LIKELY}", _POSSIBLE, linestyle=DASHED, linewidth=1))
    return entries


def _possible_links(graph: StateGraph) -> list[dict[str, Any]]:
    """Each enters its child where that arises, from the parent's last node before then, or else its first."""
    if graph.possible.empty:
        return []
    times = graph.nodes.groupby("state")["time"].agg(list)
    arises = graph.nodes[graph.nodes["note"] != EARLY].groupby("state")["time"].first()
    links = []
    for edge in graph.possible.to_dict("records"):
        to_time = arises.get(edge["to"], times[edge["to"]][0])
        if to_time == graph.times[0]:  # it is there from the start, and would be fed from then on
            to_time = times[edge["to"]][:2][-1]
        earlier = [time for time in times[edge["from"]] if graph.times.index(time) < graph.times.index(to_time)]
        links.append({**edge, "from_time": earlier[-1] if earlier else times[edge["from"]][0], "to_time": to_time})
    return links


def in_lineage_order(graph: StateGraph) -> list[str]:
    """States depth first from the roots, so that a child's row lies near its parent's."""
    # The latest sibling goes first: an early child's long arrow then passes above nothing that exists yet.
    return depth_first(list(graph.nodes["state"].unique()), edge_list(graph.edges))


class _Grid:
    """Where the nodes of a state graph go, in inches: a column for each time, and mostly a row for each state.

    Given the user's `ax`, the grid fills it. Otherwise the grid sets the size of the figure.
    """

    def __init__(self, graph: StateGraph, ax: Axes | None) -> None:
        nodes, states, n_times = graph.nodes, in_lineage_order(graph), len(graph.times)
        column, row = pd.Index(graph.times).get_indexer(nodes["time"]), pd.Index(states).get_indexer(nodes["state"])
        # Clusters exist at one time only, so a row for each would leave the figure nearly empty.
        in_rows = nodes["state"].duplicated().any() or len(states) <= 12
        if not in_rows:
            by_time = pd.Series(row).groupby(column)
            row = (by_time.rank() - 1 + (by_time.size().max() - by_time.transform("size")) / 2).to_numpy()
        row_height = np.clip(5 / len(states), 0.27, 0.55) if in_rows else 0.55
        if ax is not None:
            row_height = size_of(ax)[1] / (row.max() + 1)
        self.height = row_height * (row.max() + 1) + 0.1
        levels = self.height - (np.arange(len(states)) + 0.5) * row_height
        self.levels = dict(zip(states, levels, strict=True)) if in_rows else {}

        self.names = all_fitted(self.levels)
        slanted = n_times * widest(graph.times) > WIDTH / 2
        self.left = max(widest(self.names) + 2 * EDGE, slanted * ColumnNames(graph.times, _LEAST_PITCH).overhang)
        room = WIDTH - self.left - COLOUR_BAR if ax is None else size_of(ax)[0]
        # Where arrows lie too close for numbers, those stand beside the rows that they lead to.
        bundled = in_rows and graph.edges.groupby(["from_time", "from"]).size().max() > _MOST_SIBLINGS
        self.crowded = bundled or room / n_times < _PITCH_FOR_NUMBERS
        self.lists_numbers = self.crowded and in_rows and graph.edges[graph.measure].notna().any()
        self.pitch = max((room - _NUMBER_COLUMN * self.lists_numbers) / n_times, _LEAST_PITCH)
        if ax is None:
            self.pitch = min(self.pitch, 1.5)
        self.width = self.pitch * n_times + _NUMBER_COLUMN * self.lists_numbers

        self.centres = np.column_stack([(column + 0.5) * self.pitch, self.height - (row + 0.5) * row_height])
        self.largest_radius = min(0.3 * self.pitch, (0.36 if in_rows else 0.25) * min(row_height, 0.55))
        self._most_cells = nodes["cells"].max()

    def radii(self, cells: Any) -> np.ndarray:
        return np.maximum(self.largest_radius * np.sqrt(np.asarray(cells) / self._most_cells), 0.02)

    def size_legend(self) -> list[Entry]:
        sizes = sorted({max(1, int(float(f"{self._most_cells * share:.1g}"))) for share in (0.05, 0.2, 0.5)})
        return [
            dot(f"{size:,} cell{'s' * (size > 1)}", GREY, markersize=144 * radius, markerfacecolor="none")
            for size, radius in zip(sizes, self.radii(sizes), strict=True)
        ]


@figure_of("timecourse")
def state_graph(graph: StateGraph, *, arm: str | None = None, ax: Axes | None = None) -> Figure:
    """The (time, state) nodes on a time axis. Area shows cells; for ``idti``, shade is the increment of diversity.

    Circles and lines have the state's colour. Arrows lead to new states, with their confidence or else their support.
    Doubtful ones are dashed, and pale ones are rivals or other edges that are possible but less likely than not."""
    arm, graph = _of_arm(graph, arm)
    grid, marks = _Grid(graph, ax), palette(graph.states)
    below = ColumnNames(graph.times, grid.pitch)
    room: Any = {
        "left": grid.left,
        "right": COLOUR_BAR,
        "top": 0.3 if arm else 0.2,
        "bottom": below.height + 0.25 + grid.largest_radius,
    }
    room |= {"most_width": grid.width, "total_width": max(WIDTH, grid.left + grid.width + COLOUR_BAR)}
    figure, (axes,) = panels(1, 1, grid.height, **room, legend=grid.size_legend() + _legend(graph), ax=ax)
    axes.set(xlim=(0, grid.width), ylim=(0, grid.height), title=fitted(arm, 4))
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
    below.draw(axes, (np.arange(len(graph.times)) + 0.5) * grid.pitch, "Time point")
    guide_rows(axes, list(grid.levels.values()))
    name_rows(axes, grid.names, grid.levels.values())

    radii = _draw_nodes(axes, graph, grid, marks)
    arrows, numbers = _draw_links(axes, graph, grid.centres, radii, marks)
    labels = Labels(axes, grid.centres, radii, arrows)
    if not grid.levels:
        for node, centre, radius in zip(graph.nodes.itertuples(), grid.centres, radii, strict=True):
            name = node.state.removeprefix(f"{node.time}:")  # the axis gives a cluster's time
            labels.write(fitted(name, grid.pitch - 0.05, 7), centre - [[0, radius + 0.07]], 7)
    if grid.lists_numbers:
        _list_numbers(axes, graph, grid.levels)
    elif not grid.crowded:
        _write_numbers(labels, arrows, numbers)
    return figure


def _draw_nodes(axes: Axes, graph: StateGraph, grid: _Grid, marks: dict[str, Mark]) -> np.ndarray:
    """Returns their radii, with the rings."""
    nodes, shaded = graph.nodes, graph.method == "idti"  # no other method uses the increment
    increments, radii, (x, y) = nodes["increment"].to_numpy(float), grid.radii(nodes["cells"]), grid.centres.T
    scale = ScalarMappable(Normalize(0, np.nan_to_num(increments).max() or 1), _INCREMENT)
    rings, ring_widths = [marks[state].colour for state in nodes["state"]], np.clip(25 * radii, 1, 2.2)
    fills = scale.to_rgba(increments) if shaded else rings
    axes.scatter(x, y, (144 * radii) ** 2, fills, edgecolors=rings, linewidths=ring_widths, zorder=4)
    if shaded and not np.isnan(increments).all():
        bar = colour_bar(axes, scale, "Increment" if grid.height < 1.4 else "Increment of diversity")
        if np.nanmax(increments) >= 1e4:  # it grows with the cells
            bar.formatter = EngFormatter(sep="")
    return radii + ring_widths / 144


def _draw_links(
    axes: Axes, graph: StateGraph, centres: np.ndarray, radii: np.ndarray, marks: dict[str, Mark]
) -> tuple[list[Arrow], list[float]]:
    """Returns the arrows and their numbers."""
    number = {key: place for place, key in enumerate(zip(graph.nodes["time"], graph.nodes["state"], strict=True))}
    lasting, colours, arrows, numbers = [], [], [], []
    for link in [*_possible_links(graph), *graph.links.to_dict("records")]:
        ends = [number[link["from_time"], link["from"]], number[link["to_time"], link["to"]]]
        start, end = centres[ends]
        if link["from"] == link["to"]:
            lasting.append([start, end])
            colours.append(marks[link["to"]].colour)
            continue
        if start[0] == end[0]:  # a straight arrow would run through the nodes between its ends
            path = bowed(start, end, min(0.4, 0.25 / abs(end[1] - start[1])), radii[ends])
        else:  # crosses the rows between two times, where there are no nodes
            middle = (start[0] + end[0]) / 2
            path = curve(start, (middle, start[1]), (middle, end[1]), end, radii[ends])
        arrows.append(Arrow(path, **_style(graph, link)))
        numbers.append(link[graph.measure])
    axes.add_collection(LineCollection(lasting, colors=colours, linewidths=2.5))
    draw_arrows(axes, arrows)
    return arrows, numbers


def _write_numbers(labels: Labels, arrows: list[Arrow], numbers: list[float]) -> None:
    for place in np.argsort(numbers):  # where there is no room for all, the weakest are written
        if not np.isnan(numbers[place]):
            path = arrows[place].path
            body = path[: 3 * len(path) // 4]
            clear_of_head = body[np.linalg.norm(body - path[-1], axis=1) > 0.2]
            labels.write(f"{numbers[place]:.2f}", clear_of_head[::-1], 7, avoid_arrows=False)


def _list_numbers(axes: Axes, graph: StateGraph, levels: dict[str, float]) -> None:
    """A state with several parents gets the range."""
    right, top = axes.get_xlim()[1], axes.get_ylim()[1]
    axes.text(right, top, graph.measure.capitalize(), ha="right", size=7, color=GREY)
    for state, numbers in graph.edges.dropna(subset=graph.measure).groupby("to")[graph.measure]:
        text = "-".join(dict.fromkeys(f"{value:.2f}" for value in (numbers.min(), numbers.max())))
        axes.text(right, levels[state], text, ha="right", va="center_baseline", size=7, backgroundcolor="white")


@figure_of("timecourse")
def state_embedding(graph: StateGraph, *, arm: str | None = None, ax: Axes | None = None) -> Figure:
    """The cells in two dimensions, coloured by state, with an arrow for each edge. Doubtful edges are dashed."""
    arm, graph = _of_arm(graph, arm)
    marks, layout = palette(graph.states), graph.cells[["x", "y"]].to_numpy(float)
    height = 6.5 if len(marks) > 20 else 4.8
    figure, (axes,) = panels(1, 1, height, top=0.3, legend=groups_legend(marks) + _legend(graph), ax=ax)
    (places,) = fit_in(axes, layout)
    draw_cells(axes, places, colours_of(graph.cells["state"], marks), strength=0.65)
    drawn = [*graph.possible.to_dict("records"), *graph.edges.to_dict("records")]
    edges = [(edge["from"], edge["to"], _style(graph, edge)) for edge in drawn]
    Nodes(places, graph.cells["state"], marks).draw(axes, edges)
    axes.set_title(f"{graph.axes}, {fitted(arm, 4)}" if arm else graph.axes, color=GREY)
    return figure

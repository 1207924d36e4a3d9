"""Velocity on the layout, and in single genes."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_hex, to_rgba
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from ..core.errors import NotApplicableError
from ..tl import VelocityTrust
from ..velocity.confidence import CONFIDENT
from ._choose import first
from ._layout import (
    AXIS,
    COLOUR_BAR,
    EDGE,
    as_rows,
    colour_bar,
    groups_legend,
    line,
    name_rows,
    panels,
    size_of,
    swatch,
)
from ._plane import Nodes, colours_of, draw_cells, fit_in
from ._streams import draw_streams, streamlines
from .style import BLUE, GREY, INK, ORANGE, PALE, Mark, figure_of, palette
from .text import all_fitted, fitted, short_names

_GRID = 70  # squares along a panel
_BLUR = 1.5  # squares
_LEAST_SHARE = 0.2  # of the cells near a stream are confident
_STRENGTH = 0.6  # of the cells' colours, so that the streams show on dark ones
_MOST_PORTRAITS, _MOST_STATES = 24, 16


def _cells(result: VelocityTrust) -> pd.DataFrame:
    if result.cells.empty:
        raise NotApplicableError("This result has no cells to draw.")
    return result.cells


@figure_of("velocity")
def velocity_streams(result: VelocityTrust, *, ax: Axes | None = None) -> Figure:
    """The flow of the confident cells on the layout. It fades where fewer are confident, and ends where none is."""
    cells = _cells(result)
    marks = palette(cells["state"].cat.categories)
    legend = groups_legend({name: mark if mark.letter else _paler(mark) for name, mark in marks.items()})
    figure, (axes,) = panels(1, 1, _height(cells), most_width=6.5, legend=legend, ax=ax)
    (places,) = fit_in(axes, cells[["x", "y"]].to_numpy(float))
    draw_cells(axes, places, colours_of(cells["state"], marks), strength=_STRENGTH)
    size = size_of(axes)
    sure = ~(cells["confidence"] < CONFIDENT).to_numpy()  # another tool's velocity may have no confidence at all
    edges = [np.linspace(0, side, max(int(_GRID * side / size.max()), 2) + 1) for side in size]

    def nearby(values: np.ndarray, blur: float = _BLUR) -> np.ndarray:
        sums = np.histogram2d(places[:, 0], places[:, 1], bins=edges, weights=values)[0]
        return gaussian_filter(sums.T, blur, mode="constant")

    everyone, confident = nearby(np.ones(len(cells))), nearby(sure.astype(float))
    share = confident / np.maximum(everyone, 1e-12)
    # A stream needs a few cells, and more where the data has many: the blur would carry it past the cloud's edge.
    shown = (share >= _LEAST_SHARE) & (confident >= 0.2 * max(0.4, np.median(everyone[everyone > 0.08])))
    # Just outside a cloud, a narrow blur finds fewer cells than a wide one.
    shown &= nearby(np.ones(len(cells)), _BLUR / 2) >= 0.5 * everyone
    dx, dy = (nearby(cells[name].to_numpy(float) * sure) for name in ("dx", "dy"))
    lines = streamlines(dx + 1j * dy, shown)
    if lines:
        draw_streams(axes, lines, share)
    else:
        axes.text(0.5, 1, "No region has a confident direction.", ha="center", va="top", transform=axes.transAxes)
    if any(mark.letter for mark in marks.values()):
        Nodes(places, cells["state"], marks, apart=-0.03).draw_letters(axes)
    axes.set(xlim=(0, size[0]), ylim=(0, size[1]))
    return figure


def _paler(mark: Mark) -> Mark:
    return mark._replace(colour=to_hex(tuple(1 - _STRENGTH * (1 - np.array(to_rgba(mark.colour))))))


def _height(cells: pd.DataFrame) -> float:
    width, height = np.ptp(cells[["x", "y"]].to_numpy(float), axis=0)
    return float(np.clip(6.5 * height / max(width, 1e-9), 2.5, 6))


@figure_of("velocity")
def velocity_confidence(result: VelocityTrust, *, ax: Axes | None = None) -> Figure:
    """Each cell's confidence in its direction, on the layout."""
    cells = _cells(result)
    if cells["confidence"].isna().all():
        raise NotApplicableError("A confidence needs spliced and unspliced counts, and the data has none.")
    figure, (axes,) = panels(1, 1, 0.7 * _height(cells), right=COLOUR_BAR, most_width=4.6, ax=ax)
    (places,) = fit_in(axes, cells[["x", "y"]].to_numpy(float))
    stops = [(0, PALE), (0.5, PALE), (CONFIDENT - 1e-3, "#9fc8e4"), (CONFIDENT, BLUE), (1, BLUE)]
    scale = ScalarMappable(Normalize(0, 1), LinearSegmentedColormap.from_list("confidence", stops))
    draw_cells(axes, places, scale.to_rgba(cells["confidence"].to_numpy()))
    colour_bar(axes, scale, "Confidence")
    return figure


@figure_of("velocity")
def velocity_portraits(result: VelocityTrust, *, n_genes: int = _MOST_PORTRAITS, ax: Axes | None = None) -> Figure:
    """Unspliced against spliced counts, for the genes that were named and then those that carry the signal.

    Cells above the steady-state line are switching the gene on, and cells below it are switching it off.
    """
    if result.portraits.empty:
        raise NotApplicableError("Phase portraits need spliced and unspliced counts, and a gene to show.")
    genes = first(list(result.portraits.groupby("gene", sort=False)), n_genes)
    marks = palette(result.portraits["state"].cat.categories)
    legend = groups_legend(marks) + [line("steady state", GREY, linestyle="--")] * int(
        result.portraits["gamma"].notna().any()
    )
    margins = {"left": AXIS + EDGE, "bottom": AXIS, "top": 0.3, "gap": 0.7}
    figure, axes = panels(
        len(genes), 3 if len(genes) in (5, 6, 9) else 4, 1.7, most_width=2.3, legend=legend, ax=ax, **margins
    )
    for panel, (gene, cells) in zip(axes, genes, strict=True):
        draw_cells(panel, cells[["spliced", "unspliced"]].to_numpy(float), colours_of(cells["state"], marks))
        if cells["gamma"].notna().all():
            panel.axline((0, 0), slope=cells["gamma"].iloc[0], color=GREY, linestyle="--", linewidth=1)
        unfitted = " (no velocity)" * bool(cells["velocity"].isna().all())
        panel.set(title=fitted(gene, 1.6 - 0.7 * bool(unfitted)) + unfitted, xlabel="Spliced", ylabel="Unspliced")
    return figure


@figure_of("velocity")
def velocity_genes(result: VelocityTrust, *, n_genes: int = 5, ax: Axes | None = None) -> Figure:
    """The genes that are being switched on and off fastest, in each state that has a confident direction."""
    if result.switching.empty:
        raise NotApplicableError("No state has a confident direction, so no gene is known to be switching.")
    states = list(result.switching.groupby("state", sort=False))[:_MOST_STATES]
    first(states, n_genes)  # refuses a number under one
    shown = [genes.groupby("change").head(n_genes).sort_values("rate", ascending=False) for _, genes in states]
    n_rows = max(map(len, shown))
    legend = [swatch("switching on", ORANGE), swatch("switching off", BLUE)]
    margins = {"left": 1.05, "bottom": AXIS, "top": 0.3, "gap": 1.1}
    figure, axes = panels(len(states), 4, 0.16 * (n_rows + 0.3), most_width=2, legend=legend, ax=ax, **margins)
    titles = short_names((state for state, _ in states), size_of(axes[0])[0] + 0.2, 9)
    reach = 1.05 * max(genes["rate"].abs().max() for genes in shown)
    tick = float(f"{0.65 * reach:.1g}")
    for panel, (state, _), genes in zip(axes, states, shown, strict=True):
        as_rows(panel, n_rows)
        name_rows(panel, all_fitted(genes["gene"], 0.9))
        colours = [ORANGE if rate > 0 else BLUE for rate in genes["rate"]]
        panel.hlines(range(len(genes)), 0, genes["rate"], colours, linewidth=7)
        panel.axvline(0, color=INK, linewidth=0.8)
        panel.set(title=titles[str(state)], xlabel="Rate of change", xlim=(-reach, reach), xticks=[-tick, 0, tick])
    return figure

"""What a treatment changes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from ..access.layout import MAX_DRAWN_CELLS
from ..core.errors import NotApplicableError, not_found
from ..numerics.sampling import random_cells
from ..response.genes import CALLS
from ..response.result import Response, changed_genes, gene_labels
from ._layout import (
    AXIS,
    COLOUR_BAR,
    EDGE,
    WIDTH,
    ColumnNames,
    colour_bar,
    dot,
    guide_rows,
    name_rows,
    panels,
    row_panels,
    size_of,
)
from ._plane import Labels, draw_cells, fit_in
from .style import BLUE, GREY, INK, ORANGE, PALE, figure_of, ink_on, palette
from .text import all_fitted, fitted, short_names, widest

_MOST_STATES = 40
_MOST_PANELS = 12
_CALL_COLOURS = dict(zip(CALLS, (BLUE, ORANGE, "#009e73", GREY), strict=True))


def _rows(result: Response, table: pd.DataFrame, contrast: str | None, what: str) -> tuple[str, pd.DataFrame]:
    """The rows of one contrast, by default the first."""
    name = result.contrasts[0] if contrast is None else contrast
    if name not in result.contrasts:
        raise not_found("contrast", name, result.contrasts)
    rows = table[table["contrast"] == name] if len(table) else table
    if rows.empty:
        raise NotApplicableError(f"This result has no {what} for {name}.")
    return name, rows


@figure_of("response")
def response_states(result: Response, *, contrast: str | None = None, ax: Axes | None = None) -> Figure:
    """How far each state's expression moves, with a 95% interval. A filled dot is a shift that is shown."""
    name, rows = _rows(result, result.states, contrast, "distances")
    rows = rows.dropna(subset="distance").head(_MOST_STATES)
    if len(rows) < 2:
        raise NotApplicableError("A ranking needs two states that have cells in both groups.")
    marks, places = palette(result.states["state"]), np.arange(len(rows))
    colours = [marks[state].colour for state in rows["state"]]
    figure, (axes,) = row_panels(all_fitted(rows["state"]), 1, top=0.3, ax=ax)
    guide_rows(axes, places)
    axes.hlines(places, rows["distance_low"], rows["distance_high"], colours, linewidth=1.6)
    fills = np.where(rows["fdr"] < result.threshold, colours, "white")
    axes.scatter(rows["distance"], places, 36, fills, edgecolors=colours, zorder=3, clip_on=False)
    where = "over all genes" if result.record["distance_of"] == "counts" else "in the embedding"
    axes.set(xlim=(0, None), xlabel=f"Size of the response (distance {where})", title=fitted(name, size_of(axes)[0], 9))
    return figure


@figure_of("response")
def response_overview(result: Response, *, ax: Axes | None = None) -> Figure:
    """The number of genes that change in each state, at each time and for each treatment."""
    genes, keys = result.genes, ["state", "contrast"]
    if len(result.contrasts) < 2 or genes.empty or genes["fdr"].isna().all():
        raise NotApplicableError("An overview needs tested genes, and several times or treatments.")
    tested = genes[genes["fdr"].notna()].groupby(keys, observed=True).size()
    changed = changed_genes(genes, result.threshold).groupby(keys, observed=True).size()
    table = changed.reindex(tested.index, fill_value=0).unstack().astype(float).rename(index=str, columns=str)
    table = table.loc[table.max(axis=1).nlargest(_MOST_STATES).index].reindex(columns=result.contrasts[:_MOST_STATES])
    table = table.iloc[np.argsort(table.notna().to_numpy().argmax(axis=1), kind="stable")]  # as they appear in time
    about = [result.record["contrasts"][name] for name in table]
    varying = [key for key in ("level", "time") if len({one[key] for one in about}) > 1]
    names, (n_rows, n_columns) = all_fitted(table.index, 2.6), table.shape
    pitch = min(0.8, (WIDTH - widest(names) - 2 * EDGE - COLOUR_BAR) / n_columns)
    below = ColumnNames([", ".join(str(one[key]) for key in varying) for one in about], pitch)
    left, height = max(widest(names) + 2 * EDGE, below.overhang), max(0.26 * n_rows, 0.9)
    margins: Any = {"left": left, "right": COLOUR_BAR, "bottom": below.height + 0.1, "most_width": pitch * n_columns}
    figure, (axes,) = panels(1, 1, height, **margins, ax=ax)
    scale = Normalize(0, max(table.max(axis=None), 1))
    edges = np.arange(n_columns + 1) - 0.5, np.arange(n_rows + 1) - 0.5
    mesh = axes.pcolormesh(*edges, table, cmap="Oranges", norm=scale, edgecolors="white", linewidth=0.5)
    if size_of(axes)[0] / n_columns > widest([f"{scale.vmax:.0f}"], 7) + 0.04:
        for row, column in np.argwhere(table.notna()):
            number = table.iat[row, column]
            ink = ink_on(mesh.cmap(scale(number)))
            axes.text(column, row, f"{number:.0f}", ha="center", va="center_baseline", size=7, color=ink)
    axes.set_ylim(n_rows - 0.5, -0.5)
    axes.set_axis_off()
    name_rows(axes, names)
    below.draw(axes, range(n_columns), "")
    colour_bar(axes, mesh, "Genes").locator = MaxNLocator(3, integer=True)
    return figure


def _by_donor(axes: Axes, rows: pd.DataFrame, values: pd.Series, sides: list[str], title: str) -> None:
    """A dot for each replicate, and a line between the two of one donor."""
    side = (rows["label"] == sides[1]).to_numpy().astype(int)
    donors = pd.factorize(rows["donor"])[0] if "donor" in rows else np.arange(len(rows))
    x = side + np.linspace(-0.15, 0.15, donors.max() + 3)[1:-1][donors]
    for donor in np.flatnonzero(np.bincount(donors) == 2):
        axes.plot(x[donors == donor], values[donors == donor], color=PALE, linewidth=0.8, zorder=1)
    axes.scatter(x, values, 16, np.array([GREY, ORANGE])[side], linewidths=0, zorder=2, clip_on=False)
    axes.set(xlim=(-0.5, 1.5), ylim=(0, None), xticks=[], title=title)
    axes.locator_params(axis="y", nbins=4)


def _donor_panels(number: int, sides: list[str], top: float) -> tuple[Figure, list[Axes]]:
    legend = [dot(sides[0], GREY), dot(sides[1], ORANGE)]
    columns = 6 if number > 8 else 4
    return panels(number, columns, 1.3, left=0.7, right=0.25, top=top, gap=0.55, most_width=1.6, legend=legend)


@figure_of("response")
def response_shares(result: Response, *, contrast: str | None = None) -> Figure:
    """Each donor's share of cells in each state, for up to 24 states with the clearest changes first."""
    name, changes = _rows(result, result.abundance, contrast, "abundance")
    about, shares = result.record["contrasts"][name], result.shares.dropna(subset="share")
    sides = [result.record["parameters"]["reference"], about["level"]]
    shares = shares[shares["label"].isin(sides)]
    if "time" in shares:
        shares = shares[shares["time"] == np.where(shares["label"] == sides[1], about["time"], about["reference_time"])]
    changes = changes.head(2 * _MOST_PANELS)
    figure, axes = _donor_panels(len(changes), sides, 0.45)
    titles = all_fitted(changes["state"], size_of(axes[0])[0] + 0.35, 9)
    for panel, title, change in zip(axes, titles, changes.itertuples(), strict=True):
        rows = shares[shares["state"] == change.state]
        verdict = "" if np.isnan(change.fdr) else f"FDR {change.fdr:#.2g}"  # a bare 1 would be read as 1%
        _by_donor(panel, rows, 100 * rows["share"], sides, f"{title}\n{verdict}")
    axes[0].set_ylabel("% of the donor's cells")
    return figure


@figure_of("response")
def response_top_genes(result: Response, *, contrast: str | None = None, state: str | None = None) -> Figure:
    """The twelve clearest genes, donor by donor, in counts per million: unspliced ones, where those change first.

    Parameters
    ----------
    state
        The state to show. By default, each gene is shown in the state where its change is clearest.
    """
    name, genes = _rows(result, result.genes, contrast, "genes")
    genes = _of_state(genes, state)
    values = result.top_genes[result.top_genes["contrast"] == name]
    leaders = genes.merge(values[["state", "gene"]].drop_duplicates())
    leaders = leaders.drop_duplicates("gene").head(_MOST_PANELS)
    sides = [result.record["parameters"]["reference"], result.record["contrasts"][name]["level"]]
    # A gene that has so far moved only in its unspliced counts would show no change in the spliced ones.
    early = np.zeros(len(leaders), bool)
    if "cpm_unspliced" in values:
        early = (leaders["call"] != "transcription") & ~(leaders["p"] <= leaders["p_unspliced"].fillna(1))
    figure, axes = _donor_panels(len(leaders), sides, 0.45 + 0.15 * early.any())
    room = size_of(axes[0])[0] + 0.45
    size = 9 if widest(map(str, gene_labels(leaders)), 9) <= room else 7  # Ensembl ids fit at the smaller one
    titles, states = (
        all_fitted(gene_labels(leaders), room, size),
        short_names(result.genes["state"].unique(), room, size),
    )
    for panel, title, leader, is_early in zip(axes, titles, leaders.itertuples(), early, strict=True):
        rows = values[(values["state"] == leader.state) & (values["gene"] == leader.gene)]
        where = f"\n{states[leader.state]}" if result.record["parameters"]["state"] else ""
        column, layer = ("cpm_unspliced", "\n(unspliced)") if is_early else ("cpm", "")
        _by_donor(panel, rows, rows[column], sides, title + where + layer)
        panel.title.set_fontsize(size)
        panel.yaxis.set_major_formatter(EngFormatter(sep="") if panel.get_ylim()[1] > 10 else "{x:g}")
    axes[0].set_ylabel("Counts per million")
    return figure


def _of_state(genes: pd.DataFrame, state: str | None) -> pd.DataFrame:
    if state is not None and state not in set(genes["state"]):
        raise not_found("state with tested genes called", state, genes["state"].unique())
    return genes if state is None else genes[genes["state"] == state]


@figure_of("response")
def response_genes(
    result: Response, *, contrast: str | None = None, state: str | None = None, ax: Axes | None = None
) -> Figure:
    """Spliced against unspliced fold change, with the calls. With one layer, the fold change against expression.

    Parameters
    ----------
    state
        The state to show. By default, the one in which most genes change.
    """
    name, genes = _rows(result, result.genes, contrast, "genes")
    changed = changed_genes(genes, result.threshold)
    state = (changed if len(changed) else genes)["state"].mode()[0] if state is None else state
    genes = _of_state(genes, state)
    if "call" in genes:
        genes = genes.dropna(subset=["lfc", "lfc_unspliced"])
        x, y, kinds, colours = genes["lfc"], genes["lfc_unspliced"], genes["call"].to_numpy(), _CALL_COLOURS
        names = "Spliced log2 fold change", "Unspliced log2 fold change"
    else:
        x, y, colours = np.log10(genes["cpm"]), genes["lfc"], {"up": ORANGE, "down": BLUE}
        kinds = np.where(genes["fdr"] < result.threshold, np.where(y > 0, "up", "down"), "")
        names = "log10 counts per million", "log2 fold change"
    legend = [dot(f"{kind} ({np.sum(kinds == kind):,})", colour) for kind, colour in colours.items() if kind in kinds]
    legend.append(dot("no change shown", PALE))
    figure, (axes,) = panels(1, 1, 4.2, left=AXIS, top=0.45, bottom=AXIS, most_width=5.5, legend=legend, ax=ax)
    for kind, colour in {"": PALE, **dict(reversed(colours.items()))}.items():
        axes.scatter(x[kinds == kind], y[kinds == kind], 9, colour, linewidths=0, rasterized=True)
    axes.axhline(0, color=INK, linewidth=0.5)
    if "call" in genes:
        axes.axvline(0, color=INK, linewidth=0.5)
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.5, linestyle="--")
    where = f"\nin {fitted(state, size_of(axes)[0], 9)}" if result.record["parameters"]["state"] else ""
    axes.set(xlabel=names[0], ylabel=names[1], title=fitted(name, size_of(axes)[0], 9) + where)
    named = np.flatnonzero(kinds != "")[:_MOST_PANELS]
    _name_points(axes, np.column_stack([x, y])[named], gene_labels(genes).iloc[named])
    return figure


def _name_points(axes: Axes, points: np.ndarray, names: pd.Series) -> None:
    """Labels are placed in inches, on clear axes that lie over the panel."""
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
    size, over = size_of(axes), axes.inset_axes((0, 0, 1, 1))
    over.set(xlim=(0, size[0]), ylim=(0, size[1]))
    over.set_axis_off()
    places = (points - low) / (high - low) * size
    labels = Labels(over, places, 0.03, ())
    for place, name in zip(places, names, strict=True):
        text = fitted(name, 1.4, 7)
        beside = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]) * (labels.half_size(text, 7) + 0.04)
        if labels.write(text, place + beside, 7):  # a ring tells the named dot from those around it
            over.plot(*place, "o", markersize=4, color=INK, fillstyle="none", markeredgewidth=0.7, zorder=6)


@figure_of("response")
def response_cells(result: Response, *, contrast: str | None = None) -> Figure:
    """The cells on the layout: their scores, where expression shifts, and where numbers change."""
    _, cells = _rows(result, result.cells, contrast, "scores of cells")
    assert result.layout is not None
    cells = cells.iloc[random_cells(len(cells), MAX_DRAWN_CELLS, 0)]
    calls, untested = cells["call"].astype(str), cells["fdr"].isna().all()
    largest = max(1, cells["lfc"].abs().max())
    views = [
        (
            "Evidence of a response",
            "score",
            np.ones(len(cells), bool),
            "viridis",
            (0, np.fmax(2, cells["score"].max())),
            "−log10 p",
        ),
        ("Shift in expression", "shift", calls.str.contains("shifted"), "plasma_r", (0, None), "× spread of cells"),
        (
            "Change in cell numbers",
            "lfc",
            calls.str.contains("more|fewer"),
            "coolwarm",
            (-largest, largest),
            "log2 fold change",
        ),
    ][int(untested) :]
    figure, axes = panels(len(views), 3, top=0.3, right=COLOUR_BAR, gap=COLOUR_BAR)
    for panel, (title, column, shown, colours, limits, unit) in zip(axes, views, strict=True):
        values = cells[column].to_numpy()
        highest = limits[1] or np.fmax(cells[column].max(), 0.1)
        scale = ScalarMappable(Normalize(limits[0], highest), colormaps[colours])
        coloured = (np.asarray(shown) | untested) & np.isfinite(values)
        (places,) = fit_in(panel, result.layout[1][cells.index].astype(float))
        draw_cells(panel, places, np.where(coloured[:, None], scale.to_rgba(values), to_rgba(PALE)))
        panel.set_title(title)
        colour_bar(panel, scale, unit)
    return figure

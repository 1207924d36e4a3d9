"""Cells, arrows and labels in a panel whose units are inches, so that they can be kept clear of each other."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array

from ._layout import BADGE, BADGE_TEXT, size_of
from .style import INK, MOST_NAMED, PALE, Mark, ink_on
from .text import short_names, width

DASHED = (0, (2.5, 1.5))
_SMOOTH_CELLS = 1500
_HEAD = 0.075
_ALONG = np.linspace(0, 1, 41)[:, None]
_LETTER: Any = {"ha": "center", "va": "center_baseline", "size": BADGE_TEXT, "zorder": 5}


class Arrow(NamedTuple):
    path: np.ndarray
    colour: str = INK
    width: float = 1.2
    dashed: bool = False
    head: bool = True


def in_inches(axes: Axes) -> np.ndarray:
    size = size_of(axes)
    axes.set(xlim=(0, size[0]), ylim=(0, size[1]))
    return size


def fit_in(axes: Axes, places: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Hide the axes, and scale `places` to fill the panel without stretching. `others` move with them."""
    axes.set_axis_off()
    size, low, high = in_inches(axes), places.min(axis=0), places.max(axis=0)
    scale = ((size - 0.25) / np.maximum(high - low, 1e-9)).min()
    return [(points - (low + high) / 2) * scale + size / 2 for points in (places, *others)]


def draw_cells(axes: Axes, places: np.ndarray, colours: np.ndarray, strength: float = 1) -> None:
    """Scatter cells as a picture inside the vector figure, in random order so that no group hides another."""
    order = np.random.default_rng(0).permutation(len(places))
    area = np.clip(800 * size_of(axes).prod() / len(places), 1.2, 20)
    # Opaque dots with hard edges make a picture of few colours, which is several times smaller as a file.
    fills, smooth = 1 - strength * (1 - colours[order, :3]), len(places) <= _SMOOTH_CELLS
    axes.scatter(places[order, 0], places[order, 1], area, fills, linewidths=0, antialiased=smooth, rasterized=True)


def colours_of(groups: pd.Series, marks: Mapping[str, Mark]) -> np.ndarray:
    """RGBA rows; a cell without a label is pale."""
    table = to_rgba_array([*(mark.colour for mark in marks.values()), PALE])
    return table[pd.Index(list(marks)).get_indexer(groups.astype(object))]


def curve(start: Any, pull_first: Any, pull_last: Any, end: Any, gaps: Any) -> np.ndarray:
    """Points along a cubic Bézier curve, which keep `gaps` away from its ends."""
    controls = np.array([start, pull_first, pull_last, end])

    def at(t: np.ndarray) -> np.ndarray:
        return np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ controls

    fine = np.linspace(0, 1, 400)[:, None]
    clear = fine[(np.linalg.norm(at(fine)[:, None] - controls[[0, 3]], axis=2) >= gaps).all(axis=1), 0]
    first, last = clear[[0, -1]] if len(clear) > 1 else (0.4, 0.6)
    return at(first + (last - first) * _ALONG)


def bowed(start: np.ndarray, end: np.ndarray, bow: float, gaps: Any) -> np.ndarray:
    step = end - start
    side = bow * np.array([step[1], -step[0]])
    return curve(start, start + step / 3 + side, end - step / 3 + side, end, gaps)


def draw_arrows(axes: Axes, arrows: Sequence[Arrow]) -> None:
    shafts, heads = [], []
    for arrow in arrows:
        tip = arrow.path[-1]
        shaft = arrow.path[: max(1, np.count_nonzero(np.linalg.norm(arrow.path - tip, axis=1) >= _HEAD))]
        back = _HEAD * (shaft[-1] - tip) / (np.linalg.norm(shaft[-1] - tip) or 1)
        side = 0.42 * np.array([back[1], -back[0]])
        shafts.append(np.vstack([shaft[::2], tip + 0.9 * back * arrow.head]))
        heads.append(tip + arrow.head * np.array([[0, 0], back + side, back - side]))
    if arrows:
        _, colours, widths, dashed, _ = zip(*arrows, strict=True)
        styles: Any = [DASHED if one else "-" for one in dashed]
        shared: Any = {"zorder": 3, "clip_on": False}
        casings = np.add(widths, 1.2)  # keep an arrow clear of the cells beneath it
        axes.add_collection(LineCollection(shafts, colors="white", alpha=0.75, linewidths=casings, **shared))
        axes.add_collection(LineCollection(shafts, colors=colours, linewidths=widths, linestyles=styles, **shared))
        axes.add_collection(PolyCollection(heads, facecolors=colours, linewidths=0, **shared))


class Labels:
    """Writes each label in the freest of its places. One that would cover a dot or another label is left out."""

    def __init__(self, axes: Axes, dots: np.ndarray, radii: Any, arrows: Iterable[Arrow]) -> None:
        self._axes = axes
        self._centres, self._halves = dots, np.broadcast_to(np.reshape(radii, (-1, 1)), dots.shape)
        self._lines = np.vstack([np.empty((0, 2)), *(arrow.path for arrow in arrows)])

    @staticmethod
    def half_size(text: str, size: float) -> np.ndarray:
        return np.array([width(text, size) + 0.03, size / 72 + 0.02]) / 2

    def write(self, text: str, places: np.ndarray, size: float, avoid_arrows: bool = True) -> bool:
        """Returns whether there was room."""
        half = self.half_size(text, size)
        free = (np.abs(places[:, None] - self._centres) >= half + self._halves).any(axis=2).all(axis=1)
        free &= ((places >= half - 0.1) & (places <= size_of(self._axes) - half + 0.1)).all(axis=1)
        if not free.any():
            return False
        crossings = (np.abs(places[free, None] - self._lines) < half).all(axis=2).sum(axis=1)
        place = places[free][(crossings * avoid_arrows).argmin()]
        self._centres, self._halves = np.vstack([self._centres, place]), np.vstack([self._halves, half])
        # A box, not a halo: that would turn the text into outlines, and letters that the font lacks into squares.
        box = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 0.8}
        self._axes.text(place[0], place[1], text, ha="center", va="center_baseline", size=size, bbox=box, zorder=5)
        return True


class Nodes:
    """A dot for each state, amid its cells."""

    def __init__(self, places: np.ndarray, states: pd.Series, marks: Mapping[str, Mark], apart: float = 0.14) -> None:
        """Dots are moved until `apart` inches lie between them, which is room for an arrow."""
        members = states.groupby(states.to_numpy()).indices
        self._marks = {str(state): marks[str(state)] for state in members}
        self._lettered = any(mark.letter for mark in marks.values())
        self._radius = (BADGE if self._lettered else 7) / 144
        # The cell nearest the median, which unlike the median itself lies among the state's cells.
        own = (places[cells] for cells in members.values())
        centres = np.array([one[np.linalg.norm(one - np.median(one, axis=0), axis=1).argmin()] for one in own])
        self._centres = _spread(centres, 2 * self._radius + apart * (len(marks) <= MOST_NAMED), places)
        self._place = dict(zip(self._marks, self._centres, strict=True))

    def draw(self, axes: Axes, edges: Iterable[tuple[str, str, dict[str, Any]]] = ()) -> None:
        """The dots with their letters or names, and an `Arrow` for each (from, to, style)."""
        gaps = [self._radius + 0.01] * 2
        arrows = [
            Arrow(bowed(self._place[start], self._place[end], 0.06, gaps), **style)
            for start, end, style in edges
            if start in self._place and end in self._place
        ]
        draw_arrows(axes, arrows)
        fills, area = [mark.colour for mark in self._marks.values()], (144 * self._radius) ** 2
        x, y = self._centres.T
        axes.scatter(x, y, area, fills, edgecolors="white", linewidths=0.8, zorder=4, clip_on=False)
        labels = Labels(axes, self._centres, self._radius, arrows)
        names = {} if self._lettered else short_names(self._marks, 1.6)
        sides = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (0.8, 1), (-0.8, 1), (0.8, -1), (-0.8, -1)])
        for (state, mark), centre in zip(self._marks.items(), self._centres, strict=True):
            if self._lettered:
                axes.text(centre[0], centre[1], mark.letter, color=ink_on(mark.colour), **_LETTER)
            else:
                name = names[state]
                labels.write(name, centre + sides * (Labels.half_size(name, 8) + self._radius + 0.02), 8)

    def draw_letters(self, axes: Axes) -> None:
        """The letters alone, which hide fewer cells. Each stands just above its cell, which may be the only one."""
        places = self._centres + np.array([0, 0.09])
        axes.scatter(places[:, 0], places[:, 1], (BADGE - 3) ** 2, "white", alpha=0.8, linewidths=0, zorder=4)
        for mark, (x, y) in zip(self._marks.values(), places, strict=True):
            axes.text(x, y, mark.letter, **_LETTER)


def _spread(points: np.ndarray, least: float, cloud: np.ndarray) -> np.ndarray:
    """Push apart the points that lie closer than `least`, within the bounds of the cloud."""
    points = points + np.random.default_rng(0).normal(0, 1e-4, points.shape)
    low, high = cloud.min(axis=0) - 0.04, cloud.max(axis=0) + 0.04
    for _ in range(100):
        offsets = points[:, None] - points
        distances = np.maximum(np.linalg.norm(offsets, axis=2), 1e-9) + least * np.eye(len(points))
        if distances.min() > 0.98 * least:
            break
        pushes = np.maximum(least - distances, 0) / distances / 2
        points = np.clip(points + (offsets * pushes[..., None]).sum(axis=1), low, high)
    return points

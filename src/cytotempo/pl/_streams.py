"""Evenly spaced streamlines. matplotlib's follow one line at a time in Python, which takes over a second.

Places and directions are complex numbers, in squares of the grid, whose centres are the whole numbers.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from scipy.ndimage import binary_erosion, map_coordinates

from ._layout import size_of
from .style import INK

_STEP, _STEPS = 0.5, 60  # squares; and steps to each side of a line's seed
_FEWEST_STEPS = 6
_SHADES = 5
_HEAD = np.array([0.5, -0.5 + 0.3j, -0.5 - 0.3j]) * 0.075  # inches


def _at(grid: np.ndarray, places: np.ndarray) -> np.ndarray:
    return map_coordinates(grid, [places.imag, places.real], order=1)


def _follow(flow: np.ndarray, shown: np.ndarray, seeds: np.ndarray) -> list[np.ndarray]:
    """Each seed's path by the midpoint rule, until it leaves the squares that are shown or the flow turns back."""

    def step_from(places: np.ndarray) -> np.ndarray:
        direction = _at(flow, places)
        return _STEP * direction / np.maximum(np.abs(direction), 1e-300)

    shown = shown.astype(float)
    paths, lengths = np.tile(seeds, (_STEPS + 1, 1)), np.ones(len(seeds), int)
    going, last = np.arange(len(seeds)), step_from(seeds)
    for number in range(_STEPS):
        places = paths[number, going]
        step = step_from(places + step_from(places) / 2)
        on = ((step * last.conj()).real > 0) & (_at(shown, places + step) > 0.99)
        going, last = going[on], step[on]
        paths[number + 1, going] = places[on] + last
        lengths[going] += 1
    return [path[:length] for path, length in zip(paths.T, lengths, strict=True)]


def streamlines(flow: np.ndarray, shown: np.ndarray) -> list[np.ndarray]:
    """Lines along the `flow`, the longest first. Each ends before a square that an earlier one crosses."""
    rows, columns = np.nonzero(binary_erosion(shown))  # a line along the rim would run beside the cells
    seeds = columns + 1j * rows
    halves = zip(_follow(-flow, shown, seeds), _follow(flow, shown, seeds), strict=True)
    taken, lines = np.zeros(shown.shape, bool), []

    def squares(path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.rint(path.imag).astype(int), np.rint(path.real).astype(int)

    for both in sorted(halves, key=lambda both: -sum(map(len, both))):
        if taken[squares(both[0][0])]:
            continue
        behind, ahead = (half[~np.logical_or.accumulate(taken[squares(half)])] for half in both)
        line = np.concatenate([behind[:0:-1], ahead])
        if len(line) > _FEWEST_STEPS:
            taken[squares(line)] = True
            lines.append(line)
    return lines


def draw_streams(axes: Axes, lines: list[np.ndarray], strength: np.ndarray) -> None:
    """Over a panel in inches, which the grid fills. The lines fade as the grid of `strength` falls from 1 to 0."""
    square = size_of(axes) / strength.shape[::-1]

    def inches(places: np.ndarray) -> np.ndarray:
        return (places.real + 0.5) * square[0] + 1j * (places.imag + 0.5) * square[1]

    def shade(places: np.ndarray) -> np.ndarray:
        return np.ceil(_SHADES * _at(strength, np.nan_to_num(places)).clip(0.01, 1)) / _SHADES

    # One broken line for each shade is drawn much sooner than a path for each step.
    places = np.concatenate([np.append(line, np.nan) for line in lines])
    shades = shade(places)
    for alpha in np.unique(shades[~np.isnan(places)]):
        own = inches(np.where((shades == alpha) | (np.roll(shades, 1) == alpha), places, np.nan))
        axes.plot(own.real, own.imag, color=INK, alpha=alpha, linewidth=0.8, zorder=2)
    middle, after = np.transpose([line[len(line) // 2 :][:2] for line in lines])
    heads = inches(middle)[:, None] + np.exp(1j * np.angle(inches(after) - inches(middle)))[:, None] * _HEAD
    colours = to_rgba_array([(INK, alpha) for alpha in shade(middle)])
    corners = list(np.dstack([heads.real, heads.imag]))
    axes.add_collection(PolyCollection(corners, facecolors=colours, linewidths=0, zorder=2))

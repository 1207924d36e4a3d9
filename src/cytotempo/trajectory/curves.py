"""Principal curves: polylines that are smoothed through the cells and projected onto in turn."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, when that is first used
from scipy import linalg

from ..core.parallel import imap, parallel_map
from ..numerics.kernels import kernel

N_POINTS = 100  # this and the next two are Slingshot's
_DEGREES_OF_FREEDOM = 5
_STRETCH = 2.0  # how many of their own lengths the end segments may grow
_ROWS_IN_CACHE, _ROWS_PER_PIECE = 512, 64 * 512
_N_SPANS = 20


@dataclass(frozen=True, eq=False)
class Curve:
    points: np.ndarray  # N_POINTS x dimensions, evenly spaced from pseudotime 0 to `length`
    length: float
    pseudotime: np.ndarray  # each cell's arc length
    error: np.ndarray  # each cell's squared distance from the curve

    @cached_property
    def arc(self) -> np.ndarray:
        return np.linspace(0, self.length, N_POINTS)

    def at(self, pseudotime: np.ndarray) -> np.ndarray:
        """The points at ascending pseudotimes."""
        return _interpolate(pseudotime, self.arc, self.points)


@kernel()
def _interpolate(wanted: np.ndarray, arc: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points along a polyline, at ascending arc lengths. Beyond its ends, the end segments continue."""
    found = np.empty((len(wanted), points.shape[1]))
    j = 0
    for i in range(len(wanted)):
        while j < len(arc) - 2 and arc[j + 1] < wanted[i]:
            j += 1
        along = (wanted[i] - arc[j]) / (arc[j + 1] - arc[j]) if arc[j + 1] > arc[j] else 0.0
        for axis in range(points.shape[1]):
            found[i, axis] = points[j, axis] + along * (points[j + 1, axis] - points[j, axis])
    return found


def _pieces(n_cells: int) -> list[slice]:
    return [slice(start, min(start + _ROWS_PER_PIECE, n_cells)) for start in range(0, n_cells, _ROWS_PER_PIECE)]


def project(cells: np.ndarray, points: np.ndarray, stretch: float = _STRETCH) -> Curve:
    """Project centred float32 cells onto a polyline, and cut it to the part that they cover."""
    arc, segments = _measure(points, float(stretch))
    line = points.astype(np.float32), arc, segments
    pseudotime, error = np.empty((2, len(cells)))
    parallel_map(lambda part: _place(cells[part], *line, pseudotime[part], error[part]), _pieces(len(cells)))
    start, stop = pseudotime.min(), pseudotime.max()
    return Curve(_interpolate(np.linspace(start, stop, N_POINTS), arc, points), stop - start, pseudotime - start, error)


@kernel(fastmath={"reassoc"})
def _measure(points: np.ndarray, stretch: float) -> tuple[np.ndarray, np.ndarray]:
    """The arc length at each corner, and a row for each segment with the terms of a cell's distance from it."""
    arc, segments = np.zeros(len(points)), np.empty((len(points) - 1, 6), np.float32)
    for j in range(len(segments)):
        norm = offset = squared = 0.0
        for axis in range(points.shape[1]):
            start, step = points[j, axis], points[j + 1, axis] - points[j, axis]
            norm, offset, squared = norm + start * start, offset + start * step, squared + step * step
        arc[j + 1] = arc[j] + np.sqrt(squared)
        lowest, highest = -stretch if j == 0 else 0.0, 1 + stretch if j == len(segments) - 1 else 1.0
        for column, term in enumerate((norm, offset, squared, 1 / squared if squared > 1e-30 else 0, lowest, highest)):
            segments[j, column] = term
    return arc, segments


@kernel(fastmath={"reassoc"})
def _place(
    cells: np.ndarray,
    corners: np.ndarray,
    arc: np.ndarray,
    segments: np.ndarray,
    pseudotime: np.ndarray,
    error: np.ndarray,
) -> None:
    """Fill in the arc length of each cell's nearest place on the polyline, and its squared distance from there."""
    for first in range(0, len(cells), _ROWS_IN_CACHE):
        block = cells[first : first + _ROWS_IN_CACHE]
        products, n_cells = corners @ block.T, len(block)
        best, places = np.zeros(n_cells, np.int32), np.zeros(n_cells, np.float32)
        least = np.full(n_cells, np.inf, np.float32)  # |cell - place|² - |cell|²
        for j in range(len(segments)):
            norm, offset, squared, inverse, lowest, highest = segments[j]
            at_start, at_end = products[j], products[j + 1]
            for cell in range(n_cells):  # innermost and without branches, so that it runs on vectors of cells
                reach = at_end[cell] - at_start[cell] - offset
                place = reach * inverse
                place = place if place > lowest else lowest
                place = place if place < highest else highest
                gap = norm - at_start[cell] - at_start[cell] + place * (place * squared - reach - reach)
                nearer = gap < least[cell]
                best[cell] = max(best[cell], np.int32(j * nearer))
                places[cell] += (place - places[cell]) * np.float32(nearer)
                least[cell] = min(gap, least[cell])
        for cell in range(n_cells):
            j, own = best[cell], np.float32(0)
            for axis in range(block.shape[1]):
                own += block[cell, axis] * block[cell, axis]
            pseudotime[first + cell] = arc[j] + places[cell] * (arc[j + 1] - arc[j])
            error[first + cell] = max(least[cell] + own, 0)


@kernel(fastmath={"contract"})
def _spline_products(places: np.ndarray, weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """BᵀWB and BᵀW `values`, where B holds evenly spaced cubic B-splines at places from 0 to 1. Four cover each."""
    gram, sums = np.zeros((_N_SPANS + 3, _N_SPANS + 3)), np.zeros((_N_SPANS + 3, values.shape[1]))
    for row in range(len(places)):
        if weights[row] == 0:
            continue
        span = min(max(int(places[row] * _N_SPANS), 0), _N_SPANS - 1)
        t = places[row] * _N_SPANS - span
        u = 1 - t
        splines = u * u * u / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - u * u * (1 - u / 2), t * t * t / 6
        for i in range(4):
            weighted, into = weights[row] * splines[i], np.uint64(span + i)
            for j in range(4):
                gram[into, np.uint64(span + j)] += weighted * splines[j]
            for axis in range(values.shape[1]):
                sums[into, axis] += weighted * values[row, axis]
    return gram, sums


@cache
def _spline_basis() -> tuple[np.ndarray, np.ndarray]:
    """The B-splines at a curve's points, and the integrals of the products of their second derivatives."""
    bends = np.diff(np.eye(_N_SPANS + 3), 2, axis=0) * _N_SPANS**2  # at the knots, and straight between them
    before, after = bends[:-1], bends[1:]
    roughness = (before.T @ before + after.T @ after + (before + after).T @ (before + after)) / (6 * _N_SPANS)
    splines = _spline_products(np.linspace(0, 1, N_POINTS), np.ones(N_POINTS), np.eye(N_POINTS, dtype=np.float32))[1]
    return splines.T, roughness


def smooth(cells: np.ndarray, curve: Curve, weights: np.ndarray) -> np.ndarray:
    """The points of a weighted smoothing spline of each coordinate on the curve's pseudotime."""
    members = weights > 0
    if members.sum() < 2 or np.ptp(curve.pseudotime[members]) <= 1e-3 * curve.length:
        return curve.points  # no direction to fit
    basis, roughness = _spline_basis()
    shares = weights / weights.sum()

    def products(part: slice) -> np.ndarray:
        return np.hstack(_spline_products(curve.pseudotime[part] / curve.length, shares[part], cells[part]))

    gram, sums = np.hsplit(np.sum(list(imap(products, _pieces(len(cells)))), axis=0), [len(roughness)])
    # In this basis both the fit and the penalty are diagonal, so any degree of smoothing costs one division.
    fit, rotation = linalg.eigh(gram, gram + 1e-4 * roughness, check_finite=False)
    fit = np.clip(fit, 0, 1)

    def excess_freedom(log_penalty: float) -> float:
        return np.sum(fit / (fit + np.exp(log_penalty) * (1 - fit))) - _DEGREES_OF_FREEDOM

    penalty = np.exp(scipy.optimize.brentq(excess_freedom, -15, 15, xtol=1e-4) if excess_freedom(-15) > 0 else -15)
    coefficients = (rotation / (fit + penalty * (1 - fit))) @ (rotation.T @ sums)
    return basis @ coefficients

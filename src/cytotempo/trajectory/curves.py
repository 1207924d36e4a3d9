"""Principal curves: polylines that are smoothed through the cells and projected onto in turn."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, when that is first used
from scipy import linalg, sparse

from ..core.parallel import imap, parallel_map
from ..numerics.kernels import kernel

N_POINTS = 100  # this and the next two are Slingshot's
_DEGREES_OF_FREEDOM = 5
_STRETCH = 2.0  # how many of their own lengths the end segments may grow
_ROWS_IN_CACHE, _ROWS_PER_PIECE = 512, 64 * 512
_N_SPANS = 20
_CUBICS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6  # by power, then by B-spline


@dataclass(frozen=True, eq=False)
class Curve:
    points: np.ndarray  # N_POINTS x dimensions, evenly spaced from pseudotime 0 to `length`
    length: float
    pseudotime: np.ndarray  # each cell's arc length
    error: np.ndarray  # each cell's squared distance from the curve

    @property
    def arc(self) -> np.ndarray:
        return np.linspace(0, self.length, N_POINTS)

    def at(self, pseudotime: np.ndarray) -> np.ndarray:
        return _interpolate(pseudotime, self.arc, self.points)


def _interpolate(wanted: np.ndarray, arc: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points along a polyline. Beyond its ends, the end segments continue."""
    segment = np.clip(arc.searchsorted(wanted) - 1, 0, len(arc) - 2)
    width = np.diff(arc)[segment]
    along = np.divide(wanted - arc[segment], width, out=np.zeros(len(wanted)), where=width > 0)
    return points[segment] + along[:, None] * (points[segment + 1] - points[segment])


def _pieces(n_cells: int) -> list[slice]:
    return [slice(start, min(start + _ROWS_PER_PIECE, n_cells)) for start in range(0, n_cells, _ROWS_PER_PIECE)]


def project(cells: np.ndarray, points: np.ndarray, stretch: float = _STRETCH) -> Curve:
    """Project centred float32 cells onto a polyline, and cut it to the part that they cover."""
    steps = np.diff(points, axis=0)
    squared = np.einsum("ij,ij->i", steps, steps)
    arc = np.append(0, np.cumsum(np.sqrt(squared)))
    lowest, highest = np.zeros(len(steps)), np.ones(len(steps))
    lowest[0], highest[-1] = -stretch, 1 + stretch
    norms, offsets = np.einsum("ij,ij->i", points[:-1], points[:-1]), np.einsum("ij,ij->i", points[:-1], steps)
    inverse = np.divide(1, squared, out=np.zeros(len(steps)), where=squared > 1e-30)
    segments = np.array([norms, offsets, squared, inverse, lowest, highest], np.float32)
    corners = points.astype(np.float32)
    segment, along, error = np.empty(len(cells), np.int64), np.empty(len(cells)), np.empty(len(cells))

    def place(part: slice) -> None:
        for start in range(part.start, part.stop, _ROWS_IN_CACHE):
            rows = slice(start, start + _ROWS_IN_CACHE)
            _nearest(corners @ cells[rows].T, segments, segment[rows], along[rows], error[rows])

    parallel_map(place, _pieces(len(cells)))
    pseudotime = arc[segment] + along * np.sqrt(squared)[segment]
    start, stop = pseudotime.min(), pseudotime.max()
    error = np.maximum(error + np.einsum("ij,ij->i", cells, cells), 0)
    return Curve(_interpolate(np.linspace(start, stop, N_POINTS), arc, points), stop - start, pseudotime - start, error)


@kernel()
def _nearest(
    products: np.ndarray, segments: np.ndarray, segment: np.ndarray, along: np.ndarray, error: np.ndarray
) -> None:
    """From corner-by-cell products: each cell's nearest segment, its place on it, and |cell - place|² - |cell|²."""
    n_cells = products.shape[1]
    best, places, least = np.zeros(n_cells, np.int32), np.zeros(n_cells, np.float32), np.zeros(n_cells, np.float32)
    for cell in range(n_cells):
        least[cell] = np.inf
    for j in range(segments.shape[1]):
        norm, offset, squared, inverse = segments[0, j], segments[1, j], segments[2, j], segments[3, j]
        lowest, highest = segments[4, j], segments[5, j]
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
        segment[cell], along[cell], error[cell] = best[cell], places[cell], least[cell]


def _design(places: np.ndarray) -> sparse.csr_matrix:
    """The values of evenly spaced cubic B-splines at places from 0 to 1. Four are not zero at each."""
    span = np.clip((places * _N_SPANS).astype(np.int32), 0, _N_SPANS - 1)
    along = places * _N_SPANS - span
    square = along * along
    values = np.column_stack([np.ones(len(places)), along, square, square * along]) @ _CUBICS
    columns, starts = span[:, None] + np.arange(4, dtype=np.int32), np.arange(0, values.size + 1, 4, dtype=np.int32)
    return sparse.csr_matrix((values.ravel(), columns.ravel(), starts), (len(places), _N_SPANS + 3))


@cache
def _spline_basis() -> tuple[np.ndarray, np.ndarray]:
    """The B-splines at a curve's points, and the integrals of the products of their second derivatives."""
    bends = np.diff(np.eye(_N_SPANS + 3), 2, axis=0) * _N_SPANS**2  # at the knots, and straight between them
    before, after = bends[:-1], bends[1:]
    roughness = (before.T @ before + after.T @ after + (before + after).T @ (before + after)) / (6 * _N_SPANS)
    return _design(np.linspace(0, 1, N_POINTS)).toarray(), roughness


def smooth(cells: np.ndarray, curve: Curve, weights: np.ndarray) -> np.ndarray:
    """The points of a weighted smoothing spline of each coordinate on the curve's pseudotime."""
    members = weights > 0
    if members.sum() < 2 or np.ptp(curve.pseudotime[members]) <= 1e-3 * curve.length:
        return curve.points  # no direction to fit
    basis, roughness = _spline_basis()
    shares = weights / weights.sum()

    def products(part: slice) -> np.ndarray:
        design = _design(curve.pseudotime[part] / curve.length)
        dense = design.toarray()
        design.data *= shares[part].repeat(4)
        return np.hstack([design.T @ dense, design.T @ cells[part]])

    gram, sums = np.hsplit(np.sum(list(imap(products, _pieces(len(cells)))), axis=0), [len(roughness)])
    # In this basis both the fit and the penalty are diagonal, so any degree of smoothing costs one division.
    fit, rotation = linalg.eigh(gram, gram + 1e-4 * roughness, check_finite=False)
    fit = np.clip(fit, 0, 1)

    def excess_freedom(log_penalty: float) -> float:
        return np.sum(fit / (fit + np.exp(log_penalty) * (1 - fit))) - _DEGREES_OF_FREEDOM

    penalty = np.exp(scipy.optimize.brentq(excess_freedom, -15, 15, xtol=1e-4) if excess_freedom(-15) > 0 else -15)
    coefficients = (rotation / (fit + penalty * (1 - fit))) @ (rotation.T @ sums)
    return basis @ coefficients

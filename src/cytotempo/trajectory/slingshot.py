"""Slingshot (Street et al. 2018): a spanning tree of the states, and a curve for each of its lineages."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..numerics.moments import column_moments
from .curves import N_POINTS, Curve, project, smooth
from .model import Trajectory
from .trees import spanning_tree

_RIDGE = 1e-6  # of each dimension's variance: keeps one-cell and flat states at a finite distance
_MAX_ROUNDS = 10  # this and the next are Slingshot's
_SETTLED = 1e-3


@dataclass(frozen=True, eq=False)
class Lineages:
    """The tree of states, and a curve along each of its paths from the root to a leaf."""

    tree: list[tuple[int, int, float]]
    paths: list[tuple[int, ...]]
    curves: np.ndarray  # lineages x points x dimensions
    pseudotime: np.ndarray  # lineages x cells
    weights: np.ndarray  # lineages x cells: how far each cell belongs to each lineage

    def mean_pseudotime(self) -> np.ndarray:
        return (self.weights * self.pseudotime).sum(axis=0) / self.weights.sum(axis=0)

    def trajectory(self, state_codes: np.ndarray) -> Trajectory:
        """States are milestones, and a cell lies between the two that flank it on its heaviest lineage."""
        edge_to = {child: number for number, (_, child, _) in enumerate(self.tree)}
        edge, fraction = np.empty(len(state_codes), int), np.empty(len(state_codes))
        heaviest = self.weights.argmax(axis=0)
        for lineage, (path, pseudotime) in enumerate(zip(self.paths, self.pseudotime, strict=True)):
            stops = np.maximum.accumulate([pseudotime[state_codes == state].mean() for state in path])
            cells = heaviest == lineage
            place = np.interp(pseudotime[cells], stops, np.arange(len(path)))
            step = np.minimum(place.astype(int), len(path) - 2)
            edge[cells], fraction[cells] = np.array([edge_to[state] for state in path[1:]])[step], place - step
        table = np.array(self.tree)
        return Trajectory(table[:, :2].astype(int), table[:, 2], edge, fraction)


def state_tree(embedding: np.ndarray, state_codes: np.ndarray, root: int) -> list[tuple[int, int, float]]:
    """The minimum spanning tree of the states that have cells, as (parent, child, length), parents first."""
    states = np.unique(state_codes[state_codes >= 0])
    distances = _state_distances(embedding, state_codes, states)
    tree = spanning_tree(distances, states.tolist().index(root))
    return [(int(states[parent]), int(states[child]), float(distances[parent, child])) for parent, child in tree]


def _state_distances(embedding: np.ndarray, state_codes: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Distances between centroids, in units of the two states' summed covariance."""
    sizes = np.bincount(state_codes[state_codes >= 0])[states]
    diagonal_only = sizes.min() <= embedding.shape[1]
    centroids, covariances = [], []
    for state in states:
        cells = embedding[state_codes == state].astype(np.float64)
        centroids.append(cells.mean(axis=0))
        cells -= centroids[-1]
        scatter = np.diag((cells**2).sum(axis=0)) if diagonal_only else cells.T @ cells
        covariances.append(scatter / max(len(cells) - 1, 1))
    variances = column_moments(embedding, ddof=0)[1]
    ridge = np.diag(_RIDGE * np.where(variances > 0, variances, 1))
    distances = np.zeros((len(states), len(states)))
    for a, b in zip(*np.triu_indices(len(states), 1), strict=True):
        gap = centroids[a] - centroids[b]
        factor = linalg.cho_factor(covariances[a] + covariances[b] + ridge, check_finite=False)
        distances[a, b] = distances[b, a] = np.sqrt(gap @ linalg.cho_solve(factor, gap, check_finite=False))
    return distances


def fit_lineages(embedding: np.ndarray, state_codes: np.ndarray, root: int) -> Lineages:
    """Fit all the curves together. Every cell needs a state, and there must be at least two states."""
    tree = state_tree(embedding, state_codes, root)
    path_to: dict[int, tuple[int, ...]] = {root: (root,)}
    for parent, child, _ in tree:
        path_to[child] = (*path_to[parent], child)
    paths = sorted(path_to[leaf] for leaf in path_to.keys() - {parent for parent, _, _ in tree})

    centre = embedding.mean(axis=0, dtype=np.float64)
    cells = np.ascontiguousarray(embedding - centre.astype(np.float32), np.float32)
    centroids = {state: cells[state_codes == state].mean(axis=0, dtype=np.float64) for state in path_to}
    weights = np.array([np.isin(state_codes, path) for path in paths], float)
    curves = []
    for path, members in zip(paths, weights > 0, strict=True):
        extended = project(cells[members], np.array([centroids[state] for state in path]), stretch=1e4)
        curves.append(project(cells, extended.points, stretch=0))

    previous = np.inf
    for _ in range(_MAX_ROUNDS):
        errors = np.array([curve.error for curve in curves])
        total = errors[weights > 0].sum()
        if abs(previous - total) <= _SETTLED * total:
            break
        previous = total
        weights = _reweigh(errors, weights) if len(paths) > 1 else weights
        curves = [project(cells, smooth(cells, *pair)) for pair in zip(curves, weights, strict=True)]
        curves = _blend(cells, _bundle(cells, list(zip(paths, curves, weights > 0, strict=True))))
    points, pseudotime = np.array([curve.points for curve in curves]), np.array([curve.pseudotime for curve in curves])
    return Lineages(tree, paths, points + centre, pseudotime, weights)


def _reweigh(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weigh each cell by the rank of its distance from each curve. Close curves take it on, and far ones drop it."""
    order = np.argsort(errors, axis=None)
    rank = np.empty(errors.size)
    rank[order] = np.cumsum((weights / weights.sum(axis=0)).ravel()[order])
    rank = rank.reshape(errors.shape) / rank.max()
    weights = np.where(weights > 0, np.maximum(1 - rank**2, 1e-12), 0)
    weights /= weights.max(axis=0)
    weights[rank < 0.5] = 1
    weights[(rank > 0.9) & (weights < 0.1)] = 0
    return weights


@dataclass(frozen=True, eq=False)
class _Bundle:
    """One lineage, or the mean of the bundles that part at one state."""

    curve: Curve
    members: np.ndarray
    branches: tuple["_Bundle", ...] = ()


def _bundle(cells: np.ndarray, lineages: list[tuple[tuple[int, ...], Curve, np.ndarray]]) -> _Bundle:
    """Average the curves from the leaves inward."""
    if len(lineages) == 1:
        return _Bundle(*lineages[0][1:])
    forks: dict[int, list] = {}
    for path, curve, members in lineages:
        forks.setdefault(path[1], []).append((path[1:], curve, members))
    branches = tuple(_bundle(cells, fork) for fork in forks.values())
    if len(branches) == 1:
        return branches[0]
    arc = np.linspace(0, min(branch.curve.length for branch in branches), N_POINTS)
    mean = project(cells, np.mean([branch.curve.at(arc) for branch in branches], axis=0))
    return _Bundle(mean, np.any([branch.members for branch in branches], axis=0), branches)


def _blend(cells: np.ndarray, bundle: _Bundle, trunk: Curve | None = None) -> list[Curve]:
    """Draw each branch towards the mean where the branches share cells, from the root outward."""
    trunk = trunk or bundle.curve
    if not bundle.branches:
        return [trunk]
    shared = np.all([branch.members for branch in bundle.branches], axis=0)
    curves = []
    for branch in bundle.branches:
        own = branch.curve
        pull = _pull(own.arc, own.pseudotime[shared])[:, None]
        points = pull * trunk.at(np.minimum(own.arc, trunk.length)) + (1 - pull) * own.points
        curves += _blend(cells, branch, project(cells, points))
    return curves


def _pull(arc: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Fall from 1 to 0, by a cosine kernel, between the boxplot whiskers of the shared cells' pseudotime."""
    if len(shared) == 0:
        return np.zeros(len(arc))
    ranks = np.arange(len(shared))
    lower, upper = np.interp([0.25 * ranks[-1], 0.75 * ranks[-1]], ranks, np.sort(shared))  # np.quantile is far slower
    inside = shared[(shared >= lower - 1.5 * (upper - lower)) & (shared <= upper + 1.5 * (upper - lower))]
    if np.ptp(inside) == 0:
        return np.zeros(len(arc))
    position = np.clip(1.085 * (2 * (arc - inside.min()) / np.ptp(inside) - 1), -1, 1)
    return (1 - position - np.sin(np.pi * position) / np.pi) / 2

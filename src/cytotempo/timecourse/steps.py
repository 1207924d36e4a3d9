"""The step from each candidate parent to each child: its length, and where third states lie beside it.

Each step of a lineage changes genes of its own. So on the line from a true parent (0) to its child (1), an older state
falls at 0, and on the line from one sibling to another it falls at 1/2. A shift that the two share, such as a batch or
a common programme, does not move it.
"""

from statistics import median
from typing import NamedTuple

import numpy as np

from .centroids import Centroids, NodeSums
from .timing import Timing

_RIVALS = 15  # a child's nearest states, among which third states are sought
_FAR = 0.005  # a third state with this weight (see `_mean`) counts by half; it is about 7 squared steps from each end


class Steps(NamedTuple):
    """Tables are [candidate, child]."""

    distance: np.ndarray  # squared, from the candidate as it is when the child arises, to the child's first cells
    drift: np.ndarray  # the median squared way from a state to the nearest of the next time, when each child arises
    least: np.ndarray  # and the shortest such way
    bypass: np.ndarray  # a third state lies on the way
    sibling: np.ndarray  # the place of the older state that is nearest to the child
    behind: np.ndarray  # earlier states fall behind the candidate (1/2), or beside or beyond the child (negative)
    beyond: np.ndarray  # later states fall beyond the child (1), or behind the candidate (-1)


def steps(nodes: NodeSums, time: Timing, noise: float) -> Steps:
    """Squared distances below `noise` are all alike."""
    n, n_times = len(time.onset), len(nodes.sizes)
    onsets, born_at = np.unique(time.onset, return_inverse=True)
    nows = np.maximum(onsets, 1)
    founders, whole = nodes.around(time.onset, time.onset), nodes.around(0, n_times)
    windows = np.concatenate([onsets - 1, nows - 1]), np.concatenate([onsets, nows - 1])
    views = [Centroids(*one) for one in zip(*nodes.around(*(ends[:, None, None] for ends in windows)), strict=True)]
    distance, drift, least = np.empty((n, n)), np.empty(n), np.empty(n)
    rivals = min(n - 1, _RIVALS)
    near, apart = np.empty((rivals, n), int), np.empty((rivals, rivals, n))
    for number, now in enumerate(nows):
        born, view, earlier = np.flatnonzero(born_at == number), views[number], views[len(onsets) + number]
        distance[:, born] = view.squared_distances(founders.pick(born))
        others = np.where(np.arange(n)[:, None] == born, np.inf, distance[:, born])
        near[:, born] = nearest = np.argsort(others, axis=0, kind="stable")[:rivals]
        apart[..., born] = view.squared_distances(view)[nearest[:, None], nearest]
        before, after = (row >= min(3, row.max()) for row in nodes.sizes[now - 1 : now + 1])
        moves = earlier.pick(before).squared_distances(nodes.at(now).pick(after)).min(axis=1)
        drift[born], least[born] = median(moves.tolist()), moves.min()
    found = Steps(distance, drift, least, *np.full((2, n, n), 0.5), *np.zeros((2, n, n)))
    if not rivals:
        return found

    # From here on, tables are [third state, candidate, child] or [candidate, child], among each child's nearest.
    around, own = (near[:, None], near), (near, np.arange(n))
    to_child, substance = distance[own] + noise, time.substance[near]
    found.bypass[own] = _bypass(apart + noise, to_child, (time.later[own] < 0.5) & (substance >= 0.5))
    elders = (time.older[around] > 0.5) & ((time.older[own] > 0.5) & (substance >= 0.5))[:, None]
    found.sibling[own] = _sibling(apart, to_child, elders)
    overall = whole.squared_distances(whole) + noise
    order = time.order[around], (time.order[own] * substance**2)[:, None]
    found.behind[own], found.beyond[own] = _sides(overall[around], overall[own], *order)
    return found


def _places(apart: np.ndarray, to_child: np.ndarray) -> np.ndarray:
    """Of each third state, from squared distances."""
    return (apart + to_child - to_child[:, None]) / (2 * to_child)


def _bypass(apart: np.ndarray, to_child: np.ndarray, exists: np.ndarray) -> np.ndarray:
    """From 0 if no third state sees the candidate and the child at over 60 degrees, to 1 at 120 degrees."""
    cosine = (apart + to_child[:, None] - to_child) / (2 * np.sqrt(apart * to_child[:, None]))
    between = exists[:, None] & (apart < to_child) & (to_child[:, None] < to_child)
    return np.clip(0.5 - np.where(between, cosine, 1).min(axis=0), 0, 1)


def _sibling(apart: np.ndarray, to_child: np.ndarray, elders: np.ndarray) -> np.ndarray:
    """Third states are in order of distance."""
    elders = elders & ~np.eye(len(elders), dtype=bool)[..., None]
    places = np.take_along_axis(_places(apart, to_child), elders.argmax(axis=0)[None], axis=0)[0]
    return np.clip(places, 0, 1) * elders.any(axis=0)


def _sides(
    apart: np.ndarray, to_child: np.ndarray, before_candidate: np.ndarray, before_child: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mean places of the states that are earlier than both, and of those that are later. Near ones count most."""
    places, closeness = _places(apart, to_child), (to_child / (apart + to_child[:, None])) ** 2
    earlier = closeness * np.maximum(before_candidate, 0) * np.maximum(before_child, 0)
    later = closeness * np.maximum(-before_candidate, 0) * np.maximum(-before_child, 0)
    return _mean(0.25 - np.clip(places, -0.25, 1), earlier), _mean(np.clip(places - 0.5, -1, 1), later)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights).sum(axis=0) / (weights.sum(axis=0) + _FAR)

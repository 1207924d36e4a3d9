"""Split an embedding into what a cell is, and how cells of one kind differ between replicates."""

from functools import partial

import numpy as np

from ..core.parallel import parallel_map
from ..numerics.moments import indicator

_MOST_PAIRS = 120
_MOST_CELLS = 400  # of a replicate, in one matching
# A shift shows in full only once its direction no longer decides who is matched, and each region may shift in its own.
# With 4 rounds and 12 regions, up to 31% of the Kang cells seemed to change in numbers, depending on the seed.
_ROUNDS, _REGIONS = 6, 24
_FEW_MATCHES = 20  # a region with so many counts half
# A direction is halved where its squared shifts are this many times the noise of one. At 4 and above, many Kang
# cells seemed to change in numbers; at 1 and below, planted losses of pancreas cells were found a little less often.
_HALVED_AT = 1.5


def identity_map(points: np.ndarray, replicate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A square matrix that flattens the directions in which like cells of different replicates lie apart.

    Like cells are mutual nearest neighbours, so a population that one replicate lacks is matched with nothing. No label
    is used, which keeps later tests of the label valid.
    """
    members = [np.flatnonzero(replicate == code) for code in np.unique(replicate)]
    pairs = np.column_stack(np.triu_indices(len(members), 1))
    pairs = pairs[rng.permutation(len(pairs))[:_MOST_PAIRS]]
    if len(pairs) == 0:
        return np.eye(points.shape[1])
    drawn = [[rng.permutation(members[side])[:_MOST_CELLS] for side in pair] for pair in pairs]
    seeds = rng.permutation(len(points))[:_REGIONS]
    flatten = np.eye(points.shape[1])
    for _ in range(_ROUNDS):
        flat = points @ flatten.astype(points.dtype)
        matches = parallel_map(partial(_mutual_neighbours, flat), drawn)
        left, right = np.hstack(matches)
        pair = np.repeat(np.arange(len(matches)), [match.shape[1] for match in matches])
        regions = squared_distances((flat[left] + flat[right]) / 2, flat[seeds]).argmin(axis=1)
        sizes, directions = np.linalg.eigh(_shared_steps(points[left] - points[right], pair, regions))
        noise = np.bincount(pair, np.square(flat[left] - flat[right]).mean(axis=1)) / np.bincount(pair)
        relative = np.maximum(sizes, 0) / (np.median(noise) + 1e-12)
        flatten = directions / (1 + (relative / _HALVED_AT) ** 2) @ directions.T
    return flatten


def squared_distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.square(one).sum(axis=1)[:, None] - 2 * one @ other.T + np.square(other).sum(axis=1)


def _mutual_neighbours(points: np.ndarray, sides: list[np.ndarray]) -> np.ndarray:
    """Two rows: cells of the first side, and their matches on the second."""
    first, second = sides
    distances = squared_distances(points[first], points[second])
    nearest = distances.argmin(axis=1)
    mutual = distances.argmin(axis=0)[nearest] == np.arange(len(first))
    return np.array([first[mutual], second[nearest[mutual]]])


def _shared_steps(steps: np.ndarray, pair: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The products of different steps of one pair of replicates in one region, summed over the regions.

    What such steps share is the shift, and their own noise drops out.
    """
    keys, groups, sizes = np.unique(pair * _REGIONS + regions, return_inverse=True, return_counts=True)
    evidence = np.bincount(keys % _REGIONS, sizes - 1) + _FEW_MATCHES
    weights = 1 / (sizes * evidence[keys % _REGIONS])
    sums = indicator(groups, len(keys)) @ steps
    return (sums.T * weights) @ sums - (steps.T * weights[groups]) @ steps

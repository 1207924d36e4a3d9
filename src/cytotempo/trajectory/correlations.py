"""dyneval's scores of one trajectory against another (Saelens et al. 2019)."""

import numpy as np

from ..numerics.kernels import kernel

_PLACE_BITS = 28  # room for 10,000 cells x 25,000 waypoints, beside a distance of 35 bits


def unit_ranks(distances: np.ndarray) -> np.ndarray:
    """Average ranks, flat, centred and of norm 1; all zero if the distances are constant."""
    # Rounded, so that round-off cannot break the many exact ties.
    scale = distances.max(where=np.isfinite(distances), initial=0)
    keys = np.rint(np.minimum(distances.ravel() * (1e10 / (scale or 1)), 2e10)).astype(np.int64)
    # Sorting integers that carry their own place is several times faster than argsort.
    keys <<= _PLACE_BITS
    keys |= np.arange(distances.size)
    keys.sort()
    ranks = np.empty(len(keys))
    _place_ranks(keys, ranks)
    ranks /= np.linalg.norm(ranks) or 1
    return ranks


@kernel()
def _place_ranks(keys: np.ndarray, ranks: np.ndarray) -> None:
    """Give each run of equal values its centred average rank, at the places that the sorted keys carry."""
    start = 0
    for stop in range(1, len(keys) + 1):
        if stop == len(keys) or keys[stop] >> _PLACE_BITS != keys[start] >> _PLACE_BITS:
            for member in range(start, stop):
                ranks[keys[member] & (2**_PLACE_BITS - 1)] = (start + stop - len(keys)) / 2
            start = stop


def cell_distance_correlation(reference_ranks: np.ndarray, distances: np.ndarray) -> float:
    """Spearman's correlation with the reference's `unit_ranks`, floored at 0."""
    return float(np.clip(reference_ranks @ unit_ranks(distances), 0, 1))


def importance_correlation(reference: np.ndarray, found: np.ndarray) -> float:
    """Pearson's correlation of gene importances, weighted by the reference's and floored at 0."""
    if not reference.any():
        return 0.0
    weights = reference / reference.sum()
    if np.ptp(reference[weights > 0]) == 0 or np.ptp(found[weights > 0]) == 0:
        return 0.0
    first, second = reference - weights @ reference, found - weights @ found
    return float(np.clip(weights @ (first * second) / np.sqrt((weights @ first**2) * (weights @ second**2)), 0, 1))


def harmonic_mean(*scores: float) -> float:
    """0 if any score is."""
    return len(scores) / sum(1 / score for score in scores) if min(scores) > 0 else 0.0

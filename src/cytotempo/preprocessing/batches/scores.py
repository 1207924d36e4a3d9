"""How well batches mix, how much of each gene's phase portrait is left, and whether batches can be told from labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ...numerics.neighbors import Neighbors

PERPLEXITY = 30
LISI_NEIGHBOURS = 3 * PERPLEXITY - 1
KBET_NEIGHBOURS = 9
_ALPHA = 0.05
_PAIRS = 500


def kbet(neighbors: Neighbors, batches: np.ndarray) -> float:
    """The share of neighbourhoods whose batches differ from the whole (Büttner et al. 2019). Lower is better."""
    n, n_batches = len(batches), batches.max() + 1
    near = neighbors.indices[:, :KBET_NEIGHBOURS]
    shares = np.bincount(batches) / n
    outside = np.bincount(near.ravel(), minlength=n) == 0
    if outside.any() and _unlike(np.bincount(batches[outside], minlength=n_batches), shares):
        shares = np.bincount(batches[~outside], minlength=n_batches) / np.count_nonzero(~outside)
    members = np.column_stack([batches, batches[near]])
    return float(_unlike(_by_batch(members, np.ones(members.shape), n_batches), shares).mean())


def _unlike(counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    expected = np.maximum(counts.sum(axis=-1, keepdims=True) * shares, 1e-12)
    return chdtrc(len(shares) - 1, ((counts - expected) ** 2 / expected).sum(axis=-1)) < _ALPHA


def _by_batch(members: np.ndarray, weights: np.ndarray, n_batches: int) -> np.ndarray:
    slots = members + n_batches * np.arange(len(members))[:, None]
    return np.bincount(slots.ravel(), weights.ravel(), len(members) * n_batches).reshape(-1, n_batches)


def lisi(neighbors: Neighbors, batches: np.ndarray) -> np.ndarray:
    """The effective number of batches around each cell (Korsunsky et al. 2019). Higher is better."""
    gaps = neighbors.distances[:, :LISI_NEIGHBOURS] - neighbors.distances[:, :1]
    gaps = gaps / np.maximum(gaps.mean(axis=1, keepdims=True), np.float32(1e-30))
    target = np.log(min(PERPLEXITY, (gaps.shape[1] + 1) / 3))
    # Bisect log₂ of the kernel's sharpness until the weights have the target entropy.
    low, width = np.full((len(gaps), 1), -4, np.float32), np.float32(16)
    for _ in range(16):
        width /= 2
        energies = np.minimum(gaps * np.exp2(low + width), 60)
        weights = np.exp(-energies)
        total = weights.sum(axis=1)
        low[:, 0] += width * (np.log(total) + np.einsum("ij,ij->i", weights, energies) / total > target)
    shares = _by_batch(batches[neighbors.indices[:, :LISI_NEIGHBOURS]], weights, batches.max() + 1)
    return shares.sum(axis=1) ** 2 / (shares**2).sum(axis=1)


class PhasePortraits:
    """The distances between one batch's cells in each gene's phase plane. Each layer is a cells x genes array.

    Only cells that express the gene count, through a fixed sample of pairs.
    """

    def __init__(self, layers: Sequence[np.ndarray], *, ranked: bool = True, seed: int = 0) -> None:
        silent = np.sum(layers, axis=0) == 0
        n_cells, expressing_first = (~silent).sum(axis=0), np.argsort(silent, axis=0, kind="stable")
        draws = np.random.default_rng(seed).random((2, _PAIRS, 1))
        first = (draws[0] * n_cells).astype(int)
        second = (first + 1 + (draws[1] * (n_cells - 1)).astype(int)) % np.maximum(n_cells, 1)
        # Genes x pairs of places in a flattened layer.
        ends = (np.take_along_axis(expressing_first, end, axis=0) for end in (first, second))
        self._ends = [np.ascontiguousarray((end * len(n_cells) + np.arange(len(n_cells))).T) for end in ends]
        self._ranked = ranked
        self._before = self._centred_distances(layers)
        self._usable = (n_cells >= 3) & (np.ptp(self._before, axis=1) > 0)

    def _centred_distances(self, layers: Sequence[np.ndarray]) -> np.ndarray:
        first, second = self._ends
        flat = (layer.ravel() for layer in layers)
        distances = np.sqrt(sum(np.square(layer[first] - layer[second], dtype=np.float64) for layer in flat))
        distances = pd.DataFrame(distances).rank(axis=1).to_numpy() if self._ranked else distances
        return distances - distances.mean(axis=1, keepdims=True)

    def correlation(self, corrected: Sequence[np.ndarray]) -> np.ndarray:
        """Each gene's, with its distances once corrected. NaN for under three cells, or if all distances are equal."""
        old, new = self._before, self._centred_distances(corrected)
        spreads = np.sqrt(np.vecdot(old, old) * np.vecdot(new, new))
        # A portrait that the correction flattened has kept nothing.
        return np.where(self._usable, np.vecdot(old, new) / np.maximum(spreads, 1e-30), np.nan)


def confounding(batches: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each class, the share of the variance of belonging to it that the batches explain beyond chance.

    Centring the batches takes about that share off the class's difference from the rest. Class -1 is left out.
    """
    batches, classes = batches[classes >= 0], classes[classes >= 0]
    table = np.zeros((batches.max(initial=0) + 1, classes.max(initial=0) + 1))
    np.add.at(table, (batches, classes), 1)
    table = table[table.any(axis=1)]
    n, class_sizes = len(batches), table.sum(axis=0)
    within = (table - table**2 / table.sum(axis=1, keepdims=True)).sum(axis=0) / max(n - len(table), 1)
    overall = (class_sizes - class_sizes**2 / max(n, 1)) / max(n - 1, 1)
    return np.clip(1 - np.divide(within, overall, out=np.ones_like(within), where=overall > 0), 0, 1)

"""Which genes predict a quantity: importances from a regression forest, with dynfeature's settings.

Only the importances are wanted, so no tree is stored. Genes are binned once, for every target, and a node finds its
split from histograms instead of sorting.
"""

import math

import numpy as np
from numba import njit
from scipy import sparse

from ..core.parallel import imap
from ..numerics.blocks import Block, as_dense

N_CANDIDATES = 50  # genes tried at each split
CELLS_PER_TREE = 250
MAX_LEAF = 20  # nodes of this many cells are not split
# A node with less than this share of the root's error is split only by a chance in proportion to its error, and its
# gain then counts that much more. On the pancreas, this saves almost half of the time and adds no noise that shows.
_SMALL_ERROR = 0.15

_BINS = 64
_LANES = 64  # N_CANDIDATES, rounded up so that a shift finds the row of a bin
# One int32 holds a count in its low byte and a sum of targets above it, so a histogram takes one addition a cell.
_LEVELS = 2**15 - 1
assert CELLS_PER_TREE < 2**8 and CELLS_PER_TREE * (_LEVELS << 8 | 1) < 2**31
_TREES_PER_GROUP = 8  # on the pancreas, larger groups lose as much by seeing fewer cells as they gain
_GROUPS_PER_PIECE = 64
_GENES_PER_PIECE = 256


def bin_genes(expression: Block) -> np.ndarray:
    """Genes x cells: each value's bin, in the order of the values."""
    expression = expression.tocsc() if sparse.issparse(expression) else expression

    def piece(start: int) -> np.ndarray:
        genes = np.ascontiguousarray(as_dense(expression[:, start : start + _GENES_PER_PIECE]).T)
        return np.array([_bin(values) for values in genes], np.uint8)

    return np.concatenate(list(imap(piece, range(0, expression.shape[1], _GENES_PER_PIECE))))


def _bin(values: np.ndarray) -> np.ndarray:
    """The least value, mostly zero, has a bin to itself. The others narrow towards the tails, where rare states are."""
    ordered = np.sort(values)
    above = ordered[ordered.searchsorted(ordered[0], "right") :]
    if len(above) == 0:
        return np.zeros(len(values), np.uint8)
    quantiles = (1 - np.cos(np.arange(_BINS - 1) * (np.pi / (_BINS - 1)))) / 2
    return np.searchsorted(above[(quantiles * len(above)).astype(int)], values, "right")


def importances(bins: np.ndarray, cells: np.ndarray, target: np.ndarray, n_trees: int, seed: int) -> np.ndarray:
    """Each gene's fall in squared error, averaged over trees. `target` has a value for each of `cells`.

    Trees are grown in groups, which share their cells and try different genes at the root. `n_trees` is rounded up to
    whole groups.
    """
    span = np.ptp(target)
    if span < 1e-12:
        return np.zeros(len(bins))
    entries = np.rint((target - target.min()) * (_LEVELS / span)).astype(np.int32) << 8 | 1
    cells = cells.astype(np.uint32)
    n_candidates = min(N_CANDIDATES, len(bins))
    n_hands = len(bins) // n_candidates
    group = n_hands // math.ceil(n_hands / _TREES_PER_GROUP)  # so that whole groups use up most of a deck
    n_groups = math.ceil(n_trees / group)

    def piece(start: int) -> np.ndarray:
        rng = np.random.default_rng([seed, start])
        size = min(_GROUPS_PER_PIECE, n_groups - start), min(CELLS_PER_TREE, len(cells))
        drawn = np.sort(rng.integers(len(cells), size=size, dtype=np.int32), axis=1)  # in order, for the cache
        drawn = drawn.repeat(group, axis=0)
        state = rng.integers(2**63, size=1, dtype=np.uint64)
        falls, tried, gains = _grow(bins, cells[drawn], entries[drawn], _decks(len(bins)), group, state)
        expected = _expected_gains(gains.reshape(-1, group * n_candidates), n_candidates)
        return falls + np.bincount(tried.ravel(), expected.ravel(), len(bins))

    total = np.sum(list(imap(piece, range(0, n_groups, _GROUPS_PER_PIECE))), axis=0)
    return total * (span / _LEVELS) ** 2 / (n_groups * group)


def _expected_gains(gains: np.ndarray, n_candidates: int) -> np.ndarray:
    """Each gene's gain at the root, times its chance of winning there against random others of its group (a row).

    Most of a forest's noise is in which genes happen to meet at a root. Averaging over all the ways to deal a group's
    genes keeps the expectation, and takes half the trees for the same precision.
    """
    others = np.arange(gains.shape[1] - 1, 0, -1)
    chances = np.cumprod(np.append(1, np.maximum(others - n_candidates + 1, 0) / others))  # from the best gene down
    weights = np.empty(gains.shape)
    np.put_along_axis(weights, np.argsort(-gains, axis=1, kind="stable"), chances, axis=1)
    return gains * weights


def _decks(n_genes: int) -> np.ndarray:
    """A deck of genes for each of the top depths, and one for all below.

    Dealing candidates from a deck gives every gene the same number of turns at the splits that matter most. The
    importances keep their expectation, and settle with far fewer trees than under independent draws.
    """
    return np.tile(np.arange(n_genes, dtype=np.uint32), (8, 1))


@njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    bins: np.ndarray, samples: np.ndarray, targets: np.ndarray, decks: np.ndarray, group: int, state: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Grow a tree on each row of `samples`, which is reordered.

    Returns each gene's summed gain below the roots, and for each tree the genes tried at its root, with their gains.
    """
    n_genes, n_cells = bins.shape
    flat = bins.reshape(-1)
    n_candidates = min(N_CANDIDATES, n_genes)
    falls = np.zeros(n_genes)
    tried, gains = np.zeros((len(samples), n_candidates), np.int64), np.zeros((len(samples), n_candidates))
    small = least = 0.0
    dealt = np.zeros(len(decks), np.int64)
    offsets = np.zeros(_LANES, np.uint64)
    histogram = np.zeros(_BINS * _LANES, np.int32)
    best = np.zeros((_BINS + 1) * _LANES, np.float32)
    stack = np.zeros((CELLS_PER_TREE, 3), np.int64)
    for tree in range(len(samples)):
        cells, entries = samples[tree], targets[tree]
        stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(cells), 0
        n_open = 1
        while n_open:
            n_open -= 1
            first, last, depth = stack[n_open, 0], stack[n_open, 1], stack[n_open, 2]
            total = squares = 0
            for i in range(first, last):
                total += entries[i] >> 8
                squares += (entries[i] >> 8) ** 2
            error = squares - total**2 / (last - first)
            if depth == 0:
                small = error * _SMALL_ERROR
                least = small * _draw(state) / 2**31
            if last - first <= MAX_LEAF or error <= least:
                continue

            deck = decks[depth]
            n_hands = group - tree % group if depth == 0 else 1  # no gene is tried twice at the roots of a group
            top = dealt[depth] if dealt[depth] + n_hands * n_candidates <= n_genes else 0
            dealt[depth] = top + n_candidates
            for lane in range(n_candidates):
                here = top + lane
                other = here + (_draw(state) * (n_genes - here) >> 31)
                deck[here], deck[other] = deck[other], deck[here]
                offsets[lane] = np.int64(deck[here]) * n_cells

            # Ten genes at a time: their rows stay in cache, and no addition waits for the one before. Spare lanes
            # repeat gene 0, and lose the tie with it. Unsigned indices spare numba's check for negative ones.
            for lane in range(0, n_candidates, 10):
                ten = offsets[lane:]
                rows = ten[0], ten[1], ten[2], ten[3], ten[4], ten[5], ten[6], ten[7], ten[8], ten[9]
                lanes = histogram[lane:]
                for member in range(np.uint64(first), np.uint64(last)):
                    cell, entry = np.uint64(cells[member]), entries[member]
                    for k in range(10):
                        lanes[flat[rows[k] + cell] * np.uint64(_LANES) + np.uint64(k)] += entry

            size, mean = np.float32(last - first), np.float32(total / (last - first))
            gain, winner, cut = _best_split(histogram, best, size, mean)
            if gain <= 0:
                continue
            gene = deck[top + winner]
            if depth:
                falls[gene] += gain * max(1, small / error)
            else:
                for lane in range(n_candidates):
                    tried[tree, lane], gains[tree, lane] = deck[top + lane], best[_BINS * _LANES + lane] * size
            middle = first
            for i in range(first, last):  # no branch, which would be mispredicted every other time
                goes_left = bins[gene, cells[i]] <= cut
                cells[i], cells[middle] = cells[middle], cells[i]
                entries[i], entries[middle] = entries[middle], entries[i]
                middle += goes_left
            stack[n_open, 1], stack[n_open + 1, 0], stack[n_open + 1, 1] = middle, middle, last
            stack[n_open, 2] = stack[n_open + 1, 2] = min(depth + 1, len(decks) - 1)
            n_open += 2
    return falls, tried, gains


@njit(cache=True, nogil=True, inline="always")
def _draw(state: np.ndarray) -> np.int64:
    """31 random bits, from Knuth's linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(33))


@njit(cache=True, nogil=True, error_model="numpy")
def _best_split(histogram: np.ndarray, best: np.ndarray, size: np.float32, mean: np.float32) -> tuple[float, int, int]:
    """The largest fall in squared error, with its candidate and the last bin on the left. Clears the histogram.

    Row b + 1 of `best` gets each candidate's best gain up to bin b. Flat loops vectorise far better than nested ones.
    """
    last_row = _BINS * _LANES
    for slot in range(last_row - _LANES):
        histogram[slot + _LANES] += histogram[slot]
    for slot in range(last_row):
        gain = _gain(histogram[slot], size, mean)
        best[slot + _LANES] = gain if gain > best[slot] else best[slot]
    for slot in range(last_row):
        histogram[slot] = 0
    winner, most = 0, best[last_row]
    for lane in range(_LANES):
        if best[last_row + lane] > most:
            winner, most = lane, best[last_row + lane]
    cut = 0
    while best[(cut + 1) * _LANES + winner] < most:
        cut += 1
    return most * size, winner, cut


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _gain(left: int, size: np.float32, mean: np.float32) -> np.float32:
    count = np.float32(np.int32(left & 255))
    excess = np.float32(np.int32(left >> 8)) - count * mean
    pairs = count * (size - count)
    return excess * excess / pairs if pairs > 0 else np.float32(0)

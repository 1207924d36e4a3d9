"""Size factors by pooling and deconvolution (Lun et al. 2016), and their rescaling between batches (batchelor)."""

import numpy as np

from ..core.parallel import imap
from ..numerics.blocks import Block, Matrix, as_dense, take_rows
from ..numerics.clusters import leiden
from ..numerics.graph import neighbor_graph
from ..numerics.kernels import kernel
from ..numerics.moments import group_sums, row_sums
from .scale import divide_rows, divided

POOL_SIZES = np.arange(21, 102, 5)
MIN_CLUSTER = 100
MAX_POOLED_CELLS = 20_000
MIN_GENES = 50  # the median of fewer ratios is noisier than the library size
_MAX_CLUSTER = 3000
_MIN_MEAN = 0.1
_PRIOR_WEIGHT = 1e-6
_SMALLEST_SHARE = 0.1  # of the factor that a cell's library size suggests
_CHUNK_ENTRIES = 2**19
_SHALLOW_BATCHES = 20  # are compared with every other: all pairs would be quadratic in the number of batches


def pooling_clusters(profiles: np.ndarray, seed: int = 0) -> np.ndarray:
    """Coarse clusters, each large enough to pool."""
    return merge_small(leiden(neighbor_graph(profiles, 10, seed)[0], 0.5, seed), profiles, MIN_CLUSTER)


def merge_small(clusters: np.ndarray, profiles: np.ndarray, smallest: int) -> np.ndarray:
    """Join the smallest cluster to the nearest other until none is under `smallest` cells."""
    clusters = np.unique(clusters, return_inverse=True)[1]
    sizes = np.bincount(clusters)
    sums, goes_to = group_sums(profiles, clusters, len(sizes)), np.arange(len(sizes))
    while np.count_nonzero(sizes) > 1 and sizes[sizes > 0].min() < smallest:
        alive = np.flatnonzero(sizes)
        small = alive[sizes[alive].argmin()]
        others = alive[alive != small]
        gaps = sums[others] / sizes[others, None] - sums[small] / sizes[small]
        partner = others[(gaps**2).sum(axis=1).argmin()]
        sums[partner], sizes[partner], sizes[small] = sums[partner] + sums[small], sizes[partner] + sizes[small], 0
        goes_to[goes_to == small] = partner
    return np.unique(goes_to[clusters], return_inverse=True)[1]


def pooled_factors(counts: Block, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Factors with a mean of 1, and which cells fell back on their library size. No cell may be empty."""
    totals = row_sums(counts)
    groups: list[np.ndarray] = []
    for cluster in np.unique(clusters):
        members = np.flatnonzero(clusters == cluster)
        n_parts = -(-len(members) // _MAX_CLUSTER)
        groups += [members[part::n_parts] for part in range(n_parts)]

    factors, fell_back = np.empty(len(totals)), np.zeros(len(totals), bool)
    averages = []
    for members in groups:
        ranked = members[np.argsort(totals[members], kind="stable")]
        ring = np.concatenate([ranked[::2], ranked[1::2][::-1]])
        library = totals[ring] / totals[ring].mean()
        scaled = divide_rows(take_rows(counts, ring), library.astype(np.float32))
        average = np.asarray(scaled.sum(axis=0, dtype=np.float64)).ravel() / len(ring)
        averages.append(average)
        bias = _deconvolve(scaled, average)
        fell_back[ring] = failed = ~(bias > _SMALLEST_SHARE)
        factors[ring] = library * np.where(failed, 1 if failed.all() else np.median(bias[~failed]), bias)

    reference = averages[int(np.argmax([np.count_nonzero(average) for average in averages]))]
    for members, average in zip(groups, averages, strict=True):
        factors[members] *= _median_ratio(average, reference, _MIN_MEAN)
    return factors / factors.mean(), fell_back


def _deconvolve(scaled: Block, average: np.ndarray) -> np.ndarray:
    """Each cell's factor relative to its library size, or NaN if there is too little to pool. Rows form the ring."""
    n = scaled.shape[0]
    genes, sizes = np.flatnonzero(average >= _MIN_MEAN), POOL_SIZES[n >= POOL_SIZES]
    if len(genes) < MIN_GENES or len(sizes) == 0:
        return np.full(n, np.nan)
    scaled, expected = scaled[:, genes], average[genes]
    step = max(2 * sizes[-1], _CHUNK_ENTRIES // len(genes))

    def pool_medians(start: int) -> np.ndarray:
        n_pools = min(step, n - start)
        running = np.zeros((n_pools + sizes[-1], len(genes)), np.float32)
        ratios = as_dense(scaled[np.arange(start, start + len(running) - 1) % n]) / expected.astype(np.float32)
        for row, values in enumerate(ratios):  # several times faster than cumsum down the rows
            np.add(running[row], values, out=running[row + 1])
        return window_medians(running, sizes, n_pools)

    medians = np.hstack(list(imap(pool_medians, range(0, n, step))), dtype=np.float64)
    # Every pool is a window on the ring, so the least-squares system is circulant and an FFT solves it.
    windows = np.fft.rfft(np.arange(n) < sizes[:, None])
    right = (windows * np.fft.rfft(medians)).sum(axis=0) + _PRIOR_WEIGHT * np.fft.rfft(np.ones(n))
    return np.fft.irfft(right / ((np.abs(windows) ** 2).sum(axis=0) + _PRIOR_WEIGHT), n)


@kernel()
def window_medians(running: np.ndarray, sizes: np.ndarray, n_windows: int) -> np.ndarray:
    """The median of ``running[start + size] - running[start]``, for each size and start. No column may descend.

    A window's median lies close to the last one's. So the values under a guess are counted, which vectorises, until
    the guess splits them at the middle. Floats that are not negative sort as their bits do.
    """
    width = running.shape[1]
    middle, medians = width // 2, np.empty((len(sizes), n_windows), np.float32)
    sums, pair = np.empty(width, np.float32), np.empty(2, np.float32)
    bits, pair_bits = sums.view(np.int32), pair.view(np.int32)
    guesses = sizes.astype(np.float32).view(np.int32).astype(np.int64)
    spacing = 2**23 // width + 1  # between values near the middle, if they spread over a factor of two
    for start in range(n_windows):
        for number, size in enumerate(sizes):
            first, last = running[start], running[start + size]
            for gene in range(width):
                sums[gene] = last[gene] - first[gene]
            low, high, n_low, n_high, guess = 0, 2**31 - 1, 0, width, guesses[number]
            for attempt in range(128):  # at least every other one halves the range
                limit, count = np.int32(guess), np.int32(0)  # 32 bits, so that a vector holds eight
                for gene in range(width):
                    count = np.int32(count + (bits[gene] < limit))
                n_under = int(count)
                if n_under <= middle:
                    low, n_low = guess, n_under
                else:
                    high, n_high = guess, n_under
                if n_under == middle or high - low == 1:
                    break
                if attempt >= 6 and attempt % 2:
                    guess = (low + high) // 2
                elif low > 0 and high < 2**31 - 1:
                    guess = low + (high - low) * (middle - n_low + 1) // (n_high - n_low + 1)
                else:
                    guess += (middle - n_under) * spacing << min(attempt, 16)
                guess = min(max(guess, low + 1), high - 1)
            limit, under, over = np.int32(low), np.int32(0), np.int32(2**31 - 1)
            for gene in range(width):
                under = max(under, bits[gene] if bits[gene] < limit else np.int32(0))
                over = min(over, np.int32(2**31 - 1) if bits[gene] < limit else bits[gene])
            pair_bits[0], pair_bits[1] = under if n_low == middle and width % 2 == 0 else over, over
            medians[number, start], guesses[number] = (pair[0] + pair[1]) / 2, max(int(over), 1)
    return medians


def _median_ratio(profile: np.ndarray, reference: np.ndarray, min_mean: float) -> float:
    """Over the genes that are abundant in the two together. Failing that, the ratio of the sums."""
    total, reference_total = profile.sum(), reference.sum()
    if total == 0 or reference_total == 0:
        return 1.0
    abundant = (profile / total + reference / reference_total) * (total + reference_total) / 4 >= min_mean
    with np.errstate(divide="ignore"):
        ratio = np.median(profile[abundant] / reference[abundant]) if abundant.sum() >= MIN_GENES else 0
    return float(ratio if 0 < ratio < np.inf else total / reference_total)


def rescale_batches(counts: Matrix, factors: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Scale each batch's factors so that its typical gene comes out as in the shallowest batch."""
    sizes = np.bincount(batches)
    factors = factors / (np.bincount(batches, factors) / sizes)[batches]
    averages = group_sums(divided(counts, factors), batches, len(sizes)) / sizes[:, None]
    overall = averages.mean(axis=0)
    depths = [_median_ratio(average, overall, 1.0) for average in averages]
    candidates = np.sort(np.argsort(depths, kind="stable")[:_SHALLOW_BATCHES])

    def ratio(one: int, other: int) -> float:
        return 1 / ratio(other, one) if other < one else _median_ratio(averages[one], averages[other], 1.0)

    ratios = np.array([[ratio(one, other) for other in range(len(sizes))] for one in candidates])
    return factors / ratios[ratios.min(axis=1).argmin()][batches]

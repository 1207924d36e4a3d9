"""The smallest values in each row of a matrix that comes a tile at a time."""

import numpy as np

from .kernels import kernel

_RUN = 64  # values that are tested at once
_LOWEST = np.float32(-1e38)  # stands for -inf, from which no interval can be halved


class Smallest:
    """Each row gathers the values below its limit. At twice `k` of them, it keeps the best `k` and lowers the limit.

    For many neighbours this is faster than a heap. Threads may offer tiles that share no row.
    """

    def __init__(self, n_rows: int, k: int) -> None:
        self._k = k
        self._values = np.empty((n_rows, 2 * k + _RUN), np.float32)
        self._items = np.empty(self._values.shape, np.int32)
        self._values[:, :k], self._items[:, :k] = np.inf, 0  # for a row that is offered too few
        self._counts, self._limits = np.zeros(n_rows, np.int32), np.full(n_rows, np.inf, np.float32)

    def offer(self, tile: np.ndarray, rows: np.ndarray, first: int) -> None:
        """Offer ``tile[i, j]``, as item ``first + j``, to row ``rows[i]``."""
        _gather(tile, rows, first, self._values, self._items, self._counts, self._limits, self._k, 2 * self._k)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's `k` best items and their values, in the order of their offer. Of equal values, the first stay."""
        n, k = len(self._counts), self._k
        nothing = np.full((n, 1), np.inf, np.float32)
        _gather(nothing, np.arange(n), 0, self._values, self._items, self._counts, self._limits, k, k + 1)
        return self._items[:, :k].copy(), self._values[:, :k].copy()


@kernel()
def _gather(
    tile: np.ndarray,
    rows: np.ndarray,
    first: int,
    all_values: np.ndarray,
    all_items: np.ndarray,
    counts: np.ndarray,
    limits: np.ndarray,
    k: int,
    full: int,
) -> None:
    """The inner loops have no branches, so that they vectorise or at least are never mispredicted."""
    for i, row in enumerate(rows):
        values, items, count, limit = all_values[row], all_items[row], int(counts[row]), limits[row]
        for start in range(0, tile.shape[1], _RUN):
            run = tile[i, start : start + _RUN]
            hit = False
            for j in range(len(run)):
                hit |= run[j] < limit
            if hit:
                for j in range(len(run)):
                    values[np.uint64(count)], items[np.uint64(count)] = max(run[j], _LOWEST), first + start + j
                    count += run[j] < limit
            if count < full:
                continue
            # Halve an interval until `k` values are at most its top, or it ends among equal values.
            low, limit, n_low = values[0], values[0], 0
            for j in range(count):
                low, limit = min(low, values[j]), max(limit, values[j])
            low, n_high = np.nextafter(low, np.float32(-np.inf)), count
            while n_high > k:
                middle, n_middle = low + (limit - low) / np.float32(2), np.int32(0)
                if not low < middle < limit:
                    break
                for j in range(count):
                    n_middle = np.int32(n_middle + (values[j] <= middle))
                if n_middle < k:
                    low, n_low = middle, int(n_middle)
                else:
                    limit, n_high = middle, int(n_middle)
            offered, count, room = count, 0, k - n_low
            for j in range(offered):
                value = values[j]
                values[np.uint64(count)], items[np.uint64(count)] = value, items[j]
                last = (value > low) & (value <= limit) & (room > 0)
                room -= last
                count += (value <= low) | last
        counts[row], limits[row] = count, limit

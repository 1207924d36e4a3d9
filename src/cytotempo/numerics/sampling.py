"""Random samples of cells, and of their counts."""

import numpy as np
import pandas as pd
from scipy import sparse

from .blocks import Block, Matrix, stack_blocks


def row_keys(block: Block) -> np.ndarray:
    """A number for each row that depends on its values alone, and differs between rows that differ."""
    return block @ np.random.default_rng(0).integers(-(2**24), 2**24, block.shape[1]).astype(np.float64)


def content_order(matrix: Matrix) -> np.ndarray:
    """The rows in an order that their values fix. What is drawn from it does not depend on how they were stored."""
    return np.argsort(stack_blocks(row_keys, matrix), kind="stable")


def random_cells(
    n_cells: int,
    most: int,
    seed: int | np.random.Generator = 0,
    groups: np.ndarray | None = None,
    per_group: int = 20,
) -> np.ndarray:
    """The ascending positions of at most `most` cells. With `groups`, the first `per_group` of each go in first."""
    rng = np.random.default_rng(seed)
    if groups is None:
        return np.sort(rng.choice(n_cells, min(n_cells, most), replace=False))
    priority = rng.random(n_cells)
    if n_cells <= most:  # only now, so that a generator that was passed in moves on by as much
        return np.arange(n_cells)
    priority -= pd.Series(priority).groupby(groups).rank().to_numpy() <= per_group
    return np.sort(np.argsort(priority)[:most])


def thin(block: Block, rates: np.ndarray, rng: np.random.Generator) -> sparse.csr_matrix:
    """Keep each count with its row's probability."""
    kept = sparse.csr_matrix(block, dtype=np.float32, copy=True)
    rates = np.repeat(rates, np.diff(kept.indptr))
    fraction, whole = np.modf(kept.data)  # a fraction of a count stays or goes as a whole
    kept.data[:] = rng.binomial(whole.astype(np.int64), rates)
    kept.data += fraction * (rng.random(len(fraction), np.float32) < rates)
    kept.eliminate_zeros()
    return kept

"""Genes that some samples never measured, and that an outer join has filled with zeros."""

import numpy as np
from scipy import sparse

from ..numerics.moments import group_sums

# A gene that is switched off still leaks: on the real time courses and cell types that we have, genes seen in no cell
# of a group are at most about as many as those seen in one or two. A join makes zeros alone.
_ZEROS_PER_LEAK = 3
_FEWEST_GENES = 5  # fewer may be a knockout, so they stay and are named
_EXPECTED_CELLS = (3, 10)  # the lower bound finds a join of filtered samples, the higher one a few common genes
_COMMON_CELLS = 30  # expected; one gene alone needs more than many together
_SAME_REFERENCE = 0.9  # share of a sample's missing genes that another lacks too


def missing_genes(values: sparse.csr_matrix, samples: np.ndarray) -> np.ndarray:
    """A mask of the genes that some of the samples lack. Cells in sample -1 are left out."""
    seen = _cells_that_show(values, samples)
    missing = np.zeros(values.shape[1], bool)
    for own in seen:
        expected = _expected(own, seen.sum(axis=0))
        if not any(_has_excess_zeros(own[expected >= least]) for least in _EXPECTED_CELLS):
            continue
        # Samples that lack the same genes tell together which of the rarer genes they lack.
        sure = (own == 0) & (expected >= _EXPECTED_CELLS[0])
        alike = (seen[:, sure] == 0) @ expected[sure] >= _SAME_REFERENCE * expected[sure].sum()
        together = seen[alike].sum(axis=0)
        missing |= (together == 0) & (_expected(together, seen.sum(axis=0)) >= 1)
        missing |= (own == 0) & (expected >= _EXPECTED_CELLS[1])
    return missing


def silent_genes(values: sparse.csr_matrix, samples: np.ndarray) -> np.ndarray:
    """Genes that a sample lacks, though far commoner than any that leak in it, as after a knockout or a join."""
    seen = _cells_that_show(values, samples)
    silent = np.zeros(values.shape[1], bool)
    for own in seen:
        expected = _expected(own, seen.sum(axis=0))
        leaking = expected[_leaks(own)].max(initial=0)
        silent |= (own == 0) & (expected >= max(_COMMON_CELLS, 2 * leaking))
    return silent


def _cells_that_show(values: sparse.csr_matrix, samples: np.ndarray) -> np.ndarray:
    detected = sparse.csr_matrix((values.data != 0, values.indices, values.indptr), values.shape, dtype=np.float32)
    return group_sums(detected, samples, samples.max() + 1)


def _expected(own: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """The cells of a sample in which each gene should be seen, going by the other samples and its depth."""
    others = everyone - own
    return others * own.sum() / max(others.sum(), 1)


def _leaks(cells: np.ndarray) -> np.ndarray:
    return (cells > 0) & (cells <= 2)


def _has_excess_zeros(cells: np.ndarray) -> bool:
    leaks = np.count_nonzero(_leaks(cells))
    return bool(np.count_nonzero(cells == 0) >= _FEWEST_GENES + _ZEROS_PER_LEAK * leaks)

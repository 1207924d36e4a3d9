"""How far each edge of a trajectory can be trusted."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from .paga import connectivity

# A constant, and the weights of `edge_evidence`: a logistic fit by ``python -m benchmarks.study_descent trajectory``.
WEIGHTS = np.array([-2.49, 1.17, 4.15])
# Why an edge is no finding.
DOUBTFUL = "doubtful"
UNLIKELY = "more likely false than true"
TIED = "pseudotime does not order the two states"
ON_RING = "on a ring, whose direction pseudotime cannot tell"
NEAR_TIE = 0.4  # the order of two states in which 70% of pairs of cells run one way


def edge_evidence(graph: sparse.csr_matrix, codes: np.ndarray, pseudotime: np.ndarray, n_states: int) -> np.ndarray:
    """Two tables of [a, b]: the order of the two states, and a's share of what leads into b.

    The order is the share of pairs of cells in which a's comes first, less the share in which b's does. What leads
    into b is its connectivity with each earlier state, weighted by that order.
    """
    reached = np.isfinite(pseudotime)
    times = [np.sort(pseudotime[reached & (codes == state)]) for state in range(n_states)]
    sizes = np.array([max(len(own), 1) for own in times])
    earlier = np.array(
        [np.bincount(codes[reached], np.searchsorted(own, pseudotime[reached]), n_states) for own in times]
    )
    order = (earlier - earlier.T) / np.outer(sizes, sizes)
    leading = connectivity(graph, codes, n_states, "v1.0") * np.maximum(order, 0)
    return np.stack([order, leading / np.maximum(leading.sum(axis=0), 1e-300)])


def edge_confidence(evidence: np.ndarray) -> np.ndarray:
    """The probability that b arises from a, given that the network links them and that the root is right."""
    return expit(WEIGHTS[0] + np.tensordot(WEIGHTS[1:], evidence, 1))

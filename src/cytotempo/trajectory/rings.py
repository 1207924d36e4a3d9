"""Rings of states. Pseudotime grows both ways round one, so it cannot tell a cycle from two paths that meet."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .paga import connectivity, strong_links

# Share of the shortest of three states' borders that touches all three. Siblings in our real and simulated lineages
# have 0.3 or more, and three states round a hole have under 0.05.
_MEETING = 0.1


def rings(graph: sparse.csr_matrix, codes: np.ndarray, n_states: int, cutoff: float) -> np.ndarray:
    """States x states: whether the two lie on one closed path round a hole among the cells.

    Siblings touch where they part, which also closes a path. But there all three states meet, and leave no hole.
    """
    # A cycle is thin where cells pass quickly. At a quarter of the cutoff, stray cells close rings in the pancreas.
    links = strong_links(connectivity(graph, codes, n_states, "v1.0"), cutoff / 2, adaptive=True)
    linked = np.zeros((n_states, n_states), bool)
    linked[links[:, 0], links[:, 1]] = linked[links[:, 1], links[:, 0]] = True
    own = sparse.identity(n_states, np.float32, format="csr")[codes]
    touches = (graph @ own + own > 0).astype(np.float32)
    borders = (touches.T @ touches).toarray()

    ways_round = []  # a state, and a neighbour through which a path returns to it
    for state, near in enumerate(touches.T.tocsr()):
        meetings = (touches[near.indices].T @ touches[near.indices]).toarray()
        shortest = np.minimum(borders, np.minimum.outer(borders[state], borders[state]))
        ways_round += [(state, one) for one in _ways_round(linked, linked & (meetings > _MEETING * shortest), state)]

    together = np.zeros_like(linked)
    if ways_round:
        import networkx as nx

        for block in nx.biconnected_components(nx.from_numpy_array(linked)):  # not the branches that leave a ring
            if any(block.issuperset(pair) for pair in ways_round):
                together[np.ix_(list(block), list(block))] = True
    return together


def _ways_round(linked: np.ndarray, meet: np.ndarray, state: int) -> list[int]:
    """The state's neighbours that are joined, without it, to a neighbour on another of its sides."""
    exits = np.flatnonzero(linked[state])
    sides = connected_components(meet[np.ix_(exits, exits)], directed=False)[1]
    others = np.arange(len(linked)) != state
    pieces = connected_components(linked & np.outer(others, others), directed=False)[1][exits]
    return [int(one) for one, piece in zip(exits, pieces, strict=True) if np.ptp(sides[pieces == piece]) > 0]

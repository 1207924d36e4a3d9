"""Diffusion pseudotime (Haghverdi et al. 2016)."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from ..numerics.eigen import Eigenpairs, largest_eigenpairs
from ..numerics.graph import degree_normalise
from ..numerics.moments import distances_from
from ..numerics.spectrum import filtered_eigenpairs, in_local_order

_LANCZOS_UP_TO = 50_000  # cells; beyond this its basis leaves the cache, and a filtered block is much faster


class DiffusionMap:
    """The eigenvectors of a symmetric graph, found once for any number of roots.

    Each vector is scaled by λ/(1-λ), except the first and any whose eigenvalue is above `stationary`. scanpy puts
    that bound at 0.9994, which the very vector that orders a long or densely sampled lineage exceeds.
    """

    def __init__(
        self, graph: sparse.csr_matrix, seed: int = 0, n_components: int = 20, stationary: float = 1.0
    ) -> None:
        self._transitions = degree_normalise(degree_normalise(graph, 1.0))
        self._transitions.eliminate_zeros()
        self._seed, self._n_components, self._stationary = seed, n_components, stationary
        # Each piece of the graph is solved alone, so stray pieces cannot use up the eigenvectors.
        self._piece = connected_components(self._transitions, directed=False)[1]
        self._solved: dict[int, np.ndarray] = {}
        self._coordinates(int(np.bincount(self._piece).argmax()))  # now, before threads ask for it

    def _coordinates(self, piece: int) -> np.ndarray:
        if piece not in self._solved:
            cells = np.flatnonzero(self._piece == piece)
            transitions = self._transitions if len(cells) == len(self._piece) else self._transitions[cells][:, cells]
            values, vectors = _eigenpairs(transitions, self._n_components, self._seed)
            scales = np.where(values > self._stationary, 1, values / np.maximum(1 - values, 1e-9))
            scales[0] = 1
            self._solved[piece] = vectors * scales
        return self._solved[piece]

    def pseudotime(self, root: int) -> np.ndarray:
        """Each cell's distance from the root cell, from 0 to 1, and infinite where the graph has no path to it."""
        reached = self._piece == self._piece[root]
        coordinates = self._coordinates(int(self._piece[root]))
        distance = distances_from(coordinates, coordinates[np.count_nonzero(reached[:root])])
        pseudotime = np.full(len(reached), np.inf)
        pseudotime[reached] = distance / (distance.max() or 1)
        return pseudotime

    def far_side(self, cells: np.ndarray) -> int:
        """Of these cells, one that is further from the rest than 95% of them, in the piece that holds most."""
        piece = int(np.bincount(self._piece[cells]).argmax())
        members = np.flatnonzero(self._piece == piece)
        coordinates, inside = self._coordinates(piece), np.isin(members, cells)
        rest = ~inside | inside.all()
        distance = distances_from(coordinates, rest @ coordinates / rest.sum())[inside]
        return int(members[inside][np.argsort(distance)[int(0.95 * len(distance))]])


def _eigenpairs(transitions: sparse.csr_matrix, k: int, seed: int) -> Eigenpairs:
    n = transitions.shape[0]
    if n <= _LANCZOS_UP_TO:
        return largest_eigenpairs(transitions, k, seed, tolerance=1e-6)
    (local,), place = in_local_order([transitions.astype(np.float32)])
    basis = filtered_eigenpairs(local.dot, n, k, seed, ceiling=1, floor=-1)[1][place].astype(np.float64)
    # float32 finds the subspace, but not how far below 1 its eigenvalues lie, which is what weighs them.
    values, rotation = linalg.eigh(basis.T @ (transitions @ basis), basis.T @ basis)
    return values[::-1], basis @ np.ascontiguousarray(rotation[:, ::-1])

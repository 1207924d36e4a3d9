"""Distances between groups of cells that do not depend on how many cells the groups have.

The squared distance between two centroids is too large, on average, by the sampling variance of each. That is why a
small state looks far from everything, and it is taken off here.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

# A state is described at a time by its cells nearest to that time: at least so many, and this share of them all.
_WINDOW_CELLS, _WINDOW_SHARE = 20, 0.1


class Centroids(NamedTuple):
    position: np.ndarray  # groups x dimensions
    error: np.ndarray  # the expected squared distance of each from its true place

    def pick(self, groups: np.ndarray | list[int]) -> "Centroids":
        return Centroids(self.position[groups], self.error[groups])

    def squared_distances(self, other: "Centroids") -> np.ndarray:
        observed = cdist(self.position, other.position, "sqeuclidean")
        # Groups that differ by less than their noise keep the order of what was observed.
        return np.maximum(observed - self.error[:, None] - other.error, observed / 100)


@dataclass(frozen=True)
class NodeSums:
    """Weighted sums over the cells of each node. The first two axes are times and states."""

    sizes: np.ndarray
    sums: np.ndarray
    noise: np.ndarray  # the variance of `sums`, added over dimensions

    def around(self, first: np.ndarray | int, last: np.ndarray | int) -> Centroids:
        """Each state's centroid over the times `first` to `last`, widened until it rests on enough cells.

        Limits of the shape (windows, 1, 1) give the centroids of several windows at once.
        """
        place = np.arange(len(self.sizes))[:, None]
        outside = np.maximum(np.maximum(first - place, place - last), 0)
        total = self.sizes.sum(axis=0)
        needed = np.minimum(np.maximum(_WINDOW_SHARE * total, _WINDOW_CELLS), total)
        order = np.argsort(outside, axis=-2, kind="stable")
        enough = self.sizes[order, np.arange(len(total))].cumsum(axis=-2) >= needed
        reach = np.take_along_axis(np.sort(outside, axis=-2), enough.argmax(axis=-2, keepdims=True), axis=-2)
        inside = (outside <= reach).astype(float)
        n = (inside * self.sizes).sum(axis=-2)
        position = np.einsum("...ts,tsd->...sd", inside, self.sums) / n[..., None]
        return Centroids(position, (inside * self.noise).sum(axis=-2) / n**2)

    def at(self, time: int) -> Centroids:
        """The centroids of one time's nodes. Those of absent states mean nothing."""
        n = np.maximum(self.sizes[time], 1)
        return Centroids(self.sums[time] / n[:, None], self.noise[time] / n**2)

    def part(self, times: np.ndarray, states: np.ndarray) -> "NodeSums":
        chosen = np.ix_(times, states)
        return NodeSums(self.sizes[chosen], self.sums[chosen], self.noise[chosen])


class Cells:
    """An embedding whose cells belong to nodes, summed again for each set of weights."""

    def __init__(self, embedding: np.ndarray, node: np.ndarray, shape: tuple[int, int], counted: np.ndarray) -> None:
        self._shape, self._node, self._counted = shape, node, counted
        self._embedding = embedding - embedding.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.variance = np.zeros(shape[1])
        whole = self.summed()
        squares = np.einsum("ij,ij->i", self._embedding, self._embedding, dtype=np.float64)
        scatter = self._per_node(squares * counted) - (whole.sums**2).sum(axis=2) / np.maximum(whole.sizes, 1)
        scatter, freedom = np.maximum(scatter, 0).sum(axis=0), np.maximum(whole.sizes - 1, 0).sum(axis=0)
        # One cell's worth of the pooled variance gives even a state of one cell a variance.
        self.variance = (scatter + scatter.sum() / max(freedom.sum(), 1)) / (freedom + 1)

    def _per_node(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._node, values, self._shape[0] * self._shape[1]).reshape(self._shape)

    def summed(self, weights: np.ndarray | int = 1) -> NodeSums:
        weights = np.asarray(weights * self._counted, np.float32)
        n_nodes, n_cells = self._shape[0] * self._shape[1], len(weights)
        sums = sparse.csc_matrix((weights, self._node, np.arange(n_cells + 1)), (n_nodes, n_cells)) @ self._embedding
        noise = self._per_node(weights**2) * self.variance
        return NodeSums(self._per_node(weights), sums.reshape(*self._shape, -1).astype(np.float64), noise)

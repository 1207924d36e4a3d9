"""A two-dimensional UMAP layout of a neighbour graph, for pictures.

It differs from umap-learn in three ways: the curve is 1/(1 + d²), that is a = b = 1, which needs no powers; it starts
from given coordinates and not from the graph's eigenvectors; and an edge's pushes are added up before the cell moves.
benchmarks/bench_libraries.py measures it beside umap-learn and igraph.
"""

import numpy as np
from scipy import sparse

from .kernels import kernel

# These three are umap-learn's.
_EPOCHS = 200
_NEGATIVE_SAMPLES = 5
_MAX_STEP = 4.0
_STRANGERS = 65_521  # random cells, reused in turn


def umap(graph: sparse.csr_matrix, start: np.ndarray, seed: int = 0) -> np.ndarray:
    """Lay out a symmetric graph, from the first two columns of `start`, such as principal components."""
    rng = np.random.default_rng(seed)
    places = np.zeros((graph.shape[0], 2))
    places[:, : start.shape[1]] = start[:, :2] - start[:, :2].mean(axis=0)
    places = 3 * places / np.maximum(places.std(axis=0), 1e-30) + rng.normal(0, 0.01, places.shape)
    edges = sparse.coo_matrix(graph)
    order = rng.permutation(np.flatnonzero((edges.row != edges.col) & (edges.data > 0)))
    rates = edges.data[order].astype(np.float64) / edges.data[order].max(initial=1e-30)
    strangers = rng.integers(len(places), size=max(_STRANGERS, 4 * len(places) + 1))
    # Unsigned indices spare numba's check for negative ones.
    heads, tails = edges.row[order].astype(np.uint32), edges.col[order].astype(np.uint32)
    _optimise(places, heads, tails, rates, strangers.astype(np.uint32))
    return places.astype(np.float32)


@kernel(error_model="numpy")
def _optimise(
    places: np.ndarray, heads: np.ndarray, tails: np.ndarray, rates: np.ndarray, strangers: np.ndarray
) -> None:
    draw, acting = 0, np.empty(len(heads), np.uint64)
    for epoch in range(_EPOCHS):
        pace, n_acting = 1 - epoch / _EPOCHS, 0
        # An edge acts as often as it is strong. They are listed first, as a branch for each would be mispredicted.
        for edge in range(len(heads)):
            acting[n_acting] = edge
            n_acting += int((epoch + 1) * rates[edge]) != int(epoch * rates[edge])
        for edge in acting[:n_acting]:
            head, tail = heads[edge], tails[edge]
            x, y = places[head, 0], places[head, 1]
            dx, dy = x - places[tail, 0], y - places[tail, 1]
            pull = 2 * pace / (1 + dx * dx + dy * dy)
            places[tail, 0] += pull * dx
            places[tail, 1] += pull * dy
            x, y = x - pull * dx, y - pull * dy
            push_x = push_y = 0.0
            for _ in range(_NEGATIVE_SAMPLES):
                draw = draw + 1 if draw + 1 < len(strangers) else 0
                other = strangers[draw]
                dx, dy = x - places[other, 0], y - places[other, 1]
                squared = dx * dx + dy * dy
                push = 2 / ((0.001 + squared) * (1 + squared)) if other != head else 0.0
                push_x += min(max(push * dx, -_MAX_STEP), _MAX_STEP)
                push_y += min(max(push * dy, -_MAX_STEP), _MAX_STEP)
            places[head, 0], places[head, 1] = x + pace * push_x, y + pace * push_y

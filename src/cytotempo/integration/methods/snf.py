"""Similarity network fusion: each view's network is diffused through the other's links, over and over.

The update is linear, so the fused network is applied to vectors and never formed.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from ...core.parallel import parallel_map
from ...core.parameters import Parameter
from ...numerics.eigen import Eigenpairs, block_eigenpairs
from ...numerics.spectrum import Multiply, direct_eigenpairs, in_local_order, is_small
from ..affinity import strongest_links
from ..coordinates import N_PCS, coordinates
from ..method import N_COMPONENTS, N_NEIGHBORS, Inputs, Integration, Method

PARAMETERS = (
    Parameter("k", int, 10, "Links of a cell in each layer's network.", grid=(30,), minimum=2, maximum=1000),
    Parameter("mu", float, 0.5, "Width of the affinity kernel.", grid=(0.3, 0.8), minimum=0.05, maximum=10),
    Parameter("n_rounds", int, 20, "Rounds of fusion.", minimum=1, maximum=200),
    Parameter(
        "laplacian",
        str,
        "random_walk",
        "The Laplacian whose eigenvectors embed the cells. The unnormalised one's can collapse onto outliers.",
        paper="unnormalised",
        choices=("random_walk", "unnormalised"),
    ),
    N_PCS,
    replace(N_COMPONENTS, default=20, grid=(10, 40)),
    N_NEIGHBORS,
)


def _fused_network(links: list[sparse.csr_matrix], n_rounds: int) -> Multiply:
    """The mean of the views' networks after the rounds P₁ ← S₁P₂S₁ᵀ + I and P₂ ← S₂P₁S₂ᵀ + I.

    The dense starting network is smoothed `n_rounds` times from each side, so a uniform one stands in for it.
    """
    reverse = [matrix.T.tocsr() for matrix in links]

    def one_view(block: np.ndarray, view: int) -> np.ndarray:
        inward = [block]
        for step in range(n_rounds):
            inward.append(reverse[(view + step) % 2] @ inward[-1])
        total = np.broadcast_to(inward.pop().mean(axis=0, dtype=np.float64).astype(np.float32), block.shape)
        for step in reversed(range(n_rounds)):
            total = links[(view + step) % 2] @ total
            total += inward.pop()
        return total

    def multiply(block: np.ndarray) -> np.ndarray:
        first, second = parallel_map(partial(one_view, np.ascontiguousarray(block, np.float32)), (0, 1))
        return (first + second) / 2

    return multiply


def _largest(multiply: Multiply, n: int, k: int, seed: int) -> Eigenpairs:
    # Products are dear here, and Lanczos needs fewer than a polynomial filter does.
    if is_small(n, k):
        return direct_eigenpairs(multiply, n, k)
    return block_eigenpairs(multiply, n, k, seed, block_size=8, tolerance=1e-4)


def _random_walk(network: Multiply, degrees: np.ndarray, k: int, seed: int) -> Eigenpairs:
    scale = degrees**-0.5
    values, vectors = _largest(lambda block: scale * network(scale * block), len(degrees), k, seed)
    vectors = scale * vectors
    return 1 - values, vectors / np.linalg.norm(vectors, axis=0)


def _unnormalised(network: Multiply, degrees: np.ndarray, k: int, seed: int) -> Eigenpairs:
    def symmetrised(block: np.ndarray) -> np.ndarray:
        plain, scaled = np.hsplit(network(np.hstack([block, block / degrees])), 2)
        return (plain / degrees + scaled) / 2

    sums = symmetrised(np.ones_like(degrees))
    shift = 2 * sums.max()  # above every eigenvalue of the Laplacian
    values, vectors = _largest(lambda block: (shift - sums) * block + symmetrised(block), len(degrees), k, seed)
    return shift - values, vectors


def _links(inputs: Inputs, view: int, n_pcs: int, k: int, mu: float) -> sparse.csr_matrix:
    return strongest_links(coordinates(inputs, view, n_pcs, ddof=1), k, mu, inputs.seed)


def snf(
    inputs: Inputs, *, k: int, mu: float, n_rounds: int, laplacian: str, n_pcs: int, n_components: int, n_neighbors: int
) -> Integration:
    links = [inputs.shared(("snf", v, n_pcs, k, mu), partial(_links, inputs, v, n_pcs, k, mu)) for v in (0, 1)]
    links, place = in_local_order(links)
    network = _fused_network(links, n_rounds)
    degrees = network(np.ones((inputs.n_cells, 1), np.float32))
    embed = _random_walk if laplacian == "random_walk" else _unnormalised
    values, vectors = embed(network, degrees, n_components, inputs.seed)
    return Integration.from_embedding(vectors[place], n_neighbors, inputs.seed, details={"eigenvalues": values})


METHOD = Method(
    "snf",
    "Similarity networks diffused through one another.",
    snf,
    PARAMETERS,
    6,
    max_cells=500_000,
    memory=lambda n_cells, width: 6500 * n_cells,
)

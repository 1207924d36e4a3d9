"""The denoised manifold of the cells: small overlapping pools of like cells, and the tangent plane at each.

All of it comes from each gene's total count. Given the total, the split into spliced and unspliced has noise of its
own, so the shape of the manifold cannot pass for a direction.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy import sparse

from ..integration.denoising import find_signal, with_variances
from ..numerics.blocks import Block, Derived, Matrix, as_dense, sum_blocks, take_rows
from ..numerics.graph import neighbor_matrix, row_normalise
from ..numerics.grouped_search import k_means
from ..numerics.neighbors import nearest_neighbors
from ..numerics.sampling import random_cells

# Set on simulated truth, the pancreas and nulls. Nearby values moved the accuracy by about 0.02.
_CELLS_A_POOL = 8, 24
_UNSPLICED_A_POOL = 2000  # counts; shallow cells need larger pools
_MOST_POOLS = 300
_MOST_POOLINGS = 3
_POOLS_IN_ALL = 600
_POOLS_A_CELL = 10
_NEIGHBORS = 14, 25  # pools that give a pool its tangents
_CELLS_A_TANGENT = 200  # more would blur the branches of a large tree
_TANGENTS = 4
_PATTERNS = 20
_WIDER_STEPS = 4

_COMPONENTS = 30
_FITTED_CELLS = 10_000  # enough to find the components and to place the pools; every cell is then pooled
_RARE_COUNT = 0.02  # as in fused
_COMPRESSION = 0.8  # between fused's 2/3, which favours rare states, and PCA's 1, which favours the main lineage


@dataclass(frozen=True)
class Manifold:
    members: sparse.csr_matrix  # cells x pools; each cell's weights add up to 1
    around: sparse.csr_matrix  # pools x pools: a mean over each pool's surroundings
    slopes: sparse.csr_matrix  # (pools * tangents) x pools: from values at the pools to their change along the tangents
    sizes: np.ndarray  # pools x 1: the sum of the members' size factors
    depths: np.ndarray  # pools x 1: a pool's mean is as precise as that of this many cells of average size

    def cell_sizes(self) -> np.ndarray:
        """Pools x 1: the mean size factor of the members."""
        return self.sizes / np.asarray(self.members.sum(axis=0)).T

    def means(self, counts: Matrix) -> np.ndarray:
        """Pools x genes: the counts of a cell of average size."""
        return (sum_blocks(_pooled, counts, self.members) / self.sizes).astype(np.float32)

    def average(self, values: np.ndarray) -> np.ndarray:
        return (values * self.depths).sum(axis=0) / self.depths.sum()

    def along_tangents(self, values: np.ndarray) -> np.ndarray:
        """Pools x tangents x columns. A tangent is as long as the cells spread along it."""
        return (self.slopes @ values).reshape(len(values), -1, values.shape[1])

    def inward(self, values: np.ndarray) -> np.ndarray:
        """From each pool's values to the mean of its wider surroundings. It is near zero in the midst of a lineage."""
        return reduce(lambda mean, _: self.around @ mean, range(_WIDER_STEPS), values) - values

    def patterns(self, means: np.ndarray) -> np.ndarray:
        """Pools x components: the leading ways in which the genes vary together. They are orthonormal."""
        roots = np.sqrt(means)
        scaled = (roots - self.average(roots)) * np.sqrt(self.depths)
        return np.linalg.eigh(scaled @ scaled.T)[1][:, ::-1][:, :_PATTERNS]

    def denoised(self, means: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        """Each gene as a sum of the patterns, with those shrunk away that it shows no more than its noise."""
        roots, precision = np.sqrt(means + 0.1 / self.depths), np.sqrt(self.depths)
        centre = self.average(roots)
        loadings = patterns.T @ ((roots - centre) * precision)
        weakest = (loadings[-len(loadings) // 3 :] ** 2).mean(axis=0)
        strength = loadings**2 / ((weakest + np.median(weakest)) / 2 + 1e-12)
        # A pattern that many genes share is likely in one more, though its own loading is weak.
        signal = np.maximum(strength - 1, 0) + 0.5 * np.clip(strength.mean(axis=1, keepdims=True) - 1, 0, 1)
        return np.maximum(patterns @ (loadings * signal / (signal + 1)) / precision + centre, 0) ** 2

    def log_sizes(self, factors: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        """Pools x 1: how much RNA their cells hold, as far as that differs by more than the luck of capture."""
        logs = np.log(self.cell_sizes())
        luck = (np.log(factors) - self.members @ logs[:, 0]).var() * self.depths.sum() / factors.sum()
        precision = np.sqrt(self.depths)
        loadings = patterns.T @ ((logs - self.average(logs)) * precision)
        kept = np.maximum(1 - 2 * luck / (loadings**2 + 1e-12), 0)
        return (patterns @ (loadings * kept) / precision).astype(np.float32)


def _pooled(counts: Block, members: Block) -> np.ndarray:
    return members.T @ as_dense(counts)


def _log_total(depth: float, spliced: Block, unspliced: Block) -> Block:
    total = sparse.csr_matrix(spliced + unspliced)
    depths = np.maximum(total @ np.ones(total.shape[1], np.float32), 1e-6)
    total.data = np.log1p(total.data * np.repeat(depth / depths, np.diff(total.indptr)))
    return total


def total_embedding(spliced: Matrix, unspliced: Matrix, order: np.ndarray, seed: int) -> np.ndarray:
    """The components of the two layers' sum that rise above the noise, as `fused` finds and weights them."""
    some = np.sort(order[random_cells(len(order), _FITTED_CELLS, seed)])
    mean = np.asarray((take_rows(spliced, some) + take_rows(unspliced, some)).mean(axis=0)).ravel()
    logged = Derived(partial(_log_total, float(mean.sum())), (spliced, unspliced), spliced.shape[1])
    scores = find_signal(logged, mean / (mean + _RARE_COUNT), max_rank=_COMPONENTS, seed=seed, cells=some)
    if not scores.size:  # cells that are all alike are pooled at random, and then show no direction
        return np.random.default_rng(seed).standard_normal((len(scores), _TANGENTS), np.float32)[np.argsort(order)]
    strengths = np.maximum(scores.var(axis=0), 1.01)
    return with_variances(scores, (1 - 1 / strengths) * strengths**_COMPRESSION)


def count_pools(n_cells: int, unspliced_a_cell: float) -> tuple[int, int]:
    """The number of pools, and how often they are drawn: a fit to few cells depends on where the pools fall."""
    size = np.clip(_UNSPLICED_A_POOL / max(unspliced_a_cell, 1), *_CELLS_A_POOL)
    n_pools = int(np.clip(n_cells // size, min(n_cells // 2, 32), _MOST_POOLS))
    return n_pools, 1 if n_cells > _FITTED_CELLS else min(_POOLS_IN_ALL // n_pools, _MOST_POOLINGS)


def find_manifold(embedding: np.ndarray, factors: np.ndarray, order: np.ndarray, n_pools: int, seed: int) -> Manifold:
    """`factors` are the cells' size factors, and `order` is that in which cells are drawn."""
    rng = np.random.default_rng(seed)
    points = embedding[order[random_cells(len(order), _FITTED_CELLS, rng)]]
    centres = k_means(points, points[random_cells(len(points), n_pools, rng)], 3)[0]
    near = nearest_neighbors(centres, min(_POOLS_A_CELL, len(centres) // 4 + 1) + 1, queries=embedding, seed=seed)
    squares = near.distances**2
    weights = ((squares[:, -1:] - squares) / (squares[:, -1:] - squares[:, :1] + 1e-9)) ** 2 + 1e-6
    members = row_normalise(neighbor_matrix(near.indices, weights, len(centres))).astype(np.float32)
    members = members[:, members.getnnz(axis=0) > 0]
    sizes = members.T @ factors
    depths = sizes**2 / (members.power(2).T @ factors)
    around, slopes = _tangents(members.T @ embedding / np.asarray(members.sum(axis=0)).T, len(embedding), seed)
    return Manifold(members, around, slopes, sizes[:, None], depths[:, None])


def _tangents(centres: np.ndarray, n_cells: int, seed: int) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """The principal axes of the pools around each pool."""
    n = len(centres)
    most = np.clip(_CELLS_A_TANGENT * n // n_cells, *_NEIGHBORS)
    near = nearest_neighbors(centres, int(np.clip(n // 7, 8, most)), queries=centres, seed=seed)
    weights = np.exp(-2 * (near.distances / (near.distances[:, -1:] + 1e-9)) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    roots, places = np.sqrt(weights)[:, :, None], centres[near.indices].astype(np.float64)
    spread = roots * (places - (weights[:, :, None] * places).sum(axis=1, keepdims=True))
    axes, lengths, _ = np.linalg.svd(spread, full_matrices=False)
    axes = (roots * axes * (lengths > 1e-6 * lengths[:, :1])[:, None])[:, :, :_TANGENTS]
    rows = axes.transpose(0, 2, 1).reshape(-1, weights.shape[1]).astype(np.float32)
    slopes = neighbor_matrix(np.repeat(near.indices, axes.shape[2], axis=0), rows, n)
    return neighbor_matrix(near.indices, weights.astype(np.float32)), slopes

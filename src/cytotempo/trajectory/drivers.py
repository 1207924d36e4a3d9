"""The predictive genes of a trajectory: those that best predict the cells' weights on its milestones."""

import hashlib

import numpy as np

from ..core.parallel import parallel_map
from ..numerics.blocks import Block
from .forest import bin_genes, importances
from .model import Trajectory

MAX_CELLS = 10_000  # a tree sees 250 cells, so a larger pool adds nothing
_MAX_CACHED_BYTES = 2**26


class Drivers:
    """Forests on one expression matrix. Genes are binned once, and a target that recurs is fitted once."""

    def __init__(self, expression: Block, cells: np.ndarray, seed: int) -> None:
        """`expression` has the rows of `cells`, which ascend, and are the only ones that the forests can use."""
        self._cells, self._seed = cells, seed
        self._bins = bin_genes(expression)
        self._fitted: dict[bytes, np.ndarray] = {}

    def importances(
        self, trajectory: Trajectory, cells: np.ndarray, n_trees: int, stream: int = 0, description: str | None = None
    ) -> np.ndarray:
        """Each gene's importance over some of the cells, averaged over the simplified trajectory's milestones.

        Forests with different values of `stream` (0 or 1) draw their cells and genes independently.
        """
        cells = cells[trajectory.edge[cells] >= 0]
        if len(cells) < 3:
            return np.zeros(len(self._bins))
        columns = self._cells.searchsorted(cells)
        targets = trajectory.of_cells(cells).simplified().percentages()
        fitted = parallel_map(
            lambda target: self._fit(columns, target, n_trees, stream), targets, description, unit="forests"
        )
        return np.mean(fitted, axis=0)

    def _fit(self, columns: np.ndarray, target: np.ndarray, n_trees: int, stream: int) -> np.ndarray:
        # p and 1 - p give the same splits. The forest is a function of the key alone, so the cache changes no result.
        target = np.round(1 - target if target[0] > 0.5 else target, 6) + 0.0
        key = hashlib.sha256(columns.tobytes() + target.tobytes() + f"{n_trees} {stream}".encode()).digest()
        found = self._fitted.get(key)
        if found is None:
            found = importances(self._bins, columns, target, n_trees, 2 * self._seed + stream)
            if len(self._fitted) * found.nbytes < _MAX_CACHED_BYTES:
                self._fitted[key] = found
        return found


def sample_cells(cells: np.ndarray, groups: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """About `size` of the cells, ascending: the same share of each group, rounded up. `groups` covers all cells."""
    members = (cells[groups[cells] == group] for group in np.unique(groups[cells]))
    drawn = [rng.permutation(group)[: int(np.ceil(size * len(group) / len(cells)))] for group in members]
    return np.sort(np.concatenate([cells[:0], *drawn]))

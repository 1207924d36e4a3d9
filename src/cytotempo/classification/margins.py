"""Fit a support vector machine to a given kernel, with one contest for each two classes.

The problem, the choice of cells (Fan, Chen and Lin 2005) and the decision values are those of scikit-learn's SVC, whose
import and checks take longer than all the fits of a small comparison.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..numerics.kernels import kernel

_TOLERANCE, _LEAST_CURVATURE = 1e-3, 1e-12  # libsvm's


class Machine(NamedTuple):
    classes: np.ndarray
    support: np.ndarray  # the training cells that have any weight, by class
    weights: list[np.ndarray]  # for each class: [its cell, the rival class]
    offsets: np.ndarray  # [class, rival]

    def decide(self, similarity: np.ndarray, n_classes: int) -> np.ndarray:
        """From the kernel with the `support`, a value for each class. The largest wins; unseen classes have -inf."""
        parts = np.split(similarity, np.cumsum([len(own) for own in self.weights[:-1]], dtype=int), axis=1)
        pulls = np.stack([part @ own for part, own in zip(parts, self.weights, strict=True)], axis=1)
        margins = pulls - pulls.swapaxes(1, 2) + self.offsets  # [cell, class, rival]
        values = margins.sum(axis=2)
        if len(self.classes) > 2:  # the contests that are won count, and the margins only break ties
            values = (margins > 0).sum(axis=2) + values / (3 * (np.abs(values) + 1))
        decisions = np.full((len(similarity), n_classes), -np.inf)
        decisions[:, self.classes] = values
        return decisions


def fit_machine(similarity: np.ndarray, truth: np.ndarray, costs: np.ndarray, most_steps: int) -> Machine | None:
    """`costs` are of each cell's errors. Returns None if a contest is not settled in `most_steps`."""
    classes = np.unique(truth)
    members = [np.flatnonzero(truth == code) for code in classes]
    weights, offsets = np.zeros((len(truth), len(classes))), np.zeros((len(classes), len(classes)))
    for one, rival in combinations(range(len(classes)), 2):
        cells = np.concatenate([members[one], members[rival]])
        signs = np.where(truth[cells] == classes[one], 1.0, -1.0)
        low, high = np.minimum(signs * costs[cells], 0), np.maximum(signs * costs[cells], 0)
        signed, errors = np.zeros(len(cells)), signs.copy()
        if not _optimise(similarity, cells, similarity[cells, cells], low, high, signed, errors, most_steps):
            return None
        weights[cells, np.where(signs > 0, rival, one)] = signs * signed
        free = (low < signed) & (signed < high)  # these lie on the margin
        bounds = errors[free] if free.any() else [errors[signed < high].max(), errors[signed > low].min()]
        offsets[one, rival] = np.mean(bounds)
    support = [cells[weights[cells].any(axis=1)] for cells in members]
    return Machine(classes, np.concatenate(support), [weights[cells] for cells in support], offsets - offsets.T)


@kernel(error_model="numpy")
def _optimise(
    similarity: np.ndarray,
    cells: np.ndarray,
    diagonal: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    signed: np.ndarray,
    errors: np.ndarray,
    most_steps: int,
) -> bool:
    """Move `signed` weight from one cell to another until no move lowers the `errors`, which are kept up to date."""
    for _ in range(most_steps):
        taker, largest = 0, -np.inf
        for cell in range(len(cells)):
            if errors[cell] > largest and signed[cell] < high[cell]:
                taker, largest = cell, errors[cell]
        row, giver, best, step, widest = similarity[cells[taker]], 0, 0.0, 0.0, 0.0
        for cell in range(len(cells)):
            gap = (largest - errors[cell]) * (signed[cell] > low[cell])
            curvature = max(diagonal[taker] + diagonal[cell] - 2 * row[cells[cell]], _LEAST_CURVATURE)
            widest = max(widest, gap)
            if gap * abs(gap) > best * curvature:
                giver, best, step = cell, gap * gap / curvature, gap / curvature
        if widest < _TOLERANCE:
            return True
        room, stock = high[taker] - signed[taker], signed[giver] - low[giver]
        step = min(step, room, stock)
        signed[taker] = high[taker] if step == room else signed[taker] + step
        signed[giver] = low[giver] if step == stock else signed[giver] - step
        other = similarity[cells[giver]]
        for cell in range(len(cells)):
            errors[cell] -= step * (row[cells[cell]] - other[cells[cell]])
    return False

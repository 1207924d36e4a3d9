"""A support vector machine whose kernel and cost are chosen on inner folds of its training cells."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ..core.errors import ConvergenceError
from ..design.folds import inner_folds
from .margins import fit_machine
from .metrics import balanced_accuracy

# A fit usually takes about as many steps as there are cells. A linear kernel at a high cost can take a thousand times
# more, and such a setting drops out of the search.
_SEARCH_STEPS = 20_000
_FINAL_STEPS = 5_000_000
_LEAST_SLOPE, _NEWTON_STEPS = 0.01, 100  # of the calibration, which usually takes five
_RIDGE = 1e-6  # on its slope, which decisions that are all but equal would leave without bound
_TESTED_AT_ONCE = 512  # cells; their kernel stays in the cache
_LINEAR = 0.0  # in place of a γ


@dataclass(frozen=True)
class Settings:
    costs: tuple[float, ...]
    gammas: tuple[float, ...]
    standardise: bool  # columns get equal variances that add up to 1, so that γ means the same for every embedding
    balanced: bool
    max_cells: int  # training cells, since the cost grows with their square
    max_search_cells: int  # those of them that the inner folds use


SETTINGS = {
    "default": Settings((1.0, 10.0), (1.0, 0.1), True, True, 1500, 600),
    "paper": Settings((0.1, 1.0, 10.0, 100.0), (1.0, 0.1, 0.01, 0.001, _LINEAR), False, False, 5000, 5000),
}


class Prediction(NamedTuple):
    predicted: np.ndarray  # by the decision rule
    probabilities: np.ndarray  # by Platt scaling
    gamma: float  # 0 for the linear kernel
    cost: float


def nested_svm(
    embedding: np.ndarray,
    codes: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    n_classes: int,
    *,
    donors: np.ndarray | None = None,
    settings: Settings = SETTINGS["default"],
    seed: int = 0,
) -> Prediction:
    """Predict the test cells. Nothing about them is read before the model is fixed."""
    rng = np.random.default_rng(seed)
    train = _thin(train, codes, settings.max_cells, rng)
    points, truth = embedding[train].astype(np.float64), codes[train]
    centre, scale = points.mean(axis=0), np.ones(points.shape[1])
    if settings.standardise:
        spread = points.std(axis=0)
        scale = np.where(spread > 1e-6 * spread.max(), spread, np.inf) * np.sqrt(points.shape[1])
    points = (points - centre) / scale

    searched = _thin(np.arange(len(train)), truth, settings.max_search_cells, rng)
    searched_donors = None if donors is None else donors[train[searched]]
    gamma, cost, sigmoids = _search(points[searched], truth[searched], searched_donors, n_classes, settings, seed)
    model = fit_machine(_kernel(points, points, gamma), truth, cost * _weights(truth, settings), _FINAL_STEPS)
    if model is None:
        raise ConvergenceError(f"The SVM did not converge in {_FINAL_STEPS:,} steps.")
    parts = np.array_split(test, len(test) // _TESTED_AT_ONCE + 1)
    support = points[model.support]
    kernels = (_kernel((embedding[part] - centre) / scale, support, gamma) for part in parts)
    decisions = np.concatenate([model.decide(kernel, n_classes) for kernel in kernels])
    probabilities = special.softmax(special.log_expit(decisions * sigmoids[0] + sigmoids[1]), axis=1)
    return Prediction(decisions.argmax(axis=1), probabilities, gamma, cost)


def _thin(cells: np.ndarray, codes: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` of the cells, taken from the largest classes first."""
    if len(cells) <= most:
        return cells
    cells = rng.permutation(cells)
    cells = cells[np.argsort(codes[cells], kind="stable")]
    place_in_class = np.arange(len(cells)) - np.searchsorted(codes[cells], codes[cells])
    return np.sort(cells[np.argsort(place_in_class, kind="stable")[:most]])


def _kernel(first: np.ndarray, second: np.ndarray, gamma: float) -> np.ndarray:
    if gamma == _LINEAR:
        return first @ second.T
    # One product gives -γ|a - b|². float32 is exact enough for a kernel, and its exp is several times faster.
    left = np.column_stack([2 * gamma * first, -gamma * (first**2).sum(axis=1), np.ones(len(first))])
    right = np.column_stack([second, np.ones(len(second)), -gamma * (second**2).sum(axis=1)])
    exponents = left @ right.T
    return np.exp(exponents, out=exponents, dtype=np.float32)


def _weights(truth: np.ndarray, settings: Settings) -> np.ndarray:
    sizes = np.bincount(truth)
    return len(truth) / np.count_nonzero(sizes) / sizes[truth] if settings.balanced else np.ones(len(truth))


def _search(
    points: np.ndarray, truth: np.ndarray, donors: np.ndarray | None, n_classes: int, settings: Settings, seed: int
) -> tuple[float, float, np.ndarray]:
    """The γ and cost with the best inner balanced accuracy, and sigmoids fitted to their held-out decisions."""
    inner = inner_folds(truth, donors, np.arange(len(truth)), seed)
    folds = [(fit, held) for fit, held in inner if np.ptp(truth[fit]) > 0]
    accuracies: dict[tuple[float, float], float] = dict.fromkeys(itertools.product(settings.gammas, settings.costs), 0)
    held_out = {candidate: np.full((len(truth), n_classes), -np.inf) for candidate in accuracies}
    for gamma, (fit, held) in itertools.product(settings.gammas, folds):
        among, across = _kernel(points[fit], points[fit], gamma), _kernel(points[held], points[fit], gamma)
        for cost in settings.costs:
            model = fit_machine(among, truth[fit], cost * _weights(truth[fit], settings), _SEARCH_STEPS)
            if model is None:
                accuracies[gamma, cost] = -np.inf
                continue
            decisions = model.decide(across[:, model.support], n_classes)
            held_out[gamma, cost][held] = decisions
            accuracies[gamma, cost] += balanced_accuracy(truth[held], decisions.argmax(axis=1))
    best = max(accuracies, key=accuracies.__getitem__)
    if accuracies[best] == -np.inf:
        raise ConvergenceError(f"With none of its settings did the SVM converge in {_SEARCH_STEPS:,} steps.")
    weights = _weights(truth, settings)
    sigmoids = [_platt(held_out[best][:, code], truth == code, weights) for code in range(n_classes)]
    return *best, np.transpose(sigmoids)


def _platt(decisions: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slope and offset of Platt's sigmoid. The slope stays positive, so calibration never reverses a ranking."""
    seen = np.isfinite(decisions)
    decisions, positive, weights = decisions[seen], positive[seen], weights[seen]
    targets = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))

    centre = decisions.sum() / max(len(decisions), 1)  # votes among many classes lie far from zero
    terms = np.column_stack([decisions - centre, np.ones(len(decisions))])

    def loss(sigmoid: np.ndarray) -> float:
        logits = terms @ sigmoid
        return float(weights @ (np.logaddexp(0, logits) - targets * logits) + _RIDGE * sigmoid[0] ** 2 / 2)

    sigmoid = np.array([1.0, 0.0])
    for _ in range(_NEWTON_STEPS):
        fitted = special.expit(terms @ sigmoid)
        gradient = (weights * (fitted - targets)) @ terms + [_RIDGE * sigmoid[0], 0]
        curvature = (weights * fitted * (1 - fitted) * terms.T) @ terms + _RIDGE * np.eye(2)
        slope = min(np.linalg.solve(curvature, gradient)[0], sigmoid[0] - _LEAST_SLOPE)
        step = np.array([slope, (gradient[1] - curvature[0, 1] * slope) / curvature[1, 1]])
        before = loss(sigmoid)
        while gradient @ step > 1e-9 and loss(sigmoid - step) > before - gradient @ step / 4:
            step /= 2
        if gradient @ step <= 1e-9:
            return np.array([sigmoid[0], sigmoid[1] - sigmoid[0] * centre])
        sigmoid -= step
    raise ConvergenceError("The calibration of the SVM's probabilities did not converge.")

"""A support vector machine whose kernel and cost are chosen on inner folds of its training cells."""

import itertools
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..core.errors import ConvergenceError
from ..design.folds import inner_folds
from .metrics import balanced_accuracy

# A fit usually takes about as many steps as there are cells. A linear kernel at a high cost can take a thousand times
# more, and such a setting drops out of the search.
_SEARCH_STEPS = 20_000
_FINAL_STEPS = 5_000_000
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
    model = _fit(_kernel(points, points, gamma), truth, cost, settings.balanced, _FINAL_STEPS)
    if model.fit_status_ != 0:
        raise ConvergenceError(f"The SVM did not converge in {_FINAL_STEPS:,} steps.")
    parts = np.array_split(test, len(test) // _TESTED_AT_ONCE + 1)
    support = points[model.support_]
    kernels = (_kernel((embedding[part] - centre) / scale, support, gamma) for part in parts)
    decisions = np.concatenate([_decide(model, kernel, n_classes) for kernel in kernels])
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
    # One product gives -γ|a - b|². libsvm keeps kernels in float32, in which exp is several times faster.
    left = np.column_stack([2 * gamma * first, -gamma * (first**2).sum(axis=1), np.ones(len(first))])
    right = np.column_stack([second, np.ones(len(second)), -gamma * (second**2).sum(axis=1)])
    exponents = left @ right.T
    return np.exp(exponents, out=exponents, dtype=np.float32)


@cache
def _svc() -> type:
    from sklearn.svm import SVC

    class CheckedByCaller(SVC):
        """Callers read ``fit_status_``. A filter on the warning would reach the user's own code too."""

        def _warn_from_fit_status(self) -> None:
            pass

    return CheckedByCaller


def _fit(kernel: np.ndarray, truth: np.ndarray, cost: float, balanced: bool, most_steps: int) -> Any:
    from sklearn import config_context

    sizes = np.bincount(truth)
    weights = len(truth) / np.count_nonzero(sizes) / sizes[truth] if balanced else None
    model = _svc()(C=cost, kernel="precomputed", max_iter=most_steps, random_state=0)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return model.fit(kernel, truth, sample_weight=weights)


def _decide(model: Any, kernel: np.ndarray, n_classes: int) -> np.ndarray:
    """One decision value a class, the largest for the predicted one; -inf for classes that the model never saw.

    These are scikit-learn's values, from the `kernel` with the support vectors alone.
    """
    decisions, n_seen = np.full((len(kernel), n_classes), -np.inf), len(model.classes_)
    if n_seen == 2:
        decisions[:, model.classes_] = (kernel @ model.dual_coef_.T + model.intercept_) * [-1, 1]
        return decisions
    # contests[i, :, j] is class i's margin over class j, to which the support vectors of both add.
    bounds, contests = np.append(0, np.cumsum(model.n_support_)), np.zeros((n_seen, len(kernel), n_seen))
    weights = (np.insert(model.dual_coef_[:, bounds[i] : bounds[i + 1]], i, 0, axis=0) for i in range(n_seen))
    for i, own in enumerate(weights):
        contests[i] = kernel[:, bounds[i] : bounds[i + 1]] @ own.T
    first, second = np.triu_indices(n_seen, 1)
    margins = contests[first, :, second] + contests[second, :, first] + model.intercept_[:, None]
    contests[first, :, second], contests[second, :, first] = margins, -margins
    votes, total = (contests > 0).sum(axis=2), contests.sum(axis=2)
    decisions[:, model.classes_] = (votes + total / (3 * (np.abs(total) + 1))).T  # the margins only break ties
    return decisions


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
            model = _fit(among, truth[fit], cost, settings.balanced, _SEARCH_STEPS)
            if model.fit_status_ != 0:
                accuracies[gamma, cost] = -np.inf
                continue
            decisions = _decide(model, across[:, model.support_], n_classes)
            held_out[gamma, cost][held] = decisions
            accuracies[gamma, cost] += balanced_accuracy(truth[held], decisions.argmax(axis=1))
    best = max(accuracies, key=accuracies.__getitem__)
    if accuracies[best] == -np.inf:
        raise ConvergenceError(f"With none of its settings did the SVM converge in {_SEARCH_STEPS:,} steps.")
    sizes = np.bincount(truth)
    weights = len(truth) / np.count_nonzero(sizes) / sizes[truth] if settings.balanced else np.ones(len(truth))
    sigmoids = [_platt(held_out[best][:, code], truth == code, weights) for code in range(n_classes)]
    return *best, np.transpose(sigmoids)


def _platt(decisions: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slope and offset of Platt's sigmoid. The slope stays positive, so calibration never reverses a ranking."""
    seen = np.isfinite(decisions)
    decisions, positive, weights = decisions[seen], positive[seen], weights[seen]
    targets = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))

    def loss(sigmoid: np.ndarray) -> tuple[float, np.ndarray]:
        logits = sigmoid[0] * decisions + sigmoid[1]
        errors = weights * (special.expit(logits) - targets)
        return weights @ (np.logaddexp(0, logits) - targets * logits), np.array([errors @ decisions, errors.sum()])

    from scipy.optimize import minimize  # slow to import

    found = minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=[(0.01, None), (None, None)])
    if found.status == 1:  # out of steps; status 2 is a line search that can gain no more on this convex loss
        raise ConvergenceError("The calibration of the SVM's probabilities did not converge.")
    return found.x

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from cytotempo.classification.margins import fit_machine
from cytotempo.classification.svm import _platt


@pytest.mark.parametrize("classes", [(0, 1), (0, 2, 3, 5)])
@pytest.mark.parametrize(("metric", "cost"), [("rbf", 10), ("rbf", 0.001), ("linear", 0.1)])
def test_decisions_are_scikit_learns(classes, metric, cost):
    rng = np.random.default_rng(0)
    truth, costs = rng.choice(classes, 300), cost * rng.uniform(0.5, 2, 200)
    points = rng.normal(size=(300, 6)) + np.eye(6)[truth]
    points[1:4] = points[0]  # identical cells, of several classes
    similarity = pairwise_kernels(points, points[:200], metric)
    machine = fit_machine(similarity[:200], truth[:200], costs, 10**6)
    ours = machine.decide(similarity[200:, machine.support], 6)
    peer = SVC(kernel="precomputed", tol=1e-6).fit(similarity[:200], truth[:200], sample_weight=costs)
    theirs = peer.decision_function(similarity[200:])
    theirs = np.column_stack([-theirs, theirs]) if len(classes) == 2 else theirs
    assert np.mean(np.abs(ours[:, classes] - theirs) < 0.005) > 0.98  # a contest that is all but tied may turn
    assert np.isneginf(np.delete(ours, classes, axis=1)).all()


@pytest.mark.parametrize(("gap", "spread"), [(1, 1), (-1, 1), (60, 1), (0, 0)])
def test_the_calibration_reaches_the_least_loss(gap, spread):
    rng = np.random.default_rng(0)
    positive, weights = np.arange(100) < 20, rng.uniform(0.5, 2, 100)
    decisions, targets = gap * positive + spread * rng.normal(size=100) + 3, np.where(positive, 21 / 22, 1 / 82)

    def loss(sigmoid):
        logits = sigmoid[0] * decisions + sigmoid[1]
        return -weights @ (targets * np.log(expit(logits)) + (1 - targets) * np.log(expit(-logits)))

    found = _platt(decisions, positive, weights)
    best = minimize(loss, [0.1, 0], bounds=[(0.01, 5), (-20, 20)])
    assert found[0] > 0.0099 and loss(found) < best.fun + 1e-6


@pytest.mark.parametrize(("level", "spread"), [(0, 1e-6), (10, 1e-4), (30, 1e-3)])
def test_decisions_that_are_all_but_equal_give_the_share_of_the_class(level, spread):
    positive = np.arange(600) < 120
    decisions = level + spread * (np.random.default_rng(0).normal(size=600) + 0.2 * positive)
    slope, offset = _platt(decisions, positive, np.ones(600))
    assert expit(slope * decisions + offset).mean() == pytest.approx(0.2, abs=0.005)

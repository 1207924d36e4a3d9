from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from cytotempo.classification.metrics import auc
from cytotempo.classification.svm import SETTINGS, nested_svm
from cytotempo.design.folds import inner_folds

TRAIN, TEST = np.arange(150), np.arange(150, 300)


def rings(n_classes):
    rng = np.random.default_rng(0)
    codes, angle = np.arange(300) % n_classes, rng.uniform(0, 2 * np.pi, 300)
    return (1 + codes + rng.normal(0, 0.25, 300))[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]), codes


@pytest.mark.parametrize("n_classes", [2, 3])
def test_equals_a_plain_grid_search(n_classes):
    points, codes = rings(n_classes)
    settings = replace(SETTINGS["paper"], costs=(0.1, 10.0), gammas=(0.01, 1.0, 0.0))
    found = nested_svm(points, codes, TRAIN, TEST, n_classes, settings=settings)
    grid = [{"gamma": [0.01, 1], "C": [0.1, 10]}, {"kernel": ["linear"], "C": [0.1, 10]}]
    folds = list(inner_folds(codes[TRAIN], None, TRAIN, seed=0))
    search = GridSearchCV(SVC(break_ties=True), grid, scoring="balanced_accuracy", cv=folds)
    search.fit(points[TRAIN], codes[TRAIN])
    assert {"C": found.cost, "gamma": found.gamma} == search.best_params_
    np.testing.assert_array_equal(found.predicted, search.predict(points[TEST]))
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1)
    assert auc(codes[TEST], found.probabilities) > 0.95


def test_scale_empty_columns_and_test_labels_make_no_difference():
    points, codes = rings(2)
    points = np.column_stack([points, np.zeros(300)])
    plain = nested_svm(points, codes, TRAIN, TEST, 2)
    other = nested_svm(1024 * points, np.concatenate([codes[TRAIN], 1 - codes[TEST]]), TRAIN, TEST, 2)
    np.testing.assert_allclose(plain.probabilities, other.probabilities, atol=1e-6)
    assert np.mean(plain.predicted == codes[TEST]) > 0.9


def test_thinning_keeps_a_rare_class_and_an_unseen_one_gets_no_probability():
    codes = np.where(np.arange(300) % 15 == 0, 2, 0)
    points = np.random.default_rng(0).normal(size=(300, 3)) + 4 * codes[:, None]
    settings = replace(SETTINGS["default"], max_cells=30, max_search_cells=20)
    found = nested_svm(points, codes, TRAIN, TEST, 3, settings=settings)
    assert auc(codes[TEST], found.probabilities) > 0.99
    assert not found.probabilities[:, 1].any()

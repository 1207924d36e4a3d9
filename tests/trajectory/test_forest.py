from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from cytotempo.core.parallel import runtime
from cytotempo.trajectory.forest import _expected_gains, bin_genes, importances


def cells_along_a_target(n_genes):
    rng = np.random.default_rng(0)
    target = rng.random(600)
    rates = np.exp(np.outer(target, rng.normal(0, 1.5, n_genes)) - 1)
    return np.log1p(rng.poisson(rates) / rng.uniform(0.5, 2, (600, 1))).astype(np.float32), target


@pytest.fixture(scope="module")
def problem():
    return cells_along_a_target(120)


def test_bins_keep_the_order_and_give_zero_its_own(problem):
    values = problem[0]
    bins = bin_genes(values)
    assert np.array_equal(bins, bin_genes(sparse.csr_matrix(values)))
    assert np.all(np.diff(np.take_along_axis(bins, values.T.argsort(axis=1), axis=1).astype(int)) >= 0)
    assert np.array_equal(bins == 0, values.min(axis=0)[:, None] == values.T)
    assert bins.max() < 64


@pytest.mark.parametrize(("n_genes", "binned"), [(7, True), (120, False), (420, True)])
def test_importances_match_scikit_learn(n_genes, binned):
    values, target = cells_along_a_target(max(n_genes, 120))
    values = values[:, :n_genes]
    bins = bin_genes(values)
    values = bins.T if binned else values  # on the same bins, only the random draws differ
    expected = np.zeros(n_genes)
    for seed, rows in enumerate(np.random.default_rng(0).integers(600, size=(300, 250))):
        tree = DecisionTreeRegressor(max_features=min(50, n_genes), min_samples_split=21, random_state=seed)
        expected += tree.fit(values[rows], target[rows]).tree_.compute_feature_importances(normalize=False) * 250 / 300
    found = importances(bins, np.arange(600), target, 1000, seed=0)
    assert np.corrcoef(found, expected)[0, 1] > 0.985
    assert found.sum() == pytest.approx(expected.sum(), rel=0.015)


def test_a_root_credits_each_gene_with_its_mean_over_every_hand_that_holds_it():
    gains = np.random.default_rng(0).random(9)
    hands = [np.array(hand) for hand in combinations(range(9), 3)]
    winners = np.array([hand[gains[hand].argmax()] for hand in hands])
    turns = len(hands) * 3 / 9
    assert _expected_gains(gains[None], 3)[0] == pytest.approx(gains * np.bincount(winners, minlength=9) / turns)


def test_a_gene_that_splits_the_target_takes_all_its_squared_error():
    target = np.repeat([0.0, 3.0], 500)
    values = np.column_stack([np.ones(1000), target, np.random.default_rng(0).random(1000)])
    found = importances(bin_genes(values), np.arange(1000), target, 200, seed=0)
    assert found == pytest.approx([0, 249 * 1.5**2, 0], rel=0.005)


def test_a_constant_target_or_a_single_leaf_gives_zeros(problem):
    bins = bin_genes(problem[0])
    assert not importances(bins, np.arange(600), np.ones(600), 10, seed=0).any()
    assert not importances(bins, np.arange(20), problem[1][:20], 10, seed=0).any()


def test_the_seed_alone_decides(problem):
    def run(jobs, seed):
        with runtime(jobs):
            return importances(bin_genes(problem[0]), np.arange(600), problem[1], 600, seed)

    assert np.array_equal(run(1, 0), run(2, 0))
    assert not np.array_equal(run(1, 0), run(1, 1))

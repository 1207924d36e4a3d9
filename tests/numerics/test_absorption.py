import numpy as np
import pytest
from scipy import sparse

from cytotempo.core.errors import ConvergenceError
from cytotempo.numerics import absorption
from cytotempo.numerics.absorption import absorb, solve_walk


def chain(n, forward):
    return sparse.diags([1 - forward, forward], [-1, 1], shape=(n, n), format="csr")


def ends(n):
    return np.array([0, *[-1] * (n - 2), 1])


@pytest.mark.parametrize("forward", [0.52, 0.9, 1.0])
def test_a_biased_walk_gives_the_gamblers_ruin(forward):
    odds = (1 - forward) / forward
    expected = (1 - odds ** np.arange(200)) / (1 - odds**199)
    np.testing.assert_allclose(absorb(chain(200, forward), ends(200), 2).probabilities[:, 1], expected, atol=1e-6)


@pytest.mark.parametrize("symmetric", [False, True])
def test_both_solvers_match_a_dense_solve(symmetric):
    rng = np.random.default_rng(0)
    weights = rng.random((80, 80)) * (rng.random((80, 80)) < 0.1)
    weights = weights + weights.T if symmetric else weights
    inflow = rng.random((80, 3)) / 50
    degrees = weights.sum(axis=1) + inflow.sum(axis=1)
    found = solve_walk(sparse.csr_matrix(weights), degrees, inflow, symmetric=symmetric)
    np.testing.assert_allclose(found, np.linalg.solve(np.diag(degrees) - weights, inflow), atol=1e-6)


def test_a_trap_reaches_nothing_and_takes_its_share():
    walk = sparse.csr_matrix([[1, 0, 0, 0], [1, 0, 3, 0], [0, 0, 0, 1], [0, 0, 1, 0]])
    found = absorb(walk, np.array([0, -1, -1, -1]), 1)
    assert found.reached.tolist() == [True, True, False, False]
    np.testing.assert_allclose(found.probabilities[:, 0], [1, 0.25, 0, 0])


@pytest.mark.parametrize("symmetric", [False, True])
def test_an_unconverged_solve_raises(monkeypatch, symmetric):
    monkeypatch.setattr(absorption, "_MAX_PRODUCTS", 30)
    with pytest.raises(ConvergenceError):
        absorb(chain(500, 0.5), ends(500), 2, symmetric=symmetric)

import numpy as np
import pytest
from scipy import sparse

from cytotempo.classification.metrics import auc
from cytotempo.classification.propagation import propagate
from cytotempo.numerics.graph import neighbor_graph


def chain(n):
    return sparse.diags([np.ones(n - 1), np.ones(n - 1)], [-1, 1], format="csr")


def test_equals_the_published_iteration():
    rng = np.random.default_rng(0)
    graph = neighbor_graph(rng.normal(size=(200, 3)))[0]
    codes = np.where(rng.random(200) < 0.3, rng.integers(3, size=200), -1)
    walk, known = graph.toarray() / graph.toarray().sum(axis=1, keepdims=True), codes >= 0
    expected = np.zeros((200, 3))
    for _ in range(500):
        expected = walk @ expected
        expected[known] = np.eye(3)[codes[known]]
    np.testing.assert_allclose(propagate(graph, codes, 3).probabilities, expected, atol=1e-5)


def test_a_chain_interpolates_between_its_ends():
    codes = np.array([0, *[-1] * 99, 1])
    np.testing.assert_allclose(propagate(chain(101), codes, 2).probabilities[:, 1], np.linspace(0, 1, 101), atol=1e-5)


def test_unreached_cells_get_the_shares_of_the_classes():
    graph = sparse.block_diag([chain(5), chain(2), sparse.csr_matrix((1, 1))], format="csr")
    codes = np.array([0, 1, 1, 1, -1, -1, -1, -1])
    found = propagate(graph, codes, 3)
    assert found.reached.tolist() == [True] * 5 + [False] * 3
    np.testing.assert_allclose(found.probabilities[5:], [[0.25, 0.75, 0]] * 3)
    np.testing.assert_allclose(propagate(graph, codes, 3, balanced=True).probabilities[5:], [[0.5, 0.5, 0]] * 3)


@pytest.mark.parametrize("weight", [1e-5, 1e-6, 1e-7, 1e-12, 1e-30])
def test_a_barely_joined_group_gets_the_classes_of_its_links(weight):
    rng = np.random.default_rng(0)
    graph = sparse.block_diag([neighbor_graph(rng.normal(size=(n, 3)))[0] for n in (300, 60, 60)], format="lil")
    codes = np.array([0, 1, *rng.choice([-1, 0, 1], 298, p=[0.5, 0.3, 0.2]), *[-1] * 120])
    for labelled, hidden, share in [(0, 300, 0.2), (1, 301, 0.8), (0, 360, 0.7), (1, 361, 0.3)]:
        graph[labelled, hidden] = graph[hidden, labelled] = share * weight
    found = propagate(graph.tocsr(), codes, 2).probabilities
    np.testing.assert_allclose(found[300:, 1], np.repeat([0.8, 0.3], 60), atol=1e-4)


@pytest.mark.parametrize(("outer", "middle"), [(1e-12, 2e-12), (1e-30, 1e-8)])
def test_barely_joined_groups_pass_their_classes_to_each_other(outer, middle):
    weights = np.array([outer, 1, middle, 1, 3 * outer])
    graph = sparse.block_diag([sparse.diags([weights, weights], [-1, 1]), chain(3)], format="csr")
    found = propagate(graph, np.array([0, -1, -1, -1, -1, 1, 0, -1, 1]), 2).probabilities
    resistance = np.cumsum(1 / weights)  # along a chain, the chance rises in proportion to it
    np.testing.assert_allclose(found[1:6, 1], resistance / resistance[-1], atol=1e-4)


@pytest.mark.parametrize("gap", [4, 5, 6, 8])
def test_a_tight_clump_matches_exact_elimination(gap):
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(size=(300, 3)), rng.normal([gap, 0, 0], 0.1, (8, 3))])
    graph, hidden = neighbor_graph(points)[0], (rng.random(308) < 0.5) | (np.arange(308) >= 300)
    truth, walk = (points[:, 0] > 0.5).astype(int), graph.toarray().astype(float)
    # Walks are routed past one hidden cell at a time. A dense solve subtracts, and so loses the clump's weak links.
    for cell in np.flatnonzero(hidden):
        walk[cell, cell] = 0
        walk[cell] /= walk[cell].sum()
        walk += np.outer(walk[:, cell], walk[cell])
        walk[:, cell] = 0
    found = propagate(graph, np.where(hidden, -1, truth), 2).probabilities
    np.testing.assert_allclose(found[hidden, 1], walk[hidden] @ truth, atol=1e-4)


def test_bridges_reach_a_donor_that_the_graph_cuts_off():
    rng = np.random.default_rng(0)
    donor, truth = np.repeat(np.arange(3), 100), np.tile([0, 1], 150)
    points = rng.normal(size=(300, 4)) + np.column_stack([30 * np.eye(3)[donor], 6 * truth])
    graph, hidden = neighbor_graph(points)[0], donor == 2
    codes = np.where(hidden, -1, truth)
    assert not propagate(graph, codes, 2).reached[hidden].any()
    bridged = propagate(graph, codes, 2, embedding=points)
    assert bridged.reached.all()
    assert auc(truth[hidden], bridged.probabilities[hidden]) > 0.95

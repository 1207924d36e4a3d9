import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import brentq
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from cytotempo.core.parallel import runtime
from cytotempo.numerics.clusters import leiden
from cytotempo.numerics.graph import neighbor_graph
from cytotempo.numerics.neighbors import nearest_neighbors


def blobs(n, width=8):
    rng = np.random.default_rng(0)
    return (rng.normal(0, 6, (5, width))[np.arange(n) % 5] + rng.standard_normal((n, width))).astype(np.float32)


def test_exact_search_matches_a_tree():
    points = blobs(3000) + 500
    distances, indices = KDTree(points).query(points, 11)
    found = nearest_neighbors(points, 10)
    np.testing.assert_array_equal(found.indices, indices[:, 1:])
    np.testing.assert_allclose(found.distances, distances[:, 1:], rtol=1e-5)
    np.testing.assert_array_equal(nearest_neighbors(points, 11, queries=points[:70]).indices, indices[:70])


def test_approximate_search_reaches_its_recall_on_any_number_of_threads():
    points = blobs(9000)
    truth = KDTree(points).query(points, 11)[1][:, 1:]
    with runtime(1):
        found = nearest_neighbors(points, 10, exact=False).indices
    assert 0.95 < (found[:, :, None] == truth[:, None]).any(axis=2).mean() < 1
    with runtime(3):
        np.testing.assert_array_equal(nearest_neighbors(points, 10, exact=False).indices, found)


@pytest.mark.parametrize("exact", [True, False])
def test_cells_far_from_the_centre_keep_their_neighbours(exact):
    points = np.random.default_rng(0).standard_normal((3000, 5)).astype(np.float32)
    points[:1000] += 10_000  # as the coordinates of a second slide would be
    distances = KDTree(points).query(points, 11)[0][:1000]
    np.testing.assert_allclose(nearest_neighbors(points, 10, exact=exact).distances[:1000], distances[:, 1:], rtol=1e-5)
    found = nearest_neighbors(points, 11, queries=points[:1000], exact=exact)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-5)


@given(arrays(np.int8, st.tuples(st.integers(2, 40), st.integers(1, 3)), elements=st.integers(0, 2)), st.booleans())
def test_ties_and_tiny_samples(points, exact):
    found = nearest_neighbors(points, 9, exact=exact)
    assert all(len({cell, *row}) == min(10, len(points)) for cell, row in enumerate(found.indices))
    if exact:
        np.testing.assert_allclose(found.distances, np.sort(cdist(points, points), axis=1)[:, 1:10], rtol=1e-6)
    weights = neighbor_graph(points)[0].toarray()
    assert ((weights >= 0) & (weights <= 1 + 1e-6)).all() and weights.any(axis=1).all()


@pytest.mark.parametrize("exact", [True, False])
def test_identical_points_are_chosen_evenly_wherever_they_stand(exact):
    points = np.tile(blobs(3), (400, 1))
    for queries in (None, points + 0.01):
        found = nearest_neighbors(points, 9, queries=queries, exact=exact).indices
        assert (found % 3 == np.arange(1200)[:, None] % 3).all()
        assert np.bincount(found.ravel()).max() < 30
        assert np.mean(found[:600] < 600) == pytest.approx(0.5, abs=0.05)


def test_weights_follow_the_formula():
    points = blobs(200)
    directed = np.zeros((200, 200))
    for cell, row in enumerate(cdist(points, points)):
        near = np.argsort(row)[1:10]
        gaps = row[near] - row[near[0]]
        sigma = brentq(lambda s, gaps=gaps: np.exp(-gaps / s).sum() - np.log2(10), 1e-6, 100)
        directed[cell, near] = np.exp(-gaps / sigma)
    weights, distances = neighbor_graph(points, 10)
    assert weights.toarray() == pytest.approx(directed + directed.T - directed * directed.T, abs=1e-4)
    assert (np.diff(distances.indptr) == 9).all()


def test_leiden_finds_the_blobs():
    found = leiden(neighbor_graph(blobs(300))[0], resolution=0.3)
    assert len(set(found)) == len(set(zip(found, np.arange(300) % 5, strict=True))) == 5


def test_groups_that_are_cut_into_shells_keep_the_recall(monkeypatch):
    monkeypatch.setattr("cytotempo.numerics.grouped_search._SHELL", 20)
    points = blobs(6000, 20)
    points += np.random.default_rng(1).normal(size=points.shape) * np.linspace(0, 1.5, 6000)[:, None]  # uneven noise
    truth, found = (nearest_neighbors(points, 10, exact=exact).indices for exact in (True, False))
    assert (found[:, :, None] == truth[:, None]).any(axis=2).mean() > 0.965

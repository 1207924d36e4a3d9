import numpy as np
import pytest
from scipy import sparse

from cytotempo.preprocessing.size_factors import (
    POOL_SIZES,
    merge_small,
    pooled_factors,
    rescale_batches,
    window_medians,
)


def two_types(n=200, seed=0):
    """A tenth of the genes is ten times higher in the second type, which misleads library sizes."""
    rng = np.random.default_rng(seed)
    kind, truth = np.arange(n) % 2, rng.lognormal(0, 0.4, n)
    means = rng.lognormal(1, 1, 400) * np.where(np.outer(kind, np.arange(400) < 40), 10, 1)
    return rng.poisson(means * truth[:, None]).astype(np.float32), kind, truth / truth.mean()


def test_matches_the_least_squares_system_written_out():
    counts = two_types(120)[0].astype(float)
    totals = counts.sum(axis=1)
    shares = counts / totals[:, None]
    profile = shares.mean(axis=0) * totals.mean()
    order = np.argsort(totals, kind="stable")
    ring = np.concatenate([order[::2], order[1::2][::-1]])
    design = np.array([np.isin(np.arange(120), np.roll(ring, -s)[:w]) for w in POOL_SIZES for s in range(120)], float)
    medians = np.median((design @ shares / profile)[:, profile >= 0.1], axis=1)
    expected = np.linalg.lstsq(design, medians)[0] * totals
    for form in (np.asarray, sparse.csr_matrix):
        factors, fell_back = pooled_factors(form(counts), np.zeros(120))
        np.testing.assert_allclose(factors, expected / expected.mean(), rtol=2e-3)
        assert not fell_back.any()


def test_recovers_true_sizes_where_library_sizes_do_not():
    counts, kind, truth = two_types()
    library = counts.sum(axis=1) / counts.sum(axis=1).mean()
    assert np.abs(np.log(library / truth)).mean() > 0.2
    assert np.abs(np.log(pooled_factors(counts, kind)[0] / truth)).mean() < 0.04


def test_a_few_genes_fall_back_on_library_sizes():
    counts, kind, _ = two_types()
    factors, fell_back = pooled_factors(counts[:, :20], kind)
    assert fell_back.all()
    np.testing.assert_allclose(factors, counts[:, :20].sum(axis=1) / counts[:, :20].sum(axis=1).mean(), rtol=1e-5)


def test_batches_are_scaled_down_to_the_shallowest():
    rng = np.random.default_rng(0)
    batches = np.arange(300) % 3
    counts = rng.poisson(np.outer(np.array([2, 1, 4])[batches], rng.lognormal(1, 1, 200)))
    factors = rescale_batches(counts, np.ones(300), batches)
    np.testing.assert_allclose(factors[:3], [2, 1, 4], rtol=0.03)


def test_a_small_cluster_joins_the_nearest():
    clusters = np.repeat([0, 1, 2], [30, 30, 5])
    merged = merge_small(clusters, np.array([[0.0], [10], [9]])[clusters], 21)
    np.testing.assert_array_equal(merged, np.repeat([0, 1], [30, 35]))


def test_many_batches_are_rescaled_as_if_all_pairs_were_compared(monkeypatch):
    rng = np.random.default_rng(0)
    batches = np.arange(300) % 30
    counts = rng.poisson(rng.uniform(0.5, 4, 30)[batches, None] * rng.gamma(2, 3, 100)).astype(np.float32)
    found = rescale_batches(counts, np.ones(300), batches)
    monkeypatch.setattr("cytotempo.preprocessing.size_factors._SHALLOW_BATCHES", 30)
    np.testing.assert_array_equal(found, rescale_batches(counts, np.ones(300), batches))
    assert found.min() == 1


@pytest.mark.parametrize("width", [50, 51, 700])
@pytest.mark.parametrize("mean", [0.01, 0.1, 1000])
def test_window_medians_are_numpys_also_among_ties_and_zeros(width, mean):
    rng = np.random.default_rng(0)
    for scale in (1, rng.lognormal(size=width)):
        running = np.cumsum(rng.poisson(mean, (200, width)) * scale, axis=0, dtype=np.float32)
        expected = [np.median(running[size : size + 90] - running[:90], axis=1) for size in (21, 101)]
        np.testing.assert_array_equal(window_medians(running, np.array([21, 101]), 90), expected)

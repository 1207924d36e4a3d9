import numpy as np
import pytest
from scipy import linalg, sparse

from cytotempo.core.parallel import runtime
from cytotempo.numerics.eigen import gram_eigenpairs, largest_eigenpairs
from cytotempo.numerics.moments import centred_gram, joined_gram
from cytotempo.numerics.pca import pca


def counts(n, width):
    rng = np.random.default_rng(0)
    return rng.poisson(np.exp(rng.normal(0, 0.5, (n, 4)) @ rng.normal(0, 0.7, (4, width)) - 1)).astype(np.float32)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("shape", [(5000, 60), (400, 800), (120, 5000)], ids=["direct", "gram", "wide"])
def test_matches_the_singular_value_decomposition(shape, form):
    values = counts(*shape)
    left, singular, _ = linalg.svd(values - values.mean(axis=0, dtype=float), full_matrices=False)
    found = pca(form(values), 10)
    np.testing.assert_allclose(found.variances, singular[:10] ** 2 / (shape[0] - 1), rtol=1e-3)
    np.testing.assert_allclose(np.abs(found.scores[:, :4]), np.abs(left[:, :4] * singular[:4]), atol=0.02)
    assert found.total_variance == pytest.approx(values.var(axis=0, ddof=1, dtype=float).sum(), rel=1e-4)


@pytest.mark.parametrize("width", [3, 900, 5000])
@pytest.mark.parametrize("fill", [0, 7])
def test_identical_cells_have_no_spread(width, fill):
    found = pca(np.full((6, width), fill, np.float32), 50)
    assert found.scores.shape == (6, min(5, width))
    assert not found.scores.any()


@pytest.mark.parametrize("width", [900, 5000])
def test_few_cells_keep_all_their_distances(width):
    values = counts(8, width)
    scores = pca(sparse.csr_matrix(values), 50).scores
    np.testing.assert_allclose(
        np.linalg.norm(scores - scores[0], axis=1), np.linalg.norm(values - values[0], axis=1), rtol=1e-3
    )


def test_threads_change_no_bit():
    values = counts(9000, 100)
    with runtime(1):
        alone = pca(values, 5).scores
    with runtime(3):
        np.testing.assert_array_equal(pca(values, 5).scores, alone)


@pytest.mark.parametrize("n", [20, 350])
def test_a_path_graph_gives_its_cosines(n):
    graph = sparse.diags([0.5, 0.5], [-1, 1], (n, n), "csr")
    values, vectors = largest_eigenpairs(graph, 3)
    np.testing.assert_allclose(values, np.cos(np.pi * np.arange(1, 4) / (n + 1)))
    np.testing.assert_allclose(graph @ vectors, vectors * values, atol=1e-6)


@pytest.mark.parametrize("first", [2, 1e3, 1e6])
def test_a_dominant_component_does_not_blur_the_rest(first):
    directions = linalg.qr(np.random.default_rng(0).standard_normal((620, 620)))[0]
    sizes = np.append(first, 0.97 ** np.arange(619))
    values, vectors = gram_eigenpairs(directions * sizes @ directions.T, 10)
    np.testing.assert_allclose(values, sizes[:10], rtol=1e-4)
    np.testing.assert_allclose(np.abs(directions[:, :10].T @ vectors), np.eye(10), atol=3e-3)


@pytest.mark.parametrize("densest", [0.1, 1.0])
def test_rare_and_common_genes_have_the_plain_covariance(densest):
    rng = np.random.default_rng(0)
    values = rng.gamma(2, size=(2600, 1300)) * (rng.random((2600, 1300)) < densest * rng.random(1300) ** 2)
    values[:300, :20] = 0  # the first cells make these genes look rare
    mean, gram = centred_gram(sparse.csr_matrix(values, dtype=np.float32))
    np.testing.assert_allclose(mean, values.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(gram / 2599, np.cov(values.T), atol=1e-4)


def test_components_of_a_sample_serve_every_cell_in_any_order():
    rng = np.random.default_rng(0)
    pattern = rng.standard_normal(3000)
    values = (np.outer(pattern, rng.standard_normal(300)) + rng.standard_normal((3000, 300))).astype(np.float32)
    found, order = pca(values, 3, most_cells=600), rng.permutation(3000)
    assert abs(np.corrcoef(found.scores[:, 0], pattern)[0, 1]) > 0.99
    assert not np.allclose(found.mean, values.mean(axis=0), atol=1e-3)
    np.testing.assert_allclose(pca(values[order], 3, most_cells=600).scores, found.scores[order], atol=0.02)


def test_two_gram_matrices_join_to_that_of_the_matrices_side_by_side():
    both = np.random.default_rng(0).normal(50, 1, (5000, 12)).astype(np.float32)
    first, second = both[:, :5], both[:, 5:]
    mean, products = joined_gram(first, second, centred_gram(first), centred_gram(second))
    np.testing.assert_allclose(mean, both.mean(axis=0, dtype=float), rtol=1e-6)
    np.testing.assert_allclose(products / 4999, np.cov(both.T), atol=1e-5)

import numpy as np
import pytest
from scipy.interpolate import BSpline

from cytotempo.fates import trends
from cytotempo.fates.genes import _splines, fate_genes
from cytotempo.numerics.pca import pca


def test_leading_genes_belong_to_the_branches_and_not_to_age(fork, rooted):
    for fate, sibling in ("AB", "BA"):
        genes = fork.var.loc[rooted.leading_genes(fate, 20)]
        rises = ((genes["programme"] == fate) & (genes["effect"] > 0)) | (
            (genes["programme"] == sibling) & (genes["effect"] < 0)
        )
        assert len(genes) == 20 and rises.all()


@pytest.mark.parametrize("n_donors", [None, 6])
def test_fates_made_from_noise_give_no_gene(n_donors):
    rng = np.random.default_rng(0)
    values = np.log1p(rng.poisson(rng.gamma(2, 1, (600, 80)))).astype("f4")
    lean = pca(values, 1).scores[:, 0]
    fate = 1 / (1 + np.exp(-lean))
    naive = np.abs(np.corrcoef(values.T, fate)[-1, :-1]) * 600**0.5
    assert (naive > 4).sum() > 10
    donors = None if n_donors is None else np.arange(600) % n_donors
    found = fate_genes(values, np.arange(80), np.c_[fate, 1 - fate], rng.random(600), donors, None, 0)
    assert found["fdr"].min() > 0.05


def test_onsets_follow_the_switches():
    rng = np.random.default_rng(0)
    along, switches = rng.random(3000), np.array([0.3, 0.5, 0.75])
    counts = rng.poisson(np.c_[0.2 + 5 * (along[:, None] > switches), 5 - 4 * along])
    onsets = trends.onsets(trends.smoother(along, np.ones(3000)) @ counts)
    np.testing.assert_allclose(onsets[:3], switches, atol=0.02)
    assert np.isnan(onsets[3])


def test_the_marker_of_a_rare_fate_is_not_smoothed_into_the_progenitors():
    along = np.r_[np.linspace(0, 0.3, 300), np.linspace(0.8, 1, 6)]
    mature = along > 0.5
    curve = trends.smoother(along, np.where(mature, 1, 0.002)) @ mature
    assert curve[:14].max() < 0.02 and curve[-1] > 0.98


def test_the_splines_of_progress_are_scipys_even_with_ties():
    progress = np.maximum(np.random.default_rng(0).normal(size=200), 0)
    knots = np.pad(np.unique(np.quantile(progress, np.linspace(0, 1, 8))), 3, mode="edge")
    np.testing.assert_allclose(_splines(progress), BSpline.design_matrix(progress, knots, 3).toarray(), atol=1e-12)

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from typer.testing import CliRunner

import cytotempo as ct
from cytotempo.access.views import default_views
from cytotempo.cli.app import app
from cytotempo.preprocessing import size_factors
from tests.pp.studies import logs, small, with_mitochondria


@pytest.mark.parametrize("options", [{}, {"batch": "batch", "correction": "mnn_concat"}])
def test_the_order_of_the_cells_changes_nothing(options, monkeypatch):
    monkeypatch.setattr(size_factors, "MAX_POOLED_CELLS", 400)
    monkeypatch.setattr("cytotempo.preprocessing.batches.matching.MATCHED_CELLS", 400)
    adata = small(n_cells=600, n_genes=150, n_batches=2, batch_effect=0.3)
    shuffled = adata[np.random.default_rng(0).permutation(600)].copy()
    one = ct.pp.prepare(adata, n_top_genes=100, **options)
    two = ct.pp.prepare(shuffled, n_top_genes=100, **options)[one.obs_names].copy()
    pd.testing.assert_frame_equal(one.obs, two.obs, rtol=1e-5)
    np.testing.assert_allclose(logs(one), logs(two), atol=1e-3)
    assert ((one.obsp["distances"] > 0) != (two.obsp["distances"] > 0)).nnz <= 10


@pytest.mark.parametrize("n_moved", [600, 150])
@pytest.mark.parametrize("logged", [False, True])
def test_layers_of_other_cells_are_refused(n_moved, logged):
    adata = small(n_cells=600)
    adata.X = adata.X.log1p() if logged else adata.X
    order = np.append(np.random.default_rng(0).permutation(n_moved), np.arange(n_moved, 600))
    for name in ("spliced", "unspliced"):
        adata.layers[name] = adata.layers[name][order]
    with pytest.raises(ct.InputError, match="does not belong to the cells of X"):
        ct.pp.prepare(adata)
    from_x = ct.pp.prepare(adata, source="X", graph=False)
    assert (from_x.layers["given" if logged else "counts"] != adata.X).nnz == 0
    assert default_views(ct.pp.prepare(adata, source="layers", graph=False)) == ("spliced", "unspliced")


@pytest.mark.parametrize("chances", [0.002, np.arange(240)[:, None] % 3 > 0])
def test_nearly_empty_layers_give_way_to_x(chances):
    adata = small()
    for name in ("spliced", "unspliced"):
        adata.layers[name] = np.random.default_rng(0).binomial(adata.layers[name].toarray().astype(int), chances)
    with pytest.warns(ct.CytotempoWarning, match="X was used alone"):
        result = ct.pp.prepare(adata)
    np.testing.assert_allclose(logs(result, "X"), logs(ct.pp.prepare(anndata.AnnData(adata.X)), "X"), rtol=1e-5)
    np.testing.assert_array_equal(result.layers["unused_spliced"], adata.layers["spliced"])


@pytest.mark.parametrize("n_genes", [80, 30])
@pytest.mark.parametrize("scaled", [False, True])
def test_counts_in_raw_are_used(n_genes, scaled):
    counts = anndata.AnnData(small().X)
    values = logs(counts, "X")[:, :n_genes]
    adata = anndata.AnnData((values - values.mean(axis=0)) / values.std(axis=0) if scaled else values)
    adata.raw = counts
    result = ct.pp.prepare(adata)
    assert (result.layers["counts"] != counts.X).nnz == 0
    np.testing.assert_array_equal(logs(result, "X"), logs(ct.pp.prepare(counts), "X"))


def test_total_and_new_counts_are_a_pair_like_any_other():
    adata = small(n_batches=2, batch_effect=0.4)
    layers = {"total": adata.layers["spliced"], "new": adata.layers["unspliced"]}
    labelled = anndata.AnnData(adata.X, obs=adata.obs, layers=layers)
    one, two = (ct.pp.prepare(data, batch="batch", correction="combat_concat") for data in (adata, labelled))
    np.testing.assert_array_equal(logs(one, "unspliced"), logs(two, "new"))
    ct.tl.integrate(two, "concat")
    assert list(two.uns["concat"]["views"]) == ["total", "new"]


@pytest.mark.parametrize("column", ["donor", "anything"])
def test_genes_lost_in_an_outer_join_do_not_tell_the_samples_apart(column):
    whole = small(n_cells=400, n_genes=200, donor_effect=0)
    cases = np.arange(400) % 8 < 4
    whole.obs = pd.DataFrame({column: np.arange(400) % 8}, whole.obs_names)
    joined = anndata.concat([whole[cases, 25:], whole[~cases, :-10]], join="outer")[whole.obs_names, whole.var_names]
    with pytest.warns(ct.CytotempoWarning, match="outer join"):
        result = ct.pp.prepare(joined.copy())
    shared = ct.pp.prepare(whole[:, 25:-10].copy())
    assert list(result.var_names[result.var["highly_variable"]]) == list(shared.var_names)
    means = [data.obs["size_factor_spliced"][cases].mean() for data in (result, shared)]
    assert means[0] == pytest.approx(means[1], rel=0.01)
    assert (result.layers["spliced"] != sparse.csr_matrix(joined.layers["spliced"])).nnz == 0


def test_a_few_genes_lost_in_a_join_stay_and_are_named(data):
    blood = ct.read(data / "counts" / "kang_ifnb.h5ad")
    treated, lost = blood.obs["condition"] == "stim", blood.var_names.isin(["CD74", "LYZ"])
    joined = anndata.concat([blood[~treated], blood[treated, ~lost]], join="outer")
    with pytest.warns(ct.CytotempoWarning, match="no count at all of 'CD74', 'LYZ', which") as caught:
        assert "missing_in_samples" not in ct.pp.filter_cells(joined).var
    assert len(caught) == 1


@pytest.mark.parametrize("file", ["embryo_deng2014", "embryo_guo2010", "larry_weinreb2020"])
def test_genes_that_switch_on_over_time_are_not_taken_for_a_join(data, file):
    assert "missing_in_samples" not in ct.pp.filter_cells(ct.read(data / "timecourse" / f"{file}.h5ad")).var


def test_integrating_one_matrix_says_that_nothing_was_merged():
    adata = anndata.AnnData(small().X)
    with pytest.warns(ct.CytotempoWarning, match="Nothing was merged"):
        ct.tl.integrate(adata)
    assert list(adata.uns["unintegrated"]["views"]) == ["X"]


@pytest.mark.parametrize("command", ["prepare", "integrate"])
def test_cells_can_be_protected_from_the_command_line(command, tmp_path):
    adata = with_mitochondria(small(), np.where(np.arange(240) < 10, 0.6, 0.05))
    adata.obs["kind"] = np.where(np.arange(240) < 10, "muscle", "other")
    adata.write_h5ad(tmp_path / "in.h5ad")
    for options, n_cells in (([], 230), (["--protect", "kind"], 240)):
        done = CliRunner().invoke(app, [command, str(tmp_path / "in.h5ad"), "-o", str(tmp_path / "o.h5ad"), *options])
        assert done.exit_code == 0 and anndata.read_h5ad(tmp_path / "o.h5ad").n_obs == n_cells


def test_genes_are_chosen_again_when_a_correction_is_undone():
    adata = small(n_genes=200, condition_effect=1.5)
    corrected = ct.pp.prepare(adata, batch="donor", correction="combat_concat", n_top_genes=30, keep_genes="gene0")
    restored = ct.pp.ensure_prepared(corrected, label="condition")
    affected = adata.var["true_condition_effect"] != 0
    n_before, n_after = ((data.var["highly_variable"] & affected).sum() for data in (corrected, restored))
    assert n_after > n_before + 3 and restored.var["highly_variable"].sum() <= 31
    assert restored.var["highly_variable"]["gene0"]

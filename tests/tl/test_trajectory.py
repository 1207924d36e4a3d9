import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import cytotempo as ct
from cytotempo.core.errors import InputError

trajectory = partial(ct.tl.trajectory, n_trees=50, jobs=1)


@pytest.fixture(scope="module")
def raw():
    return ct.datasets.simulate("linear", n_cells=400, n_genes=300, jobs=1)


@pytest.fixture(scope="module")
def adata(raw):
    adata = raw.copy()
    ct.tl.integrate(adata, "concat", n_components=10, jobs=1)
    adata.obsp["connectivities"], adata.obsm["X_pca"] = adata.obsp["concat_connectivities"], adata.obsm["X_concat"]
    return adata


@pytest.fixture(scope="module")
def source(raw):
    return raw.uns["lineage"]["from"][0]


def agreement(result, adata):
    return spearmanr(result.cells["pseudotime"], adata.obs.loc[result.cells.index, "true_time"]).statistic


@pytest.mark.parametrize("method", ["paga", "slingshot"])
def test_it_recovers_the_lineage_its_order_and_its_genes(adata, source, method):
    before = adata.obs.copy()
    result = trajectory(adata, state="state", root=source, method=method, integration="concat")
    assert result.edges[["from", "to"]].to_numpy().tolist() == adata.uns["lineage"].to_numpy().tolist()
    assert agreement(result, adata) > 0.95
    top = result.drivers.head(10)
    assert adata.var.loc[top["gene"], "true_dynamic"].all()
    raw_trend = [spearmanr(adata[:, gene].X.toarray().ravel(), before["true_time"]).statistic for gene in top["gene"]]
    assert np.array_equal(np.sign(top["correlation"]), np.sign(raw_trend))
    assert result.tables()["pseudotime.csv"]["cell"].tolist() == adata.obs_names.tolist()
    assert len(result.curves) == (method == "slingshot")
    for curve in result.curves.values():
        nearest = cdist(curve, result.embedding).argmin(axis=1)
        assert spearmanr(before["true_time"].iloc[nearest], np.arange(len(curve))).statistic > 0.95
    assert f"{source} ->" in result.summary() and json.dumps(result.record)
    pd.testing.assert_frame_equal(adata.obs, before)


def test_raw_data_without_states_is_prepared_and_clustered(raw):
    result = trajectory(raw, root=("time", "d0"))
    assert agreement(result, raw) > 0.9
    assert len(result.states) > 1 and any("Leiden" in line for line in result.record["decisions"])
    assert not raw.obsp


def test_the_root_may_be_a_cell_and_the_integration_a_bare_embedding(adata):
    last = adata.obs["true_time"].idxmax()
    result = trajectory(adata, state="state", root=last, integration="X_pca")
    assert result.root == last and agreement(result, adata) < -0.95


def test_a_graph_without_an_embedding_serves_paga_alone(adata, source):
    adata = adata.copy()
    del adata.obsm["X_concat"]
    result = trajectory(adata, state="state", root=source, integration="concat")
    assert agreement(result, adata) > 0.95 and np.isfinite(result.embedding.to_numpy()).all()
    with pytest.raises(InputError, match="needs an embedding"):
        trajectory(adata, state="state", root=source, integration="concat", method="slingshot")


def test_mislabelled_cells_do_not_become_the_root_and_missing_labels_stay_missing(adata, source):
    adata = adata.copy()
    adata.obs.loc[adata.obs["true_time"].nlargest(100).index[::10], "state"] = source
    adata.obs.loc[adata.obs_names[:20], "state"] = np.nan
    result = trajectory(adata, state="state", root=source)
    assert agreement(result, adata) > 0.95
    assert result.cells["state"].isna().sum() == 20


def test_cells_cut_off_from_the_root_have_no_pseudotime(adata, source):
    adata = adata.copy()
    late = adata.obs["true_time"].to_numpy() >= 2
    adata.obsp["connectivities"] = sparse.csr_matrix(adata.obsp["connectivities"].multiply(late[:, None] == late))
    result = trajectory(adata, state="state", root=source)
    assert np.array_equal(result.cells["pseudotime"].isna(), late)
    assert result.edges["directed"].tolist() == [True] + [False] * (len(result.edges) - 1)
    assert "no pseudotime" in result.summary()


def test_no_edge_enters_the_root_state_however_far_it_reaches(adata):
    adata = adata.copy()
    time = adata.obs["true_time"].rank(pct=True)
    adata.obs["state"] = np.where(time.between(0.05, 0.2), "brief", "wide")
    found = (trajectory(adata, state="state", root=time.idxmin(), root_first=way) for way in (True, False))
    assert [result.edges["from"].item() for result in found] == ["wide", "brief"]


def test_a_graph_that_a_subset_has_cut_up_is_built_again(adata, source):
    ct.pp.neighbors(whole := adata.copy(), n_components=10, jobs=1)
    subset = whole[::4].copy()
    result = trajectory(subset, state="state", root=source)
    assert agreement(result, subset) > 0.9 and result.cells["pseudotime"].notna().all()
    del subset.obsm["X_concat"]
    with pytest.raises(InputError, match="cells were subset"):
        trajectory(subset, state="state", root=source, integration="concat")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": "state"}, "needs a root.*The states are"),
        ({"state": "state", "root": "nowhere"}, "no state or cell"),
        ({"root": "nowhere"}, "no cell"),
        ({"root": ("time", "d9")}, "'d0'"),
        ({"root": "cell0", "state": "type"}, "no cell column"),
        ({"root": "cell0", "state": "true_time"}, "at most 200"),
        ({"root": "cell0", "integration": "snf"}, "'concat'"),
        ({"root": "cell0", "method": "monocle"}, "'slingshot'"),
        ({"root": "cell0", "state": "batch", "method": "slingshot"}, "two states"),
    ],
)
def test_bad_input_is_refused(adata, options, message):
    with pytest.raises(InputError, match=message):
        trajectory(adata, **options)


def test_states_that_tie_in_pseudotime_get_no_arrow_and_little_confidence(data):
    cells = ct.read(data / "paired/pancreas_739.h5ad")
    edges = ct.tl.trajectory(cells, state="cell_type", root="Ductal", n_trees=1).edges.set_index(["from", "to"])
    siblings = edges[edges.index.isin([("Alpha", "Beta"), ("Beta", "Alpha")])]
    assert len(siblings) == 1 and not siblings["directed"].any()
    assert siblings["confidence"].max() < 0.3
    assert edges.loc[("Ngn3 high EP", "Pre-endocrine"), "confidence"] > 0.7
    assert not edges["note"].str.contains("ring").any()


@pytest.mark.parametrize("method", ["paga", "slingshot"])
def test_a_cycle_gets_no_direction_and_a_branch_that_leaves_it_keeps_its_own(method):
    rng = np.random.default_rng(0)
    angle, out = rng.uniform(0, 2 * np.pi, 400), rng.uniform(1.1, 3, 120)
    points = np.vstack([np.column_stack([np.cos(angle), np.sin(angle)]), np.column_stack([-out, 0 * out])])
    points += rng.normal(0, 0.12, points.shape)
    states = [*np.array(list("ABCDE"))[(angle / (2 * np.pi) * 5).astype(int)], *["exit"] * 120]
    adata = AnnData(points + 4, pd.DataFrame({"state": states}).rename(str), obsm={"X_ring": points, "X_umap": points})
    result = trajectory(adata, state="state", root="A", method=method, integration="X_ring")
    assert result.transitions[["from", "to"]].to_numpy().tolist() == [["C", "exit"]]
    on_ring = result.edges[result.edges["to"] != "exit"]
    assert len(on_ring) >= 4 and not on_ring["directed"].any() and on_ring["confidence"].max() < 0.5
    assert "cannot tell whether it is a cycle" in result.summary() and result.summary().count("->") == 1

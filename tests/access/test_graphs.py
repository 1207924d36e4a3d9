import numpy as np
import pytest

import cytotempo as ct
from cytotempo.access.graphs import cell_graph
from cytotempo.core.errors import InputError


@pytest.fixture
def merged():
    adata = ct.datasets.simulate(n_cells=300, n_genes=60)
    adata.obs["lane"] = np.tile(["a", "b"], 150)
    adata = ct.pp.prepare(adata)
    ct.tl.integrate(adata, "concat")
    return adata


def test_a_merged_embedding_is_not_the_default_once_the_correction_changes(merged):
    assert cell_graph(merged).name == "concat"
    ct.pp.correct_batches(merged, batch="lane", correction="combat_concat")
    assert cell_graph(merged).name == "pca"
    assert cell_graph(merged, "concat").name == "concat"
    ct.tl.integrate(merged, "concat")
    assert cell_graph(merged).name == "concat"


def test_components_and_graph_follow_a_later_correction(merged):
    before = cell_graph(merged, "pca")
    ct.pp.correct_batches(merged, batch="lane", correction="combat_concat")
    after = cell_graph(merged, "pca")
    ct.pp.neighbors(merged)
    assert not np.allclose(after.embedding, before.embedding, atol=1e-3)
    np.testing.assert_allclose(after.embedding, merged.obsm["X_pca"], atol=1e-4)
    assert abs(after.connectivities - merged.obsp["connectivities"]).max() < 1e-4


def test_a_subset_gets_a_graph_without_holes(merged):
    part = merged[::3].copy()
    assert (part.obsp["concat_connectivities"].getnnz(axis=1) < 9).any()
    assert cell_graph(part).connectivities.getnnz(axis=1).min() >= 9


@pytest.mark.parametrize("value", [np.nan, 3e38, -3e38])
def test_an_embedding_with_a_stand_in_for_missing_values_is_refused(merged, value):
    merged.obsm["X_own"] = merged.obsm["X_concat"].copy()
    merged.obsm["X_own"][7, 1] = value
    with pytest.raises(InputError, match="in 1 cells"):
        cell_graph(merged, "own")

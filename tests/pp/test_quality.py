import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cytotempo as ct
from tests.pp.studies import said, small, with_mitochondria

DYING = np.where(np.arange(240) < 10, 0.6, 0.05)


def dropped(adata):
    return ct.pp.report(adata).removed.set_index("reason")["count"].to_dict()


@pytest.mark.parametrize(
    "name",
    [
        "mt-Co1",
        "MT-CO1",
        "MT-0",
        "hg19_MT-CO1",
        "GRCh38-MT-CO1",
        "mm10___mt-Co1",
        "ENSG00000198804.2",
        "ENSMUSG00000064351",
        "by symbol",
    ],
)
def test_mitochondrial_genes_are_found_however_they_are_named(name):
    adata = with_mitochondria(small(), DYING)
    if name == "by symbol":
        adata.var["gene_symbols"] = adata.var_names
    adata.var_names = [name, "MT1A", *adata.var_names[2:]]
    result = ct.pp.prepare(adata)
    assert dropped(result) == {"mitochondrial share": 10}
    np.testing.assert_allclose(result.obs["mito_share"], 0.05, atol=0.005)


def test_a_tissue_rich_in_mitochondria_keeps_its_cells():
    adata = with_mitochondria(small(), np.linspace(0.15, 0.4, 240))
    assert ct.pp.filter_cells(adata).n_obs == 240
    assert ct.pp.filter_cells(adata, protocol="paper").n_obs < 55


@pytest.mark.parametrize("name", ["MTOR", "INMT-MINDY4", "BORCS7-ASMT", "MT2A", "ENSG000001988040", "COX1"])
def test_other_genes_are_not_taken_for_mitochondrial_ones(name):
    adata = with_mitochondria(small(), DYING)
    adata.var_names = [name, *adata.var_names[1:]]
    assert ct.pp.filter_cells(adata).n_obs == 240


def test_annotated_cells_stay_unless_a_bound_is_set():
    adata = with_mitochondria(small(), DYING)
    adata.obs["kind"] = np.where(np.arange(240) < 10, "muscle", "other")
    assert said(ct.pp.prepare(adata), "most cells of kind 'muscle'")
    assert ct.pp.prepare(adata, protect="kind").n_obs == ct.pp.prepare(adata, qc=False).n_obs == 240
    assert ct.pp.prepare(adata, protect="kind", max_mito=0.3).n_obs == 230
    adata.obs["Cell.Type"] = adata.obs["kind"].where(np.arange(240) >= 4, "unknown")
    assert ct.pp.prepare(adata).n_obs == 236
    adata.obs["Cell.Type"], adata.obs["dpi"] = "unknown", np.arange(240) % 3
    assert ct.pp.prepare(adata, protect="dpi").n_obs == 230


@pytest.mark.parametrize("role", ["label", "protect"])
def test_quality_control_is_blind_to_the_condition(role):
    cases = np.arange(240) < 60
    damaged = np.random.default_rng(0).random(240) < np.where(cases, 0.7, 0.15)
    adata = with_mitochondria(small(), np.where(damaged, 0.6, 0.05))
    adata.obs["condition"] = np.where(cases, "case", "control")
    assert list(ct.pp.prepare(adata, graph=False, **{role: "condition"}).obs_names) == list(adata.obs_names[~damaged])


@pytest.mark.parametrize(("column", "options"), [("condition", {}), ("arm", {"label": "arm"})])
def test_an_annotation_of_one_condition_alone_spares_nobody(column, options):
    damaged = np.arange(240) % 7 == 0
    adata = with_mitochondria(small(), np.where(damaged, 0.6, 0.05))
    adata.obs[column] = np.where(np.arange(240) < 120, "case", "control")
    adata.obs["cell_type"] = np.where(np.arange(240) < 120, "T", None)
    with pytest.warns(ct.CytotempoWarning, match="treated all alike"):
        assert list(ct.pp.prepare(adata, graph=False, **options).obs_names) == list(adata.obs_names[~damaged])


@pytest.mark.parametrize("share", [0.22, 0.4])
def test_an_unannotated_type_rich_in_mitochondria_stays_and_damaged_cells_go(data, share):
    pancreas = ct.read(data / "paired" / "pancreas.h5ad")[::3].copy()
    rng, alpha = np.random.default_rng(0), (pancreas.obs["cell_type"] == "Alpha").to_numpy()
    damaged = ~alpha & (rng.random(len(alpha)) < 0.08)
    kept = np.where(damaged[:, None], np.clip(rng.lognormal(-0.7, 0.7, 2000), 0, 1), 1)
    pancreas.X = sparse.csr_matrix(rng.binomial(pancreas.X.toarray().astype(int), kept))
    pancreas.obs = pancreas.obs[[]]
    shares = np.select([alpha, damaged], [rng.normal(share, 0.03, len(alpha)), 0.6], 0.05)
    stays = pancreas.obs_names.isin(ct.pp.filter_cells(with_mitochondria(pancreas, shares)).obs_names)
    assert stays[alpha].mean() > 0.85 and stays[damaged].mean() < 0.1 and stays[~alpha & ~damaged].all()


def test_a_type_of_four_cells_stays_by_its_marker_and_damaged_cells_go(data):
    pancreas = ct.read(data / "paired" / "pancreas.h5ad")
    rare = np.flatnonzero(pancreas.obs["cell_type"] == "Epsilon")[:4]
    cells = anndata.AnnData(pancreas.X[np.r_[rare, np.flatnonzero(pancreas.obs["cell_type"] != "Epsilon")[:500]]])
    shares = np.select([np.arange(504) < 4, np.arange(504) < 40], [0.4, 0.6], 0.05)
    stays = cells.obs_names.isin(ct.pp.filter_cells(with_mitochondria(cells, shares)).obs_names)
    assert stays[:4].sum() >= 3 and stays[4:40].sum() <= 1 and stays[40:].all()


@pytest.mark.parametrize(("n_small", "depth"), [(1600, 120), (300, 70), (3000, 150)])
def test_small_cells_stay_and_cost_no_other_type_its_cells(data, n_small, depth):
    blood = ct.read(data / "counts" / "kang_ifnb.h5ad").X[:800]
    blood = blood[:, blood.getnnz(axis=0) > 40]
    rng = np.random.default_rng(0)
    profile = blood.sum(axis=0).A1 * rng.lognormal(0, 1.5, blood.shape[1])
    granulocytes = rng.poisson(np.outer(rng.lognormal(np.log(depth), 0.3, n_small), profile / profile.sum()))
    adata = anndata.AnnData(sparse.vstack([blood, sparse.csr_matrix(granulocytes)], format="csr"))
    assert ct.pp.prepare(adata, graph=False, size_factors="library").n_obs >= adata.n_obs - 3


def test_labels_from_a_sample_sheet_do_not_save_empty_droplets():
    cells = small(depth=4000).X
    ambient = np.random.default_rng(0).poisson(np.asarray(cells.mean(axis=0)) / 150, (2000, 80))
    adata = anndata.AnnData(sparse.vstack([cells, sparse.csr_matrix(ambient)], format="csr"))
    adata.obs["condition"] = pd.Categorical(np.arange(2240) % 2)
    adata.obs["site"] = adata.obs["condition"]
    assert dropped(ct.pp.prepare(adata, label="condition", protect="site")) == {"empty droplet": 2000}


def test_a_shallow_library_is_judged_on_its_own():
    deep, shallow = small(depth=8000), small(depth=50)
    adata = anndata.concat({"deep": deep, "shallow": shallow[:100]}, label="library", index_unique="-")
    assert ct.pp.filter_cells(adata, batch="library").n_obs == 340


def test_doublets_are_flagged_in_droplets_and_dropped_only_on_request():
    rng = np.random.default_rng(0)
    cells = rng.poisson(rng.dirichlet(np.ones(100), 2)[np.arange(1020) % 2] * rng.lognormal(7.5, 0.2, (1020, 1)))
    counts = np.vstack([cells[:40:2] + cells[1:40:2], cells[40:]])
    flagged = ct.pp.prepare(anndata.AnnData(counts)).obs["doublet"].to_numpy()
    assert len(flagged) == 1000 and flagged[:20].sum() >= 14 and flagged[20:].sum() <= 5
    lost = ct.pp.report(ct.pp.prepare(anndata.AnnData(counts), max_doublets=0.1)).dropped_cells
    assert set(lost["reason"]) == {"doublet"} and np.count_nonzero(lost["cell"].astype(int) < 20) >= 14
    assert "doublet" not in ct.pp.prepare(anndata.AnnData(300 * counts)).obs


def test_genes_without_introns_stay_by_default_and_any_gene_can_be_forced():
    adata = small()
    for layer, silent in (("spliced", [1, 2]), ("unspliced", [0, 1, 2])):
        adata.layers[layer] = adata.layers[layer].toarray() * ~np.isin(np.arange(80), silent)
    adata.var["gene_name"] = [f"Symbol{number}" for number in range(80)]
    assert list(ct.pp.filter_genes(adata, keep_genes="gene2").var_names[:2]) == ["gene0", "gene2"]
    assert "gene0" not in ct.pp.filter_genes(adata, protocol="paper").var_names
    forced = ct.pp.prepare(adata, n_top_genes=10, keep_genes=["Symbol1", "gene2"])
    assert forced.var["highly_variable"].sum() == 12 and forced.var["highly_variable"][["gene1", "gene2"]].all()

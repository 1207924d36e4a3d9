import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cytotempo as ct
from tests.timecourse.courses import clouds, edges, pairs, step

FORK = {"A": step(), "B": step(0, length=5), "C": step(1, length=5)}


def run(adata, **options):
    adata.obsm["X_umap"] = adata.obsm["X_clouds"][:, :2]
    return ct.tl.timecourse(adata, time="time", state="state", embedding="X_clouds", resamples=0, jobs=1, **options)


def test_ancestors_and_descendants_are_both_named():
    flows = run(clouds(FORK, {"A": [100, 0], "B": [0, 75], "C": [0, 25]})).flows.set_index("to")
    assert flows["share_of_ancestors"].to_dict() == pytest.approx({"B": 1, "C": 1})
    assert flows["share_of_descendants"].to_dict() == pytest.approx({"B": 0.75, "C": 0.25})


def test_inflow_after_a_state_has_arisen_counts_unless_growth_explains_it():
    adata = clouds(FORK, {"A": [200, 150, 50], "B": [0, 50, 150]})
    adata.obsm["X_clouds"][:, 2] += 2 * adata.obs["time"].to_numpy()  # cells age; unchanging types would get no edge
    adata.obs["rate"] = np.where(adata.obs["state"] == "B", np.log(9), 0)
    plain, grown = (run(adata, growth=name).flows.set_index(["to_time", "from", "to"]) for name in (None, "rate"))
    assert 0.4 < plain["share_of_ancestors"]["2", "A", "B"] < 2 / 3  # 2/3 if no cell divided or died
    assert grown["share_of_ancestors"].get(("2", "A", "B"), 0) < 0.1


def test_each_edge_names_the_genes_that_change_along_it():
    adata = clouds(FORK, {"A": [90, 0], "B": [0, 60], "C": [0, 60]})
    assert run(adata).transition_genes["fdr"].isna().all()  # cells are no replicates
    adata.obs["donor"] = 3 * adata.obs["time"] + np.arange(adata.n_obs) % 3
    genes = run(adata).transition_genes
    assert genes.groupby("to")["gene"].first().to_dict() == {"B": "0", "C": "1"}
    assert genes.groupby("to")["change"].first().tolist() == pytest.approx([5, 5], abs=0.4)
    assert genes.query("fdr < 0.01")[["to", "gene"]].to_numpy().tolist() == [["B", "0"], ["C", "1"]]


def two_arms(shift, seed, n_donors=4):
    """The drug moves `shift` of the cells from B to C. Donors differ by a tenth."""
    rng, parts = np.random.default_rng(seed), []
    for donor in range(3 * n_donors):
        arm = ["baseline", "vehicle", "drug"][donor // n_donors]
        n_b = int(np.clip(80 * (0.6 - shift * (arm == "drug") + rng.normal(0, 0.1)), 0, 80))
        part = clouds(FORK, {"A": [80]} if arm == "baseline" else {"B": [0, n_b], "C": [0, 80 - n_b]}, seed + donor)
        part.obs["mouse"], part.obs["group"] = donor, arm
        parts.append(part)
    return ad.concat(parts, index_unique="-")


def test_each_arm_gets_its_graph_and_donors_decide_which_flows_differ(tmp_path):
    graph = run(two_arms(0.45, 0), label="group")
    assert {arm: pairs(one.edges) for arm, one in graph.by_arm.items()} == dict.fromkeys(
        ["vehicle", "drug"], edges("AB AC")
    )
    differing = graph.differing_flows.set_index("to")
    assert (differing["share"] - differing["reference_share"]).to_dict() == pytest.approx(
        {"B": -0.45, "C": 0.45}, abs=0.15
    )
    graph.write(tmp_path)
    assert set(pd.read_csv(tmp_path / "flows.csv")["arm"]) == {"vehicle", "drug"}
    assert "Yes, in 2 flows." in (tmp_path / "report.html").read_text()


def test_arms_that_differ_only_as_their_donors_do_show_no_difference():
    assert sum(len(run(two_arms(0, seed), label="group").differing_flows) > 0 for seed in range(8)) <= 1


def test_one_cell_in_each_donor_of_an_arm_is_no_difference_between_arms():
    adata = clouds(FORK, {"A": [300, 0], "B": [0, 297], "C": [0, 3]})
    donor = np.arange(adata.n_obs) % 6
    donor[adata.obs["state"] == "C"] = 0, 1, 2
    adata.obs["donor"], adata.obs["group"] = donor.astype(str), np.where(donor < 3, "drug", "control")
    graph = run(adata, label="group", donor="donor")
    assert graph.arm_flows["p"].notna().sum() == 2 and graph.differing_flows.empty


def test_siblings_that_arise_together_are_said_to_have_no_order():
    together, apart = ({"A": [100, 50, 0], "B": [0, 50, 50], "C": [0, n, 50]} for n in (50, 0))
    assert "may arise through another" in run(clouds(FORK, together)).summary()
    assert "may arise through another" not in run(clouds(FORK, apart)).summary()


def test_one_donor_in_each_arm_gives_shares_and_no_test():
    table = run(two_arms(0.45, 0, n_donors=1), label="group").arm_flows
    assert len(table) == 2 and table["p"].isna().all()
    assert "Only one donor" in table["note"][0]


def test_a_state_that_expresses_the_cell_cycle_supplies_more_of_its_child():
    cycle = ["Mki67", "Top2a", "Cdk1", "Birc5", "Ccnb1", "Ccnb2", "Plk1", "Rrm2", "Tk1", "Tpx2", "Ube2c", "Mcm6"]
    cells = clouds(FORK, {"A": [200, 150, 100], "B": [0, 50, 100]})
    cells.obsm["X_clouds"][:, 2] += 2 * cells.obs["time"].to_numpy()

    def inflow(dividing, names=cycle, times=(0, 1, 2)):
        rates = np.where((cells.obs["state"] == dividing).to_numpy()[:, None] | (np.arange(60) >= len(cycle)), 5, 0.1)
        adata = ad.AnnData(np.random.default_rng(0).poisson(rates).astype("f4"), cells.obs, obsm=dict(cells.obsm))
        adata.var_names = [*names, *(f"gene{number}" for number in range(60 - len(names)))]
        adata.obs = cells.obs.assign(time=np.take(times, cells.obs["time"]))
        flows = run(adata).flows.set_index(["to_time", "from", "to"])
        return flows["share_of_ancestors"].get((str(times[-1]), "A", "B"), 0)

    # A quarter of the cells were B and half are, so half of B is new if both grow alike, and 5/7 if only A doubles.
    assert inflow("B") + 0.1 < inflow("A", names=[]) < inflow("A") - 0.1
    assert inflow("A") == pytest.approx(5 / 7, abs=0.15)
    # Sixty doublings would leave B no part in its own later cells.
    assert inflow("A", times=(0, 1, 61)) < 0.95

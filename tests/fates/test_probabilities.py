import anndata
import numpy as np
import pandas as pd
import pytest

import cytotempo as ct
from cytotempo.core.errors import InputError, NotApplicableError
from cytotempo.fates.progress import Progress
from cytotempo.fates.result import starting_states
from cytotempo.fates.walk import fate_weights
from cytotempo.numerics.absorption import absorb
from cytotempo.preprocessing.cycle import cycle_genes

QUICK = {"state": "state", "velocity": False, "resamples": 10}


def error(probabilities, adata):
    undecided = ~adata.obs["state"].isin(["A", "B"]).to_numpy()
    return np.abs(np.asarray(probabilities) - adata.obsm["truth"].to_numpy())[undecided].sum(axis=1).mean() / 2


def with_more_cells(adata, points, state):
    extra = adata[: len(points)].copy()
    extra.obs_names, extra.obs["state"], extra.obsm["X_pca"] = [f"extra{n}" for n in range(len(points))], state, points
    return anndata.concat([adata, extra])


def test_a_root_gives_the_true_ends_and_beats_an_undirected_walk(fork, rooted):
    assert rooted.names == ["A", "B"] and rooted.direction == ["root"]
    np.testing.assert_allclose(rooted.probabilities.sum(axis=1), 1, atol=1e-5)
    undirected = absorb(fork.obsp["connectivities"], rooted.terminal_cells.cat.codes.to_numpy(), 2).probabilities
    assert error(rooted.probabilities, fork) < min(0.13, 0.75 * error(undirected, fork))
    commitment = rooted.cells.groupby("state", observed=True)["commitment"].mean()
    assert commitment["start"] < commitment["progenitor"] < commitment["A"]


def test_a_root_that_is_a_hub_starts_in_its_middle():
    """Three arms of which the root state holds the first half. The smallest ends in a few cells."""
    rng, sizes = np.random.default_rng(0), [300, 300, 60]
    arm = np.repeat([0, 1, 2], sizes)
    way = rng.random(len(arm))
    data = anndata.AnnData(rng.poisson(5, (len(arm), 60)).astype("f4"))
    data.obsm["X_place"] = 20 * way[:, None] * np.eye(6)[arm] + rng.normal(size=(len(arm), 6))
    data.obs["state"] = np.where(way < 0.6, "hub", np.array([*"ABC"])[arm])
    found = ct.tl.fates(data, root="hub", embedding="place", **QUICK)
    probabilities = found.probabilities.to_numpy()
    assert np.corrcoef(found.cells["progress"], way)[0, 1] > 0.95 and probabilities[way < 0.1, 2].mean() < 0.15
    assert all(probabilities[(arm == one) & (way > 0.3), one].mean() > 0.9 for one in range(3))


def test_probabilities_are_those_of_the_stated_matrix_and_cells(rooted):
    matrix, codes = rooted.transitions.toarray(), rooted.terminal_cells.cat.codes.to_numpy()
    moving = codes < 0
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    expected = np.linalg.solve(
        np.eye(moving.sum()) - matrix[moving][:, moving], matrix[moving] @ (codes[:, None] == [0, 1])
    )
    np.testing.assert_allclose(rooted.probabilities.loc[rooted.terminal_cells.index[moving]], expected, atol=1e-5)


def test_velocity_alone_finds_the_start():
    from benchmarks.fate_truth import simulate

    found = ct.tl.fates(simulate("even", 0, n_cells=900, n_genes=150), state="state", resamples=10)
    assert found.names == ["A", "B"] and found.direction == ["velocity"]


@pytest.mark.parametrize("reverse_a", [False, True])
def test_a_step_gets_the_same_verdict_as_in_the_check_of_velocity(fork, reverse_a):
    data = fork.copy()
    ct.tl.velocity(data)
    if reverse_a:
        data.layers["velocity"][data.obs["state"].isin(["progenitor", "A"]).to_numpy()] *= -1
    found = ct.tl.fates(data, state="state", root="start", embedding="pca", resamples=5, walk_cells=500)
    steps = found.states.query("parent != ''")
    known = list(zip(steps["parent"], steps["state"], strict=True))
    checked = ct.tl.velocity_trust(data, state="state", lineage=known).transitions.set_index("to")["direction"]
    words = {"forward": "agrees", "reversed": "disagrees", "unclear": "unclear"}
    assert list(steps["velocity"]) == [words[checked[state]] for state in steps["state"]]
    assert ("disagrees" if reverse_a else "agrees") in set(steps["velocity"])


def test_times_give_the_direction_and_the_descendants(fork):
    found = ct.tl.fates(fork, time="time", **QUICK)
    assert found.names == ["A", "B"] and error(found.probabilities, fork) < 0.13
    last = found.descendants("start").query("time == '4'").set_index("descendant")["share"]
    assert last.sum() == pytest.approx(1, abs=0.01) and last["A"] > 0.6
    assert found.ancestors("B").query("time == '0'").set_index("state")["share"].idxmax() == "start"
    bars = ct.pl.fate_ancestors(found, fate="B").axes[0].patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(5, abs=0.02)
    pd.testing.assert_frame_equal(
        found.descendants("start"), found.descendants(fork.obs_names[fork.obs["state"] == "start"])
    )


def test_a_label_for_leftover_cells_is_no_fate(fork):
    data = fork.copy()
    data.obs["state"] = np.where(np.arange(data.n_obs) % 8, data.obs["state"], "other")
    assert ct.tl.fates(data, time="time", **QUICK).names == ["A", "B"]


def test_a_wrong_root_is_contradicted_by_the_times(fork):
    with pytest.warns(UserWarning) as warned:
        ct.tl.fates(fork, time="time", root="A", **QUICK)
    assert any("Check the root" in str(one.message) for one in warned)


def test_shuffled_times_give_no_direction(fork):
    shuffled = fork.copy()
    shuffled.obs["time"] = np.random.default_rng(0).permutation(fork.obs["time"])
    with pytest.raises(NotApplicableError, match="--root"):
        ct.tl.fates(shuffled, time="time", **QUICK)


def test_cells_outside_the_walk_get_like_probabilities_on_any_number_of_threads(fork, rooted):
    one, two = (ct.tl.fates(fork, root="start", walk_cells=500, jobs=jobs, **QUICK) for jobs in (1, 2))
    assert len(one.terminal_cells) == 500 and (one.probabilities - rooted.probabilities).abs().mean().max() < 0.06
    pd.testing.assert_frame_equal(one.probabilities, two.probabilities)
    pd.testing.assert_frame_equal(one.genes, two.genes)


def test_an_island_has_no_fate_unless_it_is_named(fork):
    data = with_more_cells(fork, fork.obsm["X_pca"][:40] / 3 + 30, "island")
    found = ct.tl.fates(data, root="start", **QUICK)
    assert found.names == ["A", "B"] and "40 of" in found.summary()
    assert (found.probabilities.isna().all(axis=1) == (data.obs["state"] == "island")).all()
    named = ct.tl.fates(data, root="start", terminal="A,B,island", **QUICK)
    assert named.probabilities.notna().all().all() and named.probabilities["p_island"][-40:].min() > 0.5


def test_doublets_open_no_short_cut(fork):
    rooted = ct.tl.fates(fork, root="start", embedding="pca", **QUICK)
    start, mature = (fork.obsm["X_pca"][fork.obs["state"] == name][:12] for name in ("start", "B"))
    share = np.linspace(0.2, 0.8, 12)[:, None]
    found = ct.tl.fates(with_more_cells(fork, share * start + (1 - share) * mature, "B"), root="start", **QUICK)
    assert (found.probabilities[:-12] - rooted.probabilities).abs().mean().max() < 0.04


SYMBOLS = ["Top2a", "Mki67", "Cdk1", "Ccnb1", "Ube2c", "Birc5", "Cenpf", "Nusap1", "Prc1", "Tpx2", "Aurka", "Plk1"]


def test_genes_of_the_cycle_are_known_by_any_of_their_names():
    names = pd.Index(["Top2a", "ENSG00000131747.15", "ENSMUSG00000020914_Top2a", "ENSG00000020914", "Ins1", "x"])
    symbols = pd.Index([*"abcde", "MKI67"])
    assert list(cycle_genes([names, symbols])) == [True, True, True, False, False, True]


@pytest.mark.parametrize("are_cycle_genes", [True, False])
def test_a_branch_of_dividing_progenitors_is_not_terminal(fork, are_cycle_genes):
    source = fork[np.flatnonzero(fork.obs["state"] == "start")[:80]]
    counts = np.vstack([fork.layers["spliced"].toarray(), source.layers["spliced"].toarray()])
    phase = np.r_[np.zeros(fork.n_obs), np.linspace(0, 1, 80)]
    counts = np.hstack([counts, np.random.default_rng(0).poisson(np.expm1(3 * phase)[:, None] + np.full(12, 0.1))])
    data = anndata.AnnData(counts.astype("f4"))
    data.obs["state"] = [*fork.obs["state"], *["dividing"] * 80]
    data.var_names = [f"ENSG9{number:010}" for number in range(data.n_vars)]
    data.var["gene_symbols"] = [*fork.var_names, *(name if are_cycle_genes else f"not{name}" for name in SYMBOLS)]
    found = ct.tl.fates(data, root="start", **QUICK)
    assert found.names == ["A", "B"] + ["dividing"] * (not are_cycle_genes)
    assert found.genes["gene"].isin(data.var["gene_symbols"]).all()


def test_the_pancreas_needs_no_root(data):
    found = ct.tl.fates(anndata.read_h5ad(data / "paired" / "pancreas.h5ad"), state="cell_type")
    assert found.names == ["Alpha", "Beta", "Delta", "Epsilon"]
    assert {"Pdx1", "Nkx6-1"} <= set(found.leading_genes("Beta", 20)) and "Arx" in found.leading_genes("Alpha", 20)


def test_the_embryo_keeps_its_lineages_apart(data):
    embryo = anndata.read_h5ad(data / "timecourse" / "embryo_guo2010.h5ad")
    order = list(embryo.obs.sort_values("time_order")["time"].unique())
    states = ct.tl.fates(embryo, state="state", time="time", order=order).states.set_index("state")
    assert states.loc["32C TE", "p_64C TE"] > 0.9 and states.loc["32C ICM", ["p_64C EPI", "p_64C PE"]].sum() > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--root"),
        ({"root": "strat"}, "Did you mean 'start'"),
        ({"root": "start", "terminal": "A,C"}, "no state 'C'"),
        ({"root": "start", "terminal": ["start"]}, "both the root and terminal"),
        ({"root": "start", "order": "0,1"}, "Name the time column"),
        ({"root": "time=9"}, "no value in 'time'"),
        ({"time": "age", "walk_cells": 3}, "walk_cells"),
    ],
)
def test_bad_options_are_refused(fork, options, message):
    with pytest.raises(InputError, match=message):
        ct.tl.fates(fork, **QUICK, **options)


def test_shares_are_balanced_as_far_as_the_starting_cells_allow():
    level, lengths = np.linspace(0, 1, 400), np.ones(2)
    progress = Progress(None, np.array([level, level]), lengths, None)
    committed = (np.arange(400) % 4 == 0).astype(float)

    def start_share(early):
        first = np.where(level <= 0.1, early, committed)
        weighted = np.c_[first, 1 - first] * fate_weights(np.c_[first, 1 - first], np.ones(400), progress)
        return (weighted[:, 0] / weighted.sum(axis=1))[level <= 0.1].mean()

    assert start_share(0.5) == pytest.approx(0.25, abs=0.03)
    assert start_share(np.arange(400) % 2) == pytest.approx(0.5)


def test_another_tools_velocity_gives_a_direction_only_if_the_counts_bear_it_out():
    from benchmarks.fate_truth import simulate

    data = ct.pp.prepare(simulate("even", 0, n_cells=900, n_genes=150))
    ct.tl.velocity(data)
    del data.obs["velocity_confidence"], data.uns["velocity"]
    assert ct.tl.fates(data, state="state", resamples=5).names == ["A", "B"]
    data.layers["velocity"] = -data.layers["velocity"]
    with pytest.raises(NotApplicableError, match="cannot tell which way"):
        ct.tl.fates(data, state="state", resamples=5)


def test_a_state_of_unknown_origin_is_not_called_a_start():
    roles = {"stem": "initial", "red": "terminal", "stray": "initial and terminal"}
    states = pd.DataFrame({"state": list(roles), "role": list(roles.values())})
    assert list(starting_states(states)) == ["stem"] and list(starting_states(states[1:])) == ["stray"]

from copy import copy

import anndata
import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba

import cytotempo as ct
from cytotempo.pl.style import PALE


def test_the_folder_has_every_table_and_figure_and_keeps_names_as_text(fork, tmp_path):
    data = fork.copy()
    data.obs["state"] = data.obs["state"].cat.rename_categories({"A": "<b>A/$x$"})
    data.obs["donor"] = np.arange(data.n_obs) % 6
    data.obs["arm"] = np.where(data.obs["donor"] < 3, "control", "drug")
    before = list(data.obs), list(data.obsm)
    found = ct.tl.fates(data, state="state", root="start", label="arm", velocity=False, resamples=5)
    found.write(tmp_path / "out")
    assert (list(data.obs), list(data.obsm)) == before
    files = {path.name for path in (tmp_path / "out").iterdir()}
    figures = {"fates", "fate_probabilities", "fate_shares", "fate_heatmap", "fate_trends", "fate_shifts"}
    assert {"explore.html", *found.tables(), *(f"{name}.svg" for name in figures)} <= files
    assert list(pd.read_csv(tmp_path / "out" / "fates.csv"))[:3] == ["cell", "p_<b>A/$x$", "p_B"]
    assert "<b>A" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    cells = anndata.read_h5ad(tmp_path / "out" / "cells.h5ad")
    np.testing.assert_allclose(cells.obsm["fate_probabilities"], found.probabilities, atol=1e-6)
    assert "X_umap" in cells.obsm


def test_z_scores_give_fates_and_genes_but_no_fold_changes(fork):
    values = fork.X.toarray()
    data = anndata.AnnData((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-6), obs=fork.obs[["state"]].copy())
    data.obs["arm"] = np.where(np.arange(data.n_obs) % 2, "control", "drug")
    found = ct.tl.fates(data, state="state", root="start", label="arm", resamples=5)
    assert found.names == ["A", "B"] and len(found.trends) and found.trend_changes.empty
    assert "cannot tell" in found.summary()


def test_run_includes_fates_and_stores_them(fork):
    study = ct.tl.run(fork[::2].copy(), state="state", root="start")
    assert study["fates"].names == ["A", "B"] and not study.failed
    assert (study.adata.obs["likeliest_fate"] == study["fates"].cells["fate"]).all()


def test_a_tie_between_fates_is_drawn_in_grey(rooted):
    tied = copy(rooted)
    tied.probabilities = rooted.probabilities * 0 + 0.5
    (dots,) = ct.pl.fates(tied).axes[1].collections
    assert np.allclose(dots.get_facecolors(), to_rgba(PALE))


def test_the_confidence_of_a_rare_fate_comes_with_its_number_of_cells(rooted):
    rare = copy(rooted)
    rare.terminal_states = rooted.terminal_states.assign(cells=[3, 200])
    assert ["from only 3 cells" in line for line in rare.summary().splitlines()[1:]] == [True, False]

"""`run` gives what the single analyses give, and loses only the analysis that breaks."""

import json
from dataclasses import replace

import anndata
import pandas as pd
import pytest
from typer.testing import CliRunner

import cytotempo as ct
from cytotempo.cli.app import app
from cytotempo.tl import _run
from cytotempo.tl.analysis import analyses

COLUMNS = {"time": "time", "state": "state"}


@pytest.fixture(scope="module")
def course():
    return ct.datasets.simulate("paths", n_cells=400, n_genes=100)


@pytest.fixture
def only(monkeypatch):
    """Keep `run` to the time course, and to any other analyses that are given."""

    def keep(*others):
        chosen = [analyses()["timecourse"], *others]
        monkeypatch.setattr(_run, "analyses", lambda: {one.name: one for one in chosen})

    return keep


def test_one_file_gives_one_graph_by_every_way(course, tmp_path, only):
    only()
    ct.write(course, source := tmp_path / "course.h5ad")
    adata = ct.read(source)
    ct.tl.run(adata, **COLUMNS).write(tmp_path / "python")
    assert not ct.pp.is_prepared(adata) and not adata.obsm
    for command in ("run", "timecourse"):
        arguments = [command, str(source), "--time", "time", "--state", "state", "-o", str(tmp_path / command)]
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
        found, expected = (pd.read_csv(tmp_path / name / "edges.csv") for name in (command, "python"))
        assert len(expected) > 1
        pd.testing.assert_frame_equal(found, expected)


def test_an_analysis_that_breaks_costs_only_itself(course, tmp_path, only):
    only(replace(analyses()["timecourse"], name="fragile", run=lambda adata, options: 1 / 0))
    with pytest.warns(ct.CytotempoWarning, match="fragile failed"):
        study = ct.tl.run(course, **COLUMNS)
    assert study.failed == ["fragile"] and len(study["timecourse"].edges)
    with pytest.raises(ct.InputError, match="ZeroDivisionError"):
        study["fragile"]
    study.write(tmp_path)
    assert "fragile failed" in json.loads((tmp_path / "run.json").read_text())["left_out"][0]
    assert "fragile failed" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_input_that_is_not_kept_loses_its_counts_to_the_result(course, only):
    only()
    given = course.copy()
    study = ct.tl.run(given, **COLUMNS, keep_input=False)
    assert given.X is None and not given.layers
    assert (study.adata.layers["counts"] != course[study.adata.obs_names].X).sum() == 0


def test_an_input_that_is_not_kept_keeps_its_file(course, only, tmp_path):
    only()
    course.copy().write_h5ad(path := tmp_path / "cells.h5ad")
    study = ct.tl.run(anndata.read_h5ad(path, backed="r"), **COLUMNS, keep_input=False)
    assert (study.adata.layers["counts"][:] != course[study.adata.obs_names].X).sum() == 0
    assert (anndata.read_h5ad(path).X != course.X).sum() == 0


@pytest.mark.parametrize(("name", "start"), [("timecourse", "time"), ("fates", "root"), ("trajectory", "root")])
def test_a_single_analysis_reports_its_preparation_too(course, name, start, tmp_path):
    getattr(ct.tl, name)(course, state="state", **{start: {"time": "time", "root": "1A"}[start]}).write(tmp_path)
    assert "Counts were normalised by" in (tmp_path / "report.html").read_text(encoding="utf-8")

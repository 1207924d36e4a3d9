import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import cytotempo as ct
from cytotempo.report._page import begin, render

NAMES = {"A": "<script>alert(1)</script>", "B": "$x_1$", "C": "_under & co", "D": "细胞", "E": "=1+1"}


@pytest.fixture(scope="module")
def results():
    adata = ct.datasets.simulate("linear", n_cells=400, n_genes=60, n_batches=2, batch_effect=0.3, condition_effect=1)
    adata.obs["state"] = adata.obs["state"].cat.rename_categories(NAMES)
    lineage = adata.uns["lineage"].replace(NAMES)
    design = ct.tl.design(adata)
    adata = ct.pp.prepare(adata, batch="batch")
    course = {"time": "time", "state": "state", "lineage": lineage}
    return {
        "compare": ct.tl.compare(
            adata, label="state", state="state", lineage=lineage, methods="concat", evaluators="propagation,paga"
        ),
        "trust": ct.tl.velocity_trust(adata, **course),
        "graph": ct.tl.timecourse(adata, **course, method="descent,idti"),
        "robustness": ct.tl.robustness(adata, **course, cell_repeats=1, dropout_repeats=0),
        "trajectory": ct.tl.trajectory(adata, state="state", root=NAMES["A"], method="slingshot", n_trees=20),
        "design": design,
    }


@pytest.fixture(scope="module")
def folder(results, tmp_path_factory):
    ct.report.write(path := tmp_path_factory.mktemp("report"), *results.values(), title="<b>study</b>")
    return path


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_whole_and_labels_stay_text(folder, results):
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "b"} & set(page.tags)
    assert all(address.startswith(("data:", "#")) or address == "explore.html" for address in page.addresses)
    assert page.tags.count("img") == len(list(folder.glob("*.svg"))) >= 19
    shown = {unquote(address.partition(",")[2]) for address in page.addresses if address.startswith("data:image")}
    assert shown == {path.read_text(encoding="utf-8") for path in folder.glob("*.svg")}
    assert page.text.index(results["compare"].verdict[-80:]) < page.text.index("How well each method")
    assert all(name in page.text for name in NAMES.values())


@pytest.mark.parametrize(
    "figure", ["state_graph", "state_embedding", "embeddings", "roc", "trajectories", "pseudotime"]
)
def test_figures_show_labels_as_typed(folder, figure):
    texts = {(element.text or "").strip() for element in ElementTree.parse(folder / f"{figure}.svg").iter()}
    assert set(NAMES.values()) <= texts


def test_no_private_name_reaches_the_reader(folder, results):
    figures = (" ".join(ElementTree.parse(path).getroot().itertext()) for path in folder.glob("*.svg"))
    texts = [Page((folder / "report.html").read_text(encoding="utf-8")).text, *figures]
    for text in [*texts, *(result.summary() for result in results.values())]:
        assert not re.findall(r"unintegrated|(?:first|second) view|allowing for|No parent|Ms\+|\blfc\b", text)


def test_only_idti_shows_its_increment_of_diversity(results):
    for method, graph in results["graph"].by_method.items():
        plt.close(figure := ct.pl.state_graph(graph))
        assert len(figure.axes[0].child_axes) == (method == "idti")


def test_sections_that_do_not_apply_are_left_out(results, tmp_path):
    results["graph"].write(tmp_path)
    assert re.findall("<h2>(.*)</h2>", (tmp_path / "report.html").read_text(encoding="utf-8")) == [
        "Time course",
        "Flows and genes",
        "Quality control",
        "Batch correction",
        "Methods",
    ]


def test_a_state_keeps_its_colour_and_nothing_is_saved(results, tmp_path, monkeypatch):
    def colours(figure):
        assert isinstance(figure, Figure)
        plt.close(figure)
        return {dot.get_label(): to_hex(dot.get_color()) for dot in figure.artists if dot.get_marker() == "o"}

    monkeypatch.chdir(tmp_path)
    first = colours(ct.pl.embeddings(results["compare"]))
    assert (
        first == colours(ct.pl.state_embedding(results["graph"])) == colours(ct.pl.trajectories(results["trajectory"]))
    )
    assert len(set(first.values())) == 5 and not any(tmp_path.iterdir())


def test_the_ranking_figure_shows_the_ranking(results):
    figure = ct.pl.ranking(results["compare"], task="trajectory")
    rows = results["compare"].ranking.query("task == 'trajectory' and method != 'shuffled'")
    score, gain = figure.axes
    names = {
        ("unintegrated", "spliced"): "spliced counts alone",
        ("concat", "spliced+unspliced"): "concat (spliced + unspliced)",
    }
    names |= {
        ("unintegrated", "Ms"): "smoothed spliced counts alone",
        ("concat", "Ms+velocity"): "concat (smoothed spliced + velocity)",
    }
    assert [text.get_text() for text in score.texts[: len(rows)]] == [
        names[row.method, row.views] for row in rows.itertuples()
    ]
    dots = {y: x for line in score.lines if line.get_marker() != "|" for x, y in line.get_xydata()}
    assert dots == dict(enumerate(rows["score"]))
    intervals = [segment[:, 0] for segment in gain.collections[-1].get_segments()]
    np.testing.assert_allclose(intervals, rows[["gain_low", "gain_high"]])
    plt.close(figure)


def test_the_wrong_object_is_refused(results, tmp_path):
    with pytest.raises(ct.InputError, match=r"result of ct\.tl\.compare or ct\.tl\.rank, not StateGraph"):
        ct.pl.ranking(results["graph"])
    with pytest.raises(ct.InputError, match="not DataFrame"):
        ct.report.write(tmp_path, results["graph"].edges)


def with_a_million_cells(results):
    """Whatever a result keeps of every cell has a million rows, and its samples for drawing are full, of noise."""
    rng, n = np.random.default_rng(0), 1_000_000

    def grown(table, rows=n):
        return table.iloc[np.arange(rows) % len(table)]

    def cloud(rows):
        return pd.DataFrame(rng.random((rows, 2)), rng.choice(n, rows, replace=False), ["x", "y"])

    compare, graph, path = results["compare"], results["graph"], results["trajectory"]
    dropped = grown(pd.DataFrame({"cell": ["a"], "side": "counts", "reason": "no counts"}, dtype="category"))
    prepare = compare.supporting[0]
    more = grown(compare.ranking[~compare.ranking["baseline"]].head(1), 10).assign(method=list("abcdefghij"))
    large = [
        replace(
            compare,
            cells=grown(compare.cells, 5000),
            cell_probabilities=grown(compare.cell_probabilities.select_dtypes("number")),
            ranking=pd.concat([compare.ranking, more]),
            embeddings={
                key: cloud(5000).to_numpy()
                for key in [*compare.embeddings, *zip(more["views"], more["method"], strict=True)]
            },
            trajectories={
                key: view._replace(pseudotime=rng.random(5000)) for key, view in compare.trajectories.items()
            },
            record=compare.record | {"cells": n},
        ),
        replace(graph, cells=grown(graph.cells, 20_000).assign(**cloud(20_000).to_dict("list")), clusters=dropped),
        replace(path, cells=grown(path.cells.reset_index(drop=True)), embedding=cloud(20_000)),
        replace(results["design"], unmatched=dropped),
        replace(prepare, dropped_cells=dropped, cells=grown(prepare.cells, 20_000)),
        results["trust"],
        results["robustness"],
    ]
    return {result.kind: result for result in large}


def test_a_million_cells_make_a_small_page_with_every_section(results, folder):
    large = with_a_million_cells(results)
    with begin(large, []) as evidence:
        page = render(evidence, large, [], "", {"cytotempo": "0"})["report.html"]
    small = (folder / "report.html").read_text(encoding="utf-8")
    assert re.findall("<h2>.*|<figure>", page) == re.findall("<h2>.*|<figure>", small)
    assert len(page.encode()) < 10e6 and "5,000 of the 1,000,000 cells" in page


def test_the_methods_cite_in_order_and_the_answer_counts_edges(folder, results):
    html = (folder / "report.html").read_text(encoding="utf-8")
    paragraph, references = re.search("<h2>Methods</h2>(.*?)<ol>(.*?)</ol>", html, re.DOTALL).groups()
    cited = list(dict.fromkeys(map(int, re.findall(r"\[(\d+)\]", paragraph))))
    assert cited == list(range(1, references.count("<li>") + 1)) and len(cited) > 10
    found, known = (
        set(map(tuple, edges[["from", "to"]].values)) for edges in (results["graph"].edges, results["graph"].lineage)
    )
    assert f"{len(known)} transitions it finds {len(found & known)}," in html


def test_a_browser_shows_it_without_errors_or_requests(folder, tmp_path):
    if (browser := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("Chromium is not installed")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path}", "--enable-logging=stderr"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []

    def show(path):
        done = subprocess.run(
            [browser, *flags, "--dump-dom", path.as_uri()], capture_output=True, timeout=120, check=True
        )
        return Page(done.stdout.decode()), b"CONSOLE" in done.stderr

    page, complained = show(folder / "report.html")
    assert not complained and "script" not in page.tags
    assert all(name in page.text for name in NAMES.values())
    # The page's policy turns any request into a console error, as this one shows.
    (leaky := tmp_path / "leaky.html").write_bytes((folder / "report.html").read_bytes() + b"<img src='absent.png'>")
    assert show(leaky)[1]

"""The graph of states across time points."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ... import pl
from ...pl.text import arrow_between
from ...timecourse.graph import LIKELY, NOT_SHOWN_UNRELATED, POSSIBLE, WEAK, StateGraph
from ..blocks import Answer, Bullets, Chapter, Picture, Section, Table
from ..exhibit import Exhibit, Listing
from ..references import Citations
from ..words import counted, edges_in_words, joined, quoted, some_of

_GENES_SHOWN = 6
_PAPERS = {
    "wot": "Schiebinger G, et al. (2019). Optimal-transport analysis of single-cell gene expression identifies "
    "developmental trajectories in reprogramming. Cell 176:928-943"
}


def answers(graph: StateGraph) -> Iterator[Answer]:
    alike: dict[Answer, list[str]] = {}  # arms with the same answer get it once
    for arm, one in (graph.by_arm or {"": graph}).items():
        edges = edges_in_words(_sure(one))
        alike.setdefault(Answer("", _headline(one), " ".join(_details(one)), edges), []).append(arm)
    for answer, arms in alike.items():
        where = f" in {joined(map(quoted, arms))}" if graph.by_arm else ""
        yield answer._replace(question=f"Which state gives rise to which{where}?")
    if graph.arm_flows is not None:
        short = "This data cannot tell."
        if graph.arm_flows["p"].notna().any():
            short = (
                f"Yes, in {counted(len(graph.differing_flows), 'flow')}."
                if len(graph.differing_flows)
                else "No difference is shown."
            )
        yield Answer("Do the groups differ in how many cells move between states?", short, graph.arms_in_words())


def _sure(graph: StateGraph) -> pd.DataFrame:
    return graph.edges[~(graph.edges[graph.measure] < WEAK)]


def _headline(graph: StateGraph) -> str:
    span = f"{counted(graph.nodes['state'].nunique(), 'state')}, over {graph.nodes['time'].nunique()} time points"
    n_sure, n_doubtful = len(_sure(graph)), len(graph.edges) - len(_sure(graph))
    if not len(graph.edges):
        return f"This data cannot tell: no transition is likely among {span}."
    if not n_sure:
        return f"This data cannot tell: {counted(n_doubtful, 'doubtful transition')} among {span}."
    found = f"{counted(n_sure, 'transition')}{f', and {n_doubtful} in doubt,' if n_doubtful else ''} among {span}."
    undecided = {*graph.edges["to"], *graph.possible["to"]} - set(_sure(graph)["to"])
    return found + f" This data cannot tell the origin of {counted(len(undecided), 'state')}." * bool(undecided)


def _with_rival(graph: StateGraph, parent: str, child: str, trust: float) -> str:
    against = ""
    if rival := graph.rival(parent, child):
        against = f", against {rival[1]:.2f} that it comes from {rival[0] or 'none of the states'}"
    return f"{arrow_between(parent, child)} ({graph.measure} {trust:.2f}{against})"


def _details(graph: StateGraph) -> Iterator[str]:
    edges = graph.edges
    yield from graph.roots_in_words() if len(edges) else [NOT_SHOWN_UNRELATED]
    yield from graph.unordered_in_words()
    for title, table in (
        ("In doubt", edges.drop(_sure(graph).index)),
        ("Possible, but less likely than not", graph.possible),
    ):
        rows = table[["from", "to", graph.measure]].to_numpy() if len(table) else []
        if len(rows):
            yield f"{title}: {joined((_with_rival(graph, *row) for row in rows), 4)}."
    if "velocity" in edges and len(edges):
        n_for, n_against = ((edges["velocity"] == verdict).sum() for verdict in ("agrees", "disagrees"))
        yield f"RNA velocity agrees with {n_for or 'none'} of the transitions, and contradicts {n_against or 'none'}."
    if graph.lineage is not None:
        found, known = (set(zip(table["from"], table["to"], strict=True)) for table in (edges, graph.lineage))
        yield (
            f"Of the known lineage's {counted(len(known), 'transition')} it finds {len(found & known) or 'none'}, "
            f"and it adds {len(found - known) or 'none'}."
        )


def sections(graph: StateGraph) -> Iterator[Section]:
    blocks = [*_for_each_arm(graph, "state_graph", _caption(graph), pl.state_graph)]
    rival = [name for name in graph.edges if name.startswith("runner_up")]  # last, as their headings say "its"
    edges = graph.edges[[*graph.edges.columns.drop(["score", "increment", *rival]), *rival]]
    blocks.append(Table("Transitions", edges, "edges.csv", folded=True))
    if graph.candidates is not None:
        candidates = graph.candidates.replace({"from": {"": "(no parent)"}})
        blocks.append(Table("Every candidate parent, with the evidence", candidates, "candidates.csv", folded=True))
    cells = some_of(len(graph.cells), graph.nodes.groupby(["time", "state"])["cells"].max().sum())
    blocks += _for_each_arm(
        graph, "state_embedding", f"The same transitions on a map of {cells}.", pl.state_embedding, True
    )
    blocks.append(Bullets([f"Not run: {reason}" for reason in graph.skipped.values()]))
    if graph.by_method:
        blocks.append(Table("Which method finds which transition", graph.side_by_side, "side_by_side.csv"))
    if graph.scores is not None:
        scores = graph.scores.pivot_table("value", "method", "metric", sort=False).convert_dtypes()
        blocks.append(Table("Against the known lineage", scores.reset_index(), "scores.csv"))
    yield Section("Time course", *blocks)
    if graph.flows is not None:
        yield Section("Flows and genes", *_flows_and_genes(graph))


def _caption(graph: StateGraph) -> str:
    caption = (
        "Each circle is a state at one time, and its area shows the number of cells. Lines follow a state that "
        "persists, and arrows lead to new states."
    )
    if graph.method == "idti":
        caption += (
            " The shade is IDTI's increment of diversity from the parent, which grows with the difference between the "
            "two and with their sizes."
        )
    if graph.measure == "confidence":
        return (
            f"{caption} Numbers are confidences: the probability that an arrow is real. Below {WEAK} it is dashed. "
            f"Pale arrows, from {POSSIBLE} to {LIKELY}, are possible but not part of the graph."
        )
    if graph.edges["support"].notna().any():
        return f"{caption} Numbers are the share of resamples that give an arrow. Below {WEAK}, it is dashed."
    return caption


def _for_each_arm(
    graph: StateGraph, name: str, caption: str, plot: Callable[..., Figure], minor: bool = False
) -> list[Any]:
    """A `minor` figure is secondary where there would be several."""
    if not graph.by_arm:
        return [Picture(name, caption, plot, graph)]
    return [
        Picture(
            name if number == 1 else f"{name}_{number}",
            f"The cells of {quoted(arm)}. {caption * (number == 1)}".strip(),
            plot,
            graph,
            {"arm": arm},
            secondary=minor,
        )
        for number, arm in enumerate(graph.by_arm, 1)
    ]


def _flows_and_genes(graph: StateGraph) -> Iterator[Any]:
    caption = (
        "How cells move between states. A bar is a state's share of the cells at one time, and a band shows where its "
        "cells go by the next. Cells follow only the transitions above, so a state with no known parent gets no "
        "cells from the others. Flows are estimated from expression, which cannot tell cell division from inflow."
    )
    yield Picture("flows", caption, pl.flows, graph)
    assert graph.flows is not None
    yield Table("Flows between states", graph.flows[graph.flows["from"] != graph.flows["to"]], "flows.csv", folded=True)
    if graph.arm_flows is not None:
        yield Picture(
            "arms",
            "The flows that differ most between the groups. Each is a mean over donors.",
            pl.arms,
            graph,
            secondary=graph.differing_flows.empty,
        )
        yield Table("Flows compared between the groups", graph.arm_flows, "arm_flows.csv", folded=True)
    yield _leading_genes("Genes that change in each transition", graph.transition_genes, "transition_genes.csv")
    yield _leading_genes("Markers of the clusters", graph.markers, "markers.csv")


def _leading_genes(title: str, genes: pd.DataFrame | None, file: str) -> Table | None:
    if genes is None or genes.empty:
        return None
    keys = [name for name in ("arm", "from", "to", "state") if name in genes]
    sides = {"higher": genes[genes["change"] > 0], "lower": genes[genes["change"] < 0]}
    named = {
        side: table.groupby(keys, sort=False)["gene"].agg(lambda names: ", ".join(names.head(_GENES_SHOWN)))
        for side, table in sides.items()
        if len(table)
    }
    return Table(title, pd.concat(named, axis=1).reset_index(), file)


def methods(result: StateGraph, cite: Citations) -> Iterator[str]:
    settings = result.record["parameters"]
    states = f"cell states ({quoted(settings['state'])})"
    if not settings["state"]:
        states = f"Leiden clusters {cite('leiden')} of single time points"
    times = f"{len(result.times)} time points ({result.times[0]} to {result.times[-1]})"
    yield f"The {states}, {len(result.states):,} in all, were linked across {times} by {cite.named(result.method)}."
    if others := [name for name in result.record["methods"] if name != result.method]:
        yield f"For comparison, they were also linked by {joined(map(cite.named, others))}."
    if settings["embedding"]:
        yield f"Methods that take an embedding used {quoted(settings['embedding'])}."
    if result.by_arm:
        yield (
            f"Each arm of {quoted(settings['label'])} was analysed by itself, from the shared baseline. Flows were "
            "compared between arms by moderated t-tests on each donor's arcsine-transformed shares."
        )
    if result.measure == "confidence":
        yield (
            "An edge's confidence is its probability over all possible lineages, under a model of timing, flow and "
            f"distance that was calibrated on courses with known answers; edges of {LIKELY} or more were kept."
        )
    if result.flows is not None:
        yield f"Flows along the edges came from unbalanced entropic optimal transport between times {cite('wot')}."
    if result.edges["support"].notna().any():
        units = "cells"
        if settings["donor"]:
            units = f"donors ({quoted(settings['donor'])}), or of cells whose donor was unknown or alone at its time"
        number = settings[result.method]["resamples"]
        yield f"An edge's support is how often it was found in {number:,} bootstrap resamples of {units}."
    if result.scores is not None:
        named = "unlabelled " if result.record["protocol"] == "paper" else ""
        yield f"Edges were scored against the known lineage by F1 and by the {named}graph edit distance."
    if result.axes == "UMAP":
        yield cite.layout()


def exhibit(graph: StateGraph) -> Exhibit:
    edges = graph.edges.filter(["from", "to", "arm", "confidence", "support", "velocity", "runner_up"])
    listings = [Listing("Which state gives rise to which", edges, "edges.csv")]
    for title, table, file in (
        ("Genes that change in each transition", graph.transition_genes, "transition_genes.csv"),
        ("Genes that mark each cluster", graph.markers, "markers.csv"),
        ("Flows from time to time", graph.flows, "flows.csv"),
    ):
        listings += [] if table is None else [Listing(title, table, file, timed="from_time" in table)]
    states = None if graph.clusters is None else graph.clusters.set_index("cell")["state"]
    return Exhibit(listings, states=states, places=graph.cells[["x", "y"]], axes=graph.axes)


CHAPTER = Chapter("timecourse", 20, answers, sections, methods, _PAPERS, exhibit=exhibit)

"""The result of a time-course analysis."""

import re
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd

from ..core.result import Result
from ..trajectory.edges import edge_list

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FLOWS_TOLD = 3
_LISTED, FDR = 30, 0.05
_RIVAL = 0.1  # a runner-up with less is not worth naming
LIKELY = 0.5  # the confidence from which a candidate is an edge of the graph
WEAK = 0.7  # under this confidence an edge is doubtful; for a method that has none, under this support
POSSIBLE = 0.2  # the confidence from which a candidate that is no edge is still shown
EARLY = "not yet established"  # the note of a state at a time before it has arisen
LEFTOVERS = "a mixture of other states"  # the note of a state that was left out of the lineage
NOT_SHOWN_UNRELATED = "A missing transition does not show that two states are unrelated."


@dataclass(eq=False, repr=False)
class StateGraph(Result):
    """Which state gives rise to which. A node is a state at one time.

    Attributes
    ----------
    method
        The method behind `edges`, `links` and `nodes`.
    times, states
        The names; times from first to last.
    edges
        Between states, with time merged and no self-edges: ``from, to, support, from_time, to_time, score,
        increment, runner_up, runner_up_support, confidence, runner_up_confidence``.
        Data with a velocity adds ``velocity`` (agrees, disagrees or
        unclear) and ``velocity_score``.
    links
        Between nodes: ``from_time, from, to_time, to, support, score, increment``, and the target's ``runner_up_time,
        runner_up, runner_up_score, runner_up_support, runner_up_confidence``, then ``confidence``.
    candidates
        For ``descent``: every parent that a state may have, as ``from, to, confidence`` and the evidence. A blank
        ``from`` stands for no parent. The candidates of 0.5 or more are the edges.
    flows
        ``from_time, from, to_time, to``, the ``share`` of the later time's cells, the ``share_of_ancestors`` (of the
        cells of ``to``, those that come from ``from``) and the ``share_of_descendants`` (the other way round).
    transition_genes, markers
        The genes that change along each edge, and those that mark each cluster when no states were given: ``gene,
        change, effect, fdr``.
    by_arm, arm_flows
        With arms: each one's graph, and the tests across donors of their flows. The tables above then hold every
        arm's rows, under a first column ``arm``. Where the arms were found and not named, `edges`, `links` and
        `nodes` have each once, with the ``arms`` that have it.
    nodes
        ``time, state, cells, parents, increment`` (from its parent), the runner-up's columns, ``note``, and the
        ``share`` of its time, with donors weighted equally.
    cells, embedding
        At most 20,000 cells, with every state among them: ``time, state, x, y``, and their rows of the embedding.
        ``x`` and ``y`` are the data's own UMAP or t-SNE if it has one, else a new UMAP; `axes` names them.
    increments
        For ``idti``: the increment between every two nodes of adjacent times.
    clusters
        When no states were given: ``cell, time, state`` for every cell.
    lineage, scores
        The known edges, if given, and each method's ``edge_f1`` and ``ged`` against them.
    by_method, skipped
        When several methods were run: each one's graph, and the reason why any other did not apply.
    """

    kind: ClassVar[str] = "timecourse"

    method: str
    times: list[str]
    states: list[str]
    edges: pd.DataFrame
    links: pd.DataFrame
    nodes: pd.DataFrame
    cells: pd.DataFrame
    embedding: Any
    axes: str
    record: dict[str, Any]
    increments: pd.DataFrame | None = None
    clusters: pd.DataFrame | None = None
    lineage: pd.DataFrame | None = None
    scores: pd.DataFrame | None = None
    by_method: dict[str, "StateGraph"] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    candidates: pd.DataFrame | None = None
    flows: pd.DataFrame | None = None
    transition_genes: pd.DataFrame | None = None
    markers: pd.DataFrame | None = None
    by_arm: dict[str, "StateGraph"] = field(default_factory=dict)
    arm_flows: pd.DataFrame | None = None

    @property
    def measure(self) -> str:
        """The column by which edges are judged: ``confidence`` where the method gives one, and else ``support``."""
        return "support" if self.candidates is None else "confidence"

    @property
    def possible(self) -> pd.DataFrame:
        """The candidates that fall short of an edge, but cannot be dismissed."""
        if self.candidates is None:
            return self.edges[:0]
        table = self.candidates
        return table[(table["from"] != "") & table["confidence"].between(POSSIBLE, LIKELY, inclusive="left")]

    def rival(self, parent: str, child: str) -> tuple[str, float] | None:
        """The likeliest other origin of a child and its confidence, if worth naming. A blank name is no parent."""
        if self.candidates is None:
            return None
        others = self.candidates[(self.candidates["to"] == child) & (self.candidates["from"] != parent)]
        others = others[others["confidence"] >= _RIVAL].nlargest(1, "confidence")
        return next(zip(others["from"], others["confidence"], strict=True), None)

    @property
    def roots(self) -> list[str]:
        """The states without a parent."""
        children = set(self.edges["to"])
        return [state for state in self.nodes["state"].unique() if state not in children]

    @property
    def side_by_side(self) -> pd.DataFrame:
        """A row for each edge that any method found: how many did, and a column of booleans for each."""
        found = {name: edge_list(graph.edges) for name, graph in (self.by_method or {self.method: self}).items()}
        known = {} if self.lineage is None else {"lineage": edge_list(self.lineage)}
        columns = found | known
        rows = [
            (*edge, sum(edge in edges for edges in found.values()), *(edge in edges for edges in columns.values()))
            for edge in dict.fromkeys(edge for edges in columns.values() for edge in edges)
        ]
        table = pd.DataFrame(rows, columns=["from", "to", "methods", *columns])
        return table.sort_values("methods", ascending=False, kind="stable", ignore_index=True)

    def to_networkx(self, *, timed: bool = False) -> Any:
        """A ``networkx.DiGraph`` of the states, or with `timed` of the (time, state) nodes.

        With arms, it has the edges of any arm, and a timed node is (arm, time, state).
        """
        import networkx as nx

        graph = nx.DiGraph(method=self.method)
        if timed:
            graph.add_nodes_from((_node(row, "time", "state"), row) for row in _filled(self.nodes))
            graph.add_edges_from(
                (_node(row, "from_time", "from"), _node(row, "to_time", "to"), row) for row in _filled(self.links)
            )
        else:
            sizes = self.nodes.groupby("state", sort=False)["cells"].sum()
            graph.add_nodes_from((state, {"cells": int(size)}) for state, size in sizes.items())
            graph.add_edges_from((row.pop("from"), row.pop("to"), row) for row in _filled(self.edges))
        return graph

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"edges.csv": self.edges, "links.csv": self.links, "nodes.csv": self.nodes, "scores.csv": self.scores}
        tables |= {"increments.csv": self.by_method.get("idti", self).increments, "clusters.csv": self.clusters}
        tables |= {"candidates.csv": self.candidates, "flows.csv": self.flows, "arm_flows.csv": self.arm_flows}
        tables |= {"transition_genes.csv": self.transition_genes, "markers.csv": self.markers}
        if self.by_method:
            tables["side_by_side.csv"] = self.side_by_side
            for name, graph in self.by_method.items():
                tables |= {f"edges_{name}.csv": graph.edges, f"links_{name}.csv": graph.links}
        return {name: table for name, table in tables.items() if table is not None}

    def documents(self) -> dict[str, str]:
        import networkx as nx

        graph = self.to_networkx(timed=True)
        nx.set_node_attributes(graph, {node: f"{node[-1]} ({', '.join(node[:-1])})" for node in graph}, "label")
        lines = nx.generate_graphml(nx.relabel_nodes(graph, {node: f"n{i}" for i, node in enumerate(graph)}))
        text = re.sub("&#6553[45];", "?", _NOT_XML.sub("?", "\n".join(lines)))  # XML has no way to write these
        return {"graph.graphml": f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'}

    @property
    def differing_flows(self) -> pd.DataFrame:
        """The rows of `arm_flows` at a false discovery rate of 5%."""
        return pd.DataFrame() if self.arm_flows is None else self.arm_flows[self.arm_flows["fdr"] <= FDR]

    def arms_in_words(self) -> str:
        if self.arm_flows is None:
            return ""
        n_tested = self.arm_flows["p"].notna().sum()
        if not n_tested:
            return " ".join(["The flows of the arms could not be tested.", *self.arm_flows["note"][:1]])
        differing = _filled(self.differing_flows)
        counted = (
            f"Of {n_tested} flows that were tested across donors, {len(differing) or 'none'} "
            f"differ{'s' * (len(differing) == 1)} between the arms at a false discovery rate of {FDR:.0%}."
        )
        clearest = [
            f"At {flow['to_time']}, {flow['from']} -> {flow['to']} is {flow['share']:.1%} of the cells in "
            f"{flow['arm']}, against {flow['reference_share']:.1%} in {flow['reference']}."
            for flow in differing[:_FLOWS_TOLD]
        ]
        return " ".join([counted, *clearest])

    def edges_in_words(self) -> list[str]:
        """A line for each edge, with how far it can be trusted."""
        lines = []
        for edge in _filled(self.edges):
            remarks = [f"confidence {edge['confidence']:.2f}"] if "confidence" in edge else []
            if "support" in edge and not remarks:
                remarks.append(f"found in {edge['support']:.0%} of resamples")
            remarks += [f"velocity {edge['velocity']}"] if "velocity" in edge else []
            if edge.get(self.measure, 1) < WEAK:
                has_rival = edge.get(f"runner_up_{self.measure}", 0) >= _RIVAL
                remarks.append("doubtful" + (f": it may come from {edge['runner_up']}" if has_rival else ""))
            lines.append(f"{edge['from']} -> {edge['to']}" + (f" ({', '.join(remarks)})" if remarks else ""))
        return lines

    def roots_in_words(self) -> list[str]:
        """Sentences about the states that no edge leads to."""
        established = self.nodes[self.nodes["note"] != EARLY]
        first = set(established["state"][established["time"].isin(self.times[:1])])
        mixed = list(self.nodes["state"][self.nodes["note"] == LEFTOVERS].unique())
        roots = [state for state in self.roots if state not in mixed]
        early, late = ([state for state in roots if (state in first) == at_start] for at_start in (True, False))
        lines = [f"The time course starts from {_some(early)}."] if early else []
        if late:
            lines.append(f"It is not clear what gives rise to {_some(late)}.")
        if mixed:
            lines.append(f"Left out, as {LEFTOVERS}: {_some(mixed)}.")
        return lines + [NOT_SHOWN_UNRELATED] * (len(roots) > 1)

    def unordered_in_words(self) -> list[str]:
        """A sentence about the siblings that arise between the same two times."""
        if self.candidates is None or self.edges.empty:
            return []
        together = self.edges["to"][self.edges.duplicated(["from", "to_time"], keep=False)]
        if together.empty:
            return []
        return [
            "The times cannot order states that become established together, so one of these may arise through "
            f"another: {_some(list(together))}."
        ]

    def _described(self) -> list[str]:
        lines = [f"  {line}" for line in self.edges_in_words()[:_LISTED]]
        if len(self.edges) > _LISTED:
            lines.append(f"  and {len(self.edges) - _LISTED} more")
        lines += self.roots_in_words() + self.unordered_in_words()
        if len(self.possible):
            edges = [f"{edge['from']} -> {edge['to']} ({edge['confidence']:.2f})" for edge in _filled(self.possible)]
            lines.append(f"Possible, but less likely than not: {_some(edges)}.")
        return lines

    def summary(self) -> str:
        n_edges, n_states = len(edge_list(self.edges)), len(self.states)
        among = f"between {n_states} states" if n_states > 1 else "within one state"
        lines = [
            f"The method {self.method} found {n_edges or 'no'} transition{'s' * (n_edges != 1)} {among}, "
            f"over the times {self.times[0]} to {self.times[-1]}."
        ]
        for name, graph in self.by_arm.items():
            lines += [f"In the arm {name}:", *graph._described()]
        lines += [self.arms_in_words()] if self.by_arm else self._described()
        for name, graph in (self.by_method or {self.method: self}).items():
            if graph.scores is not None:
                score = dict(zip(graph.scores["metric"], graph.scores["value"], strict=True))
                lines.append(
                    f"{name} against the known lineage: F1 {score['edge_f1']:.2f}, edit distance {score['ged']:g}."
                )
            elif name != self.method:
                shared = len(set(edge_list(graph.edges)) & set(edge_list(self.edges)))
                lines.append(f"{name}: {len(graph.edges)} transitions, {shared} of them shared with {self.method}.")
        return "\n".join([*lines, *(f"Not run: {reason}" for reason in self.skipped.values())])


def _some(names: list[str]) -> str:
    return ", ".join(names[:_LISTED]) + " and more" * (len(names) > _LISTED)


def _node(row: dict[str, Any], time: str, state: str) -> tuple[str, ...]:
    return tuple(row[name] for name in ("arm", time, state) if name in row)


def _filled(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Each row without its empty fields."""
    rows = table.to_dict("records")
    return [{str(name): value for name, value in row.items() if not pd.isna(value) and value != ""} for row in rows]

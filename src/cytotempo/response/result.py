"""The result of `response`, and its answer in words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.result import Result
from .genes import CALLS

RENAMED = "Its cells shift in expression and are not shown to change in numbers, so they may only have changed state."
YARDSTICK = "Shares cannot tell which state changed. This one was taken to hold steady, and the others measured by it."
_NAMED = 5
_CALL_WORDS = {
    "transcription": "in transcription (spliced and unspliced counts both move)",
    "early": "early (mainly in unspliced counts so far)",
    "stability": "in RNA stability (spliced counts alone move)",
    "unresolved": "of unclear kind",
}


@dataclass(repr=False, eq=False)
class Response(Result):
    """What a treatment changes. A table is empty where its analysis did not apply; fold changes are log2.

    - ``genes``: each expressed gene in each state: ``lfc``, its interval and ``fdr``; with both layers, the ``call``
    - ``abundance``: each state's change in numbers, against the states that hold steady
    - ``states``: the ``distance`` that each state's expression moves, with its interval and ``fdr``
    - ``cells``: each cell's ``score``, ``fdr`` and ``call``, its ``shift`` in expression and ``lfc`` in numbers
    - ``sets``: each gene set's change beyond that of the other genes
    - ``shares`` and ``top_genes``: the values of each donor
    """

    kind = "response"

    genes: pd.DataFrame
    abundance: pd.DataFrame
    states: pd.DataFrame
    cells: pd.DataFrame  # its index is the cell's position in the data
    sets: pd.DataFrame
    shares: pd.DataFrame
    top_genes: pd.DataFrame
    record: dict[str, Any]
    lay_out: Callable[[], tuple[str, np.ndarray]] | None = None

    @cached_property
    def layout(self) -> tuple[str, np.ndarray] | None:
        """The name of the figures' layout and every cell's place on it. It is computed when first needed."""
        return None if self.lay_out is None else self.lay_out()

    @property
    def threshold(self) -> float:
        return self.record["parameters"]["fdr"]

    @property
    def contrasts(self) -> list[str]:
        return list(self.record["contrasts"])

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {
            "genes.csv": self.genes,
            "abundance.csv": self.abundance,
            "state_response.csv": self.states,
            "cell_response.csv": self.cells,
            "gene_sets.csv": self.sets,
            "shares.csv": self.shares,
            "top_genes.csv": self.top_genes,
        }
        return {name: table for name, table in tables.items() if not table.empty}

    def summary(self) -> str:
        return "\n".join(f"{name}: {' '.join(sentences)}" for name, sentences in self.answers().items())

    def overview(self) -> pd.DataFrame:
        """A row for each contrast: whether it was ``tested``, and how many genes and states change."""
        rows = []
        for name, about in self.record["contrasts"].items():
            genes, abundance, states, cells, _ = tables = self._of(name)
            shifted, resized = (
                (table["fdr"] < self.threshold).sum() if len(table) else 0 for table in (states, abundance)
            )
            rows.append(
                {
                    "contrast": name,
                    **{key: about[key] for key in ("level", "time", "donors", "donors_reference")},
                    "tested": any(table["fdr"].notna().any() for table in tables if len(table)),
                    "genes_changed": changed_genes(genes, self.threshold)["gene"].nunique() if len(genes) else 0,
                    "states_shifted": shifted,
                    "states_grown_or_shrunk": resized,
                    "share_of_cells_responding": (cells["call"] != "").mean() if len(cells) else np.nan,
                }
            )
        return pd.DataFrame(rows)

    def clearest(self) -> pd.DataFrame:
        """The `overview` with the clearest responses first."""
        order = ["genes_changed", "states_grown_or_shrunk", "states_shifted", "share_of_cells_responding", "tested"]
        return self.overview().sort_values(order, ascending=False, kind="stable")

    def answers(self) -> dict[str, list[str]]:
        """Sentences about each level, over all its times, by the comparison's name. The first is the answer."""
        found, overview = {}, self.overview()
        for level, rows in self.clearest().groupby("level", sort=False):
            best = rows.iloc[0]
            if len(rows) == 1:
                found[best["contrast"]] = self.findings(best["contrast"])
            else:
                name = f"{level} vs {self.record['parameters']['reference']}"
                found[name] = _over_time(overview.loc[rows.index.sort_values()], best, self.findings(best["contrast"]))
        return found

    def _of(self, contrast: str) -> list[pd.DataFrame]:
        tables = self.genes, self.abundance, self.states, self.cells, self.sets
        return [table[table["contrast"] == contrast] if len(table) else table for table in tables]

    def findings(self, contrast: str) -> list[str]:
        """Sentences about one contrast. The first is the answer."""
        genes, abundance, states, cells, sets = self._of(contrast)
        reason = self.record["contrasts"][contrast]["reason"]
        if reason:
            return ["This design cannot tell what the treatment changes.", reason, *_largest(genes, abundance)]
        fdr = self.threshold
        gone = len(abundance) > 0 and ((abundance["absent_from"] != "") & (abundance["fdr"] < fdr)).any()
        parts = [_genes(genes, fdr), _abundance(abundance, fdr)][:: -1 if gone else 1]
        found = [text for part in (*parts, _states(states, fdr), _cells(cells), _sets(sets, fdr)) for text in part]
        untested = self._untested(genes) + _too_small(states)
        if not any(table["fdr"].notna().any() for table in (genes, abundance, states, cells) if len(table)):
            too_few = "Too few donors have enough cells in both groups for any test."
            return ["This data cannot tell what the treatment changes.", too_few, *_largest(genes, abundance)]
        if not found:
            return [
                f"No change is shown at a false discovery rate of {100 * fdr:g}%.",
                "That does not prove that there is none: the intervals show how large a change could have been missed.",
                *untested,
            ]
        if _tested_states(genes) and not _genes(genes, fdr):
            found.append("No single gene is shown to change.")
        if len(abundance) and not _abundance(abundance, fdr):
            found.append("No state is shown to grow or shrink.")
        return found + untested

    def _untested(self, genes: pd.DataFrame) -> list[str]:
        if self.record["lacks_counts"]:
            return ["Genes were not tested, as the data holds no counts."]
        if self.record["tests_genes"] and not _tested_states(genes):
            return ["Genes were not tested, as no state has enough cells and counts in two donors of each group."]
        missing = self.record["unmeasured_genes"]
        if missing is None:
            return []
        return [
            f"Whole samples lack {missing['number']:,} genes, such as {_named(missing['names'])}. These were not "
            "tested, as the data cannot tell whether they are switched off there or were never measured."
        ]


def _too_small(states: pd.DataFrame) -> list[str]:
    if not 0 < _tested_states(states) < len(states):
        return []
    names = list(states["state"][states["fdr"].isna()])
    if len(names) > _NAMED:
        names[_NAMED - 1 :] = [f"{len(names) - _NAMED + 1} other states"]
    return [f"There were too few cells or donors to test the expression of {_named(names)}."]


def gene_labels(genes: pd.DataFrame) -> pd.Series:
    """The symbols, where the genes are indexed by ids."""
    return genes["symbol" if "symbol" in genes else "gene"]


def _over_time(rows: pd.DataFrame, best: pd.Series, of_best: list[str]) -> list[str]:
    """`rows` are one level's in the overview, and `of_best` the findings at the time of its clearest response."""
    changes = rows[["genes_changed", "states_shifted", "states_grown_or_shrunk", "share_of_cells_responding"]]
    changed, untested = rows["time"][(changes > 0).any(axis=1)], rows["time"][~rows["tested"]]
    if len(untested) == len(rows):
        return of_best
    n_tested = len(rows) - len(untested)
    last = [f"No test was possible at {_named(untested, len(rows))}."] if len(untested) else []
    if changed.empty:
        when = f"any of the {n_tested} times tested" if n_tested > 1 else best["time"]
        return [f"No change is shown at {when}.", *of_best[1:], *last]
    texts = [f"There is a response at {_some(len(changed), n_tested, 'time')}, and it is clearest at {best['time']}."]
    if len(changed) == 1:
        texts = [f"There is a response at {best['time']}{', and none is shown at other times' * (n_tested > 1)}."]
    texts += [f"At {best['time']}: {of_best[0]}", *of_best[1:]]
    if len(changed) > 1 and rows["genes_changed"].any():
        numbers = [f"{row.genes_changed:,} at {row.time}" for row in rows[rows["tested"]].itertuples()]
        texts.append(f"Genes that change: {_named(numbers, len(rows))}.")
    resized = rows["time"][(rows["states_grown_or_shrunk"] > 0) & (rows["time"] != best["time"])]
    return texts + [f"At {_named(resized, len(rows))}, some states grow or shrink." for _ in resized[:1]] + last


def _some(number: int, total: int, noun: str) -> str:
    if number < total:
        return f"{number} of the {total} {noun}s tested"
    return f"both {noun}s tested" if total == 2 else f"all {total} {noun}s tested"


def _tested_states(table: pd.DataFrame) -> int:
    return table["state"][table["fdr"].notna()].nunique() if len(table) else 0


def changed_genes(genes: pd.DataFrame, fdr: float) -> pd.DataFrame:
    return genes[genes["call"] != "" if "call" in genes else genes["fdr"] < fdr] if len(genes) else genes


def _named(names: Any, most: int = _NAMED) -> str:
    texts = list(dict.fromkeys(map(str, names)))[:most]
    return f"{', '.join(texts[:-1])} and {texts[-1]}" if len(texts) > 1 else texts[0]


def _fold(lfc: float) -> str:
    return f"{2 ** abs(lfc):.{0 if abs(lfc) > 3.3 else 1}f}-fold"


def _genes(genes: pd.DataFrame, fdr: float) -> list[str]:
    changed = changed_genes(genes, fdr)
    if changed.empty:
        return []
    n, n_states = changed["gene"].nunique(), _tested_states(genes)
    where = f", spread over {_some(changed['state'].nunique(), n_states, 'state')}" if n_states > 1 else ""
    if changed["state"].nunique() == 1 and changed["state"].iloc[0] != "all":
        among = "the only state tested" if n_states == 1 else f"1 of the {n_states} states tested"
        where = f" in {changed['state'].iloc[0]}, {among}"
    lfc = changed["lfc"]
    if "call" in changed:
        lfc = lfc.where(changed["fdr"] < fdr, changed["lfc_unspliced"])
    texts = [f"{n:,} {'gene changes' if n == 1 else 'genes change'}{where}."]
    for word, side in (("up", lfc > 0), ("down", lfc < 0)):
        if side.any():
            texts.append(f"Most clearly {word}: {_named(gene_labels(changed)[side].head(200))}.")
    if "call" in changed:
        numbers = changed["call"].value_counts()
        kinds = ", ".join(f"{numbers[call]:,} {_CALL_WORDS[call]}" for call in CALLS if call in numbers)
        texts.append(f"Kinds of change{', counting a gene once in each state' * (n_states > 1)}: {kinds}.")
    return texts


def _abundance(table: pd.DataFrame, fdr: float) -> list[str]:
    changed = table[table["fdr"] < fdr] if len(table) else table
    if changed.empty:
        return []
    texts = []
    for level, gone in changed[changed["absent_from"] != ""].groupby("absent_from"):
        share = (gone["share"] + gone["share_reference"]).sum()
        names = list(gone["state"])
        if len(names) > _NAMED:
            names[_NAMED - 1 :] = [f"{len(names) - _NAMED + 1} other states"]
        verb = "is" if len(gone) == 1 else "are"
        texts.append(
            f"{_named(names)} {verb} absent from {level} (against {share:.1%} of the cells in the other group)."
        )
    renamed, changed = changed["state"][changed["note"] == RENAMED], changed[changed["absent_from"] == ""]
    moves = [f"{row.state} {'grows' if row.lfc > 0 else 'shrinks'} {_fold(row.lfc)}" for row in changed.itertuples()]
    if moves:
        lone = table["state"][table["note"] == YARDSTICK]
        steady = (
            f"{lone.iloc[0]}, whose numbers were taken as unchanged"
            if len(lone)
            else "the states whose numbers do not change"
        )
        texts.append(f"Relative to {steady}, {_named(moves)}.")
    if len(renamed):
        texts.append(f"The cells of {_named(renamed)} shift in expression, and may only have changed their state.")
    return texts


def _states(table: pd.DataFrame, fdr: float) -> list[str]:
    moved = table[table["fdr"] < fdr] if len(table) else table
    if moved.empty:
        return []
    if len(table) == 1:
        return ["Expression as a whole shifts."]
    n, leaders = _tested_states(table), _named(moved["state"].head(3 if len(moved) > 3 else 1))
    if n == 1:
        return [f"Expression as a whole shifts in {leaders}."]
    which = f", most in {leaders}" if len(moved) > 1 else f": {leaders}"
    return [f"Expression as a whole shifts in {_some(len(moved), n, 'state')}{which}."]


def _cells(table: pd.DataFrame) -> list[str]:
    if table.empty or (table["call"] == "").all():
        return []
    shares = table["call"].value_counts(normalize=True)
    shifted, counted = (shares[shares.index.str.contains(words)].sum() for words in ("shifted", "more|fewer"))
    return [
        f"{shifted:.0%} of the cells lie in neighbourhoods whose expression shifts, and {counted:.0%} in ones that "
        "gain or lose cells."
    ]


def _sets(table: pd.DataFrame, fdr: float) -> list[str]:
    changed = table[table["fdr"] < fdr] if len(table) else table
    names = [f"{row.set} ({'up' if row.lfc > 0 else 'down'})" for row in changed.head(200).itertuples()]
    return [f"The clearest gene sets: {_named(names)}."] if names else []


def _largest(genes: pd.DataFrame, abundance: pd.DataFrame) -> list[str]:
    texts = ["The tables give the sizes of the differences, without p-values."]
    if len(abundance):
        gone = abundance[abundance["absent_from"] != ""].groupby("absent_from")["state"]
        texts += [f"There are no cells of {_named(states)} in {level}." for level, states in gone]
    if len(genes):
        texts.append(f"The genes that differ most are {_named(gene_labels(genes).head(200))}.")
    return texts

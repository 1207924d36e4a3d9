"""The result of `ct.tl.fates`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..core.errors import InputError, NotApplicableError, listing, not_found
from ..core.result import Result

LEVEL = 0.05  # the false discovery rate from which a finding is told
FEW_CELLS = 10  # of a fate, under which its results are rough and it has no trends: half of a neighbourhood
SOURCES = {"root": "the root", "time": "the collection times", "velocity": "RNA velocity"}
_LEAST_SHARE = 1e-3  # of a state among ancestors or descendants, for it to be listed
DESCENDANT_COLUMNS = ["time", "descendant", "share"]


class Passage(NamedTuple):
    """How the cells of the walk pass from time to time."""

    placement: sparse.csr_matrix  # all cells x those of the walk
    jumps: sparse.csr_matrix
    times: pd.Categorical
    states: pd.Categorical

    def descendants(self, group: np.ndarray) -> pd.DataFrame:
        """The states of the descendants of a mask of cells, at each time after that of its first."""
        own, arrived = self.placement.T @ group.astype(np.float32), np.zeros(len(self.times))
        for time in range(len(self.times.categories)):
            arrived += self.jumps.T @ ((own + arrived) * (self.times.codes == time))
        return shares_of_time(self.times, self.states, arrived).set_axis(DESCENDANT_COLUMNS, axis=1)


def shares_of_time(times: pd.Categorical, states: pd.Categorical, mass: np.ndarray) -> pd.DataFrame:
    """``time, state, share``: how the cells' mass is divided at each time."""
    table = pd.DataFrame({"time": times, "state": states, "share": mass})
    table = table.groupby(["time", "state"], observed=True, as_index=False).sum()
    table["share"] /= table.groupby("time", observed=True)["share"].transform("sum")
    return table[table["share"] >= _LEAST_SHARE].reset_index(drop=True)


@dataclass(repr=False, eq=False)
class Fates(Result):
    """What each cell will become. The page on fates in the docs explains each column.

    - ``probabilities``: a row for each cell, and ``p_STATE`` for each terminal state; NaN where none can be reached
    - ``progress``: for each cell and fate, the share of the way to that fate that the cell has gone
    - ``cells``: each cell's ``state``, likeliest ``fate``, ``commitment`` and ``progress``
    - ``terminal_states``: ``state, confidence, cells, share``
    - ``states``: every state's role and parent, what times and velocity say of that step, and its mean fates
    - ``genes``: ``fate, gene, correlation, effect, p, fdr``, and for the leading genes ``onset``
    - ``trends``: ``fate, gene, progress``, and the expression there, spliced and unspliced
    - ``shifts``, ``trend_changes``: with a label, the tests across donors
    - ``direction``: those of ``root``, ``time`` and ``velocity`` that gave the direction
    - ``transitions``, ``terminal_cells``: the walk's matrix, and for each of its cells the fate that absorbs it, if any
    """

    kind = "fates"

    probabilities: pd.DataFrame
    progress: pd.DataFrame
    cells: pd.DataFrame
    terminal_states: pd.DataFrame
    states: pd.DataFrame
    genes: pd.DataFrame
    trends: pd.DataFrame
    shifts: pd.DataFrame | None
    trend_changes: pd.DataFrame | None
    direction: list[str]
    transitions: sparse.csr_matrix
    terminal_cells: pd.Series
    passage: Passage | None
    record: dict[str, Any]

    @property
    def names(self) -> list[str]:
        """The terminal states."""
        return list(self.terminal_states["state"])

    def ancestors(self, fate: str) -> pd.DataFrame:
        """``time, state, share``: the states of the cells that are bound for a fate, at each time if there are any."""
        if fate not in self.names:
            raise not_found("fate", fate, self.names)
        times = self.cells["time"].array if "time" in self.cells else pd.Categorical([""] * len(self.cells))
        return shares_of_time(times, self.cells["state"].array, self.probabilities[f"p_{fate}"].to_numpy())

    def descendants(self, group: str | Sequence[str] | np.ndarray) -> pd.DataFrame:
        """``time, descendant, share`` for a state, or for some cells, given by their names or by a mask of `cells`."""
        if self.passage is None:
            raise NotApplicableError(
                "Descendants at each time need collection times. The table `states` has the fates."
            )
        if isinstance(group, str):
            if group not in self.cells["state"].cat.categories:
                raise not_found("state", group, self.cells["state"].cat.categories)
            return self.passage.descendants((self.cells["state"] == group).to_numpy())
        chosen = np.asarray(group)
        if chosen.dtype != bool:
            chosen = self.cells.index.isin(chosen)
        if chosen.shape != (len(self.cells),) or not chosen.any():
            raise InputError(
                f"Give a state, names of cells, or a mask that marks some of the {len(self.cells):,} cells."
            )
        return self.passage.descendants(chosen)

    def leading_genes(self, fate: str, number: int) -> list[str]:
        """The first genes of a fate, among those that pass the test."""
        return list(self.genes["gene"][(self.genes["fate"] == fate) & (self.genes["fdr"] <= LEVEL)][:number])

    def tables(self) -> dict[str, pd.DataFrame]:
        cells = pd.concat([self.probabilities, self.cells], axis=1).rename_axis("cell").reset_index()
        tables = {
            "fates.csv": cells,
            "terminal_states.csv": self.terminal_states,
            "fate_states.csv": self.states,
            "fate_genes.csv": self.genes,
            "fate_trends.csv": self.trends,
            "fate_ancestors.csv": _stacked("fate", {name: self.ancestors(name) for name in self.names}),
        }
        if self.passage is not None:
            states = self.cells["state"].cat.categories
            tables["fate_descendants.csv"] = _stacked("state", {name: self.descendants(name) for name in states})
        if self.shifts is not None and self.trend_changes is not None:
            tables |= {"fate_shifts.csv": self.shifts, "fate_trend_changes.csv": self.trend_changes}
        return tables

    def remarks(self) -> list[str]:
        """Sentences on the start, the direction, where its sources disagree, and cells with no fate."""
        initial = starting_states(self.states)
        alone = self.states["state"][
            (self.states["role"] == "initial and terminal") & ~self.states["state"].isin(initial)
        ]
        said = [
            f"Cells start as {listing(initial, 12)}.",
            *[f"It is not clear what gives rise to {listing(alone, 12)}."] * bool(len(alone)),
            f"The direction comes from {' and '.join(SOURCES[source] for source in self.direction)}.",
        ]
        for source in ("time", "velocity"):
            against = self.steps_against(source)
            said += [f"By {SOURCES[source]}, {listing(against, 5)} would run backward."] if against else []
        n_lost = self.cells["fate"].isna().sum()
        return said + [f"{n_lost:,} of {len(self.cells):,} cells can reach none of these fates."] * bool(n_lost)

    def steps_against(self, source: str) -> list[str]:
        """The steps from a parent to a state with which ``time`` or ``velocity`` clearly disagrees."""
        against = self.states[self.states[source] == "disagrees"] if source in self.states else self.states[:0]
        return [f"{row.parent} -> {row.state}" for row in against.itertuples()]

    def summary(self) -> str:
        lines = [" ".join([f"Cells end as {listing(self.names)}.", *self.remarks()])]
        for fate in self.terminal_states.itertuples():
            genes = ", ".join(self.leading_genes(fate.state, 6))
            marked = f": marked by {genes}" if genes else ""
            lines.append(f"  {fate.state} (confidence {confidence_text(fate.confidence, fate.cells)}){marked}")
        return "\n".join([*lines, *([self.effect_of_label()] if self.shifts is not None else [])])

    def effect_of_label(self) -> str:
        """The tests of conditions in a few sentences."""
        assert self.shifts is not None and self.trend_changes is not None
        if self.shifts["p"].isna().all():
            return f"This data cannot tell whether the treatment matters. {self.shifts['note'].iloc[-1]}"
        found, sentences = self.shifts[self.shifts["fdr"] <= LEVEL], []
        for row in found.nsmallest(6, "p").sort_index().itertuples():
            what = "the probability of becoming" if row.test == "fate" else "the mean progress toward"
            sentences.append(
                f"In {row.contrast}, {what} {row.fate} goes from {row.reference:.2f} to {row.treated:.2f}."
            )
        if len(found) > len(sentences):
            sentences.append(f"There are {len(found) - len(sentences)} more shifts.")
        n_genes = self.trend_changes["gene"][self.trend_changes["fdr"] <= LEVEL].nunique()
        sentences.insert(0, "Fates or progress shift." if sentences else "No shift of fate or progress is shown.")
        tested = self.trend_changes["gene"][self.trend_changes["p"].notna()].nunique()
        return " ".join([*sentences, *[f"The trend differs for {n_genes:,} of {tested:,} genes."] * bool(tested)])


def confidence_text(confidence: float, n_cells: int) -> str:
    """That a state is final. A handful of cells can score high, so their number is given too."""
    few = f", from only {n_cells} cell{'s' * (n_cells != 1)}" if n_cells < FEW_CELLS else ""
    return f"{confidence:.2f}{few}"


def starting_states(states: pd.DataFrame) -> pd.Series:
    """A state with no parent and no child is no start of the others: its origin is only unknown."""
    leading = states["role"] == "initial"
    return states["state"][leading if leading.any() else states["role"] == "initial and terminal"]


def _stacked(name: str, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=[name]).reset_index(name).reset_index(drop=True)

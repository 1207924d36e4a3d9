"""A trajectory as a result that users take and plot."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import listing
from ..core.result import Result
from .confidence import DOUBTFUL, ON_RING
from .model import Trajectory


@dataclass(repr=False, eq=False)
class TrajectoryResult(Result):
    """A network of states, each cell's pseudotime, and the genes that predict them.

    - ``edges``: ``from``, ``to``, ``directed`` (false for a near tie in pseudotime, or on a ring), PAGA's
      ``connectivity`` or Slingshot's ``length``, the ``confidence`` that ``to`` arises from ``from``, and a ``note``
      that is blank for a finding and otherwise says why the edge is none
    - ``states``: ``state``, ``cells`` and the median ``pseudotime``, earliest first
    - ``cells``: by cell name, ``state`` and ``pseudotime``; from Slingshot also arc lengths, ``pseudotime_to_LEAF``
    - ``drivers``: ``gene``, ``importance`` and the ``correlation`` with pseudotime, most important first
    - ``embedding``: by position in ``cells``, the UMAP ``x`` and ``y`` of at most 20,000 cells
    - ``curves``: Slingshot's curves on that UMAP, by the state that each ends in
    - ``milestones``: the milestone network, and each cell's place on it
    - ``root``: the name of the root cell
    """

    kind = "trajectory"

    edges: pd.DataFrame
    states: pd.DataFrame
    cells: pd.DataFrame
    drivers: pd.DataFrame
    embedding: pd.DataFrame
    curves: dict[str, np.ndarray]
    milestones: Trajectory
    root: str
    record: dict[str, Any]

    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            "trajectory_edges.csv": self.edges,
            "trajectory_states.csv": self.states,
            "pseudotime.csv": self.cells.reset_index(names="cell"),
            "drivers.csv": self.drivers,
        }

    @property
    def transitions(self) -> pd.DataFrame:
        """The edges that are findings: they have a direction, and a confidence of 0.7 or more."""
        return self.edges[self.edges["note"] == ""]

    def doubts(self) -> list[str]:
        """Sentences on the edges that are no findings."""
        ring, doubtful = (self.edges[self.edges["note"] == note] for note in (ON_RING, DOUBTFUL))
        said = []
        if len(ring):
            said.append(
                f"The states {listing(pd.unique(ring[['from', 'to']].to_numpy().ravel()))} form a ring. This data "
                "cannot tell whether it is a cycle or two paths that meet, nor which way a cycle turns, so pseudotime "
                "there is only a distance from the root. RNA velocity may tell, if there are unspliced counts."
            )
        if len(doubtful):
            said.append(f"Doubtful: {_arrows(doubtful)}.")
        if n_others := len(self.edges) - len(self.transitions) - len(ring) - len(doubtful):
            pairs = "One pair of states lies" if n_others == 1 else f"{n_others} pairs of states lie"
            said.append(f"{pairs} side by side, with no good sign that one gives rise to the other.")
        rooted = self.cells["state"][self.cells.index == self.root]
        placed = {*rooted, *self.transitions["to"], *doubtful["to"], *ring["from"], *ring["to"]}
        unplaced = [state for state in self.states["state"] if state not in placed]
        if unplaced and len(self.transitions):
            said.append(f"It is not clear what gives rise to {listing(unplaced)}.")
        return said

    def summary(self) -> str:
        found = f"Transitions, with their confidence: {_arrows(self.transitions)}."
        genes = self.drivers.loc[self.drivers["importance"] > 0, "gene"].head(8)
        lines = [
            f"A trajectory of {len(self.cells):,} cells in {len(self.states)} states, from the cell {self.root}.",
            found if len(self.transitions) else "This data cannot tell which state gives rise to which.",
            *self.doubts(),
            f"Main genes: {', '.join(genes) or 'none'}.",
        ]
        if n_unreached := self.cells["pseudotime"].isna().sum():
            lines.append(f"{n_unreached:,} cells have no pseudotime, as the graph does not join them to the root.")
        return "\n".join(lines)


def _arrows(edges: pd.DataFrame) -> str:
    arrows = [f"{a} -> {b} ({confidence:.2f})" for a, b, confidence in edges[["from", "to", "confidence"]].to_numpy()]
    return ", ".join(arrows[:20]) + (f" and {len(arrows) - 20} more" if arrows[20:] else "")

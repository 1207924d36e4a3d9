"""The milestone model (Saelens et al. 2019): a directed network, and each cell's place along one of its edges."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import shortest_path

from ..numerics.kernels import kernel


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Milestones are numbered from 0. Cycles, parallel edges and separate pieces are all allowed."""

    ends: np.ndarray  # edges x 2: the milestones from and to
    lengths: np.ndarray
    edge: np.ndarray  # each cell's edge, or -1 if it has no place
    fraction: np.ndarray  # how far along that edge the cell lies

    @classmethod
    def from_states(cls, ends: np.ndarray, lengths: np.ndarray, state_codes: np.ndarray) -> "Trajectory":
        """Put every cell on the milestone of its state. States that no edge touches have no place."""
        slot = np.full(max(ends.max(), state_codes.max()) + 2, -1)  # the spare one serves the code -1
        slot[ends.ravel()] = np.arange(ends.size)
        return cls(ends, lengths, slot[state_codes] // 2, (slot[state_codes] % 2).astype(float))

    @property
    def n_milestones(self) -> int:
        return int(self.ends.max()) + 1

    def of_cells(self, cells: np.ndarray) -> "Trajectory":
        return replace(self, edge=self.edge[cells], fraction=self.fraction[cells])

    def percentages(self) -> np.ndarray:
        """Milestones x cells: a cell's weight is split between the two ends of its edge."""
        weights = np.zeros((self.n_milestones, len(self.edge)))
        placed = np.flatnonzero(self.edge >= 0)
        start, end = self.ends[self.edge[placed]].T
        weights[start, placed] = 1 - self.fraction[placed]
        weights[end, placed] += self.fraction[placed]
        return weights

    def simplified(self) -> "Trajectory":
        """Dissolve each milestone with one edge in and one out, unless that would make a loop or repeat an edge."""
        ends, lengths, edge, fraction = (part.copy() for part in (self.ends, self.lengths, self.edge, self.fraction))
        kept = np.ones(len(ends), bool)
        for milestone in range(self.n_milestones):
            inward, outward = (np.flatnonzero(kept & (ends[:, side] == milestone)) for side in (1, 0))
            if len(inward) != 1 or len(outward) != 1:
                continue
            first, second = inward[0], outward[0]
            bridge = ends[first, 0], ends[second, 1]
            if bridge[0] == bridge[1] or (np.sort(ends[kept], axis=1) == sorted(bridge)).all(axis=1).any():
                continue
            total = lengths[first] + lengths[second]
            share = lengths[first] / total if total > 0 else 0.5
            fraction[edge == first] *= share
            fraction[edge == second] = share + (1 - share) * fraction[edge == second]
            edge[edge == second] = first
            ends[first], lengths[first], kept[second] = bridge, total, False
        renumbered = np.unique(ends[kept], return_inverse=True)[1].reshape(-1, 2)
        return Trajectory(renumbered, lengths[kept], np.where(edge >= 0, np.cumsum(kept)[edge] - 1, -1), fraction)

    def distances(self, waypoints: np.ndarray) -> np.ndarray:
        """Waypoints x cells: the shortest way along the network, in either direction.

        It is infinite between separate pieces. A cell without a place is the network's whole length from any other.
        """
        # An edge counts as no longer than the shortest directed way between its ends.
        shortest = self._between_milestones(directed=True)[self.ends[:, 0], self.ends[:, 1]]
        start, end = self.ends[self.edge].T
        behind, ahead = self.fraction * shortest[self.edge], (1 - self.fraction) * shortest[self.edge]
        between = self._between_milestones(directed=False)
        reach = np.minimum(
            between[start[waypoints]] + behind[waypoints, None], between[end[waypoints]] + ahead[waypoints, None]
        )
        distances = _to_cells(
            reach, waypoints, self.edge, start.astype(np.uint32), end.astype(np.uint32), behind, ahead
        )
        distances[:, self.edge < 0] = distances[self.edge[waypoints] < 0] = self.lengths.sum()
        distances[np.arange(len(waypoints)), waypoints] = 0
        return distances

    def _between_milestones(self, directed: bool) -> np.ndarray:
        direct = np.full((self.n_milestones,) * 2, np.inf)
        np.minimum.at(direct, tuple(self.ends.T), self.lengths)
        # Masked, since SciPy reads a plain zero as no edge.
        return shortest_path(np.ma.masked_invalid(direct), "D", directed=directed)


@kernel()
def _to_cells(
    reach: np.ndarray,
    waypoints: np.ndarray,
    edge: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    behind: np.ndarray,
    ahead: np.ndarray,
) -> np.ndarray:
    """Extend the waypoints' `reach` of each milestone to the cells: by either end of an edge, or along a shared one."""
    distances = np.empty((len(waypoints), len(edge)))
    for row, waypoint in enumerate(waypoints):
        own_edge, own_place = edge[waypoint], behind[waypoint]
        for cell in range(len(edge)):
            around = min(reach[row, start[cell]] + behind[cell], reach[row, end[cell]] + ahead[cell])
            along = abs(own_place - behind[cell])
            distances[row, cell] = min(around, along if edge[cell] == own_edge else np.inf)
    return distances

"""The default method: each state gets the parent that the evidence makes more likely than not, or none."""

from functools import partial
from itertools import pairwise

import numpy as np

from ...core.log import caution, decide
from ...core.processes import started
from ...design.resamples import Bootstrap
from ..centroids import NodeSums
from ..confidence import confidence, rests_on_root
from ..course import Course
from ..evidence import Evidence, Observations
from ..graph import EARLY, LEFTOVERS, LIKELY
from ..leftovers import WHY_LEFT_OUT, leftover_states
from ..method import RESAMPLES, Inference, Link, Node, TimeMethod, node_before

_SHOWN = ("order", "inflow", "contact", "step")  # the evidence that goes into the table of candidates


class Episodes:
    """The course as `Observations` sees it, without leftovers and empty times, and the way back to its own numbers."""

    def __init__(
        self,
        points: np.ndarray,
        time: np.ndarray,
        state: np.ndarray,
        donor: np.ndarray | None,
        arm: np.ndarray | None = None,
        seed: int = 0,
        root: int | None = None,
    ) -> None:
        mixed = leftover_states(points, time, state, seed)
        self.root_is_mixed, self.leftovers = root in mixed.tolist(), mixed[mixed != root]
        cells = np.flatnonzero(~np.isin(state, self.leftovers))
        if len(np.unique(time[cells])) < 2:
            self.leftovers, cells = self.leftovers[:0], np.arange(len(state))
        if len(self.leftovers):
            points, time, state = points[cells], time[cells], state[cells]
            donor, arm = (None if codes is None else codes[cells] for codes in (donor, arm))
        (self.times, time), (states, state) = (np.unique(codes, return_inverse=True) for codes in (time, state))
        self.observed = Observations(points, time, state, donor, arm, seed)
        self.state, self.cells = states[self.observed.state_of], cells[self.observed.cells]
        self.root = self.state.tolist().index(root) if root in self.state.tolist() else None

    def by_state(self, table: np.ndarray, n_states: int) -> np.ndarray:
        """The highest value between the episodes of each two states."""
        merged = np.full((n_states, n_states), np.nan)
        np.fmax.at(merged, (self.state[:, None], self.state), table)
        np.fill_diagonal(merged, 0)
        return np.nan_to_num(merged)

    def node(self, time: int, episode: int) -> Node:
        return int(self.times[time]), int(self.state[episode])


def descent(course: Course, *, resamples: int) -> Inference:
    episodes = Episodes(course.embedding, course.time, course.state, course.donor, course.arm, course.seed, course.root)
    root, n_states = episodes.root, len(course.states)
    evidence = episodes.observed.evidence(root=root)
    edges = confidence(evidence, root)
    stays = _stays(evidence)
    support, steadiness = np.full(edges.shape, np.nan), np.full(len(stays), np.nan)
    if resamples:
        support, steadiness = _resample(course, episodes, stays, resamples)

    found = Inference(
        [], confidence=episodes.by_state(edges, n_states), notes=_notes(course, episodes, evidence, edges)
    )
    found.support = episodes.by_state(support, n_states) if resamples else None
    found.evidence = {name: episodes.by_state(evidence.edge[name], n_states) for name in _SHOWN}
    states, first = np.unique(episodes.state, return_index=True)
    found.no_parent = np.zeros(n_states)
    found.no_parent[states] = np.maximum(1 - edges[:, first].sum(axis=0), 0)

    def link(parent: int, child: int) -> Link:
        sizes, onset = evidence.nodes.sizes, int(evidence.onset[child])
        own = np.flatnonzero(sizes[:, child])
        if onset == 0 and len(own) > 1:  # it is there from the start, and is fed from then on
            onset = int(own[1])
        # A parent that arises with its child is linked to it within that time point.
        source = node_before(sizes, parent, onset + int(evidence.onset[parent] >= onset))
        target = onset if source[0] <= onset else own[-1]
        measures = np.sqrt(evidence.distance[parent, child]), support[parent, child], edges[parent, child]
        return Link(episodes.node(*source), episodes.node(target, child), *map(float, measures))

    for child in range(len(edges)):
        ranked = [int(parent) for parent in np.argsort(-edges[:, child], kind="stable") if parent != child]
        if ranked and edges[ranked[0], child] >= LIKELY:
            found.links.append(link(ranked.pop(0), child))
        if ranked:
            found.runners_up.append(link(ranked[0], child))
    entered = {link.target for link in found.runners_up}
    for (episode, before, now), gaps, share in zip(stays, _gaps(evidence.nodes, stays), steadiness, strict=True):
        target = episodes.node(now, episode)
        found.links.append(Link(episodes.node(before, episode), target, float(gaps[episode]), float(share)))
        gaps[episode] = np.inf
        if np.isfinite(gaps.min()) and target not in entered:
            found.runners_up.append(Link(episodes.node(before, int(gaps.argmin())), target, float(gaps.min())))
    _explain(course, episodes, evidence)
    return found


def _resample(course: Course, episodes: Episodes, stays: np.ndarray, resamples: int) -> tuple[np.ndarray, np.ndarray]:
    """The share of resamples with each edge, and of those in which a state that stays is nearest to itself."""
    observed, root = episodes.observed, episodes.root
    donor, arm = (None if codes is None else codes[episodes.cells] for codes in (course.donor, course.arm))
    bootstrap = Bootstrap(course.time[episodes.cells], donor, arm, course.seed)
    decide(
        f"The {bootstrap.description} were resampled {resamples} times to see how often each transition is found again."
    )

    def draw_again(draw: int) -> tuple[np.ndarray, np.ndarray]:
        weights = bootstrap.weights(draw)[bootstrap.unit]
        evidence, drawn = observed.evidence(weights, root), ~observed.lacking(weights)
        edges = (confidence(evidence, root) >= LIKELY) & np.outer(drawn, drawn)
        return edges, _gaps(evidence.nodes, stays).argmin(axis=1) == stays[:, 0]

    # The tables are so small that threads would only wait for each other.
    with started([partial(draw_again, draw) for draw in range(resamples)], "Resampling", "resamples") as draws:
        edges, steady = zip(*draws, strict=True)
    return np.mean(edges, axis=0), np.mean(steady, axis=0)


def _stays(evidence: Evidence) -> np.ndarray:
    """Rows of (episode, time, its next time): from its onset on, an episode continues itself."""
    steps = [
        (episode, *times)
        for episode, onset in enumerate(evidence.onset)
        for times in pairwise(onset + np.flatnonzero(evidence.nodes.sizes[onset:, episode]))
    ]
    return np.array(steps, int).reshape(-1, 3)


def _gaps(nodes: NodeSums, stays: np.ndarray) -> np.ndarray:
    """For each stay, the distance to its later node from every state at its earlier time; infinite for the absent."""
    gaps = np.empty((len(stays), nodes.sizes.shape[1]))
    for before, now in np.unique(stays[:, 1:], axis=0):
        rows = (stays[:, 1] == before) & (stays[:, 2] == now)
        squared = nodes.at(now).pick(stays[rows, 0]).squared_distances(nodes.at(before))
        gaps[rows] = np.where(nodes.sizes[before] > 0, np.sqrt(squared), np.inf)
    return gaps


def _notes(course: Course, episodes: Episodes, evidence: Evidence, edges: np.ndarray) -> dict[Node, str]:
    notes = {
        (int(time), int(state)): LEFTOVERS if state in episodes.leftovers else "strays"
        for time, state in np.argwhere(course.sizes)
    }
    for time, episode in np.argwhere(evidence.nodes.sizes):
        remarks = [EARLY] if time < evidence.onset[episode] else []
        if time == evidence.onset[episode]:
            remarks += ["returns after a gap"] if episodes.state[episode] in episodes.state[:episode] else []
            remarks += ["no parent"] if edges[:, episode].max() < LIKELY else []
        notes[episodes.node(time, episode)] = "; ".join(remarks)
    return notes


def _explain(course: Course, episodes: Episodes, evidence: Evidence) -> None:
    for state in episodes.leftovers:
        decide(f"{course.states[state]!r} was left out of the lineage. {WHY_LEFT_OUT}")
    if episodes.root_is_mixed:
        caution(f"The root was kept as you named it, but it may pass for the parent of any state. {WHY_LEFT_OUT}")
    if n_strays := np.count_nonzero(~episodes.observed.contact.counted):
        decide(
            "Cells that lie wholly among those of other states may be mislabelled, and were given no weight: "
            f"{n_strays:,} of {len(episodes.observed.contact.counted):,}."
        )
    if len(episodes.state) == 1 or not rests_on_root(evidence):
        return
    same = "The shares of the states differ no more between times than " + (
        "by chance" if episodes.observed.change.dispersion == 1 else "between the donors of one time"
    )
    if course.root is None:
        decide(f"{same}, so time gives little direction. If you know the first state, name it with --root.")
    elif episodes.root is not None:  # an arm may lack it
        caution(f"{same}. The edges and their confidence assume that every state descends from the root.")


METHOD = TimeMethod(
    "descent",
    "Each state's parent, or none, with a calibrated confidence from timing, flow, contact and distance.",
    descent,
    (RESAMPLES,),
    0,
    uses_root=True,
    uses_embedding=True,
)

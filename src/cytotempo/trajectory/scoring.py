"""Score integrations by how well a trajectory inferred from them matches a known lineage."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..core.errors import InputError
from ..core.parallel import parallel_map
from ..core.parameters import Parameter, resolve
from ..numerics.blocks import Matrix, take_rows
from . import inference
from .correlations import cell_distance_correlation, harmonic_mean, importance_correlation, unit_ranks
from .drivers import MAX_CELLS, Drivers, sample_cells
from .edges import edge_f1, edit_distance
from .inference import Evaluator, Inferred, check_state_count
from .lineage import reference_trajectory, root_state
from .model import Trajectory
from .splits import TEST_SHARE, Split, held_out_splits, shared_label_splits

METRICS = ("ti", "cell_distance", "feature_importance", "edge_f1", "ged")
PARAMETERS = (
    *inference.PARAMETERS,
    Parameter(
        "n_trees",
        int,
        100,
        "Trees in each random forest that finds the genes which predict a cell's place.",
        paper=2000,
        minimum=1,
        maximum=1e6,
    ),
    Parameter("n_splits", int, 10, "Repeats, each with its own root cell.", minimum=1, maximum=1000),
    Parameter("hide_labels", bool, True, "Score only cells whose labels the trajectory never saw.", paper=False),
)
_REFERENCE_TREES = 2000  # as in the published metric
_MAX_CELLS_SIDE_BY_SIDE = 200_000  # beyond this, one split at a time keeps the threads busy, in the memory of one


def check_lineage(states: pd.Categorical, lineage: pd.DataFrame, root: str | None) -> tuple[Trajectory, int]:
    """The known trajectory and its root's code. This raises if the lineage or the root does not fit the states."""
    check_state_count(states)
    reference = reference_trajectory(states, lineage)
    return reference, root_state(states, reference, root)


class TrajectoryScorer:
    """The work that all methods share on one dataset: splits, roots, binned genes and the reference's forests.

    `expression` is log expression, the same for every method. `lineage` has the columns ``from``, ``to`` and,
    optionally, ``length``. `root` is a state. Other keywords are `PARAMETERS`. Threads may share a scorer.
    """

    def __init__(
        self,
        expression: Matrix,
        states: pd.Categorical,
        lineage: pd.DataFrame,
        *,
        root: str | None = None,
        protocol: str = "default",
        seed: int = 0,
        **parameters: Any,
    ) -> None:
        self.settings = resolve("The trajectory score", PARAMETERS, parameters, protocol)
        self.test_share = TEST_SHARE if self.settings["hide_labels"] else 0.0
        self._states, self._seed = states.remove_unused_categories(), seed
        self._reference, root_code = check_lineage(self._states, lineage, root)
        self._edges = [tuple(self._states.categories[ends]) for ends in self._reference.ends]
        self.root: str = self._states.categories[root_code]

        codes = self._states.codes
        placed = np.flatnonzero(self._reference.edge >= 0)
        self._pool = sample_cells(placed, codes, MAX_CELLS, np.random.default_rng(seed))
        plan = codes, self._pool, root_code, self.settings["n_splits"], seed
        if self.settings["hide_labels"]:
            self.splits, self.tuning_splits = held_out_splits(*plan)
        else:
            self.splits, self.tuning_splits = shared_label_splits(*plan), []
        if any(len(set(codes[split.scored])) < 2 for split in self.splits + self.tuning_splits):
            raise InputError("There are too few cells to score a trajectory: two states need at least 4 cells each.")
        self._ranks: dict[bytes, np.ndarray] = {}
        self._drivers = Drivers(take_rows(expression, self._pool), self._pool, seed)
        n_trees = max(_REFERENCE_TREES, self.settings["n_trees"])
        # Its own seed: forests that drew the same cells and genes would agree in their noise too.
        self.reference_importances = self._drivers.importances(
            self._reference, self._pool, n_trees, 1, "Finding the genes of the known lineage"
        )

    def score(self, evaluator: str, graph: sparse.csr_matrix, embedding: np.ndarray | None = None) -> pd.DataFrame:
        """One row for each split and metric: ``split``, ``metric``, ``value`` and ``note``."""
        return self._score(Evaluator(evaluator, graph, embedding, self.settings, self._seed))

    def chance(self, evaluator: str, graph: sparse.csr_matrix, embedding: np.ndarray | None = None) -> pd.DataFrame:
        """`score` once the cells have been shuffled: the graph keeps its shape, and says nothing of any cell."""
        order = np.random.default_rng([self._seed, 2]).permutation(graph.shape[0])
        return self.score(evaluator, graph[order][:, order], None if embedding is None else embedding[order])

    def tuning_score(self, evaluator: str, graph: sparse.csr_matrix, embedding: np.ndarray | None = None) -> float:
        """The number to maximise over a method's settings.

        It is the cell distance correlation on cells and roots that `score` never uses, and needs no forest. Without
        ``hide_labels`` there are no such cells, and it is the reported score itself.
        """
        if not self.tuning_splits:
            scores = self.score(evaluator, graph, embedding)
            return float(scores.loc[scores["metric"] == "ti", "value"].median())
        method = Evaluator(evaluator, graph, embedding, self.settings, self._seed)
        return float(np.mean([self._cell_distance(self._infer(method, split), split) for split in self.tuning_splits]))

    def score_and_infer(
        self, evaluator: str, graph: sparse.csr_matrix, embedding: np.ndarray | None = None
    ) -> tuple[pd.DataFrame, Inferred]:
        """`score`, and for showing, the trajectory from all the labels with its genes' importances."""
        method = Evaluator(evaluator, graph, embedding, self.settings, self._seed)
        states = method.fill_in(self._states)
        found = method.run(states, method.earliest(np.flatnonzero(self._states == self.root), states))
        return self._score(method), replace(found, importances=self._importances(found, self._pool))

    def _score(self, method: Evaluator) -> pd.DataFrame:
        # Slingshot reads only the root's state, so with the same labels every repeat is the same.
        numbers = range(len(self.splits) if self.settings["hide_labels"] or method.diffusion else 1)
        each = parallel_map if len(self._states) <= _MAX_CELLS_SIDE_BY_SIDE else map
        rows = each(lambda number: list(self._rows(method, number)), numbers)
        return pd.DataFrame([row for split in rows for row in split], columns=["split", "metric", "value", "note"])

    def _infer(self, method: Evaluator, split: Split) -> Inferred:
        codes = np.full(len(self._states), -1)
        codes[split.known] = self._states.codes[split.known]
        return method.run(method.fill_in(pd.Categorical.from_codes(codes, self._states.categories)), split.root)

    def _importances(self, found: Inferred, cells: np.ndarray) -> np.ndarray:
        return self._drivers.importances(found.trajectory, cells, self.settings["n_trees"])

    def _cell_distance(self, found: Inferred, split: Split) -> float:
        key = split.scored.tobytes() + split.waypoints.tobytes()
        if key not in self._ranks:
            self._ranks[key] = unit_ranks(self._reference.of_cells(split.scored).distances(split.waypoints))
        distances = found.trajectory.of_cells(split.scored).distances(split.waypoints)
        return cell_distance_correlation(self._ranks[key], distances)

    def _rows(self, method: Evaluator, number: int) -> Iterator[tuple[int, str, float, str]]:
        split = self.splits[number]
        found = self._infer(method, split)
        cells = self._cell_distance(found, split)
        genes = importance_correlation(self.reference_importances, self._importances(found, split.scored))
        named = {state for edge in self._edges for state in edge}
        edges = [edge for edge in found.edges if named.issuperset(edge)]
        n_unreached = np.count_nonzero(np.isnan(found.pseudotime))
        note = f"The graph does not join {n_unreached:,} cells to the root." if n_unreached else ""
        values = (
            harmonic_mean(cells, genes),
            cells,
            genes,
            edge_f1(edges, self._edges),
            edit_distance(edges, self._edges),
        )
        return ((number, metric, value, note) for metric, value in zip(METRICS, values, strict=True))

"""Score the corrections on a sample of cells, and take the one with the best mean rank."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from ...core.log import progress
from ...core.parallel import parallel_map
from ...numerics.blocks import Matrix, as_dense, take_rows
from ...numerics.neighbors import nearest_neighbors
from ...numerics.pca import pca
from ...numerics.sampling import random_cells
from ..scale import undo_log
from .joint import JointCorrection, fit_correction
from .matching import sample_batches
from .scores import LISI_NEIGHBOURS, PhasePortraits, kbet, lisi

MIN_CELLS = 30  # in every batch: fewer leave neighbours nothing to match or to score
_SCORED_CELLS = 2000
_SCORED_GENES = 1000
_PORTRAITS = 1000  # genes times batches
_COMPONENTS = 50
_APART = 0.9  # above this kBET the batches hardly touch, and neighbours cannot show that they came closer


def choose_correction(
    names: Sequence[str],
    logs: Sequence[Matrix],
    batches: np.ndarray,
    *,
    conditions: np.ndarray | None = None,
    ranked: bool = True,
    slack: float = 0.1,
    min_gain: float = 0.05,
    seed: int = 0,
    order: np.ndarray | None = None,
) -> tuple[str, JointCorrection | None, pd.DataFrame]:
    """The best correction, fitted, and the table of scores. With `conditions`, each is scored apart.

    The uncorrected data is in the table as a baseline, but is not ranked: it keeps every portrait by doing nothing.
    Ranks ignore size, so a trifling gain in mixing could outvote wrecked portraits. A correction is therefore ranked
    only if its phase correlation minus its kBET is within `slack` of the highest, and if it mixes the batches better
    by `min_gain`. If that leaves none, the choice is ``"none"``.
    """
    # Not the stream that the methods sample from: they must be scored on cells that they may not have matched.
    rng = np.random.default_rng([seed, 1])
    order = np.arange(len(batches)) if order is None else order
    cells = order[sample_batches(batches[order], _SCORED_CELLS, MIN_CELLS, rng)]
    before, own = [as_dense(take_rows(matrix, cells)) for matrix in logs], batches[cells]
    genes = np.sort(np.argsort(-before[0].var(axis=0), kind="stable")[:_SCORED_GENES])
    portraits = genes[random_cells(len(genes), max(50, _PORTRAITS // (batches.max() + 1)), rng)]
    groups = [] if conditions is None else [conditions[cells] == code for code in range(conditions.max() + 1)]
    groups = [group for group in groups if len(set(own[group])) > 1 and group.sum() >= MIN_CELLS]
    groups = groups or [np.ones(len(cells), bool)]

    def by_batch(layers: Sequence[np.ndarray], group: np.ndarray) -> list[list[np.ndarray]]:
        members = (group & (own == batch) for batch in np.unique(own[group]))
        return [[undo_log(layer[rows][:, portraits]) for layer in layers] for rows in members]

    def scored_part(layers: Sequence[np.ndarray]) -> list[tuple[np.ndarray, list[list[np.ndarray]]]]:
        return [(layers[0][:, genes][group], by_batch(layers, group)) for group in groups]

    parts, fitted = {"none": scored_part(before)}, {}
    floor = 0 if before[0].min() >= 0 else -np.inf  # as when the result is stored
    with progress("Fitting batch corrections", len(names), unit="corrections") as advance:
        for name in names:  # in turn, since a fit holds every gene
            fitted[name] = fit_correction(name, logs, batches, seed, order)
            parts[name] = scored_part([np.maximum(layer, floor) for layer in fitted[name](own, *before)])
            advance()
    uncorrected = [parallel_map(partial(PhasePortraits, ranked=ranked, seed=seed), one) for _, one in parts["none"]]

    def score(name: str) -> pd.Series:
        rows = []
        for group, old, (expression, new) in zip(groups, uncorrected, parts[name], strict=True):
            mixing = _mixing(expression, np.unique(own[group], return_inverse=True)[1], seed)
            rows.append({**mixing, "phase_correlation": _portraits_kept(old, new)})
        return pd.DataFrame(rows).mean()

    scores = parallel_map(score, parts, "Comparing batch corrections", unit="corrections")
    table = pd.DataFrame(scores, list(parts))
    costs = table.loc[list(names), ["kbet", "lisi", "phase_correlation"]] * [1, -1, -1]
    balance = -(costs["kbet"] + costs["phase_correlation"].fillna(0))
    costs = costs[(balance >= balance.max() - slack) & _gains(table, min_gain)[list(names)]]
    table["mean_rank"] = costs.rank(na_option="bottom").mean(axis=1)
    # A tie goes to the correction that changed the cells least.
    ranking = table.sort_values(["mean_rank", "phase_correlation"], ascending=[True, False]).index
    best = str(ranking[0]) if len(costs) else "none"
    table["chosen"] = table.index == best
    return best, fitted.get(best), table.rename_axis("correction")


def _gains(table: pd.DataFrame, least: float) -> pd.Series:
    """Which rows lower kBET by `least`, or raise LISI by that share."""
    kbet, lisi = table["kbet"], table["lisi"]
    better = (kbet <= kbet["none"] - least) | (lisi >= lisi["none"] * (1 + least))
    return better | bool(least == 0 or kbet["none"] > _APART)


def _mixing(expression: np.ndarray, batches: np.ndarray, seed: int) -> dict[str, float]:
    neighbors = nearest_neighbors(pca(expression, _COMPONENTS, seed).scores, LISI_NEIGHBOURS)
    return {
        "kbet": kbet(neighbors, batches),
        "kbet_shuffled": kbet(neighbors, np.random.default_rng(seed).permutation(batches)),
        "lisi": float(np.median(lisi(neighbors, batches))),
    }


def _portraits_kept(before: Sequence[PhasePortraits], after: Sequence[Sequence[np.ndarray]]) -> float:
    """The mean over batches of the median over genes. One median would hide behind a large batch that never moves."""
    medians = [pd.Series(old.correlation(new)).dropna().median() for old, new in zip(before, after, strict=True)]
    return float(pd.Series(medians).mean())

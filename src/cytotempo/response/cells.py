"""Which cells respond, by a shift in expression or by a change in numbers. No states are needed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..design.contrasts import Contrast
from ..design.donor_tests import donor_model
from ..design.pseudobulk import pseudobulks
from ..numerics.grouped_search import k_means
from ..numerics.linear_models import any_of
from .abundance import share_effects, share_values
from .alignment import identity_map, squared_distances
from .counts import depths
from .magnitude import distance_of_means

_MOST_CELLS = 100_000  # that the map and the centres are learnt from; every cell is counted
_MOST_PATCHES = 300
_PATCH = 20  # cells, on average, unless that makes too many patches
# A neighbourhood has at least ten cells for each replicate, so that a count can visibly fall, and 60 in all.
_CELLS_OF_A_REPLICATE, _SMALLEST = 10, 60
_BLOCK = 8192


class Neighbourhoods(NamedTuple):
    home: np.ndarray  # each cell's row of the table
    table: pd.DataFrame  # shift, p_shift, lfc, p_abundance, p, cells


def neighbourhood_tests(contrast: Contrast, points: np.ndarray, replicate: np.ndarray, seed: int) -> Neighbourhoods:
    """Cut the cells into patches of like cells, and test each patch together with those nearest to it.

    `replicate` is each cell's position among the contrast's rows. Every cell counts in one patch. Taking the cells
    nearest to a centre instead would favour whichever group is less noisy, and call that a change in numbers.
    """
    n = len(contrast.rows)
    points = points - points.mean(axis=0, dtype=float).astype(np.float32)
    centres, home = patches(points, replicate, int(np.clip(len(points) // _PATCH, 1, _MOST_PATCHES)), seed)
    size = min(max(_SMALLEST, _CELLS_OF_A_REPLICATE * n, len(points) // 100), len(points) // 4)
    members = _neighbourhoods(centres, np.bincount(home), size)

    groups = home * n + replicate
    counts = members @ np.bincount(groups, minlength=len(centres) * n).reshape(-1, n)
    sums = (members @ pseudobulks([points], groups, len(centres) * n)[0].reshape(len(centres), -1)).reshape(
        len(centres), n, -1
    )
    squares = members @ np.bincount(home, np.einsum("ij,ij->i", points, points))
    table = pd.DataFrame([_local_shift(contrast, *local) for local in zip(counts, sums, squares, strict=True)])
    table.columns = ["shift", "p_shift"]
    model = donor_model(contrast)
    numbers = share_effects(model, *share_values(model, counts.T, depths(counts.T)))
    table = table.assign(lfc=numbers.effect / np.log(2), p_abundance=numbers.p, cells=np.bincount(home))
    return Neighbourhoods(home, table.assign(p=any_of(table[["p_shift", "p_abundance"]].to_numpy().T)))


def patches(points: np.ndarray, replicate: np.ndarray, number: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `number` groups of like cells, whatever their replicate: the centres, and each cell's group."""
    rng = np.random.default_rng(seed)
    # Cells are drawn in the order of their coordinates, so that their order in the file does not matter.
    drawn = np.argsort(points[:, 0], kind="stable")[rng.permutation(len(points))[:_MOST_CELLS]]
    flatten = identity_map(points[drawn], pd.factorize(replicate[drawn])[0], rng).astype(np.float32)
    some = points[drawn[: 50 * _MOST_PATCHES]] @ flatten
    centres = k_means(some, some[:number], 3)[0].astype(np.float32)
    blocks = (points[start : start + _BLOCK] @ flatten for start in range(0, len(points), _BLOCK))
    nearest = [squared_distances(block, centres).argmin(axis=1) for block in blocks]
    used, home = np.unique(np.concatenate(nearest), return_inverse=True)
    return centres[used], home


def _neighbourhoods(centres: np.ndarray, cells: np.ndarray, size: int) -> np.ndarray:
    """For each patch, a row that marks it and the nearest others, until they hold `size` cells."""
    order = np.argsort(squared_distances(centres, centres) - 1e9 * np.eye(len(centres)), axis=1, kind="stable")
    members = np.zeros(order.shape)
    np.put_along_axis(members, order, np.cumsum(cells[order], axis=1) - cells[order] < size, axis=1)
    return members


def _local_shift(contrast: Contrast, cells: np.ndarray, sums: np.ndarray, squares: float) -> tuple[float, float]:
    """The distance between the groups, in units of the spread of one replicate's cells there, and its p-value."""
    present = cells > 0
    model = donor_model(contrast.among(present))
    if not model.strata:
        return np.nan, np.nan
    means = sums[present] / cells[present, None]
    spread = np.sqrt(max(squares - (means * sums[present]).sum(), 0) / max(cells.sum() - present.sum(), 1))
    found = distance_of_means(model, means, cells[present])
    return found.distance / (spread or np.nan), found.p

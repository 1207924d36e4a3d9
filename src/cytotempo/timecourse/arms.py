"""Which flows differ between the arms of a study, with donors as the replicates."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..design.contrasts import Replicates
from ..design.donor_tests import compare_donors
from ..numerics.linear_models import false_discovery_rates
from .course import Course
from .flows import flows

COLUMNS = ["arm", "reference", "from_time", "from", "to_time", "to", "share", "reference_share", "p", "fdr", "note"]
_LEAST_CELLS = 10  # in a replicate
_LEAST_SHARE = 0.01  # in either arm; smaller flows would only dilute the correction for many tests
_DONOR_CELLS = 200  # a donor's own deviation is taken to be as large as the sampling error of so many cells


def compare_arms(course: Course, arms: Mapping[str, np.ndarray], found: Replicates, kin: np.ndarray) -> pd.DataFrame:
    """Test each flow into each time, for each arm against the reference. `arms` holds masks of the cells."""
    sizes, tables = found.table["cells"].to_numpy(), []
    measured: dict[tuple[str, int, int], dict[int, np.ndarray]] = {}
    for contrast in found.contrasts:
        sides, later = (contrast.level, contrast.reference), course.times.index(str(contrast.time))
        if not all(side in arms for side in sides):
            continue
        sampled = np.intersect1d(*(course.time[arms[side]] for side in sides))
        if later not in sampled[1:]:
            continue
        earlier = int(sampled[sampled < later][-1])
        shares: dict[int, np.ndarray] = {}
        for side, rows in zip(sides, (contrast.rows[contrast.treated], contrast.rows[~contrast.treated]), strict=True):
            if (side, earlier, later) not in measured:
                members = {row: found.codes == row for row in rows[sizes[rows] >= _LEAST_CELLS]}
                measured[side, earlier, later] = _by_replicate(
                    course, arms[side] & (course.time == earlier), members, kin
                )
            shares |= measured[side, earlier, later]
        contrast = contrast.among(np.isin(contrast.rows, list(shares)))
        if contrast.treated.all() or not contrast.treated.any():
            continue
        observed = np.array([shares[row] for row in contrast.rows])
        means = [observed[side].mean(axis=0) for side in (contrast.treated, ~contrast.treated)]
        a, b = np.nonzero(np.maximum(*means) >= _LEAST_SHARE)
        if not len(a):
            continue
        values = np.full((len(sizes), len(a)), np.nan)
        values[contrast.rows] = np.arcsin(np.sqrt(np.minimum(observed[:, a, b], 1)))  # evens out the variance
        # A rare flow can have one cell in each donor of an arm and none in the others, which agree only by chance.
        counting = 1 / (4 * sizes[:, None])
        tested = compare_donors(contrast, values, 1 / sizes[:, None] + 1 / _DONOR_CELLS, counting)
        names = np.array(course.states, object)
        ends = course.times[earlier], names[a], course.times[later], names[b]
        columns = *sides, *ends, means[0][a, b], means[1][a, b], tested["p"], np.nan, tested["note"]
        tables.append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)
    table = table.assign(fdr=false_discovery_rates(table["p"].to_numpy(float)))
    return table.sort_values("p", kind="stable", ignore_index=True)


def _by_replicate(
    course: Course, before: np.ndarray, members: Mapping[int, np.ndarray], kin: np.ndarray
) -> dict[int, np.ndarray]:
    """The flows into each replicate, from its donor's own earlier cells or else from those of another of its arm.

    Were all coupled with the same earlier cells, the chance make-up of those would pass for an effect of the arm.
    """
    donor = np.zeros(len(before), int) if course.donor is None else course.donor
    earlier, counts = np.unique(donor[before], return_counts=True)
    earlier, shares = earlier[counts >= min(_LEAST_CELLS, counts.max())], {}
    for turn, (row, cells) in enumerate(members.items()):
        own = donor[cells][0]
        sources = before & (donor == (own if own in earlier else earlier[turn % len(earlier)]))
        pair = replace(course.of_cells(np.flatnonzero(sources | cells)), donor=None)
        shares[row] = next(flows(pair, kin))[2]
    return shares

"""Tests in which donors are the replicates: paired, unpaired or both, with batches and covariates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ..core.errors import listing
from ..numerics.linear_models import false_discovery_rates, least_squares, moderated
from .contrasts import Contrast


class Stratum(NamedTuple):
    """Independent observations: either differences within donors, or donors that were seen on one side only."""

    first: np.ndarray  # positions among the contrast's rows
    second: np.ndarray | None  # what is subtracted from each, in a paired stratum
    predictors: np.ndarray  # of full rank; the first is the treatment

    @property
    def df(self) -> int:
        return self.predictors.shape[0] - self.predictors.shape[1]

    def values(self, values: np.ndarray) -> np.ndarray:
        return values[self.first] if self.second is None else values[self.first] - values[self.second]

    def variances(self, variances: np.ndarray) -> np.ndarray:
        return variances[self.first] if self.second is None else variances[self.first] + variances[self.second]


class Model(NamedTuple):
    strata: list[Stratum]  # empty if one side has no replicate at all
    reason: str  # why there are no p-values, or empty


class Effects(NamedTuple):
    """An entry for each feature. Without replicates, all but the effect are NaN."""

    effect: np.ndarray
    error: np.ndarray
    df: np.ndarray

    @property
    def p(self) -> np.ndarray:
        return 2 * special.stdtr(self.df, -np.abs(self.effect / self.error))

    @property
    def margin(self) -> np.ndarray:
        """Half the width of the 95% interval."""
        distinct, places = np.unique(np.round(self.df, 2), return_inverse=True)  # the quantile is slow
        return special.stdtrit(distinct, 0.975)[places] * self.error


def compare_donors(
    contrast: Contrast, values: np.ndarray, variances: np.ndarray | None = None, least: np.ndarray | None = None
) -> pd.DataFrame:
    """Test each column of `values`, which has a row for each row of the table of replicates, and NaN for no value.

    `variances` are those of the values up to a factor, and `least` those that they are known to have. Both broadcast
    against the values. The result has a row for each column: ``effect, low, high, p, fdr``, and in ``note`` the reason
    where there is no p-value.
    """
    variances, least = (
        None if given is None else np.broadcast_to(given, values.shape)[contrast.rows] for given in (variances, least)
    )
    values = np.asarray(values, float)[contrast.rows]
    known = np.isfinite(values) if variances is None else np.isfinite(values) & np.isfinite(variances)
    columns, notes = np.full((4, values.shape[1]), np.nan), np.full(values.shape[1], "", object)
    patterns, pattern_of = np.unique(known, axis=1, return_inverse=True)
    for number, rows in enumerate(patterns.T):
        features = np.flatnonzero(pattern_of.ravel() == number)
        model, part = donor_model(contrast.among(rows)), np.ix_(rows, features)
        found = estimate(model, values[part], *(None if given is None else given[part] for given in (variances, least)))
        columns[:, features] = found.effect, found.effect - found.margin, found.effect + found.margin, found.p
        notes[features] = model.reason
    table = pd.DataFrame(columns.T, columns=["effect", "low", "high", "p"])
    return table.assign(fdr=false_discovery_rates(columns[3]), note=notes)


def donor_model(contrast: Contrast) -> Model:
    """Compare within the donors that are on both sides, and between the others."""
    treated, controls = np.flatnonzero(contrast.treated), np.flatnonzero(~contrast.treated)
    sides = {contrast.level: len(treated), contrast.reference: len(controls)}
    scarcer = min(sides, key=lambda name: sides[name])
    if sides[scarcer] == 0:
        return Model([], f"No donor has enough {scarcer!r} cells.")
    everyone = np.arange(len(contrast.rows))
    reason = contrast.obstacle
    if not reason and sides[scarcer] == 1:
        reason = f"Only one donor has enough {scarcer!r} cells, so the treatment cannot be told from that donor."
    if not reason:
        _, left, right = np.intersect1d(contrast.donors[treated], contrast.donors[controls], return_indices=True)
        alone = np.setdiff1d(everyone, np.r_[treated[left], controls[right]])
        parts = [_stratum(contrast, treated[left], controls[right]), _stratum(contrast, alone)]
        strata = [part for part in parts if part is not None and part.df > 0]
        pooled, df = _stratum(contrast, everyone), sum(part.df for part in strata)
        # A lone pair counts as two donors, which errs on the safe side. So do two pairs, where their one degree of
        # freedom would be all that is left of a study with other donors on one side.
        few_pairs = len(left) == 1 or (len(left) == 2 and len(alone) > 1 and df == 1)
        if few_pairs and pooled is not None and pooled.df > df:
            return Model([pooled], "")
        if strata:
            return Model(strata, "")
        names = listing(contrast.covariates)
        reason = f"There are too few donors to adjust for {names} and still measure how donors vary."
        if pooled is None or (len(left) > 1 and parts[0] is None):
            reason = f"The label is confounded with {names}, so their effects cannot be told apart."
    plain = np.column_stack([contrast.treated, np.ones(len(everyone))])
    return Model([_stratum(contrast, everyone) or Stratum(everyone, None, plain)], reason)


def _stratum(contrast: Contrast, first: np.ndarray, second: np.ndarray | None = None) -> Stratum | None:
    """None if these observations cannot tell the treatment from the covariates."""
    if len(first) == 0:
        return None
    columns = np.column_stack([np.zeros(len(contrast.rows)), *contrast.covariates.values()])
    spread = columns.std(axis=0)
    varies = spread > 1e-9 * np.abs(columns).max(axis=0)
    columns = (columns - columns.mean(axis=0))[:, varies] / spread[varies]
    everything = np.column_stack([contrast.treated, np.ones(len(columns)), columns])
    observed = everything[first] if second is None else everything[first] - everything[second]
    directions, sizes, _ = np.linalg.svd(observed[:, 1:], full_matrices=False)
    treatment, nuisance = observed[:, 0], directions[:, sizes > 1e-6]
    if np.linalg.norm(treatment - nuisance @ (nuisance.T @ treatment)) < 1e-6:
        return None
    return Stratum(first, second, np.column_stack([treatment, nuisance]))


def estimate(
    model: Model,
    values: np.ndarray,
    variances: np.ndarray | None = None,
    least: np.ndarray | None = None,
    sizes: np.ndarray | None = None,
) -> Effects:
    """The moderated effect on each column. Rows are those of the model's contrast.

    `least` holds variances that the values are known to have, such as those of counting. No error is put below theirs.
    Columns of like `sizes` borrow from each other most.
    """
    unknown = np.full(values.shape[1], np.nan)
    parts = []
    for stratum in model.strata:
        weights = None if variances is None else 1 / stratum.variances(variances)
        fit = least_squares(stratum.predictors, stratum.values(values), weights)
        if model.reason:
            return Effects(fit.effect, unknown, unknown)
        scale, df = moderated(fit.scale, fit.df, sizes)
        variance = scale * fit.unscaled
        if least is not None:
            floor = least_squares(stratum.predictors, fit.residuals, 1 / stratum.variances(least)).unscaled
            variance = np.maximum(variance, floor)
        parts.append(Effects(fit.effect, np.sqrt(variance), df))
    if len(parts) < 2:
        return parts[0] if parts else Effects(unknown, unknown, unknown)
    effects, errors, dfs = np.stack(parts, axis=1)
    precision = (errors**-2).sum(axis=0)
    shares = errors**-2 / precision
    # Meier's (1953) allowance for weights that are themselves estimates, with Satterthwaite's degrees of freedom.
    variance = (1 + 4 * (shares * (1 - shares) / dfs).sum(axis=0)) / precision
    return Effects((shares * effects).sum(axis=0), np.sqrt(variance), 1 / (shares**2 / dfs).sum(axis=0))


def residuals(model: Model, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The residuals of an unweighted fit for each replicate, and each column's residual variance."""
    left = np.zeros_like(values)
    for stratum in model.strata:
        own = least_squares(stratum.predictors, stratum.values(values)).residuals
        if stratum.second is None:
            left[stratum.first] = own
        else:
            left[stratum.first], left[stratum.second] = own / 2, -own / 2
    squares = np.einsum("if,if->f", left, left)
    return left, squares / max(sum(stratum.df for stratum in model.strata), 1)

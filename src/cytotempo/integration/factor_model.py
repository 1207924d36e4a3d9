"""MOFA+'s Gaussian factor model with spike-and-slab weights, fitted by variational Bayes from second moments.

With Y the centred data, the factor means are always ``Y @ projection + offset``. So the fit needs only products with
YᵀY, and a sweep costs the same however many cells there are.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import digamma, gammaln

_NOISE_PRIOR = 1e-3  # shape and rate of the prior on each feature's precision
_SLAB_PRIOR = 1e-14  # the same, on the precision of a factor's weights in a view
_SPARSITY_FROM = 50  # the sweep from which the share of active weights is learnt


class _Gamma(NamedTuple):
    shape: np.ndarray
    rate: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.shape / self.rate

    @property
    def log_mean(self) -> np.ndarray:
        return digamma(self.shape) - np.log(self.rate)

    def divergence(self, prior: float) -> float:
        own = self.shape * np.log(self.rate) - gammaln(self.shape) + (self.shape - 1) * self.log_mean - self.shape
        from_prior = prior * np.log(prior) - gammaln(prior) + (prior - 1) * self.log_mean - prior * self.mean
        return float((own - from_prior).sum())


class FactorModel:
    """The variational posterior. Arrays over factors and features have a row for each factor.

    `scatter` multiplies such an array by YᵀY, and `squares` is the diagonal of YᵀY.
    """

    def __init__(
        self,
        scatter: Callable[[np.ndarray], np.ndarray],
        squares: np.ndarray,
        widths: list[int],
        n_cells: int,
        projection: np.ndarray,
        offset: np.ndarray,
    ) -> None:
        self._scatter, self._squares, self._widths, self._n = scatter, squares, np.array(widths), n_cells
        n_factors = len(offset)
        self._set_factors(projection, offset, np.ones(n_factors))
        self.weights = np.zeros(projection.shape)
        self._active, self._weight_squares, self._slab_variances = np.ones((3, *projection.shape))
        self._slab_squares = self._by_view(self._weight_squares)
        self._slab = _Gamma(*np.ones((2, n_factors, len(widths))))
        self._sparsity = np.ones((2, n_factors, len(widths)))  # the two counts of a Beta distribution
        self._noise = _Gamma(*np.ones((2, len(squares))))
        self._update_residuals()

    def _by_view(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, np.cumsum(self._widths) - self._widths, axis=-1)

    def _by_feature(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self._widths, axis=-1)

    def _set_factors(self, projection: np.ndarray, offset: np.ndarray, variances: np.ndarray) -> None:
        self.projection, self.offset, self._variances = projection, offset, variances
        in_use = projection.any(axis=1)  # factors that the prior has switched off need no product
        self._cross = np.zeros(projection.shape)  # ZᵀY
        self._cross[in_use] = self._scatter(projection[in_use])
        self._moments = self._cross @ projection.T + self._n * (np.outer(offset, offset) + np.diag(variances))  # E ZᵀZ

    def _update_weights(self) -> None:
        noise, slab = self._noise.mean, self._by_feature(self._slab.mean)
        self._slab_variances = variances = 1 / (np.outer(self._moments.diagonal(), noise) + slab)
        prior_odds = self._by_feature(np.exp(digamma(self._sparsity[1]) - digamma(self._sparsity[0])))
        odds_against = prior_odds / np.sqrt(slab * variances)
        others = self._moments - np.diag(self._moments.diagonal())
        means = np.empty_like(variances)
        for factor, variance in enumerate(variances):
            pull = noise * (self._cross[factor] - others[factor] @ self.weights)
            means[factor] = mean = pull * variance
            self._active[factor] = 1 / (1 + odds_against[factor] * np.exp(-np.minimum(pull * mean / 2, 100)))
            self.weights[factor] = self._active[factor] * mean
        self.weights[np.abs(self.weights) < 1e-15] = 0  # an unused factor would decay into slow subnormal numbers
        self._weight_squares = self._active * (means**2 + variances)
        inactive = self._widths - self._by_view(self._active)
        self._slab_squares = self._by_view(self._weight_squares) + inactive / self._slab.mean

    def _update_factors(self) -> None:
        weighted = self.weights * self._noise.mean
        coupling = weighted @ self.weights.T
        precisions = 1 + self._weight_squares @ self._noise.mean
        # Updating the factors one at a time is one Gauss-Seidel step.
        step = linalg.solve_triangular(np.tril(coupling, -1) + np.diag(precisions), np.eye(len(coupling)), lower=True)
        later = np.triu(coupling, 1)
        projection = step @ (weighted - later @ self.projection)
        projection[np.abs(projection) < 1e-20] = 0
        self._set_factors(projection, -step @ later @ self.offset, 1 / precisions)

    def _update_residuals(self) -> None:
        fitted = np.einsum("kg,kg->g", self.weights, self._moments @ self.weights - 2 * self._cross)
        uncertain = self._moments.diagonal() @ (self._weight_squares - self.weights**2)
        self._residuals = np.maximum(self._squares + fitted + uncertain, 0)

    def sweep(self, number: int) -> None:
        self._update_weights()
        self._slab = _Gamma(_SLAB_PRIOR + self._widths / 2, _SLAB_PRIOR + self._slab_squares / 2)
        if number >= _SPARSITY_FROM:
            active = self._by_view(self._active)
            self._sparsity = 1 + np.array([active, self._widths - active])
        self._update_factors()
        self._update_residuals()
        self._noise = _Gamma(np.array(_NOISE_PRIOR + self._n / 2), _NOISE_PRIOR + self._residuals / 2)

    def lower_bound(self) -> float:
        """The evidence lower bound."""
        noise, slab, counts = self._noise, self._slab, self._sparsity
        likelihood = (self._n * (noise.log_mean - np.log(2 * np.pi)) - noise.mean * self._residuals).sum() / 2
        factors = (self._n * (1 + np.log(self._variances)) - self._moments.diagonal()).sum() / 2
        on = self._by_view(self._active)
        off = self._widths - on
        weights = (self._widths * (1 + slab.log_mean) - slab.mean * self._slab_squares - off * np.log(slab.mean)).sum()
        weights += np.vdot(self._active, np.log(self._slab_variances))
        log_shares = digamma(counts) - digamma(counts.sum(axis=0))
        switches = np.vdot([on, off], log_shares)
        switches -= sum(np.vdot(p, np.log(p + 1e-300)) for p in (self._active, 1 - self._active))
        sparsity = (gammaln(counts) - (counts - 1) * log_shares).sum() - gammaln(counts.sum(axis=0)).sum()
        divergences = noise.divergence(_NOISE_PRIOR) + slab.divergence(_SLAB_PRIOR)
        return float(likelihood + factors + weights / 2 + switches + sparsity - divergences)

    def variance_explained(self) -> tuple[np.ndarray, np.ndarray]:
        """The share of each view's variance that each factor explains alone, and that all explain together."""
        products = self._moments - self._n * np.diag(self._variances)
        alone = self.weights * (2 * self._cross - products.diagonal()[:, None] * self.weights)
        together = (self.weights * (2 * self._cross - products @ self.weights)).sum(axis=0)
        totals = self._by_view(self._squares)
        return np.maximum(self._by_view(alone) / totals, 0), self._by_view(together) / totals

"""The components of one matrix that rise above its noise, and how far each can be trusted."""

from collections.abc import Callable

import numpy as np

from ..numerics.blocks import Matrix, load, take_rows
from ..numerics.eigen import block_eigenpairs, gram_eigenpairs
from ..numerics.moments import Gram, centred_gram, column_moments
from ..numerics.pca import CACHED_ENTRIES, MAX_GRAM_WIDTH, fitted_cells, pca, project, scatter_times

MIN_WIDTH = 100  # a narrower view may be an embedding, whose columns share nothing and yet are all signal
NOMINAL_STRENGTH = 100.0  # the summed signal-to-noise ratio given to a view whose noise cannot be measured
# The next four were chosen on simulated studies and the pancreas, on other seeds than benchmarks/fused_grid.py has.
# A pattern just under the edge is spread over the next few components, and nothing tells how much of it each holds.
_DOUBTFUL_COMPONENTS = 6
_DOUBTFUL_RELIABILITY = 0.2
_SHARPENING_ROUNDS = 2
_NOISE_FIT_RANK = 20
_LEAST_NOISE = 0.05  # of a feature's variance; a floor, as in factor analysis, so that no weight is infinite
_LEAST_TO_FIT = 6  # eigenvalues; a third of them must fix a line
# The rest only trade time against digits that the noise swamps.
_DIRECT_WIDTH = 300
_CHEAP_GRAM_WIDTH = 1024  # beyond this, passes over few cells cost less
_TOLERANCE = 2e-2
_NOISE_FIT_TOLERANCE = 0.1


class _Covariance:
    """A matrix's covariance, held whole where the matrix is narrow and else applied by passes over the rows."""

    def __init__(self, matrix: Matrix, seed: int, gram: Callable[[], Gram] | None) -> None:
        n, width = matrix.shape
        self.matrix, self._seed, self._dense = matrix, seed, None
        if width > min(MAX_GRAM_WIDTH, max(1.5 * n, _CHEAP_GRAM_WIDTH)):
            self.matrix = load(matrix) if n * width <= CACHED_ENTRIES else matrix
            self.mean, variances = column_moments(self.matrix)
        else:
            self.mean, products = gram() if gram else centred_gram(matrix)
            self._dense, variances = np.divide(products, n - 1, dtype=np.float32), np.diag(products) / (n - 1)
        self.variances = np.where(variances > 1e-10 * self.mean**2, variances, 0)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        if self._dense is None:
            return scatter_times(self.matrix, self.mean, vectors) / (self.matrix.shape[0] - 1)
        return (vectors.T.astype(np.float32) @ self._dense).T

    def is_diagonal(self) -> bool:
        """Whether the features correlate far less than noise would, as principal components do."""
        varying = self.variances > 0
        scale = np.divide(1, np.sqrt(self.variances), out=np.zeros(len(varying)), where=varying)
        correlation_sums = (scale * self.times(scale[:, None])[:, 0])[varying] - 1
        return bool(np.mean(correlation_sums**2) < 0.01 * (varying.sum() - 1) / self.matrix.shape[0])

    def leading(self, scale: np.ndarray, noise: np.ndarray, k: int, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Eigenpairs once the features are scaled, and their unequal `noise` is levelled on the diagonal.

        Without the levelling, each feature that is noisier than the rest would pass for a component.
        """
        scale, filling = scale[:, None], noise.max() - noise

        def multiply(vectors: np.ndarray) -> np.ndarray:
            return scale * self.times(scale * vectors) + filling[:, None] * vectors

        if len(scale) <= max(_DIRECT_WIDTH, 5 * k):
            values, vectors = gram_eigenpairs(multiply(np.eye(len(scale))), k, self._seed)
        else:
            values, vectors = block_eigenpairs(multiply, len(scale), k, self._seed, block_size=16, tolerance=tolerance)
        return values - noise.max() + _typical(noise), vectors


def _typical(noise: np.ndarray) -> float:
    """The one noise level that spreads the eigenvalues as these unequal ones do."""
    return float(noise @ noise / noise.sum())


def find_signal(
    matrix: Matrix,
    weights: np.ndarray | None = None,
    *,
    max_rank: int = 50,
    seed: int = 0,
    cells: np.ndarray | None = None,
    gram: Callable[[], Gram] | None = None,
) -> np.ndarray:
    """Cells x components above the noise edge, strongest first. Pure noise has none, or a few weak ones.

    Each is scaled so that its noise has variance 1: its own variance is one more than its signal-to-noise ratio.
    A matrix that comes from counts has `weights` for its features, and also keeps the doubtful components.
    The components are found among `cells`, by default `fitted_cells`, and every cell is then projected on them.
    `gram` is as for `pca`.
    """
    has_sample = cells is not None and len(cells) < matrix.shape[0]
    fitted = take_rows(matrix, np.asarray(cells)) if has_sample else fitted_cells(matrix, seed)
    n, width = fitted.shape
    if weights is None and width < MIN_WIDTH:
        return _as_given(matrix, max_rank, seed)
    covariance = _Covariance(fitted, seed, gram if fitted is matrix else None)
    size = min(n - 1, int(np.count_nonzero(covariance.variances)))
    if size == 0:
        return np.zeros((matrix.shape[0], 0), np.float32)
    if weights is None and covariance.is_diagonal():
        return _as_given(matrix, max_rank, seed)
    scale, noise = _whitening(covariance, weights, size)
    values, loadings = covariance.leading(scale, noise, min(3 * max_rank // 2, (size + 1) // 2), _TOLERANCE)
    trust = _trust(values, noise, n, with_doubtful=weights is not None)
    loadings = loadings[:, : len(trust)] * np.sqrt(values[: len(trust)])
    directions = _sharpened(covariance, scale, loadings, trust, noise / n)
    everyone = covariance.matrix if fitted is matrix else matrix
    return with_variances(project(everyone, directions, covariance.mean), 1 / (1 - trust))


def _trust(values: np.ndarray, noise: np.ndarray, n_cells: int, with_doubtful: bool) -> np.ndarray:
    """The reliability of each leading component that is worth keeping."""
    typical = _typical(noise)
    # Unequal noise bends the tail, so the fit may fall short of the edge that independent cells would give.
    edge = max(noise_edge(values), (np.sqrt(typical) + np.sqrt(noise.sum() / n_cells)) ** 2)
    trust = reliability(values[values > edge], edge, typical)
    if not (with_doubtful and len(trust)):
        return trust
    n_doubtful = min(_DOUBTFUL_COMPONENTS, int((values > typical).sum()) - len(trust))
    return np.maximum(np.pad(trust, (0, n_doubtful)), _DOUBTFUL_RELIABILITY)


def with_variances(scores: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Rescale centred columns. A constant one stays at zero."""
    present = column_moments(scores)[1]
    return scores * np.sqrt(np.divide(variances, present, out=np.zeros(len(present)), where=present > 0), dtype="f4")


def _as_given(matrix: Matrix, max_rank: int, seed: int) -> np.ndarray:
    found = pca(matrix, max_rank, seed)
    kept = found.variances > 1e-6 * found.variances[0]
    return with_variances(found.scores[:, kept], 1 + NOMINAL_STRENGTH * found.variances[kept] / found.total_variance)


def _whitening(covariance: _Covariance, weights: np.ndarray | None, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's scale, and its noise on that scale. Noise is the variance that no other feature shares."""
    variances = covariance.variances
    level = (variances > 0) * (1.0 if weights is None else weights)
    scale = np.sqrt(np.divide(level, variances, out=np.zeros(len(level)), where=level > 0))
    rank = int(np.clip(size // 5, 1, _NOISE_FIT_RANK))
    values, loadings = covariance.leading(scale, level, rank, _NOISE_FIT_TOLERANCE)
    shared = np.divide(loadings**2 @ (values - values[-1]), level, out=np.zeros(len(level)), where=level > 0)
    return scale / np.sqrt(np.maximum(1 - shared, _LEAST_NOISE)), level


def noise_edge(values: np.ndarray) -> float:
    """The largest eigenvalue that noise alone would give, from descending eigenvalues whose last third is noise.

    The j-th eigenvalue of noise lies below the edge by a multiple of j^(2/3), even where cells are correlated or
    differ in depth. The line through the tail is followed back to the first eigenvalue that is not signal.
    """
    floor = 1e-5 * values[0]  # the round-off of float32 products
    if len(values) < _LEAST_TO_FIT:
        return max(values[-1] / 2, floor)
    tail = np.arange(2 * len(values) // 3, len(values))
    rank = tail[0]
    while True:
        slope, edge = np.polyfit((tail - rank + 0.5) ** (2 / 3), values[tail], 1)
        edge = max(edge - slope, floor)  # one step beyond the edge allows for the scatter of the largest
        above = int((values > edge).sum())
        if above >= rank:
            return float(edge)
        rank = above


def reliability(values: np.ndarray, edge: float, noise: float) -> np.ndarray:
    """The squared correlation of each component with the truth behind it, in the spiked covariance model."""
    aspect = (np.sqrt(edge / noise) - 1) ** 2  # features for each independent cell
    excess = values / noise - 1 - aspect
    spike = (excess + np.sqrt(np.maximum(excess**2 - 4 * aspect, 0))) / 2
    return np.clip((1 - aspect / spike**2) / (1 + 1 / spike), 1e-6, 1 - 1e-6)


def _sharpened(
    covariance: _Covariance, scale: np.ndarray, loadings: np.ndarray, trust: np.ndarray, error: np.ndarray
) -> np.ndarray:
    """Directions that rest on the features which carry signal: most carry none at all.

    Shrunk loadings give cleaner scores, and those tell better which features to keep.
    """
    directions = scale[:, None] * _shrunk(loadings, trust, error)
    for _ in range(_SHARPENING_ROUNDS):
        products = covariance.times(directions)
        # Each component's scores, less what the stronger ones explain, at a variance of 1.
        overlaps = directions.T @ products
        apart = np.linalg.inv(np.linalg.cholesky(overlaps + 1e-4 * np.diag(np.diag(overlaps)))).T
        directions = scale[:, None] * _shrunk(scale[:, None] * products @ apart, trust, error)
    return directions


def _shrunk(loadings: np.ndarray, trust: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Pull toward zero the loadings that their sampling `error` could explain.

    A loading's prior variance, in units of that error, is half its own excess and half its feature's over all
    components.
    """
    own, sizes = loadings**2 / np.where(error > 0, error, np.inf)[:, None] - 1, (loadings**2).sum(axis=0)
    overall = np.maximum(own @ trust, 0)[:, None] * sizes / max(sizes @ trust, 1e-30)
    prior = (np.maximum(own, 0) + overall) / 2 + 1e-3
    return loadings * prior / (1 + prior)

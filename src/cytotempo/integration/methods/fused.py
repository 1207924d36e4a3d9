"""Our own method: the signal of each view in units of its noise, merged, and weighted by how far it can be trusted."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.log import decide
from ...numerics.moments import column_moments
from ...numerics.pca import pca
from ..counts import SIGNIFICANT, as_channel, beyond_depth, pool_and_contrast
from ..denoising import NOMINAL_STRENGTH, find_signal, with_variances
from ..depth import with_even_spread
from ..method import N_COMPONENTS, N_NEIGHBORS, Inputs, Integration, Method

# A component's spread grows as this power of its strength, where PCA's grows as the square root. The main axis of a
# lineage then does not drown a rare state or a condition that is measured just as surely.
COMPRESSION = 1 / 3
_TESTED_COMPONENTS = 10
_CLEAR_STRENGTH = 4.0  # the noise of a few hundred sparse cells reaches about 3


class Signal(NamedTuple):
    scores: np.ndarray  # cells x components
    strengths: np.ndarray  # their variances, of which 1 is noise
    ranks: np.ndarray  # how many components each view gave; one number for pooled views
    pooling_weight: float  # of the second layer in the sum; 0 where the views were not pooled

    @property
    def reliabilities(self) -> np.ndarray:
        """The share of each component's variance that is signal."""
        return 1 - 1 / self.strengths


def fused(inputs: Inputs, *, n_components: int, n_neighbors: int) -> Integration:
    signal = fused_signal(inputs, n_components)
    if signal.scores.size:
        # In a smoothed view the weak components are smoothed noise, so only those of counts are raised.
        sizes = signal.strengths - 1 if inputs.views[0].counts is None else signal.strengths ** (2 * COMPRESSION)
        depths = inputs.views[0].size_factors
        scores = signal.scores if depths is None else with_even_spread(signal.scores, signal.strengths, depths)
        scores = with_variances(scores, signal.reliabilities * sizes)
    else:
        decide(f"fused found nothing above the noise in either layer, and used the PCA of {inputs.views[0].name}.")
        scores = inputs.pca(0, n_components).scores
    details = {"pooling_weight": signal.pooling_weight, "ranks": signal.ranks, "reliabilities": signal.reliabilities}
    # The neighbours are found before the padding, which would only slow the search.
    result = Integration.from_embedding(scores, n_neighbors, inputs.seed, details=details)
    width = min(n_components, inputs.n_cells - 1, sum(view.values.shape[1] for view in inputs.views))
    result.embedding = np.pad(scores, ((0, 0), (0, width - scores.shape[1])))
    return result


def fused_signal(inputs: Inputs, n_components: int) -> Signal:
    """The components of one or two views that rise above the noise, rotated so that what the views share adds up."""
    paired = pool_and_contrast(*inputs.views) if len(inputs.views) == 2 else None
    # The sum and the contrast are searched together: a change in one layer alone is split between them.
    channels = [paired.channel] if paired else map(as_channel, inputs.views)
    max_rank = max(n_components, N_COMPONENTS.default)
    signals = []
    for number, (values, weights) in enumerate(channels):
        gram = partial(inputs.gram, number) if values is inputs.views[number].values else None
        signals.append(find_signal(values, weights, max_rank=max_rank, seed=inputs.seed, gram=gram))
    if len(signals) == 2:
        if signals[1].size and not signals[0].size:
            decide(f"fused used {inputs.views[1].name} alone: {inputs.views[0].name} has nothing above its noise.")
        signals[1] = _admitted(signals[0], signals[1], inputs)
    ranks = np.array([signal.shape[1] for signal in signals])
    scores, strengths = np.hstack(signals), np.zeros(0)
    if scores.size:
        merged = pca(scores, n_components, inputs.seed)
        scores, strengths = merged.scores, merged.variances
    return Signal(scores[:, strengths > 1], strengths[strengths > 1], ranks, paired.weight if paired else 0.0)


def _admitted(first: np.ndarray, second: np.ndarray, inputs: Inputs) -> np.ndarray:
    """The second view's signal: none if it shares nothing with the first's, and never more than the first has."""
    leading = [scores[:, :_TESTED_COMPONENTS] for scores in (first, second)]
    one, two = np.hsplit(beyond_depth(np.hstack(leading), inputs.views), [leading[0].shape[1]])
    # A first view that may be noise itself is no test of the second.
    if (one.var(axis=0) > _CLEAR_STRENGTH).any() and not _related(one, two):
        kept, dropped = (view.name for view in inputs.views)
        decide(f"fused used {kept} alone: {dropped} shares no signal with it beyond chance.")
        return second[:, :0]
    # Smoothing makes a view look free of noise, which is no reason to let it take over.
    allowed = max((column_moments(first)[1] - 1).sum(), NOMINAL_STRENGTH)
    strengths = column_moments(second)[1] - 1
    return with_variances(second, 1 + strengths * allowed / max(strengths.sum(), allowed))


def _related(one: np.ndarray, two: np.ndarray) -> bool:
    """Whether the components correlate more than those of unrelated cells would: a chi-squared test."""
    one, two = one.astype(np.float64), two.astype(np.float64)
    # Each product has its own standard error: a shallow cell is noisy in both views, though they share nothing.
    squares = (one.T @ two) ** 2 / np.maximum((one**2).T @ two**2, 1e-30)
    return squares.sum() > squares.size + SIGNIFICANT * (np.sqrt(2 * squares.size) + 2)


METHOD = Method(
    "fused",
    "Weighs each layer by how far its signal stands above its noise. It has nothing to tune.",
    fused,
    (N_COMPONENTS, N_NEIGHBORS),
    20,
)

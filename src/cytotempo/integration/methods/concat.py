"""The views side by side, unweighted: the one with more variance dominates."""

from scipy import sparse

from ...numerics.blocks import side_by_side
from ...numerics.moments import Gram, centred_gram, joined_gram
from ...numerics.pca import pca
from ..method import N_COMPONENTS, N_NEIGHBORS, Inputs, Integration, Method


def concat(inputs: Inputs, *, n_components: int, n_neighbors: int) -> Integration:
    views = [view.values for view in inputs.views]

    def gram() -> Gram:
        """Other methods need each view's own too. Sparse views cost less together than the products across them."""
        if len(views) != 2 or any(sparse.issparse(values[0:1]) for values in views):
            return centred_gram(side_by_side(*views))
        return joined_gram(views[0], views[1], inputs.gram(0), inputs.gram(1))

    scores = pca(side_by_side(*views), n_components, inputs.seed, gram=gram).scores
    return Integration.from_embedding(scores, n_neighbors, inputs.seed)


METHOD = Method("concat", "PCA of the two layers side by side.", concat, (N_COMPONENTS, N_NEIGHBORS), 1)

"""The genes that lead toward each fate rather than to its siblings, among cells that have come equally far.

Fates come from the same counts as the genes, so a gene's own noise would pass for an effect. The counts are therefore
split by gene. For the genes of one half, a cell's fate and progress are those of the cells that resemble it in the
other half, itself left out. Splitting each count in two would not do: both parts share the cell's biological noise.
"""

import numpy as np
import pandas as pd
from scipy import sparse, special

from ..core.parallel import parallel_map
from ..numerics.blocks import Block, as_dense
from ..numerics.linear_models import false_discovery_rates, least_squares, moderated
from ..numerics.moments import indicator
from ..numerics.neighbors import nearest_neighbors
from ..numerics.pca import pca

COLUMNS = ["fate", "gene", "correlation", "effect", "p", "fdr"]
FEWEST_DONORS = 3
_COMPONENTS, _NEIGHBORS = 20, 15
_GENES_IN_HALF = 600  # that place the cells
_KNOTS = 8
_GROUPS = 50  # of random cells, which stand in for donors
_FEWEST_CELLS = 5  # that express a gene
_LEAST_SPREAD = 1e-3  # of a fate's probability at equal progress; with less, it has no sibling


def fate_genes(
    expression: Block,
    variable: np.ndarray,
    probabilities: np.ndarray,
    progress: np.ndarray,
    donors: np.ndarray | None,
    batches: np.ndarray | None,
    seed: int,
) -> pd.DataFrame:
    """A row for each fate and gene that rises with it, by their positions, strongest first.

    `expression` is logged, and `variable` holds the positions of the genes that place the cells. With `donors`, which
    are codes, they are the replicates.
    """
    rng = np.random.default_rng(seed)
    expression = sparse.csc_matrix(expression)
    n_cells, n_genes = expression.shape
    half = rng.permutation(n_genes) % 2
    half[variable] = rng.permutation(len(variable)) % 2
    groups = rng.permutation(n_cells) % _GROUPS if donors is None else np.unique(donors, return_inverse=True)[1]
    strata = [_members(codes).T.toarray() for codes in (donors, batches) if codes is not None]
    expressed = np.diff(expression.indptr) >= _FEWEST_CELLS

    def test_half(side: int) -> pd.DataFrame:
        others = expression[:, rng_of[side].permutation(variable[half[variable] != side])[:_GENES_IN_HALF]].tocsr()
        near = nearest_neighbors(pca(others, _COMPONENTS, seed).scores, _NEIGHBORS, seed=seed).indices
        depth = np.log1p(np.diff(others.indptr))  # logged values are lower in shallow cells
        nuisance = np.column_stack([_splines(progress[near].mean(axis=1)), depth, *strata])
        genes = np.flatnonzero((half == side) & expressed)
        table = _test(expression[:, genes], probabilities[near].mean(axis=1), nuisance, groups)
        return table.assign(gene=genes[table["gene"]])

    rng_of = rng.spawn(2)
    table = pd.concat(parallel_map(test_half, (0, 1), "Testing genes"), ignore_index=True)
    table["fdr"] = false_discovery_rates(table["p"].to_numpy())
    table = table[table["correlation"] > 0]
    return table.sort_values(["fate", "correlation", "gene"], ascending=[True, False, True], ignore_index=True)


def _members(codes: np.ndarray) -> sparse.csr_matrix:
    """Groups x cells."""
    present, groups = np.unique(codes, return_inverse=True)
    return indicator(groups, len(present))


def _splines(progress: np.ndarray) -> np.ndarray:
    """Columns that span the cubic splines with knots at quantiles. scipy.interpolate would be slow to import."""
    inner = np.unique(np.quantile(progress, np.linspace(0, 1, _KNOTS)))
    if len(inner) < 2:
        return np.ones((len(progress), 1))
    # The recursion of Cox and de Boor, from steps to cubic pieces.
    knots, places = np.pad(inner, 3, mode="edge"), progress[:, None].astype(float)
    basis = np.eye(len(knots) - 1)[3 + np.searchsorted(inner[1:-1], progress, side="right")]
    for degree in (1, 2, 3):
        spans = knots[degree:] - knots[:-degree]
        rise = (places - knots[:-degree]) / np.where(spans > 0, spans, 1)
        basis = (rise * basis)[:, :-1] + ((1 - rise) * basis)[:, 1:]
    return basis


def _test(values: sparse.csc_matrix, fates: np.ndarray, nuisance: np.ndarray, groups: np.ndarray) -> pd.DataFrame:
    """Regress each gene on each fate and the nuisance, and test for a rise across the groups' own slopes."""
    directions, sizes, _ = np.linalg.svd(nuisance, full_matrices=False)
    basis = directions[:, sizes > 1e-8 * sizes[0]]
    fitted = (values.T @ basis).T
    squares = np.asarray(values.astype(np.float64).power(2).sum(axis=0)).ravel()
    spread = np.sqrt(np.maximum(squares - (fitted**2).sum(axis=0), 1e-9 * squares + 1e-12))
    members, tables = _members(groups), []
    for fate, lean in enumerate((fates - basis @ (basis.T @ fates)).T):
        if lean.std() < _LEAST_SPREAD or values.shape[1] == 0:
            continue
        weighted, information = members.multiply(lean).tocsr(), members @ lean**2
        scores = (as_dense(weighted @ values) - (weighted @ basis) @ fitted) / spread
        informed = information > 1e-9 * information.sum()
        slopes, weights = scores[informed] / information[informed, None], information[informed, None]
        fit = least_squares(np.ones((len(slopes), 1)), slopes, np.broadcast_to(weights, slopes.shape))
        scale, df = moderated(fit.scale, fit.df) if fit.df else (fit.scale, 1)
        # Groups that agree by chance, as when a rare gene is absent from most, must not beat the cells' own scatter.
        error = np.sqrt(np.maximum(scale, 1 / max(len(lean) - basis.shape[1], 1)) * fit.unscaled)
        columns = {"correlation": fit.effect * np.linalg.norm(lean), "effect": fit.effect * spread}
        columns["p"] = special.stdtr(df, -fit.effect / error)
        tables.append(pd.DataFrame({"fate": fate, "gene": np.arange(len(spread)), **columns}))
    empty = pd.DataFrame(columns=COLUMNS[:-1], dtype=float).astype({"fate": int, "gene": int})
    return pd.concat(tables, ignore_index=True) if tables else empty

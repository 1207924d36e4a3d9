"""Tell a type of cell that fails a check of quality by its nature from cells that are damaged."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..numerics.blocks import Matrix, select, take_rows
from ..numerics.clusters import leiden
from ..numerics.graph import neighbor_graph
from ..numerics.moments import group_sums, row_sums
from ..numerics.neighbors import nearest_neighbors
from ..numerics.sampling import random_cells
from .profiles import embed_profiles

_CLUSTERED_CELLS = 10_000  # a type of one cell in a thousand still has ten
_FEWEST_CELLS = 10
_AFFECTED = 0.1  # share of suspects from which a cluster is looked at; sound clusters have a few per cent
# The usual meaning of a marker: several times as high as elsewhere, and seen in a fair share of the cells.
_FOLD, _DETECTED, _MARKERS = 3.0, 0.1, 3
_STANDARD_ERRORS = 4.0
_GROUP_SIZES = 2, 4, 10  # tried for a type too rare to make a cluster
_LEADING_GENES = 50  # each gathers such groups from the cells that have most of it
# Log likelihood ratios, for one marker and for all of a group's. Ghrl alone marks a few epsilon cells, and real cells
# that were damaged at random seldom reach these.
_GENE_EVIDENCE, _GROUP_EVIDENCE = 5.0, 15.0


def own_populations(
    counts: Matrix, suspects: np.ndarray, order: np.ndarray, *, per_cell: bool, seed: int = 0
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The groups that hold many `suspects` and have marker genes. For each: a fair sample of it, and its suspects.

    `order` lists the cells that count. With `per_cell`, a marker must have more counts per cell than elsewhere, and
    not just a larger share: a damaged cell has lost RNA, and gained none.
    """
    if np.count_nonzero(suspects[order]) < min(_GROUP_SIZES):
        return []
    sampled = np.zeros(len(suspects), bool)
    sampled[order[random_cells(len(order), _CLUSTERED_CELLS, seed)]] = True
    rows = np.sort(order[(sampled | suspects)[order]])
    totals = row_sums(select(counts, rows))
    rows, totals = rows[totals > 0], totals[totals > 0]
    if np.count_nonzero(sampled[rows]) < 2 * _FEWEST_CELLS:
        return []
    within = np.searchsorted(rows, order[np.isin(order, rows)])
    sample = within[sampled[rows[within]]]
    profiles = embed_profiles(select(counts, rows), totals, sample, seed)
    clusters = leiden(neighbor_graph(profiles[sample], 10, seed)[0], 1.0, seed)
    sampled_counts, sampled_suspects = sparse.csr_matrix(take_rows(counts, rows[sample])), suspects[rows[sample]]
    marked = _with_markers(sampled_counts, profiles[sample], clusters, sampled_suspects, per_cell)
    doubted = np.flatnonzero(suspects[rows])
    homes = clusters[nearest_neighbors(profiles[sample], 1, queries=profiles[doubted], exact=True).indices[:, 0]]
    found = [(rows[sample[clusters == cluster]], rows[doubted[homes == cluster]]) for cluster in marked]

    left = order[np.isin(order, rows[doubted])][:_CLUSTERED_CELLS]
    sound = ~sampled_suspects
    if len(left) == 0 or np.bincount(clusters, sound).max() < _FEWEST_CELLS:
        return found
    suspect_counts = sparse.csr_matrix(take_rows(counts, left))
    groups = _rare_types(suspect_counts, sampled_counts[sound], clusters[sound], per_cell)
    return found + [(left[group], left[group]) for group in groups]


def _exposure(counts: sparse.csr_matrix, per_cell: bool) -> np.ndarray:
    return np.ones(counts.shape[0]) if per_cell else row_sums(counts)


def _rare_types(
    counts: sparse.csr_matrix, sound: sparse.csr_matrix, clusters: np.ndarray, per_cell: bool
) -> list[np.ndarray]:
    """Groups of a few cells that share markers, in which they outdo all `clusters` of the `sound` cells."""
    exposure, sound_exposure = _exposure(counts, per_cell), _exposure(sound, per_cell)
    totals, large = np.bincount(clusters, sound_exposure), np.bincount(clusters) >= _FEWEST_CELLS
    rates = group_sums(sound, clusters, len(totals))[large] / totals[large, None]
    ceiling = _FOLD * (rates.max(axis=0) + 1 / totals.sum())
    excess = _surprise(counts.data, np.repeat(exposure, np.diff(counts.indptr)) * ceiling[counts.indices])
    surprise = sparse.csr_matrix((excess, counts.indices, counts.indptr), counts.shape)
    # What many suspects share, as nuclei share MALAT1, marks no rare type.
    surprise = sparse.csr_matrix(surprise.multiply((surprise > _GENE_EVIDENCE).getnnz(axis=0) < 2 * _FEWEST_CELLS))
    surprise.eliminate_zeros()
    groups = []
    for group in _alike(surprise):
        raised = surprise[group]
        shared = np.flatnonzero(raised.getnnz(axis=0) >= max(2, len(group) / 2))
        own, usual = counts[group][:, shared].toarray(), exposure[group].mean()
        # The cell with most is left out, so that a burst in one cell makes no marker.
        evidence = _surprise(own.sum(axis=0) - own.max(axis=0), usual * (len(group) - 1) * ceiling[shared])
        markers = evidence >= _GENE_EVIDENCE
        if evidence[markers].sum() >= _GROUP_EVIDENCE:
            highest = _highest_rates(sound[:, shared[markers]].toarray(), sound_exposure)
            markers[markers] = np.median(own[:, markers], axis=0) >= _FOLD * usual * highest
        if evidence[markers].sum() >= _GROUP_EVIDENCE:
            groups.append(group[raised[:, shared[markers]].getnnz(axis=1) >= markers.sum() / 2])
    return groups


def _alike(surprise: sparse.csr_matrix) -> Iterator[np.ndarray]:
    """For each gene that is most surprising beyond its first cell, the few cells that have most of it."""
    by_gene = surprise.tocsc()
    beyond_first = np.asarray(by_gene.sum(axis=0)).ravel() - by_gene.max(axis=0).toarray().ravel()
    for gene in np.argsort(-beyond_first, kind="stable")[:_LEADING_GENES]:
        cells = by_gene[:, gene]
        ranked = cells.indices[np.argsort(-cells.data, kind="stable")]
        yield from (ranked[:size] for size in sorted({min(size, len(ranked)) for size in _GROUP_SIZES} - {0, 1}))


def _highest_rates(counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """What a hundredth of the cells reach, and at least three: a subtype that its cluster's mean hides.

    One count in a cell may be ambient RNA, and is forgiven.
    """
    return np.sort((counts - 1) / exposure[:, None], axis=0)[-max(3, len(counts) // 100)]


def _surprise(counts: np.ndarray, bar: np.ndarray) -> np.ndarray:
    """The Poisson log likelihood ratio of counts above the bar, and zero for the others."""
    counts = np.maximum(counts, bar)
    return counts * np.log(counts / bar) - counts + bar


def _with_markers(
    counts: sparse.csr_matrix, profiles: np.ndarray, clusters: np.ndarray, suspects: np.ndarray, per_cell: bool
) -> list[int]:
    sizes = np.bincount(clusters)
    affected = np.bincount(clusters, suspects) > _AFFECTED * sizes
    sound = np.flatnonzero(~affected)
    if len(sound) == 0:
        return []
    sums = group_sums(counts, clusters, len(sizes))
    detected = group_sums((counts > 0).astype(np.float32), clusters, len(sizes))
    centres = group_sums(profiles, clusters, len(sizes)) / sizes[:, None]
    exposure = sizes if per_cell else sums.sum(axis=1)
    overall = (sums[sound].sum(axis=0) + 1) / exposure[sound].sum()
    found = []
    for cluster in np.flatnonzero(affected & (sizes >= _FEWEST_CELLS)):
        nearest = sound[((centres[sound] - centres[cluster]) ** 2).sum(axis=1).argmin()]
        # Damaged cells of one type resemble its sound cells, and ambient RNA resembles the mean of all.
        bar = _FOLD * exposure[cluster] * np.maximum((sums[nearest] + 1) / exposure[nearest], overall)
        markers = sums[cluster] > bar + _STANDARD_ERRORS * np.sqrt(bar + 1)
        if np.count_nonzero(markers & (detected[cluster] >= _DETECTED * sizes[cluster])) >= _MARKERS:
            found.append(int(cluster))
    return found

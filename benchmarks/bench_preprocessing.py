"""Each step of preparation against its peer, and the whole of it with batch selection and velocity.

Every function takes a simulated study of two batches. Each is first run on a few cells, so that imports and compiling
stay outside the timing.
"""

import numpy as np

from .harness import Row, measure, measure_r, timed


def _read(path):
    """The counts, their normalised logs, the batches, and the first 50 principal components."""
    from scipy import sparse

    counts, rest = sparse.load_npz(path / "counts.npz"), np.load(path / "rest.npz")
    totals = np.asarray(counts.sum(axis=1))
    logs = counts.multiply(totals.mean() / totals).tocsr().log1p().astype(np.float32)
    return counts, logs, rest["batches"], rest["components"]


def step(name, path, peer):
    from contextlib import nullcontext

    if not peer:
        from cytotempo.core.parallel import runtime
    counts, logs, batches, components = _read(path)
    function = globals()[f"_{'their' if peer else 'our'}_{name}"]
    with nullcontext() if peer else runtime():
        function(counts[:300, :200], logs[:300, :200], batches[:300], components[:300])
        with timed():
            return function(counts, logs, batches, components)


def our_factors(path):
    from cytotempo.core.parallel import runtime
    from cytotempo.preprocessing.size_factors import pooled_factors

    counts, clusters = _read(path)[0], np.loadtxt(path / "clusters.txt")
    with runtime():
        pooled_factors(counts[:300], np.zeros(300))
        with timed():
            return pooled_factors(counts, clusters)[0]


def _our_doublets(counts, logs, batches, components):
    import anndata

    import cytotempo as ct

    adata = anndata.AnnData(counts)
    ct.pp.doublets(adata, max_doublets=0.08)
    return adata.obs["doublet"].to_numpy()


def _their_doublets(counts, logs, batches, components):
    import scanpy

    adata = scanpy.AnnData(counts.copy())
    scanpy.pp.scrublet(adata, use_approx_neighbors=False, n_prin_comps=min(30, counts.shape[1] // 20), verbose=False)
    return adata.obs["predicted_doublet"].to_numpy(bool)


def _our_genes(counts, logs, batches, components):
    from cytotempo.preprocessing.genes import variability
    from cytotempo.preprocessing.scale import unlogged

    return variability(unlogged(logs)).score


def _their_genes(counts, logs, batches, components):
    import scanpy

    return scanpy.pp.highly_variable_genes(scanpy.AnnData(logs), inplace=False)["dispersions_norm"].to_numpy()


def _corrected(method, logs, batches):
    from cytotempo.numerics.blocks import as_dense, stack_blocks
    from cytotempo.preprocessing.batches.joint import METHODS

    correct = METHODS[method](logs, batches, 0)
    return stack_blocks(lambda block, own: correct(as_dense(block), own), logs, batches)


def _our_combat(counts, logs, batches, components):
    return _corrected("combat", logs, batches)


def _their_combat(counts, logs, batches, components):
    import scanpy

    adata = scanpy.AnnData(logs, obs={"batch": batches.astype(str)})
    return scanpy.pp.combat(adata, inplace=False)


def _our_mnn(counts, logs, batches, components):
    _corrected("mnn", logs, batches)


def _our_scanorama(counts, logs, batches, components):
    return _corrected("scanorama", logs, batches)


def _their_scanorama(counts, logs, batches, components):
    import scanorama

    genes = [f"{number:06}" for number in range(logs.shape[1])]  # it sorts them by name
    parts = [np.flatnonzero(batches == batch) for batch in np.unique(batches)]
    moved, _ = scanorama.correct([logs[part] for part in parts], [genes] * len(parts), return_dense=True, verbose=0)
    return np.vstack(moved)[np.argsort(np.concatenate(parts))]


def _our_lisi(counts, logs, batches, components):
    from cytotempo.numerics.neighbors import nearest_neighbors
    from cytotempo.preprocessing.batches.scores import LISI_NEIGHBOURS, lisi

    return lisi(nearest_neighbors(components[:, 5:], LISI_NEIGHBOURS), batches)  # the first ones part the batches


def _their_lisi(counts, logs, batches, components):
    import harmonypy
    import pandas as pd

    return harmonypy.compute_lisi(components[:, 5:], pd.DataFrame({"batch": batches}), ["batch"])[:, 0]


def _our_sketch(counts, logs, batches, components):
    from cytotempo.preprocessing.sketch import sketch

    return sketch(components, len(components) // 5)


def _their_sketch(counts, logs, batches, components):
    import geosketch

    return np.array(geosketch.gs(components, len(components) // 5, seed=0))


def whole(n_cells, n_genes):
    import cytotempo as ct

    warm = ct.pp.prepare(ct.datasets.simulate(n_cells=300, n_genes=40, n_batches=2), batch="batch")
    ct.tl.velocity(warm, fit_cells=200)
    adata = ct.datasets.simulate(n_cells=n_cells, n_genes=n_genes, n_batches=4, batch_effect=0.3)
    with timed():
        adata = ct.pp.prepare(adata, batch="batch")
        ct.tl.velocity(adata)
    return adata.uns["prepare"]["correction"]


def _write_study(work, n_cells, n_genes):
    """The last 4% of cells are doublets. Returns their number."""
    from scipy import sparse

    import cytotempo as ct
    from cytotempo.numerics.pca import pca

    n_doublets = n_cells // 25
    study = ct.datasets.simulate(
        n_cells=n_cells + n_doublets, n_genes=n_genes, depth=4000, n_batches=2, batch_effect=0.3
    )
    counts, cells = study.X[:n_cells], study.obs[:n_cells]
    counts = sparse.vstack([counts[:-n_doublets], counts[-n_doublets:] + study.X[n_cells:]], format="csr")
    sparse.save_npz(work / "counts.npz", counts, compressed=False)
    np.savez(work / "rest.npz", batches=cells["batch"].cat.codes.astype(int), components=pca(counts.log1p(), 50).scores)
    counts.toarray().tofile(work / "counts.bin")
    np.savetxt(work / "clusters.txt", cells["state"].cat.codes, "%d")
    return n_doublets


def run(work, quick):
    from cytotempo.numerics.neighbors import nearest_neighbors

    n_cells, n_genes = (1200, 400) if quick else (5000, 2000)
    size = f"{n_cells:,} x {n_genes:,}"
    n_doublets = _write_study(work, n_cells, n_genes)
    _, logs, _, components = _read(work)

    ours, theirs = measure(our_factors, work), measure_r("scran.R", work, n_genes)
    worst = np.abs(ours.value / np.loadtxt(work / "factors.txt") - 1).max()
    yield Row("Pooled size factors", size, ours, "scran", theirs, f"largest relative difference {worst:.1e}", 10)

    def largest_difference(ours, theirs):
        return f"largest difference {np.nanmax(np.abs(ours - theirs)):.1e}"

    def calls(*sides):
        found = ", ".join(f"{called[-n_doublets:].mean():.0%}" for called in sides)
        wrong = ", ".join(f"{called[:-n_doublets].mean():.1%}" for called in sides)
        return f"doublets found (ours, theirs) {found}; single cells called {wrong}"

    def shifts(ours, theirs):
        lengths = np.linalg.norm(logs.toarray(), axis=1, keepdims=True)
        start = logs.toarray() / lengths
        return (
            f"shifts correlate at {np.corrcoef((ours / lengths - start).ravel(), (theirs - start).ravel())[0, 1]:.3f}"
        )

    def coverage(*sides):
        gaps = [nearest_neighbors(components[cells], 1, queries=components).distances for cells in sides]
        return "99% of cells lie within {:.1f} of the sketch (theirs {:.1f})".format(*np.quantile(gaps, 0.99, (1, 2)))

    for title, name, peer, agreement in (
        ("Doublets", "doublets", "scanpy's Scrublet", calls),
        ("Variable genes", "genes", "scanpy", largest_difference),
        ("ComBat", "combat", "scanpy", largest_difference),
        ("Scanorama", "scanorama", "scanorama", shifts),
        ("LISI", "lisi", "harmonypy", largest_difference),
        ("Geometric sketch", "sketch", "geosketch", coverage),
    ):
        ours, theirs = measure(step, name, work, False), measure(step, name, work, True, peer=True)
        yield Row(title, size, ours, peer, theirs, agreement(ours.value, theirs.value), 2)
    yield Row("MNN", size, measure(step, "mnn", work, False))

    for n_cells in (600,) if quick else (10_000, 100_000):
        ours = measure(whole, n_cells, n_genes)
        title = "`prepare` with batch selection, and velocity"
        yield Row(title, f"{n_cells:,} x {n_genes:,}", ours, agreement=f"chose {ours.value}")

"""The time-course comparators that have an installable peer, from counts to their result."""

import numpy as np

from .harness import Row, measure, measure_r, timed


def _course(path, n_cells=None):
    from anndata import read_h5ad

    from cytotempo.timecourse.course import Course

    adata = read_h5ad(path)[:n_cells].copy()
    time, state = (adata.obs[column].cat for column in ("time", "state"))
    codes = (column.codes.to_numpy(np.int64) for column in (time, state))
    total = np.median(adata.X @ np.ones(adata.n_vars))
    return Course(adata.X, False, *codes, list(time.categories), list(state.categories), total=total)


def our_monocle(path):
    from cytotempo.core.parallel import runtime
    from cytotempo.timecourse.methods.monocle2 import principal_tree, state_edges

    course = _course(path)
    with runtime():
        principal_tree(course, 2000, 50, 1)  # loads the compiled loops
        with timed():
            tree = principal_tree(course, 2000, 50, 20)
            state_edges(tree, course.state, course.start())
    return tree.cells


def our_paga(path):
    from cytotempo.core.parallel import runtime
    from cytotempo.timecourse.methods.paga import paga

    course = _course(path)
    with runtime():
        paga(_course(path, 600), threshold=0.05, tree=True)
        with timed():
            edges = paga(course, threshold=0.05, tree=True).edges()
    return [sorted(edge) for edge in edges]


def scanpy_paga(path):
    import scanpy as sc

    def analyse(adata):
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
        sc.pp.pca(adata, 50)
        sc.pp.neighbors(adata, 15)
        sc.tl.paga(adata, "state")
        adata.uns["iroot"] = int(adata.obs["state"].cat.codes.argmin())
        sc.tl.diffmap(adata, 10)
        sc.tl.dpt(adata)
        return adata.uns["paga"]["connectivities_tree"]

    adata = sc.read_h5ad(path)
    analyse(adata[:9000].copy())  # enough cells to compile its approximate search
    with timed():
        tree = analyse(adata)
    return np.sort(np.column_stack(tree.nonzero())).tolist()


def run(work, quick):
    from scipy.io import mmwrite
    from scipy.spatial.distance import pdist

    import cytotempo as ct

    def simulate(n_cells, n_genes):
        adata = ct.datasets.simulate("branching", n_cells=n_cells, n_genes=n_genes)
        adata.layers = {}
        adata.write_h5ad(work / "cells.h5ad")
        return adata, f"{n_cells:,} x {n_genes:,}"

    adata, size = simulate(*((400, 200) if quick else (2000, 1000)))
    mmwrite(work / "counts.mtx", adata.X)
    ours = measure(our_monocle, work / "cells.h5ad")
    theirs = measure_r("timecourse_monocle.R", work / "counts.mtx", work / "places.txt")
    agreement = np.corrcoef(pdist(ours.value), pdist(np.loadtxt(work / "places.txt")))[0, 1]
    yield Row("monocle2", size, ours, "monocle (R), tree only", theirs, f"cell distances r = {agreement:.3f}", 2)

    _, size = simulate(*((1000, 200) if quick else (20_000, 2000)))
    ours, theirs = measure(our_paga, work / "cells.h5ad"), measure(scanpy_paga, work / "cells.h5ad", peer=True)
    shared = sum(edge in theirs.value for edge in ours.value)
    yield Row("paga", size, ours, "scanpy", theirs, f"{shared} of {len(theirs.value)} tree edges", 2)

"""`response` beside limma-voom, PyDESeq2 and pertpy's Milo.

Our time starts from the cells. limma and PyDESeq2 are handed the summed counts of the genes that we test.
"""

import numpy as np
import pandas as pd

from .harness import DATA, Row, measure, measure_r, timed

COLUMNS = {"label": "arm", "reference": "control", "donor": "who"}


def write_study(path, n_cells, n_donors, n_states, n_genes, layers=("X",), entries=600):
    """Cells of donors in two arms, written a block at a time. A tenth of the first state's genes double."""
    import h5py
    from anndata.io import sparse_dataset, write_elem
    from scipy import sparse

    rng = np.random.default_rng(0)
    donors, states = rng.integers(n_donors, size=n_cells), rng.integers(n_states, size=n_cells)
    treated = donors >= n_donors // 2
    profiles = np.tile(rng.lognormal(0, 1.5, n_genes) * rng.lognormal(0, 0.5, (n_states, 1, n_genes)), (1, 2, 1))
    profiles[0, 1, ::10] *= 2
    # Each state and arm has a bag of molecules, from which its cells draw.
    bags = np.array([rng.choice(n_genes, 200_000, p=row / row.sum()) for row in profiles.reshape(-1, n_genes)])
    bags[3::2] = bags[2::2]  # two bags would differ by chance, which so many cells would show
    names = {"who": donors.astype(str), "arm": np.where(treated, "treated", "control"), "state": states.astype(str)}
    points = 2 * rng.normal(size=(n_states, 30)).astype("f4")[states] + rng.standard_normal((n_cells, 30), "f4")
    points[:, 0] += 2 * (treated & (states == 0))
    with h5py.File(path, "w") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        write_elem(file, "obs", pd.DataFrame(names, np.arange(n_cells).astype(str), dtype="category"))
        write_elem(file, "var", pd.DataFrame(index=[f"g{gene}" for gene in range(n_genes)]))
        write_elem(file, "obsm", {"X_pca" if layers == ("X",) else "X_merged": points})
        write_elem(file, "layers", {})
        for layer in layers:
            key = layer if layer == "X" else f"layers/{layer}"
            for start in range(0, n_cells, 10_000):
                own = (2 * states + treated)[start : start + 10_000, None]
                genes = np.sort(bags[own, rng.integers(200_000, size=(len(own), entries))]).ravel()
                bounds = np.arange(len(own) + 1) * entries
                block = sparse.csr_matrix((np.ones(len(genes), "f4"), genes, bounds), (len(own), n_genes))
                block.sum_duplicates()
                if start == 0:
                    write_elem(file, key, block)
                else:
                    sparse_dataset(file[key]).append(block)


def ours(path, only, state):
    from anndata import read_h5ad

    import cytotempo as ct

    adata = read_h5ad(path)
    options = {**COLUMNS, "only": only, "embedding": "pca" if only == "cells" else None}  # the components of Milo
    ct.tl.response(adata[:: max(adata.n_obs // 500, 1)].copy(), **options)  # loads the compiled loops
    with timed():
        found = ct.tl.response(adata, state=state, **options)
    if only == "cells":
        return float(found.cells["call"].str.contains("more|fewer").mean())
    return {name: found.genes[name].tolist() for name in ("state", "gene", "lfc")}


def pydeseq2(folder):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    counts = pd.read_csv(folder / "counts00.csv", index_col=0).T.astype(int)
    samples = pd.read_csv(folder / "samples.csv", index_col=0, dtype=str).loc[counts.index]
    with timed():
        data = DeseqDataSet(counts=counts, metadata=samples, design="~who + arm", quiet=True)
        data.deseq2()
        found = DeseqStats(data, ["arm", "treated", "control"], quiet=True)
        found.summary()
    return found.results_df["log2FoldChange"].to_dict()


def milo(path):
    import pertpy
    import scanpy as sc

    adata = sc.read_h5ad(path)
    adata.obs["sample"] = adata.obs["who"].astype(str) + adata.obs["arm"].astype(str)
    # At these sizes the exact search is quick, and scanpy's default would first spend long compiling.
    sc.pp.neighbors(adata[:200].copy(), 30, use_rep="X_pca", transformer="sklearn")
    tool = pertpy.tl.Milo()
    with timed():
        sc.pp.neighbors(adata, 30, use_rep="X_pca", transformer="sklearn")
        data = tool.load(adata)
        tool.make_nhoods(data["rna"])
        data = tool.count_nhoods(data, "sample")
        tool.da_nhoods(data, design="~arm", solver="pydeseq2")
    return float((data["milo"].var["SpatialFDR"] < 0.05).mean())


def _write_sums(path, genes, folder):
    """For each state, the summed counts of its tested genes. The state with most genes comes first."""
    from anndata import read_h5ad
    from scipy import sparse

    adata = read_h5ad(path)
    keys = adata.obs["who"].astype(str) + adata.obs["arm"].astype(str)
    folder.mkdir()
    adata.obs[["who", "arm"]].groupby(keys).first().to_csv(folder / "samples.csv")
    for number, state in enumerate(genes["state"].value_counts().index):
        members = pd.get_dummies(keys).mul(adata.obs["state"] == state, axis=0)
        members = members.loc[:, members.sum() >= 3]
        sums = (sparse.csr_matrix(members.T.to_numpy("f4")) @ adata.X).toarray()
        table = pd.DataFrame(sums.T, adata.var_names, members.columns).loc[genes["gene"][genes["state"] == state]]
        if members.columns.str.endswith("treated").sum() > 1:
            table.to_csv(folder / f"counts{number:02}.csv")


def _agreement(genes, theirs):
    first = genes[genes["state"] == genes["state"].value_counts().index[0]]
    return f"r of fold changes {first.set_index('gene')['lfc'].corr(theirs):.3f}"


def run(work, quick):
    from anndata import read_h5ad

    from cytotempo.access.response import positions

    kang = read_h5ad(DATA / "counts/kang_ifnb.h5ad")[:, : 1000 if quick else None].copy()
    arm = np.where(kang.obs["condition"] == "ctrl", "control", "treated")
    kang.obs = kang.obs.assign(who=kang.obs["donor"], arm=arm, state=kang.obs["cell_type"])
    kang.obsm["X_pca"] = positions(kang, None, 0)[1]
    kang.write_h5ad(work / "kang.h5ad")
    kang[kang.obs["state"] == "CD14 Mono"].copy().write_h5ad(work / "monocytes.h5ad")
    n_cells, n_genes = (2000, 500) if quick else (20_000, 10_000)
    write_study(work / "simulated.h5ad", n_cells, 20, 10, n_genes)
    sizes = {"kang": "Kang: 13 states, 8 paired donors", "simulated": f"{n_cells:,} cells, 10 states, 20 donors"}

    for name, size in (sizes | {"monocytes": "Kang's CD14 monocytes"}).items():
        own = measure(ours, work / f"{name}.h5ad", "genes", "state")
        genes = pd.DataFrame(own.value)
        _write_sums(work / f"{name}.h5ad", genes, work / name)
        if name == "monocytes":
            peer = measure(pydeseq2, work / name, peer=True)
            yield Row("Genes", size, own, "PyDESeq2", peer, _agreement(genes, pd.Series(peer.value)), 20)
        else:
            peer = measure_r("response.R", "voom", work / name)
            theirs = pd.read_csv(work / name / "result.csv", index_col=0)["logFC"]
            yield Row("Genes", size, own, "limma-voom", peer, _agreement(genes, theirs), 2)
    for name, size in sizes.items():
        own, peer = measure(ours, work / f"{name}.h5ad", "cells", None), measure(milo, work / f"{name}.h5ad", peer=True)
        said = f"numbers change in {own.value:.0%} of cells; Milo: {peer.value:.0%} of neighbourhoods"
        yield Row("Cells", size, own, "pertpy's Milo", peer, said, 5)

"""Pieces that a library offers too, beside that library at its best setting."""

import io

import numpy as np

from .bench_numerics import K, our_search, recall
from .harness import Row, measure, shared_neighbors, timed


def with_faiss_ivf(scores, n_lists, wanted_recall):
    """With the fewest lists visited that reach our recall. The search for that number is not timed."""
    import faiss

    def build():
        index = faiss.IndexIVFFlat(faiss.IndexFlatL2(scores.shape[1]), scores.shape[1], n_lists)
        index.cp.niter, index.cp.max_points_per_centroid = 6, 50  # as little training as ours has
        index.train(scores)
        index.add(scores)
        return index

    trial, truth = build(), faiss.knn(scores[:2000], scores, K + 1)[1][:, 1:]
    while shared_neighbors(truth, trial.search(scores[:2000], K + 1)[1][:, 1:]) < wanted_recall:
        trial.nprobe += 1
    with timed():
        index = build()
        index.nprobe = trial.nprobe
        return scores, index.search(scores, K + 1)[1][:, 1:]


def our_layout(graph, start):
    from cytotempo.numerics.layout import umap

    umap(graph[:50, :50], start[:50])
    with timed():
        return umap(graph, start)


def with_umap_learn(graph, start):
    """Its compiling counts, since it has no cache and every process pays for it."""
    with timed():
        from umap.umap_ import simplicial_set_embedding

        rng = np.random.RandomState(0)
        settings = (2, 1.0, 1.0, 1.0, 1.0, 5, 200, start[:, :2], rng, "euclidean", {}, False, {}, False)
        return simplicial_set_embedding(start, graph.tocoo(), *settings)[0]


def with_igraph(graph, start):
    import igraph
    from scipy import sparse

    with timed():
        edges = sparse.triu(graph, k=1, format="coo")
        network = igraph.Graph(graph.shape[0], np.column_stack([edges.row, edges.col]))
        first = 3 * start[:, :2] / start[:, :2].std(axis=0)
        return np.array(network.layout_umap(weights=edges.data.tolist(), seed=first.tolist(), epochs=200).coords)


def kept_neighbors(scores, places):
    from sklearn.neighbors import NearestNeighbors

    before, after = (NearestNeighbors(n_neighbors=15).fit(points).kneighbors()[1] for points in (scores, places))
    return shared_neighbors(before, after)


def our_metrics(truth, probabilities):
    from cytotempo.classification.metrics import score

    with timed():
        return [score(truth, probabilities.argmax(axis=1), probabilities) for _ in range(50)][0]["auc"]  # noqa: RUF015


def with_sklearn_metrics(truth, probabilities):
    from sklearn import config_context, metrics

    with timed(), config_context(assume_finite=True, skip_parameter_validation=True):
        for _ in range(50):
            predicted = probabilities.argmax(axis=1)
            metrics.balanced_accuracy_score(truth, predicted)
            metrics.precision_recall_fscore_support(truth, predicted, average="weighted")
            auc = metrics.roc_auc_score(truth, probabilities, multi_class="ovr")
    return auc


def ranking_figure(constrained):
    """Two panels that share 24 named rows, and a legend, saved as the report saves them."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    from cytotempo.pl._layout import dot, row_panels
    from cytotempo.pl.style import for_report

    names = [f"method {number} (spliced+unspliced)" for number in range(24)]

    def draw():
        if constrained:
            figure = Figure((9, 6), layout="constrained")
            axes = figure.subplots(1, 2)
            axes[0].set_yticks(range(len(names)), names)
            axes[1].yaxis.set_visible(False)
        else:
            figure, axes = row_panels(names, 2, legend=[dot("score", "C0")])
        for ax in axes:
            points = ax.plot(np.linspace(0, 1, len(names)), range(len(names)), "o")
            ax.set_xlabel("Score")
        if constrained:
            figure.legend(points, ["score"], loc="outside lower center")
        figure.savefig(io.StringIO(), format="svg")

    with mpl.rc_context({"svg.fonttype": "none"}), for_report([]):
        draw()
        with timed():
            for _ in range(10):
                draw()


def our_clusters(graph):
    with timed():
        from cytotempo.numerics.clusters import leiden

        return leiden(graph).max() + 1


def with_scanpy_clusters(graph):
    import anndata

    with timed():
        import scanpy as sc

        adata = anndata.AnnData(shape=(graph.shape[0], 0))
        sc.tl.leiden(adata, adjacency=graph, flavor="igraph", n_iterations=2)
        return adata.obs["leiden"].nunique()


def our_machines(similarity, truth):
    with timed():
        from cytotempo.classification.margins import fit_machine

        for _ in range(100):
            machine = fit_machine(similarity, truth, np.ones(len(truth)), 20_000)
            decisions = machine.decide(similarity[:, machine.support], 2)[:, 1]
    return decisions


def with_sklearn_machines(similarity, truth):
    with timed():
        from sklearn import config_context, svm

        with config_context(assume_finite=True, skip_parameter_validation=True):
            for _ in range(100):
                decisions = svm.SVC(kernel="precomputed").fit(similarity, truth).decision_function(similarity)
    return decisions


def streams_figure(ours):
    from matplotlib.figure import Figure

    from cytotempo.pl._streams import draw_streams, streamlines

    grid, axes = np.arange(70), Figure().add_subplot()
    flow = np.exp(1j * (np.sin(grid / 10) + grid[:, None] / 30))
    with timed():
        if ours:
            draw_streams(axes, streamlines(flow, np.ones(flow.shape, bool)), np.ones(flow.shape))
        else:
            axes.streamplot(grid, grid, flow.real, flow.imag, density=2.5, minlength=0.04)
        axes.figure.savefig(io.StringIO(), format="svg")


def run(work, quick):
    import cytotempo as ct
    from cytotempo.access.views import view
    from cytotempo.numerics.graph import neighbor_graph
    from cytotempo.numerics.pca import pca

    adata = ct.datasets.simulate(n_cells=25_000 if quick else 100_000, n_genes=500, donor_effect=0.1, seed=7)
    scores = pca(view(adata, "spliced").values, 50).scores
    mine, size = measure(our_search, scores), f"{len(scores):,} x 50"
    lists = [int(factor * np.sqrt(len(scores))) for factor in (1.5, 4)]
    tried = [measure(with_faiss_ivf, scores, n_lists, recall(mine), peer=True) for n_lists in lists]
    theirs = min(tried, key=lambda one: one.seconds)
    yield Row("Neighbours", size, mine, "faiss IVF", theirs, f"recall {recall(mine):.3f}; peer {recall(theirs):.3f}", 2)

    scores = scores[: 1000 if quick else 5000]
    graph, size = neighbor_graph(scores, 15)[0], f"{len(scores):,} cells"
    mine = measure(our_layout, graph, scores)
    for name, peer in (("umap-learn", with_umap_learn), ("igraph", with_igraph)):
        theirs = measure(peer, graph, scores, peer=True)
        kept = [kept_neighbors(scores, one.value) for one in (mine, theirs)]
        yield Row("Layout", size, mine, name, theirs, "neighbours kept {:.3f}; peer {:.3f}".format(*kept), 2)

    mine, theirs = measure(our_clusters, graph), measure(with_scanpy_clusters, graph)
    yield Row("Leiden, with imports", size, mine, "scanpy", theirs, f"{mine.value} clusters; peer {theirs.value}", 2)

    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=2000), rng.dirichlet(np.ones(5), 2000)
    mine, theirs = measure(our_metrics, *labels), measure(with_sklearn_metrics, *labels)
    agreement = f"AUC differs by {abs(mine.value - theirs.value):.0e}"
    yield Row("Scores of 50 splits", "2,000 cells", mine, "scikit-learn", theirs, agreement, 2)

    points = rng.normal(size=(300, 20)) / np.sqrt(20)
    problem = np.exp(-((points[:, None] - points) ** 2).sum(axis=2)), (points[:, :2].sum(axis=1) > 0).astype(int)
    measure(our_machines, *problem)  # compiles
    mine, theirs = measure(our_machines, *problem), measure(with_sklearn_machines, *problem)
    agreement = f"decisions differ by {np.abs(mine.value - theirs.value).max():.0e}"
    yield Row("100 SVMs, with imports", "300 cells", mine, "scikit-learn", theirs, agreement, 2)

    yield Row(
        "Streamlines", "70 x 70", measure(streams_figure, True), "matplotlib", measure(streams_figure, False), "", 2
    )

    mine, theirs = measure(ranking_figure, False), measure(ranking_figure, True)
    yield Row("10 figures", "24 rows", mine, "constrained layout", theirs, "", 2)

"""Label propagation and the nested SVM, beside scikit-learn's."""

import numpy as np
from scipy import sparse

from .harness import Row, measure, timed

N_CLASSES, N_DONORS = 4, 8


def study(n_cells, width):
    """Overlapping classes, from donors that differ a little."""
    rng = np.random.default_rng(0)
    codes, donors = rng.integers(N_CLASSES, size=n_cells), rng.integers(N_DONORS, size=n_cells)
    points = rng.standard_normal((n_cells, width), np.float32)
    points += (2 * np.eye(N_CLASSES, width)[codes] + rng.normal(0, 0.2, (N_DONORS, width))[donors]).astype(np.float32)
    return points, codes, donors


def write_graph(n_cells, path):
    from cytotempo.numerics.graph import neighbor_graph

    sparse.save_npz(path, neighbor_graph(study(n_cells, 8)[0])[0], compressed=False)


def our_propagation(path, by_donor):
    from cytotempo.classification.propagation import propagate
    from cytotempo.core.parallel import runtime

    graph = sparse.load_npz(path)
    points, codes, donors = study(graph.shape[0], 8)
    codes[donors < (1 if by_donor else N_DONORS // 2)] = -1
    propagate(graph[:99][:, :99], codes[:99], N_CLASSES, embedding=points[:99])
    with runtime(), timed():
        found = propagate(graph, codes, N_CLASSES, embedding=points if by_donor else None)
    return found.probabilities


def their_propagation(path):
    from sklearn.semi_supervised import LabelPropagation

    graph = sparse.load_npz(path).astype(np.float64)
    _, codes, donors = study(graph.shape[0], 8)
    codes[donors < N_DONORS // 2] = -1
    with timed():
        walk = sparse.diags(1 / np.asarray(graph.sum(axis=1)).ravel()) @ graph
        model = LabelPropagation(max_iter=10_000)
        model._build_graph = lambda: walk  # its own graph has other weights
        model.fit(np.zeros((len(codes), 1)), codes)
    return model.label_distributions_


def our_svm(n_cells):
    from cytotempo.classification.svm import SETTINGS, nested_svm
    from cytotempo.core.parallel import runtime
    from cytotempo.design.folds import inner_folds

    points, codes, _ = study(n_cells, 50)
    train, test = np.split(np.arange(n_cells), [9 * n_cells // 10])
    nested_svm(points, codes, train[:100], test, N_CLASSES)  # compiles
    with runtime(), timed():
        found = nested_svm(points, codes, train, test, N_CLASSES, settings=SETTINGS["paper"])
    return found.predicted, list(inner_folds(codes[train], None, train, 0))


def their_svm(n_cells, folds):
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    points, codes, _ = study(n_cells, 50)
    train, test = np.split(np.arange(n_cells), [9 * n_cells // 10])
    costs = [0.1, 1, 10, 100]
    grid = [{"C": costs, "gamma": [1, 0.1, 0.01, 0.001]}, {"C": costs, "kernel": ["linear"]}]
    with timed():
        search = GridSearchCV(SVC(max_iter=10_000, break_ties=True), grid, scoring="balanced_accuracy", cv=folds)
        search.fit(points[train], codes[train])
        calibrated = CalibratedClassifierCV(search.best_estimator_, cv=folds, ensemble=False)
        calibrated.fit(points[train], codes[train]).predict_proba(points[test])
        return search.predict(points[test])


def run(work, quick):
    for n_cells in (5000,) if quick else (100_000, 1_000_000):
        write_graph(n_cells, path := work / "graph.npz")
        ours, theirs = measure(our_propagation, path, False), measure(their_propagation, path)
        same = np.mean(ours.value.argmax(axis=1) == theirs.value.argmax(axis=1))
        size = f"{n_cells:,} cells"
        yield Row("Label propagation, half hidden", size, ours, "scikit-learn", theirs, f"{same:.1%} same labels", 2)
        yield Row("Label propagation, one donor hidden and bridged", size, measure(our_propagation, path, True))

    n_cells = 400 if quick else 3000
    ours = measure(our_svm, n_cells)
    theirs = measure(their_svm, n_cells, ours.value[1])
    agreement = f"{np.mean(ours.value[0] == theirs.value):.1%} same labels"
    yield Row("Nested SVM, one fold, the paper's grid", f"{n_cells:,} x 50", ours, "GridSearchCV", theirs, agreement, 2)

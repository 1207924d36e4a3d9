"""What an integration method takes, declares and returns."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ..core.parameters import Parameter
from ..numerics.blocks import Matrix
from ..numerics.graph import neighbor_graph
from ..numerics.moments import Gram, centred_gram
from ..numerics.pca import PCA, pca

Value = TypeVar("Value")

N_COMPONENTS = Parameter("n_components", int, 50, "Number of dimensions of the embedding.", minimum=1)
N_NEIGHBORS = Parameter(
    "n_neighbors", int, 10, "Neighbours of each cell in the final graph, counting the cell itself.", minimum=2
)


@dataclass(frozen=True)
class View:
    """One description of the cells: cells x features, finite, and ready to use."""

    name: str
    values: Matrix
    counts: Matrix | None = None  # the raw counts behind `values`, for views that have them
    size_factors: np.ndarray | None = None
    batches: np.ndarray | None = None  # numbered from 0, where `values` were corrected for them


@dataclass
class Inputs:
    """The views of one set of cells, and the work that methods and settings share on them."""

    views: tuple[View, ...]
    seed: int = 0
    has_velocity: bool = False  # the views are moments and velocity, in that order
    expression_graph: sparse.csr_matrix | None = None  # given with velocity
    velocity_genes: np.ndarray | None = None  # mask over the features, given with velocity
    genes: np.ndarray | None = None  # which of the data's genes the features are, where some were left out
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _locks: dict[Hashable, threading.Lock] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_cells(self) -> int:
        return self.views[0].values.shape[0]

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute a value once, however many threads ask. The key must name all that the value depends on."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._shared:
                self._shared[key] = compute()
            return self._shared[key]

    def forget(self) -> None:
        """Free the shared work."""
        self._shared = {}

    def pca(self, view: int, n_components: int) -> PCA:
        compute = partial(pca, self.views[view].values, n_components, self.seed, gram=partial(self.gram, view))
        return self.shared(("pca", view, n_components), compute)

    def gram(self, view: int) -> Gram:
        return self.shared(("gram", view), partial(centred_gram, self.views[view].values))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_locks": {}}


@dataclass
class Integration:
    """A merged graph, the embedding that it came from if there is one, and whatever else users interpret."""

    connectivities: sparse.csr_matrix  # symmetric
    distances: sparse.csr_matrix  # each cell's nearest other cells
    embedding: np.ndarray | None = None
    per_cell: dict[str, np.ndarray] = field(default_factory=dict)  # stored in obsm
    per_pair: dict[str, sparse.csr_matrix] = field(default_factory=dict)  # stored in obsp
    per_feature: dict[str, tuple[np.ndarray, ...]] = field(default_factory=dict)  # one array a view, a row a feature
    details: dict[str, Any] = field(default_factory=dict)  # stored in uns

    @classmethod
    def from_embedding(cls, embedding: np.ndarray, n_neighbors: int, seed: int, **extras: Any) -> "Integration":
        embedding = np.ascontiguousarray(embedding, dtype=np.float32)
        return cls(*neighbor_graph(embedding, n_neighbors, seed), embedding, **extras)


@dataclass(frozen=True)
class Method:
    """An integration method. A module in ``methods/`` that defines ``METHOD`` is found without further wiring."""

    name: str
    summary: str
    run: Callable[..., Integration]  # run(inputs, **parameters)
    parameters: tuple[Parameter, ...]
    order: int = 100  # place in lists and tables
    n_views: int = 2
    same_features: bool = False  # the views must describe the same genes
    needs_velocity: bool = False
    has_embedding: bool = True
    max_cells: int | None = None  # beyond this the method is refused, and a sketch offered
    # Peak bytes besides the views, from the number of cells and the views' total width. Each method's is a round figure
    # that covers its peak in benchmarks/bench_sweeps.py.
    memory: Callable[[int, int], float] = lambda n_cells, width: 1500 * n_cells

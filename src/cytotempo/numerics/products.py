"""A sparse matrix times a dense one. SciPy's product does not use the processor's wide instructions."""

import numpy as np
from scipy import sparse

from .kernels import kernel

_STRIP = 256  # columns of the dense matrix that stay in the cache


def sparse_times(rows: sparse.csr_matrix, dense: np.ndarray) -> np.ndarray:
    """``rows @ dense`` in float32."""
    arrays = np.ascontiguousarray(rows.data, np.float32), rows.indices.astype(np.uint32), rows.indptr.astype(np.uint64)
    product = np.empty((rows.shape[0], dense.shape[1]), np.float32)
    for start in range(0, dense.shape[1], _STRIP):
        width = min(_STRIP, dense.shape[1] - start)
        strip = np.zeros((len(dense), -(-width // 32) * 32), np.float32)  # whole vectors leave no slow remainder
        strip[:, :width] = dense[:, start : start + width]
        product[:, start : start + width] = _times(*arrays, strip)[:, :width]
    return product


@kernel(fastmath={"contract"})
def _times(values: np.ndarray, columns: np.ndarray, bounds: np.ndarray, dense: np.ndarray) -> np.ndarray:
    product = np.zeros((len(bounds) - 1, dense.shape[1]), np.float32)
    for row in range(len(product)):
        total = product[row]
        x, at = values[bounds[row] : bounds[row + 1]], columns[bounds[row] : bounds[row + 1]]
        for i in range(0, len(x) - 3, 4):  # four entries for each load and store of the total
            a, b, c, d = dense[at[i]], dense[at[i + 1]], dense[at[i + 2]], dense[at[i + 3]]
            xa, xb, xc, xd = x[i], x[i + 1], x[i + 2], x[i + 3]
            for j in range(len(total)):
                total[j] += xa * a[j] + xb * b[j] + xc * c[j] + xd * d[j]
        for i in range(len(x) - len(x) % 4, len(x)):
            a, xa = dense[at[i]], x[i]
            for j in range(len(total)):
                total[j] += xa * a[j]
    return product

import numpy as np
import pytest

from cytotempo.numerics.smallest import Smallest

DRAWS = {
    "distinct": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(-1, 3, shape),
    "all equal": lambda rng, shape: np.zeros(shape),
    "falling": lambda rng, shape: -np.sort(rng.random(shape)),
    "of every size": lambda rng, shape: -(10.0 ** rng.uniform(-44, 30, shape)),
}


@pytest.mark.parametrize("k", [1, 7, 150, 900])
@pytest.mark.parametrize("kind", DRAWS)
def test_tiles_give_what_a_stable_sort_of_whole_rows_gives(kind, k):
    matrix = DRAWS[kind](np.random.default_rng(0), (20, 900)).astype(np.float32)
    best = Smallest(len(matrix), k)
    for start, stop in [(0, 3), (3, 400), (400, 464), (464, 900)]:
        for rows in (np.arange(0, 20, 2), np.arange(1, 20, 2)):
            best.offer(matrix[rows, start:stop], rows, start)
    items, values = best.result()
    np.testing.assert_array_equal(items, np.sort(np.argsort(matrix, axis=1, kind="stable")[:, :k]))
    np.testing.assert_array_equal(values, np.take_along_axis(matrix, items, axis=1))


def test_values_that_overflowed_are_the_smallest():
    best = Smallest(1, 3)
    best.offer(np.array([[*range(9, 0, -1), -np.inf]], np.float32), np.arange(1), 0)
    assert best.result()[0].tolist() == [[7, 8, 9]]

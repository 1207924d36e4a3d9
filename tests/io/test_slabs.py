import h5py
import numpy as np
import pytest

from cytotempo.io import _slabs

COUNTS = np.random.default_rng(0).poisson(0.3, (150, 333))
GZIP = {"compression": "gzip", "chunks": (64, 32)}


def read(path):
    with h5py.File(path) as file, _slabs.column_slabs(file["counts"]) as (slab, starts):
        return np.hstack([slab(start) for start in starts])


@pytest.mark.parametrize("dtype", ["u2", ">i4", "f4"])
@pytest.mark.parametrize("storage", [{}, GZIP, GZIP | {"shuffle": True}, GZIP | {"compression": "lzf"}])
@pytest.mark.parametrize("n_written", [333, 100])
def test_every_way_of_storing_reads_alike(tmp_path, monkeypatch, dtype, storage, n_written):
    monkeypatch.setattr(_slabs, "_SLAB_ENTRIES", 15_000)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("counts", COUNTS.shape, dtype, **storage)[:, :n_written] = COUNTS[:, :n_written]
    np.testing.assert_array_equal(read(tmp_path / "a.h5"), COUNTS * (np.arange(333) < n_written))


def test_a_damaged_chunk_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("counts", data=COUNTS, **GZIP).id.write_direct_chunk((64, 32), b"not what gzip writes")
    with pytest.raises(ValueError, match="cannot be unpacked"):
        read(tmp_path / "a.h5")


@pytest.mark.parametrize("room", [(150, None), (None, 333), (None, None)])
def test_the_newer_layout_with_room_to_grow_is_read(tmp_path, room):
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        file.create_dataset("counts", data=COUNTS, maxshape=room, **GZIP)
    np.testing.assert_array_equal(read(tmp_path / "a.h5"), COUNTS)

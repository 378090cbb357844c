"""Other libraries' arrays stay lazy, and a tensor becomes a Dask array."""

import dask.array
import numpy as np
import pytest
import zarr

import lazytensor as lt

DATA = np.random.default_rng(0).random((400, 300))


@pytest.fixture(params=["memmap", "memmap view", "h5py", "zarr", "zarr in memory", "dask"])
def foreign(request, tmp_path):
    if request.param == "h5py":
        with pytest.importorskip("h5py").File(tmp_path / "x.h5", "w") as file:
            yield file.create_dataset("x", data=DATA.astype(">f8"), chunks=(64, 100))
    elif request.param.startswith("zarr"):
        store = tmp_path / "x.zarr" if request.param == "zarr" else {}
        yield zarr.create_array(store, data=DATA, chunks=(64, 100))
    elif request.param == "dask":
        yield dask.array.from_array(DATA, (64, 100))
    elif request.param == "memmap":
        np.save(tmp_path / "x.npy", DATA)
        yield np.load(tmp_path / "x.npy", "r")
    else:
        np.save(tmp_path / "x.npy", np.ascontiguousarray(DATA[::-1].T))
        yield np.load(tmp_path / "x.npy", "r+").T[::-1]


def test_a_foreign_array_is_read_in_parts(foreign, settings):
    settings.memory_limit = "2MiB"
    x = lt.asarray(foreign)
    assert x.read_value((399, 7)) == DATA[399, 7]
    np.testing.assert_array_equal(x[::-3, [5, 200, 1]].numpy(), DATA[::-3, [5, 200, 1]])
    settings.memory_limit = "512KiB"
    np.testing.assert_allclose((x - x.mean(0)).numpy(), DATA - DATA.mean(0), atol=1e-14)


def test_only_the_chunks_that_are_needed_are_computed():
    computed = []

    def block(block_id):
        computed.append(block_id)
        return np.full((1000, 1000), float(block_id[0]))

    chunks = ((1000,) * 30,) * 2
    x = lt.asarray(dask.array.map_blocks(block, chunks=chunks, meta=np.empty((0, 0))))
    assert not computed
    assert (x[7500:7800, 200:500] + 1).sum().item() == 8 * 300 * 300
    assert computed == [(7, 0)]


def test_a_copy_on_write_map_keeps_its_changes(tmp_path):
    np.save(tmp_path / "x.npy", DATA)
    mapped = np.load(tmp_path / "x.npy", "c")
    mapped[...] = 1
    assert lt.asarray(mapped).sum().item() == mapped.sum() == DATA.size


@pytest.mark.parametrize("kind", ["memmap", "h5py", "zarr", "dask"])
def test_an_operand_or_assigned_value_is_read_at_once(kind, tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "x.h5", "w") as file:
        data = {
            "h5py": lambda: file.create_dataset("x", (4,), float),
            "zarr": lambda: zarr.create_array(tmp_path / "x.zarr", shape=(4,), dtype=float),
        }.get(kind, lambda: np.memmap(tmp_path / "x", float, "w+", shape=(4,)))()
        data[:] = 2
        given = dask.array.from_array(data, 2) if kind == "dask" else data
        assigned = lt.zeros(4)
        assigned[:] = given
        results = [assigned, lt.ones(4) * given, lt.concatenate([given, assigned])[:4]]
        results += [lt.asarray(given)] * (kind == "memmap")
        data[:] = 0
    assert all(result.tolist() == [2] * 4 for result in results)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_map_too_large_to_copy_is_watched(mode, tmp_path, settings):
    settings.memory_limit = "2MiB"
    np.save(tmp_path / "x.npy", DATA)
    x = lt.asarray(np.load(tmp_path / "x.npy", mode))
    assert x.read_value(1) == DATA[0, 1]
    np.load(tmp_path / "x.npy", "r+")[0] = 0
    with pytest.raises(OSError, match=r"x\.npy has been overwritten"):
        x.read_value(1)


def test_a_closed_hdf5_file_is_named(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "x.h5", "w") as file:
        x = lt.asarray(file.create_dataset("field", data=DATA))
    with pytest.raises(OSError, match="/field was closed"):
        x.numpy()


def test_unknown_extents_are_refused():
    x = dask.array.arange(5)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        lt.asarray(x[x > 2])


@pytest.mark.parametrize(
    "program",
    [
        lambda x: (x - x.mean(0)) / x.std(0),
        lambda x: x.argmax(0),
        lambda x: x.sum(),
        lambda x: x[:0],
        lambda x: x[:, :9].T @ x[:, 9:20],
    ],
)
def test_to_dask(program, settings):
    settings.memory_limit = "128KiB"
    array = program(lt.asarray(DATA)).to_dask()
    assert isinstance(array, dask.array.Array)
    np.testing.assert_allclose(array.compute(), program(DATA), atol=1e-12, strict=True)


def test_to_dask_takes_chunks_and_comes_back():
    array = (lt.asarray(DATA) * 2).to_dask(chunks=(100, -1))
    assert array.chunksize == (100, 300)
    np.testing.assert_array_equal((lt.asarray(array) + 1).numpy(), DATA * 2 + 1)


def test_a_terabyte_becomes_a_dask_array_of_which_a_corner_is_computed():
    x = lt.random.default_rng(1).random((500_000, 250_000))
    np.testing.assert_array_equal(x.to_dask()[-2:, -3:].compute(), x[-2:, -3:].numpy())

"""`load` reads only what is needed, and says what is wrong with a file."""

import io
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr

import lazytensor as lt
from tests.faults.processes import run

DATA = np.arange(60 * 70 * 80).reshape(60, 70, 80)
KEYS = [
    ...,
    (3, 4, 5),
    (slice(5, 50, 7), slice(None, None, -1), slice(3, 9)),
    (slice(None), 2),
    (..., 7),
    ([50, 2, 3, 2], slice(1, 60)),
    ([1, 59, 30], [69, 0, 5], [4, 4, 79]),
    slice(0),
]


@pytest.fixture
def large(settings):
    """Makes `DATA` too large to be read at once."""
    settings.memory_limit = "8MiB"


@pytest.mark.parametrize("mode", [None, "r"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8", ">c8", ">i2", "u1", "?"])
def test_npy_in_any_order_and_byte_order(mode, order, dtype, tmp_path):
    array = DATA.astype(dtype, order)
    np.save(tmp_path / "x.npy", array)
    x = lt.load(tmp_path / "x.npy", mode)
    assert x.flags.f_contiguous == (order == "F")
    assert x.dtype == np.dtype(dtype).newbyteorder("=")
    assert x.read_value((59, 1, 2)) == array[59, 1, 2]
    for key in KEYS:
        np.testing.assert_array_equal(x[key].numpy(), array[key])


@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {}, {"shards": (64, 32, 100)}])
def test_zarr(layout, tmp_path, large):
    zarr.create_array(tmp_path / "x.zarr", data=DATA, chunks=(32, 32, 50), **layout)
    x = lt.load(tmp_path / "x.zarr")
    for key in KEYS:
        np.testing.assert_array_equal(x[key].numpy(), DATA[key])


def test_a_terabyte_file_opens_and_gives_elements(tmp_path):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (500_000, 500_000))[-1, 3] = 7
    x = lt.load(tmp_path / "x.npy") + 1
    assert x.read_value((-1, 3)) == 8
    assert x[-2:, :5].numpy().tolist() == [[1] * 5, [1, 1, 1, 8, 1]]
    assert x[::1000, 3].sum().item() == 500


def test_a_write_to_the_tensor_leaves_the_file_alone(tmp_path):
    np.save(tmp_path / "x.npy", DATA)
    x = lt.load(tmp_path / "x.npy")
    x[0] = -1
    assert x.numpy()[0].max() == -1
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), DATA)


def test_mmap_modes_are_numpys(tmp_path):
    np.save(path := tmp_path / "x.npy", np.zeros(4))
    mapped = lt.load(path, mmap_mode="r+")
    mapped[1] = 5
    mapped.flush()
    private, fixed = lt.load(path, mmap_mode="c"), lt.load(path, mmap_mode="r")
    private[2] = 7
    assert type(mapped) is np.memmap and private.tolist() == [0, 5, 7, 0]
    with pytest.raises(ValueError, match="read-only"):
        fixed[0] = 1
    assert fixed.tolist() == np.load(path).tolist() == [0, 5, 0, 0]
    with pytest.raises(ValueError, match="mode"):
        lt.load(path, mmap_mode="x")


OTHERS = [
    np.array(["text", "é"]),
    np.array(["2020-02-29"], "M8[D]"),
    np.array([(1, 2.5)], [("count", "i2"), ("größe→", "f4")]),
    np.array([{"a": 1}, None]),
]


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("array", OTHERS, ids=["text", "dates", "records", "objects"])
def test_what_no_tensor_holds_round_trips_as_numpys_array(array, tmp_path):
    lt.save(tmp_path / "x", array)
    lt.savez(tmp_path / "x", other=array, numbers=lt.arange(3) * 2)
    with lt.load(tmp_path / "x.npz", allow_pickle=True) as archive:
        assert archive.f.numbers.read_value(2) == 4
        for found in (archive["other"], lt.load(tmp_path / "x.npy", allow_pickle=True)):
            assert type(found) is np.ndarray and found.dtype == array.dtype
            assert found.tolist() == array.tolist()


def test_a_dict_is_pickled_unless_that_is_refused(tmp_path):
    lt.save(tmp_path / "x", {"rate": 0.5})
    with pytest.raises(ValueError, match="allow_pickle"):
        lt.save(tmp_path / "x", {"rate": 1}, allow_pickle=False)
    assert lt.load(tmp_path / "x.npy", allow_pickle=True).item() == {"rate": 0.5}


def test_text_files_round_trip(tmp_path):
    lt.savetxt(tmp_path / "x.csv", lt.asarray(DATA[0]) / 7, delimiter=",", header="a,b")
    np.testing.assert_array_equal(lt.loadtxt(tmp_path / "x.csv", delimiter=","), DATA[0] / 7)


def test_npz_is_read_a_member_at_a_time(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", a=DATA, objects=np.array([{}]))
    with lt.load(tmp_path / "x.npz") as archive:
        assert list(archive) == ["a", "objects"] and "objects" in archive
        member = archive["a"]
        with pytest.raises(ValueError, match=r"'objects' from .*x\.npz.*Object arrays"):
            archive["objects"]
        with pytest.raises(KeyError, match="no member 'b'"):
            archive["b"]
    np.testing.assert_array_equal(member.numpy(), DATA)
    with pytest.raises(ValueError, match="closed"):
        archive["a"]


def test_an_open_file_round_trips():
    file = io.BytesIO()
    lt.save(file, lt.arange(5) * 2)
    lt.save(file, ["a", "b"])
    file.seek(0)
    assert [lt.load(file).tolist() for _ in range(2)] == [[0, 2, 4, 6, 8], ["a", "b"]]
    with pytest.raises(EOFError):
        lt.load(file)


def cut_short(path, save, size):
    with open(path, "wb") as file:
        save(file, DATA)
    os.truncate(path, size)


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda path: None, FileNotFoundError, "No such file"),
        (lambda path: path.touch(), EOFError, "No data"),
        (lambda path: cut_short(path, np.save, 5000), ValueError, "truncated"),
        (lambda path: cut_short(path, np.save, 40), ValueError, "header"),
        (lambda path: cut_short(path, np.savez, 5000), zipfile.BadZipFile, "not a zip file"),
        (lambda path: np.save(path, np.array([{}])), ValueError, "allow_pickle"),
        (lambda path: path.write_bytes(pickle.dumps(DATA)), ValueError, "allow_pickle"),
        (lambda path: path.mkdir(), ValueError, "no Zarr array"),
        (lambda path: zarr.create_group(path).create_array("u", data=DATA), ValueError, "'u'"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(make, error, cause, tmp_path):
    make(tmp_path / "bad.npy")
    with pytest.raises(error, match=cause) as raised:
        lt.load(tmp_path / "bad.npy")
    assert "bad.npy" in str(raised.value)


def fill_chunk(path, value):
    zarr.open_array(path, mode="r+")[...] = value


SPARING = [
    ("x.npy", os.remove),
    ("x.npy", lambda path: lt.save(path, -DATA)),
    ("x.npy", lambda path: path.rename(path.with_name("y"))),
    ("x.zarr", lambda path: lt.save(path, -DATA)),
    ("x.zarr", lambda path: path.rename(path.with_name("y"))),
]
DESTROYING = [
    ("x.npy", lambda path: np.save(path, -DATA)),
    ("x.npy", lambda path: os.truncate(path, 200)),
    ("x.zarr", lambda path: zarr.create_array(path, data=-DATA, overwrite=True)),
    ("x.zarr", lambda path: fill_chunk(path, 1)),
    ("x.zarr", lambda path: fill_chunk(path, 0)),
    ("x.zarr", shutil.rmtree),
]


@pytest.mark.parametrize(("name", "change"), SPARING + DESTROYING)
def test_a_small_array_outlives_anything_that_befalls_its_file(name, change, tmp_path):
    lt.save(tmp_path / name, DATA)
    x = lt.load(tmp_path / name)
    change(tmp_path / name)
    np.testing.assert_array_equal(x.numpy(), DATA)


@pytest.mark.parametrize(("name", "change"), SPARING)
def test_a_large_array_outlives_its_name(name, change, tmp_path, large):
    lt.save(tmp_path / name, DATA)
    x = lt.load(tmp_path / name)
    change(tmp_path / name)
    assert x.read_value(-1) == DATA.max() and x.sum().item() == DATA.sum()


@pytest.mark.parametrize(("name", "change"), DESTROYING)
def test_a_large_array_whose_bytes_are_gone_is_an_error_not_a_mix(name, change, tmp_path, large):
    lt.save(tmp_path / name, DATA)
    x = lt.load(tmp_path / name)
    change(tmp_path / name)
    for read in (x.numpy, x.sum().item, lambda: x.read_value(-1)):
        with pytest.raises(OSError, match=f"{name} has been .* since it was loaded"):
            read()


def test_absent_chunks_hold_the_fill_value(tmp_path, large):
    sparse = zarr.create_array(tmp_path / "x", shape=DATA.shape, dtype="i8", chunks=(9, 35, 40))
    sparse[0, 0, 0] = 3
    assert lt.load(tmp_path / "x").sum().item() == 3


def test_more_files_than_descriptors_stream_and_are_closed(tmp_path):
    script = """
        import os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        os.chdir(os.environ["FOLDER"])
        before = len(os.listdir("/dev/fd"))
        for k in range(200):
            np.lib.format.open_memmap(f"{k}.npy", "w+", "i1", (10**8,))[7] = 1
        loaded = [lt.load(f"{k}.npy") for k in range(200)]
        print(sum(int(x.read_value(7)) for x in loaded))
        del loaded
        print(len(os.listdir("/dev/fd")) - before)
    """
    assert run(script, FOLDER=tmp_path).split() == ["200", "0"]


def test_many_small_files_take_a_bounded_share_of_memory(tmp_path, settings):
    settings.memory_limit = "32MiB"
    np.save(tmp_path / "x.npy", DATA)
    loaded = [lt.load(tmp_path / "x.npy") for _ in range(40)]
    assert sum(isinstance(x.op, lt.ops.Stored) for x in loaded) * DATA.nbytes <= 8 << 20
    assert sum(x.read_value(5) for x in loaded) == 200


@pytest.mark.parametrize("name", ["x.npy", "x.zarr"])
def test_a_relative_path_survives_a_change_of_folder(name, tmp_path, monkeypatch, large):
    monkeypatch.chdir(tmp_path)
    lt.save(name, DATA)
    x = lt.load(name)
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(x.numpy(), DATA)


@pytest.mark.parametrize("role", ["filters", "compressors"])
def test_pickled_zarr_chunks_are_never_loaded(role, tmp_path):
    codecs = {role: [numcodecs.Pickle()]}
    zarr.create_array(tmp_path / "x.zarr", shape=(3,), dtype="f8", zarr_format=2, **codecs)
    with pytest.raises(ValueError, match=r"x\.zarr.*pickle"):
        lt.load(tmp_path / "x.zarr")


@pytest.mark.parametrize("mode", [None, "r"])
def test_a_truncated_zarr_chunk_names_its_array(mode, tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=np.arange(1000.0), chunks=(500,))
    os.truncate(tmp_path / "x.zarr" / "c" / "1", 20)
    with pytest.raises(OSError, match=r"x\.zarr is damaged"):
        lt.load(tmp_path / "x.zarr", mode).numpy()


@pytest.mark.parametrize("name", ["field.npy", "field.zarr"])
@pytest.mark.parametrize("mode", [None, "r"])
def test_files_saved_by_the_first_release_load(name, mode):
    loaded = lt.load(Path(__file__).parent / "saved_by_0_1" / name, mmap_mode=mode)
    expected = np.arange(12, dtype=np.float32).reshape(3, 4).T / 4
    np.testing.assert_array_equal(loaded.numpy(), expected, strict=True)

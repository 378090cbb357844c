"""`load` reads only what is needed, and says what is wrong with a file."""

import io
import os
import pickle

import numcodecs
import numpy as np
import pytest
import zarr

import lazytensor as lt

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


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8", ">c8", ">i2", "u1", "?"])
def test_npy_in_any_order_and_byte_order(order, dtype, tmp_path):
    array = DATA.astype(dtype, order)
    np.save(tmp_path / "x.npy", array)
    x = lt.load(tmp_path / "x.npy")
    assert x.dtype == np.dtype(dtype).newbyteorder("=")
    assert x.read_value((59, 1, 2)) == array[59, 1, 2]
    for key in KEYS:
        np.testing.assert_array_equal(x[key].numpy(), array[key])


@pytest.mark.parametrize("version", [2, 3])
def test_zarr(version, tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=DATA, chunks=(32, 32, 50), zarr_format=version)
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
    with pytest.raises(ValueError, match="never writes"):
        lt.load(tmp_path / "x.npy", mmap_mode="r+")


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
    file.seek(0)
    assert lt.load(file).numpy().tolist() == [0, 2, 4, 6, 8]


def cut_short(path, save, size):
    with open(path, "wb") as file:
        save(file, DATA)
    os.truncate(path, size)


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda path: None, FileNotFoundError, "No such file"),
        (lambda path: path.touch(), ValueError, "empty"),
        (lambda path: cut_short(path, np.save, 5000), ValueError, "truncated"),
        (lambda path: cut_short(path, np.save, 40), ValueError, "header"),
        (lambda path: cut_short(path, np.savez, 5000), ValueError, "not a zip file"),
        (lambda path: np.save(path, np.array([{}])), ValueError, "pickled"),
        (lambda path: path.write_bytes(pickle.dumps(DATA)), ValueError, "unknown format"),
        (lambda path: np.save(path, np.array(["text"])), TypeError, "not supported"),
        (lambda path: path.mkdir(), ValueError, "no Zarr array"),
        (lambda path: zarr.create_group(path).create_array("u", data=DATA), ValueError, "'u'"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(make, error, cause, tmp_path):
    make(tmp_path / "bad.npy")
    with pytest.raises(error, match=cause) as raised:
        lt.load(tmp_path / "bad.npy", allow_pickle=True)
    assert "bad.npy" in str(raised.value)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("x.npy", lambda path: np.save(path, -DATA)),
        ("x.npy", lambda path: lt.save(path, -DATA)),
        ("x.npy", lambda path: os.truncate(path, 200)),
        ("x.npy", os.remove),
        ("x.zarr", lambda path: lt.save(path, -DATA)),
        ("x.zarr", lambda path: zarr.create_array(path, data=-DATA, overwrite=True)),
    ],
)
def test_a_replaced_file_is_an_error_not_a_mix(name, change, tmp_path):
    lt.save(tmp_path / name, DATA)
    x = lt.load(tmp_path / name)
    change(tmp_path / name)
    for read in (x.numpy, x.sum().item, lambda: x.read_value(-1)):
        with pytest.raises(OSError, match=f"{name} has been .* since it was loaded"):
            read()


@pytest.mark.parametrize("name", ["x.npy", "x.zarr"])
def test_a_relative_path_survives_a_change_of_folder(name, tmp_path, monkeypatch):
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


def test_a_truncated_zarr_chunk_names_its_array(tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=np.arange(1000.0), chunks=(500,))
    os.truncate(tmp_path / "x.zarr" / "c" / "1", 20)
    with pytest.raises(OSError, match=r"x\.zarr is damaged"):
        lt.load(tmp_path / "x.zarr").numpy()

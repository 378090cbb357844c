"""`save` streams, and loses nothing when it fails."""

import errno
import gc
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import zarr

import lazytensor as lt
from lazytensor.streaming.storage import Callback, Source
from tests.faults.processes import run

DATA = np.random.default_rng(0).random((600, 500))

either_format = pytest.mark.parametrize("name", ["x.npy", "x.zarr"])


def stored(path):
    return np.load(path) if path.suffix == ".npy" else zarr.open_array(path, mode="r")[...]


@either_format
@pytest.mark.parametrize("array", [np.float32(3), np.zeros((0, 4), np.int8), np.eye(3) * 1j > 0])
def test_edge_shapes_round_trip(name, array, tmp_path):
    lt.save(tmp_path / name, array)
    np.testing.assert_array_equal(stored(tmp_path / name), array, strict=True)
    np.testing.assert_array_equal(lt.load(tmp_path / name).numpy(), array, strict=True)


@either_format
def test_saving_over_the_source(name, tmp_path, settings):
    settings.memory_limit = "1MiB"
    lt.save(tmp_path / name, DATA)
    x = lt.load(tmp_path / name)
    lt.save(tmp_path / name, (x - x.max(0))[::-1].T)
    np.testing.assert_array_equal(stored(tmp_path / name), (DATA - DATA.max(0))[::-1].T)
    assert x.read_value((5, 7)) == DATA[5, 7]
    del x
    gc.collect()
    assert os.listdir(tmp_path) == [name]


@either_format
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_a_failure_half_way_loses_nothing(name, error, tmp_path, settings):
    def read(spans):
        if 400 in spans[0]:
            raise error
        return np.zeros(tuple(map(len, spans)))

    lt.save(tmp_path / name, DATA)
    settings.memory_limit = "1MiB"
    with pytest.raises(type(error)):
        lt.save(tmp_path / name, lt.Tensor._of(Source(Callback(DATA.shape, DATA.dtype, read))))
    np.testing.assert_array_equal(stored(tmp_path / name), DATA)
    assert os.listdir(tmp_path) == [name]


def test_a_file_larger_than_the_disk_is_refused_at_once(tmp_path):
    with pytest.raises(OSError, match=r"nothing was replaced.*x\.npy"):
        lt.save(tmp_path / "x.npy", lt.zeros((10**8, 10**8)))
    assert not os.listdir(tmp_path)


def test_zarr_keeps_its_sources_chunks(tmp_path, settings):
    settings.memory_limit = "2MiB"
    zarr.create_array(tmp_path / "x.zarr", data=DATA, chunks=(50, 125))
    lt.save(tmp_path / "y.zarr", lt.load(tmp_path / "x.zarr") * 2)
    assert zarr.open_array(tmp_path / "y.zarr", mode="r").chunks == (50, 125)
    np.testing.assert_array_equal(stored(tmp_path / "y.zarr"), DATA * 2)


@pytest.mark.parametrize("name", ["x", "rate_0.25", "x.csv", "x.NPY", ".npy.", "out"])
def test_any_other_name_gets_numpys_suffix(name, tmp_path):
    (tmp_path / "out").mkdir()
    lt.save(tmp_path / name, [1, 2])
    assert np.load(tmp_path / f"{name}.npy").tolist() == [1, 2]


@pytest.mark.parametrize("limit", [None, "1MiB"])
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[::2].T])
def test_the_file_is_numpys_byte_for_byte(view, limit, tmp_path, settings):
    settings.memory_limit = limit
    lt.save(tmp_path / "ours", view(lt.asarray(DATA) * 2))
    np.save(tmp_path / "theirs", view(DATA * 2))
    assert (tmp_path / "ours.npy").read_bytes() == (tmp_path / "theirs.npy").read_bytes()


@pytest.mark.parametrize(
    ("name", "limit"), [("x.npy", "1GiB"), ("x.npy", "1MiB"), ("x.zarr", "1GiB")]
)
def test_a_first_save_in_an_exit_hook(name, limit, tmp_path):
    script = """
        import atexit, os
        atexit.register(lambda: lt.save(os.environ["FILE"], lt.arange(400_000.0) * 2))
    """
    run(script, FILE=tmp_path / name, LAZYTENSOR_MEMORY_LIMIT=limit, LAZYTENSOR_PLATFORM="native")
    np.testing.assert_array_equal(stored(tmp_path / name), np.arange(400_000.0) * 2)
    assert os.listdir(tmp_path) == [name]


def test_a_link_and_permissions_survive(tmp_path):
    np.save(tmp_path / "x.npy", [0])
    (tmp_path / "x.npy").chmod(0o640)
    (tmp_path / "link.npy").symlink_to("x.npy")
    lt.save(tmp_path / "link.npy", [1])
    assert np.load(tmp_path / "x.npy").tolist() == [1]
    assert (tmp_path / "x.npy").stat().st_mode & 0o777 == 0o640


def test_a_folder_that_is_not_an_array_is_never_replaced(tmp_path):
    zarr.create_group(tmp_path / "group.zarr")
    (tmp_path / "notes.zarr").mkdir()
    (tmp_path / "notes.zarr" / "notes.txt").write_text("keep")
    for name in ("group.zarr", "notes.zarr"):
        with pytest.raises(FileExistsError, match=name):
            lt.save(tmp_path / name, [1])
    assert (tmp_path / "notes.zarr" / "notes.txt").read_text() == "keep"


@pytest.mark.parametrize(
    ("name", "dtype", "error", "cause"),
    [
        ("absent/x.npy", float, FileNotFoundError, "no folder"),
        ("x.npy", ml_dtypes.bfloat16, TypeError, "bfloat16"),
        ("x.zarr", ml_dtypes.bfloat16, TypeError, "bfloat16"),
    ],
)
def test_what_cannot_be_saved_is_named(name, dtype, error, cause, tmp_path):
    with pytest.raises(error, match=cause):
        lt.save(tmp_path / name, np.ones(3, dtype))
    assert not os.listdir(tmp_path)


MEASURED = """
import re, sys, numpy as np, lazytensor as lt
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
before = peak()
x = lt.load(sys.argv[1]) if sys.argv[3] == "load" else lt.asarray(np.load(sys.argv[1], "r"))
lt.save(sys.argv[2], x[1:] - x[:-1] - x.mean(0))
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("opener", ["load", "memmap"])
def test_resident_memory_stays_near_the_limit(opener, tmp_path):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float64, (10_000, 2_000))[5] = 10_000
    command = [sys.executable, "-c", MEASURED, tmp_path / "x.npy", tmp_path / "y.npy", opener]
    limited = os.environ | {"LAZYTENSOR_MEMORY_LIMIT": "16MiB", "LAZYTENSOR_PLATFORM": "host"}
    assert int(subprocess.check_output(command, env=limited)) < 32 << 20
    assert np.load(tmp_path / "y.npy", "r")[3:7, -1].tolist() == [-1, 9_999, -10_001, -1]

"""The `dask` platform, on worker processes on loopback."""

import os
import signal
import tracemalloc

import dask
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import lazytensor as lt
from benchmarks.workloads import WORKLOADS
from lazytensor.streaming.storage import Callback, Source

DATA = np.random.default_rng(0).random((600, 400))


@pytest.fixture(scope="module")
def workers():
    with LocalCluster(
        host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=1
    ) as started:
        yield started


@pytest.fixture
def client(workers, settings):
    settings.memory_limit = "4MiB"
    with Client(workers) as connected, lt.use_platform("dask"):
        yield connected


def test_without_a_client_the_error_says_what_to_do():
    with pytest.raises(lt.PlatformError, match=r"distributed\.Client"):
        lt.ones(3).enqueue("dask")


def test_it_is_never_selected(client):
    assert "dask" in [platform.name for platform in lt.Platform.available()]
    assert lt.Platform.select(1e18).name != "dask"


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_workloads_match_numpy(name, client):
    workload = WORKLOADS[name]
    inputs = workload.inputs(2**18)
    launches = lt.stats().launches
    buffer = workload.function(lt, *map(lt.asarray, inputs)).enqueue()
    expected = workload.function(np, *inputs)
    assert buffer.platform.name == "dask" and lt.stats().launches == launches
    np.testing.assert_allclose(buffer.numpy(), expected, rtol=1e-4, atol=1e-4, strict=True)


def test_small_work_goes_there_too(client):
    launches = lt.stats().launches
    assert (lt.arange(4) * 2).sum().item() == 12
    assert lt.stats().launches == launches


def test_an_error_on_a_worker_names_the_users_line(client):
    with pytest.raises(IndexError, match=r"test_dask\.py:\d+: lt\.arange"):
        lt.arange(3)[lt.arange(5) * 1].numpy()


@pytest.mark.parametrize("name", ["x.npy", "x.zarr"])
def test_workers_read_and_write_the_files(name, client, tmp_path, monkeypatch):
    lt.save(tmp_path / name, DATA)
    x = lt.load(tmp_path / name)
    with monkeypatch.context() as patch:
        for method in ("read", "write"):
            patch.setattr(type(x.op.storage), method, None)
        lt.save(tmp_path / name, (x - x.max(0)).T)
    saved = np.load(tmp_path / name) if name == "x.npy" else zarr.load(tmp_path / name)
    np.testing.assert_array_equal(saved, (DATA - DATA.max(0)).T)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_hdf5_datasets_reach_the_workers(mode, client, tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "x.h5", "w") as file:
        file["x"] = DATA
    with pytest.importorskip("h5py").File(tmp_path / "x.h5", mode) as file:
        np.testing.assert_array_equal(lt.asarray(file["x"]).max(0).numpy(), DATA.max(0))


def test_to_dask_runs_on_the_cluster(client, tmp_path):
    np.save(tmp_path / "x.npy", DATA)
    x = lt.load(tmp_path / "x.npy")
    y = x - x.max(0) + lt.asarray(DATA[0])
    np.testing.assert_array_equal(y.to_dask().compute(), DATA - DATA.max(0) + DATA[0])


def test_a_long_chain_reaches_the_workers(client):
    x = lt.arange(5)
    for _ in range(900):
        x = x + 1
    assert x.numpy().tolist() == [900, 901, 902, 903, 904]


def draws():
    rng = lt.random.counter_rng(3)
    uniform, normal = rng.random((900, 500)), rng.standard_normal((900, 500))
    return [buffer.numpy() for buffer in lt.enqueue(uniform, normal, normal.sum(0))]


def test_random_numbers_are_the_same_for_any_number_of_workers(client):
    client.wait_for_workers(2)
    from_two = draws()
    with dask.annotate(workers=min(client.nthreads())):
        from_one = draws()
    for first, second in zip(from_one, from_two, strict=True):
        np.testing.assert_array_equal(first, second)
    with lt.use_platform("host"):
        np.testing.assert_array_equal(draws()[0], from_two[0])


def test_the_client_holds_little_for_a_terabyte(client, tmp_path, settings):
    settings.memory_limit = "8GiB"
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (500_000, 500_000))
    x = lt.load(tmp_path / "x.npy")
    tracemalloc.start()
    plan = lt.plan(((x - x.mean(0)) / x.std(0)).max(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert {kernel.platform.name for kernel in plan.kernels} == {"dask"}
    assert peak < 16 << 20


def test_killing_a_worker_changes_nothing(client, tmp_path):
    marker = tmp_path / "killed"

    def read(spans):
        if 300 in spans[0] and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return np.sin(np.add.outer(*map(np.array, spans)))

    storage = Callback((1000, 400), np.dtype(float), read)
    storage.shared = True

    def result():
        x = lt.Tensor._of(Source(storage))
        return (x - x.mean(0)).numpy()

    disturbed = result()
    assert marker.exists()
    np.testing.assert_array_equal(disturbed, result())

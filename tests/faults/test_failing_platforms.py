"""A platform that nobody named may fail in any way, at the cost of one warning."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.platforms import native

from .processes import run

SIZE = 2**16


class StandIn(native.Native):
    """A GPU, whose memory is really the host's."""

    name, ordinal, memory = "cuda", 0, "stand-in"

    def upload(self, array):
        return array.copy()

    def download(self, *arguments):
        return super().download(*arguments).copy()


@pytest.fixture(params=["native", "cuda"])
def chosen(request, rediscovered, settings):
    """The platform to which automatic selection sends all work."""
    platform = StandIn() if request.param == "cuda" else native.Native()
    rediscovered[request.param] = [platform]
    settings.thresholds = {"cuda": np.inf, request.param: 0}
    return platform


def broken(*arguments):
    raise AttributeError("libnvrtc.so has no such symbol")


def fail_at(stage, platform, patch, launches=0):
    """Break one of a platform's methods, or else every launch after the first few."""
    if stage != "launch":
        return patch.setattr(platform, stage, broken)
    launcher, allowed = platform.launcher, iter(range(launches))

    def failing(*arguments):
        launch = launcher(*arguments)
        return lambda *given: broken() if next(allowed, None) is None else launch(*given)

    patch.setattr(platform, "launcher", failing)


def assert_one_warning(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
    assert ["no such symbol" in str(each.message) for each in caught] == [True]


def step(u):
    u[1:] += 1
    return u.sum()


def iterate(advance=step, steps=4):
    u = lt.asarray(np.zeros(SIZE))
    for count in range(1, steps + 1):
        assert float(advance(u)) == count * (SIZE - 1)
    assert u.numpy().sum() == steps * (SIZE - 1)


@pytest.mark.parametrize("wrap", [lambda function: function, lt.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("stage", ["supports", "prepare", "compile", "empty", "inside", "launch"])
def test_a_failure_at_any_stage(chosen, monkeypatch, stage, wrap):
    fail_at(stage, chosen, monkeypatch)
    assert_one_warning(lambda: iterate(wrap(step)))


@pytest.mark.parametrize("chosen", ["cuda"], indirect=True)
def test_a_failed_upload(chosen, monkeypatch):
    fail_at("upload", chosen, monkeypatch)
    assert_one_warning(iterate)


@pytest.mark.parametrize("wrap", [lambda function: function, lt.jit], ids=["plain", "jit"])
def test_a_failure_in_the_middle_of_a_loop(chosen, monkeypatch, wrap):
    fail_at("launch", chosen, monkeypatch, launches=5)
    advance, u = wrap(lambda u: u.__iadd__(1)), lt.asarray(np.zeros(SIZE))
    assert_one_warning(lambda: [advance(u).enqueue() and None for _ in range(9)])
    assert (u.numpy() == 9).all()


@pytest.mark.parametrize("chosen", ["cuda"], indirect=True)
def test_a_failure_after_a_store_into_a_devices_copy(chosen, monkeypatch):
    fail_at("launch", chosen, monkeypatch, launches=1)
    assert_one_warning(iterate)


@pytest.mark.parametrize("chosen", ["cuda"], indirect=True)
@pytest.mark.parametrize("wrap", [lambda function: function, lt.jit], ids=["plain", "jit"])
def test_a_devices_missing_library_after_a_store(chosen, monkeypatch, wrap):
    @wrap
    def advance(u):
        u += 1
        return lt.sort(u)

    monkeypatch.setattr("lazytensor.engine.planned._tried", set())
    u, call = lt.asarray(np.zeros(SIZE)) + 1, chosen.call
    monkeypatch.setattr(chosen, "call", lambda *given: replace(call(*given), run=broken))
    assert u.enqueue().platform is chosen
    assert_one_warning(lambda: lt.enqueue(advance(u), u))
    assert (u.numpy() == 2).all()


@pytest.mark.parametrize("stage", ["prepare", "compile", "launch"])
@pytest.mark.parametrize("saved", [False, True])
def test_a_failure_in_a_tile(chosen, settings, monkeypatch, tmp_path, stage, saved):
    values = np.arange(2.0**18).reshape(512, -1)
    np.save(tmp_path / "in.npy", values)
    settings.memory_limit = 1 << 20
    monkeypatch.setattr("lazytensor.streaming.tile.TRANSFER_BYTE", 0)
    fail_at(stage, chosen, monkeypatch, launches=2)
    y = (lt.load(tmp_path / "in.npy", mmap_mode="r") * 2).max(axis=1)
    assert_one_warning((lambda: lt.save(tmp_path / "out.npy", y)) if saved else y.enqueue)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy") if saved else y, values[:, -1] * 2)


def test_a_library_that_raises_when_it_is_imported(tmp_path):
    (tmp_path / "pyopencl.py").write_text("raise AttributeError('no such symbol')")
    run(
        """
        from tests.faults.test_failing_platforms import assert_one_warning, iterate

        lt.settings.thresholds = {"opencl": 0}
        assert_one_warning(iterate)
        """,
        PYTHONPATH=tmp_path,
    )


def test_a_named_platform_raises_and_loses_nothing(chosen, monkeypatch):
    u = lt.asarray(np.zeros(SIZE))
    u += 1
    fail_at("launch", chosen, monkeypatch)
    with pytest.raises(AttributeError, match="no such symbol"):
        u.enqueue(chosen)
    assert (u.enqueue("host").numpy() == 1).all()


def test_the_works_own_error_does_not_count_against_a_platform(chosen):
    x = lt.asarray(np.zeros(SIZE))
    with warnings.catch_warnings(), pytest.raises(IndexError):
        warnings.simplefilter("error")
        x[lt.arange(SIZE) * 2].numpy()
    assert (x + 1).enqueue().platform is chosen


@pytest.mark.parametrize("name", ["auto", "host", "native"])
def test_the_first_evaluation_may_come_at_exit(name, tmp_path):
    script = """
        import atexit

        @atexit.register
        def last():
            u = lt.asarray(np.zeros(2**22, np.int32))
            u += 1
            print(int((u * 2).sum()), end=" ")
            lt.settings.memory_limit = 1 << 20
            print(int((lt.arange(2**20) % 2).reshape(2**10, -1).cumsum(1).sum()))
    """
    said = run(script, LAZYTENSOR_PLATFORM=name, LAZYTENSOR_CACHE_DIR=tmp_path)
    assert said == f"{2**23} {2**28}\n"

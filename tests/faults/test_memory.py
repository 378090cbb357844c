"""Memory runs out, on the host or on a device, and every tensor keeps its values."""

import itertools

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.engine import costs
from lazytensor.ops.pointwise import Tabled
from lazytensor.runtime import pool

from .processes import run


def updates(xp, size):
    """Writes that are made in place, with work that needs memory before, between and after them."""
    x = xp.asarray(np.arange(size) % 7)
    x[: size // 16] += 1
    total = xp.cumsum(x)
    x[size // 32 : size // 8] *= total[-1] % 5 + 2
    x[[5, 5, 9]] = 3
    return x, xp.cumsum(x * 2 + total)


@pytest.mark.parametrize("route", ["direct", "blocks", "native"])
def test_whichever_allocation_fails(monkeypatch, settings, route):
    size, allowed = 2**17, [np.inf]
    settings.threads = 1
    if route == "blocks":
        monkeypatch.setattr(costs, "CACHED_SIZE", 0)
        monkeypatch.setattr(costs, "PLAN_NODE", 0)

    def scarce(function):
        def allocate(*arguments):
            allowed[0] -= 1
            if allowed[0] < 0:
                raise MemoryError
            return function(*arguments)

        return allocate

    monkeypatch.setattr(pool.host_pool, "_create", scarce(pool.host_pool._create))
    if route == "direct":
        monkeypatch.setattr(Tabled, "apply", scarce(Tabled.apply))
    platform = "native" if route == "native" else "host"
    for count in itertools.count():
        tensors = updates(lt, size)
        pool.host_pool.clear()
        allowed[0] = count
        try:
            lt.enqueue(*tensors, platform=platform)
            break
        except MemoryError:
            pass
        finally:
            allowed[0] = np.inf
            for found, expected in zip(tensors, updates(np, size), strict=True):
                np.testing.assert_array_equal(found.enqueue("host"), expected)
    assert count > 0


@pytest.mark.parametrize("wrap", [lambda function: function, lt.jit], ids=["plain", "jit"])
def test_a_library_that_runs_out_after_a_store_never_leaves_wrong_values(monkeypatch, wrap):
    @wrap
    def advance(u):
        u[:9] += 1
        return u.reshape(256, 256) @ u.reshape(256, 256)

    x = lt.asarray(np.zeros(2**16))
    with monkeypatch.context() as patch, lt.use_platform("native"):
        patch.setattr(np, "matmul", lambda *arguments, out: no_room(0))
        with pytest.raises(MemoryError, match="updated in place are lost"):
            lt.enqueue(advance(x), x)
    with pytest.raises(LookupError, match="overwritten"):
        x.enqueue("host")


def test_a_process_at_its_cap():
    said = run("""
        import resource

        x = lt.asarray(np.zeros(2**20))
        x[:1000] += 1
        y = x[:, None] + lt.arange(100.0)
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + y.nbytes - (20 << 20), hard))
        try:
            lt.enqueue(x, y, platform="host")
        except MemoryError as error:
            print(error)
        assert x.numpy().sum() == 1000 and y.read_value((5, 7)) == 8
    """)
    assert "800" in said


def no_room(nbytes):
    raise MemoryError("the device has no room")


def test_a_full_device_is_passed_over_with_one_warning(gpu, monkeypatch):
    monkeypatch.setattr(gpu._pool, "_create", no_room)
    with pytest.warns(RuntimeWarning, match="not using opencl.*no room") as caught:
        for _ in range(2):
            x = lt.asarray(np.zeros(2**16, np.float32))
            x[1:] += 1
            assert x.enqueue().platform.memory == "host"
            assert x.numpy().sum() == 2**16 - 1
    assert len(caught) == 1


def test_a_full_device_that_was_named_raises_and_keeps_its_data(gpu, monkeypatch):
    x = lt.asarray(np.zeros(2**16, np.float32))
    x[1:] += 1
    x.enqueue(gpu)
    x[1:] += 1
    y = lt.concat([x[::-1], x])
    monkeypatch.setattr(gpu._pool, "_create", no_room)
    with pytest.raises(MemoryError, match="no room"):
        lt.enqueue(x, y, platform=gpu)
    assert [buffer.numpy().sum() for buffer in lt.enqueue(x, y, platform="host")] == [
        2**17 - 2,
        2**18 - 4,
    ]


def test_work_too_large_for_a_device_runs_on_the_cpu(gpu):
    gpu.capacity = 1 << 20
    x = lt.asarray(np.ones(2**20, np.float32)) * 2
    with pytest.warns(RuntimeWarning, match="doesn't fit"):
        assert x.enqueue().platform.memory == "host"
    assert x.numpy().sum() == 2**21

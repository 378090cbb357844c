"""A program that comes back has its memory planned once, and on `cuda` is launched as a graph."""

import ctypes
import gc
import weakref
from collections import Counter

import numpy as np
import pytest
from lazytensor.platforms.native import Native
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.runtime import pool
from tests.conftest import using
from tests.platforms.memory import OwnMemory


class StandIn(OwnMemory, Native):
    """Kernels for the CPU, in graphs that it runs itself, given the calls of CUDA's driver."""

    def __init__(self, launches):
        super().__init__()
        self.joined, self._graphs, self._loaded = launches.in_graphs, {}, {}

    def launcher(self, function, rendered):
        function.ptr = id(function)
        self._loaded[function.ptr] = function, len(rendered.arrays)
        return super().launcher(function, rendered)

    def cuGraphCreate(self, graph, flags):
        graph._obj.value = len(self._graphs) + 1
        self._graphs[graph._obj.value] = {}

    def cuGraphAddKernelNode(self, node, graph, before, count, given):
        node._obj.value = len(self._graphs[graph.value]) + 1
        assert (before._obj.value if count.value else 0) == node._obj.value - 1
        self.cuGraphExecKernelNodeSetParams(graph, node._obj, given)

    def cuGraphInstantiateWithFlags(self, executable, graph, flags):
        executable._obj.value = graph.value

    def cuGraphExecKernelNodeSetParams(self, graph, node, given):
        given = given._obj
        function, count = self._loaded[given.function]
        *pointers, rest = (ctypes.c_void_p * (count + 1)).from_address(given.table)
        pointers = b"".join(ctypes.string_at(each, 8) for each in pointers)
        rest = ctypes.string_at(rest, given._parameters.size)
        self._graphs[graph.value][node.value] = function, pointers, rest, 0, given.extents[0]

    def cuGraphLaunch(self, graph, stream):
        for function, *arguments in self._graphs[graph.value].values():
            function(*arguments)

    cuGraphDestroy = cuGraphExecDestroy = id


@pytest.fixture(params=["stand-in", "cuda"])
def calls(request, monkeypatch):
    """How often each of the driver's functions is called."""
    pytest.importorskip("cupy")
    from lazytensor.platforms.cuda import launches

    for chosen in using("cuda" if request.param == "cuda" else "native"):
        platform = chosen if request.param == "cuda" else StandIn(launches)
        driver, counts = launches.load_driver() if platform is chosen else platform, Counter()

        class Counting:
            def __getattr__(self, name, driver=driver, counts=counts):
                return lambda *given: counts.update([name]) or getattr(driver, name)(*given) or 0

        monkeypatch.setattr(launches, "load_driver", Counting)
        with lt.use_platform(platform):
            yield counts


def step(xp, u, v, rate):
    for _ in range(4):
        u[1:-1] = (v[2:] + v[:-2]) * rate
        v[1:-1] = u[2:] - u[:-2]
    return xp.sort(v[:999]) + u.max()


def test_graphs_take_new_scalars_and_arrays(calls):
    arrays = np.random.default_rng(0).random((2, 2, 40_000))
    pairs = [[lt.asarray(each) for each in pair] for pair in arrays]
    fast = lt.jit(lambda u, v, rate: step(lt, u, v, rate))
    turns = [(k // 8 % 2, 0.5 + k // 2 / 64) for k in range(24)]
    found = [fast(*pairs[which], rate) for which, rate in turns]
    for result, (which, rate) in zip(found, turns, strict=True):
        assert_array_equal(result.numpy(), step(np, *arrays[which], rate))
    assert calls["cuGraphLaunch"] >= 12 and calls["cuGraphCreate"] <= 6


def test_a_graph_follows_its_offsets_and_keeps_no_array(calls):
    expected = np.random.default_rng(1).random((30, 40_000))
    u = lt.asarray(expected)
    for k in range(1, 30):
        for each in (u, expected):
            each[k] += each[k - 1].max()
            each[k - 1, 1:] = each[k, :-1]
        u.enqueue()
    assert_array_equal(u.numpy(), expected)
    assert calls["cuGraphLaunch"] >= 12
    buffer = weakref.ref(u.op.buffer)
    del u
    gc.collect()
    assert buffer() is None


def test_a_long_first_kernel_starts_before_the_graph(calls, monkeypatch):
    monkeypatch.setattr("lazytensor.platforms.cuda.launches._LONG_WORK", 0)
    expected = np.random.default_rng(2).random((2, 40_001))
    pair, fast = [*map(lt.asarray, expected)], lt.jit(lambda u, v: step(lt, u, v, 0.25))
    for _ in range(12):
        assert_array_equal(fast(*pair).numpy(), step(np, *expected, 0.25))
    assert calls["cuGraphLaunch"] >= 3


def test_a_chain_of_temporaries_takes_two_arrays(monkeypatch):
    def smooth(x):
        for _ in range(6):
            x = x[::-1] - x.max()
        return x

    made, empty, values = [], pool.empty, np.arange(40_000.0)
    with lt.use_platform("native"):
        result = smooth(lt.asarray(values))
        monkeypatch.setattr(pool, "empty", lambda *given: made.append(given[0]) or empty(*given))
        assert_array_equal(result.numpy(), smooth(values))
    assert 1 <= made.count(values.shape) <= 2

"""A long pending loop runs as steps that share a plan."""

import tracemalloc

import numpy as np
import pytest
from lazytensor.platforms.native import Native
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.runtime.counters import counters

pytestmark = pytest.mark.usefixtures("recorded")
START = np.arange(2**19) % 11


def waves(xp, count):
    u, v, log = xp.asarray(START), xp.zeros(len(START), int), []
    for k in range(count):
        v = (v + xp.roll(u, 1) - 2 * u + xp.roll(u, -1)) % 97
        u = (u + v * k) % 89
        log.append(u.max())
    return u, xp.array(log)


def test_a_loop_is_planned_a_step_at_a_time(monkeypatch):
    planned, prepare = [], Native.prepare

    def counted(self, graph):
        planned.append(len(graph.nodes))
        return prepare(self, graph)

    monkeypatch.setattr(Native, "prepare", counted)
    found = lt.enqueue(*waves(lt, 40), platform="native")
    assert sum(planned) < 250
    for each, expected in zip(found, waves(np, 40), strict=True):
        assert_array_equal(each, expected)


def test_its_steps_are_not_all_kept(settings):
    settings.history_limit = 0
    u, _ = waves(lt, 40)
    del _
    tracemalloc.start()
    try:
        u.enqueue("host")
        assert tracemalloc.get_traced_memory()[1] < 16 * START.nbytes
    finally:
        tracemalloc.stop()


def test_a_read_of_few_elements_computes_no_step_whole():
    x, expected = lt.asarray(START), START[:9]
    for _ in range(100):
        x, expected = (x * 3 + 1) % 1000, (expected * 3 + 1) % 1000
    before = counters.operations
    assert int(x[:9].sum()) == expected.sum()
    assert counters.operations - before < 4 * START.size


def test_work_after_a_masked_update_keeps_one_plan(recorded, monkeypatch):
    def flips(xp):
        x = xp.asarray(START.copy())
        for k in range(8):
            x[(xp.roll(x, 1) * x + xp.roll(x, -1) * k - x * x) % 5 == 1] *= 3
        return x

    planned, prepare = [], Native.prepare

    def counted(self, graph):
        planned.extend(node for node in graph.nodes if node.name == "remainder")
        return prepare(self, graph)

    monkeypatch.setattr(Native, "prepare", counted)
    with lt.use_platform("native"):
        assert_array_equal(flips(lt).numpy(), flips(np))
    assert len(planned) <= 4

"""When memory is reused, what history keeps, and how graphs stay bounded."""

import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from lazytensor.platforms.host import blocks
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.ops.graph import pending
from lazytensor.ops.reduction import Reduce
from lazytensor.runtime.counters import counters
from lazytensor.runtime.pool import host_pool

SIDE = 1024
DATA = np.arange(SIDE * SIDE, dtype=np.float64).reshape(SIDE, SIDE)


def allocated(work):
    """The most host memory that some work takes at once."""
    host_pool.clear()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def add_one(u):
    u += 1


def scale_interior(u):
    u[1:-1, 1:-1] *= 2


def swap_rows(u):
    first = u[0].copy()
    u[0] = u[5]
    u[5] = first


def through_reshape(u):
    u.reshape(-1)[7:19] = -1


@pytest.mark.parametrize("name", ["host", "native"])
@pytest.mark.parametrize("write", [add_one, scale_interior, swap_rows, through_reshape])
def test_a_write_copies_no_array(name, write):
    u, expected = lt.asarray(DATA), DATA.copy()
    for _ in range(2):
        write(u)
        write(expected)
        peak = allocated(lambda: u.enqueue(name).wait())
    assert peak < DATA.nbytes / 2
    assert_array_equal(u.numpy(), expected)


def test_many_threads_hold_few_blocks_at_once(settings, monkeypatch):
    threads, compute = set(), blocks.blocks

    def slowly(*arguments):
        threads.add(threading.get_ident())
        time.sleep(0.01)
        return compute(*arguments)

    monkeypatch.setattr(blocks, "blocks", slowly)
    settings.threads = 16
    u, expected = lt.asarray(DATA), DATA.copy()
    scale_interior(u)
    scale_interior(expected)
    assert_array_equal(u.enqueue("host").numpy(), expected)
    assert 1 <= len(threads) <= 4


def test_a_norm_that_is_kept_makes_no_write_copy():
    u = lt.asarray(DATA)
    u += 2
    norm = (u * u).sum()
    lt.enqueue(u, norm, platform="native")
    u += 1
    peak = allocated(lambda: u.enqueue("native").wait())
    assert peak < DATA.nbytes / 2
    assert_array_equal(u.numpy(), DATA + 3)
    assert float(norm) == pytest.approx(((DATA + 2) ** 2).sum())


def test_slice_updates_on_the_host_share_one_array():
    def program(u):
        result = 4 * u
        result[: SIDE // 4] -= u[-SIDE // 4 :]
        early = result[: SIDE // 2].T.max(axis=0)
        result[:, : SIDE // 4] += u[:, 1::4]
        return result, early

    u = lt.asarray(DATA)
    found = program(u)
    assert allocated(lambda: lt.enqueue(*found, platform="host")) < 2 * DATA.nbytes
    for ours, expected in zip(found, program(DATA), strict=True):
        assert_array_equal(ours.numpy(), expected)


def test_whatever_can_see_the_old_values_keeps_them(platform):
    for look in (lambda u: u.numpy(), lambda u: u.enqueue(), lambda u: u * 1, lambda u: u.copy()):
        u = lt.asarray(DATA)
        before = look(u)
        u[3] = 0
        u.enqueue()
        assert_array_equal(np.asarray(before), DATA)


def test_bystanders_pin_no_arrays(platform):
    u, log = lt.asarray(DATA), []
    for _ in range(3):
        log.append(u[5, 5])
        u += 1
        u.enqueue()
    assert all(entry.op.buffer is not None for entry in log)
    assert [float(entry) for entry in log] == [DATA[5, 5] + k for k in range(3)]


def test_a_scalar_loop_stays_short_and_in_place():
    def factorise(a):
        for j in range(1, 40):
            for i in range(j, j + 5):
                a[i, j] -= a[i, :j] @ a[:j, j] * 1e-12

    a, expected = lt.asarray(DATA), DATA.copy()
    assert allocated(lambda: factorise(a)) < DATA.nbytes / 2
    assert len(pending([a.op])) < 300
    factorise(expected)
    np.testing.assert_allclose(a.numpy(), expected, rtol=1e-12)


def test_a_loop_that_asks_for_nothing_keeps_its_graph_bounded():
    x, v = lt.asarray(np.zeros(3)), lt.asarray(np.ones(3))
    for _ in range(3000):
        x = x + v
        v = v * 1.0
    assert len(pending([x.op, v.op])) < 4000
    assert x.tolist() == [3000] * 3


def test_history_keeps_to_its_budget(settings):
    settings.history_limit = "1MiB"
    first = lt.asarray(DATA) + 1
    first.enqueue()
    assert isinstance(first.op, lt.ops.Dual)
    x = lt.asarray(DATA)
    second = x + 2
    second.enqueue()
    (x + 3).enqueue()
    assert isinstance(first.op, lt.ops.Stored) and first.read_value(1) == 2
    assert isinstance(second.op, lt.ops.Dual), "its input is held anyway, and costs nothing"


def test_keep_history_keeps_overwritten_values():
    u = lt.asarray(DATA)
    with lt.keep_history():
        for _ in range(3):
            u += 1
            u.enqueue()
    node = u.op
    while node.inputs:
        node = node.inputs[0]
    assert node.read_value(9) == 9


def test_a_graph_seen_before_is_not_planned_again(monkeypatch):
    native, plans = lt.ones(1).enqueue("native").platform, []
    prepare = native.prepare
    monkeypatch.setattr(native, "prepare", lambda graph: plans.append(graph) or prepare(graph))
    for k in range(5):
        assert (lt.asarray(np.ones((7, 3, 11)) * k) * k + 1).enqueue(
            native
        ).numpy().max() == k * k + 1
    assert len(plans) == 1


def test_state_that_a_loop_never_reads_pins_no_earlier_steps(compiled_platform):
    def iterate(xp):
        x, r = xp.zeros(2**16), xp.asarray(np.linspace(0, 1, 2**16))
        p = r.copy()
        for _ in range(12):
            x += 0.5 * p
            r -= 0.25 * p
            p = r + 0.125 * p
            assert r.sum() != 0
        return x

    x = iterate(lt)
    assert sum(node.size == x.size for node in pending([x.op]) if node.buffer) <= 2
    np.testing.assert_array_equal(x, iterate(np))


def test_host_blocks_reduce_a_long_row_once(monkeypatch):
    terms, partial = [], Reduce.partial
    monkeypatch.setattr(Reduce, "partial", lambda *a: terms.append(a[2].size) or partial(*a))
    monkeypatch.setattr("lazytensor.platforms.host.blocks.BLOCK_BYTES", 1 << 16)
    x = lt.asarray(np.ones((64, 1 << 16), np.float32))
    assert not (x - x.max(axis=1, keepdims=True)).enqueue("host").numpy().any()
    assert sum(terms) == x.size


def test_numpy_keeps_to_its_operands_order_and_still_gives_rows():
    def program(xp, x):
        y = x.T * 2 + 1
        y[[3, 5], [1, 2]] = 0
        return y, (x.T - 1).reshape(-1), x.T @ x

    data = np.arange(300.0 * 400).reshape(300, 400) % 13
    found = lt.enqueue(*program(lt, lt.asarray(data)), platform="host")
    for each, expected in zip(found, program(np, data), strict=True):
        assert each.numpy().flags.c_contiguous
        np.testing.assert_array_equal(each, expected)


@pytest.mark.parametrize("source", ["itself", "another"])
def test_numpy_updates_a_window_where_it_is(source):
    def program(xp, x):
        y = x * 2
        y[1:] -= (y if source == "itself" else x)[:-1]
        y[:, :-1] *= 3
        x[2:] += y[:-2]
        return x, y

    data = np.arange(300 * 400).reshape(300, 400) % 13
    x, y = program(lt, lt.asarray(data))
    before = counters.allocated_bytes
    found = lt.enqueue(x, y, platform="host")
    assert counters.allocated_bytes - before < 4 * data.nbytes
    for each, expected in zip(found, program(np, data), strict=True):
        np.testing.assert_array_equal(each, expected)


def test_a_frame_that_a_library_keeps_holds_no_buffer(monkeypatch):
    frames, empty = [], host_pool.take
    monkeypatch.setattr(
        host_pool, "take", lambda *given: frames.append(sys._getframe()) or empty(*given)
    )
    u = lt.asarray(DATA) + 1
    u.enqueue("native")
    assert frames and not u._node.buffer._is_seen()

"""Plain loops on a compiled platform record themselves, and then build no nodes."""

import gc
import sys
import threading
import tracemalloc
import warnings

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.ops.node import Op
from lazytensor.runtime.counters import counters
from lazytensor.transforms.passages import trie
from tests.debug.test_timeline import STEPS, assert_same_past
from tests.transforms.passages import looping


@pytest.fixture(autouse=True)
def short(monkeypatch):
    """A few steps make a passage."""
    monkeypatch.setattr(trie, "LEAST_CALLS", 12)


@pytest.fixture
def uncompiled():
    with lt.use_platform(looping.Uncompiled()):
        yield


@pytest.fixture
def built(monkeypatch):
    """The nodes with inputs that have been built, each as a `None`."""
    found, original = [], Op._attach

    def counting(self, inputs):
        original(self, inputs)
        found.extend([None] * bool(inputs))

    monkeypatch.setattr(Op, "_attach", counting)
    return found


def stencil(xp, a, b, k):
    b[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])
    a[1:-1, 1:-1] = b[1:-1, 1:-1] - 0.125 * a[1:-1, 1:-1]


def copying(xp, a, b, k):
    old = a.copy()
    a[1:] = old[:-1] * 0.5 + b[1:]


def moving_rows(xp, a, b, k):
    a[k % 40] = a[k % 40 + 1] * 0.5 + b[k % 40, 3] + k * 0.125


def picked(xp, a, b, k):
    inside = a < 2
    b[inside] = k
    a[inside] = a[inside] * 1.03125 + b[inside] / 1024


def regridded(xp, a, b, k):
    rows, columns = xp.mgrid[0:48, 0:48]
    turned = xp.transpose(xp.reshape(a, (6, 8, 48)), (1, 0, 2))
    a[:] = xp.reshape(turned, (48, 48)) * 0.5 + rows - columns


def run(xp, step, steps, first=0, arrays=None):
    rng = np.random.default_rng(0)
    arrays = arrays or [xp.asarray(rng.random((48, 48))) for _ in "ab"]
    for k in range(first, first + steps):
        step(xp, *arrays, k)
    return arrays


@pytest.mark.parametrize("step", [stencil, copying, moving_rows, picked, regridded])
def test_a_loop_builds_no_nodes_once_it_is_known(scheduled_platform, built, step):
    arrays = run(lt, step, 200)
    before, compiles = len(built), lt.stats().compiles
    run(lt, step, 120, 200, arrays)
    assert (len(built), lt.stats().compiles) == (before, compiles)
    for ours, theirs in zip(arrays, run(np, step, 320), strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs)


def test_pinned_tensors_need_no_named_platform(built):
    arrays = [lt.asarray(each, device="native") for each in run(np, stencil, 0)]
    run(lt, stencil, 100, 0, arrays)
    before = len(built)
    run(lt, stencil, 50, 100, arrays)
    assert len(built) == before
    np.testing.assert_array_equal(arrays[0].numpy(), run(np, stencil, 150)[0])
    assert arrays[0].device == (arrays[0] + 1).device != "auto"


def test_a_function_that_is_called_again_is_one_launch(scheduled_platform, built):
    values = np.random.default_rng(0).random((3, 200, 200))
    x = lt.asarray(values)
    for k in range(8):
        before, launches = len(built), lt.stats().launches
        buffer = ((x * 2 + k) * x).transpose(2, 0, 1).enqueue()
        launches = lt.stats().launches - launches
        np.testing.assert_array_equal(
            buffer.numpy(), ((values * 2 + k) * values).transpose(2, 0, 1)
        )
    # The storage under the view is a pending transpose of the result.
    assert launches == 1 and len(built) - before <= 2


def test_a_rebound_state_takes_the_memory_of_the_last(settings):
    settings.history_limit = 0

    def run(xp, kept):
        p, r = xp.asarray(np.arange(2**16) % 5), xp.asarray(np.arange(2**16) % 3)
        for k in range(12):
            allocated = counters.allocated_bytes
            p = (p + r) % 7
            r = (r + 2 * p) % 11
            assert int(r.sum())
            kept += [p, r.copy()] if k == 6 else []
        return counters.allocated_bytes - allocated

    ours, theirs = [], []
    with lt.use_platform("native"):
        assert run(lt, ours) == run(np, theirs) == 0
    np.testing.assert_array_equal(ours, theirs)


def test_a_loop_over_new_lengths_is_known_in_its_second_run(uncompiled, built):
    def triangle(xp):
        a = xp.asarray(np.arange(3600.0).reshape(60, 60) % 7)
        for k in range(1, 60):
            a[k, k:] = a[k - 1, k:] * 0.5 + a[k:, k]
        return np.array(a)

    counts = []
    for _ in range(2):
        np.testing.assert_array_equal(triangle(lt), triangle(np))
        counts.append(len(built))
        built.clear()
    assert counts[1] < counts[0] / 5


def test_a_view_that_was_computed_alone_can_be_written(uncompiled):
    values = np.arange(24.0).reshape(2, 3, 4)
    x = lt.asarray(values)
    for k in range(8):
        ours, theirs = (x + k).transpose(1, 2, 0), (values + k).transpose(1, 2, 0)
        ours.enqueue()
        ours[0, 1] = theirs[0, 1] = -1
        assert ours.strides == theirs.strides
        np.testing.assert_array_equal(ours.numpy(), theirs)


@pytest.mark.parametrize("first", [0, 10])
def test_random_loops_are_numpys(uncompiled, first):
    for seed in range(first, first + 10):
        looping.check(seed)


@pytest.mark.parametrize("step", STEPS)
def test_the_past_is_numpys(uncompiled, step):
    assert_same_past(step, 90)


def test_a_birth_has_its_run_and_element(uncompiled):
    u = lt.asarray(np.full((8, 8), 100.0))
    with pytest.warns(RuntimeWarning, match="invalid value encountered in sqrt"):
        for k in range(200):
            u[k % 7] -= 1.0 + 200.0 * (k == 150)
            v = lt.sqrt(u[k % 7])
            u[7] = u[7] * 0.5 + v
        u.numpy()
    birth = lt.find_nonfinite(u)
    assert (birth.op, birth.run) == ("sqrt", 150)


def test_an_error_is_raised_on_its_line_in_any_pass(uncompiled):
    x, small, total = lt.asarray(np.arange(50.0)), lt.asarray(np.ones(4, np.uint8)), 0
    for error, step in [(IndexError, lambda k: x[k]), (OverflowError, lambda k: small + k * 5)]:
        with pytest.raises(error):
            for k in range(100):
                total += step(k).sum()
        assert k == (50 if error is IndexError else 52)


def shuffled(xp, x, order):
    y = xp.zeros_like(x)
    y[order + 1] = xp.sort(x[order - 1])
    return y + abs(xp.fft.fft(x)) // 1e9


def test_gathers_sorts_and_transforms_are_replayed_and_raise_late(scheduled_platform, built):
    rng = np.random.default_rng(0)
    values, orders = rng.random(40_000), rng.integers(0, 39_999, (12, 40_000))
    orders[10, 5] = 50_000
    x = lt.asarray(values)
    for k, order in enumerate(orders):
        given, before = lt.asarray(order), len(built)
        found = shuffled(lt, x, given)
        if k == 10:
            with pytest.raises(IndexError, match=r"order [-+] 1"):
                found.numpy()
            continue
        np.testing.assert_array_equal(found.numpy(), shuffled(np, values, order))
        assert k != 9 or len(built) == before


def test_a_loop_of_gathers_is_replayed_until_an_index_is_bad(uncompiled, built):
    expected, order = np.arange(40_000.0), np.arange(40_000) * 7 % 39_900
    u, index = lt.asarray(expected), lt.asarray(order)
    for k in range(140):
        u, expected = u[index + k] + 1, expected[order + min(k, 100)] + 1
        if k == 60:
            before = len(built)
        if k == 99:
            assert len(built) == before
            np.testing.assert_array_equal(u.numpy(), expected)
    with pytest.raises(IndexError, match=r"index \+ k"):
        u.numpy()


def test_a_histogram_is_replayed_and_raises_late(scheduled_platform, built):
    if scheduled_platform.memory == "host":
        pytest.skip("the host's data is checked at the call")
    rng = np.random.default_rng(0)
    for k in range(12):
        values = rng.normal(k, k, 40_000) * (np.nan if k == 10 else 1)
        x = lt.asarray(values) * 1
        lt.enqueue(x)
        before = len(built)
        counts, edges = lt.histogram(x, 9)
        if k == 10:
            for each in (counts, edges):
                with pytest.raises(ValueError, match=r"(?s)not finite.*histogram\(x, 9\)"):
                    each.numpy()
            continue
        lt.enqueue(counts, edges)
        assert k != 9 or len(built) == before
        for found, expected in zip((counts, edges), np.histogram(values, 9), strict=True):
            np.testing.assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize(
    "made", [lt.asarray, lambda x: lt.asarray(x) * 2, lambda x: lt.ones(x.size) * x[0]]
)
def test_a_histogram_of_the_hosts_data_raises_at_the_call(uncompiled, made):
    for k in range(30):
        lt.histogram(made(np.full(40_000, k / 2)), 9)[0].numpy()
        with pytest.raises(ValueError, match="not finite"):
            lt.histogram(made(np.full(40_000, np.nan)), 9)


@pytest.mark.parametrize(("count", "shift"), [(40_000, False), (9, True)])
def test_indices_that_are_few_or_on_the_host_raise_at_the_call(uncompiled, count, shift):
    x = lt.asarray(np.arange(50.0))
    with pytest.raises(IndexError):
        for k in range(100):
            index = lt.asarray(np.full(count, k))
            picked = x[index + 0 if shift else index] * 2
            assert k < 50 and picked.numpy()[0] == 2 * k


def test_a_factorisation_raises_at_the_call(uncompiled):
    with pytest.raises(np.linalg.LinAlgError):
        for k in range(100):
            inverse = lt.linalg.inv(lt.eye(3) * (20 - k))
            assert k < 20 and inverse.numpy()[0, 0] == pytest.approx(1 / (20 - k))


def test_errstate_is_followed_in_a_known_loop(uncompiled):
    x = lt.asarray(np.arange(5.0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with pytest.raises(FloatingPointError):
            for k in range(100):
                with np.errstate(divide="raise" if k == 90 else "ignore"):
                    y = 1 / x
                y.enqueue()
    assert k == 90


def test_iteration_sees_a_write_that_is_put_off(uncompiled):
    ours, theirs = lt.asarray(np.ones(60)), np.ones(60)
    for x in (ours, theirs):
        for k, value in enumerate(x):
            x[(k + 1) % 60] = value + 1
    np.testing.assert_array_equal(ours.numpy(), theirs)


def test_numpys_shuffle_loses_no_row(uncompiled):
    ours, theirs = lt.asarray(np.arange(160.0).reshape(80, 2)), np.arange(160.0).reshape(80, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for x in (ours, theirs):
            np.random.default_rng(0).shuffle(x)
    np.testing.assert_array_equal(ours.numpy(), theirs)


def test_another_thread_sees_writes_that_are_put_off(uncompiled):
    x, seen = lt.asarray(np.zeros(9)), []
    for k in range(100):
        lt.add(x, 1, out=x)
        if k % 30 == 29:
            thread = threading.Thread(target=lambda: seen.append(float(x[4])))
            thread.start()
            thread.join()
    assert seen == [30, 60, 90]


def test_a_loop_lets_go_of_the_arrays_that_it_is_fed(uncompiled, monkeypatch, settings):
    monkeypatch.undo()
    settings.history_limit = 0
    chunk, total = np.ones(1 << 19), lt.zeros(())
    gc.collect()
    tracemalloc.start()
    try:
        for _ in range(120):
            total = total + lt.asarray(chunk).max()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert float(total) == 120 and peak < 40 * chunk.nbytes


def test_a_gradient_passes_through_a_known_loop(uncompiled):
    def decay(x):
        for _ in range(40):
            x = x * 0.5 + x * 0.25
        return x.sum()

    x = lt.asarray(np.ones(5))
    for _ in range(4):
        assert float(decay(x)) == pytest.approx(5 * 0.75**40)
    np.testing.assert_allclose(lt.grad(decay)(x * 2).numpy(), np.full(5, 0.75**40))


def test_a_vast_expression_stays_pending(uncompiled):
    row = lt.arange(10**6)
    for k in range(300):
        grid = (row[:, None] * row + k) % 7
    assert grid.read_value((5, 6)) == (30 + k) % 7


def test_threads_that_read_and_write_meanwhile_lose_nothing(uncompiled):
    x, stop, seen = lt.asarray(np.zeros((2, 40_000))), threading.Event(), []

    def meddle():
        while not stop.wait(0.002):
            x[1] += 1
            seen.append(np.ptp(x[0].numpy()))

    thread, interval = threading.Thread(target=meddle), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        for _ in range(1500):
            x[0] += 1
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)
    assert set(seen) == {0} and x[:, -1].tolist() == [1500, len(seen)]

"""A call that keeps coming makes no node, and its results are tensors like any others."""

import dataclasses
import gc
import pickle
import warnings
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.engine import evaluation, policy
from lazytensor.ops.node import next_serial

START = np.arange(1.0, 7.0)
WARM = 20


def step(u, v):
    return 0.5 * u + v


def warmed(function=step, size=6):
    """A jitted function and two arguments, after so many calls that the next makes no node."""
    fast, (w, v) = lt.jit(function), (lt.asarray(np.resize(START, size)) * 1 for _ in "wv")
    for _ in range(WARM):
        fast(w, v)
    return fast, w, v


def is_bare(tensor):
    return tensor._cell.bare is not None


def test_a_long_loop_makes_few_nodes(platform):
    fast, w, v = warmed()
    u, expected, before = w, START, next_serial()
    for _ in range(200):
        u, expected = fast(u, v), step(expected, START)
    assert u.enqueue().wait().platform is platform
    assert next_serial() - before < 20
    assert_array_equal(u.numpy(), expected)


def test_floats_nests_and_scalars(platform):
    def function(state, dt):
        u, v = state["u"], state["v"]
        return {"u": u[::-1] + dt * v, "v": v * 0.5 + 1}, u.max()

    fast, expected = lt.jit(function), {"u": START, "v": START}
    state = {name: lt.asarray(values) for name, values in expected.items()}
    for k in range(2 * WARM):
        state, most = fast(state, k / 4)
        expected, wanted = function(expected, k / 4)
    assert is_bare(most)
    kept, most = most, most + 1
    most += 1
    assert (kept, most) == (wanted, wanted + 2)
    assert_array_equal(state["u"].numpy(), expected["u"])


@pytest.mark.parametrize("size", [6, 1 << 16])
def test_a_write_reaches_neither_a_buffer_nor_an_earlier_result(platform, size):
    fast, w, v = warmed(size=size)
    u, expected = fast(w, v), 1.5 * np.resize(START, size)
    buffer, later = u.enqueue(), fast(u, v)
    assert is_bare(u) and is_bare(later)
    u[1:] += 1
    lt.enqueue(u)
    assert_array_equal(buffer.numpy(), expected)
    assert_array_equal(later.numpy(), expected * 0.5 + v.numpy())
    expected[1:] += 1
    assert_array_equal(fast(u, v).numpy(), expected * 0.5 + v.numpy())


def test_a_result_is_lent_pickled_viewed_and_differentiated_against(platform):
    fast, w, v = warmed()
    lent = np.asarray(u := fast(w, v))
    lent[0] = 8
    assert_array_equal(fast(u, v).numpy(), step(lent, START))
    assert_array_equal(pickle.loads(pickle.dumps(fast(w, v))).numpy(), 1.5 * START)
    assert_array_equal(fast(w, v)[::-1].enqueue().numpy(), 1.5 * START[::-1])
    u = fast(w, v)
    assert_array_equal(lt.grad(lambda x: (x * u).sum())(START).numpy(), 1.5 * START)
    assert_array_equal(lt.grad(lambda x: fast(x, v).sum())(fast(w, v)).numpy(), np.full(6, 0.5))


def test_a_result_goes_where_it_is_asked_to(compiled_platform):
    fast, w, v = warmed()
    u = fast(w, v)
    assert u.enqueue("host").platform == "host"
    with lt.use_platform("host"):
        assert fast(w, v).enqueue().platform == "host"


def test_its_past_is_on_record(platform):
    fast, w, v = warmed()
    u, frames = w, [START]
    for _ in range(700):
        u = fast(u, v) if len(frames) % 2 else fast(u, u * 0 + len(frames))
        frames.append(step(frames[-1], START if len(frames) % 2 else len(frames)))
    assert_array_equal(u.timeline(3)[-700:], [frame[3] for frame in frames[1:]])
    assert_array_equal(u.rewind(301).numpy(), frames[-302])


def test_a_birth_is_found_and_warned_of(platform):
    fast, w, v = warmed(lambda u, v: lt.sqrt(u - 0.5) ** 2 + 0 * v)
    u = w + 20.25
    with pytest.warns(RuntimeWarning, match="invalid value encountered in sqrt"):
        for _ in range(50):
            u = fast(u, v)
        u.enqueue().numpy()
    assert ((found := lt.find_nonfinite(u)).op, found.index, found.run) == ("sqrt", (0,), WARM + 42)


def test_a_result_keeps_no_argument_alive(platform, settings):
    settings.history_limit = "1MiB"
    fast, w, v = warmed(size=1 << 17)
    u = fast(w, v)
    gone, later = weakref.ref(u._cell.bare.buffer), fast(u, v)
    del u
    gc.collect()
    assert gone() is None and is_bare(later)


@pytest.mark.parametrize("calls", [12, 100])
def test_pending_sums_keep_few_results_alive(platform, settings, monkeypatch, calls):
    settings.history_limit = "1MiB"
    monkeypatch.setattr(policy, "BACKLOG_BYTES", 1 << 20)
    monkeypatch.setattr(evaluation, "_backlog", policy.Backlog())
    fast, u, sums, results = lt.jit(lambda u: u + 1), lt.asarray(np.zeros(1 << 17)), [], []
    for _ in range(calls):
        u = fast(u)
        sums.append(u.sum())
        results.append(weakref.ref(u._node.buffer))
    gc.collect()
    assert sum(each() is not None for each in results) < 8
    assert [float(each) for each in sums] == [(k + 1) << 17 for k in range(calls)]


def test_a_trace_follows_a_result_whose_buffer_it_reads(platform):
    fast, w, v = warmed()
    u = fast(w, v)
    outer = lt.jit(lambda x: x + u.enqueue().numpy())
    assert is_bare(u)
    assert_array_equal(outer(w).numpy(), 2.5 * START)
    u += 1
    assert_array_equal(outer(w).numpy(), 2.5 * START + 1)


def test_a_result_that_is_read_twice_warns_once(scheduled_platform):
    fast, w, v = warmed(lambda u, v: lt.log(u) + v)
    (zeros := w * 0).enqueue()
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in log") as caught:
        u = fast(zeros, v)
        assert_array_equal(u.enqueue().numpy(), u.enqueue().numpy())
    assert len(caught) == 1


def test_it_runs_without_history(platform, settings):
    settings.history_limit = 0
    fast, w, v = warmed()
    assert_array_equal(fast(fast(w, v), v).numpy(), 1.75 * START)


def test_threads_share_a_function_and_a_result(in_four_threads):
    (fast, w, v), found = warmed(), []
    shared = [fast(w, v) for _ in range(200)]
    in_four_threads(lambda k: found.extend(fast(u, v + k)[0] - k + u[0] for u in shared))
    assert [float(each) for each in found] == [3.25] * 800


@pytest.mark.parametrize("calls", [6, 40])
@pytest.mark.parametrize("wrap", [lt.jit, lambda function: function], ids=["jit", "plain"])
@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_an_error_in_a_known_call_is_warned_of_once(wrap, calls, axes):
    function = wrap(lambda x: lt.log(x).transpose(axes))
    with lt.use_platform("native"):
        ones, zeros = (lt.asarray(np.full((200, 300), value)) * 1 for value in (1.0, 0.0))
        lt.enqueue(ones, zeros)
        for k in range(calls + 1):
            with warnings.catch_warnings(record=True, action="always") as caught:
                found = function(zeros if k == calls else ones)
                buffer = found.enqueue()
            assert len(caught) == (k == calls)
        assert "divide by zero encountered in log" in str(caught[0].message)
        assert (buffer.numpy() == -np.inf).all() and lt.find_nonfinite(found).run == calls


@pytest.mark.parametrize("wrap", [lt.jit, lambda function: function], ids=["jit", "plain"])
def test_an_error_that_is_ignored_costs_no_second_run(wrap):
    function, launches = wrap(lambda x: lt.log(x)), []
    with lt.use_platform("native"), np.errstate(all="ignore"):
        inputs = [lt.asarray(np.full(60_000, value)) * 1 for value in (1.0, 0.0)]
        lt.enqueue(*inputs)
        for k in range(40):
            before = lt.stats().launches
            function(inputs[k % 3 == 2]).enqueue()
            launches.append(lt.stats().launches - before)
    assert launches == [1] * 40


def test_plain_code_has_an_encore_too(compiled_platform):
    w, v = (lt.asarray(START) * 1 for _ in "wv")
    results = []
    for k in range(3 * WARM):
        results.append(u := step(w, v) + k * 0.25)
        buffer = u.enqueue()
    assert is_bare(u) and buffer.platform is compiled_platform
    u[0] = 0
    assert_array_equal(buffer.numpy(), 1.5 * START + k * 0.25)
    assert_array_equal(results[:-1], [1.5 * START + j * 0.25 for j in range(k)])
    assert_array_equal(results[-2].timeline(1)[-20:], 3 + 0.25 * np.arange(k - 20, k))


def test_a_write_in_place_makes_no_node_for_what_it_only_reads(compiled_platform):
    start = np.arange(40_000.0)
    w, total = lt.asarray(start) * 1, lt.asarray(start) * 1
    for k in range(3 * WARM):
        lt.enqueue(v := w + 1)
        kept = total.enqueue() if k % 25 == 0 else None
        total += v * 2
        total.enqueue()
        if kept is not None:
            assert_array_equal(kept.numpy(), start + k * 2 * (start + 1))
    assert is_bare(v)
    assert_array_equal(total.numpy(), start + 3 * WARM * 2 * (start + 1))
    assert_array_equal(total.timeline(1)[-5:], 1 + 4 * np.arange(3 * WARM - 4, 3 * WARM + 1))


def test_each_call_writes_its_argument_in_place(compiled_platform):
    @lt.jit
    def add(x, v):
        x[:8] += v[:8]
        return x * 2

    (x, v), arrays = (lt.asarray(np.ones(40_000)) * 1 for _ in "xv"), []
    lt.enqueue(x, v)
    for _ in range(2 * WARM):
        doubled = add(x, v)
        add(doubled, v)
        arrays.append(id(x._node.buffer._data))
        assert doubled._node.state.has_one_holder
    assert len(set(arrays)) == 1 and x.numpy()[7] == 1 + 2 * WARM


def test_plain_code_leaves_its_inputs_free_to_be_written(compiled_platform):
    w, expected = lt.asarray(START) * 1, START.copy()
    for k in range(4 * WARM):
        u, part = (w + 1)[1:], w * 3
        lt.enqueue(u, part)
        assert_array_equal(u.numpy(), expected[1:] + 1)
        assert_array_equal(part.numpy(), expected * 3)
        if k % 11 == 10:
            w[2] = expected[2] = k
            w.enqueue()


@pytest.mark.parametrize("wrap", [lt.jit, lambda function: function], ids=["jit", "plain"])
def test_a_buffer_warns_though_its_tensor_has_been_rebound(scheduled_platform, wrap):
    function, u = wrap(lambda u: lt.sqrt(u - 0.5) ** 2), lt.asarray(np.full(6, 4.25)) * 1
    with pytest.warns(RuntimeWarning, match="invalid value encountered in sqrt"):
        for _ in range(12):
            buffer, u = u.enqueue(), function(u)
            buffer.numpy()


def test_a_timeline_of_one_input_crosses_epochs(compiled_platform):
    fast, w = lt.jit(lambda w, k: w * 0.5 + k), lt.asarray(np.zeros(6))
    for k in range(400):
        u = fast(w, float(k))
    assert_array_equal(u.timeline(1, runs=390), np.arange(10.0, 400.0))


def test_an_argument_that_holds_itself_is_an_error_and_no_crash():
    @dataclasses.dataclass(frozen=True)
    class Options:
        def __post_init__(self):
            object.__setattr__(self, "again", self.__post_init__)

    with pytest.raises(RecursionError):
        lt.jit(lambda u, options: u + 1)(lt.asarray(START), Options())


@pytest.mark.parametrize("wrap", [lt.jit, lambda function: function], ids=["jit", "plain"])
def test_new_inputs_go_with_their_results(compiled_platform, wrap):
    function, inputs = wrap(lambda x: x * 3), []
    for k in range(40):
        x = lt.asarray(np.full(30_000, float(k)))
        inputs.append(weakref.ref(x._node.buffer))
        assert function(x).numpy()[0] == 3 * k
    assert sum(each() is not None for each in inputs) <= 2

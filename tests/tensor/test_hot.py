"""Hot small work runs at once in NumPy, and means what recorded work does."""

import gc
import inspect
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.functions.dispatch import bounds
from lazytensor.ops.node import next_serial
from lazytensor.runtime import places
from lazytensor.tensor import core

PASSES = 4 * places.RECORDED_PASSES
LARGE = 600


@pytest.fixture(autouse=True)
def automatic(settings):
    settings.platform = "auto"


def nodes_built(work):
    before = next_serial()
    work()
    return next_serial() - before - 1


def recurrence(xp, steps):
    x = xp.arange(steps * 1.0)
    for i in range(1, steps):
        x[i] = x[i] * 0.5 + x[i - 1]
    return x


def rows_of_a_large_matrix(xp, steps):
    a = xp.asarray(np.arange(LARGE * LARGE).reshape(LARGE, LARGE) % 7)
    for k in range(steps):
        i = k % (LARGE - 1)
        a[i + 1, : i + 1] += np.int64(3) * a[i, : i + 1] % 5
        a[i, i] -= a[i, :i] @ a[:i, i] % 11
    return a


def functions(xp, steps):
    state, total = xp.array([1.0, 2.0, 3.0]), 0
    for _ in range(steps):
        x, y, z = state
        state = xp.array([y, z, (x + y) % 5]) + xp.ones(3)
        grid = xp.outer(state, state).T.copy()
        grid[grid > 9] = 0
        total += xp.where(grid > 2, grid, -1).sum(axis=0)[state.argmax()] + abs(-state).max()
        xp.minimum(state, 4, out=state)
    return xp.append(state, total)


def pending_inputs(xp, steps):
    table, total = xp.arange(LARGE * LARGE) * 2, 0
    for k in range(steps):
        total += int(table[k])
    return xp.asarray(total)


def columns_of_new_arrays(xp, steps):
    """Small results of the first passes are still pending when the arrays are next written."""
    a, b = xp.zeros((LARGE, LARGE), int), xp.ones((LARGE, LARGE), int)
    for k in range(steps):
        j = k % LARGE
        before = a[:, j - 1] * 3
        a[:, j] = (before + b[:, j]) % 7
        b[:, j] += a[:, j] - before
    return a + b


def draws(xp, steps):
    rng, legacy, total = xp.random.default_rng(1), xp.random.RandomState(2), xp.zeros(3)
    for _ in range(steps):
        total += rng.random(3) + rng.normal(size=3) * rng.integers(5) + legacy.rand(3)
        total -= xp.add.outer(total, rng.uniform(0, 1, 2)).max(axis=1) + xp.triu(xp.eye(3))[0]
    return total


def following_pointers(xp, steps):
    table, at = xp.asarray(np.arange(10**6).reshape(-1, 8) % 7), xp.arange(3).argmax()
    for row in table[:steps]:
        at = row[at]
    return xp.asarray(at)


def lists_of_results(xp, steps):
    x, states, pairs = xp.zeros(LARGE), [], []
    for k in range(steps):
        x = x + k
        states.append(x)
        pairs.append((x[0], k))
    return xp.stack(states)[:, :2] + xp.array(pairs) + xp.mean(states)


LOOPS = [
    following_pointers,
    lists_of_results,
    recurrence,
    rows_of_a_large_matrix,
    functions,
    pending_inputs,
    columns_of_new_arrays,
    draws,
]


@pytest.mark.parametrize("loop", LOOPS)
def test_a_longer_loop_builds_no_more_nodes(loop):
    assert_array_equal(loop(lt, 3 * PASSES), loop(np, 3 * PASSES), strict=True)
    short, long = (nodes_built(lambda n=n: loop(lt, n)) for n in (3 * PASSES, 30 * PASSES))
    assert long <= short + 20


def test_memory_stays_flat(settings):
    settings.history_limit = 1 << 16

    def peak(steps):
        tracemalloc.start()
        try:
            functions(lt, steps)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(PASSES)
    assert peak(3000) < peak(300) + 20_000


@pytest.mark.parametrize("side", [4, LARGE])
@pytest.mark.parametrize(
    "share",
    [lambda u: u + 0, lt.copy, lt.Tensor.numpy, lt.Tensor.enqueue, lambda u: u.op, np.asarray],
)
def test_a_hot_write_reaches_nothing_made_earlier(side, share):
    u, taken = lt.asarray(np.zeros((side, side))), {}
    for k in range(PASSES):
        u[1, 1] += 1
        if k % 20 == 19:
            taken[k + 1] = share(u)
    assert u[1, 1] == PASSES
    assert [float(lt.asarray(each)[1, 1]) for each in taken.values()] == [*taken]


def test_a_loan_of_a_copy_misses_what_hot_work_reads():
    a = lt.asarray(np.zeros(8))
    for k in range(PASSES):
        first = a[0]
        if k == PASSES - 2:
            np.asarray(a.copy())[0] = 5
    assert first == 0


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:, ::-2],
        lambda x: x.T,
        lambda x: x.reshape(-1)[3:9],
        lambda x: x.T[1],
        lambda x: x[None, 2],
        lambda x: x[:0],
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_views_that_hot_work_took_stay_views(view, order):
    def program(xp):
        for _ in range(PASSES):
            base = xp.ones((3, 4), order=order) + 1
            part = view(base)
            part += 1
        part *= 5
        base -= 2
        base[1] = 7
        return base, part, part.strides if part.size > 4 else None, base.flags.f_contiguous

    for found, expected in zip(program(lt), program(np), strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("rows", [slice(None), slice(1, 3)])
def test_a_hot_reshape_is_lent_without_a_copy(rows):
    for _ in range(PASSES):
        base = lt.zeros((4, 6))
        view = base[rows].reshape(-1, 4)
    np.from_dlpack(view, copy=False)[1, 1] = 5
    assert base[rows][0, 5] == 5


def test_a_hot_place_keeps_huge_work_lazy():
    def table(n):
        ramp = lt.arange(n)
        return lt.zeros((n, n)) + lt.outer(ramp, ramp) + ramp[:, None] * ramp

    for n in [3] * PASSES + [30_000, 10**6]:
        assert table(n).read_value((2, 2)) == 8


def test_only_small_picks_run_at_once():
    tall, rows = lt.asarray(np.zeros((10_000, 2))), lt.asarray(np.zeros(500, int))
    for _ in range(PASSES):
        small, large = tall[rows], tall[:, rows]
    assert (small.op.buffer is None, large.op.buffer is None) == (False, True)


def test_large_work_at_hot_places_is_still_fused():
    u = lt.asarray(np.zeros((LARGE, LARGE)))
    for _ in range(PASSES):
        before = lt.stats().launches
        v = lt.sqrt((u + 1)[1:] * 4)
        assert lt.stats().launches == before
    assert v.read_value(0) == 2


@pytest.mark.parametrize("name", sorted(bounds.BOUNDS.keys() - {"accumulate", "reduce"}))
def test_out_is_where_numpy_has_it(name):
    """Otherwise NumPy would write into an array that has been opened only for reading."""
    ours, numpys = next(
        (getattr(m, name), getattr(n, name))
        for m, n in [(lt.fft, np.fft), (lt, np), (lt.linalg, np.linalg)]
        if hasattr(n, name)
    )
    if not (isinstance(numpys, np.ufunc) or inspect.isbuiltin(inspect.unwrap(numpys))):
        assert position_of_out(ours) == position_of_out(numpys)


def position_of_out(function):
    named = inspect.signature(function).parameters.values()
    names = [each.name for each in named if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return names.index("out") if "out" in names else None


def test_errors_are_numpys():
    x = lt.arange(4.0)
    for k in range(PASSES):
        with pytest.raises(IndexError):
            x[4 + k]
        with pytest.raises(ValueError, match="broadcast"):
            x + x[:3]
        with pytest.raises(ValueError, match="read-only"):
            lt.broadcast_to(x, (2, 4))[0] = 1
        with pytest.raises(FloatingPointError), np.errstate(divide="raise"):
            1 / x


def doubled(steps):
    x = lt.ones(3)
    for _ in range(steps):
        x = x * 2
    return x


def test_explain_goes_through_hot_work():
    story = str((doubled(PASSES) + 1).explain(0))
    assert "x = x * 2" in story
    assert doubled(PASSES).explain(0).run == 2 * PASSES - 1


def test_kept_history_and_named_platforms_are_never_hot():
    assert isinstance(doubled(PASSES).op, lt.ops.Stored)
    with lt.keep_history():
        assert isinstance(doubled(PASSES).op, lt.ops.Dual)
    assert isinstance(doubled(PASSES).op, lt.ops.Stored)
    with lt.use_platform("native"):
        assert doubled(PASSES).enqueue().platform.name == "native"


def test_jit_follows_hot_writes_to_what_it_captures():
    weights = doubled(PASSES) * 0
    scaled = lt.jit(lambda x: x * weights[1:] + 1)
    for k in range(PASSES):
        weights[1] = k
        assert scaled(lt.ones(2)).tolist() == [k + 1, 1]


@pytest.mark.parametrize("columns", [4, 200])
def test_threads_lose_no_hot_write(columns, in_four_threads):
    out = lt.zeros((800, columns))

    def fill(first):
        for i in range(first, len(out), 4):
            out[i] = i
            out[i, 0] += 1
            if i % 100 < 4:
                assert float((out + 0)[i, 0]) == i + 1

    in_four_threads(fill)
    assert_array_equal(out[:, :2], np.arange(800.0)[:, None] + [1, 0])


def test_places_are_forgotten_past_their_limit(monkeypatch):
    monkeypatch.setattr(places, "_MOST_PLACES", 50)
    x = lt.ones(2)
    for k in range(200):
        assert eval(f"x + {k}", {"x": x}).shape == (2,)
    gc.collect()
    assert len(places.known) <= 50


@pytest.mark.skipif(not core.IS_COMPILED, reason="these tests have just run without it")
def test_the_same_holds_without_the_compiled_module():
    program = (
        "import importlib.machinery as m, importlib.util as u, sys, pytest; "
        "find = m.PathFinder.find_spec; "
        "plain = lambda name: f'{sys.argv[1]}/{name.replace(chr(46), chr(47))}.py'; "
        "compiled = lambda name, spec: name.startswith('lazytensor.') and spec "
        "    and isinstance(spec.loader, m.ExtensionFileLoader); "
        "m.PathFinder.find_spec = lambda name, *rest: u.spec_from_file_location(name, plain(name)) "
        "    if compiled(name, spec := find(name, *rest)) else spec; "
        "from lazytensor.tensor import core; assert not core.IS_COMPILED; "
        "sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', *sys.argv[2:]]))"
    )
    root, here = Path(core.__file__).parents[2], Path(__file__)
    tests = [here.with_stem(f"test_{name}") for name in ("hot", "hot_idioms", "indexing", "tensor")]
    command = [sys.executable, "-c", program, root, *tests, "-k", "not opencl and not native"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=here.parents[2])
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-1000:]

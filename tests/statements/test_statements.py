"""Fused statements give NumPy's bits and warnings, by its loops or by their kernels."""

import dis
import gc
import itertools
import math
import tracemalloc
import warnings
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.ops import table
from lazytensor.runtime import places
from lazytensor.statements import forms, kernels, rules

from . import looping


def test_random_loops_agree_with_numpy():
    warned = [looping.check(seed, exact=seed % 2) for seed in range(400)]
    assert sum(map(bool, warned)) > 40


def test_random_loops_agree_as_they_become_hot(monkeypatch):
    monkeypatch.setattr(places, "RECORDED_PASSES", 3)
    for seed in range(400, 500):
        looping.check(seed, sums=False)


def test_random_loops_agree_through_kernels(compiling):
    for seed in range(500, 540):
        looping.check(seed)
    assert len(compiling) > 15


def put_off(x):
    for _ in range(10_000):
        # After several threads have been at work, large ops are NumPy's for a while.
        if (found := x * 2 + 1)._term is not None:
            return found
    raise AssertionError("nothing is put off")


def awkward(dtype):
    """Every pair of some numbers that ops treat specially, as two arrays."""
    numbers = [
        0.0,
        -0.0,
        1,
        -1,
        2.5,
        7,
        63,
        -128,
        255,
        1e-310,
        1e38,
        1e308,
        np.inf,
        -np.inf,
        np.nan,
    ]
    with np.errstate(all="ignore"):
        line = np.array(numbers * 2).astype(dtype)
    return np.repeat(line, len(line)), np.tile(line, len(line))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?"])
def test_every_op_that_compiles_gives_numpys_bits(dtype, compiling):
    """Eight ops share a kernel, which picks one of them."""
    arrays, checks = awkward(dtype), []
    with np.errstate(all="ignore"):
        for function in rules.ROWS:
            types = rules.resolved(function, (np.dtype(dtype),) * function.nin)
            if types and rules.compiles(function, types[:-1], types[-1]):
                expected = function(*arrays[: function.nin])
                name, given = function.__name__, ", ".join("ab"[: function.nin])
                checks.append((f"lt.{name}({given})", expected))
        names = {"lt": lt, "a": lt.asarray(arrays[0]), "b": lt.asarray(arrays[1])}
        for first in range(0, len(checks), 8):
            some = checks[first : first + 8]
            choices = [f"lt.where(k == {j}, {text}, " for j, (text, _) in enumerate(some)]
            code = compile("".join(choices) + "0.0" + ")" * len(some), "<ops>", "eval")
            for k, (text, expected) in [*enumerate(some)] * 3:
                names["k"] = lt.full(len(expected), k)
                found, known = np.array(eval(code, names)), ~np.isnan(expected)
                assert_array_equal(found, expected.astype(found.dtype), text)
                assert_array_equal(np.signbit(found)[known], np.signbit(expected * 1.0)[known])
    assert compiling and len(checks) > len(table.COMPARISONS)


@pytest.mark.parametrize("size", [5, 100, 5000])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_fault_warns_at_its_own_line_under_its_own_errstate(size, in_place, compiling):
    def program(xp):
        x, y = xp.ones(size), xp.ones(size)
        for k in range(6):
            y[size // 2] = -float(k == 4) or 1
            with np.errstate(divide="ignore"):
                quiet = 1 / (x - x)
            root = xp.sqrt(y * 2)
            if in_place:
                y[...] = xp.sqrt(y + 0.0) * 2
            float(quiet[0] + root[0])
        return y

    def warned(xp):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = np.array(program(xp))
        return found.tobytes(), sorted((w.filename, w.lineno, str(w.message)) for w in caught)

    assert warned(lt) == warned(np) and len(warned(np)[1]) == 1 + in_place


def test_a_fault_warns_under_the_filters_of_its_own_time():
    x, y = -lt.ones(100), lt.ones(100)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for k in range(3):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "invalid value")
                quiet = lt.sqrt(x)
            loud = y / (x + 1)
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                x[0] = -1
            assert len(caught) == k + 1 and math.isnan(quiet[0]) and math.isinf(loud[0])
    assert {str(each.message) for each in caught} == {"divide by zero encountered in divide"}


def test_errstate_raises_at_the_op():
    x = lt.zeros(100)
    for _ in range(3):
        with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
            x / x


@pytest.mark.parametrize("size", [100, 100_000])
@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x: x.__setitem__(3, 9),
        lambda x: x.__imul__(9),
        lambda x: lt.multiply(x, 9, out=x),
        lambda x: np.asarray(x).fill(9),
        lambda x: (x.fill(9), x.numpy()),
        lambda x: (x[1:].sort(), x[1:].write(9), x.enqueue("native").wait()),
        lambda x: lt.jit(lambda y: y.__imul__(9))(x).numpy(),
    ],
)
def test_an_op_that_is_put_off_keeps_its_operands_values(size, overwrite):
    for start in (lt.ones(size), lt.asarray(np.ones(size)).to_device("auto")):
        before = put_off(start)
        overwrite(start)
        assert_array_equal(before, np.full(size, 3.0))


def test_an_op_on_a_dead_copy_keeps_its_values_when_the_original_is_written_in_place():
    with lt.use_platform("native"):
        x = lt.asarray(np.ones(100_000))
        twin = x.copy()
        x[1:] = 9
    before = put_off(twin)
    del twin
    x.enqueue("native").wait()
    assert_array_equal(before, np.full(100_000, 3.0))


def test_numpys_own_arrays_are_read_at_once():
    x, plain = lt.ones(100), np.ones(100)
    for _ in range(2):
        results = [x * plain, plain * x, lt.add(x, plain), lt.where(x > 0, plain, 0)]
    plain[:] = 5
    assert [float(each.sum()) for each in results] == [100, 100, 200, 100]


def test_a_statement_makes_no_temporaries(settings):
    settings.history_limit = 0
    u, v = lt.ones((300, 300)), lt.ones((300, 300))
    put_off(u)
    try:
        for k in range(3):
            u[1:-1, 1:-1] = 0.25 * (v[2:, 1:-1] + v[:-2, 1:-1] + v[1:-1, 2:] + v[1:-1, :-2])
            v += 0.5 * u - 1
            if not k:
                tracemalloc.start()
        assert tracemalloc.get_traced_memory()[1] < u.nbytes // 8
    finally:
        tracemalloc.stop()
    assert u[5, 5] == -0.25


def test_a_loop_that_reads_nothing_keeps_one_step():
    total, arrays = lt.zeros(1000), []
    for _ in range(50):
        noise = lt.ones(1000)
        arrays.append(weakref.ref(noise._array))
        total = total + noise
    gc.collect()
    assert sum(array() is not None for array in arrays) <= 2
    assert total[0] == 50


def test_places_that_share_a_slot_keep_one_step():
    def spaced(count):
        gap, names = "    pass\n" * count, {}
        exec(f"def step(x):\n    kept = x * 2\n{gap}    x * 3\n    return kept", names)
        return names["step"]

    first, second = [op.offset for op in dis.get_instructions(spaced(0)) if op.argrepr == "*"]
    step, arrays, kept = spaced(2**14 - (second - first) // 2), [], []
    for _ in range(20):
        whole = lt.ones(1000)
        arrays.append(weakref.ref(whole._array))
        kept.append(step(whole[:20]))
    assert sum(array() is not None for array in arrays) <= 2
    assert all(each[0] == 2 for each in kept)


@pytest.mark.parametrize("name", ["median", "nanmedian", "percentile", "nanpercentile", "quantile"])
def test_overwrite_input_leaves_shared_memory_alone(name):
    values, given = np.arange(40.0)[::-1], () if "median" in name else (0.5,)
    x, function = lt.asarray(values), getattr(lt, name)
    for _ in range(3):
        snapshot, before = x.numpy(), put_off(x)
        found = function(x, *given, overwrite_input=True), function(x, *given, None, None, True)
        assert found == (getattr(np, name)(values, *given),) * 2
        assert_array_equal([snapshot, x, before], [values, values, values * 2 + 1])


@pytest.mark.parametrize(
    "call",
    [
        lambda a: lt.argsort(a),
        lambda a: a.argpartition(20),
        lambda a: lt.lexsort((a, a[::-1])),
        lambda a: lt.unique(a, return_counts=True)[1],
        lambda a: lt.isin(a, test_elements=a[a][:1], kind="sort"),
        lambda a: lt.searchsorted(a[lt.argsort(a)], v=a, side="right"),
        lambda a: lt.digitize(a, a[lt.argsort(a)]),
    ],
)
def test_any_byte_but_0_is_ordered_as_the_same_true(call):
    raw = np.random.default_rng(0).choice([0, 1, 2, 128, 255], 36).astype(np.uint8)
    for _ in range(2):
        assert_array_equal(call(lt.asarray(raw.view(bool))), call(lt.asarray(raw != 0)))


def test_inexact_ops_have_numpys_bits_in_any_target():
    def program(xp):
        z = xp.asarray(np.random.default_rng(0).random((200, 8)).view(complex))
        x = xp.asarray(np.random.default_rng(1).random((200, 4)))
        for _ in range(3):
            z[:, 0] = z[:, 1] * z[:, 2]
            z[::-1, 3:] = z[:, :1] * z[:, 1:2]
            for k in range(20):
                z[k, 1:2] = z[k, :1] * z[k, 2:3]
            x[:, 0] = xp.exp(x[:, 1])
            x[::-1, 2] = x[:, 3] ** 1.7
        return np.array(z).tobytes(), np.array(x).tobytes()

    assert program(lt) == program(np)


def test_a_long_expression_is_cut():
    function = eval("lambda x: x" + " + x * 2" * 300)
    for _ in range(2):
        assert_array_equal(function(lt.arange(100.0)), np.arange(100.0) * 601)


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16", "i4"])
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[::2, ::-1], lambda a: a.T[:, 1:]])
def test_small_products_have_numpys_bits(dtype, view):
    def products(xp):
        a = view(xp.asarray((np.random.default_rng(0).random((20, 20)) * 9).astype(dtype)))
        row, column = a[1], a[:, 1]
        return [row @ a[2], a @ row, column @ a, a @ a.T, xp.dot(row, a[2]), xp.dot(column, column)]

    for found, expected in zip(products(lt) + products(lt), products(np) * 2, strict=True):
        assert_array_equal(np.array(found), expected, strict=True)


@pytest.mark.parametrize("shape", [(7,), (20_001,), (300, 41), (5, 3000), (9, 8, 70)])
@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
def test_sums_have_numpys_bits(shape, dtype):
    values = np.random.default_rng(0).random(shape).astype(dtype)
    x = lt.asarray(values)
    for axis in (None, None, 0, -1, tuple(range(len(shape)))[::2]):
        for form in (lambda a: a, lambda a: a * 3 + 1, lambda a: a[::-2], lambda a: a[..., 1:] - 1):
            assert_array_equal(np.array(form(x).sum(axis)), form(values).sum(axis), strict=True)


@pytest.mark.parametrize("columns", [40, 5000])
def test_threads_share_the_tape(columns, in_four_threads):
    shared, found = lt.zeros((4, columns)), {}

    def work(row):
        own = lt.zeros(columns)
        for k in range(300):
            before = shared[row] * 2 + 1
            shared[row] += own * 0 + 1
            own = own + before
            if k % 50 == row:
                shared.enqueue().wait()
        found[row] = own.tolist()

    in_four_threads(work)
    assert found == {row: [300**2] * columns for row in range(4)}
    assert_array_equal(shared, np.full(shared.shape, 300))


def test_forms_are_forgotten_past_their_limit(compiling, monkeypatch):
    monkeypatch.setattr(kernels, "FIRST_REVIEW", math.inf)
    forms.forget()
    x = lt.ones(600)
    for symbols in itertools.product("+-*/", repeat=6):
        function = eval("lambda x: " + "(" * 6 + "x" + "".join(f" {s} 2)" for s in symbols))
        assert [function(x)[0], function(x)[0]] == [function(1.0)] * 2
    assert 0 < forms.forget() <= 1024


def test_no_finalizer_runs_in_the_middle_of_a_statement(compiling, monkeypatch):
    x, one, seen = lt.ones(600), lt.ones(600), []

    class Request:
        due = math.inf

        def __init__(self, steps, moves):
            weakref.finalize(self, lambda: seen.append(float(x[0])))

        def poll(self, rent):
            return 0

    monkeypatch.setattr(kernels, "Request", Request)
    for symbols in itertools.product("+-*/", repeat=6):
        text = "x += " + "(" * 6 + "one" + "".join(f" {s} 2)" for s in symbols) + " * 0 + 1"
        code = compile(text, "<step>", "exec")
        for _ in range(2):
            exec(code, {"x": x, "one": one})
            assert set(seen) <= {float(x[0])}
            if seen:
                return
    raise AssertionError("no form is dropped")

"""`jit` changes speed, not meaning."""

from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from tests.fuzz.emulation import EmulatedGpu
from tests.transforms.counting import counted

RAMP = np.arange(12, dtype=np.float32).reshape(3, 4)
LARGE = 1 << 16


def test_one_trace_serves_new_values_and_floats(platform):
    fast, traces = counted(lambda x, dt: (x * (dt / 2) + 1).sum(axis=1))
    for k in range(4):
        result = fast(lt.asarray(RAMP + k), 0.5 * k)
        assert result.op.buffer.platform is platform
        assert_array_equal(result.numpy(), ((RAMP + k) * (0.25 * k) + 1).sum(axis=1), strict=True)
    assert len(traces) == 1


def test_shapes_dtypes_and_python_values_select_a_trace():
    fast, traces = counted(lambda x, n: x * n)
    flags = RAMP > 4
    for x, n in [(RAMP, 2), (RAMP, 3), (RAMP[:1], 3), (flags, 1), (flags, True), (RAMP, 2)]:
        assert_array_equal(fast(lt.asarray(x), n).numpy(), x * n, strict=True)
    assert len(traces) == 5


def test_nested_arguments_and_results(platform):
    Pair = namedtuple("Pair", "low high")
    fast = lt.jit(
        lambda d, *, k: {"r": [Pair(d["a"][0] - k, d["b"] + k)], "n": 3, "s": d["b"].sum()}
    )
    for k in (1.0, 2.0):
        got = fast({"a": [lt.asarray(RAMP)], "b": RAMP}, k=k)
        assert got["n"] == 3 and float(got["s"]) == 66
        assert_array_equal(got["r"][0].low.numpy(), RAMP - k, strict=True)
        assert_array_equal(got["r"][0].high.numpy(), RAMP + k, strict=True)


@pytest.mark.parametrize("size", [8, LARGE])
def test_writes_to_arguments_are_replayed(platform, size):
    def step(u, rate):
        u[1:-1] += rate * (u[2:] - u[:-2])
        u[0] = 7
        return u[::2]

    expected = np.arange(size, dtype=np.float64) ** 2
    u, fast, kept = lt.asarray(expected), lt.jit(step), []
    for k in range(4):
        if k == 2:
            kept = [u + 0, expected.copy()]
        view, wanted = fast(u, 0.25), step(expected, 0.25)
    view[1] = wanted[1] = -1
    assert_array_equal(u.numpy(), expected)
    assert_array_equal(kept[0].numpy(), kept[1])


def test_a_replayed_write_reuses_its_memory(compiled_platform):
    @lt.jit
    def poke(u):
        u[:4] += 1

    u = lt.asarray(np.zeros(LARGE))
    poke(u)
    before = u.numpy().ctypes.data
    poke(u)
    assert u.numpy().ctypes.data == before
    assert u.numpy()[:5].tolist() == [2, 2, 2, 2, 0]


def test_writes_reach_views_and_numpy_arrays():
    @lt.jit
    def double(x):
        x *= 2

    base, plain = lt.asarray(RAMP), RAMP.copy()
    for row in (0, 2):
        double(base[row])
        double(plain[row])
    assert_array_equal(base.numpy(), RAMP * [[2], [1], [2]])
    assert_array_equal(plain, base.numpy())


def test_aliased_arguments_see_each_others_writes():
    def mix(a, b):
        a += 1
        return a * b

    fast = lt.jit(mix)
    for pick in (lambda x: (x[0], x[1] + 0), lambda x: (x[0], x[0]), lambda x: (x[0], x[0, ::-1])):
        assert_array_equal(fast(*pick(lt.asarray(RAMP))).numpy(), mix(*pick(RAMP.copy())))


def test_random_draws_advance(platform):
    def draw(rng):
        return rng.random(5) + rng.integers(9, size=5)

    jitted, plain = lt.random.default_rng(3), lt.random.default_rng(3)
    fast, traces = counted(lambda: draw(jitted))
    for _ in range(3):
        assert_array_equal(fast().numpy(), draw(plain).numpy())
    assert len(traces) == 1


def test_captured_tensors_are_never_stale():
    weight, holder = lt.asarray(RAMP), {"bias": lt.asarray(RAMP)}
    fast = lt.jit(lambda x: x * weight + holder["bias"])
    x = lt.ones(4, dtype="float32")
    assert_array_equal(fast(x).numpy(), 2 * RAMP)
    weight[...] = 0
    assert_array_equal(fast(x).numpy(), RAMP)
    old, weight = weight, lt.asarray(-RAMP)
    assert not fast(x).numpy().any() and not old.numpy().any()
    holder["bias"] = lt.asarray(3 * RAMP)
    assert_array_equal(fast(x).numpy(), 2 * RAMP)


def test_writes_to_captured_tensors_are_replayed():
    total = lt.zeros(4)

    def add(x):
        total[...] += x

    fast, traces = counted(add)
    for _ in range(5):
        fast(lt.ones(4))
    assert total.tolist() == [5] * 4 and len(traces) == 2


def test_forcing_a_value_names_static():
    def pick(x, dt):
        return x if dt > 0 else -x

    with pytest.raises(lt.TraceError, match="static="):
        lt.jit(pick)(lt.ones(2), 1.0)
    fast = lt.jit(pick, static="dt")
    assert fast(lt.ones(2), 1.0).tolist() == [1, 1] and fast(lt.ones(2), dt=-1.0).tolist() == [
        -1,
        -1,
    ]
    with pytest.raises(ValueError, match="no such argument"):
        lt.jit(pick, static="step")
    with pytest.raises(TypeError, match="can't be static"):
        fast(lt.ones(2), lt.ones(()))


def test_a_result_can_be_explained(platform):
    fast = lt.jit(lambda x: lt.log(x - 3) * 2)
    fast(lt.asarray(RAMP + 9))
    found = lt.find_nonfinite(fast(lt.asarray(RAMP)))
    assert (found.op, found.index, found.filename) == ("log", (0, 0), __file__)


def test_a_bad_computed_index_raises_at_the_call(platform):
    fast = lt.jit(lambda x, i: x[i * 2])
    x = lt.asarray(RAMP[0])
    assert fast(x, lt.asarray([1, 0])).tolist() == [2, 0]
    with pytest.raises(IndexError, match="test_jit"):
        fast(x, lt.asarray([1, 2]))


def test_a_huge_result_stays_lazy():
    fast = lt.jit(lambda x: x[:, None] + x)
    assert fast(lt.arange(10**6)).read_value((5, 999_999)) == 1_000_004


def test_a_hot_function_moves_up_from_host(settings):
    settings.thresholds = {"native": 3e7}
    fast, x = lt.jit(lambda x: x * x + x), lt.asarray(np.ones(LARGE * 8))
    places = [fast(x).op.buffer.platform.name for _ in range(80)]
    assert places[0] == "host" and places[-1] == "native"


def test_a_reshape_of_an_argument_is_a_view_just_when_it_is_in_numpy():
    def clear_first(a):
        a.reshape(-1)[0] = -1
        return a.T.reshape(-1)

    fast = lt.jit(clear_first)
    for view in (lambda a: a, lambda a: a.T, lambda a: a):
        ours, theirs = lt.asarray(RAMP[:, :3]), RAMP[:, :3].copy()
        found, expected = fast(view(ours)), clear_first(view(theirs))
        ours += 1
        theirs += 1
        assert_array_equal(ours, theirs)
        assert_array_equal(found, expected)


def test_a_gpu_compiles_in_the_floats_that_a_function_names():
    gpu, sources = EmulatedGpu(), []
    build = gpu.compile
    gpu.compile = lambda source: sources.append(source) or build(source)
    fast = lt.jit(lambda x, step: x * 0.375 + step)
    with lt.use_platform(gpu):
        for step in (0.5, 0.25):
            assert_array_equal(fast(lt.asarray(RAMP), step).numpy(), RAMP * 0.375 + step)
    (source,) = sources
    assert hex(np.float32(0.375).view(np.uint32)) in source and "arguments.s0" in source


def test_named_floats_keep_every_bit(scheduled_platform):
    def function(x):
        ends = x * 1.0 + 0.0, x - 0.0, x * -0.0, 0.0 - x, x / 3.0, x * np.inf, x * 1e-40
        return *ends, x + np.nan, x < np.nan, x / 0.0, (x + 1e8) - 1e8

    for dtype in (np.float32, np.float64):
        data = np.array([-0.0, 0.0, 1e-39, -0.7, 5, np.inf, np.nan], dtype)
        with np.errstate(all="ignore"):
            expected = function(data)
        for got, wanted in zip(lt.jit(function)(lt.asarray(data)), expected, strict=True):
            assert_array_equal(got.numpy(), wanted, strict=True)
            assert_array_equal(
                np.signbit(got.numpy()[wanted == 0]), np.signbit(wanted[wanted == 0])
            )


def test_a_static_float_that_keeps_changing_compiles_few_kernels(scheduled_platform):
    fast = lt.jit(lambda x, rate: (x - rate) / (x + 1.5), static="rate")
    before = lt.stats().compiles
    for rate in np.linspace(0.1, 0.9, 12).tolist():
        assert_array_equal(fast(lt.asarray(RAMP), rate).numpy(), (RAMP - rate) / (RAMP + 1.5))
    assert lt.stats().compiles - before <= 2


def test_a_constant_may_be_given_for_an_array(scheduled_platform):
    doubled = lt.jit(lambda x: x * 2)
    assert [doubled(lt.asarray(np.array(k + 0.5))).item() for k in range(3)] == [1, 3, 5]


def test_a_result_in_another_order_takes_one_kernel(compiled_platform):
    def shifted(x):
        return x.transpose(2, 0, 1) + 1

    fast, data = lt.jit(shifted), np.arange(60_000.0).reshape(100, 200, 3)
    x = lt.asarray(data)
    for _ in range(3):
        before = lt.stats().launches
        found = fast(x)
        assert np.array_equal(found.enqueue().numpy(), shifted(data))
        assert lt.stats().launches == before + 1 and found.strides == shifted(data).strides
        found[0, 0] = -1
        assert found[0, :2, 0].tolist() == [-1, 601]


@pytest.mark.parametrize(
    "copy",
    [
        lambda u: u.copy(),
        lambda u: u.astype(u.dtype)[::-1],
        lambda u: u.copy().reshape(2, -1),
        lambda u: u.reshape(2, -1).flatten(),
    ],
)
@pytest.mark.parametrize("is_jitted", [False, True])
def test_a_copy_of_an_argument_outlives_a_write_into_it(platform, copy, is_jitted):
    def step(u):
        old = copy(u)
        u[1:] += 1
        return old

    def run(step, u):
        return [(step(u), float(u[-1]))[0] for _ in range(24)]

    start = np.arange(600_000, dtype=np.float32)
    found = run(lt.jit(step) if is_jitted else step, lt.asarray(start))
    for each, expected in zip(found, run(step, start), strict=True):
        assert_array_equal(each.numpy(), expected)

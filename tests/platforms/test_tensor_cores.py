"""A chain between two products of halves is one kernel, which regroups only a softmax."""

import functools

import numpy as np
import pytest
from lazytensor.platforms.cuda import chains, tensor_cores
from ml_dtypes import bfloat16, finfo

import lazytensor as lt
from lazytensor.compiler.plan import blocks
from lazytensor.engine import planned
from lazytensor.runtime.caches import Cache
from tests.compiler.test_chains import (
    attention,
    causal,
    interleaved_heads,
    late_division,
    normal,
    softmax,
)
from tests.conftest import using
from tests.fuzz.emulated_tensor_cores import EmulatedTensorCores
from tests.fuzz.targets import planning_for_cuda

emulated = functools.cache(EmulatedTensorCores)


@pytest.fixture(params=["cuda", "cuda-in-warps", "emulated"])
def gpu(request, monkeypatch):
    """Small chains take the kernel too. A Hopper also runs that of other GPUs."""
    monkeypatch.setattr(blocks, "LEAST_SIZE", 1)
    monkeypatch.setattr(chains, "_LEAST_ROWS", 1)
    monkeypatch.setattr(planned, "records", Cache(1 << 20))
    if request.param == "cuda-in-warps":
        monkeypatch.setattr(tensor_cores, "InGroups", tensor_cores.InWarps)
    for chosen in using(emulated() if request.param == "emulated" else "cuda"):
        if not chosen.target.has_kernel:
            pytest.skip("this GPU is older than Ampere")
        yield chosen


def in_one_kernel(function, arrays):
    found = function(lt, *map(lt.asarray, arrays))
    assert "stores nothing between" in lt.plan(found).kernels[-1].reason
    return found.numpy()


def on_host(function, arrays):
    with lt.use_platform("host"):
        return function(lt, *map(lt.asarray, arrays)).numpy()


def in_float32(xp, q, k, v):
    return softmax(xp, (q @ k.mT).astype(np.float32) * 0.125).astype(v.dtype) @ v


def no_softmax(xp, q, k, v):
    return xp.maximum(q @ k.mT, 0) @ v


def two_waits(xp, q, k, v):
    scores = q @ k.mT * 0.125
    raised = scores - scores.min(axis=-1, keepdims=True)
    return raised / raised.sum(axis=-1, keepdims=True) @ v


def softmax_in_a_later_pass(xp, q, k, v):
    scores = q @ k.mT
    return softmax(xp, scores / abs(scores).max(axis=-1, keepdims=True)) @ v


def squared_weights(xp, q, k, v):
    return softmax(xp, q @ k.mT * 0.125) ** 2 @ v


def turned_keys(xp, q, k, v):
    return softmax(xp, q @ k[..., 1:] * 0.125) @ v.mT


SMALL = [
    (attention, bfloat16, [(3, 203, 24), (3, 101, 24), (3, 101, 8)]),
    (causal, bfloat16, [(2, 1, 101, 20), (1, 1, 101, 20), (1, 1, 101, 20)]),
    (late_division, np.float16, [(160, 32), (192, 32), (192, 32)]),
    (interleaved_heads, np.float16, [(1, 131, 2, 24), *[(1, 99, 2, 24)] * 2, (2, 1, 99)]),
    (in_float32, bfloat16, [(100, 20)] * 3),
    (no_softmax, np.float16, [(100, 24), (100, 24), (100, 40)]),
    (two_waits, bfloat16, [(100, 24), (150, 24), (150, 16)]),
    (softmax_in_a_later_pass, np.float16, [(100, 24), (150, 24), (150, 16)]),
    (squared_weights, np.float16, [(100, 24), (150, 24), (150, 16)]),
    (turned_keys, np.float16, [(140, 24), (24, 131), (7, 130)]),
]
LARGE = [
    (attention, np.float16, [(8, 512, 64)] * 3),
    (attention, np.float16, [(2, 1100, 128), (2, 700, 128), (2, 700, 100)]),
    (attention, bfloat16, [(590, 72), (450, 72), (450, 128)]),
    (causal, bfloat16, [(4, 1024, 128)] * 3),
    (late_division, bfloat16, [(64, 520, 40), (64, 333, 40), (64, 333, 24)]),
]


@pytest.mark.parametrize(("function", "dtype", "shapes"), SMALL)
def test_a_chain_is_as_accurate_as_its_ops_one_by_one(gpu, function, dtype, shapes):
    check(function, dtype, shapes)


@pytest.mark.parametrize("gpu", ["cuda", "cuda-in-warps"], indirect=True)
@pytest.mark.parametrize(("function", "dtype", "shapes"), LARGE)
def test_a_large_chain_gives_the_same_bits_each_time(gpu, function, dtype, shapes):
    np.testing.assert_array_equal(check(function, dtype, shapes), check(function, dtype, shapes))


def check(function, dtype, shapes):
    # The first product of these is exact in float32, so that only `exp` and sums may differ.
    arrays = [(np.round(4 * each) / 4).astype(dtype) for each in normal(*shapes)]
    found, expected = in_one_kernel(function, arrays), on_host(function, arrays)
    assert found.dtype == dtype
    found, expected = found.astype(float), expected.astype(float)
    exact = function(np, *(each.astype(float) for each in arrays))
    error, place = np.linalg.norm(expected - exact), float(finfo(dtype).eps) * abs(expected).max()
    if function in (no_softmax, two_waits, squared_weights):
        assert np.linalg.norm(found - expected) < error / 4
        assert abs(found - expected).max() <= place
    else:
        assert np.linalg.norm(found - exact) < error
        assert abs(found - exact).max() <= max(abs(expected - exact).max(), place)
    return found


@pytest.mark.parametrize(("function", "passes"), [(attention, 1), (causal, 1), (two_waits, 3)])
def test_a_softmax_takes_one_pass(gpu, function, passes):
    found = function(lt, *map(lt.asarray, normal(*[(100, 20)] * 3, dtype=np.float16)))
    assert lt.plan(found).kernels[-1].source.count("f32 scores[") == passes


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32])
def test_a_maximum_may_come_late_or_never(gpu, dtype):
    def masked(xp, q, k, v, bias):
        return softmax(xp, (q @ k.T).astype(dtype) + bias).astype(v.dtype) @ v

    half = np.float16 if dtype is np.float32 else dtype
    arrays, bias = normal((99, 20), (300, 20), (300, 8), dtype=half), np.zeros((99, 300), dtype)
    bias[0], bias[1, :280], bias[2, 290], bias[3, 7] = -np.inf, -np.inf, np.inf, np.nan
    bias[4], bias[5, :200], bias[6, 299] = finfo(dtype).min / 2, finfo(dtype).min / 2, 3e4
    arrays = [np.sign(each) for each in arrays] + [bias]
    with np.errstate(all="ignore"):
        found, expected = in_one_kernel(masked, arrays), on_host(masked, arrays)
    assert np.isnan(expected).any(axis=1).nonzero()[0].tolist() == [0, 2, 3]
    np.testing.assert_allclose(found.astype("f"), expected.astype("f"), atol=2 * finfo(half).eps)


def scaled_by(xp, q, k, v, scale, op):
    return softmax(xp, op(q @ k.T, scale)) @ v


@pytest.mark.parametrize("op", [np.multiply, np.divide])
@pytest.mark.parametrize("scale", [0.5, -0.5, 4.0, 2.0**-70, 2.0**70, 0.0, np.inf, np.nan])
def test_scores_may_have_any_scale(gpu, op, scale):
    function = functools.partial(scaled_by, scale=scale, op=op)
    arrays = [*map(np.sign, normal((99, 20), (300, 20), (300, 8), dtype=bfloat16))]
    with np.errstate(all="ignore"):
        found = in_one_kernel(function, arrays)
        exact = function(np, *(each.astype(float) for each in arrays))
    np.testing.assert_allclose(found.astype(float), exact, atol=float(finfo(bfloat16).eps))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("slope", [2**-6, 2**-4, 1])
def test_a_maximum_may_keep_rising(gpu, dtype, slope):
    ramp = np.arange(1024)[:, None] // 4 * np.eye(1, 20) * 4 * slope
    arrays = [np.ones((99, 20), dtype), ramp.astype(dtype), *normal((1024, 8), dtype=dtype)]
    function = functools.partial(scaled_by, scale=1.0, op=np.multiply)
    exact = function(np, *(each.astype(float) for each in arrays))
    found = in_one_kernel(function, arrays).astype(float)
    np.testing.assert_allclose(found, exact, atol=float(finfo(dtype).eps))


def check_the_largest_values(dtype):
    q, k, v = normal((130, 20), (300, 20), (300, 8), dtype=dtype)
    arrays = [q, k, np.full_like(v, finfo(dtype).max / 2)]
    found = in_one_kernel(attention, arrays).astype(float)
    np.testing.assert_allclose(found, float(finfo(dtype).max) / 2, 8 * float(finfo(dtype).eps))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_a_mean_of_the_largest_values_is_finite(gpu, dtype):
    check_the_largest_values(dtype)


def test_a_nan_spoils_only_what_it_spoils_in_numpy(gpu):
    q, k, v = arrays = normal(*[(2, 100, 20)] * 3, dtype=np.float16)
    q[0, 5, 3], q[0, 9, 0], k[1, 70, 19], v[0, 99, 2] = np.nan, np.inf, np.nan, np.inf
    with np.errstate(all="ignore"):
        found, expected = in_one_kernel(causal, arrays), on_host(causal, arrays)
    assert 0.1 < np.isnan(expected).mean() < 0.3
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_an_argmax_between_products_is_a_position(gpu):
    def chain(xp, q, k, v):
        scores = q @ k.T
        return (scores + scores.argmax(axis=1, keepdims=True).astype(v.dtype)) @ v

    arrays = [np.sign(each).astype(np.float16) for each in normal((90, 20), (90, 20), (90, 4))]
    np.testing.assert_array_equal(chain(lt, *map(lt.asarray, arrays)).numpy(), chain(np, *arrays))


def between_picks(op, a, *others):
    """An op on finite halves, between products that only pick elements. What isn't finite is 7."""
    picks = np.eye(160, 32, dtype=a.dtype)

    def finite(xp, x):
        return xp.where(abs(x) < np.inf, x, x.dtype.type(7))

    def chain(xp, a, into, out_of, *others):
        return finite(xp, op(a @ into, *others)) @ out_of

    with np.errstate(all="ignore"):
        a = finite(np, a)
        return in_one_kernel(chain, [a, picks.T.copy(), picks, *others]), finite(np, op(a, *others))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("op", [np.add, np.subtract, np.multiply, np.divide])
def test_arithmetic_between_products_is_exact(gpu, dtype, op):
    rng, rows = np.random.default_rng(0), 1 << 17 if gpu.name == "cuda" else 256
    a, b = (rng.integers(1 << 16, size=(rows, n), dtype="u2").view(dtype) for n in (32, 1))
    b[:6, 0] = 0, -0.0, np.inf, -np.inf, np.nan, 6
    # The quotients of these are subnormal, and some are ties.
    a[5] = np.arange(32, dtype="u2").view(dtype)
    found, expected = between_picks(op, a, b)
    np.testing.assert_array_equal(found.astype("f"), expected.astype("f"))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_the_exponential_of_every_half_is_within_its_last_place(gpu, dtype):
    bits = np.arange(0, 1 << 16, 1 if gpu.name == "cuda" else 8).astype("u2")
    found, expected = between_picks(np.exp, bits.view(dtype).reshape(-1, 32))
    places = abs(found.view("i2") - expected.view("i2"))
    assert places.max() <= 1 and places.sum() < 32


@pytest.mark.parametrize(("architecture", "width"), [(75, 20), (80, 20), (90, 20), (90, 128)])
def test_each_gpu_gets_what_it_can_compile(architecture, width):
    pytest.importorskip("cupy")
    from lazytensor.platforms.cuda.toolchain import compiled

    result = causal(lt, *map(lt.asarray, normal(*[(4096, width)] * 3, dtype=bfloat16)))
    kernels = lt.plan(result, platform=planning_for_cuda(architecture)).kernels
    source = kernels[-1].source
    assert ("wgmma" in source, "mma.sync" in source) == (architecture == 90, architecture == 80)
    assert architecture < 80 or (len(kernels) == 1 and compiled(source, architecture))

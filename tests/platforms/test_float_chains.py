"""A chain between two products of float32 is one kernel, where that is quicker than cuBLAS."""

import functools

import numpy as np
import pytest
from lazytensor.platforms.cuda import chains, float_cores
from ml_dtypes import bfloat16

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

from .test_tensor_cores import (
    check_the_largest_values,
    in_one_kernel,
    no_softmax,
    squared_weights,
    turned_keys,
    two_waits,
)

emulated = functools.cache(EmulatedTensorCores)
floats = functools.partial(normal, dtype=np.float32)


@pytest.fixture(params=["cuda", "emulated"])
def gpu(request, monkeypatch):
    """Small chains take the kernel too."""
    monkeypatch.setattr(blocks, "LEAST_SIZE", 1)
    for name in ("_LEAST_ROWS", "_LEAST_GROUPS", "_LEAST_FILLED"):
        monkeypatch.setattr(chains, name, 0)
    monkeypatch.setattr(planned, "records", Cache(1 << 20))
    for chosen in using(emulated(90) if request.param == "emulated" else "cuda"):
        if not chosen.target.has_kernel:
            pytest.skip("this GPU is older than Ampere")
        yield chosen


def biased(xp, q, k, v, bias):
    return softmax(xp, q @ k.mT / 3 + bias) @ v


def shifted(xp, q, k, v):
    return attention(xp, q[:, 1:-3], k[:, 3:-1], v[:, 1:-3])


def stepped(xp, q, k, v):
    return attention(xp, q[::-1, ::2], k[::-2, ::-1], v[::-2, ::2])


def unshifted_weights(xp, q, k, v):
    weights = xp.exp(q @ k.T * 0.125)
    return weights @ v / weights.sum(axis=1, keepdims=True)


def turned(xp, q, k, v):
    return attention(xp, q.T, k.T, v.T)


SMALL = [
    (attention, [(2, 384, 64), (2, 320, 64), (2, 320, 64)]),
    (attention, [(3, 203, 24), (3, 101, 24), (3, 101, 8)]),
    (attention, [(150, 17), (129, 17), (129, 35)]),
    (attention, [(300, 20), (300, 20), (300, 68)]),
    (causal, [(2, 1, 131, 20), (1, 1, 131, 20), (1, 1, 131, 20)]),
    (late_division, [(160, 32), (192, 32), (192, 48)]),
    (interleaved_heads, [(1, 131, 2, 24), *[(1, 99, 2, 24)] * 2, (2, 1, 99)]),
    (biased, [(140, 24), (150, 24), (150, 16), (140, 150)]),
    (no_softmax, [(100, 24), (100, 24), (100, 40)]),
    (unshifted_weights, [(100, 24), (150, 24), (150, 16)]),
    (turned_keys, [(140, 24), (24, 131), (7, 130)]),
    (turned, [(32, 140), (32, 192), (32, 192)]),
    (shifted, [(140, 36), (200, 36), (200, 36)]),
    (stepped, [(140, 48), (300, 24), (300, 40)]),
]
WIDE = [
    (attention, [(530, 128), (576, 128), (576, 128)]),
    (causal, [(420, 100), (450, 100), (450, 30)]),
]
LARGE = [
    (attention, [(32, 1024, 64)] * 3),
    (causal, [(16, 1100, 64)] * 3),
    (late_division, [(64, 520, 40), (64, 333, 40), (1, 333, 24)]),
]


def check(function, arrays):
    found = in_one_kernel(function, arrays)
    assert found.dtype == np.float32
    exact = function(np, *(each.astype(float) for each in arrays))
    error = function(np, *arrays) - exact
    # A product in TF32 would be a thousand times as far off.
    assert np.linalg.norm(found - exact) < 2 * np.linalg.norm(error)
    assert abs(found - exact).max() < 4 * abs(error).max()
    return found


@pytest.mark.parametrize(("function", "shapes"), SMALL)
def test_a_chain_is_as_accurate_as_numpy(gpu, function, shapes):
    check(function, floats(*shapes))


@pytest.mark.parametrize(("function", "shapes"), WIDE)
def test_hopper_has_room_for_wide_factors(gpu, function, shapes):
    if gpu._architecture != 90:
        pytest.skip("this GPU is no Hopper")
    check(function, floats(*shapes))


@pytest.mark.parametrize("gpu", ["cuda"], indirect=True)
@pytest.mark.parametrize(("function", "shapes"), LARGE)
def test_a_large_chain_gives_the_same_bits_each_time(gpu, function, shapes):
    arrays = floats(*shapes)
    np.testing.assert_array_equal(check(function, arrays), in_one_kernel(function, arrays))


@pytest.mark.parametrize("gpu", ["cuda"], indirect=True)
def test_another_librarys_arrays_may_start_anywhere(gpu):
    import cupy

    arrays = floats(*[(320, 64)] * 3)
    lent = [cupy.asarray(np.append(np.float32(0), each))[1:].reshape(320, 64) for each in arrays]
    found = attention(lt, *map(lt.from_dlpack, lent))
    np.testing.assert_array_equal(found.numpy(), in_one_kernel(attention, arrays))


def test_a_long_row_is_more_accurate_than_a_running_sum(gpu):
    q, k, v = floats((72, 17), (1 << 14, 17), (1 << 14, 4))
    arrays = [q / 8, k, v + 10]
    exact = attention(np, *(each.astype(float) for each in arrays))
    terms = softmax(np, arrays[0] @ k.T / 17**0.5)[..., None] * arrays[2]
    error = np.linalg.norm(terms.cumsum(axis=1)[:, -1] - exact)
    assert np.linalg.norm(in_one_kernel(attention, arrays) - exact) < error / 3


def test_a_maximum_may_come_late_or_never(gpu):
    bias, lowest = np.zeros((99, 300), np.float32), np.finfo(np.float32).min
    bias[0], bias[1, :280], bias[2, 290], bias[3, 7] = -np.inf, -np.inf, np.inf, np.nan
    bias[4], bias[5, :200], bias[6, 299], bias[7, 20:] = lowest, lowest, 3e38, -np.inf
    arrays = [*floats((99, 20), (300, 20), (300, 8)), bias]
    with np.errstate(all="ignore"):
        found, expected = in_one_kernel(biased, arrays), biased(np, *arrays)
    assert np.isnan(expected).any(axis=1).nonzero()[0].tolist() == [0, 2, 3]
    np.testing.assert_allclose(found, expected, atol=3e-6)


@pytest.mark.parametrize("half", [np.float16, bfloat16])
def test_weights_may_pass_through_halves(gpu, half):
    def chain(xp, q, k, v):
        return softmax(xp, q @ k.T * 0.25).astype(half) @ v

    q, k, v = arrays = floats((130, 20), (2000, 20), (2000, 8))
    exact = softmax(np, q.astype(float) @ k.T * 0.25) @ v
    error = np.linalg.norm(chain(np, *arrays) - exact)
    assert np.linalg.norm(in_one_kernel(chain, arrays) - exact) < error


def test_a_mean_of_the_largest_values_is_finite(gpu):
    check_the_largest_values(np.float32)


def test_a_nan_spoils_only_what_it_spoils_in_numpy(gpu):
    q, k, v = arrays = floats(*[(2, 100, 20)] * 3)
    q[0, 5, 3], q[0, 9, 0], k[1, 70, 19], v[0, 99, 2] = np.nan, np.inf, np.nan, np.inf
    with np.errstate(all="ignore"):
        found, expected = in_one_kernel(causal, arrays), causal(np, *arrays)
    assert 0.1 < np.isnan(expected).mean() < 0.3 and np.isinf(expected).any()
    np.testing.assert_allclose(found, expected, atol=3e-6)


def plan_for(architecture, function, *shapes, dtype=np.float32):
    pytest.importorskip("cupy")
    result = function(lt, *(lt.asarray(np.zeros(shape, dtype)) for shape in shapes))
    return lt.plan(result, platform=planning_for_cuda(architecture))


def is_fused(plan):
    return "stores nothing between" in plan.kernels[-1].reason


@pytest.mark.parametrize(("architecture", "width"), [(80, 64), (86, 20), (90, 64), (90, 128)])
def test_attention_is_one_kernel_that_stores_only_its_result(architecture, width):
    plan = plan_for(architecture, causal, *[(16, 1024, width)] * 3)
    from lazytensor.platforms.cuda.toolchain import compiled

    (kernel,) = plan.kernels
    assert is_fused(plan) and plan.peak_bytes == 16 * 1024 * width * 4
    assert "mma" not in kernel.source and compiled(kernel.source, architecture)


@pytest.mark.parametrize(
    ("architecture", "function", "shapes"),
    [
        (75, attention, [(16, 1024, 64)] * 3),
        (86, attention, [(16, 1024, 128)] * 3),
        (90, attention, [(16, 1024, 136)] * 3),
        (90, attention, [(4096, 64)] * 3),
        (90, attention, [(256, 130, 20)] * 3),
        (90, two_waits, [(16, 1024, 64)] * 3),
        (90, squared_weights, [(16, 1024, 64)] * 3),
    ],
)
def test_cublas_keeps_the_chains_that_a_kernel_would_slow(architecture, function, shapes):
    assert not is_fused(plan_for(architecture, function, *shapes))


def test_float64_has_no_such_kernel():
    assert not is_fused(plan_for(90, attention, *[(16, 1024, 64)] * 3, dtype=np.float64))


def test_every_gpu_has_room_for_a_width_of_64():
    assert float_cores.Tile.of(64, 64).nbytes <= 99 << 10

"""Long loops, and the cost of slices."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

SIZE, STEPS = 2**15, 200
DAMPING = np.linspace(0.999, 1, SIZE)


def in_place(x):
    u = x.copy()
    for _ in range(STEPS):
        u[1:] += 0.01 * u[:-1] * (1 - u[1:])
        u *= DAMPING
    return (u * u).sum()


def rebinding(u):
    for _ in range(STEPS):
        u = u + 0.01 * u * (1 - u)
    return (u * u).sum()


def peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("loop", "wrap"), [(in_place, None), (rebinding, lt.jit)])
def test_a_long_loop_is_recomputed_within_the_limit(loop, wrap, settings):
    settings.memory_limit, settings.history_limit = "16MiB", 0
    x, direction = np.random.default_rng(0).random((2, SIZE))
    gradient = wrap(lt.grad(loop)) if wrap else lt.grad(loop)
    with lt.use_platform("host"):
        found, peak = peak_bytes(lambda: gradient(x).numpy())
    assert_allclose(found @ direction, loop(x + 1e-30j * direction).imag * 1e30)
    assert peak < 24 * 2**20 < STEPS * x.nbytes / 2


@pytest.mark.parametrize("platform", ["host", "native", "cuda"], indirect=True)
def test_forward_and_second_derivatives_of_a_long_loop(settings, platform):
    settings.memory_limit = "16MiB"
    x = np.linspace(0.1, 0.9, SIZE)

    def short(u):
        return rebinding(u[:3])

    assert_allclose(lt.jvp(rebinding, (x,), (x,))[1], rebinding(x + 1e-30j * x).imag * 1e30)
    if platform.name == "host":
        slopes = [np.asarray(lt.grad(short)(x[:3] + h)) for h in (1e-6, -1e-6)]
        assert_allclose(lt.hessian(short)(x[:3]).sum(0), np.subtract(*slopes) / 2e-6, rtol=1e-6)


def test_a_short_function_stays_fused_however_large_its_terms(settings):
    settings.memory_limit = "64MiB"
    before = lt.stats().launches
    gradient = lt.grad(lambda x: (lt.sin(x[:, None] - x) ** 2 * x).sum())(np.zeros(2000))
    assert lt.stats().launches == before
    assert gradient.read_value(3) == 0


def test_a_loop_over_rows_takes_few_evaluations():
    def solution(rate):
        y = lt.ones((400, 100))
        for k in range(399):
            y[k + 1] = y[k] - rate * y[k]
        return y[-1, 0]

    before = lt.stats().launches
    with lt.use_platform("host"):
        assert_allclose(lt.grad(solution)(0.001), -399 * 0.999**398)
    assert lt.stats().launches - before < 100


def test_an_iteration_that_asks_for_no_value_runs_now_and_then():
    step = lt.grad(lambda x: lt.sin(lt.cos(x)).sum())
    x, expected = lt.ones(3), np.ones(3)
    before = lt.stats().launches
    for _ in range(401):
        x = step(x)
    assert 0 < lt.stats().launches - before < 20
    for _ in range(401):
        expected = -np.cos(np.cos(expected)) * np.sin(expected)
    assert_allclose(x, expected)


def test_the_cotangent_of_a_row_costs_the_row():
    def rows(a):
        return sum((a[k] * a[k + 1]).sum() for k in range(40))

    a = lt.ones((2000, 500)).copy()
    a.enqueue()
    gradient = lt.grad(rows)(a)
    assert sum(k.bytes_moved for k in lt.plan(gradient, platform="native").kernels) < 3 * a.nbytes
    assert_allclose(gradient[[0, 1, 40, 41], 0], [1, 2, 1, 0])

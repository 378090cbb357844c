"""What is fused, what is stored, and how few kernels are compiled."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.runtime.counters import counters


def kernels(*tensors):
    return lt.plan(*tensors, platform="native").kernels


def test_flipped_sum_is_one_kernel(compiled_platform):
    x = lt.asarray(np.arange(12.0).reshape(3, 4))
    total = lt.flip(x * 2, axis=0).sum(axis=1)
    assert len(lt.plan(total).kernels) == 1
    assert_array_equal(total.numpy(), [76.0, 44.0, 12.0])


def test_sibling_reductions_and_results_share_a_pass():
    x = lt.asarray(np.ones((500, 300)))
    assert len(kernels(x.min(1), x.max(1))) == len(kernels(x + 1, x * 2)) == 1


def test_a_column_mean_is_stored_and_a_row_mean_is_not():
    x = lt.asarray(np.ones((100, 300)))
    # Inside an assertion pytest would hold the means, and an inexact result that is held is stored.
    by_rows, by_columns = x - x.mean(1, keepdims=True), x - x.mean(0)
    assert (len(kernels(by_rows)), len(kernels(by_columns))) == (1, 2)


def test_a_costly_value_is_stored_rather_than_computed_again_and_again():
    x = lt.asarray(np.ones(300))
    first, second = kernels(lt.exp(x) * x[:, None])
    assert "exp" in first.ops and "exp" not in second.ops and "300 times" in first.reason


def test_repeated_stencils_take_linear_time_to_plan(recorded):
    u = lt.asarray(np.ones(1000))
    for _ in range(100):
        u = lt.roll(u, 1) + lt.roll(u, -1)
    assert 10 <= len(kernels(u)) <= 100
    assert u.read_value(0) == 2.0**100


def test_new_values_positions_and_lengths_compile_a_handful_of_kernels(compiled_platform):
    data = np.arange(400.0)
    x, sources = lt.asarray(data), set()
    for k in range(20, 100):
        result = (x[k : 3 * k] * (k / 7)).max()
        sources |= {kernel.source for kernel in lt.plan(result).kernels}
        assert float(result) == (3 * k - 1) * (k / 7)
    assert len(sources) <= 4


def test_a_chain_of_updates_to_a_new_array_fuses(compiled_platform):
    def laplacian(v):
        result = 4 * v
        result[1:] -= v[:-1]
        result[:, :-1] //= v[:, 1:]
        result[1:-1, 2:] += 3
        return result

    data = np.arange(1, 9001).reshape(90, 100)
    result = laplacian(lt.asarray(data))
    assert len(lt.plan(result).kernels) == 1
    assert_array_equal(result.numpy(), laplacian(data))


def test_like_steps_of_a_loop_keep_their_own_operands(compiled_platform):
    def steps(xp, x):
        for k in range(4):
            x = xp.cumsum(x * (k + 2) - x.sum(), axis=0) % 1000
        return x

    data = np.arange(70_000).reshape(7, -1)
    assert_array_equal(steps(lt, lt.asarray(data)).numpy(), steps(np, data))


def test_a_loop_that_reads_its_state_does_not_start_over_each_time(compiled_platform):
    x, sources = lt.asarray(np.ones(64)), set()
    for step in range(30):
        x = x * 0.5 + step
        sources |= {kernel.source for kernel in lt.plan(x[5]).kernels}
        last = float(x[5])
    assert len(sources) <= 5 and last == pytest.approx(56)


def smoothed(xp, v):
    result = 3 * v
    result[1:] -= v[:-1]
    result[..., :-1] -= v[..., 1:]
    return result


MAPS = {
    "plain": lambda xp, v: v * 2 - 1,
    "edged": smoothed,
    "rolled": lambda xp, v: xp.roll(v, 2, -1) + v,
    "complex": lambda xp, v: v * 1j + 2,
}
REDUCTIONS = {
    "all": lambda y: (y * y).sum(),
    "flat": lambda y: y.ravel() @ y.ravel(),
    "rows": lambda y: y.sum(-1),
    "columns": lambda y: y.sum(0),
}


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("name", MAPS)
def test_a_result_is_stored_by_the_reduction_that_follows_it(name, reduction):
    shape = (70_001,) if reduction == "flat" else (301, 257)
    data = np.random.default_rng(0).integers(-9, 9, shape).astype(float)
    y = MAPS[name](lt, lt.asarray(data))
    total = REDUCTIONS[reduction](y)
    assert {"sum", "matmul"} & set(kernels(y, total)[0].ops)
    found, expected = lt.enqueue(y, total, platform="native"), MAPS[name](np, data)
    assert_array_equal(found[0], expected)
    assert_array_equal(found[1], REDUCTIONS[reduction](expected))


@pytest.mark.parametrize("hazard", ["none", "neighbours", "second pass"])
def test_updates_in_a_reductions_loop_read_the_old_values(compiled_platform, hazard):
    def step(xp, x, r):
        x += 2 * r
        r -= xp.roll(r, 1) if hazard == "neighbours" else 3 * x
        total = (r * r).sum()
        return (r - total % 7).max() if hazard == "second pass" else total, x, r

    data = np.random.default_rng(1).integers(-9, 9, 100_003)
    found = lt.enqueue(*step(lt, lt.asarray(data), lt.asarray(data[::-1])))
    for each, expected in zip(found, step(np, data.copy(), data[::-1].copy()), strict=True):
        assert_array_equal(each, expected)


def test_updates_and_their_residual_take_one_pass_and_no_memory():
    x, r, q = (lt.asarray(np.full(10**5, k)) for k in (1.0, 2.0, 3.0))
    x += 0.5 * r
    r -= 0.5 * q
    residual, before = lt.linalg.norm(r), counters.allocated_bytes
    assert {"add", "subtract", "norm"} <= set(kernels(residual, x, r)[0].ops)
    lt.enqueue(residual, x, r, platform="native")
    assert counters.allocated_bytes == before
    assert (float(x[7]), float(r[7]), float(residual)) == (2, 0.5, 25_000**0.5)


def test_a_product_with_a_vector_takes_in_what_computes_its_matrix():
    def products(xp, a, u):
        a += xp.outer(u, u)
        return u @ a, 3 * a.T @ u, a

    data = np.arange(300.0**2).reshape(300, 300) % 7
    found = products(lt, lt.asarray(data), lt.asarray(data[1]))
    first, *others = kernels(*found)
    assert {"outer", "add", "matmul"} <= set(first.ops)
    assert all("Arguments" in kernel.source for kernel in others)
    expected = products(np, data.copy(), data[1])
    for each, values in zip(lt.enqueue(*found, platform="native"), expected, strict=True):
        assert_array_equal(each, values)


def test_a_running_total_is_kept_in_place_of_its_terms(recorded):
    def run(xp):
        u, total = xp.asarray(np.arange(20_000) % 7), 0
        for _ in range(30):
            u = xp.roll(u, 1) ^ xp.roll(u, -1) ^ xp.roll(u, 2) ^ xp.roll(u, 5)
            total = total + u
        return total

    assert max(kernel.ops.count("add") for kernel in kernels(run(lt))) <= 6
    assert_array_equal(run(lt).numpy(), run(np))

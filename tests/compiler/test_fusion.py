"""What is fused, what is stored, and how few kernels are compiled."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt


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

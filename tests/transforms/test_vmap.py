"""`vmap`'s signature. The fuzzer checks its rules against loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

A = np.arange(12.0).reshape(3, 4)


def test_axes_nest():
    def f(p, k, *, shift):
        return {"sum": p["x"] * k + p["y"][0] + shift, "same": p["y"][1]}

    mapped = lt.vmap(f, ({"x": 1, "y": (0, None)}, None), {"sum": -1, "same": None})
    found = mapped({"x": A, "y": (A[0], 7.0)}, 2, shift=A[1])
    assert_array_equal(found["sum"], 2 * A + A[0] + A[1])
    assert found["same"] == 7


def test_maps_nest(platform):
    distances = lt.vmap(lt.vmap(lambda a, b: abs(a - b).max(), (None, 0)), (0, None))
    assert_array_equal(distances(A, A[:2]), abs(A[:, None] - A[:2]).max(-1))


def test_an_inner_map_may_use_an_outer_example():
    assert_array_equal(lt.vmap(lambda row: lt.vmap(lambda e: e * row[0])(row))(A), A * A[:, :1])


def test_a_shared_result_is_repeated():
    assert_array_equal(lt.vmap(lambda: 2.0, axis_size=3)(), [2, 2, 2])
    assert lt.vmap(lt.sum)(A[:0]).shape == (0,)


def test_a_shared_argument_is_passed_as_it_is():
    options = {"calls": []}
    lt.vmap(lambda x, given: given["calls"].append(x.shape), (0, None))(A, options)
    assert options == {"calls": [(4,)]}


def test_mapped_indices(platform):
    def f(row, k, table):
        row[k] += table[:, k].sum()
        return row, lt.searchsorted(row * 0 + lt.arange(4) * k, 3), table[k % 3]

    rows, places, picked = lt.vmap(f, (0, 0, None))(A, np.array([3, 1, 2]), lt.asarray(A))
    assert_array_equal(rows - A, [[0, 0, 0, 21], [0, 15, 0, 0], [0, 0, 18, 0]])
    assert_array_equal(places, [1, 3, 2])
    assert_array_equal(picked, A)


def test_a_bad_mapped_index_raises_at_the_call():
    with pytest.raises(IndexError):
        lt.vmap(lambda row, k: row[k])(A, np.array([0, 4, 0]))


def test_products_with_one_shared_factor_are_one_product():
    w, xs = lt.ones((64, 64)), lt.ones((512, 64))
    (product,) = [n for n in lt.vmap(lambda x: w @ x)(xs).op.inputs if n.size == xs.size]
    while not isinstance(product, lt.ops.MatMul):
        (product,) = product.inputs
    assert product.shape == (512, 64)


def test_a_jitted_function_is_mapped():
    fast = lt.jit(lambda row: row[::-1] * row.sum())
    fast(lt.asarray(A[0]))
    assert_array_equal(lt.vmap(fast)(A), A[:, ::-1] * A.sum(1, keepdims=True))


def test_per_sample_gradients(platform):
    found = lt.jit(lt.vmap(lt.grad(lambda w, x: lt.tanh(x @ w)), (None, 0)))(A[0] / 50, A)
    assert_allclose(found, A / np.cosh(A @ A[0] / 50)[:, None] ** 2)


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda: lt.vmap(lt.add)(A, A.T), ValueError, r"one length, not \[3, 4\]"),
        (lambda: lt.vmap(lt.add)(A, 1.0), ValueError, "in_axes=None"),
        (lambda: lt.vmap(lt.add, (0,))(A, A), ValueError, "length 2, not a tuple of length 1"),
        (lambda: lt.vmap(lt.sin, 2)(A), np.exceptions.AxisError, "axis 2"),
        (lambda: lt.vmap(lt.sin, None)(A), ValueError, "axis_size"),
        (lambda: lt.vmap(lt.sin, 0, None)(A), ValueError, "differs between examples"),
        (lambda: lt.vmap(lambda x: x if x[0] else -x)(A), lt.TraceError, "vmap"),
        (lambda: lt.vmap(lambda x: x[x > 2])(A), lt.TraceError, "vmap"),
        (lambda: lt.vmap(lambda x: x + lt.random.rand(4))(A), lt.TraceError, "same numbers"),
        (lambda: lt.vmap(lambda x: lt.random.default_rng().random(4))(A), lt.TraceError, "draw"),
        (lambda: lt.vmap(np.asarray)(A), lt.TraceError, "vmap"),
        (lambda: lt.vmap(lambda x: "text")(A), TypeError, "not a str"),
    ],
)
def test_bad_input(call, error, match):
    with pytest.raises(error, match=match):
        call()


def test_examples_may_not_write_into_an_array_that_they_share():
    def gathered(row):
        total = lt.zeros(())
        lt.vmap(lambda x: total.__iadd__(x))(row)
        return total

    shared = lt.ones(2)
    for function in (lambda row: shared[::-1].__iadd__(row), gathered):
        with pytest.raises(lt.TraceError, match="all share"):
            lt.vmap(function)(np.ones((3, 2)))
    assert shared.tolist() == [1, 1]
    assert lt.vmap(lambda row: shared.copy().__iadd__(row))(np.ones((1, 2))).tolist() == [[2, 2]]

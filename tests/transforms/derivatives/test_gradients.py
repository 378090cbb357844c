"""The signatures of `grad` and its relatives, and how they compose."""

import dataclasses
import functools
import threading
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

X = np.array([0.5, -1.0, 2.0])


def cubes(x):
    return (x**3).sum()


@dataclasses.dataclass(frozen=True)
class Layer:
    weights: object
    bias: object
    name: str = dataclasses.field(default="first", metadata={"static": True})


def test_a_gradient_nests_as_its_argument_does():
    Pair = namedtuple("Pair", "left right")

    def loss(p):
        layer, pair = p["layer"], p["rest"][0]
        return (layer.weights * layer.bias).sum() + pair.left * pair.right["k"]

    given = {"layer": Layer(X, 2.0), "rest": [Pair(3.0, OrderedDict(k=np.float32(5))), None]}
    found = lt.grad(loss)(given)
    assert_array_equal(found["layer"].weights, [2, 2, 2])
    assert (found["layer"].bias, found["layer"].name) == (1.5, "first")
    assert found["rest"] == [Pair(5.0, OrderedDict(k=3.0)), None]
    assert found["rest"][0].right["k"].dtype == np.float32


def test_argnums_keywords_and_aux():
    def f(a, label, b, scale=1.0):
        return a * b * scale, {"label": label, "sum": a + b}

    (value, aux), found = lt.value_and_grad(f, (-1, 0), has_aux=True)(2.0, "x", 3.0, scale=10)
    assert (value, found, aux["label"], float(aux["sum"])) == (60, (20, 30), "x", 5)
    assert lt.grad(f, 2, True)(2.0, "x", 3.0)[0] == 2


def test_one_tensor_given_twice_is_two_arguments():
    x = lt.asarray(X)
    by_first, by_second = lt.grad(lambda a, b: (a * b * b * x).sum(), (0, 1))(x, x)
    assert_allclose(by_first, X**3)
    assert_allclose(by_second, 2 * X**3)


def test_a_python_float_promotes_weakly():
    value, slope = lt.value_and_grad(lambda k: (k * lt.ones(3, lt.float32)).sum())(2.0)
    assert (value.dtype, slope.dtype, slope) == (np.float32, np.float64, 3)


@pytest.mark.parametrize("dtype", ["float16", "float32", "bfloat16"])
def test_a_gradient_has_its_arguments_dtype(dtype, platform):
    x = lt.asarray(X, getattr(lt, dtype))
    found = lt.grad(lambda x: lt.maximum(x[:, None] * x, 0).mean() + x @ x + x.max())(x)
    assert found.dtype == x.dtype
    assert_allclose(found.astype(float), [1 + 5 / 9, -2 - 2 / 9, 5 + 5 / 9], rtol=0.02)


def test_the_function_writes_into_its_own_copy():
    def f(x):
        x[1:] *= x[:-1]
        return x.sum()

    for given in (X.copy(), lt.asarray(X)):
        assert_array_equal(lt.grad(f)(given), [0, 2.5, -1])
        assert_array_equal(given, X)


def test_what_the_function_read_may_change_before_the_pullback():
    weights = lt.ones(2**16)
    _, pullback = lt.vjp(lambda x: x * weights, np.ones(2**16))
    weights.enqueue()
    for _ in range(2):
        weights[::2] += 5
        weights.enqueue()
        assert_array_equal(pullback(np.ones(2**16))[0], 1)


def test_control_flow():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-12:
            x = (x + a / x) / 2
        return x

    assert_allclose(lt.grad(root)(9.0), 1 / 6)


def test_any_order():
    f = lt.sin
    for expected in [np.cos(1), -np.sin(1), -np.cos(1), np.sin(1)]:
        assert_allclose((f := lt.grad(f))(1.0), expected)


def test_an_inner_derivative_is_not_confused_with_an_outer():
    assert lt.grad(lambda x: x * lt.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert lt.grad(lambda x: x * lt.grad(lambda y: x * y)(x))(3.0) == 6


def test_the_hessian_is_right_where_the_gradient_vanishes():
    found = lt.hessian(lambda x: lt.where(x > -5, lt.sin(x - X) ** 2, 0).sum())(X)
    assert_allclose(found, 2 * np.eye(3))


@pytest.mark.parametrize("rows", [1, 5])
def test_a_jacobian_has_the_results_axes_first(rows):
    a = np.arange(3.0 * rows).reshape(rows, 3)
    found = lt.jacobian(lambda x, k: {"y": k * (a @ x), "k": k}, (0, 1))(X, 2.0)
    assert_allclose(found["y"][0], 2 * a)
    assert_allclose(found["y"][1], a @ X)
    assert_array_equal(found["k"][0], np.zeros(3))
    assert found["k"][1] == 1


def test_a_tall_jacobian_costs_its_few_columns():
    t = lt.arange(10**6) / 10**6
    found = lt.jacobian(lambda p: p[0] * t + p[1] ** 2)(np.array([1.0, 3.0]))
    assert_array_equal(found[500_000], [0.5, 6])


def test_the_hessian_of_a_nest():
    found, aux = lt.hessian(lambda p: (p["a"] * cubes(p["b"]), 7), has_aux=True)({"a": 2.0, "b": X})
    assert_allclose(found["b"]["b"], np.diag(12 * X))
    assert_allclose(found["a"]["b"], 3 * X**2)
    assert (found["a"]["a"], aux) == (0, 7)


def test_empty_arrays():
    assert lt.grad(lambda x: x.sum() + x.prod())(np.ones((0, 2))).shape == (0, 2)
    assert lt.jacobian(lambda x: x[:0])(X).shape == (0, 3)
    assert_array_equal(lt.grad(lambda x: x[x > 9].sum() + (x[:0] @ x[:0]))(X), 0)


def test_holomorphic():
    assert_allclose(lt.grad(lt.sin, holomorphic=True)(1 + 2j), np.cos(1 + 2j))
    assert_allclose(lt.hessian(cubes, holomorphic=True)(X + 1j), np.diag(6 * (X + 1j)))


def test_jvp_and_vjp_with_aux_and_integer_results():
    def f(x):
        return (x * x, x.argmax()), "aux"

    (_, at), (change, still), aux = lt.jvp(f, (X,), (np.ones(3),), has_aux=True)
    assert_array_equal(change, 2 * X)
    assert (at, still, aux) == (2, 0, "aux")
    assert_array_equal(lt.vjp(f, X, has_aux=True)[1]((np.ones(3), 0))[0], 2 * X)


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda: lt.grad(cubes)(np.arange(3)), TypeError, "int64 has no derivative"),
        (lambda: lt.grad(lt.sin)(1), TypeError, r"convert it to a float\n.*test_gradients.py"),
        (lambda: lt.grad(lt.sin)(X), TypeError, r"scalar, not shape \(3,\)"),
        (lambda: lt.grad(lambda x: (x, x))(1.0), TypeError, "scalar, not a tuple"),
        (lambda: lt.grad(lambda x: None)(1.0), TypeError, "scalar, not a NoneType"),
        (lambda: lt.grad(lt.argmax)(X), TypeError, "real float, not int64"),
        (lambda: lt.grad(lt.sin)(1j), TypeError, "holomorphic=True"),
        (lambda: lt.grad(lt.sin, holomorphic=True)(1.0), TypeError, "complex values"),
        (lambda: lt.grad(lt.sin)("a"), TypeError, "not a str"),
        (lambda: lt.grad(lt.sin, 1)(1.0), TypeError, "argnums=1"),
        (lambda: lt.grad(lt.sin, (0, -1))(1.0), ValueError, "twice"),
        (lambda: lt.grad(lt.sin, has_aux=True)(1.0), TypeError, "pair"),
        (lambda: lt.grad(lt.sin, "x"), TypeError, "grad: argnums='x' must be an integer"),
        (lambda: lt.grad(cubes)(X.astype(">f8")), TypeError, "array of >f8: convert it"),
        (lambda: lt.hessian(lt.sin)(1), TypeError, "hessian: an argument of int64"),
        (lambda: lt.grad(3), TypeError, "expected a function"),
        (lambda: lt.jvp(lt.sin, X, X), TypeError, "tuples"),
        (lambda: lt.jvp(lt.sin, (X,), (X, X)), ValueError, "length 1, not a tuple of length 2"),
        (lambda: lt.jvp(lt.sin, (X,), (X * 1j,)), TypeError, "complex128"),
        (lambda: lt.vjp(lt.sin, X)[1](1.0), ValueError, r"shape \(\)"),
    ],
)
def test_bad_input(call, error, match):
    with pytest.raises(error, match=match):
        call()


def test_jit_inside_and_outside(platform):
    runs = []

    def loss(x, k):
        runs.append(1)
        y = x.copy()
        y[1:] += k * x[:-1]
        return cubes(y)

    outside, inner = lt.jit(lt.grad(loss, (0, 1))), lt.jit(loss)
    inner(lt.asarray(X), 1.0)
    for k in (1.0, 2.0, 3.0):
        y = X + k * np.array([0, *X[:-1]])
        for found in outside(lt.asarray(X), k), lt.grad(inner, (0, 1))(X, k):
            assert_allclose(found[0], 3 * y**2 + k * 3 * np.array([*y[1:], 0]) ** 2)
            assert_allclose(found[1], 3 * y[1:] ** 2 @ X[:-1])
    assert len(runs) == 2 + 3


def test_jit_follows_what_a_differentiated_function_reads():
    scale = [2.0]
    fast = lt.jit(lt.vmap(lt.grad(lt.checkpoint(lambda x: scale[0] * x * x))))
    for scale[0] in (2.0, 2.0, 5.0):
        assert_array_equal(fast(lt.asarray(X)), 2 * scale[0] * X)


def test_a_gradient_is_on_its_arguments_device():
    x = lt.asarray(X, device="host")
    found = lt.grad(lambda x: cubes(x.to_device("native")))(x)
    assert found.device == "host"
    assert_allclose(found, 3 * X**2)


def test_threads_inside_and_beside():
    found = {}

    def loss(x):
        worker = threading.Thread(target=lambda: found.update(y=cubes(x), z=lt.grad(lt.sin)(0.0)))
        worker.start()
        worker.join()
        return found["y"]

    assert_allclose(lt.grad(loss)(X), 3 * X**2)
    assert found["z"] == 1


def masked_write(x):
    y = lt.log(x)
    y[x <= 0] = 0
    return y


def window_write(x):
    y = lt.sqrt(x)
    y[:2] = 0
    return y


@pytest.mark.filterwarnings("ignore:invalid value encountered in sqrt")
@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: lt.where(x > 0, lt.sqrt(x), 0), 0.25),
        (lambda x: lt.where(x > 0, lt.exp(1 / x) * lt.sqrt(x), 0), np.exp(0.25) / 8),
        (lambda x: lt.where(x < 9, 2 * lt.where(x <= 0, 0, lt.sqrt(x)), 0), 0.5),
        (lambda x: lt.where(x > 0, y := lt.sqrt(x), 0) + lt.where(x > 1, y, 0), 0.5),
        (lambda x: lt.where(x < 9, lt.sqrt(lt.maximum(x - 3, 0)), 0), 0.5),
        (lambda x: lt.sqrt(lt.maximum(x - 3, 0)), 0.5),
        (lambda x: lt.nansum(lt.sqrt(x - 3)), 0.5),
        (lambda x: lt.sqrt(x)[x > 0], 0.25),
        (lambda x: lt.sqrt(x)[2], 0.25),
        (lambda x: lt.broadcast_to(lt.sqrt(x)[2], 3), 0.75),
        (masked_write, 0.25),
        (window_write, 0.25),
    ],
)
@pytest.mark.parametrize("platform", ["host", "native", "cuda"], indirect=True)
def test_no_nan_comes_from_the_branch_not_taken(function, slope, platform):
    x = np.array([-1.0, 0.0, 4.0])

    def total(x):
        return function(x).sum()

    assert_allclose(lt.grad(total)(x), [0, 0, slope])
    assert_allclose(lt.jvp(total, (x,), (np.ones(3),))[1], slope)
    if platform.name == "host":
        assert np.isfinite(lt.hessian(total)(x)).all()
        assert np.isfinite(lt.grad(lambda x: lt.grad(total)(x).sum())(x)).all()


@pytest.mark.parametrize("shape", [(2,), (2, 3)])
def test_a_discarded_row_of_a_product_spreads_no_nan(shape):
    data = np.array([[1.0, 2.0], [np.nan, 1.0]])
    known = np.array([True, False]).reshape(2, *[1] * (len(shape) - 1))
    found = lt.grad(lambda w: lt.where(known, data @ w, 0).sum())(np.ones(shape))
    assert_array_equal(found.T, np.broadcast_to([1, 2], shape[::-1]))
    found = lt.grad(lambda w: lt.where(known.T, w @ data.T, 0).sum())(np.ones(shape[::-1]))
    assert_array_equal(found, np.broadcast_to([1, 2], shape[::-1]))


def test_an_undefined_derivative_is_not_hidden():
    assert np.isnan(lt.grad(lambda x: lt.sqrt(x) ** 2)(0.0))
    assert np.isnan(lt.grad(lambda x: lt.where(x < 1, lt.sqrt(x) ** 2, 0))(0.0))
    assert np.isnan(lt.grad(lambda x: (lt.broadcast_to(lt.sqrt(x), 2) ** 2).sum())(0.0))


def test_a_nan_in_a_gradient_is_traced_to_its_forward_line():
    def total_length(x):
        return lt.linalg.norm(x, axis=1).sum()

    x = np.ones((4, 3))
    x[2] = 0
    birth = lt.find_nonfinite(lt.grad(total_length)(x))
    assert (birth.op, birth.index) == ("sqrt", (2,))
    assert birth.source == "return lt.linalg.norm(x, axis=1).sum()"


def test_an_element_of_a_vast_gradient_costs_its_neighbours():
    def energy(u):
        across, down = u[:, 1:] - u[:, :-1], u - lt.roll(u, 1, 0)
        return (across**2).sum() + (down**2).sum()

    k = lt.arange(10**6, dtype=float)
    found = lt.grad(energy)(k[:, None] ** 2 + 3 * k**2)
    assert found.read_value((123_456, 7)) == -16
    assert "across" in str(found.explain((123_456, 7), depth=6))


@pytest.mark.parametrize("count", [2, 4])
def test_an_infinite_slope_spoils_only_its_own_entry_of_a_jacobian(count):
    found = lt.jacobian(lambda x: lt.tile(lt.sqrt(x), count // 2))(np.array([0.0, 4.0]))
    assert_array_equal(found, np.resize([[np.inf, 0], [0, 0.25]], (count, 2)))


def test_a_jitted_gradient_crosses_devices():
    def total(x):
        return (x.to_device("native") ** 2).to_device("host").sum()

    for function, expected in (total, (X**2).sum()), (lt.grad(total), 2 * X):
        fast = lt.jit(function)
        for _ in range(2):
            assert_allclose(fast(lt.asarray(X)), expected)


def test_an_allowed_integer_is_a_constant():
    def loss(p):
        return sum(p["x"][k] * p["count"] for k in range(p["count"])) * float(p["weights"].sum())

    given = {"x": X.astype(np.float32), "count": 2, "weights": np.arange(3)}
    value, found = lt.value_and_grad(loss, allow_int=True)(given)
    assert value.dtype == np.float32
    assert [each.tolist() for each in found.values()] == [[6, 6, 0], 0, [0, 0, 0]]
    assert lt.grad(lambda n: 1.5 * n, allow_int=True)(np.int64(2)) == 0


def test_a_cached_property_follows_its_fields():
    class Squared(Layer):
        @functools.cached_property
        def squares(self):
            return self.weights**2

    layer = Squared(X, X)
    assert_array_equal(layer.squares, X**2)
    assert_array_equal(lt.grad(lambda p: p.squares.sum())(layer).weights, 2 * X)
    assert_array_equal(lt.vmap(lambda p: p.squares)(layer), X**2)


def test_numbers_outside_the_fields_of_a_dataclass_are_refused():
    @dataclasses.dataclass
    class Normal:
        log_scale: object

        def __post_init__(self):
            self.count, self.scale = len(self.log_scale), np.exp(self.log_scale)

    for transform in lt.grad, lt.vmap:
        with pytest.raises(TypeError, match=r"Normal\.scale is not a field"):
            transform(lambda p: p.scale.sum())(Normal(X))
    assert_allclose(lt.vmap(lambda x, p: x * p.scale[0], (0, None))(X, Normal(X)), X * np.exp(0.5))


@pytest.mark.parametrize("filler", [np.nan, np.inf])
def test_the_discarded_end_of_a_running_product_spreads_no_nan(filler):
    found = lt.grad(lambda x: x.cumprod()[:2].sum())(np.array([2.0, 3.0, *[filler] * 4]))
    assert_array_equal(found, [4, 2, 0, 0, 0, 0])


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
def test_a_discarded_gap_in_a_signal_spreads_no_nan(mode):
    signal = np.array([1, 2, 3, 4, np.nan, 5, 6, 7, 8])
    columns = np.array([np.convolve(signal, unit, mode) for unit in np.eye(3)])
    found = lt.grad(lambda taps: lt.nansum(lt.convolve(signal, taps, mode)))(X)
    assert_allclose(found, np.nansum(columns, 1))
    assert np.isnan(lt.grad(lambda t: lt.where(t[0] > 0, lt.convolve(signal, t), 0).sum())(X)).all()


def test_a_dict_whose_items_are_its_attributes():
    class Parameters(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    found = lt.grad(lambda p: cubes(p.weights))(Parameters(weights=X))
    assert_allclose(found.weights, 3 * X**2)
    assert found["weights"] is found.weights


@pytest.mark.parametrize("rows", [1, 5])
def test_a_jacobian_has_its_arguments_dtype_in_either_mode(rows):
    assert lt.jacobian(lambda x: np.ones((rows, 3)) @ x)(X.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_repeated_index_adds_up_in_single_precision(dtype):
    found = lt.grad(lambda x: x[np.zeros(4096, int)].mean())(lt.ones(2, getattr(lt, dtype)))
    assert found.tolist() == [1, 0]


def test_an_attribute_that_only_began_as_an_item_is_refused():
    class Parameters(dict):
        def __init__(self, weights):
            self.weights = self["weights"] = weights

    with pytest.raises(TypeError, match=r"Parameters\.weights is not a field"):
        lt.grad(lambda p: cubes(p.weights))(Parameters(X))

"""`stop_gradient`, `custom_vjp` and `checkpoint`."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

X = np.array([0.5, -1.0, 2.0])


def test_stop_gradient_stops_every_order_and_nests():
    def f(x):
        return (x * x * lt.stop_gradient({"k": [x]})["k"][0]).sum()

    assert_allclose(lt.grad(f)(X), 2 * X**2)
    assert_allclose(lt.hessian(f)(X), np.diag(2 * X))
    assert_allclose(lt.grad(lambda x: lt.vmap(f)(x).sum())(X), 2 * X**2)


@lt.custom_vjp
def steep(x, y):
    """Its rule is ten times the true one, to show when that is used."""
    return lt.sin(x) * y


steep.defvjp(
    lambda x, y: (steep(x, y), (lt.cos(x) * y, lt.sin(x))),
    lambda saved, g: (10 * saved[0] * g, 10 * saved[1] * g),
)


@pytest.mark.parametrize(
    "derivative",
    [
        lt.grad(lambda x: steep(x, X).sum()),
        lt.jit(lt.grad(lambda x: steep(x, y=X).sum())),
        lambda x: lt.vmap(lt.grad(steep))(x, X),
        lt.grad(lambda x: lt.vmap(steep)(x, X).sum()),
        lt.grad(lambda x: lt.checkpoint(lambda x: 1 * steep(x, X))(x).sum()),
        lambda x: lt.jacobian(steep)(x, X).sum(0),
        lambda x: lt.jvp(lambda x: steep(x, X), (x,), (np.ones(3),))[1],
    ],
)
def test_a_custom_rule_is_used_under_every_transform(derivative, platform):
    assert_allclose(derivative(lt.asarray(X)), 10 * np.cos(X) * X)


def test_a_shared_argument_of_a_mapped_rule_sums_its_cotangents():
    found = lt.grad(lambda y: lt.vmap(steep, (0, None))(X, y).sum())(2.0)
    assert_allclose(found, 10 * np.sin(X).sum())


def test_a_second_derivative_goes_through_the_rules():
    assert_allclose(lt.grad(lt.grad(steep))(1.0, 2.0), -20 * np.sin(1))
    assert_allclose(lt.hessian(lambda x: steep(x, X).sum())(X), np.diag(-10 * np.sin(X) * X))


def test_rules_may_call_numpy():
    wrapped = lt.custom_vjp(lambda x: np.exp(np.asarray(x)))
    wrapped.defvjp(lambda x: (wrapped(x),) * 2, lambda y, g: (np.asarray(g) * y,))
    assert_allclose(lt.grad(lambda x: wrapped(x * 2).sum())(X), 2 * np.exp(2 * X))
    assert_allclose(lt.jacobian(wrapped)(X), np.diag(np.exp(X)))
    assert_allclose(lt.hessian(lambda x: wrapped(x).sum())(X), np.diag(np.exp(X)))
    with pytest.raises(lt.TraceError, match="stop_gradient"):
        lt.hessian(lambda x: (wrapped(x) ** 2).sum())(X)
    with pytest.raises(lt.TraceError, match="bwd of a custom_vjp must keep its cotangent"):
        lt.jvp(wrapped, (X,), (X,))


def test_bwd_gets_all_the_cotangents_at_once():
    @functools.partial(lt.custom_vjp, nondiff_argnums=(0,))
    def clipped(most, pair, unused):
        return {"a": pair[0], "b": pair[1], "count": 2}

    def bwd(most, saved, g):
        scale = most / lt.sqrt((g["a"] ** 2).sum() + g["b"] ** 2)
        return (g["a"] * scale, g["b"] * scale), None

    clipped.defvjp(lambda *args: (clipped(*args), None), bwd)

    def loss(a, b):
        out = clipped(1.0, (a, b), a)
        return 3 * out["a"][0] + 2 * out["count"] * out["b"]

    by_a, by_b = lt.grad(loss, (0, 1))(X.astype(np.float32), 1.0)
    assert_allclose([*by_a, by_b], [0.6, 0, 0, 0.8], rtol=1e-6)


def test_jit_follows_a_rule_and_what_it_reads():
    gain, f = [2.0], lt.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, g: (g * gain[0],))
    fast = lt.jit(lt.grad(f))
    assert fast(1.0) == fast(1.0) == 2
    gain[0] = 3.0
    assert fast(1.0) == 3
    f.defvjp(lambda x: (x, None), lambda _, g: (-g,))
    assert fast(1.0) == -1


@pytest.mark.parametrize(
    ("rules", "match"),
    [
        (None, "defvjp"),
        ((lambda x: x, None), "pair"),
        ((lambda x: (x, None), lambda _, g: g), "tuple"),
        ((lambda x: (x, None), lambda _, g: (g, g)), "length 1"),
        ((lambda x: (x, None), lambda _, g: (g[:2],)), r"shape \(2,\)"),
    ],
)
def test_bad_rules(rules, match):
    f = lt.custom_vjp(lambda x: x)
    if rules:
        f.defvjp(*rules)
    assert_array_equal(f(X), X)
    with pytest.raises((TypeError, ValueError), match=match):
        lt.grad(lambda x: f(x).sum())(X)


def test_a_checkpoint_keeps_writes_draws_and_closures():
    def loss(x, wrap):
        rng, y = lt.random.default_rng(0), x.copy()

        @wrap
        def block():
            y[1:] *= lt.sin(x[:-1] * rng.random(2))

        block()
        block()
        return (y * y).sum()

    assert_array_equal(lt.grad(loss)(X, lt.checkpoint), lt.grad(loss)(X, lambda f: f))


def test_a_checkpoint_trades_memory_for_work():
    def block(x, w):
        for _ in range(4):
            x = lt.tanh(x @ w)
        return x

    def peak_bytes(block):
        def loss(w):
            x = lt.ones((4096, 32))
            for _ in range(6):
                x = block(x, w)
            return x.sum()

        return lt.plan(lt.grad(loss)(np.eye(32)), platform="native").peak_bytes

    assert peak_bytes(lt.checkpoint(block)) < 0.6 * peak_bytes(block)


def test_a_forward_rule_may_not_write_into_an_argument():
    @lt.custom_vjp
    def doubled(x):
        x *= 2
        return x.sum()

    doubled.defvjp(lambda x: (doubled(x), None), lambda _, g: (g * lt.full(3, 2.0),))
    with pytest.raises(TypeError, match="wrote into an argument"):
        lt.grad(lambda x: doubled(x) + x.sum())(np.ones(3))


def test_a_rule_may_close_over_a_mapped_value():
    def scaled(x, row):
        gain, f = 2 * row, lt.custom_vjp(lambda x: x)
        f.defvjp(lambda x: (x, None), lambda _, g: (g * gain,))
        return f(x * row)

    rows = np.array([X, 3 * X])
    assert_allclose(lt.grad(lambda x: lt.vmap(scaled)(x, rows).sum())(rows), 2 * rows**2)


def test_nondiff_argnums_are_counted_as_argnums_are():
    def slope(nondiff_argnums):
        f = lt.custom_vjp(lambda x, gain: x, nondiff_argnums)
        f.defvjp(lambda x, gain: (x, None), lambda gain, _, g: (gain * g,))
        return lt.grad(f)(1.0, 3.0)

    assert slope((-1,)) == 3
    with pytest.raises(TypeError, match=r"nondiff_argnums=\(2,\), but 2 positional"):
        slope((2,))

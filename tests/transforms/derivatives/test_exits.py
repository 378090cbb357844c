"""A gradient is never silently dropped."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

X = np.linspace(0.5, 2, 40)


def element_write(x):
    np.zeros(3)[0] = x[0]


def slice_write(x):
    np.zeros(40)[:] = x


def in_place(x):
    total = np.zeros(40)
    total += x


EXITS = {
    "float": lambda x: float(x[0]),
    "complex": lambda x: complex(x[0]),
    "math": lambda x: math.sin(x[0]),
    "item": lambda x: x.item(3),
    "tolist": lambda x: x.tolist(),
    "tobytes": lambda x: x.tobytes(),
    "numpy": lambda x: (x * 2).numpy(),
    "read": lambda x: x[1:].read(),
    "read_value": lambda x: x.read_value(0),
    "rewind": lambda x: (x * 2).rewind(0),
    "op": lambda x: x.op.read(),
    "buffer": lambda x: x.enqueue().numpy(),
    "buffers": lambda x: lt.asarray(lt.enqueue(x, x + 1)[1]),
    "asarray": lambda x: np.asarray(x),
    "array": lambda x: np.array([x[0], x[1]]),
    "scalar": lambda x: np.float64(x[0]),
    "bits": lambda x: np.asarray(x.view(np.int64)),
    "flat": lambda x: np.asarray(x.flat),
    "data": lambda x: x.data,
    "dlpack": lambda x: np.from_dlpack(x),
    "pickle": lambda x: pickle.dumps(x),
    "forwarded": lambda x: np.roots(x[:3]),
    "option": lambda x: lt.linalg.norm(x, x[-1]),
    "masked": lambda x: x + np.ma.ones(40),
    "out": lambda x: lt.sin(x, out=np.zeros(40)),
    "masked out": lambda x: lt.sin(x, out=np.zeros(40), where=x > 1),
    "copyto": lambda x: np.copyto(np.zeros(40), x),
    "element write": element_write,
    "slice write": slice_write,
    "in place": in_place,
}


@pytest.mark.parametrize("way", EXITS)
def test_leaving_the_graph_names_the_line_and_the_way_out(way):
    leave = EXITS[way]
    with pytest.raises(lt.TraceError, match="stop_gradient") as raised:
        lt.grad(lambda x: leave(x) or x.sum())(X)
    assert f"{__file__}:" in str(raised.value)
    assert_array_equal(lt.grad(lambda x: [leave(lt.stop_gradient(x)), x.sum()][1])(X), 1)


def test_saving_is_leaving(tmp_path):
    with pytest.raises(lt.TraceError, match="stop_gradient"):
        lt.grad(lambda x: lt.save(tmp_path / "x.npy", x))(X)
    assert not list(tmp_path.iterdir())


def test_looking_is_fine(capsys):
    def f(x):
        y = lt.sin(x)
        print(y, repr(y), f"{y[0]:.2f}", y[1], y.explain(0), lt.find_nonfinite(y), y._repr_html_())
        assert y[0] < y[1] and y.sum() and lt.allclose(y, y) and y[3] in y
        assert int(x[-1]) == round(x[-1]) == math.floor(x[-1]) == float(lt.floor(x[-1])) == 2
        assert np.asarray(y > 0).all() and np.asarray(y.argsort())[0] == 0
        return y.sum()

    assert_allclose(lt.grad(f)(X), np.cos(X))
    assert "0.48" in capsys.readouterr().out


def test_values_are_free_afterwards():
    kept = []

    def f(x):
        kept.extend([x * 2, x.enqueue()])
        return x.sum()

    lt.grad(f)(X)
    assert_array_equal(np.asarray(kept[0]), 2 * kept[1].numpy())
    with pytest.raises(ZeroDivisionError):
        lt.grad(lambda x: kept.append(x) or 1 / 0)(X)
    assert_array_equal(np.asarray(kept[2]), X)


def test_a_hot_loop_keeps_it():
    def decay(x):
        y = x.copy()
        for k in range(300):
            y[k % 40] *= 0.5
            y = y * 1.01
        return y.sum()

    decay(lt.asarray(X))
    assert_allclose(lt.grad(decay)(X), 1.01**300 / np.where(np.arange(40) < 20, 256, 128))


def test_iteration_keeps_it():
    assert_allclose(lt.grad(lambda x: sum(e * e for e in x))(X), 2 * X)
    assert_allclose(lt.grad(lambda x: sum(x.reshape(8, 5).flat))(X), 1)
    assert_allclose(lt.grad(lambda x: lt.array([e * e for e in x]).sum())(X), 2 * X)
    assert_array_equal(lt.grad(max)(X), X == 2)


def test_evaluation_and_writes_in_place_keep_it(platform, settings):
    settings.history_limit = 0

    def f(x):
        y = x * 1
        for _ in range(3):
            y.enqueue()
            y[::2] *= y[::2]
        return y.enqueue() and y.sum()

    x = np.full(2**16, 1.125)
    assert_allclose(lt.grad(f)(x)[:2], [8 * 1.125**7, 1])


def test_an_evaluated_exponent_keeps_it(settings):
    settings.history_limit = 0

    def f(p):
        q = p + lt.ones(())
        for each in q, q + 1, q + 2:
            each.enqueue()
        return 3.0**q

    assert_allclose(lt.grad(f)(1.0), 9 * np.log(3))


def test_a_draw_is_differentiable_by_its_parameters():
    noise = np.random.default_rng(1).standard_normal(5)
    found = lt.grad(lambda s: lt.random.default_rng(1).normal(0, s, 5).sum())(2.0)
    assert_allclose(found, noise.sum())


def test_a_forwarded_function_is_named():
    with pytest.raises(lt.TraceError, match="roots has no lazy form"):
        lt.grad(lambda x: lt.roots(x[:3]).real.sum())(X)
    with pytest.raises(lt.TraceError, match=r"r_\[...\] has no lazy form"):
        lt.grad(lambda x: lt.r_[x, 1.0].sum())(X)


def test_a_write_into_its_bits_is_refused():
    def f(x):
        y = x * 1
        y.view("i8")[0] = 0
        return y.sum()

    with pytest.raises(lt.TraceError, match="bits through a view would drop its gradient"):
        lt.grad(f)(X)

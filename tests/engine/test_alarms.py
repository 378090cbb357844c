"""Lazy work gives NumPy's floating-point warnings, at the line that wrote the op."""

import warnings

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.engine import alarms


def warned(program, xp, size=5):
    names = {"xp": xp, "np": np, "x": xp.asarray(np.linspace(-1, 1, size))}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        exec(compile(program + "\nnp.array(y)", "program.py", "exec"), names)
    return {(w.category, str(w.message), w.filename, w.lineno) for w in caught}


@pytest.mark.parametrize(
    "program",
    [
        "z = x * 2\ny = xp.sqrt(z)\ny = y + 1",
        "y = 1 / (x + 1)\ny = y * 2",
        "y = xp.log(x + 1)",
        "y = xp.exp(x * 1000).sum()",
        "y = x * 1\ny[1:] = xp.sqrt(y[:-1])",
        "with np.errstate(invalid='ignore'):\n  y = xp.sqrt(x)\ny = y + 1 / (x - 1)",
        "y = xp.sqrt(x)\nwith np.errstate(all='ignore'):\n  np.array(y)",
        "y = xp.asarray([np.nan, np.inf]) * 2 + x[0]",
        "import warnings as w\nwith w.catch_warnings():\n  w.filterwarnings('ignore', 'invalid')"
        "\n  y = xp.sqrt(x) + 1 / (x - 1)",
        "y = xp.sinc(x) + xp.nanmean(x)",
        "y = xp.vdot(x * 1e200, x * 1e200)",
        "y = (x * 1e200) @ (x * 1e200)",
        "y = xp.dot(x * 1e200, x * 1e200)",
        "y = x[2] / (x * x).min()",
        "y = xp.divide(x[2], (x * x).min())",
        "y = (x * 1e200).max() ** 2",
        "y = x.min() ** 0.5",
    ],
)
def test_the_warnings_are_numpys(platform, program):
    assert warned(program, lt) == warned(program, np)


@pytest.mark.parametrize("program", ["y = x[None][:0].mean(0)", "y = x[None].var(0, ddof=1)"])
def test_too_few_elements_warn_at_the_users_line(program):
    """NumPy names its own files for these."""
    expected = {(kind, text, "program.py", 1) for kind, text, _, _ in warned(program, np)}
    assert warned(program, lt) == expected


@pytest.mark.parametrize("mode", ["warn", "raise"])
@pytest.mark.parametrize("name", ["nanmean", "nanvar", "nanstd", "median", "nanmedian"])
def test_a_statistic_keeps_its_inner_steps_to_itself(name, mode):
    data = np.array([[np.nan] * 3, [1e308, 1e308, 1] if "median" in name else [1, 2, 4]])
    with warnings.catch_warnings(record=True) as caught, np.errstate(invalid=mode, over=mode):
        warnings.simplefilter("always")
        found = getattr(lt, name)(lt.asarray(data), axis=1).numpy()
    assert not caught
    np.testing.assert_allclose(found, [np.nan, getattr(np, name)(data[1])])


@pytest.mark.parametrize("name", ["host", "native"])
@pytest.mark.parametrize("size", [5, 2**20 + 1])
def test_an_infinity_that_is_absorbed_warns_on_a_cpu(name, size):
    program = "y = 1 / (1 + xp.exp(x * 1000))"
    with lt.use_platform(name):
        assert warned(program, lt, size) == warned(program, np, size) != set()


@pytest.mark.parametrize("first", ["", "with np.errstate(all='ignore'):\n  "])
@pytest.mark.parametrize("second", ["", "with np.errstate(all='ignore'):\n  "])
def test_a_jitted_call_follows_its_own_errstate(first, second):
    program = "f = getattr(xp, 'jit', lambda f: f)(lambda x: xp.log(x))\n"
    program += f"{first}np.array(f(x + 2))\n{second}y = f(x)"
    assert warned(program, lt) == warned(program, np)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_logarithm_warns_in_either_float(platform, dtype):
    program = f"x = x.astype('{dtype}')\ny = xp.log(x + 1)\ny = y + xp.log(x + 0.75)"
    assert warned(program, lt) == warned(program, np) != set()


def test_lent_values_warn_too(scheduled_platform):
    program = "y = xp.log(x + 1)\ny = np.asarray(y)"
    assert warned(program, lt) == warned(program, np) != set()


@pytest.mark.parametrize("read", ["np.asarray(y)", "y.data", "y.tolist()", "float(y.sum())"])
def test_every_way_of_reading_warns(scheduled_platform, read):
    assert len(warned(f"y = xp.log(x + 1)\n{read}\ny = 0", lt)) == 1


def test_what_where_discards_is_silent(platform):
    assert warned("y = xp.where(x > 0, xp.log(x), 0)", lt) == set()
    assert len(warned("y = xp.where(x < 0, xp.sqrt(x), 0)", lt)) == 1


@pytest.mark.parametrize("limit", ["64MiB", 0])
@pytest.mark.parametrize("wrap", ["", "@xp.jit\n"])
def test_a_late_step_in_place_warns_at_its_line(settings, limit, wrap):
    settings.history_limit, settings.platform = limit, "native"
    step = "def step(y):\n  y -= 0.125\n  y[1:] += 0 * xp.sqrt(y[1:] + 3)\n"
    found = warned(f"{wrap}{step}y = x\nfor _ in range(20):\n  step(y)\n  y.enqueue()", lt, 2**16)
    message = "invalid value encountered in sqrt"
    assert found == {(RuntimeWarning, message, "program.py", 3 + bool(wrap))}


@pytest.mark.parametrize("wrap", ["", "@xp.jit\n"])
def test_a_state_too_large_to_replay_warns_at_its_line(settings, scheduled_platform, wrap):
    settings.history_limit = "256KiB"
    step = "def step(y):\n  y -= 0.125\n  y[1:] += 0 * xp.log(y[1:] + 3.01)\n"
    found = warned(f"{wrap}{step}y = x\nfor _ in range(20):\n  step(y)\n  y.enqueue()", lt, 2**16)
    message = "invalid value encountered in log"
    assert found == {(RuntimeWarning, message, "program.py", 3 + bool(wrap))}


@pytest.mark.filterwarnings("default")
def test_a_warning_that_raises_leaves_the_values():
    y = lt.sqrt(lt.asarray([-1.0, 4.0]))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(RuntimeWarning, match="invalid value encountered in sqrt"):
            y.numpy()
        assert y.numpy()[1] == 2


def test_filters_count_as_they_stood_when_the_op_was_written():
    x = lt.asarray(np.zeros(100))
    for _ in range(20):
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            with pytest.raises(RuntimeWarning, match="divide by zero"):
                1 / x
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                quiet = 2 / x
            assert quiet.numpy()[0] == np.inf


def test_a_long_replay_is_not_made_again_at_once(monkeypatch):
    lengths, replayed = [], alarms._replayed

    def counted(steps, targets):
        lengths.append(len(steps))
        return replayed(steps, targets)

    monkeypatch.setattr(alarms, "_replayed", counted)
    depth, total = lt.linspace(1, 2, 2**20), lt.zeros(2**20)
    with pytest.warns(RuntimeWarning, match="invalid value encountered in sqrt"):
        for _ in range(200):
            total += 0.5 * lt.sqrt(depth)
            depth -= 2**-7
        total.enqueue()
    assert len(lengths) <= 3, lengths


def test_a_number_that_overflows_its_dtype_warns_at_its_line():
    x = lt.ones(3, "float32")
    with pytest.warns(RuntimeWarning, match="overflow encountered in cast") as caught:
        x * 1e300
    assert [each.filename for each in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        x * np.inf, x * 1e38
        with np.errstate(over="ignore"):
            x * 1e300

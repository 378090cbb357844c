"""Runs the text of an expression in NumPy and in lazytensor, and compares the two."""

import warnings

import numpy as np
import pytest

import lazytensor as lt

_rng = np.random.default_rng(0)
ARRAYS = {
    "v": _rng.normal(size=4),
    "w": _rng.uniform(1, 2, 3),
    "m": _rng.normal(size=(3, 4)),
    "s": _rng.normal(size=(4, 4)),
    "t": _rng.normal(size=(2, 3, 4)),
    "cube": _rng.normal(size=(2, 4, 4)),
    "long": _rng.normal(size=101),
    "f": _rng.normal(size=(3, 4)).astype(np.float32),
    "h": _rng.normal(size=(3, 4)).astype(np.float16),
    "z": _rng.normal(size=(3, 4)) + 1j * _rng.normal(size=(3, 4)),
    "i": _rng.integers(0, 5, (3, 4)),
    "small": _rng.integers(-100, 100, (3, 4), dtype=np.int8),
    "b": _rng.random((3, 4)) < 0.5,
    "gaps": np.array([[1, np.nan, 3, -2], [np.nan] * 4, [0.5, 4, np.nan, np.nan], [2, 7, 1, 1]]),
    "empty": np.zeros((0, 4)),
}


def evaluate(expression, xp):
    """The expression's results, as a tuple. It gives no warning that NumPy doesn't."""
    found, messages = _warned(expression, xp)
    assert not messages or messages <= _warned(expression, np)[1]
    return found if isinstance(found, tuple) else (found,)


def _warned(expression, xp):
    names = {name: xp.array(array) for name, array in ARRAYS.items()}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = eval(expression, {"xp": xp, "la": xp.linalg, "np": np, **names})
    return found, {str(each.message) for each in caught}


def assert_close(found, expected):
    expected = np.asarray(expected)
    if expected.dtype.kind in "fc":
        tolerance = (2 if expected.itemsize == 2 else 200) * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def assert_agrees(expression):
    """NumPy, `read_value` and `enqueue` give the same."""
    for found, expected in zip(evaluate(expression, lt), evaluate(expression, np), strict=True):
        assert isinstance(found, lt.Tensor)
        for offset in {0, found.size // 2, found.size - 1} if found.size else ():
            assert_close(found.read_value(offset), np.ravel(expected)[offset])
        assert_close(found.numpy(), expected)


def assert_lazy(expression):
    before = lt.stats().launches
    found = evaluate(expression, lt)
    assert lt.stats().launches == before
    assert all(tensor.op.buffer is None for tensor in found)


def assert_refused(expression, message):
    """Building it raises what NumPy raises, with a message that says why."""
    with pytest.raises(Exception) as expected:
        evaluate(expression, np)
    kind = next(each for each in expected.type.__mro__ if each.__module__ == "builtins")
    with pytest.raises(kind, match=message):
        evaluate(expression, lt)

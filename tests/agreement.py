"""Compares what lazytensor gives with what NumPy gives."""

import textwrap
import warnings

import numpy as np
import pytest

import lazytensor as lt

ERRORS = (np.exceptions.AxisError, IndexError, OverflowError, TypeError, ValueError, Exception)


def assert_same_values(found, expected, ulps=0, label=""):
    """The same dtype and shape, and values that are equal or within some units of rounding."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype.name, found.shape) == (expected.dtype.name, expected.shape), label
    if ulps and expected.dtype.kind in "fc":
        limits = np.finfo(expected.dtype)
        slack = {"rtol": ulps * float(limits.eps), "atol": float(limits.smallest_subnormal)}
        wide = np.result_type(expected, np.float64)
        np.testing.assert_allclose(
            found.astype(wide), expected.astype(wide), **slack, err_msg=label
        )
    else:
        np.testing.assert_array_equal(found, expected, err_msg=label)


def assert_same(found, expected, ulps=0):
    """Tensors where NumPy has arrays, scalars where it has scalars, and equal Python values."""
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, ulps)
    elif isinstance(expected, np.ndarray | np.generic):
        assert isinstance(found, lt.Tensor)
        assert lt.isscalar(found) == isinstance(expected, np.generic)
        if found.size:
            last = found.read_value(-1)
            assert_same_values(last, expected.reshape(-1)[-1], ulps, "read_value")
        assert_same_values(found, expected, ulps)
    else:
        assert type(found) is type(expected) and found == expected


def _run(program, xp):
    rng = np.random.default_rng(0)
    arrays = {
        "v": np.array([3.0, -1.5, 0.0, 2.5, 7.0]),
        "m": rng.integers(-20, 20, (3, 4)) / 4,
        "t": rng.integers(-9, 9, (2, 3, 4)),
        "f": (rng.integers(1, 40, (3, 4)) / 8).astype("float32"),
        "u": np.array([0, 3, 130, 255], "uint8"),
        "b": rng.random((3, 4)) < 0.5,
        "z": np.array([1 + 2j, -3.25 + 0.5j, -1j, 4.0]),
        "odd": np.array([np.nan, np.inf, -np.inf, -0.0, 1.5]),
        "s": np.array(2.5),
        "e": np.zeros((0, 3)),
    }
    names = {"xp": xp, "np": np} | {name: xp.asarray(array) for name, array in arrays.items()}
    *statements, last = program.split("; ")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec("\n".join(statements), names)
        return eval(last, names)


def assert_program_agrees(program, ulps=0):
    """Statements and a last expression, joined by `; `, give NumPy's result."""
    assert_same(_run(program, lt), _run(program, np), ulps)


def assert_program_fails_alike(program):
    """A program raises NumPy's class of error, before any result is asked for."""
    with pytest.raises(Exception) as raised:
        _run(program, np)
    assert not raised.errisinstance((NameError, SyntaxError))
    with pytest.raises(next(each for each in ERRORS if raised.errisinstance(each))):
        _run(program, lt)


def programs(text):
    """Run a test once for each line of some text. An indented line continues the one before.

    A line that ends in `# from 2.4` needs that NumPy, for an answer to compare with.
    """
    lines = textwrap.dedent(text).replace("\n    ", " ").strip().splitlines()
    return pytest.mark.parametrize("program", [*map(_program, lines)])


def _program(line):
    program, _, version = line.partition("  # from ")
    is_lacking = bool(version) and np.lib.NumpyVersion(np.__version__) < f"{version}.0"
    return pytest.param(program, marks=pytest.mark.skipif(is_lacking, reason=f"NumPy {version}"))

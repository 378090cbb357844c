"""Every function in NumPy's namespace, tried on many arguments, treats memory as NumPy's does."""

import contextlib
import functools
import importlib
import inspect
import itertools
import re
import warnings

import numpy as np
import pytest

import lazytensor as lt
from tests.numpy_examples import alike, frozen

MODULES = ["", ".linalg", ".fft", ".lib.stride_tricks", ".lib.array_utils", ".lib.scimath"]
# Files, settings and the installation; what is left unset or is an address; and the two doors.
LEFT_OUT = re.compile(
    r"save.*|load.*|from(file|regex|_dlpack)|genfromtxt|set_?(err.*|bufsize|printoptions)"
    r"|info|test|show_.*|empty.*|byte_bounds|(as)?array|argpartition|partition|unique_values"
)
FUNCTIONS = [
    (module, name)
    for module in MODULES
    for name, value in inspect.getmembers(importlib.import_module(f"numpy{module}"))
    if name[0] != "_" and (inspect.isroutine(value) or isinstance(value, np.ufunc))
    if not LEFT_OUT.fullmatch(name)
]
ARRAYS = {
    "vector": "xp.array([0.0, 0.25, 0.75, 0.5, 0.0])",
    "matrix": "xp.array(square)",
    "column-major": "xp.array(square, order='F')",
    "column": "xp.array(square)[:, 1]",
    "rotated": "xp.array(cube).transpose(1, 2, 0)",
    "complex": "xp.array(square + 0j).T",
    "odd bools": "xp.array(np.array([[0, 2, 255], [1, 0, 128], [2, 2, 0]], 'u1').view(bool))",
}
CALLS = [
    "f(a)",
    "f(a, 1)",
    "f(a, 0, 1)",
    "f(a, -1)",
    "f(a, axis=0)",
    "f(a, a.shape)",
    "f(a, a)",
    "f([a, a])",
    "f(a > 0.3, a, a)",
    "f(a, a > 0.3, 7)",
    "f(a, [0, 1], 7)",
    "f(a, np.zeros(a.shape, int), 7, 0)",
    "f(a, out=a)",
    "f(a, a, out=a, where=a > 0.3)",
    "f(a, a, a)",
    "f(a, copy=False)",
    "f(a, order='F')",
    "f(a, order='K')",
    "f(a, 2, axis=0, writeable=True)",
    "f(a, requirements='WO')",
    "f(a, shape=(2, 2), strides=a.strides[-1:] * 2)",
    "f('i...->...i', a)",
    "f('ii->i', a)",
]
DATA = {
    "square": np.array([[0.875, 0.125, 0.25], [0.5, 0.75, 0.375], [0.0, 0.0625, 0.625]]),
    "cube": np.random.default_rng(0).permutation(24).reshape(4, 2, 3) / 32,
}
# NumPy lets these have an option of the wrong type, or an `out` of the wrong shape.
STRICTER = {"histogram", "matmul", "nanmedian", "norm", "roll", "vecdot"}
# The order of their results follows from how NumPy happens to compose them.
OWN_ORDER = {"dot", "inner", "kron", "stack"}
OWN_ORDER |= {"nanpercentile", "nanquantile", "percentile", "quantile"}
# NumPy orders True by its byte, where we take every byte but 0 alike.
BY_BYTE = {"argsort", "matrix_rank", "unique", "unique_all"}
# NumPy 2.4 ignores their `out`, or leaves part of it unset.
BAD_OUT = {"hfft", "ifft2", "irfft2", "vecmat"}
if np.lib.NumpyVersion(np.__version__) < "2.4.0":
    # These read an operand after they have begun to write `out`, which may be that operand.
    BAD_OUT |= {"fix", "matvec"}
AWKWARD = [[0.0, 0.0], [np.nan, 1.0], [np.inf, 1.0], [[0.0, 1.0], [0.0, np.nan]], np.zeros((2, 2))]
AWKWARD += [[[np.nan, np.nan], [1.0, -np.inf]], [0, 1], [1e300, 0.5], 0.0]
compiled = functools.cache(lambda text: compile(text, "<call>", "eval"))


def observe(xp, maker, module, name, array, call):
    """What a call gives and does to its argument, and what later writes then show."""
    a = eval(compiled(ARRAYS[array]), {"xp": maker, "np": np, **DATA})
    function = getattr(importlib.import_module(xp.__name__ + module), name)
    answer = eval(compiled(call), {"f": function, "a": a, "np": np})
    seen = {"answer": frozen(answer), "argument": frozen(a)}
    parts = answer if isinstance(answer, tuple | list) else [answer]
    parts = [each for each in parts if type(each) in (np.ndarray, lt.Tensor) and each.ndim]
    seen["order"] = tuple(axes_in_memory(each) for each in parts)
    a[0] = 0
    seen["answer after a write to the argument"] = frozen(answer)
    for each in parts:
        if each.size and each.flags.writeable:
            each[(-1,) * each.ndim] = 1
    seen["argument after a write to the answer"] = frozen(a)
    return seen


def axes_in_memory(array):
    axes = [k for k in range(array.ndim) if array.shape[k] > 1 and array.size]
    return str(sorted(axes, key=lambda k: -abs(array.strides[k])))


def departures(module, name, array, maker=lt):
    for call in CALLS:
        if (re.search("out=|a, a\\)", call) and name in BAD_OUT) or (
            array == "odd bools" and name in BY_BYTE
        ):
            continue
        with warnings.catch_warnings(action="ignore"):
            try:
                expected = observe(np, np, module, name, array, call)
            except Exception:
                continue
            try:
                found = observe(lt, maker, module, name, array, call)
            except (TypeError, ValueError) as error:
                if name not in STRICTER:
                    yield f"{module}.{name} {call} of {array}: {error!r}"
                continue
        if name == "asmatrix":
            # A matrix is on a loan, which later writes to the tensor leave alone.
            expected = {"answer": expected["answer"]}
        if name in OWN_ORDER:
            del expected["order"]
        if wrong := [key for key in expected if not alike(found[key], expected[key])]:
            yield f"{module}.{name} {call} of {array}: {wrong[0]}"


@pytest.mark.parametrize("array", ARRAYS)
def test_functions_of_a_tensor(array):
    assert [each for pair in FUNCTIONS for each in departures(*pair, array)] == []


def raises_under_errstate(xp, module, name, call, values):
    a = xp.array(values)
    function = getattr(importlib.import_module(xp.__name__ + module), name)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="raise", under="ignore"):
            eval(compiled(call), {"f": function, "a": a, "np": np})
    except FloatingPointError:
        return True
    return False


def needless_errors(module, name):
    for call, values in itertools.product(CALLS[:7], AWKWARD):
        with contextlib.suppress(Exception):
            arguments = module, name, call, values
            if not raises_under_errstate(np, *arguments) and raises_under_errstate(lt, *arguments):
                yield f"{module}.{name} {call} of {values}"


def test_no_function_raises_for_a_value_that_it_discards():
    lazy = [pair for pair in FUNCTIONS if inspect.isroutine(eval(f"lt{pair[0]}.{pair[1]}"))]
    assert len(lazy) > 150
    assert [each for pair in lazy for each in needless_errors(*pair)] == []


def test_functions_of_a_numpy_array():
    assert [each for pair in FUNCTIONS for each in departures(*pair, "column-major", np)] == []

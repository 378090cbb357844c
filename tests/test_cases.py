"""Model-written sample programs give NumPy's result when lazytensor stands in for it."""

import sys

import numpy as np
import pytest

import lazytensor as lt
from tests import dropin_cases, safety_cases
from tests.conftest import using

pytest.importorskip("scipy.linalg")


def cases_of(module):
    defined = [f for f in vars(module).values() if getattr(f, "__module__", "") == module.__name__]
    return pytest.mark.parametrize("case", [f for f in defined if f.__name__[0] != "_"])


@pytest.fixture
def selection(request):
    yield from [None] if request.param == "auto" else using(request.param)


def assert_gives_numpys_result(case):
    try:
        expected = case(np)
    except ImportError as error:
        pytest.skip(str(error))
    found = case(lt)
    pairs = zip(found, expected, strict=True) if type(expected) is tuple else [(found, expected)]
    for ours, theirs in pairs:
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)


@cases_of(dropin_cases)
@pytest.mark.parametrize("selection", ["auto", "native"], indirect=True)
def test_program_with_other_libraries(selection, case):
    if case.__name__ in dropin_cases.NEEDS_PYTHON_3_12 and sys.version_info < (3, 12):
        pytest.skip("a class in Python has no buffer protocol before 3.12")
    assert_gives_numpys_result(case)


@cases_of(safety_cases)
@pytest.mark.parametrize("selection", ["auto", "host", "native", "opencl"], indirect=True)
def test_program_that_could_lose_a_write(selection, case, monkeypatch):
    # In its array API mode, SciPy refuses to mix NumPy's arrays with any others.
    for name, module in sys.modules.copy().items():
        if name.startswith("scipy") and vars(module).get("SCIPY_ARRAY_API"):
            monkeypatch.setattr(module, "SCIPY_ARRAY_API", False)
    try:
        assert_gives_numpys_result(case)
    except lt.TraceError:
        assert case.__name__.startswith("jit_")

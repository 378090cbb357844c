"""The stress cases give NumPy's dtypes, shapes and values, or its error, on every platform."""

import numpy as np
import pytest

import lazytensor as lt
from tests import parity_cases
from tests.agreement import assert_same_values

CASES = [case for name, case in vars(parity_cases).items() if name[0] != "_" and callable(case)]
# These call exp or pow, whose last bits depend on the maths library. The rest are exact.
INEXACT = {
    "padding_is_applied_in_order",
    "power_special_cases",
    "product_is_rounded_before_subtraction",
}


def outcome(case, xp):
    """The results as NumPy values, or the class of the error that came instead."""
    try:
        with np.errstate(all="ignore"):
            results = case(xp)
        results = results if isinstance(results, tuple) else (results,)
        lt.enqueue(*(each for each in results if isinstance(each, lt.Tensor)))
        return [np.asarray(each) for each in results]
    except IndexError:
        return IndexError


@pytest.mark.parametrize("case", CASES)
def test_case_matches_numpy(platform, case):
    expected, found = outcome(case, np), outcome(case, lt)
    if IndexError in (expected, found):
        assert found is expected
        return
    for k, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert_same_values(ours, theirs, 4 * (case.__name__ in INEXACT), f"result {k}")

"""A call means the same in every pass, whether it is built, noted or replayed."""

import warnings

import numpy as np
import pytest

import lazytensor as lt
from tests.transforms.passages.looping import Uncompiled

PASSES = range(1, 8)


@pytest.fixture(autouse=True)
def uncompiled():
    with lt.use_platform(Uncompiled()):
        yield


def ramp(xp, dtype="f8", count=6):
    return xp.asarray(np.arange(-2, count - 2).astype(dtype))


def number_in_a_wider_loop(xp, k):
    return xp.float_power(ramp(xp, "f4") + 5, 0.1 * k)


def truth_of_a_tiny_number(xp, k):
    return xp.logical_and(ramp(xp, "f4"), 1e-60 * k)


def sign_of_a_nan(xp, k):
    return xp.copysign(ramp(xp), np.float64(np.nan if k % 2 else -np.nan))


def numbers_that_print_alike(xp, k):
    with np.printoptions(legacy="1.13"):
        return xp.full(3, np.float64(1 + k * 1e-14))


def number_that_overflows(xp, k):
    x = ramp(xp, "f4")
    x[0] = np.float64(10.0 ** (8 * k))
    return x


def one_array_for_two_results(xp, k):
    x = ramp(xp) / 4
    xp.modf(x, x, x)
    return x


def one_view_for_two_results(xp, k):
    x = ramp(xp)[1:]
    assert not x.flags.owndata
    xp.modf(ramp(xp)[1:] / 4, x, x)
    return x


def pick_and_list(xp, k):
    x = ramp(xp).reshape(2, 3)
    return x[(x > -2) & (x < 2)] + [10, 20, 30]


def pick_among_nans(xp, k):
    x, y = ramp(xp), xp.asarray(np.full(6, np.nan))
    inside = x > 0
    y[inside] = xp.sqrt(x[inside])
    return y


def pick_that_is_kept(xp, k):
    x = ramp(xp, count=70_000)
    return xp.sqrt(x[x > 0]) + 1


def pick_of_a_bad_value(xp, k):
    x, y = ramp(xp), ramp(xp)
    inside = x > (0 if k < 6 else -2)
    y[inside] = xp.sqrt(x[inside])
    return y


def where_among_nans(xp, k):
    x = ramp(xp)
    return xp.sqrt(x, out=xp.asarray(np.full(6, np.nan)), where=x > 0)


@pytest.mark.parametrize(
    "step",
    [
        *(number_in_a_wider_loop, truth_of_a_tiny_number, sign_of_a_nan, numbers_that_print_alike),
        *(number_that_overflows, pick_and_list, pick_among_nans, pick_that_is_kept),
        *(pick_of_a_bad_value, where_among_nans),
        *(one_array_for_two_results, one_view_for_two_results),
    ],
)
def test_values_and_warnings_are_numpys(step):
    def observed(xp, k):
        with warnings.catch_warnings(record=True, action="always") as met:
            return np.array(step(xp, k)), {str(each.message) for each in met}

    for k in PASSES:
        (ours, warned), (theirs, expected) = observed(lt, k), observed(np, k)
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert warned == expected


def test_a_pin_is_taken_off():
    x = lt.asarray(np.ones(3), device="native")
    assert [lt.asarray(x, device="auto").device for _ in PASSES] == ["auto"] * len(PASSES)


def test_a_warning_that_is_an_error_is_raised_for_an_input():
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        for k in range(10):
            x = lt.sqrt(lt.asarray(np.full(4, 8.0 - k)))
            assert x.flags.owndata
            ((((x + 1) * 2 + 3) * 4 + 5) * 6).numpy()
    assert k == 9


def test_a_complex_scalar_that_loses_a_part_warns_at_the_call():
    x = lt.asarray(np.ones(3))
    for _ in PASSES:
        with pytest.warns(np.exceptions.ComplexWarning):
            x[0] = np.complex128(2 + 1j)
    assert x.tolist() == [2, 1, 1]

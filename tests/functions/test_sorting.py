"""Sorting, searching and sets, against NumPy."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.functions.sorting import ordering
from tests.functions.expressions import (
    assert_agrees,
    assert_lazy,
    assert_refused,
)

LAZY = [
    "xp.sort(t), xp.sort(t, 0), xp.sort(t, None), xp.sort(gaps)",
    "xp.sort(z), xp.sort(b), xp.sort(h, 0)",
    'xp.argsort(i, stable=True), xp.argsort(t, 1), xp.argsort(b, None, "stable"), xp.argsort(v[0])',
    "xp.argsort(gaps, 0, stable=True), xp.sort(empty, 0), xp.argsort(empty), m.argsort()",
    'xp.searchsorted(xp.sort(long), t), xp.searchsorted([0, 1, 1, 3], i, "right")',
    "xp.searchsorted(empty[:, 0], v), xp.searchsorted(xp.sort(v), empty)",
    "xp.count_nonzero(i), xp.count_nonzero(gaps, 1), xp.count_nonzero(z, (0, 1), keepdims=True)",
    "xp.isin(i, [1, 3]), xp.isin(gaps, gaps), xp.isin(i, []), xp.isin(2, i, invert=True)",
    "xp.isin(small, xp.arange(-300, 300, 3)), xp.isin(i, xp.arange(40) / 4 + 2)",
    "xp.isin(v[0], long)",
]
EVALUATING = [
    "xp.searchsorted(v, 0.1, sorter=v.argsort()), xp.searchsorted(xp.sort(gaps[2]), gaps)",
    "xp.nonzero(i)",
    "xp.nonzero(t > 0)",
    "xp.nonzero(empty)",
    "xp.flatnonzero(gaps), xp.flatnonzero(v[0]), xp.argwhere(b)",
    "xp.argwhere(v[0]), xp.argwhere(0 * m)",
    "xp.unique(i), xp.unique(gaps), xp.unique(z), xp.unique(b), xp.unique(empty), xp.unique(v[0])",
    "xp.unique(i, True, True, True)",
    "xp.unique(gaps, True, True, True)",
    "xp.unique(empty, True, True, True)",
    "xp.unique(b, axis=1, return_counts=True)",
    "xp.unique_all(gaps)",
    "xp.unique_counts(i)",
    "xp.unique_inverse(small)",
    "xp.sort(xp.unique_values(gaps))",
]
REFUSED = [
    ("xp.sort(m, 2)", "axis 2"),
    ("xp.sort(v[0])", "axis -1"),
    ('xp.sort(m, kind="bubble")', "'bubble'"),
    ("xp.searchsorted(m, 1)", "vector"),
    ('xp.searchsorted(v, 1, "middle")', "'middle'"),
    ("xp.searchsorted(v, 1, sorter=[0])", "sorter has shape"),
    ("xp.nonzero(v[0])", "0-d"),
]


@pytest.mark.parametrize("expression", LAZY)
def test_is_lazy_and_agrees_with_numpy(expression):
    assert_lazy(expression)
    assert_agrees(expression)


@pytest.mark.parametrize("expression", EVALUATING)
def test_agrees_with_numpy(expression):
    assert_agrees(expression)


@pytest.mark.parametrize(("expression", "message"), REFUSED)
def test_bad_arguments_raise_at_once(expression, message):
    assert_refused(expression, message)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32"])
def test_ties_keep_their_order_in_both_directions(dtype):
    x = np.random.default_rng(0).integers(3, size=200).astype(dtype)
    rising = sorted(range(200), key=x.__getitem__)
    falling = sorted(range(200), key=x.__getitem__, reverse=True)
    assert lt.argsort(x).tolist() == rising
    assert lt.argsort(x, descending=True).tolist() == falling
    np.testing.assert_array_equal(lt.sort(x, descending=True).numpy(), x[falling], strict=True)


def test_zeros_of_either_sign_keep_their_order():
    x = np.random.default_rng(0).choice([-0.0, 0.0, 1.0, -1.0], size=(3, 500))
    assert lt.sort(x).numpy().tobytes() == np.sort(x, stable=True).tobytes()


def test_nan_is_last_in_a_descending_sort():
    found = lt.sort(lt.asarray([1, np.nan, 3]), descending=True)
    np.testing.assert_array_equal(found.numpy(), [3, 1, np.nan])


def test_read_value_sorts_one_lane():
    x = lt.random.default_rng(0).random((10**9, 1000))
    assert lt.sort(x).read_value((12345, 0)) == x[12345].numpy().min()


@pytest.mark.parametrize("others", [0, 20])
def test_isin_is_exact_between_signed_and_unsigned(others):
    candidates = np.array([*range(others), 5, 2**62, 2**64 - 1], np.uint64)
    assert lt.isin([-1, 2**62 + 1, 5], candidates).tolist() == [False, False, True]


@pytest.mark.parametrize("own", ["int8", "uint8", "int64", "uint64"])
@pytest.mark.parametrize(
    ("start", "dtype"),
    [(-9, "int8"), (200, "uint8"), (-(2**63), "int64"), (2**63 - 41, "int64"), (2**64 - 41, "u8")],
)
def test_isin_among_integers_that_lie_close(own, start, dtype):
    candidates = np.array([*range(start, start + 41, 2)], dtype)
    x = np.resize(np.r_[np.arange(-50, 300), np.arange(-50, 50) ^ -(2**63)].astype(own), 2**15)
    wanted = {*candidates.tolist()}
    assert lt.isin(x, candidates).tolist() == [each in wanted for each in x.tolist()]


def test_unique_takes_what_a_tensor_cannot_hold():
    assert lt.unique(["b", "a", "b"]).tolist() == ["a", "b"]


def test_routines_run_on_every_platform(platform):
    assert_agrees("xp.sort(gaps, 0), xp.argsort(b, stable=True), xp.sort(z), xp.sort(h)")
    assert_agrees("xp.searchsorted(xp.sort(gaps[2]), gaps), xp.searchsorted(xp.sort(v), 0)")
    assert_agrees("xp.flatnonzero(b), xp.flatnonzero(v[0]), xp.sort(empty)")


def awkward(dtype):
    rng, tiny = np.random.default_rng(0), np.finfo(dtype).smallest_subnormal
    numbers = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny, 1, -1, 2.5]
    return rng.choice(numbers, (5, 300)).astype(np.finfo(dtype).dtype).view(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_nan_of_either_sign_and_subnormals_are_put_in_order(platform, dtype):
    for x in (awkward(dtype), awkward(dtype)[0]):
        np.testing.assert_array_equal(lt.argsort(x), np.argsort(x, stable=True))
        np.testing.assert_array_equal(lt.sort(x), np.sort(x))
    if x.dtype.kind == "f":
        np.testing.assert_array_equal(lt.searchsorted(np.sort(x), x), np.sort(x).searchsorted(x))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_another_library_is_given_only_integers_to_order(dtype):
    class Library:
        def ElementwiseKernel(self, *text):
            def turn(bits, infinity, keys, notes):
                keys[...], notes[0] = ordering._keys(bits.view(f"f{bits.itemsize}")), 2

            return turn

        def __getattr__(self, name):
            def call(*arrays, **options):
                assert "sort" not in name or arrays[0].dtype.kind == "i"
                return getattr(np, name)(*arrays, **options)

            return call

    x = awkward(dtype)
    assert lt.sort(x).op.function(Library(), x).tobytes() == np.sort(x, stable=True).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint64", "int32"])
@pytest.mark.parametrize("shape", [(140_001,), (3, 2000)])
def test_long_lanes_are_sorted_stably(settings, dtype, shape):
    settings.threads = 4
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (*shape, np.dtype(dtype).itemsize), "uint8").view(dtype)[..., 0]
    # Repeats, and neighbours that differ only in their last bits.
    x[..., ::3] = x[..., :1]
    x.view(f"u{x.itemsize}")[..., ::6] ^= rng.integers(0, 8, x[..., ::6].shape, "uint8")
    x[..., 5:9] = np.array([0.0, -0.0, 0.0, -0.0])
    np.testing.assert_array_equal(lt.argsort(x), np.argsort(x, stable=True))
    found, expected = lt.sort(x).numpy(), np.sort(x, stable=True)
    np.testing.assert_array_equal(found, expected)
    assert found[found == 0].tobytes() == expected[expected == 0].tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_with_no_negative_zero_are_sorted(platform, dtype):
    for x in (awkward(dtype), abs(awkward(dtype)[0])):
        x[x == 0] = 0
        np.testing.assert_array_equal(lt.sort(x), np.sort(x))

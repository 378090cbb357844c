"""`convolve` and `correlate`: whole, by element, in part and in kernels."""

import itertools

import numpy as np
import pytest

import lazytensor as lt

MODES = "full", "same", "valid"


def vector(length, dtype=float):
    """Small whole numbers, whose sums are exact in any order."""
    real, imaginary = np.random.default_rng(length).integers(-4, 5, (2, length))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_every_element_of_every_pair_of_lengths(name):
    for n, m, mode in itertools.product([1, 2, 5, 8], [1, 2, 3, 8], MODES):
        a, v = vector(n, complex), vector(m, complex)[::-1]
        expected, found = (getattr(xp, name)(a, v, mode) for xp in (np, lt))
        assert [found.read_value(k) for k in range(found.size)] == expected.tolist()
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "taps"), [("?", 4), ("i1", 41), ("f2", 3), ("f4", 15), ("f8", 40), ("c8", 6)]
)
def test_kernels_agree(platform, dtype, taps):
    a, v = vector(301, dtype), vector(taps, dtype)
    mode = MODES[taps % 3]
    np.testing.assert_array_equal(lt.convolve(a, v, mode), np.convolve(a, v, mode), strict=True)


def test_a_tap_that_is_not_finite_spoils_only_the_sums_that_it_is_in(platform):
    a, v = np.array([1.0, -2, 3, 0, 5, 6, 7]), np.array([np.inf, 1, 2, 3, np.nan])
    with np.errstate(invalid="ignore"):
        for taps in (v, v[:-1]):
            np.testing.assert_array_equal(lt.convolve(a, taps), np.convolve(a, taps))


@pytest.mark.parametrize(
    ("mode", "key"), [("full", np.s_[30:3:-2]), ("same", np.s_[-3:]), ("valid", np.s_[900:999:7])]
)
def test_a_slice_computes_only_its_windows(platform, mode, key):
    a, v = vector(200_000), vector(33)
    found = lt.convolve(lt.asarray(a) * 2, v, mode)[key] + 1
    np.testing.assert_array_equal(found, np.convolve(a * 2, v, mode)[key] + 1)


def test_one_element_of_a_huge_convolution():
    smooth = lt.convolve(lt.arange(10**12), [1, 2, 1], "same")
    assert smooth.read_value(10**11) == 4 * 10**11 and smooth.read_value(0) == 1
    assert smooth[-2:].tolist() == [4 * (10**12 - 2), 3 * (10**12 - 1) - 1]


def test_a_filter_fuses_with_what_follows_it(compiled_platform):
    x, taps = lt.asarray(vector(100_000)), vector(15)
    result = abs(lt.convolve(x, taps, "same")) + x
    assert [kernel.platform for kernel in lt.plan(result).kernels] == [compiled_platform]
    np.testing.assert_array_equal(result, abs(np.convolve(x.numpy(), taps, "same")) + x.numpy())


def test_a_file_past_the_memory_limit_is_filtered_in_tiles(tmp_path, settings):
    a, v = vector(2**20), vector(9)
    np.save(tmp_path / "in.npy", a)
    settings.memory_limit = 2**21
    lt.save(tmp_path / "out.npy", lt.convolve(lt.load(tmp_path / "in.npy"), v))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), np.convolve(a, v))


@pytest.mark.parametrize("mode", ["full", "same"])
def test_a_long_filter_has_its_ends_apart(compiled_platform, mode):
    a, v = vector(2000), vector(40)
    v[3] = np.nan if mode == "full" else 1
    np.testing.assert_array_equal(lt.convolve(a, v, mode) + 1, np.convolve(a, v, mode) + 1)

"""The functions that kernels define for themselves give NumPy's bits, in every binade."""

import numpy as np
import pytest

import lazytensor as lt
from benchmarks.accuracy import inputs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_remainders_and_exponents(compiled_platform, dtype):
    a, b = (inputs(dtype, 2**14, seed) for seed in range(2))
    # Just beside a multiple, the rounded quotient is one too large.
    a = np.r_[a, np.nextafter(b * np.rint(a), 0)]
    b, n = np.r_[b, b], np.random.default_rng(0).integers(-3, 4, len(a)) * np.arange(len(a)) // 16

    def results(xp, a, b, n):
        return xp.fmod(a, b), a % b, a // b, xp.ldexp(a, n), *xp.frexp(a), *xp.modf(a)

    found = lt.enqueue(*results(lt, *map(lt.asarray, (a, b, n))))
    for buffer, expected in zip(found, results(np, a, b, n), strict=True):
        np.testing.assert_array_equal(buffer.numpy(), expected, strict=True)
        assert (np.signbit(buffer.numpy()) == np.signbit(expected))[expected == expected].all()


def hard_divisions(dtype):
    """All pairs of some extremes, and dividends beside a multiple of divisors of every length."""
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    ends = np.r_[np.array([limits.min, limits.max], dtype), np.arange(-3, 4).astype(dtype)]
    a, b = (
        rng.integers(limits.min, limits.max, 2**14, dtype, endpoint=True)
        >> rng.integers(0, limits.bits, 2**14, dtype)
        for _ in range(2)
    )
    multiples = a - a % np.where(b == 0, 1, b)
    tops = np.concatenate([a, multiples - 1, multiples, multiples + 1, ends.repeat(len(ends))])
    return tops, np.r_[b, b, b, b, np.tile(ends, len(ends))]


@pytest.mark.parametrize("kind", "iu")
@np.errstate(all="ignore")
def test_whole_quotients_and_remainders(compiled_platform, kind):
    pairs = [hard_divisions(np.dtype(f"{kind}{size}")) for size in (1, 2, 4, 8)]
    results = [each for a, b in pairs for each in divmod(lt.asarray(a), lt.asarray(b))]
    expected = [each for a, b in pairs for each in divmod(a, b)]
    for buffer, values in zip(lt.enqueue(*results), expected, strict=True):
        np.testing.assert_array_equal(buffer.numpy(), values, strict=True)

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

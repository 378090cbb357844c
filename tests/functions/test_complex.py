"""Complex functions in kernels have NumPy's values, branch cuts and special cases."""

import numpy as np
import pytest

import lazytensor as lt
from benchmarks import accuracy

PLAIN = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0, np.inf, -np.inf, np.nan]


def plane(parts, dtype):
    numbers = np.empty((len(parts), len(parts)), dtype)
    numbers.real, numbers.imag = np.array(parts)[:, None], parts
    return numbers.ravel()


def assert_parts_close(found, expected, label):
    limits = np.finfo(expected.dtype)
    for part in (np.real, np.imag):
        slack = {"rtol": 16 * limits.eps, "atol": 4 * limits.smallest_subnormal}
        np.testing.assert_allclose(part(found), part(expected), **slack, err_msg=label)
        # C leaves a sign open where the other part is NaN.
        settled = ~np.isnan(expected)
        assert (np.signbit(part(found)) == np.signbit(part(expected)))[settled].all(), label


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@np.errstate(all="ignore")
def test_special_values_and_worst_errors(compiled_platform, dtype):
    limits = np.finfo(dtype)
    steep = 0.693 * limits.maxexp + 0.5
    z = plane([*PLAIN, limits.smallest_subnormal * 999, limits.max / 2, steep, -steep], dtype)
    x = lt.asarray(z)
    functions = accuracy.COMPLEX_FUNCTIONS
    found = lt.enqueue(*[getattr(lt, f.__name__)(x) for f in functions])
    for function, buffer in zip(functions, found, strict=True):
        assert buffer.platform is compiled_platform
        assert_parts_close(buffer.numpy(), function(z), function.__name__)
    worst = accuracy.measure_complex(compiled_platform, limits.dtype.type, 2**12)
    assert {name: each for name, each in worst.items() if each[0] > 8} == {}


@np.errstate(all="ignore")
def test_powers(compiled_platform):
    z = plane(PLAIN, complex)
    exponents = np.r_[z, 3, 7, -2, 99, -99, 100]
    found, expected = np.array(lt.asarray(z)[:, None] ** exponents), z[:, None] ** exponents
    for part in (np.real, np.imag):
        np.testing.assert_array_equal(np.isnan(part(found)), np.isnan(part(expected)))
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(np.isfinite(found), finite)
    np.testing.assert_allclose(found[finite], expected[finite], rtol=1e-13)


def test_exact_roots_and_sizes_stay_exact(compiled_platform):
    z = lt.asarray([-1 + 0j, 4, 3 + 4j, 2j, 1e300, 0.3])
    assert lt.sqrt(z).tolist() == [1j, 2, 2 + 1j, 1 + 1j, 1e150, 0.3**0.5]
    assert abs(z).tolist() == [1, 4, 5, 2, 1e300, 0.3]


def test_a_complex_expression_is_one_kernel(compiled_platform):
    x = lt.linspace(0, 1, 1000)
    wave = abs(lt.log(lt.exp(1j * x) + 2) * lt.sqrt(x - 1j))
    assert [kernel.platform for kernel in lt.plan(wave).kernels] == [compiled_platform]

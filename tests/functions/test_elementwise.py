"""Ufunc objects, and the elementwise functions that are composed from them."""

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs


@programs("""
    xp.add(1, 2), xp.add([1, 2], 0.5), xp.sqrt(4), xp.less(2**70, 3), xp.negative(np.int8(3))
    xp.add(u, u, dtype="int32"), xp.add(u, 1, dtype=float), xp.sqrt(f, dtype="float64")
    xp.add(m, 1, dtype=int, casting="unsafe"), xp.divide(t, 4, dtype="float32")
    xp.multiply(m, 2, out=m) is m, m
    xp.add(f, 1, m); xp.sqrt(4.0, out=(f,)); m, f
    xp.add(m, 1, out=m[::-1]); m
    xp.add(m, 1, out=f, where=b); f
    xp.divide(m, 2, out=t[0], casting="unsafe"); t
    o = np.zeros(5); xp.add(v, 1, out=o) is o, xp.asarray(o)
    o = np.ones(5); o += v; type(o) is np.ndarray, xp.asarray(o)
    xp.add.reduce(t), xp.multiply.reduce(u), xp.maximum.reduce(t, (0, 2), keepdims=True)
    xp.logical_xor.reduce(b, None), xp.bitwise_and.reduce(u[:0]), xp.bitwise_or.reduce(t, 2)
    xp.fmax.reduce(odd), xp.subtract.reduce(v), xp.subtract.accumulate(v),
        xp.add.reduceat(v, [0, 2])
    xp.add.accumulate(t, 1), xp.minimum.accumulate(odd[::-1]), xp.logical_or.accumulate(v)
    xp.multiply.outer(v, m), xp.subtract.outer(2, u), xp.less.outer(v, v)
    xp.add.outer(u, 2), xp.add.outer(2, 0.5), xp.add.outer(v.astype("float32"), 0.1)
    xp.add.at(v, [0, 0, -1], 1); xp.maximum.at(m, ([0, 0], [1, 1]), [9, 8]); v, m
    xp.add.at(m.T, [1, 1], v[:3]); xp.negative.at(v, [0, 1]);
        xp.add.at(u, [1, 1], t[0, 0, :2]); m, v, u
    xp.add.at(m, (slice(None), [1, 1]), 1); xp.multiply.at(t, t > 0, 2); xp.add.at(v, 1, 2); m, t, v
    xp.add.nin, xp.add.identity, xp.sin.nout
    xp.gcd(t, 6), xp.lcm(t, 4), xp.ldexp(m, 2), xp.bitwise_count(u),
        xp.spacing(f), xp.float_power(u, 2)
    xp.divmod(m, 0.75), divmod(t, 4), divmod(7, u + 1), xp.fix(m)
""")
def test_ufuncs_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    xp.where(b, m, 0), xp.where(b, 1, 2.5), xp.where(v, u[1], 7), xp.where(True, 1, 2), xp.where(b)
    xp.select([m > 1, m < -1], [m, f], 9), xp.select([b], [1])
    xp.clip(m, -1, 2), m.clip(0), m.clip(max=1), xp.clip(m), xp.clip(odd, 0, 1), xp.clip(v, 3, 1)
    xp.clip(u, -5, 300), xp.clip(u, 1.5, 100), xp.clip(m, f, [4, 4, 5, 5]), xp.clip(f, f[0, 0], 3)
    xp.clip(m, 0, 1, out=m); m
    xp.round(m), xp.round(m, 1), xp.round(t * 37, -1), u.round(),
        xp.around(z, 1), xp.round(f * 99, -2)
    xp.round(b), round(v[3]), round(v[1] / 7, 2), xp.round(2.567, 2)
    xp.nan_to_num(odd), xp.nan_to_num(odd, nan=1, posinf=2, neginf=3), xp.nan_to_num(u), odd
    xp.nan_to_num(odd.astype("complex64")), xp.nan_to_num(odd[0])
    xp.nan_to_num(odd, copy=False) is odd, odd
    xp.isclose(odd, odd), xp.isclose(odd, odd, equal_nan=True), xp.isclose(u, u[::-1], atol=127)
    xp.isclose(f, f + 1e-6), xp.isclose(1, 1.0), xp.isclose(odd, np.inf), xp.isclose(b, True)
    xp.allclose(m, m + 1e-9), xp.allclose(m, 0), xp.array_equal(m, m), xp.array_equal(m, v)
    xp.array_equal(odd, odd), xp.array_equal(odd, odd, equal_nan=True), xp.array_equal(v, "v")
    xp.isposinf(odd), xp.isneginf(odd), xp.isposinf(u), xp.isreal(z), xp.iscomplex(z), xp.isreal(v)
    xp.real(z), xp.imag(z), v.real, v.imag, z[0].real, z.conj(), b.conj()
    z.real = 5; z.imag[1:] *= np.inf; z.real[::2] = v[:2]; z
""")
def test_compositions_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    xp.angle(z), xp.angle(z, deg=True), xp.angle(v), xp.angle(u),
        xp.sinc(v / 9), xp.logaddexp2(m, f)
""")
def test_transcendental_compositions_are_close(program):
    assert_program_agrees(program, ulps=8)


@programs("""
    xp.add(m, v)
    xp.add(m)
    xp.add(u, 300)
    xp.add(m, 1, out=t[0])
    xp.add(m, 1, out=m[0])
    xp.add(m, 1, out=[1])
    xp.add(m, 1, dtype=int)
    xp.add(m, f, casting="no")
    xp.add(m, 1, out=m, where=m)
    xp.bitwise_and(m, 1)
    xp.bitwise_or.reduce(m)
    xp.negative(b)
    xp.power(t, -1)
    xp.sin.outer(v, v)
    xp.add.at(v, [5], 1)
    xp.where(b, m)
    xp.where(b, v, 0)
    xp.select([m], [m])
    xp.isposinf(z)
    v.imag.fill(1)
""")
def test_bad_operands_fail_as_in_numpy(program):
    assert_program_fails_alike(program)


def test_logn_is_the_logarithm_to_a_base():
    x = lt.asarray([8.0, 0.5, -1.0], "float32")
    assert lt.logn(2, x).dtype == np.float32
    np.testing.assert_allclose(lt.logn(2, x), [3, -1, np.nan], rtol=1e-6)
    np.testing.assert_allclose(lt.logn(x, 8), [1, -3, np.nan], rtol=1e-6)


def test_a_computed_negative_exponent_names_its_line(platform):
    with pytest.raises(ValueError, match="negative integer powers"):
        lt.arange(3) ** (lt.arange(3) - 1)
    powers = lt.arange(2**20) ** (lt.arange(2**20) - 1)
    with pytest.raises(ValueError, match=r"negative integer powers(.|\n)*powers = "):
        powers.numpy()


def test_where_without_out_leaves_zeros():
    assert lt.add([1, 2], 5, where=[True, False]).tolist() == [6, 0]

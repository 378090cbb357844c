"""Editing, partitions, windows, fits and the like give NumPy's results, with no forwarded call."""

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs
from tests.conftest import using


@pytest.fixture(autouse=True)
def nothing_forwarded(settings):
    settings.fallback = "error"


@pytest.fixture(params=["host", "cuda"])
def device(request):
    """These are composed from nodes that other tests compile for every platform."""
    yield from using(request.param)


@programs("""
    xp.choose([0, 1, 0, 1], [u, 9]), xp.choose(b, [m, f]), xp.choose(t % 3, m), xp.choose(1, v)
    xp.choose(t, [1, 2.5, m], mode="wrap"), t.choose([f, 2, 3], mode="clip"), xp.choose([0], [7])
    xp.choose(t + 9, [m * k for k in range(18)]), xp.choose(t[:0], [1, 2])
    xp.choose([0, 1, 0, 1], [u, 9], u) is u, u
    xp.delete(m, 1, 0), xp.delete(m, -1), xp.delete(t, [3, 0, 3], -1), xp.delete(v, [])
    xp.delete(v, slice(1, 3)), xp.delete(v, slice(None, None, -2)), xp.delete(v, slice(4, 1))
    xp.delete(v, v > 0), xp.delete(v, v.argmax()), xp.delete(m, [[0], [-1]], 1), xp.delete(s, 0)
    xp.insert(v, 1, 9), xp.insert(m, 1, [7, 8, 9], 1), xp.insert(m, [1], [[7], [8], [9]], 1)
    xp.insert(v, [4, 0, 4, -1, 5], [1, 2, 3, 4, 5]), xp.insert(t, [3, 1], 2.5, 1)
    xp.insert(u, [], 1)
    xp.insert(v, slice(0, 5, 2), odd[:3]), xp.insert(v, v > 0, 0), xp.insert(m, -2, v)
    xp.insert(e, 0, 1, 0)
    xp.fill_diagonal(m, 9); np.fill_diagonal(f[:, ::-1], [1, 2]); xp.fill_diagonal(e, 1); m, f
    a = xp.zeros((7, 2)); c = a.copy(); xp.fill_diagonal(a, v, True); xp.fill_diagonal(c, v); a, c
    a = xp.zeros((3, 3, 3), int); xp.fill_diagonal(a.T, v); a
    xp.frexp(m), xp.frexp(odd), xp.frexp(u), xp.frexp(s), xp.frexp(3), np.frexp(f.T), xp.frexp(e)
    xp.frexp([5e-324, 2e-310, 1.7e308]), xp.frexp(xp.array([1e-45, 3e-39, 3e38], "f4"))
    xp.ldexp(odd[:, None], [-2**40, -1075, -1074, -1023, 0, 1023, 2000]), xp.ldexp(5e-324, [2097])
    xp.ldexp(f, xp.array([-150, -127, 127, 300], "i4")), xp.ldexp(1.5e308, [-2097, -2098, -2099])
    xp.modf(m), xp.modf(odd), xp.modf(t), xp.modf(u), xp.modf(s), xp.signbit(xp.modf(-v)[0])
    xp.modf(v, out=(odd, v))[0] is odd, odd, v
    xp.modf(m, f); xp.frexp(m, out=(m, t[0]), where=b); f, m, t
    xp.divmod(m, 0.75), xp.divmod(t, 4, t), t
    xp.partition(v, 2)[2], xp.partition(odd, [0, -1, 3])[[0, 3, 4]], xp.partition(m, 0, None)[0]
    xp.partition(t, (0, 1), 1), xp.partition(b, 1, 0)[1], xp.partition(z, 1)[1], xp.partition(e, 1)
    xp.sort(xp.argpartition(v, -2)[-2:]), xp.argpartition(s, 0), xp.argpartition(e, 0)
    v.partition(range(5)); v, xp.take_along_axis(m, m.argpartition(1, 0), 0)[1]
    xp.lexsort((v, [1, 0, 1, 0, 0])), xp.lexsort(t % 2), xp.lexsort(t % 3, 0), xp.lexsort([odd])
    xp.lexsort(m > 0), xp.lexsort([z, z.real > 0]), xp.lexsort(v), xp.lexsort([e, e])
    xp.vander(v), xp.vander(u, 3, True), xp.vander(f[0], 1), xp.vander(v, 0), xp.vander(z, 3)
    xp.unwrap(t, period=4), xp.unwrap(t, 4, 0, period=5), xp.unwrap(u, period=8.0), xp.unwrap(e)
    xp.matvec(t, t[0, 0]), xp.matvec(t, t[:, 0]), xp.vecmat(t[:, :, 0], t), xp.matvec(b, b[0])
    xp.linalg.multi_dot([t[0], t[1].T, t[0], t[1, 0]]), xp.linalg.multi_dot([t[0, 0], t[1].T])
    xp.linalg.multi_dot([t[0, 0], t[1].T, t[0], t[1, 1]])
    xp.linalg.multi_dot(t[:, :, :3][[0, 1, 0]])
    xp.convolve(u, u), xp.convolve(b[0], b[1], "same"), xp.correlate(t[0, 0], [1, 2])
    xp.convolve(2, 3)
""")
def test_exact_results(device, program):
    assert_program_agrees(program)


@programs("""
    [f(n) for f in (xp.hanning, xp.hamming, xp.bartlett) for n in (-1, 0, 1, 2, 7, 4.5)]
    xp.blackman(6) + 1, xp.kaiser(9, 14), xp.kaiser(1, 2), xp.kaiser(0, 2), xp.kaiser(4, 0)
    xp.i0(v), xp.i0(f), xp.i0(t), xp.i0(2), xp.i0(f.astype("f2")), xp.i0(v > 0)
    xp.unwrap(v * 2), xp.unwrap(m * 3, axis=0), xp.unwrap(f * 9, 5.0), xp.unwrap(odd[::-1])
    xp.unwrap([0, np.pi, 0, -np.pi, 2 * np.pi]), xp.unwrap(v[:1]), xp.unwrap(v * 99, period=360)
    xp.vecmat(z, xp.outer(z, v)), xp.matvec(xp.outer(v, z), z), xp.matvec(m, f[0], dtype="c16")
    xp.linalg.lstsq(m.T, v[:4]), xp.linalg.lstsq(m, f), xp.linalg.lstsq(t[0].T, t[1].T, 0.5)
    xp.linalg.lstsq(xp.vander(z, 2), z**2), xp.linalg.lstsq(f.T, f[0] ** 2)
    xp.linalg.lstsq(e, xp.zeros(0)), xp.linalg.lstsq(e.T, v[:3]), xp.linalg.lstsq(m.T, m.T[:, :0])
    xp.polyfit(v, v[::-1], 2), xp.polyfit(u, m.T, 1, w=[1, 2, 1, 3])
    xp.polyfit(v, v**3, 1, 1e-9, True)
    xp.polyfit(v, v**3, 1, cov=True), xp.polyfit(u, m.T, 1, cov="unscaled")
    xp.polyfit(u, z, 0, full=True)
""")
def test_rounded_results(device, program):
    assert_program_agrees(program, ulps=2000)


@programs("""
    xp.choose([0, 2], [1, 2])
    xp.choose([-1], [1, 2])
    xp.choose(v, [1, 2])
    xp.choose([0], [])
    xp.choose([0], [1], mode="near")
    xp.choose([0, 0], [v, v])
    xp.delete(v, 5)
    xp.delete(v, [0, -6])
    xp.delete(v, [1.0])
    xp.delete(v, [True, False])
    xp.delete(m, 0, 2)
    xp.insert(v, 6, 0)
    xp.insert(v, [0, 6], 0)
    xp.insert(v, 1.0, 0)
    xp.insert(v, [[0, 1]], 0)
    xp.insert(m, 0, v, 0)
    xp.insert(v, [0, 1], [1, 2, 3])
    xp.fill_diagonal(t, 0)
    xp.frexp(z)
    xp.modf(z)
    xp.modf(v, out=v)
    xp.partition(v, 5)
    xp.partition(v, 1.0)
    xp.partition(v, [[1]])
    xp.partition(s, 0)
    xp.argpartition(v, 0, kind="quick")
    xp.lexsort(())
    xp.lexsort((v, u))
    xp.lexsort((v, v), 1)
    xp.vander(m)
    xp.vander(v, -1)
    xp.unwrap(s)
    xp.i0(z)
    xp.matvec(v, v)
    xp.matvec(m, v)
    xp.vecmat(v, m)
    xp.linalg.multi_dot([m])
    xp.linalg.multi_dot([m, m, m])
    xp.linalg.multi_dot([m, u, u])
    xp.linalg.lstsq(m, v)
    xp.linalg.lstsq(t, t)
    xp.linalg.lstsq(m.astype("f2"), m)
    xp.polyfit(v, u, 1)
    xp.polyfit(v, v, -1)
    xp.polyfit(v, v, 1, w=u)
    xp.polyfit(v, v, 4, cov=True)
    xp.convolve(v, [])
    xp.convolve(m, v)
    xp.correlate(v, v, "most")
    xp.correlate(v, v, None)
""")
def test_errors_are_numpys(program):
    assert_program_fails_alike(program)


def test_they_compute_nothing_and_read_one_element_of_a_huge_result():
    x = lt.arange(10**12)
    assert lt.delete(x, 3).read_value(3) == 4 and lt.insert(x, 3, -1).read_value(4) == 3
    assert lt.choose(x % 2, [x, -x]).read_value(-1) == 1 - 10**12
    assert lt.hanning(10**12 + 1).read_value(10**12 // 2) == 1
    assert lt.modf(x / 4)[0].read_value(-1) == 0.75 and lt.vander(x, 3).read_value((9, 0)) == 81
    square = lt.zeros((10**6, 10**6))
    lt.fill_diagonal(square, 2)
    assert square[-2:, -2:].tolist() == [[2, 0], [0, 2]]


def test_a_large_choice_out_of_range_raises_when_it_is_evaluated(platform):
    chosen = lt.choose(lt.arange(100_000) // 99_999, [1.5])
    with pytest.raises(ValueError, match="not in range"):
        chosen.numpy()


def test_a_partition_on_the_cpu_is_numpys_own():
    values = np.random.default_rng(0).random((3, 500))
    assert np.array_equal(lt.partition(values, 70), np.partition(values, 70))
    assert np.array_equal(lt.argpartition(values, -9), np.argpartition(values, -9))


def test_multi_dot_makes_no_large_intermediate():
    column, row = lt.ones((10**6, 1)), lt.ones((1, 10**6))
    assert lt.linalg.multi_dot([column, row, column]).op.reach == 10**6


def test_a_poor_fit_warns_at_the_callers_line():
    with pytest.warns(np.exceptions.RankWarning) as caught:
        lt.polyfit([1, 1, 1], [1, 2, 3], 2)
    assert [each.filename for each in caught] == [__file__]


def test_least_squares_under_jit():
    solve, residuals = (lt.jit(lambda a, b, k=k: lt.linalg.lstsq(a, b)[k]) for k in range(2))
    full, flat, b = np.vander([0.0, 1, 2], 2), np.ones((3, 2)), lt.asarray([1.0, 0, 2])
    for a in (full, flat):
        np.testing.assert_allclose(solve(lt.asarray(a), b), np.linalg.lstsq(a, b.numpy())[0])
    np.testing.assert_allclose(residuals(lt.asarray(full), b), [1.5])
    with pytest.raises(lt.linalg.LinAlgError, match="lacks full rank"):
        residuals(lt.asarray(flat), b).numpy()


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@programs("""
    lt.partition(x, 5), lt.argpartition(x, 5), lt.lexsort((x, k)), lt.choose(k, [x, 1, -x])
    lt.insert(x, k[:9], 0), lt.delete(x, k[:9]), lt.unwrap(x * 9), lt.vander(x, 3), *lt.frexp(x)
    lt.fill_diagonal(m, 0) or m, *lt.modf(x), lt.matvec(m, m[0]), lt.vecmat(m[0], m)
    lt.kaiser(x.size, 5) * lt.hanning(x.size), lt.convolve(x, x[:15]), lt.exp(1j * x) ** x
    lt.polyfit(x, x * x, 2), lt.linalg.lstsq(m, m[0])[0], lt.linalg.multi_dot([m, m, m])
    lt.special.erfinv(x) + lt.special.gamma(x), lt.special.logsumexp(m), lt.fft.irfft(x + 0j)
""")
def test_no_array_leaves_the_gpu(device, program):
    x = lt.random.default_rng(0).random(2**16)
    names = {"lt": lt, "x": x, "k": (x * 3).astype(int), "m": x.reshape(256, 256) + 1}
    x.enqueue().wait()
    before = lt.stats().transferred_bytes
    for buffer in lt.enqueue(*eval(f"[{program}]", names)):
        buffer.wait()
    assert lt.stats().transferred_bytes - before < 1024

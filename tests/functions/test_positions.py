"""Interpolation, bins, segments and repeats, against NumPy and with no call forwarded to it."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.functions.reductions import segments
from lazytensor.ops.interpolation import Interpolation
from tests.agreement import (
    assert_program_agrees,
    assert_program_fails_alike,
    assert_same_values,
    programs,
)


@programs("""
    xp.digitize(m, [-2, 0, 0, 3]), xp.digitize(odd, [3, 1.5, 0], True), xp.digitize(s, [])
    xp.digitize(v, [xp.nan] * 3), xp.digitize(v, [xp.nan, 2, 0]), xp.digitize(v, [0, 2, xp.nan])
    xp.digitize(v, xp.sort(v) * xp.nan), xp.digitize(v, xp.array([xp.nan, 1]) * 2)
    xp.digitize(t, xp.sort(v)[::-1]), xp.digitize(e, v[:1]), xp.digitize(u, u, right=True)
    xp.interp(m, xp.sort(v), v), xp.interp(t, [0, 1, 1, 4], u, -1, 9), xp.interp(s, u, z)
    xp.interp(odd, [0, 1.5], [2, 3]), xp.interp(odd, [1.5], [7], 0, 1), xp.interp(e, u, u)
    xp.interp(m, xp.sort(v), odd), xp.interp(m, [-2, 0, 2], [np.inf, np.inf, 1])
    xp.interp(f, [-np.inf, 2, np.inf], [1, 2, 2]), xp.interp(m, v, v * 2, period=-4.25)
    xp.searchsorted(xp.sort(z), z), xp.searchsorted(z[:1], [np.nan, 1 + 2j], "right")
    xp.histogram(m, xp.sort(v), weights=f), xp.histogram_bin_edges(f, 3), xp.histogram(m, [1])
    xp.histogram2d(m[0], m[1]), xp.histogram2d(v, odd, [-2, 0, 3], weights=v)
    xp.histogram2d(f[0], u, [2, u], [(0, 4), None], True)
    xp.histogramdd(t.reshape(-1, 3), (2, 3, 1)), xp.histogramdd(v, 4), xp.histogramdd(e, 2)
    xp.histogramdd([f[0], f[1]], 3, density=True), xp.histogramdd(f.T, 2, [(1, 1)] * 3)
    xp.repeat(v, [0, 2, 0, 1, 0]), xp.repeat(m, b[0], 1), xp.repeat(t, u % 4, -1)
    xp.repeat(v, xp.zeros(5, int)), xp.repeat(e, xp.zeros(0, int), 0), xp.repeat(e, [1, 0, 2], 1)
    xp.add.reduceat(v, [0, 1], out=xp.zeros(2, int)), xp.repeat(v, 2.0)
    xp.extract(m, f), xp.extract(b, t), xp.compress(v, v), xp.compress([], m, 0)
    xp.add.reduceat(m, [0, 2, 1, 1], 1), xp.add.reduceat(u, [1]), xp.add.reduceat(m, [])
    xp.maximum.reduceat(odd, [3, 0, 1]), xp.minimum.reduceat(t, u[:2] % 2, -2)
    xp.multiply.reduceat(z, [0, 3]), xp.logical_and.reduceat(m, [0]), xp.add.reduceat(e, [0], 1)
    xp.bitwise_and.reduceat(u, [1, 0]), xp.add.reduceat(b, [0, 1], dtype="float32")
    xp.add.at(f, ([0, 0], [1, 1]), v[:2]); xp.maximum.at(f, 2, m[0]); f
    w = t.astype("int8"); xp.add.at(w, [1, 1], t * 99); w
""")
def test_agrees_with_numpy(settings, monkeypatch, program):
    settings.fallback = "error"
    assert_program_agrees(program, ulps=4)
    monkeypatch.setattr(segments, "is_away", lambda node: True)
    assert_program_agrees(program, ulps=4)


@programs("""
    xp.digitize(v, [0, 2, 1])
    xp.digitize(v, [xp.nan, 0, 1])
    xp.digitize(z, [0])
    xp.digitize(v, m)
    xp.interp(v, [0, 1], [0])
    xp.interp(v, [], [])
    xp.interp(z, [0], [0])
    xp.interp(v, v, v, period=0)
    xp.histogram(v, v)
    xp.histogram2d(v, u)
    xp.histogramdd(m, [2, 2])
    xp.histogramdd(odd)
    xp.histogramdd(v, 0)
    xp.repeat(v, [1, 1, -1, 1, 1])
    m[b] = m[:1, :1]; m
    xp.add.reduceat(v, [5])
    xp.add.reduceat(v, [-1])
    xp.add.reduceat(v, v)
    xp.add.reduceat(s, [0])
""")
def test_fails_as_numpy_does(program):
    assert_program_fails_alike(program)


def test_counts_whose_sum_wraps_round_are_refused():
    with pytest.raises(ValueError, match="more than 2"):
        lt.repeat(lt.arange(4), [2**62, 2**62, 2**62, 2**62 + 1])


def test_segments_of_very_different_lengths(compiled_platform, monkeypatch):
    monkeypatch.setattr(segments, "is_away", lambda node: True)
    rng = np.random.default_rng(0)
    x = rng.integers(-99, 99, 50_000)
    starts = np.concatenate([np.sort(rng.integers(0, 9000, 4000)), [49_990, 3]])
    found = lt.add.reduceat(lt.asarray(x) * 2, starts)
    assert_same_values(found, np.add.reduceat(x * 2, starts))


def test_segments_have_derivatives():
    def loss(x):
        return lt.add.reduceat(x, [0, 3, 2]).sum() + lt.maximum.reduceat(x, [1, 3])[0]

    assert lt.grad(loss)(np.arange(5.0)).tolist() == [1, 1, 3, 2, 1]


def test_no_array_leaves_the_device(scheduled_platform):
    rng = np.random.default_rng(0)
    x, edges = (lt.asarray(a) + 0 for a in (rng.random(40_000), np.linspace(0, 1, 40)))
    lt.enqueue(x, edges)
    before = lt.stats().transferred_bytes
    counts = lt.digitize(x, edges)
    lt.enqueue(
        lt.repeat(lt.interp(x, edges, edges), counts % 3),
        lt.bincount(counts),
        lt.histogram2d(x, x, edges)[0],
        lt.add.reduceat(x, counts[:9]),
    )
    assert lt.stats().transferred_bytes - before < 200


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_histogram_of_values_on_its_edges(platform, dtype):
    x = np.random.default_rng(0).normal(size=200_000).round(2).astype(dtype)
    x[:3] = np.nan, np.inf, -np.inf
    for span in [(-1, 1.1), (0.0, float(np.finfo("float32").max))]:
        assert_same_values(lt.histogram(x, 210, span)[0], np.histogram(x, 210, span)[0])


def test_interpolation_is_numpys_own_loop_along_a_smooth_curve(platform):
    rng = np.random.default_rng(0)
    knots, heights = np.sort(rng.random(300)), rng.random(300)
    for places in (np.linspace(-0.1, 1.1, 140_000), rng.uniform(-0.1, 1.1, 140_000)):
        found = lt.interp(lt.asarray(places.reshape(7, -1)) * 1.0, knots, heights, right=9) + 1
        is_rough = (np.diff(places) < 0).any()
        is_fused = ("multiply", "interp", "add") in [each.ops for each in lt.plan(found).kernels]
        assert platform == "host" or is_fused == (is_rough or platform.memory != "host")
        expected = np.interp(places, knots, heights, right=9).reshape(7, -1) + 1
        assert found.read_value((3, 5)) == expected[3, 5]
        np.testing.assert_allclose(found.numpy(), expected, atol=1e-12)


def test_a_loop_keeps_the_kernel_that_interpolates_at_rough_places(settings, monkeypatch):
    if "native" not in lt.Platform.available():
        pytest.skip("there is no C compiler")
    settings.platform = "native"
    x, knots = lt.asarray(np.random.default_rng(0).random(2**20)), lt.asarray([0.0, 1.0])
    in_numpy, expected = [], x.numpy() * 0.5
    monkeypatch.setattr(Interpolation, "apply", lambda *given: in_numpy.append(given))
    for _ in range(5):
        assert_same_values(lt.interp(x * 0.5, knots, knots).numpy(), expected)
    assert not in_numpy


def test_complex_interpolation_at_nan_is_real(platform):
    found = lt.interp(lt.asarray([np.nan, 0.5]), [0, 1], [1j, 3 + 3j]).numpy()
    assert np.isnan(found[0].real) and found.imag.tolist() == [0, 2]


def test_interpolation_under_transforms():
    def curve(at, heights):
        return lt.interp(at, [0.0, 1.0, 3.0], heights).sum()

    at, heights = np.array([-1, 0.25, 2, 4]), np.array([1.0, 3.0, 2.0])
    slopes, weights = lt.grad(curve, (0, 1))(at, heights)
    assert slopes.tolist() == [0, 2, -0.5, 0] and weights.tolist() == [1.75, 0.75, 1.5]
    assert lt.vmap(curve, (None, 0))(at, np.stack([heights, -heights])).tolist() == [7, -7]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("entries", [[], [1, 1, 2.5, np.inf], [0, 3, np.nan], range(40)])
def test_many_searches_in_numpy(entries, side):
    values = np.random.default_rng(0).integers(-2, 90, (3, 50_000)) / 2
    values[0, :3] = np.nan, np.inf, -np.inf
    found = lt.searchsorted(entries, lt.asarray(values).T, side).enqueue("host")
    assert_same_values(found.numpy(), np.searchsorted(entries, values.T, side))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("size", [2**17, 2**22])
def test_large_gathers_are_numpys_own_loop(size, axis):
    x = np.arange(size, dtype="int32").reshape(4, -1, 2)
    index = np.random.default_rng(0).integers(-x.shape[axis], x.shape[axis], (1, x.shape[axis] + 1))
    found = lt.take(lt.asarray(x) * 3, index, axis) + 1
    with lt.use_platform("host"):
        assert size < 2**22 or ("take",) in [each.ops for each in lt.plan(found).kernels]
        assert_same_values(found.numpy(), np.take(x * 3, index, axis) + 1)

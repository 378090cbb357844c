"""Reductions and scans."""

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs


@programs("""
    t.sum(), t.sum(1), t.sum((0, -1), keepdims=True), t.sum(()),
        b.sum(0), u.sum(), s.sum(), s.sum(0)
    u.sum(dtype="uint8"), m.sum(0, int), b.sum(dtype=bool), xp.sum([[1, 2], [3, 4]], 0), xp.sum(2)
    m.sum(initial=5), m.sum(1, where=b), m.sum(where=[True, False, True, False]), z.sum(), e.sum(0)
    u.prod(), t.prod(2), v.prod(initial=2), e.prod(0), m.prod(0, where=b), f.astype("float16").sum()
    t.max(), t.min(1), xp.amax(m, 0, keepdims=True), xp.amin(odd), z.max(), b.min(0), e.max(1)
    m.max(initial=99), e.min(0, initial=1), m.max(1, where=b, initial=-9), xp.ptp(t, 1), xp.ptp(u)
    b.all(), b.any(0), m.all(1), odd.any(), e.all(), e.any(0), b.all(1, where=~b), z.all()
    m.mean(), t.mean((0, 1), keepdims=True), b.mean(1), f.mean(0), f.mean(dtype="float64"), z.mean()
    e.mean(0), m.mean(1, where=b), t.mean(dtype=int), f.astype("float16").mean(), s.mean()
    t.argmax(), t.argmin(1), m.argmax(-1, keepdims=True), t.argmin(keepdims=True), s.argmax(0)
    odd.argmax(), odd[::-1].argmin(), b.argmax(1), z.argmin(), m.T.argmax(), e.argmax(1)
    t.sum(0, out=m) is m, m
    m.max(0, out=z); m.mean(1, out=v[:3]); m.argmax(0, out=t[0, 0]); u.sum(out=s); z, v, t, s
    t.cumsum(), t.cumsum(1), u.cumsum(dtype="uint8"), b.cumsum(0),
        m.cumprod(-1), s.cumsum(), e.cumsum(0)
    xp.cumulative_sum(t, axis=1, include_initial=True), xp.cumulative_prod(v, include_initial=True)
    xp.cumsum(m, 0, out=m); m
    xp.diff(t), xp.diff(t, 2, 1), xp.diff(b), xp.diff(u), xp.diff(v, 9), xp.diff(v, 0)
    xp.diff(m, axis=0, prepend=0, append=f[:1]), xp.diff(u, prepend=[1.5])
""")
def test_reductions_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    xp.gradient(m), xp.gradient(v, 0.3), xp.gradient(t, 2, 0.5, axis=(0, 2)), xp.gradient(u)
    xp.gradient(f, np.float64(0.1), edge_order=2), xp.gradient(v, v.max()),
        xp.gradient(v, v.cumsum() + v * v)
    xp.trapezoid(m), xp.trapezoid(t, dx=0.5, axis=1),
        xp.trapezoid(m, v[:3], axis=0), xp.trapezoid(m, f)
    xp.polyval([1, -2, 3], m), xp.polyval(v, 2), xp.polyval(f[0], f), xp.polyval([], u)
""")
def test_calculus_matches_numpy(program):
    assert_program_agrees(program)


@programs("""
    xp.gradient(v[:1])
    xp.gradient(m, 1, 2, 3)
    xp.gradient(v, edge_order=3)
    m.sum(2)
    m.sum((0, 0))
    m.sum(0.5)
    m.sum(0, out=v)
    m.sum(where=v > 0)
    m.max(where=b)
    e.max()
    e.min(0)
    e.argmax()
    m.argmax((0, 1))
    m.mean(-3)
    m.cumsum(2)
    xp.cumulative_sum(m)
    xp.diff(s)
    xp.diff(v, -1)
""")
def test_bad_reductions_fail_as_in_numpy(program):
    assert_program_fails_alike(program)


def test_half_precision_sums_accumulate_in_float32(platform):
    ones = lt.ones((5000, 2), "float16")
    assert ones.sum(0).tolist() == [5000, 5000]
    assert ones.cumsum(0)[-1].tolist() == [5000, 5000]


def test_an_axis_error_names_the_op_and_the_shape():
    with pytest.raises(np.exceptions.AxisError, match=r"sum of shape \(2, 3\): axis 2"):
        lt.ones((2, 3)).sum(2)

"""Strides describe the memory that goes with them, and writes pass through any strided view."""

import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, programs

TRICKS = "st = xp.lib.stride_tricks; "


@programs("""
    c = m[:, 1]; st.as_strided(c, (2, 2), c.strides * 2), c.strides
    c = t.T[1]; st.as_strided(c, (2, 2, 2), (*c.strides, c.strides[0])), c.strides
    c = z.imag; st.as_strided(c, (3, 2), c.strides * 2), c.strides, z.real[::-1].strides
    c = v[::-1]; st.as_strided(c, (2, 3), c.strides * 2), st.as_strided(m[1], (6,))
    w = st.as_strided(v, (4, 2), (8, 8)); w[1, 0] = 9; w[2][1:] += 1; v, w, w.T.strides
    w = st.as_strided(v, (4, 2), (8, 8)); w[[0], [1]] = 9; v
    w = st.as_strided(odd, (4, 2), (8, 8)); w[xp.eye(4, 2, dtype=bool)[:, ::-1]] = 9; odd
    w = st.as_strided(z.imag, (2,), (32,)); w[:] = 5; z
    w = st.sliding_window_view(m.T, 2, 0, writeable=True); w[1] = 0; m += 1; m, w
    w = st.as_strided(m, (3,), (40,)); w[:] = 0; xp.einsum("ii->i", f[:, 1:])[1:] = 0; m, f
    a, c = xp.broadcast_arrays(v[:4], m); a[1, 2] = 9; a[xp.eye(3, 4, dtype=bool)] = 8; v
    xp.rollaxis(t, 2)[1] = 0; xp.real_if_close(z[3:])[0] = 1; xp.trim_zeros(u)[0] = 9; t, z, u
    xp.shares_memory(z.real, z.imag), xp.may_share_memory(z.real, z.imag),
        xp.may_share_memory(v[:2], v[2:]), xp.shares_memory(m[:, 1], m[1])
""")
def test_strided_views_match_numpy(platform, program):
    assert_program_agrees(TRICKS + program)


@pytest.mark.parametrize("strides", [(80,), (-8,)])
def test_a_view_that_leaves_the_array_is_refused(strides):
    with pytest.raises(ValueError, match="leaves an array of 6 elements"):
        lt.lib.stride_tricks.as_strided(lt.ones(6), (2,), strides)

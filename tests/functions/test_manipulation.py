"""Reshaping, joining, repeating, padding and taking."""

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs


@programs("""
    t.reshape(4, 6), t.reshape([-1, 2]), xp.reshape(t, 24),
        t.reshape(4, 6, order="F"), s.reshape(1, 1)
    e.reshape(3, 0), e.reshape(-1, 6), m.T.reshape(-1), v[:1].reshape(()), v[0].reshape(1)
    t.ravel(), t.T.ravel(), t.ravel("F"), t.T.ravel("K"), t.T.ravel("A"), t.flatten("F"), s.ravel()
    m.ravel()[0] = 9; m[:, ::2].ravel()[1] = 9; v[::2].ravel()[0] = 9; m.flatten()[2] = 9; m, v
    m.reshape(2, 6)[1] = 0; f.T.reshape(-1)[0] = 0; t[:, ::2].reshape(2, 2, 2, 2)[1] = 0; m, f, t
    xp.reshape(m, (3, 4), copy=True)[0] = 0; f.reshape(2, 6, order="F")[0] = 0; m, f
    t.T, t.mT, t.transpose(1, 0, 2), t.transpose((2, 0, -2)), xp.permute_dims(t, (0, 2, 1)), s.T
    t.swapaxes(0, -1), xp.moveaxis(t, 0, -1), xp.moveaxis(t, (0, 1), (-1, 0)), v.transpose()
    t[:1, :, :1].squeeze(), t[:1, :, :1].squeeze(-1),
        xp.expand_dims(m, (0, -1)), xp.expand_dims(s, 0)
    xp.atleast_1d(2), xp.atleast_2d(v, s, t), xp.atleast_3d(v, m, s)
    xp.flip(t), xp.flip(t, (0, 2)), xp.fliplr(m), xp.flipud(v), xp.flip(e)
    xp.rot90(m), xp.rot90(t, -1, (2, 1)), xp.rot90(m, 2), xp.rot90(m, 4)
    xp.flip(m, 1)[0] = v[:4]; xp.moveaxis(t, 0, 2)[0] = 0; xp.expand_dims(u, 1)[1] = 9; m, t, u
    xp.broadcast_to(v, (2, 5)), xp.broadcast_to(1, 0), xp.broadcast_arrays(m[:, :1], u, 2)
    xp.broadcast_shapes((2, 1), 3, ()), xp.broadcast_shapes()
    np.lib.stride_tricks.sliding_window_view(m, (2, 3)),
        np.lib.stride_tricks.sliding_window_view(t, 2, 1)
    w = np.lib.stride_tricks.sliding_window_view(v, (2, 2), (0, 0)); v[1] = 9; w, w.strides
""")
def test_views_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    xp.concatenate([m, f]), xp.concat((t, t), axis=-1),
        xp.concatenate([m, u], None), xp.concatenate(t)
    xp.concatenate([e, m.T]), xp.concatenate([e, e]), xp.concatenate([[1], u], dtype="float32")
    xp.concatenate([v[:2], v[:3]], out=v); v
    xp.stack([m, f]), xp.stack([m, b], -1), xp.stack([s, 1]),
        xp.vstack([u, m]), xp.hstack([v, 1, u])
    xp.hstack([m, f]), xp.dstack([m, f]), xp.column_stack([v[:3], m]),
        xp.append(m, 1), xp.append(m, f, 0)
    xp.block([[m, f], [f, m]]), xp.block([1, v]), xp.block([[v], [v]]), xp.block([[[m]], [[f]]])
    xp.unstack(t, axis=1), xp.unstack(v), xp.split(t, 2, -1),
        xp.split(v, [1, 9]), xp.array_split(v, 3)
    xp.hsplit(m, 2), xp.hsplit(u, 2), xp.vsplit(m, [1]), xp.dsplit(t, [3, 1])
    xp.split(m, 3)[1][...] = 0; m
    xp.roll(v, 2), xp.roll(m, -5), xp.roll(t, (1, -2), (0, 2)),
        xp.roll(m, 1, (0, 1)), xp.roll(e, 1, 0)
    xp.roll(m, (1, 2), 1), xp.roll(s, 1)
    xp.tile(v, 2), xp.tile(m, (2, 1, 3)), xp.tile(t, 2),
        xp.tile(s, 2), xp.tile(v, 0), xp.tile(v, ())
    m.repeat(2), t.repeat(3, 1), m.repeat([1, 0, 2], 0), v.repeat(0), s.repeat(2), u.repeat(u % 4)
    xp.pad(m, 1), xp.pad(t, ((0, 1), (2, 0), (1, 1)), constant_values=2.5),
        xp.pad(e, 1), xp.pad(v, (1, 2))
    xp.pad(m, 2, constant_values=((1, 2), (3, 4))),
        xp.pad(v, 1, constant_values=v.max()), xp.pad(s, 1)
    xp.pad(m, {-1: (1, 2)})  # from 2.4
    xp.pad(u, 1, constant_values=-1), xp.pad(v, 1, constant_values=(7, 8))
    [xp.pad(m, ((1, 2), (3, 0)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    [xp.pad(m, ((7, 9), (4, 13)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    [xp.pad(m[:1, :2], 3, mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    xp.pad(m, 1, "maximum"), xp.pad(v, 2, "reflect", reflect_type="odd"),
        xp.pad(v, 2, "linear_ramp")
    m.take([0, -1, 5]), t.take([[0], [2]], 1), v.take(2), v.take([]), m.take(1, 0), v.take(b[0])
    v.take([7, -9], mode="wrap"), v.take([7, -9], mode="clip"),
        v.take(u % 5), xp.take([4, 5], u[:1]), xp.take(xp.zeros((0, 3)), [7], axis=1)
    xp.take(m, [1, 99], mode=0), xp.take(m, 1.0)
    xp.take_along_axis(m, m.argmax(1, keepdims=True), 1), xp.take_along_axis(m, u % 12, None)
    xp.put_along_axis(m, m.argmax(0, keepdims=True), 9, 0);
        xp.put_along_axis(f, u % 9, 0, None); m, f
    xp.compress([0, 1, 1], m, 0), m.compress(v > 0)
    xp.copyto(m, u); xp.copyto(f, 0, where=b); xp.copyto(u, 2.5, "unsafe"); m, f, u
""")
def test_copies_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    m.reshape(5, 2)
    m.reshape(-1, -1)
    m.reshape(5, -1)
    m.reshape(2.0, 6)
    e.reshape(0, -1)
    m.T.reshape(-1, copy=False)
    m.transpose(0)
    m.transpose(0, 0)
    m.swapaxes(0, 2)
    m.squeeze(0)
    v.mT
    xp.expand_dims(m, 3)
    xp.moveaxis(t, (0, 1), 0)
    xp.flip(m, 2)
    xp.broadcast_to(m, (4,))
    xp.broadcast_to(m, (3, 4)).fill(0)
    xp.broadcast_arrays(m, v)
    np.lib.stride_tricks.sliding_window_view(v, 6)
    np.lib.stride_tricks.sliding_window_view(v, 2).fill(0)
    xp.concatenate([])
    xp.concatenate([m, v])
    xp.concatenate([m, m.T])
    xp.concatenate([s, s])
    xp.concatenate([m, m], 2)
    xp.concatenate([m, m], dtype=int)
    xp.stack([v, u])
    xp.stack([v, s])
    xp.stack(x for x in m)
    xp.block([[v], v])
    xp.split(v, 2)
    xp.vsplit(v, 1)
    xp.roll(m, 1, 2)
    xp.tile(v, -1)
    v.repeat(-1)
    v.repeat([1, 2])
    xp.pad(v, -1)
    xp.pad(v, 1.5)
    xp.pad(v, (1, 2, 3))
    xp.pad(e, 1, "edge")
    xp.pad(v, 1, "no such mode")
    v.take(5)
    v.take(v)
    xp.take_along_axis(m, u, 1)
    xp.copyto(u, v[:4])
""")
def test_bad_shapes_fail_as_in_numpy(program):
    assert_program_fails_alike(program)


def test_repeat_kv_repeats_heads():
    x = np.arange(24).reshape(1, 2, 3, 4)
    np.testing.assert_array_equal(lt.repeat_kv(x, 3), x.repeat(3, axis=1))
    with pytest.raises(ValueError, match=r"repeat_kv.*\(2, 3, 4\)"):
        lt.repeat_kv(x[0], 2)


@pytest.mark.parametrize("factor", [0, -2, 4])
def test_pack_downsample_refuses_a_factor_that_does_not_divide(factor):
    with pytest.raises(ValueError, match=r"pack_downsample.*6 rows"):
        lt.pack_downsample(lt.ones((6, 2)), factor)


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
def test_a_padded_stencil_is_one_kernel(compiled_platform, mode):
    padded = lt.pad(lt.asarray(np.ones((40, 50))), 1, mode)
    stencil = padded[2:, 1:-1] + padded[1:-1, :-2]
    del padded
    assert len(lt.plan(stencil).kernels) == 1

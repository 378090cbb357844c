"""The tensor's operators, attributes and conversions."""

import copy
import pickle

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.tensor.promotion import WeakFloat
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs


@programs("""
    1 + m, 1 - m, 2 * u, 1 / f, 7 // (u + 1), 7 % (u + 1), 2**u, 6 & u, 6 | u, 6 ^ u, 1 << u, 9 >> u
    [1, 2, 3, 4] + m, m - (1, 2, 3, 4), np.ones(4) * f,
        np.float64(2) * f, f * np.float32(2), m + range(4)
    -m, +m, abs(z), ~b, ~u, m < 0, 0 < m, np.zeros(4) >= m, m == f, m != 0
    b**2, b[0, 0] ** 2, xp.power(b, 2), u.astype('i2').byteswap()
    [0] * u[1], u[1] * (1, 2), '-' * u[1], [1, 2] * xp.asarray(u[1]), [1, 2] + u[1]
    m == None, m != None
    m += 1; m -= f; m *= 2; m /= 4; m //= 0.5; m %= 3; m **= 2; m
    u &= 254; u |= 1; u ^= 8; u <<= 1; u >>= 2; u
    f += m; b |= m > 0; f, b
    a = v.sum(); c = a; a += 1; a, c
    a = xp.asarray(v.sum()); c = a; a += 1; a, c
    m[1:] += m[:-1]; m[0, 0] += 1; m[:, [0, 0]] -= 1; m[b] *= 2; m
    len(m), m.size, m.ndim, m.nbytes, f.itemsize, list(m), list(u),
        2.5 in v, 9 in v, list(reversed(u))
    m.strides, m.T.strides, t[:, ::-2].strides, m.base is None, m[0].base
    m.flags.c_contiguous, m.T.flags.c_contiguous, m.T.flags["F"], m.diagonal().flags.writeable
    int(v[1]), float(u[2]), complex(z[0]), bool(v[2]), bool(v[:1]), [4, 5, 6, 7][u[1]]
    m.item(5), m.item(1, 2), m.item((2, 1)), v[:1].item(), b.tolist(), s.tolist(), u.tobytes()
    f"{v.sum():.2f} {u[1]:03d} {v[0]} {u}", "%d %.1f" % (u[1], v[0]), {3: "found"}[u[1]]
    m.astype(int), m.astype("f8", copy=False) is m, m.astype(float) is m,
        v[0].astype(int), z.astype(float)
    f.view("int32"), u.view("uint16"), m.view("float32"),
        z.view(float), u.view(bool)[:1], v[0].view("i8")
    f.view("uint32")[0] += 1; u.view("uint16")[1] = 258;
        z.view(float)[1] = 9; m.view()[0] = 0; f, u, z, m
    m.flat[5], m.T.flat[[1, 2]], m.flat[2:5], list(m.T.flat), len(m.flat)
    m.flat[::5] = 9; f.T.flat[1] = 0; t.flat = [1, 2, 3, 4, 5]; m, f, t
    m.fill(2); v.sort(); f[:, ::-1].sort(0); u.put([0, 1], 7); m, v, f, u
    xp.put(m.T, [[1, 99, -2]], [7, 8], "wrap"); xp.put(v, [-3, 99], m, "clip"); m, v
    m.flags.writeable = False; seen = m[0].flags['W'], m.base;
        m.setflags(write=True); m[0] = 1; m, seen
    [xp.shares_memory(m[:, ::2], y) for y in (m, m.T[1::2], m.ravel()[2:3], m.copy(), m[0, 0])]
    np.may_share_memory(m, m[1]), np.may_share_memory(m, m + 0), np.shares_memory(z, z.real)
    c = m.copy(); c[0] = 0; m[1] = 1; c, m
""")
def test_operators_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    m + v
    m + "text"
    m + None
    [1, 2] * v[0]
    m & 1
    b - b
    u += 1.5; u
    u += t[0, 0]; u
    u += 256; u
    v += m; v
    m[0] += m; m
    bool(m)
    bool(e)
    int(v)
    float(z[0].item())
    len(s)
    list(s)
    hash(v)
    v.setflags(write=False); v[1:] += 1; v
    [1, 2][v[2]]
    m.item()
    m.item(12)
    f"{v:.2f}"
    m.astype(int, casting="safe")
    m.T.view("float32")
    u[:3].view("uint16")
    a = v.sum(); a[...] = 0; a
    setattr(v, "imag", 1)
""")
def test_misuse_fails_as_in_numpy(program):
    assert_program_fails_alike(program)


def test_the_write_methods_go_through_views():
    x = lt.zeros((3, 4), int)
    x[1:].write([1.5, 2, 3, 4])
    x[0].write_value(7)
    x[:, 2].write_value_at(-1, 9)
    x.T.write_value_at((0, 1), 5)
    assert x.tolist() == [[7, 7, 7, 7], [5, 2, 3, 4], [1, 2, 9, 4]]


def test_a_refused_write_changes_nothing():
    x = lt.arange(4)
    with pytest.raises(ValueError, match=r"write_value takes one scalar"):
        x.write_value([1, 2, 3, 4])
    with pytest.raises(IndexError, match="offset 4 is out of bounds"):
        x.write_value_at(4, 0)
    with pytest.raises(ValueError, match=r"\(3,\) into shape \(4,\)"):
        x.write([1, 2, 3])
    assert x.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_clone_is_a_separate_array(clone):
    x = lt.arange(6, device="host").reshape(2, 3).T * 2
    twin = clone(x)
    twin[0] = -1
    assert twin.tolist() == [[-1, -1], [2, 8], [4, 10]] and x[0].tolist() == [0, 6]
    assert twin.device == "host" and lt.isscalar(clone(x.sum()))


def test_a_loop_over_a_vector_sees_its_own_writes():
    x = lt.ones(12)
    for k, value in enumerate(x):
        x[k + 1 :] += value
    assert x.tolist() == [2**k for k in range(12)]


def test_building_and_unpacking_compute_nothing():
    launches = lt.stats().launches
    x = lt.asarray(np.arange(12.0).reshape(3, 4))
    x[x > x.mean()] = 0
    first, second, _ = x[[0, 1, 2]].sum(1)
    y = lt.pad(lt.clip(x, first, second), 1, constant_values=first) + lt.linspace(first, second, 6)
    assert lt.stats().launches == launches
    assert y.read_value((0, 5)) == 6 + 9


def test_a_weak_float_stays_weak_under_python_arithmetic():
    step = lt.Tensor._of(WeakFloat(lt.asarray(0.5).op, np.dtype(float)), scalar=True)
    x = lt.ones(2, "float32")
    for weak in (step, -step, 1 - step * step, abs(2j * step), round(step, 1), (step > 0) * 2.0):
        assert (x * weak).dtype == lt.clip(x, 0, weak).dtype == lt.where(x, weak, x).dtype == "f4"
    assert (x * (1j * step)).dtype == "c8" and (x * (1 - step / 4)).tolist() == [0.875, 0.875]
    for strong in (lt.asarray(step), lt.sqrt(step), step * np.float64(2), lt.full((), step)):
        assert (x * strong).dtype == "f8"


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: x + x.T, ValueError, r"add: shapes \(2, 3\) and \(3, 2\)"),
        (lambda x: x.reshape(4), ValueError, r"reshape: .*\(2, 3\).*\(4,\)"),
        (lambda x: lt.concat([x, x.T]), ValueError, r"concatenate: .*\(2, 3\) and \(3, 2\)"),
        (lambda x: x @ x, ValueError, r"matmul: shapes \(2, 3\) and \(2, 3\)"),
        (lambda x: lt.flip(x, -3), np.exceptions.AxisError, r"flip of shape \(2, 3\): axis -3"),
        (lambda x: x[:, [3]], IndexError, "index 3 is out of bounds for axis 1 with size 3"),
        (lambda x: x.read_value(6), IndexError, r"offset 6 is out of bounds for shape \(2, 3\)"),
        (lambda x: x << 1, TypeError, "left_shift is not defined for float64 and int"),
        (lambda x: x.enqueue("metal"), ValueError, "unknown platform 'metal'"),
        (lambda x: lt.enqueue(x, "host"), TypeError, "a platform by keyword"),
    ],
)
def test_a_mistake_is_named_on_its_own_line(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(lt.ones((2, 3)))


def test_only_asarray_lends_memory_to_write_into():
    x = lt.arange(3) + 1
    kept = x.numpy()
    np.array(x)[0] = 9
    np.asarray(x)[1] = 7
    assert x.tolist() == [1, 7, 3] and kept.tolist() == [1, 2, 3] and not kept.flags.writeable


def test_a_loop_over_a_vector_sees_writes_through_a_loan():
    x = lt.ones(12)
    for k, value in enumerate(x):
        np.asarray(x)[k + 1 :] += float(value)
    assert x.tolist() == [2**k for k in range(12)]


def test_richer_arrays_handle_mixed_operators():
    masked = lt.arange(2.0) + np.ma.array([1.0, 2.0], mask=[False, True])
    assert masked.mask.tolist() == [False, True]
    assert lt.asarray([0.1 + 0.2]).sum() == pytest.approx(0.3)


def test_a_pin_survives_operations_and_writes(platform):
    x = lt.zeros(3, device=platform.name)
    x[...] = 2
    y = lt.concat([x * 2, lt.ones_like(x)])
    assert y.device == platform.name and lt.ones(3).device == "auto"
    with lt.use_platform("host"):
        assert y.enqueue().platform.name == platform.name
    assert y.to_device("auto").device == "auto"
    assert y.to_device("host").tolist() == [4, 4, 4, 1, 1, 1]


def test_different_pins_do_not_mix(compiled_platform):
    here, there = lt.ones(2, device="host"), lt.ones(2, device=compiled_platform.name)
    with pytest.raises(ValueError, match="mixes tensors pinned"):
        here + there
    with pytest.raises(ValueError, match="mixes tensors pinned"):
        here[...] = there


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="unknown platform 'gpu'"):
        lt.zeros(1, device="gpu")

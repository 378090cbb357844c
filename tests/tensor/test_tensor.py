"""The tensor's operators, attributes and conversions."""

import copy
import pickle

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs


@programs("""
    1 + m, 1 - m, 2 * u, 1 / f, 7 // (u + 1), 7 % (u + 1), 2**u, 6 & u, 6 | u, 6 ^ u, 1 << u, 9 >> u
    [1, 2, 3, 4] + m, m - (1, 2, 3, 4), np.ones(4) * f, np.float64(2) * f, f * np.float32(2), m + range(4)
    -m, +m, abs(z), ~b, ~u, m < 0, 0 < m, np.zeros(4) >= m, m == f, m != 0
    m == None, m != None
    m += 1; m -= f; m *= 2; m /= 4; m //= 0.5; m %= 3; m **= 2; m
    u &= 254; u |= 1; u ^= 8; u <<= 1; u >>= 2; u
    f += m; b |= m > 0; f, b
    a = v.sum(); c = a; a += 1; a, c
    a = xp.asarray(v.sum()); c = a; a += 1; a, c
    m[1:] += m[:-1]; m[0, 0] += 1; m[:, [0, 0]] -= 1; m[b] *= 2; m
    len(m), m.size, m.ndim, m.nbytes, f.itemsize, list(m), list(u), 2.5 in v, 9 in v, list(reversed(u))
    m.strides, m.T.strides, t[:, ::-2].strides, m.base is None, m[0].base
    m.flags.c_contiguous, m.T.flags.c_contiguous, m.T.flags["F"], m.diagonal().flags.writeable
    int(v[1]), float(u[2]), complex(z[0]), bool(v[2]), bool(v[:1]), [4, 5, 6, 7][u[1]]
    m.item(5), m.item(1, 2), m.item((2, 1)), v[:1].item(), b.tolist(), s.tolist(), u.tobytes()
    f"{v.sum():.2f} {u[1]:03d} {v[0]} {u}", "%d %.1f" % (u[1], v[0]), {3: "found"}[u[1]]
    m.astype(int), m.astype("f8", copy=False) is m, m.astype(float) is m, v[0].astype(int), z.astype(float)
    f.view("int32"), u.view("uint16"), m.view("float32"), z.view(float), u.view(bool)[:1], v[0].view("i8")
    f.view("uint32")[0] += 1; u.view("uint16")[1] = 258; z.view(float)[1] = 9; m.view()[0] = 0; f, u, z, m
    m.flat[5], m.T.flat[[1, 2]], m.flat[2:5], list(m.T.flat), len(m.flat)
    m.flat[::5] = 9; f.T.flat[1] = 0; t.flat = [1, 2, 3, 4, 5]; m, f, t
    m.fill(2); v.sort(); f[:, ::-1].sort(0); u.put([0, 1], 7); m, v, f, u
    c = m.copy(); c[0] = 0; m[1] = 1; c, m
""")
def test_operators_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    m + v
    m + "text"
    m + None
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
    x = lt.ones(4)
    for k, value in enumerate(x):
        x[k + 1 :] += value
    assert x.tolist() == [1, 2, 4, 8]


def test_numpy_arrays_are_read_only_unless_copied():
    x = lt.arange(3) + 1
    assert not x.numpy().flags.writeable and not np.asarray(x).flags.writeable
    np.array(x)[0] = 9
    assert x.tolist() == [1, 2, 3]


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

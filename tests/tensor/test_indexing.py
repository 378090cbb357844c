"""Reading and writing through every kind of key."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import lazytensor as lt
from tests.agreement import assert_program_agrees, assert_program_fails_alike, assert_same, programs


@programs("""
    t[1], t[-1, 2], t[1, 2, 3], t[..., 1], t[None, :, ::-2, None],
        t[1, 2, 3, ...], s[()], s[...], t[()]
    t[5:1], t[:, 9:], t[:, -9:9:7], t[np.int8(1), u[0] : u[1]], e[:, 1], v[0][None], v[0][...]
    t[[1, 0]], t[[]], t[:, [[0], [2]], [1, 3]], t[[0, 1], :, [1, 3]],
        t[0, :, [1, 3]], t[[0], ..., [0], [1]]
    t[range(2)], t[:, (0, 1)], t[np.array(1)], v[np.array(1)],
        v[xp.asarray(1)], v[u % 5], v[[u[0], 1]]
    m[b], t[:, b], t[1, b], m[b[:, 0]], m[:, [True, False, True, True]],
        t[[0, 1, 0], b[:, 0] | True, :1]
    m[True], m[False], s[s > 0], m[True, [0, 1]], m[m.sum() > 99], m[b, None], m[..., b], e[e > 0]
    m[m[:, 0].argmax()], m[1, v.argmin()], t[u[1] - 2, :, v.argmin()], m[v.argmin(), ...]
    row = m[m[:, 0].argmax()]; row += 100; m[:, v.argmin()][0] = 9; m[0] *= 2; m, row
    m[v.argmin()] = 0; f[1, v.argmin()] += 1; m, f
    m[b] = 0; t[:, b] = 1; f[b[:, 0]] = u; v[v > 9] = 1; m, t, f, v
    m[b] = f[b]; t[0, b] = [7]; f[:, b[0]] = [[1], [2], [3]]; m, t, f
    m[b[:0]] = 1; m, m[b[:0]], m[b[:, :0]], t[b[0, :0]]
    m[True] = 1; f[False] = 1; s[s > 0] = 4; m, f, s
    m[[0, 0, 2], [1, 1, 3]] = [1, 2, 3]; t[[0, 1], :, [1, 3]] = [[1], [2]]; v[[]] = 1; m, t, v
    m.T[::-1][[0, 2]] = v[:3]; t.reshape(6, 4)[[5], 1:] = 0; z.imag[[0]] = 9; m, t, z
    u[0] = 2.9; u[1:] = [1.5, 2.5, 3.5]; b[0] = v[:4]; m[0] = u[None, None]; t[0] = f; u, b, m, t
    index = np.array([0, 1]); picked = v[index]; index[0] = 4; picked
""")
def test_keys_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    v[5]
    v[-6]
    v[0, 0]
    v[..., ...]
    v[1.0]
    v[1.5:]
    v[::0]
    v["a"]
    v[v]
    v[[0, 5]]
    v[np.array([-6])]
    v[u]
    v[b]
    v[[True, False]]
    m[[0, 1], [0, 1, 2]]
    e[[0]]
    s[0]
    v[5] = 0; v
    v[[5]] = 0; v
    v[:2] = [1, 2, 3]; v
    v[[0, 1]] = [1, 2, 3]; v
    v[0] = [1, 2]; v
    m[b] = [1, 2]; m
    u[0] = 256; u
    u[0] = np.nan; u
    v[0] = 1j; v
    xp.broadcast_to(v, (2, 5))[[0]] = 1; v
    xp.broadcast_to(v, (5,))[v > 0] = 1; v
""")
def test_bad_keys_fail_as_in_numpy(program):
    assert_program_fails_alike(program)


@st.composite
def keys(draw, shape):
    """Any mix of parts, whose index arrays broadcast together."""
    parts, count = [], draw(st.integers(1, 3))
    for extent in shape:
        position = st.integers(-extent, extent - 1)
        options = [position, st.slices(extent)]
        options += [arrays.arrays(int, form, elements=position) for form in [count, (2, 1)]]
        if count <= extent:
            options.append(st.permutations(range(extent)).map(lambda p: np.array(p) < count))
        parts.append(draw(st.one_of(options)))
    start = draw(st.integers(0, len(shape)))
    if draw(st.booleans()):
        parts[start : draw(st.integers(start, len(shape)))] = [...]
    for extra in draw(st.lists(st.sampled_from([None, True]), max_size=2)):
        parts.insert(draw(st.integers(0, len(parts))), extra)
    return tuple(parts)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.data(), arrays.array_shapes(max_dims=4, max_side=4), st.booleans())
def test_any_key_reads_and_writes_as_in_numpy(data, shape, computed):
    storage = np.arange(np.prod(shape)).reshape(shape[::-1])
    tensor = lt.asarray(storage)
    key = data.draw(keys(shape))
    ours = tuple(
        lt.asarray(part) | lt.zeros_like(part) if computed and np.ndim(part) else part
        for part in key
    )
    expected = storage.T[key]
    assert_same(tensor.T[ours], expected)
    value_shape = expected.shape[data.draw(st.integers(0, expected.ndim)) :]
    value = -1 - np.arange(np.prod(value_shape, dtype=int)).reshape(value_shape)
    storage.T[key] = value
    tensor.T[ours] = value
    assert_same(tensor, storage)


def test_jit_returns_views_that_depend_on_values_or_change_dtype():
    largest = lt.jit(lambda z: (z[z.real[:, 0].argmax()], z.imag))
    for values in ([[1j, 2], [3, 4j]], [[5, 6j], [0, 1]]):
        z = np.array(values)
        assert_same(largest(lt.asarray(z)), (z[z.real[:, 0].argmax()], z.imag))


def test_a_masked_fill_evaluates_nothing():
    x = lt.arange(10**12).reshape(10**6, 10**6)
    x[x % 2 == 1] = -1
    x[:, x[0] == 4] = 7
    assert [x.read_value((5, k)) for k in (2, 3, 4)] == [5 * 10**6 + 2, -1, 7]


@pytest.mark.parametrize("bad", [6, -7])
def test_a_small_computed_index_out_of_range_raises_at_once(platform, bad):
    x, index = lt.arange(6.0), lt.asarray([0, bad]) * 1
    with pytest.raises(IndexError, match="size 6"):
        x[index]
    with pytest.raises(IndexError, match="size 6"):
        x[index] = 9
    assert x.tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("bad", [6, -7])
def test_a_large_computed_index_out_of_range_names_its_line(platform, bad):
    x, index = lt.arange(6.0), lt.arange(2**16) % 2 * bad
    picked = x[index]
    with pytest.raises(IndexError, match=r"size 6(.|\n)*picked = x"):
        picked.numpy()
    x[index] = 0
    with pytest.raises(IndexError, match=r"x\[index\] = 0"):
        x.numpy()


def test_a_huge_unsigned_index_does_not_count_from_the_end():
    index = lt.asarray([2**64 - 1], "uint64") + 0
    with pytest.raises(IndexError):
        lt.arange(3)[index].numpy()

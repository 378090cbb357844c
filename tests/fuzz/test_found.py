"""The smallest case of each fault that random programs have found."""

import re

import numpy as np
import pytest
from lazytensor.platforms.native import Native

import lazytensor as lt

from .running import verify

ON_HOST = {
    "a write through a new axis": """
        x = xp.asarray(data(0, (5,), 'int32', 'small'))
        x[None, 0:3] = xp.asarray(data(1, (1, 3), 'int32', 'any'))
        peek(x); check(x)""",
    "an evaluated scalar outlives its history": """
        lower('in_place', 'forgetful')
        x = xp.asarray(data(0, (), 'uint8', 'any'))
        y = xp.repeat(x, 3, 0)
        check(x); check(y)
        check(xp.add(x, y))""",
    "a transposed scalar has no views": """
        s = xp.transpose(xp.sum(xp.asarray(data(0, (5,), 'int32', 'any'))), [])
        x = xp.reshape(s, (1, 1))
        x[...] = 1
        check(s, x)""",
    "a flip of no axes is a scalar, not a view": """
        x = xp.asarray(data(0, (), 'int32', 'small'))
        s = xp.flip(x)
        x[...] += 1
        check(s, x)""",
    "a block's bounding box passes the stored part of its source": """
        lower('planned')
        x = xp.asarray(data(55, (12, 6, 2), 'int32', 'small'))
        y = xp.reshape(xp.add(x, 1), (6, 4, 1, 6))
        y[:, None, 1::-1, :, 1, ...] = xp.roll(y[:, None, 1::-1, :, 1, ...], 1)
        z = xp.multiply(y[2:6, 1::-1, 0::-2, 0:4, ...], y[1:5, 2::-2, 0:1, 0:4, ...])
        del y
        check(xp.concatenate([z, z[:, 0:2]], 1))""",
    "a block's bounding box reaches an array that was written over": """
        lower('in_place', 'planned', 'blocks')
        x = xp.asarray(data(62, (5, 8, 1, 6), 'int8', 'small'))
        x[...] = xp.multiply(xp.roll(x, 1), xp.asarray(data(51, (5, 8, 1, 6), 'int8', 'small')))
        y = xp.reshape(x, (40, 6, 1))
        y[None, 2:40, :, 0] = xp.asarray(data(58, (1, 1, 1), 'int8', 'small'))
        z = xp.add(y[2:40, 0:5], y[2:40, 0:5])
        del x, y
        check(z)""",
    "long sums of no lanes": """
        x = xp.asarray(data(0, (65, 0), 'float64', 'small'))
        check(xp.sum(x, axis=0))""",
}


def test_a_write_through_an_empty_mask_needs_no_value_under_jit():
    @lt.jit
    def cleared(x):
        x[x > 0] = 0
        return x + 1

    assert cleared(lt.ones((0, 3))).numpy().shape == (0, 3)


def statements(text):
    return [line.strip() for line in text.strip().splitlines()]


@pytest.mark.parametrize("case", ON_HOST)
def test_graph_building_and_the_engine(case):
    verify(statements(ON_HOST[case]), "host")


@pytest.mark.parametrize("name", ["host", "native"])
def test_a_write_is_made_in_place_when_its_value_is_asked_for(name):
    x = lt.asarray(np.zeros(2**15, np.float32))
    address = x.numpy().ctypes.data
    x[:9] = 1
    assert x.enqueue(name).numpy().ctypes.data == address


@pytest.mark.parametrize("real", ["float32", "float64"])
@pytest.mark.parametrize("whole", ["int8", "int32", "uint32", "int64", "uint64"])
def test_a_float_that_has_been_an_integer_is_never_minus_zero(real, whole, platform):
    data = np.tile(np.array([-0.5, -0.0, 0.5, 2.5], real), 20)
    found = lt.asarray(data).astype(whole).astype(real).numpy()
    assert found.tobytes() == np.tile(np.array([0, 0, 0, 2], real), 20).tobytes()


def test_a_long_round_stride_is_kept_from_the_vectoriser():
    def program(x):
        columns = x.T
        return columns[:-4] * columns[1:-3] + columns[2:-2] * columns[3:-1] + columns[4:]

    data = np.random.default_rng(0).integers(99, size=(125, 2048), dtype=np.int32)
    result = program(lt.asarray(data))
    with lt.use_platform("native"):
        source = lt.plan(result).kernels[0].source
        strides = set(re.findall(r"\bj\d+ \* (n\d+)", source))
        assert strides and all(f"{name} = arguments.{name};" in source for name in strides)
        np.testing.assert_array_equal(result.numpy(), program(data))


def test_long_conversions_are_not_unrolled_over_two_axes():
    data = np.random.default_rng(0).random((12, 12, 17, 6)) ** 900
    result = lt.asarray(data).astype("float16").any(axis=(0, 3))
    with lt.use_platform("native"):
        assert lt.plan(result).kernels[0].source.count("= to_float16(") <= 12
        np.testing.assert_array_equal(result.numpy(), data.astype("float16").any(axis=(0, 3)))


@pytest.mark.parametrize("size", [6, 7, 34])
def test_narrowing_and_widening_again_rounds(size):
    data = np.random.default_rng(0).random(size)
    # A platform that has seen no other size compiles this one in.
    with lt.use_platform(Native()):
        found = (lt.asarray(data).astype("float32").astype("float64") + 1).numpy()
    np.testing.assert_array_equal(found, data.astype("float32").astype("float64") + 1)


def test_no_variable_can_be_numbered_into_the_name_of_a_type(platform):
    a, b = np.random.default_rng(0).integers(5, size=(2, 129, 63, 4), dtype=np.int32)
    turned = lt.asarray(b.T.copy()).T
    result = (lt.asarray(a) < turned) << turned.astype("int8")
    for kernel in lt.plan(result).kernels:
        types = set(re.findall(r"typedef .* ([a-z]+)\d+;\n", kernel.source))
        assert types.isdisjoint(re.findall(r"\bidx ([a-z]+)\d+ =", kernel.source))
    np.testing.assert_array_equal(result.numpy(), (a < b) << b.astype("int8"))


def test_many_equal_halves_are_sorted(platform):
    data = np.random.default_rng(38).integers(-4, 5, 160_036)
    found = lt.sort(lt.asarray(data.astype("float16"))).numpy()
    np.testing.assert_array_equal(found, np.sort(data))


def test_a_held_broadcast_of_a_stored_broadcast(platform, settings):
    settings.history_limit = 0
    row = np.arange(2.0**15)
    rows = lt.broadcast_to(lt.asarray(row), (2, row.size)).copy()
    rows.enqueue()
    planes = lt.broadcast_to(rows, (3, *rows.shape)).copy()
    np.testing.assert_array_equal((planes + 1).numpy(), np.broadcast_to(row + 1, planes.shape))

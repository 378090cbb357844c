"""A node that says what it reads needs nothing else, to be read, explained, fused and streamed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.ops import table
from lazytensor.ops.movement import Movement
from lazytensor.ops.node import Lookup, Op, Read
from lazytensor.ops.reduction import Fold
from lazytensor.tensor.tensor import result


class Correlate(Fold):
    row, fold = table.MULTIPLY, table.ADD

    def __init__(self, signal, taps):
        super().__init__((signal.size - taps.size + 1,), signal.dtype, (signal, taps))
        self.terms = taps.shape

    def reads(self, at):
        (signal, taps), (position, term) = self.inputs, at
        return Read(signal, (position + term,)), Read(taps, (term,))


class Change(Op):
    row = table.Elementwise("change", lambda a, b: 2 * a - b, every="2 * {0} - {1}")
    cost = 2
    lag: int

    def __init__(self, source, lag):
        super().__init__((source.size - lag,), source.dtype, (source,))
        self.lag = lag

    def reads(self, at):
        return Read(self.inputs[0], (at[0] + self.lag,)), Read(self.inputs[0], at)


class Stutter(Movement):
    def __init__(self, source):
        super().__init__((3 * source.size,), source.dtype, (source,))

    def source_coordinates(self, at):
        return (at[0] // 3,)


class Picked(Op):
    def __init__(self, source, positions):
        super().__init__(positions.shape, source.dtype, (source, positions))

    def reads(self, at):
        source, positions = self.inputs
        return [Read(source, (Lookup(Read(positions, at), source.size),))]


DATA = np.random.default_rng(0).integers(1, 99, 200_000)
TAPS = np.arange(1, 41)
# Each has a node of two tensors, its values, and what its element 10 comes from.
KINDS = {
    "fold": (
        lambda x, taps: Correlate(x.op, taps.op),
        np.correlate(DATA, TAPS),
        {DATA[10:50].max(), 40},
    ),
    "row": (lambda x, taps: Change(x.op, 7), 2 * DATA[7:] - DATA[:-7], {DATA[17], DATA[10]}),
    "movement": (lambda x, taps: Stutter(x.op), DATA.repeat(3), {DATA[3]}),
    "lookup": (lambda x, taps: Picked(taps.op, (x % 40).op), TAPS[DATA % 40], {DATA[10] % 40}),
}


def built(kind, x):
    return result(KINDS[kind][0](x, lt.asarray(TAPS))), KINDS[kind][1]


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_read_and_explained(kind):
    tensor, expected = built(kind, lt.asarray(DATA))
    assert [tensor.read_value(k) for k in (0, 10, -1)] == [*expected[[0, 10, -1]]]
    assert {step.value for step in tensor.explain(10).inputs} >= KINDS[kind][2]
    assert_array_equal(tensor[5::1000].numpy(), expected[5::1000])


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_fused(kind, platform):
    tensor, expected = built(kind, lt.asarray(DATA) + 0)
    whole = [kernel for kernel in lt.plan(tensor * 2).kernels if "in pieces" not in kernel.reason]
    assert len(whole) <= 1 + (kind == "lookup")
    assert_array_equal((tensor * 2).numpy(), expected * 2, strict=True)


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_streamed(kind, tmp_path, settings):
    np.save(tmp_path / "x.npy", DATA)
    settings.memory_limit = "512KiB"
    tensor, expected = built(kind, lt.load(tmp_path / "x.npy"))
    assert "tiles" in lt.plan(tensor.max()).kernels[0].reason
    lt.save(tmp_path / "y.npy", tensor)
    assert_array_equal(np.load(tmp_path / "y.npy"), expected, strict=True)


def test_an_annotated_field_tells_plans_apart(compiled_platform):
    x = lt.asarray(DATA)
    for lag in (1, 2):
        node = Change(x.op, 2)
        node.lag = lag
        assert_array_equal(result(node).numpy(), 2 * DATA[lag:][: node.size] - DATA[:-2])

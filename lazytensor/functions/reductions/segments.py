"""Reductions over stretches of an axis whose ends are given as an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...engine.evaluation import choose_target, enqueue
from ...ops.indexed import Gather, Repeats
from ...ops.leaves import Stored
from ...ops.library import Routine
from ...ops.movement import Windows, crop, transpose
from ...ops.node import Op
from ...ops.patchwork import Pad
from ...ops.pointwise import Cond, cast
from ...ops.reduction import Reduce, Scan
from ...ops.table import ADD, FLOOR_DIVIDE, LESS, MAXIMUM, MINIMUM, MULTIPLY, SUBTRACT, Elementwise
from ...runtime.buffer import Buffer
from ...runtime.types import INT64, UINT64, DType
from ...tensor.intake import constant
from ...tensor.operands import node_of
from ...tensor.positions import clipped, is_away, ramp, recalled, summary, widened
from ...tensor.promotion import binary
from ...tensor.tracing import under_way
from . import folding

# A segment is folded in windows of about its mean length, within these limits.
_LEAST_WINDOW, _MOST_WINDOW = 4, 256


def _reduceat(xp: Any, lanes: Any, starts: Any, row: Elementwise) -> Any:
    if xp is not np:
        raise NotImplementedError
    function: Any = row.function
    return function.reduceat(lanes, starts[(0,) * (starts.ndim - 1)], -1, lanes.dtype)


def reduce_at(name: str, row: Elementwise, x: Op, starts: Op, axis: int, dtype: DType) -> Op:
    """`ufunc.reduceat`, from a vector of int64 starts.

    NumPy's own is the quickest on a CPU. A device, and a transform, get folds of windows.
    """
    extent, count = x.shape[axis], starts.size
    x = folding.terms_of(row, x, dtype)
    if not count:
        return cast(Gather(x, axis, [starts]), dtype)
    least, most = summary(starts, MINIMUM, MAXIMUM)
    if least < 0 or most >= extent:
        raise IndexError(f"{name}: index {least if least < 0 else most} is not in [0, {extent})")
    device = choose_target([x], None)
    if x.size and not (under_way or is_away(x) or (device and device.memory != "host")):
        after = list(range(axis + 1, x.ndim))
        given = transpose(x, order := [*range(axis), *after, axis]), clipped(starts, extent - 1)
        found = Routine(_reduceat, given, [1, 1], (count,), x.dtype, (row,))
        return cast(transpose(found, np.argsort(order).tolist()), dtype)
    for firsts, lengths, width in recalled(starts, _rounds, extent):
        x = _folded(row, x, axis, Stored(firsts._kept()), Stored(lengths._kept()), width)
    return cast(x, dtype)


def _rounds(starts: Op, extent: int) -> list[tuple[Buffer, Buffer, int]]:
    """For each round of folding, where its windows start, how much of each counts, and their width.

    The results of one round are shorter segments of a shorter axis, for the next.
    """
    starts, count = clipped(starts, extent - 1), starts.size
    found: list[tuple[Buffer, Buffer, int]] = []
    stops = Pad(crop(starts, [range(1, count)]), [(0, 1)], constant(extent, INT64))
    lengths = binary(MAXIMUM, binary(SUBTRACT, stops, starts), 1)
    # No tensor holds these nodes between evaluations, so another could be given their memory.
    claims = [starts.state.claim(), lengths.state.claim()]
    while True:
        longest, total = summary(lengths, MAXIMUM, ADD)
        width = min(max(1 << (total // count).bit_length(), _LEAST_WINDOW), _MOST_WINDOW)
        if longest <= 2 * width:
            return [*found, (starts.enqueue(), lengths.enqueue(), longest)]
        windows = binary(FLOOR_DIVIDE, binary(ADD, lengths, width - 1), width)
        firsts = binary(SUBTRACT, Scan(ADD, windows, 0), windows)
        claims += firsts.state.claim(), windows.state.claim()
        owner = Repeats(windows, *summary(windows, ADD))
        first, start, length = (Gather(each, 0, [owner]) for each in (firsts, starts, lengths))
        done = binary(MULTIPLY, binary(SUBTRACT, ramp(owner.size, 0), first), width)
        corners, rests = enqueue([binary(ADD, start, done), binary(SUBTRACT, length, done)])
        found.append((corners._kept(), rests._kept(), width))
        starts, lengths = firsts, windows


def _folded(row: Elementwise, x: Op, axis: int, starts: Op, lengths: Op, width: int) -> Op:
    """The fold of each segment's first `width` elements, or of all if it has fewer."""
    corners = binary(MINIMUM, starts, x.shape[axis] - width)
    after = x.ndim - axis
    steps = binary(SUBTRACT, ramp(width, 0), widened(binary(SUBTRACT, starts, corners), after))
    own = binary(LESS, cast(steps, UINT64), cast(widened(lengths, after), UINT64))
    if row.identity is None:
        # A minimum or a maximum may take an element twice.
        spare = widened(Gather(x, axis, [clipped(starts, x.shape[axis] - 1)]), 1)
    else:
        spare = node_of(np.array(row.identity).astype(x.dtype))
    return Reduce(row, Cond(own, Gather(Windows(x, width, axis), axis, [corners]), spare), [x.ndim])

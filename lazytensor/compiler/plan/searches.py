"""Restates the nodes that find positions: indices, searches, extremes, ranks and compaction."""

from __future__ import annotations

import functools

import numpy as np

from ...ops import table
from ...ops.coordinates import Coordinates, replaced
from ...ops.indexed import Gather, Nonzero, Position, Search
from ...ops.leaves import Linear
from ...ops.library import Routine
from ...ops.movement import Movement, crop, reshape
from ...ops.node import LARGE_SIZE, MINOR, Op
from ...ops.pointwise import Check, Unary, cast
from ...ops.reduction import ArgReduce, Reduce
from ...ops.table import (
    ADD,
    DIVIDE,
    EQUAL,
    LESS,
    LOGICAL_AND,
    LOGICAL_OR,
    MINIMUM,
    MULTIPLY,
    SUBTRACT,
)
from ...regions.index import Index
from ...runtime.types import BOOL, FLOAT64, INT64, UINT64, kind
from .primitives import (
    INT32,
    Blank,
    Placement,
    Running,
    counting,
    dual,
    either,
    filled,
    is_nan,
    number,
    ramp,
)

# A kernel keeps a row of up to the first length between two passes. A longer one is cut into
# blocks, of at least the second.
_LONGEST_ROW, _LEAST_BLOCK = 4096, 256


def checked(node: Position) -> Op:
    (index,) = node.inputs
    position = cast(index, INT64)
    if index.dtype.kind == "i":
        position = either(dual(LESS, position, 0), dual(ADD, position, node.extent), position)
    check = Check(
        position, dual(LESS, cast(position, UINT64), node.extent), IndexError, node.message
    )
    check.origin = node.origin
    return check


def bisection(node: Search) -> Op:
    """A binary search with no branch: every value takes the same steps, and each is a gather.

    A step finds one bit of the position. The last entry stands for any that would follow it.
    """
    tables, values = node.inputs
    *batch, length = tables.shape
    if not length:
        return filled(node.shape, 0, INT64)
    height, found = length.bit_length(), number(0, counting(2 * length))
    rows = [reshape(Linear(n), (n, *[1] * (len(batch) - k - 1))) for k, n in enumerate(batch)]
    tree = None if batch or node.size < max(MINOR * length, LARGE_SIZE) else _by_levels(tables)
    for level in range(height):
        source, at, stride = tables, cast(found, INT64), 2 ** (height - level)
        if tree:
            source = crop(tree, [range(2**level, 2 ** (level + 1))])
        else:
            at = dual(MINIMUM, dual(ADD, dual(MULTIPLY, at, stride), stride // 2 - 1), length - 1)
        entry = Gather(source, 0, [*rows, at])
        passed = _precedes(entry, values) if node.side == "left" else _follows(values, entry)
        found = dual(ADD, dual(ADD, found, found), cast(passed, found.dtype))
    return cast(dual(MINIMUM, found, length), INT64)


def interpolation(node: Search) -> Op:
    """A search of an even table: a guess, less one for each of its two entries that is too high."""
    entries, values = node.inputs
    count = entries.size - 1
    first, last = (reshape(crop(entries, [range(k, k + 1)]), ()) for k in (0, count))
    last = dual(MINIMUM, last, np.finfo(last.dtype).max)
    first, last, wide = (cast(each, FLOAT64) for each in (first, last, values))
    scaled = dual(
        DIVIDE, dual(SUBTRACT, wide, first), dual(DIVIDE, dual(SUBTRACT, last, first), count)
    )
    scaled = dual(table.FMAX, dual(table.FMIN, scaled, count - 1), 0)
    guess = cast(cast(scaled, counting(count)), INT64)
    found = dual(ADD, guess, 2)
    for ends in (entries, crop(entries, [range(1, count + 1)])):
        found = dual(SUBTRACT, found, cast(dual(LESS, values, Gather(ends, 0, [guess])), INT64))
    return found


def _by_levels(entries: Op) -> Op:
    """A table as a heap, in which the entries that one step may meet share cache lines."""
    size = 2 ** entries.size.bit_length()
    ranks = dual(ADD, Linear(size - 1), 1)
    lowest = dual(table.BITWISE_AND, ranks, Unary(table.NEGATIVE, INT64, ranks))
    places = dual(table.FLOOR_DIVIDE, dual(ADD, ranks, size), dual(ADD, lowest, lowest))
    padded = Gather(entries, 0, [dual(MINIMUM, Linear(size - 1), entries.size - 1)])
    return Placement(Blank((size,), entries.dtype, ()), places, padded)


def ranking(node: Routine) -> Op:
    """A sort of short lanes, in which each element counts those that go before it."""
    (lanes,), length = node.inputs, node.shape[-1]
    count, positions = node.size // length, Linear(length)
    own, others = reshape(lanes, (count, length, 1)), reshape(lanes, (count, 1, length))
    earlier = dual(LESS, positions, reshape(positions, (length, 1)))
    before = either(earlier, _follows(own, others), _precedes(others, own))
    starts = dual(MULTIPLY, reshape(Linear(count), (count, 1)), length)
    places = dual(ADD, starts, cast(Reduce(ADD, cast(before, INT32), [2]), INT64))
    moved = reshape(lanes, places.shape) if node.name == "sort" else positions
    return Placement(Blank(node.shape, node.dtype, ()), places, moved)


def _follows(left: Op, right: Op) -> Op:
    return Unary(table.LOGICAL_NOT, BOOL, _precedes(left, right))


def _precedes(left: Op, right: Op) -> Op:
    """NumPy's order for sorting: NaN is last, and complex numbers go by their NaNs, then parts."""
    if left.dtype.kind == "c":
        orders = [
            (_precedes(a, b), _follows(b, a))
            for a, b in zip(*map(_keys, (left, right)), strict=True)
        ]
        found = orders.pop()[0]
        for before, not_after in reversed(orders):
            found = dual(LOGICAL_OR, before, dual(LOGICAL_AND, not_after, found))
        return found
    less = dual(LESS, left, right)
    return (
        dual(LOGICAL_OR, less, dual(LESS, is_nan(left), is_nan(right)))
        if kind(left.dtype) == "f"
        else less
    )


def _keys(node: Op) -> list[Op]:
    dtype = node.dtype.type().real.dtype
    parts: list[Op] = [Unary(row, dtype, node) for row in (table.REAL, table.IMAG)]
    return [*map(is_nan, parts), *parts]


class _Blocks(Movement):
    """One axis as two: blocks, and their elements. The last block overlaps the one before it."""

    axis: int

    def __init__(self, source: Op, axis: int, length: int) -> None:
        before, extent, after = source.shape[:axis], source.shape[axis], source.shape[axis + 1 :]
        super().__init__((*before, -(-extent // length), length, *after), source.dtype, (source,))
        self.axis = axis

    def source_coordinates(self, at: Coordinates) -> Coordinates:
        axis, length = self.axis, self.shape[self.axis + 1]
        start = Index.of(at[axis] * length).clamped(0, self.inputs[0].shape[axis] - length)
        return (*at[:axis], start + at[axis + 1], *at[axis + 2 :])


def first_extreme(node: ArgReduce) -> Op:
    """One pass finds each block's extreme, and only the best block is read again."""
    (source,), (axis,), (extent,) = node.inputs, node.axes, node.terms
    first = functools.partial(_first_of_lane, node.fold, axis=axis)
    if extent <= _LONGEST_ROW:
        return cast(first(source, keepdims=node.keepdims), INT64)
    length = max(1 << extent.bit_length() // 2, _LEAST_BLOCK)
    extremes = Reduce(node.fold, _Blocks(source, axis, length), [axis + 1])
    best = cast(first(extremes, keepdims=True), INT64)
    start = dual(MINIMUM, dual(MULTIPLY, best, length), extent - length)
    ones = (1,) * source.ndim
    lanes = enumerate(replaced(source.shape, axis, length))
    at: list[Op] = [reshape(Linear(n), replaced(ones, k, n)) for k, n in lanes]
    at[axis] = dual(ADD, start, at[axis])
    within = cast(first(Gather(source, 0, at), keepdims=True), INT64)
    return reshape(dual(ADD, start, within), node.shape)


def _first_of_lane(fold: table.Elementwise, source: Op, axis: int, keepdims: bool) -> Op:
    """The least position that holds the extreme value, or a NaN."""
    extent = source.shape[axis]
    hit = dual(EQUAL, source, Reduce(fold, source, [axis], keepdims=True))
    if kind(source.dtype) in "fc":
        hit = dual(LOGICAL_OR, hit, is_nan(source))
    positions = reshape(ramp(extent), (extent, *[1] * (source.ndim - axis - 1)))
    found = either(hit, positions, number(extent - 1, positions.dtype))
    return Reduce(MINIMUM, found, [axis], keepdims)


class Compaction(Placement):
    """The offsets of a mask's true elements, each of which is there once."""


def compaction(node: Nonzero) -> Op:
    """Each true element writes its offset at the number of those before it.

    A mask that is computed again may round otherwise than when it was counted. If it has too few
    true elements, its last ones count as true, so that every offset is written.
    """
    (mask,), offsets = node.inputs, ramp(node.inputs[0].size)
    flat = reshape(mask, (mask.size,))
    places = dual(SUBTRACT, Running(ADD, cast(flat, offsets.dtype), 0), 1)
    least = dual(SUBTRACT, offsets, mask.size - node.size)
    kept = dual(LOGICAL_OR, flat, dual(LESS, places, least))
    kept = dual(LOGICAL_AND, kept, dual(LESS, places, node.size))
    places = dual(table.MAXIMUM, places, least)
    return Compaction(Blank(node.shape, INT64, ()), places, Linear(mask.size), where=kept)

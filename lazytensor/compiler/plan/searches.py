"""Restates the nodes that find positions: indices, searches, extremes and compaction."""

from __future__ import annotations

import functools
import math

from ...ops import table
from ...ops.coordinates import Coordinates, replaced
from ...ops.indexed import Gather, Nonzero, Position, Search
from ...ops.leaves import Linear, Parameter
from ...ops.movement import Movement, broadcast_to, crop, reshape
from ...ops.node import Op
from ...ops.pointwise import Check, Unary, cast
from ...ops.reduction import ArgReduce, Reduce
from ...ops.table import ADD, EQUAL, LESS, LOGICAL_AND, LOGICAL_OR, MINIMUM, MULTIPLY, SUBTRACT
from ...regions.index import Index
from ...runtime.types import BOOL, INT64, UINT64, kind
from .primitives import (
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
    """A binary search with no branch: every value takes the same steps, and each is a gather."""
    tables, values = node.inputs
    *batch, length = tables.shape
    if not length:
        return filled(node.shape, 0, INT64)
    flat, found = reshape(tables, (tables.size,)), number(0, counting(tables.size))
    if batch:
        rows = cast(Linear(math.prod(batch)), found.dtype)
        found = reshape(dual(MULTIPLY, rows, length), tuple(batch))
    start, remaining = found, length + 1
    while remaining > 1:
        half = remaining // 2
        entry = Gather(crop(flat, [range(half - 1, flat.size)]), 0, [cast(found, INT64)])
        passed = _precedes(entry, values) if node.side == "left" else _follows(values, entry)
        found = either(passed, dual(ADD, found, half), found)
        remaining -= half
    return broadcast_to(cast(dual(SUBTRACT, found, start) if batch else found, INT64), node.shape)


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


def compaction(node: Nonzero) -> Op:
    """Each true element writes its offset at the number of those before it."""
    (mask,) = node.inputs
    flat = reshape(mask, (mask.size,))
    counts = Running(ADD, cast(flat, counting(mask.size)), 0)
    kept = dual(LOGICAL_AND, flat, dual(table.LESS_EQUAL, counts, node.size))
    # A mask that is computed again may round otherwise than when it was counted.
    stored = type(mask) is Parameter
    base = Blank(node.shape, INT64, ()) if stored else filled(node.shape, 0, INT64)
    return Placement(base, dual(SUBTRACT, counts, 1), Linear(mask.size), where=kept)

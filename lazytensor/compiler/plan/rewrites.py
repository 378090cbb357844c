"""Restates, in nodes that kernels can compute, the ones that a target has no library for."""

from __future__ import annotations

import numpy as np

from ...ops import table
from ...ops.coordinates import Window, grid, whole
from ...ops.indexed import Gather, Scatter
from ...ops.leaves import Constant, Linear
from ...ops.library import MatMul
from ...ops.movement import AxisMap, AxisView, Mapped, broadcast_to, crop, reshape, transpose
from ...ops.node import Op
from ...ops.origin import here
from ...ops.patchwork import Concat, Pad, Update
from ...ops.pointwise import Cond, Dual, Pointwise, cast
from ...ops.reduction import ArgReduce, Fold, Reduce, Scan
from ...runtime.types import BOOL, INT64, DType, Shape, is_half, kind
from .folds import identity
from .target import Target

# A concatenation of more arrays than this is written a piece at a time, not selected from.
MOST_PIECES = 8
# The elements in each run that a scan takes directly.
_SCAN_RADIX = 8
INT32: DType = np.dtype(np.int32)


class Blank(Op):
    """Memory in which every element that is read will have been written first."""


class Inside(Op):
    """Whether each element lies in a window."""

    window: Window
    cost = 1

    def __init__(self, shape: Shape, window: Window) -> None:
        super().__init__(shape, BOOL, ())
        self.window = window


class Placement(Op):
    """A scatter in which the order of the writes doesn't matter, so that a kernel can make them.

    `atomic` is `None` where repeated offsets bring equal values; else it names the atomic
    operation, on 32-bit integers, that combines them.
    """

    atomic: str | None
    name = "write"
    fusible = False

    def __init__(self, base: Op, offsets: Op, values: Op, atomic: str | None = None) -> None:
        super().__init__(base.shape, base.dtype, (base, values, offsets))
        self.atomic = atomic


def is_fusible(node: Op) -> bool:
    """Whether a kernel can compute a node."""
    if not node.fusible or (node.row and node.row.expression(node.inputs[0].dtype) is None):
        return False
    return not isinstance(node, Fold) or identity(node.fold, node.inputs[0].dtype) is not None


def restated(target: Target, node: Op, inputs: tuple[Op, ...]) -> Op | None:
    """The rule that makes a graph suit a target."""
    if not (target.compiled and node.size):
        return None
    node = node.rebuild(inputs)
    if isinstance(node, Concat) and len(inputs) > MOST_PIECES:
        result: Op = Blank(node.shape, node.dtype, ())
        for piece, window in [*node.patches(grid(whole(node.shape)))][::-1]:
            result = Update(result, window, piece)
        return result
    if isinstance(node, Update):
        return _masked(node) or node
    if isinstance(node, ArgReduce):
        return _first_extreme(node)
    if isinstance(node, MatMul):
        product = MatMul.unrounded(*inputs)
        product.fusible = not target.has_library(product)
        return cast(product, node.dtype)
    if isinstance(node, Scan | Scatter) and not target.has_library(node):
        return _scan(node) if isinstance(node, Scan) else _scatter(node)
    return node


def _number(value: complex | None, dtype: DType) -> Op:
    return Constant(np.array(value, dtype), here())


def _with_axis(node: Op, axis: int) -> Op:
    """The node with a new axis of length 1."""
    key: list[range | None] = [range(extent) for extent in node.shape]
    key.insert(axis % (node.ndim + 1), None)
    return AxisView(node, AxisMap.slicing(key))


def _masked(node: Update) -> Op | None:
    """`x[window] += y` on most of a new array, as an op on all of it, so that a chain fuses."""
    (base, value), window = node.inputs, node.window
    fresh = isinstance(base, Pointwise) and base.fusible and 2 * node.work >= node.size
    if not (fresh and type(value) is Dual and value.fusible and all(s.step == 1 for s in window)):
        return None
    old, other = value.inputs
    same = isinstance(old, Mapped) and old.axes == AxisMap.slicing(window)
    if not (same and old.inputs[0] is base and old.shape == value.shape):
        return None
    widths = [(span.start, n - span.stop) for span, n in zip(window, node.shape, strict=True)]
    padded = Pad(broadcast_to(other, old.shape), widths, _number(1, other.dtype))
    return Cond(Inside(node.shape, window), Dual(value.row, value.dtype, base, padded), base)


def _first_extreme(node: ArgReduce) -> Op:
    """The least position that holds the extreme value, or a NaN."""
    (source,), (axis,), (extent,) = node.inputs, node.axes, node.terms
    hit: Op = Dual(table.EQUAL, BOOL, source, Reduce(node.fold, source, [axis], keepdims=True))
    if kind(source.dtype) in "fc":
        hit = Dual(table.LOGICAL_OR, BOOL, hit, Dual(table.NOT_EQUAL, BOOL, source, source))
    dtype = INT32 if extent < 2**31 else INT64
    positions = reshape(cast(Linear(extent), dtype), (extent, *[1] * (source.ndim - axis - 1)))
    found = Cond(hit, positions, _number(extent, dtype))
    return cast(Reduce(table.MINIMUM, found, [axis], node.keepdims), INT64)


def _scan(node: Scan) -> Op:
    if is_half(node.dtype) or identity(node.fold, node.dtype) is None:
        return node
    order = [axis for axis in range(node.ndim) if axis != node.axis] + [node.axis]
    scanned = _scan_last_axis(node.fold, transpose(node.inputs[0], order))
    return transpose(scanned, [order.index(axis) for axis in range(node.ndim)])


def _scan_last_axis(row: table.Elementwise, source: Op) -> Op:
    """Scan short runs directly, and start each from the scan of the totals of those before it."""
    *lanes, extent = source.shape
    number = identity(row, source.dtype)
    infinite = kind(source.dtype) == "c" and number in (np.inf, -np.inf)
    neutral = _number(complex(number, number) if number and infinite else number, source.dtype)
    if extent <= _SCAN_RADIX:
        earlier = Dual(table.LESS_EQUAL, BOOL, Linear(extent), _with_axis(Linear(extent), 1))
        return Reduce(row, Cond(earlier, _with_axis(source, -2), neutral), [source.ndim])
    count, unpadded, every = -(-extent // _SCAN_RADIX), [(0, 0)] * len(lanes), [*map(range, lanes)]
    padded = Pad(source, [*unpadded, (0, count * _SCAN_RADIX - extent)], neutral)
    runs = reshape(padded, (*lanes, count, _SCAN_RADIX))
    totals = _scan_last_axis(row, Reduce(row, runs, [source.ndim]))
    starts = crop(Pad(totals, [*unpadded, (1, 0)], neutral), [*every, range(count)])
    scanned = Dual(row, source.dtype, _with_axis(starts, -1), _scan_last_axis(row, runs))
    return crop(reshape(scanned, padded.shape), [*every, range(extent)])


def _scatter(node: Scatter) -> Op:
    """Find the last write to each place, and have every write there bring that one's value."""
    base, offsets, values = node.inputs
    if node.ufunc is not None or not 0 < offsets.size < 2**31:
        return node
    turns = cast(Linear(offsets.size), INT32)
    cleared = Placement(Blank((base.size,), INT32, ()), offsets, _number(0, INT32))
    last = Gather(Placement(cleared, offsets, turns, "max"), 0, [offsets])
    return Placement(base, offsets, Gather(values, 0, [cast(last, INT64)]))

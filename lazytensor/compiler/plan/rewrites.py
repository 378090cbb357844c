"""Restates, in nodes that kernels can compute, the ones that a target has no library for."""

from __future__ import annotations

from ...ops import table
from ...ops.coordinates import grid, whole
from ...ops.correlation import Correlation
from ...ops.indexed import Gather, Nonzero, Position, Repeats, Scatter, Search
from ...ops.interpolation import Interpolation
from ...ops.leaves import Parameter
from ...ops.library import MatMul, Routine
from ...ops.movement import AxisMap, Mapped, Reshape, broadcast_to, crop
from ...ops.node import LARGE_SIZE, MINOR, Op
from ...ops.patchwork import Concat, Pad, Update
from ...ops.pointwise import Cond, Dual, Pointwise, cast
from ...ops.reduction import SEARCHED_PIECE, ArgReduce, Scan
from ...runtime.settings import settings
from ...runtime.types import INT64
from .folds import identity
from .primitives import Blank, Inside, Placement, Running, counting, dual, filled, number
from .products import multiplied
from .routines import on_gpu
from .scatters import placed
from .searches import bisection, checked, compaction, first_extreme, interpolation
from .target import Target
from .windows import windowed

# A concatenation of more arrays than this is written a piece at a time, not selected from.
MOST_PIECES = 8


def restated(target: Target, node: Op, inputs: tuple[Op, ...]) -> Op | None:
    """The rule that makes a graph suit a target."""
    if type(node) is ArgReduce and not target.group_size and _is_stored_lane(node, *inputs):
        return node.rebuild(inputs, fusible=False)
    if type(node) is Gather and not target.compiled and _is_taken_whole(node, inputs[0]):
        return node.rebuild(inputs, fusible=False)
    if not (target.compiled and node.size):
        return None
    node = node.rebuild(inputs)
    if isinstance(node, Mapped) and node.axes == AxisMap.slicing(whole(inputs[0].shape)):
        return inputs[0]
    if isinstance(node, Concat) and len(inputs) > MOST_PIECES:
        result: Op = Blank(node.shape, node.dtype, ())
        for piece, window in [*node.patches(grid(whole(node.shape)))][::-1]:
            result = Update(result, window, piece)
        return result
    if isinstance(node, Update):
        return _masked(node) or node
    if isinstance(node, ArgReduce):
        return first_extreme(node)
    if isinstance(node, Correlation):
        return windowed(node, target)
    if isinstance(node, MatMul):
        return multiplied(node, target)
    if isinstance(node, Scan):
        return _running(node, target)
    if isinstance(node, Scatter):
        return placed(node, target)
    if isinstance(node, Position):
        return checked(node)
    if isinstance(node, Search):
        return interpolation(node) if node.even and target.has_float64 else bisection(node)
    if isinstance(node, Interpolation) and (target.group_size or not node.smooth):
        return node.composed(bisection)
    if type(node) is Repeats:
        return _repetition(node, target)
    if isinstance(node, Routine) and target.group_size:
        return on_gpu(node)
    if isinstance(node, Nonzero) and not target.has_library(node):
        return compaction(node)
    return node


def _is_stored_lane(node: ArgReduce, source: Op) -> bool:
    """Whether it searches all of a long input, which NumPy's own loop reads the quickest."""
    source = source.inputs[0] if type(source) is Reshape else source
    return type(source) is Parameter and node.size == 1 and source.size >= SEARCHED_PIECE


def _is_taken_whole(node: Gather, source: Op) -> bool:
    """Whether there is room for NumPy's own loop. A block would sort its positions first."""
    below = source.inputs[0] if type(source) is Reshape else source
    stored = node.nbytes + (0 if type(below) is Parameter else source.nbytes)
    return node.size >= LARGE_SIZE and MINOR * stored <= settings.memory_limit


def _repetition(node: Repeats, target: Target) -> Op:
    """Each position but the first marks where it starts, and a scan counts the marks."""
    (counts,), dtype = node.inputs, counting(node.inputs[0].size)
    if counts.size == 1:
        return filled(node.shape, 0, INT64)
    ends = _running(Scan(table.ADD, crop(counts, [range(counts.size - 1)]), 0), target)
    ends = dual(table.MINIMUM, dual(table.MAXIMUM, ends, 0), node.size)
    none, one = filled((node.size + 1,), 0, dtype), number(1, dtype)
    marks = Placement(none, ends, one, table.ADD, ordered=not target.group_size)
    return cast(_running(Scan(table.ADD, crop(marks, [range(node.size)]), 0), target), INT64)


def _running(node: Scan, target: Target) -> Op:
    (source,) = node.inputs
    if source.shape[node.axis] == 1:
        return Reshape(source, source.shape)
    # No complex number leaves an infinite one unchanged in a product.
    spoilt = node.dtype.kind == "c" and node.fold is table.MULTIPLY and target.has_library(node)
    if spoilt or identity(node.fold, node.dtype) is None:
        return node
    return Running(node.fold, source, node.axis)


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
    padded = Pad(broadcast_to(other, old.shape), widths, number(1, other.dtype))
    return Cond(Inside(node.shape, window), Dual(value.row, value.dtype, base, padded), base)

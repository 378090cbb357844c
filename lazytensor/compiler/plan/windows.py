"""A correlation as a sum over each window of its signal."""

from __future__ import annotations

import itertools

from ...ops import table
from ...ops.coordinates import whole
from ...ops.correlation import Correlation
from ...ops.movement import Windows, broadcast_to, crop, reshape
from ...ops.node import MINOR, Op
from ...ops.patchwork import Pad, Update
from ...ops.pointwise import Dual
from ...ops.reduction import Reduce
from ...runtime.types import BOOL
from .primitives import Blank, number
from .target import Target

# A kernel unrolls a window this long, and then tests its terms only near the signal's ends.
_MOST_UNROLLED = 16


def windowed(node: Correlation, target: Target) -> Op:
    """Testing whether each term is in range is slow, so a long filter has its ends made apart."""
    (signal, taps), before, length = node.inputs, node.before, node.shape[-1]
    extent, width = signal.shape[-1], taps.shape[-1]
    inside = range(before, min(before + extent - width + 1, length))
    if width <= _MOST_UNROLLED or len(inside) == length:
        return _sums(signal, taps, before, length)
    if MINOR * (length - len(inside)) > length:
        return node if target.has_library(node) else _sums(signal, taps, before, length)
    result: Op = Blank(node.shape, node.dtype, ())
    for start, stop in itertools.pairwise(sorted({0, inside.start, inside.stop, length})):
        span = range(extent)[max(start - before, 0) : stop - before + width - 1]
        part = crop(signal, (*whole(signal.shape[:-1]), span))
        sums = _sums(part, taps, max(before - start, 0), stop - start)
        result = Update(result, (*whole(node.shape[:-1]), range(start, stop)), sums)
    return result


def _sums(signal: Op, taps: Op, before: int, length: int) -> Op:
    extent, width, dtype = signal.shape[-1], taps.shape[-1], signal.dtype
    ends = before, max(length + width - 1 - before - extent, 0)

    def windows(source: Op) -> Op:
        if any(ends):
            source = Pad(source, [*[(0, 0)] * (source.ndim - 1), ends], number(0, dtype))
        found = Windows(source, width, source.ndim - 1)
        return crop(found, (*whole(found.shape[:-2]), range(length), range(width)))

    weights = reshape(taps, (*taps.shape[:-1], 1, width))
    if any(ends) and dtype.kind in "fc":
        # Beyond the signal's ends there is no term, even for a tap that is not finite.
        inside = broadcast_to(number(1, dtype), (extent,))
        weights = Dual(table.SCALE, dtype, windows(inside), weights)
    terms = Dual(table.MULTIPLY, dtype, windows(signal), weights)
    return Reduce(table.LOGICAL_OR if dtype == BOOL else table.ADD, terms, [terms.ndim - 1])

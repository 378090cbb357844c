"""Finding values in sorted tables."""

from __future__ import annotations

from typing import Literal

import numpy as np

from ...ops.indexed import Gather, Search
from ...ops.movement import crop
from ...ops.node import Op, graph_lock
from ...ops.origin import here
from ...ops.pointwise import Cond, Dual, Unary, cast
from ...ops.table import (
    ADD,
    BITWISE_OR,
    DIVIDE,
    EQUAL,
    IMAG,
    ISNAN,
    LESS,
    LOGICAL_AND,
    LOGICAL_OR,
    MULTIPLY,
    REAL,
    SUBTRACT,
    WITH_IMAG,
)
from ...runtime.types import BOOL, FLOAT64, DType
from ...tensor.operands import node_of
from ...tensor.positions import at_hand, recalled, summary
from ...tensor.promotion import binary, common_dtype
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike
from ..arrays.creation import asarray
from ..elementwise.composed import where
from ..shapes.joining import concatenate
from .ordering import argsort, comparable

__all__ = ["digitize", "interp", "searchsorted"]


def picked(vector: ArrayLike, positions: Tensor) -> Tensor:
    """A vector's elements, at int64 positions that are sure to be in range."""
    return result(Gather(node_of(vector), 0, [positions._node]))


def searchsorted(
    a: ArrayLike, v: ArrayLike, side: Literal["left", "right"] = "left", sorter: ArrayLike = None
) -> Tensor:
    """Where each of `v` goes in the sorted vector `a`: to the left of its equals, or the right."""
    ordered, values = asarray(a), asarray(v)
    if ordered.ndim != 1:
        raise ValueError(f"searchsorted: needs a vector to search, not shape {ordered.shape}")
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side is 'left' or 'right', not {side!r}")
    if sorter is not None:
        sorter = asarray(sorter)
        if sorter.dtype.kind not in "iu":
            raise TypeError(f"searchsorted: sorter must hold integers, not {sorter.dtype}")
        if sorter.shape != ordered.shape:
            raise ValueError(f"searchsorted: sorter has shape {sorter.shape}, not {ordered.shape}")
        ordered = ordered[sorter]
    dtype = comparable(common_dtype(ordered._node, values._node))
    return result(Search(cast(ordered._node, dtype), cast(values._node, dtype), side))


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tensor:
    """The bin of each element, among edges that rise or fall. It evaluates which they do."""
    values, edges = asarray(x), asarray(bins)
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise TypeError("digitize: complex numbers have no order")
    if edges.ndim != 1:
        raise ValueError(f"digitize: bins must be a vector, not of shape {edges.shape}")
    side: Literal["left", "right"] = "left" if right else "right"
    rises, falls = recalled(edges._node, slopes)
    if rises and falls:
        raise ValueError("digitize: bins must be monotonically increasing or decreasing")
    if falls:
        return edges.size - searchsorted(edges[::-1], values, side)
    return searchsorted(edges, values, side)


def slopes(edges: Op) -> tuple[bool, bool]:
    """Whether a vector rises anywhere, and whether it falls anywhere."""
    with graph_lock:
        if found := at_hand(edges):
            after, before = found[0][1:], found[0][:-1]
            return bool((after > before).any()), bool((after < before).any())
    later, earlier = Tensor._of(edges)[1:], Tensor._of(edges)[:-1]
    (both,) = summary(where(later < earlier, 2, later > earlier)._node, BITWISE_OR)
    return bool(both & 1), both > 1


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: float | None = None,
) -> Tensor:
    """The values at `x` of the lines through the points `(xp, fp)`, where `xp` rises.

    Beyond the ends they are `left` and `right`, or else those at the ends. With a `period`, the
    points repeat.
    """
    at, knots = (asarray(each).astype(FLOAT64, casting="safe", copy=False) for each in (x, xp))
    heights = asarray(fp)
    heights = heights.astype(np.result_type(heights.dtype, FLOAT64), copy=False)
    if knots.ndim != 1 or knots.shape != heights.shape:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, not of shapes {knots.shape} and "
            f"{heights.shape}"
        )
    if period is not None:
        if period == 0:
            raise ValueError("interp: period must not be 0")
        period, left, right = abs(period), None, None
        at, knots = at % period, knots % period
        order = argsort(knots)
        knots, heights = picked(knots, order), picked(heights, order)
        knots = concatenate([knots[-1:] - period, knots, knots[:1] + period])
        heights = concatenate([heights[-1:], heights, heights[:1]])
    if not knots.size:
        raise ValueError("interp: there are no points to interpolate between")
    ends = [None if end is None else _end(end, heights.dtype) for end in (left, right)]
    # NumPy says nothing of the NaNs that it meets on the way.
    here().warns = 0
    with np.errstate(all="ignore"):
        return result(_interpolated(at._node, knots._node, heights._node, *ends))


def _end(given: ArrayLike, dtype: DType) -> Op:
    end = asarray(given).astype(dtype, casting="same_kind")
    if end.shape:
        raise TypeError(f"interp: left and right must be numbers, not of shape {end.shape}")
    return end._node


def _interpolated(at: Op, knots: Op, heights: Op, left: Op | None, right: Op | None) -> Op:
    """Beyond the ends, the nearest segment's own ends are those of all the points."""
    start = Search(crop(knots, [range(knots.size)[1:-1]]), at, "right")
    ends = start, binary(ADD, start, int(knots.size > 1))
    x0, x1, y0, y1 = (Gather(each, 0, [end]) for each in (knots, heights) for end in ends)
    found: Op = y0
    if knots.size > 1 and heights.dtype.kind == "c":
        parts = (
            _on_line(at, x0, x1, Unary(p, FLOAT64, y0), Unary(p, FLOAT64, y1)) for p in (REAL, IMAG)
        )
        found = Dual(WITH_IMAG, heights.dtype, *(cast(part, heights.dtype) for part in parts))
    elif knots.size > 1:
        found = _on_line(at, x0, x1, y0, y1)
    found = Cond(binary(LESS, at, x0), left or y0, Cond(binary(EQUAL, at, x1), y1, found))
    return Cond(binary(LESS, x1, at), right or y1, found)


def _on_line(at: Op, x0: Op, x1: Op, y0: Op, y1: Op) -> Op:
    """Where one end is infinite, the other may still give a number."""
    slope = binary(DIVIDE, binary(SUBTRACT, y1, y0), binary(SUBTRACT, x1, x0))
    onward, back = (
        binary(ADD, binary(MULTIPLY, slope, binary(SUBTRACT, at, x)), y)
        for x, y in ((x0, y0), (x1, y1))
    )
    found = Cond(Unary(ISNAN, BOOL, onward), back, onward)
    level = binary(LOGICAL_AND, binary(EQUAL, y0, y1), binary(LESS, x0, at))
    level = binary(LOGICAL_AND, level, Unary(ISNAN, BOOL, found))
    return Cond(binary(LOGICAL_OR, binary(EQUAL, at, x0), level), y0, found)

"""Finding values in sorted tables."""

from __future__ import annotations

from typing import Literal

import numpy as np

from ...ops.indexed import Gather, Search
from ...ops.node import graph_lock
from ...ops.pointwise import cast
from ...ops.table import BITWISE_OR
from ...runtime.types import FLOAT64
from ...tensor.operands import node_of
from ...tensor.positions import at_hand, summary
from ...tensor.promotion import common_dtype
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike
from ..arrays.creation import asarray
from ..elementwise.composed import where
from ..elementwise.named import isnan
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
    rises, falls = slopes(edges)
    if rises and falls:
        raise ValueError("digitize: bins must be monotonically increasing or decreasing")
    if falls:
        return edges.size - searchsorted(edges[::-1], values, side)
    return searchsorted(edges, values, side)


def slopes(edges: Tensor) -> tuple[bool, bool]:
    """Whether a vector rises anywhere, and whether it falls anywhere."""
    with graph_lock:
        if found := at_hand(edges._node):
            after, before = found[0][1:], found[0][:-1]
            return bool((after > before).any()), bool((after < before).any())
    later, earlier = edges[1:], edges[:-1]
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
    found = _on_lines(at, knots, heights) if knots.size > 1 else heights[0]
    last = heights[-1] if right is None else _end("right", right, heights)
    first = heights[0] if left is None else _end("left", left, heights)
    found = where(at == knots[-1], heights[-1], found)
    return result(where(at > knots[-1], last, where(at < knots[0], first, found))._node)


def _end(name: str, given: ArrayLike, heights: Tensor) -> Tensor:
    end = asarray(given).astype(heights.dtype, casting="same_kind")
    if end.shape:
        raise TypeError(f"interp: {name} must be a number, not of shape {end.shape}")
    return end


def _on_lines(at: Tensor, knots: Tensor, heights: Tensor) -> Tensor:
    """The values on the nearest segments, of which there is one at least."""
    segment = searchsorted(knots[1:-1], at, "right")
    start, stop = picked(knots[:-1], segment), picked(knots[1:], segment)

    def part(values: Tensor) -> Tensor:
        low, high = picked(values[:-1], segment), picked(values[1:], segment)
        slope = (high - low) / (stop - start)
        # Where one end is infinite, the other may still give a number.
        found = slope * (at - start) + low
        found = where(isnan(found), slope * (at - stop) + high, found)
        return where((at == start) | (isnan(found) & (low == high) & ~isnan(at)), low, found)

    if heights.dtype.kind != "c":
        return part(heights)
    found = asarray(part(heights.real).astype(heights.dtype))
    found.imag = part(heights.imag)
    return found

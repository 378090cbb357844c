"""Finding values in sorted tables."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from ...ops.graph import pending
from ...ops.indexed import Gather, Search
from ...ops.interpolation import Interpolation
from ...ops.leaves import External, Parameter
from ...ops.node import LARGE_SIZE, MINOR, Op, graph_lock
from ...ops.origin import ignoring
from ...ops.pointwise import cast
from ...ops.random import Random
from ...ops.table import BITWISE_OR
from ...runtime.types import FLOAT64, DType
from ...tensor.operands import node_of
from ...tensor.positions import at_hand, recalled, summary
from ...tensor.promotion import common_dtype
from ...tensor.tensor import Tensor, result
from ...tensor.tracing import under_way
from ..arguments import ArrayLike
from ..arrays.creation import asarray
from ..elementwise.composed import where
from ..shapes.joining import concatenate
from .ordering import argsort, comparable

__all__ = ["digitize", "interp", "searchsorted"]

# So many neighbours show whether an array keeps changing direction.
_STRETCH = 64
_UNSEEN = External, Parameter, Random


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
    rises, falls, starts_with_nan = recalled(edges._node, slopes)
    # NumPy takes whatever doesn't begin by rising to be falling.
    falls |= starts_with_nan
    if rises and falls:
        raise ValueError("digitize: bins must be monotonically increasing or decreasing")
    if falls:
        return edges.size - searchsorted(edges[::-1], values, side)
    return searchsorted(edges, values, side)


def slopes(edges: Op) -> tuple[bool, ...]:
    """Whether a vector rises anywhere, whether it falls, and whether its first change is NaN's."""
    with graph_lock:
        if found := at_hand(edges):
            return tuple(bool(steps.any()) for steps in _steps(found[0]))
    rises, falls, is_unordered = _steps(Tensor._of(edges))
    (kinds,) = summary(where(falls, 2, where(is_unordered, 4, rises))._node, BITWISE_OR)
    return tuple(bool(kinds & bit) for bit in (1, 2, 4))


def _steps(edges: Any) -> tuple[Any, Any, Any]:
    later, earlier, first = edges[1:], edges[:-1], edges[:1]
    is_unordered = (first != first) | ((earlier == first) & (later != later))
    return later > earlier, later < earlier, is_unordered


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
    first = _end(heights[0] if left is None else left, heights.dtype)
    last = _end(heights[-1] if right is None else right, heights.dtype)
    # NumPy says nothing of the NaNs that it meets on the way.
    with ignoring(all="ignore"):
        inputs = at._node, knots._node, heights._node, first, last
        node = Interpolation(*inputs, smooth=not under_way and _seems_smooth(at._node))
        return result(node.composed() if under_way else node)


def _end(given: ArrayLike, dtype: DType) -> Op:
    end = asarray(given).astype(dtype, casting="same_kind")
    if end.shape:
        raise TypeError(f"interp: left and right must be numbers, not of shape {end.shape}")
    return end._node


def _seems_smooth(places: Op) -> bool:
    """A guess from short stretches of the large arrays that some places are computed from."""
    if places.size < LARGE_SIZE:
        return False
    with graph_lock:
        for node in pending([places]):
            buffer = node.buffer
            if node.size < LARGE_SIZE or not (buffer or isinstance(node, _UNSEEN)):
                continue
            # No value depends on the guess, so unlike `at_hand` this lets the call be deferred.
            if not (buffer and buffer._failure is None and buffer._resident("host")):
                return False
            stretch = buffer._host().flat[node.size // 2 : node.size // 2 + _STRETCH]
            rises = stretch[1:] > stretch[:-1]
            if MINOR * np.count_nonzero(rises[1:] != rises[:-1]) > _STRETCH:
                return False
    return True

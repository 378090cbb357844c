"""Counting elements into bins."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops.following import refuse_exit
from ...ops.indexed import Scatter, Search
from ...ops.movement import broadcast_to, reshape
from ...ops.node import LARGE_SIZE, Op
from ...ops.origin import enacted
from ...ops.pointwise import Check, cast
from ...ops.table import MAXIMUM, MINIMUM
from ...runtime.types import BOOL, FLOAT64, INT64, Array, kind, unrounded
from ...tensor.intake import adopt, constant
from ...tensor.operands import DTypeError
from ...tensor.positions import clipped, is_away, recalled, summary
from ...tensor.promotion import binary
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike
from ..arrays.creation import asarray
from ..arrays.ranges import linspace
from ..elementwise.composed import where
from ..reductions.scans import diff
from ..sorting.searching import searchsorted, slopes

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def _totals(bins: Op, count: int, weights: Tensor | None) -> Tensor:
    """The weight in each bin, given the bin of each element."""
    added = broadcast_to(constant(1, INT64), bins.shape) if weights is None else weights._node
    return Tensor._of(
        Scatter(broadcast_to(constant(0, added.dtype), (count,)), bins, added, np.add)
    )


def _extremes(x: Tensor) -> Array:
    """The minimum and the maximum, if there is an element."""
    return np.array(summary(x._node, MINIMUM, MAXIMUM) if x.size else [], x.dtype)


def _weights_for(name: str, x: Tensor, weights: ArrayLike) -> Tensor | None:
    if weights is None:
        return None
    given = asarray(weights)
    if given.shape != x.shape:
        raise ValueError(f"{name}: weights have shape {given.shape}, not {x.shape}")
    return given.reshape(-1)


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2 ... occurs, or its total weight. It evaluates the largest."""
    bins = asarray(x)
    if bins.ndim != 1:
        raise ValueError(f"bincount: needs a vector, not shape {bins.shape}")
    if bins.size and bins.dtype.kind not in "biu":
        raise TypeError(f"bincount: needs integers, not {bins.dtype}")
    if operator.index(minlength) < 0:
        raise ValueError(f"bincount: minlength can't be negative, as {minlength} is")
    added = _weights_for("bincount", bins, weights)
    bins = bins.astype(INT64)
    least, most = _extremes(bins).tolist() or (0, -1)
    if least < 0:
        raise ValueError(f"bincount: elements can't be negative, as {least} is")
    # With no elements NumPy gives integers, weights or not.
    added = None if added is None or not bins.size else added.astype(FLOAT64, casting="safe")
    return _totals(clipped(bins._node, most), max(most + 1, operator.index(minlength)), added)


def histogram(
    a: ArrayLike,
    bins: int | str | ArrayLike = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, Tensor]:
    """The count or weight in each bin, and the bins' edges. Only the last bin holds its top edge.

    `bins` is the edges, a number of equal bins, or the name of one of NumPy's rules for that
    number, which evaluates `a`. Equal bins without a `range` evaluate its minimum and maximum,
    unless it is a large array on a device.
    """
    x = asarray(a)
    added = _weights_for("histogram", x, weights)
    x = Tensor._of(
        reshape(cast(x._node, np.dtype("u1") if x.dtype == BOOL else x.dtype), (x.size,))
    )
    if np.ndim(bins):
        edges = _given_edges("histogram", bins)
        slots = _slots(x, edges)._node
    elif range is None and not isinstance(bins, str) and _is_left_to_a_device(x._node):
        edges, slots = _spanned(x, operator.index(bins))
    else:
        known = _equal_edges(x, bins, range, weighted=added is not None)
        edges, slots = asarray(known, device=x.device), _equal_slots(x._node, known)
    # Weights are added one after another, which float32 can't do accurately.
    wide = added
    if added is not None and kind(added.dtype) in "fc":
        wide = added.astype(np.result_type(added.dtype, FLOAT64))
    inside = _totals(slots, edges.size + 1, wide)[1:-1]._node
    totals = Tensor._of(cast(inside, INT64 if added is None else added.dtype))
    if density:
        totals = totals / diff(edges).astype(FLOAT64) / totals.sum()
    return totals, edges


def histogram_bin_edges(
    a: ArrayLike,
    bins: int | str | ArrayLike = 10,
    range: tuple[float, float] | None = None,
    weights: ArrayLike = None,
) -> Tensor:
    """The edges that `histogram` would use."""
    return histogram(a, bins, range, weights=weights)[1]


def histogramdd(
    sample: ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[tuple[float, float] | None] | None = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, list[Tensor]]:
    """The count or weight in each cell of a grid, and the grid's edges along each axis.

    `sample` has a row for each point, or is a sequence of vectors, one for each axis. `bins` is a
    number of equal bins, or for each axis a number or the edges.
    """
    points = asarray(sample)
    if points.ndim > 2:
        raise ValueError(f"histogramdd: the sample must be a matrix, not shape {points.shape}")
    if points.ndim < 2:
        columns = [points.reshape(-1)]
    else:
        columns = [*(points.T if hasattr(sample, "shape") else points)]
    each = bins if isinstance(bins, list | tuple) or np.ndim(bins) else [bins] * len(columns)
    spans = [None] * len(columns) if range is None else range
    if not len(each) == len(spans) == len(columns):
        raise ValueError(
            f"histogramdd: bins and range need an entry for each of {len(columns)} axes"
        )
    grid, cells = [], asarray(0)
    for x, given, span in zip(columns, each, spans, strict=True):
        if np.ndim(given):
            edges = _given_edges("histogramdd", given)
        else:
            ends = _extremes(x) if span is None else np.empty(0, x.dtype)
            known = np.histogramdd(ends, [operator.index(given)], [_numbers(span)])[1][0]
            edges = asarray(known, device=x.device)
        grid.append(edges)
        cells = cells * (len(edges) + 1) + _slots(x, edges)
    shape, added = [len(edges) + 1 for edges in grid], _weights_for("histogramdd", cells, weights)
    added = None if added is None else added.astype(FLOAT64, casting="safe")
    found = _totals(cells._node, math.prod(shape), added).reshape(shape)
    totals = found[(slice(1, -1),) * len(grid)].astype(FLOAT64)
    if not density:
        return totals, grid
    whole = totals.sum()
    for axis, edges in enumerate(grid, 1):
        totals = totals / diff(edges).reshape(-1, *[1] * (len(grid) - axis))
    return totals / whole, grid


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[tuple[float, float] | None] | None = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`histogramdd` of two coordinates. One vector of edges may serve both."""
    if len(x) != len(y):
        raise ValueError(f"histogram2d: x and y differ in length: {len(x)} != {len(y)}")
    shared = (isinstance(bins, list | tuple) or np.ndim(bins)) and len(bins) not in (1, 2)
    totals, grid = histogramdd([x, y], [bins, bins] if shared else bins, range, density, weights)
    return totals, grid[0], grid[1]


def _numbers(span: Any) -> Any:
    if span is None:
        return None
    return [end.numpy()[()] if isinstance(end, Tensor) else end for end in span]


def _given_edges(name: str, bins: ArrayLike) -> Tensor:
    edges = asarray(bins).copy()
    if edges.ndim != 1 or not edges.size:
        raise ValueError(f"{name}: the edges must be a vector of some, not shape {edges.shape}")
    if recalled(edges._node, slopes)[1]:
        raise ValueError(f"{name}: the edges must increase monotonically")
    return edges


def _equal_edges(x: Tensor, bins: Any, span: Any, weighted: bool) -> Array:
    """NumPy's edges, from as little of the data as decides them."""
    if x.dtype.kind == "c":
        raise DTypeError("only NumPy bins complex numbers")
    if not isinstance(bins, str):
        ends = _extremes(x) if span is None else np.empty(0, x.dtype)
        return np.histogram_bin_edges(ends, operator.index(bins), _numbers(span))
    if weighted:
        raise TypeError(f"histogram: the rule {bins!r} can't choose bins for weighted data")
    return np.histogram_bin_edges(x.numpy(), bins, _numbers(span))


def _is_left_to_a_device(x: Op) -> bool:
    return x.size >= LARGE_SIZE and x.dtype.kind in "iuf" and bool(enacted.get() or is_away(x))


def _spanned(x: Tensor, count: int) -> tuple[Tensor, Op]:
    """NumPy's edges from the least element to the greatest, and each one's slot, with no wait."""
    if count < 1:
        raise ValueError(f"histogram: the number of bins must be positive, not {count}")
    refuse_exit(x._node)
    dtype = x.dtype if x.dtype.kind == "f" else FLOAT64
    first, last = x.min().astype(dtype), x.max().astype(dtype)
    is_point = first == last
    ends = where(is_point, first - 0.5, first), where(is_point, last + 0.5, last)
    spaced = linspace(*ends, count + 1)
    valid = broadcast_to((spaced[:-1] < spaced[1:]).all()._node, spaced.shape)
    message = f"histogram: the range of the data is not finite, or too narrow for {count} bins"
    edges = Check(spaced._node, valid, ValueError, message, is_patient=True)
    wide = unrounded(dtype)
    slots = Search(cast(edges, wide), cast(x._node, wide), "right", even=True)
    return Tensor._of(edges), binary(MINIMUM, slots, count)


def _slots(x: Tensor, edges: Tensor) -> Tensor:
    """Each element's bin, counted from 1. A slot at either end takes what lies outside."""
    return where(x == edges[-1], edges.size - 1, searchsorted(edges, x, "right"))


def _equal_slots(x: Op, edges: Array) -> Op:
    """The same among equal bins, of which the last holds its top edge."""
    wide = edges.astype(dtype := unrounded(edges.dtype))
    with np.errstate(over="ignore"):
        bounds = np.append(wide[:-1], np.nextafter(wide[-1], np.inf))
    return Search(adopt(bounds), cast(x, dtype), "right", even=True)

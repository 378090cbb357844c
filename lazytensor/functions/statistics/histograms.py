"""Counting elements into bins."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ...ops.indexed import Gather, Scatter
from ...runtime.types import BOOL, FLOAT64, INT64, Array, kind
from ...tensor.handle import enqueue_all
from ...tensor.operands import node_of
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike
from ..arrays.creation import asarray, ones, zeros
from ..elementwise.composed import clip, where
from ..elementwise.named import minimum
from ..sorting.searching import searchsorted

__all__ = ["bincount", "histogram"]


def _totals(bins: Tensor, count: int, weights: Tensor | None) -> Tensor:
    """The weight in each bin, given the bin of each element."""
    # The kernel that computes the bins may round otherwise than the one that found their range.
    bins = clip(bins, 0, max(count - 1, 0))
    added = ones(bins.size, INT64) if weights is None else weights
    return Tensor._of(Scatter(zeros(count, added.dtype)._node, bins._node, added._node, np.add))


def _extremes(x: Tensor) -> Array:
    """The minimum and the maximum, from one pass."""
    return np.array([found.numpy() for found in enqueue_all([x.min(), x.max()], None)])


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
    least, most = _extremes(bins).tolist() if bins.size else (0, -1)
    if least < 0:
        raise ValueError(f"bincount: elements can't be negative, as {least} is")
    added = None if added is None else added.astype(FLOAT64, casting="safe")
    return _totals(bins, max(most + 1, operator.index(minlength)), added)


def histogram(
    a: ArrayLike,
    bins: int | str | ArrayLike = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, Tensor]:
    """The count or weight in each bin, and the bins' edges. Only the last bin holds its top edge.

    `bins` is the edges, a number of equal bins, or the name of one of NumPy's rules for that
    number, which evaluates `a`. Equal bins without a `range` evaluate its minimum and maximum.
    """
    x = asarray(a)
    added = _weights_for("histogram", x, weights)
    x = x.reshape(-1).astype(np.uint8 if x.dtype == BOOL else x.dtype)
    equal = not np.ndim(bins)
    edges = _edges(x, bins, range, equal, weighted=added is not None)
    count = len(edges) - 1
    found = _equal_bins(x, edges) if equal else minimum(searchsorted(edges, x, "right"), count) - 1
    if range is not None or not equal:
        # One more bin takes whatever lies outside.
        found = where((x >= edges[0]) & (x <= edges[-1]), found, count)
    # Weights are added one after another, which float32 can't do accurately.
    wide = added
    if added is not None and kind(added.dtype) in "fc":
        wide = added.astype(np.result_type(added.dtype, FLOAT64))
    totals = _totals(found, count + 1, wide)[:count]
    totals = totals.astype(INT64 if added is None else added.dtype)
    if density:
        totals = totals / np.diff(edges).astype(FLOAT64) / totals.sum()
    return totals, asarray(edges, device=x.device)


def _edges(x: Tensor, bins: Any, span: Any, equal: bool, weighted: bool) -> Array:
    """NumPy's edges, from as little of the data as decides them."""
    sample = np.empty(0, x.dtype)
    if isinstance(bins, str):
        if weighted:
            raise TypeError(f"histogram: the rule {bins!r} can't choose bins for weighted data")
        sample = x.numpy()
    elif equal and span is None and x.size:
        sample = _extremes(x)
    bins = bins.numpy() if isinstance(bins, Tensor) else bins
    if span is not None:
        span = [end.numpy()[()] if isinstance(end, Tensor) else end for end in span]
    return np.histogram_bin_edges(sample, bins, span)


def _equal_bins(x: Tensor, edges: Array) -> Tensor:
    """The bin of each element by arithmetic, corrected where rounding puts it one off."""
    count, first, last = len(edges) - 1, float(edges[0]), float(edges[-1])
    scaled = (x.astype(FLOAT64) - first) / (last - first) * count
    guess = where(scaled > 0, minimum(scaled, count - 1), 0).astype(INT64)
    low, high = (Tensor._of(Gather(node_of(e), 0, [guess._node])) for e in (edges[:-1], edges[1:]))
    return minimum(guess - (x < low) + (x >= high), count - 1)

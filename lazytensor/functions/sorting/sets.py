"""Arrays as sets of values."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...ops.indexed import Scatter
from ...ops.node import LARGE_SIZE, MINOR
from ...ops.table import MAXIMUM, MINIMUM
from ...runtime.settings import settings
from ...runtime.types import BOOL, INT64, UINT64, kind
from ...tensor.positions import clipped, is_away, summary, true_offsets
from ...tensor.tensor import Tensor, result
from ...tensor.tracing import under_way
from ..arguments import ArrayLike
from ..arrays.creation import asarray, ones, zeros
from ..dispatch.fallback import call_numpy
from ..elementwise.named import isnan, minimum
from ..shapes.joining import concatenate
from .ordering import argsort, sort
from .searching import picked, searchsorted

__all__ = ["isin", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"]

# Up to this many candidates, comparing with each beats a binary search.
_FEW_CANDIDATES = 12
# Counting beats sorting if there are this many integers for each that lies in their range.
_LEAST_REPEATS = 8


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct values, in order. It evaluates `ar`, whose values decide their number.

    With any `return_` option, a tuple that goes on with where each value first occurs, which of
    them each element is, and how often each occurs. NumPy finds distinct slices along an `axis`.
    """
    if axis is not None:
        options = return_index, return_inverse, return_counts, axis
        return call_numpy(np.unique, ar, *options, equal_nan=equal_nan)
    x = asarray(ar)
    flat = x.reshape(-1)
    if not return_index and (tally := _tally(flat)):
        least, bins, counts = tally
        taken = Tensor._of(true_offsets(counts.astype(BOOL)._node, counts._node))
        found = [(taken + least).astype(x.dtype)]
        if return_inverse:
            found.append(picked((counts > 0).cumsum() - 1, bins).reshape(x.shape))
        found += [picked(counts, taken)] if return_counts else []
        return tuple(found) if len(found) > 1 else found[0]
    order = argsort(flat) if return_index or return_inverse else None
    ordered = sort(flat) if order is None else picked(flat, order)
    changes = ordered[1:] != ordered[:-1]
    if equal_nan and kind(x.dtype) in "fc":
        changes &= ~isnan(ordered[:-1])
    starts = concatenate([ones(min(x.size, 1), BOOL), changes])
    kept = [each._node for each in (ordered, order) if each is not None]
    firsts = Tensor._of(true_offsets(starts._node, *kept))
    found = [picked(ordered, firsts)]
    if return_index and order is not None:
        found.append(picked(order, firsts))
    if return_inverse and order is not None:
        ranks = Scatter(zeros(x.size, INT64)._node, order._node, (starts.cumsum() - 1)._node)
        found.append(Tensor._of(ranks).reshape(x.shape))
    if return_counts:
        edges = concatenate([firsts, asarray([x.size])])
        found.append(edges[1:] - edges[:-1])
    return tuple(found) if len(found) > 1 else found[0]


def _tally(flat: Tensor) -> tuple[int, Tensor, Tensor] | None:
    """For many integers in a short range: the least, how far above it each is, and the counts."""
    if flat.dtype.kind not in "iu" or flat.size < LARGE_SIZE:
        return None
    least, most = summary(flat._node, MINIMUM, MAXIMUM)
    if most - least > flat.size // _LEAST_REPEATS or most >= 2**63:
        return None
    bins = clipped((flat.astype(INT64) - least)._node, most - least)
    none, each = zeros(most - least + 1, INT64)._node, ones(flat.size, INT64)._node
    return least, Tensor._of(bins), Tensor._of(Scatter(none, bins, each, np.add))


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """The distinct values, their first positions, the inverse and counts. NaNs are distinct."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The distinct values, and how often each occurs. NaNs are distinct."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The distinct values, and which of them each element is. NaNs are distinct."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: ArrayLike, /) -> Tensor:
    """The distinct values, in order. NaNs are distinct."""
    values: Tensor = unique(x, equal_nan=False)
    return values


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Tensor:
    """Whether each of `element` equals any of `test_elements`; with `invert`, none of them.

    It may evaluate the least and the greatest of integer `test_elements`.
    """
    x, candidates = asarray(element), asarray(test_elements).reshape(-1)
    # NumPy may compare the very bytes of bools.
    candidates = candidates.astype(np.uint8) if candidates.dtype == BOOL else candidates
    if candidates.size <= _FEW_CANDIDATES:
        found = result(zeros(x.shape, BOOL, device=x.device)._node)
        for k in range(candidates.size):
            found = found | (x == candidates[k])
    elif ends := _narrow_range(x, candidates):
        found = _looked_up(x, candidates, *ends)
    else:
        ordered = sort(candidates)
        # int64 and uint64 would meet in float64. A key that wraps fails the exact test below.
        whole = x.dtype.kind in "iu" and ordered.dtype.kind in "iu"
        places = searchsorted(ordered[:-1], x.astype(ordered.dtype) if whole else x)
        found = picked(ordered, places) == x
    return Tensor._of((~found if invert else found)._node)


def _narrow_range(x: Tensor, candidates: Tensor) -> tuple[int, int] | None:
    """The least and greatest of some integers, if a table of all between those repays."""
    are_whole = x.dtype.kind in "iu" and candidates.dtype.kind in "iu"
    if not are_whole or x.size < LARGE_SIZE or under_way or is_away(candidates._node):
        return None
    low, high = summary(candidates._node, MINIMUM, MAXIMUM)
    # In 64 bits, a negative number and a huge unsigned one would pass for each other.
    is_clear = high < 2**63 and (low >= 0 or x.dtype != UINT64)
    is_narrow = high - low < min(MINOR * x.size, settings.memory_limit // MINOR)
    return (low, high) if is_clear and is_narrow else None


def _looked_up(x: Tensor, candidates: Tensor, low: int, high: int) -> Tensor:
    """The table's last entry stands for all that lies outside."""
    span = high - low + 1
    own, sought = (each.astype(INT64, copy=False) - low for each in (candidates, x))
    marks = ones(own.size, BOOL)._node
    table = Scatter(zeros(span + 1, BOOL)._node, clipped(own._node, span - 1), marks)
    return picked(Tensor._of(table), minimum(sought.view(UINT64), span).view(INT64))

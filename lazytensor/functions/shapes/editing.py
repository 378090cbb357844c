"""Functions that put elements into an array, or leave some out."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops.coordinates import replaced
from ...ops.indexed import Gather
from ...runtime.types import BOOL, INT64
from ...tensor import promotion
from ...tensor.layout import ordered
from ...tensor.operands import operand
from ...tensor.positions import clipped
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, axis_of, deliver
from ..arrays.creation import array, asarray, ones, zeros
from ..arrays.ranges import arange
from ..dispatch.fallback import call_numpy
from ..elementwise.composed import clip, where
from ..guards import checked
from ..sorting.ordering import argsort, flatnonzero
from .joining import concatenate, stack
from .taking import take_along_axis
from .views import broadcast_shapes, broadcast_to, moveaxis, sliced

__all__ = ["choose", "delete", "fill_diagonal", "insert"]

# Among more choices than this, looking one up is quicker than testing for each.
_MOST_TESTED = 8


def choose(
    a: ArrayLike, choices: Sequence[ArrayLike], out: Any = None, mode: str = "raise"
) -> Tensor:
    """At each position, the element of the choice that `a` names there.

    A name out of range raises an error, or with `mode` is wrapped or clipped.
    """
    index, options = asarray(a), [operand(each) for each in choices]
    promotion.check_cast("choose", index.dtype, INT64, "safe")
    if not options:
        raise ValueError("choose: needs at least one choice")
    index, count = index.astype(INT64), len(options)
    if mode == "raise":
        valid = (index >= 0) & (index < count)
        index = checked(index, valid, ValueError, f"choose: an entry is not in range({count})")
    elif mode in ("wrap", "clip"):
        index = index % count if mode == "wrap" else clip(index, 0, count - 1)
    else:
        raise ValueError(f"choose: mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    dtype = promotion.common_dtype(*options)
    arrays = [Tensor._of(promotion.convert(each, dtype)) for each in options]
    shape = broadcast_shapes(index.shape, *(each.shape for each in arrays))
    if count > _MOST_TESTED:
        stacked = stack([broadcast_to(each, shape) for each in arrays])
        chosen = take_along_axis(stacked, broadcast_to(index, (1, *shape)), 0)[0]
    else:
        chosen = arrays[-1]
        # A lone choice is tested too, so that the result depends on the check.
        for k in range(max(count - 1, 1)):
            chosen = where(index == k, arrays[k], chosen)
    return deliver("choose", chosen._node, out, "unsafe")


def _along(name: str, x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (x.reshape(-1), 0) if axis is None else (x, axis_of(name, axis, x.shape))


def _position(name: str, index: Any, extent: int, last: int) -> int:
    position = operator.index(index)
    if not -extent <= position <= last:
        raise IndexError(f"{name}: index {position} is out of bounds for an axis of size {extent}")
    return position + extent * (position < 0)


def _indices(obj: ArrayLike) -> Tensor:
    indices = asarray(obj)
    return indices if indices.size or hasattr(obj, "dtype") else indices.astype(INT64)


def delete(arr: ArrayLike, obj: ArrayLike | slice, axis: int | None = None) -> Tensor:
    """A copy without some positions on an axis. An array of them is evaluated."""
    whole = asarray(arr)
    x, axis = _along("delete", whole, axis)
    extent, gone = x.shape[axis], None
    if isinstance(obj, slice):
        gone = range(extent)[obj]
    elif (obj := _indices(obj)).size == 1 and obj.dtype.kind in "iu":
        start = _position("delete", obj.item(), extent, extent - 1)
        gone = range(start, start + 1)
    if gone is not None and gone.step == 1:
        ends = sliced(x, axis, None, gone.start), sliced(x, axis, gone.start + len(gone), None)
        return ordered(Tensor._of(concatenate(ends, axis)._node), "A", whole)
    if not isinstance(obj, slice) and obj.dtype == BOOL and obj.shape != (extent,):
        raise ValueError(f"delete: a mask of shape {obj.shape} doesn't fit an axis of {extent}")
    kept = ones(extent, BOOL)
    kept[obj] = False
    rest = x[(*[slice(None)] * axis, kept)]
    return rest if gone is None else ordered(Tensor._of(rest._node), "A", whole)


def insert(
    arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: int | None = None
) -> Tensor:
    """A copy with values put in before some positions on an axis."""
    whole = asarray(arr)
    x, axis = _along("insert", whole, axis)
    extent, leading = x.shape[axis], [slice(None)] * axis
    before = arange(*obj.indices(extent)) if isinstance(obj, slice) else _indices(obj)
    if before.ndim > 1 or (before.dtype == BOOL and not before.ndim):
        raise ValueError(
            f"insert: can't take positions from {before.dtype} of shape {before.shape}"
        )
    before = flatnonzero(before) if before.dtype == BOOL else before
    if before.size == 1:
        start = _position("insert", before.item(), extent, extent)
        block = array(values, x.dtype, ndmin=x.ndim)
        block = block if before.ndim else moveaxis(block, 0, axis)
        middle = zeros(replaced(x.shape, axis, block.shape[axis]), x.dtype)
        middle[...] = block
        joined = concatenate(
            [sliced(x, axis, 0, start), middle, sliced(x, axis, start, None)], axis
        )
    else:
        promotion.check_cast("insert", before.dtype, INT64, "same_kind")
        before = before.astype(INT64)
        message = f"insert: an index is out of bounds for an axis of size {extent}"
        before = checked(before, abs(before) <= extent, IndexError, message)
        before = where(before < 0, before + extent, before)
        places, is_old = before + argsort(argsort(before)), ones(extent + before.size, BOOL)
        is_old[places] = False
        joined = zeros(replaced(x.shape, axis, is_old.size), x.dtype)
        if extent:
            sources = clipped((is_old.cumsum() - 1)._node, extent - 1)
            joined = Tensor._of(Gather(x._node, axis, [sources]))
        joined[(*leading, places)] = values
    return ordered(Tensor._of(joined._node), "A", whole)


def fill_diagonal(a: Any, val: ArrayLike, wrap: bool = False) -> None:
    """Write values, repeated as needed, on the main diagonal. `wrap` goes on down a tall matrix."""
    if not isinstance(a, Tensor):
        call_numpy(np.fill_diagonal, a, val, wrap)
        return
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal: needs a matrix, or axes of one length, not {a.shape}")
    width = a.shape[1]
    a.flat[: None if wrap else width**a.ndim : sum(width**k for k in range(a.ndim))] = val

"""Functions that read or write at positions given as arrays."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...runtime.types import BOOL, INT64
from ...tensor.handle import _fitted
from ...tensor.operands import node_of
from ...tensor.positions import ramp, true_offsets
from ...tensor.promotion import NUMBERS, check_cast
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, axis_of, deliver
from ..arrays.creation import asarray
from ..arrays.dtypes import result_type
from ..dispatch.fallback import call_numpy
from ..elementwise.composed import clip
from ..reductions.folding import write_where
from .views import broadcast_to

__all__ = [
    "compress",
    "copyto",
    "extract",
    "ndenumerate",
    "put",
    "put_along_axis",
    "take",
    "take_along_axis",
]

_MODES: dict[object, str] = {0: "clip", 1: "wrap", 2: "raise", None: "raise"}


def _positions(name: str, indices: ArrayLike, extent: int, mode: str) -> Tensor:
    index = asarray(indices, INT64 if type(indices) in (list, tuple, float) else None)
    check_cast(name, index.dtype, INT64, "same_kind")
    if (mode := _MODES.get(mode, mode)) not in ("raise", "wrap", "clip"):
        raise ValueError(f"{name}: mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode == "raise":
        return index.astype(INT64) if index.dtype.kind == "b" else index
    index = index.astype(INT64)
    return index % extent if mode == "wrap" else clip(index, 0, extent - 1)


def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Tensor:
    """The elements at some positions on an axis, or in the flattened array.

    A position out of range raises an error, or with `mode` is wrapped or clipped.
    """
    x = asarray(a)
    x = x.reshape(-1) if axis is None or not x.shape else x
    axis = axis_of("take", axis or 0, x.shape)
    index = _positions("take", indices, x.shape[axis], mode)
    if 0 in x.shape[:axis] and x.shape[axis]:
        # NumPy checks the indices once for each place on the axes before, of which there are none.
        index = index * 0
    return deliver("take", x[(*[slice(None)] * axis, index)]._node, out)


def put(a: Any, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Write values, repeated as needed, at row-major offsets. `mode` is as in `take`."""
    if not isinstance(a, Tensor):
        call_numpy(np.put, a, ind, v, mode)
    elif (index := _positions("put", ind, a.size, mode).reshape(-1)).size and not a.size:
        raise IndexError("put: the array has no elements to replace")
    else:
        a.flat[index] = v


def _key_along(name: str, x: Tensor, indices: ArrayLike, axis: int) -> tuple[Any, ...]:
    index, axis = asarray(indices), axis_of(name, axis, x.shape)
    if index.dtype.kind not in "iu":
        raise IndexError(f"{name}: the indices must be integers, not {index.dtype}")
    if index.ndim != x.ndim:
        raise ValueError(f"{name}: shapes {x.shape} and {index.shape} differ in number of axes")
    return tuple(index if k == axis else ramp(n, x.ndim - k - 1) for k, n in enumerate(x.shape))


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Tensor:
    """From each lane along an axis, the elements at that lane's own indices."""
    x = asarray(arr).reshape(-1) if axis is None else asarray(arr)
    return x[_key_along("take_along_axis", x, indices, axis or 0)]


def put_along_axis(arr: Any, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Write into each lane along an axis, at that lane's own indices."""
    if not isinstance(arr, Tensor):
        call_numpy(np.put_along_axis, arr, indices, values, axis)
    elif axis is None:
        arr.flat[asarray(indices)] = broadcast_to(values, np.shape(indices))
    else:
        arr[_key_along("put_along_axis", arr, indices, axis)] = values


def compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Any = None
) -> Tensor:
    """The slices along an axis for which a condition holds. The condition is evaluated."""
    keep = node_of(condition, BOOL)
    if keep.ndim != 1:
        raise ValueError(f"compress: the condition must have one axis, not shape {keep.shape}")
    return take(a, Tensor._of(true_offsets(keep)), axis, out)


def extract(condition: ArrayLike, arr: ArrayLike) -> Tensor:
    """The elements for which a condition holds, both flattened. The condition is evaluated."""
    return compress(asarray(condition).reshape(-1), arr)


def ndenumerate(arr: ArrayLike) -> Iterator[tuple[tuple[int, ...], Tensor]]:
    """The coordinates and the value of each element. A loop sees the writes that it makes."""
    x = asarray(arr)
    return zip(np.ndindex(x.shape), x.flat, strict=True)


def copyto(dst: Any, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    """Write `src` over `dst`, where a mask holds."""
    if not isinstance(dst, Tensor):
        call_numpy(np.copyto, dst, src, casting, where)
        return
    given = result_type(dst.dtype, src) if type(src) in NUMBERS else asarray(src).dtype
    check_cast("copyto", given, dst.dtype, casting)
    write_where("copyto", dst, _fitted(node_of(src, dst.dtype), dst.shape), casting, where)

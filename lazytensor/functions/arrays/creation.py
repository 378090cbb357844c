"""Functions that make new arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ops.movement import broadcast_to
from ...tensor import above
from ...tensor.devices import Device, pin_of, pinned
from ...tensor.handle import _fitted
from ...tensor.layout import following, order_letter, ordered
from ...tensor.operands import is_foreign, node_of
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, DTypeLike, ShapeLike, dtype_named, dtype_of, shape_of

__all__ = [
    "array",
    "asanyarray",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "copy",
    "empty",
    "empty_like",
    "from_dlpack",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "require",
    "zeros",
    "zeros_like",
]


def asarray(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    device: Device = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor with the values of `a`, which is `a` itself if that is already one.

    A NumPy array is snapshotted. With `copy=False` it is borrowed instead, and its owner must
    leave it alone. `device` pins the tensor to a platform.
    """
    if type(a) is Tensor and dtype is device is order is None and not (copy or a._scalar):
        return a
    wanted = dtype_of(dtype)
    if not isinstance(a, Tensor | list | tuple) and is_foreign(a):
        a = np.asarray(a, wanted, copy=False if copy is False else None)
        dtype_named(a.dtype)
    kept = not copy and (wanted is None or wanted == getattr(a, "dtype", None))
    if kept and order is not None and isinstance(a, Tensor | np.ndarray):
        kept = order in ("K", "A", "k", "a") or getattr(
            a.flags, f"{order_letter(order).lower()}_contiguous"
        )
        if copy is False and not kept:
            raise ValueError(f"asarray: copy=False, but the array is not in order {order!r}")
    if kept and isinstance(a, Tensor) and not a._scalar:
        if device is None or pin_of(device) == a._cell.node.pin:
            return a
        if copy is False:
            raise ValueError(f"asarray: copy=False, but the tensor is on {a.device}, not {device}")
    node = node_of(a, wanted, copy)
    if device is not None and isinstance(a, np.ndarray | list | tuple) and not node.inputs:
        node.pin = pin_of(device)
    fresh = Tensor._of(pinned(node, device))
    return following(fresh, a) if kept and order is None else ordered(fresh, order or "K", a)


asanyarray = asarray


def array(
    object: ArrayLike,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: Device = None,
) -> Tensor:
    """A new tensor with the values of `object`, and at least `ndmin` axes."""
    tensor = asarray(object, dtype, order, device=device, copy=copy)
    return tensor[(None,) * (ndmin - tensor.ndim)] if ndmin > tensor.ndim else tensor


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike = None) -> Tensor:
    """`a` if it is row-major, and otherwise a copy that is. It has at least one axis."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: ArrayLike, dtype: DTypeLike = None) -> Tensor:
    """`a` if it is column-major, and otherwise a copy that is. It has at least one axis."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def require(a: ArrayLike, dtype: DTypeLike = None, requirements: Any = None) -> Tensor:
    """`a` if it has this dtype and these flags, and otherwise a copy that has."""
    flags = {name[0].upper() for name in requirements or ()} - {"E"}
    if not flags <= {*"CFAWO"} or flags >= {*"CF"}:
        raise ValueError(f"require: no array meets the requirements {requirements!r}")
    order = "F" if "F" in flags else "C" if "C" in flags else "A"
    tensor = asarray(a, dtype, order)
    return tensor if all(tensor.flags[flag] for flag in flags) else tensor.copy(order)


def copy(a: ArrayLike, order: str | None = "K", subok: bool = False) -> Tensor:
    """A new array with the same values."""
    return asarray(a, None, order, copy=True)


def from_dlpack(x: Any, /, *, device: Device = None, copy: bool | None = None) -> Tensor:
    """A tensor that borrows the memory of another library's array, on the host or a GPU."""
    return above.exchange.from_dlpack(x, device=device, copy=copy)


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: Device = None,
) -> Tensor:
    """An array of one value, or of an array broadcast to `shape`. It takes no memory until used."""
    extents = shape_of("full", shape)
    wanted = dtype_of(dtype)
    if type(fill_value) is float and wanted is not None and wanted.kind in "iu":
        # Unlike an assignment, this is a cast: NumPy lets even NaN through.
        fill_value = np.float64(fill_value)
    value = pinned(node_of(fill_value, wanted), device)
    return ordered(Tensor._of(broadcast_to(_fitted(value, extents), extents)), order)


def zeros(
    shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", *, device: Device = None
) -> Tensor:
    """An array of zeros, float64 by default."""
    return full(shape_of("zeros", shape), 0.0 if dtype is None else 0, dtype, order, device=device)


def ones(
    shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", *, device: Device = None
) -> Tensor:
    """An array of ones, float64 by default."""
    return full(shape_of("ones", shape), 1.0 if dtype is None else 1, dtype, order, device=device)


def empty(
    shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", *, device: Device = None
) -> Tensor:
    """An array to write into. It reads as zeros."""
    return zeros(shape_of("empty", shape), dtype, order, device=device)


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
) -> Tensor:
    """An array of one value, with the shape, dtype and device of `a` unless they are given."""
    like = a if isinstance(a, Tensor | np.ndarray) else asarray(a)
    if device is None and isinstance(like, Tensor):
        device = like._cell.node.pin
    dtype = like.dtype if dtype is None else dtype
    fresh = full(like.shape if shape is None else shape, fill_value, dtype, device=device)
    return ordered(fresh, order or "K", like)


def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
) -> Tensor:
    """Zeros, with the shape, dtype and device of `a` unless they are given."""
    return full_like(a, 0, dtype, order, shape=shape, device=device)


def ones_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
) -> Tensor:
    """Ones, with the shape, dtype and device of `a` unless they are given."""
    return full_like(a, 1, dtype, order, shape=shape, device=device)


def empty_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
) -> Tensor:
    """An array to write into, with the shape, dtype and device of `a` unless they are given."""
    return full_like(a, 0, dtype, order, shape=shape, device=device)

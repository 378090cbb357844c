"""Functions that show an array's values, or its bytes, in another dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ops import table
from ...ops.library import Routine
from ...ops.node import Op
from ...ops.origin import operation
from ...ops.pointwise import Bitcast, Dual, Unary, cast
from ...ops.table import Elementwise
from ...runtime.types import DType, Shape
from ...tensor.devices import Device
from ...tensor.layout import ordered, strides
from ...tensor.operands import DTypeError, node_of
from ...tensor.promotion import check_cast
from ...tensor.tensor import Tensor
from ...tensor.views import Converting
from ..arguments import ArrayLike, DTypeLike, dtype_named
from ..dispatch.fallback import call_numpy
from ..shapes.views import broadcast_to
from .creation import asarray, zeros_like

__all__ = ["astype", "imag", "real"]


def astype(
    x: ArrayLike,
    dtype: DTypeLike,
    /,
    *,
    copy: bool = True,
    device: Device = None,
    casting: str = "unsafe",
) -> Tensor:
    """The values in another dtype. With `copy=False`, `x` itself if nothing would change."""
    tensor = convert(_tensor(x), dtype_named(dtype), casting=casting, copy=copy)
    return tensor if device is None else tensor.to_device(device)  # type: ignore[no-any-return]


def convert(
    tensor: Tensor,
    dtype: DTypeLike,
    order: str | None = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    """The values in another dtype: as a NumPy array, if that is one that no tensor holds."""
    try:
        wanted = dtype_named(dtype)
    except DTypeError:
        return call_numpy(_astype, tensor, dtype, order, casting)
    if casting == "same_value":
        return call_numpy(_astype, tensor, dtype, order, casting)
    if casting != "unsafe":
        check_cast("astype", tensor.dtype, wanted, casting)
    if not copy and wanted == tensor.dtype:
        return tensor if tensor._scalar else asarray(tensor, None, order)
    return ordered(Tensor._of(node_of(tensor, wanted), tensor._scalar), order or "K", tensor)


def _astype(values: Any, *options: Any) -> Any:
    return values.astype(*options)


def _tensor(x: ArrayLike) -> Tensor:
    """A tensor that is a scalar if `x` is one."""
    if isinstance(x, Tensor):
        return x
    return asarray(x)[()] if np.isscalar(x) else asarray(x)


def _converted(tensor: Tensor, stage: Converting) -> Tensor:
    shown = tensor._view(stage)
    shown._restage(shown._stages, tensor._scalar)
    return shown


def _part(tensor: Tensor, read: Elementwise, write: Elementwise) -> Tensor:
    whole, part = tensor.dtype, np.finfo(tensor.dtype).dtype
    stage = Converting(
        lambda source: Unary(read, part, source),
        lambda source, value: Dual(write, whole, source, cast(value, whole)),
        tensor.shape,
        part,
        part.itemsize * (read is table.IMAG),
    )
    return _converted(tensor, stage)


def real(val: ArrayLike) -> Tensor:
    """A view of the real parts."""
    tensor = _tensor(val)
    return _part(tensor, table.REAL, table.WITH_REAL) if tensor.dtype.kind == "c" else tensor


def imag(val: ArrayLike) -> Tensor:
    """A view of the imaginary parts, or read-only zeros for a real array."""
    tensor = _tensor(val)
    if tensor.dtype.kind == "c":
        return _part(tensor, table.IMAG, table.WITH_IMAG)
    zeros = zeros_like(tensor, order="A")
    return zeros[()] if tensor._scalar else broadcast_to(zeros, zeros.shape)


@operation
def view(tensor: Tensor, dtype: DTypeLike = None) -> Any:
    """A view of the same bytes. A dtype of another width changes the length of the last axis."""
    old, shape = tensor.dtype, tensor.shape
    try:
        new = old if dtype is None or dtype is Tensor else dtype_named(dtype)
    except DTypeError:
        return (tensor.numpy()[()] if tensor._scalar else tensor._lend()).view(dtype)
    if new == old:
        return tensor[...]
    if new.itemsize != old.itemsize:
        if not shape or shape[-1] * old.itemsize % new.itemsize:
            raise ValueError(f"view: the last axis of {old}{list(shape)} doesn't divide into {new}")
        if tensor.size and shape[-1] > 1 and strides(tensor)[-1] != old.itemsize:
            raise ValueError("view: a dtype of another width needs a contiguous last axis")
        shape = (*shape[:-1], shape[-1] * old.itemsize // new.itemsize)
    stage = Converting(
        lambda source: _reinterpreted(source, new, shape),
        lambda source, value: _reinterpreted(value, old, source.shape),
        shape,
        new,
    )
    return _converted(tensor, stage)


def _reinterpreted(node: Op, dtype: DType, shape: Shape) -> Op:
    if node.dtype.itemsize == dtype.itemsize:
        return Bitcast(node, dtype)
    # A routine is given bools as 0 and 1, whatever their bytes.
    node = Bitcast(node, np.dtype(np.uint8)) if node.dtype.kind == "b" else node
    return Routine(_view, [node], [1], shape[-1:], dtype, (dtype,))


def _view(xp: Any, lanes: Any, dtype: DType) -> Any:
    return xp.array(lanes, order="C").view(dtype)

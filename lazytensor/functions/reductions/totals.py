"""Sums, extremes and other functions that combine the elements along some axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...ops import table
from ...ops.movement import reshape
from ...ops.origin import warn
from ...ops.pointwise import cast
from ...ops.reduction import ArgReduce
from ...ops.table import Elementwise
from ...runtime.types import FLOAT64, unrounded
from ...runtime.versions import EMPTY_MEAN
from ...tensor.operands import node_of
from ...tensor.promotion import Operand, binary
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, Axes, DTypeLike, axes_of, axis_of, deliver, dtype_of
from ..elementwise.named import subtract
from ..elementwise.ufunc import reduce_into
from . import folding

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "max",
    "mean",
    "min",
    "prod",
    "ptp",
    "sum",
]


def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Tensor:
    """The sum over some axes. Small integers widen to 64 bits; floats add about pairwise."""
    return reduce_into("sum", table.ADD, a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Tensor:
    """The product over some axes. Small integers widen to 64 bits, then wrap."""
    return reduce_into("prod", table.MULTIPLY, a, axis, dtype, out, keepdims, initial, where)


def max(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Tensor:
    """The largest element over some axes, or NaN if there is one."""
    return reduce_into("max", table.MAXIMUM, a, axis, None, out, keepdims, initial, where)


def min(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Tensor:
    """The smallest element over some axes, or NaN if there is one."""
    return reduce_into("min", table.MINIMUM, a, axis, None, out, keepdims, initial, where)


amax = max
amin = min


def all(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """Whether every element over some axes is true."""
    return reduce_into("all", table.LOGICAL_AND, a, axis, None, out, keepdims, None, where)


def any(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """Whether some element over some axes is true."""
    return reduce_into("any", table.LOGICAL_OR, a, axis, None, out, keepdims, None, where)


def ptp(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest, over some axes."""
    node = node_of(a)
    return subtract(max(node, axis, None, keepdims), min(node, axis, None, keepdims), out=out)


def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """The mean over some axes, in float64 for integers. The mean of no elements is NaN."""
    node = node_of(a)
    wanted = dtype_of(dtype) or (FLOAT64 if node.dtype.kind in "biu" else node.dtype)
    inner = unrounded(wanted)
    axes = axes_of("mean", axis, node.shape)
    total = folding.reduce("mean", table.ADD, node, axes, inner, keepdims, None, where)
    count: Operand = float(math.prod(node.shape[k] for k in axes))
    if not count:
        warn(EMPTY_MEAN)
    if where is not True:
        mask = folding.mask_of("mean", where, node.shape)
        count = folding.reduce("mean", table.ADD, mask, axes, None, keepdims)
        count = cast(count, np.finfo(inner).dtype) if inner.kind in "fc" else count
    return deliver("mean", cast(binary(table.DIVIDE, total, count), wanted), out, "unsafe")


def _position(
    name: str, row: Elementwise, a: ArrayLike, axis: int | None, out: Any, keepdims: bool
) -> Tensor:
    node = node_of(a)
    flattened = axis is None or not node.shape
    lanes = reshape(node, (node.size,)) if flattened else node
    along = axis_of(name, 0 if axis is None else axis, lanes.shape)
    if not lanes.shape[along]:
        raise ValueError(f"{name} of an empty sequence (shape {node.shape})")
    found = ArgReduce(row, lanes, (along,), bool(keepdims) and not flattened)
    return deliver(name, reshape(found, (1,) * node.ndim) if keepdims and flattened else found, out)


def argmax(
    a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The position of the first largest element, or first NaN, on an axis or in the flat array."""
    return _position("argmax", table.MAXIMUM, a, axis, out, keepdims)


def argmin(
    a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The position of the first smallest element, or first NaN, on an axis or in the flat array."""
    return _position("argmin", table.MINIMUM, a, axis, out, keepdims)

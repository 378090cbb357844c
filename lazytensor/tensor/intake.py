"""Turns NumPy arrays and Python scalars into nodes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..engine.evaluation import admit
from ..ops.coordinates import along, pick
from ..ops.leaves import Constant, External, Stored
from ..ops.movement import broadcast_to, transpose
from ..ops.node import Op
from ..ops.origin import Origin, here, warn
from ..runtime import flags, pool, selector
from ..runtime.buffer import Buffer
from ..runtime.types import Array, DType, as_dtype

# Every float dtype holds numbers below this without overflowing.
HALF_RANGE = 65504


def constant(value: Any, dtype: DType, origin: Origin | None = None) -> Constant:
    """A scalar in a dtype. As in NumPy, a Python integer that doesn't fit is an `OverflowError`."""
    if -HALF_RANGE < value.real < HALF_RANGE and not value.imag:
        return Constant(np.array(value, dtype), origin or here())
    with np.errstate(all="ignore"):
        node = Constant(np.array(value, dtype), origin or here())
    if node.origin.warns & flags.OVERFLOW and np.isinf(node.value) and abs(value) < math.inf:
        warn("overflow encountered in cast")
    return node


def adopt(array: Array, borrowed: bool = False) -> Stored:
    """A node on a row-major array, which is no longer anyone else's unless it is `borrowed`."""
    dtype = as_dtype(array.dtype)
    buffer = Buffer(selector.devices("host")[0], array, array.shape, dtype)
    buffer._borrowed = borrowed
    node = Stored(buffer)
    admit(node)
    return node


def _unexpanded(array: Array) -> Array:
    """The array with its broadcast axes cut to one element."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


def snapshot(array: Array) -> Op:
    """A node with the values that an array has now."""
    values = pool.copy(_unexpanded(array), as_dtype(array.dtype))
    return broadcast_to(adopt(values), array.shape)


def borrow(array: Array) -> Op:
    """A node on an array's own memory, which its owner leaves alone from now on."""
    dtype = as_dtype(array.dtype)
    values = _unexpanded(array)
    order = sorted(range(array.ndim), key=lambda axis: -values.strides[axis])
    order = list(range(array.ndim)) if values.flags.c_contiguous else order
    laid_out = values.transpose(order)
    if laid_out.flags.c_contiguous and laid_out.flags.aligned and array.dtype == dtype:
        node = transpose(
            adopt(laid_out, borrowed=True), [order.index(k) for k in range(array.ndim)]
        )
        return broadcast_to(node, array.shape)

    def read(axes: tuple[Any, ...]) -> Array:
        return np.array(pick(array, tuple(along(p, len(axes) - k) for k, p in enumerate(axes))))

    return External(array.shape, dtype, read)

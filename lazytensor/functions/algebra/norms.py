"""The sizes of vectors and matrices."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike, Axes, axes_of
from ..arrays.creation import asarray
from ..elementwise.named import sqrt
from ..shapes.views import moveaxis
from ..statistics.moments import floating, squared_magnitude, widened
from .factorisations import svdvals

Order: TypeAlias = float | str | None


def _finished(size: Tensor, x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    """Norms of `x` over some axes, in its own precision."""
    shape = [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k not in axes]
    return result(size.astype(floating(x.real.dtype)).reshape(shape)._node)


def _vector_size(x: Tensor, axes: Axes, order: Order) -> Tensor:
    if isinstance(order, str):
        raise ValueError(f"norm: {order!r} is not an order for vectors")
    order = 2 if order is None else float(order)
    if order == 2:
        return sqrt(squared_magnitude(x).sum(axes))
    if order == np.inf:
        return abs(x).max(axes, initial=0)
    if order == -np.inf:
        return abs(x).min(axes)
    if order == 0:
        return (x != 0).sum(axes)
    return abs(x).sum(axes) if order == 1 else (abs(x) ** order).sum(axes) ** (1 / order)


def _matrix_size(x: Tensor, order: Order) -> Tensor:
    if order in (None, "fro", "f"):
        return _vector_size(x, (-2, -1), 2)
    if order == "nuc":
        return svdvals(x).sum(-1)
    if isinstance(order, str) or order is None or abs(order) not in (1, 2, np.inf):
        raise ValueError(f"norm: {order!r} is not an order for matrices")
    sizes = svdvals(x) if abs(order) == 2 else abs(x).sum(-2 if abs(order) == 1 else -1)
    return sizes.max(-1, initial=0) if order > 0 else sizes.min(-1)


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """The `ord`-norm of the elements along some axes, taken as one vector."""
    x = asarray(x)
    axes = axes_of("vector_norm", axis, x.shape)
    return _finished(_vector_size(widened(x), axes, ord), x, axes, keepdims)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Order = "fro") -> Tensor:
    """A norm of each matrix on the last two axes: "fro", "nuc", or 1, 2 or inf with either sign."""
    return norm(x, ord, (-2, -1), keepdims)


def norm(x: ArrayLike, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """A vector norm over one axis, or a matrix norm over two. By default, the 2-norm of it all."""
    x = asarray(x)
    axes = axes_of("norm", axis, x.shape)
    if len(axes) == 1 or (axis is None and ord is None):
        size = _vector_size(widened(x), axes, ord)
    elif len(axes) == 2:
        size = _matrix_size(moveaxis(widened(x), axes, (-2, -1)), ord)
    else:
        raise ValueError(f"norm: takes one axis or two, not {len(axes)} of shape {x.shape}")
    return _finished(size, x, axes, keepdims)

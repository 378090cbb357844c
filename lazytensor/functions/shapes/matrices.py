"""Diagonals and triangles."""

from __future__ import annotations

import operator

import numpy as np

from ...ops.movement import AxisMap, MatDiag
from ...tensor.devices import Device
from ...tensor.layout import following, order_letter
from ...tensor.tensor import Tensor
from ...tensor.views import Mapping
from ..arguments import ArrayLike, DTypeLike, axes_of, shape_of
from ..arrays.creation import asarray, zeros
from ..arrays.ranges import arange
from ..dispatch.fallback import call_numpy
from ..elementwise.composed import where
from .padding import pad

__all__ = ["diag", "diagflat", "diagonal", "eye", "identity", "tri", "tril", "triu"]


def _offsets(name: str, rows: int, columns: int | None, k: int) -> tuple[Tensor, Tensor]:
    """For each row, the column that diagonal `k` crosses it at; and the columns."""
    height, width = shape_of(name, (rows, rows if columns is None else columns))
    k = max(min(operator.index(k), width), -height)
    return arange(k, k + height)[:, None], arange(width)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: Device = None,
) -> Tensor:
    """An `N` by `M` matrix with ones on diagonal `k` and zeros elsewhere."""
    crossing, column = _offsets("eye", N, M, k)
    return asarray(
        column == crossing, float if dtype is None else dtype, order_letter(order), device=device
    )


def identity(n: int, dtype: DTypeLike = None) -> Tensor:
    """The `n` by `n` identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float) -> Tensor:
    """An `N` by `M` matrix with ones on and below diagonal `k`, and zeros above it."""
    crossing, column = _offsets("tri", N, M, k)
    return asarray(column <= crossing, dtype)


def _lower(name: str, x: Tensor, k: int) -> Tensor:
    if not x.shape:
        raise ValueError(f"{name}: a 0-d array has no triangle")
    return tri(x.shape[-min(x.ndim, 2)], x.shape[-1], k, bool)


def tril(m: ArrayLike, k: int = 0) -> Tensor:
    """Each matrix with zeros above diagonal `k`."""
    x = asarray(m)
    below = _lower("tril", x, k)
    return following(where(below, x, zeros((), x.dtype)), below, x)


def triu(m: ArrayLike, k: int = 0) -> Tensor:
    """Each matrix with zeros below diagonal `k`."""
    x = asarray(m)
    below = _lower("triu", x, k - 1)
    return following(where(below, zeros((), x.dtype), x), below, x)


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A read-only view of one diagonal of each matrix, on a new last axis."""
    x, offset = asarray(a), operator.index(offset)
    if x.ndim < 2:
        raise ValueError(f"diagonal: needs at least 2 axes, not shape {x.shape}")
    rows, columns = axes_of("diagonal", (axis1, axis2), x.shape)
    starts = {rows: max(-offset, 0), columns: max(offset, 0)}
    length = max(min(x.shape[axis] - start for axis, start in starts.items()), 0)
    others = [axis for axis in range(x.ndim) if axis not in starts]
    sources = tuple(
        (starts[k] * bool(length), 1, len(others)) if k in starts else (0, 1, others.index(k))
        for k in range(x.ndim)
    )
    axes = AxisMap((*(x.shape[axis] for axis in others), length), sources)
    return x._view(Mapping(MatDiag, axes, writable=False))


def diag(v: ArrayLike, k: int = 0) -> Tensor:
    """Diagonal `k` of a matrix, or a matrix that has a vector on that diagonal."""
    if isinstance(v, np.ndarray) and v.ndim == 2:
        return call_numpy(np.diag, v, k)  # type: ignore[no-any-return]
    x = asarray(v)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"diag: needs a vector or a matrix, not shape {x.shape}")
    by_column = pad(x, (max(k, 0), max(-k, 0))) if k else x
    return asarray(where(eye(len(by_column), k=k, dtype=bool), by_column, zeros((), x.dtype)))


def diagflat(v: ArrayLike, k: int = 0) -> Tensor:
    """A matrix that has the flattened array on diagonal `k`."""
    return diag(asarray(v).ravel(), k)

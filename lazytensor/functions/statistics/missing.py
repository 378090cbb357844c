"""Reductions that pass over NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ops.origin import ignoring
from ...runtime.types import kind
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, Axes, DTypeLike, deliver
from ..arrays.creation import asarray
from ..elementwise.composed import where as select
from ..elementwise.named import isnan
from ..guards import checked
from ..shapes.views import broadcast_to
from .moments import dispersion

__all__ = [
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]


def _filled(a: ArrayLike, value: float) -> Tensor:
    x = asarray(a)
    return select(isnan(x), value, x) if kind(x.dtype) in "fc" else x


def _present(x: Tensor, where: Any) -> Any:
    """Which elements count: `True` if all do."""
    if kind(x.dtype) not in "fc":
        return where
    return ~isnan(x) if where is True else ~isnan(x) & broadcast_to(where, x.shape)


def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Tensor:
    """`sum`, with NaN as 0."""
    return _filled(a, 0).sum(axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Tensor:
    """`prod`, with NaN as 1."""
    return _filled(a, 1).prod(axis, dtype, out, keepdims, initial, where)


def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Any = None
) -> Tensor:
    """`cumsum`, with NaN as 0."""
    return _filled(a, 0).cumsum(axis, dtype, out)


def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Any = None
) -> Tensor:
    """`cumprod`, with NaN as 1."""
    return _filled(a, 1).cumprod(axis, dtype, out)


@ignoring(invalid="ignore")
def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """The mean of the elements that aren't NaN."""
    x = asarray(a)
    return x.mean(axis, dtype, out, keepdims, where=_present(x, where))


@ignoring(invalid="ignore")
def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Tensor:
    """The variance of the elements that aren't NaN."""
    x = asarray(a)
    where = _present(x, where)
    return dispersion("nanvar", x, axis, dtype, out, ddof, keepdims, where, mean, correction)


@ignoring(invalid="ignore")
def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation of the elements that aren't NaN."""
    x = asarray(a)
    where = _present(x, where)
    return dispersion("nanstd", x, axis, dtype, out, ddof, keepdims, where, mean, correction)


def _extreme(
    a: ArrayLike, sign: int, axis: Axes, keepdims: bool, initial: Any, where: ArrayLike
) -> Tensor:
    """The largest element that isn't NaN; with a `sign` of -1, the smallest."""
    x = asarray(a)
    filled = _filled(x, -sign * np.inf)
    reduce = filled.max if sign > 0 else filled.min
    if kind(x.dtype) not in "fc" or (initial is not None and initial == initial):
        return reduce(axis, None, keepdims, initial, where)
    found = reduce(axis, None, keepdims, None if initial is None else -sign * np.inf, where)
    extreme: Tensor = select(_present(x, where).any(axis, keepdims=keepdims), found, np.nan)
    return extreme


def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Tensor:
    """The largest element that isn't NaN, or NaN if there is none."""
    return deliver("nanmax", _extreme(a, 1, axis, keepdims, initial, where)._node, out)


def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Tensor:
    """The smallest element that isn't NaN, or NaN if there is none."""
    return deliver("nanmin", _extreme(a, -1, axis, keepdims, initial, where)._node, out)


def _position(name: str, a: ArrayLike, sign: int, axis: int | None, keepdims: bool) -> Tensor:
    x = asarray(a)
    filled = _filled(x, -sign * np.inf)
    found: Tensor = (filled.argmax if sign > 0 else filled.argmin)(axis, keepdims=keepdims)
    if kind(x.dtype) in "fc":
        valid = ~isnan(x).all(axis, keepdims=keepdims)
        found = checked(found, valid, ValueError, f"{name}: a slice holds nothing but NaN")
    return found


def nanargmax(
    a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The position of the largest element that isn't NaN."""
    return deliver("nanargmax", _position("nanargmax", a, 1, axis, keepdims)._node, out)


def nanargmin(
    a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The position of the smallest element that isn't NaN."""
    return deliver("nanargmin", _position("nanargmin", a, -1, axis, keepdims)._node, out)

"""Averages, spreads and correlations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...ops.origin import warn
from ...runtime.types import FLOAT64, DType, kind, unrounded
from ...tensor.tensor import Tensor, result
from ..algebra.products import matmul
from ..arguments import ArrayLike, Axes, DTypeLike, axes_of, deliver, dtype_named
from ..arrays.creation import asarray
from ..elementwise.composed import clip
from ..elementwise.composed import where as select
from ..elementwise.named import maximum, sqrt
from ..guards import checked
from ..shapes.joining import concatenate
from ..shapes.views import atleast_2d, broadcast_to

__all__ = ["average", "corrcoef", "cov", "std", "var"]


def floating(dtype: DType) -> DType:
    """The dtype in which values of this one are averaged."""
    return dtype if kind(dtype) in "fc" else FLOAT64


def widened(x: Tensor) -> Tensor:
    """The values as floats that have room for their squares and sums."""
    return x.astype(unrounded(floating(x.dtype)), copy=False)


def squared_magnitude(x: Tensor) -> Tensor:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def dispersion(
    name: str,
    x: Tensor,
    axis: Axes,
    dtype: DTypeLike,
    out: Any,
    ddof: float,
    keepdims: bool,
    where: ArrayLike,
    mean: ArrayLike,
    correction: float | None,
) -> Tensor:
    """`var`, `std` or their `nan` forms. The mean is taken off first, so that nothing cancels."""
    if correction is not None and ddof != 0:
        raise ValueError(f"{name}: ddof and correction are one option: give only one")
    lost = float(ddof if correction is None else correction)
    axes = axes_of(name, axis, x.shape)
    wanted = floating(x.real.dtype) if dtype is None else dtype_named(dtype)
    values = widened(x.astype(np.result_type(x.dtype, wanted), copy=False))
    count: Any = math.prod(x.shape[k] for k in axes)
    freedom: Any = max(count - lost, 0)
    if not freedom:
        warn("Degrees of freedom <= 0 for slice")
    if where is not True:
        count = broadcast_to(where, x.shape).sum(axes, keepdims=True).astype(values.real.dtype)
        freedom = select(count > lost, count - lost, np.nan if name.startswith("nan") else 0)
    centre = values.sum(axes, keepdims=True, where=where) / count if mean is None else mean
    variance = squared_magnitude(values - centre).sum(axes, keepdims=True, where=where) / freedom
    found = (sqrt(variance) if name.endswith("std") else variance).astype(wanted)
    return deliver(name, (found if keepdims else found.squeeze(axes))._node, out)


def var(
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
    """The sum of squared deviations from the mean, over the count less `ddof` or `correction`."""
    return dispersion("var", asarray(a), axis, dtype, out, ddof, keepdims, where, mean, correction)


def std(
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
    """The standard deviation: the square root of `var`."""
    return dispersion("std", asarray(a), axis, dtype, out, ddof, keepdims, where, mean, correction)


def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean; if `returned`, a pair of that and the sum of the weights.

    The weights have the shape of `a`, or that of the axes that are averaged.
    """
    x = asarray(a)
    axes = axes_of("average", axis, x.shape)
    if weights is None:
        mean = x.mean(axes, keepdims=keepdims)
        total = asarray(math.prod(x.shape[k] for k in axes), FLOAT64).astype(mean.dtype)
    else:
        given = weights if isinstance(weights, Tensor) else np.asarray(weights)
        dtype = np.result_type(floating(x.dtype), given.dtype)
        wide = unrounded(dtype)
        shares = _aligned(given, x, axis).astype(wide)
        total = shares.sum(axes, keepdims=keepdims)
        total = checked(total, total != 0, ZeroDivisionError, "average: the weights sum to zero")
        mean = ((x.astype(wide) * shares).sum(axes, keepdims=keepdims) / total).astype(dtype)
        total = asarray(total).astype(dtype)
    return (mean, result(broadcast_to(total, mean.shape)._node)) if returned else mean


def _aligned(weights: Any, x: Tensor, axis: Axes) -> Any:
    """Weights with the rank of `x`."""
    if weights.shape == x.shape:
        return weights
    if axis is None:
        raise TypeError(f"average: weights {weights.shape} for shape {x.shape} need an axis")
    axes = axes_of("average", axis, x.shape)
    if weights.shape != tuple(x.shape[k] for k in axes):
        raise ValueError(f"average: weights {weights.shape} don't fit axes {axes} of {x.shape}")
    shape = [extent if k in axes else 1 for k, extent in enumerate(x.shape)]
    return weights.transpose([axes.index(k) for k in sorted(axes)]).reshape(shape)


def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """The covariance matrix of the rows of `m` and `y`, or of their columns unless `rowvar`."""
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"cov: ddof must be an integer, not {ddof}")
    lost = int(not bias) if ddof is None else int(ddof)
    parts = [asarray(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError(f"cov: takes at most two axes, not {max(part.ndim for part in parts)}")
    if dtype is None:
        dtype = np.result_type(*(part.dtype for part in parts), FLOAT64)
    rows = [atleast_2d(part if rowvar else part.T).astype(dtype) for part in parts]
    if y is not None and not rowvar and parts[1].shape[:1] == (1,):
        rows[1] = atleast_2d(parts[1]).astype(dtype)
    x = widened(concatenate(rows) if len(rows) > 1 else rows[0])
    if fweights is None and aweights is None:
        weighted = centred = x - x.mean(1, keepdims=True)
        freedom: Any = max(x.shape[1] - lost, 0)
    else:
        reliability = _observation_weights("aweights", aweights, x)
        weights = _observation_weights("fweights", fweights, x) * reliability
        mean, total = average(x, 1, weights, returned=True, keepdims=True)
        centred = x - mean
        weighted = centred * weights
        freedom = maximum(total - lost * (weights * reliability).sum() / total, 0)
    return Tensor._of((matmul(centred, weighted.T.conj()) / freedom).astype(dtype).squeeze()._node)


def _observation_weights(name: str, weights: ArrayLike, x: Tensor) -> Any:
    if weights is None:
        return 1.0
    values = (weights if isinstance(weights, Tensor) else np.asarray(weights)).astype(FLOAT64)
    if values.shape != x.shape[1:]:
        raise RuntimeError(f"cov: {name} has shape {values.shape}, for {x.shape[1]} observations")
    if name == "fweights":
        values = checked(values, values % 1 == 0, TypeError, "cov: fweights must be integers")
    return checked(values, ~(values < 0), ValueError, f"cov: {name} can't be negative")


def corrcoef(
    x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: DTypeLike = None
) -> Tensor:
    """Pearson's correlations of the rows of `x` and `y`, or of their columns unless `rowvar`."""
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = sqrt(covariance.diagonal().real)
    ratios = covariance / deviations[:, None] / deviations
    if ratios.dtype.kind == "c":
        return clip(ratios.real, -1, 1) + 1j * clip(ratios.imag, -1, 1)
    return clip(ratios, -1, 1)

"""Medians and other values of a given rank."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.indexed import Gather
from ...ops.origin import ignoring, warn
from ...runtime.types import FLOAT64, INT64, kind, unrounded
from ...runtime.versions import EMPTY_MEAN
from ...tensor.positions import ramp
from ...tensor.promotion import promotion_type
from ...tensor.tensor import Tensor, operand
from ..arguments import ArrayLike, Axes, axes_of, deliver
from ..arrays.creation import asarray, full
from ..dispatch.fallback import call_numpy
from ..elementwise.composed import clip, where
from ..elementwise.named import ceil, floor, isnan, maximum, minimum, rint
from ..guards import checked
from ..sorting.ordering import sort
from .moments import floating, widened

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

Position = Callable[[Any, Tensor], Tensor]
"""Where a quantile lies among some number of sorted values, counting from 0."""


def _plotting(alpha: float, beta: float) -> Position:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


_PICKED: dict[str, Position] = {
    "lower": lambda n, q: floor((n - 1) * q),
    "higher": lambda n, q: ceil((n - 1) * q),
    "nearest": lambda n, q: rint((n - 1) * q),
    "inverted_cdf": lambda n, q: ceil(n * q) - 1,
    "closest_observation": lambda n, q: rint(n * q) - 1,
}
_INTERPOLATED: dict[str, Position] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (floor((n - 1) * q) + ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (floor(n * q) + ceil(n * q) - 1) / 2,
    "interpolated_inverted_cdf": _plotting(0, 1),
    "hazen": _plotting(1 / 2, 1 / 2),
    "weibull": _plotting(0, 0),
    "median_unbiased": _plotting(1 / 3, 1 / 3),
    "normal_unbiased": _plotting(3 / 8, 3 / 8),
}


class _Ranked:
    """The elements that each result is drawn from, in order along a last axis."""

    def __init__(self, name: str, x: Tensor, axis: Axes, keepdims: bool) -> None:
        skip_nan = name.startswith("nan")
        axes = axes_of(name, axis, x.shape)
        kept = [k for k in range(x.ndim) if k not in axes]
        batch = tuple(x.shape[k] for k in kept)
        self.shape = (
            tuple(x.shape[k] if k in kept else 1 for k in range(x.ndim)) if keepdims else batch
        )
        self.count: Any = math.prod(x.shape[k] for k in axes)
        lanes = x.transpose([*kept, *axes]).reshape(math.prod(batch), self.count)
        if not self.count:
            if name in ("quantile", "percentile"):
                raise IndexError(f"{name}: there are no elements along axes {axes} of {x.shape}")
            warn("Mean of empty slice" if name.startswith("nan") else EMPTY_MEAN)
            lanes = full((len(lanes), 1), np.nan, floating(x.dtype), device=x.device)
            self.count = 1
        self._lanes = sort(lanes)
        self._spoilt = kind(x.dtype) in "fc" and not skip_nan
        if kind(x.dtype) in "fc" and skip_nan:
            self.count = maximum((~isnan(lanes)).sum(1, keepdims=True), 1)

    def at(self, ranks: Any) -> Tensor:
        """For each lane, a row of the values of these ranks. NaN, sorted last, spoils its lane."""
        if isinstance(ranks, int):
            found = self._lanes[:, ranks, None]
        else:
            places = clip(ranks.astype(INT64), 0, self._lanes.shape[1] - 1)._node
            found = Tensor._of(Gather(self._lanes._node, 0, [ramp(len(self._lanes), 1), places]))
        last = self._lanes[:, -1:]
        return where(isnan(last), last, found) if self._spoilt else found


def _median(name: str, a: ArrayLike, axis: Axes, out: Any, keepdims: bool) -> Tensor:
    x = asarray(a)
    ranked = _Ranked(name, x, axis, keepdims)
    low, high = (widened(ranked.at(k // 2)) for k in (ranked.count - 1, ranked.count))
    is_odd = ranked.count % 2 == 1
    # A value that stands alone is not doubled, which could overflow.
    middle = where(is_odd, low, (low + where(is_odd, 0, high)) / 2)
    return deliver(name, middle.astype(floating(x.dtype)).reshape(ranked.shape)._node, out)


def _quantile(
    function: Callable[..., Any],
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes,
    out: Any,
    method: str,
    keepdims: bool,
    weights: ArrayLike,
) -> Tensor:
    """NumPy's `function`, which is one of four: quantile or percentile, with NaN skipped or not."""
    name = function.__name__
    if weights is not None:
        found = call_numpy(function, a, q, axis, method=method, keepdims=keepdims, weights=weights)
        return deliver(name, found._node, out)
    x, given = asarray(a), q if isinstance(q, Tensor) else np.asarray(q)
    position = _PICKED.get(method) or _INTERPOLATED.get(method)
    if position is None:
        raise ValueError(f"{name}: method {method!r} is none of {[*_INTERPOLATED, *_PICKED]}")
    # NumPy's rule for the dtype varies with the method and the release, so NumPy is asked.
    weak = promotion_type(operand(q))
    sample = weak() if isinstance(weak, type) else np.zeros(1, weak)
    dtype = function(np.zeros(1, x.dtype), sample, method=method).dtype
    whole = 100 if name.endswith("percentile") else 1
    valid = (given >= 0) & (given <= whole)
    shares = asarray(checked(given, valid, ValueError, f"{name}: q must be in [0, {whole}]"))
    ranked = _Ranked(name, x, axis, keepdims)
    places = position(ranked.count, shares.astype(FLOAT64).reshape(1, shares.size) / whole)
    places = minimum(maximum(places, 0), ranked.count - 1)
    found = ranked.at(places)
    at_ends = method == "linear" and whole == 1 and shares.dtype.kind in "iu"
    if method in _INTERPOLATED and not at_ends:
        wide = unrounded(floating(dtype))
        low, high = found.astype(wide), ranked.at(ceil(places)).astype(wide)
        part, gap = (places - floor(places)).astype(wide), high - low
        # Measuring from the nearer end keeps the result between the two.
        with ignoring(invalid="ignore"):
            found = where(part < 0.5, low + gap * part, high - gap * (1 - part))
    dtype = dtype if x.size else floating(dtype)
    return deliver(name, found.astype(dtype).T.reshape(shares.shape + ranked.shape)._node, out)


def median(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The middle value, or the mean of the middle two."""
    return _median("median", a, axis, out, keepdims)


def nanmedian(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The median of the elements that aren't NaN."""
    return _median("nanmedian", a, axis, out, keepdims)


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Tensor:
    """The values below which the shares `q` of the elements lie. The axes of `q` come first."""
    return _quantile(np.quantile, a, q, axis, out, method, keepdims, weights)


def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return _quantile(np.percentile, a, q, axis, out, method, keepdims, weights)


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Tensor:
    """The quantiles of the elements that aren't NaN."""
    return _quantile(np.nanquantile, a, q, axis, out, method, keepdims, weights)


def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Tensor:
    """The percentiles of the elements that aren't NaN."""
    return _quantile(np.nanpercentile, a, q, axis, out, method, keepdims, weights)

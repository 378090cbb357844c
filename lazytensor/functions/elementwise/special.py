"""SciPy's special functions, and the two of its reductions that go with them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ...ops import special as rows
from ...ops.origin import called, operation
from ...ops.table import Elementwise
from ...tensor.layout import following
from ...tensor.operands import DTypeError, operand
from ...tensor.promotion import apply, common_dtype
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, Axes, deliver
from ..arrays.creation import asarray
from ..dispatch.immediate import unless_hot
from ..dispatch.rules import dispatched
from ..shapes.views import atleast_1d
from .composed import where
from .named import exp, isfinite, log, log1p, sign

F = TypeVar("F", bound=Callable[..., Any])

_BY_NAME: dict[str, Any] = {}


def for_scipy(ufunc: np.ufunc) -> Any:
    """Our function for one of SciPy's ufuncs, if this is one and we have it."""
    name = ufunc.__name__
    is_theirs = getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc
    return _BY_NAME.get("digamma" if name == "psi" else name) if is_theirs else None


def _deferred(function: F) -> F:
    """The function, whose calls repeated code on a device may put off."""
    return cast(F, unless_hot(function, function))


def _applied(row: Elementwise, out: Any, *given: ArrayLike) -> Tensor:
    operands = [operand(each) for each in given]
    if common_dtype(*operands).kind == "c":
        raise DTypeError(f"{row.name} has no lazy form for complex numbers")
    found = deliver(row.name, apply(row, *operands), out)
    return following(found, *given) if out is None else found


def _public(row: Elementwise, lazy: F) -> F:
    """Put a function under the rules that say when a call is SciPy's."""
    lazy.__name__ = lazy.__qualname__ = row.name
    lazy.__module__ = "lazytensor.special"
    _BY_NAME[row.name] = unless_hot(dispatched(lazy, row.function), row.function)
    return _BY_NAME[row.name]  # type: ignore[no-any-return]


def _unary(row: Elementwise, summary: str) -> Callable[..., Tensor]:
    def lazy(x: ArrayLike, /, out: Any = None) -> Tensor:
        return _applied(row, out, x)

    lazy.__doc__ = summary
    return _public(row, lazy)


def _xlogy(x: ArrayLike, y: ArrayLike, /, out: Any = None) -> Tensor:
    """`x * log(y)`, which is 0 where `x` is, unless `y` is NaN."""
    return _applied(rows.XLOGY, out, x, y)


digamma = psi = _unary(rows.DIGAMMA, "The derivative of `gammaln`.")
erf = _unary(rows.ERF, "The error function.")
erfc = _unary(rows.ERFC, "`1 - erf(x)`, accurate for large `x`.")
erfinv = _unary(rows.ERFINV, "The inverse of `erf`.")
expit = _unary(rows.EXPIT, "The logistic function, `1 / (1 + exp(-x))`.")
gamma = _unary(rows.GAMMA, "The gamma function, which is `(x - 1)!` for a whole `x`.")
gammaln = _unary(rows.GAMMALN, "`log(abs(gamma(x)))`, without overflow.")
i0 = _unary(rows.I0, "The modified Bessel function of the first kind and order 0.")
logit = _unary(rows.LOGIT, "The inverse of `expit`, `log(x / (1 - x))`.")
ndtr = _unary(rows.NDTR, "The standard normal distribution's probability of less than `x`.")
xlogy = _public(rows.XLOGY, _xlogy)


@_deferred
def logsumexp(
    a: ArrayLike,
    axis: Axes = None,
    b: ArrayLike = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """`log(sum(b * exp(a)))` without overflow; or that of the sum's size, and then its sign."""
    with np.errstate(all="ignore"), called("logsumexp"):
        dtype = common_dtype(operand(a), operand(1 if b is None else b), 1.0)
        weights = None if b is None else asarray(b, dtype)
        found = _log_of_sum(atleast_1d(asarray(a, dtype)), weights, axis, return_sign)
        found = [each if keepdims else each.squeeze(axis)[()] for each in found]
    return tuple(found) if return_sign else found[0]


def _log_of_sum(x: Tensor, weights: Tensor | None, axis: Axes, signed: bool) -> list[Tensor]:
    counted = x if weights is None else where(weights == 0, -np.inf, x)
    peak = counted.real.max(axis, keepdims=True, initial=-np.inf)
    peak = where(isfinite(peak), peak, 0)
    if weights is not None:
        # A term of weight 0 still has a derivative by that weight.
        x = where(isfinite(exp(x - peak)), x, counted)
    terms, ones = exp(x - peak), (x == peak).astype(x.dtype)
    # The largest terms are summed apart, since they would round the others away.
    parts = (each if weights is None else weights * each for each in (ones, terms - ones))
    top, rest = (part.sum(axis, keepdims=True) for part in parts)
    total = top + rest
    if x.dtype.kind == "c":
        size = log(abs(total) if signed else total)
    else:
        led = abs(rest) < abs(top)
        size = log(abs(where(led, top, total))) + log1p(where(led, rest, 0) / where(led, top, 1))
        size = size if signed or weights is None else where(total < 0, np.nan, size)
    return [size + peak, sign(total)] if signed else [size + peak]


@_deferred
@operation
def softmax(x: ArrayLike, axis: Axes = None) -> Tensor:
    """`exp(x)` over its sum along some axes, without overflow."""
    values = asarray(x)
    terms = exp(values - values.max(axis, keepdims=True))
    shares: Tensor = terms / terms.sum(axis, keepdims=True)
    return shares

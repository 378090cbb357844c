"""Elementwise functions that are composed from the ufuncs."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from ...ops.following import is_followed
from ...ops.origin import ignoring, operation
from ...runtime import versions
from ...runtime.types import BOOL, kind, unrounded
from ...tensor import promotion
from ...tensor.layout import following
from ...tensor.operands import node_of, operand
from ...tensor.promotion import NUMBERS
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike, deliver
from ..arrays.conversion import imag, real
from ..arrays.creation import asarray, zeros
from ..arrays.dtypes import finfo, result_type
from ..dispatch.fallback import call_numpy
from .named import (
    atan2,
    isfinite,
    isnan,
    log,
    maximum,
    minimum,
    positive,
    rint,
    sin,
)

__all__ = [
    "allclose",
    "angle",
    "around",
    "array_equal",
    "clip",
    "isclose",
    "iscomplex",
    "isneginf",
    "isposinf",
    "isreal",
    "logn",
    "nan_to_num",
    "round",
    "select",
    "sinc",
    "where",
]

# Within this radius, these terms of `sin(y) / y` reach double precision. The highest comes first.
_SINC_RADIUS = 0.5
_SINC_SERIES: list[Any] = [(-1) ** k / math.factorial(2 * k + 1) for k in range(8, -1, -1)]

_ABSENT: Any = object()


def _weak(value: ArrayLike) -> Any:
    """A tensor, unless the value is a Python number or stands for one."""
    return value if type(value) in NUMBERS or isinstance(value, Tensor) else asarray(value)


@overload
def where(condition: ArrayLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Tensor: ...
def where(condition: ArrayLike, x: ArrayLike = _ABSENT, y: ArrayLike = _ABSENT, /) -> Any:
    """`x` where the condition holds, and `y` elsewhere. With neither, the same as `nonzero`."""
    if x is _ABSENT:
        return asarray(condition).nonzero()
    if y is _ABSENT:
        raise ValueError("where: give both x and y, or neither")
    branches = [operand(x), operand(y)]
    if int in map(type, branches):
        # The installed NumPy decides whether an integer that doesn't fit wraps or is an error.
        zero = np.zeros((), promotion.common_dtype(*branches))
        if zero.dtype.kind in "iu":
            branches = [operand(np.where(True, b, zero)) if type(b) is int else b for b in branches]
    return Tensor._of(promotion.select(operand(condition), *branches))


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Tensor:
    """The choice that goes with the first condition that holds, or `default` if none does."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select: needs one choice for each condition, and at least one")
    choices = [operand(choice) for choice in (*choicelist, default)]
    node = promotion.convert(choices[-1], promotion.common_dtype(*choices))
    for condition, choice in zip(reversed(condlist), reversed(choices[:-1]), strict=True):
        if (mask := node_of(condition)).dtype != BOOL:
            raise TypeError(f"select: a condition must be boolean, not {mask.dtype}")
        node = promotion.select(mask, promotion.convert(choice, node.dtype), node)
    return Tensor._of(node)


def clip(
    a: ArrayLike,
    min: ArrayLike = None,
    max: ArrayLike = None,
    out: Any = None,
    *,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    **kwargs: Any,
) -> Tensor:
    """The values, limited to lie between two bounds. A bound of `None` is no limit."""
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("clip: a bound was given twice")
    x = asarray(a)
    low, high = a_min if min is None else min, a_max if max is None else max
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if high is None:
        return positive(x, out=out, **kwargs) if low is None else maximum(x, low, out=out, **kwargs)
    if low is not None:
        low, high = _weak(low), _weak(high)
        x = maximum(x.astype(result_type(x, low, high), copy=False), low)
    return minimum(x, high, out=out, **kwargs)


def round(a: ArrayLike, decimals: int = 0, out: Any = None) -> Tensor:
    """The values rounded to some decimal places, with ties going to the even neighbour."""
    x, decimals = asarray(a), operator.index(decimals)
    if x.dtype.kind in "iu" and decimals >= 0:
        if x is a and out is None and not versions.ROUND_COPIES:
            return x  # type: ignore[no-any-return]
        rounded = x
    elif not decimals and (x.dtype.kind != "c" or versions.ROUND_KEEPS_COMPLEX_ORDER):
        rounded = rint(x)
    elif x.dtype.kind == "c":
        rounded = x.copy("A" if versions.ROUND_KEEPS_COMPLEX_ORDER else "C")
        rounded.real, rounded.imag = round(x.real, decimals), round(x.imag, decimals)
    elif x.dtype == BOOL:
        raise TypeError("round: booleans have no decimal places")
    else:
        scale = 10.0 ** abs(decimals) if abs(decimals) <= 308 else np.inf
        rounded = rint(x * scale) / scale if decimals > 0 else rint(x / scale) * scale
        rounded = rounded.astype(x.dtype, "F" if x.flags.fnc else "C")
    found = deliver("round", rounded._node, out)
    return following(found, rounded) if out is None else found


around = round


@operation
def logn(base: ArrayLike, x: ArrayLike) -> Tensor:
    """The logarithm of `x` to a base. It is NaN for a negative real."""
    base, x = _weak(base), _weak(x)
    dtype = log(asarray(1, result_type(base, x))).dtype
    inner = unrounded(dtype)
    return (log(asarray(x, inner)) / log(asarray(base, inner))).astype(dtype)


def angle(z: ArrayLike, deg: bool = False) -> Tensor:
    """The angle of a complex number from the positive real axis."""
    x = asarray(z)
    radians = atan2(imag(x), real(x)) if x.dtype.kind == "c" else atan2(0, x)
    return radians * (180 / np.pi) if deg else radians


def sinc(x: ArrayLike) -> Tensor:
    """`sin(pi x) / (pi x)`, which is 1 at 0."""
    y = np.pi * asarray(x)
    # Towards 0, the derivatives of the quotient cancel to noise. Those of its series don't.
    if is_followed(y._node):
        is_near = abs(y) < _SINC_RADIUS
        square = where(is_near, y, 0) ** 2
        near: Any = functools.reduce(lambda total, term: total * square + term, _SINC_SERIES)
    else:
        is_near, near = y == 0, 1
    safe = where(is_near, 1, y)
    return result(where(is_near, near, sin(safe) / safe)._node)


def _real_only(name: str, x: ArrayLike) -> Tensor:
    tensor = asarray(x)
    if tensor.dtype.kind == "c":
        raise TypeError(f"{name} is not defined for {tensor.dtype}")
    return tensor


def isposinf(x: ArrayLike, out: Any = None) -> Tensor:
    """Whether a value is positive infinity."""
    return deliver("isposinf", (_real_only("isposinf", x) == np.inf)._node, out)


def isneginf(x: ArrayLike, out: Any = None) -> Tensor:
    """Whether a value is negative infinity."""
    return deliver("isneginf", (_real_only("isneginf", x) == -np.inf)._node, out)


def isreal(x: ArrayLike) -> Tensor:
    """Whether a value has no imaginary part."""
    return imag(x) == 0


def iscomplex(x: ArrayLike) -> Tensor:
    """Whether a value has an imaginary part."""
    tensor = asarray(x)
    return tensor.imag != 0 if tensor.dtype.kind == "c" else result(zeros(tensor.shape, BOOL)._node)


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike = None,
    neginf: ArrayLike = None,
) -> Tensor:
    """The values with NaN replaced by `nan`, and infinities by the largest finite numbers."""
    tensor = asarray(x, copy=copy or None)
    if kind(tensor.dtype) in "fc":
        largest = float(finfo(tensor.dtype).max)
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        for part in (tensor.real, tensor.imag) if tensor.dtype.kind == "c" else (tensor,):
            fills = [asarray(fill, part.dtype) for fill in (nan, high, low)]
            part[...] = select([isnan(part), part == np.inf, part == -np.inf], fills, part)
    if not copy and isinstance(x, np.ndarray):
        return call_numpy(np.nan_to_num, x, copy, nan, posinf, neginf)  # type: ignore[no-any-return]
    return tensor if tensor.shape else tensor[()]


def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-05,
    atol: ArrayLike = 1e-08,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. Equal infinities are close."""
    x, y, rtol, atol = map(_weak, (a, b, rtol, atol))
    if not isinstance(x, Tensor) and not isinstance(y, Tensor):
        x = asarray(x)
    if result_type(y).kind in "biu":
        y = y * 1.0
    with ignoring(invalid="ignore"):
        close: Tensor = ((abs(x - y) <= atol + rtol * abs(y)) & isfinite(y)) | (x == y)
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-05,
    atol: ArrayLike = 1e-08,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds everywhere. This evaluates, in one fused pass."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and values. This evaluates, in one fused pass."""
    try:
        x, y = asarray(a1), asarray(a2)
    except ValueError:
        return False
    if x.shape != y.shape:
        return False
    return bool(((x == y) | (isnan(x) & isnan(y)) if equal_nan else x == y).all())

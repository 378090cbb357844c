"""Complex functions, as formulas in the real and imaginary parts of their operands.

They have NumPy's branch cuts and special values, which for the most part are C99's.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy import copysign, inf, isfinite, isinf, isnan, nan, pi, where

from ..runtime.versions import RECIPROCAL_OF_ZERO

Real: TypeAlias = Any
"""An array of floats, or a kernel's value that acts like one."""
Parts: TypeAlias = tuple[Real, Real]

_LN2 = math.log(2)
# NumPy multiplies out the whole powers below this.
MULTIPLIED_POWERS = 100


def _rescaled(x: Real, y: Real) -> tuple[Real, Real, Real]:
    """Both parts times a power of 4 that makes them safe to square, and the root of its inverse."""
    exponents = np.finfo(x.dtype).maxexp
    limit, root = 2.0 ** (0.3 * exponents), 2.0 ** round(0.35 * exponents)
    size = abs(x) + abs(y)
    scale = where(size > limit, root**-2, where(size < 1 / limit, root**2, 1))
    return x * scale, y * scale, where(size > limit, root, where(size < 1 / limit, 1 / root, 1))


def _is_infinite(x: Real, y: Real) -> Real:
    return isinf(x) | isinf(y)


def _is_large(x: Real, y: Real) -> Real:
    """Whether 1 is lost beside the number."""
    limit = 1 / float(np.finfo(x.dtype).eps)
    return (abs(x) > limit) | (abs(y) > limit)


def absolute(x: Real, y: Real) -> Real:
    a, b, root = _rescaled(x, y)
    return where(_is_infinite(x, y), inf, np.sqrt(a * a + b * b) * (root * root))


def sign(x: Real, y: Real) -> Parts:
    size = absolute(x, y)
    wide, tall, divisor = isinf(x), isinf(y), where(size == 0, 1, size)
    re = where(wide, copysign(1, x), where(tall | (size == 0), 0, x / divisor))
    im = where(tall, copysign(1, y), where(wide | (size == 0), 0, y / divisor))
    return where(wide & tall, nan, re), where(wide & tall, nan, im)


def reciprocal(x: Real, y: Real) -> Parts:
    wide = abs(y) <= abs(x)
    long, short = _either(wide, (x, y), (y, x))
    ratio = short / long
    size = long + short * ratio
    re = where((x == 0) & (y == 0), RECIPROCAL_OF_ZERO, where(wide, 1, ratio) / size)
    return re, -where(wide, ratio, 1) / size


def sqrt(x: Real, y: Real) -> Parts:
    a, b, root = _rescaled(x, y)
    long = where(isinf(x), inf, np.sqrt((abs(a) + np.sqrt(a * a + b * b)) / 2) * root)
    short = abs(y) / where(long == 0, 1, 2 * long)
    re, im = where(x < 0, short, long), where(x < 0, long, short)
    return where(isinf(y), inf, re), copysign(where(isinf(y), inf, im), y)


def _is_steep(x: Real) -> Real:
    """Whether `exp(x)` may overflow, though its product with a sine doesn't."""
    return x > np.finfo(x.dtype).maxexp * _LN2 - 1


def _times(a: Real, b: Real) -> Real:
    """A product in which zero outweighs infinity and NaN."""
    return where((a == 0) | (b == 0), copysign(0, a) * copysign(1, b), a * b)


def exp(x: Real, y: Real) -> Parts:
    size = np.exp(where(_is_steep(x), x / 2, x))
    rest = where(_is_steep(x), size, 1)
    re, im = size * np.cos(y) * rest, size * np.sin(y) * rest
    lost = isinf(x) & ~isfinite(y)
    return where(lost, size, re), where(y == 0, y, where(lost & (x < 0), copysign(0, y), im))


def exp2(x: Real, y: Real) -> Parts:
    return exp(x * _LN2, y * _LN2)


def expm1(x: Real, y: Real) -> Parts:
    half = np.sin(y / 2)
    return np.expm1(x) * np.cos(y) - 2 * half * half, np.exp(x) * np.sin(y)


def _log_size(x: Real, y: Real) -> Real:
    long, short = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
    near_one, ratio = (long > 0.5) & (long < 2), where(long == 0, 0, short / long)
    excess = where(near_one, (long - 1) * (long + 1) + short * short, ratio * ratio)
    return where(_is_infinite(x, y), inf, np.log(where(near_one, 1, long)) + np.log1p(excess) / 2)


def log(x: Real, y: Real) -> Parts:
    return _log_size(x, y), np.arctan2(y, x)


def log2(x: Real, y: Real) -> Parts:
    re, im = log(x, y)
    return re * math.log2(math.e), im * math.log2(math.e)


def log10(x: Real, y: Real) -> Parts:
    re, im = log(x, y)
    return re * math.log10(math.e), im * math.log10(math.e)


def log1p(x: Real, y: Real) -> Parts:
    return log(x + 1, y)


def _product(a: Parts, b: Parts) -> Parts:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _either(condition: Real, then: Parts, otherwise: Parts) -> Parts:
    return where(condition, then[0], otherwise[0]), where(condition, then[1], otherwise[1])


def _exponent(a: Parts, b: Parts) -> Parts:
    """A product in which, as in C, an infinite factor gives an infinite result."""

    def direction(x: Real, y: Real) -> Parts:
        re, im = (where(_is_infinite(x, y), where(isinf(t), 1, 0), abs(t)) for t in (x, y))
        return copysign(where(isnan(re), 0, re), x), copysign(where(isnan(im), 0, im), y)

    (re, im), (across, up) = _product(a, b), _product(direction(*a), direction(*b))
    lost = isnan(re) & isnan(im) & (_is_infinite(*a) | _is_infinite(*b))
    return _either(lost, (across * where(lost, inf, 0), up * where(lost, inf, 0)), (re, im))


def power(x: Real, y: Real, p: Real, q: Real) -> Parts:
    is_whole = (q == 0) & (p == np.floor(p)) & (abs(p) < MULTIPLIED_POWERS)
    is_zero, count = (x == 0) & (y == 0), abs(p) - 1
    square = _either(is_whole & ~is_zero, (x, y), (1, 0))
    # NumPy starts from 1, but for the first three powers. That shows in infinite parts.
    whole = _either((p > 0) & (p < 4), square, _product((1, 0), square))
    for _ in range(MULTIPLIED_POWERS.bit_length()):
        half = np.floor(count / 2)
        whole = _either(count > 2 * half, _product(whole, square), whole)
        square = _either(half > 0, square, (1, 0))
        square, count = _product(square, square), half
    whole = _either(p < 0, reciprocal(*whole), whole)
    found = _either(is_whole, whole, exp(*_exponent((p, q), log(where(is_zero, 1, x), y))))
    found = _either(is_zero, (where(p > 0, 0, nan),) * 2, found)
    return _either((p == 0) & (q == 0), (1, 0), found)


def _hyperbolic(x: Real, y: Real, odd: bool) -> Parts:
    steep = _is_steep(abs(x))
    held = where(steep, x / 2, x)
    along, across = np.cosh(held), np.sinh(held)
    rest = where(steep, 2 * along, 1)
    along, across = (across, along) if odd else (along, across)
    re, im = _times(_times(along, np.cos(y)), rest), _times(_times(across, np.sin(y)), rest)
    return where(isinf(x) & ~isfinite(y), inf, re), im


def sinh(x: Real, y: Real) -> Parts:
    return _hyperbolic(x, y, odd=True)


def cosh(x: Real, y: Real) -> Parts:
    return _hyperbolic(x, y, odd=False)


def tanh(x: Real, y: Real) -> Parts:
    slope, s = np.tan(y), np.sinh(x)
    secant = 1 + slope * slope
    size = 1 + secant * s * s
    flat = (abs(x) > np.finfo(x.dtype).nmant / 2) & isfinite(y) | isinf(x)
    re = where(flat, copysign(1, x), secant * s * np.sqrt(1 + s * s) / size)
    im = slope / where(flat, secant, size) / where(flat, s, 1) / where(flat, s, 1)
    lost = (y == 0) | isinf(x) & ~isfinite(y)
    return where(x == 0, x, re), where(lost, copysign(0, y), im)


def sin(x: Real, y: Real) -> Parts:
    return sinh(y, x)[::-1]


def cos(x: Real, y: Real) -> Parts:
    return cosh(-y, x)


def tan(x: Real, y: Real) -> Parts:
    return tanh(y, x)[::-1]


def _arc(x: Real, y: Real) -> tuple[Real, Real]:
    """The cosine of the real part of `asin`, scaled as `x` is to its sine; and the imaginary part.

    The two square roots, which are Kahan's, leave nothing to cancel.
    """
    (a, b), (c, d), large = sqrt(1 - x, -y), sqrt(1 + x, y), _is_large(x, y)
    # The sine is halved, so that it can't overflow.
    rise = np.arcsinh(where(large, absolute(x / 2, y / 2), a * d - b * c)) + where(large, _LN2, 0)
    return where(large, abs(y), where(x == 0, 1, a * c - b * d)), copysign(rise, y)


def asin(x: Real, y: Real) -> Parts:
    run, rise = _arc(x, y)
    return np.arctan2(x, run), rise


def acos(x: Real, y: Real) -> Parts:
    run, rise = _arc(x, y)
    return np.arctan2(run, x), -rise


def asinh(x: Real, y: Real) -> Parts:
    return asin(y, x)[::-1]


def acosh(x: Real, y: Real) -> Parts:
    re, im = acos(x, y)
    return abs(im), copysign(re, y)


def atanh(x: Real, y: Real) -> Parts:
    large, gap = _is_large(x, y), absolute(1 - abs(x), y)
    at_pole = gap < float(np.finfo(x.dtype).eps)
    usual = np.log1p(where(_is_infinite(x, y) | (x == 0), 0, abs(x) / gap / gap * 4)) / 4
    re = where(at_pole, (_LN2 - np.log(gap)) / 2, usual)
    im = np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    return copysign(re, x), where(
        large & ~isnan(y) & (isinf(y) | ~isnan(x)), copysign(pi / 2, y), im
    )


def atan(x: Real, y: Real) -> Parts:
    return atanh(y, x)[::-1]

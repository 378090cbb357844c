"""The special functions, as formulas that run on arrays and in kernels alike.

Both arms of a `where` are computed. The one not taken gets a harmless argument, since a
floating-point error there would take a slow path, and have the engine look for its cause.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy import inf, nan, pi, where

from .complex_maths import Real

# Arguments are moved up by this much, to where the asymptotic series have converged.
_SHIFT = 10
# Those of index 2, 4, 6 ...
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798
# The positive root of digamma, and what a double leaves of it.
_ROOT, _ROOT_REST = 1.4616321449683622, 9.549995429965697e-17

# With s = 9 - log(1 - y**2), this is erfinv(y) / y / sqrt(s) in powers of 22.5 / s - 1.5.
# It interpolates at Chebyshev's points.
# fmt: off
_ERFINV = (
    0.5903522454192827, -0.3189148183442773, -0.03251830011659481, 0.030594085124966967,
    0.04673655963133071, 0.007279326574796672, -0.033825757211691426, -0.017105207202834836,
    0.02238308462123118, 0.016331428972796658, -0.013318121310467591, -0.012164915678251986,
    0.006333910805272886, 0.008111237287247462, -0.0015088091297009284, -0.005373520615051421,
    -0.0010295500921113495, 0.003642167577226168, 0.0017744182089593382, -0.0023240158468635346,
    -0.0016196225801382424, 0.0012357682788930078, 0.0012421587679540015, -0.000480542540394105,
    -0.0008787070470646269, 9.202610894173979e-05, 0.0005520394791420727, 4.0761701501820735e-05,
    -0.00028546365559999363, -5.383242535218348e-05, 0.00011347968966006608, 3.2087624326426704e-05,
    -3.2284990214008796e-05, -1.2175010099569396e-05, 5.8536016185580735e-06,
    2.7783013465191767e-06, -5.087784650109042e-07, -2.9005040260689843e-07,
)
# fmt: on


LIBRARY = "erf", "erfc", "lgamma"
"""The functions that C's maths library has, and Python's, but not NumPy."""


def _library(name: str, x: Real) -> Real:
    if isinstance(x, np.ndarray | np.generic):
        return np.vectorize(getattr(math, name), [float])(x)
    return x.call(name)


def _polynomial(coefficients: Sequence[Real], x: Real) -> Real:
    """From the constant term up. Long ones are taken by halves, which a CPU works on together."""
    if len(coefficients) > 10:
        square = x * x
        return _polynomial(coefficients[::2], square) + x * _polynomial(coefficients[1::2], square)
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _is_double(x: Real) -> bool:
    return bool(x.dtype == np.float64)


def _is_whole(x: Real) -> Real:
    return x == np.floor(x)


def erf(x: Real) -> Real:
    if not _is_double(x):
        return _library("erf", x)
    # For vectors of doubles, glibc's `erf` takes five times as long as its `erfc`.
    series = [(-1) ** k * 2 / math.sqrt(pi) / math.factorial(k) / (2 * k + 1) for k in range(13)]
    size = np.minimum(abs(x), 6)
    small = size * _polynomial(series, size * size)
    return np.copysign(where(size < 0.5, small, 1 - erfc(size)), x)


def erfc(x: Real) -> Real:
    return _library("erfc", x)


def erfinv(y: Real) -> Real:
    s = 9 - np.log((1 - y) * (1 + y))
    return y * where(s == inf, s, np.sqrt(s) * _polynomial(_ERFINV, 22.5 / s - 1.5))


def ndtr(x: Real) -> Real:
    # The tail is steep enough to magnify the rounding of its argument, so that is put back.
    root, short_root, held = math.sqrt(0.5), 181 / 256, where(x < 0, np.maximum(x, -40), 0)
    short = np.rint(held * 256) / 256
    rest = (held - short) * short_root + held * ((0.5 - short_root**2) / (root + short_root))
    return erfc(x * -root) * (0.5 - held * root * (short * short_root - held * root + rest))


def logaddexp(a: Real, b: Real) -> Real:
    return np.maximum(a, b) + np.log1p(np.exp(where(a == b, 0, -abs(a - b))))


def logaddexp2(a: Real, b: Real) -> Real:
    return np.maximum(a, b) + np.log1p(np.exp2(where(a == b, 0, -abs(a - b)))) * math.log2(math.e)


def expit(x: Real) -> Real:
    small = np.exp(-abs(x))
    return where(x < 0, small, 1) / (1 + small)


def logit(p: Real) -> Real:
    middle = np.maximum(p, 0.25)
    return where(p < 0.25, np.log(p / (1 - p)), np.log1p((2 * middle - 1) / (1 - middle)))


def xlogy(x: Real, y: Real) -> Real:
    return x * np.log(where((x == 0) & ~np.isnan(y), 1, y))


def gammaln(x: Real) -> Real:
    # Python raises where the result is infinite.
    infinite = (x <= 0) & _is_whole(x) | (x > 2.5563e305 if _is_double(x) else x == inf)
    return where(x == -inf, x, where(infinite, inf, _library("lgamma", where(infinite, 1, x))))


def gamma(x: Real) -> Real:
    """Stirling's series, in two factors that don't overflow, and the reflection formula."""
    reflected = x < -0.5
    z = np.minimum(where(reflected, -x, x), 200 if _is_double(x) else 45)
    is_small = z < _SHIFT
    s = where(is_small, z + _SHIFT, z)
    stirling = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    # The second term makes up for the rounding of `s`.
    rest = _polynomial(stirling, 1 / (s * s)) / s
    rest = rest + where(is_small, (z - (s - _SHIFT)) * (1.55 + 0.072 * s), 0)
    power = s ** (s / 2 - 0.25)
    first = power * np.exp(-s) * math.sqrt(2 * pi) * np.exp(rest)
    second = where(is_small, power / math.prod(z + k for k in range(1, _SHIFT)) / z, power)
    nearest = np.rint(x)
    sine = np.sin(pi * (x - nearest)) * where(_is_whole(nearest / 2), 1, -1)
    negative = where(_is_whole(x), nan, pi / where(reflected, z * sine, 1) / first / second)
    positive = first * where(reflected, 1, second)
    return where(reflected, negative, where(_is_whole(x), np.rint(positive), positive))


def _digamma_rest(s: Real) -> Real:
    """`log(s) - 1 / (2 * s) - digamma(s)`, for a large `s`."""
    square = 1 / (s * s)
    return _polynomial([b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)], square) * square


def digamma(x: Real) -> Real:
    """Each term is taken less its value at the root, so that none cancel there."""
    z, far = where(x < 0, 1 - x, x), _ROOT + _SHIFT
    rounded = float(x.dtype.type(_ROOT))
    gap = z - rounded - (_ROOT - rounded + _ROOT_REST)
    steps = sum(1 / (_ROOT + k) / (z + k) for k in reversed(range(_SHIFT)))
    found = np.log1p(gap / far) + gap * (steps + 0.5 / far / (z + _SHIFT))
    found = found + (_digamma_rest(far) - _digamma_rest(z + _SHIFT))
    reflected = where(
        _is_whole(x), nan, found - pi / np.tan(pi * where(x < 0, x - np.rint(x), 0.25))
    )
    return where(x < 0, reflected, where(x == 0, -1 / x, where(x == inf, x, found)))


def _zeta(order: int, x: Real) -> Real:
    """Hurwitz's, for a positive `x`, by Euler and Maclaurin's formula."""
    shift = _SHIFT + 2 * order
    powers = [math.prod([1 / (x + k)] * order) for k in range(shift + 1)]
    s, series = x + shift, enumerate(_BERNOULLI, 1)
    terms = [b * math.comb(2 * k + order - 2, 2 * k - 1) / (2 * k) for k, b in series]
    tail = math.prod([1 / s] * (order - 1)) / (order - 1)
    return tail + powers[-1] * (0.5 + _polynomial(terms, 1 / (s * s)) / s) + sum(powers[-2::-1])


def polygamma(order: int, x: Real) -> Real:
    """A derivative of digamma. A negative `x` is a sum over all whole steps, less those below."""
    power, fraction = order + 1, x - np.floor(x)
    below = _zeta(power, np.ceil(x) - x) - _zeta(power, 1 - x)
    total = _zeta(power, where(x < 0, fraction, x)) + where(x < 0, (-1) ** power * below, 0)
    return (-1) ** power * math.factorial(order) * total


def bessel(order: int, x: Real) -> Real:
    """The modified function of the first kind: its power series, or else its asymptotic one."""
    turn = 20 if _is_double(x) else 9
    size, series, asymptotic = abs(x), [1 / math.factorial(order)], [1 / math.sqrt(2 * pi)]
    for k in range(1, 2 * turn - 1):
        series.append(series[-1] / (k * (k + order)))
    for k in range(1, 3 * turn // 2):
        asymptotic.append(asymptotic[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    near, far = np.minimum(size, turn) / 2, np.maximum(size, turn)
    small = math.prod([near] * order, start=_polynomial(series, near * near))
    half = np.exp(far / 2)
    found = where(size < turn, small, half * _polynomial(asymptotic, 1 / far) / np.sqrt(far) * half)
    return np.copysign(found, x) if order % 2 else found

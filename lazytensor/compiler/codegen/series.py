"""The constants and polynomials of `inline_maths`, worked out for either float.

A polynomial is a Taylor series, shortened by Chebyshev's economisation for as long as that can't
be seen in the result. Only `+ - * /` are used, so every machine finds the same coefficients.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097")
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412")
_LN10 = Fraction("2.30258509299404568401799145468436420760110148862877297603")
_TERMS = range(40)
# What a polynomial may add to the error, in units in the last place.
_MOST_ERROR = 0.2

# With u = x / (x + 4), this is ((1 + 2 x) exp(x**2) erfc(x) - 1) / u in powers of 2 u - 1.
# It interpolates at Chebyshev's points, for x up to 28.
# fmt: off
_ERFC = (
    0.465990237251105, -0.7452324709322302, 0.7759917751374706, -0.6397976666280594,
    0.4377195345554047, -0.2502538645596081, 0.11759313293597198, -0.04325810184647119,
    0.010862633725407323, -0.0007986938989819818, -0.0007168526751761288, 0.00031833998278657787,
    -1.7096454992885094e-05, -3.1704317637505294e-05, 9.259103855592433e-06, 2.1652580954874446e-06,
    -1.5740789618667658e-06, -8.273968037788598e-08, 2.2598658982747923e-07,
    -2.4493994042639577e-09, -2.8016413675015326e-08, -1.5968399067769786e-10,
    1.8568190642048206e-09,
)
# fmt: on


class _Series(NamedTuple):
    terms: Sequence[float]
    low: float
    high: float
    weight: float
    """The most that it is multiplied by, as a share of the result."""


def _tanh() -> list[float]:
    """The odd terms, from tanh' = 1 - tanh**2."""
    terms = [1.0]
    for k in _TERMS:
        terms.append(-math.fsum(terms[j] * terms[k - j] for j in range(k + 1)) / (2 * k + 3))
    return terms


_EXP = [1 / math.factorial(k + 2) for k in _TERMS]
_LOG = [2 / (2 * k + 3) for k in _TERMS]
_ASIN = [math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in _TERMS]
_ERF = [(-1) ** k * 2 / math.sqrt(math.pi) / (math.factorial(k) * (2 * k + 1)) for k in _TERMS]
_CBRT = [math.prod((1 / 3 - j) / (j + 1) for j in range(k)) for k in _TERMS]
# Each lacks the leading terms, which its routine adds with more care. Most are in a square.
_SERIES = {
    "exp": _Series(_EXP, -0.347, 0.347, 0.17),
    "fine_exp": _Series(_EXP, -0.347, 0.347, 1),
    "sin": _Series([-((-1) ** k) / math.factorial(2 * k + 3) for k in _TERMS], 0, 0.64, 0.71),
    "cos": _Series([(-1) ** k / math.factorial(2 * k + 4) for k in _TERMS], 0, 0.64, 0.59),
    "sinh": _Series([1 / math.factorial(2 * k + 3) for k in _TERMS], 0, 1, 0.85),
    "tanh": _Series(_tanh()[1:], 0, 0.391, 0.44),
    "asin": _Series(_ASIN[1:], 0, 0.25, 0.48),
    "atan": _Series([-((-1) ** k) / (2 * k + 3) for k in _TERMS], 0, 0.25, 0.27),
    "log": _Series(_LOG, 0, 0.0295, 0.015),
    "pow": _Series(_LOG[1:], 0, 0.0295, 0.3),
    "erf": _Series([_ERF[0] - 1, *_ERF[1:]], 0, 1, 0.6),
    "erfc": _Series(_ERFC, -1, 0.75, 0.8),
}


def _economised(series: _Series, error: float) -> list[float]:
    """Take away each top term as a multiple of the polynomial that is least on the interval."""
    terms, middle = list(series.terms), (series.low + series.high) / 2
    quarter = (series.high - series.low) / 4
    least = [np.array([2.0]), np.array([-middle, 1.0])]
    while len(least) < len(terms):
        shifted = np.append(0, least[-1]) - middle * np.append(least[-1], 0)
        least.append(shifted - quarter * quarter * np.append(least[-2], [0, 0]))
    error /= series.weight
    while (error := error - 2 * abs(terms[-1]) * quarter ** (len(terms) - 1)) > 0:
        terms = (terms - terms[-1] * least[len(terms) - 1])[:-1].tolist()
    return terms


def _rounded(number: Fraction | float, digits: int) -> Fraction:
    unit = Fraction(2) ** (math.frexp(number)[1] - digits)
    return round(Fraction(number) / unit) * unit


def _constants(digits: int, bias: int) -> dict[str, Fraction | float]:
    found: dict[str, Fraction | float] = {
        # Adding this rounds to a whole number, which is then in the last bits of the sum.
        "ROUNDER": 1.5 * 2 ** (digits - 1),
        "BIASED_ROUNDER": 1.5 * 2 ** (digits - 1) + 2 * bias,
        "SQRT_HALF": math.sqrt(0.5),
        "LN2": _LN2,
        "LOG2_E": 1 / _LN2,
        "LOG10_E": 1 / _LN10,
        "QUARTERS": 2 / _PI,
        # From here, the power of e is infinite even when halved, and its reciprocal is zero.
        "MOST_EXPONENT": (bias + digits + 2) * _LN2,
        "LAST_EXPONENT": (bias + Fraction(5, 4)) * _LN2,
        "MOST_ANGLE": 2 ** (digits - 6),
        # A parabola through the cube roots of 1/2, 1 and 2.
        "CBRT_SLOPE": 0.2331102619553867,
        "CBRT_BEND": 0.026810787939486451,
        "HUGE": 2 ** (bias - 1),
    }
    # Each is a sum of parts. The first of a logarithm is short, so its multiples are exact.
    short = digits - bias.bit_length() - 1
    sums = {"LN2": (_LN2, short), "LOG10_2": (_LN2 / _LN10, short)}
    sums |= {"HALF_PI": (_PI / 2, digits), "TWO_THIRDS": (Fraction(2, 3), digits)}
    for name, (rest, width) in sums.items():
        for part in ("HIGH", "LOW", "REST"):
            found[f"{name}_{part}"] = rounded = _rounded(rest, width if part == "HIGH" else digits)
            rest -= rounded
    return found


_FORMATS = {"f32": (24, 127), "f64": (53, 1023)}
_CONSTANTS = {type: _constants(*format) for type, format in _FORMATS.items()}


def definition(stem: str, type: str) -> str | None:
    """That of a constant such as `LN2_f32`, or of a function such as `exp_series_f64`."""
    digits = _FORMATS[type][0]

    def literal(number: Fraction | float) -> str:
        return f"({float(_rounded(number, digits)).hex()}{'f' * (type == 'f32')})"

    if stem in _CONSTANTS[type]:
        return f"#define {stem}_{type} {literal(_CONSTANTS[type][stem])}"
    # A step of Newton's method doubles the digits of this one.
    rough = {"cbrt": _Series(_CBRT, -0.293, 0.415, 2.0 ** -(digits // 2))}
    function, _, suffix = stem.rpartition("_")
    if suffix != "series":
        return None
    top, *lower = map(
        literal, _economised((_SERIES | rough)[function], _MOST_ERROR / 2**digits)[::-1]
    )
    steps = "".join(f"  p = MULTIPLY_ADD(p, x, {term});\n" for term in lower)
    return (
        f"FUNCTION {type} {stem}_{type}({type} x) {{\n  {type} p = {top};\n{steps}  return p;\n}}"
    )

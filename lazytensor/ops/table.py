"""The table of elementwise ops."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.types import DType, kind
from . import complex_maths as plane
from . import special_maths

CALL_COST = 8
_LN2, _LN10 = math.log(2), math.log(10)


@dataclass(frozen=True, eq=False)
class Elementwise:
    """One elementwise op: its NumPy ufunc, which is also its dtype rule, and its C expressions.

    An expression's operands are `{0}` and `{1}`; `{t}` is their type, which also picks one of the
    compiler's helper functions. Where a kind has neither an expression nor a formula, kernels
    leave the op to NumPy.
    """

    name: str
    function: Callable[..., Any]
    every: str | None = None
    """For bool, integers and real floats, unless a more particular expression is given."""
    boolean: str | None = None
    integer: str | None = None
    real: str | None = None
    complex: str | None = None
    bfloat16: str | None = None
    """Where ml_dtypes departs from NumPy's own floats."""
    call: str | None = None
    """The maths library's function for real floats, which has a vector version on CPUs."""
    formula: Callable[..., Any] | None = None
    """For real floats, in place of an expression: NumPy code, which a kernel's values can run."""
    parts: Callable[..., Any] | None = None
    """The same for complex numbers, from the two parts of each operand to those of the result."""
    cost: int = 1
    neutral: float | None = None
    """If it is associative, so that it can fold: the number that leaves others unchanged."""
    slope: Callable[..., Any] | None = None
    """Its derivative by each operand, as NumPy code on the operands and then the result."""
    conjugate_slope: Callable[..., Any] | None = None
    """The same by their conjugates, if it has a complex result and is not holomorphic."""

    def __call__(self, *operands: Any) -> Any:
        """The op on tensors or on NumPy's values, for a slope that NumPy has no function for."""
        tensors = [each for each in operands if hasattr(each, "_tabled")]
        return tensors[0]._tabled(self, operands) if tensors else self.function(*operands)

    @property
    def is_ufunc(self) -> bool:
        """Whether its function takes `out`."""
        return isinstance(self.function, np.ufunc)

    @property
    def identity(self) -> int | None:
        """NumPy's fold of no elements, if it has one."""
        return getattr(self.function, "identity", None)

    def expression(self, dtype: DType) -> str | None:
        """The C expression for operands of this dtype."""
        code = kind(dtype)
        if code == "c":
            return self.complex
        if self.bfloat16 and dtype.name == "bfloat16":
            return self.bfloat16
        if code == "f" and self.call:
            return self.call + ("({0})" if getattr(self.function, "nin", 1) == 1 else "({0}, {1})")
        return {"b": self.boolean, "f": self.real}.get(code, self.integer) or self.every

    def formula_for(self, dtype: DType) -> Callable[..., Any] | None:
        return {"f": self.formula, "c": self.parts}.get(kind(dtype))

    def compiles(self, dtype: DType) -> bool:
        """Whether a kernel can compute it for operands of this dtype."""
        return bool(self.expression(dtype) or self.formula_for(dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return row_named, (self.name,)


TABLE: dict[str, Elementwise] = {}


def row_named(name: str) -> Elementwise:
    return TABLE[name]


def _row(name: str, function: Callable[..., Any], **forms: Any) -> Elementwise:
    forms.setdefault("cost", CALL_COST if "call" in forms else 1)
    TABLE[name] = Elementwise(name, function, **forms)
    return TABLE[name]


def _parts(real: str, imaginary: str) -> str:
    return f"make_{{t}}({real}, {imaginary})"


def _wrapping(operator: str) -> str:
    """Signed overflow is undefined in C, so integers are combined as `{u}`, an unsigned type."""
    return f"({{u}}){{0}} {operator} ({{u}}){{1}}"


def _with_real(number: Any, part: Any) -> Any:
    result = np.array(np.broadcast_arrays(number, part)[0])
    result.real = part.real
    return result


def _with_imag(number: Any, part: Any) -> Any:
    result = np.array(np.broadcast_arrays(number, part)[0])
    result.imag = part.real
    return result


def _exponent(number: Any) -> Any:
    return np.frexp(number)[1]


def _scale(factor: Any, other: Any) -> Any:
    return factor * np.where(factor == 0, factor, other)


def flat(*values: Any) -> tuple[int, ...]:
    """The slope of an op that is constant between its jumps."""
    return (0,) * (len(values) - 1)


def _shares(first_wins: Any, tie: Any) -> tuple[Any, Any]:
    """The slopes of a choice between two operands. At a tie each gets half."""
    share = np.where(tie, np.float32(0.5), first_wins)
    return share, 1 - share


def _abs_slope(x: Any, y: Any) -> Any:
    if x.dtype.kind == "c":
        return np.conj(x) / np.where(y == 0, 1, y)
    return np.where(x >= 0, np.float32(1), np.float32(-1))


def _power_slopes(a: Any, b: Any, y: Any) -> tuple[Any, Any]:
    """Where a base of zero would give 0 times infinity, they are 0."""
    is_known = isinstance(b, np.generic)
    lower = b - 1 if is_known and b else np.where((a == 0) & (b == 0), 1, b - 1)
    return b * a**lower, y * np.log(np.where(a == 0, 1, a))


def _softened_shares(exp: Any) -> Callable[..., Any]:
    """The slopes of the logarithm of a sum of powers, which is a maximum at infinity."""

    def slopes(a: Any, b: Any, y: Any) -> tuple[Any, Any]:
        # They come from the gap, since a large result has rounded it away.
        gap = np.where((a == b) & np.isinf(a), 0, a - b)
        lesser = exp(-abs(gap))
        greater = 1 / (1 + lesser)
        return np.where(gap >= 0, 1, lesser) * greater, np.where(gap >= 0, lesser, 1) * greater

    return slopes


# fmt: off
ADD = _row("add", np.add, real="{0} + {1}", integer=_wrapping("+"), boolean="{0} | {1}",
           complex=_parts("{0}.re + {1}.re", "{0}.im + {1}.im"), neutral=0.0,
           slope=lambda a, b, y: (1, 1))
SUBTRACT = _row("subtract", np.subtract, real="{0} - {1}", integer=_wrapping("-"),
                complex=_parts("{0}.re - {1}.re", "{0}.im - {1}.im"), slope=lambda a, b, y: (1, -1))
MULTIPLY = _row("multiply", np.multiply, real="{0} * {1}", integer=_wrapping("*"),
                boolean="{0} & {1}", complex="multiply_{t}({0}, {1})", neutral=1.0,
                slope=lambda a, b, y: (b, a))
# A product in which a first factor of zero wins over NaN and infinity. Derivatives use it.
SCALE = _row("scale", _scale, real="{0} * ({0} == 0 ? ({t})0 : {1})",
             complex="({0}.re == 0) & ({0}.im == 0) ? {0} : multiply_{t}({0}, {1})",
             slope=lambda a, b, y: (b, a))
DIVIDE = _row("divide", np.divide, real="{0} / {1}", complex="divide_{t}({0}, {1})", cost=2,
              slope=lambda a, b, y: (1 / b, -y * (1 / b)))
FLOOR_DIVIDE = _row("floor_divide", np.floor_divide, every="floor_divide_{t}({0}, {1})", cost=8,
                    slope=flat)
REMAINDER = _row("remainder", np.remainder, every="remainder_{t}({0}, {1})", cost=8,
                 slope=lambda a, b, y: (1, -(a // b)))
FMOD = _row("fmod", np.fmod, every="fmod_{t}({0}, {1})", cost=8,
            slope=lambda a, b, y: (1, np.rint((y - a) / b)))
POW = _row("pow", np.power, call="pow", parts=plane.power, integer="power_{t}({0}, {1})",
           cost=16, slope=_power_slopes)
FLOAT_POWER = _row("float_power", np.float_power, call="pow", parts=plane.power,
                   cost=16, slope=_power_slopes)
NEGATIVE = _row("negative", np.negative, real="-{0}", integer="0 - ({u}){0}",
                complex=_parts("-{0}.re", "-{0}.im"), slope=lambda x, y: -1)
POSITIVE = _row("positive", np.positive, every="{0}", complex="{0}", slope=lambda x, y: 1)
ABS = _row("abs", np.absolute, real="fabs({0})", boolean="{0}",
           integer="{0} < 0 ? 0 - ({u}){0} : ({u}){0}", parts=plane.absolute,
           slope=_abs_slope)
FABS = _row("fabs", np.fabs, real="fabs({0})", slope=_abs_slope)
SIGN = _row("sign", np.sign, integer="({0} > 0) - ({0} < 0)", parts=plane.sign,
            real="{0} > 0 ? ({t})1 : {0} < 0 ? ({t})-1 : {0} == 0 ? ({t})0 : {0}",
            bfloat16="{0} > 0 ? ({t})1 : {0} < 0 ? ({t})-1 : {0}",
            slope=lambda x, y: 0.5 / np.where(x == 0, np.inf, abs(x)) if x.dtype.kind == "c" else 0,
            conjugate_slope=lambda x, y: -0.5 * y * y / np.where(x == 0, np.inf, abs(x)))
SQUARE = _row("square", np.square, real="{0} * {0}", integer="({u}){0} * ({u}){0}",
              complex="multiply_{t}({0}, {0})", slope=lambda x, y: 2 * x)
RECIPROCAL = _row("reciprocal", np.reciprocal, real="1 / {0}", parts=plane.reciprocal, cost=2,
                  slope=lambda x, y: -(y * y))
SQRT = _row("sqrt", np.sqrt, real="sqrt({0})", parts=plane.sqrt, cost=2, slope=lambda x, y: 0.5 / y)

MAXIMUM = _row("maximum", np.maximum, every="{0} > {1} ? {0} : {1}",
               real="maximum_{t}({0}, {1})", neutral=-np.inf,
               complex="nan_{t}({0}) || !(nan_{t}({1}) || less_{t}({0}, {1})) ? {0} : {1}",
               slope=lambda a, b, y: _shares(a > b, a == b))
MINIMUM = _row("minimum", np.minimum, every="{0} < {1} ? {0} : {1}",
               real="minimum_{t}({0}, {1})", neutral=np.inf,
               complex="nan_{t}({0}) || !(nan_{t}({1}) || less_{t}({1}, {0})) ? {0} : {1}",
               slope=lambda a, b, y: _shares(a < b, a == b))
FMAX = _row("fmax", np.fmax, every="({0} > {1}) | ({1} != {1}) ? {0} : {1}", neutral=np.nan,
            slope=lambda a, b, y: _shares((a > b) | np.isnan(b), False))
FMIN = _row("fmin", np.fmin, every="({0} < {1}) | ({1} != {1}) ? {0} : {1}", neutral=np.nan,
            slope=lambda a, b, y: _shares((a < b) | np.isnan(b), False))

EQUAL = _row("equal", np.equal, every="{0} == {1}", complex="equal_{t}({0}, {1})")
NOT_EQUAL = _row("not_equal", np.not_equal, every="{0} != {1}", complex="!equal_{t}({0}, {1})")
LESS = _row("less", np.less, every="{0} < {1}", complex="less_{t}({0}, {1})")
GREATER = _row("greater", np.greater, every="{0} > {1}", complex="less_{t}({1}, {0})")
LESS_EQUAL = _row("less_equal", np.less_equal, every="{0} <= {1}",
                  complex="less_{t}({0}, {1}) | equal_{t}({0}, {1})")
GREATER_EQUAL = _row("greater_equal", np.greater_equal, every="{0} >= {1}",
                     complex="less_{t}({1}, {0}) | equal_{t}({0}, {1})")

LOGICAL_AND = _row("logical_and", np.logical_and, boolean="{0} & {1}", neutral=1.0)
LOGICAL_OR = _row("logical_or", np.logical_or, boolean="{0} | {1}", neutral=0.0)
LOGICAL_XOR = _row("logical_xor", np.logical_xor, boolean="{0} ^ {1}", neutral=0.0)
LOGICAL_NOT = _row("logical_not", np.logical_not, boolean="{0} ^ 1")
BITWISE_AND = _row("bitwise_and", np.bitwise_and, every="{0} & {1}", neutral=-1.0)
BITWISE_OR = _row("bitwise_or", np.bitwise_or, every="{0} | {1}", neutral=0.0)
BITWISE_XOR = _row("bitwise_xor", np.bitwise_xor, every="{0} ^ {1}", neutral=0.0)
BITWISE_INVERT = _row("bitwise_invert", np.invert, integer="~{0}", boolean="{0} ^ 1")
LEFT_SHIFT = _row("bitwise_left_shift", np.left_shift,
                  integer="({u}){1} < 8 * sizeof({t}) ? ({u}){0} << {1} : 0")
RIGHT_SHIFT = _row("bitwise_right_shift", np.right_shift,
                   integer="({u}){1} < 8 * sizeof({t}) ? {0} >> {1} : {0} < 0 ? ({t})-1 : ({t})0")

FLOOR = _row("floor", np.floor, every="{0}", real="floor({0})", slope=flat)
CEIL = _row("ceil", np.ceil, every="{0}", real="ceil({0})", slope=flat)
TRUNC = _row("trunc", np.trunc, every="{0}", real="trunc({0})", slope=flat)
RINT = _row("rint", np.rint, real="rint({0})", complex=_parts("rint({0}.re)", "rint({0}.im)"),
            slope=flat)
ISNAN = _row("isnan", np.isnan, every="{0} != {0}", complex="nan_{t}({0})")
ISINF = _row("isinf", np.isinf, every="0", real="fabs({0}) == INFINITY",
             complex="(fabs({0}.re) == INFINITY) | (fabs({0}.im) == INFINITY)")
ISFINITE = _row("isfinite", np.isfinite, every="1", real="fabs({0}) < INFINITY",
                complex="(fabs({0}.re) < INFINITY) & (fabs({0}.im) < INFINITY)")
SIGNBIT = _row("signbit", np.signbit, real="copysign(({t})1, {0}) < 0")
COPYSIGN = _row("copysign", np.copysign, real="copysign({0}, {1})",
                slope=lambda a, b, y: (np.where(np.signbit(a) == np.signbit(b), 1, -1), 0))
NEXTAFTER = _row("nextafter", np.nextafter, slope=lambda a, b, y: (1, 0))
SPACING = _row("spacing", np.spacing, slope=flat)
LDEXP = _row("ldexp", np.ldexp, real="ldexp_{t}({0}, {1})", cost=4,
             slope=lambda a, b, y: (np.ldexp(y.dtype.type(1), b), 0))
EXPONENT = _row("exponent", _exponent, real="exponent_{t}({0})")
GCD = _row("gcd", np.gcd)
LCM = _row("lcm", np.lcm)
BITWISE_COUNT = _row("bitwise_count", np.bitwise_count)
HEAVISIDE = _row("heaviside", np.heaviside,
                 real="{0} > 0 ? ({t})1 : {0} < 0 ? ({t})0 : {0} == 0 ? {1} : {0}",
                 slope=lambda a, b, y: (0, a == 0))

CONJ = _row("conj", np.conjugate, every="{0}", complex=_parts("{0}.re", "-{0}.im"),
            slope=lambda x, y: int(x.dtype.kind != "c"), conjugate_slope=lambda x, y: 1)
REAL = _row("real", np.real, complex="{0}.re", slope=lambda x, y: 1)
IMAG = _row("imag", np.imag, complex="{0}.im", slope=lambda x, y: -1j)
WITH_REAL = _row("with_real", _with_real, complex=_parts("{1}.re", "{0}.im"),
                 slope=lambda a, b, y: (0.5, 0.5), conjugate_slope=lambda a, b, y: (-0.5, 0.5))
WITH_IMAG = _row("with_imag", _with_imag, complex=_parts("{0}.re", "{1}.re"),
                 slope=lambda a, b, y: (0.5, 0.5j), conjugate_slope=lambda a, b, y: (0.5, 0.5j))

EXP = _row("exp", np.exp, call="exp", parts=plane.exp, slope=lambda x, y: y)
EXP2 = _row("exp2", np.exp2, call="exp2", parts=plane.exp2, slope=lambda x, y: _LN2 * y)
EXPM1 = _row("expm1", np.expm1, call="expm1", parts=plane.expm1, slope=lambda x, y: np.exp(x))
LOG = _row("log", np.log, call="log", parts=plane.log, slope=lambda x, y: 1 / x)
LOG2 = _row("log2", np.log2, call="log2", parts=plane.log2, slope=lambda x, y: 1 / _LN2 / x)
LOG10 = _row("log10", np.log10, call="log10", parts=plane.log10, slope=lambda x, y: 1 / _LN10 / x)
LOG1P = _row("log1p", np.log1p, call="log1p", parts=plane.log1p, slope=lambda x, y: 1 / (1 + x))
LOGADDEXP = _row("logaddexp", np.logaddexp, formula=special_maths.logaddexp, cost=2 * CALL_COST,
                 slope=_softened_shares(np.exp))
LOGADDEXP2 = _row("logaddexp2", np.logaddexp2, formula=special_maths.logaddexp2,
                  cost=2 * CALL_COST, slope=_softened_shares(np.exp2))
CBRT = _row("cbrt", np.cbrt, call="cbrt", slope=lambda x, y: 1 / (3 * y * y))
HYPOT = _row("hypot", np.hypot, call="hypot",
             slope=lambda a, b, y: (np.where(y == 0, 0.5, a / y), np.where(y == 0, 0.5, b / y)))
SIN = _row("sin", np.sin, call="sin", parts=plane.sin, slope=lambda x, y: np.cos(x))
COS = _row("cos", np.cos, call="cos", parts=plane.cos, slope=lambda x, y: -np.sin(x))
TAN = _row("tan", np.tan, call="tan", parts=plane.tan, slope=lambda x, y: 1 + y * y)
ASIN = _row("asin", np.arcsin, call="asin", parts=plane.asin,
            slope=lambda x, y: 1 / np.sqrt((1 - x) * (1 + x)))
ACOS = _row("acos", np.arccos, call="acos", parts=plane.acos,
            slope=lambda x, y: -1 / np.sqrt((1 - x) * (1 + x)))
ATAN = _row("atan", np.arctan, call="atan", parts=plane.atan, slope=lambda x, y: 1 / (1 + x * x))
ATAN2 = _row("atan2", np.arctan2, call="atan2",
             slope=lambda a, b, y: (b / (a * a + b * b), -a / (a * a + b * b)))
SINH = _row("sinh", np.sinh, call="sinh", parts=plane.sinh, slope=lambda x, y: np.cosh(x))
COSH = _row("cosh", np.cosh, call="cosh", parts=plane.cosh, slope=lambda x, y: np.sinh(x))
TANH = _row("tanh", np.tanh, call="tanh", parts=plane.tanh, slope=lambda x, y: (1 - y) * (1 + y))
ASINH = _row("asinh", np.arcsinh, call="asinh", parts=plane.asinh,
             slope=lambda x, y: 1 / np.sqrt(x * x + 1))
ACOSH = _row("acosh", np.arccosh, call="acosh", parts=plane.acosh,
             slope=lambda x, y: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)))
ATANH = _row("atanh", np.arctanh, call="atanh", parts=plane.atanh,
             slope=lambda x, y: 1 / ((1 - x) * (1 + x)))
DEG2RAD = _row("deg2rad", np.deg2rad, real="{0} * (PI_{t} / 180)", slope=lambda x, y: math.pi / 180)
RAD2DEG = _row("rad2deg", np.rad2deg, real="{0} * (180 / PI_{t})", slope=lambda x, y: 180 / math.pi)
# fmt: on

CALLS = {row.call: getattr(row.function, "nin", 1) for row in TABLE.values() if row.call}
CALLS |= dict.fromkeys(special_maths.LIBRARY, 1)
"""The functions of the maths library that kernels call, with how many operands each takes."""
COMPARISONS = frozenset({EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL})
REGROUPED = frozenset({ADD, MULTIPLY})
"""The folds whose last bits depend on how their terms are grouped."""
CHOICES = frozenset({MAXIMUM, MINIMUM, FMAX, FMIN})
"""The rows that give one operand and discard the other."""
LOGICAL = frozenset({LOGICAL_AND, LOGICAL_OR, LOGICAL_XOR, LOGICAL_NOT})

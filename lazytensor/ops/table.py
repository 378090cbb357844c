"""The table of elementwise ops."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.types import DType, kind

CALL_COST = 8


@dataclass(frozen=True, eq=False)
class Elementwise:
    """One elementwise op: its NumPy ufunc, which is also its dtype rule, and its C expressions.

    An expression's operands are `{0}` and `{1}`; `{t}` is their type, which also picks one of the
    compiler's helper functions. Where a kind has no expression, kernels leave the op to NumPy.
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
    cost: int = 1
    neutral: float | None = None
    """If it is associative, so that it can fold: the number that leaves others unchanged."""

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


# fmt: off
ADD = _row("add", np.add, real="{0} + {1}", integer=_wrapping("+"), boolean="{0} | {1}",
           complex=_parts("{0}.re + {1}.re", "{0}.im + {1}.im"), neutral=0.0)
SUBTRACT = _row("subtract", np.subtract, real="{0} - {1}", integer=_wrapping("-"),
                complex=_parts("{0}.re - {1}.re", "{0}.im - {1}.im"))
MULTIPLY = _row("multiply", np.multiply, real="{0} * {1}", integer=_wrapping("*"),
                boolean="{0} & {1}", complex="multiply_{t}({0}, {1})", neutral=1.0)
DIVIDE = _row("divide", np.divide, real="{0} / {1}", complex="divide_{t}({0}, {1})", cost=2)
FLOOR_DIVIDE = _row("floor_divide", np.floor_divide, every="floor_divide_{t}({0}, {1})", cost=8)
REMAINDER = _row("remainder", np.remainder, every="remainder_{t}({0}, {1})", cost=8)
FMOD = _row("fmod", np.fmod, real="fmod({0}, {1})", integer="fmod_{t}({0}, {1})", cost=8)
POW = _row("pow", np.power, call="pow", integer="power_{t}({0}, {1})", cost=16)
FLOAT_POWER = _row("float_power", np.float_power, call="pow", cost=16)
NEGATIVE = _row("negative", np.negative, real="-{0}", integer="0 - ({u}){0}",
                complex=_parts("-{0}.re", "-{0}.im"))
POSITIVE = _row("positive", np.positive, every="{0}", complex="{0}")
ABS = _row("abs", np.absolute, real="fabs({0})", boolean="{0}",
           integer="{0} < 0 ? 0 - ({u}){0} : ({u}){0}", complex="hypot({0}.re, {0}.im)")
FABS = _row("fabs", np.fabs, real="fabs({0})")
SIGN = _row("sign", np.sign, integer="({0} > 0) - ({0} < 0)",
            real="{0} > 0 ? ({t})1 : {0} < 0 ? ({t})-1 : {0} == 0 ? ({t})0 : {0}",
            bfloat16="{0} > 0 ? ({t})1 : {0} < 0 ? ({t})-1 : {0}")
SQUARE = _row("square", np.square, real="{0} * {0}", integer="({u}){0} * ({u}){0}",
              complex="multiply_{t}({0}, {0})")
RECIPROCAL = _row("reciprocal", np.reciprocal, real="1 / {0}", cost=2)
SQRT = _row("sqrt", np.sqrt, real="sqrt({0})", cost=2)

MAXIMUM = _row("maximum", np.maximum, every="{0} > {1} ? {0} : {1}",
               real="maximum_{t}({0}, {1})", neutral=-np.inf,
               complex="nan_{t}({0}) || !(nan_{t}({1}) || less_{t}({0}, {1})) ? {0} : {1}")
MINIMUM = _row("minimum", np.minimum, every="{0} < {1} ? {0} : {1}",
               real="minimum_{t}({0}, {1})", neutral=np.inf,
               complex="nan_{t}({0}) || !(nan_{t}({1}) || less_{t}({1}, {0})) ? {0} : {1}")
FMAX = _row("fmax", np.fmax, every="({0} > {1}) | ({1} != {1}) ? {0} : {1}", neutral=np.nan)
FMIN = _row("fmin", np.fmin, every="({0} < {1}) | ({1} != {1}) ? {0} : {1}", neutral=np.nan)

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

FLOOR = _row("floor", np.floor, every="{0}", real="floor({0})")
CEIL = _row("ceil", np.ceil, every="{0}", real="ceil({0})")
TRUNC = _row("trunc", np.trunc, every="{0}", real="trunc({0})")
RINT = _row("rint", np.rint, real="rint({0})", complex=_parts("rint({0}.re)", "rint({0}.im)"))
ISNAN = _row("isnan", np.isnan, every="{0} != {0}", complex="nan_{t}({0})")
ISINF = _row("isinf", np.isinf, every="0", real="fabs({0}) == INFINITY",
             complex="(fabs({0}.re) == INFINITY) | (fabs({0}.im) == INFINITY)")
ISFINITE = _row("isfinite", np.isfinite, every="1", real="fabs({0}) < INFINITY",
                complex="(fabs({0}.re) < INFINITY) & (fabs({0}.im) < INFINITY)")
SIGNBIT = _row("signbit", np.signbit, real="copysign(({t})1, {0}) < 0")
COPYSIGN = _row("copysign", np.copysign, real="copysign({0}, {1})")
NEXTAFTER = _row("nextafter", np.nextafter)
SPACING = _row("spacing", np.spacing)
LDEXP = _row("ldexp", np.ldexp)
GCD = _row("gcd", np.gcd)
LCM = _row("lcm", np.lcm)
BITWISE_COUNT = _row("bitwise_count", np.bitwise_count)
HEAVISIDE = _row("heaviside", np.heaviside,
                 real="{0} > 0 ? ({t})1 : {0} < 0 ? ({t})0 : {0} == 0 ? {1} : {0}")

CONJ = _row("conj", np.conjugate, every="{0}", complex=_parts("{0}.re", "-{0}.im"))
REAL = _row("real", np.real, complex="{0}.re")
IMAG = _row("imag", np.imag, complex="{0}.im")
WITH_REAL = _row("with_real", _with_real, complex=_parts("{1}.re", "{0}.im"))
WITH_IMAG = _row("with_imag", _with_imag, complex=_parts("{0}.re", "{1}.re"))

EXP = _row("exp", np.exp, call="exp")
EXP2 = _row("exp2", np.exp2, call="exp2")
EXPM1 = _row("expm1", np.expm1, call="expm1")
LOG = _row("log", np.log, call="log")
LOG2 = _row("log2", np.log2, call="log2")
LOG10 = _row("log10", np.log10, call="log10")
LOG1P = _row("log1p", np.log1p, call="log1p")
LOGADDEXP = _row("logaddexp", np.logaddexp, real="logaddexp_{t}({0}, {1})", cost=2 * CALL_COST)
LOGADDEXP2 = _row("logaddexp2", np.logaddexp2, cost=2 * CALL_COST)
CBRT = _row("cbrt", np.cbrt, call="cbrt")
HYPOT = _row("hypot", np.hypot, call="hypot")
SIN = _row("sin", np.sin, call="sin")
COS = _row("cos", np.cos, call="cos")
TAN = _row("tan", np.tan, call="tan")
ASIN = _row("asin", np.arcsin, call="asin")
ACOS = _row("acos", np.arccos, call="acos")
ATAN = _row("atan", np.arctan, call="atan")
ATAN2 = _row("atan2", np.arctan2, call="atan2")
SINH = _row("sinh", np.sinh, call="sinh")
COSH = _row("cosh", np.cosh, call="cosh")
TANH = _row("tanh", np.tanh, call="tanh")
ASINH = _row("asinh", np.arcsinh, call="asinh")
ACOSH = _row("acosh", np.arccosh, call="acosh")
ATANH = _row("atanh", np.arctanh, call="atanh")
DEG2RAD = _row("deg2rad", np.deg2rad, real="{0} * (PI_{t} / 180)")
RAD2DEG = _row("rad2deg", np.rad2deg, real="{0} * (180 / PI_{t})")
# fmt: on

COMPARISONS = frozenset({EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL})
REGROUPED = frozenset({ADD, MULTIPLY})
"""The folds whose last bits depend on how their terms are grouped."""
LOGICAL = frozenset({LOGICAL_AND, LOGICAL_OR, LOGICAL_XOR, LOGICAL_NOT})

"""The ufuncs, under the standard's names and NumPy's."""

from ...ops import table
from .ufunc import Ufunc

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_count",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "degrees",
    "divide",
    "equal",
    "exp",
    "exp2",
    "expm1",
    "fabs",
    "fix",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "gcd",
    "greater",
    "greater_equal",
    "heaviside",
    "hypot",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "lcm",
    "ldexp",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "power",
    "rad2deg",
    "radians",
    "reciprocal",
    "remainder",
    "right_shift",
    "rint",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "spacing",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
]  # fmt: skip

abs = absolute = Ufunc(table.ABS, "The absolute value.")
acos = arccos = Ufunc(table.ACOS, "The inverse cosine.")
acosh = arccosh = Ufunc(table.ACOSH, "The inverse hyperbolic cosine.")
add = Ufunc(table.ADD, "`x1 + x2`.")
asin = arcsin = Ufunc(table.ASIN, "The inverse sine.")
asinh = arcsinh = Ufunc(table.ASINH, "The inverse hyperbolic sine.")
atan = arctan = Ufunc(table.ATAN, "The inverse tangent.")
atan2 = arctan2 = Ufunc(table.ATAN2, "The angle of the point `(x2, x1)`.")
atanh = arctanh = Ufunc(table.ATANH, "The inverse hyperbolic tangent.")
bitwise_and = Ufunc(table.BITWISE_AND, "`x1 & x2`.")
bitwise_count = Ufunc(table.BITWISE_COUNT, "The number of 1 bits in the absolute value.")
bitwise_invert = bitwise_not = invert = Ufunc(table.BITWISE_INVERT, "`~x`.")
bitwise_left_shift = left_shift = Ufunc(table.LEFT_SHIFT, "`x1 << x2`.")
bitwise_or = Ufunc(table.BITWISE_OR, "`x1 | x2`.")
bitwise_right_shift = right_shift = Ufunc(table.RIGHT_SHIFT, "`x1 >> x2`.")
bitwise_xor = Ufunc(table.BITWISE_XOR, "`x1 ^ x2`.")
cbrt = Ufunc(table.CBRT, "The cube root.")
ceil = Ufunc(table.CEIL, "The nearest whole number at or above.")
conj = conjugate = Ufunc(table.CONJ, "The complex conjugate.")
copysign = Ufunc(table.COPYSIGN, "The size of `x1` with the sign of `x2`.")
cos = Ufunc(table.COS, "The cosine.")
cosh = Ufunc(table.COSH, "The hyperbolic cosine.")
deg2rad = radians = Ufunc(table.DEG2RAD, "Degrees as radians.")
divide = true_divide = Ufunc(table.DIVIDE, "`x1 / x2`.")
equal = Ufunc(table.EQUAL, "`x1 == x2`.")
exp = Ufunc(table.EXP, "`e ** x`.")
exp2 = Ufunc(table.EXP2, "`2 ** x`.")
expm1 = Ufunc(table.EXPM1, "`exp(x) - 1`, accurate near 0.")
fabs = Ufunc(table.FABS, "The absolute value, as a float.")
float_power = Ufunc(table.FLOAT_POWER, "`x1 ** x2`, in at least float64.")
floor = Ufunc(table.FLOOR, "The nearest whole number at or below.")
floor_divide = Ufunc(table.FLOOR_DIVIDE, "`x1 // x2`.")
fmax = Ufunc(table.FMAX, "The larger of two, ignoring NaN.")
fmin = Ufunc(table.FMIN, "The smaller of two, ignoring NaN.")
fmod = Ufunc(table.FMOD, "The remainder, with the sign of `x1`.")
gcd = Ufunc(table.GCD, "The greatest common divisor.")
greater = Ufunc(table.GREATER, "`x1 > x2`.")
greater_equal = Ufunc(table.GREATER_EQUAL, "`x1 >= x2`.")
heaviside = Ufunc(table.HEAVISIDE, "0 below zero, 1 above, and `x2` at zero.")
hypot = Ufunc(table.HYPOT, "`sqrt(x1**2 + x2**2)`, without overflow.")
isfinite = Ufunc(table.ISFINITE, "Whether a value is neither infinite nor NaN.")
isinf = Ufunc(table.ISINF, "Whether a value is infinite.")
isnan = Ufunc(table.ISNAN, "Whether a value is NaN.")
lcm = Ufunc(table.LCM, "The least common multiple.")
ldexp = Ufunc(table.LDEXP, "`x1 * 2**x2`.")
less = Ufunc(table.LESS, "`x1 < x2`.")
less_equal = Ufunc(table.LESS_EQUAL, "`x1 <= x2`.")
log = Ufunc(table.LOG, "The natural logarithm.")
log1p = Ufunc(table.LOG1P, "`log(1 + x)`, accurate near 0.")
log2 = Ufunc(table.LOG2, "The logarithm to base 2.")
log10 = Ufunc(table.LOG10, "The logarithm to base 10.")
logaddexp = Ufunc(table.LOGADDEXP, "`log(exp(x1) + exp(x2))`, without overflow.")
logaddexp2 = Ufunc(table.LOGADDEXP2, "`log2(2**x1 + 2**x2)`, without overflow.")
logical_and = Ufunc(table.LOGICAL_AND, "Whether both are true.")
logical_not = Ufunc(table.LOGICAL_NOT, "Whether a value is false.")
logical_or = Ufunc(table.LOGICAL_OR, "Whether either is true.")
logical_xor = Ufunc(table.LOGICAL_XOR, "Whether exactly one is true.")
maximum = Ufunc(table.MAXIMUM, "The larger of two, or NaN if either is.")
minimum = Ufunc(table.MINIMUM, "The smaller of two, or NaN if either is.")
multiply = Ufunc(table.MULTIPLY, "`x1 * x2`.")
negative = Ufunc(table.NEGATIVE, "`-x`.")
nextafter = Ufunc(table.NEXTAFTER, "The next float after `x1` towards `x2`.")
not_equal = Ufunc(table.NOT_EQUAL, "`x1 != x2`.")
positive = Ufunc(table.POSITIVE, "`+x`.")
pow = power = Ufunc(table.POW, "`x1 ** x2`.")
rad2deg = degrees = Ufunc(table.RAD2DEG, "Radians as degrees.")
reciprocal = Ufunc(table.RECIPROCAL, "`1 / x`, in the dtype of `x`.")
remainder = mod = Ufunc(table.REMAINDER, "`x1 % x2`, with the sign of `x2`.")
rint = Ufunc(table.RINT, "The nearest whole number, with ties going to the even one.")
sign = Ufunc(table.SIGN, "-1, 0 or 1; for a complex number, `x / abs(x)`.")
signbit = Ufunc(table.SIGNBIT, "Whether the sign bit is set.")
sin = Ufunc(table.SIN, "The sine.")
sinh = Ufunc(table.SINH, "The hyperbolic sine.")
spacing = Ufunc(table.SPACING, "The distance to the next float away from zero.")
sqrt = Ufunc(table.SQRT, "The square root.")
square = Ufunc(table.SQUARE, "`x * x`.")
subtract = Ufunc(table.SUBTRACT, "`x1 - x2`.")
tan = Ufunc(table.TAN, "The tangent.")
tanh = Ufunc(table.TANH, "The hyperbolic tangent.")
trunc = fix = Ufunc(table.TRUNC, "The nearest whole number towards zero.")

"""The maths functions for CPUs, with no table and no branch, so that any compiler vectorises them.

`T` is either float, and `U` or `I` its bits. Each raises the flags that C's function would, though
every lane takes every path: arguments are held to a harmless size, and are compared by their bits,
since `<` calls a NaN invalid. A NaN passes through the arithmetic.
"""

from collections.abc import Sequence

from . import prelude, series


def built_in(**arities: int) -> dict[str, str]:
    """Maths functions that take either float, as the C compiler's own built-ins."""
    calls = {name: f"({', '.join('abc'[:arity])})" for name, arity in arities.items()}
    return {
        name: f"#undef {name}\n#define {name}{given} _Generic((a), "
        f"float: __builtin_{name}f{given}, default: __builtin_{name}{given})"
        for name, given in calls.items()
    }


# The C library finds a remainder one bit at a time. While the quotient is a whole number that a
# float holds, it is at most one too large, and one fused step leaves the remainder exactly.
_REMAINDER = """T NAME(T a, T b) {
  const T size = fabs(b), steps = trunc(fabs(a) / size);
  if (!(steps < 1ul << DIGITS_T && size < INFINITY)) return long_remainder_T(a, b);
  const T rest = fma(-steps, size, fabs(a));
  return copysign(rest < 0 ? rest + size : rest, a);
}"""
CPU_WORDS = {
    **built_in(sqrt=1, fabs=1, floor=1, ceil=1, trunc=1, rint=1, copysign=2, fma=3),
    **{f"fmod_{type}": prelude.typed(_REMAINDER, "fmod", type) for type in ("f32", "f64")},
    # Given the call itself, clang would make it for every element and then choose.
    **{
        f"long_remainder_{type}": f"ROUTINE {type} long_remainder_{type}({type} a, {type} b) "
        "{ return fmod(a, b); }"
        for type in ("f32", "f64")
    },
}

_BITS = {
    # Both ends have one sign, and `near` is the one nearer to zero.
    "within": """U NAME(T x, T near, T far) {
  return bits_of_T(x) - bits_of_T(near) <= bits_of_T(far) - bits_of_T(near);
}""",
    "is_infinity": "U NAME(T x) { return bits_of_T(x) == bits_of_T(INFINITY); }",
    "held": """T NAME(T x, T most) {
  return within_T(fabs(x), most, INFINITY) ? copysign(most, x) : x;
}""",
    "flipped": """T NAME(T x, U sign) {
  return from_bits_T(bits_of_T(x) ^ (sign & bits_of_T(-0.0f)));
}""",
    "from_exponent": "T NAME(U biased) { return from_bits_T(biased << DIGITS_T); }",
    "fraction_of": "U NAME(U bits) { return bits & (((U)1 << DIGITS_T) - 1); }",
}

# exp(x) = 2**n * (1 + growth). A `rounded` number is n plus BIASED_ROUNDER.
_EXPONENTIALS = {
    "octaves": "T NAME(T x) { return MULTIPLY_ADD(x, LOG2_E_T, BIASED_ROUNDER_T); }",
    "growth": "T NAME(T r) { return MULTIPLY_ADD(exp_series_T(r), r * r, r); }",
    "growth_past": """T NAME(T rounded, T x) {
  const T n = rounded - BIASED_ROUNDER_T;
  return growth_T(MULTIPLY_ADD(n, -LN2_LOW_T, MULTIPLY_ADD(n, -LN2_HIGH_T, x)));
}""",
    # In two steps, so that a subnormal result is rounded once. Infinity is no overflow.
    "scaled": """T NAME(T y, T rounded, T x) {
  const U both = bits_of_T(rounded), one = both >> 1;
  return y * from_exponent_T(one) * (is_infinity_T(x) ? x : from_exponent_T(both - one));
}""",
    "halved_exp": """T NAME(T x, T halvings) {
  const T tame = held_T(x, MOST_EXPONENT_T), rounded = octaves_T(tame);
  return scaled_T(1 + growth_past_T(rounded, tame), rounded - halvings, x);
}""",
    "inline_exp": "T NAME(T x) { return halved_exp_T(x, 0); }",
    "inline_exp2": """T NAME(T x) {
  const T tame = held_T(x, BIAS_T + DIGITS_T + 3), rounded = tame + BIASED_ROUNDER_T;
  return scaled_T(1 + growth_T((tame - (rounded - BIASED_ROUNDER_T)) * LN2_T), rounded, x);
}""",
    "inline_expm1": """T NAME(T x) {
  const T tame = within_T(x, -40, -INFINITY) ? -40 : held_T(x, LAST_EXPONENT_T);
  const T rounded = octaves_T(tame), scale = from_exponent_T(bits_of_T(rounded) - BIAS_T - 1);
  const T y = MULTIPLY_ADD(scale, growth_past_T(rounded, tame), scale - 0.5f);
  return within_T(fabs(x), 0, 0x1p-60f) ? x : y + (is_infinity_T(x) ? x : y);
}""",
    "inline_cosh": """T NAME(T x) {
  const T y = halved_exp_T(fabs(x), 1);
  return y + 0.25f / y;
}""",
    "inline_sinh": """T NAME(T x) {
  const T y = halved_exp_T(fabs(x), 1), size = held_T(fabs(x), 2), z = size * size;
  const T small = MULTIPLY_ADD(sinh_series_T(z), z * size, size);
  return copysign(within_T(size, 0, 1) ? small : y - 0.25f / y, x);
}""",
    "inline_tanh": """T NAME(T x) {
  const T size = held_T(fabs(x), 20), z = size * size, rounded = octaves_T(size + size);
  const T scale = from_exponent_T(bits_of_T(rounded) - BIAS_T);
  const T large = 1 - 2 / MULTIPLY_ADD(scale, growth_past_T(rounded, size + size), scale + 1);
  const T small = MULTIPLY_ADD(tanh_series_T(z), z * size, size);
  return copysign(within_T(size, 0, 0.625f) ? small : large, x);
}""",
}

# x = 2**n * m, with m between sqrt(1/2) and sqrt(2). With f = m - 1, log(m) = 2 atanh(f / (2 + f)).
_LOGARITHMS = {
    # The sign's bit gives the exponent room for subnormals.
    "normalised": """U NAME(T x) {
  const U bits = bits_of_T(x), one = bits_of_T(1);
  const U small = bits_of_T(from_bits_T(fraction_of_T(bits) | one) - 1);
  const U both = bits < (U)1 << DIGITS_T ? small : bits + ((U)(BIAS_T - 1) << DIGITS_T);
  return both + (one - bits_of_T(SQRT_HALF_T));
}""",
    "octave": """T NAME(T x) {
  const T rounded = from_bits_T(bits_of_T(ROUNDER_T) | normalised_T(x) >> DIGITS_T);
  return rounded - (ROUNDER_T + 2 * BIAS_T - 1);
}""",
    "mantissa": """T NAME(T x) {
  return from_bits_T(fraction_of_T(normalised_T(x)) + bits_of_T(SQRT_HALF_T));
}""",
    "is_positive": "U NAME(T x) { return bits_of_T(x) - 1 < bits_of_T(INFINITY) - 1; }",
    # log(1 + f) + rest. Where x has no finite logarithm, dividing by zero gives value and flag.
    "log_near_one": """T NAME(T x, T f, T rest) {
  const T odd = x == 0 ? -1 : (I)bits_of_T(x) <= (I)bits_of_T(-INFINITY) ? 0 : x;
  const T s = (is_positive_T(x) ? f : odd) / (is_positive_T(x) ? 2 + f : 0);
  const T z = s * s, bend = 0.5f * f * f;
  return f + MULTIPLY_ADD(s, MULTIPLY_ADD(z, log_series_T(z), bend), rest - bend);
}""",
    "log_from": """T NAME(T x, T f) {
  const T n = octave_T(x);
  return MULTIPLY_ADD(n, LN2_HIGH_T, log_near_one_T(x, f, n * LN2_LOW_T));
}""",
    "inline_log": "T NAME(T x) { return log_from_T(x, mantissa_T(x) - 1); }",
    "inline_log2": """T NAME(T x) {
  return MULTIPLY_ADD(log_near_one_T(x, mantissa_T(x) - 1, 0), LOG2_E_T, octave_T(x));
}""",
    "inline_log10": """T NAME(T x) {
  const T n = octave_T(x), part = log_near_one_T(x, mantissa_T(x) - 1, 0);
  return MULTIPLY_ADD(n, LOG10_2_HIGH_T, MULTIPLY_ADD(part, LOG10_E_T, n * LOG10_2_LOW_T));
}""",
    # What adding one has rounded off is put back, on the mantissa's scale.
    "inline_log1p": """T NAME(T x) {
  const T tame = held_T(x, 0x1p60f), sum = 1 + tame, m = mantissa_T(1 + x);
  const T scale = from_bits_T(bits_of_T(m) - bits_of_T(sum) + bits_of_T(1));
  return copysign(log_from_T(1 + x, MULTIPLY_ADD(tame - (sum - 1), scale, m - 1)), x);
}""",
    # log(1 + near), or else log(2 x) if x is too large to square.
    "area": """T NAME(T x, T near) {
  const U is_far = within_T(fabs(x), 0x1p60f, INFINITY);
  return inline_log1p_T(is_far ? x : near) + (is_far ? LN2_T : 0);
}""",
    "inline_asinh": """T NAME(T x) {
  const T size = held_T(fabs(x), 0x1p60f), z = size * size;
  return copysign(area_T(fabs(x), size + z / (1 + sqrt(1 + z))), x);
}""",
    "inline_acosh": """T NAME(T x) {
  const T tame = held_T(x, 0x1p60f), past = tame - 1;
  return area_T(x, past + sqrt(past * (fabs(tame) + 1)));
}""",
    "inline_atanh": """T NAME(T x) {
  const T ratio = fabs(x) / (1 - fabs(x));
  return copysign(0.5f * inline_log1p_T(ratio + ratio), x);
}""",
}

_ROOTS = {
    "inline_cbrt": """T NAME(T x) {
  const T n = octave_T(fabs(x)), m = mantissa_T(fabs(x));
  const T rounded = MULTIPLY_ADD(n, 0.333333f, ROUNDER_T), left = n - 3 * (rounded - ROUNDER_T);
  const T factor = MULTIPLY_ADD(MULTIPLY_ADD(left, CBRT_BEND_T, CBRT_SLOPE_T), left, 1);
  const T y = cbrt_series_T(m - 1) * factor, z = y * y;
  const T cube = m * from_exponent_T(bits_of_T(left + ROUNDER_T) + BIAS_T);
  const T root = y - MULTIPLY_ADD(z, y, -cube) / (3 * z);
  const T size = root * from_exponent_T(bits_of_T(rounded) + BIAS_T);
  return is_positive_T(fabs(x)) ? copysign(size, x) : x;
}""",
    "inline_hypot": """T NAME(T x, T y) {
  const U a = bits_of_T(fabs(x)) >> DIGITS_T, b = bits_of_T(fabs(y)) >> DIGITS_T;
  const U top = a > b ? a : b, capped = top < 2 * BIAS_T ? top : 2 * BIAS_T - 1;
  const U biased = capped | (capped == 0);
  const T down = from_exponent_T(2 * BIAS_T - biased), p = x * down, q = y * down;
  const T size = sqrt(MULTIPLY_ADD(p, p, q * q)) * from_exponent_T(biased);
  return is_infinity_T(fabs(x)) | is_infinity_T(fabs(y)) ? INFINITY : size;
}""",
}

_ARCS = {
    # asin(|x|) up to a half, and from there acos(|x|) / 2.
    "short_arc": """T NAME(T x) {
  const T size = held_T(fabs(x), 2);
  const U is_near = within_T(size, 0, 0.5f);
  const T z = is_near ? size * size : 0.5f - 0.5f * size, r = is_near ? size : sqrt(z);
  return MULTIPLY_ADD(asin_series_T(z), z * r, r);
}""",
    "quarters_less": """T NAME(T quarters, T angle) {
  return MULTIPLY_ADD(quarters, HALF_PI_HIGH_T, MULTIPLY_ADD(quarters, HALF_PI_LOW_T, -angle));
}""",
    "inline_asin": """T NAME(T x) {
  const T arc = short_arc_T(x), far = (HALF_PI_HIGH_T - (arc + arc)) + HALF_PI_LOW_T;
  return copysign(within_T(held_T(fabs(x), 2), 0, 0.5f) ? arc : far, x);
}""",
    "inline_acos": """T NAME(T x) {
  const T arc = copysign(short_arc_T(x), x);
  const U is_near = within_T(held_T(fabs(x), 2), 0, 0.5f);
  return quarters_less_T(is_near ? 1 : 1 - copysign((T)1, x), is_near ? arc : -(arc + arc));
}""",
    # The angle of (x, y) from the nearest axis or diagonal, and then from the first axis.
    "direction": """T NAME(T y, T x) {
  const T a = fabs(y), b = fabs(x);
  const U is_steep = bits_of_T(a) > bits_of_T(b);
  const T low = is_steep ? b : a, high = is_steep ? a : b;
  const U is_diagonal = bits_of_T(low + low) > bits_of_T(high);
  const T under = is_diagonal ? low + high : high;
  const T t = (is_diagonal ? low - high : low) / (under + (T)(under == 0 ? 1 : 0)), z = t * t;
  const T arc = MULTIPLY_ADD(atan_series_T(z), z * t, t);
  const T quarters = is_diagonal ? 0.5f : is_steep ? 1 : 0;
  const T turned = 1 - flipped_T(1 - quarters, bits_of_T(x));
  return copysign(quarters_less_T(turned, flipped_T(is_steep ? arc : -arc, bits_of_T(x))), y);
}""",
    "inline_atan": "T NAME(T x) { return direction_T(held_T(x, 0x1p60f), 1); }",
    "inline_atan2": """T NAME(T y, T x) {
  return direction_T(held_T(y, HUGE_T), held_T(x, HUGE_T));
}""",
    "is_rare_atan2": """U NAME(T y, T x) {
  return within_T(fabs(y), HUGE_T, INFINITY) | within_T(fabs(x), HUGE_T, INFINITY);
}""",
}

# These take what a product has rounded off from `fma`, which is slow unless the CPU has it.
_FUSED = {
    # sin(|x| + quarters * pi / 2)
    "wave": """T NAME(T x, U quarters) {
  const T size = held_T(fabs(x), MOST_ANGLE_T), rounded = fma(size, QUARTERS_T, ROUNDER_T);
  const T n = ROUNDER_T - rounded;
  const T r = fma(n, HALF_PI_REST_T, fma(n, HALF_PI_LOW_T, fma(n, HALF_PI_HIGH_T, size)));
  const T z = r * r, sine = fma(sin_series_T(z), z * r, r);
  const T cosine = fma(fma(cos_series_T(z), z, -0.5f), z, 1);
  const U turn = bits_of_T(rounded) + quarters;
  return flipped_T(turn & 1 ? cosine : sine, turn << (8 * sizeof(T) - 2));
}""",
    "inline_sin": "T NAME(T x) { return flipped_T(wave_T(x, 0), bits_of_T(x)); }",
    "inline_cos": "T NAME(T x) { return wave_T(x, 1); }",
    "inline_tan": "T NAME(T x) { return inline_sin_T(x) / inline_cos_T(x); }",
    **{
        f"is_rare_{name}": "U NAME(T x) { return within_T(fabs(x), MOST_ANGLE_T, INFINITY); }"
        for name in ("sin", "cos", "tan")
    },
    "exp_of_sum": """T NAME(T x, T small) {
  const T tame = held_T(x, MOST_EXPONENT_T), rounded = octaves_T(tame);
  const T n = BIASED_ROUNDER_T - rounded, high = fma(n, LN2_HIGH_T, tame);
  const T low = fma(n, LN2_LOW_T, small), r = high + low, sum = 1 + high;
  return scaled_T(sum + fma(fine_exp_series_T(r), r * r, 1 - sum + high + low), rounded, x);
}""",
    # The exponent magnifies the error of a logarithm, so each step keeps a second, `low` part.
    "finite_power": """T NAME(T x, T y) {
  const T n = octave_T(x), f = mantissa_T(x) - 1, inverse = 1 / (2 + f), s = f * inverse;
  const T s_low = fma(-s, f, f - (s + s)) * inverse, z = s * s, cube = z * s;
  const T cube_low = fma(fma(s, s, -z), s, fma(z, s, -cube)), third = cube * TWO_THIRDS_HIGH_T;
  const T third_low = fma(cube, TWO_THIRDS_LOW_T, fma(cube, TWO_THIRDS_HIGH_T, -third));
  const T whole = n * LN2_HIGH_T, two = whole + (s + s), three = two + third;
  const T lost = (whole - two + (s + s)) + (two - three + third) + third_low;
  const T small = fma(cube_low, TWO_THIRDS_HIGH_T, fma(s_low + s_low, 1 + z, lost));
  const T rest = fma(pow_series_T(z), cube * z, fma(n, LN2_LOW_T, small));
  const T high = three + rest, low = three - high + rest, product = y * high;
  return exp_of_sum_T(product, held_T(fma(y, low, fma(y, high, -product)), 0x1p-10f));
}""",
    "is_plain_power": """U NAME(T x, T y) {
  const U is_real = (bits_of_T(x) < bits_of_T(-0.0f)) | (y == rint(y));
  return is_positive_T(fabs(x)) & is_real & within_T(fabs(y), 0, 0x1p60f);
}""",
    # A positive power of zero, infinity or NaN is itself, but for the sign.
    "inline_pow": """T NAME(T x, T y) {
  const U plain = -is_plain_power_T(x, y);
  const T size = finite_power_T(fabs(x), from_bits_T(bits_of_T(y) & plain)), halved = 0.5f * y;
  const U is_odd = (y == rint(y)) & (halved != rint(halved));
  return flipped_T(plain ? size : fabs(x), is_odd ? bits_of_T(x) : 0);
}""",
    "is_rare_pow": """U NAME(T x, T y) {
  return (is_plain_power_T(x, y) ^ 1) & (is_positive_T(fabs(x)) | (is_positive_T(y) ^ 1));
}""",
    "tail": """T NAME(T size) {
  const T u = size / (size + 4), z = size * size;
  const T factor = fma(erfc_series_T(u + u - 1), u, 1) / fma(size, 2, 1);
  return factor * exp_of_sum_T(-z, fma(-size, size, z));
}""",
    "inline_erfc": """T NAME(T x) {
  return 1 - copysign((T)1, x) + copysign(tail_T(held_T(fabs(x), 28)), x);
}""",
    "inline_erf": """T NAME(T x) {
  const T size = held_T(fabs(x), 6), small = fma(erf_series_T(size * size), size, size);
  return copysign(within_T(size, 0, 1) ? small : 1 - tail_T(size), x);
}""",
}
_ROUTINES = _BITS | _EXPONENTIALS | _LOGARITHMS | _ROOTS | _ARCS | _FUSED


def definition(name: str) -> str | None:
    """That of a routine here, or of one of their constants and polynomials."""
    stem, _, type = name.rpartition("_")
    if type not in ("f32", "f64"):
        return None
    if stem in _ROUTINES:
        return prelude.typed(_ROUTINES[stem], stem, type)
    return series.definition(stem, type)


def loop(function: str, type: str, operands: Sequence[str], fuses: bool) -> str:
    """The statements that set `result[:count]`. The C library takes what no routine here does."""
    given, stem = ", ".join(f"{operand}[l]" for operand in operands), f"inline_{function}"
    each, library = "for (idx l = 0; l < count; l++)", f"result[l] = {function}({given});"
    if stem not in _ROUTINES or (stem in _FUSED and not fuses):
        return f"{each} {library}"
    ours = f"result[l] = {stem}_{type}({given});"
    if f"is_rare_{function}" not in _ROUTINES:
        return f"INTERLEAVE {each} {ours}"
    is_rare = f"is_rare_{function}_{type}({given})"
    return (
        f"u{type[1:]} rare = 0;\n  INTERLEAVE {each} {{ {ours} rare |= {is_rare}; }}\n"
        f"  if (rare) {each} if ({is_rare}) {library}"
    )

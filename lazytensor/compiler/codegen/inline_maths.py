"""The commonest maths functions for CPUs, as code that is quicker inline than the C library's.

Those of float32 have no table and no branch, so a compiler vectorises them. Their
polynomials are minimax fits, each good to a tenth of a unit in the last place.
"""

SINGLE_INSTRUCTIONS = "sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign"


def built_in(*names: str) -> dict[str, str]:
    """Maths functions that take either float, as the C compiler's own built-ins."""
    return {
        name: f"#undef {name}\n#define {name}(a, ...) _Generic((a), "
        f"float: __builtin_{name}f(a, ##__VA_ARGS__), default: __builtin_{name}(a, ##__VA_ARGS__))"
        for name in names
    }


# The C library finds a remainder one bit at a time. While the quotient is a whole number that a
# float holds, it is at most one too large, and one fused step leaves the remainder exactly.
_REMAINDER = """FUNCTION {0} fmod_{0}({0} a, {0} b) {{
  const {0} size = fabs(b), steps = trunc(fabs(a) / size);
  if (!(steps < 1ul << DIGITS_{0} && size < INFINITY)) return fmod(a, b);
  const {0} rest = fma(-steps, size, fabs(a));
  return copysign(rest < 0 ? rest + size : rest, a);
}}"""

INLINE_MATHS = {
    **built_in("fma"),
    **{f"fmod_{type}": _REMAINDER.format(type) for type in ("f32", "f64")},
    # exp(x) = 2**n * exp(r), scaled in two steps so that subnormal results are rounded once.
    "inline_exp_f32": """FUNCTION f32 inline_exp_f32(f32 x) {
  const f32 held = copysign(104.0f < fabs(x) ? 104.0f : fabs(x), x);
  const f32 shifted = MULTIPLY_ADD(held, 0x1.715476p0f, 0x1.8p23f), n = shifted - 0x1.8p23f;
  const f32 r = MULTIPLY_ADD(n, -0x1.7f7d1cp-20f, MULTIPLY_ADD(n, -0x1.62e4p-1f, held));
  f32 p = MULTIPLY_ADD(0x1.6a23fp-10f, r, 0x1.123a0ap-7f);
  p = MULTIPLY_ADD(p, r, 0x1.5558f2p-5f);
  p = MULTIPLY_ADD(p, r, 0x1.555492p-3f);
  p = MULTIPLY_ADD(p, r, 0x1.fffffcp-2f);
  const u32 both = bits_of_f32(shifted) - (0x4b400000 - 254), one = both >> 1;
  const f32 near_one = MULTIPLY_ADD(p, r * r, r) + 1;
  return near_one * from_bits_f32(one << 23) * from_bits_f32((both - one) << 23);
}""",
    "inline_tanh_f32": """FUNCTION f32 inline_tanh_f32(f32 x) {
  const f32 size = fabs(x), s = x * x;
  f32 p = MULTIPLY_ADD(-0x1.76ac18p-8f, s, 0x1.5256d6p-6f);
  p = MULTIPLY_ADD(p, s, -0x1.b84448p-5f);
  p = MULTIPLY_ADD(p, s, 0x1.110768p-3f);
  p = MULTIPLY_ADD(p, s, -0x1.555534p-2f);
  const f32 small = MULTIPLY_ADD(p, s * size, size);
  const f32 large = 1 - 2 / (inline_exp_f32(size + size) + 1);
  return copysign(size < 0.625f ? small : large, x);
}""",
    # log(x) = n * log(2) + log(1 + m), with 1 + m between sqrt(1/2) and sqrt(2).
    "inline_log_f32": """FUNCTION f32 inline_log_f32(f32 x) {
  const f32 scale = x < 0x1p-126f ? 0x1p23f : 1.0f, excess = x < 0x1p-126f ? 23.0f : 0.0f;
  const u32 bits = bits_of_f32(x * scale) - 0x3f3504f3;
  const f32 n = (f32)((i32)bits >> 23) - excess;
  const f32 m = from_bits_f32((bits & 0x7fffff) + 0x3f3504f3) - 1;
  f32 p = MULTIPLY_ADD(-0x1.389e2cp-4f, m, 0x1.0557a2p-3f);
  p = MULTIPLY_ADD(p, m, -0x1.0d87a2p-3f);
  p = MULTIPLY_ADD(p, m, 0x1.22dac4p-3f);
  p = MULTIPLY_ADD(p, m, -0x1.54721cp-3f);
  p = MULTIPLY_ADD(p, m, 0x1.99ap-3f);
  p = MULTIPLY_ADD(p, m, -0x1.000228p-2f);
  p = MULTIPLY_ADD(p, m, 0x1.555554p-2f);
  const f32 rest = MULTIPLY_ADD(MULTIPLY_ADD(p, m, -0.5f), m * m, n * 0x1.7f7d1cp-20f);
  const f32 usual = MULTIPLY_ADD(n, 0x1.62e4p-1f, rest + m);
  const f32 unusual = x == 0 ? -INFINITY : x < 0 ? NAN : x;
  return (x > 0) & (x < INFINITY) ? usual : unusual;
}""",
}

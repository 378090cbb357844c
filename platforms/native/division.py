"""Integer `//` and `%` by way of floats, since no CPU divides a vector of integers."""

from lazytensor.compiler.codegen.prelude import typed

# A float with more digits than the dividend can't round a fraction up to a whole number.
_NARROW = "T NAME(T a, T b) { return b == 0 ? 0 : (T)((REAL)a / (REAL)(b | (b == 0))); }"
# Each estimate is a little low. The second one, of what the first has left, is at most one short.
_WIDE = """T NAME(T a, T b) {
  const f64 inverse = (1 - 0x1p-50) / (f64)(b | (b == 0));
  const T rough = (T)((f64)a * inverse), rest = a - rough * b, more = (T)((f64)rest * inverse);
  return b == 0 ? 0 : rough + more + (rest - more * b >= b);
}"""
_SIGNED = """T NAME(T a, T b) {
  const SIZE top = a < 0 ? 0 - (SIZE)a : a, bottom = b < 0 ? 0 - (SIZE)b : b;
  const SIZE is_negative = ((a ^ b) < 0) & (a != 0) & (b != 0);
  return floor_divide_SIZE(top - is_negative, bottom) ^ (0 - is_negative);
}"""
_REMAINDER = "T NAME(T a, T b) { return b == 0 ? 0 : (T)((U)a - (U)floor_divide_T(a, b) * (U)b); }"


def definitions(wide: bool) -> dict[str, str]:
    """Those for 64 bits repay only on a CPU that converts and multiplies `wide` lanes."""
    found = {}
    for bits in (8, 16, 32, 64) if wide else (8, 16, 32):
        unsigned = _WIDE if bits == 64 else _NARROW.replace("REAL", "f64" if bits > 16 else "f32")
        quotients = {f"u{bits}": unsigned, f"i{bits}": _SIGNED.replace("SIZE", f"u{bits}")}
        for type, quotient in quotients.items():
            for stem, template in {"floor_divide": quotient, "remainder": _REMAINDER}.items():
                found[f"{stem}_{type}"] = typed(template, stem, type)
    return found

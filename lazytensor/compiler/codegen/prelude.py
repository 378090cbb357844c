"""The types and small functions that kernels use. A kernel's source gets only those it names."""

from __future__ import annotations

import re
from collections.abc import Callable

from ...ops.pcg import MULTIPLIER
from ...ops.random import KEY_STEPS, MULTIPLIERS, ROUNDS
from ..kernel.arithmetic import part_type, unsigned_type

_WORD = re.compile(r"\b[A-Za-z_]\w*")
_TYPED = re.compile(r"(\w+?)_([biufc](?:8|16|32|64|128))")

_PLAIN = {
    "smaller": "FUNCTION idx smaller(idx a, idx b) { return a < b ? a : b; }",
    "larger": "FUNCTION idx larger(idx a, idx b) { return a > b ? a : b; }",
    "quotient": "FUNCTION idx quotient(idx a, idx b) { return (uidx)a / (uidx)b; }",
    "residue": "FUNCTION idx residue(idx a, idx b) { return (uidx)a % (uidx)b; }",
    "wrapped": "FUNCTION idx wrapped(idx a, idx b) { return a < b ? a : a - b; }",
    "NEEDED_HERE": "#define NEEDED_HERE(a)",
    "READ_RUN": "#define READ_RUN(to, from, count, array) \\\n"
    "  UNROLL for (int k = 0; k < count; k++) to[k] = (from)[k]",
    "FUNCTION": "#define FUNCTION static inline __attribute__((always_inline))",
    "ROUTINE": "#define ROUTINE static __attribute__((noinline))",
    "RESTRICT": "#define RESTRICT restrict",
    "UNROLL": '#define UNROLL _Pragma("unroll")',
    "ROLLED": '#define ROLLED _Pragma("unroll 1")',
    "ALIGNED": "#define ALIGNED __attribute__((aligned(16)))",
    "TO_INTEGER": "#define TO_INTEGER(a) (a)",
    "c64": "typedef struct { f32 re, im; } c64;",
    "c128": "typedef struct { f64 re, im; } c128;",
    "w128": "typedef struct { u64 high, low; } w128;",
    "w256": "typedef struct { u64 a, b, c, d; } w256;",
    "PI_f32": "#define PI_f32 3.14159265358979323846f",
    "PI_f64": "#define PI_f64 3.14159265358979323846",
    "BIAS_f32": "#define BIAS_f32 127",
    "BIAS_f64": "#define BIAS_f64 1023",
    "DIGITS_f32": "#define DIGITS_f32 23",
    "DIGITS_f64": "#define DIGITS_f64 52",
    "philox": f"""FUNCTION w256 philox(i64 block, u64 key0, u64 key1, u64 draw) {{
  w256 x = {{(u64)block + 1, draw, 0, 0}};
  UNROLL for (int turn = 0; turn < {ROUNDS}; turn++) {{
    const w256 y = {{
      HIGH_PRODUCT(x.c, (u64){MULTIPLIERS[1]:#x}) ^ x.b ^ key0, x.c * (u64){MULTIPLIERS[1]:#x},
      HIGH_PRODUCT(x.a, (u64){MULTIPLIERS[0]:#x}) ^ x.d ^ key1, x.a * (u64){MULTIPLIERS[0]:#x}}};
    x = y;
    key0 += (u64){KEY_STEPS[0]:#x};
    key1 += (u64){KEY_STEPS[1]:#x};
  }}
  return x;
}}""",
    "philox_word": """FUNCTION u64 philox_word(w256 x, i64 k) {
  return k == 0 ? x.a : k == 1 ? x.b : k == 2 ? x.c : x.d;
}""",
    "wide": "FUNCTION w128 wide(u64 high, u64 low) { const w128 x = {high, low}; return x; }",
    "wide_step": """FUNCTION w128 wide_step(w128 a, w128 b, w128 c) {
  const u64 low = a.low * b.low + c.low, cross = a.high * b.low + a.low * b.high;
  return wide(HIGH_PRODUCT(a.low, b.low) + cross + c.high + (low < c.low), low);
}""",
    "PCG_FACTOR": f"#define PCG_FACTOR(less) wide({MULTIPLIER >> 64:#x}, "
    f"{MULTIPLIER % 2**64:#x} - less)",
    "pcg_word": """FUNCTION u64 pcg_word(w128 jump, w128 start, w128 increment, int ahead) {
  const w128 next = wide_step(start, PCG_FACTOR(0), increment);
  const w128 near = wide_step(start, PCG_FACTOR(1), increment);
  const w128 far = wide_step(next, PCG_FACTOR(1), increment);
  const w128 state = wide_step(jump, ahead ? far : near, ahead ? next : start);
  const u64 folded = state.high ^ state.low, turn = state.high >> 58;
  return folded >> turn | folded << (-turn & 63);
}""",
    # A spare half comes first, and so moves every other half along by one.
    "pcg_half": """FUNCTION u32 pcg_half(w128 jump, w128 start, w128 increment, u64 spare, i64 k) {
  const int moved = spare >> 32, odd = k & 1;
  const u64 word = pcg_word(jump, start, increment, odd | !moved);
  return moved & (k == 0) ? spare : odd ^ moved ? word >> 32 : word;
}""",
    "from_bfloat16": "FUNCTION f32 from_bfloat16(u16 h) { return from_bits_f32((u32)h << 16); }",
    "to_bfloat16": """FUNCTION u16 to_bfloat16(f32 x) {
  const u32 bits = bits_of_f32(x);
  return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}""",
    # Scaling by a power of two moves the exponent, and leaves subnormals to the hardware.
    "from_float16": """FUNCTION f32 from_float16(u16 h) {
  const u32 size = (u32)(h & 0x7fff) << 13, sign = (u32)(h & 0x8000) << 16;
  const u32 small = bits_of_f32(from_bits_f32(size + (113u << 23)) - 0x1p-14f);
  const u32 large = size + (size >= 31u << 23 ? 224u << 23 : 112u << 23);
  return from_bits_f32(sign | (size < 1u << 23 ? small : large));
}""",
    # Adding a half makes the hardware round at the last place of a subnormal.
    "to_float16": """FUNCTION u16 to_float16(f32 x) {
  const u32 bits = bits_of_f32(x), size = bits & 0x7fffffff;
  const u32 small = bits_of_f32(from_bits_f32(size) + 0.5f) - (126u << 23);
  const u32 normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const u32 huge = size > 0x7f800000 ? 0x7e00 : 0x7c00;
  return (bits >> 16 & 0x8000) | (size < 113u << 23 ? small : size < 143u << 23 ? normal : huge);
}""",
    # An inexact float with its last bit set rounds to a half just as the double would.
    "to_odd_f32": """FUNCTION f32 to_odd_f32(f64 x) {
  const f32 near = (f32)x;
  const u32 inwards = bits_of_f32(near) - (fabs((f64)near) > fabs(x));
  return near == x || x != x ? near : from_bits_f32(inwards | 1);
}""",
    "whole_to_odd": """FUNCTION f32 whole_to_odd(u64 x) {
  const u32 exponent = bits_of_f32((f32)x) >> 23, shift = exponent > 149 ? exponent - 149 : 0;
  const u64 kept = x >> shift;
  return (f32)(kept | (kept << shift != x)) * from_bits_f32((127 + shift) << 23);
}""",
}

# In these, `T` is the type, `U` its unsigned twin and `R` the type of its parts.
_SIGNED = {
    "floor_divide": """T NAME(T a, T b) {
  return b == 0 ? (T)0 : b == -1 ? (T)(0 - (U)a) : (T)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}""",
    "fmod": "T NAME(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }",
    "remainder": """T NAME(T a, T b) {
  const T rest = fmod_T(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}""",
    "power": """T NAME(T base, T exponent) {
  U result = 1, square = base;
  for (; exponent > 0; exponent >>= 1, square *= square) result *= exponent & 1 ? square : 1;
  return result;
}""",
}
_UNSIGNED = _SIGNED | {
    "floor_divide": "T NAME(T a, T b) { return b == 0 ? 0 : a / b; }",
    "fmod": "T NAME(T a, T b) { return b == 0 ? 0 : a % b; }",
}
_REAL = {
    "bits_of": "U NAME(T x) { union { T value; U bits; } both; both.value = x; return both.bits; }",
    "from_bits": "T NAME(U x) { union { T value; U bits; } as; as.bits = x; return as.value; }",
    "maximum": "T NAME(T a, T b) { return (a > b) | (a != a) ? a : b; }",
    "minimum": "T NAME(T a, T b) { return (a < b) | (a != a) ? a : b; }",
    "floor_divide": """T NAME(T a, T b) {
  if (b == 0) return a / b;
  const T rest = fmod_T(a, b), steps = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
  return copysign(floor(steps) + (steps - floor(steps) > (T)0.5f), copysign((T)1, a) * b);
}""",
    "remainder": """T NAME(T a, T b) {
  const T rest = fmod_T(a, b);
  return rest == 0 ? copysign((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}""",
    "fmod": "T NAME(T a, T b) { return fmod(a, b); }",
    # A dialect may have quicker ones, which clear `sure` where they can't round correctly.
    "quick_divide": "T NAME(T a, T b, int* sure) { return a / b; }",
    "quick_reciprocal": "T NAME(T a, int* sure) { return 1 / a; }",
    "quick_sqrt": "T NAME(T a, int* sure) { return sqrt(a); }",
    # The step that may round comes last.
    "ldexp": """T NAME(T x, i64 n) {
  const i64 last = normal_T(n), middle = normal_T(n - last), first = normal_T(n - last - middle);
  return x * two_to_T(first) * two_to_T(middle) * two_to_T(last);
}""",
    "normal": "i64 NAME(i64 n) { return n > BIAS_T ? BIAS_T : n < 1 - BIAS_T ? 1 - BIAS_T : n; }",
    "two_to": "T NAME(i64 n) { return from_bits_T((U)(n + BIAS_T) << DIGITS_T); }",
    "exponent": """i32 NAME(T x) {
  const T size = fabs(x), scaled = size < 1 ? size * two_to_T(64) : size;
  const i32 found = (i32)(bits_of_T(scaled) >> DIGITS_T) - (BIAS_T - 1) - (size < 1 ? 64 : 0);
  return (size > 0) & (size < INFINITY) ? found : 0;
}""",
    "carry": """void NAME(T* run, T* total, T* error) {
  const T term = *run - *error, sum = *total + term;
  *error = fabs(sum) < INFINITY ? (sum - *total) - term : (T)0;
  *total = sum;
  *run = 0;
}""",
}
_COMPLEX = {
    "make": "T NAME(R re, R im) { T z = {re, im}; return z; }",
    "multiply": """T NAME(T a, T b) {
  return make_T(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}""",
    "divide": """T NAME(T a, T b) {
  if (b.re == 0 && b.im == 0) return make_T(a.re / fabs(b.re), a.im / fabs(b.im));
  if (fabs(b.re) >= fabs(b.im)) {
    const R ratio = b.im / b.re, scale = 1 / (b.re + b.im * ratio);
    return make_T((a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale);
  }
  const R ratio = b.re / b.im, scale = 1 / (b.im + b.re * ratio);
  return make_T((a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale);
}""",
    "nan": "int NAME(T z) { return z.re != z.re || z.im != z.im; }",
    "equal": "int NAME(T a, T b) { return a.re == b.re && a.im == b.im; }",
    "less": """int NAME(T a, T b) {
  return (a.re < b.re && a.im == a.im && b.im == b.im) || (a.re == b.re && a.im < b.im);
}""",
}
_BY_KIND = {"i": _SIGNED, "u": _UNSIGNED, "f": _REAL, "c": _COMPLEX}


def definition(name: str) -> str | None:
    """The portable definition of a name, if it is one of the prelude's."""
    match = _TYPED.fullmatch(name)
    if name in _PLAIN or match is None:
        return _PLAIN.get(name)
    stem, type = match.groups()
    template = _BY_KIND.get(type[0], {}).get(stem)
    return template and typed(template, stem, type)


def typed(template: str, stem: str, type: str) -> str:
    """A template's function for one type."""
    words = {"NAME": f"{stem}_{type}", "T": type, "U": unsigned_type(type), "R": part_type(type)}
    words["I"] = f"i{type[1:]}"
    return "FUNCTION " + re.sub(r"(?<![A-Za-z])(NAME|[TUIR])\b", lambda m: words[m[0]], template)


def definitions(source: str, define: Callable[[str], str | None]) -> list[str]:
    """The definitions that some source needs, each after those that it needs itself."""
    seen: set[str] = set()
    found: list[str] = []

    def visit(text: str) -> None:
        for name in _WORD.findall(text):
            if name not in seen:
                seen.add(name)
                if (defined := define(name)) is not None:
                    visit(defined)
                    found.append(defined)

    visit(source)
    return found

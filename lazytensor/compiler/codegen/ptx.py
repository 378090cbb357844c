"""What NVIDIA's assembly does better than portable code, in CUDA C and in OpenCL C alike.

The dialect defines `ARCHITECTURE`: 900 for compute capability 9.0.
"""

from .prelude import definition


def _extreme(name: str) -> str:
    """From Ampere on, one instruction picks the larger or the smaller float and keeps a NaN."""
    return f"""#if ARCHITECTURE >= 800
FUNCTION f32 {name}(f32 a, f32 b) {{
  asm("{name[:3]}.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}}
#else
{definition(name)}
#endif"""


WORDS = {
    **{name: _extreme(name) for name in ("maximum_f32", "minimum_f32")},
    # The assembler drops the cast, which lets one constraint take every type.
    "NEEDED_HERE": '#define NEEDED_HERE(a) asm volatile("" :: "f"((f32)(a)))',
    # Newton's steps round correctly if no remainder underflows. What overflows ends as NaN.
    "refined_inverse": """FUNCTION f32 refined_inverse(f32 a) {
  f32 rough;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(a));
  return fma(rough, fma(-a, rough, 1.0f), rough);
}""",
    "quick_reciprocal_f32": """FUNCTION f32 quick_reciprocal_f32(f32 a, int* sure) {
  const f32 found = refined_inverse(a);
  *sure &= fabs(found) >= 0x1p-100f;
  return found;
}""",
    "quick_divide_f32": """FUNCTION f32 quick_divide_f32(f32 a, f32 b, int* sure) {
  const f32 inverse = refined_inverse(b), near = a * inverse;
  const f32 found = fma(inverse, fma(-b, near, a), near);
  *sure &= (fabs(a) >= 0x1p-100f) & (fabs(found) >= 0x1p-100f);
  return found;
}""",
    "quick_sqrt_f32": """FUNCTION f32 quick_sqrt_f32(f32 a, int* sure) {
  f32 inverse;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(a));
  const f32 near = fabs(a) * inverse, found = fma(fma(-near, near, a), inverse * 0.5f, near);
  *sure &= found >= 0x1p-50f;
  return found;
}""",
}

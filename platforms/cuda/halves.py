"""Ops on 16-bit floats, restated so that Ampere and its successors do two in one instruction.

But for `exp`, each gives the bits that computing in float32 and then rounding would.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lazytensor.compiler.kernel import values
from lazytensor.compiler.kernel.arithmetic import rounded
from lazytensor.compiler.kernel.values import (
    APPLY,
    CALL,
    FOLD,
    FORMULA,
    NARROW,
    SELECT,
    WIDEN,
    Value,
    formula,
)
from lazytensor.ops.table import ADD, DIVIDE, MAXIMUM, MINIMUM, MULTIPLY, SUBTRACT
from lazytensor.runtime.types import DType

SHORT_NAMES = {"float16": "f16", "bfloat16": "bf16"}
_TYPED = {
    "rounded": """FUNCTION u32 rounded_NAME(f32 low, f32 high) {
  u32 both;
  asm("cvt.rn.SHORTx2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
}""",
    "fused": """FUNCTION u32 fused_NAME(u32 a, u32 b, u32 c) {
  asm("fma.rn.SHORTx2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}""",
}
WORDS = {
    **{
        f"{word}_{name}": text.replace("NAME", name).replace("SHORT", short)
        for word, text in _TYPED.items()
        for name, short in SHORT_NAMES.items()
    },
    "pair_of": """FUNCTION u32 pair_of(u16 low, u16 high) {
  u32 both;
  asm("mov.b32 %0, {%1, %2};" : "=r"(both) : "h"(low), "h"(high));
  return both;
}""",
    "unpair": """FUNCTION void unpair(u32 both, u16* low, u16* high) {
  asm("mov.b32 {%0, %1}, %2;" : "=h"(*low), "=h"(*high) : "r"(both));
}""",
    "widen_float16": """FUNCTION void widen_float16(u32 both, f32* low, f32* high) {
  u16 a, b;
  unpair(both, &a, &b);
  *low = from_float16(a), *high = from_float16(b);
}""",
    "widen_bfloat16": """FUNCTION void widen_bfloat16(u32 both, f32* low, f32* high) {
  *low = from_bits_f32(both << 16), *high = from_bits_f32(both & 0xffff0000);
}""",
    "rough_exp2": """FUNCTION f32 rough_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}""",
}
_FUSED = {f"(u16)fused_{name}({{0}}, {{1}}, {{2}})": f"fused_{name}" for name in SHORT_NAMES}


def is_paired(value: Value) -> bool:
    return value.kind in (NARROW, WIDEN) or (value.kind == FORMULA and value.detail in _FUSED)


def paired(value: Value, low: list[str], high: list[str], places: str) -> str:
    """The statement that puts two lanes of a value in their places, given those of its operands."""
    if value.kind == NARROW:
        return f"unpair(rounded_{value.detail.name}({low[0]}, {high[0]}), {places});"
    words = ", ".join(map("pair_of({}, {})".format, low, high))
    if value.kind == WIDEN:
        return f"widen_{value.detail.name}({words}, {places});"
    return f"unpair({_FUSED[value.detail]}({words}), {places});"


def simplified(value: Value, operands: list[Value]) -> Value:
    """The rule for `Kernel.transformed`. Rounding can wait until after a choice or an extreme."""
    if value.kind == SELECT and _bits(operands[1:], dtype := operands[1].detail):
        return rounded(values.select(operands[0], *map(_unrounded, operands[1:])), dtype)
    if value.kind == FOLD and value.row in (MAXIMUM, MINIMUM) and operands[0].kind == WIDEN:
        return rounded(values.rebuilt(value, [_unrounded(operands[0])], {}), operands[0].detail)
    if value.kind == NARROW and (bits := _bits(operands, value.detail)):
        return bits[0]
    if value.kind == NARROW and (bits := _bits(operands[0].operands, value.detail)):
        (exact,), dtype = operands, value.detail
        if exact.kind == APPLY and exact.row in (ADD, SUBTRACT, MULTIPLY):
            a, b = bits
            one, less, zero = (_number(number, dtype) for number in (1, -1, -0.0))
            terms = {ADD: (a, one, b), SUBTRACT: (b, less, a), MULTIPLY: (a, b, zero)}[exact.row]
            return formula("u16", f"(u16)fused_{dtype.name}({{0}}, {{1}}, {{2}})", *terms)
        if exact.kind == APPLY and exact.row is DIVIDE:
            operands = [_quotient(exact.operands[0], exact.operands[1], dtype) or exact]
        elif exact.kind == CALL and exact.detail == "exp":
            operands = [_exponential(exact.operands[0], dtype)]
    return values.rebuilt(value, operands, {})


def _bits(wide: Sequence[Value], dtype: object) -> list[Value]:
    """The halves that some floats were widened from, if they all were."""
    alike = all(each.kind == WIDEN and each.detail == dtype for each in wide)
    return [each.operands[0] for each in wide] if alike else []


def _unrounded(wide: Value) -> Value:
    (bits,) = wide.operands
    return bits.operands[0] if bits.kind == NARROW and bits.detail == wide.detail else wide


def _number(number: float, dtype: DType) -> Value:
    return formula("u16", hex(np.array(number, dtype).view(np.uint16)))


def _quotient(a: Value, b: Value, dtype: DType) -> Value | None:
    """A product with the reciprocal, if that serves many elements.

    A quotient of halves is too far from a tie for the error to matter, unless it is a subnormal
    float16. Those come out right from a reciprocal in two parts of one sign.
    """
    if not b.free < a.free:
        return None
    if dtype.name == "bfloat16":
        return near(a, b)
    inverse = formula("f32", "1 / {0}", b)
    most = formula("f32", "{0} * 0x0.fffffp0f", inverse)
    rest = formula("f32", "fma(-{0}, {1}, 1.0f) * {2}", b, most, inverse)
    rest = formula("f32", "{0} == {0} ? {0} : {1}", rest, inverse)
    return formula("f32", "fma({0}, {1}, {0} * {2})", a, most, rest)


def near(a: Value, b: Value) -> Value:
    """Nearly the quotient. Only a float16 is sure to have a reciprocal."""
    if b.kind == WIDEN and b.detail.name == "float16":
        return formula("f32", "{0} * {1}", a, formula("f32", "1 / {0}", b))
    scale = formula("f32", "fabs({0}) < 0x1p-64f ? 0x1p64f : 1.0f", b)
    return formula("f32", "{0} * {1} * {2}", a, scale, formula("f32", "1 / ({0} * {1})", b, scale))


def _exponential(x: Value, dtype: DType) -> Value:
    """The instruction has no subnormal results, which a bfloat16 gets by squaring."""
    if dtype.name == "float16":
        return formula("f32", "rough_exp2({0} * 0x1.715476p0f)", x)
    return formula("f32", "{0} * {0}", formula("f32", "rough_exp2({0} * 0x1.715476p-1f)", x))

"""NumPy's dtypes and elementwise ops, as kernel values.

A 16-bit float is stored as its bits, and computed as a float that is rounded after every op.
"""

from __future__ import annotations

import sys

import numpy as np

from ...ops import table
from ...ops.table import Elementwise
from ...runtime.types import DType, is_half, kind
from .values import CALL, FORMULA, Value, formula

# How a fold starts, for each row that kernels can fold with.
_IDENTITIES = {
    **dict.fromkeys((table.ADD, table.LOGICAL_OR, table.LOGICAL_XOR), "0"),
    **dict.fromkeys((table.BITWISE_OR, table.BITWISE_XOR), "0"),
    **dict.fromkeys((table.MULTIPLY, table.LOGICAL_AND), "1"),
    table.BITWISE_AND: "-1",
    table.MAXIMUM: "-INFINITY",
    table.MINIMUM: "INFINITY",
    table.FMAX: "NAN",
    table.FMIN: "NAN",
}


def computed_type(dtype: DType) -> str:
    """The C type in which values of this dtype are computed: `f32`, `u8`, `c64` ..."""
    return "f32" if is_half(dtype) else f"{kind(dtype)}{8 * dtype.itemsize}"


def stored_type(dtype: DType) -> str:
    """The C type of this dtype's elements in memory."""
    return "u16" if is_half(dtype) else computed_type(dtype)


def type_size(type: str) -> int:
    return int(type[1:]) // 8


def part_type(type: str) -> str:
    """The type of each half of a complex number."""
    return f"f{int(type[1:]) // 2}"


def unsigned_type(type: str) -> str:
    """A type that wraps round, and that C doesn't promote to a signed one."""
    return "u64" if type_size(type) == 8 else "u32"


def unpacked(bits: Value, dtype: DType) -> Value:
    """The value of an element that was loaded."""
    return formula("f32", f"from_{dtype.name}({{0}})", bits) if is_half(dtype) else bits


def packed(value: Value, dtype: DType) -> Value:
    """A value as it is stored."""
    if not is_half(dtype):
        return value
    if value.kind == FORMULA and value.detail == f"from_{dtype.name}({{0}})":
        return value.operands[0]
    return formula("u16", f"to_{dtype.name}({{0}})", value)


def rounded(value: Value, dtype: DType) -> Value:
    return unpacked(packed(value, dtype), dtype)


def literal(number: str, type: str) -> str:
    """The text of a number in a C type."""
    if type[0] == "c":
        return f"make_{type}({number}, {number if 'INFINITY' in number else 0})"
    return f"({type})({number})"


def zero(dtype: DType) -> Value:
    return formula(computed_type(dtype), literal("0", computed_type(dtype)))


def from_bytes(bits: bytes, dtype: DType) -> Value:
    """The float32 or float64 that has these bits."""
    type, number = computed_type(dtype), int.from_bytes(bits, sys.byteorder)
    return formula(type, f"from_bits_{type}({number:#x}u)")


def row_text(row: Elementwise, dtype: DType) -> str:
    """A row's formula, for operands of this dtype."""
    text, type = row.expression(dtype), computed_type(dtype)
    assert text is not None
    return text.replace("{t}", type).replace("{u}", unsigned_type(type))


def applied(row: Elementwise, inner: DType, result: DType, *operands: Value) -> Value:
    """A row of the table, on operands of dtype `inner`."""
    if row.call and kind(inner) == "f":
        return rounded(Value(CALL, computed_type(result), operands, row.call), result)
    return rounded(formula(computed_type(result), row_text(row, inner), *operands), result)


def identity(row: Elementwise, dtype: DType) -> int | float | None:
    """The number that leaves others unchanged under a row, if kernels can fold with that row."""
    if row not in _IDENTITIES or row.expression(dtype) is None:
        return None
    number = float(_IDENTITIES[row])
    if kind(dtype) in "fc":
        return number
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if row in (table.MAXIMUM, table.FMAX):
        return low
    return high if row in (table.MINIMUM, table.FMIN) or (number < 0 == low) else int(number)


def identity_text(row: Elementwise, dtype: DType) -> str:
    number, type = identity(row, dtype), computed_type(dtype)
    return literal(f"{number % 2**64:#x}" if isinstance(number, int) else _IDENTITIES[row], type)


def converted(value: Value, source: DType, target: DType) -> Value:
    """A value in another dtype."""
    type = computed_type(target)
    if kind(target) == "b":
        test = "({0}.re != 0) | ({0}.im != 0)" if kind(source) == "c" else "{0} != 0"
        return formula(type, test, value)
    if kind(target) == "c":
        parts = "{0}.re, {0}.im" if kind(source) == "c" else "{0}, 0"
        return formula(type, f"make_{type}({parts})", value)
    if kind(source) == "c":
        value = formula(part_type(value.type), "{0}.re", value)
    if value.type == "f64" and is_half(target):
        return rounded(formula(type, "to_odd_f32({0})", value), target)
    if value.type in ("i32", "u32", "i64", "u64") and target.kind == "V":
        text = "({0} < 0 ? -whole_to_odd(-(u64){0}) : whole_to_odd({0}))"
        return rounded(formula(type, text, value), target)
    if value.type[0] == "f" and type[0] in "iu":
        # Going through a wider integer wraps, as NumPy does on most machines.
        wider = "i32" if type_size(type) < 4 else "i64" if type == "u32" else type
        return formula(type, f"({wider})TO_INTEGER({{0}})", value)
    return rounded(value if value.type == type else formula(type, "{0}", value), target)


def reinterpreted(value: Value, source: DType, target: DType) -> Value:
    """A value's bits, as another dtype of the same width."""
    bits, type = packed(value, source), stored_type(target)
    if bits.type[0] == "f":
        bits = formula(unsigned_type(bits.type), f"bits_of_{bits.type}({{0}})", bits)
    text = f"from_bits_{type}({{0}})" if type[0] == "f" else "{0}"
    return unpacked(formula(type, text, bits), target)

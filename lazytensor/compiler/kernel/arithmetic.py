"""NumPy's dtypes and elementwise ops, as kernel values.

A 16-bit float is stored as its bits, and computed as a float that is rounded after every op.
A bool's byte may be anything: it is moved as it is, and made 0 or 1 for arithmetic.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...ops.table import TABLE, Elementwise
from ...runtime.types import BOOL, DType, is_half, kind, unrounded
from ..plan.folds import identity
from .values import APPLY, CALL, LOAD, NARROW, SCALAR, SELECT, WIDEN, Value, formula, select

_ROWS = {row.function: row for row in TABLE.values()}


class Operation(NamedTuple):
    """A row of the table, on operands of one dtype."""

    row: Elementwise
    dtype: DType

    def text(self, *operands: str) -> str:
        text, type = self.row.expression(self.dtype), computed_type(self.dtype)
        assert text is not None
        return text.format(*operands, t=type, u=unsigned_type(type))

    @property
    def identity(self) -> str:
        """The text of the number that a fold starts from."""
        number = identity(self.row, self.dtype)
        text = f"{number % 2**64:#x}" if isinstance(number, int) else f"{number:G}"
        return literal(text.replace("INF", "INFINITY"), computed_type(self.dtype))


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
    return Value(WIDEN, "f32", (bits,), dtype) if is_half(dtype) else bits


def packed(value: Value, dtype: DType) -> Value:
    """A value as it is stored."""
    if not is_half(dtype):
        return value
    if value.kind == WIDEN and value.detail == dtype:
        return value.operands[0]
    return Value(NARROW, "u16", (value,), dtype)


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
    """The integer or the float that has these bits."""
    type, number = stored_type(dtype), int.from_bytes(bits, sys.byteorder)
    if type[0] != "f":
        return unpacked(formula(type, literal(f"{number:#x}u", type)), dtype)
    return formula(type, f"from_bits_{type}({number:#x}u)")


def truth(value: Value) -> Value:
    """A bool as 0 or 1, and any other value as it is."""
    as_stored = value.type == "b8" and value.kind in (LOAD, SCALAR, SELECT)
    return formula("b8", "{0} != 0", value) if as_stored else value


def applied(row: Elementwise, inner: DType, result: DType, *operands: Value) -> Value:
    """A row of the table, on operands of dtype `inner`."""
    type = computed_type(result)
    if code := row.formula_for(inner):
        return rounded(_traced(code, inner, type, operands), result)
    if row.call and kind(inner) == "f":
        return rounded(Value(CALL, type, operands, row.call), result)
    return rounded(Value(APPLY, type, (*map(truth, operands),), Operation(row, inner)), result)


class _Symbol(NDArrayOperatorsMixin):
    """A value that NumPy's functions take, so that running a formula on it builds more values."""

    def __init__(self, value: Value, dtype: DType) -> None:
        self.value = value
        self.dtype = dtype
        """That of the formula's floats, which a comparison hands on too."""

    def of(self, operand: Any) -> Value:
        if isinstance(operand, _Symbol):
            return operand.value
        type, number = computed_type(self.dtype), float(self.dtype.type(operand))
        exact = number.hex() + "f" * (type == "f32")
        text = exact if np.isfinite(number) else f"{number:G}".replace("INF", "INFINITY")
        return formula(type, text)

    def call(self, name: str) -> _Symbol:
        return _Symbol(Value(CALL, self.value.type, (self.value,), name), self.dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> _Symbol:
        inner = self.dtype if self.value.type[0] == "f" else BOOL
        result = ufunc.resolve_dtypes((*[inner] * ufunc.nin, None))[-1]
        # Truths as narrow as a byte would have a CPU's compiler unroll for 32 lanes.
        result = np.dtype(f"i{self.dtype.itemsize}") if result == BOOL else result
        return _Symbol(applied(_ROWS[ufunc], inner, result, *map(self.of, operands)), self.dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> _Symbol:
        assert function is np.where
        return _Symbol(select(*map(self.of, args)), self.dtype)


def _traced(
    code: Callable[..., Any], dtype: DType, type: str, operands: tuple[Value, ...]
) -> Value:
    """The value of a row's formula."""
    real = np.finfo(unrounded(dtype)).dtype
    if kind(dtype) == "c":
        operands = tuple(part for each in operands for part in parts(each))
    found = code(*(_Symbol(each, real) for each in operands))
    if not isinstance(found, tuple):
        return found.value  # type: ignore[no-any-return]
    return formula(type, f"make_{type}({{0}}, {{1}})", *(part.value for part in found))


def parts(number: Value) -> tuple[Value, ...]:
    """The real and the imaginary part."""
    return tuple(formula(part_type(number.type), "{0}." + part, number) for part in ("re", "im"))


def converted(value: Value, source: DType, target: DType) -> Value:
    """A value in another dtype."""
    value, type = truth(value), computed_type(target)
    if kind(target) == "b":
        test = "({0}.re != 0) | ({0}.im != 0)" if kind(source) == "c" else "{0} != 0"
        return formula(type, test, value)
    if kind(target) == "c":
        parts = "{0}.re, {0}.im" if kind(source) == "c" else "{0}, 0"
        return formula(type, f"make_{type}({parts})", value)
    if kind(source) == "c":
        value = formula(part_type(value.type), "{0}.re", value)
    if value.type == "b8" and type[0] == "f":
        # GCC 12 doesn't vectorise the conversion of a byte that is a truth.
        value = formula("i32", "{0}", value)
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

"""Applies rows of the elementwise table to operands, with NumPy's rules for dtypes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..engine.evaluation import vetted
from ..ops import table
from ..ops.complex_maths import MULTIPLIED_POWERS
from ..ops.following import is_followed
from ..ops.movement import broadcast_to
from ..ops.node import Op
from ..ops.origin import refuse_deferral
from ..ops.pointwise import Cast, Check, Cond, Dual, Unary, cast
from ..ops.table import Elementwise
from ..runtime.types import BOOL, FLOAT32, INT64, UINT64, DType, as_dtype, is_half, kind
from .intake import constant


class WeakFloat(Cast):
    """A scalar that promotes as a Python float does: a float argument under `jit`.

    It is float64, or complex128 or bool where Python's operators would have made one of those.
    """


Operand: TypeAlias = Op | int | float | complex
"""A node, or a Python number, which takes the precision of the arrays beside it."""

NUMBERS = frozenset({bool, int, float, complex})
"""Testing for these is several times quicker than `isinstance(operand, Op)`."""

_WEAK_TYPES = {bool: BOOL, int: int, float: float, complex: complex}
_FLOAT16: DType = np.dtype(np.float16)
_loops: dict[tuple[Any, ...], tuple[DType, ...]] = {}
_EXACT_POWERS = {2: table.SQUARE, 0.5: table.SQRT, -1: table.RECIPROCAL}
_SPECIAL = table.COMPARISONS | table.LOGICAL | {table.POW}


def promotion_type(operand: Operand) -> Any:
    """What NumPy's type resolution sees of an operand: a dtype, or a Python number's class."""
    if type(operand) is WeakFloat:
        return {"f": float, "c": complex}.get(operand.dtype.kind, BOOL)
    weak = _WEAK_TYPES.get(type(operand))
    return operand.dtype if weak is None else weak  # type: ignore[union-attr]


def common_dtype(*operands: Operand) -> DType:
    """The dtype that operands promote to."""
    return promote(*map(promotion_type, operands))


@functools.cache
def promote(*types: Any) -> DType:
    """The dtype that these dtypes and classes of Python number promote to."""
    known, half = _without_bfloat16(types)
    found = np.result_type(*(each() if isinstance(each, type) else each for each in known))
    return half if found == _FLOAT16 else as_dtype(found)


def can_cast(source: DType, target: DType, casting: Any) -> bool:
    """`np.can_cast`, with bfloat16 ranked beside float16."""
    if is_half(source) and is_half(target) and source != target:
        return casting in ("same_kind", "unsafe")
    source, target = (_FLOAT16 if is_half(each) else each for each in (source, target))
    return np.can_cast(source, target, casting)


def check_cast(name: str, source: DType, target: DType, casting: Any) -> None:
    """Refuse a cast that this rule of NumPy's doesn't allow."""
    if source != target and not can_cast(source, target, casting):
        raise TypeError(f"{name}: cannot cast from {source} to {target} with casting={casting!r}")


def _without_bfloat16(types: Sequence[Any]) -> tuple[list[Any], DType]:
    """The types with float16 standing in for bfloat16, and what float16 then means."""
    halves = {each for each in types if isinstance(each, np.dtype) and is_half(each)}
    stand_in = FLOAT32 if len(halves) > 1 else _FLOAT16
    known = [stand_in if each in halves else each for each in types]
    return known, halves.pop() if halves else _FLOAT16


def convert(operand: Any, dtype: DType) -> Op:
    """An operand as a node of this dtype."""
    if type(operand) in NUMBERS:
        return constant(operand, dtype)
    return operand if operand.dtype is dtype or operand.dtype == dtype else Cast(operand, dtype)


def loop(row: Elementwise, *types: Any) -> tuple[DType, ...]:
    """The dtypes that a row computes in for operands of these types, then its result's."""
    found = _loops.get((row, *types))
    if found is None:
        ufunc: Any = row.function
        known, half = _without_bfloat16(types)
        try:
            resolved = ufunc.resolve_dtypes((*known, None))
            found = tuple(half if each == _FLOAT16 else as_dtype(each) for each in resolved)
        except TypeError as error:
            listed = " and ".join(getattr(each, "__name__", str(each)) for each in types)
            raise TypeError(f"{row.name} is not defined for {listed}: {error}") from None
        _loops[row, *types] = found
    return found


def apply(row: Elementwise, *operands: Operand) -> Op:
    """A row of either one operand or two."""
    return binary(row, *operands) if len(operands) == 2 else unary(row, *operands)


def unary(row: Elementwise, operand: Operand) -> Op:
    """A row of one operand."""
    if row is table.LOGICAL_NOT:
        return Unary(row, BOOL, truth(operand))
    inner, result = loop(row, promotion_type(operand))
    return Unary(row, result, convert(operand, inner))


def binary(row: Elementwise, left: Operand, right: Operand) -> Op:
    """A row of two operands, which broadcast together."""
    key = row, promotion_type(left), promotion_type(right)
    if row in table.COMPARISONS and key[1] is key[2] is int:
        return constant(row.function(left, right), BOOL)
    first, second, result = _loops.get(key) or loop(*key)
    if row in _SPECIAL:
        if row in table.LOGICAL:
            return Dual(row, BOOL, truth(left), truth(right))
        if row is table.POW:
            return _power(left, right, result)
        if first.kind in "iu":
            return _compare_integers(row, left, right, first, second)
    return Dual(row, result, convert(left, first), convert(right, second))


def truth(operand: Operand) -> Op:
    """Whether each element is other than zero."""
    return convert(bool(operand) if type(operand) in NUMBERS else operand, BOOL)


def select(condition: Operand, then: Operand, otherwise: Operand) -> Op:
    """`where`, in the dtype that its two branches promote to."""
    dtype = common_dtype(then, otherwise)
    return Cond(truth(condition), convert(then, dtype), convert(otherwise, dtype))


def _power(base: Operand, exponent: Operand, dtype: DType) -> Op:
    known = exponent
    if isinstance(exponent, Op) and not exponent.shape and not exponent.inputs:
        refuse_deferral()
        is_fixed = exponent.reach == 1 and not is_followed(exponent)
        known = exponent.read_value(()).item() if is_fixed else exponent
    source = convert(base, dtype)
    if not isinstance(known, Op):
        if known == 2 or (kind(dtype) in "fc" and known in _EXACT_POWERS):
            return Unary(_EXACT_POWERS[known], dtype, source)  # type: ignore[index]
        if dtype.kind == "c" and known.imag == 0 and abs(known) in range(2, MULTIPLIED_POWERS):
            return _multiplied(source, int(known.real))
        if dtype.kind in "iu" and known.real < 0:
            if dtype.kind == "u":
                convert(known, dtype)
            raise ValueError("pow: integers to negative integer powers are not allowed")
    power = convert(exponent, dtype)
    if isinstance(known, Op) and dtype.kind == "i" and known.dtype.kind == "i":
        valid = Dual(table.GREATER_EQUAL, BOOL, power, constant(0, dtype))
        message = "integers to negative integer powers are not allowed"
        power = vetted(Check(power, valid, ValueError, message))
    return Dual(table.POW, dtype, source, power)


def _multiplied(base: Op, exponent: int) -> Op:
    """A whole power of complex numbers, for which a kernel then needs no logarithm."""
    power = base
    for digit in f"{abs(exponent):b}"[1:]:
        power = unary(table.SQUARE, power)
        power = binary(table.MULTIPLY, power, base) if digit == "1" else power
    return unary(table.RECIPROCAL, power) if exponent < 0 else power


def _holds(dtype: DType, number: int) -> bool:
    bits = 8 * dtype.itemsize
    return number >> bits == 0 if dtype.kind == "u" else number >> (bits - 1) in (0, -1)


def _compare_integers(
    row: Elementwise, left: Operand, right: Operand, first: DType, second: DType
) -> Op:
    """Integers compare by their true values, whatever their dtypes can hold."""
    for number, other, dtype in ((left, right, first), (right, left, second)):
        if type(number) is int and not _holds(dtype, number):
            sign = 1 if number > 0 else -1
            answer = row.function(sign, 0) if number is left else row.function(0, sign)
            return broadcast_to(constant(answer, BOOL), getattr(other, "shape", ()))
    a, b = convert(left, first), convert(right, second)
    if first == second:
        return Dual(row, BOOL, a, b)
    signed = a if first == INT64 else b
    if_negative = row.function(-1, 0) if signed is a else row.function(0, -1)
    negative = Dual(table.LESS, BOOL, signed, constant(0, INT64))
    unsigned = Dual(row, BOOL, cast(a, UINT64), cast(b, UINT64))
    return Cond(negative, constant(if_negative, BOOL), unsigned)

"""Lets a kernel compute once what is the same for a pair of elements either way round.

The gradient of a sum over pairs folds both `f(x[i] - x[j])` and `f(x[j] - x[i])` in one loop.
"""

from __future__ import annotations

from collections.abc import Hashable

from ...ops import table
from . import values
from .form import Kernel
from .values import APPLY, FOLD, Value

_COMMUTING = table.ADD, table.MULTIPLY, table.EQUAL, table.NOT_EQUAL
_EVEN = table.SQUARE, table.ABS, table.FABS


def unmirrored(kernel: Kernel) -> Kernel:
    """The same bits, with the first of any two values that mirror each other in place of both."""
    first: dict[Hashable, Value] = {}

    def change(value: Value, operands: list[Value]) -> Value:
        value = values.rebuilt(value, operands, {})
        if value.kind != APPLY or operands[0].type[0] == "c":
            return value
        is_even = value.row in _EVEN or (value.row is table.MULTIPLY and len(set(operands)) == 1)
        if is_even and _is_difference(operands[0]):
            return first.setdefault((value.detail, "of", frozenset(operands[0].operands)), value)
        if value.row in _COMMUTING:
            return first.setdefault((value.detail, frozenset(operands)), value)
        return value

    return kernel.transformed(change) if len(kernel.of_kind(FOLD)) > 1 else kernel


def _is_difference(value: Value) -> bool:
    return value.kind == APPLY and value.row is table.SUBTRACT and value.type[0] == "f"

"""Python's operators on tensors."""

from __future__ import annotations

import operator as python
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..ops import table
from ..ops.leaves import Constant
from ..ops.movement import broadcast_to
from ..ops.node import Op
from ..ops.origin import Origin, _open, called
from ..ops.pointwise import Dual, aligned, alone
from ..ops.table import Elementwise
from ..runtime import versions
from ..runtime.types import BOOL, DType
from . import above, core
from .handle import Handle
from .intake import HALF_RANGE, constant
from .layout import following
from .operands import DTypeError, is_foreign, node_of, operand
from .promotion import NUMBERS, Operand, WeakFloat, binary, promotion_type, unary
from .writes import write_output

T = TypeVar("T", bound=Handle)

_WEAK = frozenset({WeakFloat, *NUMBERS})
_SYMBOLS = {
    table.ADD: "add", table.SUBTRACT: "sub", table.MULTIPLY: "mul", table.DIVIDE: "truediv",
    table.FLOOR_DIVIDE: "floordiv", table.REMAINDER: "mod", table.POW: "pow",
    table.BITWISE_AND: "and", table.BITWISE_OR: "or", table.BITWISE_XOR: "xor",
    table.LEFT_SHIFT: "lshift", table.RIGHT_SHIFT: "rshift", table.EQUAL: "eq",
    table.NOT_EQUAL: "ne", table.LESS: "lt", table.LESS_EQUAL: "le", table.GREATER: "gt",
    table.GREATER_EQUAL: "ge",
}  # fmt: skip


def _other(other: Any) -> Operand | None:
    """An operand as ours, or `None` if the operator is for NumPy or its own class to answer."""
    if type(other) in NUMBERS or isinstance(other, Handle):
        return operand(other)
    try:
        return None if is_foreign(other) else node_of(other)
    except DTypeError:
        return None


def _in_numpy(function: Callable[..., Any], tensor: Handle, other: Any, reflected: bool) -> Any:
    """The operator with NumPy's array in the tensor's place, unless the operand opts out."""
    if getattr(type(other), "__array_ufunc__", True) is None:
        return NotImplemented
    return above.fallback.call_numpy(function, *((other, tensor) if reflected else (tensor, other)))


def _is_uncast(row: Elementwise, node: Op, mine: Op, theirs: Operand) -> bool:
    """Whether any other operands of these types would give just such a `Dual` too."""
    if type(node) is not Dual or row is table.POW or not mine.shape or type(theirs) is WeakFloat:
        return False
    if isinstance(theirs, Op):
        return {*node.inputs} == {mine, theirs}
    # An integer that a dtype can't hold still compares with it.
    special = row in table.COMPARISONS and mine.dtype.kind in "iub"
    alike = all(source.dtype == mine.dtype for source in node.inputs)
    return mine in node.inputs and alike and not special and row not in table.LOGICAL


def _symbol(row: Elementwise, prefix: str = "") -> Callable[..., Any]:
    return getattr(python, f"__{prefix}{_SYMBOLS[row]}__")  # type: ignore[no-any-return]


def operator(row: Elementwise, reflected: bool = False) -> Callable[[T, Any], T]:
    """The method for `tensor + other`, or if `reflected` for `other + tensor`."""
    return core.binary(_symbol(row), _lazy(row, reflected), reflected)


def _lazy(row: Elementwise, reflected: bool = False) -> Callable[[T, Any], T]:
    name, symbol = row.name, _symbol(row)

    # For a dtype and a partner that have needed no cast before, the dtype of their result.
    uncast: dict[tuple[DType, Any], DType] = {}

    def method(self: T, other: Any) -> T:
        origin = _open.get() or Origin(name, sys._getframe(1))
        kind = type(other)
        if kind is type(self):
            dtype = other._shape == self._shape and uncast.get((self._dtype, other._dtype))
        else:
            small = (kind is float or kind is int) and -HALF_RANGE < other < HALF_RANGE
            dtype = small and uncast.get((self._dtype, kind))
        if dtype is None or dtype is False or not self._shape or (mine := self._node).pin:
            return general(self, other, origin)
        theirs = (
            other._node if kind is type(self) else Constant(np.array(other, self._dtype), origin)
        )
        if theirs.pin:
            return general(self, other, origin)
        if reflected:
            fresh = self._of(aligned(row, dtype, theirs, mine, origin))
        else:
            fresh = self._of(aligned(row, dtype, mine, theirs, origin))
        # Operands of one shape give row-major order unless both are in another.
        return following(fresh, self, other) if self._stages else fresh

    def general(self: T, other: Any, origin: Origin) -> T:
        # One origin, opened here, spares each node its own walk up the stack.
        before = _open.get()
        try:
            _open.set(origin)
            # `[0] * n` repeats the list, as it does for a NumPy scalar.
            if row is table.MULTIPLY and self._scalar and type(other) in (list, tuple):
                return NotImplemented  # type: ignore[no-any-return]
            if (theirs := _other(other)) is None:
                return _in_numpy(symbol, self, other, reflected)  # type: ignore[no-any-return]
            mine = self._node
            node = binary(row, theirs, mine) if reflected else binary(row, mine, theirs)
        finally:
            _open.set(before)
        if node.shape:
            if _is_uncast(row, node, mine, theirs):
                uncast[self.dtype, promotion_type(theirs)] = node.dtype
            return following(self._of(node), self, other)
        if type(mine) is WeakFloat and type(theirs) in _WEAK and node.dtype.kind not in "iu":
            node = WeakFloat(node, node.dtype)
        return self._of(node, True)

    return method


_power: Callable[[Any, Any], Any] = _lazy(table.POW)


def power(self: T, other: Any) -> T:
    """`tensor ** other`. NumPy's operator squares booleans in int8, unlike its `power`."""
    is_square = type(other) is int and other == 2 and versions.SQUARES_BOOLS_NARROWLY
    if is_square and self.dtype == BOOL and not self._scalar:
        return following(self._of(unary(table.SQUARE, self._node), not self.shape), self)
    return _power(self, other)  # type: ignore[no-any-return]


def equality(row: Elementwise) -> Callable[[T, Any], T]:
    """The method for `==` or `!=`, which also compare with what is not a number."""
    compare: Callable[[T, Any], T] = _lazy(row)

    def method(self: T, other: Any) -> T:
        if other is None or type(other) in (str, bytes):
            if self._scalar:
                return NotImplemented  # type: ignore[no-any-return]
            answer = constant(row is table.NOT_EQUAL, BOOL)
            return following(self._of(broadcast_to(answer, self.shape), not self.shape), self)
        return compare(self, other)

    return core.binary(_symbol(row), method)


def in_place(row: Elementwise) -> Callable[[T, Any], T]:
    """The method for `tensor += other`. A scalar is rebound instead."""
    rebound: Callable[[T, Any], T] = _lazy(row)

    def method(self: T, other: Any) -> T:
        if self._scalar:
            return rebound(self, other)
        if (theirs := _other(other)) is None:
            lent = self._lend()
            answer = _symbol(row, "i")(lent, other)
            return self if answer is lent else answer
        with called(row.name):
            write_output(row.name, self, binary(row, self._node, theirs))
        return self

    return core.in_place(_symbol(row, "i"), method)


def through_function(
    name: str, symbol: Callable[..., Any], reflected: bool = False
) -> Callable[[T, Any], T]:
    """The method for an operator that a public function of this name computes."""

    def method(self: T, other: Any) -> Any:
        if (theirs := _other(other)) is None:
            return _in_numpy(symbol, self, other, reflected)
        if isinstance(theirs, Op) and not isinstance(other, Handle):
            other = self._of(theirs)
        return getattr(above.lt, name)(*((other, self) if reflected else (self, other)))

    return method


def prefix(row: Elementwise) -> Callable[[T], T]:
    """The method for `-tensor` and its like."""
    # For a dtype that has needed no cast before, the dtype of its result.
    uncast: dict[DType, DType] = {}

    def method(self: T) -> T:
        source, origin = self._node, _open.get() or Origin(row.name, sys._getframe(1))
        dtype = uncast.get(self._dtype)
        if dtype is not None and self._shape and not source.pin:
            fresh = self._of(alone(row, dtype, source, origin))
            return following(fresh, self) if self._stages else fresh
        before = _open.get()
        try:
            _open.set(origin)
            node = unary(row, source)
        finally:
            _open.set(before)
        if node.shape and node.inputs[0] is source:
            uncast[self._dtype] = node.dtype
        node = WeakFloat(node, node.dtype) if type(source) is WeakFloat else node
        return following(self._of(node, not node.shape), self)

    return method

"""Python's operators on tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..ops import table
from ..ops.leaves import Constant
from ..ops.movement import broadcast_to
from ..ops.node import Op
from ..ops.origin import Origin, _open, called
from ..ops.pointwise import Dual, aligned, alone
from ..ops.table import Elementwise
from ..runtime.types import BOOL, DType
from .handle import Handle
from .intake import HALF_RANGE, constant
from .operands import is_source, node_of
from .promotion import NUMBERS, Operand, WeakFloat, binary, promotion_type, unary
from .writes import write_output

T = TypeVar("T", bound=Handle)

_WEAK = frozenset({WeakFloat, *NUMBERS})
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__cuda_array_interface__", "__index__")


def defers_to(other: Any) -> bool:
    """Whether an operand's own class should handle an operator, as a masked array or a table."""
    if isinstance(other, Handle | np.generic | float | complex):
        return False
    if is_source(other) or (isinstance(other, Sequence) and not isinstance(other, str | bytes)):
        return False
    if getattr(other, "__array_ufunc__", True) is None:
        return True
    outranks = getattr(other, "__array_priority__", 0) > 0
    return outranks or not any(hasattr(other, name) for name in _ARRAY_PROTOCOLS)


def _other(row: Elementwise, tensor: Handle, other: Any) -> Operand | None:
    if type(other) is type(tensor):
        return other._node
    if type(other) in NUMBERS:
        return other  # type: ignore[no-any-return]
    if row is table.MULTIPLY and tensor._scalar and isinstance(other, list | tuple):
        # `[0] * n` repeats the list, as it does for a NumPy scalar.
        return None
    return None if defers_to(other) else node_of(other)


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


def operator(row: Elementwise, reflected: bool = False) -> Callable[[T, Any], T]:
    """The method for `tensor + other`, or if `reflected` for `other + tensor`."""
    name = row.name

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
            return self._of(aligned(row, dtype, theirs, mine, origin))
        return self._of(aligned(row, dtype, mine, theirs, origin))

    def general(self: T, other: Any, origin: Origin) -> T:
        # One origin, opened here, spares each node its own walk up the stack.
        token = _open.set(origin)
        try:
            theirs = other if type(other) in NUMBERS else _other(row, self, other)
            if theirs is None:
                return NotImplemented  # type: ignore[no-any-return]
            mine = self._node
            node = binary(row, theirs, mine) if reflected else binary(row, mine, theirs)
        finally:
            _open.reset(token)
        if node.shape:
            if _is_uncast(row, node, mine, theirs):
                uncast[self.dtype, promotion_type(theirs)] = node.dtype
            return self._of(node)
        if type(mine) is WeakFloat and type(theirs) in _WEAK and node.dtype.kind not in "iu":
            node = WeakFloat(node, node.dtype)
        return self._of(node, True)

    return method


_power: Callable[[Any, Any], Any] = operator(table.POW)


def power(self: T, other: Any) -> T:
    """`tensor ** other`. NumPy's operator squares booleans in int8, unlike its `power`."""
    if self.dtype == BOOL and type(other) is int and other == 2 and not self._scalar:
        return self._of(unary(table.SQUARE, self._node), not self.shape)
    return _power(self, other)  # type: ignore[no-any-return]


def equality(row: Elementwise) -> Callable[[T, Any], T]:
    """The method for `==` or `!=`, which also compare with what is not a number."""
    compare: Callable[[T, Any], T] = operator(row)

    def method(self: T, other: Any) -> T:
        if other is None or isinstance(other, str | bytes):
            answer = constant(row is table.NOT_EQUAL, BOOL)
            return self._of(broadcast_to(answer, self.shape), not self.shape)
        return compare(self, other)

    return method


def in_place(row: Elementwise) -> Callable[[T, Any], T]:
    """The method for `tensor += other`. A scalar is rebound instead."""
    rebound: Callable[[T, Any], T] = operator(row)

    def method(self: T, other: Any) -> T:
        if self._scalar:
            return rebound(self, other)
        theirs = _other(row, self, other)
        if theirs is None:
            if not hasattr(other, "__array__"):
                return NotImplemented  # type: ignore[no-any-return]
            theirs = node_of(other)
        with called(row.name):
            write_output(row.name, self, binary(row, self._node, theirs))
        return self

    return method


def prefix(row: Elementwise) -> Callable[[T], T]:
    """The method for `-tensor` and its like."""
    # For a dtype that has needed no cast before, the dtype of its result.
    uncast: dict[DType, DType] = {}

    def method(self: T) -> T:
        source, origin = self._node, _open.get() or Origin(row.name, sys._getframe(1))
        dtype = uncast.get(self._dtype)
        if dtype is not None and self._shape and not source.pin:
            return self._of(alone(row, dtype, source, origin))
        token = _open.set(origin)
        try:
            node = unary(row, source)
        finally:
            _open.reset(token)
        if node.shape and node.inputs[0] is source:
            uncast[self._dtype] = node.dtype
        return self._of(
            WeakFloat(node, node.dtype) if type(source) is WeakFloat else node, not node.shape
        )

    return method

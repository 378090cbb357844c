"""Python's operators on tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..ops import table
from ..ops.movement import broadcast_to
from ..ops.origin import Origin, _open, called
from ..ops.table import Elementwise
from ..runtime.types import BOOL
from .handle import Handle
from .intake import constant
from .operands import is_source, node_of
from .promotion import NUMBERS, Operand, WeakFloat, binary, unary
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
        return other.op
    if type(other) in NUMBERS:
        return other  # type: ignore[no-any-return]
    if row is table.MULTIPLY and tensor._scalar and isinstance(other, list | tuple):
        # `[0] * n` repeats the list, as it does for a NumPy scalar.
        return None
    return None if defers_to(other) else node_of(other)


def operator(row: Elementwise, reflected: bool = False) -> Callable[[T, Any], T]:
    """The method for `tensor + other`, or if `reflected` for `other + tensor`."""
    name = row.name

    def method(self: T, other: Any) -> T:
        # One origin, opened here, spares each node its own walk up the stack.
        token = _open.set(_open.get() or Origin(name, sys._getframe(1)))
        try:
            theirs = other if type(other) in NUMBERS else _other(row, self, other)
            if theirs is None:
                return NotImplemented  # type: ignore[no-any-return]
            mine = self.op
            node = binary(row, theirs, mine) if reflected else binary(row, mine, theirs)
        finally:
            _open.reset(token)
        if node.shape:
            return self._of(node)
        if type(mine) is WeakFloat and type(theirs) in _WEAK and node.dtype.kind not in "iu":
            node = WeakFloat(node, node.dtype)
        return self._of(node, True)

    return method


_power: Callable[[Any, Any], Any] = operator(table.POW)


def power(self: T, other: Any) -> T:
    """`tensor ** other`. NumPy's operator squares booleans in int8, unlike its `power`."""
    if self.dtype == BOOL and type(other) is int and other == 2 and not self._scalar:
        return self._of(unary(table.SQUARE, self.op), not self.shape)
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
            write_output(row.name, self, binary(row, self.op, theirs))
        del theirs
        self._cell.settle()
        return self

    return method


def prefix(row: Elementwise) -> Callable[[T], T]:
    """The method for `-tensor` and its like."""

    def method(self: T) -> T:
        source = self.op
        node = unary(row, source)
        return self._of(
            WeakFloat(node, node.dtype) if type(source) is WeakFloat else node, not node.shape
        )

    return method

"""The scalar values that a kernel computes. Equal values are one object."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ...ops.graph import inputs_first
from ...ops.node import Op
from ...ops.table import Elementwise
from ...regions.index import Index, Var

LOAD, SCALAR, POSITION, INSIDE = "load", "scalar", "position", "inside"
APPLY, CALL, SELECT, FOLD, SCAN = "apply", "call", "select", "fold", "scan"
WIDEN, NARROW, FORMULA, STORING = "widen", "narrow", "formula", "storing"

_interned: dict[frozenset[Any], weakref.ref[Value]] = {}
"""A set keeps its hash, so dropping an entry runs no Python, which could lose an interrupt."""


class Value:
    """One scalar, as a function of the loop variables that are `free` in it.

    `detail` is the array of a load, the node of a scalar, the `Operation` that is applied or folded
    with, the name of a call, the ends of a test for `inside`, the 16-bit dtype that is widened or
    narrowed to, or the text of a formula, which nothing looks into.

    The operands of a load, a position or a test are the computed terms of its `index`. A scan's
    index is the loop that it runs along.
    """

    kind: str
    type: str
    operands: tuple[Value, ...]
    detail: Any
    index: Index | None
    variable: Var | None
    """The loop variable that a fold runs over."""
    free: frozenset[Var]

    def __new__(
        cls,
        kind: str,
        type: str,
        operands: tuple[Value, ...] = (),
        detail: Any = None,
        index: Index | None = None,
        variable: Var | None = None,
    ) -> Value:
        key = kind, type, operands, detail, index, variable
        known = _interned.get(label := frozenset([key]))
        if known is None or (value := known()) is None:
            value = super().__new__(cls)
            value.kind, value.type, value.operands, value.detail, value.index, value.variable = key
            free = (index.free if index else frozenset()).union(*[each.free for each in operands])
            if variable is not None:
                free = free - {variable} | (variable.stop.free if variable.stop else frozenset())
            value.free = free
            _interned[label] = weakref.ref(value, functools.partial(_interned.pop, label))
        return value

    @property
    def over(self) -> Var:
        assert self.variable is not None
        return self.variable

    @property
    def offset(self) -> Index:
        assert self.index is not None
        return self.index

    @property
    def row(self) -> Elementwise | None:
        """The op of the table that is applied or folded with."""
        return self.detail.row if self.kind in (APPLY, FOLD, SCAN) else None

    @functools.cached_property
    def needs(self) -> tuple[Value, ...]:
        """What has to be known first: for a fold, the values that stay the same in its loop."""
        if self.kind != FOLD:
            return self.operands
        reached = ordered(self.operands, lambda v: v.needs if self.variable in v.free else ())
        return tuple(value for value in reached if self.variable not in value.free)


def formula(type: str, text: str, *operands: Value) -> Value:
    """A C expression, whose operands are `{0}`, `{1}` ..."""
    return Value(FORMULA, type, operands, text)


TRUE, FALSE = formula("b8", "1"), formula("b8", "0")


def load(type: str, array: Op, offset: Index) -> Value:
    return Value(LOAD, type, (), array, offset)


def storing(term: Value, stored: Mapping[Op, Value], offset: Index) -> Value:
    """A fold's term, once some values have been stored at one offset of their arrays."""
    return Value(STORING, term.type, (term, *stored.values()), tuple(stored), offset)


def position(index: Index) -> Value:
    return Value(POSITION, "i64", index=index)


def inside(index: Index, low: int, high: int, operands: Sequence[Value] = ()) -> Value:
    """Whether an index lies in `low..high`."""
    if low <= index.low and index.high <= high:
        return TRUE
    if index.high < low or high < index.low:
        return FALSE
    return Value(INSIDE, "b8", tuple(operands), (low, high), index)


def select(condition: Value, then: Value, otherwise: Value) -> Value:
    if condition is TRUE or then is otherwise:
        return then
    if condition is FALSE:
        return otherwise
    return Value(SELECT, then.type, (condition, then, otherwise))


def fold(operation: Any, body: Value, variables: Sequence[Var]) -> Value:
    """The body, combined by an `Operation` over nested loops."""
    for variable in reversed(variables):
        body = Value(FOLD, body.type, (body,), operation, variable=variable)
    return body


def scan(operation: Any, body: Value, variable: Var) -> Value:
    """The body, combined by an `Operation` over the steps so far of one of the kernel's loops."""
    return Value(SCAN, body.type, (body,), operation, Index.of(variable))


def ordered(
    roots: Iterable[Value], below: Callable[[Value], Iterable[Value]] = lambda v: v.operands
) -> list[Value]:
    """Everything that the roots reach, operands first."""
    return inputs_first(roots, below)


def rebuilt(value: Value, operands: Sequence[Value], indices: Mapping[Var, Index]) -> Value:
    """A value on other operands, and `indices` for some variables, simplified if it now can be."""
    index = value.index and value.index.substituted(indices)
    if value.kind == SELECT:
        return select(*operands)
    if value.kind == INSIDE and index is not None:
        return inside(index, value.detail[0], value.detail[1], operands)
    return Value(value.kind, value.type, tuple(operands), value.detail, index, value.variable)


def transformed(
    roots: Sequence[Value],
    change: Callable[[Value, list[Value]], Value],
    affected: Callable[[Value], bool] = lambda value: True,
) -> list[Value]:
    """The roots, with `change(value, new operands)` for each affected value, from the leaves up."""
    new: dict[Value, Value] = {}
    for value in ordered(roots, lambda v: v.operands if affected(v) else ()):
        new[value] = change(value, [new[v] for v in value.operands]) if affected(value) else value
    return [new[root] for root in roots]


def substituted(roots: Sequence[Value], variable: Var, index: Index) -> list[Value]:
    """The roots, with an index wherever a variable is free."""
    change = functools.partial(rebuilt, indices={variable: index})
    return transformed(roots, change, lambda value: variable in value.free)


def renamed(
    roots: Sequence[Value], indices: Mapping[Var, Index], loops: Mapping[Var, Sequence[Var]]
) -> list[Value]:
    """The roots, with other loops in place of some, whether they are folds' or the kernel's."""

    def change(value: Value, operands: list[Value]) -> Value:
        if value.variable in loops:
            return fold(value.detail, operands[0], loops[value.over])
        return rebuilt(value, operands, indices)

    return transformed(roots, change)

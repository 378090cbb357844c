"""Checks what the debugger's functions are given."""

from __future__ import annotations

import operator
from numbers import Real
from typing import Any

import numpy as np

from ..engine.retention import past
from ..ops.node import Op
from ..tensor.handle import Handle


def node_of(tensor: object, function: str) -> Op:
    """The node behind a tensor, or a `TypeError` that names the function."""
    # Whoever debugs may run the code again, and then wants it recorded.
    past.restart()
    if isinstance(tensor, Handle):
        # A small view of lent memory would be read as a copy, which has no past.
        return tensor._through(tensor._cell.current()) if tensor._cell.loan else tensor._node
    if isinstance(tensor, Op):
        return tensor
    raise TypeError(
        f"{function} takes a lazytensor Tensor, not {type(tensor).__name__}: "
        "only a tensor knows how it was computed"
    )


def check_tolerances(function: str, rtol: float | None, atol: float | None) -> None:
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if not isinstance(tolerance, Real | Handle | np.ndarray | None):
            raise TypeError(f"{function}: {name} must be a number, not {tolerance!r}")
        if tolerance is not None and not tolerance >= 0:
            raise ValueError(f"{function}: {name} must be 0 or more, not {tolerance}")


def as_count(value: Any, name: str, least: int) -> int:
    """A whole number from `least` up, which may come as a tensor."""
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if count < least:
        raise ValueError(f"{name} must be {least} or more, not {count}")
    return count

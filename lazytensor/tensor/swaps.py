"""Keeps every row when NumPy's own `shuffle` is given a tensor.

Compiled code sees that a tensor is no `ndarray`, and shuffles it as it would a list:
`x[i], x[j] = x[j], x[i]`. Rows are views, so the second write would copy the first one back. The
same statement in Python does lose a row of NumPy's array, and so it does of a tensor.
"""

import dis
import sys
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeGuard

from ..ops.node import Op
from ..ops.origin import enacted
from .deferral import WRAPPERS
from .handle import Handle
from .intake import snapshot
from .writes import assign

_STORE = dis.opmap["STORE_SUBSCR"]
_displaced: ContextVar[tuple[Any, Op] | None] = ContextVar("displaced", default=None)
"""The write that would complete a swap, and the values that its first write replaced."""


def past_core() -> FrameType | None:
    """The frame that has called a method of `core`, from the lazy one that this calls in turn."""
    frame = sys._getframe(1).f_back
    while frame is not None and frame.f_globals.get("__name__") in WRAPPERS:
        frame = frame.f_back
    return frame


def is_compiled(caller: FrameType | None) -> TypeGuard[FrameType]:
    """Whether an assignment comes from something that this frame called, not from its own code."""
    return (
        caller is not None and not enacted.get() and caller.f_code.co_code[caller.f_lasti] != _STORE
    )


def copy_row(row: Handle, other: Handle, caller: FrameType) -> None:
    """Write one row of an array over another, or finish a swap that the same call has begun."""
    call, cell = (id(caller), caller.f_lasti, id(row._cell)), row._cell
    target, source = ([getattr(s, "axes", None) for s in each._stages] for each in (row, other))
    first = _displaced.get()
    if first is not None and first[0] == (call, cell.version, target, source):
        _displaced.set(None)
        return assign(row, first[1])
    replaced = snapshot(row.numpy())
    assign(row, snapshot(other.numpy()))
    _displaced.set(((call, cell.version, source, target), replaced))

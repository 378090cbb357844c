"""What the rest of the library tells `jit` while it records a function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ..ops.leaves import Constant, Parameter
from ..ops.node import Op
from ..ops.origin import here
from ..runtime.errors import TraceError
from ..runtime.types import Array, DType

if TYPE_CHECKING:
    from .cell import Cell

Draw = Callable[[], Sequence[Array]]


class Trace:
    """One recording in progress."""

    def __init__(self) -> None:
        self.draws: list[tuple[Draw, tuple[Op, ...]]] = []
        """Calls to repeat on every replay, each with the parameters that stand for its scalars."""
        self.own_cells: set[Cell] = set()
        self.captured: dict[Cell, tuple[Op, Op]] = {}
        """Cells from outside the function, each with its real node and the stand-in for that."""


current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def drawn(draw: Draw, dtypes: Sequence[DType], born_in: Trace | None) -> tuple[Op, ...]:
    """Nodes for the scalars that `draw` returns, which differ each time it is called.

    `born_in` is the trace that was current when the owner of `draw` was made.
    """
    trace = current.get()
    if trace is None or trace is born_in:
        return tuple(Constant(value, here()) for value in draw())
    parameters = tuple(Parameter((), dtype, scalar=True) for dtype in dtypes)
    trace.draws.append((draw, parameters))
    return parameters


def refuse_if_tracing(what: str, born_in: Trace | None = None) -> None:
    """Refuse an effect that a replay would not repeat."""
    if current.get() not in (None, born_in):
        raise TraceError(f"{what} can't be replayed by jit: call it outside the function")

"""What the rest of the library tells `jit` while it records a function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ..ops.leaves import Constant, Parameter
from ..ops.node import Op
from ..ops.origin import here
from ..runtime.errors import TraceError
from ..runtime.types import Array, DType, Shape

if TYPE_CHECKING:
    from .cell import Cell

Draw = Callable[[], Sequence[Array]]


class Trace:
    """One recording in progress."""

    def __init__(self) -> None:
        self.draws: list[tuple[Draw, tuple[Op, ...]]] = []
        """Calls to repeat on every replay, each with the parameters that stand for its scalars."""
        self.own_cells: set[Cell] = set()
        self.captured: dict[Cell, tuple[Callable[[], None], int]] = {}
        """Cells from outside the function, each with its node and version when first met."""
        self.measured: set[Cell] = set()
        """Cells whose strides have decided something, such as whether a reshape is a view."""

    def note(self, cell: Cell) -> None:
        if cell not in self.own_cells:
            self.captured.setdefault(cell, (cell.saved(), cell.version))


current: ContextVar[Trace | None] = ContextVar("trace", default=None)
under_way: list[Trace] = []
"""The traces of all threads. Hot paths test this first, as that is quicker than `current`."""


@contextmanager
def recording() -> Iterator[Trace]:
    trace = Trace()
    token = current.set(trace)
    under_way.append(trace)
    try:
        yield trace
    finally:
        under_way.remove(trace)
        current.reset(token)


def note(cell: Cell, new: bool = False) -> None:
    """Tell the current trace that a cell is about to be used, or has just been made."""
    if (trace := current.get()) is not None:
        if new:
            trace.own_cells.add(cell)
        trace.note(cell)


def drawn(
    draw: Draw, dtypes: Sequence[DType], born_in: Trace | None, shape: Shape = ()
) -> tuple[Op, ...]:
    """Nodes for the values that `draw` returns, which differ each time it is called.

    `born_in` is the trace that was current when the owner of `draw` was made.
    """
    trace = current.get()
    if trace is None or trace is born_in:
        return tuple(Constant(value, here()) for value in draw())
    parameters = tuple(Parameter(shape, dtype, scalar=not shape) for dtype in dtypes)
    trace.draws.append((draw, parameters))
    return parameters


def refuse_if_tracing(what: str, born_in: Trace | None = None) -> None:
    """Refuse an effect that a replay would not repeat."""
    if current.get() not in (None, born_in):
        raise TraceError(f"{what} can't be replayed by jit: call it outside the function")

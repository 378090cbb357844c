"""What the rest of the library tells a transform while that runs a function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from ..ops.leaves import Constant, Parameter
from ..ops.node import Op, graph_lock
from ..ops.origin import here
from ..runtime.errors import TraceError
from ..runtime.types import Array, DType, Shape

Draw = Callable[[], Sequence[Array]]


class Trace:
    """One recording in progress."""

    def __init__(self) -> None:
        self.draws: list[tuple[Draw, tuple[Op, ...]]] = []
        """Calls to repeat on every replay, each with the parameters that stand for its scalars."""
        self.own_cells: WeakSet[Any] = WeakSet()
        self.captured: dict[Any, int] = {}
        """Cells from outside the function, each with its version when first met."""
        self.saved: dict[Any, Callable[[], None]] = {}
        """Those that have been written into, each with what puts it back."""
        self.measured: set[Any] = set()
        """Cells whose strides have decided something, such as whether a reshape is a view."""
        self._exclusion: ExitStack | None = ExitStack()

    def save(self, cell: Any) -> None:
        """Prepare for a write into an outside cell, which other threads must not build on."""
        if not self.saved and self._exclusion is not None:
            self._exclusion.enter_context(graph_lock)
        cell.current()
        self.saved[cell] = cell.saved()

    def admit_threads(self) -> None:
        """Stop keeping other threads out: the trace is over, or may be about to wait for one."""
        if self._exclusion is not None:
            self._exclusion.close()
            self._exclusion = None


current: ContextVar[Trace | None] = ContextVar("trace", default=None)
mappings: ContextVar[tuple[Callable[[int, Op], None], ...]] = ContextVar("mappings", default=())
"""For each `vmap` under way, what checks a write: given its cell's `born`, and the new node."""
under_way: list[object] = []
"""What needs every node, in all threads. Hot paths test this first: it beats `current`."""


@contextmanager
def recording() -> Iterator[Trace]:
    trace = Trace()
    token = current.set(trace)
    under_way.append(trace)
    try:
        yield trace
    finally:
        trace.admit_threads()
        under_way.remove(trace)
        current.reset(token)


@contextmanager
def unhurried() -> Iterator[None]:
    """Have every op build its node, as a derivative needs: no work is hot in this block."""
    under_way.append(token := object())
    try:
        yield
    except ValueError as error:
        # NumPy answers `array[k] = tensor` with an error about sequences, whatever the cause.
        if type(error.__cause__) is TraceError and "with a sequence" in str(error):
            raise error.__cause__.with_traceback(error.__traceback__) from None
        raise
    finally:
        under_way.remove(token)


@contextmanager
def mapping(check_write: Callable[[int, Op], None]) -> Iterator[None]:
    """Run a function once, on behalf of all the examples of a `vmap`."""
    before = mappings.get()
    try:
        mappings.set((*mappings.get(), check_write))
        with unhurried():
            yield
    finally:
        mappings.set(before)


def refuse_if_mapping() -> None:
    """Refuse a random draw, which all examples would share."""
    if mappings.get():
        raise TraceError(
            "vmap: a random draw would give every example the same numbers: draw them all "
            "outside the function, and pass them as an argument"
        )


def note(cell: Any, new: bool = False, written: bool = False) -> None:
    """Tell the current trace that a cell is about to be used, or has just been made."""
    if (trace := current.get()) is None:
        return
    if new:
        trace.own_cells.add(cell)
    elif cell not in trace.own_cells:
        trace.captured.setdefault(cell, cell.version)
        if written and cell not in trace.saved:
            trace.save(cell)


def drawn(
    draw: Draw, dtypes: Sequence[DType], born_in: Trace | None, shape: Shape = ()
) -> tuple[Op, ...]:
    """Nodes for the values that `draw` returns, which differ each time it is called.

    `born_in` is the trace that was current when the owner of `draw` was made.
    """
    refuse_if_mapping()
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

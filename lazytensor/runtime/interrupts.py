"""Lives with signals' handlers, which may run, and raise, between any two bytecodes."""

import _signal as signals  # type: ignore[import-not-found]  # `signal` is ten times slower.
import _thread
import functools
import itertools
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FrameType
from typing import Any

Handler = Callable[[int, FrameType | None], Any]

_NUMBERS = sorted(signals.valid_signals())
_NOTHING = nullcontext()
_holds: list[int] = []
"""The signals that are being held back, which only the main thread does."""


class Lock(_thread.RLock):  # type: ignore[misc]
    """A reentrant lock that no handler's error leaves held, if it is taken by `with`."""

    # Python 3.14 runs handlers after a compiled `__enter__`, before the block is guarded.
    if sys.version_info >= (3, 14):

        def __enter__(self) -> None:  # type: ignore[override]
            held = self._recursion_count()
            try:
                self.acquire()
            except BaseException:
                if self._recursion_count() > held:
                    self.release()
                raise


def _handlers() -> dict[int, Handler]:
    if threading.get_ident() != threading.main_thread().ident:
        return {}
    found = list(map(signals.getsignal, _NUMBERS))
    return dict(itertools.compress(zip(_NUMBERS, found), map(callable, found)))  # noqa: B905


def uninterrupted(needed: bool = True) -> AbstractContextManager[None]:
    """Run the handlers of signals that arrive during the block when the block has ended."""
    return _holding(_handlers()) if needed and not _holds else _NOTHING


@contextmanager
def _holding(handlers: dict[int, Handler]) -> Iterator[None]:
    arrived: set[int] | None = set()

    def hold(handler: Handler, number: int, frame: FrameType | None) -> None:
        if arrived is not None:
            arrived.add(number)
        else:
            # Another handler has raised before this one could be put back.
            signals.signal(number, handler)
            handler(number, frame)

    try:
        for number, handler in handlers.items():
            signals.signal(number, functools.partial(hold, handler))
        _holds.extend(handlers)
        yield
    finally:
        try:
            del _holds[: len(handlers)]
            for number, handler in handlers.items():
                signals.signal(number, handler)
        finally:
            due, arrived = arrived, None
            if due:
                _deliver(handlers, due)


def _deliver(handlers: dict[int, Handler], numbers: set[int]) -> None:
    if numbers:
        try:
            handlers[number := numbers.pop()](number, sys._getframe())
        finally:
            _deliver(handlers, numbers)


def _codes() -> set[object]:
    """The code of each handler, be it a function, a method, a partial or a callable object."""
    found: list[Any] = list(_handlers().values())
    for each in found:
        if isinstance(each, functools.partial):
            found += [each.func, *filter(callable, each.args)]
    return {getattr(f, "__code__", None) for each in found for f in (each, type(each).__call__)}


def is_handling() -> bool:
    """Whether a signal's handler is running, on top of code that may be using any array."""
    codes = _codes()
    return any(frame.f_code in codes for frame, _ in traceback.walk_stack(sys._getframe()))


def let_through(error: BaseException) -> None:
    """Raise again what a handler raised, if that is behind an error which has been caught."""
    if not isinstance(error, Exception):
        raise error
    codes = _codes()
    for frame, _ in list(traceback.walk_tb(error.__traceback__))[1:]:
        # A handler that has removed itself is known by the frame that it was given.
        if frame.f_code in codes or FrameType in map(type, frame.f_locals.values()):
            raise error
    if error.__suppress_context__ and isinstance(error.__context__, Exception):
        let_through(error.__context__)


class suppressed:
    """`contextlib.suppress`, but for what a handler raises: `TimeoutError` is an `OSError`.

    A generator's frame would form a cycle with the error, which keeps every caller's arrays alive.
    """

    def __init__(self, *kinds: type[Exception]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> bool:
        if is_caught := isinstance(error, self._kinds):
            let_through(error)
        return is_caught

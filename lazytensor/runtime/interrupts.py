"""Keeps signals' handlers from seeing, or leaving, memory that is half overwritten."""

import _signal as signals  # type: ignore[import-not-found]  # `signal` is ten times slower.
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

_NUMBERS = sorted(signals.valid_signals())


def _handlers() -> dict[int, Callable[[int, FrameType | None], Any]]:
    return {n: handler for n in _NUMBERS if callable(handler := signals.getsignal(n))}


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Run the handlers of signals that arrive during the block when the block has ended."""
    handlers = _handlers() if threading.current_thread() is threading.main_thread() else {}
    holding = True
    arrived = ExitStack()

    def hold(number: int, frame: FrameType | None) -> None:
        if holding:
            arrived.callback(handlers[number], number, frame)
        else:
            # Another handler has raised before this one could be put back.
            handlers[number](number, frame)

    try:
        for number in handlers:
            signals.signal(number, hold)
        yield
    finally:
        try:
            for number, handler in handlers.items():
                signals.signal(number, handler)
        finally:
            holding = False
            arrived.close()


def is_interruption(error: BaseException) -> bool:
    """Whether a signal's handler raised an error, so that it says nothing about the work."""
    codes = {getattr(getattr(h, "func", h), "__code__", None) for h in _handlers().values()}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))

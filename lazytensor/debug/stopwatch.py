"""Puts every moment of a thread down to a line of the user's, and to what was being done for it."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import Any

from .wording import LIBRARIES

Place = tuple[str, int]
Times = defaultdict[tuple[Place, str], float]

ACTIVITIES = "kernels", "python", "recording", "planning", "compiling", "transfers", "forwarded"
"""`python` is the user's own code, other libraries, and hot work."""

# Our functions, by name, that begin an activity. Any other begins `recording`.
_BEGINS = {
    **dict.fromkeys(["evaluate", "aside", "replay"], "planning"),
    **dict.fromkeys(["prepare", "build", "is_ready", "discover"], "compiling"),
    **dict.fromkeys(["upload", "download"], "transfers"),
    "call_numpy": "forwarded",
}
# The methods of our own dataclasses have no file.
_GENERATED = *LIBRARIES, "<string>"


class Stopwatch:
    """A trace function. Nested profiles share one."""

    def __init__(self, frame: FrameType) -> None:
        self._ledgers: list[Times] = []
        self._stack = [((frame.f_code.co_filename, frame.f_lineno), "python")]
        self._then = time.perf_counter()

    @staticmethod
    @contextmanager
    def running(times: Times, frame: FrameType) -> Iterator[Stopwatch]:
        """Add to `times` during the block, which is in `frame`."""
        before = sys.gettrace(), frame.f_trace
        stopwatch = before[0] if isinstance(before[0], Stopwatch) else Stopwatch(frame)
        stopwatch._ledgers.append(times)
        if stopwatch is not before[0]:
            frame.f_trace = stopwatch._follow
            sys.settrace(stopwatch)
        try:
            yield stopwatch
        finally:
            stopwatch._tick()
            stopwatch._ledgers.pop()
            sys.settrace(before[0])
            frame.f_trace = before[1]

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        code, (place, activity) = frame.f_code, self._stack[-1]
        if frame.f_globals.get("__name__", "").partition(".")[0] == "lazytensor":
            begun = _BEGINS.get(code.co_name) or (activity == "python" and "recording")
            if not begun:
                return None
            frame.f_trace_lines = False
        elif code.co_filename.startswith(LIBRARIES if activity == "python" else _GENERATED):
            return None
        else:
            place, begun = (code.co_filename, frame.f_lineno or code.co_firstlineno), "python"
        self._tick()
        self._stack.append((place, begun))
        return self._follow

    def _follow(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._tick()
        if event == "line":
            self._stack[-1] = (frame.f_code.co_filename, frame.f_lineno), "python"
        elif event == "return" and len(self._stack) > 1:
            self._stack.pop()
        return self._follow

    def _tick(self) -> None:
        now = time.perf_counter()
        for times in self._ledgers:
            times[self._stack[-1]] += now - self._then
        self._then = now

    def move(self, times: Times, shares: Mapping[Place, float]) -> None:
        """Give the time of a kernel that has just run to the lines that it ran for."""
        for place, seconds in shares.items():
            times[self._stack[-1]] -= seconds
            times[place, "kernels"] += seconds

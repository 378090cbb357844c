"""Which line of the user's program built a node."""

import functools
import linecache
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import ParamSpec, TypeVar

from ..runtime.places import Place

P = ParamSpec("P")
R = TypeVar("R")

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Origin:
    """One call that the user made. All the nodes that the call built share this object."""

    __slots__ = ("_code", "_instruction", "name")

    def __init__(self, name: str | None, frame: FrameType) -> None:
        while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back is not None:
            frame = frame.f_back
        self.name = name
        self._code: CodeType = frame.f_code
        # Turning this into a line number is slow, so it waits until someone asks.
        self._instruction = frame.f_lasti

    @property
    def place(self) -> tuple[str, CodeType, int]:
        """A value that is equal for calls made from the same place."""
        return self.filename, self._code, self._instruction

    @property
    def filename(self) -> str:
        return self._code.co_filename

    @property
    def lineno(self) -> int:
        spans = self._code.co_lines()
        found = (line for start, stop, line in spans if start <= self._instruction < stop)
        return next(found, None) or self._code.co_firstlineno

    @property
    def source(self) -> str:
        return linecache.getline(self.filename, self.lineno).strip()

    def cite(self, message: object) -> str:
        """An error's message, followed by this line."""
        return f"{message}\n  at {self}: {self.source}"

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}"


class Unrecorded(Origin):
    """Where hot work made a value at once. If that is not known, it is where the value is used."""

    __slots__ = ()

    def __init__(self, place: Place | None) -> None:
        super().__init__(None, sys._getframe(1))
        if place is not None:
            self._code, self._instruction = place.code, place.instruction


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(_PACKAGE)


_open: ContextVar[Origin | None] = ContextVar("origin", default=None)


def here(name: str | None = None) -> Origin:
    """The origin of a node built now."""
    return _open.get() or Origin(name, sys._getframe(2))


@contextmanager
def called(name: str) -> Iterator[None]:
    """Attribute the nodes built in this block to one call of `name`, unless a call is open."""
    token = _open.set(_open.get() or Origin(name, sys._getframe(2)))
    try:
        yield
    finally:
        _open.reset(token)


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a public function, so that the nodes that it builds are explained under its name."""
    name = function.__name__.strip("_")

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if _open.get() is not None:
            return function(*args, **kwargs)
        token = _open.set(Origin(name, sys._getframe(1)))
        try:
            return function(*args, **kwargs)
        finally:
            _open.reset(token)

    return call

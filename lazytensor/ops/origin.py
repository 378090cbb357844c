"""Which line of the user's program built a node."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..runtime import faults, flags
from ..runtime.errors import TraceError
from ..runtime.sites import PACKAGE, Site, sites

P = ParamSpec("P")
R = TypeVar("R")

enacted: ContextVar[tuple[Site, int, int] | None] = ContextVar("enacted", default=None)
"""The `site`, `run` and `warns` of the call whose nodes are being built, if it was deferred."""


class Origin:
    """One call that the user made. All the nodes that the call built share this object."""

    __slots__ = ("name", "run", "site", "warns")

    def __init__(self, name: str | None, frame: FrameType) -> None:
        self.name = name
        if (past := enacted.get()) is not None:
            self.site, self.run, self.warns = past
            return
        while frame.f_code.co_filename.startswith(PACKAGE) and frame.f_back is not None:
            frame = frame.f_back
        self.site = site = sites.visit(frame, name is not None)
        self.run = site.call.counter[0] - 1
        """How many times the call had been made before."""
        self.warns = flags.warned()
        """The floating-point errors for which `errstate` asked for a warning."""

    @classmethod
    def at(cls, name: str | None, site: Site, run: int, warns: int = 0) -> Origin:
        """The origin of a call that was made some time ago."""
        origin = cls.__new__(cls)
        origin.name, origin.site, origin.run, origin.warns = name, site, run, warns
        return origin

    def again(self, run: int) -> Origin:
        """That of another run of the same call."""
        return self.at(self.name, self.site, run, self.warns)

    @property
    def place(self) -> tuple[str, int, int]:
        """A value that is equal for calls made from the same place."""
        return self.filename, self.lineno, self.site.call.instruction

    @property
    def filename(self) -> str:
        return self.site.call.filename

    @property
    def lineno(self) -> int:
        return self.site.call.lineno

    @property
    def source(self) -> str:
        return self.site.call.source

    def cite(self, message: object) -> str:
        """An error's message, followed by this line."""
        return f"{message}\n  at {self}: {self.source}"

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}"


def refuse_deferral() -> None:
    """Say that a call looks at values or has an effect, so that it has to be made at once."""
    if enacted.get() is not None:
        raise TraceError("the call can't be deferred")


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(PACKAGE)


_open: ContextVar[Origin | None] = ContextVar("origin", default=None)
"""It is set inside the `try` that puts it back, since an interrupt may follow any call."""


def here(name: str | None = None) -> Origin:
    """The origin of a node built now."""
    return _open.get() or Origin(name, sys._getframe(2))


def called(name: str) -> AbstractContextManager[None]:
    """Attribute the nodes built in this block to one call of `name`, unless a call is open."""
    return attributed(_open.get() or Origin(name, sys._getframe(1)))


@contextmanager
def attributed(origin: Origin) -> Iterator[None]:
    before = _open.get()
    try:
        _open.set(origin)
        yield
    finally:
        _open.set(before)


@contextmanager
def ignoring(**kinds: Any) -> Iterator[None]:
    """`errstate` inside a public function, whose origin has already read the user's."""
    with np.errstate(**kinds):
        if (origin := _open.get()) is not None:
            origin.warns &= flags.warned()
        yield


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    """Give at once, at the user's line, a warning that depends on no value."""
    refuse_deferral()
    faults.warn(here().site.call, message, category)


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a public function, so that the nodes that it builds are explained under its name."""
    name = function.__name__.strip("_")

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if _open.get() is not None:
            return function(*args, **kwargs)
        try:
            _open.set(Origin(name, sys._getframe(1)))
            return function(*args, **kwargs)
        finally:
            _open.set(None)

    return call

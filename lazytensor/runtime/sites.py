"""Where the user's program makes each call, from which functions, and how often it has so far."""

from __future__ import annotations

import dis
import linecache
import os
import sys
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from . import places

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

MARKS = 4096
_MOST_SITES = 1 << 15
_MOST_CALLERS = 8
_CACHE, _PRECALL = dis.opmap["CACHE"], dis.opmap.get("PRECALL")
_OPERATOR = dis.opmap["BINARY_OP"]


class Call:
    """One instruction of the user's program."""

    def __init__(self, code: CodeType, instruction: int, module: str) -> None:
        self.code = code
        self.instruction = instruction
        self.module = module
        self.filename = code.co_filename
        self.counter = array("q", [0])
        """How many runs it has had, where compiled code can count them too."""
        self.site: Site | None = None
        """The first way in which it was reached."""
        self.is_named = False
        """Whether its latest run has had the one origin that names a function."""
        self._line: tuple[int, str] | None = None

    @property
    def lineno(self) -> int:
        return self._located()[0]

    @property
    def source(self) -> str:
        return self._located()[1]

    @property
    def is_operator(self) -> bool:
        return self.code.co_code[self.instruction] == _OPERATOR

    def _located(self) -> tuple[int, str]:
        if self._line is None:
            spans = self.code.co_lines()
            found = (line for start, stop, line in spans if start <= self.instruction < stop)
            lineno = next(found, None) or self.code.co_firstlineno
            self._line = lineno, linecache.getline(self.filename, lineno).strip()
        return self._line

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process may not have the file."""
        return _written, (self.filename, self.module, self._located())


def _written(filename: str, module: str, line: tuple[int, str]) -> Call:
    call = Call(compile("", filename, "exec"), 0, module)
    call._line = line
    return call


class Site:
    """A call, as one caller reaches it. The callers beyond are those of the first such time."""

    def __init__(self, call: Call, callers: tuple[Call, ...]) -> None:
        self.call = call
        self.callers = callers
        """Innermost first."""


class _Sites:
    def __init__(self) -> None:
        self.by_position: dict[tuple[int, ...], Site] = {}
        self._sites: dict[tuple[Call, ...], Site] = {}
        self._calls: dict[tuple[int, int], Call] = {}
        self._codes: list[CodeType] = []
        """A key has the address of some code, which must not be another's while it is in use."""
        self.marks: list[Any] = [None] * MARKS
        """Hot work's own cache of them."""
        self.entries: dict[tuple[int, int], Site | None] = {}
        """That of deferred calls."""
        self.latest: Call | None = None
        self.undo: dict[Call, int] | None = None

    def at(self, frame: FrameType) -> Site:
        back = frame.f_back or frame
        key = id(frame.f_code), frame.f_lasti, id(back.f_code), back.f_lasti
        return self.by_position.get(key) or self._add(key, frame)

    def here(self) -> Site:
        """The site that has called into this package."""
        frame = sys._getframe()
        while frame.f_code.co_filename.startswith(PACKAGE) and frame.f_back is not None:
            frame = frame.f_back
        return self.at(frame)

    def _add(self, key: tuple[int, ...], frame: FrameType) -> Site:
        if len(self.by_position) >= _MOST_SITES:
            self.clear()
        self._codes.append((frame.f_back or frame).f_code)
        calls = [self._call(frame)]
        while frame.f_back is not None and len(calls) <= _MOST_CALLERS:
            frame = frame.f_back
            if not frame.f_code.co_filename.startswith(PACKAGE):
                calls.append(self._call(frame))
        site = self._sites.setdefault(tuple(calls[:2]), Site(calls[0], tuple(calls[1:])))
        self.by_position[key], site.call.site = site, site.call.site or site
        return site

    def _call(self, frame: FrameType) -> Call:
        return self.call(frame.f_code, frame.f_lasti, frame.f_globals.get("__name__", "<string>"))

    def call(self, code: CodeType, offset: int, module: object) -> Call:
        """The one object for an instruction. Once that is specialised, its offset may be off."""
        opcodes, offset = code.co_code, max(offset, 0)
        while offset and opcodes[offset] == _CACHE:
            offset -= 2
        while opcodes[offset] in (_PRECALL, _CACHE):
            offset += 2
        key = id(code), offset
        return self._calls.get(key) or self._calls.setdefault(key, Call(code, offset, str(module)))

    def begin(self, call: Call) -> None:
        """Count a run."""
        if self.undo is not None:
            self.undo.setdefault(call, call.counter[0])
        call.counter[0] += 1
        call.is_named = False
        self.latest = call

    def visit(self, frame: FrameType, is_named: bool) -> Site:
        """The site that a frame is at. One run may ask many times, but names one function."""
        site = self.at(frame)
        call = site.call
        if call is not self.latest or (is_named and call.is_named):
            self.begin(call)
        call.is_named |= is_named
        return site

    def clear(self) -> None:
        for table in (self.entries, self.by_position, self._sites, self._calls, self._codes):
            table.clear()
        self.marks[:] = [None] * MARKS


sites = _Sites()


def site_of(place: int) -> Site:
    """A site of a hot place. If that is not known, the program's own."""
    if (found := places.known.get(place)) is None:
        return sites.here()
    call = sites.call(found.code, found.instruction, "<string>")
    return call.site or Site(call, ())


@contextmanager
def rehearsed() -> Iterator[dict[Call, int]]:
    """The runs in this block are taken back at its end, unless what it gives is cleared."""
    outer, sites.undo = sites.undo, {}
    undo = sites.undo
    try:
        yield undo
    finally:
        sites.undo, sites.latest = outer, None
        for call, runs in undo.copy().items():
            call.counter[0] = runs

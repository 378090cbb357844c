"""Reports floating-point errors: as NumPy's warnings, and as the first at each call."""

from __future__ import annotations

import itertools
import sys
import warnings
from array import array
from typing import Any, NamedTuple

from .sites import Call, Site

WORDS = {1: "divide by zero", 2: "overflow", 4: "underflow", 8: "invalid value"}
"""By NumPy's bits."""

_MOST_NOTED = 256


class Fault(NamedTuple):
    """What is known of an error from a flag alone."""

    site: Site
    run: int
    op: str
    message: str
    rivals: tuple[tuple[Site, int], ...] = ()
    """The other runs of calls that the same kernel made, and that may have raised the flag."""


class _Noted:
    def __init__(self) -> None:
        self.is_needed = array("q", [0])
        """Whether a hot loop is beyond what the journal keeps, so that even muted errors count."""
        self.is_fresh = array("q", [0])
        """Whether a call has had its first since the journal paused."""
        self._first: dict[Call, tuple[int, Fault]] = {}
        self._reported: set[Call] = set()
        self._order = itertools.count()

    def add(self, fault: Fault) -> None:
        """Once a call's first has been asked for, its next takes that place."""
        call = fault.site.call
        if call not in self._first or call in self._reported:
            if len(self._first) >= _MOST_NOTED:
                self._first.clear()
                self._reported.clear()
            self._reported.discard(call)
            self.is_fresh[0] = True
            self._first[call] = next(self._order), fault

    def earliest(self, calls: set[Call]) -> Fault | None:
        """The first of those at some calls."""
        found = {call: noted for call, noted in self._first.copy().items() if call in calls}
        self._reported.update(found)
        return min(found.values())[1] if found else None

    def calls_in(self, filename: str) -> set[Call]:
        return {call for call in self._first.copy() if call.filename == filename}


noted = _Noted()
_registries: dict[str, dict[Any, Any]] = {}


def warn(call: Call, message: str) -> None:
    """Give a warning as if the call had."""
    if call.module in sys.modules:
        registry = vars(sys.modules[call.module]).setdefault("__warningregistry__", {})
    else:
        registry = _registries.setdefault(call.filename, {})
    place = call.filename, call.lineno, call.module
    warnings.warn_explicit(message, RuntimeWarning, *place, registry)

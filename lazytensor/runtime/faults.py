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
# A call keeps this many of its first spells, and of its last.
_END_SPELLS = 8


class Fault(NamedTuple):
    """An error, as a flag tells of it."""

    site: Site
    run: int
    op: str
    message: str
    warns: int = 0
    """The errors for which `errstate` asked for a warning."""
    rivals: tuple[tuple[Site, int], ...] = ()
    """The other runs of calls that the same kernel made, and that may have raised the flag."""


class _Spell(NamedTuple):
    """Runs of one call that have all had errors."""

    order: int
    first: Fault
    length: int
    """How many runs came after the first."""


class _Noted:
    def __init__(self) -> None:
        self.is_needed = array("q", [0])
        """Whether a hot loop is beyond what the journal keeps, so that even muted errors count."""
        self.is_fresh = array("q", [0])
        """Whether a call has had its first since the journal paused."""
        self._spells: dict[Call, list[_Spell]] = {}
        self._reported: set[Call] = set()
        self._order = itertools.count()

    def add(self, fault: Fault) -> None:
        call = fault.site.call
        if len(self._spells) >= _MOST_NOTED and call not in self._spells:
            self._spells.clear()
            self._reported.clear()
        spells = self._spells.setdefault(call, [])
        last = max([fault.run, *[run for site, run in fault.rivals if site.call is call]])
        self.is_fresh[0] |= not spells or call in self._reported
        self._reported.discard(call)
        if spells and 0 <= fault.run - spells[-1].first.run <= spells[-1].length + 1:
            spells[-1] = spells[-1]._replace(
                length=max(last - spells[-1].first.run, spells[-1].length)
            )
        else:
            spells.append(_Spell(next(self._order), fault, last - fault.run))
            del spells[_END_SPELLS:-_END_SPELLS]

    def earliest(self, since: dict[Call, int], is_whole: bool) -> Fault | None:
        """The first at some calls. If `is_whole`, those before some runs were another loop's."""
        found = sorted(
            (order, fault._replace(run=max(fault.run, since[call] * is_whole)))
            for call, spells in self._spells.copy().items()
            for order, fault, length in spells
            if call in since and fault.run + length >= since[call] * is_whole
        )
        self._reported.update(fault.site.call for _, fault in found)
        if not found:
            return None
        first = found[0][1]
        again = [each[:2] for _, each in found[1:] if each.site is first.site and not is_whole]
        return first._replace(rivals=(*first.rivals, *again))

    def calls_in(self, filename: str) -> dict[Call, int]:
        return {call: 0 for call in self._spells.copy() if call.filename == filename}


noted = _Noted()
_registries: dict[str, dict[Any, Any]] = {}


def warn(call: Call, message: str, category: type[Warning] = RuntimeWarning) -> None:
    """Give a warning as if the call had."""
    if call.module in sys.modules:
        registry = vars(sys.modules[call.module]).setdefault("__warningregistry__", {})
    else:
        registry = _registries.setdefault(call.filename, {})
    place = call.filename, call.lineno, call.module
    warnings.warn_explicit(message, category, *place, registry)

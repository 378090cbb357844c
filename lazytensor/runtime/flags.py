"""The floating-point errors that the evaluation under way has met, in any of its threads."""

import functools
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from contextvars import copy_context
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy._core.umath import _extobj_contextvar

from .faults import WORDS

P = ParamSpec("P")
R = TypeVar("R")

DIVIDE, OVERFLOW, UNDERFLOW, INVALID = 1, 2, 4, 8
"""NumPy's bits."""
BITS = {"divide": DIVIDE, "over": OVERFLOW, "under": UNDERFLOW, "invalid": INVALID}
FLAGGING = "host", "native"
"""The platforms that raise them."""
_MOST_BLAMED = 1024


class Watched:
    """A run of a program on another platform, whose launches' errors are known only later."""

    def __init__(self) -> None:
        self.met: list[tuple[int, list[int]]] = []
        """As in `blamed`."""
        self.report: Callable[[list[tuple[int, list[int]]]], object] | None = None
        """It gets one if it was an evaluation, which is on record."""

    def deliver(self) -> None:
        if self.met and self.report:
            met, self.met = self.met, []
            self.report(met)


raised: list[int] = []
"""The bits of each kernel or NumPy call that has met any."""
blamed: list[tuple[int, list[int]]] = []
"""Those of each launch, with the places in its job of the nodes that it computed."""
watched: list[Watched] = []
collectors: list[Callable[[], None]] = []
"""Each waits for a platform's watched launches, and delivers what they have met."""


def note(kind: str, bits: int) -> None:
    if bits not in raised:
        raised.append(bits)


def contained(function: Callable[P, R]) -> Callable[P, R]:
    """A function whose `np.errstate` ends with it, even if an interrupt lands on its edge."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return copy_context().run(function, *args, **kwargs)

    return call


def noting(function: Callable[P, R]) -> Callable[P, R]:
    """A function whose errors in NumPy go to `raised`."""
    return contained(np.errstate(all="call", under="ignore", call=note)(function))


def quiet(function: Callable[P, R]) -> Callable[P, R]:
    """A function whose errors in NumPy are ignored."""
    return contained(np.errstate(all="ignore")(function))


def take() -> int:
    """The bits that have been raised since the last call."""
    bits = 0
    while raised:
        bits |= raised.pop()
    return bits


def blame(places: Iterable[int]) -> None:
    """Put what has been raised down to one launch."""
    blamed.append((take(), sorted(places)))
    del blamed[_MOST_BLAMED:]


def collect() -> None:
    """The caller holds the graph lock."""
    for collector in collectors:
        collector()


def clear() -> None:
    raised.clear()
    blamed.clear()
    watched.clear()


class _Asked(NamedTuple):
    """What the program asks for, under one `errstate` and one list of warning filters."""

    modes: object
    filters: list[Any]
    warns: int
    is_strict: bool
    may_raise: bool


class _InContext:
    """Free-threaded Python keeps the filters of `catch_warnings` in a context variable."""

    @property
    def filters(self) -> Any:
        return warnings._get_filters()  # type: ignore[attr-defined]


scope: Any = _InContext() if getattr(sys.flags, "context_aware_warnings", 0) else warnings
"""What has the warning filters that are in force, as `filters`."""
modes = _extobj_contextvar.get
_asked = _earlier = _Asked(None, [], 0, False, False)
_SAMPLES = {bit: f"{word} encountered in" for bit, word in WORDS.items()}


def _ask() -> _Asked:
    """`np.geterr` takes longer than a small op, so its last two answers are kept."""
    global _asked, _earlier
    found, _earlier = _earlier, _asked
    if found.modes is modes() and found.filters == scope.filters:
        _asked = found
        return found
    given: Any = np.geterr()
    bits = sum(bit for kind, bit in BITS.items() if given[kind] == "warn" and not _is_hidden(bit))
    action, category = _filtered() if bits else ("ignore", Warning)
    # A filter that makes errors of all warnings, as test suites do, is no reason to stop fusing.
    is_strict = action == "error" and category is RuntimeWarning
    is_strict |= not {"ignore", "warn"}.issuperset(given.values())
    warns = 0 if is_strict or action == "ignore" else bits
    may_raise = is_strict or action == "error"
    found = _asked = _Asked(modes(), list(scope.filters), warns, is_strict, may_raise)
    return found


def _is_hidden(bit: int) -> bool:
    """Whether the filters hide one kind of error, whatever the op and the module."""
    for action, message, category, module, lineno in scope.filters:
        if issubclass(RuntimeWarning, category) and action != "ignore":
            return False
        is_general = issubclass(RuntimeWarning, category) and not (module or lineno)
        if is_general and re.match(message or "", _SAMPLES[bit]):
            return True
    return False


def _filtered() -> tuple[str, object]:
    """The first filter that may raise one of NumPy's warnings, or that deals with them all."""
    for action, message, category, module, lineno in scope.filters:
        if issubclass(RuntimeWarning, category):
            pattern = getattr(message, "pattern", "")
            is_ours = "encountered" in pattern or any(
                re.match(pattern, each) for each in _SAMPLES.values()
            )
            may_raise = action == "error" and is_ours and re.match(module or "", "__main__")
            if may_raise or not (message or module or lineno):
                return action, category
    return "default", Warning


def may_raise() -> bool:
    """Whether an error would do more than warn, if NumPy met it now."""
    return asked().may_raise


def asked() -> _Asked:
    known = _asked
    return known if known[0] is modes() and known[1] == scope.filters else _ask()


def warned() -> int:
    """The errors for which the program now asks for a warning, and which can wait for one."""
    known = _asked
    return (known if known[0] is modes() and known[1] == scope.filters else _ask())[2]


def is_strict() -> bool:
    """Whether an error must raise, or reach a handler."""
    known = _asked
    return (known if known[0] is modes() and known[1] == scope.filters else _ask())[3]

"""What `core` asks of Python and NumPy. `primitives.pxd` has the same, for when it is compiled."""

import math
import sys
from itertools import zip_longest
from threading import get_ident as thread
from types import FrameType
from typing import Any
from weakref import ref as reference

__all__ = ["blank", "caller", "clamped", "last_extent", "position", "rank", "reference", "size"]
__all__ += ["spread", "thread"]

# These are called by a function of `core` that another of its functions has called.
_OWN_FRAMES = 3
# `__array_function__` comes back into `calls` from there, and has no frame when it is compiled.
_CALLS = f"{__package__}.calls"


def caller() -> FrameType:
    """The frame that has called into `core`."""
    frame = sys._getframe(_OWN_FRAMES)
    return sys._getframe(_OWN_FRAMES + 1) if frame.f_globals.get("__name__") == _CALLS else frame


def position() -> int:
    """The key of the place that that frame is at."""
    frame = sys._getframe(_OWN_FRAMES)
    if frame.f_globals.get("__name__") == _CALLS:
        frame = sys._getframe(_OWN_FRAMES + 1)
    return id(frame.f_code) + frame.f_lasti


def blank(base: Any, kind: type) -> Any:
    """An instance of a subclass, without a call of its `__new__`."""
    return base.__new__(kind)


def clamped(integer: Any) -> int:
    """An integer, or the nearest that a machine word holds."""
    return max(-sys.maxsize - 1, min(int(integer), sys.maxsize))


def rank(array: Any) -> int:
    return array.ndim  # type: ignore[no-any-return]


def size(array: Any) -> int:
    return array.size  # type: ignore[no-any-return]


def last_extent(array: Any) -> int:
    """The length of an array's last axis, or 1."""
    return array.shape[-1] if array.ndim else 1


def spread(first: Any, second: Any) -> float:
    """At most how many elements two arrays broadcast to."""
    if first.shape == second.shape:
        return size(first)
    return math.prod(map(max, zip_longest(first.shape[::-1], second.shape[::-1], fillvalue=1)))

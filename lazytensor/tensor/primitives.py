"""What `core` asks of the interpreter. `primitives.pxd` has the same, for when that is compiled."""

import sys
from threading import get_ident as thread
from types import FrameType
from typing import Any

__all__ = ["blank", "caller", "position", "thread"]

# These are called by a function of `core` that another of its functions has called.
_OWN_FRAMES = 3


def caller(depth: int) -> FrameType:
    """The frame that is this far above the one which called into `core`."""
    return sys._getframe(depth + _OWN_FRAMES)


def position(depth: int) -> int:
    """The key of the place that such a frame is at."""
    frame = sys._getframe(depth + _OWN_FRAMES)
    return id(frame.f_code) + frame.f_lasti


def blank(base: Any, kind: type) -> Any:
    """An instance of a subclass, without a call of its `__new__`."""
    return base.__new__(kind)

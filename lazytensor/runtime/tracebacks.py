"""Ends the traceback of a mistake in the user's call at the user's line."""

import traceback

from .errors import OverwrittenError, PlatformError
from .settings import settings

# Any other error is more likely a fault of ours, whose frames are of use.
_MISTAKES = (
    ArithmeticError, IndexError, MemoryError, NotImplementedError, OverwrittenError, PlatformError,
    TypeError, ValueError, Warning,
)  # fmt: skip
_HIDDEN = "lazytensor", "numpy", "contextlib"


def shorten(error: BaseException) -> None:
    """Drop the frames that an error has left so far, unless one of them is the user's."""
    if isinstance(error, _MISTAKES) and settings.tracebacks == "short":
        frames = traceback.walk_tb(error.__traceback__)
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
        if all(module.partition(".")[0] in _HIDDEN for module in modules):
            error.__traceback__ = None

"""Gets a compiled kernel for a form of statement, without ever waiting for it."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

from ..runtime import selector
from ..runtime.errors import CompileError

# In element-operations, of which NumPy's loops do some five in a nanosecond:
FIRST_REVIEW = 2**23
"""The work of one form that repays writing its kernel out and loading it."""
FIRST_START = 2**26
"""The work of all forms that repays starting the compiler's platform."""
_POLL = 2**22


class Request:
    """A form that wants a kernel. It is polled whenever its work so far has passed `due`."""

    spent = 0.0
    """The work of all such forms."""

    def __init__(self, steps: Sequence[Any], moves: Sequence[int]) -> None:
        self._form = steps, moves
        self._build: Any = None
        self._library: ctypes.CDLL | None = None
        self._rent = self.due = 0.0

    def poll(self, rent: float) -> int:
        """The kernel's address, which is good for as long as this object is kept, or 0."""
        Request.spent += rent - self._rent
        self._rent, self.due = rent, rent + _POLL
        if Request.spent < FIRST_START:
            return 0
        native: Any = None if selector.requested() else selector.candidate("native")
        if native is None:
            self.due = math.inf
            return 0
        if self._build is None:
            from .source import source_of

            self._build = native.toolchain.build(source_of(*self._form, native.dialect))
        if not self._build.ready():
            return 0
        try:
            self._library = self._library or self._build.library()
        except CompileError as error:
            selector.give_up(native.device, error)
            self.due = math.inf
            return 0
        return ctypes.cast(self._library.run, ctypes.c_void_p).value or 0

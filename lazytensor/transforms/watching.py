"""Watches the Python that runs during a trace, for what it reads and what it changes."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from ..engine import strictness
from ..runtime.errors import TraceError
from ..tensor import tracing
from ..tensor.tensor import Tensor
from .purity import is_pure
from .reach import Reach

_TRUSTED = "lazytensor.", "numpy.", "contextlib."
_FILES = {"lazytensor.io.files.", "numpy.lib._npyio_impl.", "numpy._core.memmap."}
# Imports and messages happen while tracing and need no repeating, unless they show a tensor.
_ASIDE = "importlib.", "_frozen_importlib", "logging."
# These run wherever an object happens to die.
_FINALISERS = "__del__", "finalize.__call__", ".<locals>._remove", ".__init__.<locals>.remove"
_SHOWING = {"__repr__", "__str__", "__format__"}
_dull: dict[int, CodeType] = {}
"""The trusted code whose calls tell nothing, by `id`. Those are nearly all of a trace's."""


class NeedsValuesError(TraceError):
    """The function has to evaluate as it goes, so `jit` runs it as it is."""


class Watch(Reach):
    """A profile function, which hears of each call before that can read or change anything."""

    def __init__(self) -> None:
        super().__init__()
        self._frames: set[FrameType] = set()
        """The calls under way that are the function's own, rather than ours or NumPy's."""
        self._entered: set[tuple[CodeType, int]] = set()
        self._aside: FrameType | None = None
        """The call that is importing, printing or finalising."""
        self.needs_values = False
        """Whether the function has shown a tensor, or told `errstate` to raise."""

    def run(self, call: Callable[[], Any], roots: list[Any]) -> Any:
        """The result of a call, which reaches outside through the `roots` and its globals."""
        self.add(roots)
        previous: Any = sys.getprofile()
        sys.setprofile(self._hear)
        try:
            return call()
        except NeedsValuesError:
            self.needs_values = True
            raise
        finally:
            self.is_opaque |= sys.getprofile() != self._hear
            sys.setprofile(previous if callable(previous) else None)
            if hasattr(previous, "enable"):
                previous.enable()
            self._frames.clear()

    def _hear(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            if id(frame.f_code) in _dull:
                return
            self._called(frame)
        elif event == "return":
            self._frames.discard(frame)
            if frame is self._aside:
                self._aside = None
        elif frame in self._frames:
            if function is print or function is warnings.warn:
                self._aside = frame if event == "c_call" else None
            elif event == "c_call" and not is_pure(function):
                self.is_opaque = True
        if self.is_opaque and (trace := tracing.current.get()):
            sys.setprofile(None)
            trace.admit_threads()

    def _called(self, frame: FrameType) -> None:
        code, module = frame.f_code, f"{frame.f_globals.get('__name__')}."
        if module.startswith(_TRUSTED):
            if module in _FILES:
                self.is_opaque = True
            elif code is strictness.check.__code__:
                self.needs_values = True
            elif code.co_name not in _SHOWING:
                _dull[id(code)] = code
            elif self._aside or frame.f_back in self._frames:
                self.needs_values |= type(frame.f_locals.get("self")) is Tensor
        elif self._aside:
            pass
        elif module.startswith(_ASIDE) or code.co_qualname.endswith(_FINALISERS):
            self._aside = frame
        elif frame.f_back in self._frames or code in self.codes:
            self._frames.add(frame)
            if (key := (code, id(frame.f_globals))) not in self._entered:
                self._entered.add(key)
                self.enter(code, frame.f_globals)

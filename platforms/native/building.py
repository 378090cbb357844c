"""Runs the C compiler beside the program, which looks in on it whenever it wants a library.

No thread takes part, so none competes for the GIL or is caught half way by a fork or by the exit.
"""

from __future__ import annotations

import _ctypes
import atexit
import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
import time
import weakref
from pathlib import Path

from lazytensor.compiler import cache
from lazytensor.runtime.counters import counters
from lazytensor.runtime.errors import CompileError
from lazytensor.runtime.interrupts import Lock, let_through, uninterrupted
from lazytensor.runtime.settings import settings
from lazytensor.runtime.system import at_fork

# GCC 12 crashes on some loops over bytes when it vectorises them for AVX-512.
SCALAR_FLAGS = ["-fno-tree-vectorize", "-fno-openmp-simd"]
# What GCC and clang then say.
_CRASHES = "internal compiler error", "frontend command failed"
TIMEOUT_SECONDS = 60.0
# The exit waits this long for compilers at work, so that the next process finds their kernels.
_EXIT_SECONDS = 0.5
_POLL_SECONDS = 0.001


class _Run:
    """One process of the compiler, in a folder of its own."""

    def __init__(self, command: list[str], source: str) -> None:
        self._name = command[0]
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        self._folder = folder = Path(tempfile.mkdtemp(prefix="lazytensor-"))
        try:
            (folder / "kernel.c").write_text(source)
            with open(folder / "errors", "wb") as errors:
                self.process = subprocess.Popen(
                    [*command, f"{folder}/kernel.c", "-o", f"{folder}/built", "-lm"],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    start_new_session=True,
                )
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise

    def is_over(self) -> bool:
        return self.process.poll() is not None or time.monotonic() > self._deadline

    def output(self) -> bytes:
        """What it has made. If it is still at work, it is stopped."""
        try:
            if self.process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()
                raise CompileError(
                    f"the C compiler {self._name} was stopped after {TIMEOUT_SECONDS:g} seconds"
                )
            if self.process.returncode:
                errors = (self._folder / "errors").read_text(errors="replace")
                raise CompileError(f"the C compiler {self._name} failed:\n{errors[-2000:]}")
            return (self._folder / "built").read_bytes()
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)


class Build:
    """A shared library that is in the disk cache, or else is compiled as it is asked for."""

    def __init__(self, command: list[str], source: str, key: str) -> None:
        self._command, self._source, self._key = command, source, key
        self._outcome: ctypes.CDLL | bytes | str | None = cache.find(key)
        """The library, its bytes before they are loaded, or what went wrong."""

    def ready(self) -> bool:
        """Whether `library` would answer at once. If not, it is compiled when a core is free."""
        if self._outcome is None:
            self._advance(max(settings.threads - 1, 1))
        return self._outcome is not None

    def library(self) -> ctypes.CDLL:
        """The library, waited for. It is unloaded when nothing refers to it."""
        while not isinstance(outcome := self._outcome, ctypes.CDLL):
            if isinstance(outcome, str):
                self._outcome = None
                raise CompileError(outcome)
            if outcome is not None:
                self._outcome = _loaded(outcome)
            else:
                self._advance(len(_running) + 1)
                time.sleep(_POLL_SECONDS)
        return outcome

    def _advance(self, most_running: int) -> None:
        with _lock:
            _collect()
            if self not in _running and len(_running) < most_running:
                with uninterrupted():
                    if self._outcome is None and self not in _running:
                        counters.compiles += 1
                        self._start([])

    def _start(self, flags: list[str]) -> None:
        try:
            _running[self] = _Run([*self._command, *flags], self._source)
        except OSError as error:
            self._outcome = f"the C compiler {self._command[0]} could not be run: {error}"

    def _finish(self, run: _Run) -> None:
        try:
            binary = run.output()
            # What doesn't load must not reach the cache.
            self._outcome = _loaded(binary)
            cache.keep(self._key, binary)
        except OSError as error:
            self._outcome = f"a compiled kernel could not be loaded: {error}"
        except CompileError as error:
            has_crashed = any(words in str(error) for words in _CRASHES)
            if has_crashed and SCALAR_FLAGS[0] not in run.process.args:  # type: ignore[operator]
                self._start(SCALAR_FLAGS)
            else:
                self._outcome = str(error)


def _loaded(binary: bytes) -> ctypes.CDLL:
    try:
        with tempfile.TemporaryDirectory(prefix="lazytensor-") as folder:
            Path(folder, "kernel.so").write_bytes(binary)
            library = ctypes.CDLL(f"{folder}/kernel.so")
    except OSError as error:
        let_through(error)
        raise CompileError(f"a compiled kernel could not be loaded: {error}") from None
    weakref.finalize(library, _ctypes.dlclose, library._handle).atexit = False
    return library


_running: dict[Build, _Run] = {}
_lock = Lock()


def _collect(stopping: bool = False) -> None:
    """Take in what the compilers have finished. The caller holds the lock."""
    for build, run in list(_running.items()):
        if stopping or run.is_over():
            with uninterrupted():
                if _running.get(build) is run:
                    del _running[build]
                    build._finish(run)


@atexit.register
def _wind_up() -> None:
    deadline = time.monotonic() + _EXIT_SECONDS
    with _lock:
        try:
            while _running and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                _collect()
        finally:
            while _running:
                _collect(stopping=True)


def _disown() -> None:
    """The compilers and their folders are the parent's. A child that wants a kernel starts anew."""
    _lock._at_fork_reinit()  # type: ignore[attr-defined]
    for run in _running.values():
        run.process.returncode = 0
    _running.clear()


at_fork(after_in_child=_disown)

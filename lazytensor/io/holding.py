"""Holds a file or a folder open, so that a tensor on it outlives its name."""

from __future__ import annotations

import os
import shutil
import stat
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..runtime.system import soft_limit

# Windows can't rename or replace what is open, nor open a folder, so there nothing is held.
_HOLDS = sys.platform != "win32"
READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
# A file system's clock ticks at least this often.
TICK_SECONDS = 0.011 if _HOLDS else 0.017
# The program keeps the rest of its descriptors.
_DESCRIPTOR_SHARE = 4

Stamp = tuple[int, ...]
_held: weakref.WeakValueDictionary[tuple[int, Stamp], Held] = weakref.WeakValueDictionary()


def _stamp(where: str | int) -> Stamp:
    status = os.stat(where)
    if stat.S_ISDIR(status.st_mode):
        return (status.st_ino,)
    return status.st_ino, status.st_size, status.st_mtime_ns


class Held:
    """A file as it is now, or a folder. Without a descriptor it is looked for by its path."""

    _descriptor: int | None = None

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)
        self._stamp = _stamp(self.path)

    @property
    def is_named(self) -> bool:
        """Whether its path still leads to it."""
        with suppress(OSError):
            return os.stat(self.path).st_ino == self._stamp[0]
        return False

    @contextmanager
    def opened(self) -> Iterator[int]:
        """A descriptor. A change to the file raises at the end, in place of any other error."""
        descriptor = self._descriptor
        try:
            descriptor = os.open(self.path, READING) if descriptor is None else descriptor
        except (FileNotFoundError, NotADirectoryError):
            raise FileNotFoundError(
                f"{self.path} has been moved or removed since it was loaded, or this machine "
                "doesn't see it"
            ) from None
        try:
            yield descriptor
        finally:
            same = _stamp(descriptor) == self._stamp
            if descriptor != self._descriptor:
                os.close(descriptor)
            if not same:
                raise overwritten(self.path) from None

    @contextmanager
    def entered(self) -> Iterator[tuple[str, int | None]]:
        """The start of the paths within a folder, and the `dir_fd` that goes with those."""
        if _HOLDS:
            with self.opened() as descriptor:
                yield os.curdir, descriptor
            return
        try:
            yield self.path, None
        finally:
            if not self.is_named:
                raise overwritten(self.path) from None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_descriptor": None}


def overwritten(path: str) -> OSError:
    return OSError(
        f"{path} has been overwritten or deleted since it was loaded, so the values of this "
        "tensor are gone. Load it again"
        + "; lazytensor.save replaces a file and spares its readers"
        * _HOLDS
    )


def hold(path: str) -> Held:
    """The one handle on what a path leads to, which is closed when the last reader lets go."""
    status = os.stat(path)
    # A rewrite within the same tick would leave the same time on the file.
    if 0 <= (age := time.time() - status.st_mtime) < TICK_SECONDS:
        time.sleep(TICK_SECONDS - age)
    held = Held(path)
    key = status.st_dev, held._stamp
    if (known := _held.get(key)) is not None:
        return known
    if _HOLDS and len(_held) + 1 <= soft_limit("NOFILE") / _DESCRIPTOR_SHARE:
        held._descriptor = os.open(path, READING)
        weakref.finalize(held, os.close, held._descriptor).atexit = False
        _held[key] = held
    return held


def discard(scratch: str, replaced: str) -> None:
    """Remove a scratch folder, as soon as no tensor reads the folder `replaced` within it."""
    process = os.getpid()

    def remove() -> None:
        if os.getpid() == process:
            shutil.rmtree(scratch, ignore_errors=True)

    found = os.path.isdir(replaced) and _held.get((os.stat(replaced).st_dev, _stamp(replaced)))
    if found:
        weakref.finalize(found, remove)
    else:
        remove()

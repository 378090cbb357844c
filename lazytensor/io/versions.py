"""Notices when a file is no longer the one that a tensor was made from."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A file system's clock ticks at least this often.
_TICK_SECONDS = 0.011


class Version:
    """A file as it is now."""

    def __init__(self, path: str | os.PathLike[str], label: str | None = None) -> None:
        """`label` is the array's name in errors, if that isn't the file's own."""
        self.path = os.path.realpath(path)
        self._label = label or self.path
        self._stamp = self._current()
        # A rewrite within the same tick would leave the same time on the file.
        if 0 <= (age := time.time() - os.path.getmtime(self.path)) < _TICK_SECONDS:
            time.sleep(_TICK_SECONDS - age)

    def _current(self) -> tuple[int, int, int]:
        status = os.stat(self.path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raise at the end of the block, in place of any error, unless it read this version."""
        try:
            yield
        finally:
            try:
                same = self._current() == self._stamp
            except (FileNotFoundError, NotADirectoryError):
                raise FileNotFoundError(
                    f"{self._label} has been removed since it was loaded, or this machine "
                    "doesn't see it"
                ) from None
            if not same:
                raise OSError(
                    f"{self._label} has been replaced or changed since it was loaded, so the "
                    "values of this tensor are gone: load it again"
                ) from None

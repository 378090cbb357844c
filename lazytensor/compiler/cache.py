"""The disk cache of compiled kernels. It is disposable: any fault in it only costs a compile."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from ..runtime.counters import counters
from ..runtime.interrupts import suppressed
from ..runtime.settings import settings

_SUFFIX = ".kernel"
_DIGEST_SIZE = 32
# The folder is measured once for this share of its cap that a process has written.
_TRIM_SHARE = 16
_unmeasured: dict[Path, int] = {}


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """The binary for a key, which names the source, the compiler, its flags and the device."""
    if (binary := find(key)) is None:
        binary = build()
        counters.compiles += 1
        keep(key, binary)
    return binary


def find(key: str) -> bytes | None:
    with suppressed(OSError):
        if path := _path(key):
            return _read(path)
    return None


def keep(key: str, binary: bytes) -> None:
    with suppressed(OSError):
        if path := _path(key):
            _write(path, binary)


def _path(key: str) -> Path | None:
    folder = settings.cache_dir
    return folder and folder / (hashlib.sha256(key.encode()).hexdigest() + _SUFFIX)


def _is_private(folder: Path) -> bool:
    """Whoever can write there can run code in this process."""
    if not hasattr(os, "getuid"):
        # Windows has no modes, and keeps other users out of a profile.
        return folder.resolve().is_relative_to(Path.home().resolve())
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o002


def _read(path: Path) -> bytes | None:
    content = path.read_bytes()
    digest, binary = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
    if not _is_private(path.parent) or hashlib.sha256(binary).digest() != digest:
        return None
    with suppressed(OSError):
        path.touch()
    return binary


def _write(path: Path, binary: bytes) -> None:
    folder, limit = path.parent, settings.cache_limit
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not _is_private(folder):
        return
    descriptor, partial = tempfile.mkstemp(_SUFFIX, dir=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(hashlib.sha256(binary).digest() + binary)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    # A process starts anywhere in the share, so that few of those which write little have to look.
    start = int(path.stem, 16) % (limit // _TRIM_SHARE + 1)
    _unmeasured[folder] = _unmeasured.get(folder, start) + len(binary) + _DIGEST_SIZE
    if _unmeasured[folder] > limit // _TRIM_SHARE:
        _unmeasured[folder] = 0
        _trim(folder, limit - limit // _TRIM_SHARE)


def _trim(folder: Path, room: int) -> None:
    """Delete the kernels that have gone unused for longest."""
    entries = []
    with os.scandir(folder) as listing:
        for entry in listing:
            with contextlib.suppress(FileNotFoundError):
                if entry.name.endswith(_SUFFIX):
                    entries.append((-entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    for _, size, path in sorted(entries):
        room -= size
        if room < 0:
            Path(path).unlink(missing_ok=True)

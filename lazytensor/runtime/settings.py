"""Settings: each is an environment variable, overridden by an attribute of `lt.settings`."""

import contextlib
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from . import places
from .memory import parse_bytes
from .system import usable_cores, usable_memory

T = TypeVar("T")

PLATFORM_NAMES = ("host", "native", "opencl", "cuda", "dask")
_usable_memory = functools.cache(usable_memory)


# Every evaluation reads settings, and `os.environ.get` takes as long as a small NumPy op.
_ENVIRONMENT: dict[Any, Any] = os.environ._data  # type: ignore[attr-defined]


class _Setting(Generic[T]):
    """One setting. Assigning `None` goes back to the environment, then the default."""

    def __init__(self, parse: Callable[[Any], T], default: Callable[[], T]) -> None:
        self._parse = parse
        self._default = default
        self._assigned: T | None = None
        self._from_environment = functools.lru_cache(1)(
            lambda text: self._checked(os.fsdecode(text), self._variable)
        )

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self._variable = f"LAZYTENSOR_{name.upper()}"
        self._key = os.environ.encodekey(self._variable)

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if self._assigned is not None:
            return self._assigned
        text = _ENVIRONMENT.get(self._key)
        return self._from_environment(text) if text else self._default()

    def __set__(self, instance: object, value: object) -> None:
        self._assigned = None if value is None else self._checked(value, f"settings.{self._name}")
        places.cool()

    def _checked(self, value: object, source: str) -> T:
        try:
            return self._parse(value)
        except ValueError as error:
            raise ValueError(f"{source}={value!r}: {error}") from None


def platform_name(name: object) -> str:
    """A checked platform name, such as `native` or `cuda:1`, or `auto`."""
    family, colon, ordinal = str(name).partition(":")
    numbered = family in ("opencl", "cuda") and ordinal.isdigit()
    if not (numbered if colon else family in (*PLATFORM_NAMES, "auto")):
        raise ValueError(
            f"unknown platform {name!r}: expected auto, {', '.join(PLATFORM_NAMES)}, "
            "or a device such as cuda:0 or opencl:1"
        )
    return str(name)


def _count(value: Any) -> int:
    if int(value) < 1:
        raise ValueError("expected a whole number, 1 or more")
    return int(value)


def _one_of(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"expected {', '.join(choices[:-1])} or {choices[-1]}")
        return str(value)

    return parse


def _thresholds(value: Any) -> dict[str, float]:
    pairs = [p.split("=") for p in value.split(",")] if isinstance(value, str) else value.items()
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("expected pairs such as native=1e8,cuda=5e9")
    return {platform_name(name.strip()): float(size) for name, size in pairs}


def _folder(kind: str) -> Path | None:
    """This user's folder for the `cache` or for the `config`, unless there is no home."""
    import platformdirs

    with contextlib.suppress(RuntimeError, KeyError, OSError):
        path: Path = getattr(platformdirs, f"user_{kind}_path")("lazytensor")
        return path if path.is_absolute() else None
    return None


@functools.cache
def saved_thresholds() -> dict[str, float]:
    """What `calibrate` measured, in the form that `LAZYTENSOR_THRESHOLDS` takes."""
    if (folder := _folder("config")) is None:
        return {}
    path = folder / "thresholds"
    try:
        return _thresholds(text) if (text := path.read_text().strip()) else {}
    except OSError:
        return {}
    except ValueError as error:
        raise ValueError(f"{path}: {error}. Delete the file, or calibrate again") from None


def save_thresholds(thresholds: dict[str, float]) -> Path:
    if (folder := _folder("config")) is None:
        raise ValueError("there is no home folder to save the thresholds in: set XDG_CONFIG_HOME")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "thresholds"
    path.write_text(",".join(f"{name}={size:g}" for name, size in thresholds.items()) + "\n")
    saved_thresholds.cache_clear()
    return path


_DEVICE_SHARE = 128
_history_bytes = 64 << 20


def widen_history(capacity: int) -> None:
    """Raise the default limit for large loops, which have this much memory to run in."""
    global _history_bytes
    if capacity > _DEVICE_SHARE * _history_bytes:
        _history_bytes = max(min(capacity, _usable_memory()) // _DEVICE_SHARE, _history_bytes)


class Settings:
    """The process's settings. `settings.threads` is `LAZYTENSOR_THREADS`, and so on."""

    __slots__ = ()

    platform = _Setting(platform_name, lambda: "auto")
    """Where work runs, unless an argument, a pinned device or `use_platform` says otherwise."""
    thresholds: _Setting[dict[str, float]] = _Setting(_thresholds, dict)
    """The work, in element-operations, from which each platform is chosen."""
    threads = _Setting(_count, usable_cores)
    """Threads for CPU kernels."""
    memory_limit = _Setting(parse_bytes, lambda: _usable_memory() // 2)
    """Work that needs more bytes than this is evaluated in tiles."""
    history_limit = _Setting(parse_bytes, lambda: _history_bytes)
    """Bytes of checkpoints and recorded steps, from which the past is computed again."""
    cache_dir = _Setting(lambda path: Path(os.path.expanduser(path)), lambda: _folder("cache"))
    """The folder of compiled kernels, or `None` if there is no home to keep one in."""
    cache_limit = _Setting(parse_bytes, lambda: 256 << 20)
    """The most that the folder of compiled kernels may hold."""
    fallback = _Setting(_one_of("allow", "warn", "error"), lambda: "allow")
    """What a function that is only forwarded to NumPy does: allow, warn or error."""
    tracebacks = _Setting(_one_of("short", "full"), lambda: "short")
    """Whether the traceback of a mistake in a call ends at that call, or has our frames too."""


settings = Settings()

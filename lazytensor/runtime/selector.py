"""Finds platforms by name, or by the size of the work."""

import functools
import importlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

from . import places
from .errors import PlatformError
from .interrupts import let_through, suppressed
from .platform import Platform
from .settings import PLATFORM_NAMES, platform_name, saved_thresholds, settings

PlatformLike: TypeAlias = Platform | str

# The work, in element-operations, that repays each platform's start-up; best platform first.
DEFAULT_THRESHOLDS = {"cuda": 3e10, "opencl": 3e10, "native": 6e8}
# How the files under /dev begin through which Linux reaches a GPU of any make.
_GPU_DEVICES = "nvidia", "nvhost", "nvgpu", "dri", "kfd", "dxg", "accel", "mali", "kgsl", "galcore"

# Each platform's devices, or why there are none. An error itself would keep its callers' arrays.
_found: dict[str, list[Platform] | str] = {}
_BROKEN = "starting it raised"
# The platforms that have failed work for which nobody named them, and whether that was for good.
_faulty: dict[str, bool] = {}
_in_use: ContextVar[Platform | str | None] = ContextVar("platform", default=None)


def devices(family: str) -> list[Platform]:
    """Every device of one platform, best first; a `PlatformError` if there is none."""
    found = _found.get(family)
    if found is None:
        try:
            found = importlib.import_module(f"lazytensor.platforms.{family}").discover()
        except Exception as error:
            let_through(error)
            expected = isinstance(error, PlatformError)
            found = str(error) if expected else f"{_BROKEN} {type(error).__name__}: {error}"
        # A cluster's client comes and goes while the process runs.
        if family != "dask":
            _found[family] = found
    if isinstance(found, str):
        raise PlatformError(f"platform {family!r} is not available: {found}")
    return found


def named(platform: PlatformLike) -> Platform:
    """The platform with this name; a `PlatformError` that says what to do if it can't run."""
    if type(platform) is str and type(known := _found.get(platform)) is list:
        return known[0]
    if isinstance(platform, Platform):
        return platform
    family, _, ordinal = platform_name(platform).partition(":")
    found = devices(family)
    if int(ordinal or 0) >= len(found):
        listed = ", ".join(f"{each.device} ({each.description})" for each in found)
        raise PlatformError(f"there is no device {platform!r}: this machine has {listed}")
    return found[int(ordinal or 0)]


def usable(name: str) -> Platform | None:
    """The platform with this name, if it can run."""
    try:
        return named(name)
    except PlatformError:
        return None


def available() -> list[Platform]:
    """The first device of every platform that can run."""
    return [platform for name in PLATFORM_NAMES if (platform := usable(name))]


def thresholds() -> dict[str, float]:
    """The work from which each platform is chosen, best platform first."""
    return _ranked(*(DEFAULT_THRESHOLDS | saved_thresholds() | settings.thresholds).items())


@functools.lru_cache(1)
def _ranked(*pairs: tuple[str, float]) -> dict[str, float]:
    ranked = [pair for pair in pairs if pair[0].partition(":")[0] in DEFAULT_THRESHOLDS]
    ranked.sort(key=lambda pair: (-PLATFORM_NAMES.index(pair[0].partition(":")[0]), -len(pair[0])))
    return dict(ranked)


def is_started(family: str) -> bool:
    """Whether a platform's driver has been loaded, or has failed to."""
    return family in _found


def candidate(name: str) -> Platform | None:
    """The platform with this name, if automatic selection may use it."""
    is_unsought = name in ("cuda", "opencl") and name not in _found
    if is_unsought and name not in settings.thresholds and _lacks_gpu():
        return None
    if (platform := usable(name)) is None:
        if isinstance(reason := _found.get(name), str) and reason.startswith(_BROKEN):
            give_up(name, PlatformError(reason))
        return None
    chosen = platform.automatic or name in settings.thresholds
    return platform if chosen and is_sound(platform) else None


@functools.cache
def _lacks_gpu() -> bool:
    """Whether there is surely no GPU. Asking CuPy or PyOpenCL takes as long as a compile."""
    if sys.platform != "linux" or os.path.exists("/proc/driver/nvidia"):
        return False
    with suppressed(OSError):
        return not any(name.startswith(_GPU_DEVICES) for name in os.listdir("/dev"))
    return False


def is_sound(platform: Platform) -> bool:
    return not (_faulty and _faulty.get(platform.device))


def give_up(device: str, error: Exception) -> None:
    """Warn, once, that work runs elsewhere. One that is only short of memory gets other work."""
    is_news = device not in _faulty
    _faulty[device] = _faulty.get(device) or not isinstance(error, MemoryError)
    if is_news:
        warnings.warn(f"not using {device}: {error}", RuntimeWarning, stacklevel=2)


def select(size: float) -> Platform:
    """The best platform whose threshold this much work reaches."""
    if not size >= 0:
        raise ValueError(f"select: the size of the work must be 0 or more, not {size}")
    reached = (candidate(name) for name, least in thresholds().items() if size >= least)
    return next(filter(None, reached), None) or named("host")


def requested() -> Platform | None:
    """The platform that `use_platform` or the settings ask for, if any."""
    choice = _in_use.get() or settings.platform
    if not isinstance(choice, str):
        return choice
    found = _found.get(choice)
    return found[0] if isinstance(found, list) else None if choice == "auto" else named(choice)


@contextmanager
def use_platform(platform: PlatformLike) -> Iterator[Platform | None]:
    """Run what this thread or task evaluates inside the block on one platform, or on `"auto"`."""
    chosen = None if platform == "auto" else named(platform)
    token = _in_use.set(chosen or "auto")
    if chosen not in (None, "host"):
        places.cool()
    try:
        yield chosen
    finally:
        _in_use.reset(token)

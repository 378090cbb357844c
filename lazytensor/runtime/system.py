"""What the operating system gives this process, asked in a way that each of them understands."""

import ctypes
import functools
import math
import os
import sys
from collections.abc import Callable

from . import cgroups

# An import in the middle of an evaluation may swallow an interrupt.
try:
    import resource
except ImportError:
    resource = None  # type: ignore[assignment]

_cpu_cap = functools.cache(cgroups.cpu_cap)


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, where there are forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def soft_limit(name: str) -> float:
    """One of `ulimit`'s, such as `NOFILE`, or infinity."""
    if resource is None:
        return math.inf
    limit = resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))[0]
    return limit if limit > 0 else math.inf


def usable_cores() -> int:
    """The cores that this process may run on, or as many as its quota of time keeps busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _cpu_cap()))


def usable_memory() -> int:
    """The most that this process may use: the machine's memory, or a tighter cap on it."""
    return int(min(_physical_memory(), soft_limit("AS"), soft_limit("DATA"), cgroups.memory_cap()))


def _physical_memory() -> int:
    if sys.platform == "win32":
        # MEMORYSTATUSEX starts with two 32-bit fields, of which the first is its own size.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

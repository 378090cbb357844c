"""The limits that Linux's control groups put on this process: a container's, a job's, a unit's."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from .interrupts import suppressed

# Past `memory.high` a process is not killed, but is slowed to a crawl.
_MEMORY_FILES = "memory.max", "memory.high", "memory.limit_in_bytes"


def memory_cap(process: Path = Path("/proc/self")) -> float:
    """The bytes that the tightest of its groups allows, or infinity."""
    caps = (_text(at / name) for at in _groups(process, "memory") for name in _MEMORY_FILES)
    return min((int(cap) for cap in caps if cap.isdigit()), default=math.inf)


def cpu_cap(process: Path = Path("/proc/self")) -> float:
    """How many CPUs' worth of time the tightest of its groups allows, or infinity."""
    caps = [math.inf]
    for at in _groups(process, "cpu"):
        older = _text(at / "cpu.cfs_quota_us"), _text(at / "cpu.cfs_period_us")
        quota, period = _text(at / "cpu.max").split() or older
        if quota.isdigit():
            caps.append(int(quota) / int(period))
    return min(caps)


def _groups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's groups and of their ancestors, as far as they are mounted."""
    # Version 1 has a hierarchy for each few controllers. That of version 2 names none.
    members = (line.split(":", 2) for line in _text(process / "cgroup").splitlines())
    paths = {name: path for _, names, path in members for name in names.split(",")}
    for line in _text(process / "mountinfo").splitlines():
        fields, _, kind = line.partition(" - ")
        if kind.startswith("cgroup2 "):
            path = paths.get("")
        elif kind.startswith("cgroup ") and controller in kind.rpartition(" ")[2].split(","):
            path = paths.get(controller)
        else:
            continue
        root, top = map(_unescaped, fields.split(" ")[3:5])
        if root.endswith("/.."):
            # It was mounted outside this namespace, which hides the way down to the group.
            yield Path(top)
        elif path and (group := PurePosixPath(path)).is_relative_to(root) and "/../" not in path:
            below = group.relative_to(root)
            yield from (Path(top, each) for each in (below, *below.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _text(path: Path) -> str:
    with suppressed(OSError):
        return os.fsdecode(path.read_bytes()).strip()
    return ""

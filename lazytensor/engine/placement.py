"""Decides where and how a job runs.

Everything is counted in element-operations, never by a clock, so a program's results don't vary
from run to run. A graph moves up to a platform once the work expected of graphs like it reaches
that platform's threshold, and the work done on its inputs has repaid moving them.
"""

from __future__ import annotations

import math
import warnings
from collections import OrderedDict

from ..ops.movement import Reshape
from ..ops.node import Op
from ..ops.patchwork import Update
from ..runtime import selector
from ..runtime.errors import PlatformError
from ..runtime.platform import Platform
from ..runtime.settings import settings
from .job import Job
from .planned import Planned, Record, records
from .routes import Direct, Route
from .tiling import tiled_route

# Up to this many elements NumPy's temporaries stay in the last cache, and blocks gain nothing.
CACHED_SIZE = 1 << 21
# What planning one node costs, and moving one byte to a device and its result back.
PLANNING_WORK = 4e5
TRANSFER_WORK = 8.0
# Below this much work for each node, a job is not even counted.
NEGLIGIBLE_WORK = 2048
# A graph that has come back is likely to keep coming, so its earlier work counts this many times.
RECURRENCE = 6
_MOST_FAMILIES = 1024

_SMALL = Direct("the work is too small to repay a plan")
_SPARSE = Direct("the result needs few of the graph's elements", by_regions=True)

_families: OrderedDict[tuple[type, ...], float] = OrderedDict()
_failed: set[Platform] = set()
_warned: set[Platform] = set()


def place(job: Job, target: Platform | None, trial: bool = False) -> Route:
    """The route for a job. A `trial` leaves no trace in the running totals that steer selection."""
    if (job.extensive or (target and target.name == "dask")) and (
        tiled := tiled_route(job, target)
    ):
        return tiled
    if target is not None and target.name not in ("host", "dask"):
        if lacking := _unsupported(job, target):
            raise PlatformError(
                f"{target.device} ({target.description}) can't compute in {lacking.dtype}, which "
                f"{lacking.name} needs: use another platform or another dtype"
            )
        return Planned(records.of(job).program(job, target), "it was asked for")
    if target is None and (route := _automatic(job, trial)):
        return route
    if job.sparse:
        return _SPARSE
    if not _is_worth_blocking(job):
        return Direct(_SMALL.reason + job.remarks) if job.remarks else _SMALL
    reason = "it was asked for" if target else "the work doesn't repay starting another platform"
    return Planned(records.of(job).program(job, selector.named("host")), reason + job.remarks)


def _is_worth_blocking(job: Job) -> bool:
    repays = job.work >= PLANNING_WORK * len(job.nodes) or job.widest >= 1 << 24
    # NumPy would hold the whole value of a write beside the array that it goes into.
    reused, largest = set(job.donated), 0
    for node in job.nodes if reused else ():
        if isinstance(node, Update | Reshape) and node.buffer is None and node.inputs[0] in reused:
            reused.add(node)
            largest = max(largest, node.work)
    return 8 * largest > CACHED_SIZE or (job.widest > CACHED_SIZE and repays)


def _automatic(job: Job, trial: bool) -> Route | None:
    homes = _homes(job)
    # On small arrays, finding a graph's plan costs more than fusion saves, unless `jit` has it.
    slight = job.work < NEGLIGIBLE_WORK * len(job.nodes) or not (job.extensive or job.repeats > 1)
    if slight and not homes and not settings.thresholds:
        return None
    record = records.of(job)
    for home in homes:
        if route := _try(job, record, home, "its data is there", trial):
            return route
    family = tuple([type(node) for node in job.nodes if node.buffer is None])
    work = job.work * job.repeats
    earlier = _families.pop(family, 0) + work - job.work
    expected = job.work + RECURRENCE * earlier
    repeats = record.credit + work
    _families[family] = earlier if trial else earlier + job.work
    if len(_families) > _MOST_FAMILIES:
        _families.popitem(last=False)
    if not trial:
        record.credit = repeats
        for node in job.nodes:
            if node.buffer is not None:
                node.buffer._credit += work
    for name, threshold in selector.thresholds().items():
        # Every CPU platform calls the same libraries.
        saving = 1 - job.library_work / max(job.work, 1) if name == "native" else 1
        if expected * saving < threshold or not (platform := selector.candidate(name)):
            continue
        by_hand = name in settings.thresholds and job.work >= threshold
        if by_hand or _repays(job, platform, saving, repeats):
            reason = f"its work, with repeats, is {expected:.2g}; the threshold is {threshold:.2g}"
            if route := _try(job, record, platform, reason, trial):
                return route
    return None


def _homes(job: Job) -> list[Platform]:
    """The device that holds most of the job's data, if one does."""
    away = [n.buffer for n in job.leaves if n.buffer and n.buffer.platform.memory != "host"]
    if not away:
        return []
    held = {buffer.platform: 0 for buffer in away}
    for buffer in away:
        held[buffer.platform] += buffer.nbytes
    home = max(held, key=held.__getitem__)
    elsewhere = (n.nbytes for n in job.leaves if n.buffer and not n.buffer._resident(home.memory))
    return [home] if held[home] >= sum(elsewhere) else []


def _repays(job: Job, platform: Platform, saving: float, repeats: float) -> bool:
    nodes = len(job.nodes)
    planned = repeats * saving >= PLANNING_WORK * nodes or _is_worth_blocking(job)
    if job.work * saving < platform.overhead * nodes or not planned:
        return False
    if platform.memory == "host":
        return True
    away = [n.buffer for n in job.nodes if n.buffer and not n.buffer._resident(platform.memory)]
    moved = sum(buffer.nbytes for buffer in away) * TRANSFER_WORK
    return min((buffer._credit for buffer in away), default=math.inf) >= moved


def _unsupported(job: Job, platform: Platform) -> Op | None:
    return next((node for node in job.nodes if not platform.supports(node.dtype)), None)


def _try(job: Job, record: Record, platform: Platform, reason: str, trial: bool) -> Route | None:
    """The route through a platform that nobody asked for, unless it can't do the work."""
    if platform in _failed or platform is job.avoided:
        return None
    if lacking := _unsupported(job, platform):
        job.remarks += f"; {platform.device} lacks {lacking.dtype}"
        return None
    program = record.program(job, platform)
    if platform.capacity is not None and job.extensive:
        inputs = sum(node.nbytes for node in job.nodes if node.buffer is not None)
        if inputs + program.peak_bytes > platform.capacity or any(
            slot.nbytes > platform.largest for slot in program.slots.values()
        ):
            job.remarks += f"; it doesn't fit on {platform.device}"
            if not trial:
                give_up(platform, "the work doesn't fit in its memory", for_good=False)
            return None
    try:
        if not trial:
            program.build()
    except PlatformError as error:
        give_up(platform, str(error), for_good=True)
        return None
    return Planned(program, reason + job.remarks)


def give_up(platform: Platform, cause: str, for_good: bool) -> None:
    """Warn, once, that work which would suit a platform runs elsewhere."""
    if for_good:
        _failed.add(platform)
    if platform not in _warned:
        _warned.add(platform)
        warnings.warn(f"not using {platform.device}: {cause}", RuntimeWarning, stacklevel=2)

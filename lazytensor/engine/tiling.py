"""Decides whether a job is evaluated in tiles, which is how it passes memory or one machine."""

from __future__ import annotations

import math

from ..ops.leaves import External
from ..ops.movement import Slice
from ..ops.node import LARGE_SIZE
from ..runtime import selector
from ..runtime.memory import format_bytes
from ..runtime.platform import Platform
from ..runtime.settings import settings
from .job import Job
from .planned import record_of
from .routes import Route

# A device also holds its driver's context, its libraries' workspaces and other tensors.
DEVICE_SHARE = 0.75
# An element-operation makes no more bytes than this.
_WIDEST_ITEM = 16


class TileJob(Job):
    """A job that is one tile of another, and is not to be tiled again."""


def is_cluster(target: Platform | None) -> bool:
    return target is not None and target.name == "dask"


def tiled_route(job: Job, target: Platform | None) -> Route | None:
    """The route for a job that passes a memory limit, reads part of a file, or is for a cluster."""
    if type(job) is TileJob:
        return None
    if is_cluster(target):
        return _tiled(job, target, "its tiles go to the cluster's workers")
    stored, unfused, widest, external = job.recall(_sizes)
    if not external:
        unfused = min(unfused, int(_WIDEST_ITEM * job.work))
    # Only a job that would pass a limit with nothing fused is worth a closer look.
    if target and widest > target.largest and (external or _passes(job, target, math.inf)):
        reason = f"no array on {target.device} can pass {format_bytes(int(target.largest))}"
        return _tiled(job, target, reason)
    if target is not None and target.capacity is not None:
        arriving = sum(buffer.nbytes for buffer in job.absent_from(target))
        room = min(target.capacity - stored, target.capacity * DEVICE_SHARE - arriving)
        if unfused > room and (external or _passes(job, target, room)):
            reason = f"it needs more than the {format_bytes(target.capacity)} of {target.device}"
            return _tiled(job, target, reason)
    limit = settings.memory_limit
    if unfused > limit and (external or _crowds_host(job, target, limit)):
        return _tiled(job, target, f"it passes the memory limit, {format_bytes(limit)}")
    if external and any(isinstance(node, Slice) and node.buffer is None for node in job.nodes):
        return _tiled(job, target, "it reads only the blocks that it needs", fits=True)
    return None


def _sizes(job: Job) -> tuple[int, int, int, bool]:
    """The bytes of its stored nodes, of the others and of the largest; whether it reads a file."""
    stored = sum(node.nbytes for node in job.leaves)
    waiting = [node for node in job.nodes if node.buffer is None]
    external = any(isinstance(node, External) and node.size >= LARGE_SIZE for node in waiting)
    widest = max(node.nbytes for node in job.nodes)
    return stored, sum(node.nbytes for node in waiting), widest, external


def _tiled(job: Job, target: Platform | None, reason: str, fits: bool = False) -> Route:
    # Most programs never get here, so they don't pay for the import.
    from ..streaming.tiled import UNLIMITED, Tiled, budget_for

    return Tiled(job, target, UNLIMITED if fits else budget_for(target), reason)


def _crowds_host(job: Job, target: Platform | None, limit: int) -> bool:
    """Whether intermediates pass the limit. Tiles can't shrink inputs or results in memory."""
    platform = target or selector.candidate("native") or selector.named("host")
    results = sum(node.nbytes for node in job.outputs)
    return platform.memory == "host" and _passes(job, platform, limit + results)


def _passes(job: Job, platform: Platform, room: float) -> bool:
    """Whether a job's fused plan needs more room than there is, or too large an array."""
    if job.unsupported(platform):
        return False
    program = record_of(job).program(job, platform)
    return program.peak_bytes > room or program.largest.nbytes > platform.largest

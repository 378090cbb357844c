"""Decides whether a job is evaluated in tiles, which is how it passes memory or one machine."""

from __future__ import annotations

import itertools
from collections.abc import Collection

from ..ops.leaves import External
from ..ops.movement import Slice
from ..ops.node import LARGE_SIZE, Op
from ..ops.reduction import Reduce
from ..runtime.memory import format_bytes
from ..runtime.platform import Platform
from ..runtime.settings import settings
from .job import Job
from .routes import Route

# A device also holds its driver's context, its libraries' workspaces and other tensors.
DEVICE_SHARE = 0.75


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
    held: set[Op] = set()
    external = False
    for node in job.nodes:
        if node.buffer is None and (not node.fusible or isinstance(node, Reduce)):
            held.update((node,) if node.fusible else (node, *node.inputs))
            external = external or (node.size >= LARGE_SIZE and isinstance(node, External))
    if target is not None and target.capacity is not None:
        room = target.capacity * DEVICE_SHARE
        stored = [node for node in job.nodes if node.buffer is not None]
        inputs = sum(node.nbytes for node in stored)
        if _passes(room - inputs, job, (held | set(job.outputs)).difference(stored)):
            reason = f"it needs more than the {format_bytes(target.capacity)} of {target.device}"
            return _tiled(job, target, reason)
    # Tiles can't shrink what is in memory already, or what has to end up there.
    held = {node for node in held if node.buffer is None}
    held = held.union(job.outputs) if external else held.difference(job.outputs)
    if held and _passes(settings.memory_limit, job, held):
        reason = f"it needs more than the memory limit, {format_bytes(settings.memory_limit)}"
        return _tiled(job, target, reason)
    if external and any(isinstance(node, Slice) and node.buffer is None for node in job.nodes):
        return _tiled(job, target, "it reads only the blocks that it needs", fits=True)
    return None


def _tiled(job: Job, target: Platform | None, reason: str, fits: bool = False) -> Route:
    # Most programs never get here, so they don't pay for the import.
    from .tiled import UNLIMITED, Tiled, budget_for

    return Tiled(job, target, UNLIMITED if fits else budget_for(target), reason)


def _passes(limit: float, job: Job, held: Collection[Op]) -> bool:
    """Whether the nodes that a job has to hold come to more than a limit at any one time."""
    if sum(node.nbytes for node in held) <= limit:
        return False
    last_use = dict.fromkeys(job.outputs, len(job.nodes))
    changes = [0] * (len(job.nodes) + 2)
    for step, node in reversed(list(enumerate(job.nodes))):
        if node in held:
            changes[step] += node.nbytes
            changes[last_use[node] + 1] -= node.nbytes
        for source in node.inputs if node.buffer is None else ():
            # A fused node reads its inputs when it is used itself.
            used = step if node in held else last_use[node]
            last_use[source] = max(last_use.get(source, 0), used)
    return max(itertools.accumulate(changes)) > limit

"""The route of a job that is evaluated in tiles."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..engine.job import Job
from ..engine.routes import Launch, Route
from ..engine.tiling import DEVICE_SHARE, is_cluster
from ..runtime import pool, selector
from ..runtime.buffer import Buffer
from ..runtime.platform import Platform
from ..runtime.settings import settings
from .schedule import Schedule
from .storage import Memory
from .sweeping import run_schedule, tile_platform
from .tile import Totals
from .tile_shapes import Budget, middle

# Larger tiles gain nothing: building and planning one is already a small part of its time.
_MOST_TILE_BYTES = 128 << 20
# A cluster's size has no say in the tiles, so that results don't depend on it.
_CLUSTER_SHARES = 64

UNLIMITED = Budget(math.inf, math.inf, math.inf)


def budget_for(target: Platform | None) -> Budget:
    """Two tiles at a time take half of the limit, and the results that they share the rest."""
    most: float = settings.memory_limit
    if target is not None:
        most = min(most, (target.capacity or math.inf) * DEVICE_SHARE, target.largest)
    shares = _CLUSTER_SHARES if is_cluster(target) else 1
    return Budget(max(min(most / 4, _MOST_TILE_BYTES), 1), most, settings.memory_limit / 2, shares)


class Tiled(Route):
    """Sweeps over the data, whose tiles are ordinary jobs. The results end up in host memory."""

    def __init__(self, job: Job, target: Platform | None, budget: Budget, reason: str) -> None:
        # Nothing is overwritten, so Ctrl-C need not wait for the last tile.
        job.donated = frozenset()
        self._target = target
        self._schedule = Schedule(job.outputs, budget)
        self.platform = target or self._schedule.totals.best_platform()
        self.reason = reason

    def run(self, job: Job) -> list[Buffer]:
        kept = run_schedule(self._schedule, self._target, {})
        holder = self.platform if self.platform.memory == "host" else selector.named("host")
        buffers, taken = [], set()
        for root in self._schedule.roots:
            sink = kept.get(root)
            array = sink.array if isinstance(sink, Memory) else np.empty(root.shape, root.dtype)
            # Two outputs may come to the same node, but never share memory.
            array = pool.copy(array) if root in taken else array
            buffers.append(Buffer(holder, array, root.shape, root.dtype))
            taken.add(root)
        return buffers

    def launches(self, job: Job) -> list[Launch]:
        """The launches of one tile of each sweep, with the bytes that all its tiles move."""
        chosen = tile_platform(self._schedule, self._target)
        platform = chosen.best_platform() if isinstance(chosen, Totals) else chosen
        found = []
        for sweep in self._schedule.sweeps:
            tiles = f", in each of {sweep.count} tiles of shape {sweep.tile}"
            found += [
                replace(
                    launch,
                    platform=self._target or launch.platform,
                    reason=launch.reason + tiles * (sweep.count > 1),
                    bytes_moved=launch.bytes_moved * sweep.count,
                )
                for launch in sweep.cut(sweep.box(middle(sweep)), sweep.layouts).launches(platform)
            ]
        return found

    def peak_bytes(self, job: Job) -> int:
        sweeps = self._schedule.sweeps
        tiles = max([0, *(min(sweep.count, 2) * sweep.load.memory for sweep in sweeps)])
        return int(tiles) + sum(node.nbytes for sweep in sweeps for node in sweep.results)

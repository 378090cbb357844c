"""Decides where and how a job runs.

It is the same choice between renting and buying as in `policy`, made three times: a graph moves up
to a platform once the work on graphs of its ops repays the platform's start, the work on graphs of
its structure repays a plan, and the work on its inputs repays moving them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from ..compiler.plan.graph import repeats_a_call
from ..ops.movement import Reshape
from ..ops.node import LARGE_SIZE, MINOR, Op
from ..ops.patchwork import Update
from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.errors import HalfWrittenError, PlatformError
from ..runtime.interrupts import let_through
from ..runtime.platform import Platform
from ..runtime.settings import settings
from . import costs
from .job import Job
from .patience import may_switch
from .planned import Planned, Record, family_of, record_of
from .recurrence import recurrence
from .routes import Direct, Route
from .tiling import is_cluster, tiled_route

_SMALL = Direct("the work is too small to repay a plan")
_SPARSE = Direct("the result needs few of the graph's elements", by_regions=True)

R = TypeVar("R")


def attempt(
    job: Job,
    target: Platform | None,
    run: Callable[[Route], R],
    suggested: Platform | None = None,
    avoided: tuple[Platform, ...] = (),
) -> R:
    """Place a job and `run` it. If it fails on a platform that nobody named, another takes it."""
    platform = suggested
    try:
        route = place(job, target or suggested, avoided=avoided)
        platform = route.platform if type(route) is Planned else None
        return run(route)
    except Exception as error:
        let_through(error)
        if target or not platform or platform == "host" or isinstance(error, HalfWrittenError):
            raise
        # An error that comes again is the work's own, and says nothing about the platform.
        result = attempt(job, None, run, None, (*avoided, platform))
        selector.give_up(platform.device, error)
        return result


def computed(
    roots: Sequence[Op], kind: type[Job], target: Platform | None, suggested: Platform | None = None
) -> list[Buffer]:
    """The values of some nodes, from a job that stores nothing on them."""
    found: dict[Op, Buffer] = {}
    if todo := [root for root in roots if root.buffer is None]:
        job = kind(todo)
        buffers = attempt(job, target, lambda route: route.run(job), suggested)
        found.update(zip(job.outputs, buffers, strict=True))
    return [root.buffer or found[root] for root in roots]


def place(
    job: Job, target: Platform | None, trial: bool = False, avoided: Collection[Platform] = ()
) -> Route:
    """The route for a job. A `trial` leaves no trace in the running totals that steer selection."""
    if (job.extensive or is_cluster(target)) and (tiled := tiled_route(job, target)):
        return tiled
    if target is not None and target.name not in ("host", "dask"):
        if not (lacking := job.unsupported(target)):
            return Planned(record_of(job).program(job, target), "it was asked for")
        if shown := next((n for n in _results_of_calls(job) if not target.supports(n.dtype)), None):
            raise PlatformError(
                f"{target.device} ({target.description}) can't compute in {shown.dtype}, which "
                f"{shown.name} needs: use another platform or another dtype"
            )
        reason = f"{target.device} lacks {lacking.dtype}, in which {lacking.origin.name} works"
        return Planned(record_of(job).program(job, selector.named("host")), reason)
    remarks = ""
    if target is None and _is_worth_weighing(job):
        search = _Search(job, trial, avoided)
        if route := search.route():
            return route
        remarks = search.remarks
    if job.sparse:
        return _SPARSE
    in_blocks = job.extensive and _is_worth_blocking(job, frugal=target is not None)
    if not (in_blocks or repeats_a_call(job.nodes)):
        return Direct(_SMALL.reason + remarks) if remarks else _SMALL
    host = selector.named("host")
    # It has been measured by the plan of `native`, which may store less of a wide product.
    if target is None and job.extensive and (tiled := tiled_route(job, host)):
        return tiled
    reason = "it was asked for" if target else "the work doesn't repay starting another platform"
    return Planned(record_of(job).program(job, host), reason + remarks)


def pass_on_rent(job: Job, results: Sequence[Buffer]) -> None:
    """A loop's state is new at every step, but would have to be moved only once."""
    if job.extensive:
        family = family_of(job)
        recurrence.meet(job, family)
        large = [b for n in job.leaves if n.size >= LARGE_SIZE and (b := n.state.buffer)]
        rent = min([buffer._rent for buffer in large], default=0)
        for buffer in results:
            buffer._rent, buffer._family = rent, family


def _results_of_calls(job: Job) -> list[Op]:
    """The nodes whose dtypes the program chose, unlike those that stay inside one function."""
    waiting = (node for node in job.nodes if node.buffer is None)
    return [*job.outputs, *(s for n in waiting for s in n.inputs if s.origin is not n.origin)]


def _is_worth_blocking(job: Job, frugal: bool = True) -> bool:
    repays = job.work >= costs.PLAN_NODE * len(job.nodes) or job.widest >= costs.UNCACHED_SIZE
    if job.widest > costs.CACHED_SIZE and repays:
        return True
    # NumPy would hold the whole value of a write beside the array that it goes into. While that
    # fits the cache it is quicker than blocks, and only a `frugal` choice avoids it.
    reused, largest = set(job.donated), 0
    for node in job.nodes if reused else ():
        if isinstance(node, Update | Reshape) and node.buffer is None and node.inputs[0] in reused:
            reused.add(node)
            largest = max(largest, node.work)
    return (MINOR if frugal else 1) * largest > costs.CACHED_SIZE


def _is_worth_weighing(job: Job) -> bool:
    """On small arrays, finding a graph's plan costs more than fusion saves, unless `jit` has it."""
    heavy = job.work >= costs.LOOKUP_NODE * len(job.nodes) and (job.extensive or job.repeats > 1)
    return heavy or bool(settings.thresholds or _homes(job))


class _Search:
    """Looks for a platform above `host` that suits a job."""

    def __init__(self, job: Job, trial: bool, avoided: Collection[Platform]) -> None:
        self._job, self._trial, self._avoided = job, trial, avoided
        self._record = record_of(job)
        self.remarks = ""
        """Why platforms that would have suited the job were passed over."""

    def route(self) -> Route | None:
        job, family = self._job, family_of(self._job)
        for home in _homes(job):
            if route := self._through(home, "its data is there"):
                return route
        work = job.work * job.repeats
        past = family.rent + work - job.work
        is_back, rent = job.outline.kind.runs + job.repeats > 1, self._record.rent + work
        if not self._trial:
            family.rent += work
            self._record.rent = rent
            for leaf in job.leaves:
                leaf.state.buffer._rent += work  # type: ignore[union-attr]
        for name, threshold in selector.thresholds().items():
            # Every CPU platform calls the same libraries.
            saving = 1 - job.library_work / max(job.work, 1) if name == "native" else 1
            patient = name == "native" and job.is_patient
            start = threshold / costs.HEAD_START if name == "native" and is_back else threshold
            by_hand = name in settings.thresholds and job.work >= threshold
            # A GPU's driver takes a second to start, so it is not asked until it may be used.
            is_far = name not in settings.thresholds and name != "native"
            is_unstarted = is_far and not selector.is_started(name)
            ahead = job.ahead + (recurrence.ahead_of(job) if name == "native" else 0)
            expected = job.work + ahead + (1 if is_unstarted else costs.RECURRENCE) * past
            if expected * saving < start or (is_far and not _repays_moving(job, family)):
                continue
            if not (platform := selector.candidate(name)):
                continue
            if by_hand or _repays(job, platform, saving, rent + ahead, family):
                why = f"its work, with repeats, is {expected:.2g}; it moves up from {start:.2g}"
                if route := self._through(platform, why, patient and not by_hand):
                    return route
        return None

    def _through(self, platform: Platform, reason: str, patient: bool = False) -> Route | None:
        """The route through a platform that nobody asked for, unless it can't do the work."""
        if platform in self._avoided or not selector.is_sound(platform):
            return None
        try:
            if lacking := self._job.unsupported(platform):
                self.remarks += f"; {platform.device} lacks {lacking.dtype}"
                return None
            route = Planned(self._record.program(self._job, platform), reason + self.remarks)
            if not _fits(self._job, route):
                self.remarks += f"; it doesn't fit on {platform.device}"
                raise MemoryError("the work doesn't fit in its memory")
            if not self._trial:
                if patient and not may_switch(self._job, route.program):
                    self.remarks += f"; its kernels for {platform.device} are being compiled"
                    return None
                route.get_ready()
                route.insure(self._job)
        except Exception as error:
            let_through(error)
            if not self._trial:
                selector.give_up(platform.device, error)
            return None
        return route


def _fits(job: Job, route: Planned) -> bool:
    platform, program = route.platform, route.program
    if platform.capacity is None or not job.extensive:
        return program.largest.nbytes <= platform.largest
    total = sum(leaf.nbytes for leaf in job.leaves) + program.peak_bytes
    return total <= platform.capacity and program.largest.nbytes <= platform.largest


def _homes(job: Job) -> list[Platform]:
    """The device that holds most of the job's data, if one does."""
    away = [b for n in job.leaves if (b := n.state.buffer) and b.platform.memory != "host"]
    if not away:
        return []
    held = {buffer.platform: 0 for buffer in away}
    for buffer in away:
        held[buffer.platform] += buffer.nbytes
    home = max(held, key=held.__getitem__)
    return [home] if held[home] >= sum(buffer.nbytes for buffer in job.absent_from(home)) else []


def _repays(job: Job, platform: Platform, saving: float, rent: float, family: Record) -> bool:
    nodes = len(job.nodes)
    planned = rent * saving >= costs.PLAN_NODE * nodes or _is_worth_blocking(job)
    if job.work * saving < platform.overhead * nodes or not planned:
        return False
    return platform.memory == "host" or _repays_moving(job, family, platform)


def _repays_moving(job: Job, family: Record, device: Platform | None = None) -> bool:
    """Whether the work on a job's inputs repays their upload, and that of its like the downloads.

    With no device, an input counts as moved if it is on any.
    """
    if device is None:
        stored = [buffer for node in job.leaves if (buffer := node.state.buffer)]
        away = [each for each in stored if each.platform.memory == "host" and not each._copies]
    else:
        away = job.absent_from(device)
    rent = min([buffer._rent for buffer in away], default=math.inf)
    moved = sum(buffer.nbytes for buffer in away)
    is_read_back = family.shown * costs.TRANSFER_BYTE > family.rent
    return not is_read_back and rent + job.ahead >= moved * costs.TRANSFER_BYTE

"""Runs a job through a fused plan, which is made once for each structure of graph."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from ..compiler.plan.structure import LEAST_WEIGHT, MOST_REMEMBERED_NODES
from ..ops.node import Op
from ..runtime.buffer import Buffer
from ..runtime.caches import Cache
from ..runtime.memory import UNCHECKED_BYTES, too_large
from ..runtime.platform import Platform
from ..runtime.settings import widen_history
from ..runtime.system import usable_memory
from .job import Job
from .routes import Launch, Route, Runner, listing, observer
from .watch import Watch, is_needed

if TYPE_CHECKING:
    from ..compiler.program import Action, Memory, Program

_MOST_IN_STEP = 128


class Record:
    """What this process knows about one kind of graph."""

    def __init__(self) -> None:
        self.rent = 0.0
        """The element-operations that have been done on such graphs so far."""
        self.nodes = 0
        """How many of their nodes have been built, where that took much of the time."""
        self.setbacks = 0
        """How often recording their loop has failed to pay."""
        self.shown = 0
        """The bytes of their results that the host has read."""
        self.programs: dict[tuple[Platform, bool], Program] = {}

    def program(self, job: Job, platform: Platform) -> Program:
        if platform.capacity and platform.memory != "host":
            widen_history(platform.capacity)
        key = platform, is_needed(job, platform)
        if (program := self.programs.get(key)) is None:
            graph = job.structure.graph()
            graph.is_watched = key[1]
            program = self.programs[key] = platform.prepare(graph)
        return program


records: Cache[Hashable, Record] = Cache(MOST_REMEMBERED_NODES)
_tried: set[tuple[Platform, str]] = set()


def record_of(job: Job) -> Record:
    """The record of the graphs that share the job's plan."""
    key = job.structure.key
    return records.get(key) or records.put(key, Record(), max(len(job.nodes), LEAST_WEIGHT))


def family_of(job: Job) -> Record:
    """The record of the graphs that have the job's ops, at any shapes, and so share its kernels."""
    key = job.recall(_family)
    return records.get(key) or records.put(key, Record(), len(key) // LEAST_WEIGHT + 1)


def _family(job: Job) -> frozenset[type] | tuple[type, ...]:
    kinds = [type(node) for node in job.nodes if node.buffer is None]
    # A long graph is some steps of a loop, which is cut at no particular op.
    return frozenset(kinds) if len(kinds) > _MOST_IN_STEP else tuple(kinds)


class Planned(Route):
    def __init__(self, program: Program, reason: str) -> None:
        self.program = program
        self.platform = program.platform
        self.reason = reason

    def run(self, job: Job) -> list[Buffer]:
        program, platform = self.program, self.platform
        if job.extensive and program.peak_bytes > UNCHECKED_BYTES:
            room = platform.capacity or usable_memory()
            if program.peak_bytes > room:
                largest = program.largest
                raise too_large(largest.shape, largest.dtype, program.peak_bytes, room)
        runner = self.runner(job, self._watcher(job.nodes))
        return runner.run(job.outline.inputs, job.outputs)

    def runner(self, job: Job, watch: Callable[[Action, Memory], None] | None = None) -> Runner:
        program = Watch(self.program) if getattr(self.program, "marking", None) else self.program
        run = functools.partial(program.run, watch=watch) if watch else program.run
        compute = functools.partial(self.platform.inside, run)
        return Runner(self.platform, compute, self.program.overwrites, job.structure.arguments)

    def get_ready(self) -> None:
        self.program.build()

    def insure(self, job: Job) -> None:
        """A device's library may be missing, so its first call after a store has a host copy."""
        for count, action in enumerate(self.program.actions if job.donated else ()):
            call = self.platform, action.step.results[0].name
            if not (action.source or call in _tried) and self.program.has_overwritten(count):
                _tried.add(call)
                for donor in job.donated:
                    donor.buffer._host()  # type: ignore[union-attr]

    def _watcher(self, nodes: list[Op]) -> Callable[[Action, Memory], None] | None:
        report = observer.get()
        if report is None:
            return None

        def watch(action: Action, memory: Memory) -> None:
            self.platform.synchronize()
            start = time.perf_counter()
            action.run(memory)
            self.platform.synchronize()
            seconds = time.perf_counter() - start
            report(self._launch(action, nodes), seconds)

        return watch

    def launches(self, job: Job) -> list[Launch]:
        return [self._launch(action, job.nodes) for action in self.program.actions]

    def _launch(self, action: Action, nodes: list[Op]) -> Launch:
        computed = [nodes[place] for place in self.program.places(action)]
        inner = "\n".join(source for each in action.inner for source in each.sources)
        reason = action.reason or action.step.reason
        source = action.source or inner or listing(computed)
        return Launch(action.platform, computed, reason, self.program.bytes_moved(action), source)

    def peak_bytes(self, job: Job) -> int:
        return self.program.peak_bytes

"""Runs a job through a fused plan, which is made once for each structure of graph."""

from __future__ import annotations

import functools
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from ..compiler.plan.graph import detach, is_input, structure
from ..ops.leaves import Constant
from ..ops.node import Op
from ..runtime.buffer import Buffer
from ..runtime.counters import counters
from ..runtime.errors import HalfWrittenError
from ..runtime.memory import too_large, usable_memory
from ..runtime.platform import Platform
from .history import mark_overwritten
from .job import Job
from .routes import Launch, Route, listing, observer

if TYPE_CHECKING:
    from ..compiler.program import Action, Memory, Program

# Plans are forgotten, least recently used first, past this many nodes in all.
_MOST_NODES = 30_000
_LEAST_WEIGHT = 30


class Record:
    """What this process knows about one structure of graph."""

    def __init__(self, weight: int) -> None:
        self.weight = weight
        self.credit = 0.0
        """The work that has been done on it so far."""
        self.programs: dict[Platform, Program] = {}

    def program(self, job: Job, platform: Platform) -> Program:
        if platform not in self.programs:
            graph = detach(job.nodes, job.outputs, job.donated, job.frozen)
            self.programs[platform] = platform.prepare(graph)
        return self.programs[platform]


class _Records:
    def __init__(self) -> None:
        self._records: OrderedDict[Hashable, Record] = OrderedDict()
        self._weight = 0

    def of(self, job: Job) -> Record:
        key = structure(job.nodes, job.outputs, job.donated, job.frozen)
        record = self._records.pop(key, None)
        if record is None:
            record = Record(max(len(job.nodes), _LEAST_WEIGHT))
            self._weight += record.weight
            while self._weight > _MOST_NODES and self._records:
                self._weight -= self._records.popitem(last=False)[1].weight
        self._records[key] = record
        return record


records = _Records()


class Planned(Route):
    def __init__(self, program: Program, reason: str) -> None:
        self.program = program
        self.platform = program.platform
        self.reason = reason

    def run(self, job: Job, overwritten: list[Op]) -> list[Buffer]:
        program, platform = self.program, self.platform
        if job.extensive and program.peak_bytes > 1 << 30:
            room = platform.capacity or usable_memory()
            if program.peak_bytes > room:
                largest = max(program.slots.values(), key=lambda slot: slot.nbytes)
                raise too_large(largest.shape, largest.dtype, program.peak_bytes, room)
        inputs = list(filter(is_input, job.nodes))
        data = [argument(node, platform) for node in inputs]
        taken = [inputs[position] for position in program.overwrites]
        try:
            results = self.starter()(data, self._watcher(job.nodes))
        except HalfWrittenError:
            for node in taken:
                mark_overwritten(node)
            raise
        overwritten += taken
        pairs = zip(job.outputs, results, strict=True)
        return [Buffer(platform, result, node.shape, node.dtype) for node, result in pairs]

    def get_ready(self) -> None:
        self.program.build()

    def starter(self) -> Callable[..., list[Any]]:
        """`Program.run`, with the platform's device current."""
        return functools.partial(self.platform.inside, self.program.run)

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
        places = sorted({self.program.graph.places[node] for node in action.step.nodes})
        computed = [nodes[place] for place in places]
        moved = self.program.bytes_moved(action)
        return Launch(
            action.platform,
            computed,
            action.reason or action.step.reason,
            moved,
            action.source or listing(computed),
        )

    def peak_bytes(self, job: Job) -> int:
        return self.program.peak_bytes


def argument(node: Op, platform: Platform) -> Any:
    """The data that a program takes for one of its inputs."""
    if type(node) is Constant:
        return node.value
    if node.buffer is not None:
        return node.buffer._on(platform)
    array = node.apply()
    counters.transferred_bytes += 0 if platform.memory == "host" else array.nbytes
    return platform.upload(array)

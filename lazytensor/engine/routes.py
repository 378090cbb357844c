"""The ways in which a job can be run."""

from __future__ import annotations

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..compiler.plan.graph import detach
from ..ops.coordinates import spread
from ..ops.leaves import Constant
from ..ops.node import Op
from ..ops.state import State
from ..regions.sets import Box
from ..regions.walker import blocks
from ..runtime import pool, selector
from ..runtime.buffer import Buffer, Doubted, Unverified
from ..runtime.counters import counters
from ..runtime.errors import HalfWrittenError
from ..runtime.platform import Platform
from ..runtime.types import Array
from .direct import Script
from .job import Job


@dataclass(frozen=True)
class Launch:
    """What one kernel or library call does, in terms of a job's own nodes."""

    platform: Platform
    nodes: list[Op]
    """The nodes that it computes, inputs first."""
    reason: str
    """Why its results are stored, rather than fused into a later kernel."""
    bytes_moved: int
    source: str = field(repr=False)


observer: ContextVar[Callable[[Launch, float], None] | None] = ContextVar("observer", default=None)
"""If set, every launch is waited for, and reported here with its time in seconds."""


class Runner(NamedTuple):
    """Computes the data of a graph's outputs from that of its inputs."""

    platform: Platform
    compute: Callable[[list[Any]], list[Any]]
    overwrites: Sequence[int]
    """The inputs whose memory it takes."""
    offsets: Sequence[Array] = ()
    """What it takes after the inputs."""

    def run(self, inputs: Sequence[Op], outputs: Sequence[Op]) -> list[Buffer]:
        data = [data_of(node, self.platform) for node in inputs]
        return self.run_on(data, [inputs[k] for k in self.overwrites], outputs)

    def run_on(self, data: list[Any], donors: Sequence[Op], outputs: Sequence[Op]) -> list[Buffer]:
        """The same, from the inputs' data and those of them that it overwrites."""
        platform, compute, _, offsets = self
        try:
            results = compute([*data, *offsets])
        except Exception as error:
            self._salvage([node.state for node in donors], error)
            raise
        for node in donors:
            node.state.lose()
        return [
            (Doubted if type(each) is Unverified else Buffer)(platform, each, n.shape, n.dtype)
            for each, n in zip(results, outputs)  # noqa: B905  Keywords are slow.
        ]

    def _salvage(self, donors: list[State], error: Exception) -> None:
        """After an error, give up whatever may be half written. A device's copy is no loss."""
        is_whole = True
        for state in donors:
            buffer = state.buffer
            if buffer is not None and buffer.platform.memory != self.platform.memory:
                buffer._copies = None
            elif buffer is not None and "host" in (buffer._copies or ()):
                host = selector.named("host")
                state.buffer = Buffer(host, buffer._host(), buffer.shape, buffer.dtype)
            elif isinstance(error, HalfWrittenError):
                is_whole = False
                state.lose()
        if is_whole and isinstance(error, HalfWrittenError) and error.__cause__:
            raise error.__cause__


def data_of(node: Op, platform: Platform) -> Any:
    """The data that a graph takes for one of its inputs."""
    if type(node) is Constant:
        return node.value
    if (buffer := node.state.buffer) is not None:
        return buffer._on(platform)
    array = node.apply()
    counters.transferred_bytes += 0 if platform.memory == "host" else array.nbytes
    return platform.upload(array)


class Route(ABC):
    """A platform, and a way to run a job on it."""

    platform: Platform
    reason: str
    """Why the work goes there."""

    @abstractmethod
    def run(self, job: Job) -> list[Buffer]:
        """A buffer for each output. Donors whose memory was reused lose their values."""

    def runner(self, job: Job) -> Runner | None:
        """What runs any graph of the job's structure, if there is one. It holds no array."""
        return None

    @abstractmethod
    def launches(self, job: Job) -> list[Launch]:
        """What `run` would launch. Nothing is compiled or run."""

    def get_ready(self) -> None:  # noqa: B027
        """Do now whatever can fail or be slow before any memory is overwritten."""

    def peak_bytes(self, job: Job) -> int:
        """The most memory that `run` would hold at once, beyond the inputs."""
        return sum(node.nbytes for node in job.outputs)


class Direct(Route):
    """NumPy, a node at a time: on whole arrays, or on just the regions that the outputs need."""

    def __init__(self, reason: str, by_regions: bool = False) -> None:
        self.reason = reason
        self.by_regions = by_regions

    @functools.cached_property
    def platform(self) -> Platform:  # type: ignore[override]
        return selector.devices("host")[0]

    def run(self, job: Job) -> list[Buffer]:
        report, host = observer.get(), self.platform
        start = time.perf_counter()
        if self.by_regions:
            buffers = [Buffer(host, a, a.shape, a.dtype) for a in _by_regions(job.outputs)]
        else:
            script = Script(job.nodes, job.outputs, job.donated)
            buffers = Runner(host, script.run, script.overwrites).run(script.inputs, job.outputs)
        if report is not None:
            report(self.launches(job)[0], time.perf_counter() - start)
        return buffers

    def runner(self, job: Job) -> Runner | None:
        if self.by_regions:
            return None
        graph = detach(job.nodes, job.outputs, job.donated, {})
        script = Script(graph.nodes, graph.outputs, graph.donated)
        return Runner(self.platform, script.run, script.overwrites)

    def launches(self, job: Job) -> list[Launch]:
        computed = [node for node in job.nodes if node.buffer is None]
        read = [node for node in job.nodes if node.buffer is not None and not self.by_regions]
        moved = sum(node.nbytes for node in (*read, *job.outputs))
        return [Launch(self.platform, computed, "it is a result", moved, listing(computed))]


def _by_regions(outputs: Sequence[Op]) -> list[Array]:
    counters.launches += 1
    found = iter(blocks([(node, Box.whole(node.shape).at) for node in outputs if node.size]))
    return [
        pool.copy(spread(next(found), node.shape))
        if node.size
        else np.empty(node.shape, node.dtype)
        for node in outputs
    ]


def listing(nodes: list[Op]) -> str:
    """Nodes as lines of pseudo-code, for steps that NumPy or a library runs."""
    names = {node: f"t{k}" for k, node in enumerate(nodes)}
    inputs = dict.fromkeys(s for node in nodes for s in node.inputs if s not in names)
    names |= {node: f"x{k}" for k, node in enumerate(inputs)}
    return "\n".join(
        f"{names[node]} = {node.name}({', '.join(names[source] for source in node.inputs)})"
        f"  # {node.dtype}{list(node.shape)}"
        for node in nodes
    )

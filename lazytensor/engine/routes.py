"""The ways in which a job can be run."""

from __future__ import annotations

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from ..ops.node import Op
from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.counters import counters
from ..runtime.platform import Platform
from . import direct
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


class Route(ABC):
    """A platform, and a way to run a job on it."""

    platform: Platform
    reason: str
    """Why the work goes there."""

    @abstractmethod
    def run(self, job: Job, overwritten: list[Op]) -> list[Buffer]:
        """A buffer for each output. Donors whose memory was reused join `overwritten`."""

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

    def run(self, job: Job, overwritten: list[Op]) -> list[Buffer]:
        report, host = observer.get(), self.platform
        start = time.perf_counter()
        arrays = direct.run_regions(job) if self.by_regions else direct.run_whole(job, overwritten)
        counters.launches += 1
        if report is not None:
            seconds = time.perf_counter() - start
            report(self.launches(job)[0], seconds)
        return [Buffer(host, array, array.shape, array.dtype) for array in arrays]

    def launches(self, job: Job) -> list[Launch]:
        computed = [node for node in job.nodes if node.buffer is None]
        read = [node for node in job.nodes if node.buffer is not None and not self.by_regions]
        moved = sum(node.nbytes for node in (*read, *job.outputs))
        return [Launch(self.platform, computed, "it is a result", moved, listing(computed))]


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

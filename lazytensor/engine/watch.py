"""Stands in for floating-point flags on a device, in a loop whose state is too large for history.

Such a loop's kernels mark births in a ring on the device, which is read only now and then.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..runtime import flags
from ..runtime.platform import Platform
from ..runtime.settings import settings
from .costs import is_roomy
from .job import Job

if TYPE_CHECKING:
    from ..compiler.program import Program

_LAUNCHES = 1 << 13
_BITS = np.array([flags.DIVIDE, flags.OVERFLOW, flags.INVALID])


def is_unkept(job: Job) -> bool:
    """Whether history is on, and has too little room for a job's results to be sure of a birth."""
    nbytes = sum([node.nbytes for node in job.outputs]) if job.extensive else 0
    return bool(settings.history_limit) and not is_roomy(nbytes)


def is_needed(job: Job, platform: Platform) -> bool:
    """Whether nothing else could tell of a birth in a loop."""
    return platform.name not in flags.FLAGGING and is_unkept(job) and job.is_step


class Watch:
    """Runs a program whose kernels mark births."""

    def __init__(self, program: Program) -> None:
        self.program, self._ring = program, _ring_of(program.platform)

    def run(self, inputs: Sequence[Any], watch: Any = None) -> list[Any]:
        flags.watched.append(watched := flags.Watched())
        return self.program.run([*inputs, *self._ring.reserve(watched, self.program)], watch)


class _Ring:
    """The marks of a platform's latest launches."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._marks: Any = None
        self._places = np.arange(0, dtype=np.int32)
        """Where each launch's marks begin."""
        self._runs: list[tuple[flags.Watched, Program, int]] = []
        self._used = 0

    def reserve(self, watched: flags.Watched, program: Program) -> list[Any]:
        """The inputs that a run of a program takes for its marks."""
        count = len(program.marking)
        if self._used + count > len(self._places):
            self.read()
        if self._marks is None or count > len(self._places):
            size = max(count, _LAUNCHES) * len(_BITS)
            self._marks = self._platform.upload(np.zeros(size, np.int32))
            self._places = np.arange(0, size, len(_BITS), dtype=np.int32)
        self._runs.append((watched, program, first := self._used))
        self._used += count
        return [self._marks, *self._places[first : self._used]]

    def read(self) -> None:
        """Wait for the launches, and report those that have met an error."""
        if not self._used:
            return
        marks = self._platform.download(self._marks, self._places.dtype, 0, self._used * len(_BITS))
        runs, raised = self._runs, marks.reshape(-1, len(_BITS)) @ _BITS
        self._runs, self._used = [], 0
        if raised.any():
            self._marks = None
            for watched, program, first in runs:
                for bits, group in zip(raised[first:], program.marking.values(), strict=False):
                    if bits:
                        places = {program.graph.places[node] for node in group.nodes}
                        watched.met.append((int(bits), sorted(places)))
                watched.deliver()


@functools.cache
def _ring_of(platform: Platform) -> _Ring:
    ring = _Ring(platform)
    flags.collectors.append(functools.partial(platform.inside, ring.read))
    return ring

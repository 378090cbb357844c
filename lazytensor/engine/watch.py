"""Stands in for floating-point flags on a device, in a loop whose state is too large for history.

Such a loop's kernels mark births in a ring on the device, which is read only now and then.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from ..runtime import flags
from ..runtime.platform import Platform
from ..runtime.settings import settings
from .job import Job
from .retention import past

if TYPE_CHECKING:
    from ..compiler.generated import Generated
    from ..compiler.program import Action, Memory, Program

_LAUNCHES = 4096
_BITS = np.array([flags.DIVIDE, flags.OVERFLOW, flags.INVALID])


class _Ring:
    """The marks of a platform's latest launches."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self.marks: Any = None
        self.launches: list[tuple[flags.Watched, list[int]]] = []
        self.results: set[int] = set()
        """The `id`s of the data that the last large program has given."""

    def next_place(self, watched: flags.Watched, places: list[int]) -> np.int32:
        if self.marks is None:
            self.marks = self._platform.upload(np.zeros(_LAUNCHES * len(_BITS), np.int32))
        self.launches.append((watched, places))
        return np.int32((len(self.launches) - 1) * len(_BITS))

    def read(self) -> None:
        """Wait for the launches, and report those that have met an error."""
        if count := len(self.launches) * len(_BITS):
            marks = self._platform.download(self.marks, np.dtype(np.int32), 0, count)
            launches, raised = self.launches, marks.reshape(-1, len(_BITS)) @ _BITS
            self.launches, self.marks = [], None if raised.any() else self.marks
            for k in np.flatnonzero(raised):
                watched, places = launches[k]
                watched.met.append((int(raised[k]), places))
                watched.deliver()


@functools.cache
def _ring_of(platform: Platform) -> _Ring:
    ring = _Ring(platform)
    flags.collectors.append(functools.partial(platform.inside, ring.read))
    return ring


def is_needed(job: Job, program: Program) -> bool:
    """Whether nothing else could tell of a birth, should the job be a step of a loop."""
    if program.platform.name in flags.FLAGGING or len(program.actions) > _LAUNCHES:
        return False
    state = sum([node.nbytes for node in job.leaves + job.outputs]) // 2
    return bool(settings.history_limit) and not past.fits(state)


class Watch:
    """Runs a program, with kernels that mark births once it is seen to carry a loop on."""

    def __init__(self, program: Program, job: Job) -> None:
        self._program = program
        self._ring = _ring_of(program.platform)
        last, origins = job.outputs[-1].origin, [node.origin for node in job.nodes]
        self._is_looping = any(o.site is last.site and o.run != last.run for o in origins)

    def run(self, inputs: Sequence[Any], watch: Any = None) -> list[Any]:
        program, ring = self._program, self._ring
        goes_on = self._is_looping or not ring.results.isdisjoint(map(id, inputs))
        if (goes_on or program.overwrites) and watch is None and (twins := _twins_of(program)):
            if len(ring.launches) + len(twins) > _LAUNCHES:
                ring.read()
            flags.watched.append(watched := flags.Watched())
            watch = functools.partial(self._launch, twins, watched)
        results = program.run(inputs, watch)
        ring.results = {*map(id, results)}
        return results

    def _launch(self, twins: Any, watched: flags.Watched, action: Action, memory: Memory) -> None:
        if action in twins:
            launch, places = twins[action]
            place = self._ring.next_place(watched, places)
            launch(memory, self._ring.marks, place)
        else:
            action.run(memory)


_twins: WeakKeyDictionary[Program, dict[Action, Any]] = WeakKeyDictionary()


def _twins_of(program: Program) -> dict[Action, Any]:
    """The watched launch for each of its generated kernels, with the places of its nodes."""
    if program not in _twins:
        twins = cast("Generated", program.platform).watched(program)
        _twins[program] = {each: (twins[each], program.places(each)) for each in twins}
    return _twins[program]

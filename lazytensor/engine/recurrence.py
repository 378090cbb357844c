"""Says when a loop over large arrays in host memory is better recorded than built node by node.

It goes by counts alone. Where a graph has run depends on the compiler's progress, and must not
decide how code is cut.
"""

from __future__ import annotations

from ..ops.node import MINOR
from ..runtime import selector
from .costs import EAGER_SIZE
from .job import Job
from .planned import Record

# Building this many nodes takes about as long as recording a loop and planning it again.
_LEAST_NODES = 4096
# Beside this many element-operations for each node, Python's time is minor.
_MOST_WORK = 1 << 21
# A loop may make this many more calls that are noted in vain than calls that are replayed.
_CREDIT = 1024


class _Recurrence:
    def __init__(self) -> None:
        self.family: Record | None = None
        """That of the loop's graphs, for as long as large work is being recorded."""
        self._credit = 0

    def meet(self, job: Job, family: Record) -> None:
        """Hear of an evaluation. One on a named platform pays no rent, and starts nothing."""
        if job.widest < EAGER_SIZE:
            return
        if job.work > _MOST_WORK * len(job.nodes):
            self.family = None
        elif self.family is None:
            family.nodes += len(job.nodes)
            fusible = family.rent * (1 - job.library_work / max(job.work, 1))
            is_long = family.nodes >= _LEAST_NODES * MINOR**family.setbacks
            if (
                is_long
                and fusible >= selector.thresholds()["native"]
                and selector.candidate("native")
            ):
                self.family, self._credit = family, _CREDIT

    def ahead_of(self, job: Job) -> float:
        """The work to expect after a job. Recording cuts a loop anew, and it keeps its standing."""
        return self.family.rent if self.family and job.widest >= EAGER_SIZE else 0

    def earn(self, calls: int) -> None:
        """Count the calls that a replay has saved, or if negative, that noting them has wasted."""
        self._credit = min(self._credit + calls, _CREDIT)
        if self._credit < 0 and (family := self.family) is not None:
            self.family, family.setbacks = None, family.setbacks + 1


recurrence = _Recurrence()

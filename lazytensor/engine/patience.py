"""Says when a graph that has been running in NumPy switches to its kernels.

An exact graph gives the same bits either way, so it switches once they are ready. An inexact one
must switch at the same step on every run, so it goes by a model of the compiler whose clock is the
count of element-operations, and waits if the real one is behind.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..ops import table
from ..ops.library import Routine
from ..ops.node import Op
from ..ops.pointwise import Cast
from ..runtime.caches import Cache
from ..runtime.counters import counters
from ..runtime.types import kind
from .costs import COMPILE_KERNEL, FIRST_WAIT, SAVED_SHARE, WAITING_SHARE
from .job import Job

if TYPE_CHECKING:
    from ..compiler.program import Program

_MOST_SOURCES = 2048
# The characters of a kernel that costs `COMPILE_KERNEL`.
_TYPICAL_LENGTH = 4000
_EXTREMES = table.MAXIMUM, table.MINIMUM, table.FMAX, table.FMIN


def _compile_cost(source: str) -> float:
    return COMPILE_KERNEL * math.sqrt(len(source) / _TYPICAL_LENGTH)


class _Model:
    """A compiler that takes kernels in turn, and is waited for while that is affordable."""

    def __init__(self) -> None:
        self._dues: Cache[str, float] = Cache(_MOST_SOURCES)
        self.saved = self._waited = self._busy_until = 0.0

    def due(self, source: str) -> float:
        """When a kernel is done."""
        if (due := self._dues.get(source)) is not None:
            return due
        due = now = counters.operations
        cost = _compile_cost(source)
        waited = min(cost, FIRST_WAIT + WAITING_SHARE * now + self.saved - self._waited)
        self._waited += waited
        if waited < cost:
            due = self._busy_until = max(self._busy_until, now) + cost - waited
        return self._dues.put(source, due)


_model = _Model()


def may_switch(job: Job, program: Program) -> bool:
    """Whether to run a job's kernels now. If not, they are compiled meanwhile."""
    share = 1 - job.library_work / max(job.work, 1)
    # Work that takes NumPy longer than the compiler is quicker for waiting.
    repays = (job.work + job.ahead) * share >= sum(map(_compile_cost, program.sources))
    is_exact = job.recall(_is_exact)
    is_due = repays or (not is_exact and _is_due(program))
    # The model must not learn when an exact graph's kernels were ready.
    if is_due or is_exact:
        _model.saved += SAVED_SHARE * job.work * share
    return is_due or (program.is_ready() and is_exact)


def _is_due(program: Program) -> bool:
    if program.due is None:
        program.due = max(map(_model.due, program.sources))
    return counters.operations >= program.due


def _is_exact(job: Job) -> bool:
    return all(_has_one_answer(node) for node in job.nodes if node.buffer is None)


def _has_one_answer(node: Op) -> bool:
    """Exactness leaves open a library's rounding, a tie of zeros and a cast out of range."""
    takes_floats = any(kind(source.dtype) in "fc" for source in node.inputs)
    is_open = (
        isinstance(node, Routine)
        or getattr(node, "fold", node.row) in _EXTREMES
        or (type(node) is Cast and node.dtype.kind in "iu")
    )
    return node.exact and not (takes_floats and is_open)

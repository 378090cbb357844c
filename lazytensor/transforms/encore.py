"""Runs a recorded graph just as it was placed, with nothing weighed again.

The build compiles this module if it can.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..engine.evaluation import is_nested
from ..engine.history import Table, history, keeping, step_of
from ..engine.ownership import is_spare
from ..engine.retention import past
from ..engine.routes import Runner, data_of, observer
from ..ops.leaves import Constant
from ..ops.node import MINOR, Op, next_serial
from ..runtime import flags, selector
from ..runtime.errors import HalfWrittenError
from ..runtime.interrupts import let_through
from ..runtime.places import RECORDED_PASSES
from ..runtime.settings import settings
from ..runtime.types import INT64
from ..tensor import late
from ..tensor.fields import Core
from ..tensor.late import Bare
from ..tensor.tracing import under_way
from .originals import Original
from .signature import argument

# Cython would take this builtin exactly, and encore.pxd gives a C type in its place.
Flag = bool

_MINOR, _RECORDED, _past, _ndarray = MINOR, RECORDED_PASSES, past, np.ndarray
_tracing, _observer, _keeping, _is_nested = under_way, observer.get, keeping, is_nested
_raised, _blamed, _watched = flags.raised, flags.blamed, flags.watched


def is_undisturbed() -> Flag:
    """Whether nothing needs a replay's nodes, and this thread is in the middle of no graph."""
    return not (_tracing or _keeping() or _observer() or _is_nested())


def _is_calm() -> Flag:
    """Whether the last run has left nothing to look into."""
    return not (_raised or _blamed or _watched)


def unchecked(results: list[Any]) -> list[Any]:
    """An encore's results, unless those have gone straight into the journal."""
    return [] if type(results[0]) is Bare else results


class Encore:
    """One placement of an original. Its arguments and results are *sources*: nodes, or `Bare`.

    The caller holds the graph lock. Once it has delivered the results, it has `alarms` check those
    that are `unchecked`.
    """

    def __init__(self, original: Original, target: Any, interval: Any) -> None:
        self._original, self._form, self._is_pinned = original, original.form, original.is_pinned
        self._target = target
        self.interval = interval
        """How many runs pass before it is placed again: a graph may move up as its work adds up."""
        self.key: Hashable = None
        self.calls = self._since = 0
        self.table: Any = None
        """Its steps and their runner, or `None` if the graph has to be built."""

    def prepare(self, table: Table, inputs: list[Any], varying: list[Any]) -> None:
        """Take a table, and the nodes that its runner takes, but for those that vary.

        `varying` has each of those's place, its argument's, and its memory unless it is a scalar.
        """
        original, runner, form = self._original, table.runner, self._form
        self._runner, self._platform, self._memory = runner, runner.platform, runner.platform.memory
        self._inputs, self._varying = inputs, varying
        self._data: Any = None
        self.donors = [position for slot, position, _ in varying if slot in runner.overwrites]
        """The places of the arguments that it overwrites."""
        self._roots = [(n, n.origin.run, form.places[n], form.stride(n)) for n in original.roots]
        self._is_simple, self._moves = original.is_simple, bool(original.groups)
        self.table = table

    def play(self, given: list[Any], target: Any, variation: Any) -> list[Any] | None:
        """`run` on tensors, sources and numbers, if its placement still holds.

        The caller has found itself `is_undisturbed`.
        """
        is_placed = self._is_pinned or (target or selector.requested()) is self._target
        if not is_placed or self.calls >= self.interval:
            return None
        sources = self._sources(given)
        return None if sources is None else self.run(sources, variation)

    def run(self, sources: list[Any], variation: Any) -> list[Any] | None:
        """The results, unless an argument is not as it was, or an unnamed platform fails."""
        if (table := self.table) is None:
            return None
        runner, time = self._runner, self._form.times
        if self._moves and variation is not None:
            shifts, each = variation.shifts, self._original.distances.items()
            runner = Runner(*runner[:3], [np.array(d + shifts[g], INT64) for g, d in each])
            table = Table(table.rows, runner, *table[2:])
        try:
            if (buffers := self._computed(runner, sources)) is None:
                return None
        except Exception as error:
            let_through(error)
            if self._target or self._platform == "host" or isinstance(error, HalfWrittenError):
                raise
            self.table = None
            return None
        # A device is at work by now, so the rest costs it no time.
        self.calls += 1
        holds = time < _RECORDED
        is_filed = self._is_simple and not (self._has_news(sources) or _tracing) and _is_calm()
        if not self.donors and (holds or not is_filed or not time % _MINOR):
            history.trim()
        if is_filed:
            return self._filed(sources, buffers, variation, holds)
        # It takes nodes to look into flags, and to keep a new input only while its result lives.
        nodes = [late.node_of(each) for each in sources]
        return self._original.stored(table, nodes, buffers, variation)

    def _sources(self, given: list[Any]) -> list[Any] | None:
        found = []
        for each in given:
            if isinstance(each, Core):
                found.append(late.source_of(each))
            elif type(each) is _ndarray:
                return None
            else:
                found.append(each if type(each) is Bare or isinstance(each, Op) else argument(each))
        return found

    def _has_news(self, sources: list[Any]) -> Flag:
        """Whether an input has just come from outside."""
        for each in sources:
            is_new = type(each) is not Bare and each.serial > self._since
            if is_new and type(each) is not Constant and not each.state.rent:
                self._since = next_serial()
                return True
        return False

    def _computed(self, runner: Any, sources: list[Any]) -> list[Any] | None:
        if self._data is None:
            self._data = [node and data_of(node, self._platform) for node in self._inputs]
        data = self._data.copy()
        for slot, position, home in self._varying:
            source = sources[position]
            if home is None:
                data[slot] = source.value
                continue
            buffer = source.buffer if type(source) is Bare else source.state.buffer
            if buffer is None or buffer.platform.memory != home or buffer._failure is not None:
                return None
            data[slot] = buffer._data if home == self._memory else buffer._on(self._platform)
        donors = [sources[k] for k in self.donors]
        if donors:
            # A signal's handler may have looked at an argument since it was placed.
            if not all(map(is_spare, donors)):
                return None
            history.retire()
            history.trim()
            history.spare(donors, self._form.work)
        if not _is_calm():
            flags.clear()
        return runner.run_on(data, donors, self._original.roots)  # type: ignore[no-any-return]

    def _filed(
        self, sources: list[Any], buffers: list[Any], variation: Any, holds: Flag
    ) -> list[Any]:
        """Bare results. If they `hold` their inputs, that is until the next evaluation."""
        time, first = self._form.times, 0
        self._form.times = time + 1
        table = self._original.varied(self.table, variation) if variation else self.table
        if settings.history_limit:
            first = self._form.filed(table, time, [self._step(each) for each in sources])
        results = []
        for k in range(len(buffers)):
            root, run, place, stride = self._roots[k]
            run = variation.run(run) if variation else run + time * stride
            bare = Bare(root, buffers[k], first and first + place, run)
            if holds:
                history.linger_late(bare)
                when = variation, time, first
                bare.inputs = functools.partial(self._original.inputs, sources, table, when)
            results.append(bare)
        return results

    def _step(self, source: Any) -> Any:
        step = source.step if type(source) is Bare else source.state.step
        return step if step >= _past.epoch.start else step_of(late.node_of(source))

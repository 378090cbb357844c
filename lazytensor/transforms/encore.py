"""Replays a graph just as it was last replayed, with nothing weighed again.

The build compiles this module if it can.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..engine.evaluation import is_nested
from ..engine.history import history, keeping, step_of
from ..engine.retention import past
from ..engine.routes import data_of, observer
from ..ops.leaves import Constant
from ..ops.node import MINOR, Op, next_serial
from ..runtime import flags, selector
from ..runtime.buffer import Buffer
from ..runtime.interrupts import let_through
from ..runtime.places import RECORDED_PASSES
from ..runtime.platform import Platform
from ..runtime.settings import settings
from ..tensor import late
from ..tensor.cell import Cell
from ..tensor.fields import Core
from ..tensor.late import Bare
from ..tensor.tracing import under_way
from .originals import Original
from .signature import argument

# Cython would take this builtin exactly, and encore.pxd gives a C type in its place.
Flag = bool

_MINOR, _RECORDED, _past, _ndarray = MINOR, RECORDED_PASSES, past, np.ndarray
_Cell = Cell
_tracing, _observer, _keeping, _is_nested = under_way, observer.get, keeping, is_nested
_raised, _blamed, _watched = flags.raised, flags.blamed, flags.watched


class Shortcut:
    """How the last placement ran a graph."""

    def __init__(self, target: Platform | None, interval: Any, donated: list[Any]) -> None:
        self.target = target
        self.interval = interval
        """How many runs pass before it is placed again: a graph may move up as its work adds up."""
        self.donated = donated
        """The places of the arguments that it may overwrite."""
        self.key: Hashable = None
        self.calls = 0
        self.table: Any = None
        """Its steps and their runner, or `None` if the graph has to be built."""
        self.overwrites = False
        self.inputs: list[Any] = []
        """The nodes that the runner takes, with `None` for those that differ from run to run."""
        self.varying: list[Any] = []
        """Each of those's place, its argument's, and the memory that is in unless a scalar."""


def is_undisturbed() -> Flag:
    """Whether nothing needs a replay's nodes, and this thread is in the middle of no graph."""
    return not (_tracing or _keeping() or _observer() or _is_nested())


def _is_calm() -> Flag:
    """Whether the last run has left nothing to look into."""
    return not (_raised or _blamed or _watched)


def unchecked(cells: list[Any]) -> list[Any]:
    """The nodes of an encore's results, unless those have gone straight into the journal."""
    return [cell.node for cell in cells] if type(cells[0]) is _Cell else []


class Encore:
    """Its results go straight into the journal. It leaves all that is unusual to a template."""

    def __init__(self, original: Original, shortcut: Shortcut) -> None:
        runner, form = shortcut.table.runner, original.form
        self.shortcut, self._original, self._form = shortcut, original, form
        self._table, self._is_pinned = shortcut.table, original.is_pinned
        self._platform, self._compute = runner.platform, runner.compute
        self._memory = runner.platform.memory
        fixed = [node and data_of(node, runner.platform) for node in shortcut.inputs]
        self._data = [*fixed, *runner.offsets]
        self._roots = [
            (root, root.shape, root.dtype, root.origin.run, form.places[root], form.stride(root))
            for root in original.roots
        ]
        self._since = next_serial()

    def play(self, given: list[Any], target: Any, variation: Any) -> list[Any] | None:
        """The cells of the results, from tensors, sources and numbers.

        The caller has found itself `is_undisturbed`, and then taken the graph lock. Once it has
        delivered the cells, it has `alarms` check those that are `unchecked`.
        """
        shortcut, time = self.shortcut, self._form.times
        is_placed = self._is_pinned or (target or selector.requested()) is shortcut.target
        if not is_placed or shortcut.calls >= shortcut.interval:
            return None
        sources = self._sources(given)
        if sources is None or (results := self._computed(sources)) is None:
            return None
        # A device is at work by now, so the rest costs it no time.
        shortcut.calls += 1
        holds = time < _RECORDED
        is_filed = not self._has_news(sources) and _is_calm()
        if holds or not is_filed or not time % _MINOR:
            history.trim()
        buffers = [
            Buffer(self._platform, results[k], self._roots[k][1], self._roots[k][2])
            for k in range(len(results))
        ]
        if is_filed:
            return self._filed(sources, buffers, variation, holds)
        # It takes nodes to look into flags, and to keep a new input only while its result lives.
        nodes = [late.node_of(each) for each in sources]
        found = self._original.stored(self._table, nodes, buffers, variation)
        return [Cell(node, False) for node in found]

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

    def _computed(self, sources: list[Any]) -> list[Any] | None:
        data = self._data.copy()
        for slot, position, home in self.shortcut.varying:
            source = sources[position]
            if home is None:
                data[slot] = source.value
                continue
            buffer = source.buffer if type(source) is Bare else source.state.buffer
            if buffer is None or buffer.platform.memory != home or buffer._failure is not None:
                return None
            data[slot] = buffer._data if home == self._memory else buffer._on(self._platform)
        if not _is_calm():
            flags.clear()
        try:
            return self._compute(data)  # type: ignore[no-any-return]
        except Exception as error:
            let_through(error)
            return None

    def _filed(
        self, sources: list[Any], buffers: list[Any], variation: Any, holds: Flag
    ) -> list[Any]:
        """Late cells. If they `hold` their inputs, that is until the next evaluation."""
        time, first = self._form.times, 0
        self._form.times = time + 1
        table = self._original.varied(self._table, variation) if variation else self._table
        if settings.history_limit:
            first = self._form.filed(table, time, [self._step(each) for each in sources])
        cells = []
        for k in range(len(buffers)):
            root, _, _, run, place, stride = self._roots[k]
            run = variation.run(run) if variation else run + time * stride
            bare = Bare(root, buffers[k], first and first + place, run)
            if holds:
                history.linger_late(bare)
                when = variation, time, first
                bare.inputs = functools.partial(self._original.inputs, sources, table, when)
            cells.append(late.cell_for(bare))
        return cells

    def _step(self, source: Any) -> Any:
        step = source.step if type(source) is Bare else source.state.step
        return step if step >= _past.epoch.start else step_of(late.node_of(source))

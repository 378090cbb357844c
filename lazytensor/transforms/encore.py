"""Replays a graph just as it was last replayed, with nothing weighed again.

The build compiles this module if it can.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..engine.evaluation import is_nested
from ..engine.history import Rerun, history, keeping, step_of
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
from ..tensor.tracing import under_way
from .originals import Inputs, Original
from .signature import argument

# Cython would take these builtins exactly, and encore.pxd gives C types in their place.
Word = int
Flag = bool

_MINOR, _RECORDED, _past, _ndarray = MINOR, RECORDED_PASSES, past, np.ndarray
_Cell = Cell
# No step comes after this.
_NEVER = 1 << 62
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
        """The cells of the results, from tensors, nodes and numbers.

        The caller has found itself `is_undisturbed`, and then taken the graph lock. Once it has
        delivered the cells, it has `alarms` check those that are `unchecked`.
        """
        shortcut, time = self.shortcut, self._form.times
        is_placed = self._is_pinned or (target or selector.requested()) is shortcut.target
        if not is_placed or shortcut.calls >= shortcut.interval:
            return None
        sources = self._sources(given, _past.epoch.start if time >= _RECORDED else _NEVER)
        if sources is None or (results := self._computed(sources)) is None:
            return None
        # A device is at work by now, so the rest costs it no time.
        shortcut.calls += 1
        if _is_calm() and time >= _RECORDED and not self._has_news(sources):
            return self._filed(sources, results, time, variation)
        nodes = [argument(given[k]) if type(s) is tuple else s for k, s in enumerate(sources)]
        history.trim()
        if _is_calm():
            return self._lingering(nodes, results, variation)
        return self._stored(nodes, results, variation)

    def _sources(self, given: list[Any], start: Word) -> list[Any] | None:
        """Each one's node, or what it has in place of one."""
        found = []
        for each in given:
            if isinstance(each, Core):
                found.append(late.source_of(each, start))
            elif type(each) is _ndarray:
                return None
            else:
                found.append(each if isinstance(each, Op) else argument(each))
        return found

    def _has_news(self, sources: list[Any]) -> Flag:
        """Whether an input has just come from outside, and may be all that explains a result."""
        for each in sources:
            is_new = type(each) is not tuple and each.serial > self._since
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
            buffer = source[1] if type(source) is tuple else source.state.buffer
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
        self, sources: list[Any], results: list[Any], time: Word, variation: Any
    ) -> list[Any]:
        self._form.times, first = time + 1, 0
        if settings.history_limit:
            steps = [self._step(each) for each in sources]
            table = self._original.varied(self._table, variation) if variation else self._table
            first = self._form.filed(table, time, steps)
        if not time % _MINOR:
            history.trim()
        return self._cells(results, first, time, variation)

    def _lingering(self, nodes: list[Any], results: list[Any], variation: Any) -> list[Any]:
        """The same, for results that hold their inputs as those of any evaluation do."""
        table = self._original.varied(self._table, variation) if variation else self._table
        call = Rerun(self._form, nodes, table)
        first = call.first_step() if settings.history_limit else 0
        cells = self._cells(results, first, call.time, variation)
        history.linger_late(cells)
        for cell in cells:
            cell.inputs = Inputs(self._original, cell.bare[0], call, variation or call.time)
        return cells

    def _stored(self, nodes: list[Any], results: list[Any], variation: Any) -> list[Any]:
        """Flags have yet to be looked into, which takes nodes."""
        buffers = [
            Buffer(self._platform, data, root[1], root[2])
            for data, root in zip(results, self._roots, strict=True)
        ]
        found = self._original.stored(self._table, nodes, buffers, variation)
        return [Cell(node, False) for node in found]

    def _cells(self, results: list[Any], first: Word, time: Word, variation: Any) -> list[Any]:
        cells = []
        for k in range(len(results)):
            root, shape, dtype, run, place, stride = self._roots[k]
            run = variation.run(run) if variation else run + time * stride
            buffer = Buffer(self._platform, results[k], shape, dtype)
            cells.append(late.cell_for((root, buffer, first and first + place, run)))
        return cells

    def _step(self, source: Any) -> Any:
        if type(source) is tuple:
            return source[2]
        step = source.state.step
        return step if step >= _past.epoch.start else step_of(source)

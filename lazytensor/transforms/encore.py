"""Replays a graph just as it was last replayed, from tensors to tensors, with no node between."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from ..engine.evaluation import catch_up, is_nested
from ..engine.history import Form, Table, history, keeping, step_of
from ..engine.retention import past
from ..engine.routes import Runner, data_of, observer
from ..ops.node import MINOR, Op, graph_lock, next_serial
from ..runtime import flags, selector
from ..runtime.buffer import Buffer
from ..runtime.interrupts import let_through
from ..runtime.platform import Platform
from ..runtime.settings import settings
from ..tensor.fields import Core
from ..tensor.late import Late
from ..tensor.tensor import Tensor
from ..tensor.tracing import under_way
from .signature import argument

_blank = Core.__new__


@dataclass
class Shortcut:
    """How the last placement ran the graph."""

    target: Platform | None
    interval: float
    """How many calls pass before it is placed again: a graph may move up as its work adds up."""
    donated: list[int]
    """The places of the arguments that it may overwrite."""
    key: Hashable = None
    calls: int = 0
    runner: Runner | None = None
    """`None` if the graph has to be built."""
    table: Table | None = None
    inputs: list[Any] = field(default_factory=list)
    """The nodes that the runner takes, with `None` for those that differ from call to call."""
    varying: list[tuple[int, int, str | None]] = field(default_factory=list)
    """Each of those's place, its argument's place, and the memory that is in unless a scalar."""


class Encore:
    """Its results are filed in the journal at once. It leaves all that is unusual to a template."""

    def __init__(self, shortcut: Shortcut, form: Form, roots: Sequence[Op], pinned: bool) -> None:
        runner, self._table = cast(Runner, shortcut.runner), cast(Table, shortcut.table)
        self.shortcut, self._form, self._is_pinned = shortcut, form, pinned
        self._platform, self._compute = runner.platform, runner.compute
        fixed = [node and data_of(node, runner.platform) for node in shortcut.inputs]
        self._data = [*fixed, *runner.offsets]
        self._roots = [(root, form.places[root], form.stride(root)) for root in roots]
        self._since = next_serial()
        """An input that is newer may be all that explains a result, which has to hold it."""

    def play(self, leaves: list[Any]) -> list[Tensor] | None:
        shortcut, form, platform = self.shortcut, self._form, self._platform
        if shortcut.calls >= shortcut.interval or observer.get() or keeping() or is_nested():
            return None
        if under_way or not (self._is_pinned or selector.requested() is shortcut.target):
            return None
        with graph_lock:
            start, data = past.epoch.start, self._data.copy()
            sources: list[Any] = []
            for leaf in leaves:
                if type(leaf) is not Tensor:
                    if type(leaf) is np.ndarray:
                        return None
                    sources.append((node := argument(leaf), node.apply(), 0))
                elif (bare := leaf._fields[0].bare) and bare[2] >= start and not leaf._fields[1]:
                    sources.append(bare)
                else:
                    state = (node := leaf._node).state
                    if state.buffer is None or (node.serial > self._since and not state.rent):
                        self._since = next_serial()
                        return None
                    sources.append((node, state.buffer, state.step))
            for slot, position, home in shortcut.varying:
                data[slot] = given = sources[position][1]
                if home is not None:
                    if given.platform.memory != home or given._failure:
                        return None
                    data[slot] = given._data if home == platform.memory else given._on(platform)
            flags.clear()
            try:
                results = self._compute(data)
            except Exception as error:
                let_through(error)
                return None
            if flags.raised or flags.blamed or flags.watched:
                return None
            # A device is at work by now, so the rest costs it no time.
            time, first = form.times, 0
            form.times, shortcut.calls = time + 1, shortcut.calls + 1
            if settings.history_limit:
                steps = [each[2] if each[2] >= start else step_of(each[0]) for each in sources]
                first = form.filed(self._table, time, steps)
            if not time % MINOR:
                history.trim()
        catch_up()
        found = []
        for values, (root, place, stride) in zip(results, self._roots):  # noqa: B905  Slow.
            shape, dtype, run = root.shape, root.dtype, root.origin.run + time * stride
            cell = Late(
                (root, Buffer(platform, values, shape, dtype), first and first + place, run)
            )
            found.append(_blank(Tensor)._show(cell, (), shape, dtype, False))
        return found

"""Evaluates a recorded graph on new arguments, without building it again."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from ..compiler.plan.graph import is_input
from ..engine import direct
from ..engine.evaluation import choose_target, enqueue, is_storable, store
from ..engine.history import history, keeping, mark_overwritten
from ..engine.interrupts import uninterrupted
from ..engine.job import Job, is_exclusive
from ..engine.placement import place
from ..engine.planned import Planned, argument
from ..engine.routes import Direct, observer
from ..ops import table
from ..ops.indexed import Scatter
from ..ops.leaves import Constant, External, Parameter, Stored
from ..ops.node import LARGE_SIZE, Op, graph_lock, pending
from ..ops.patchwork import Update
from ..ops.pointwise import Tabled
from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.errors import HalfWrittenError
from ..runtime.platform import Platform

_ARITHMETIC = table.COMPARISONS | {table.ADD, table.SUBTRACT, table.MULTIPLY, table.DIVIDE}


class _Inputs(Sequence[Op]):
    """The history of a replayed result, which is built only if someone looks into it."""

    def __init__(self, template: Template, node: Op, arguments: list[Op]) -> None:
        self._recipe = template, node, arguments

    @functools.cached_property
    def _nodes(self) -> tuple[Op, ...]:
        template, node, arguments = self._recipe
        return template.twins(arguments)[node].inputs

    def __getitem__(self, key: Any) -> Any:
        return self._nodes[key]

    def __len__(self) -> int:
        return len(self._recipe[1].inputs)


@dataclass
class _Shortcut:
    """How the last placement ran the graph."""

    target: Platform | None
    interval: float
    """How many calls pass before it is placed again: a graph may move up as its work adds up."""
    calls: int = 0
    platform: Platform = field(init=False)
    run: Callable[[list[Any]], list[Any]] | None = None
    """From the data of the inputs to that of the roots; `None` if the graph has to be built."""
    fixed: list[Any] = field(default_factory=list)
    """The data of the inputs that are the same on every call."""
    varying: list[tuple[int, int, str | None]] = field(default_factory=list)
    """Each other input's place, its argument's place, and the memory that is in unless a scalar."""
    overwrites: Sequence[int] = ()


class Template:
    """A graph whose leaves include parameters."""

    def __init__(self, parameters: list[Op], results: list[Op]) -> None:
        self._parameters = parameters
        self._results = results
        self._nodes = list(pending(results))
        self._roots = [n for n in dict.fromkeys(results) if n.inputs and n.buffer is None]
        self._pinned = any(node.pin for node in self._roots)
        self._fallible = any(node.fallible and node.buffer is None for node in self._nodes)
        self._shortcuts: dict[Hashable, _Shortcut] = {}
        leaves = [n for n in self._nodes if type(n) is Parameter or isinstance(n, External)]
        self.is_closed = {n for n in leaves if type(n) is Parameter} <= set(parameters)
        """Whether every parameter in the graph is one of its own."""
        self._last: _Shortcut | None = None
        self._in_memory = all(type(n) is Parameter or n.buffer is not None for n in leaves)

    def twins(self, arguments: list[Op]) -> dict[Op, Op]:
        """A new graph, with arguments in place of the parameters."""
        twins = dict(zip(self._parameters, arguments, strict=True))
        for node in self._nodes:
            if is_input(node):
                twins.setdefault(node, node)
            else:
                twins[node] = node.with_inputs(tuple([twins[source] for source in node.inputs]))
        return twins

    def again(self, arguments: list[Op]) -> list[Op] | None:
        """The results, if they can be started just as the last ones were. Nothing is written."""
        shortcut = self._last
        if shortcut is None or shortcut.calls >= shortcut.interval or observer.get() or keeping():
            return None
        if selector.requested() is not shortcut.target and not self._pinned:
            return None
        shortcut.calls += 1
        with graph_lock:
            return self._run(shortcut, arguments)

    def replay(
        self, arguments: list[Op], written: Sequence[int], deliver: Callable[[Any], Any]
    ) -> Any:
        """Start the results, and hand them to `deliver`, which replaces the `written` arguments.

        The list of arguments is the caller's only reference to them, and is emptied if need be.
        """
        with graph_lock:
            donated = [k for k in written if arguments[k].size >= LARGE_SIZE] if written else []
            shortcut = self._shortcut(arguments, donated)
            if shortcut is not None and shortcut.overwrites:
                with uninterrupted():
                    return deliver(self._run(shortcut, arguments))
            if shortcut is not None:
                try:
                    results = self._run(shortcut, arguments)
                except (IndexError, ValueError):
                    if not self._fallible:
                        raise
                else:
                    return deliver(results)
            results = list(map(self.twins(arguments).__getitem__, self._results))
            arguments.clear()
            delivered = deliver(results)
            enqueue([node for node in results if node.inputs and is_storable(node)])
            return delivered

    def _shortcut(self, arguments: list[Op], donated: list[int]) -> _Shortcut | None:
        if not (self._in_memory and self._roots) or observer.get() or keeping():
            return None
        target = choose_target(self._roots, None) if self._pinned else selector.requested()
        key: list[Hashable] = [target]
        if not self._gather(arguments, key):
            return None
        if donated:
            history.release({arguments[k] for k in donated})
            if self._fallible or not all(is_exclusive(arguments, k) for k in donated):
                return None
        shortcut = self._shortcuts.get(signature := tuple(key))
        if shortcut is None or shortcut.calls >= shortcut.interval:
            if len(self._shortcuts) > 16:
                self._shortcuts.clear()
            skipped = shortcut.calls if shortcut else 1
            shortcut = self._shortcuts[signature] = self._place(arguments, donated, target, skipped)
        shortcut.calls += 1
        self._last = shortcut if shortcut.run and not self._fallible else None
        return shortcut if shortcut.run else None

    def _gather(self, arguments: list[Op], homes: list[Hashable]) -> bool:
        """Evaluate the arguments if they can be stored, noting where each one is."""
        for node, parameter in zip(arguments, self._parameters, strict=True):
            if node.buffer is None and not parameter.parameters:
                if not is_storable(node) or any(
                    n.fallible for n in pending([node]) if not n.buffer
                ):
                    return False
                enqueue([node])
            if node.buffer is not None:
                homes.append(node.buffer.platform.memory)
        return True

    def _place(
        self, arguments: list[Op], donated: list[int], target: Platform | None, repeats: int
    ) -> _Shortcut:
        # Two arguments may be one node this time and not the next.
        stand_ins = [
            node if parameter.parameters else Stored(cast(Buffer, node.buffer))
            for node, parameter in zip(arguments, self._parameters, strict=True)
        ]
        roots = list(map(self.twins(stand_ins).__getitem__, self._roots))
        shortcut = _Shortcut(target, 2 * repeats if target is None else math.inf)
        if not all(map(is_storable, roots)):
            return shortcut
        job = Job(roots, trial=True, alone=True)
        job.donated = frozenset(stand_ins[k] for k in donated).intersection(job.nodes)
        job.repeats, job.frozen = repeats, _frozen(self._nodes, job.nodes)
        route = place(job, target)
        inputs = list(filter(is_input, job.nodes))
        positions = {node: k for k, node in enumerate(stand_ins)}
        shortcut.platform = route.platform
        if isinstance(route, Planned):
            shortcut.overwrites = [positions[inputs[k]] for k in route.program.overwrites]
            shortcut.run = route.starter()
        elif type(route) is Direct and not route.by_regions:
            writes = (node for node in job.nodes if isinstance(node, Update | Scatter))
            if all(node.size < LARGE_SIZE for node in writes):
                shortcut.run = direct.straight_line(job)
        for slot, node in enumerate(inputs if shortcut.run else ()):
            shortcut.fixed.append(None if node in positions else argument(node, route.platform))
            if node in positions:
                home = node.buffer.platform.memory if node.buffer else None
                shortcut.varying.append((slot, positions[node], home))
        return shortcut

    def _run(self, shortcut: _Shortcut, arguments: list[Op]) -> list[Op] | None:
        """The results, unless an argument is not where the shortcut expects it."""
        platform, inputs = shortcut.platform, shortcut.fixed.copy()
        for slot, position, home in shortcut.varying:
            buffer = arguments[position].buffer
            if home is None:
                inputs[slot] = arguments[position].value  # type: ignore[attr-defined]
            elif buffer is None or buffer.platform.memory != home:
                return None
            else:
                inputs[slot] = buffer._data if home == platform.memory else buffer._on(platform)
        try:
            outputs = shortcut.run(inputs)  # type: ignore[misc]
        except HalfWrittenError:
            for position in shortcut.overwrites:
                mark_overwritten(arguments[position])
            raise
        # A device is at work by now, so the rest costs it no time.
        history.trim()
        found = []
        for k, root in enumerate(self._roots):
            node = root.twin(_Inputs(self, root, arguments))  # type: ignore[arg-type]
            store(node, Buffer(platform, outputs[k], root.shape, root.dtype))
            found.append(node)
        for position in shortcut.overwrites:
            mark_overwritten(arguments[position])
        history.record(found, arguments, 1)
        if len(found) == len(self._results):
            return found
        known = dict(zip([*self._roots, *self._parameters], [*found, *arguments], strict=True))
        return [known.get(node, node) for node in self._results]


def _frozen(recorded: list[Op], nodes: list[Op]) -> dict[Op, bytes]:
    """The recorded floats that only meet arrays in exact arithmetic, which no compiler changes."""
    found = {n for n in recorded if type(n) is Constant and n.dtype.char in "fd"}
    for node in nodes:
        exact = isinstance(node, Tabled) and node.row in _ARITHMETIC and node.shape
        if node.buffer is None and not exact:
            found.difference_update(node.inputs)
    return {node: node.value.tobytes() for node in nodes if node in found}

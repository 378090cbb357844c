"""Evaluates a recorded graph on new arguments, without building it again."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from ..compiler.plan.graph import is_input
from ..engine import alarms, policy
from ..engine.evaluation import choose_target, evaluate, is_nested, store
from ..engine.history import Form, Rerun, Table, history, keeping
from ..engine.job import Job
from ..engine.ownership import is_private, owns_memory
from ..engine.placement import place
from ..engine.policy import is_affordable
from ..engine.routes import Runner, observer
from ..ops import table
from ..ops.graph import pending, rewritten
from ..ops.leaves import Constant, External, Parameter, Stored
from ..ops.node import LARGE_SIZE, Op, graph_lock
from ..ops.pointwise import Tabled
from ..runtime import flags, selector
from ..runtime.buffer import Buffer
from ..runtime.caches import Cache
from ..runtime.errors import HalfWrittenError
from ..runtime.interrupts import let_through, uninterrupted
from ..runtime.platform import Platform

# A template remembers its placement for this many combinations of platform and arguments' homes.
_MOST_SHORTCUTS = 16
_ARITHMETIC = table.COMPARISONS | {table.ADD, table.SUBTRACT, table.MULTIPLY, table.DIVIDE}


class _Inputs(Sequence[Op]):
    """The history of a replayed result, which is built only if someone looks into it."""

    def __init__(self, template: Template, node: Op, call: Rerun) -> None:
        self._template, self.node, self.call = template, node, call

    @functools.cached_property
    def _nodes(self) -> tuple[Op, ...]:
        return self._template.twins(self.call.arguments, self.call.time)[self.node].inputs

    def __getitem__(self, key: Any) -> Any:
        return self._nodes[key]

    def __len__(self) -> int:
        return len(self.node.inputs)


@dataclass
class _Shortcut:
    """How the last placement ran the graph."""

    target: Platform | None
    interval: float
    """How many calls pass before it is placed again: a graph may move up as its work adds up."""
    calls: int = 0
    runner: Runner | None = None
    """`None` if the graph has to be built."""
    table: Table | None = None
    inputs: list[Any] = field(default_factory=list)
    """The nodes that the runner takes, with `None` for those that differ from call to call."""
    varying: list[tuple[int, int, str | None]] = field(default_factory=list)
    """Each of those's place, its argument's place, and the memory that is in unless a scalar."""


class Template:
    """A graph whose leaves include parameters."""

    def __init__(self, parameters: list[Op], results: list[Op]) -> None:
        self._parameters = parameters
        self._results = results
        self._nodes = pending(results)
        self._form = Form(self._nodes, parameters)
        self._claims = [node.state.claim() for node in self._nodes if node.buffer is not None]
        self._roots = [n for n in dict.fromkeys(results) if n.inputs and n.buffer is None]
        self._pinned = any(node.pin for node in self._roots)
        self._fallible = any(node.fallible and node.buffer is None for node in self._nodes)
        self._shortcuts: Cache[Hashable, _Shortcut] = Cache(_MOST_SHORTCUTS)
        leaves = [n for n in self._nodes if type(n) is Parameter or isinstance(n, External)]
        self.is_closed = {n for n in leaves if type(n) is Parameter} <= set(parameters)
        """Whether every parameter in the graph is one of its own."""
        self._last: _Shortcut | None = None
        self._in_memory = all(type(n) is Parameter or n.buffer is not None for n in leaves)

    def twins(self, arguments: list[Op], time: int = 0) -> dict[Op, Op]:
        """A new graph, with arguments in place of the parameters, for the call of this number."""
        origins = self._form.origins(time) if time else {}
        return rewritten(
            self._nodes,
            lambda node, inputs: (
                node
                if is_input(node)
                else node.rebuild(inputs, origin=origins.get(node.origin, node.origin))
            ),
            dict(zip(self._parameters, arguments, strict=True)),
        )

    def again(self, arguments: list[Op]) -> list[Op] | None:
        """The results, if they can be started just as the last ones were. Nothing is written."""
        shortcut = self._last
        if shortcut is None or shortcut.calls >= shortcut.interval or observer.get() or keeping():
            return None
        if selector.requested() is not shortcut.target and not self._pinned:
            return None
        if is_nested():
            return None
        shortcut.calls += 1
        with graph_lock:
            if found := self._run(shortcut, arguments):
                alarms.check(found)
            return found

    def replay(
        self, gather: Callable[[], list[Op]], written: Sequence[int], deliver: Callable[[Any], Any]
    ) -> Any:
        """Start the results, and hand them to `deliver`, which replaces the `written` arguments.

        No other thread writes between `gather`, which gives the arguments, and `deliver`.
        """
        nested = is_nested()
        with graph_lock:
            arguments = gather()
            donated = [k for k in written if arguments[k].size >= LARGE_SIZE]
            shortcut = None if nested else self._shortcut(arguments, donated)
            if shortcut and shortcut.runner:
                with uninterrupted(bool(shortcut.runner.overwrites)):
                    # A signal's handler may have looked at an argument since it was placed.
                    if _are_spare(arguments, donated) and (found := self._run(shortcut, arguments)):
                        delivered = deliver(found)
                        alarms.check(found)
                        return delivered
            twins = self.twins(arguments, Rerun(self._form, arguments).time)
            results = list(map(twins.__getitem__, self._results))
            del twins
            roots = [node for node in results if node.inputs and is_affordable(node) and not nested]
            if roots and self._fallible:
                evaluate(roots, choose_target(roots, None))
            # Results take the memory of the arguments that they have replaced.
            delivered = deliver(results)
            if roots:
                evaluate(roots, choose_target(roots, None))
            return delivered

    def _shortcut(self, arguments: list[Op], donated: list[int]) -> _Shortcut | None:
        if not (self._in_memory and self._roots) or observer.get() or keeping():
            return None
        target = choose_target(self._roots, None) if self._pinned else selector.requested()
        arrays = [a for a, p in zip(arguments, self._parameters, strict=True) if not p.scalar]  # type: ignore[attr-defined]
        if waiting := [node for node in arrays if node.buffer is None]:
            if not all(map(is_affordable, waiting)):
                return None
            evaluate(waiting, choose_target(waiting, None))
        if not _are_spare(arguments, donated):
            return None
        key = target, *[cast(Buffer, node.buffer).platform.memory for node in arrays]
        shortcut = self._shortcuts.get(key)
        if shortcut is None or shortcut.calls >= shortcut.interval:
            skipped = shortcut.calls if shortcut else 1
            shortcut = self._shortcuts.put(key, self._place(arguments, donated, target, skipped))
        shortcut.calls += 1
        self._last = shortcut if shortcut.runner else None
        return self._last

    def _place(
        self, arguments: list[Op], donated: list[int], target: Platform | None, repeats: int
    ) -> _Shortcut:
        # Two arguments may be one node this time and not the next.
        stand_ins = [
            node if parameter.scalar else Stored(cast(Buffer, node.buffer))  # type: ignore[attr-defined]
            for node, parameter in zip(arguments, self._parameters, strict=True)
        ]
        roots = list(map(self.twins(stand_ins).__getitem__, self._roots))
        shortcut = _Shortcut(target, 2 * repeats if target is None else math.inf)
        if not all(map(is_affordable, roots)):
            return shortcut
        job = Job(roots)
        job.donated = policy.donated(job, {stand_ins[k] for k in donated}.intersection(job.nodes))
        job.repeats, job.frozen = repeats, _frozen(self._nodes, job.nodes)
        shortcut.runner = place(job, target).runner(job)
        positions = {node: k for k, node in enumerate(stand_ins)}
        for slot, node in enumerate(filter(is_input, job.nodes)):
            shortcut.inputs.append(None if node in positions else node)
            if node in positions:
                home = node.buffer.platform.memory if node.buffer else None
                shortcut.varying.append((slot, positions[node], home))
        if shortcut.runner:
            own = dict(zip(stand_ins, self._parameters, strict=True))
            taken = [own.get(node, node) for node in job.nodes if is_input(node)]
            shortcut.table = self._form.table(shortcut.runner, taken, self._roots)
        return shortcut

    def _run(self, shortcut: _Shortcut, arguments: list[Op]) -> list[Op] | None:
        """The results, unless an argument is not where it was, or an unnamed platform fails."""
        if (runner := shortcut.runner) is None:
            return None
        inputs = shortcut.inputs.copy()
        for slot, position, home in shortcut.varying:
            inputs[slot] = node = arguments[position]
            buffer = node.state.buffer
            if home is not None:
                if buffer is None or buffer.platform.memory != home:
                    return None
                # A constant would be passed by value, where the plan reads an array.
                inputs[slot] = Stored(buffer) if type(node) is Constant else node
        if runner.overwrites:
            history.trim()
            history.spare([inputs[slot] for slot in runner.overwrites], self._form.work)
        flags.clear()
        try:
            buffers = runner.run(inputs, self._roots)
        except Exception as error:
            let_through(error)
            if shortcut.target or runner.platform == "host" or isinstance(error, HalfWrittenError):
                raise
            shortcut.runner = None
            return None
        # A device is at work by now, so the rest costs it no time.
        if not runner.overwrites:
            history.trim()
        call = Rerun(self._form, arguments, shortcut.table)
        found = [root.rebuild(()) for root in self._roots]
        for node, root in zip(found, self._roots):  # noqa: B905  A keyword takes too long.
            node.state.inputs = _Inputs(self, root, call)  # type: ignore[assignment]
            node.origin = root.origin.again(root.origin.run + call.time * call.form.stride(root))
        store(found, buffers, arguments, 1)
        if len(found) == len(self._results):
            return found
        known = dict(zip([*self._roots, *self._parameters], [*found, *arguments], strict=True))
        return [known.get(node, node) for node in self._results]


def _are_spare(arguments: list[Op], donated: list[int]) -> bool:
    return all(is_private(arguments[k]) and owns_memory(arguments[k]) for k in donated)


def _frozen(recorded: list[Op], nodes: list[Op]) -> dict[Op, bytes]:
    """The recorded floats that only meet arrays in exact arithmetic, which no compiler changes."""
    found = {n for n in recorded if type(n) is Constant and n.dtype.char in "fd"}
    for node in nodes:
        exact = isinstance(node, Tabled) and node.row in _ARITHMETIC and node.shape
        if node.buffer is None and not exact:
            found.difference_update(node.inputs)
    return {node: node.value.tobytes() for node in nodes if node in found}

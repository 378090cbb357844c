"""Evaluates a recorded graph on new arguments, without building it again."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

import numpy as np

from ..compiler.plan.graph import is_input, is_scalar
from ..compiler.plan.moving import STILL, Moves
from ..engine import alarms, policy, watch
from ..engine.costs import UNFUSED_SIZE
from ..engine.evaluation import catch_up, choose_target, evaluate, is_nested
from ..engine.history import Rerun, Table, history, keeping
from ..engine.job import Job
from ..engine.ownership import is_private, owns_memory
from ..engine.placement import place
from ..engine.planned import Planned
from ..engine.policy import is_affordable
from ..engine.routes import Runner, observer
from ..ops import table
from ..ops.graph import rewritten
from ..ops.leaves import Constant, External, Parameter, Stored
from ..ops.node import LARGE_SIZE, Op, graph_lock
from ..ops.pointwise import Tabled
from ..runtime import flags, selector
from ..runtime.buffer import Buffer
from ..runtime.caches import Cache
from ..runtime.errors import HalfWrittenError
from ..runtime.interrupts import let_through, uninterrupted
from ..runtime.platform import Platform
from ..runtime.types import INT64, kind
from .encore import Encore, Shortcut
from .originals import Original, Variation

# A template remembers its placement for this many combinations of platform and arguments' homes.
_MOST_SHORTCUTS = 16
_ARITHMETIC = table.COMPARISONS | {table.ADD, table.SUBTRACT, table.MULTIPLY, table.DIVIDE}
_ARITHMETIC |= {table.BITWISE_AND, table.BITWISE_OR, table.BITWISE_XOR}


class Template:
    """Places an original's work, and runs it."""

    def __init__(self, parameters: list[Op], results: list[Op], moves: Moves = STILL) -> None:
        self.original = original = Original(parameters, results, moves)
        self._roots, self.form, self.size = original.roots, original.form, len(original.nodes)
        self._fallible = any(node.fallible and node.buffer is None for node in original.nodes)
        self._shortcuts: Cache[Hashable, Shortcut] = Cache(_MOST_SHORTCUTS)
        leaves = [n for n in original.nodes if type(n) is Parameter or isinstance(n, External)]
        self.is_closed = {n for n in leaves if type(n) is Parameter} <= set(parameters)
        """Whether every parameter in the graph is one of its own."""
        self._last: Shortcut | None = None
        self.encore: Encore | None = None
        """It has one if the last run overwrote nothing."""
        self._is_simple = results == self._roots and not (self._fallible or original.groups)
        self._in_memory = all(type(n) is Parameter or n.buffer is not None for n in leaves)
        self.arrays = [
            k for k, node in enumerate(parameters) if node in original.read and not is_scalar(node)
        ]
        """The places of the arguments whose buffers it reads."""
        self._returned = {k for k, node in enumerate(parameters) if node in results}
        used = sorted({group for each in original.groups.values() for group in each if group})
        self._distances = {group: moves.distances[group - 1] for group in used}

    def replay(
        self,
        gather: Callable[[], list[Op]],
        written: Sequence[int],
        deliver: Callable[[Any], Any],
        variation: Variation | None = None,
        target: Platform | None = None,
        dropped: Sequence[int] = (),
    ) -> Any:
        """Start the results, and hand them to `deliver`, which replaces the `written` arguments.

        No other thread writes between `gather`, which gives the arguments, and `deliver`. The
        `dropped` arguments are a loop's last state, whose memory the next may take.
        """
        nested, found = is_nested(), None
        with graph_lock:
            arguments = gather()
            shortcut = None if nested else self._shortcut(arguments, written, dropped, target)
            with uninterrupted(bool(shortcut and shortcut.overwrites)):
                if shortcut and (found := self._run(shortcut, arguments, variation)):
                    delivered = deliver(found)
                    self.encore = self._encore(shortcut)
                    alarms.check(found)
            if not found:
                when = variation or Rerun(self.form, arguments).time
                twins = self.original.twins(arguments, when)
                results = list(map(twins.__getitem__, self.original.results))
                roots = [twins[node] for node in self._roots if not nested]
                roots = list(filter(is_affordable, roots))
                del twins
                if roots and self._fallible:
                    evaluate(roots, choose_target(roots, target))
                # Results take the memory of the arguments that they have replaced.
                delivered = deliver(results)
                if roots:
                    evaluate(roots, choose_target(roots, target))
        # By now a device has work, and doesn't wait for this.
        catch_up()
        return delivered

    def _encore(self, shortcut: Shortcut) -> Encore | None:
        if shortcut.donated or not self._is_simple:
            return None
        if self.encore is None or self.encore.shortcut is not shortcut:
            return Encore(self.original, shortcut)
        return self.encore

    def _shortcut(
        self,
        arguments: list[Op],
        written: Sequence[int],
        dropped: Sequence[int],
        target: Platform | None,
    ) -> Shortcut | None:
        if not (self._in_memory and self._roots) or observer.get() or keeping():
            return None
        if target is None:
            is_pinned = self.original.is_pinned
            target = choose_target(self._roots, None) if is_pinned else selector.requested()
        arrays = [arguments[k] for k in self.arrays]
        if waiting := [node for node in arrays if node.state.buffer is None]:
            if not all(map(is_affordable, waiting)):
                return None
            evaluate(waiting, choose_target(waiting, None))
        donated = [k for k in dropped if _is_spare(arguments[k])] if dropped else []
        for k in written:
            if (size := arguments[k].size) >= LARGE_SIZE and _is_spare(arguments[k]):
                donated.append(k)
            elif size >= UNFUSED_SIZE and k in self.arrays:
                # The engine knows better who can still see it, and that is worth its time.
                return None
        # A copy of an argument is the argument's own node.
        donated = [k for k in donated if k not in self._returned]
        key = id(target), *donated, *[node.state.buffer.platform.memory for node in arrays]  # type: ignore[union-attr]
        shortcut = self._last
        if shortcut is None or shortcut.key != key:
            shortcut = self._shortcuts.get(key)
        if shortcut and shortcut.calls == shortcut.interval == 1 and not self._is_step(arguments):
            shortcut.interval = _interval(target, 1)
        if shortcut is None or shortcut.calls >= shortcut.interval:
            skipped = shortcut.calls if shortcut else 1
            shortcut = self._shortcuts.put(key, self._place(arguments, donated, target, skipped))
            shortcut.key = key
        shortcut.calls += 1
        self._last = shortcut if shortcut.table else None
        return self._last

    def _place(
        self, arguments: list[Op], donated: list[int], target: Platform | None, repeats: int
    ) -> Shortcut:
        nodes, parameters = self.original.nodes, self.original.parameters
        # Two arguments may be one node this time and not the next.
        stand_ins = [
            Constant(node.apply(), node.origin) if is_scalar(parameter) else parameter
            for node, parameter in zip(arguments, parameters, strict=True)
        ]
        for k in self.arrays:
            stand_ins[k] = Stored(cast(Buffer, arguments[k].buffer))
        given = dict(zip(parameters, stand_ins, strict=True))
        twins = rewritten(nodes, lambda n, inputs: n if is_input(n) else n.rebuild(inputs), given)
        roots = list(map(twins.__getitem__, self._roots))
        shortcut = Shortcut(target, _interval(target, repeats), donated)
        if not all(map(is_affordable, roots)):
            return shortcut
        job = Job(roots)
        job.donated = policy.donated(job, {stand_ins[k] for k in donated}.intersection(job.nodes))
        job.repeats, job.frozen = repeats, _frozen(nodes, job.nodes)
        number, moving = [0, *self._distances].index, self.original.groups
        groups = {twins[node]: tuple(map(number, each)) for node, each in moving.items()}
        job.moves = Moves(groups, [*self._distances.values()])
        job.is_step = self._is_step(arguments)
        if not (job.is_step or self.form.times) and watch.is_unkept(job):
            # Only a second call shows whether it is a loop's.
            shortcut.interval = 1
        route = place(job, target)
        runner = route.runner(job) if type(route) is Planned or not moving else None
        positions = {node: k for k, node in enumerate(stand_ins)}
        for slot, node in enumerate(filter(is_input, job.nodes)):
            shortcut.inputs.append(None if node in positions else node)
            if node in positions:
                home = node.buffer.platform.memory if node.buffer else None
                shortcut.varying.append((slot, positions[node], home))
        if runner:
            own = dict(zip(stand_ins, parameters, strict=True))
            taken = [own.get(node, node) for node in job.nodes if is_input(node)]
            shortcut.table = self.form.table(runner, taken, self._roots)
            shortcut.overwrites = bool(runner.overwrites)
        return shortcut

    def _is_step(self, arguments: list[Op]) -> bool:
        """Whether it is given one of its own results."""
        own_sites = {root.origin.site for root in self._roots}
        return any(arguments[k].origin.site in own_sites for k in self.arrays)

    def _run(
        self, shortcut: Shortcut, arguments: list[Op], variation: Variation | None = None
    ) -> list[Op] | None:
        """The results, unless an argument is not where it was, or an unnamed platform fails."""
        # A signal's handler may have looked at an argument since it was placed.
        is_spare = all([_is_spare(arguments[k]) for k in shortcut.donated])  # noqa: C419
        if (table := shortcut.table) is None or not is_spare:
            return None
        runner: Runner = table.runner
        if variation is not None and self.original.groups:
            shifts, each = variation.shifts, self._distances.items()
            runner = Runner(*runner[:3], [np.array(d + shifts[g], INT64) for g, d in each])
            table = Table(table.rows, runner, *table[2:])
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
            history.retire()
            history.trim()
            history.spare([inputs[slot] for slot in runner.overwrites], self.form.work)
        flags.clear()
        try:
            buffers = runner.run(inputs, self._roots)
        except Exception as error:
            let_through(error)
            if shortcut.target or runner.platform == "host" or isinstance(error, HalfWrittenError):
                raise
            shortcut.table = self.encore = None
            return None
        # A device is at work by now, so the rest costs it no time.
        if not runner.overwrites:
            history.trim()
        return self.original.stored(table, arguments, buffers, variation)


def _interval(target: Platform | None, repeats: int) -> float:
    return 2 * repeats if target is None else math.inf


def _is_spare(node: Op) -> bool:
    return is_private(node) and owns_memory(node)


def _frozen(recorded: list[Op], nodes: list[Op]) -> dict[Op, bytes]:
    """The recorded numbers that meet only arrays, in exact arithmetic that no compiler changes."""
    found = {n for n in recorded if type(n) is Constant and kind(n.dtype) in "iuf"}
    for node in nodes:
        exact = isinstance(node, Tabled) and node.row in _ARITHMETIC and node.shape
        if node.buffer is None and not exact:
            found.difference_update(node.inputs)
    return {node: node.value.tobytes() for node in nodes if node in found}

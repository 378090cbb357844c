"""Evaluates a recorded graph on new arguments, without building it again."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..compiler.plan.graph import is_input, is_scalar
from ..compiler.plan.moving import STILL, Moves
from ..engine import alarms, policy, watch
from ..engine.costs import UNFUSED_SIZE
from ..engine.evaluation import catch_up, choose_target, evaluate, is_nested
from ..engine.history import Rerun, keeping
from ..engine.job import Job
from ..engine.ownership import is_spare
from ..engine.placement import place
from ..engine.planned import Planned
from ..engine.policy import is_affordable
from ..engine.routes import observer
from ..ops import table
from ..ops.graph import rewritten
from ..ops.leaves import Constant, External, Parameter, Stored
from ..ops.node import LARGE_SIZE, Op, graph_lock
from ..ops.pointwise import Tabled
from ..runtime import selector
from ..runtime.caches import Cache
from ..runtime.interrupts import uninterrupted
from ..runtime.platform import Platform
from ..runtime.types import kind
from ..tensor.late import node_of
from .encore import Encore, unchecked
from .originals import Original, Variation

# A template remembers its placement for this many combinations of platform and arguments' homes.
_MOST_ENCORES = 16
_ARITHMETIC = table.COMPARISONS | {table.ADD, table.SUBTRACT, table.MULTIPLY, table.DIVIDE}
_ARITHMETIC |= {table.BITWISE_AND, table.BITWISE_OR, table.BITWISE_XOR}


class Template:
    """Places an original's work, and runs it."""

    def __init__(self, parameters: list[Op], results: list[Op], moves: Moves = STILL) -> None:
        self.original = original = Original(parameters, results, moves)
        self._roots, self.form, self.size = original.roots, original.form, len(original.nodes)
        self._encores: Cache[Hashable, Encore] = Cache(_MOST_ENCORES)
        leaves = [n for n in original.nodes if type(n) is Parameter or isinstance(n, External)]
        self.is_closed = {n for n in leaves if type(n) is Parameter} <= set(parameters)
        """Whether every parameter in the graph is one of its own."""
        self._last: Encore | None = None
        self.encore: Encore | None = None
        """That of the last run, unless it overwrote an argument."""
        self._in_memory = all(type(n) is Parameter or n.buffer is not None for n in leaves)
        self.arrays = [
            k for k, node in enumerate(parameters) if node in original.read and not is_scalar(node)
        ]
        """The places of the arguments whose buffers it reads."""
        self._returned = {k for k, node in enumerate(parameters) if node in results}

    def replay(
        self,
        gather: Callable[[], list[Any]],
        written: Sequence[int],
        deliver: Callable[[Any], Any],
        variation: Variation | None = None,
        target: Platform | None = None,
        dropped: Sequence[int] = (),
    ) -> Any:
        """Start the results, and hand them to `deliver`, which replaces the `written` arguments.

        No other thread writes between `gather`, which gives the arguments, and `deliver`. The
        `dropped` arguments are a loop's last state, whose memory the next may take. Arguments and
        results are an encore's sources.
        """
        nested, found = is_nested(), None
        with graph_lock:
            arguments = gather()
            encore = None if nested else self._encore(arguments, written, dropped, target)
            with uninterrupted(bool(encore and encore.donors)):
                if encore and (found := encore.run(arguments, variation)):
                    delivered = deliver(found)
                    self.encore = None if encore.donors else encore
                    alarms.check(unchecked(found))
            if not found:
                arguments = [*map(node_of, arguments)]
                when = variation or Rerun(self.form, arguments).time
                twins = self.original.twins(arguments, when)
                results = list(map(twins.__getitem__, self.original.results))
                roots = [twins[node] for node in self._roots if not nested]
                roots = list(filter(is_affordable, roots))
                del twins
                if roots and self.original.is_fallible:
                    evaluate(roots, choose_target(roots, target))
                # Results take the memory of the arguments that they have replaced.
                delivered = deliver(results)
                if roots:
                    evaluate(roots, choose_target(roots, target))
        # By now a device has work, and doesn't wait for this.
        catch_up()
        return delivered

    def _encore(
        self,
        arguments: list[Any],
        written: Sequence[int],
        dropped: Sequence[int],
        target: Platform | None,
    ) -> Encore | None:
        """The placement that suits some arguments. Those that it may overwrite become nodes."""
        if not (self._in_memory and self._roots) or observer.get() or keeping():
            return None
        if target is None:
            is_pinned = self.original.is_pinned
            target = choose_target(self._roots, None) if is_pinned else selector.requested()
        arrays = [arguments[k] for k in self.arrays]
        if waiting := [each for each in arrays if each.buffer is None]:
            if not all(map(is_affordable, waiting)):
                return None
            evaluate(waiting, choose_target(waiting, None))
        donated = []
        for k in (*dropped, *written):
            if (size := arguments[k].size) >= LARGE_SIZE:
                arguments[k] = node_of(arguments[k])
            if size >= LARGE_SIZE and is_spare(arguments[k]):
                donated.append(k)
            elif size >= UNFUSED_SIZE and k in written and k in self.arrays:
                # The engine knows better who can still see it, and that is worth its time.
                return None
        # A copy of an argument is the argument's own node.
        donated = [k for k in donated if k not in self._returned]
        key = id(target), *donated, *[each.buffer.platform.memory for each in arrays]
        encore = self._last
        if encore is None or encore.key != key:
            encore = self._encores.get(key)
        if encore and encore.calls == encore.interval == 1 and not self._is_step(arguments):
            encore.interval = _interval(target, 1)
        if encore is None or encore.calls >= encore.interval:
            skipped = encore.calls if encore else 1
            encore = self._encores.put(key, self._place(arguments, donated, target, skipped))
            encore.key = key
        self._last = encore if encore.table else None
        # Calls that have to build the graph count too.
        encore.calls += self._last is None
        return self._last

    def _place(
        self, arguments: list[Any], donated: list[int], target: Platform | None, repeats: int
    ) -> Encore:
        nodes, parameters = self.original.nodes, self.original.parameters
        # Two arguments may be one node this time and not the next.
        stand_ins = [
            Constant(node.apply(), node.origin) if is_scalar(parameter) else parameter
            for node, parameter in zip(arguments, parameters, strict=True)
        ]
        for k in self.arrays:
            stand_ins[k] = Stored(arguments[k].buffer)
        given = dict(zip(parameters, stand_ins, strict=True))
        twins = rewritten(nodes, lambda n, inputs: n if is_input(n) else n.rebuild(inputs), given)
        roots = list(map(twins.__getitem__, self._roots))
        encore = Encore(self.original, target, _interval(target, repeats))
        if not all(map(is_affordable, roots)):
            return encore
        job = Job(roots)
        job.donated = policy.donated(job, {stand_ins[k] for k in donated}.intersection(job.nodes))
        job.repeats, job.frozen = repeats, _frozen(nodes, job.nodes)
        number, moving = [0, *self.original.distances].index, self.original.groups
        groups = {twins[node]: tuple(map(number, each)) for node, each in moving.items()}
        job.moves = Moves(groups, [*self.original.distances.values()])
        job.is_step = self._is_step(arguments)
        if not (job.is_step or self.form.times) and watch.is_unkept(job):
            # Only a second call shows whether it is a loop's.
            encore.interval = 1
        route = place(job, target)
        runner = route.runner(job) if type(route) is Planned or not moving else None
        if runner:
            inputs = [*filter(is_input, job.nodes)]
            positions = {node: k for k, node in enumerate(stand_ins)}
            varying = [
                (slot, positions[node], node.buffer and node.buffer.platform.memory)
                for slot, node in enumerate(inputs)
                if node in positions
            ]
            taken = [parameters[positions[n]] if n in positions else n for n in inputs]
            fixed = [None if node in positions else node for node in inputs]
            encore.prepare(self.form.table(runner, taken, self._roots), fixed, varying)
        return encore

    def _is_step(self, arguments: list[Any]) -> bool:
        """Whether it is given one of its own results."""
        own_sites = {root.origin.site for root in self._roots}
        return any(node_of(arguments[k]).origin.site in own_sites for k in self.arrays)


def _interval(target: Platform | None, repeats: int) -> float:
    return 2 * repeats if target is None else math.inf


def _frozen(recorded: list[Op], nodes: list[Op]) -> dict[Op, bytes]:
    """The recorded numbers that meet only arrays, in exact arithmetic that no compiler changes."""
    found = {n for n in recorded if type(n) is Constant and kind(n.dtype) in "iuf"}
    for node in nodes:
        exact = isinstance(node, Tabled) and node.row in _ARITHMETIC and node.shape
        if node.buffer is None and not exact:
            found.difference_update(node.inputs)
    return {node: node.value.tobytes() for node in nodes if node in found}

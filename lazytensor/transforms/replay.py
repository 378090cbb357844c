"""Evaluates a recorded graph on new arguments, without building it again."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ..compiler.plan.graph import is_input, is_scalar
from ..compiler.plan.moving import STILL, Groups, Moves, shifted
from ..engine import alarms, policy, watch
from ..engine.costs import UNFUSED_SIZE
from ..engine.evaluation import catch_up, choose_target, evaluate, is_nested, store
from ..engine.history import Form, Rerun, Table, history, keeping
from ..engine.job import Job
from ..engine.ownership import is_private, owns_memory
from ..engine.placement import place
from ..engine.planned import Planned
from ..engine.policy import is_affordable
from ..engine.routes import Runner, observer
from ..ops import table
from ..ops.graph import pending, rewritten
from ..ops.leaves import Constant, External, Parameter, Stored
from ..ops.node import LARGE_SIZE, Op, graph_lock
from ..ops.origin import Origin
from ..ops.pointwise import Tabled
from ..runtime import flags, selector
from ..runtime.buffer import Buffer
from ..runtime.caches import Cache
from ..runtime.errors import HalfWrittenError
from ..runtime.interrupts import let_through, uninterrupted
from ..runtime.places import RECORDED_PASSES
from ..runtime.platform import Platform
from ..runtime.types import INT64, kind
from .encore import Encore, Shortcut

# A template remembers its placement for this many combinations of platform and arguments' homes.
_MOST_SHORTCUTS = 16
_ARITHMETIC = table.COMPARISONS | {table.ADD, table.SUBTRACT, table.MULTIPLY, table.DIVIDE}
_ARITHMETIC |= {table.BITWISE_AND, table.BITWISE_OR, table.BITWISE_XOR}


class Variation(NamedTuple):
    """How one replay differs from its template, whose runs are the complements of places here."""

    runs: Sequence[int]
    shifts: Sequence[int]
    """How far each group of offsets has moved."""

    def run(self, run: int) -> int:
        return run if run >= 0 else self.runs[~run]

    def origin(self, origin: Origin) -> Origin:
        return origin.again(self.run(origin.run))

    def row(self, rows: list[Any], moved: dict[int, Groups], place: int) -> tuple[Any, int]:
        """The model and the run of one of the rows of a `Table`."""
        how, run = rows[place][1], self.run(rows[place][3])
        if place in moved:
            fields = how.__dict__ | shifted(how, moved[place], self.shifts)
            (how := object.__new__(type(how))).__dict__ = fields
        return how, run


class _Inputs(Sequence[Op]):
    """The history of a replayed result, which is built only if someone looks into it."""

    def __init__(self, template: Template, node: Op, call: Rerun, when: Variation | int) -> None:
        self._template, self.node, self.call, self._when = template, node, call, when

    @functools.cached_property
    def _nodes(self) -> tuple[Op, ...]:
        return self._template.twins(self.call.arguments, self._when)[self.node].inputs

    def __getitem__(self, key: Any) -> Any:
        return self._nodes[key]

    def __len__(self) -> int:
        return len(self.node.inputs)


class Template:
    """A graph whose leaves include parameters."""

    def __init__(self, parameters: list[Op], results: list[Op], moves: Moves = STILL) -> None:
        self._parameters = parameters
        self._results = results
        self._nodes = pending(results)
        self.size = len(self._nodes)
        self.form = Form(self._nodes, parameters)
        self._claims = [node.state.claim() for node in self._nodes if node.buffer is not None]
        self._roots = [n for n in dict.fromkeys(results) if n.inputs and n.buffer is None]
        self._pinned = any(node.pin for node in self._roots)
        self._fallible = any(node.fallible and node.buffer is None for node in self._nodes)
        self._shortcuts: Cache[Hashable, Shortcut] = Cache(_MOST_SHORTCUTS)
        leaves = [n for n in self._nodes if type(n) is Parameter or isinstance(n, External)]
        self.is_closed = {n for n in leaves if type(n) is Parameter} <= set(parameters)
        """Whether every parameter in the graph is one of its own."""
        self._last: Shortcut | None = None
        self.encore: Encore | None = None
        """It has one once it has been replayed often, if the last time overwrote nothing."""
        self._in_memory = all(type(n) is Parameter or n.buffer is not None for n in leaves)
        read = set(pending(self._roots))
        self.arrays = [
            k for k, node in enumerate(parameters) if node in read and not is_scalar(node)
        ]
        """The places of the arguments whose buffers it reads."""
        self._returned = {k for k, node in enumerate(parameters) if node in results}
        self._groups = {n: each for n, each in moves.groups.items() if n in read and n.size}
        self._moved = {self.form.places[node]: each for node, each in self._groups.items()}
        used = sorted({group for each in self._groups.values() for group in each if group})
        self._distances = {group: moves.distances[group - 1] for group in used}

    def twins(self, arguments: list[Op], when: Variation | int = 0) -> dict[Op, Op]:
        """A new graph, with arguments in place of the parameters, for one of the calls."""
        origins = {node.origin: node.origin for node in self._nodes}
        origins = {each: self._origin(each, when) for each in origins}

        def twin(node: Op, inputs: tuple[Op, ...]) -> Op:
            if is_input(node) and not (type(node) is Constant and node.origin.run < 0):
                return node
            return self._twin(node, inputs, origins[node.origin], when)

        return rewritten(self._nodes, twin, dict(zip(self._parameters, arguments, strict=True)))

    def _origin(self, origin: Origin, when: Variation | int) -> Origin:
        if isinstance(when, Variation):
            return when.origin(origin)
        runs = when * self.form.strides[origin.site.call]
        return origin.again(origin.run + runs) if runs else origin

    def _twin(self, node: Op, inputs: tuple[Op, ...], origin: Origin, when: Variation | int) -> Op:
        groups = self._groups.get(node)
        if groups and isinstance(when, Variation):
            twin = node.rebuild(inputs, **shifted(node, groups, when.shifts))
        else:
            twin = node.rebuild(inputs)
        twin.origin = origin
        return twin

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
        nested = is_nested()
        with graph_lock:
            arguments = gather()
            shortcut = None if nested else self._shortcut(arguments, written, dropped, target)
            with uninterrupted(bool(shortcut and shortcut.runner and shortcut.runner.overwrites)):
                if found := shortcut and self._run(shortcut, arguments, variation):
                    delivered = deliver(found)
                    is_calm = not (flags.raised or flags.blamed or flags.watched or variation)
                    alarms.check(found)
                    self.encore = self._encore(shortcut) if is_calm else None
            if not found:
                twins = self.twins(arguments, variation or Rerun(self.form, arguments).time)
                results = list(map(twins.__getitem__, self._results))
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
        is_simple = self._results == self._roots and not (self._fallible or shortcut.donated)
        if self.form.times < RECORDED_PASSES or not is_simple:
            return None
        if self.encore is None or self.encore.shortcut is not shortcut:
            return Encore(shortcut, self.form, self._roots, self._pinned)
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
            target = choose_target(self._roots, None) if self._pinned else selector.requested()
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
        if shortcut is None or shortcut.calls >= shortcut.interval:
            skipped = shortcut.calls if shortcut else 1
            shortcut = self._shortcuts.put(key, self._place(arguments, donated, target, skipped))
            shortcut.key = key
        shortcut.calls += 1
        self._last = shortcut if shortcut.runner else None
        return self._last

    def _place(
        self, arguments: list[Op], donated: list[int], target: Platform | None, repeats: int
    ) -> Shortcut:
        # Two arguments may be one node this time and not the next.
        stand_ins = [
            Constant(node.apply(), node.origin) if is_scalar(parameter) else parameter
            for node, parameter in zip(arguments, self._parameters, strict=True)
        ]
        for k in self.arrays:
            stand_ins[k] = Stored(cast(Buffer, arguments[k].buffer))
        given = dict(zip(self._parameters, stand_ins, strict=True))
        twins = rewritten(
            self._nodes, lambda n, inputs: n if is_input(n) else n.rebuild(inputs), given
        )
        roots = list(map(twins.__getitem__, self._roots))
        shortcut = Shortcut(target, 2 * repeats if target is None else math.inf, donated)
        if not all(map(is_affordable, roots)):
            return shortcut
        job = Job(roots)
        job.donated = policy.donated(job, {stand_ins[k] for k in donated}.intersection(job.nodes))
        job.repeats, job.frozen = repeats, _frozen(self._nodes, job.nodes)
        number = [0, *self._distances].index
        groups = {twins[node]: tuple(map(number, each)) for node, each in self._groups.items()}
        job.moves = Moves(groups, [*self._distances.values()])
        own_sites = {root.origin.site for root in roots}
        job.is_step = any(arguments[k].origin.site in own_sites for k in self.arrays)
        if not (job.is_step or self.form.times) and watch.is_unkept(job):
            # Only a second call shows whether it is a loop's.
            shortcut.interval = 1
        route = place(job, target)
        shortcut.runner = route.runner(job) if type(route) is Planned or not self._moved else None
        positions = {node: k for k, node in enumerate(stand_ins)}
        for slot, node in enumerate(filter(is_input, job.nodes)):
            shortcut.inputs.append(None if node in positions else node)
            if node in positions:
                home = node.buffer.platform.memory if node.buffer else None
                shortcut.varying.append((slot, positions[node], home))
        if shortcut.runner:
            own = dict(zip(stand_ins, self._parameters, strict=True))
            taken = [own.get(node, node) for node in job.nodes if is_input(node)]
            shortcut.table = self.form.table(shortcut.runner, taken, self._roots)
        return shortcut

    def _run(
        self, shortcut: Shortcut, arguments: list[Op], variation: Variation | None = None
    ) -> list[Op] | None:
        """The results, unless an argument is not where it was, or an unnamed platform fails."""
        # A signal's handler may have looked at an argument since it was placed.
        is_spare = all([_is_spare(arguments[k]) for k in shortcut.donated])  # noqa: C419
        if (runner := shortcut.runner) is None or not is_spare:
            return None
        if variation is not None and self._moved:
            shifts, each = variation.shifts, self._distances.items()
            runner = Runner(*runner[:3], [np.array(d + shifts[g], INT64) for g, d in each])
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
            shortcut.runner = self.encore = None
            return None
        # A device is at work by now, so the rest costs it no time.
        if not runner.overwrites:
            history.trim()
        table: Any = shortcut.table
        if variation is not None:
            vary = functools.partial(variation.row, table.rows, self._moved)
            table = Table(table.rows, runner, table.inputs, table.outputs, table.order, vary)
        call = Rerun(self.form, arguments, table)
        when, found = variation or call.time, []
        for root in self._roots:
            found.append(node := self._twin(root, (), self._origin(root.origin, when), when))
            node.state.inputs = _Inputs(self, root, call, when)  # type: ignore[assignment]
        store(found, buffers, arguments, 1)
        if len(found) == len(self._results):
            return found
        known = dict(zip([*self._roots, *self._parameters], [*found, *arguments], strict=True))
        return [known.get(node) or self._leaf(node, when) for node in self._results]

    def _leaf(self, node: Op, when: Variation | int) -> Op:
        """A result that takes no work."""
        is_shared = node.buffer is not None or node.origin.run >= 0
        return node if is_shared else self._twin(node, (), self._origin(node.origin, when), when)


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

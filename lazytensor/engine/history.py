"""Keeps evaluated nodes explainable: as they are for a while, and then as steps of the journal."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, cast
from weakref import ref

from ..compiler.plan.graph import is_input, is_scalar
from ..ops.following import followers
from ..ops.graph import pending, reachable
from ..ops.leaves import Constant, External, Parameter
from ..ops.movement import Mapped
from ..ops.node import LARGE_SIZE, MINOR, Op, graph_lock
from ..ops.patchwork import Update
from ..ops.pointwise import Tabled
from ..ops.state import State
from ..runtime import flags, places
from ..runtime.interrupts import suppressed
from ..runtime.places import RECORDED_PASSES
from ..runtime.settings import settings
from .checkpoints import Kept, copied
from .costs import NODE_BYTES
from .journal import CALL, CONSTANT, NODE
from .retention import past
from .routes import Runner

SELF_CONTAINED = Tabled, Mapped, Update
"""The commonest nodes, which can be applied without knowing their inputs."""

_MOST_LINGERING = 3
_VARIED_BYTES = 16
_EARNED = 64
"""Lazy work is so slow beside hot work that each of its nodes pays for this many steps."""

_keeping: ContextVar[bool] = ContextVar("keep_history", default=False)
keeping = _keeping.get


@contextmanager
def keep_history() -> Iterator[None]:
    """Keep everything evaluated in this block explainable, at the price of its memory.

    No write is made in place, and a result holds on to all that it was computed from.
    """
    token = _keeping.set(True)
    places.cool()
    try:
        yield
    finally:
        _keeping.reset(token)


class _History:
    """Its callers hold the graph lock."""

    def __init__(self) -> None:
        self._recent: list[tuple[list[Any], list[Any] | None]] = []
        """Weak references to the results that still have their inputs, for each evaluation, and to
        its leaves, unless it goes on from earlier results as the step of a loop does."""
        self._late: list[Any] = []
        """The same for the results that are filed already, and have no nodes yet."""

    def record(self, results: Sequence[Op], leaves: Sequence[Op], node_count: int) -> None:
        """Remember an evaluation, which read the buffers of `leaves`."""
        if keeping():
            return
        is_alone = True
        for leaf in leaves:
            if leaf.state.rent or leaf.state.forgotten:
                is_alone = False
                break
        inputs: Any = results[0].state.inputs
        if not is_alone and type(inputs) is not tuple and inputs.call.settle(results):
            return
        weight = node_count * NODE_BYTES * MINOR * _MOST_LINGERING
        is_alone = is_alone and weight <= settings.history_limit
        self._recent.append(([*map(ref, results)], [*map(ref, leaves)] if is_alone else None))
        # A loop reads a number and drops it, and may later be asked for its timeline.
        if not results[0].shape and (len(results) > 1 or not is_alone) and settings.history_limit:
            file(results)

    def linger(self, node: Op) -> None:
        """Let a result that is filed already keep its inputs until the next evaluation."""
        self._recent.append(([ref(node)], None))

    def linger_late(self, result: Any) -> None:
        self._late.append(ref(result))

    def trim(self) -> None:
        """Make room for another evaluation."""
        limit = settings.history_limit
        if self._recent or self._late:
            self._retire(limit, limit // (MINOR * _MOST_LINGERING))
        past.trim(limit)

    def retire(self) -> None:
        """File the evaluations so far."""
        self._retire(settings.history_limit, 0)

    def retire_late(self) -> None:
        while self._late:
            if (result := self._late[-1]()) is not None:
                result.inputs = None
            del self._late[-1:]

    def _retire(self, limit: int, room: int) -> None:
        """A few lone ones stay, if each keeps no more than `room` alive."""
        self.retire_late()
        recent, self._recent = self._recent, []
        for age, (weak, leaves) in enumerate(recent, -len(recent)):
            # An interrupt may have come between the record and the store.
            if results := [n for each in weak if (n := each()) and n.state.buffer is not None]:
                if leaves is not None and room and age >= -_MOST_LINGERING:
                    pinned = [n for each in leaves if (n := each()) and not n.state.is_claimed]
                    if sum([node.nbytes for node in pinned]) <= room:
                        self._recent.append((weak, leaves))
                        continue
                if limit:
                    file(results)
                for node in results:
                    node.state.forget()

    def spare(self, donors: Iterable[Op], work: float) -> None:
        """Prepare for some work to overwrite the memory of nodes, by copying any checkpoint."""
        if settings.history_limit:
            if self._recent or self._late:
                self.retire()
            for node in donors:
                step, buffer = step_of(node), node.state.buffer
                kept = past.epoch.kept.get(step)
                if kept is not None and buffer is not None and kept.held is buffer:
                    kept.held = None
                    # A program must not fail for the sake of its history.
                    with suppressed(MemoryError):
                        kept.held = copied(buffer) if past.is_worth_copying(kept, work) else None


history = _History()


def step_of(node: Op) -> int:
    """A step of the present epoch that has a node's values."""
    state = node.state
    if state.step < past.epoch.start:
        if state.inputs and _is_open(state):
            file([node])
        else:
            state.step = _filed(node)
    return state.step


def file(roots: Sequence[Op]) -> None:
    """Give a step of the present epoch to some nodes, and to all that they are computed from."""
    start = past.epoch.start
    if any([_is_open(node.state) for node in roots]):  # noqa: C419
        roots = reachable(roots, lambda node: node.state.inputs if _is_open(node.state) else ())
        past.credit += _EARNED * len(roots)
    for node in roots:
        if node.state.step < start:
            node.state.step = _filed(node)


def steps_of(results: Sequence[Op], nodes: Sequence[Op]) -> tuple[int, Sequence[int]]:
    """A step, and how far after it that of each of an evaluation's nodes is, or -1 for a leaf.

    With no nodes, the evaluation is the latest rerun among the results.
    """
    if not nodes:
        latest = max(results, key=lambda n: n.serial * (type(n.state.inputs) is not tuple))
        call: Rerun = cast(Any, latest.state.inputs).call
        return call.first_step(), call.table.order
    file(results)
    own = {*results}
    return 0, [n.state.step if n in own or not is_input(n) else -1 for n in nodes]


def _is_open(state: State) -> bool:
    """Whether a node's inputs have to be filed before it can be."""
    if type(state.inputs) is not tuple or not state.inputs or state.step >= past.epoch.start:
        return False
    return state.buffer is None or not past.epoch_of(state.step)


def _filed(node: Op) -> int:
    state, origin = node.state, node.origin
    if type(node) is Constant and not state.forgotten:
        return past.epoch.add(CONSTANT, node.value, origin.site, origin.run, 0, 0, 0)
    if state.step and state.buffer is not None and past.epoch_of(state.step):
        return _keep(node)
    if type(inputs := cast(Any, state.inputs)) is not tuple:
        call: Rerun = inputs.call
        return call.first_step() + call.form.places[inputs.node]
    if _is_given(node):
        return _keep(node)
    model, work = _model(node)
    past.epoch.work += work
    operands = [source.state.step for source in state.inputs]
    return past.epoch.join(NODE, model, origin.site, origin.run, operands)


def _is_given(node: Op) -> bool:
    """Whether a node has its values from no computation that is in sight."""
    state = node.state
    outside = state.buffer is not None or isinstance(node, External | Parameter | Constant)
    return outside and not state.inputs


def _keep(node: Op, operands: Sequence[int] = ()) -> int:
    state = node.state
    if (kept := past.reused(state.step)) is not None:
        kept.owner = ref(node)
    else:
        kept = Kept(node, node.origin, state.step if state.forgotten or state.inputs else 0)
        kept.is_unknown, kept.is_opaque = state.forgotten and not operands, bool(operands)
    step, buffer = past.keep(kept, operands), state.buffer
    if type(node) is Constant:
        kept.held = node.value
    elif buffer and not buffer._failure and past.has_room(kept):
        # Another's memory is not kept alive.
        if not buffer._borrowed:
            past.hold(kept, buffer)
        elif node.size < LARGE_SIZE and buffer._resident("host"):
            past.hold(kept, buffer._host().copy())
    return step


def steps_for(sources: Sequence[Op]) -> list[int]:
    """The steps of some nodes, or none if history is off."""
    if not settings.history_limit or followers:
        return []
    with graph_lock:
        history.trim()
        file(sources)
        return [source.state.step for source in sources]


def note_sources(results: Iterable[Op], sources: Sequence[Op], more: Iterable[int] = ()) -> None:
    """Record that some new leaves were computed from nodes and steps, in a way that isn't known."""
    with graph_lock:
        steps = steps_for(sources)
        for node in results:
            if steps and not node.inputs:
                node.state.step = _keep(node, [*steps, *filter(past.epoch_of, more)])
            node.state.forgotten = not node.inputs


def note_again(node: Op, again: Any) -> Op:
    """A new input, recorded as what a function gives whenever it is called, if there is one."""
    if again is not None and settings.history_limit and node.size > 1:
        with graph_lock:
            history.trim()
            step = past.epoch.add(CALL, again, node.origin.site, node.origin.run, 0, 0, 0)
            node.state.step, node.state.forgotten = step, True
            past.epoch.attached += again.nbytes
    return node


_models: dict[Hashable, tuple[Op, int]] = {}


def _model(node: Op) -> tuple[Op, int]:
    """A node without a state that stands for all those like this one, and the work of one."""
    origin = node.origin
    key: Any = node.definition, origin.site, origin.name, origin.warns, type(origin)
    if not isinstance(node, SELF_CONTAINED):
        key = key, *[source.shape for source in node.state.inputs]
    if (found := _models.get(key)) is None:
        if len(_models) * NODE_BYTES * MINOR * MINOR >= settings.history_limit:
            _models.clear()
        model = object.__new__(type(node))
        model.__dict__ = node.__dict__ | {"state": None}
        found = _models[key] = model, node.work
        past.epoch.attached += NODE_BYTES
    return found


class Table(NamedTuple):
    """The steps of a graph, and how to compute all its results at once. It holds no array."""

    rows: list[tuple[Any, ...]]
    """Each step's kind, `how`, site, first run, runs in each time, operands, and its `pick` if it
    is a result. An operand is a row, or if negative, one of the rerun's own."""
    runner: Runner
    inputs: list[tuple[Any, Op]]
    """The runner's: each one's operand or else its value, and a parameter that is like it."""
    outputs: list[Op]
    order: list[int]
    """The row of each node of the runner's job, or -1 for an input."""
    vary: Callable[[int], tuple[Any, int]] | None = None
    """The `how` and the run of a row, in a table that is made for one time alone."""


class Form:
    """A graph that is run again and again on new arguments."""

    def __init__(self, nodes: Sequence[Op], parameters: Sequence[Op]) -> None:
        """The nodes come inputs first, and their origins have the runs of the first time."""
        runs = {(node.origin.site.call, node.origin.run) for node in nodes if node.inputs}
        self.strides = Counter(call for call, _ in runs)
        """How many runs of each call it makes."""
        self._firsts = dict(sorted(runs, key=lambda each: -each[1]))
        self.times = self._counted = 0
        self.work = sum(node.work for node in nodes if node.buffer is None)
        self._nodes, given = nodes, {*parameters}
        leaves = [n for n in nodes if n not in given and (n.buffer or _is_given(n))]
        self.leaves = [n for n in leaves if type(n) is not Constant or n.state.forgotten]
        outside = [*parameters, *self.leaves]
        self.places = {node: k for k, node in enumerate(outside, -len(outside))}
        self.places |= {n: k for k, n in enumerate(n for n in nodes if n not in self.places)}

    def table(self, runner: Runner, inputs: Sequence[Op], outputs: Sequence[Op]) -> Table:
        """The table for a runner that takes some of the nodes, and gives others."""
        picks = {node: operator.itemgetter(k) for k, node in enumerate(outputs)}
        rows = []
        for node in self._nodes:
            if self.places[node] >= 0:
                kind = CONSTANT if type(node) is Constant else NODE
                how = node.value if type(node) is Constant else _model(node)[0]
                where = node.origin.site, node.origin.run, self.stride(node)
                places = [self.places[source] for source in node.inputs]
                rows.append((kind, how, *where, places, picks.get(node)))
        taken: list[tuple[Any, Op]] = [
            (
                k if (k := self.places[n]) < 0 else n.apply(),
                Parameter(n.shape, n.dtype, is_scalar(n)),
            )
            for n in inputs
        ]
        order = [-1] * len(taken) + [self.places[n] for n in pending(outputs) if not is_input(n)]
        return Table(rows, runner, taken, [_model(node)[0] for node in outputs], order)

    def pause(self) -> None:
        """Tell its calls of the runs that it has made, before they are made in another way."""
        times, self._counted = self.times - self._counted, self.times
        for call, stride in self.strides.items():
            call.counter[0] += stride * times

    def resume(self) -> None:
        """Pass over the runs that all its calls have had since."""
        firsts, each = self._firsts, self.strides.items()
        made = min([(call.counter[0] - firsts[call]) // stride for call, stride in each], default=0)
        self.times = self._counted = max(made, self.times)

    def filed(self, table: Table, time: int, steps: list[int]) -> int:
        """Record a rerun on the steps of its arguments. Gives that of the table's first row."""
        if self.leaves:
            steps += map(step_of, self.leaves)
        past.credit += _EARNED
        if table.vary:
            past.epoch.attached += NODE_BYTES + _VARIED_BYTES * len(table.rows)
        return past.epoch.rerun(table, time, steps, self.work)

    def stride(self, node: Op) -> int:
        return self.strides[node.origin.site.call]


class Rerun:
    """One time that a form is run. Without a table, it is built as nodes, which file themselves."""

    __slots__ = ("_first", "arguments", "form", "table", "time")

    def __init__(self, form: Form, arguments: list[Op], table: Any = None) -> None:
        self.form, self.arguments, self.time = form, arguments, form.times
        self.table, self._first = table, 0
        form.times += 1

    @classmethod
    def on_record(cls, form: Form, arguments: list[Op], table: Any, time: int, first: int) -> Rerun:
        """One that has been counted and filed already."""
        call = cls.__new__(cls)
        call.form, call.arguments, call.time = form, arguments, time
        call.table, call._first = table, first
        return call

    def first_step(self) -> int:
        """That of the table's first row, in the present epoch."""
        if self._first < past.epoch.start:
            self._first = self.form.filed(self.table, self.time, [*map(step_of, self.arguments)])
        return self._first

    def settle(self, results: Sequence[Op]) -> bool:
        """File its results at once if it is a step of a long loop, which spares them a wait.

        Flags have yet to be looked into, which takes the results' inputs.
        """
        if self.time < RECORDED_PASSES or flags.raised or flags.blamed or flags.watched:
            return False
        first, places = settings.history_limit and self.first_step(), self.form.places
        for node in results:
            state: Any = node.state
            state.step = first and first + places[state.inputs.node]
            state.inputs, state.forgotten = (), True
        return True

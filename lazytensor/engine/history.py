"""Keeps evaluated nodes explainable: as they are for a while, and then as steps of the journal."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ..ops.following import followers
from ..ops.graph import reachable
from ..ops.leaves import Constant, External, Parameter
from ..ops.movement import Mapped
from ..ops.node import LARGE_SIZE, MINOR, Op, graph_lock
from ..ops.origin import Origin
from ..ops.patchwork import Update
from ..ops.pointwise import Tabled
from ..runtime import places
from ..runtime.buffer import Buffer
from ..runtime.settings import settings
from .checkpoints import Kept
from .costs import NODE_BYTES
from .journal import CALL, CONSTANT, NODE
from .retention import past

SELF_CONTAINED = Tabled, Mapped, Update
"""The commonest nodes, which can be applied without knowing their inputs."""

_MOST_LINGERING = 3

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


class _Evaluation:
    """One whose results still have their inputs. It holds nothing alive: they do."""

    __slots__ = ("leaves", "results")

    def __init__(self, results: Iterable[Op], leaves: list[Op] | None) -> None:
        self.results = [weakref.ref(node) for node in results]
        self.leaves = None if leaves is None else [weakref.ref(node) for node in leaves]
        """`None` if it goes on from earlier results, as the step of a loop does."""

    def may_linger(self, room: int) -> bool:
        if self.leaves is None or not room:
            return False
        pinned = [n for each in self.leaves if (n := each()) and not n.state.is_claimed]
        return sum([node.nbytes for node in pinned]) <= room


class _History:
    """Its callers hold the graph lock."""

    def __init__(self) -> None:
        self._recent: list[_Evaluation] = []

    def record(self, results: Sequence[Op], leaves: Sequence[Op], node_count: int) -> None:
        """Remember an evaluation, which read the buffers of `leaves`."""
        if not keeping():
            is_alone = node_count * NODE_BYTES * MINOR * _MOST_LINGERING <= settings.history_limit
            for leaf in leaves if is_alone else ():
                is_alone = is_alone and not (leaf.state.rent or leaf.state.forgotten)
            self._recent.append(_Evaluation(results, list(leaves) if is_alone else None))
            # A loop reads a number and drops it, and may later be asked for its timeline.
            if (
                not results[0].shape
                and (len(results) > 1 or not is_alone)
                and settings.history_limit
            ):
                file(results)

    def trim(self) -> None:
        """Make room for another evaluation."""
        self.retire(settings.history_limit // (MINOR * _MOST_LINGERING))
        past.trim()

    def retire(self, room: int = 0) -> None:
        """File the evaluations so far, but for a few lone ones that each keep little alive."""
        recent, self._recent = self._recent, []
        for age, evaluation in enumerate(recent, -len(recent)):
            if results := [node for each in evaluation.results if (node := each()) is not None]:
                if age >= -_MOST_LINGERING and evaluation.may_linger(room):
                    self._recent.append(evaluation)
                    continue
                if settings.history_limit:
                    file(results)
                for node in results:
                    node.state.forget()

    def spare(self, donors: Iterable[Op], work: float) -> None:
        """Prepare for some work to overwrite the memory of nodes, by copying any checkpoint."""
        if settings.history_limit:
            self.retire()
            for node in donors:
                kept, buffer = past.kept_at(step_of(node)), node.state.buffer
                if kept is not None and buffer is not None and kept.held is buffer:
                    kept.held, home = None, buffer.platform
                    if past.is_worth_copying(kept, work):
                        data = home.inside(home.copy, buffer._data, buffer.nbytes)
                        kept.held = Buffer(home, data, buffer.shape, buffer.dtype)


history = _History()


def step_of(node: Op) -> int:
    """A step of the present epoch that has a node's values."""
    if node.state.step < past.epoch.start:
        file([node])
    return node.state.step


def file(roots: Sequence[Op]) -> None:
    """Give a step of the present epoch to some nodes, and to all that they are computed from."""
    epoch = past.epoch
    start = epoch.start

    def unfiled(node: Op) -> Sequence[Op]:
        state = node.state
        if state.step >= start or (state.buffer is not None and past.epoch_of(state.step)):
            return ()
        return state.inputs if type(state.inputs) is tuple else state.inputs.call.arguments  # type: ignore[attr-defined]

    for node in reachable(roots, unfiled):
        state = node.state
        if state.step >= start:
            continue
        if type(node) is Constant and not state.forgotten:
            origin = node.origin
            state.step = epoch.add(CONSTANT, node.value, origin.site, origin.run, 0, 0, 0)
        elif _is_given(node) or (state.buffer is not None and past.epoch_of(state.step)):
            state.step = _keep(node)
        elif type(state.inputs) is tuple:
            (model, work), origin = _model(node), node.origin
            operands = [source.state.step for source in state.inputs]
            state.step = epoch.join(NODE, model, origin.site, origin.run, operands)
            epoch.work += work
        else:
            state.step = state.inputs.call.step_of(state.inputs.node)  # type: ignore[attr-defined]


def _is_given(node: Op) -> bool:
    """Whether a node has its values from no computation that is in sight."""
    state = node.state
    outside = state.buffer is not None or isinstance(node, External | Parameter | Constant)
    return outside and not state.inputs


def _keep(node: Op, operands: Sequence[int] = ()) -> int:
    state = node.state
    if (kept := past.kept_at(state.step)) is not None:
        kept.is_constant, kept.owner = True, weakref.ref(node)
    else:
        kept = Kept(node, node.origin, state.step if state.forgotten or state.inputs else 0)
        kept.is_unknown = state.forgotten and not operands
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


def note_sources(results: Iterable[Op], sources: Sequence[Op]) -> None:
    """Record that some new leaves were computed from other nodes, in a way that isn't known."""
    with graph_lock:
        if is_recording := bool(settings.history_limit) and not followers:
            history.trim()
            file(sources)
        for node in results:
            if is_recording and not node.inputs:
                node.state.step = _keep(node, [source.state.step for source in sources])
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


class Form:
    """The steps of a graph that is run again and again on new arguments."""

    def __init__(self, nodes: Sequence[Op], parameters: Sequence[Op]) -> None:
        """The nodes come inputs first, and their origins have the runs of the first time."""
        runs = {(node.origin.site.call, node.origin.run) for node in nodes if node.inputs}
        self.strides = Counter(call for call, _ in runs)
        """How many runs of each call it makes."""
        self.times = 0
        self.work = sum(node.work for node in nodes if node.buffer is None)
        self._nodes, self._parameters = nodes, parameters
        self._rows: list[Any] | None = None

    def _tabulate(self) -> list[Any]:
        given = {*self._parameters}
        self._leaves = [n for n in self._nodes if n not in given and (n.buffer or _is_given(n))]
        self._leaves = [n for n in self._leaves if type(n) is not Constant or n.state.forgotten]
        self.places = {node: k for k, node in enumerate([*self._parameters, *self._leaves])}
        rows: list[Any] = []
        for node in self._nodes:
            if node not in self.places:
                origin, places = node.origin, [self.places[source] for source in node.inputs]
                how = node.value if type(node) is Constant else _model(node)[0]
                kind, stride = CONSTANT if type(node) is Constant else NODE, self.stride(node)
                rows.append((kind, how, origin.site, origin.run, stride, places))
                self.places[node] = len(self._parameters) + len(self._leaves) + len(rows) - 1
        return rows

    def stride(self, node: Op) -> int:
        return self.strides[node.origin.site.call]

    def origins(self, time: int) -> dict[Origin, Origin]:
        """What each origin is at a later time."""
        return {n.origin: n.origin.again(n.origin.run + time * self.stride(n)) for n in self._nodes}

    def file(self, arguments: Sequence[Op], time: int) -> list[int]:
        """Record one time that it was run. The steps are at the `places` of its nodes."""
        if self._rows is None:
            self._rows = self._tabulate()
        steps = [*map(step_of, arguments), *map(step_of, self._leaves)]
        past.epoch.stamp(self._rows, steps, time)
        past.epoch.work += self.work
        return steps


class Rerun:
    """One time that a form is run."""

    def __init__(self, form: Form, arguments: list[Op]) -> None:
        self.form, self.arguments, self.time = form, arguments, form.times
        self._steps: list[int] = []
        form.times += 1

    def step_of(self, node: Op) -> int:
        """The step of one of the form's nodes."""
        if not self._steps or self._steps[-1] < past.epoch.start:
            self._steps = self.form.file(self.arguments, self.time)
        return self._steps[self.form.places[node]]

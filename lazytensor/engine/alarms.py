"""Gives NumPy's floating-point warnings for lazy work, at the line that wrote the op.

A kernel only says that something in it went wrong, and may say so of a value that nobody uses. So
its steps are replayed in NumPy, which says where. A device says nothing, and its values are looked
through when they are read.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Hashable, Iterable, Sequence
from operator import or_
from typing import Any, NamedTuple, cast

import numpy as np

from ..ops import table
from ..ops.graph import inputs_first
from ..ops.node import LARGE_SIZE, Op, graph_lock
from ..ops.pointwise import Cond
from ..runtime import faults, flags
from ..runtime.caches import Cache
from ..runtime.flags import DIVIDE, INVALID, OVERFLOW
from ..runtime.interrupts import suppressed
from ..runtime.types import Array, kind
from .bisection import approached, opened
from .checkpoints import count_nonfinite
from .history import file, step_of, steps_of
from .journal import CONSTANT, KEPT, NODE
from .recall import MOST_REPLAYED, Replay, Step, ancestry, step_at
from .retention import first_birth, past

# The ops that can raise each flag from finite operands, the likeliest first. An overflow or a
# division by zero is what leads to most invalid values.
_RAISERS = {
    DIVIDE: "divide log log2 log10 log1p reciprocal pow atanh floor_divide",
    OVERFLOW: "exp exp2 expm1 pow sinh cosh square multiply cast divide prod matmul add sum",
    INVALID: "sqrt log log2 log10 log1p pow acos asin acosh atanh divide remainder fmod",
}
_MOST_HABITS, _MOST_SURVEYS = 256, 32
_TINY = 1e-30
# NumPy takes a tenth of a second over this many elements.
_SLOW_REPLAY = 1 << 26


def check(results: Sequence[Op], nodes: Sequence[Op] = ()) -> None:
    """Warn of what an evaluation has just met. Launches have places among its job's `nodes`."""
    if flags.raised or flags.blamed or flags.watched:
        launches, watched = [*flags.blamed, (flags.take(), [])], flags.watched.copy()
        flags.clear()
        work = _Work(*steps_of(results, nodes))
        for each in watched:
            # Several are the tiles of one job, and have places of their own.
            each.report = functools.partial(work.noted, is_placed=len(watched) == 1)
            each.deliver()
        if launches := [launch for launch in launches if launch[0]]:
            _investigate(results, work, launches)
    for node in results:
        await_reading(node)


def await_reading(node: Op) -> None:
    """Have a result looked through when it is read, if its platform raises no flags."""
    if (buffer := node.state.buffer) is not None and buffer.platform.name not in flags.FLAGGING:
        buffer._audit = functools.partial(_audit, weakref.ref(node))


class _Survey:
    """What an evaluation's ops say about its flags. Steps count from the first of its `_Work`."""

    def __init__(self, work: _Work) -> None:
        self.places, own = work.places, work.steps()
        guarded, models = _guarded([*own.values()]), [step.how for step in own.values()]
        self.warns = functools.reduce(or_, [model.origin.warns for model in models], 0)
        self.discards = any(_discards(model) and model.size >= LARGE_SIZE for model in models)
        self._suspects = {
            place: (step.number - work.first, step.how.name)
            for place, step in own.items()
            if step.number not in guarded
            and kind(step.how.dtype) in "fc"
            and not _only_scales(step)
        }
        self._known: dict[Hashable, list[tuple[int, int]]] = {}

    def suspects(self, bits: int, places: Sequence[int]) -> list[tuple[int, int]]:
        """The steps that can have raised a launch's flags, with each flag, the likeliest first."""
        if (key := (bits, *places)) not in self._known:
            blamed = [*filter(None, map(self._suspects.get, places or self._suspects))]
            self._known[key] = [
                (step, bit)
                for bit, names in _RAISERS.items()
                for name in (names.split() if bits & bit else ())
                for step, own in blamed
                if own == name
            ]
        return self._known[key]


_surveys: Cache[int, _Survey] = Cache(_MOST_SURVEYS)


class _Work(NamedTuple):
    """An evaluation, as `steps_of` gives it."""

    first: int
    places: Sequence[int]

    def steps(self) -> dict[int, Step]:
        """Those that it has computed, by their nodes' places."""
        steps = {k: step_at(self.first + each) for k, each in enumerate(self.places) if each >= 0}
        return {k: step for k, step in steps.items() if step and step.kind == NODE}

    def survey(self) -> _Survey:
        """The reruns of a graph have the same `places`, which their survey keeps alive."""
        return _surveys.get(id(self.places)) or _surveys.put(id(self.places), _Survey(self))

    def noted(self, launches: list[Any], is_placed: bool = True) -> list[faults.Fault]:
        """The likeliest cause of each launch's flags."""
        if not past.epoch_of(self.first + max(self.places)):
            return []
        survey, found = self.survey(), []
        for bits, places in launches:
            if suspects := survey.suspects(bits, places * is_placed):
                step, *others = [cast(Step, step_at(self.first + k)) for k, _ in suspects]
                model, origin = step.how, step.origin
                name = getattr(model.row and model.row.function, "__name__", model.name)
                message = _reworded(f"{faults.WORDS[suspects[0][1]]} encountered in {name}", step)
                rivals = tuple([(other.site, other.run) for other in others])
                where = origin.site, origin.run, origin.name or name
                found.append(faults.Fault(*where, message, origin.warns, rivals))
                faults.noted.add(found[-1])
        return found


def _investigate(results: Sequence[Op], work: _Work, launches: list[Any]) -> None:
    guesses, survey = work.noted(launches), work.survey()
    if not (raised := functools.reduce(or_, [bits for bits, _ in launches])) & survey.warns:
        return
    is_spoilt = any(count_nonfinite(node.buffer) for node in results)
    if (is_spoilt or not survey.discards) and (habit := _due((raised, is_spoilt), results)):
        file(results)
        evaluated = {*results}
        inside = inputs_first(results, lambda n: n.inputs if n in evaluated or not n.buffer else ())
        leaves = {n.state.step: n.buffer for n in inside if n.buffer and n not in evaluated}
        known = {k: each._host() for k, each in leaves.items() if k and not each._failure}
        targets = [node.state.step for node in results]
        steps, own = opened(targets, known)[0], work.steps().values()
        found, is_sure = _replayed(steps, targets)
        # What was written in place is replayed from a checkpoint, which may be far back.
        if (size := _elements(steps)) >= _SLOW_REPLAY:
            habit.put_off(size // max(_elements(own), 1))
        runs = {(step.site, step.run) for step in own}
        found = [alarm for alarm in found if (alarm.site, alarm.run) in runs]
        _warn(found if found or is_sure or not is_spoilt else guesses[:1])


def _elements(steps: Iterable[Step]) -> int:
    return sum(step.how.size for step in steps if step.kind == NODE)


def _guarded(steps: list[Step]) -> set[int]:
    """Those that go into a `where` on their own line, which is likely there to discard them."""
    found, lines = set[int](), {step.number: step.site.call.lineno for step in steps}
    for step in reversed(steps):
        if step.number in found or _discards(step.how):
            found.update(each for each in step.operands if lines.get(each) == lines[step.number])
    return found


def _only_scales(step: Step) -> bool:
    divisor = step_at(step.operands[-1]) if step.how.row is table.DIVIDE else None
    return divisor is not None and divisor.kind == CONSTANT and bool(abs(divisor.how) > _TINY)


def first_fault(node: Op) -> faults.Fault | None:
    """The first that flags have told of in a node's past, or failing that in its file."""
    flags.collect()
    steps = ancestry([step_of(node)], lambda step: [step.maker] if step.maker else step.operands)
    ends = [step for step in steps if step.kind == KEPT and not step_at(step.maker)]
    is_whole = not any(step.maker or step.how.is_unknown for step in ends)
    since = {s.site.call: s.run for s in reversed(steps) if s.site and s.kind != KEPT}
    return faults.noted.earliest(since or faults.noted.calls_in(node.origin.filename), is_whole)


@flags.contained
def _audit(reference: weakref.ref[Op], values: Array) -> None:
    """Warn of the birth of any NaN or infinity among the values that a device has given."""
    node = reference()
    if node is None or not node.origin.warns or values.dtype.kind not in "fc":
        return
    with np.errstate(all="ignore"):
        # One pass with no temporary, after which only an overflow needs a closer look.
        is_spoilt = not np.isfinite(np.vdot(values, values)) and count_nonfinite(values)
    if is_spoilt and _due(None, [node]):
        with graph_lock:
            found, is_sure = _born(node) if node.size <= MOST_REPLAYED else ([], False)
            if not (found or is_sure):
                found = [*filter(None, [first_fault(node)])]
        _warn(found)


def _born(node: Op) -> tuple[list[faults.Fault], bool]:
    """The errors that replay meets about the birth of a node's NaNs, and whether it got there."""
    step = cast(Step, step_at(step_of(node)))
    target = step.maker or step.number
    if sources := past.tainted_sources(target):
        target = first_birth(sources).maker
    found, is_sure = list[faults.Fault](), False
    while target and not found and past.epoch_of(target):
        steps, known = approached(target)
        found, is_sure = _replayed(steps, [steps[-1].number])
        counts = [(count_nonfinite(s.how), s.number) for s in steps if s.number in known]
        target = max([each for each in counts if each[0]], default=(0, 0))[1]
    return found, is_sure


def _discards(node: Op) -> bool:
    return type(node) is Cond or node.row is table.SCALE


class _Log(list[str]):
    write = list.append


@flags.contained
def _replayed(steps: list[Step], targets: list[int]) -> tuple[list[faults.Fault], bool]:
    """The errors that NumPy meets on the way to some steps, and whether it could do them all."""
    log, is_sure = _Log(), False
    carried: dict[int, set[tuple[int, str]]] = {}
    by_number = {step.number: step for step in steps}
    conditions: dict[int, Any] = {s.operands[0]: None for s in steps if _is_choice(s)}
    with np.errstate(all="log", under="ignore", call=log), suppressed(IndexError, ValueError):
        is_whole = True
        for step, value in Replay(steps):
            is_whole &= value is not None and not isinstance(value, Op)
            if step.number in conditions:
                conditions[step.number] = value
            sources = _spoilers(step, value, conditions) if _is_choice(step) else step.operands
            inherited = set().union(*[carried.get(source, ()) for source in sources])
            messages = [text.removeprefix("Warning: ").strip() for text in log]
            if (inherited or messages) and step.kind == NODE and _is_finite(value):
                # What goes wrong inside a function that gives finite values is its own affair.
                others = {e for e in inherited if not _is_one_call(by_number[e[0]], step)}
                inherited = set() if _discards(step.how) else others
                messages = [] if step.how.row and not step.how.row.is_ufunc else messages
            log.clear()
            carried[step.number] = inherited | {(step.number, text) for text in messages}
        is_sure = is_whole
    flags.clear()
    found = sorted(set().union(*[carried.get(target, ()) for target in targets]))
    met = [(by_number[k].origin, _reworded(text, by_number[k])) for k, text in found]
    return [faults.Fault(o.site, o.run, "", text, o.warns) for o, text in met], is_sure


def _reworded(message: str, step: Step) -> str:
    """NumPy names a product of vectors as a whole, and an operator on scalars as such."""
    (error, _, inner), origin = message.rpartition(" in "), step.origin
    if step.kind != NODE or inner == "cast":
        return message
    if origin.name in ("matmul", "dot"):
        return f"{error} in {origin.name}"
    if origin.site.call.is_operator and not step.how.shape:
        return f"{error} in scalar {'power' if origin.name == 'pow' else inner}"
    return message


def _is_choice(step: Step) -> bool:
    return step.kind == NODE and type(step.how) is Cond


def _spoilers(step: Step, value: Any, conditions: dict[int, Any]) -> Sequence[int]:
    """The operands of a `where`, but for a branch from which it has taken only finite values."""
    condition, *branches = step.operands
    if not all(isinstance(each, np.ndarray) for each in (value, conditions[condition])):
        return step.operands
    spoilt, chosen = ~np.isfinite(value), conditions[condition]
    taken = (spoilt & chosen).any(), (spoilt & ~chosen).any()
    return [condition, *itertools.compress(branches, taken)]


def _is_finite(value: Any) -> bool:
    return value is not None and not isinstance(value, Op) and not count_nonfinite(value)


def _is_one_call(inner: Step, outer: Step) -> bool:
    return inner.site is outer.site and inner.run == outer.run


class _Habit:
    """An error that some lines go on meeting, under the same warning filters."""

    def __init__(self) -> None:
        self.filters, self.entries = flags.scope.filters, list(flags.scope.filters)
        self.times = 0
        self.next = 1
        """The time at which it is next looked into."""

    def put_off(self, times: int) -> None:
        self.next = max(self.next, self.times + times)


_habits: Cache[Hashable, _Habit] = Cache(_MOST_HABITS)


def _due(error: Hashable, results: Sequence[Op]) -> _Habit | None:
    """A loop that meets the same error in every step is looked into ever more rarely."""
    key, filters = (error, *[node.origin.site for node in results]), flags.scope.filters
    habit = _habits.get(key)
    if habit is None or habit.filters is not filters or habit.entries != filters:
        habit = _habits.put(key, _Habit())
    habit.times += 1
    if habit.times < habit.next:
        return None
    habit.put_off(habit.times if habit.times >= 4 else 1)
    return habit


def _warn(found: Iterable[faults.Fault]) -> None:
    wanted = [
        (fault.site.call, fault.message)
        for fault in found
        for bit, word in faults.WORDS.items()
        if bit & fault.warns and fault.message.startswith(word)
    ]
    for call, message in dict.fromkeys(wanted):
        faults.warn(call, message)

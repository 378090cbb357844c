"""Jumps over the steps that only pass a NaN or an infinity along, to those where it began.

Following one element through thousands of steps would take far longer than they did. Checkpoints
tell which epoch it began in, and one replay of that tells which step.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from ..engine.checkpoints import Kept, count_nonfinite
from ..engine.costs import EAGER_SIZE
from ..engine.journal import CALL, CONSTANT, PAIR, VIEW, WRITE, Epoch
from ..engine.recall import Replay, Step, ancestry, needs, on_host, step_at
from ..engine.retention import first_birth, past
from ..ops.movement import Mapped
from ..ops.node import Op
from ..ops.pointwise import Cond, Pointwise
from ..runtime import flags
from ..runtime.faults import noted
from .inspector import Element, Index
from .recollection import Recollection, is_given

# No more steps than this are followed one element at a time.
_MOST_FOLLOWED = 32
# What is still there after this many steps, and more runs of the call that made it, has spread.
_HORIZON, _RUNS = 48, 3
# No more steps than this are likely to lie between a call and a `where` that guards it.
_MOST_DISCARDED = 16
# Arrays whose pasts can't be told apart take a search back by one epoch, but only this often.
_MOST_DOUBTS = 2
# A sweep of fewer steps may not have met every array.
_LEAST_TELLING = 128


def nearer_birth(memory: Recollection, number: int, at: Index) -> Element | None:
    """An element that is not finite, at the first call in a step's past to give one."""
    found = _birth(memory, number, at)
    if found is None or not past.tainted_sources(number):
        return found
    # NaNs that keep their number pass for a mask's, though one call may have been making them anew.
    call, run = found.node.origin.site.call, found.node.origin.run
    fault = noted.earliest({call: 0}, is_whole=False)
    if at and fault and fault.run < run and (older := _birth(memory, number, ())):
        return older if older.node.origin.site.call is call else found
    return found


def _birth(memory: Recollection, number: int, at: Index) -> Element | None:
    start, (number, sweep) = number, _earliest(memory, number, at)
    if number == start and _is_near(number):
        return None
    if (sweep := _swept(memory, number, at, set(), sweep)) is None:
        if (values := memory.value(number)) is None:
            return None
        return Element(memory.leaf(number), _first(~np.isfinite(values), at))
    carriers = sweep.carriers
    if carriers[-1].number == start and len(carriers) <= _MOST_FOLLOWED and not sweep.is_partial:
        return None
    return _element_of(memory, sweep.first(at), carriers, at)


def _earliest(memory: Recollection, number: int, at: Index) -> tuple[int, _Sweep | None]:
    """The step whose epoch has the birth of another's NaNs, with its sweep if that has been made.

    As a rule it is the first checkpoint to have any. If those are seen to do no harm, as with a
    mask of -inf, a sweep says which arrays' matter.
    """
    doubts = _MOST_DOUBTS
    while (sources := past.tainted_sources(number)) and _explain(memory, sources, at):
        birth = first_birth(sources)
        if past.epoch_of(birth.maker) is None:
            break
        lasts, is_absorbed = _fate(memory, birth, number)
        if lasts and is_absorbed and doubts:
            sweep = _sampled(memory, number)
            if not (reached := sweep.reached(sources)):
                return number, sweep if sweep.steps[-1].number == number else None
            if harmless := {*sources}.difference(reached):
                birth = _first_apart({*reached}, harmless)
                doubts -= birth in reached
            elif len(sweep.steps) < _LEAST_TELLING:
                birth = min(reached, key=lambda kept: kept.maker)
            lasts, _ = _fate(memory, birth, number)
        if lasts:
            number = birth.maker
        else:
            past.acquit(birth)
    return number, None


def _sampled(memory: Recollection, number: int) -> _Sweep:
    """A whole sweep to a step, or to an early run of its call, which has its NaNs the same way."""
    steps, known = memory.approached(number)
    last, start = steps[-1], cast(Epoch, past.epoch_of(number)).start + 2 * _LEAST_TELLING
    # Of a rerun that has been opened, every step is in the loop.
    later = steps[_LEAST_TELLING:] if known else [step for step in steps if step.number > start]
    early = (step for step in later if (step.site, step.kind) == (last.site, last.kind))
    if last.site and (step := next(early, None)):
        steps = ancestry([step.number], needs, known)
    return _Sweep(memory, steps, known, by_flags=True, is_whole=True)


def _first_apart(suspects: set[Kept], harmless: set[Kept]) -> Kept:
    """The earliest tainted checkpoint in the past of some, that is not in that of some others."""
    lines = [{kept} for kept in harmless]
    while True:
        earlier = _before(kept for kept in suspects if kept.birth is not kept)
        lines = [*map(_before, lines)]
        # One that has caught the suspects' NaNs, and passes none back, would hide them.
        lines = [x for x in lines if not (x >= earlier and any(x > y for y in lines if y))]
        earlier = earlier.difference(*lines)
        if not earlier:
            return min(suspects, key=lambda kept: kept.maker)
        suspects = earlier


def _before(checkpoints: Iterable[Kept]) -> set[Kept]:
    return {each for kept in checkpoints for each in past.tainted_sources(kept.maker)}


def _is_near(number: int) -> bool:
    """Whether a step comes from only a few, without a look at all of many."""
    looks = iter(range(_MOST_FOLLOWED))

    def follow(step: Step) -> Sequence[int]:
        return () if next(looks, None) is None else needs(step)

    return len(ancestry([number], follow, is_whole=True)) <= _MOST_FOLLOWED


def _swept(
    memory: Recollection, number: int, at: Index, seen: set[int], sweep: _Sweep | None = None
) -> _Sweep | None:
    """The replay that has the birth, within an epoch. A mask's NaNs lead only to its input."""
    # Nearly every birth raises a flag, which spares a look through all the other values.
    sweep = sweep or _Sweep(memory, *memory.approached(number), by_flags=True)
    known = sweep.known
    if not sweep.carriers:
        sweep = _Sweep(memory, sweep.steps, known, by_flags=False)
    if not sweep.carriers:
        return None
    masks = []
    for step in sweep.carriers:
        is_made = step.number in known and not _is_given(cast(Step, step_at(step.number)))
        if is_made and step.number not in seen:
            seen.add(step.number)
            if earlier := _swept(memory, step.number, at, seen):
                if not _is_given(earlier.first(at)):
                    return earlier
                masks.append(earlier)
    return masks[0] if masks and _is_given(sweep.first(at)) else sweep


def _explain(memory: Recollection, sources: list[Kept], at: Index) -> bool:
    """Whether a checkpoint's NaNs may be the ones that are sought, and not a mask's."""
    steady = [k for k in sources if k.is_steady and len(k.shape) == len(at) and k.size > k.count()]
    arrays = (kept.read() if kept.is_known else memory.value(kept.maker) for kept in steady)
    return len(steady) < len(sources) or any(
        _has(~np.isfinite(each), at) for each in arrays if each is not None
    )


def _fate(memory: Recollection, kept: Kept, target: int) -> tuple[bool, bool]:
    """Whether a checkpoint's NaNs live on, and whether they may do a step no harm.

    An epoch may begin just before a `where` drops them. An array may keep some for good, while the
    calls that use them stay finite, that step's among them.
    """
    later = [epoch for epoch in past.epochs.copy().values() if epoch.start > kept.maker]
    every = [(n, each) for epoch in later for n, each in epoch.kept.items()]
    number = next((n for n, each in every if each is kept), 0)
    if (epoch := past.epoch_of(number)) is None:
        return True, False
    # Those that have been there since the loop began may be a mask's, or in ghost cells.
    is_old = not any(each.maker for each in past.starts(kept.maker))
    tainted, is_absorbed, own = {number}, is_old, cast(Step, memory.made(target)).site
    memory = _without([(n, k) for n, k in epoch.kept.items() if k.birth and k is not kept], memory)
    for step in map(step_at, range(number + 1, epoch.start + epoch.count + epoch.tabled)):
        if step and step.kind < PAIR and not tainted.isdisjoint(step.operands):
            most = _HORIZON if is_absorbed else _MOST_DISCARDED
            if len(tainted) > most or (value := memory.value(step.number)) is None:
                return True, is_absorbed
            if not count_nonfinite(value):
                is_absorbed |= not _is_view(step)
            elif is_absorbed and step.site is own and not _is_view(step):
                return True, False
            else:
                tainted.add(step.number)
    return target in tainted or any(each.maker in tainted for _, each in every), is_absorbed


def _without(others: list[tuple[int, Kept]], memory: Recollection) -> Recollection:
    """A past in which some checkpoints are finite, so that their NaNs pass for no other's."""
    memory = Recollection() if others else memory
    for number, kept in others:
        if isinstance(values := kept.read(), np.ndarray | np.generic):
            memory.remember(number, np.nan_to_num(values, nan=1, posinf=1, neginf=1))
    return memory


class _Sweep:
    """One replay of some steps, which notes those that are not all finite."""

    def __init__(
        self,
        memory: Recollection,
        steps: list[Step],
        known: dict[int, Any],
        by_flags: bool,
        is_whole: bool = False,
    ) -> None:
        """Unless it `is_whole`, it stops once a birth has spread."""
        self._memory, self._is_whole = memory, is_whole
        self.steps, self.known = steps, known
        for each in known.items():
            memory.remember(*each)
        self._harmless: set[int] = set()
        """The roots whose NaNs some step has been given and has not passed on."""
        self._counts: dict[int, int] = {}
        self._sizes: dict[int, int] = {}
        self._taken: dict[int, list[int]] = {}
        """For a `where`, the branches whose NaNs it has chosen."""
        self._starts: dict[int, Step] = {}
        """The steps that have more than their operands can have passed on."""
        self._roots: dict[int, Step] = {}
        """For each that has any, the earliest computed one of those that leads to it."""
        self.is_partial = bool(known)
        last = self._run(steps, by_flags)
        self._reached = {last} & self._counts.keys()
        self.carriers: list[Step] = []
        """The steps by way of which the last has any, oldest first."""
        for step in reversed(steps):
            if step.number in self._reached:
                self._reached.update(self._passed_on(step))
                self.carriers.append(step)
        self.carriers.reverse()

    def reached(self, sources: list[Kept]) -> list[Kept]:
        """Those of its epoch's checkpoints whose NaNs the last step may have."""
        own = [past.kept_at(step.number) for step in self.carriers]
        # Reruns that were not looked into have the same results as those before the epoch.
        sites = {step.site for step in self.carriers if step.number in self.known and step.site}
        return [kept for kept in sources if kept in own or kept.origin.site in sites]

    @flags.contained
    def _run(self, steps: list[Step], by_flags: bool) -> int:
        """Replay until the end, or until what a loop has made is seen to last. Say how far."""
        raised: list[str] = []
        recent: deque[tuple[int, Any]] = deque(maxlen=_MOST_FOLLOWED)
        counts, runs = self._counts, dict[object, int]()
        with np.errstate(all="call", under="ignore", call=lambda kind, _: raised.append(kind)):
            for step, value in (replay := Replay(steps)):
                # Replay goes on to write into what a write has given.
                if step.kind != VIEW and step.kind != WRITE:
                    recent.append((step.number, value))
                elif step.kind == WRITE and value is not None and value.size < EAGER_SIZE:
                    recent.append((step.number, value.copy("K")))
                runs[step.site] = step.run
                is_tainted = bool(counts) and not counts.keys().isdisjoint(needs(step))
                if is_tainted and _is_where(step):
                    self._taken[step.number] = _taken(step, replay.operands)
                is_new = raised or not by_flags or step.kind <= CONSTANT or not step.operands
                if (is_tainted or is_new) and self._note(step, value):
                    while recent and (step.number in self._starts or len(counts) < _MOST_DISCARDED):
                        self._memory.remember(*recent.popleft())
                    root = self._roots.get(step.number)
                    has_spread = root and runs[root.site] >= root.run + _RUNS
                    if has_spread and len(counts) > _HORIZON and self._is_sure(root, step):
                        self.is_partial = True
                        return step.number
                raised.clear()
        return steps[-1].number

    def _is_sure(self, root: Any, step: Step) -> bool:
        """Whether a root that a step has its NaNs from will reach the last."""
        is_harmless = root.number in self._harmless and step.site is not self.steps[-1].site
        return not (self._is_whole or is_harmless)

    def _passed_on(self, step: Step) -> list[int]:
        return [each for each in self._taken.get(step.number, needs(step)) if each in self._counts]

    def _note(self, step: Step, value: Any) -> bool:
        if not (count := count_nonfinite(value)):
            if not _is_view(step):
                self._harmless.update(
                    self._roots[s].number for s in needs(step) if s in self._roots
                )
            return False
        tainted = self._passed_on(step)
        size = self._sizes[step.number] = np.size(value)
        self._counts[step.number] = count
        roots = [self._roots[source] for source in tainted if source in self._roots]
        adds = all(self._sizes[source] == size for source in tainted)
        adds = adds and count > sum(map(self._counts.__getitem__, tainted))
        if not tainted or (adds and _is_pointwise(step)):
            self._starts[step.number] = step
            roots += [] if _is_given(step) or step.site is None else [step]
        if roots:
            self._roots[step.number] = min(roots)
        return True

    def first(self, at: Index) -> Step:
        """The birth among the carriers: the earliest that was computed, unless `at` was given."""
        # A call whose NaNs have come to nothing before, as under a `where`, is likely harmless.
        idle = {step.site for step in self._starts.values() if step.number not in self._reached}
        found = [step for step in self.carriers if step.number in self._starts]
        given = self._memory.value(found[0].number) if _is_given(found[0]) else None
        if at and given is not None and _has(~np.isfinite(given), at):
            return found[0]
        return min(found, key=lambda step: (step.site in idle, _is_given(step), step.number))


def _element_of(memory: Recollection, first: Step, carriers: list[Step], at: Index) -> Element:
    """An element of the user's call that has made a step, or has first used a given one."""
    if _is_given(first):
        first = next((step for step in carriers if first.number in step.operands), first)
    call = [s for s in carriers if s.site is first.site and s.run == first.run and s.site]
    last = call[-1] if call and not _is_given(first) else first
    marks = ~np.isfinite(memory.value(last.number))
    fresh = marks
    for source in last.operands if _is_pointwise(last) else ():
        fresh = fresh & np.isfinite(memory.value(source))
    return Element(memory.leaf(last.number), _first(fresh if fresh.any() else marks, at))


def _is_given(step: Step) -> bool:
    return not step.operands and (step.kind == CONSTANT or is_given(step))


def _is_where(step: Step) -> bool:
    is_where = type(step.how) is Cond or getattr(step.how, "function", step.how) is np.where
    return is_where and len(step.operands) == 3


def _taken(where: Step, operands: list[Any]) -> list[int]:
    if any(each is None or isinstance(each, Op) for each in operands):
        return where.operands
    condition, first, second = map(on_host, operands)
    chosen = np.where(condition, first, 0), np.where(condition, 0, second)
    return [k for k, each in zip(where.operands[1:], chosen, strict=True) if count_nonfinite(each)]


def _is_view(step: Step) -> bool:
    return step.kind == VIEW or isinstance(step.how, Mapped)


def _is_pointwise(step: Step) -> bool:
    if step.kind != CALL:
        return isinstance(step.how, Pointwise)
    is_operator = getattr(step.how, "__module__", "") == "_operator"
    return (is_operator or isinstance(step.how, np.ufunc)) and "matmul" not in step.how.__name__


def _has(marks: Any, at: Index) -> bool:
    inside = len(at) == marks.ndim and all(k < n for k, n in zip(at, marks.shape, strict=True))
    return inside and bool(marks[at])


def _first(marks: Any, preferred: Index) -> Index:
    if _has(marks, preferred):
        return preferred
    return tuple(map(int, np.unravel_index(marks.argmax(), marks.shape)))

"""Jumps over the steps that only pass a NaN or an infinity along, to those where it began.

Following one element through thousands of steps would take far longer than they did. Checkpoints
tell which epoch it began in, and one replay of that tells which step.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine.checkpoints import count_nonfinite
from ..engine.journal import CALL, CONSTANT, NODE, VIEW
from ..engine.recall import Step, ancestry, needs, replay
from ..engine.retention import first_birth, past
from ..ops.pointwise import Pointwise
from .inspector import Element, Index
from .recollection import Recollection, is_given

# No more steps than this are followed one element at a time.
_MOST_FOLLOWED = 32


def nearer_birth(memory: Recollection, number: int, at: Index) -> Element | None:
    """An element that is not finite, at the first call in a step's past to give one."""
    past.trace_births()
    start = number
    while (sources := past.tainted_sources(number)) and _explain(memory, sources, number, at):
        birth = first_birth(sources)
        if past.epoch_of(birth.maker) is None:
            break
        number = birth.maker
    found = _first_in_epoch(memory, number, at, is_far=number != start)
    if found is None and number != start and (values := memory.value(number)) is not None:
        return Element(memory.leaf(number), _first(~np.isfinite(values), at))
    return found


def _explain(memory: Recollection, sources: Any, number: int, at: Index) -> bool:
    """Whether a checkpoint's NaNs may be the ones that are sought, and not a mask's."""
    size = memory.leaf(number).size
    steady = [kept for kept in sources if kept.is_steady and kept.size == size > kept.count()]
    arrays = (memory.value(kept.maker) if not kept.is_known else kept.read() for kept in steady)
    return not steady or any(_has(~np.isfinite(each), at) for each in arrays if each is not None)


def _first_in_epoch(memory: Recollection, number: int, at: Index, is_far: bool) -> Element | None:
    steps = ancestry([number], needs)
    if len(steps) <= _MOST_FOLLOWED and not is_far:
        return None
    counts: dict[int, int] = {}
    sizes: dict[int, int] = {}
    starts: dict[int, Step] = {}
    """The steps that have more than their operands can have passed on."""
    with np.errstate(all="ignore"):
        for step, value in replay(steps, ()):
            tainted = [source for source in needs(step) if source in counts]
            if (tainted or not _only_moves(step)) and (count := count_nonfinite(value)):
                counts[step.number], sizes[step.number] = count, np.size(value)
                adds = all(sizes[source] == np.size(value) for source in tainted)
                adds = adds and count > sum(map(counts.__getitem__, tainted))
                if not tainted or (adds and _is_pointwise(step)):
                    starts[step.number] = step
    reached = {number} & counts.keys()
    carriers = []
    for step in reversed(steps):
        if step.number in reached:
            reached.update(source for source in needs(step) if source in counts)
            carriers.append(step)
    if not carriers or (len(carriers) <= _MOST_FOLLOWED and not is_far):
        return None
    # A call whose NaNs have come to nothing before, as under a `where`, is likely to be harmless.
    idle = {step.site for step in starts.values() if step.number not in reached}
    found = [step for step in reversed(carriers) if step.number in starts]
    first = min(found, key=lambda step: (step.site in idle, _is_given(step), step.number))
    if _is_given(found[0]) and (given := memory.value(found[0].number)) is not None:
        first = found[0] if at and _has(~np.isfinite(given), at) else first
    return _element_of(memory, first, carriers[::-1], at)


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


def _only_moves(step: Step) -> bool:
    return step.kind == VIEW or (step.kind == NODE and not step.how.cost and bool(step.operands))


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

"""Grows the trie of passages, and says where a long one is cut."""

from __future__ import annotations

import dis
from collections.abc import Hashable
from typing import Any

from ...compiler.plan.moving import parted_map
from ...engine.policy import BACKLOG_BYTES
from ...ops.node import LARGE_SIZE
from ...runtime import sites
from ...runtime.interrupts import uninterrupted
from ...runtime.types import DType, Shape
from ...tensor import deferral
from ...tensor.deferral import FIRST, GET, NEW, NOTHING, OVER, REFUSED, SET, Passage, Turn, Value
from ...tensor.tensor import Tensor
from ...tensor.trees import leaves, mapped
from ...tensor.views import Mapping
from . import guises, outcomes
from .guises import guise_of
from .picks import masked
from .steps import Call, Intake, Shown, Step

# A passage is cut once it has this many calls, at the narrowest point of a loop, or else at that.
LEAST_CALLS, MOST_CALLS = 192, 1024
# A loop's shapes are taken never to come back once a call has had this many new ones in a row.
_LEAST_NOVELTY = 6
# All is forgotten when there are this many edges and kinds of call.
_MOST_KNOWN = 1 << 16

_edges = 0


def forget() -> Turn:
    """Start afresh, from a new root. A passage that is under way goes on in the old trie."""
    global _edges
    deferral.state.root, _edges = Turn(Step(None)), 0
    deferral.state.is_away = False
    guises.forget()
    outcomes.forget()
    return deferral.state.root


def grown(weight: int) -> None:
    """Count new edges, or the nodes of a scene."""
    global _edges
    _edges += weight
    if _edges + outcomes.count() > _MOST_KNOWN:
        forget()


def _joined(passage: Passage, key: Hashable, turn: Any) -> Any:
    passage.turn.onward[key] = turn
    grown(1)
    return turn


def admitted(passage: Passage, key: tuple[Shape, DType, str | None, bool, bool, bool]) -> Any:
    """The turn for a new kind of input. Mixing pins is an error for the lazy call to raise."""
    before, (shape, dtype, pin, is_constant, may_index, is_away) = passage.turn.step, key
    if pin and before.pin and pin != before.pin:
        return _joined(passage, key, REFUSED)
    value = Value(before.values, guise_of(shape, dtype, (), False), None)
    step = Intake(before, value, pin, is_constant)
    step.at_hand |= {value} if may_index else set()
    step.is_away |= is_away
    return _joined(passage, key, Turn(step, (value,)))


def shown(passage: Passage, tensor: Tensor) -> Value | None:
    """The value for a view or a scalar on one of a passage's inputs, if it is a plain one."""
    cell, stages, _, _, scalar = tensor._fields
    guise = guise_of(cell.node.shape, cell.node.dtype, stages, scalar)
    if guise is None:
        return None
    # A call that is given one view twice has to get one tensor twice.
    last: Step = passage.turn.step
    is_alike = type(last) is Shown and (last.value.storage, last.value.guise) == (cell.value, guise)
    if is_alike and passage.given[-1] is stages:
        return last.made[0]
    maps = [stage.axes for stage in stages if type(stage) is Mapping]
    offsets = [low for axes in maps for low, _ in parted_map(axes)[1]]
    key = cell.value, guise, *[stage.origin.site for stage in stages]
    if (turn := passage.turn.onward.get(key)) is None:
        value = Value(passage.turn.step.values, guise, cell.value)
        turn = _joined(passage, key, Turn(Shown(passage.turn.step, value, len(offsets)), (value,)))
    passage.is_torn = True
    passage.tensors.append(None)
    passage.runs += [stage.origin.run for stage in stages]
    passage.offsets += offsets
    passage.given.append(stages)
    passage.turn, passage.is_torn = turn, False
    return turn.values[0]  # type: ignore[no-any-return]


def extended(passage: Passage, *call: Any) -> Any:
    """The turn for a call that no passage has gone on with from here, or why there is none."""
    with uninterrupted():
        return REFUSED if passage.ended_at is not None else _extended(passage, *call)


def _extended(
    passage: Passage,
    way: int,
    key: tuple[Any, ...],
    args: Any,
    kwargs: Any,
    numbers: list[Any],
    offsets: list[int],
) -> Any:
    values = [each for each in key if type(each) is Value]
    operands = iter(values)
    pattern = mapped((args, kwargs), lambda x: next(operands) if type(x) is Tensor else x)
    if (made := masked(key[0], way, pattern[0], values)) is None or _may_swap(way, key[1].call):
        return _joined(passage, key, REFUSED)
    # What `device` asks for depends on an operand's pin, which a stand-in lacks.
    if passage.turn.step.pin and kwargs.get("device"):
        return _joined(passage, key, REFUSED)
    call, mask = (made[0], *key[1:]), made[1]
    outcome = outcomes.outcome_of(call, way, pattern)
    if outcome is True:
        grown(0)
        return REFUSED
    if not outcome or (mask and way != GET and not (outcome.is_elementwise and not kwargs)):
        return _joined(passage, key, REFUSED)
    before, earlier = passage.turn.step, _calls_at(passage.turn.step, key[1])
    if outcome.has_indices and any(each.storage in before.at_hand for each in values):
        return _joined(passage, key, REFUSED)
    if outcome.needs_a_device and not before.is_away:
        return _joined(passage, key, REFUSED)
    changed = {values[k].storage for k in outcome.written}
    if _is_over(before, earlier) or not changed.isdisjoint(before.masks):
        return _joined(passage, key, OVER)
    number = max(k for k, each in enumerate(args) if each is numbers[0]) if numbers else None
    step = Call(before, call, pattern, outcome, number, len(offsets))
    step.live, step.repeat = _live(passage), earlier[-1].repeat + 1 if earlier else 0
    if earlier:
        step.fed += before.taken
        step.is_ragged |= outcome.novelty >= _LEAST_NOVELTY
    count = len(values)
    for guise, first in outcome.new:
        storage = values[first].storage if first < len(values) else None
        values.append(Value(before.values + len(values) - count, guise, storage))
        values[-1].mask = mask
    if outcome.written or any(first >= count for _, first in outcome.new):
        step.large_calls += any(each.size >= LARGE_SIZE for each in values[way >= GET :])
    step.masks |= {mask.storage} if mask else set()
    written = {storage.input for storage in changed} - {-1}
    step.made = tuple(values[count:])
    turn = Turn(step, step.made, tuple(written))
    if outcome.returned is None:
        turn.answer = NOTHING
    elif outcome.returned == count:
        turn.answer = NEW
    elif outcome.returned == 0 and leaves(args)[0] is args[0] and type(args[0]) is Tensor:
        turn.answer = FIRST
    return _joined(passage, key, turn)


def _may_swap(way: int, call: sites.Call) -> bool:
    """Whether it is a write by compiled code, which is for `swaps` to see."""
    return way == SET and "CALL" in dis.opname[call.code.co_code[call.instruction]]


def _calls_at(step: Step, site: object) -> list[Call]:
    """The calls since the last one at a site, which is the last of them. None if there was none."""
    found = []
    while step.before is not None:
        if type(step) is Call:
            found.append(step)
            if step.site is site:
                return found
        step = step.before
    return []


def _is_over(step: Step, period: list[Call]) -> bool:
    if step.fed > BACKLOG_BYTES or step.calls >= MOST_CALLS:
        return True
    # A loop's first pass is no guide, since what it carries is not yet among its own tensors.
    if not (period and period[-1].repeat) or any(call.live < period[-1].live for call in period):
        return False
    if step.is_ragged:
        # Only a later run of the loop is like this one, and it may not begin at the same point.
        shapes = tuple([value.shape for call in period for value in call.made])
        least = LEAST_CALLS // 2
        return step.calls >= least and hash(shapes) % max(least // len(period), 3) == 0
    return step.calls >= LEAST_CALLS


def _live(passage: Passage) -> int:
    values = [tensor._fields[1] for tensor in deferral.living(passage).values()]
    return len(values) + sum(each.size for each in {v.storage for v in values} if each.input < 0)

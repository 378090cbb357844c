"""Writes hot work into the journal. The build compiles this module if it can.

A tensor knows the step that its values are, or its memory does if it shares that with views. A view
takes no step until it is used, and is then only an offset and strides.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ..engine import journal
from ..engine.costs import EAGER_SIZE
from ..engine.journal import Epoch
from ..engine.retention import past
from ..ops.node import MINOR
from ..runtime.faults import noted
from ..runtime.sites import MARKS, Site, sites
from . import spans
from .fields import Core
from .keeping import Called, assigned, hole, keep, resume, turn, unshare

Word = int
Flag = bool

NOTHING = object()
"""In place of the second operand of a function that has one."""

_CONSTANT, _CALL = journal.CONSTANT, journal.CALL
_VIEW, _WRITE, _OFFSET_BITS = journal.VIEW, journal.WRITE, journal.OFFSET_BITS
_head, _has_faulted = past, noted.is_fresh
_nothing = NOTHING
_ndarray, _FLOATS, _is_finite = np.ndarray, (float, np.float32), math.isfinite
_MOST_GIVEN = EAGER_SIZE
_marks, _SLOT = sites.marks, MARKS - 1
# Recording is paid for in steps. An op on arrays earns a few, and one more for each of some
# elements. A small part of an array that moves costs more: it is a sign of a quick inner loop.
_EARNED, _ELEMENTS_PER_STEP, _MINOR, _MINOR_COST = 8, 256, MINOR, 36
# An op counts as this many element-operations more than it has elements.
_OVERHEAD = 256
_STEP_BYTES, _ARRAY_BYTES, _CALLED_BYTES = journal.STEP_BYTES, 160, 384
_MOST_KEPT = 64
_new = tuple.__new__


class Mark:
    """A site, as hot work finds it."""

    def __init__(self, place: Word, caller: Word, site: Site) -> None:
        self.place = place
        self.caller = caller
        self.site = site
        self.runs = site.call.counter
        self.first = self.second = self.third = 0
        """Where its last few small views lay."""
        self.last: Any = None
        """The last call with holes that was made there, which the next is likely to equal."""


def counted(place: Word) -> Mark:
    """Count a run of a hot place."""
    caller = spans.caller_position()
    slot = (place + 31 * caller) >> 1 & _SLOT
    mark = _marks[slot]
    if mark is None or mark.place != place or mark.caller != caller:
        mark = _marks[slot] = Mark(place, caller, sites.here())
    mark.runs[0] += 1
    return mark  # type: ignore[no-any-return]


def _is_recording(size: Word) -> Flag:
    """Account for an op on this many elements, and say whether it is to be recorded."""
    _head.credit += size // _ELEMENTS_PER_STEP
    if _head.is_paused:
        return (_head.credit > 0 or _has_faulted[0] > 0) and resume(_has_faulted[0] > 0)
    _head.credit += _EARNED * (size > 1)
    _head.epoch.work += size + _OVERHEAD
    return True


def _turn_if_due() -> Word:
    if _head.epoch.count >= _head.epoch.due:
        turn()
        spans.hide(_head.epoch.hows)
        spans.hide(_head.epoch.sites)
    return 0


def _storage(tensor: Core) -> Word:
    """The step of all the memory that a tensor is on."""
    memory = tensor._memory
    step = tensor._step if memory is None else memory.step
    return step if step >= _head.epoch.start else keep(tensor)


def _add(kind: Word, how: Any, mark: Mark, first: Word, second: Word, extra: Word) -> Word:
    return _head.epoch.add(kind, how, mark.site, mark.runs[0] - 1, first, second, extra)


def _placed(part: Any, storage: Any, mark: Mark | None) -> Word:
    """A view's first extent, which is the likeliest to vary, and its offset."""
    placed = spans.first_extent(part) << _OFFSET_BITS | max(spans.offset(part, storage), 0)
    if mark is not None and _MINOR * spans.count(part) <= spans.count(storage):  # noqa: SIM102
        if placed != mark.first and placed != mark.second and placed != mark.third:
            mark.first, mark.second, mark.third = placed, mark.first, mark.second
            _head.credit -= _MINOR_COST
    return placed


def view_step(storage: Any, step: Word, part: Any, mark: Mark | None) -> Word:
    """The step of a view of an array."""
    if spans.is_same(part, storage):
        return step
    extra = _placed(part, storage, mark)
    return _head.epoch.add(_VIEW, spans.layout(part), None, 0, step, 0, extra)


def _held(tensor: Core) -> Any:
    return tensor._array if tensor._term is None else tensor._term


def _step_of(value: Any, mark: Mark) -> Word:
    """The step of an operand."""
    if not isinstance(value, Core):
        how = _snapshot(value) if type(value) is _ndarray else value
        return _add(_CONSTANT, how, mark, 0, 0, 0)
    tensor: Core = value
    step = _storage(tensor)
    memory, part = tensor._memory, _held(tensor)
    if memory is None or part is None:
        return step
    return view_step(memory.array, step, part, mark)


def _snapshot(array: Any) -> Any:
    """One of NumPy's arrays as it is now, unless a copy would cost more than its op."""
    if spans.count(array) >= _MOST_GIVEN:
        return None
    epoch: Epoch = _head.epoch
    last = epoch.given.get(id(array))
    if last is None or not spans.is_equal(last, array):
        last = epoch.given[id(array)] = array.copy("K")
        _weigh(array.nbytes + _ARRAY_BYTES)
    return last


def applied(result: Core, how: Any, first: Any, second: Any, place: Word) -> Core:
    """Record a function of one or two operands, and give its result."""
    mark = counted(place)
    if _is_recording(result._size):
        _turn_if_due()
        left = _step_of(first, mark)
        right = 0 if second is _nothing else _step_of(second, mark)
        result._step = _add(_CALL, how, mark, left, right, 0)
    return result


def checked(result: Core, how: Any, first: Any, second: Any, place: Word) -> Core:
    """The same, where the result may be the first number not to be finite. That ends a pause."""
    is_birth = _head.is_paused and result._size == 1 and _is_spoilt(result)
    if is_birth and not (_is_spoilt(first) or _is_spoilt(second)):
        resume(True)
    return applied(result, how, first, second, place)


def _is_spoilt(value: Any) -> Flag:
    number = value
    if isinstance(value, Core):
        tensor: Core = value
        number = tensor._array
    return isinstance(number, _FLOATS) and not _is_finite(number)


def picked(result: Core, tensor: Core, part: Any, place: Word) -> Core:
    """Record that a scalar is the one element of a view of a tensor's memory."""
    mark = counted(place)
    if not _head.is_paused:
        _turn_if_due()
        whole = _whole(tensor)
        if whole is not None:
            extra = _placed(part, whole, mark)
            result._step = _add(_VIEW, b"", mark, _storage(tensor), 0, extra)
    return result


def element(result: Core, step: Word, offset: Word) -> Core:
    """The same for an element that lies so many bytes into the array of a step."""
    if step and not _head.is_paused:
        _turn_if_due()
        _head.credit -= _MINOR_COST
        result._step = _head.epoch.add(_VIEW, b"", None, 0, step, 0, offset)
    return result


def _whole(tensor: Core) -> Any:
    """All the memory that a tensor is on, or `None` while another thread finds that afresh."""
    memory = tensor._memory
    return tensor._array if memory is None else memory.array


def called(result: Any, how: Any, args: Any, kwargs: Any, place: Word) -> Any:
    """Record any call that gave a tensor or a tuple of them, and give that."""
    mark = counted(place)
    parts = result if type(result) is tuple else (result,)
    first: Core = parts[0]
    if _is_recording(max(first._size, 2)):
        _turn_if_due()
        step = 0
        for k in range(len(parts)):
            part: Core = parts[k]
            # A view, or an argument that has come back, takes no step.
            if part._memory is None and part._fields is None and not _is_among(part, args):
                step = step or _call_step(how, args, kwargs, mark)
                part._step = step
                if part is not result:
                    part._step = _add(_CALL, operator.itemgetter(k), mark, step, 0, 0)
    return result


def _is_among(tensor: Core, args: Any) -> Flag:
    for each in args:  # noqa: SIM110  A generator takes three times as long.
        if each is tensor:
            return True
    return False


def _call_step(how: Any, args: Any, kwargs: Any, mark: Mark) -> Word:
    steps: list[Any] = []
    form = _form(args, steps, mark)
    if kwargs or not _is_alike(form, (hole,) * len(args)):
        named = tuple([(name, _form(each, steps, mark)) for name, each in kwargs.items()])
        if mark.last is None or not _is_alike(mark.last, (how, form, named)):
            mark.last = _new(Called, (how, form, named))
            _weigh(_CALLED_BYTES)
        how = mark.last
    return _head.epoch.join(_CALL, how, mark.site, mark.runs[0] - 1, steps)


def _is_alike(first: Any, second: Any) -> Flag:
    """Whether some nested tuples and lists have the very same items. `==` takes 1 for `True`."""
    if type(second) is not tuple and type(second) is not list:
        return first is second
    if not isinstance(first, type(second)) or len(first) != len(second):
        return False
    for k in range(len(second)):  # noqa: SIM110  A generator takes three times as long.
        if not _is_alike(first[k], second[k]):
            return False
    return True


def _weigh(nbytes: Word) -> Word:
    _head.epoch.attached += nbytes
    _head.epoch.due -= nbytes // _STEP_BYTES
    return 0


def _form(value: Any, steps: list[Any], mark: Mark) -> Any:
    """An argument with holes in place of its arrays, whose steps join a list."""
    if type(value) is tuple or type(value) is list:
        items = []
        for item in value:
            # A loop has filled a long list, and a checkpoint of each item would cost much.
            step = _own_step(item) if len(value) > _MOST_KEPT else 0
            items.append(hole if step else _form(item, steps, mark))
            if step:
                steps.append(step)
        return tuple(items) if type(value) is tuple else items
    if type(value) is _ndarray or isinstance(value, Core):
        steps.append(_step_of(value, mark))
        return hole
    return value


def _own_step(value: Any) -> Word:
    """The step of a tensor that shares no memory, in whichever epoch, or 0."""
    if not isinstance(value, Core):
        return 0
    tensor: Core = value
    return tensor._step if tensor._memory is None else 0


def given(result: Core, again: Any, place: Word) -> Core:
    """Record values that come from outside, and that a function may be able to make again."""
    mark = counted(place)
    if _is_recording(result._size):
        _turn_if_due()
        if again is None:
            result._step = _add(_CONSTANT, result._array.copy(), mark, 0, 0, 0)
            _weigh(result._array.nbytes + _ARRAY_BYTES)
        else:
            result._step = _add(_CALL, again, mark, 0, 0, 0)
            _weigh(again.nbytes)
    return result


# A write is recorded in two parts, since the first may let other threads run.


def touch(target: Core) -> Word:
    """Prepare for a write, of which the journal may need the values before."""
    if not _head.is_paused:
        _turn_if_due()
        step = _storage(target)
        if step <= _head.epoch.last_kept and step in _head.epoch.kept:
            unshare(step)
    return 0


def written(target: Core, part: Any, value: Any, place: Word) -> Word:
    """Record that an operand has been written into a view of a tensor's memory."""
    if isinstance(value, Core) and spans.is_same(_held(value), part):
        return 0
    mark = counted(place)
    return _wrote(target, part, 0 if _head.is_paused else _step_of(value, mark), mark)


def updated(target: Core, how: Any, value: Any, place: Word) -> Word:
    """Record `target += value` or its like, where `how` is `+`."""
    mark = counted(place)
    step = 0
    if not _head.is_paused:
        step = _add(_CALL, how, mark, _step_of(target, mark), _step_of(value, mark), 0)
    return _wrote(target, _held(target), step, mark)


def replaced(target: Core, how: Any, args: Any, kwargs: Any, place: Word) -> Word:
    """Record that a tensor has been overwritten by what a call gives."""
    mark = counted(place)
    step = 0 if _head.is_paused else _call_step(how, args, kwargs, mark)
    return _wrote(target, _held(target), step, mark)


def stored(target: Core, key: Any, part: Any, value: Any, place: Word) -> Word:
    """Record `target[key] = value`, where `part` is the view that the key gives, if any."""
    if part is None:
        return replaced(target, assigned, (target, key, value), {}, place)
    return written(target, part, value, place)


def _wrote(target: Core, part: Any, value: Word, mark: Mark) -> Word:
    step, memory, whole = 0, target._memory, _whole(target)
    if value and part is not None and whole is not None:
        extra = _placed(part, whole, mark)
        step = _add(_WRITE, spans.layout(part), mark, _storage(target), value, extra)
    if memory is None:
        target._step = step
    else:
        memory.note(step)
    if part is not None:
        _is_recording(spans.count(part))
    return 0

"""What `recorder` does once in an epoch, and the functions that stand for hot work in replay."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..engine.checkpoints import Kept
from ..engine.evaluation import is_nested
from ..engine.history import history, step_of
from ..engine.journal import VIEW
from ..engine.recall import step_at
from ..engine.retention import past
from ..ops.node import Op, graph_lock
from ..ops.origin import Origin
from ..runtime.faults import noted
from ..runtime.sites import site_of
from .fields import READ, Core, computed

hole = object()
"""Stands for an array among a call's arguments."""


def turn() -> None:
    """Begin a new epoch, or a pause, if it is time."""
    if not is_nested():
        with graph_lock:
            history.trim()
    past.epoch.due = max(past.length, past.epoch.count * 5 // 4)
    if past.is_in_debt:
        past.pause()


def resume(is_birth: bool) -> bool:
    """End a pause, unless history is off. After a birth, recording is worth any price."""
    past.resume(is_birth)
    return not past.is_paused


def origin_of(step: int, place: int = 0) -> Origin:
    """Where a step was made. Failing that, a hot place, or else where the program is."""
    found = step_at(step)
    while found is not None and found.kind == VIEW and found.site is None:
        found = step_at(found.operands[0])
    return found.origin if found else Origin.at(None, site_of(place), 0)


def keep(tensor: Core) -> int:
    """Give the memory that a tensor is on a step of the present epoch."""
    memory = tensor._memory
    with graph_lock:
        if memory is not None and memory.access == READ:
            memory.step = step_of(memory.cell.node)
            return memory.step
        if memory is None and tensor._fields is not None:
            tensor._step = step_of(tensor._cell.node)
            return tensor._step
        values = computed(tensor) if memory is None else memory.array
        older = tensor._step if memory is None else memory.step
        if (kept := past.reused(older)) is None:
            kept = Kept(values, origin_of(older, tensor._place), older)
            kept.is_unknown, kept.is_shared = True, type(values) is np.ndarray
        step = past.keep(kept)
        if (kept.is_shared or not kept.is_known) and past.has_room(kept):
            kept.is_shared = type(values) is np.ndarray
            past.hold(kept, values)
        noted.is_needed[0] |= kept.held is None and bool(kept.maker)
        if memory is None:
            tensor._step = step
        else:
            memory.note(step)
    return step


def hand_over(step: int, node: Op) -> None:
    """Tell the node that is on some memory what hot work has made of it."""
    node.state.step = step
    if step:
        node.origin = origin_of(step)
        unshare(step)


def unshare(step: int) -> None:
    """Let hot work overwrite the array that a step has kept."""
    if (kept := past.kept_at(step)) is not None:
        past.unshare(kept)


class Called(NamedTuple):
    """A call, with holes for its arrays."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...]

    def __call__(self, *operands: Any) -> Any:
        rest = iter(operands)
        args = _filled(self.args, rest)
        return self.function(*args, **{k: _filled(each, rest) for k, each in self.kwargs})


def _filled(form: Any, operands: Iterator[Any]) -> Any:
    if type(form) is tuple or type(form) is list:
        return type(form)([_filled(item, operands) for item in form])
    return next(operands) if form is hole else form


def assigned(target: Any, key: Any, value: Any) -> Any:
    """An array after a write, which leaves it as it is."""
    result = target.copy()
    result[key] = value
    return result


def overwritten(function: Any, out: int, /, *args: Any, **kwargs: Any) -> Any:
    """What a function leaves in its `out`, which is its argument at that position or by name."""
    if len(args) > out:
        result = args[out].copy()
        function(*args[:out], result, *args[out + 1 :], **kwargs)
    else:
        function(*args, **kwargs | {"out": (result := kwargs["out"].copy())})
    return result

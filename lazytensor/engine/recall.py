"""Reads the journal, and computes past values again in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ..ops.leaves import Constant, Parameter, Stored
from ..ops.movement import Movement
from ..ops.node import Op
from ..ops.origin import Origin, here
from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.sites import sites
from ..runtime.types import Array
from .history import SELF_CONTAINED
from .journal import CALL, CONSTANT, KEPT, NODE, OFFSET_BITS, VIEW, WRITE
from .retention import past

MOST_REPLAYED = 2**24
"""A value of more elements is replayed as a pending node, so that only the parts in use are."""

_new = tuple.__new__


class Step(NamedTuple):
    """One row of the journal."""

    number: int
    kind: int
    how: Any
    site: Any
    run: int
    operands: list[int]
    extra: int

    @property
    def origin(self) -> Origin:
        if self.kind == KEPT or self.kind == NODE:
            origin: Origin = self.how.origin
            return origin if self.kind == KEPT else origin.again(self.run)
        return Origin.at(None, self.site or sites.here(), self.run)

    @property
    def maker(self) -> int:
        """The step that a checkpoint has the values of, or 0."""
        return self.how.maker if self.kind == KEPT else 0


def step_at(number: int) -> Step | None:
    """A step, unless its epoch has been dropped."""
    epoch = past.epoch_of(number)
    return None if epoch is None else _new(Step, epoch.row(number))


def ancestry(numbers: Iterable[int], follow: Callable[[Step], Sequence[int]]) -> list[Step]:
    """Some steps and all that `follow` leads to from them, oldest first."""
    todo = list(dict.fromkeys(numbers))
    seen, found = set(todo), {}
    for number in todo:
        if (epoch := past.epoch_of(number)) is not None:
            step = found[number] = _new(Step, epoch.row(number))
            for source in follow(step):
                if source not in seen:
                    seen.add(source)
                    todo.append(source)
    return [found[number] for number in sorted(found)]


def needs(step: Step) -> Sequence[int]:
    """What a step's value is made from."""
    if step.kind != KEPT:
        return step.operands
    return () if step.how.is_known or not step.maker else (step.maker,)


def replay(
    steps: Sequence[Step], wanted: Collection[int], known: Mapping[int, Any] = MappingProxyType({})
) -> Iterator[tuple[Step, Any]]:
    """Each step of an `ancestry` by `needs`, with its value, which is `None` if that is lost.

    Only the values that are `wanted` are sure to stay as they are. The caller sets `errstate`.
    """
    sources = [() if step.number in known else needs(step) for step in steps]
    last = {source: k for k, each in enumerate(sources) for source in each}
    values: dict[int, Any] = {}
    spare: set[int] = set()
    """The arrays that a write has made, and that the next one may go on with."""
    lazy: set[int] = set()
    for k, step in enumerate(steps):
        number, kind, reads = step.number, step.kind, sources[k]
        operands = [*map(values.get, reads)]
        if number in known:
            value = known[number]
        elif kind == CONSTANT:
            value = step.how
        elif kind == KEPT:
            value = operands[0] if reads else step.how.read()
            value = _stored(value) if reads and reads[0] in lazy else value
        elif type(None) in map(type, operands):
            value = None
        elif kind == NODE:
            value = _applied(step.how, operands)
        else:
            if not lazy.isdisjoint(reads):
                operands = [_stored(values[s]) if s in lazy else values[s] for s in reads]
            value = _done(step, operands, reads[:1] and reads[0] in spare and last[reads[0]] == k)
        if kind == NODE:
            lazy.add(number)
        if kind == WRITE and number not in wanted and number not in known:
            spare.add(number)
        elif kind in (NODE, KEPT) or (kind == VIEW and number in wanted):
            spare.difference_update(reads)
        if number in last:
            values[number] = value
        yield step, value
        for source in reads:
            if last[source] == k:
                values.pop(source, None)


def _stored(value: Any) -> Any:
    """A node's value as an evaluation would have laid it out."""
    return value.read() if isinstance(value, Op) else value if value is None else _row_major(value)


def _row_major(value: Any) -> Array:
    return np.asarray(value, order="C")


def _applied(model: Op, operands: list[Any]) -> Any:
    if model.size > MOST_REPLAYED or any([isinstance(each, Op) for each in operands]):  # noqa: C419
        node = model.rebuild(tuple(map(as_node, operands)))
        return node if node.size > MOST_REPLAYED else node.read()
    arrays = [np.asarray(each) for each in operands]
    if not isinstance(model, SELF_CONTAINED):
        model = model.rebuild(tuple([Parameter(each.shape, each.dtype) for each in arrays]))
    found = model.apply(*arrays)
    return found if isinstance(model, Movement) else _row_major(found)


def as_node(value: Any) -> Op:
    """A leaf for a value that replay has given."""
    if isinstance(value, Op):
        return value
    array = _row_major(value)
    if not array.ndim:
        return Constant(array, here())
    buffer = Buffer(selector.named("host"), array, array.shape, array.dtype)
    buffer._borrowed = True
    return Stored(buffer)


def _done(step: Step, operands: list[Any], is_spare: object) -> Any:
    """The value of a step of hot work."""
    if step.kind == CALL:
        return step.how(*operands)
    operands[0] = np.asarray(operands[0])
    storage = operands[0] if step.kind == VIEW or is_spare else np.array(operands[0])
    view = viewed(storage, step)
    if step.kind == VIEW:
        return view if view.ndim else view[()]
    view[...] = operands[1]
    return storage


def viewed(storage: Array, step: Step) -> Array:
    """The part of a dense array that a step reads or writes."""
    extent, offset = divmod(step.extra, 1 << OFFSET_BITS)
    shape, strides = _layout(step.how)
    shape = (extent + shape[0], *shape[1:]) if shape else ()
    return np.ndarray(shape, storage.dtype, storage.ravel("K"), offset * (0 not in shape), strides)


@functools.lru_cache(256)
def _layout(packed: bytes) -> tuple[Sequence[int], Sequence[int]]:
    numbers = memoryview(packed).cast("q").tolist()
    return numbers[::2], numbers[1::2]

"""Reads the journal, and computes past values again in NumPy."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ..ops.leaves import Constant, Parameter, Stored
from ..ops.movement import Movement
from ..ops.node import Op
from ..ops.origin import Origin, here
from ..ops.pointwise import Tabled
from ..runtime import flags, selector
from ..runtime.buffer import Buffer
from ..runtime.sites import sites
from ..runtime.threads import share
from ..runtime.types import DTYPES, Array
from .checkpoints import copied
from .history import SELF_CONTAINED
from .journal import CALL, CONSTANT, KEPT, NODE, OFFSET_BITS, RERUN, VIEW, WRITE
from .retention import past

MOST_REPLAYED = 2**24
"""A value of more elements is replayed as a pending node, so that only the parts in use are."""
# Threads share an elementwise step in pieces of about this many elements.
_PIECE = 1 << 16

_new, _ndarray = tuple.__new__, np.ndarray
_PLAIN = {np.ndarray, bool, int, float, complex, *(dtype.type for dtype in DTYPES)}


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


def ancestry(
    numbers: Iterable[int],
    follow: Callable[[Step], Sequence[int]],
    known: Mapping[int, Any] = MappingProxyType({}),
    is_whole: bool = False,
) -> list[Step]:
    """Some steps and all that `follow` leads to from them, oldest first.

    One whose value is `known` comes as a constant. With `is_whole`, a rerun is not looked into.
    """
    todo = list(dict.fromkeys(numbers))
    seen, found = set(todo), {}
    for number in todo:
        if (epoch := past.epoch_of(number)) is not None:
            step = _new(Step, epoch.row(number, is_whole))
            if number in known:
                value = known[number]
                value = (
                    _row_major(value) if step.kind == NODE and type(value) is _ndarray else value
                )
                step = Step(number, CONSTANT, value, step.site, step.run, [], 0)
            found[number] = step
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


class Replay:
    """Each step of an `ancestry` by `needs`, with its value, which is `None` if that is lost.

    A rerun is made by its own kernels, so its results may be buffers on a device. Only the values
    that are `wanted` are sure to stay as they are. The caller sets `errstate`.
    """

    def __init__(self, steps: Sequence[Step], wanted: Collection[int] = ()) -> None:
        self._steps, self._wanted = steps, wanted
        self._values: dict[int, Any] = {}
        self.operands: list[Any] = []
        """The values that the latest step was given."""
        self._spare: set[int] = set()
        """The arrays that a write or a rerun has made, and that the next may go on with."""

    @property
    def is_amid_results(self) -> bool:
        """Whether some results of a rerun have yet to come."""
        return _Results in map(type, self._values.values())

    def alive(self) -> dict[int, Any]:
        """The values that later steps need. They stay as they are."""
        self._spare.clear()
        return self._values.copy()

    def __iter__(self) -> Iterator[tuple[Step, Any]]:
        sources = [*map(needs, self._steps)]
        last = {source: k for k, each in enumerate(sources) for source in each}
        values, spare, lazy = self._values, self._spare, set[int]()
        for k, step in enumerate(self._steps):
            number, kind, reads = step.number, step.kind, sources[k]
            self.operands = operands = [*map(values.get, reads)]
            types = {*map(type, operands)}
            is_spare = kind in (WRITE, RERUN)
            if kind == CONSTANT:
                value = step.how
            elif type(None) in types:
                value = None
            elif kind == KEPT:
                value = operands[0] if reads else step.how.read()
                value = _stored(value) if reads and reads[0] in lazy else value
            elif kind == RERUN:
                spent = [s in spare and last[s] == k and reads.count(s) == 1 for s in reads]
                value = self._rerun(step, spent)
            elif kind == NODE:
                value = _applied(
                    step.how, [*map(on_host, operands)] if Buffer in types else operands
                )
                lazy.add(number)
            elif _Results in types:
                value, is_spare = step.how(*operands), reads[0] in spare
            else:
                if not (types <= _PLAIN and lazy.isdisjoint(reads)):
                    operands = [on_host(values[s]) for s in reads]
                    pairs = zip(reads, operands, strict=True)
                    operands = [
                        _stored(x) if s in lazy or isinstance(x, Op) else x for s, x in pairs
                    ]
                value = _done(
                    step, operands, reads[:1] and reads[0] in spare and last[reads[0]] == k
                )
            if is_spare and number not in self._wanted:
                spare.add(number)
            elif kind in (NODE, KEPT) or (kind == VIEW and number in self._wanted):
                spare.difference_update(reads)
            if number in last:
                values[number] = value
            for source in reads:
                if last[source] == k:
                    values.pop(source, None)
            yield step, value

    def _rerun(self, step: Step, spent: list[bool]) -> _Results:
        table, inputs = step.how, list[Op]()
        runner = table.runner
        for slot, (place, like) in enumerate(table.inputs):
            value = self._values[step.operands[place]] if type(place) is int else place
            if like.scalar:
                inputs.append(Constant(np.asarray(on_host(value), like.dtype), like.origin))
                continue
            buffer = value if isinstance(value, Buffer) else _buffer(_stored(value))
            if slot in runner.overwrites:
                buffer = buffer if type(place) is int and spent[place] else copied(buffer)
            elif type(place) is int and buffer._data is value:
                # A device has it uploaded once.
                self._values[step.operands[place]] = buffer
            inputs.append(node := like.rebuild(()))
            node.state.buffer = buffer
        results = runner.run(inputs, table.outputs)
        flags.clear()
        return _Results([b._host() if b.platform.memory == "host" else b for b in results])


class _Results(tuple[Any, ...]):
    """The value of a rerun."""


def on_host(value: Any) -> Any:
    return value._host() if isinstance(value, Buffer) else value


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
    if model.size >= 4 * _PIECE and isinstance(model, Tabled) and model.row.is_ufunc:
        return _on_threads(model, np.broadcast_arrays(*arrays))
    if not isinstance(model, SELF_CONTAINED):
        model = model.rebuild(tuple([Parameter(each.shape, each.dtype) for each in arrays]))
    found = model.apply(*arrays)
    return found if isinstance(model, Movement) else _row_major(found)


def _on_threads(model: Tabled, arrays: Sequence[Array]) -> Array:
    """Each thread has the caller's `errstate`, which is in its context."""
    found, context = np.empty(arrays[0].shape, model.dtype), contextvars.copy_context()

    def apply(first: int, last: int) -> None:
        rows = [each[first:last] for each in arrays]
        context.copy().run(model.row.function, *rows, out=found[first:last])

    share(apply, len(found), found.size // _PIECE)
    return found


def as_node(value: Any) -> Op:
    """A leaf for a value that replay has given."""
    if isinstance(value, Op):
        return value
    array = _row_major(value)
    return Stored(_buffer(array)) if array.ndim else Constant(array, here())


def _buffer(array: Array) -> Buffer:
    buffer = Buffer(selector.named("host"), array, array.shape, array.dtype)
    buffer._borrowed = True
    return buffer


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
    shape, strides, offset = layout_of(step)
    return np.ndarray(shape, storage.dtype, storage.ravel("K"), offset * (0 not in shape), strides)


def layout_of(step: Step) -> tuple[Sequence[int], Sequence[int], int]:
    """The shape, strides and offset of that part."""
    extent, offset = divmod(step.extra, 1 << OFFSET_BITS)
    shape, strides = _layout(step.how)
    return (extent + shape[0], *shape[1:]) if shape else (), strides, offset


@functools.lru_cache(256)
def _layout(packed: bytes) -> tuple[Sequence[int], Sequence[int]]:
    numbers = memoryview(packed).cast("q").tolist()
    return numbers[::2], numbers[1::2]

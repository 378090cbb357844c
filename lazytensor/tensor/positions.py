"""Turns index arrays, masks and counts into int64 nodes whose every element is in range."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..engine.evaluation import enqueue, flush, vetted
from ..engine.probes import probed
from ..ops import table
from ..ops.following import refuse_exit
from ..ops.graph import pending
from ..ops.indexed import Nonzero, Position
from ..ops.leaves import Constant, Linear
from ..ops.library import Routine
from ..ops.movement import AxisMap, AxisView, Mapped, Reshape, crop, reshape
from ..ops.node import LARGE_SIZE, Op, graph_lock
from ..ops.origin import enacted, refuse_deferral
from ..ops.patchwork import Concat, Pad
from ..ops.pointwise import cast
from ..ops.reduction import ArgReduce, Reduce
from ..runtime.settings import settings
from ..runtime.types import BOOL, INT64, Array
from .intake import constant
from .promotion import binary, select

R = TypeVar("R")

# Looking through a longer chain of views costs more than it saves.
_MOST_VIEWS = 4
# A long mask is taken in blocks, each with an element for this many bytes of the memory limit.
_MASK_BLOCKS = 128
# A larger mask would take many minutes to count, and is refused as too large to store.
_MOST_COUNTED = 2**37


def at_hand(node: Op, few: int = 0) -> tuple[Array, bool] | None:
    """A node's values if the host has them already, and whether they are sure to stay the same.

    Fewer than `few` are fetched from a device. The caller holds the graph lock while it uses them.
    """
    refuse_deferral()
    views: list[Op] = []
    while node.buffer is None and isinstance(node, Mapped | Reshape) and len(views) < _MOST_VIEWS:
        views.append(node)
        node = node.inputs[0]
    if type(node) is Constant:
        values, settled = node.value, True
    elif (
        (buffer := node.buffer)
        and (buffer._resident("host") or node.size < few)
        and buffer._failure is None
    ):
        values, settled = buffer._host(), not (buffer._base or buffer)._borrowed
    else:
        return None
    for view in reversed(views):
        if type(view) is Reshape and not values.flags.c_contiguous:
            return None
        values = view.apply(values)
    return values, settled


def out_of_bounds(index: object, axis: int, extent: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")


def checked(index: Op, axis: int, extent: int) -> Op:
    """Positions on an axis, counted from its start. Those on the host are checked at once."""
    if not index.size or _limit(index) <= extent:
        return cast(index, INT64)
    if not extent:
        raise IndexError(f"axis {axis} has size 0, so no index is in bounds")
    # A call that has many on the host is not put off.
    if index.size >= LARGE_SIZE and enacted.get():
        return Position(index, axis, extent)
    with graph_lock:
        if found := at_hand(index, LARGE_SIZE):
            low, high = recalled(index, _extremes)
            if low < -extent or high >= extent:
                raise out_of_bounds(high if high >= extent else low, axis, extent)
    if not (found and found[1]):
        return vetted(Position(index, axis, extent))
    position = cast(index, INT64)
    if low >= 0:
        return position
    return select(binary(table.LESS, position, 0), binary(table.ADD, position, extent), position)


def _limit(index: Op) -> float:
    """What some positions are sure to lie below, since a search or a sort has found them."""
    for _ in range(_MOST_VIEWS):
        if index.buffer is None and isinstance(index, Mapped | Reshape):
            index = index.inputs[0]
    if type(index) is ArgReduce:
        return index.terms[0]
    if type(index) is Routine and index.name in ("argsort", "argpartition"):
        return index.shape[-1]
    return math.inf


def _is_settled(node: Op) -> bool:
    return (buffer := node.buffer) is not None and not (buffer._base or buffer)._borrowed


def recalled(node: Op, question: Callable[..., R], *details: Hashable) -> R:
    """What a function says of a node's values. A loop asks again, so those that stay are noted."""
    if not _is_settled(node):
        return question(node, *details)
    answers = node.state.answers = node.state.answers or {}
    key = question, details
    answer: R = (
        answers[key] if key in answers else answers.setdefault(key, question(node, *details))
    )
    return answer


def _extremes(node: Op) -> tuple[int, int]:
    values, _ = at_hand(node) or (node.read(), True)
    values = values[tuple(slice(None if step else 1) for step in values.strides)]
    return int(np.min(values)), int(np.max(values))


def summary(node: Op, *folds: table.Elementwise) -> tuple[Any, ...]:
    """Some folds of all of a node's elements as Python numbers, from one pass and one transfer."""
    return recalled(node, _folded, *folds)


def _folded(node: Op, *folds: table.Elementwise) -> tuple[Any, ...]:
    refuse_exit(node)
    return tuple(probed(node, _totals, *folds).tolist())


def _totals(node: Op, *folds: table.Elementwise) -> Op:
    totals = [reshape(Reduce(fold, node, range(node.ndim)), (1,)) for fold in folds]
    return Concat(totals, 0) if totals[1:] else totals[0]


def clipped(index: Op, most: int) -> Op:
    """Positions that were found to be in range, in case they round otherwise the next time."""
    if _is_settled(index):
        return index
    return binary(table.MINIMUM, binary(table.MAXIMUM, index, 0), most)


def is_away(node: Op) -> bool:
    """Whether some of what a node is computed from lies only in a device's memory."""
    return any(each.buffer and not each.buffer._resident("host") for each in pending([node]))


def true_offsets(mask: Op, *others: Op) -> Op:
    """The row-major offsets of a mask's true elements. It is evaluated, with any others."""
    # `x[mask] *= 2` asks twice.
    for reference in () if others else mask.state.readers.copy():
        if type(found := reference()) is Nonzero and _is_settled(mask):
            return found
    if _MOST_COUNTED >= mask.size > (length := settings.memory_limit // _MASK_BLOCKS + 1):
        return _true_offsets_in_blocks(mask, length)
    count = Reduce(table.ADD, cast(mask, INT64), range(mask.ndim))
    buffer, *_ = enqueue([mask, *others, count] if is_away(mask) else [mask, *others])
    if buffer._resident("host"):
        return Nonzero(mask, int(np.count_nonzero(buffer.numpy())))
    return Nonzero(mask, (count.buffer or count.enqueue())._run(0, 1).item())


def _true_offsets_in_blocks(mask: Op, length: int) -> Op:
    """A tile needs only its own blocks of the mask, which is computed again if it can't be kept."""
    flush(mask)
    flat, starts = reshape(mask, (mask.size,)), range(0, mask.size, length)
    padded = Pad(flat, [(0, -mask.size % length)], constant(False, BOOL))
    counts = Reduce(table.ADD, cast(reshape(padded, (len(starts), length)), INT64), [1]).read()
    blocks = [
        binary(table.ADD, Nonzero(crop(flat, [range(mask.size)[k : k + length]]), count), k)
        for k, count in zip(starts, counts.tolist(), strict=True)
        if count or not k
    ]
    return Concat(blocks, 0)


def true_coordinates(mask: Op) -> list[Op]:
    """The same elements' coordinates on each axis, of which there is one at least."""
    offsets, found = true_offsets(mask), []
    for extent in mask.shape[:0:-1]:
        found.append(binary(table.REMAINDER, offsets, extent))
        offsets = binary(table.FLOOR_DIVIDE, offsets, extent)
    return [offsets, *reversed(found)]


def ramp(extent: int, trailing: int) -> Op:
    """Every position on an axis that has this many axes after it."""
    return widened(Linear(extent), trailing)


def widened(node: Op, trailing: int) -> Op:
    """The node with axes of length 1 after its own."""
    if not trailing or not node.shape:
        return node
    return AxisView(node, AxisMap.slicing([*map(range, node.shape), *[None] * trailing]))


def offsets(start: int, terms: Sequence[tuple[Op, int]]) -> Op:
    """`start` plus each node of positions times its stride."""
    total: Op | None = constant(start, INT64) if start or not terms else None
    for positions, stride in terms:
        term = positions if stride == 1 else binary(table.MULTIPLY, positions, stride)
        total = term if total is None else binary(table.ADD, total, term)
    assert total is not None
    return total

"""Coordinates of many elements at once.

A coordinate is an `int`, a `Line`, an integer array or one of the compiler's symbols. Index maps
use only `+ - * // %` on them, so one map serves both regions and kernels. Lines and arrays
broadcast against each other, to the shape of the *block* of elements that they pick.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..runtime.types import Array, Shape

Coordinate: TypeAlias = Any
Coordinates: TypeAlias = tuple[Coordinate, ...]
Window: TypeAlias = tuple[range, ...]
"""An increasing range on each axis."""


class Line:
    """A `range` of two or more positions, laid along one dimension of a block.

    `dimension` counts from the block's end, from 1. Arithmetic whose result is no longer evenly
    spaced gives an array.
    """

    __slots__ = ("dimension", "span")
    __array_priority__ = 1

    def __init__(self, span: range, dimension: int) -> None:
        self.span = span
        self.dimension = dimension

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        positions = np.arange(self.span.start, self.span.stop, self.span.step)
        return positions.reshape(-1, *(1,) * (self.dimension - 1))

    def __add__(self, other: Coordinate) -> Coordinate:
        if type(other) is not int:
            return np.asarray(self) + np.asarray(other)
        span = self.span
        return Line(range(span.start + other, span.stop + other, span.step), self.dimension)

    __radd__ = __add__

    def __sub__(self, other: int) -> Coordinate:
        return self + -other

    def __mul__(self, factor: int) -> Coordinate:
        span = self.span
        if factor == 0:
            return 0
        scaled = range(span.start * factor, span.stop * factor, span.step * factor)
        return Line(scaled, self.dimension)

    def __floordiv__(self, divisor: int) -> Coordinate:
        first, last = self.span[0] // divisor, self.span[-1] // divisor
        if first == last:
            return first
        step, uneven = divmod(self.span.step, divisor)
        if uneven:
            return np.asarray(self) // divisor
        return Line(range(first, last + step, step), self.dimension)

    def __mod__(self, divisor: int) -> Coordinate:
        quotient = self.span[0] // divisor
        if self.span.step % divisor == 0:
            return self.span[0] % divisor
        if quotient == self.span[-1] // divisor:
            return self - quotient * divisor
        return np.asarray(self) % divisor


def along(positions: range | Array, dimension: int) -> Coordinate:
    """Some positions, laid along one dimension of a block."""
    if len(positions) == 1:
        return int(positions[0])
    if isinstance(positions, range):
        return Line(positions, dimension)
    return positions.reshape(-1, *(1,) * (dimension - 1))


def grid(axes: Sequence[range | Array], rank: int = 0) -> Coordinates:
    """Every combination of some positions, on new dimensions in front of a block of this rank."""
    return tuple([along(positions, rank + len(axes) - k) for k, positions in enumerate(axes)])


def whole(shape: Shape) -> Window:
    return tuple(map(range, shape))


def shape_of(spans: Sequence[range]) -> Shape:
    return tuple(map(len, spans))


def size_of(spans: Sequence[range]) -> int:
    return math.prod(map(len, spans))


def replaced(axes: Sequence[Any], axis: int, part: Any) -> tuple[Any, ...]:
    """A shape, a window or some coordinates, with another part on one axis."""
    return (*axes[:axis], part, *axes[axis + 1 :])


def within(outer: Sequence[range], inner: Sequence[range]) -> Window:
    """Where one window sits in the block of another that holds it."""
    found = []
    for around, span in zip(outer, inner, strict=True):
        first, step = around.index(span[0]), span.step // around.step if len(span) > 1 else 1
        found.append(range(first, first + step * len(span), step))
    return tuple(found)


def placed(outer: Sequence[range], inner: Sequence[range | Array]) -> tuple[Any, ...]:
    """Positions in the block of a window, as positions in the array: the inverse of `within`."""
    return tuple(
        span[as_slice(each)] if isinstance(each, range) else span.start + span.step * each
        for span, each in zip(outer, inner, strict=True)
    )


def distinct(values: Array) -> Array:
    ordered = np.sort(values, axis=None, kind="stable")
    found: Array = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
    return found


def positions_of(coordinate: Coordinate) -> range | Array:
    """The values that a coordinate takes, in increasing order."""
    if type(coordinate) is int:
        return range(coordinate, coordinate + 1)
    if type(coordinate) is Line:
        return coordinate.span if coordinate.span.step > 0 else coordinate.span[::-1]
    found = distinct(coordinate)
    run = range(int(found[0]), int(found[-1]) + 1)
    return run if len(run) == len(found) else found


def bounds(coordinate: Coordinate) -> tuple[int, int]:
    """The least and the greatest that a coordinate can be."""
    if type(coordinate) is int:
        return coordinate, coordinate
    if type(coordinate) is Line:
        ends = coordinate.span[0], coordinate.span[-1]
        return min(ends), max(ends)
    return int(coordinate.min()), int(coordinate.max())


def block_shape(at: Coordinates) -> Shape:
    """The shape of the block that some coordinates pick."""
    shapes = [
        (len(c.span), *(1,) * (c.dimension - 1)) if type(c) is Line else c.shape
        for c in at
        if type(c) is not int
    ]
    # NumPy's `broadcast_shapes` stops at 32 axes, and a fold's terms come after a node's own.
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple([min(extents) and max(extents) for extents in columns])[::-1]


def spread(block: Array, shape: Shape) -> Array:
    """A block at its full shape: blocks stay unexpanded along dimensions where they don't vary."""
    return block if block.shape == shape else np.broadcast_to(block, shape)


def broadcast(at: Coordinates, shape: Shape) -> Coordinates:
    """Where an operand of this shape is read, when it is broadcast to the result at `at`."""
    trailing = at[len(at) - len(shape) :]
    return tuple([0 if extent == 1 else c for c, extent in zip(trailing, shape, strict=True)])


def ravel(at: Sequence[Coordinate], shape: Shape) -> Coordinate:
    """The row-major offset of these coordinates."""
    offset: Coordinate = 0
    for coordinate, extent in zip(at, shape, strict=True):
        offset = offset * extent + coordinate
    return offset


def unravel(offset: Coordinate, shape: Shape) -> Coordinates:
    """The coordinates of this row-major offset."""
    at = []
    for axis, extent in enumerate(shape):
        inner = math.prod(shape[axis + 1 :])
        coordinate = offset if inner == 1 else offset // inner
        at.append(coordinate % extent if axis else coordinate)
    return tuple(at)


def dimension_of(coordinate: Coordinate) -> int | None:
    """The one block dimension along which a coordinate varies: 0 if none, `None` if several."""
    if type(coordinate) is int:
        return 0
    if type(coordinate) is Line:
        return coordinate.dimension
    varying = [coordinate.ndim - k for k, extent in enumerate(coordinate.shape) if extent != 1]
    return None if len(varying) > 1 else sum(varying)


def separable(at: Coordinates) -> list[int] | None:
    """Each coordinate's block dimension, if no two share one, so that they pick a grid."""
    dimensions = [dimension_of(coordinate) for coordinate in at]
    known = [dimension for dimension in dimensions if dimension is not None]
    used = [dimension for dimension in known if dimension]
    return known if len(known) == len(at) and len(set(used)) == len(used) else None


def as_slice(span: range) -> slice:
    """The slice that picks a range of non-negative positions."""
    if not span:
        return slice(0, 0)
    stop = span[-1] + (1 if span.step > 0 else -1)
    return slice(span.start, stop if stop >= 0 else None, span.step)


def as_key(spans: Sequence[range]) -> tuple[Any, ...]:
    """The index that picks a window, as an array even when there are no axes."""
    return (*map(as_slice, spans), ...)


def window_of(array: Array, spans: Sequence[range]) -> Array:
    """A view of a range of each of an array's axes."""
    view: Array = array[as_key(spans)]
    return view


def pick(array: Array, at: Coordinates) -> Array:
    """The block of `array` at these coordinates: a view, unless one of them is an array."""
    dimensions = separable(at)
    if dimensions is None:
        picked: Array = array[tuple(np.asarray(coordinate) for coordinate in at)]
        return picked
    key: list[Any] = []
    taken = []
    for coordinate, dimension in zip(at, dimensions, strict=True):
        if type(coordinate) is Line:
            key.append(as_slice(coordinate.span))
        elif dimension:
            taken.append((sum(type(part) is slice for part in key), coordinate.reshape(-1)))
            key.append(slice(None))
        else:
            key.append(coordinate if type(coordinate) is int else coordinate.item())
    block = array[(*key, ...)]
    for axis, positions in taken:
        block = _take(block, positions, axis)
    used = [dimension for dimension in dimensions if dimension]
    block = block.transpose(sorted(range(len(used)), key=lambda axis: -used[axis]))
    spread = [slice(None) if d in used else None for d in range(max(used, default=0), 0, -1)]
    return block[(*spread, ...)]


def from_lanes(lanes: Array, at: Coordinates) -> Array:
    """From each lane of a block, which lies along its last dimensions, the element at `at`."""
    return pick(lanes, (*grid(whole(lanes.shape[: lanes.ndim - len(at)])), *at))


def _take(array: Array, positions: Array, axis: int) -> Array:
    """`np.take`, at the speed of a copy when the positions are two runs, as after a roll."""
    before: tuple[Any, ...] = (slice(None),) * axis
    if len(positions) > 16:
        (breaks,) = np.nonzero(positions[1:] != positions[:-1] + 1)
        if len(breaks) <= 2:
            runs = np.split(positions, breaks + 1)
            return np.concatenate([array[(*before, slice(r[0], r[-1] + 1))] for r in runs], axis)
    taken: Array = array[(*before, positions)]
    return taken

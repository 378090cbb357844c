"""Coordinates of many elements at once.

A coordinate is an `int`, a `Line`, an integer array or one of the compiler's symbols. Index maps
use only `+ - * // %` on them, so one map serves both regions and kernels. Lines and arrays
broadcast against each other, to the shape of the *block* of elements that they pick.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..runtime.types import Array, Shape

Coordinate: TypeAlias = Any
Coordinates: TypeAlias = tuple[Coordinate, ...]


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


def leading(extents: Shape, rank: int) -> Coordinates:
    """Whole axes, on new dimensions in front of a block of this rank."""
    return tuple(along(range(n), rank + len(extents) - k) for k, n in enumerate(extents))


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


def window_of(array: Array, spans: Sequence[range]) -> Array:
    """A view of a range of each of an array's axes."""
    key: Any = (*map(as_slice, spans), ...)
    view: Array = array[key]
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

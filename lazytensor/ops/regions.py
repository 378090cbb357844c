"""Sets of elements of one array: a grid of positions, or a list of points."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from ..runtime.types import Array, Shape
from .coordinates import Coordinate, Coordinates, Line, along, pick, ravel, separable, unravel

Positions: TypeAlias = range | Array
"""Distinct positions on one axis, in increasing order."""


class Box:
    """Every combination of some positions on each axis. Its block has the array's own axes."""

    __slots__ = ("at", "axes", "shape", "size")

    def __init__(self, axes: tuple[Positions, ...]) -> None:
        self.axes = axes
        self.shape: Shape = tuple([len(positions) for positions in axes])
        self.size = math.prod(self.shape)
        self.at: Coordinates = tuple([along(p, len(axes) - k) for k, p in enumerate(axes)])

    @staticmethod
    def whole(shape: Shape) -> Box:
        return Box(tuple([range(extent) for extent in shape]))

    def extract(self, block: Array, at: Coordinates) -> Array:
        """The part of this region's block that lies at `at`."""
        if at is self.at:
            return block
        local = tuple([_locate(positions, c) for positions, c in zip(self.axes, at, strict=True)])
        return pick(spread(block, self.shape), local)

    def covers(self, other: Region) -> bool:
        return isinstance(other, Box) and all(map(_contains, self.axes, other.axes))


class Points:
    """Scattered elements, by increasing row-major offset. Its block has one dimension."""

    __slots__ = ("at", "extents", "offsets", "shape", "size")

    def __init__(self, offsets: Array, extents: Shape) -> None:
        self.offsets = offsets
        self.extents = extents
        self.size = len(offsets)
        self.shape: Shape = (self.size,)
        self.at: Coordinates = unravel(offsets, extents)

    def extract(self, block: Array, at: Coordinates) -> Array:
        """The part of this region's block that lies at `at`."""
        if at is self.at:
            return block
        found = np.searchsorted(self.offsets, np.asarray(ravel(at, self.extents)))
        return np.asarray(spread(block, self.shape)[found])

    def covers(self, other: Region) -> bool:
        return other.size <= self.size and _contains(self.offsets, offsets(other, self.extents))


Region: TypeAlias = Box | Points


def spread(block: Array, shape: Shape) -> Array:
    """A block at its full shape: blocks stay unexpanded along dimensions where they don't vary."""
    return block if block.shape == shape else np.broadcast_to(block, shape)


def offsets(region: Region, extents: Shape) -> Array:
    """The row-major offsets of a region's elements, in increasing order."""
    if isinstance(region, Points):
        return region.offsets
    return np.asarray(ravel(region.at, extents)).reshape(-1)


def enclose(at: Coordinates, extents: Shape) -> Region:
    """A region that holds the elements at `at`, with few others."""
    box = Box(tuple([_positions(coordinate) for coordinate in at]))
    if separable(at) is None:
        wanted = np.asarray(ravel(at, extents))
        if box.size > 2 * wanted.size:
            return Points(_distinct(wanted), extents)
    return box


def merge(regions: list[Region], extents: Shape) -> list[Region]:
    """Fewer regions that cover these, joining those whose union wastes little."""
    merged: list[Region] = []
    for region in regions:
        for k, other in enumerate(merged):
            if (joined := _join(other, region, extents)) is not None:
                merged[k] = joined
                break
        else:
            merged.append(region)
    return merged


def tiles(shape: Shape, elements: int) -> Iterator[tuple[range, ...]]:
    """Cut an array into row-major runs of at most this many elements."""
    steps = []
    for extent in reversed(shape):
        steps.append(max(min(extent, elements), 1))
        elements //= max(extent, 1)
    cuts = [range(0, n, step) for n, step in zip(shape, reversed(steps), strict=True)]
    for corner in itertools.product(*cuts):
        yield tuple(range(k, min(k + c.step, c.stop)) for k, c in zip(corner, cuts, strict=True))


def _join(first: Region, second: Region, extents: Shape) -> Region | None:
    if first is second or first.covers(second):
        return first
    if second.covers(first):
        return second
    if isinstance(first, Box) and isinstance(second, Box):
        hull = Box(tuple(map(_union, first.axes, second.axes)))
        if hull.size <= 2 * (first.size + second.size):
            return hull
    # Points cost more than slices do, so large boxes stay apart.
    if any(isinstance(region, Box) and region.size > 64 for region in (first, second)):
        return None
    return Points(np.union1d(offsets(first, extents), offsets(second, extents)), extents)


def _distinct(values: Array) -> Array:
    ordered = np.sort(values, axis=None, kind="stable")
    distinct: Array = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
    return distinct


def _positions(coordinate: Coordinate) -> Positions:
    if type(coordinate) is int:
        return range(coordinate, coordinate + 1)
    if type(coordinate) is Line:
        return coordinate.span if coordinate.span.step > 0 else coordinate.span[::-1]
    distinct = _distinct(coordinate)
    run = range(int(distinct[0]), int(distinct[-1]) + 1)
    return run if len(run) == len(distinct) else distinct


def _as_array(positions: Positions) -> Array:
    if isinstance(positions, range):
        return np.arange(positions.start, positions.stop, positions.step)
    return positions


def _contains(outer: Positions, inner: Positions) -> bool:
    if len(inner) > len(outer) or inner[0] < outer[0] or inner[-1] > outer[-1]:
        return False
    if isinstance(outer, range):
        if isinstance(inner, range):
            return inner[0] in outer and (len(inner) == 1 or inner.step % outer.step == 0)
        return not ((inner - outer.start) % outer.step).any()
    wanted = _as_array(inner)
    return bool((outer[np.searchsorted(outer, wanted)] == wanted).all())


def _union(first: Positions, second: Positions) -> Positions:
    if isinstance(first, range) and isinstance(second, range):
        steps = [span.step for span in (first, second) if len(span) > 1]
        step = math.gcd(first.start - second.start, *steps) or 1
        hull = range(min(first[0], second[0]), max(first[-1], second[-1]) + 1, step)
        if len(hull) <= len(first) + len(second):
            return hull
    return _positions(np.concatenate([_as_array(first), _as_array(second)]))


def _locate(positions: Positions, coordinate: Coordinate) -> Coordinate:
    """Where a coordinate's values sit among a box's positions."""
    if isinstance(positions, range):
        shifted = coordinate - positions.start if positions.start else coordinate
        return shifted if positions.step == 1 else shifted // positions.step
    found = np.searchsorted(positions, np.asarray(coordinate))
    return found if found.ndim else int(found)

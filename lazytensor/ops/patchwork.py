"""Nodes that place each input in a window of the result."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..regions.sets import Box, Points, Positions, Region
from ..runtime.types import Array
from .coordinates import Coordinates, along, as_slice, broadcast
from .node import Op, Recipe, Request

Window: TypeAlias = tuple[range, ...]
"""An increasing range on each axis."""


class Patchwork(Op):
    """Inputs laid into windows, later ones on top. Each is broadcast to its window's shape."""

    cost = 1

    def window(self, position: int) -> Window:
        """Where one input goes. Together the windows cover the result."""
        raise NotImplementedError

    def candidates(self, region: Region) -> Sequence[int]:
        """The inputs whose windows may meet a region."""
        return range(len(self.inputs))

    def source_coordinates(self, position: int, at: Coordinates) -> Coordinates:
        """Where in one input the element at `at` comes from, if that lies in its window."""
        spans = zip(at, self.window(position), strict=True)
        inside = tuple((c - s.start) // s.step if s.step > 1 else c - s.start for c, s in spans)
        return broadcast(inside, self.inputs[position].shape)

    def source_of(self, at: tuple[int, ...]) -> Request:
        """The input element that one element of the result is."""
        near = self.candidates(Box(tuple(range(k, k + 1) for k in at)))
        position = max(p for p in near if all(map(range.__contains__, self.window(p), at)))
        return Request(self.inputs[position], self.source_coordinates(position, at))

    def apply(self, *arrays: Array) -> Array:
        result = np.empty(self.shape, self.dtype)
        for position, array in enumerate(arrays):
            result[tuple(map(as_slice, self.window(position)))] = array
        return result

    def recipe(self, region: Region) -> Recipe:
        requests: list[Request] = []
        keys: list[Any] = []
        for position in reversed(self.candidates(region)):
            overlap = box_overlap if isinstance(region, Box) else _points_overlap
            at, key, count = overlap(region, self.window(position))  # type: ignore[arg-type]
            if count:
                requests.append(
                    Request(self.inputs[position], self.source_coordinates(position, at))
                )
                keys.append(key)
            if count == region.size:
                break

        def combine(*blocks: Array) -> Array:
            result = np.empty(region.shape, self.dtype)
            for key, block in zip(reversed(keys), reversed(blocks), strict=True):
                result[key] = block
            return result

        return Recipe(requests, combine if len(requests) > 1 else np.asarray)


class Concat(Patchwork):
    """Arrays of one dtype, end to end along one axis."""

    parameters: int

    def __init__(self, sources: Sequence[Op], axis: int) -> None:
        self._edges = [0, *itertools.accumulate(source.shape[axis] for source in sources)]
        shape = list(sources[0].shape)
        shape[axis] = self._edges[-1]
        super().__init__(tuple(shape), sources[0].dtype, tuple(sources))
        self.parameters = axis

    def window(self, position: int) -> Window:
        spans = [range(extent) for extent in self.shape]
        spans[self.parameters] = range(self._edges[position], self._edges[position + 1])
        return tuple(spans)

    def candidates(self, region: Region) -> Sequence[int]:
        axis = self.parameters
        hit = region.axes[axis] if isinstance(region, Box) else np.sort(region.at[axis])
        first, last = (bisect.bisect_right(self._edges, hit[k]) - 1 for k in (0, -1))
        return range(first, last + 1)

    def demands(self, count: float) -> Iterable[float]:
        return (count * source.size / max(self.size, 1) for source in self.inputs)

    def apply(self, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.parameters)


class Overlay(Patchwork):
    """A background with one window of it replaced."""

    parameters: Window

    def window(self, position: int) -> Window:
        return self.parameters if position else tuple(range(extent) for extent in self.shape)

    @property
    def window_size(self) -> int:
        return math.prod(map(len, self.parameters))


class Pad(Overlay):
    """The source inside a border of one value."""

    def __init__(self, source: Op, widths: Sequence[tuple[int, int]], fill: Op) -> None:
        sides = list(zip(widths, source.shape, strict=True))
        shape = tuple(before + extent + after for (before, after), extent in sides)
        super().__init__(shape, source.dtype, (fill, source))
        self.parameters = tuple(range(before, before + extent) for (before, _), extent in sides)


class Update(Overlay):
    """An array after a write into one window of it."""

    name = "write"

    def __init__(self, base: Op, window: Window, value: Op) -> None:
        super().__init__(base.shape, base.dtype, (base, value))
        self.parameters = window

    @property
    def work(self) -> int:
        return self.window_size

    def store(self, base: Array, value: Array) -> None:
        """Make the write, in place."""
        base[tuple(map(as_slice, self.parameters))] = value


def _within(positions: Positions, span: range) -> tuple[Positions, slice | Array]:
    """Those of some positions that lie in a span, with where they sit among the positions."""
    if isinstance(positions, range):
        first, stop = (
            max(-((positions.start - k) // positions.step), 0) for k in (span.start, span.stop)
        )
        positions = positions[first:stop]
        if span.step == 1:
            return positions, slice(first, first + len(positions))
        period = span.step // math.gcd(span.step, positions.step)
        skip = next((k for k, p in enumerate(positions[:period]) if p in span), len(positions))
        return positions[skip::period], slice(first + skip, first + len(positions), period)
    (found,) = np.nonzero(_inside(positions, span))
    return positions[found], found


def _inside(positions: Array, span: range) -> Array:
    inside: Array = (positions >= span.start) & (positions < span.stop)
    return inside if span.step == 1 else inside & ((positions - span.start) % span.step == 0)


def box_overlap(box: Box, window: Window) -> tuple[Coordinates, Any, int]:
    parts = list(map(_within, box.axes, window))
    count = math.prod(len(positions) for positions, _ in parts)
    if not count:
        return (), None, 0
    at = tuple(along(positions, len(parts) - k) for k, (positions, _) in enumerate(parts))
    key: tuple[Any, ...] = tuple(where for _, where in parts)
    if not all(isinstance(where, slice) for where in key):
        key = np.ix_(*(np.arange(n)[where] for n, where in zip(box.shape, key, strict=True)))
    return at, key, count


def _points_overlap(points: Points, window: Window) -> tuple[Coordinates, Any, int]:
    (found,) = np.nonzero(np.logical_and.reduce(list(map(_inside, points.at, window))))
    return tuple(coordinate[found] for coordinate in points.at), found, len(found)

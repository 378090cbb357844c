"""Nodes that place each input in a window of the result."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.types import Array
from .coordinates import (
    Coordinate,
    Coordinates,
    Window,
    bounds,
    broadcast,
    replaced,
    size_of,
    whole,
    window_of,
)
from .node import Op, Read


class Patch(NamedTuple):
    """An input, broadcast to fill a window."""

    node: Op
    window: Window

    def read(self, at: Coordinates) -> Read:
        """Where the element at `at`, which lies in the window, comes from."""
        spans = zip(at, self.window, strict=True)
        inside = tuple((c - s.start) // s.step if s.step > 1 else c - s.start for c, s in spans)
        return Read(self.node, broadcast(inside, self.node.shape))


class Patchwork(Op):
    """Inputs laid into windows, which together cover the result."""

    cost = 1
    exact = True

    def layers(self, at: Coordinates) -> Iterable[Patch]:
        """The patches, topmost first. Those that can't hold `at` may be left out."""
        raise NotImplementedError

    def patches(self, at: Coordinates) -> Iterator[Patch]:
        """The layers that may show at `at`."""
        ends = list(map(bounds, at))
        for patch in self.layers(at):
            covers = True
            for coordinate, (low, high), span in zip(at, ends, patch.window, strict=True):
                off = bounds((coordinate - span.start) % span.step) if span.step > 1 else (0, 0)
                if not span or high < span[0] or span[-1] < low or off[0]:
                    break
                covers &= span[0] <= low and high <= span[-1] and not off[1]
            else:
                yield patch
                if covers:
                    return

    def reads(self, at: Coordinates) -> Sequence[Read]:
        """The nearest element of each patch, for one element or a symbolic one."""
        return [patch.read(tuple(map(_nearest, at, patch.window))) for patch in self.patches(at)]


def _nearest(coordinate: Coordinate, span: range) -> Coordinate:
    return coordinate if type(coordinate) is int else coordinate.clamped(span[0], span[-1])


class Concat(Patchwork):
    """Arrays of one dtype, end to end along one axis."""

    axis: int

    def __init__(self, sources: Sequence[Op], axis: int) -> None:
        self._edges = [0, *itertools.accumulate(source.shape[axis] for source in sources)]
        shape = replaced(sources[0].shape, axis, self._edges[-1])
        super().__init__(shape, sources[0].dtype, tuple(sources))
        self.axis = axis

    def layers(self, at: Coordinates) -> Iterable[Patch]:
        axis, edges, spans = self.axis, self._edges, whole(self.shape)
        first, last = (bisect.bisect_right(edges, end) - 1 for end in bounds(at[axis]))
        for k in range(min(last, len(edges) - 2), max(first, 0) - 1, -1):
            yield Patch(self.inputs[k], replaced(spans, axis, range(edges[k], edges[k + 1])))

    def demands(self, count: float) -> Iterable[float]:
        return (count * source.size / max(self.size, 1) for source in self.inputs)

    def apply(self, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis)


class Overlay(Patchwork):
    """A background with one window of it replaced."""

    window: Window

    def layers(self, at: Coordinates) -> Iterable[Patch]:
        return Patch(self.inputs[1], self.window), Patch(self.inputs[0], whole(self.shape))

    def store(self, base: Array, value: Array) -> None:
        """Fill the window, in place."""
        window_of(base, self.window)[...] = value

    def apply(self, *arrays: Array) -> Array:
        result = np.empty(self.shape, self.dtype)
        result[...] = arrays[0]
        self.store(result, arrays[1])
        return result


class Pad(Overlay):
    """The source inside a border of one value."""

    def __init__(self, source: Op, widths: Sequence[tuple[int, int]], fill: Op) -> None:
        sides = list(zip(widths, source.shape, strict=True))
        shape = tuple(before + extent + after for (before, after), extent in sides)
        super().__init__(shape, source.dtype, (fill, source))
        self.window = tuple(range(before, before + extent) for (before, _), extent in sides)


class Update(Overlay):
    """An array after a write into one window of it."""

    name = "write"

    def __init__(self, base: Op, window: Window, value: Op) -> None:
        super().__init__(base.shape, base.dtype, (base, value))
        self.window = window

    @property
    def work(self) -> int:
        return size_of(self.window)

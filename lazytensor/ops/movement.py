"""Nodes whose every element is one element of their source, found by an index map."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.types import Array, Shape
from .coordinates import Coordinates, Window, as_slice, ravel, replaced, size_of, spread, unravel
from .node import Op, Read
from .origin import Origin


class AxisMap(NamedTuple):
    """An index map in which source coordinate `k` is `start + step * at[axis]`.

    `sources[k]` is `(start, step, axis)`; a fixed position has step 0. Slices, flips, transposes,
    new axes, broadcasts and diagonals are all of this form, and so is any chain of them.
    """

    shape: Shape
    sources: tuple[tuple[int, int, int], ...]

    @staticmethod
    def slicing(key: Sequence[int | range | None]) -> AxisMap:
        """From a position or a range for each source axis, with `None` for a new axis."""
        shape: list[int] = []
        sources = []
        for part in key:
            if part is None:
                shape.append(1)
            elif isinstance(part, range):
                fixed = (part.start if part else 0, 0, 0)
                sources.append((part.start, part.step, len(shape)) if len(part) > 1 else fixed)
                shape.append(len(part))
            else:
                sources.append((part, 0, 0))
        return AxisMap(tuple(shape), tuple(sources))

    @staticmethod
    def permuting(shape: Shape, order: Sequence[int]) -> AxisMap:
        """Result axis `k` is source axis `order[k]`."""
        sources = tuple((0, 1, order.index(axis)) for axis in range(len(shape)))
        return AxisMap(tuple(shape[axis] for axis in order), sources)

    @staticmethod
    def broadcasting(shape: Shape, target: Shape) -> AxisMap:
        """A shape that is known to broadcast to `target`."""
        axes = enumerate(shape, len(target) - len(shape))
        return AxisMap(target, tuple((0, 0, 0) if n == 1 else (0, 1, axis) for axis, n in axes))

    def __call__(self, at: Coordinates) -> Coordinates:
        return tuple(
            [at[axis] * step + start if step else start for start, step, axis in self.sources]
        )

    def then(self, outer: AxisMap) -> AxisMap:
        """One map for applying this one, then `outer` to its result."""
        sources = []
        for start, step, axis in self.sources:
            first, stride, along_axis = outer.sources[axis] if step else (0, 0, 0)
            sources.append((start + step * first, step * stride, along_axis))
        return AxisMap(outer.shape, tuple(sources))

    def view(self, array: Array) -> Array:
        """The map, applied to a NumPy array without a copy."""
        shape = self.shape
        if 0 in shape:
            return np.empty(shape, array.dtype)
        key: list[Any] = []
        last = -1
        for start, step, axis in self.sources:
            if not step:
                key.append(start)
            elif axis > last:
                key += [None] * (axis - last - 1)
                key.append(as_slice(range(start, start + step * shape[axis], step)))
                last = axis
            else:
                return self._strided(array)
        return spread(array[(*key, *[None] * (len(shape) - last - 1), ...)], shape)

    def _strided(self, array: Array) -> Array:
        corner = array[tuple(slice(start, None) for start, _, _ in self.sources)]
        bits = corner.view(f"u{array.itemsize}") if array.dtype.kind == "V" else corner
        strides = self.strides(array.strides)
        return np.lib.stride_tricks.as_strided(bits, self.shape, strides).view(array.dtype)

    def strides(self, source_strides: Sequence[int]) -> list[int]:
        """The result's strides, given the source's."""
        strides = [0] * len(self.shape)
        for (_, step, axis), stride in zip(self.sources, source_strides, strict=True):
            if step:
                strides[axis] += step * stride
        return strides


class Movement(Op):
    """The source's elements, rearranged."""

    exact = True

    def source_coordinates(self, at: Coordinates) -> Coordinates:
        """Where in the source the element at `at` comes from."""
        raise NotImplementedError

    def reads(self, at: Coordinates) -> Sequence[Read]:
        return [Read(self.inputs[0], self.source_coordinates(at))]


class Mapped(Movement):
    """A movement by an `AxisMap`. Its subclasses differ in what the user asked for last."""

    axes: AxisMap

    def __init__(self, source: Op, axes: AxisMap, origin: Origin | None = None) -> None:
        self.axes = axes
        Op.__init__(self, axes.shape, source.dtype, (source,), origin)

    def source_coordinates(self, at: Coordinates) -> Coordinates:
        return self.axes(at)

    def apply(self, *arrays: Array) -> Array:
        return self.axes.view(arrays[0])


class Slice(Movement):
    """Part of the source: a position, a range or a list of indices on each axis."""


class View(Movement):
    """The source under another shape: broadcast, transposed or reshaped."""


class RangeSlice(Mapped, Slice):
    """A position or a range on each axis."""

    name = "slice"


class AxisView(Mapped, View):
    """The source broadcast or transposed, or with axes of length 1 added or dropped."""

    name = "view"
    arrangement = ()
    """The order of the source's axes, if it only lays that out in memory as NumPy would."""


class Flip(Mapped):
    """The source with some axes reversed."""


class MatDiag(Mapped):
    """A diagonal of each of the source's matrices."""

    name = "diagonal"


class Roll(Movement):
    """The source shifted along one axis, with what falls off the end coming back at the start."""

    shift: int
    axis: int

    def __init__(self, source: Op, shift: int, axis: int) -> None:
        super().__init__(source.shape, source.dtype, (source,))
        self.shift, self.axis = shift % max(source.shape[axis], 1), axis

    def source_coordinates(self, at: Coordinates) -> Coordinates:
        axis, extent = self.axis, self.shape[self.axis]
        return replaced(at, axis, (at[axis] + (extent - self.shift)) % extent)

    def apply(self, *arrays: Array) -> Array:
        return np.roll(arrays[0], self.shift, self.axis)


class Windows(Movement):
    """Every run of `width` elements along one axis of the source, on a new last axis."""

    axis: int

    def __init__(self, source: Op, width: int, axis: int) -> None:
        shape = replaced(source.shape, axis, source.shape[axis] - width + 1)
        super().__init__((*shape, width), source.dtype, (source,))
        self.axis = axis

    def source_coordinates(self, at: Coordinates) -> Coordinates:
        return replaced(at[:-1], self.axis, at[self.axis] + at[-1])


class Reshape(View):
    """The source's elements in row-major order, under another shape."""

    def __init__(self, source: Op, shape: Shape) -> None:
        super().__init__(shape, source.dtype, (source,))
        assert self.size == source.size

    def source_coordinates(self, at: Coordinates) -> Coordinates:
        source = self.inputs[0].shape
        found: Coordinates = ()
        for old, new in matching_axes(source, self.shape):
            found += unravel(ravel(at[new], self.shape[new]), source[old])
        return found

    def apply(self, *arrays: Array) -> Array:
        return arrays[0].reshape(self.shape)

    def runs(self, window: Window) -> list[Run]:
        """For each group of axes that it mixes, the row-major run that holds a window."""
        source, found = self.inputs[0].shape, []
        for old, new in matching_axes(source, self.shape):
            before, after = source[old], self.shape[new]
            outer = inner = window[new]
            skipped = 0
            if before != after:
                inner = covering_run(*end_offsets(inner, after), after)
                outer = covering_run(*end_offsets(inner, after), before)
                skipped = end_offsets(inner, after)[0] - end_offsets(outer, before)[0]
            found.append(Run(new, outer, range(skipped, skipped + size_of(inner)), inner))
        return found


class Run(NamedTuple):
    """On some `axes` of a reshape: `part` of the flattened `source` window is the `made` one."""

    axes: slice
    source: Window
    part: range
    made: Window


def end_offsets(window: Window, shape: Shape) -> tuple[int, int]:
    """The offsets of a window's first and last elements."""
    return ravel([span[0] for span in window], shape), ravel([span[-1] for span in window], shape)


def matching_axes(old: Shape, new: Shape) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of axes that hold the same elements before and after a reshape."""
    i = j = 0
    while i < len(old) or j < len(new):
        start_i, start_j = i, j
        if old[i : i + 1] == (1,):
            i += 1
        elif new[j : j + 1] == (1,):
            j += 1
        else:
            i, j = i + 1, j + 1
            while (before := math.prod(old[start_i:i])) != (after := math.prod(new[start_j:j])):
                i, j = (i + 1, j) if before < after else (i, j + 1)
        yield slice(start_i, i), slice(start_j, j)


def covering_run(first: int, last: int, shape: Shape) -> Window:
    """The smallest box that is itself one row-major run and holds the offsets `first..last`."""
    cover: list[range] = []
    for low, high, extent in zip(unravel(first, shape), unravel(last, shape), shape, strict=True):
        cover.append(range(extent) if any(len(s) > 1 for s in cover) else range(low, high + 1))
    return tuple(cover)


def broadcast_to(node: Op, shape: Shape) -> Op:
    """The node at a shape that it is known to broadcast to."""
    return node if node.shape == shape else AxisView(node, AxisMap.broadcasting(node.shape, shape))


def transpose(node: Op, order: Sequence[int]) -> Op:
    """The node with axis `order[k]` in place `k`."""
    unchanged = list(order) == list(range(node.ndim))
    return node if unchanged else AxisView(node, AxisMap.permuting(node.shape, order))


def reshape(node: Op, shape: Shape) -> Op:
    """The node under a shape of the same size."""
    return node if node.shape == shape else Reshape(node, shape)


def crop(node: Op, spans: Sequence[range]) -> Op:
    """A range of each of the node's axes."""
    whole = all(span == range(n) for span, n in zip(spans, node.shape, strict=True))
    return node if whole else RangeSlice(node, AxisMap.slicing(spans))

"""Views that are given by an offset and strides."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TypeVar

from ..ops.coordinates import unravel
from ..ops.indexed import Gather
from ..ops.movement import AxisMap, AxisView, RangeSlice, broadcast_to, reshape
from ..ops.node import Op
from ..runtime.pool import address_of
from ..runtime.types import Array, Shape
from .handle import Handle
from .positions import offsets, ramp
from .views import Mapping, Reshaping, Stage, row_major

T = TypeVar("T", bound=Handle)


class _Striding(Stage):
    """The elements of row-major storage from an offset on, some steps apart along each axis."""

    __slots__ = ("_start", "_steps")

    def __init__(self, start: int, shape: Shape, steps: Sequence[int], writable: bool) -> None:
        def build(source: Op) -> Op:
            terms = [(ramp(n, len(shape) - k - 1), steps[k]) for k, n in enumerate(shape) if n > 1]
            picked = Gather(reshape(source, (source.size,)), 0, [offsets(start, terms)])
            return broadcast_to(picked, shape)

        super().__init__(build, shape)
        self._start, self._steps, self.writable = start, steps, writable

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int]:
        return [step * strides[-1] for step in self._steps]

    def then(self, later: Mapping) -> Stage:
        start = self._start + later.offset(self.shape, self._steps)
        writable = self.writable and later.writable
        return _Striding(start, later.shape, later.axes.strides(self._steps), writable)


def strided(storage: T, start: int, shape: Shape, steps: Sequence[int], writable: bool) -> T:
    """A view of a row-major array, by an offset and steps that count its elements."""
    spans = [step * (extent - 1) for extent, step in zip(shape, steps, strict=True)]
    low, high = (start + sum(pick(span, 0) for span in spans) for pick in (min, max))
    if low < 0 or high >= storage.size:
        raise ValueError(
            f"a view of shape {shape} with steps {tuple(steps)} from element {start} "
            f"leaves an array of {storage.size} elements"
        )
    return storage._view(_stage(storage.shape, start, shape, steps, writable))


def dense_order(array: Array) -> list[int]:
    """The order of a dense array's axes that makes it row-major."""
    axes = [*range(array.ndim)]
    return axes if array.flags.c_contiguous else sorted(axes, key=lambda k: -array.strides[k])


def stage_of(storage: Array, view: Array) -> Stage:
    """The step from a row-major array to one of NumPy's views of it, in the same dtype."""
    start = (address_of(view) - address_of(storage)) // view.itemsize
    steps = [stride // view.itemsize for stride in view.strides]
    return _stage(storage.shape, start, view.shape, steps, view.flags.writeable)


def _stage(storage: Shape, start: int, shape: Shape, steps: Sequence[int], writable: bool) -> Stage:
    if (axes := _axis_map(storage, start, shape, tuple(steps))) is None:
        if writable and math.prod(shape) == math.prod(storage) and [*steps] == row_major(shape):
            return Reshaping(shape)
        return _Striding(start, shape, steps, writable)
    moving = [axis for _, step, axis in axes.sources if step]
    sliced = moving == [axis for axis, extent in enumerate(shape) if extent > 1]
    return Mapping(RangeSlice if sliced else AxisView, axes, writable)


@functools.lru_cache(128)
def _axis_map(storage: Shape, start: int, shape: Shape, steps: Shape) -> AxisMap | None:
    """The same view as a chain of slices and transposes, which needs no array of offsets."""
    first = unravel(start, storage)
    sources = [(position, 0, 0) for position in first]
    for axis, (extent, step) in enumerate(zip(shape, steps, strict=True)):
        second = unravel(start + step * (extent > 1), storage)
        for k, move in enumerate(map(operator.sub, second, first)):
            if move:
                if sources[k][1] or not 0 <= first[k] + move * (extent - 1) < storage[k]:
                    return None
                sources[k] = first[k], move, axis
    return AxisMap(shape, tuple(sources))

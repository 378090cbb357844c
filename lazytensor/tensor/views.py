"""How a view's elements derive from its storage, and how a write gets back there."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from ..ops import table
from ..ops.coordinates import Window
from ..ops.following import refuse_exit
from ..ops.indexed import Scatter
from ..ops.leaves import Linear
from ..ops.movement import (
    AxisMap,
    AxisView,
    Flip,
    Mapped,
    RangeSlice,
    Reshape,
    broadcast_to,
    crop,
    matching_axes,
    reshape,
)
from ..ops.node import Op
from ..ops.origin import Origin, here
from ..ops.patchwork import Pad, Update
from ..runtime.types import Array, DType, Shape, kind
from .intake import constant
from .promotion import binary, select


class Stage:
    """One step from storage to a view. It is read-only until it is made `writable`."""

    __slots__ = ("_build", "origin", "owns", "reorders", "shape", "writable")

    dtype: DType | None = None
    """The view's dtype, if it is not the source's."""
    holds_nodes = False
    """Whether the step depends on computed values, so that it can't outlive a `jit` trace."""
    owns: bool
    """Whether the step only gives an array its order or its flags, and so makes no view of it."""
    reorders: bool
    """Whether the axes may come out of row-major order."""

    def __init__(self, build: Callable[[Op], Op], shape: Shape, reorders: bool = True) -> None:
        self._build = build
        self.shape = shape
        self.origin: Origin = here()
        self.writable = self.owns = False
        self.reorders = reorders

    def node(self, source: Op) -> Op:
        """The node that shows `source` through this step."""
        node = self._build(source)
        node.origin = self.origin
        return node

    def write(self, source: Op, value: Op) -> Op:
        """`source` after `value`, which broadcasts to this step's shape, is written through it."""
        places, base = self._places(source.shape), source
        overlaps = _overlaps(self.shape, self.strides(source.shape, row_major(source.shape)))
        if overlaps:
            # An element that is shown twice may be written once. What is unchanged goes to a
            # spare place, so that it doesn't undo that write.
            before = self.node(source)
            gaps = (binary(table.NOT_EQUAL, each, each) for each in (before, value))
            same = binary(table.EQUAL, before, value), binary(table.LOGICAL_AND, *gaps)
            places = select(binary(table.LOGICAL_OR, *same), source.size, places)
            base = Pad(reshape(source, (source.size,)), [(0, 1)], constant(0, source.dtype))
        flat = [reshape(broadcast_to(x, self.shape), (places.size,)) for x in (places, value)]
        written = Scatter(base, flat[0], flat[1])
        return reshape(crop(written, [range(source.size)]), source.shape) if overlaps else written

    def _places(self, shape: Shape) -> Op:
        """The row-major offset in the source of each element."""
        return self.node(reshape(Linear(math.prod(shape)), shape))

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int] | None:
        """The strides that NumPy's view would have, given the source's; `None` if it would copy."""
        return None

    def offset(self, shape: Shape, strides: Sequence[int]) -> int:
        """How far the first element lies from the source's first."""
        first = np.unravel_index(int(self._places(shape).read_value(0)), shape)
        return sum(int(position) * step for position, step in zip(first, strides, strict=True))

    def shows_same(self, other: Stage) -> bool:
        """Whether another step is sure to show the same elements."""
        return other is self

    def after(self, earlier: Stage) -> Stage | None:
        """One step that does the work of `earlier` and then this, if there is one."""
        return None

    def then(self, later: Mapping) -> Stage | None:
        """One step that does the work of this and then `later`, if there is one."""
        return None


class Mapping(Stage):
    """A slice, flip, transpose, broadcast or diagonal."""

    __slots__ = ("axes", "kind")

    def __init__(
        self, kind: type[Mapped], axes: AxisMap, writable: bool = True, owns: bool = False
    ) -> None:
        self.kind = kind
        self.axes = axes
        self.shape = axes.shape
        self.origin = here()
        self.writable = writable
        self.owns = owns
        self.reorders = kind is not RangeSlice and kind is not Flip

    def node(self, source: Op) -> Op:
        if self.owns and type(source) is AxisView and source.buffer is None:
            for shown in source.inputs:
                if _undoes(self.axes, source.axes, shown.shape):
                    return shown
        return self.kind(source, self.axes, self.origin)

    def write(self, source: Op, value: Op) -> Op:
        if self.reorders:
            moving = [axis for _, step, axis in self.axes.sources if step and self.shape[axis] > 1]
            if sorted(moving) != [axis for axis, extent in enumerate(self.shape) if extent > 1]:
                return super().write(source, value)
        window, extents, axes = _written_window(self.axes, value.shape)
        if value.size == 1:
            value = value if value.ndim <= len(extents) else reshape(value, ())
        elif axes is not None:
            value = AxisView(value, axes)
        if extents == source.shape:
            return broadcast_to(value, extents)
        return Update(source, window, value)

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int] | None:
        return self.axes.strides(strides)

    def offset(self, shape: Shape, strides: Sequence[int]) -> int:
        return sum(
            source[0] * step for source, step in zip(self.axes.sources, strides, strict=True)
        )

    def shows_same(self, other: Stage) -> bool:
        return other is self or (type(other) is Mapping and other.axes == self.axes)

    def after(self, earlier: Stage) -> Stage | None:
        return earlier.then(self)

    def then(self, later: Mapping) -> Stage | None:
        both = Mapping(later.kind, self.axes.then(later.axes), self.writable and later.writable)
        both.reorders = self.reorders or later.reorders
        return both


@functools.lru_cache(128)
def _written_window(view: AxisMap, value: Shape) -> tuple[Window, Shape, AxisMap | None]:
    """The window that a view shows, its shape, and how a value must be laid out to fill it."""
    window = []
    back = [(0, 0, 0)] * len(view.shape)
    for k, (start, step, axis) in enumerate(view.sources):
        count = view.shape[axis] if step else 1
        span = range(start, start + count * step, step) if count > 1 else range(start, start + 1)
        window.append(span if span.step > 0 else span[::-1])
        if count > 1:
            back[axis] = (0, 1, k) if step > 0 else (count - 1, -1, k)
    extents = tuple(map(len, window))
    if math.prod(value) == 1:
        return tuple(window), extents, None
    axes = AxisMap.broadcasting(value, view.shape).then(AxisMap(extents, tuple(back)))
    fits = len(value) <= len(extents) and axes == AxisMap.broadcasting(value, extents)
    return tuple(window), extents, None if fits else axes


@functools.lru_cache(256)
def _undoes(later: AxisMap, earlier: AxisMap, shape: Shape) -> bool:
    return earlier.then(later) == AxisMap.permuting(shape, range(len(shape)))


class Reshaping(Stage):
    """The same elements in row-major order, under another shape."""

    __slots__ = ()

    def __init__(self, shape: Shape) -> None:
        super().__init__(lambda source: Reshape(source, shape), shape, reorders=False)
        self.writable = True

    def write(self, source: Op, value: Op) -> Op:
        return reshape(broadcast_to(value, self.shape), source.shape)

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int] | None:
        if 0 in shape:
            return [0] * len(self.shape)
        found: list[int] = []
        for old, new in matching_axes(shape, self.shape):
            merged = [
                (n, stride) for n, stride in zip(shape[old], strides[old], strict=True) if n > 1
            ]
            if any(merged[k][1] != math.prod(merged[k + 1]) for k in range(len(merged) - 1)):
                return None
            found += row_major(self.shape[new], merged[-1][1] if merged else 0)
        return found

    def offset(self, shape: Shape, strides: Sequence[int]) -> int:
        return 0

    def after(self, earlier: Stage) -> Stage | None:
        return self if isinstance(earlier, Reshaping) else None


class Converting(Stage):
    """The source's bytes as another dtype: `view(dtype)`, or one part of complex numbers."""

    __slots__ = ("_offset", "_restore", "dtype")

    dtype: DType

    def __init__(
        self,
        build: Callable[[Op], Op],
        restore: Callable[[Op, Op], Op],
        shape: Shape,
        dtype: DType,
        offset: int = 0,
    ) -> None:
        super().__init__(build, shape, reorders=False)
        self.dtype, self._restore, self._offset, self.writable = dtype, restore, offset, True

    def write(self, source: Op, value: Op) -> Op:
        if kind(self.dtype) not in "fc":
            refuse_exit(source, "writing into an array's bits through a view")
        return self._restore(source, broadcast_to(value, self.shape))

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int] | None:
        return strides if shape == self.shape else [*strides[:-1], self.dtype.itemsize]

    def offset(self, shape: Shape, strides: Sequence[int]) -> int:
        return self._offset


def row_major(shape: Shape, itemsize: int = 1) -> list[int]:
    """The strides of a contiguous array."""
    return [*itertools.accumulate(shape[::-1], operator.mul, initial=itemsize)][-2::-1]


def _overlaps(shape: Shape, strides: Sequence[int] | None) -> bool:
    """Whether strides may reach one element twice."""
    reach = 0
    for step, extent in sorted(zip(map(abs, strides or ()), shape, strict=True)):
        if extent > 1 and step <= reach:
            return True
        reach += step * (extent - 1)
    return False


def view_strides(storage: Op | Array, stages: Sequence[Stage]) -> Sequence[int] | None:
    """The strides, in bytes, of a view of row-major storage; `None` if it has none."""
    shape, step = storage.shape, storage.dtype.itemsize if storage.size else 0
    if stages and type(stages[0]) is Reshaping:
        shape, stages = stages[0].shape, stages[1:]
    strides: Sequence[int] | None = row_major(shape, step)
    for stage in stages:
        if strides is not None:
            strides, shape = stage.strides(shape, strides), stage.shape
    return strides


def view_offset(storage: Op | Array, stages: Sequence[Stage]) -> int:
    """How many bytes into row-major storage a view starts."""
    shapes = [storage.shape, *(stage.shape for stage in stages)]
    if 0 in shapes[-1]:
        return 0
    return sum(
        stage.offset(shapes[k], view_strides(storage, stages[:k]) or ())
        for k, stage in enumerate(stages)
    )


def laid_over(storage: Array, stages: Sequence[Stage]) -> Array:
    """NumPy's view of a row-major array through some stages."""
    shape = stages[-1].shape if stages else storage.shape
    dtypes = [storage.dtype, *(stage.dtype for stage in stages if stage.dtype is not None)]
    place = view_offset(storage, stages), view_strides(storage, stages)
    view = np.ndarray(shape, dtypes[-1], storage.reshape(-1).view(np.uint8), *place)
    if not all(stage.writable for stage in stages):
        view.flags.writeable = False
    return view

"""How a view's elements derive from its storage, and how a write gets back there."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ..ops.movement import (
    AxisMap,
    AxisView,
    Mapped,
    Reshape,
    broadcast_to,
    matching_axes,
    reshape,
)
from ..ops.node import Op
from ..ops.origin import Origin, here
from ..ops.patchwork import Update
from ..runtime.types import DType, Shape


class Stage:
    """One step from storage to a view. On its own it is read-only."""

    __slots__ = ("_build", "origin", "shape", "writable")

    dtype: DType | None = None
    """The view's dtype, if it is not the source's."""
    holds_nodes = False
    """Whether the step depends on computed values, so that it can't outlive a `jit` trace."""

    def __init__(self, build: Callable[[Op], Op], shape: Shape) -> None:
        self._build = build
        self.shape = shape
        self.origin: Origin = here()
        self.writable = False

    def node(self, source: Op) -> Op:
        """The node that shows `source` through this step."""
        node = self._build(source)
        node.origin = self.origin
        return node

    def write(self, source: Op, value: Op) -> Op:
        """`source` after `value`, which broadcasts to this step's shape, is written through it."""
        raise NotImplementedError

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int] | None:
        """The strides that NumPy's view would have, given the source's; `None` if it would copy."""
        return None

    def after(self, earlier: Stage) -> Stage | None:
        """One step that does the work of `earlier` and then this, if there is one."""
        return None


class Mapping(Stage):
    """A slice, flip, transpose, broadcast or diagonal."""

    __slots__ = ("axes", "kind")

    def __init__(self, kind: type[Mapped], axes: AxisMap, writable: bool = True) -> None:
        self.kind = kind
        self.axes = axes
        self.shape = axes.shape
        self.origin = here()
        self.writable = writable

    def node(self, source: Op) -> Op:
        node = self.kind(source, self.axes)
        node.origin = self.origin
        return node

    def write(self, source: Op, value: Op) -> Op:
        window = []
        back = [(0, 0, 0)] * len(self.shape)
        for k, (start, step, axis) in enumerate(self.axes.sources):
            count = self.shape[axis] if step else 1
            span = (
                range(start, start + count * step, step) if count > 1 else range(start, start + 1)
            )
            window.append(span if span.step > 0 else span[::-1])
            if count > 1:
                back[axis] = (0, 1, k) if step > 0 else (count - 1, -1, k)
        extents = tuple(map(len, window))
        if value.size == 1:
            value = value if value.ndim <= len(extents) else reshape(value, ())
        else:
            spread = AxisMap.broadcasting(value.shape, self.shape)
            axes = spread.then(AxisMap(extents, tuple(back)))
            if value.ndim > len(extents) or axes != AxisMap.broadcasting(value.shape, extents):
                value = AxisView(value, axes)
        if extents == source.shape:
            return broadcast_to(value, extents)
        return Update(source, tuple(window), value)

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int] | None:
        return self.axes.strides(strides)

    def after(self, earlier: Stage) -> Stage | None:
        if not isinstance(earlier, Mapping):
            return None
        return Mapping(self.kind, earlier.axes.then(self.axes), self.writable and earlier.writable)


class Reshaping(Stage):
    """The same elements in row-major order, under another shape."""

    __slots__ = ()

    def __init__(self, shape: Shape) -> None:
        super().__init__(lambda source: Reshape(source, shape), shape)
        self.writable = True

    def write(self, source: Op, value: Op) -> Op:
        return reshape(broadcast_to(value, self.shape), source.shape)

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int] | None:
        if 0 in shape:
            return row_major(self.shape)
        found: list[int] = []
        for old, new in matching_axes(shape, self.shape):
            merged = [
                (n, stride) for n, stride in zip(shape[old], strides[old], strict=True) if n > 1
            ]
            if any(merged[k][1] != math.prod(merged[k + 1]) for k in range(len(merged) - 1)):
                return None
            found += [
                stride * (merged[-1][1] if merged else 1) for stride in row_major(self.shape[new])
            ]
        return found

    def after(self, earlier: Stage) -> Stage | None:
        return self if isinstance(earlier, Reshaping) else None


class Converting(Stage):
    """The source's bytes as another dtype: `view(dtype)`, or one part of complex numbers."""

    __slots__ = ("_restore", "dtype")

    def __init__(
        self, build: Callable[[Op], Op], restore: Callable[[Op, Op], Op], shape: Shape, dtype: DType
    ) -> None:
        super().__init__(build, shape)
        self.dtype = dtype
        self._restore = restore
        self.writable = True

    def write(self, source: Op, value: Op) -> Op:
        return self._restore(source, broadcast_to(value, self.shape))

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int] | None:
        if shape == self.shape or not math.prod(shape):
            return strides
        return [*(stride * self.shape[-1] // shape[-1] for stride in strides[:-1]), 1]


def row_major(shape: Shape) -> list[int]:
    """The strides, in elements, of a contiguous array."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def view_strides(shape: Shape, stages: Sequence[Stage]) -> Sequence[int] | None:
    """The strides, in elements, of a view of row-major storage; `None` if it has none."""
    if stages and type(stages[0]) is Reshaping:
        shape, stages = stages[0].shape, stages[1:]
    strides: Sequence[int] | None = row_major(shape)
    for stage in stages:
        if strides is not None:
            strides, shape = stage.strides(shape, strides), stage.shape
    return strides

"""Arrays that are read or written a box at a time, with the node that shows one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ops.coordinates import (
    Coordinates,
    Window,
    as_key,
    pick,
    placed,
    replaced,
    shape_of,
    spread,
    whole,
)
from ..ops.leaves import External
from ..regions.sets import Box, Positions
from ..runtime import pool
from ..runtime.buffer import Buffer
from ..runtime.types import Array, DType, Shape

# Starting a read or a write costs about as much as moving this many bytes.
RUN_BYTES = 1 << 14


class Storage:
    """Where an array's elements are kept. On its own it is a layout, which is enough to plan."""

    shared = False
    """Whether another process reaches the same elements through a pickled copy of this object."""
    in_memory = False

    def __init__(self, shape: Shape, dtype: DType, chunks: Shape | None = None) -> None:
        """Without `chunks`, the elements lie in row-major order."""
        self.shape = shape
        self.dtype = dtype
        self.chunks = chunks

    @functools.cached_property
    def grain(self) -> Shape:
        """The shape of the block that costs no more to read than one of its elements."""
        run = RUN_BYTES // self.dtype.itemsize
        inner = (math.prod(self.shape[axis + 1 :]) or 1 for axis in range(len(self.shape)))
        pairs = zip(self.shape, inner, strict=True)
        return self.chunks or tuple(max(min(extent, run // step), 1) for extent, step in pairs)

    def traffic(self, spans: Window) -> int:
        """The bytes of the grains that a box touches."""
        total = self.dtype.itemsize
        for span, grain in zip(spans, self.grain, strict=True):
            total *= grain * min(len(span), span[-1] // grain - span[0] // grain + 1) if span else 0
        return total

    def read(self, spans: Window) -> Array:
        """The elements in a box, which is never empty."""
        raise NotImplementedError

    def write(self, spans: Window, block: Array) -> None:
        """Set the elements in a box whose steps are 1."""
        raise NotImplementedError

    def read_grid(self, axes: tuple[Positions, ...]) -> Array:
        """The elements at every combination of some positions."""
        for axis, positions in enumerate(axes):
            if not isinstance(positions, range):
                parts = []
                for group in _runs(positions // self.grain[axis]):
                    near = positions[group]
                    span = range(int(near[0]), int(near[-1]) + 1)
                    block = self.read_grid(replaced(axes, axis, span))
                    parts.append(block.take(near - span.start, axis))
                return np.concatenate(parts, axis)
        return self.read(axes)  # type: ignore[arg-type]

    def read_points(self, at: Sequence[Array]) -> Array:
        """Scattered elements. Each grain that holds any is read once."""
        counts = [-(-extent // grain) for extent, grain in zip(self.shape, self.grain, strict=True)]
        cells = np.ravel_multi_index([c // n for c, n in zip(at, self.grain, strict=True)], counts)
        order = np.argsort(cells, kind="stable")
        values = np.empty(len(order), self.dtype)
        for group in _runs(cells[order]):
            near = [coordinate[order[group]] for coordinate in at]
            block = self.read(tuple(range(int(c.min()), int(c.max()) + 1) for c in near))
            values[order[group]] = block[tuple(c - c.min() for c in near)]
        return values


def _runs(labels: Array) -> list[slice]:
    """The stretches of equal labels."""
    edges = [0, *(np.nonzero(np.diff(labels))[0] + 1).tolist(), len(labels)]
    return list(map(slice, edges, edges[1:]))


class Memory(Storage):
    """An array or a buffer in this process. What is read from it may be a view."""

    in_memory = True

    def __init__(self, values: Array | Buffer) -> None:
        super().__init__(values.shape, values.dtype)
        self._values = values

    @property
    def array(self) -> Array:
        return self._values.numpy() if isinstance(self._values, Buffer) else self._values

    def read(self, spans: Window) -> Array:
        block = self.array[as_key(spans)]
        return block if block.flags.c_contiguous else pool.copy(block)

    def write(self, spans: Window, block: Array) -> None:
        self.array[as_key(spans)] = block

    def read_points(self, at: Sequence[Array]) -> Array:
        return pick(self.array, tuple(at))

    def read_grid(self, axes: tuple[Positions, ...]) -> Array:
        if all(isinstance(positions, range) for positions in axes):
            return super().read_grid(axes)
        box = Box(axes)
        return spread(pick(self.array, box.at), box.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Memory, (self.array,)


class Callback(Storage):
    """An array whose boxes a function gives."""

    def __init__(self, shape: Shape, dtype: DType, reader: Callable[[Window], Array]) -> None:
        super().__init__(shape, dtype)
        self._reader = reader

    def read(self, spans: Window) -> Array:
        return np.reshape(self._reader(spans), shape_of(spans))


class Source(External):
    """The elements in one box of a storage."""

    name = "load"

    def __init__(self, storage: Storage, spans: Window | None = None) -> None:
        self.storage = storage
        self.spans = whole(storage.shape) if spans is None else spans
        super().__init__(shape_of(self.spans), storage.dtype, storage.read_grid)

    def part(self, spans: Window) -> Source:
        """The source of one box of this one."""
        part = Source(self.storage, placed(self.spans, spans))
        part.origin = self.origin
        return part

    def read_grid(self, axes: Sequence[Positions]) -> Array:
        return self.reader(placed(self.spans, axes))

    def read_points(self, at: Coordinates) -> Array:
        return self.storage.read_points(placed(self.spans, at))

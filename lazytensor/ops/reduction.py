"""Nodes that combine the elements along some axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..regions.sets import Box, Region, spread, tiles
from ..runtime.types import INT64, Array, DType, Shape, is_half, kind
from . import table
from .coordinates import Coordinates, along, leading, pick
from .node import Op, Recipe, Request
from .summation import accurate_sum
from .table import Elementwise

# A region that needs more source elements than this takes them a chunk at a time.
CHUNK_SIZE = 1 << 18

_NAMES = {"add": "sum", "multiply": "prod", "minimum": "min", "maximum": "max"}
_NAMES |= {"logical_and": "all", "logical_or": "any"}


class Reduce(Op):
    """The source's elements, combined over some axes by an associative row of the table.

    The source already has the dtype to accumulate in, so it is never a 16-bit float sum.
    """

    def __init__(
        self, row: Elementwise, source: Op, axes: Iterable[int], keepdims: bool = False
    ) -> None:
        assert not (is_half(source.dtype) and row in (table.ADD, table.MULTIPLY))
        self.row = row
        self.axes = tuple(sorted(axes))
        self.keepdims = keepdims
        self.parameters = row, self.axes, keepdims
        self.extents: Shape = tuple(source.shape[axis] for axis in self.axes)
        self.cost = math.prod(self.extents)
        kept = [(axis in self.axes, extent) for axis, extent in enumerate(source.shape)]
        shape = tuple(1 if gone else extent for gone, extent in kept if keepdims or not gone)
        super().__init__(shape, self._result_dtype(source.dtype), (source,))

    def _result_dtype(self, dtype: DType) -> DType:
        return dtype

    @property
    def name(self) -> str:
        return _NAMES.get(self.row.name, self.row.name)

    def demands(self, count: float) -> Iterable[float]:
        return (count * self.cost,)

    def source_coordinates(self, at: Coordinates, term: Coordinates) -> Coordinates:
        """Where in the source one term of the element at `at` is: `term` is on the reduced axes."""
        found = [c for axis, c in enumerate(at) if not (self.keepdims and axis in self.axes)]
        for axis, coordinate in zip(self.axes, term, strict=True):
            found.insert(axis, coordinate)
        return tuple(found)

    def apply(self, *arrays: Array) -> Array:
        return self._fold(np.asarray(arrays[0]), self.axes).reshape(self.shape)

    def _fold(self, array: Array, axes: tuple[int, ...]) -> Array:
        if self.row is table.ADD and kind(array.dtype) in "fc":
            return accurate_sum(array, axes)
        function: Any = self.row.function
        return np.asarray(function.reduce(array, axes, dtype=array.dtype, keepdims=True))

    def recipe(self, region: Region) -> Recipe:
        if not self.cost:
            return Recipe((), lambda: self._fold(np.empty(0, self.dtype), (0,))[0])
        if region.size * self.cost <= 4 * CHUNK_SIZE:
            whole = tuple(map(range, self.extents))
            request = self._chunk(region, whole)
            return Recipe([request], lambda terms: self.finish(self._partial(terms, region, whole)))
        return self._next_chunk(region, tiles(self.extents, max(CHUNK_SIZE // region.size, 1)), [])

    def _chunk(self, region: Region, spans: tuple[range, ...]) -> Request:
        rank = len(region.shape) + len(spans)
        term = tuple(along(span, rank - k) for k, span in enumerate(spans))
        return Request(self.inputs[0], self.source_coordinates(region.at, term))

    def _next_chunk(
        self, region: Region, chunks: Iterator[tuple[range, ...]], partials: list[tuple[int, Any]]
    ) -> Recipe:
        """Partial results merge like the digits of a binary counter, which keeps sums pairwise."""
        spans = next(chunks, None)
        if spans is None:
            total = partials.pop()[1]
            while partials:
                total = self.merge(partials.pop()[1], total)
            return Recipe((), lambda: self.finish(total))

        def absorb(terms: Array) -> Recipe:
            level, partial = 0, self._partial(terms, region, spans)
            while partials and partials[-1][0] == level:
                level, partial = level + 1, self.merge(partials.pop()[1], partial)
            partials.append((level, partial))
            return self._next_chunk(region, chunks, partials)

        return Recipe([self._chunk(region, spans)], absorb, staged=True)

    def _partial(self, terms: Array, region: Region, spans: tuple[range, ...]) -> Any:
        terms = spread(terms, (*map(len, spans), *region.shape))
        return self._fold(terms, tuple(range(len(spans)))).reshape(region.shape)

    def merge(self, earlier: Any, later: Any) -> Any:
        """One partial result from two."""
        return self.row.function(earlier, later)

    def finish(self, partial: Any) -> Any:
        return partial


class ArgReduce(Reduce):
    """The position of the first minimum or maximum along one axis. A NaN beats any number."""

    def _result_dtype(self, dtype: DType) -> DType:
        return INT64

    @property
    def name(self) -> str:
        return f"arg{super().name}"

    def _fold(self, array: Array, axes: tuple[int, ...]) -> Array:
        find = np.argmax if self.row is table.MAXIMUM else np.argmin
        return np.asarray(find(array, axes[0], keepdims=True))

    def _partial(self, terms: Array, region: Region, spans: tuple[range, ...]) -> Any:
        terms = spread(terms, (len(spans[0]), *region.shape))
        best = self._fold(terms, (0,))
        return np.take_along_axis(terms, best, 0)[0], best[0] + spans[0].start

    def merge(self, earlier: Any, later: Any) -> Any:
        second = self._fold(np.stack([earlier[0], later[0]]), (0,))[0] == 1
        return tuple(np.where(second, b, a) for a, b in zip(earlier, later, strict=True))

    def finish(self, partial: Any) -> Any:
        return partial[1]


class Scan(Op):
    """The running results of an associative row of the table along one axis, as in `cumsum`."""

    fusible = False
    cost = 4

    def __init__(self, row: Elementwise, source: Op, axis: int) -> None:
        super().__init__(source.shape, source.dtype, (source,))
        self.row = row
        self.axis = axis
        self.parameters = row, axis

    @property
    def name(self) -> str:
        return f"cumulative_{_NAMES.get(self.row.name, self.row.name)}"

    def demands(self, count: float) -> Iterable[float]:
        return (count * self.shape[self.axis],)

    def _accumulate(self, array: Array, axis: int) -> Array:
        function: Any = self.row.function
        result: Array = function.accumulate(array, axis, dtype=self.dtype)
        return result

    def apply(self, *arrays: Array) -> Array:
        return self._accumulate(arrays[0], self.axis)

    def recipe(self, region: Region) -> Recipe:
        at, axis, rank = region.at, self.axis, len(region.shape)
        last = region.axes[axis][-1] if isinstance(region, Box) else at[axis].max()
        length = int(last) + 1
        lanes = Request(self.inputs[0], (*at[:axis], *leading((length,), rank), *at[axis + 1 :]))
        return Recipe(
            [lanes],
            lambda block: from_lanes(
                self._accumulate(lanes_of(block, (length,), rank), 0), at[axis : axis + 1]
            ),
        )


def lanes_of(block: Array, extents: Shape, rank: int) -> Array:
    """A block that was asked for with `leading` dimensions, with those at their full extents."""
    padded = (1,) * (len(extents) + rank - block.ndim) + block.shape
    return spread(block, extents + padded[len(extents) :])


def from_lanes(lanes: Array, within: Coordinates) -> Array:
    """The elements at `within` on the leading dimensions, each from its own lane."""
    return pick(lanes, (*within, *Box.whole(lanes.shape[len(within) :]).at))

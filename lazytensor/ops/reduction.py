"""Nodes that combine the elements along some axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..runtime.threads import share
from ..runtime.types import INT64, Array, DType, Shape, is_half, kind
from . import table
from .coordinates import Coordinates, Window, bounds, from_lanes, grid, replaced, spread, whole
from .node import Op, Read
from .summation import accurate_sum
from .table import Elementwise

_NAMES = {"add": "sum", "multiply": "prod", "minimum": "min", "maximum": "max"}
_NAMES |= {"logical_and": "all", "logical_or": "any"}
# Threads search one long lane for its extreme in pieces of this many elements.
SEARCHED_PIECE = 2**19


class Fold(Op):
    """Each element joins some terms by `fold`, an associative row of the table.

    `reads` takes a term's coordinates after the element's. The terms already have the dtype to
    accumulate in, and may be taken in any grouping: `partial` folds some, and `merge` joins two.
    """

    fold: Elementwise

    @property
    def cost(self) -> int:  # type: ignore[override]
        return math.prod(self.terms)

    def partial(self, terms: Window, *blocks: Array) -> Any:
        """The fold of some terms, which lie along the first dimensions of each read's block."""
        axes = tuple(range(len(terms)))
        return self._folded(np.asarray(self.combine((), *blocks)), axes).squeeze(axes)

    def merge(self, earlier: Any, later: Any) -> Any:
        return self.fold.function(earlier, later)

    def finish(self, partial: Any) -> Any:
        return partial

    def _folded(self, array: Array, axes: tuple[int, ...]) -> Array:
        if self.fold is table.ADD and kind(array.dtype) in "fc":
            return accurate_sum(array, axes)
        function: Any = self.fold.function
        return np.asarray(function.reduce(array, axes, dtype=array.dtype, keepdims=True))

    def apply(self, *arrays: Array) -> Array:
        terms, shape = whole(self.terms), (*self.terms, *self.shape)
        reads = self.reads((*grid(whole(self.shape)), *grid(terms, self.ndim)))
        empty = [np.empty(shape, self.dtype) for _ in reads] if 0 in shape else None
        blocks = [spread(block, shape) for block in empty or self._picked(arrays, reads)]
        return np.asarray(self.finish(self.partial(terms, *blocks)))


class Reduce(Fold):
    """The source's elements, folded over some axes."""

    axes: tuple[int, ...]
    keepdims: bool

    def __init__(
        self, fold: Elementwise, source: Op, axes: Iterable[int], keepdims: bool = False
    ) -> None:
        assert not (is_half(source.dtype) and fold in table.REGROUPED)
        self.fold = fold
        self.axes = tuple(sorted(axes))
        self.keepdims = keepdims
        self.terms = tuple(source.shape[axis] for axis in self.axes)
        kept = [(axis in self.axes, extent) for axis, extent in enumerate(source.shape)]
        shape: Shape = tuple(1 if gone else n for gone, n in kept if keepdims or not gone)
        super().__init__(shape, self._result_dtype(source.dtype), (source,))

    def _result_dtype(self, dtype: DType) -> DType:
        return dtype

    @property
    def name(self) -> str:
        return _NAMES.get(self.fold.name, self.fold.name)

    @property
    def exact(self) -> bool:
        return super().exact or self.fold not in table.REGROUPED

    def reads(self, at: Coordinates) -> Sequence[Read]:
        own, term = at[: self.ndim], at[self.ndim :]
        found = [c for axis, c in enumerate(own) if not (self.keepdims and axis in self.axes)]
        for axis, coordinate in zip(self.axes, term, strict=True):
            found.insert(axis, coordinate)
        return [Read(self.inputs[0], tuple(found))]

    def apply(self, *arrays: Array) -> Array:
        return self._folded(np.asarray(arrays[0]), self.axes).reshape(self.shape)


class ArgReduce(Reduce):
    """The position of the first minimum or maximum along one axis. A NaN beats any number."""

    def _result_dtype(self, dtype: DType) -> DType:
        return INT64

    @property
    def name(self) -> str:
        return f"arg{super().name}"

    def _folded(self, array: Array, axes: tuple[int, ...]) -> Array:
        find = np.argmax if self.fold is table.MAXIMUM else np.argmin
        if array.shape[axes[0]] < max(array.size, 2 * SEARCHED_PIECE):
            return np.asarray(find(array, axes[0], keepdims=True))
        lane = array.reshape(-1)
        firsts = np.arange(0, lane.size, SEARCHED_PIECE)

        def search(k: int, _: int) -> None:
            firsts[k] += find(lane[firsts[k] :][:SEARCHED_PIECE])

        share(search, firsts.size, firsts.size)
        return np.full((1,) * array.ndim, firsts[find(lane[firsts])])

    def partial(self, terms: Window, *blocks: Array) -> Any:
        best = self._folded(blocks[0], (0,))
        return np.take_along_axis(blocks[0], best, 0)[0], best[0] + terms[0].start

    def merge(self, earlier: Any, later: Any) -> Any:
        second = self._folded(np.stack(np.broadcast_arrays(earlier[0], later[0])), (0,))[0] == 1
        return tuple(np.where(second, b, a) for a, b in zip(earlier, later, strict=True))

    def finish(self, partial: Any) -> Any:
        return partial[1]


class Total:
    """Joins a fold's partial results as a binary counter's digits pair, so sums stay pairwise."""

    def __init__(self, node: Fold) -> None:
        self._node = node
        self._partials: list[Any] = []
        self._count = 0

    def add(self, partial: Any) -> Total:
        self._count += 1
        for _ in range((self._count & -self._count).bit_length() - 1):
            partial = self._node.merge(self._partials.pop(), partial)
        self._partials.append(partial)
        return self

    def joined(self) -> Any:
        total = self._partials.pop()
        while self._partials:
            total = self._node.merge(self._partials.pop(), total)
        return total


class Scan(Op):
    """The running results of an associative row of the table along one axis, as in `cumsum`."""

    fold: Elementwise
    axis: int
    fusible = False
    cost = 4

    def __init__(self, fold: Elementwise, source: Op, axis: int) -> None:
        super().__init__(source.shape, source.dtype, (source,))
        self.fold, self.axis, self.lanes = fold, axis, (axis,)

    @property
    def name(self) -> str:
        return f"cumulative_{_NAMES.get(self.fold.name, self.fold.name)}"

    @property
    def exact(self) -> bool:
        return super().exact or self.fold not in table.REGROUPED

    def demands(self, count: float) -> Iterable[float]:
        return (count * self.shape[self.axis],)

    def reads(self, at: Coordinates) -> Sequence[Read]:
        before = range(bounds(at[self.axis])[1] + 1)
        return [Read(self.inputs[0], replaced(at, self.axis, before))]

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        return from_lanes(self._accumulated(blocks[0], -1), (at[self.axis],))

    def apply(self, *arrays: Array) -> Array:
        return self._accumulated(arrays[0], self.axis)

    def _accumulated(self, array: Array, axis: int) -> Array:
        function: Any = self.fold.function
        result: Array = function.accumulate(array, axis, dtype=self.dtype)
        return result

"""Nodes that find positions, or read or write at positions held in other arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal

import numpy as np

from ..runtime import flags, pool
from ..runtime.types import BOOL, INT64, Array
from .coordinates import Coordinates, broadcast, from_lanes, ravel, whole
from .library import PIECE_SIZE, in_pieces
from .movement import Slice
from .node import MINOR, Lookup, Op, Read
from .pointwise import Pointwise, broadcast_shapes

# NumPy compares an array with this many entries sooner than it bisects them, with its branches.
_MOST_COMPARED = 24


class Position(Pointwise):
    """An index into an axis, counted from its start; or an error that names the user's line."""

    extent: int
    message: str
    place: Hashable
    fallible = True
    cost = 4

    def __init__(self, index: Op, axis: int, extent: int) -> None:
        super().__init__(index.shape, INT64, (index,))
        self.extent, self.place = extent, self.origin.place
        self.message = f"an index is out of bounds for axis {axis} with size {extent}"

    def apply(self, *arrays: Array) -> Array:
        index = np.asarray(arrays[0])
        low, high = int(index.min(initial=0)), int(index.max(initial=0))
        if low < -self.extent or high >= self.extent:
            raise IndexError(self.origin.cite(self.message))
        index = index.astype(INT64, copy=False)
        return np.asarray((index >> 63 & self.extent) + index) if low < 0 else index


class Gather(Slice):
    """`source[:, ..., i, j, ...]`: int64 arrays index consecutive axes, starting at `axis`.

    The indices broadcast together, and their shape replaces the axes that they index. They are
    non-negative and in range: either known to be, or passed through a `Position`.
    """

    axis: int
    cost = 2

    def __init__(self, source: Op, axis: int, indices: Sequence[Op]) -> None:
        assert all(index.dtype == INT64 for index in indices)
        picked = broadcast_shapes("indexing", *(index.shape for index in indices))
        shape = (*source.shape[:axis], *picked, *source.shape[axis + len(indices) :])
        super().__init__(shape, source.dtype, (source, *indices))
        self.axis = axis

    def source_coordinates(self, at: Coordinates) -> Coordinates:
        source, *indices = self.inputs
        end = self.ndim - (source.ndim - self.axis - len(indices))
        picked = [
            Lookup(Read(index, broadcast(at[self.axis : end], index.shape)), extent)
            for index, extent in zip(indices, source.shape[self.axis :], strict=False)
        ]
        return (*at[: self.axis], *picked, *at[end:])

    def apply(self, *arrays: Array) -> Array:
        source, *indices = arrays
        if not self.size:
            return np.empty(self.shape, self.dtype)
        if len(indices) == 1 and source.flags.c_contiguous:
            return self._taken(source, indices[0])
        key: Any = (*[slice(None)] * self.axis, *indices)
        result: Array = source[key]
        return result

    def _taken(self, source: Array, index: Array) -> Array:
        """`take` is quicker than indexing, and leaves rows whole. Threads share a large one."""
        if self.size < 2 * PIECE_SIZE:
            return np.asarray(source.take(index, self.axis))
        slabs = source.reshape(math.prod(source.shape[: self.axis]), source.shape[self.axis], -1)
        found = pool.empty(self.shape, self.dtype)
        parts = found.reshape(len(slabs), index.size, -1)
        positions, by_slabs = index.reshape(-1), len(slabs) > 1

        def run(piece: slice) -> None:
            rows, places = (piece, slice(None)) if by_slabs else (slice(None), piece)
            # To be able to raise, NumPy would fill a copy of `out`.
            slabs[rows].take(positions[places], 1, parts[rows, places], "clip")

        in_pieces(run, len(slabs) if by_slabs else index.size, self.size)
        return found


class Scatter(Op):
    """`base` after `base.flat[offsets] = values`, where the last of a repeated offset wins.

    `offsets` and `values` have one axis, of the same length, and the offsets are in range. With a
    ufunc, every value is combined into its place in turn, as `ufunc.at` does.
    """

    name = "write"
    ufunc: np.ufunc | None
    fusible = False

    def __init__(self, base: Op, offsets: Op, values: Op, ufunc: np.ufunc | None = None) -> None:
        assert offsets.dtype == INT64 and offsets.ndim == 1 and offsets.shape == values.shape
        super().__init__(base.shape, base.dtype, (base, offsets, values))
        self.ufunc = ufunc

    @property
    def exact(self) -> bool:
        return super().exact or self.ufunc not in (np.add, np.subtract, np.multiply)

    @property
    def work(self) -> int:
        return 4 * self.inputs[1].size

    def demands(self, count: float) -> Iterable[float]:
        return count, self.inputs[1].size, self.inputs[2].size

    def store(self, base: Array, offsets: Array, values: Array) -> None:
        """Make the write, in place, in a row-major array."""
        if self.ufunc is None:
            # NumPy may walk a reversed index backwards, and then the first value would win.
            base.reshape(-1)[np.ascontiguousarray(offsets)] = np.ascontiguousarray(values)
        elif self.ufunc is np.add and _are_counts(values, base):
            counts = np.bincount(offsets, minlength=base.size).reshape(base.shape)
            base += counts.astype(base.dtype) * values[0]
        else:
            self.ufunc.at(base.reshape(-1), offsets, values)

    def apply(self, *arrays: Array) -> Array:
        result = np.array(arrays[0], order="C")
        self.store(result, *arrays[1:])
        return result

    def reads(self, at: Coordinates) -> Sequence[Read]:
        base, offsets, values = self.inputs
        every = Read(offsets, (range(offsets.size),))
        hits = Lookup(every, offsets.size, functools.partial(self._hits, at))
        return Read(base, at), Read(offsets, (hits,)), Read(values, (hits,))

    def _hits(self, at: Coordinates, targets: Array) -> Array:
        """Which of the writes land on the elements at `at`."""
        wanted, targets = np.ravel(ravel(at, self.shape)), np.ravel(targets)
        places = np.minimum(np.searchsorted(wanted, targets), len(wanted) - 1)
        return np.flatnonzero(wanted[places] == targets)

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        before, targets, values = blocks
        if not targets.size:
            return before
        wanted = np.asarray(ravel(at, self.shape))
        places = np.searchsorted(wanted.ravel(), targets.ravel())
        return self.apply(np.broadcast_arrays(before, wanted)[0], places, values.ravel())


def _are_counts(values: Array, base: Array) -> bool:
    """Whether many writes all bring one integer, so that counting them is quicker."""
    return values.strides == (0,) and base.dtype.kind in "iu" and MINOR * base.size < values.size


class Search(Op):
    """How many of a sorted table's entries come before each value: on the `right`, equal ones too.

    Tables lie along the last axis of the first input, whose others broadcast with the values.
    In an `even` vector, arithmetic finds the place to within one entry, and comparisons settle it.
    """

    name = "searchsorted"
    side: Literal["left", "right"]
    even: bool
    fusible = False

    def __init__(
        self, tables: Op, values: Op, side: Literal["left", "right"], even: bool = False
    ) -> None:
        assert tables.dtype == values.dtype != BOOL and (side == "right" or not even)
        shape = broadcast_shapes(self.name, tables.shape[:-1], values.shape)
        super().__init__(shape, INT64, (tables, values))
        self.side, self.even = side, even
        self.cost = 6 * tables.shape[-1].bit_length() + 2

    def demands(self, count: float) -> Iterable[float]:
        return count * self.inputs[0].shape[-1], count

    def reads(self, at: Coordinates) -> Sequence[Read]:
        tables, values = self.inputs
        lane = (*broadcast(at, tables.shape[:-1]), range(tables.shape[-1]))
        return Read(tables, lane), Read(values, broadcast(at, values.shape))

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        return self.apply(*blocks)

    def apply(self, *arrays: Array) -> Array:
        tables, values = arrays
        if math.prod(tables.shape[:-1]) == 1 and values.size > PIECE_SIZE:
            shape = np.broadcast_shapes(tables.shape[:-1], values.shape)
            return self._in_pieces(np.ravel(tables), np.ravel(values), pool.empty(shape, INT64))
        if tables.ndim == 1:
            return np.asarray(np.searchsorted(tables, values, self.side))
        batch = tables.shape[:-1]
        found = np.empty(np.broadcast_shapes(batch, values.shape), INT64)
        values = np.broadcast_to(values, found.shape)
        for at in np.ndindex(batch):
            key: Any = (..., *(k if n > 1 else slice(None) for k, n in zip(at, batch, strict=True)))
            found[key] = np.searchsorted(tables[at], values[key], self.side)
        return found

    @flags.quiet
    def _in_pieces(self, entries: Array, values: Array, found: Array) -> Array:
        find: Callable[..., Any] = _by_arithmetic if self.even else np.searchsorted
        if len(entries) <= _MOST_COMPARED and entries.dtype.kind != "c" and all(entries == entries):
            find = _by_comparing

        def run(piece: slice) -> None:
            found.reshape(-1)[piece] = find(entries, values[piece], self.side)

        in_pieces(run, values.size, values.size)
        return found


def _by_comparing(entries: Array, values: Array, side: str) -> Array:
    """Counts down, so that a NaN, which is below no entry, stays last."""
    found, is_below = np.full(values.size, len(entries), np.uint8), np.empty(values.size, BOOL)
    for entry in entries:
        (np.less_equal if side == "left" else np.less)(values, entry, out=is_below)
        found -= is_below.view(np.uint8)
    return found


def _by_arithmetic(entries: Array, values: Array, side: str) -> Array:
    first, last = float(entries[0]), float(min(entries[-1], np.finfo(entries.dtype).max))
    count, scaled = len(entries) - 1, np.subtract(values, first, dtype=np.float64)
    scaled /= (last - first) / count
    guess: Array = np.fmax(np.fmin(scaled, count - 1, out=scaled), 0, out=scaled).astype(INT64)
    below = (values < entries.take(guess)).view(np.int8)
    below += values < entries[1:].take(guess)
    guess += 2 - below
    return guess


class Repeats(Op):
    """Each position in a vector of counts, as many times as its count. They have been added up."""

    name = "repeat"
    lanes = (0,)
    fusible = False

    def __init__(self, counts: Op, total: int) -> None:
        super().__init__((total,), INT64, (counts,))

    @property
    def work(self) -> int:
        return 8 * self.inputs[0].size + 4 * self.size

    def demands(self, count: float) -> Iterable[float]:
        return (self.inputs[0].size,)

    def reads(self, at: Coordinates) -> Sequence[Read]:
        return [Read(self.inputs[0], whole(self.inputs[0].shape))]

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        return from_lanes(self.apply(*blocks), at)

    def apply(self, *arrays: Array) -> Array:
        found = self._positions(arrays[0])
        # Counts that are computed again may round otherwise than when they were added up.
        return found if len(found) == self.size else np.resize(found, self.size)

    def _positions(self, counts: Array) -> Array:
        return np.arange(counts.size).repeat(counts.reshape(-1))


class Nonzero(Repeats):
    """The same of a mask of any shape: the row-major offsets of its true elements."""

    name = "nonzero"

    @property
    def work(self) -> int:
        return self.inputs[0].size

    def _positions(self, counts: Array) -> Array:
        return np.flatnonzero(counts)

"""Nodes that read or write at positions held in other arrays."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..runtime.types import INT64, Array
from .coordinates import Coordinates, broadcast, ravel
from .movement import Slice
from .node import Lookup, Op, Read
from .pointwise import broadcast_shapes


class Gather(Slice):
    """`source[:, ..., i, j, ...]`: int64 arrays index consecutive axes, starting at `axis`.

    The indices broadcast together, and their shape replaces the axes that they index. They are
    non-negative and in range: either known to be, or passed through a `Check`.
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
        key: Any = (*[slice(None)] * self.axis, *indices)
        result: Array = source[key]
        return result


class Scatter(Op):
    """`base` after `base.flat[offsets] = values`, where the last of a repeated offset wins.

    `offsets` and `values` have one axis, of the same length, and the offsets are in range. With a
    ufunc, every value is combined into its place in turn, as `ufunc.at` does.
    """

    name = "write"
    ufunc: np.ufunc | None
    fusible = False
    exact = True

    def __init__(self, base: Op, offsets: Op, values: Op, ufunc: np.ufunc | None = None) -> None:
        assert offsets.dtype == INT64 and offsets.ndim == 1 and offsets.shape == values.shape
        super().__init__(base.shape, base.dtype, (base, offsets, values))
        self.ufunc = ufunc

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

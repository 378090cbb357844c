"""Nodes that read or write at positions held in other arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..regions.sets import Region, spread
from ..runtime.types import INT64, Array
from .coordinates import Coordinates, along, broadcast, ravel
from .movement import Slice
from .node import Op, Recipe, Request
from .pointwise import broadcast_shapes


class Gather(Slice):
    """`source[:, ..., i, j, ...]`: int64 arrays index consecutive axes, starting at `axis`.

    The indices broadcast together, and their shape replaces the axes that they index. They are
    non-negative and in range: either known to be, or passed through a `Check`.
    """

    parameters: int
    cost = 2

    def __init__(self, source: Op, axis: int, indices: Sequence[Op]) -> None:
        assert all(index.dtype == INT64 for index in indices)
        picked = broadcast_shapes("indexing", *(index.shape for index in indices))
        shape = (*source.shape[:axis], *picked, *source.shape[axis + len(indices) :])
        super().__init__(shape, source.dtype, (source, *indices))
        self.parameters = axis
        self._picked = slice(axis, axis + len(picked))

    def index_requests(self, at: Coordinates) -> list[Request]:
        """The element of each index array that the element at `at` uses."""
        return [Request(i, broadcast(at[self._picked], i.shape)) for i in self.inputs[1:]]

    def indexed_coordinates(self, at: Coordinates, indices: Coordinates) -> Coordinates:
        """Where in the source the element at `at` comes from, given those index elements."""
        return (*at[: self._picked.start], *indices, *at[self._picked.stop :])

    def apply(self, *arrays: Array) -> Array:
        source, *indices = arrays
        if not self.size:
            return np.empty(self.shape, self.dtype)
        key: Any = (*[slice(None)] * self.parameters, *indices)
        result: Array = source[key]
        return result

    def recipe(self, region: Region) -> Recipe:
        def follow(*indices: Array) -> Recipe:
            known = tuple(index.item() if index.size == 1 else index for index in indices)
            at = self.indexed_coordinates(region.at, known)
            return Recipe([Request(self.inputs[0], at)], np.asarray)

        return Recipe(self.index_requests(region.at), follow, staged=True)


class Scatter(Op):
    """`base` after `base.flat[offsets] = values`, where the last of a repeated offset wins.

    `offsets` and `values` have one axis, of the same length, and the offsets are in range. With a
    ufunc, every value is combined into its place in turn, as `ufunc.at` does.
    """

    name = "write"
    parameters: np.ufunc | None
    fusible = False

    def __init__(self, base: Op, offsets: Op, values: Op, ufunc: np.ufunc | None = None) -> None:
        assert offsets.dtype == INT64 and offsets.ndim == 1 and offsets.shape == values.shape
        super().__init__(base.shape, base.dtype, (base, offsets, values))
        self.parameters = ufunc

    @property
    def work(self) -> int:
        return 4 * self.inputs[1].size

    def demands(self, count: float) -> Iterable[float]:
        return count, self.inputs[1].size, self.inputs[2].size

    def store(self, base: Array, offsets: Array, values: Array) -> None:
        """Make the write, in place, in a row-major array."""
        if self.parameters is None:
            # NumPy may walk a reversed index backwards, and then the first value would win.
            base.reshape(-1)[np.ascontiguousarray(offsets)] = np.ascontiguousarray(values)
        else:
            self.parameters.at(base.reshape(-1), offsets, values)

    def apply(self, *arrays: Array) -> Array:
        result = np.array(arrays[0], order="C")
        self.store(result, *arrays[1:])
        return result

    def recipe(self, region: Region) -> Recipe:
        base, offsets, values = self.inputs
        if not offsets.size:
            return Recipe([Request(base, region.at)], np.asarray)

        def follow(targets: Array) -> Recipe:
            targets = spread(targets, offsets.shape)
            wanted = np.asarray(ravel(region.at, self.shape)).reshape(-1)
            places = np.minimum(np.searchsorted(wanted, targets), len(wanted) - 1)
            (hits,) = np.nonzero(wanted[places] == targets)
            if not len(hits):
                return Recipe([Request(base, region.at)], np.asarray)

            def combine(before: Array, written: Array) -> Array:
                whole = spread(before, region.shape)
                return self.apply(whole, places[hits], spread(written, hits.shape))

            return Recipe([Request(base, region.at), Request(values, (along(hits, 1),))], combine)

        return Recipe([Request(offsets, (along(range(offsets.size), 1),))], follow, staged=True)

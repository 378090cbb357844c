"""Nodes that a platform's library computes: matmul, sort, FFT, factorisations."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..regions.sets import Box, Region
from ..runtime.types import BOOL, FLOAT32, Array, DType, Shape, is_half
from .coordinates import Coordinates, broadcast, leading
from .movement import crop
from .node import Op, Recipe, Request
from .origin import here
from .pointwise import broadcast_shapes
from .reduction import from_lanes, lanes_of


def _batch_spans(spans: Sequence[range], shape: Shape) -> list[range]:
    """The part of a broadcast operand's batch axes that some of the result's batches use."""
    return [span or range(1) for span in broadcast(tuple(spans), shape)]


class MatMul(Op):
    """Matrix products over the last two axes of two arrays of one dtype; batches broadcast."""

    fusible = False

    def __init__(self, left: Op, right: Op) -> None:
        assert left.dtype == right.dtype and left.shape[-1] == right.shape[-2]
        batch = broadcast_shapes("matmul", left.shape[:-2], right.shape[:-2])
        super().__init__((*batch, left.shape[-2], right.shape[-1]), left.dtype, (left, right))
        self.inner = left.shape[-1]
        # A tuned product does about this many multiply-adds in the time of one elementwise op.
        self.cost = self.inner // (16 if min(self.shape[-2:]) > 1 else 1) + 1

    def demands(self, count: float) -> Iterable[float]:
        return count * self.inner, count * self.inner

    def factors(self, at: Coordinates, term: Any) -> tuple[Request, Request]:
        """The two elements whose product is term number `term` of the element at `at`."""
        (*batch, row, column), (left, right) = at, self.inputs
        return (
            Request(left, broadcast((*batch, row, term), left.shape)),
            Request(right, broadcast((*batch, term, column), right.shape)),
        )

    def cropped(self, spans: Sequence[range]) -> Op:
        """A smaller node that is one window of this one."""
        (*batch, rows, columns), (left, right) = spans, self.inputs
        terms = range(self.inner)
        return MatMul(
            crop(left, [*_batch_spans(batch, left.shape[:-2]), rows, terms]),
            crop(right, [*_batch_spans(batch, right.shape[:-2]), terms, columns]),
        )

    def apply(self, *arrays: Array) -> Array:
        left, right = arrays
        if is_half(self.dtype):
            left, right = left.astype(FLOAT32), right.astype(FLOAT32)
        product: Array = np.matmul(left, right).astype(self.dtype, copy=False)
        return product

    def recipe(self, region: Region) -> Recipe:
        if not self.inner:
            return Recipe((), lambda: np.zeros((), self.dtype))
        rank = len(region.shape)

        def combine(*blocks: Array) -> Array:
            left, right = (np.moveaxis(lanes_of(b, (self.inner,), rank), 0, -1) for b in blocks)
            if isinstance(region, Box):
                return self.apply(left[..., 0, :], right[..., 0, :, :].swapaxes(-1, -2))
            return self.apply(left[..., None, :], right[..., None])[..., 0, 0]

        return Recipe(self.factors(region.at, *leading((self.inner,), rank)), combine)


class Routine(Op):
    """A library function of each input's last few axes, its *core*, looped over the others.

    `function(xp, *arrays, *options)` takes NumPy or CuPy as `xp`, and whole batches of arrays that
    it must not write into. It is defined at module level, so that plans can be keyed by it.
    """

    fusible = False
    fallible = True

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Op],
        cores: Sequence[int],
        core_shape: Shape,
        dtype: DType,
        options: tuple[Hashable, ...] = (),
    ) -> None:
        self.function = function
        self.cores = tuple(cores)
        self.core_shape = core_shape
        self.options = options
        self.parameters = function, self.cores, len(core_shape), options, here().place
        splits = [source.ndim - core for source, core in zip(inputs, cores, strict=True)]
        self._batches = [source.shape[:k] for source, k in zip(inputs, splits, strict=True)]
        self._extents = [source.shape[k:] for source, k in zip(inputs, splits, strict=True)]
        self._batch = broadcast_shapes(self.name, *self._batches)
        super().__init__((*self._batch, *core_shape), dtype, tuple(inputs))

    @property
    def name(self) -> str:
        return self.function.__name__.strip("_")

    @property
    def work(self) -> int:
        return 16 * max(node.size for node in (self, *self.inputs))

    def demands(self, count: float) -> Iterable[float]:
        return (count * math.prod(extents) for extents in self._extents)

    def cropped(self, spans: Sequence[range]) -> Op:
        """A smaller node that is one window of this one."""
        batch, core = spans[: len(self._batch)], spans[len(self._batch) :]
        inputs = [
            crop(source, [*_batch_spans(batch, own), *map(range, extents)])
            for source, own, extents in zip(self.inputs, self._batches, self._extents, strict=True)
        ]
        lanes = Routine(
            self.function, inputs, self.cores, self.core_shape, self.dtype, self.options
        )
        return crop(lanes, [*(range(len(span)) for span in batch), *core])

    def call(self, xp: Any, *arrays: Any) -> Any:
        # Sorts and searches compare the bytes of bools, of which any but 0 is True.
        arrays = tuple(a.view(np.uint8) != 0 if a.dtype == BOOL else a for a in arrays)
        try:
            return xp.asarray(self.function(xp, *arrays, *self.options), dtype=self.dtype)
        except ValueError as error:
            raise type(error)(f"{error}\n  at {self.origin}: {self.origin.source}") from None

    def apply(self, *arrays: Array) -> Array:
        result: Array = self.call(np, *arrays)
        return result

    def lane_requests(self, at: Coordinates, rank: int) -> list[Request]:
        """The core of each input that the elements at `at` need, in front of a block's `rank`."""
        return [
            Request(source, (*broadcast(at[: len(self._batch)], batch), *leading(extents, rank)))
            for source, batch, extents in zip(
                self.inputs, self._batches, self._extents, strict=True
            )
        ]

    def recipe(self, region: Region) -> Recipe:
        rank = len(region.shape)

        def combine(*blocks: Array) -> Array:
            given = iter(blocks)
            arrays = []
            for source, extents in zip(self.inputs, self._extents, strict=True):
                block = next(given) if source.size else np.empty((), source.dtype)
                lanes = lanes_of(block, extents, rank)
                arrays.append(np.moveaxis(lanes, range(len(extents)), range(-len(extents), 0)))
            core = len(self.core_shape)
            lanes = np.moveaxis(self.apply(*arrays), range(-core, 0), range(core))
            return from_lanes(lanes, region.at[len(self._batch) :])

        requests = self.lane_requests(region.at, rank)
        return Recipe([request for request in requests if request.node.size], combine)

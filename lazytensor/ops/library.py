"""Nodes that a platform's library computes: matmul, sort, FFT, factorisations."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..runtime import pool
from ..runtime.threads import share
from ..runtime.types import BOOL, FLOAT32, Array, DType, Shape, is_half, unrounded
from . import table
from .coordinates import Coordinates, Window, broadcast, from_lanes, whole
from .node import Op, Read
from .origin import here
from .pointwise import broadcast_shapes, cast
from .reduction import Fold

# A tuned product does about this many multiply-adds in the time of one elementwise op.
_PRODUCT_SPEED = 16
# The element-operations that a routine spends on each element of its largest array.
_ROUTINE_COST = 16
# A thread gives a library about this many elements at a time, which stay in its cache.
PIECE_SIZE = 2**16
# LAPACK starts threads of its own for a matrix of more elements than this.
_MOST_SERIAL_SIZE = 96**2


def in_pieces(run: Callable[[slice], object], count: int, size: int) -> None:
    """Share work on `size` elements among threads, as slices of `range(count)`."""
    context = contextvars.copy_context()
    share(lambda *ends: context.copy().run(run, slice(*ends)), count, max(size // PIECE_SIZE, 1))


class MatMul(Fold):
    """Matrix products over the last two axes of two arrays of one dtype; batches broadcast."""

    row, fold = table.MULTIPLY, table.ADD
    fusible = False

    def __init__(self, left: Op, right: Op) -> None:
        assert left.dtype == right.dtype and left.shape[-1] == right.shape[-2]
        batch = broadcast_shapes("matmul", left.shape[:-2], right.shape[:-2])
        super().__init__((*batch, left.shape[-2], right.shape[-1]), left.dtype, (left, right))
        self.terms = left.shape[-1:]

    @staticmethod
    def unrounded(left: Op, right: Op) -> MatMul:
        """The product in the dtype that it accumulates in."""
        dtype = unrounded(left.dtype)
        return MatMul(cast(left, dtype), cast(right, dtype))

    @property
    def inner(self) -> int:
        return self.terms[0]

    @property
    def cost(self) -> int:  # type: ignore[override]
        if self.fusible:
            return self.inner
        return self.inner // (_PRODUCT_SPEED if min(self.shape[-2:]) > 1 else 1) + 1

    def reads(self, at: Coordinates) -> Sequence[Read]:
        (*batch, row, column, term), (left, right) = at, self.inputs
        return (
            Read(left, broadcast((*batch, row, term), left.shape)),
            Read(right, broadcast((*batch, term, column), right.shape)),
        )

    def partial(self, terms: Window, *blocks: Array) -> Any:
        left, right = (np.moveaxis(block, 0, -1) for block in blocks)
        if left.ndim > 2 and left.shape[-2] == right.shape[-3] == 1:
            return self.apply(left[..., 0, :], right[..., 0, :, :].swapaxes(-1, -2))
        return self.apply(left[..., None, :], right[..., None])[..., 0, 0]

    def apply(self, *arrays: Array) -> Array:
        left, right = arrays
        if is_half(self.dtype):
            left, right = left.astype(FLOAT32), right.astype(FLOAT32)
        product: Array = np.matmul(left, right).astype(self.dtype, copy=False)
        return product


class Routine(Op):
    """A library function of each input's last few axes, its *core*, looped over the others.

    `function(xp, *arrays, *options)` takes NumPy or CuPy as `xp`, and whole batches of arrays that
    it must not write into. It is defined at module level, so that plans can be keyed by it.

    If it returns a tuple, each `part` is a node. A plan makes one call for all those siblings.
    """

    function: Callable[..., Any]
    cores: tuple[int, ...]
    options: tuple[Hashable, ...]
    part: int | None
    place: Hashable
    """Its errors name a line, so a plan serves only that line."""
    fusible = False
    fallible = True
    varies = False
    """Whether libraries give different answers that are all right, as for a partition."""

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Op],
        cores: Sequence[int],
        core_shape: Shape,
        dtype: DType,
        options: tuple[Hashable, ...] = (),
        part: int | None = None,
    ) -> None:
        self.function, self.cores, self.options = function, tuple(cores), options
        self.part, self.place = part, here().place
        batches = (s.shape[: s.ndim - core] for s, core in zip(inputs, cores, strict=True))
        batch = broadcast_shapes(self.name, *batches)
        super().__init__((*batch, *core_shape), dtype, tuple(inputs))
        self.lanes = tuple(range(len(batch), self.ndim))

    @property
    def core_shape(self) -> Shape:
        return self.shape[self.ndim - len(self.lanes) :]

    @property
    def name(self) -> str:
        return self.function.__name__.strip("_")

    @property
    def exact(self) -> bool:
        return super().exact and not self.varies

    @property
    def work(self) -> int:
        return _ROUTINE_COST * max(node.size for node in (self, *self.inputs))

    @property
    def starts_threads(self) -> bool:
        """Whether its matrices are so large that LAPACK shares each among threads of its own."""
        sizes = [math.prod(core) for _, _, core in self._splits()]
        return max(self.cores) > 1 and max(sizes) > _MOST_SERIAL_SIZE

    def _splits(self) -> Iterable[tuple[Op, Shape, Shape]]:
        """Each input, with its batch and its core."""
        for source, core in zip(self.inputs, self.cores, strict=True):
            yield source, source.shape[: source.ndim - core], source.shape[source.ndim - core :]

    def demands(self, count: float) -> Iterable[float]:
        return (count * math.prod(core) for _, _, core in self._splits())

    def reads(self, at: Coordinates) -> Sequence[Read]:
        at = at[: self.ndim - len(self.lanes)]
        return [Read(s, (*broadcast(at, batch), *whole(core))) for s, batch, core in self._splits()]

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        return from_lanes(self.apply(*blocks), at[self.ndim - len(self.lanes) :])

    def call(self, xp: Any, arrays: Sequence[Any], wanted: Sequence[Any]) -> list[Any]:
        """The values of this node or of its siblings, from one call."""
        # Sorts and searches compare the bytes of bools, of which any but 0 is True.
        arrays = [a.view(np.uint8) != 0 if a.dtype == BOOL else a for a in arrays]
        try:
            threaded = xp is np and self._over_batch(arrays, wanted)
            return threaded or self._parts(xp, arrays, wanted)
        except ValueError as error:
            raise type(error)(self.origin.cite(error)) from None

    def _parts(self, xp: Any, arrays: Sequence[Any], wanted: Sequence[Any]) -> list[Any]:
        found = self.function(xp, *arrays, *self.options)
        return [xp.asarray(found if n.part is None else found[n.part], n.dtype) for n in wanted]

    def _over_batch(self, arrays: Sequence[Array], wanted: Sequence[Routine]) -> list[Array]:
        """The same from all threads, each on pieces of a large batch; otherwise nothing."""
        if (size := max(array.size for array in arrays)) < 2 * PIECE_SIZE:
            return []
        ends = [array.ndim - core for array, core in zip(arrays, self.cores, strict=True)]
        batch = np.broadcast_shapes(*(a.shape[:end] for a, end in zip(arrays, ends, strict=True)))
        cores = [array.shape[end:] for array, end in zip(arrays, ends, strict=True)]
        if math.prod(batch) < 2 or self.starts_threads:
            return []
        spread = [np.broadcast_to(a, batch + core) for a, core in zip(arrays, cores, strict=True)]
        results = [pool.empty(batch + node.core_shape, node.dtype) for node in wanted]
        axis = int(np.argmax(batch))

        def run(piece: slice) -> None:
            key = (*[slice(None)] * axis, piece)
            parts = self._parts(np, [array[key] for array in spread], wanted)
            for result, part in zip(results, parts, strict=True):
                result[key] = part

        in_pieces(run, batch[axis], size)
        return results

    def apply(self, *arrays: Array) -> Array:
        result: Array = self.call(np, arrays, [self])[0]
        return result


def scale_of(name: str, points: int, norm: object) -> float:
    """What one of NumPy's Fourier transforms multiplies its sums by."""
    is_scaled = (norm == "forward") != name.startswith("i")
    return 1 / math.sqrt(points) if norm == "ortho" else 1 / points if is_scaled else 1

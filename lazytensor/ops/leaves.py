"""Nodes with no array for an input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..runtime.buffer import Buffer
from ..runtime.errors import TraceError
from ..runtime.types import INT64, Array, DType, Shape
from .coordinates import Coordinates, block_shape, positions_of, separable
from .node import MAX_SIZE, Op
from .origin import Origin


class Stored(Op):
    """Values in memory: an input, or a result whose history has been dropped."""

    def __init__(self, buffer: Buffer, forgotten: bool = False) -> None:
        super().__init__(buffer.shape, buffer.dtype, ())
        self.state.buffer, self.state.depth, self.state.forgotten = buffer, 0, forgotten

    @property
    def name(self) -> str:
        return "stored" if self.state.forgotten else "input"


class Constant(Op):
    """One scalar. Kernels take it as an argument, so a new value compiles nothing."""

    shape = ()
    size = 1

    def __init__(self, value: Array, origin: Origin) -> None:
        self.value = value
        self.dtype = value.dtype
        self.origin = origin
        self._attach(())

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        return self.value


class Parameter(Op):
    """A stand-in for values that arrive later: in a plan, or while `jit` traces a function."""

    frozen: bytes | None = None
    """The bits of a scalar that will be the same on every run of the plan."""

    def __init__(self, shape: Shape, dtype: DType, scalar: bool = False) -> None:
        super().__init__(shape, dtype, ())
        self.scalar = scalar
        """Whether a `Constant` will take its place, rather than a buffer."""
        # Nothing that depends on it can be stored.
        self.state.reach = MAX_SIZE

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        raise TraceError(
            "a value that depends on an argument of a jit function was needed while tracing it "
            "(by if, bool, int, float, a mask or a NumPy call). Use where, take it out of the "
            "function, or list the argument in static="
        )


class External(Op):
    """An array that is read a part at a time, from a file or from another library.

    `reader` takes some positions on each axis, and returns those elements in memory of their own.
    """

    fusible = False
    fallible = True
    cost = 1

    def __init__(
        self, shape: Shape, dtype: DType, reader: Callable[[tuple[Any, ...]], Array]
    ) -> None:
        super().__init__(shape, dtype, ())
        self.reader = reader

    def read_grid(self, axes: Sequence[range | Array]) -> Array:
        return self.reader(tuple(axes))

    def read_points(self, at: Coordinates) -> Array:
        points = zip(*(coordinate.tolist() for coordinate in at), strict=True)
        return np.concatenate([self.read_grid([range(k, k + 1) for k in p]) for p in points], None)

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        scattered = separable(at) is None
        found = self.read_points(at) if scattered else self.read_grid([*map(positions_of, at)])
        return np.asarray(found, self.dtype, order="C").reshape(block_shape(at))


class Linear(Op):
    """The int64 ramp 0, 1, 2 ..., which `arange` and `linspace` scale."""

    cost = 1

    def __init__(self, count: int) -> None:
        super().__init__((count,), INT64, ())

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        return np.asarray(at[0])

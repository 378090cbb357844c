"""Where an array's elements lie in a run of memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..ops.indexed import Gather
from ..ops.leaves import Stored
from ..ops.movement import transpose
from ..ops.node import Op
from ..runtime.buffer import Buffer
from ..runtime.platform import Platform
from ..runtime.types import DType, Shape
from ..tensor.handle import Handle
from ..tensor.positions import offsets, ramp
from ..tensor.views import row_major, view_offset, view_strides


class Strided(NamedTuple):
    """Element `at` is at `start + sum(at * strides)`, counting in elements."""

    shape: Shape
    strides: Sequence[int]
    start: int = 0

    @staticmethod
    def whole(shape: Shape) -> Strided:
        return Strided(shape, row_major(shape))

    @staticmethod
    def of_view(tensor: Handle) -> Strided | None:
        """A tensor within its storage, unless it shows that in another dtype."""
        storage, stages, size = tensor._cell.node, tensor._stages, tensor.dtype.itemsize
        strides = view_strides(storage, stages)
        if strides is None or any(stage.dtype is not None for stage in stages):
            return None
        steps = [stride // size for stride in strides]
        return Strided(tensor.shape, steps, view_offset(storage, stages) // size).plain()

    @staticmethod
    def of_array(array: Any) -> Strided:
        """Another library's array, within a run that starts at its lowest address."""
        size = array.dtype.itemsize
        if any(stride % size for stride in array.strides):
            raise BufferError(f"strides {array.strides} are not whole elements of {array.dtype}")
        found = Strided(tuple(array.shape), [stride // size for stride in array.strides]).plain()
        return found._replace(start=-sum(min(reach, 0) for reach in found._reaches()))

    def plain(self) -> Strided:
        """The same, with row-major strides wherever a stride makes no difference."""
        if 0 in self.shape:
            return Strided.whole(self.shape)
        axes = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return self._replace(strides=[given if n > 1 else dense for n, given, dense in axes])

    def _reaches(self) -> list[int]:
        return [max(n - 1, 0) * stride for n, stride in zip(self.shape, self.strides, strict=True)]

    @property
    def span(self) -> int:
        """The number of elements from the lowest address to the highest."""
        return 0 if 0 in self.shape else 1 + sum(map(abs, self._reaches()))

    def dense_order(self) -> list[int] | None:
        """The order of the axes that makes the array row-major, if one does."""
        if self == Strided.whole(self.shape)._replace(start=self.start):
            return list(range(len(self.shape)))
        order = sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])
        dense = zip(order, row_major(tuple(self.shape[axis] for axis in order)), strict=True)
        packed = all(self.shape[axis] == 1 or self.strides[axis] == step for axis, step in dense)
        return order if packed else None

    def node(self, platform: Platform, run: Any, dtype: DType, borrowed: bool) -> Op:
        """A node with the array's values, given a platform's data for its whole span."""
        order = self.dense_order()
        shape = (self.span,) if order is None else tuple(self.shape[axis] for axis in order)
        buffer = Buffer(platform, platform.reshape(run, shape), shape, dtype)
        buffer._borrowed = borrowed
        if order is not None:
            return transpose(Stored(buffer), [order.index(axis) for axis in range(len(order))])
        ramps = [ramp(n, len(self.shape) - 1 - axis) for axis, n in enumerate(self.shape)]
        terms = list(zip(ramps, self.strides, strict=True))
        return Gather(Stored(buffer), 0, [offsets(self.start, terms)])

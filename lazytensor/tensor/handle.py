"""The core of a tensor: a view onto a cell, which can be read, evaluated or written."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ..engine.evaluation import enqueue
from ..ops.movement import broadcast_to, reshape
from ..ops.node import MAX_RANK, MAX_SIZE, Access, Enqueue, Op, past_limits
from ..runtime.buffer import Buffer
from ..runtime.selector import PlatformLike
from ..runtime.types import Array, DType, Shape
from .cell import Cell
from .tracing import current, note, under_way
from .views import Mapping, Reshaping, Stage, view_strides


class Handle(Access, Enqueue):
    """What `Tensor` is made of, without NumPy's methods."""

    __slots__ = ("__weakref__", "_cell", "_dtype", "_evaluated", "_scalar", "_shape", "_stages")

    _shape: Shape
    _dtype: DType
    _cell: Cell
    _stages: tuple[Stage, ...]
    _scalar: bool
    """Whether it stands for a NumPy scalar: it then has no views, and `+=` rebinds it."""
    _evaluated: tuple[int, Op] | None
    """A view's own evaluated node, with the version of the cell that it shows."""

    @classmethod
    def _of(cls, node: Op, scalar: bool = False) -> Self:
        """A new array that holds a node."""
        tensor = object.__new__(cls)
        tensor._cell = Cell(node)
        tensor._stages = ()
        tensor._scalar = scalar
        tensor._shape = node.shape
        tensor._dtype = node.dtype
        return tensor

    @classmethod
    def _on(cls, cell: Any) -> Self:
        """The whole of some existing storage."""
        tensor = object.__new__(cls)
        tensor._cell, tensor._stages, tensor._scalar = cell, (), False
        tensor._shape, tensor._dtype = cell.node.shape, cell.node.dtype
        return tensor

    def _view(self, stage: Stage) -> Self:
        """A view through one more stage: a copy where NumPy's would be."""
        if len(stage.shape) > MAX_RANK or math.prod(stage.shape) > MAX_SIZE:
            raise past_limits(stage.shape)
        stages = self._stages
        merged = stage.after(stages[-1]) if stages else None
        stages = (*stages[:-1], merged) if merged else (*stages, stage)
        copies = type(stage) is Reshaping and self._strides(stages) is None
        if copies or self._scalar:
            return self._of(stage.node(self._node))
        view = object.__new__(type(self))
        view._cell = self._cell
        view._stages = stages
        view._scalar = False
        view._evaluated = None
        view._shape = stage.shape
        view._dtype = self.dtype if stage.dtype is None else stage.dtype
        return view

    def _strides(self, stages: Sequence[Stage]) -> Sequence[int] | None:
        """The strides, in bytes, of a view of this storage, if strides can describe it."""
        if under_way and (trace := current.get()) is not None:
            trace.measured.add(self._cell)
        return view_strides(self._cell.node, stages)

    @property
    def op(self) -> Op:
        """The node that gives the tensor's current values."""
        return self._node

    @property
    def _node(self) -> Op:
        if under_way:
            note(self._cell)
        node = self._cell.node
        if self._stages:
            if self._evaluated is not None:
                if self._evaluated[0] == self._cell.version:
                    return self._evaluated[1]
                self._evaluated = None
            for stage in self._stages:
                node = stage.node(node)
        return node

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of the elements."""
        return self._dtype

    @property
    def size(self) -> int:  # type: ignore[override]
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    def read_value(self, offset: int | Sequence[int]) -> np.generic:
        """One element, by row-major offset or by coordinates, computing only what it needs."""
        value: np.generic = self._node.read_value(offset)
        return value

    def enqueue(self, platform: PlatformLike | None = None) -> Buffer:
        """Start computing the elements, on the named platform or on the best one."""
        if not self._stages:
            return enqueue([self._node], platform)[0]
        return enqueue_all([self], platform)[0]

    def numpy(self) -> Array:
        """The elements, as a read-only NumPy array that never changes."""
        if under_way:
            note(self._cell)
        buffer = self._cell.node.buffer
        if buffer is None:
            return self.enqueue().numpy()
        if not self._stages:
            return buffer.numpy()
        stage, *others = self._stages
        # A small view is copied, so that it doesn't stop writes from being made in place.
        shares = type(stage) is Mapping and not others and 8 * self.size > buffer.size
        if isinstance(stage, Mapping) and shares and buffer._resident("host"):
            return stage.axes.view(buffer.numpy())
        node = self._node
        return (node.buffer or self.enqueue()).numpy()

    def read(self) -> Array:
        """The same as `numpy`."""
        return self.numpy()

    def _assign(self, value: Op) -> None:
        """Write a node of this dtype over every element."""
        if not all(stage.writable for stage in self._stages):
            raise ValueError("assignment destination is read-only")
        if value.shape != self._shape:
            value = _fitted(value, self._shape)
        if 0 in self._shape:
            return
        if self._stages:
            self._cell.write(self._stages, value)
        else:
            self._cell.rebind(broadcast_to(value, self._shape))
        self._cell.settle()

    def _update(self, change: Callable[[Op], Op]) -> None:
        """Write `change` of the current values over them, as one step."""
        self._assign(change(self._node))

    def _lend(self) -> Array:
        """The tensor's memory, writable, with the strides that the tensor reports."""
        raise NotImplementedError


def _fitted(value: Op, shape: Shape) -> Op:
    """A value without the leading axes that a target lacks, checked to broadcast to it."""
    extra = max(value.ndim - len(shape), 0)
    pairs = zip(reversed(value.shape), reversed(shape), strict=False)
    if math.prod(value.shape[:extra]) != 1 or any(n not in (1, m) for n, m in pairs):
        raise ValueError(f"could not broadcast a value of shape {value.shape} into shape {shape}")
    return reshape(value, value.shape[extra:])


def enqueue_all(tensors: Sequence[Handle], platform: PlatformLike | None) -> list[Buffer]:
    """Evaluate tensors together. A view keeps its result until its storage is written."""
    versions = [tensor._cell.version for tensor in tensors]
    nodes = [tensor._node for tensor in tensors]
    buffers = enqueue(nodes, platform)
    for tensor, version, node in zip(tensors, versions, nodes, strict=True):
        if tensor._stages and node.buffer is not None:
            tensor._evaluated = version, node
    return buffers

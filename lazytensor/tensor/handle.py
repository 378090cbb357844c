"""The core of a tensor: a view onto a cell, which can be read, evaluated or written."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..engine import strictness
from ..engine.evaluation import aside, enqueue
from ..engine.policy import is_affordable
from ..ops.graph import pending
from ..ops.leaves import External, Stored
from ..ops.movement import broadcast_to, reshape
from ..ops.node import (
    LARGE_SIZE,
    MAX_RANK,
    MAX_SIZE,
    MINOR,
    Access,
    Enqueue,
    Op,
    graph_lock,
    past_limits,
)
from ..ops.state import Claim
from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.selector import PlatformLike
from ..runtime.types import Array, DType, Shape
from .cell import Cell, written
from .deferral import demand
from .fields import WRITE, Core, computed
from .late import handed
from .partial_loans import kind_for
from .tracing import current, note, under_way
from .views import Mapping, Reshaping, Stage, laid_over, view_strides

# Up to this many bytes are computed so that a minor view of them can be lent.
_MOST_LENT_UNASKED = 64 << 20

_blank = Core.__new__


class Handle(Core, Access, Enqueue):
    """What `Tensor` is made of, without NumPy's methods."""

    __slots__ = ("__weakref__",)

    if TYPE_CHECKING:
        _shape: Shape
        _dtype: DType
        _cell: Cell
        _stages: tuple[Stage, ...]
        _scalar: bool
        _evaluated: tuple[int, Op, Claim] | None

    @classmethod
    def _of(cls, node: Op, scalar: bool = False) -> Self:
        """A new array that holds a node."""
        return _blank(cls)._show(Cell(node), (), node.shape, node.dtype, scalar)  # type: ignore[no-any-return]

    @classmethod
    def _on(cls, cell: Any) -> Self:
        """The whole of some existing storage."""
        return _blank(cls)._show(cell, (), cell.node.shape, cell.node.dtype, False)  # type: ignore[no-any-return]

    def _restage(self, stages: tuple[Stage, ...], scalar: bool = False) -> None:
        """Show the same elements through other stages, or as a scalar."""
        self._show(self._cell, stages, self._shape, self._dtype, scalar)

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
        cell = self._cell
        if cell.base is None:
            cell.base = weakref.ref(self)
        dtype = self._dtype if stage.dtype is None else stage.dtype
        return _blank(type(self))._show(cell, stages, stage.shape, dtype, False)  # type: ignore[no-any-return]

    def _strides(self, stages: Sequence[Stage]) -> Sequence[int] | None:
        """The strides, in bytes, of a view of this storage, if strides can describe it."""
        if under_way and (trace := current.get()) is not None:
            trace.measured.add(self._cell)
        return view_strides(self._cell.node, stages)

    @property
    def op(self) -> Op:
        """The node that gives the tensor's current values."""
        node = self._node
        if node.state.forgotten and node.buffer is not None and type(node) is not Stored:
            return Stored(node.buffer._kept(), forgotten=True)
        node.state.escaped = True
        return node

    @property
    def _node(self) -> Op:
        """The same, for our own use: a node that is kept for later needs a claim."""
        cell = self._cell
        node = cell.node
        if cell.thread != get_ident():
            if self._stages and cell.loan is not None:
                return self._picked(lambda view: view)
            node = cell.current()
        if under_way:
            note(cell)
        if not self._stages:
            return node
        if self._evaluated is not None:
            if self._evaluated[0] == cell.version:
                return self._evaluated[1]
            self._evaluated = None
        return self._through(node)

    def _through(self, storage: Op) -> Op:
        for stage in self._stages:
            storage = stage.node(storage)
        return storage

    def _picked(self, pick: Callable[[Op], Op]) -> Op:
        """`pick` of the tensor's node. A minor part of a large loan costs only its own size."""
        cell = self._cell
        if (loan := cell.loan) is None:
            return pick(self._node)
        if cell.node.size >= LARGE_SIZE and loan.is_dear_to_read and current.get() is None:
            part = pick(self._through(loan.fleeting(cell.node)))
            if MINOR * part.size <= cell.node.size:
                found = Stored(aside([part], selector.named("host"))[0].wait())
                found.pin = cell.node.pin
                return found
        return pick(self._through(self._on(cell)._node))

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
        return self._size if self._fields is None else math.prod(self._shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    def read_value(self, offset: int | Sequence[int]) -> np.generic:
        """One element, by row-major offset or by coordinates, computing only what it needs."""
        value: np.generic = self._node.read_value(offset)
        return value

    def numpy(self) -> Array:
        """The elements, as a read-only NumPy array that never changes."""
        # A cell would cost more than a copy, and so would the next hot write after it.
        if self._size < LARGE_SIZE and (self._fields is None or _is_hot_written(self)):
            value = np.array(computed(self), order="C")
            value.flags.writeable = False
            return value
        demand((self,))
        if not self._stages:
            node = self._node
            return (node.state.buffer or enqueue([node])[0]).numpy()
        stage, *others = self._stages
        # A minor view is copied, so that it doesn't stop writes from being made in place.
        if not others and isinstance(stage, Mapping) and MINOR * self.size > self._cell.node.size:
            buffer = self._on(self._cell)._node.buffer
            if buffer is not None and buffer._resident("host"):
                return stage.axes.view(buffer.numpy())
        return (self._node.buffer or self.enqueue()).numpy()

    def read(self) -> Array:
        """The same as `numpy`."""
        return self.numpy()

    def _assign(self, value: Op) -> None:
        """Write a node of this dtype over every element."""
        self._write(lambda storage: value)

    def _update(self, change: Callable[[Op], Op]) -> None:
        """Write `change` of the current values over them, as one step."""
        self._write(lambda storage: change(self._through(storage)))

    def _write(self, value_given: Callable[[Op], Op]) -> None:
        stages, shape = self._stages, self._shape
        if not all(stage.writable for stage in stages):
            raise ValueError("assignment destination is read-only")
        if strictness.is_strict():
            strictness.check(value_given(self._cell.current()))

        def change(storage: Op) -> Op:
            value = value_given(storage)
            value = value if value.shape == shape else _fitted(value, shape)
            if 0 in shape:
                return storage
            return written(storage, stages, value) if stages else broadcast_to(value, shape)

        self._cell.update(change)
        self._array = None

    @property
    def _is_lent_packed(self) -> bool:
        """Whether it is a view of storage that is too dear to compute for its sake.

        It is then lent as a read-only, row-major copy, and reports the strides of one.
        """
        cell = self._cell
        storage = cell.node
        if not self._stages or storage.buffer is not None or cell.loan is not None:
            return False
        if not is_affordable(storage):
            return True
        if MINOR * self.size > storage.size or storage.nbytes <= _MOST_LENT_UNASKED:
            return False
        with graph_lock:
            return _is_orphan(cell) or any(isinstance(n, External) for n in pending([storage]))

    def _lend(self) -> Array:
        """The tensor's memory, writable, with the strides that the tensor reports."""
        if self._scalar:
            return np.array(self.numpy())
        demand((self,))
        if self._is_lent_packed:
            return self.numpy()
        cell, stages = self._cell, self._stages
        loan = cell.loan
        on_device = loan is not None and loan.platform.memory != "host" and not loan.is_over
        if current.get() or on_device or not all(stage.writable for stage in stages):
            return laid_over(self._on(cell).numpy(), stages)
        return laid_over(cell.lend(selector.named("host"), kind_for(cell), stages), stages)


def _is_hot_written(tensor: Handle) -> bool:
    memory = tensor._memory
    return memory is not None and memory.access == WRITE and computed(tensor) is not None


def _is_orphan(cell: Cell) -> bool:
    """Whether only views are left of some storage."""
    return cell.base is not None and cell.base() is None and cell.node.state.has_one_holder


def _fitted(value: Op, shape: Shape) -> Op:
    """A value without the leading axes that a target lacks, checked to broadcast to it."""
    extra = max(value.ndim - len(shape), 0)
    pairs = zip(reversed(value.shape), reversed(shape), strict=False)
    if math.prod(value.shape[:extra]) != 1 or any(n not in (1, m) for n, m in pairs):
        raise ValueError(f"could not broadcast a value of shape {value.shape} into shape {shape}")
    return reshape(value, value.shape[extra:])


def enqueue_all(tensors: Sequence[Handle], platform: PlatformLike | None) -> list[Buffer]:
    """Evaluate tensors together. A view keeps its result until its storage is written.

    Where only views are left of large pending storage, the first to be evaluated are computed
    alone. Their values are then laid into it, so that every other view sees the same bits.
    """
    demand(tensors, platform)
    if platform is None and (late := handed(tensors)):
        return late
    if not any([tensor._stages for tensor in tensors]):  # noqa: C419  A generator is slower.
        return [buffer._kept() for buffer in enqueue([each._node for each in tensors], platform)]
    versions = [tensor._cell.version for tensor in tensors]
    nodes = [tensor._node for tensor in tensors]
    alone = {
        tensor._cell: tensor._cell.node
        for tensor in tensors
        if tensor._stages and tensor._cell.node.size >= LARGE_SIZE and not tensor._cell.version
        if not tensor._cell.node.buffer and _is_orphan(tensor._cell)
        if all(type(stage) in (Mapping, Reshaping) and stage.writable for stage in tensor._stages)
    }
    buffers = enqueue(nodes, platform, set(alone.values()))
    for tensor, version, node in zip(tensors, versions, nodes, strict=True):
        if tensor._stages and node.buffer is not None:
            cell = tensor._cell
            with graph_lock:
                if cell.node is alone.get(cell) and not cell.node.buffer and node.size:
                    cell.rebind(written(cell.node, tensor._stages, node))
                    version = cell.version
            tensor._evaluated = version, node, node.state.claim()
    return [buffer._kept() for buffer in buffers]

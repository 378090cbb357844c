"""Passes a tensor between the graph and the NumPy arrays that hot work runs on."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ..engine.costs import EAGER_SIZE, REGION_NODE
from ..engine.evaluation import flush
from ..engine.history import history, step_of
from ..engine.ownership import is_private, owns_memory
from ..engine.policy import is_worth_buying
from ..engine.retention import past
from ..ops.leaves import Constant
from ..ops.movement import AxisMap, AxisView
from ..ops.node import LARGE_SIZE, Op, graph_lock
from ..ops.origin import Origin, attributed
from ..runtime.interrupts import uninterrupted
from ..runtime.settings import settings
from ..runtime.types import Array, as_dtype
from .cell import Cell
from .fields import WRITE, Memory, computed
from .handle import Handle
from .intake import adopt
from .keeping import keep, origin_of, unshare
from .recorder import view_step
from .striding import dense_order, stage_of
from .views import Mapping, Stage, laid_over


class Hot(Handle):
    """A handle that can have a cell for its array, or an array for its cell."""

    __slots__ = ()

    def _record(self) -> Any:
        array = computed(self)
        scalar, dtype = type(array) is not np.ndarray, as_dtype(array.dtype)
        origin = origin_of(self._step if self._memory is None else self._memory.step, self._place)
        with graph_lock, attributed(origin):
            if self._fields is None:
                stages: tuple[Stage, ...] = ()
                if scalar:
                    constant = Constant(np.array(array, dtype), origin)
                    constant.state.forgotten, constant.state.step = True, self._step
                    cell = Cell(constant, new=False)
                else:
                    cell, stages = self._recorded_array(origin)
                self._evaluated = None
                self._fields = cell, stages, array.shape, dtype, scalar
        return self._fields

    def _recorded_array(self, origin: Origin) -> tuple[Cell, tuple[Stage, ...]]:
        array, memory = self._array, self._memory
        if memory is None or not array.size:
            self._memory = memory = Memory(array, WRITE, None, weakref.ref(self))
            memory.step = self._step if array.size else 0
        if memory.cell is None:
            rows = memory.array.transpose(dense_order(memory.array))
            if memory.step and not memory.array.flags.c_contiguous:
                unshare(keep(self))
                memory.step = view_step(memory.array, memory.step, rows, None)
            memory.array = rows
            cell = Cell(_unrecorded(memory.array, origin), new=False)
            cell.base = memory.base
            cell.expose(memory)
            memory.cell = cell
        if memory.base is None or memory.base() is not self:
            return memory.cell, (stage_of(memory.array, array),)
        if array.flags.c_contiguous:
            return memory.cell, ()
        back = AxisMap.permuting(memory.array.shape, np.argsort(dense_order(array)).tolist())
        return memory.cell, (Mapping(AxisView, back, owns=True),)

    def _expose(self, access: int, picking: bool = False) -> Any:
        # The nodes that an evaluation makes for itself are no run of the user's call.
        with attributed(self._cell.node.origin):
            return self._exposed(access, picking)

    def _exposed(self, access: int, picking: bool) -> Any:
        cell, stages = self._cell, self._stages
        # Another thread may be writing through them, and recording that.
        with graph_lock:
            self._array = self._memory = None
        if cell.node.pin or cell.loan is not None or self._dtype.kind == "V":
            return None
        if any(stage.dtype is not None or stage.holds_nodes for stage in stages):
            return None
        # A large operand is likely to be fused with what follows.
        buying = picking or access == WRITE or self._size < EAGER_SIZE
        if self._scalar:
            found = _on_host(cell, buying)
            self._array = None if found is None else found[()]
            return self._array
        memory = cell.exposed()
        if memory is None or memory.access < access:
            if _on_host(cell, buying) is None:
                return None
            with graph_lock, uninterrupted():
                memory = _exposed(cell, access)
        if memory is None:
            return None
        if not stages and cell.base is None:
            cell.base = weakref.ref(self)
        # The view of `x[i][j] = y` is about to go, and the right to write would go with it.
        base = cell.base and cell.base()
        if access == WRITE and base is not None and base._cell is cell and not base._stages:
            base._memory, base._array = memory, memory.array
        array = _viewed(memory.array, stages)
        self._memory, self._array = memory, array
        return array


def _viewed(storage: Array, stages: tuple[Stage, ...]) -> Array:
    if not stages:
        return storage
    first, *others = stages
    if isinstance(first, Mapping) and first.writable and not (first.reorders or others):
        return first.axes.view(storage)
    return laid_over(storage, stages)


def _unrecorded(array: Array, origin: Origin) -> Op:
    node = adopt(array)
    node.origin, node.state.forgotten = origin, True
    return node


def _on_host(cell: Cell, buying: bool) -> Array | None:
    """A cell's values, if they are in host memory, or if `buying` them is worth while now."""
    node = cell.current()
    if type(node) is Constant:
        return node.value
    if node.buffer is None and buying:
        cell.rent += REGION_NODE
        if is_worth_buying(node, cell.rent):
            flush(node)
    buffer = node.buffer
    if buffer is None or buffer.platform.memory != "host" or buffer._failure is not None:
        return None
    return buffer._host()


def _exposed(cell: Cell, access: int) -> Memory | None:
    """A cell's memory. To be written, it must be the cell's alone, or else worth a copy."""
    node = cell.current()
    array = node.value if type(node) is Constant else node.buffer and node.buffer._data
    if type(array) is not np.ndarray or not array.flags.writeable or cell.loan is not None:
        return None
    memory = cell.exposed()
    if access == WRITE:
        cell.rent += REGION_NODE
        is_taken = node.size >= LARGE_SIZE and owns_memory(node) and is_private(node)
        if not is_taken and cell.rent < node.size:
            return None
        step = step_of(node) if settings.history_limit else 0
        if memory is not None:
            # The value that is about to be written may be a view of it.
            memory.step = step
        if is_taken:
            history.spare([node], 0)
            node.buffer._lose()  # type: ignore[union-attr]
        else:
            array, memory = array.copy(), None
        cell.rebind(_unrecorded(array, node.origin))
        # A device would serve a few writes at a step, but not so many that history has paused.
        if node.buffer and not past.is_paused:
            cell.node.buffer._rent = node.buffer._rent  # type: ignore[union-attr]
        memory = memory or Memory(array, access, cell, None)
        memory.step = step
    if memory is None:
        memory = Memory(array, access, cell, None)
    memory.access = access
    cell.expose(memory)
    cell.rent = 0
    return memory

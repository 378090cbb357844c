"""Makes a tensor's memory safe for another library to write into."""

from __future__ import annotations

from sys import getrefcount
from types import SimpleNamespace
from typing import Any

from ..engine.evaluation import enqueue, is_storable
from ..engine.history import history
from ..ops.leaves import Stored
from ..ops.node import LARGE_SIZE, Op, graph_lock, pending
from ..runtime import pool, selector
from ..runtime.buffer import Buffer
from ..runtime.counters import counters
from ..runtime.platform import Platform
from ..tensor.cell import Cell
from ..tensor.layout import Flags
from ..tensor.tensor import Tensor
from ..tensor.tracing import refuse_if_tracing
from .strided import Strided


def _references(holder: object, name: str) -> int:
    return getrefcount(getattr(holder, name))


_ONLY_HOLDER = _references(SimpleNamespace(held=object()), "held")


def home(tensor: Tensor) -> Platform:
    """Evaluate a tensor, and say where it is lent from: a CUDA device, or else the host."""
    refuse_if_tracing("an export")
    with graph_lock:
        if tensor._stages and tensor._cell.node.buffer is None:
            _drop_unseen(tensor)
        storage = tensor._cell.node
        buffer = storage.buffer or (storage if is_storable(storage) else tensor).enqueue()
    if buffer._failure is not None:
        raise buffer._failure
    platform = selector.named(storage.pin) if storage.pin else buffer.platform
    return platform if platform.name == "cuda" else selector.named("host")


def _drop_unseen(view: Tensor) -> None:
    """If nothing else can see a view's pending storage, only the view needs computing."""
    if _references(view, "_cell") == _ONLY_HOLDER and Flags(view).writeable:
        view._cell, view._stages = Cell(view._node), ()


def obstacle(tensor: Tensor) -> str | None:
    """Why a tensor that `home` has evaluated can only be exported as a copy, if that is so."""
    if not Flags(tensor).writeable:
        return "it is read-only, and consumers ignore that flag"
    if tensor._cell.node.buffer is None:
        return "it is a view of an array that is too large to store"
    if (strided := Strided.of_view(tensor)) is None:
        return "it is a view in another dtype"
    if any(stride < 0 for stride in strided.strides):
        return "it has a negative stride, which consumers mishandle"
    return None


def copy_of(node: Op, platform: Platform) -> Any:
    """A node's values on a platform, as data that nothing here holds."""
    buffer = node.buffer or enqueue([node])[0]
    if platform.memory == "host":
        return pool.copy(buffer._host())
    from . import cuda

    if buffer._resident(platform.memory):
        return cuda.guarded(platform, platform.inside(buffer._on(platform).copy))
    counters.transferred_bytes += buffer.nbytes
    return cuda.guarded(platform, platform.upload(buffer._host()))


def lend(tensor: Tensor, platform: Platform) -> Any:
    """The data of a tensor's whole storage, which it holds as borrowed from now on."""
    cell = tensor._cell
    tensor._evaluated = None
    with graph_lock:
        data = _unshared(cell, platform)
        if data is None:
            data = copy_of(cell.node, platform)
        buffer = Buffer(platform, data, cell.node.shape, cell.node.dtype)
        buffer._borrowed = True
        # The consumer may write, so the old node's history and copies no longer describe the data.
        lent = Stored(buffer)
        lent.pin, lent.forgotten = cell.node.pin, cell.node.computed
        cell.rebind(lent)
        del lent
        cell.settle()
    return data


def _unshared(cell: Cell, platform: Platform) -> Any:
    """A cell's data, if it is writable on this platform and nothing else can see it."""
    if _references(cell, "node") > _ONLY_HOLDER:
        _forget_readers(cell.node)
    if _references(cell, "node") > _ONLY_HOLDER or _references(cell.node, "buffer") > _ONLY_HOLDER:
        return None
    buffer = cell.node.buffer
    assert buffer is not None
    if buffer._base is not None or buffer.platform.memory != platform.memory:
        return None
    if platform.memory == "host":
        # A small `numpy()` array holds the data itself, rather than the buffer.
        read = buffer._lent and _references(buffer, "_data") > _ONLY_HOLDER
        return buffer._data.view() if buffer._data.flags.writeable and not read else None
    from . import cuda

    return buffer._data if buffer._borrowed else cuda.guarded(platform, buffer._data)


def _forget_readers(node: Op) -> None:
    """Drop the history that reads a node. Copying a small array of our own is cheaper."""
    if node.size >= LARGE_SIZE:
        history.release({node})
    elif node.buffer is not None and node.buffer._borrowed:
        for entry in history._entries:
            results = filter(None, (reference() for reference in entry.results))
            if any(node in pending(result.inputs) for result in results):
                entry.drop()

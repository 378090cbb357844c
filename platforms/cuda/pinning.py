"""Pins the blocks of the host's pool that a loop keeps transferring, which then need no staging."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable

from cupy.cuda import runtime

from lazytensor.ops.node import graph_lock
from lazytensor.runtime import pool
from lazytensor.runtime.platform import Platform
from lazytensor.runtime.system import at_fork
from lazytensor.runtime.types import Array

# Pinning a block costs about what it saves on this many transfers, whatever its size.
_REPAYING_TRANSFERS = 3
_FOR_EVERY_DEVICE = 1

_lock = threading.Lock()
_transfers: weakref.WeakKeyDictionary[pool.HostBlock, int] = weakref.WeakKeyDictionary()
_unpin: weakref.WeakKeyDictionary[pool.HostBlock, Callable[[], object]] = (
    weakref.WeakKeyDictionary()
)


def if_pinned(array: Array, platform: Platform, transfer: Callable[[], None]) -> bool:
    """Make a transfer if the array's memory is pinned, or has now earned it. Says if it did."""
    block = pool.block_of(array)
    if block is None:
        return False
    with _lock:
        earlier = _transfers.get(block, 0)
        _transfers[block] = earlier + 1
        if earlier == _REPAYING_TRANSFERS:
            _pin(block, platform)
        if block in _unpin:
            transfer()
        return block in _unpin


def _pin(block: pool.HostBlock, platform: Platform) -> None:
    memory = block.memory
    if memory.size + sum(other.memory.size for other in _unpin) > pool.host_pool.limit():
        return
    try:
        runtime.hostRegister(memory.ctypes.data, memory.size, _FOR_EVERY_DEVICE)
    except runtime.CUDARuntimeError:
        return
    # The finaliser holds the memory, which must outlive its pin.
    unpin = weakref.finalize(
        block, lambda: platform.inside(runtime.hostUnregister, memory.ctypes.data)
    )
    unpin.atexit = False
    _unpin[block] = unpin


def _unpin_all() -> None:
    for unpin in list(_unpin.values()):
        unpin()
    _unpin.clear()
    _transfers.clear()


def _before_fork() -> None:
    """A fork can move the parent off its pinned pages, and leave the device on the old ones."""
    # In this order, since an evaluation transfers while it holds the graph lock.
    graph_lock.acquire()
    _lock.acquire()
    _unpin_all()


def _after_fork() -> None:
    _lock.release()
    graph_lock.release()


at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)

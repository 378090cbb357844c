"""Recycles large blocks of memory: fresh pages cost more than the kernel that fills them."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from .settings import settings
from .types import Array, DType, Shape

Block = TypeVar("Block")

ALIGNMENT = 64
# The system's allocator recycles anything smaller well enough.
_LEAST_POOLED = 1 << 16
_MOST_IDLE_BLOCKS = 64

# Once glibc has freed a block this large, it keeps smaller ones for reuse instead of handing their
# pages back. NumPy's temporaries would otherwise cost more in page faults than in arithmetic.
np.empty(16 << 20, np.uint8)


class Pool(Generic[Block]):
    """Idle blocks, which come back from finalisers on any thread and so are kept without a lock."""

    def __init__(self, create: Callable[[int], Block], limit: Callable[[], int]) -> None:
        self._create = create
        self.limit = limit
        self._idle: deque[tuple[int, Block]] = deque(maxlen=_MOST_IDLE_BLOCKS)
        self.enabled = True

    def take(self, nbytes: int) -> tuple[int, Block]:
        """A block of at least this size, with its real size."""
        # Sizes are rounded up by at most 1/64, so that nearly equal requests share blocks.
        grain = 1 << max(nbytes.bit_length() - 7, 8)
        size = -(-max(nbytes, 1) // grain) * grain
        for _ in range(len(self._idle)):
            try:
                entry = self._idle.pop()
            except IndexError:
                break
            if entry[0] == size:
                return entry
            self._idle.appendleft(entry)
        try:
            return size, self._create(size)
        except MemoryError:
            self.clear()
            return size, self._create(size)

    def give_back(self, entry: tuple[int, Block]) -> None:
        if self.enabled:
            self._idle.append(entry)
            excess = sum(size for size, _ in tuple(self._idle)) - self.limit()
            while excess > 0 and self._idle:
                excess -= self._idle.popleft()[0]

    def clear(self) -> None:
        self._idle.clear()


class Lease(Generic[Block]):
    """A block, which returns to its pool when the last user lets go of this object."""

    _entry: tuple[int, Block] | None = None

    def __init__(self, pool: Pool[Block], nbytes: int) -> None:
        self._pool = pool
        self._entry = pool.take(nbytes)
        self.block = self._entry[1]

    def __del__(self) -> None:
        if self._entry is not None:
            self._pool.give_back(self._entry)


# Arrays that start at one offset within a page compete for the same few lines of the cache.
_offsets = itertools.cycle(range(0, 4096, 9 * ALIGNMENT))


class HostBlock:
    def __init__(self, size: int) -> None:
        self.memory = np.empty(size + 4096, np.uint8)
        start = self.memory.ctypes.data
        self.address = start + (next(_offsets) - start) % 4096


host_pool = Pool(HostBlock, lambda: min(settings.memory_limit // 4, 2 << 30))


class _HostLease(Lease[HostBlock]):
    __array_interface__: dict[str, Any]


def block_of(array: Array) -> HostBlock | None:
    """The pool's block that an array is on, if any."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner.block if isinstance(owner, _HostLease) else None


def empty(shape: Shape, dtype: DType) -> Array:
    """An uninitialised row-major array in host memory."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < _LEAST_POOLED:
        return np.empty(shape, dtype)
    lease = _HostLease(host_pool, nbytes)
    lease.__array_interface__ = {
        "data": (lease.block.address, False),
        "shape": shape,
        "typestr": dtype.str,
        "version": 3,
    }
    array = np.asarray(lease)
    return array if array.dtype == dtype else array.view(dtype)


def copy(array: Array, dtype: DType | None = None) -> Array:
    """A row-major copy of an array."""
    if array.nbytes < _LEAST_POOLED:
        return np.array(array, dtype, order="C")
    result = empty(array.shape, array.dtype if dtype is None else dtype)
    np.copyto(result, array, casting="unsafe")
    return result

"""Recycles large blocks of memory: fresh pages cost more than the kernel that fills them."""

from __future__ import annotations

import ctypes
import itertools
import math
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from .counters import counters
from .settings import settings
from .types import Array, DType, Shape

Block = TypeVar("Block")

ALIGNMENT = 64
# The system's allocator recycles anything smaller well enough.
_LEAST_POOLED = 1 << 16
_MOST_BLOCKS = 128
# A block may be this many times as large as what it is leased for.
_SLACK = 1.5

# Once glibc has freed a block this large, it keeps smaller ones for reuse instead of handing their
# pages back. NumPy's temporaries would otherwise cost more in page faults than in arithmetic.
np.empty(16 << 20, np.uint8)


class Pool(Generic[Block]):
    """The blocks that were leased last, up to a limit. One is idle once its lease has died.

    No finaliser runs, since one would swallow an interrupt, and no lock is needed: a block belongs
    to whoever pops its entry.
    """

    def __init__(self, create: Callable[[int], Block], limit: Callable[[], int]) -> None:
        self._create = create
        self.limit = limit
        self._entries: dict[int, tuple[int, Block, weakref.ref[Lease[Block]]]] = {}
        self._tickets = itertools.count()
        self.enabled = True

    def take(self, nbytes: int, lease: Lease[Block]) -> Block:
        """A block of at least this size, which is the lease's for as long as that lives."""
        # Sizes are rounded up by at most 1/64, so that nearly equal requests share blocks.
        grain = 1 << max(nbytes.bit_length() - 7, 8)
        size = -(-max(nbytes, 1) // grain) * grain
        size, block = self._idle(size)
        limit = self.limit()
        kept = self.enabled and size <= limit
        if block is None:
            self._shrink(limit - size * kept)
            try:
                block = self._create(size)
            except MemoryError:
                self.clear()
                block = self._create(size)
        if kept:
            self._entries[next(self._tickets)] = size, block, weakref.ref(lease)
        return block

    def _idle(self, size: int) -> tuple[int, Block | None]:
        """The idle block that fits best, with its size. Or those just too small make way for one.

        So arrays that shrink or grow at every step don't leave a block of each size behind.
        """
        near = []
        for ticket, (held, block, user) in reversed(self._entries.copy().items()):
            if user() is not None:
                continue
            # A loop finds the block of its last step at once.
            if held == size and self._entries.pop(ticket, None) is not None:
                return size, block
            if size <= _SLACK * held and held <= _SLACK * size:
                near.append((held < size, held, -ticket))
        for is_outgrown, held, negated in sorted(near):
            if (entry := self._entries.pop(-negated, None)) and not is_outgrown:
                return held, entry[1]
        return size, None

    def _shrink(self, room: int) -> None:
        """Forget the oldest blocks. One that is in use is then freed with its lease."""
        for count, (ticket, (size, _, _)) in enumerate(reversed(self._entries.copy().items())):
            room -= size
            if room < 0 or count >= _MOST_BLOCKS:
                self._entries.pop(ticket, None)

    def clear(self) -> None:
        """Free the idle blocks."""
        for ticket, (_, _, user) in self._entries.copy().items():
            if user() is None:
                self._entries.pop(ticket, None)


class Lease(Generic[Block]):
    """A block, which its pool may hand out again once the last user lets go of this object."""

    def __init__(self, pool: Pool[Block], nbytes: int) -> None:
        self.block = pool.take(nbytes, self)


# Arrays that start at one offset within a page compete for the same few lines of the cache.
_offsets = itertools.count(0, 9 * ALIGNMENT)


class HostBlock:
    def __init__(self, size: int) -> None:
        self.memory = np.empty(size + 4096, np.uint8)
        start = address_of(self.memory)
        self.address = start + (next(_offsets) - start) % 4096


host_pool = Pool(HostBlock, lambda: min(settings.memory_limit // 4, 2 << 30))


class _HostLease(Lease[HostBlock]):
    __array_interface__: dict[str, Any]


def address_of(array: Array) -> int:
    """`array.ctypes.data`, ten times sooner: NumPy's ABI puts it first after Python's header."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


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
    counters.allocated_bytes += nbytes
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

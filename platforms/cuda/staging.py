"""Moves large arrays through pinned memory, which a device reaches several times faster.

Each of a few threads has a pinned block, so that one uses the bus while the others copy.
"""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from lazytensor.runtime.platform import Platform
from lazytensor.runtime.threads import share
from lazytensor.runtime.types import Array

from .pinning import if_pinned

_BLOCK_BYTES = 4 << 20
_LEAST_STAGED = 4 << 20
_MOST_THREADS = 8
# The driver queues an upload of up to this many bytes, without waiting for earlier work.
_MOST_QUEUED = 64 << 10


class Staging:
    """Arrays are flat bytes, and device memory is a CuPy `MemoryPointer`."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._idle: deque[Array] = deque()

    def upload(self, source: Array, target: Any) -> None:
        def move(first: int, part: Array, block: Array) -> None:
            if block is not part:
                np.copyto(block, part)
            (target + first).copy_from_host(block.ctypes.data, part.size)

        if source.size <= _MOST_QUEUED:
            # A copy is surely not pinned, so the driver has read it when the call returns.
            own = source.copy()
            target.copy_from_host_async(own.ctypes.data, own.size)
        else:
            self._in_parts(source, move)

    def download(self, source: Any, target: Array) -> None:
        def move(first: int, part: Array, block: Array) -> None:
            (source + first).copy_to_host(block.ctypes.data, part.size)
            if block is not part:
                np.copyto(part, block)

        self._in_parts(target, move)

    def _in_parts(self, array: Array, move: Callable[[int, Array, Array], None]) -> None:
        directly = functools.partial(move, 0, array, array)
        if if_pinned(array, self._platform, directly):
            return
        if array.size < _LEAST_STAGED:
            directly()
            return

        def run(start: int, stop: int) -> None:
            block = self._take()
            for first in range(start, stop, _BLOCK_BYTES):
                part = array[first:stop][:_BLOCK_BYTES]
                move(first, part, block[: part.size])
            self._idle.append(block)

        threads = min(math.isqrt(array.size >> 20), _MOST_THREADS)
        share(lambda *span: self._platform.inside(run, *span), array.size, threads)

    def _take(self) -> Array:
        try:
            return self._idle.pop()
        except IndexError:
            pinned = cupy.cuda.alloc_pinned_memory(_BLOCK_BYTES)
            return np.frombuffer(pinned, np.uint8, _BLOCK_BYTES)

"""CuPy arrays on memory that is shared with other libraries, and with their streams."""

from __future__ import annotations

import weakref
from typing import Any

import cupy
import numpy as np

from ..ops.node import Op
from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.counters import counters
from ..runtime.platform import Platform
from ..runtime.types import DType, as_dtype
from ..tensor.loans import Loan
from .strided import Strided

LEGACY_STREAM = 1
"""DLPack's number for the default stream, on which all our work runs."""


class _Users:
    """Lives as long as any array on some shared memory does."""


def _drain(platform: Platform, owner: Any) -> None:
    platform.inside(cupy.cuda.runtime.deviceSynchronize)


def _pointer(
    platform: Platform, owner: Any, address: int, nbytes: int, users: _Users | None = None
) -> Any:
    """A pointer that keeps `owner` until every stream has finished with the memory.

    Allocators reuse a freed block at once on their own stream, while another may still read it.
    """
    users = users or _Users()
    weakref.finalize(users, _drain, platform, owner).atexit = False
    memory = cupy.cuda.UnownedMemory(address, nbytes, users, platform.ordinal)
    return cupy.cuda.MemoryPointer(memory, 0)


def guarded(platform: Platform, data: Any, users: _Users | None = None) -> Any:
    """The same data, made safe to use on other streams."""
    pointer = _pointer(platform, data, data.data.ptr, data.nbytes, users)
    return cupy.ndarray(data.shape, data.dtype, pointer)


def copy_of(buffer: Buffer, platform: Platform) -> Any:
    """A buffer's values on a device, as data that nothing else holds."""
    if buffer._resident(platform.memory):
        return platform.inside(buffer._on(platform).copy)
    counters.transferred_bytes += buffer.nbytes
    return platform.upload(buffer._host())


class DeviceLoan(Loan):
    """Lent memory on a CUDA device. It is taken to have changed whenever the tensor is used."""

    @staticmethod
    def _is_writable(data: Any) -> bool:
        return True

    def _copy(self, buffer: Buffer) -> Any:
        # The borrower works on streams of its own, before the copy and after it.
        _drain(self.platform, None)
        data = copy_of(buffer, self.platform)
        self.platform.synchronize()
        return data

    def _is_unchanged(self, seen: Buffer) -> bool:
        return False

    def lease(self) -> Any:
        users = (self._lease and self._lease()) or _Users()
        self._lease = weakref.ref(users)
        return guarded(self.platform, self._data, users)


def view(data: Any, strided: Strided) -> Any:
    """Part of some data, as a CuPy array."""
    size = data.itemsize
    strides = tuple(stride * size for stride in strided.strides)
    return cupy.ndarray(strided.shape, data.dtype, data.data + strided.start * size, strides)


def from_interface(source: Any) -> Any:
    """A CuPy array from `__cuda_array_interface__`. CuPy waits for the stream that it names."""
    address = source.__cuda_array_interface__["data"][0]
    ordinal = cupy.cuda.runtime.pointerGetAttributes(address).device if address else 0
    with cupy.cuda.Device(ordinal):
        return cupy.asarray(source)


def node_on(array: Any, dtype: DType | None, borrowed: bool) -> Op:
    """A node on a CuPy array's memory, or on a copy. The default stream may read the array."""
    platform = selector.named(f"cuda:{max(array.data.device_id, 0)}")
    dtype = dtype or as_dtype(array.dtype)
    held = np.dtype(np.uint16) if dtype.kind == "V" else dtype
    if not (borrowed and array.size):
        array = platform.inside(array.copy)
        # The owner may write again as soon as this returns, on a stream of its own.
        platform.synchronize()
        run = cupy.ndarray((array.size,), held, array.data)
        return Strided.whole(array.shape).node(platform, run, dtype, borrowed=False)
    strided = Strided.of_array(array)
    lowest = array.data.ptr - strided.start * held.itemsize
    pointer = _pointer(platform, array, lowest, strided.span * held.itemsize)
    return strided.node(
        platform, cupy.ndarray((strided.span,), held, pointer), dtype, borrowed=True
    )

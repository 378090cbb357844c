"""The result of an evaluation, in some platform's memory."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .counters import counters
from .platform import Platform
from .types import Array, DType, Shape

# Tracking the life of an array of fewer bytes than this would cost more than copying it.
_MOST_UNTRACKED = 16384


class Buffer:
    """Values that a platform has computed or is computing. They never change."""

    platform: Platform
    shape: Shape
    dtype: DType

    _borrowed = False
    """Whether someone else owns the memory, so that it must never be written or recycled."""
    _base: Buffer | None = None
    """The buffer whose memory this one shares. Holding it keeps in-place stores away."""
    _lent = False
    """Whether a small array was handed out, which may or may not still be alive."""
    _failure: Exception | None = None
    _copies: dict[str, Any] | None = None
    _credit = 0.0
    """Work done on these values elsewhere, which counts towards the cost of moving them."""

    def __init__(self, platform: Platform, data: Any, shape: Shape, dtype: DType) -> None:
        self.platform = platform
        self.shape = shape
        self.dtype = dtype
        self._data = data

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The number of bytes."""
        return self.size * self.dtype.itemsize

    def wait(self) -> Buffer:
        """Block until the values are ready, raising any error that computing them met."""
        if self._failure is not None:
            raise self._failure
        self.platform.synchronize()
        return self

    def numpy(self) -> Array:
        """The values as a read-only NumPy array, without a copy if they are in host memory."""
        array = self._host()
        if array.nbytes <= _MOST_UNTRACKED and array.dtype.kind != "V":
            self._lent = True
            return np.asarray(array.data.toreadonly())
        lent = np.asarray(_Loan(self, array))
        return lent if lent.dtype == array.dtype else lent.view(array.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Buffer {self.dtype}{list(self.shape)} on {self.platform.device}>"

    def _resident(self, memory: str) -> bool:
        return self.platform.memory == memory or memory in (self._copies or ())

    def _host(self) -> Array:
        """The values in host memory. Callers neither write into the array nor keep it."""
        if self._failure is not None:
            raise self._failure
        array: Array = self._data if self.platform.memory == "host" else self._copy("host", None)
        return array

    def _on(self, platform: Platform) -> Any:
        """The data in a platform's memory. It is transferred once, then stays."""
        if platform.memory == self.platform.memory:
            return self._data
        return self._copy(platform.memory, platform)

    def _run(self, start: int, stop: int) -> Array:
        """Some consecutive elements, transferring no others."""
        if self._resident("host"):
            return self._host().reshape(-1)[start:stop]
        counters.transferred_bytes += (stop - start) * self.dtype.itemsize
        return self.platform.download(self._data, self.dtype, start, stop)

    def _copy(self, memory: str, platform: Platform | None) -> Any:
        if not self._resident(memory):
            if platform is None or memory == "host":
                data = self._run(0, self.size).reshape(self.shape)
            else:
                data = platform.upload(self._host())
                counters.transferred_bytes += self.nbytes
            self._copies = {**(self._copies or {}), memory: data}
        assert self._copies is not None
        return self._copies[memory]

    def _sharing(self, platform: Platform, data: Any, shape: Shape) -> Buffer:
        """Another buffer on this one's memory."""
        shared = Buffer(platform, data, shape, self.dtype)
        shared._base = self._base or self
        return shared


class _Loan:
    """The base of an array that was handed out: it is read-only, and holds the buffer."""

    def __init__(self, buffer: Buffer, array: Array) -> None:
        self._held = buffer, array
        interface = array.__array_interface__
        interface["data"] = interface["data"][0], True
        self.__array_interface__ = interface

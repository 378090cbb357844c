"""The result of an evaluation, in some platform's memory."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .counters import counters
from .errors import OverwrittenError
from .platform import Platform
from .types import Array, DType, Shape


class Buffer:
    """Values that a platform has computed or is computing. They never change."""

    platform: Platform
    shape: Shape
    dtype: DType

    _borrowed = False
    """Whether someone else owns the memory, so that it must never be written or recycled."""
    _base: Buffer | None = None
    """The buffer whose memory this one shares."""
    _sharers: set[weakref.ref[Buffer]] | None = None
    """The living buffers that share this one's memory."""
    _shown: Callable[[], Array | None] | None = None
    """A weak reference to the read-only array that all of `numpy`'s results are views of."""
    _failure: Exception | None = None
    _copies: dict[str, Any] | None = None
    _audit: Callable[[Array], None] | None = None
    """What is shown the values when they are first read, if their platform raises no flags."""
    _rent = 0.0
    """Work on these values, and on those that led to them since the host last read any. It counts
    towards the cost of moving them."""
    _family: Any = None
    """The record of the graphs like the one that made it, which counts what the host reads."""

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
        self.platform.wait()
        return self

    def numpy(self) -> Array:
        """The values as a read-only NumPy array, without a copy if they are in host memory."""
        array, owner = self._host(), self._base or self
        self._submit()
        if (family := owner._family) is not None:
            family.shown += self.nbytes
        owner._rent, owner._family = 0, None
        if owner is not self and owner._resident("host"):
            return owner.numpy().reshape(self.shape)
        while (shown := (known := self._shown) and known()) is None:
            fresh = tracked(array, writable=False)
            reference = weakref.ref(fresh)
            # A signal's handler may have shown it meanwhile, and can't run between these lines.
            if self._shown is known:
                self._shown = reference
        return shown.view(self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Buffer {self.dtype}{list(self.shape)} on {self.platform.device}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_audit": None, "_family": None}

    def _submit(self) -> None:
        """Show the values to their audit, now that the program is about to see them."""
        owner = self._base or self
        if (audit := owner._audit) is not None:
            owner._audit = None
            audit(self._host())

    def _resident(self, memory: str) -> bool:
        return self.platform.memory == memory or memory in (self._copies or ())

    def _host(self) -> Array:
        """The values in host memory. Callers neither write into the array nor keep it."""
        if self._failure is not None:
            raise self._failure.with_traceback(None)
        array: Array = self._data if self.platform.memory == "host" else self._copy("host", None)
        return array

    def _on(self, platform: Platform) -> Any:
        """The data in a platform's memory. It is transferred once, then stays."""
        if self._failure is not None:
            raise self._failure
        if platform.memory == self.platform.memory:
            return self._data
        return self._copy(platform.memory, platform)

    def _run(self, start: int, stop: int) -> Array:
        """Some consecutive elements, transferring no others."""
        if self._resident("host") or self._failure is not None:
            return self._host().reshape(-1)[start:stop]
        counters.transferred_bytes += (stop - start) * self.dtype.itemsize
        return self.platform.download(self._data, self.dtype, start, stop)

    def _copy(self, memory: str, platform: Platform | None) -> Any:
        if not self._resident(memory):
            if self._base is not None and self._base.shape == self.shape:
                data = self._base._host() if platform is None else self._base._on(platform)
            elif platform is None or memory == "host":
                data = self._run(0, self.size).reshape(self.shape)
            else:
                data = platform.upload(self._host())
                counters.transferred_bytes += self.nbytes
            self._copies = {**(self._copies or {}), memory: data}
        assert self._copies is not None
        return self._copies[memory]

    def _sharing(self, platform: Platform, data: Any, shape: Shape) -> Buffer:
        """Another buffer on this one's memory."""
        return self._shown_by(self._like(platform, data, shape))

    def _shown_by(self, shared: Buffer) -> Buffer:
        shared._base = owner = self._base or self
        # In one step, since a signal's handler or another thread may be making the set too.
        sharers = owner.__dict__.setdefault("_sharers", set())
        sharers.add(weakref.ref(shared, sharers.discard))
        return shared

    def _like(self, platform: Platform, data: Any, shape: Shape) -> Buffer:
        twin = Buffer(platform, data, shape, self.dtype)
        twin._failure = self._failure
        return twin

    def _kept(self) -> Buffer:
        """The same values, for someone to keep: no store is made over them while that lives."""
        return self._sharing(self.platform, self._data, self.shape)

    def _is_seen(self) -> bool:
        """Whether another buffer, or an array that `numpy` gave, shows the same memory."""
        shown = self._shown is not None and self._shown() is not None
        return shown or self._base is not None or bool(self._sharers)

    def _lose(self) -> None:
        """Note that the memory now holds other values."""
        self._failure = OverwrittenError(
            "these values have been overwritten in place: run under lt.keep_history() to keep them"
        )
        self._data = self._copies = None


class Unverified(NamedTuple):
    """A device's data, with how to wait for the error that its kernels met, if they met one."""

    data: Any
    verdict: Callable[[], Exception | None]


class Doubted(Buffer):
    """Unverified values. The first to ask for their `_failure` waits for the device."""

    def __init__(self, platform: Platform, given: Unverified, shape: Shape, dtype: DType) -> None:
        super().__init__(platform, given.data, shape, dtype)
        self._verdict = given.verdict

    @functools.cached_property
    def _failure(self) -> Exception | None:  # type: ignore[override]
        return self._verdict()

    def _like(self, platform: Platform, data: Any, shape: Shape) -> Buffer:
        if "_failure" in vars(self):
            return super()._like(platform, data, shape)
        return Doubted(platform, Unverified(data, self._verdict), shape, self.dtype)


def tracked(array: Array, writable: bool) -> Array:
    """An array on the same memory which lives for as long as any view of it does.

    NumPy makes a view's base the last array in a chain of them, and a memoryview ends the chain.
    It can't describe bfloat16, which comes back as uint16.
    """
    memory = (array.view(np.uint16) if array.dtype.kind == "V" else array).data
    return np.asarray(memory if writable else memory.toreadonly())

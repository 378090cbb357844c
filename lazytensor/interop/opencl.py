"""PyOpenCL arrays, which are worked on in their owner's context."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

import pyopencl as cl

from ..ops.node import Op
from ..platforms.opencl.devices import OnGpu
from ..runtime import selector
from ..runtime.types import as_dtype
from .strided import Strided

_numbers = itertools.count()


class _InContext(OnGpu):  # type: ignore[misc]
    """A device in someone else's context, whose buffers no other context can read."""

    def __init__(self, context: Any, device: Any) -> None:
        listed = selector.devices("opencl")
        same = (k for k, platform in enumerate(listed) if getattr(platform, "handle") == device)  # noqa: B009
        super().__init__(device, next(same, len(listed)))
        self.memory = f"opencl context {next(_numbers)}"
        # The owner's queue may run out of order, which our launches can't.
        self._queue = cl.CommandQueue(context, device)


_platforms: weakref.WeakValueDictionary[Any, _InContext] = weakref.WeakValueDictionary()


class _Borrowed:
    """An array's buffer, as a platform's data."""

    def __init__(self, platform: _InContext, array: Any) -> None:
        self.block = array.base_data
        # A memory pool would hand the buffer out again while our kernels still read it.
        weakref.finalize(self, _drain, platform.queue, array).atexit = False


def _drain(queue: Any, owner: Any) -> None:
    queue.finish()


def node_on(array: Any, borrowed: bool) -> Op:
    """A node on a `pyopencl.array.Array`'s buffer, or on a copy in the same context."""
    dtype, strided = as_dtype(array.dtype), Strided.of_array(array)
    if array.size and not isinstance(array.base_data, cl.MemoryObjectHolder):
        raise TypeError("asarray: a PyOpenCL array in shared virtual memory needs its get() first")
    lowest = array.offset - strided.start * dtype.itemsize
    if borrowed and lowest and array.size:
        raise ValueError(
            "asarray: copy=False, but a PyOpenCL array that starts inside its buffer needs a copy: "
            "borrow the whole array, and slice the tensor"
        )
    key = array.context, array.queue.device if array.queue else array.context.devices[0]
    platform = _platforms.get(key) or _platforms.setdefault(key, _InContext(*key))
    array.finish()
    if array.queue:
        array.queue.finish()
    if borrowed and array.size:
        return strided.node(platform, _Borrowed(platform, array), dtype, borrowed=True)
    run = platform.empty((strided.span,), dtype)
    if array.size:
        nbytes = strided.span * dtype.itemsize
        cl.enqueue_copy(
            platform.queue, run.block, array.base_data, byte_count=nbytes, src_offset=lowest
        ).wait()
    return strided.node(platform, run, dtype, borrowed=False)

"""A CUDA device. Its data is a CuPy array, and all its work goes to the default stream."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import cupy
import numpy as np

from lazytensor.compiler.generated import Generated, Launcher
from lazytensor.compiler.program import Action, Program
from lazytensor.compiler.rendering import Rendered
from lazytensor.compiler.steps import Call
from lazytensor.compiler.target import Target
from lazytensor.runtime import pool
from lazytensor.runtime.threads import share
from lazytensor.runtime.types import Array, DType, Shape

from . import library
from .dialect import CudaC
from .toolchain import compile_cubin

R = TypeVar("R")

TARGET = Target(
    library.has_library, group_size=256, local_bytes=48 << 10, shuffles=True, argument_bytes=4096
)
# Large transfers pass through pinned memory, which the device reads several times faster.
_STAGING_BYTES = 32 << 20
_LEAST_STAGED = 4 << 20


class Cuda(Generated):
    name = "cuda"
    dialect = CudaC()
    target = TARGET
    overhead = 65536

    def __init__(self, ordinal: int) -> None:
        super().__init__()
        properties = cupy.cuda.runtime.getDeviceProperties(ordinal)
        self.ordinal = ordinal
        self.memory = self.device
        self.description = f"{properties['name'].decode()}, CuPy {cupy.__version__}"
        self.capacity = properties["totalGlobalMem"]
        self._architecture = f"{properties['major']}{properties['minor']}"
        self._transferring = threading.Lock()

    def inside(self, work: Callable[..., R], *arguments: Any) -> R:
        self.refuse_if_forked()
        stream = cupy.cuda.Stream.null
        if cupy.cuda.runtime.getDevice() == self.ordinal and not cupy.cuda.get_current_stream().ptr:
            return work(*arguments)
        with cupy.cuda.Device(self.ordinal), stream:
            return work(*arguments)

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return cupy.ndarray(shape, np.uint16 if dtype.kind == "V" else dtype)

    @functools.cached_property
    def _staging(self) -> Array:
        return np.frombuffer(
            cupy.cuda.alloc_pinned_memory(_STAGING_BYTES), np.uint8, _STAGING_BYTES
        )

    def upload(self, array: Array) -> Any:
        def copy() -> Any:
            data, source = self.empty(array.shape, array.dtype), array.reshape(-1).view(np.uint8)
            for start in range(0, source.size, _STAGING_BYTES):
                part = source[start : start + _STAGING_BYTES]
                if part.size >= _LEAST_STAGED:
                    part = _copy(self._staging[: part.size], part)
                (data.data + start).copy_from_host(part.ctypes.data, part.size)
            return data

        with self._transferring:
            return self.inside(copy)

    def download(self, data: Any, dtype: DType, start: int, stop: int) -> Array:
        array = pool.empty((stop - start,), dtype)

        def copy() -> None:
            target = array.view(np.uint8)
            for first in range(0, target.size, _STAGING_BYTES):
                part = target[first : first + _STAGING_BYTES]
                landing = self._staging[: part.size] if part.size >= _LEAST_STAGED else part
                (data.data + start * dtype.itemsize + first).copy_to_host(
                    landing.ctypes.data, part.size
                )
                if landing is not part:
                    _copy(part, landing)

        with self._transferring:
            self.inside(copy)
        return array

    def synchronize(self) -> None:
        self.inside(cupy.cuda.Stream.null.synchronize)

    def compile(self, source: str) -> Any:
        module, binary = cupy.cuda.Module(), compile_cubin(source, self._architecture)
        self.inside(module.load, binary)
        return self.inside(module.get_function, "run")

    def launcher(self, function: Any, rendered: Rendered) -> Launcher:
        grid, block = (rendered.tasks,), (rendered.group_size,)
        size = len(rendered.numbers + rendered.padding) + sum(
            n.dtype.itemsize for n in rendered.scalars
        )
        # CuPy passes an array of one record by value.
        record = np.dtype([("bytes", np.uint8, size)])
        return lambda arrays, arguments: function(
            grid, block, (*arrays, np.frombuffer(arguments, record))
        )

    def call(self, call: Call, program: Program) -> Action:
        return library.in_cupy(call, program) or super().call(call, program)


def _copy(target: Array, source: Array) -> Array:
    share(lambda first, last: np.copyto(target[first:last], source[first:last]), source.size, 8)
    return target

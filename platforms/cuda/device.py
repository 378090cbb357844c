"""A CUDA device. Its data is a CuPy array, and all its work goes to the default stream."""

from __future__ import annotations

import functools
import struct
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import cupy
import numpy as np
from cupy.cuda import driver, get_current_stream, runtime

from lazytensor.compiler.codegen.rendering import Rendered
from lazytensor.compiler.generated import Generated, Launcher
from lazytensor.compiler.plan.steps import Call
from lazytensor.compiler.plan.target import Target
from lazytensor.compiler.program import Action, Program
from lazytensor.runtime import pool
from lazytensor.runtime.types import Array, DType, Shape

from . import library
from .dialect import CudaC
from .staging import Staging
from .toolchain import compile_cubin

R = TypeVar("R")

TARGET = Target(
    library.has_library, group_size=256, local_bytes=48 << 10, shuffles=True, argument_bytes=4096
)


class _Parameters(threading.local):
    """A thread's block for a launch's pointers and arguments, and the address of a table of
    where each of them starts."""

    def __init__(self) -> None:
        # Any call of the runtime that needs the device's context makes it this thread's.
        runtime.free(0)
        block = np.zeros(TARGET.argument_bytes // 8, np.uint64)
        self._table = block.ctypes.data + 8 * np.arange(block.size)
        self.room = block.data, self._table.ctypes.data


class Cuda(Generated):
    name = "cuda"
    dialect = CudaC()
    target = TARGET
    overhead = 65536

    def __init__(self, ordinal: int) -> None:
        super().__init__()
        properties = runtime.getDeviceProperties(ordinal)
        self.ordinal = ordinal
        self.memory = self.device
        self.description = f"{properties['name'].decode()}, CuPy {cupy.__version__}"
        self.capacity = properties["totalGlobalMem"]
        self._architecture = f"{properties['major']}{properties['minor']}"
        self._staging = Staging(self)

    def inside(self, work: Callable[..., R], *arguments: Any) -> R:
        self.refuse_if_forked()
        if runtime.getDevice() == self.ordinal and not get_current_stream().ptr:
            return work(*arguments)
        with cupy.cuda.Device(self.ordinal), cupy.cuda.Stream.null:
            return work(*arguments)

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return cupy.ndarray(shape, np.uint16 if dtype.kind == "V" else dtype)

    def upload(self, array: Array) -> Any:
        data = self.inside(self.empty, array.shape, array.dtype)
        self.inside(self._staging.upload, array.reshape(-1).view(np.uint8), data.data)
        return data

    def download(self, data: Any, dtype: DType, start: int, stop: int) -> Array:
        array = pool.empty((stop - start,), dtype)
        source = data.data + start * dtype.itemsize
        self.inside(self._staging.download, source, array.view(np.uint8))
        return array

    def synchronize(self) -> None:
        self.inside(cupy.cuda.Stream.null.synchronize)

    def compile(self, source: str) -> Any:
        module, binary = cupy.cuda.Module(), compile_cubin(source, self._architecture)
        self.inside(module.load, binary)
        return self.inside(module.get_function, "run")

    @functools.cached_property
    def _parameters(self) -> _Parameters:
        return _Parameters()

    def launcher(self, function: Any, rendered: Rendered) -> Launcher:
        """Calling the function itself would convert each argument, at twice the cost."""
        size = len(rendered.numbers + rendered.padding) + sum(
            slot.nbytes for slot in rendered.scalars
        )
        pack = struct.Struct(f"{len(rendered.arrays)}Q{size}s").pack_into
        start, groups, threads = driver.launchKernel, rendered.tasks, rendered.group_size

        def launch(arrays: list[Any], arguments: bytes) -> None:
            block, table = self._parameters.room
            pack(block, 0, *[array.data.ptr for array in arrays], arguments)
            start(function.ptr, groups, 1, 1, threads, 1, 1, 0, 0, table, 0)

        return launch

    def call(self, call: Call, program: Program) -> Action:
        return library.in_cupy(call, program) or super().call(call, program)

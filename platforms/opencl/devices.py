"""OpenCL devices: a CPU, which works on host memory, or a GPU, which has its own."""

from __future__ import annotations

import functools
import itertools
import math
import struct
import warnings
from typing import Any

import numpy as np
import pyopencl as cl

from lazytensor.compiler.codegen.cpu import MOST_TASK_WORK
from lazytensor.compiler.codegen.gpu import GROUP_SIZE
from lazytensor.compiler.codegen.rendering import Rendered
from lazytensor.compiler.generated import Generated, Launcher
from lazytensor.compiler.plan.target import Target, has_numpy_library
from lazytensor.runtime import pool
from lazytensor.runtime.counters import counters
from lazytensor.runtime.errors import CompileError
from lazytensor.runtime.memory import format_bytes
from lazytensor.runtime.settings import settings
from lazytensor.runtime.types import Array, DType, Shape

from .dialect import OpenCLC

_EXACT = cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT | cl.device_fp_config.DENORM
# `set_arg` tries every other kind of argument first, which takes longer than a launch.
_set_bytes = cl.Kernel._set_arg_buf


class OpenCL(Generated):
    name = "opencl"

    def __init__(self, device: Any, ordinal: int) -> None:
        super().__init__()
        self.ordinal = ordinal
        self.handle = device
        self.description = f"{device.name.strip()}, {device.platform.name.strip()}"
        self.largest = device.max_mem_alloc_size

    @functools.cached_property
    def _queue(self) -> Any:
        return cl.CommandQueue(cl.Context([self.handle]))

    @property
    def queue(self) -> Any:
        self.refuse_if_forked()
        return self._queue

    def supports(self, dtype: DType) -> bool:
        return self.target.has_float64 or dtype.char not in "dD"

    def compile(self, source: str) -> Any:
        """Drivers keep their own disk caches."""
        rounds = self.handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = ["-cl-std=CL1.2", "-w"]
        if rounds:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        try:
            program = cl.Program(self.queue.context, source).build(options)
        except cl.Error as error:
            raise CompileError(f"{self.device} could not build a kernel:\n{error}") from None
        counters.compiles += 1
        return cl.Kernel(program, "run")

    def build(self, actions: Any) -> None:
        self.queue  # noqa: B018  The threads that compile must find one context.
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            super().build(actions)


class OnCpu(OpenCL):
    """Kernels run on NumPy's own arrays, and each is waited for."""

    automatic = False
    overhead = 16384
    dialect = OpenCLC(on_cpu=True)

    def __init__(self, device: Any, ordinal: int) -> None:
        super().__init__(device, ordinal)
        self.target = Target(
            has_numpy_library,
            argument_bytes=device.max_parameter_size - 24,
            has_float64=bool(device.double_fp_config),
        )

    def launcher(self, function: Any, rendered: Rendered) -> Launcher:
        flags = cl.mem_flags
        written = [slot in rendered.written for slot in rendered.arrays]
        share = max(rendered.tasks * MOST_TASK_WORK // max(rendered.work, 1), 1)
        batch = share * self.handle.max_compute_units

        def launch(arrays: list[Any], arguments: bytes) -> None:
            queue, count = self.queue, len(arrays)
            buffers = [
                cl.Buffer(
                    queue.context,
                    flags.USE_HOST_PTR | (flags.READ_WRITE if writes else flags.READ_ONLY),
                    hostbuf=array.reshape(-1).view(np.uint8),
                )
                for array, writes in zip(arrays, written, strict=True)
            ]
            for position, buffer in enumerate(buffers):
                function.set_arg(position, buffer)
            _set_bytes(function, count, arguments)
            for start in range(0, rendered.tasks, batch):
                tasks = min(batch, rendered.tasks - start)
                run = -(-tasks // (8 * settings.threads))
                for position, number in enumerate((start, start + tasks, run), count + 1):
                    _set_bytes(function, position, struct.pack("q", number))
                cl.enqueue_nd_range_kernel(queue, function, (-(-tasks // run),), (1,)).wait()
            # Only mapping a buffer obliges a driver to leave its contents in the host's array.
            for buffer in itertools.compress(buffers, written):
                mapped, _ = cl.enqueue_map_buffer(
                    queue, buffer, cl.map_flags.READ, 0, buffer.size, np.uint8
                )
                mapped.base.release(queue)
            queue.finish()

        return launch


class OnGpu(OpenCL):
    """Its data is a `Lease` on an OpenCL buffer."""

    overhead = 65536

    def __init__(self, device: Any, ordinal: int) -> None:
        super().__init__(device, ordinal)
        is_nvidia = "cl_nv_device_attribute_query" in device.extensions
        self.dialect = OpenCLC(False, 100 * device.compute_capability_major_nv if is_nvidia else 0)
        self.memory = self.device
        self.automatic = device.single_fp_config & _EXACT == _EXACT
        self.capacity = device.global_mem_size
        self.target = Target(
            lambda node: False,
            group_size=min(1 << device.max_work_group_size.bit_length() - 1, GROUP_SIZE),
            local_bytes=device.local_mem_size,
            argument_bytes=min(device.max_parameter_size, 4096),
            has_float64=bool(device.double_fp_config),
        )
        self._pool = pool.Pool(self._allocate, lambda: device.global_mem_size // 8)

    def _allocate(self, nbytes: int) -> Any:
        try:
            buffer = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, nbytes)
            # Some drivers set memory aside only when it is first used.
            cl.enqueue_fill_buffer(self.queue, buffer, np.uint8(0), 0, 1)
        except cl.Error as error:
            raise MemoryError(
                f"{self.device} has no room for {format_bytes(nbytes)}: {error}"
            ) from None
        return buffer

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return pool.Lease(self._pool, math.prod(shape) * dtype.itemsize)

    def upload(self, array: Array) -> Any:
        data = self.empty(array.shape, array.dtype)
        if array.size:
            cl.enqueue_copy(self.queue, data.block, array.reshape(-1).view(np.uint8))
        return data

    def download(self, data: Any, dtype: DType, start: int, stop: int) -> Array:
        array = pool.empty((stop - start,), dtype)
        if array.size:
            cl.enqueue_copy(
                self.queue, array.view(np.uint8), data.block, src_offset=start * dtype.itemsize
            )
        return array

    def copy(self, data: Any, nbytes: int) -> Any:
        copied = pool.Lease(self._pool, nbytes)
        cl.enqueue_copy(self.queue, copied.block, data.block, byte_count=nbytes)
        return copied

    def reshape(self, data: Any, shape: Shape) -> Any:
        return data

    def synchronize(self) -> None:
        self.queue.finish()

    def launcher(self, function: Any, rendered: Rendered) -> Launcher:
        sizes = (rendered.tasks * rendered.group_size,), (rendered.group_size,)

        def launch(arrays: list[Any], arguments: bytes) -> None:
            queue = self.queue
            for position, data in enumerate(arrays):
                function.set_arg(position, data.block)
            _set_bytes(function, len(arrays), arguments)
            cl.enqueue_nd_range_kernel(queue, function, *sizes)
            queue.flush()

        return launch

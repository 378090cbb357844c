"""A CUDA device. Its data is a CuPy array, and all its work goes to the default stream."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import cupy
import numpy as np
from cupy.cuda import driver, get_current_stream, runtime

from lazytensor.compiler.codegen.rendering import Rendered
from lazytensor.compiler.generated import Generated, Launcher
from lazytensor.compiler.plan.graph import Graph, Nested
from lazytensor.compiler.plan.steps import Call
from lazytensor.compiler.plan.target import Target
from lazytensor.compiler.program import Action, Program
from lazytensor.ops.library import MatMul
from lazytensor.runtime import pool
from lazytensor.runtime.threads import share
from lazytensor.runtime.types import Array, DType, Shape

from . import chains, launches, library, products, sweeps
from .dialect import CudaC
from .staging import Staging
from .toolchain import compiled

R = TypeVar("R")

_current_device, _synchronize = runtime.getDevice, cupy.cuda.Stream.null.synchronize

TARGET = Target(
    library.has_library, group_size=256, local_bytes=48 << 10, shuffles=True, argument_bytes=4096
)


def target_for(architecture: int) -> Target:
    """Tensor cores came with Volta. Ampere's take bfloat16 too, and our own kernels use those."""
    if architecture >= 80:
        halves = "float16", "bfloat16"
        has_kernel = functools.partial(chains.has_kernel, architecture=architecture)
        return dataclasses.replace(TARGET, half_products=halves, has_kernel=has_kernel)
    return dataclasses.replace(TARGET, half_products=("float16",) * (architecture >= 70))


class _Thread(threading.local):
    has_context = False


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
        self._architecture = 10 * properties["major"] + properties["minor"]
        self._staging = Staging(self)
        self._thread = _Thread()
        self._latest = self._finished = object()
        """Tokens for the last work that was started, and the last that is known to have ended."""
        self._cublas = products.Cublas()
        self.target = target_for(self._architecture)

    def inside(self, work: Callable[..., R], *arguments: Any) -> R:
        self.refuse_if_forked()
        if _current_device() != self.ordinal or get_current_stream().ptr:
            with cupy.cuda.Device(self.ordinal), cupy.cuda.Stream.null:
                return self.inside(work, *arguments)
        if not self._thread.has_context:
            # Any call of the runtime that needs the device's context makes it this thread's.
            runtime.free(0)
            self._thread.has_context = True
        try:
            return work(*arguments)
        finally:
            self._latest = object()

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
        self.refuse_if_forked()
        if _current_device() == self.ordinal:
            _synchronize()
        else:
            with cupy.cuda.Device(self.ordinal):
                _synchronize()

    def wait(self) -> None:
        """A program waits for each of its results, and only the first wait need ask the driver."""
        if (latest := self._latest) is not self._finished:
            self.synchronize()
            self._finished = latest

    def build(self, actions: Sequence[Action]) -> None:
        """Libraries get ready while kernels are compiled."""
        tasks = library.rehearsals(actions)
        tasks.insert(0, functools.partial(super().build, actions))
        share(lambda k, _: self.inside(tasks[k]), len(tasks), len(tasks))

    def compile(self, source: str) -> Any:
        module, binary = cupy.cuda.Module(), compiled(source, self._architecture)
        self.inside(module.load, binary)
        return self.inside(module.get_function, "run")

    def launcher(self, function: Any, rendered: Rendered) -> Launcher:
        if rendered.local_bytes:
            most = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self.inside(driver.funcSetAttribute, function.ptr, most, rendered.local_bytes)
        return launches.launcher(function, rendered)

    def joined(self, actions: list[Action]) -> list[Action]:
        return launches.in_graphs(actions)

    def call(self, call: Call, program: Program) -> Action:
        if type(node := call.results[0]) is MatMul:
            return products.in_cublas(call, program, self._cublas)
        if type(node) is Nested and isinstance(node.plan, Graph):
            return sweeps.launch(call, node.plan, program, self._renderer, self._architecture)
        return library.in_cupy(call, program) or super().call(call, program)

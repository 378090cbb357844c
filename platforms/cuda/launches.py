"""Starts kernels with little work on the host: one at a time, or several as one CUDA graph."""

from __future__ import annotations

import ctypes
import dataclasses
import itertools
import operator
import struct
import weakref
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_uint, c_ulonglong, c_void_p
from typing import Any, cast

import numpy as np
from cupy.cuda import driver

from lazytensor.compiler.codegen.rendering import Rendered
from lazytensor.compiler.generated import Launcher, Loaded
from lazytensor.compiler.program import Action, Memory

from .nvidia import load_driver

# A graph of fewer kernels starts no sooner than they do.
_LEAST_JOINED = 3
# Whatever its length, a graph costs about what it saves on this many launches.
_REPAYING_LAUNCHES = 24
# A first kernel of this many operations starts sooner alone, and hides the start of the rest.
_LONG_WORK = 1 << 28


class _Parameters:
    """Room for a kernel's pointers and arguments, with a `table` of where each of them starts."""

    def __init__(self, rendered: Rendered) -> None:
        count, sizes = len(rendered.arrays), [slot.nbytes for slot in rendered.scalars]
        self.size = len(rendered.numbers) + sum(sizes) + len(rendered.padding)
        """That of the arguments."""
        words = np.zeros(count + self.size // 8, np.uint64)
        self.block, self._starts = words.data, words.ctypes.data + 8 * np.arange(count + 1)
        self.table = self._starts.ctypes.data


def launcher(function: Any, rendered: Rendered) -> Launcher:
    """Calling the function itself would convert each argument, at twice the cost."""
    # Another thread, or a signal's handler, may launch it while one block is in use.
    idle = [_Parameters(rendered)]
    pack = struct.Struct(f"{len(rendered.arrays)}Q{idle[0].size}s").pack_into
    start, groups, threads = driver.launchKernel, rendered.tasks, rendered.group_size
    local = rendered.local_bytes

    def launch(arrays: list[Any], arguments: bytes) -> None:
        try:
            own = idle.pop()
        except IndexError:
            own = _Parameters(rendered)
        pack(own.block, 0, *[array.data.ptr for array in arrays], arguments)
        start(function.ptr, groups, 1, 1, threads, 1, 1, local, 0, own.table, 0)
        idle.append(own)

    return launch


def in_graphs(actions: list[Action]) -> list[Action]:
    """The launches, with one in place of each run of generated kernels."""
    found = []
    for generated, run in itertools.groupby(actions, lambda action: type(action.run) is Loaded):
        alike = list(run)
        if generated and cast(Loaded, alike[0].run).rendered.work >= _LONG_WORK:
            found.append(alike.pop(0))
        if generated and len(alike) >= _LEAST_JOINED:
            chain = _Chain([cast(Loaded, action.run) for action in alike])
            releases = [slot for action in alike for slot in action.releases]
            alike = [dataclasses.replace(alike[0], run=chain, releases=releases)]
        found += alike
    return found


class _Chain:
    """Kernels that follow one another. It keeps addresses, and no array."""

    def __init__(self, kernels: list[Loaded]) -> None:
        self.kernels = kernels
        self.arrays = list(dict.fromkeys(s for k in kernels for s in k.rendered.arrays))
        self.scalars = list(dict.fromkeys(s for k in kernels for s in k.rendered.scalars))
        self._idle: list[_Series] = []
        self._launched = 0

    def __call__(self, memory: Memory) -> None:
        if self._launched + len(self.kernels) <= _REPAYING_LAUNCHES:
            self._launched += len(self.kernels)
            for kernel in self.kernels:
                kernel(memory)
            return
        values = [memory[slot].data.ptr for slot in self.arrays]
        values += [memory[slot].tobytes() for slot in self.scalars]
        try:
            series = self._idle.pop()
        except IndexError:
            series = _Series(self, values)
        # One that is interrupted while it is being updated is never used again.
        series.launch(values)
        self._idle.append(series)


class _Node(ctypes.Structure):
    """The driver's `CUDA_KERNEL_NODE_PARAMS_v1`, for a kernel that takes some of many values."""

    _fields_ = (
        ("function", c_void_p),
        ("extents", c_uint * 6),
        ("shared_bytes", c_uint),
        ("table", c_void_p),
        ("extra", c_void_p),
    )

    def __init__(self, kernel: Loaded, places: dict[Any, int]) -> None:
        rendered = kernel.rendered
        self._parameters = _Parameters(rendered)
        extents = rendered.tasks, 1, 1, rendered.group_size, 1, 1
        super().__init__(kernel.function.ptr, extents, rendered.local_bytes, self._parameters.table)
        self.handle, self._count, self._numbers = c_void_p(), len(rendered.arrays), rendered.numbers
        sizes = [len(rendered.numbers), *(slot.nbytes for slot in rendered.scalars)]
        self._pack = struct.Struct("Q" * self._count + "".join(f"{n}s" for n in sizes)).pack_into
        slots = [*rendered.arrays, *rendered.scalars]
        # Asked for one item, a getter would give no tuple.
        self._pick = operator.itemgetter(*map(places.get, [*slots, slots[0]]))
        self._last = None

    def take(self, values: Sequence[Any]) -> bool:
        """Put its own values into its parameters. Says whether they have changed."""
        if (own := self._pick(values)) == self._last:
            return False
        self._last, count = own, self._count
        self._pack(self._parameters.block, 0, *own[:count], self._numbers, *own[count:-1])
        return True


class Graph:
    """Owns one of the driver's graphs, the executable form of that, and any workspace."""

    def __init__(self, handle: c_void_p, workspace: Any = None) -> None:
        cuda, self.executable, self._handle = load_driver(), c_void_p(), handle
        self._start, self._workspace = cuda.cuGraphLaunch, workspace
        weakref.finalize(self, cuda.cuGraphDestroy, handle).atexit = False

    def instantiated(self) -> Graph:
        cuda, own = load_driver(), byref(self.executable)
        driver.check_status(cuda.cuGraphInstantiateWithFlags(own, self._handle, c_ulonglong(0)))
        weakref.finalize(self, cuda.cuGraphExecDestroy, self.executable).atexit = False
        return self

    def launch(self) -> None:
        if status := self._start(self.executable, None):
            driver.check_status(status)


class _Series:
    """A chain's graph. A change to it leaves the launches that are under way as they were."""

    def __init__(self, chain: _Chain, values: list[Any]) -> None:
        # CuPy can only capture a stream, and can't change what it has captured.
        cuda, check = load_driver(), driver.check_status
        places = {slot: k for k, slot in enumerate([*chain.arrays, *chain.scalars])}
        self._nodes, self._values = [_Node(kernel, places) for kernel in chain.kernels], values
        check(cuda.cuGraphCreate(byref(handle := c_void_p()), 0))
        graph, before = Graph(handle), None
        for node in self._nodes:
            node.take(values)
            own, count = byref(node.handle), c_size_t(before is not None)
            check(cuda.cuGraphAddKernelNode(own, handle, before, count, byref(node)))
            before = own
        self._graph = graph.instantiated()

    def launch(self, values: list[Any]) -> None:
        if values != self._values:
            self._values, update = values, load_driver().cuGraphExecKernelNodeSetParams
            for node in self._nodes:
                if node.take(values):
                    driver.check_status(update(self._graph.executable, node.handle, byref(node)))
        self._graph.launch()

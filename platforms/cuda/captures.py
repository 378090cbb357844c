"""Captures a call of cuBLAS as a CUDA graph, which starts with far less work on the host.

CuPy refuses to capture one, so the library that it has loaded is called directly.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import byref, c_int, c_longlong, c_size_t, c_void_p
from typing import Any

from cupy.cuda import driver, runtime

from lazytensor.runtime.interrupts import suppressed

from .launches import Graph
from .nvidia import load_driver

# Before this version, each capture takes a workspace that is never given back.
_LEAST_VERSION = 120200
# These are values of `CUstream_flags`, `CUstreamCaptureMode` and `CUgraphNodeType`.
_NON_BLOCKING, _RELAXED, _KERNEL = 1, 2, 0


@functools.cache
def _library() -> Any:
    major = runtime.runtimeGetVersion() // 1000
    name = f"cublas64_{major}.dll" if sys.platform == "win32" else f"libcublas.so.{major}"
    library: Any = ctypes.CDLL(name)
    matrix = c_void_p, c_int, c_int, c_longlong
    sizes, scaled = (c_void_p, *[c_int] * 5), (c_void_p, *matrix)
    library.cublasGemmStridedBatchedEx.argtypes = *sizes, *scaled, *matrix, *scaled, *[c_int] * 3
    return library


def captured(handle: int, version: int, arguments: tuple[int, ...]) -> Graph | None:
    """The graph of one product, if that is only kernels. A workspace would be allocated in it."""
    if version >= _LEAST_VERSION:
        # The product runs as well without one.
        with suppressed(OSError, driver.CUDADriverError):
            return _captured(handle, arguments)
    return None


def _captured(handle: int, arguments: tuple[int, ...]) -> Graph | None:
    cuda, cublas, check = load_driver(), _library(), driver.check_status
    stream, nodes = c_void_p(), c_void_p()
    check(cuda.cuStreamCreate(byref(stream), _NON_BLOCKING))
    try:
        check(cuda.cuStreamBeginCapture_v2(stream, _RELAXED))
        status = cublas.cublasSetStream_v2(c_void_p(handle), stream)
        status = status or cublas.cublasGemmStridedBatchedEx(handle, *arguments)
    finally:
        is_whole = not cuda.cuStreamEndCapture(stream, byref(nodes))
        cublas.cublasSetStream_v2(c_void_p(handle), None)
        cuda.cuStreamDestroy_v2(stream)
    graph = Graph(nodes) if is_whole else None
    return graph.instantiated() if graph and not status and _kinds(nodes) == {_KERNEL} else None


def _kinds(graph: c_void_p) -> set[int]:
    cuda, check, count, kind = load_driver(), driver.check_status, c_size_t(), c_int()
    check(cuda.cuGraphGetNodes(graph, None, byref(count)))
    nodes, found = (c_void_p * count.value)(), set()
    if nodes:
        check(cuda.cuGraphGetNodes(graph, nodes, byref(count)))
    for node in nodes:
        check(cuda.cuGraphNodeGetType(c_void_p(node), byref(kind)))
        found.add(kind.value)
    return found

"""Captures a call of cuBLAS as a CUDA graph, which starts with far less work on the host.

CuPy refuses to capture one, so the library that it has loaded is called directly.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import byref, c_int, c_longlong, c_size_t, c_void_p
from typing import Any

from cupy.cuda import alloc, driver, runtime

from lazytensor.runtime.interrupts import suppressed, uninterrupted

from .launches import Graph
from .nvidia import load_driver

# What cuBLAS would take for itself on Hopper, which needs the most.
_WORKSPACE_BYTES = 32 << 20
# These are values of `CUstream_flags` and `CUstreamCaptureMode`.
_NON_BLOCKING, _RELAXED = 1, 2


@functools.cache
def _library() -> Any:
    major = runtime.runtimeGetVersion() // 1000
    name = f"cublas64_{major}.dll" if sys.platform == "win32" else f"libcublas.so.{major}"
    library: Any = ctypes.CDLL(name)
    matrix = c_void_p, c_int, c_int, c_longlong
    sizes, scaled = (c_void_p, *[c_int] * 5), (c_void_p, *matrix)
    library.cublasGemmStridedBatchedEx.argtypes = *sizes, *scaled, *matrix, *scaled, *[c_int] * 3
    library.cublasSetStream_v2.argtypes = c_void_p, c_void_p
    library.cublasSetWorkspace_v2.argtypes = c_void_p, c_void_p, c_size_t
    return library


class Captures:
    """Gives a handle workspaces of one size, so that a product has the same bits in a graph.

    Any thread may start a graph, even amid the handle's own call, so graphs have one to themselves.
    """

    def __init__(self, handle: int) -> None:
        self._handle, self._own = handle, alloc(_WORKSPACE_BYTES)
        # Products run as well without graphs.
        with suppressed(OSError):
            self._direct(None, self._own)

    @functools.cached_property
    def _for_graphs(self) -> Any:
        return alloc(_WORKSPACE_BYTES)

    def _direct(self, stream: c_void_p | None, workspace: Any) -> int:
        """Returns a status. Setting the stream takes any workspace away."""
        cublas, handle = _library(), self._handle
        status: int = cublas.cublasSetStream_v2(handle, stream)
        return status or cublas.cublasSetWorkspace_v2(handle, workspace.ptr, _WORKSPACE_BYTES)

    def of(self, arguments: tuple[int, ...]) -> Graph | None:
        """The graph of one product, if it can be had."""
        with suppressed(OSError, MemoryError, driver.CUDADriverError), uninterrupted():
            return self._captured(arguments)
        return None

    def _captured(self, arguments: tuple[int, ...]) -> Graph | None:
        cuda, cublas, check = load_driver(), _library(), driver.check_status
        stream, nodes, workspace = c_void_p(), c_void_p(), self._for_graphs
        check(cuda.cuStreamCreate(byref(stream), _NON_BLOCKING))
        try:
            check(cuda.cuStreamBeginCapture_v2(stream, _RELAXED))
            status = self._direct(stream, workspace)
            status = status or cublas.cublasGemmStridedBatchedEx(self._handle, *arguments)
        finally:
            is_whole = not cuda.cuStreamEndCapture(stream, byref(nodes))
            self._direct(None, self._own)
            cuda.cuStreamDestroy_v2(stream)
        graph = Graph(nodes, workspace) if is_whole else None
        return graph.instantiated() if graph and not status else None

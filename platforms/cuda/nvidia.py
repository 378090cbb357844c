"""NVIDIA's driver, reached without CuPy."""

import ctypes
import functools
import sys


@functools.cache
def load_driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")

"""The `cuda` platform: generated CUDA C and NVIDIA's libraries, through CuPy."""

import importlib.util
import sys

from lazytensor.runtime.errors import PlatformError
from lazytensor.runtime.platform import Platform

from ..homeless import house, is_homeless
from .nvidia import load_driver


def discover() -> list[Platform]:
    try:
        # Importing CuPy takes up to a second, which a machine with no driver is spared.
        if importlib.util.find_spec("cupy") and "cupy" not in sys.modules:
            load_driver()
            # It would make a folder named `~` wherever the program runs.
            if is_homeless():
                house("CUPY_CACHE_DIR")
        import cupy
    except OSError as error:
        raise _no_gpu(error) from None
    except ImportError as error:
        raise PlatformError(
            f"{error}. Install CuPy for your driver's CUDA version: "
            'pip install "cupy-cuda12x[ctk]" or "cupy-cuda13x[ctk]"'
        ) from None
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise _no_gpu(error) from None
    from .device import Cuda

    return [Cuda(ordinal) for ordinal in range(count)]


def _no_gpu(cause: Exception) -> PlatformError:
    return PlatformError(
        f"CuPy found no GPU ({cause}). Install NVIDIA's driver, and check CUDA_VISIBLE_DEVICES"
    )

"""The `cuda` platform: generated CUDA C and NVIDIA's libraries, through CuPy."""

from lazytensor.runtime.errors import PlatformError
from lazytensor.runtime.platform import Platform


def discover() -> list[Platform]:
    try:
        import cupy
    except ImportError as error:
        raise PlatformError(
            f"{error}. Install CuPy for your driver's CUDA version: "
            'pip install "cupy-cuda12x[ctk]" or "cupy-cuda13x[ctk]"'
        ) from None
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise PlatformError(
            f"CuPy found no GPU ({error}). Install NVIDIA's driver, and check CUDA_VISIBLE_DEVICES"
        ) from None
    from .device import Cuda

    return [Cuda(ordinal) for ordinal in range(count)]

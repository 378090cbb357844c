"""The `opencl` platform: generated OpenCL C, through PyOpenCL."""

import os
from collections import defaultdict
from typing import Any

from lazytensor.runtime.errors import PlatformError
from lazytensor.runtime.platform import Platform

from ..homeless import house, is_homeless


def discover() -> list[Platform]:
    # With no home to make its cache in, PoCL lists no device and PyOpenCL raises.
    if is_homeless():
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
        house("POCL_CACHE_DIR")
    try:
        import pyopencl as cl
    except ImportError as error:
        raise PlatformError(f"{error}. Install it: pip install pyopencl") from None
    from .devices import OnCpu, OnGpu

    try:
        found = cl.choose_devices(interactive=False) if "PYOPENCL_CTX" in os.environ else _all(cl)
    except (cl.Error, RuntimeError) as error:
        raise PlatformError(f"{error}. {_ADVICE}") from None
    if not found:
        raise PlatformError(f"no OpenCL device was found. {_ADVICE}")
    if not (found := list(filter(_can_compile, found))):
        raise PlatformError(
            "this PoCL is too old to compile for this CPU. Install a newer one, such as Debian's "
            "pocl-opencl-icd or conda-forge's pocl"
        )
    found.sort(key=lambda device: not device.type & cl.device_type.GPU)
    return [
        (OnCpu if device.type & cl.device_type.CPU else OnGpu)(device, ordinal)
        for ordinal, device in enumerate(found)
    ]


_ADVICE = 'Install your GPU\'s OpenCL driver, or one for the CPU: pip install "pyopencl[pocl]"'


def _can_compile(device: Any) -> bool:
    """PoCL calls a CPU that its LLVM doesn't know `generic`, and then fails every build."""
    return not ("x86_64" in device.version and device.version.endswith("-generic"))


def _all(cl: Any) -> list[Any]:
    """A driver that is registered twice, or in two versions, lists its devices twice.

    Two drivers of one name may also have a GPU each. Versions differ in what they call the CPU.
    """
    found: dict[tuple[str, str], list[Any]] = {}
    for driver in cl.get_platforms():
        own = defaultdict(list)
        for device in driver.get_devices():
            own[driver.name, "" if device.type & cl.device_type.CPU else device.name].append(device)
        found |= {key: own[key] for key in own if not any(map(_can_compile, found.get(key, ())))}
    return [device for devices in found.values() for device in devices]

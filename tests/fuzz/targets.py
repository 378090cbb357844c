"""Where a random program can run: the platforms, and ways to try code for what is not here."""

from unittest import mock

import lazytensor as lt
from lazytensor.runtime import selector

from .arm import COMPILERS, Arm
from .emulation import EmulatedGpu


def gpu_schedules():
    """The first OpenCL device, driven as a GPU with memory of its own, whatever it is."""
    handle = selector.named("opencl").handle
    from lazytensor.platforms.opencl.devices import OnGpu

    return OnGpu(handle, 9)


def planning_for_cuda(architecture):
    """The `cuda` platform of a GPU that need not be here, which can plan but not run."""
    from lazytensor.platforms.cuda import device

    major, minor = divmod(architecture, 10)
    properties = {"name": b"absent", "totalGlobalMem": 80 << 30, "major": major, "minor": minor}
    with mock.patch.object(device.runtime, "getDeviceProperties", return_value=properties):
        return device.Cuda(0)


def through_nvrtc():
    """A platform that compiles each plan for CUDA as well, and then runs it on the host."""
    from lazytensor.platforms.cuda import toolchain
    from lazytensor.platforms.host import Host

    class Compiling(Host):
        name = "nvrtc"

        def prepare(self, graph):
            for source in cuda.prepare(graph).sources:
                toolchain.compiled(source, 90)
            return super().prepare(graph)

    cuda = planning_for_cuda(90)
    return Compiling()


def named(name):
    special = {"gpu-schedules": gpu_schedules, "emulated": EmulatedGpu, "nvrtc": through_nvrtc}
    if name in special:
        return special[name]()
    if name in COMPILERS:
        return Arm(name)
    with lt.use_platform(name) as platform:
        return platform or name

"""Where a random program can run: the platforms, and ways to try code for what is not here."""

import lazytensor as lt
from lazytensor.compiler.generated import Generated
from lazytensor.runtime import selector

from .arm import COMPILERS, Arm
from .emulation import EmulatedGpu


def gpu_schedules():
    """The first OpenCL device, driven as a GPU with memory of its own, whatever it is."""
    handle = selector.named("opencl").handle
    from lazytensor.platforms.opencl.devices import OnGpu

    return OnGpu(handle, 9)


def through_nvrtc():
    """A platform that compiles each plan for CUDA as well, and then runs it on the host."""
    from lazytensor.platforms.cuda import device, dialect, toolchain
    from lazytensor.platforms.host import Host

    class Rendering(Generated):
        name, target = "cuda", device.TARGET
        empty = compile = launcher = None

    class Compiling(Host):
        name = "nvrtc"

        def prepare(self, graph):
            for action in cuda.prepare(graph).actions:
                if action.source:
                    toolchain.compiled(action.source, 90)
            return super().prepare(graph)

    cuda = Rendering()
    cuda.dialect = dialect.CudaC()
    return Compiling()


def named(name):
    special = {"gpu-schedules": gpu_schedules, "emulated": EmulatedGpu, "nvrtc": through_nvrtc}
    if name in special:
        return special[name]()
    if name in COMPILERS:
        return Arm(name)
    with lt.use_platform(name) as platform:
        return platform or name

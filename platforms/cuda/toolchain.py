"""Builds CUDA C with NVRTC, which needs no GPU. CuPy's own route flushes subnormals to zero."""

from cupy_backends.cuda.libs import nvrtc

from lazytensor.compiler.cache import cached
from lazytensor.runtime.errors import CompileError

OPTIONS = (
    "--fmad=false",
    "--ftz=false",
    "--prec-div=true",
    "--prec-sqrt=true",
    "--std=c++17",
    "-w",
)


def compile_cubin(source: str, architecture: str) -> bytes:
    """Machine code for a compute capability such as `90`."""
    options = [*OPTIONS, f"--gpu-architecture=sm_{architecture}"]

    def build() -> bytes:
        program = nvrtc.createProgram(source, "kernel.cu", [], [])
        try:
            nvrtc.compileProgram(program, options)
            return bytes(nvrtc.getCUBIN(program))
        except nvrtc.NVRTCError as error:
            raise CompileError(f"NVRTC failed: {error}\n{nvrtc.getProgramLog(program)}") from None
        finally:
            nvrtc.destroyProgram(program)

    return cached("\n".join([str(nvrtc.getVersion()), *options, source]), build)

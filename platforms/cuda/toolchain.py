"""Builds CUDA C with NVRTC, which needs no GPU. CuPy's own route flushes subnormals to zero."""

from cupy_backends.cuda.libs import nvrtc

from lazytensor.compiler.cache import cached
from lazytensor.runtime.errors import CompileError

from .tensor_cores import HOPPER

OPTIONS = (
    "--fmad=false",
    "--ftz=false",
    "--prec-div=true",
    "--prec-sqrt=true",
    "--std=c++17",
    "-w",
)


def compiled(source: str, architecture: int) -> bytes:
    """Machine code for a compute capability such as 90; or PTX, if that is newer than NVRTC."""
    known = max((each for each in nvrtc.getSupportedArchs() if each <= architecture), default=0)
    if not known:
        raise CompileError(
            f"NVRTC {nvrtc.getVersion()[0]} can't compile for compute capability "
            f"{architecture / 10}: install CuPy for an older version of CUDA"
        )
    kind, fetch = ("sm", nvrtc.getCUBIN) if known == architecture else ("compute", nvrtc.getPTX)
    # The suffix allows the instructions that only Hopper has.
    suffix = "a" * (known == architecture == HOPPER)
    options = [*OPTIONS, f"--gpu-architecture={kind}_{known}{suffix}"]

    def build() -> bytes:
        program = nvrtc.createProgram(source, "kernel.cu", [], [])
        try:
            nvrtc.compileProgram(program, options)
            return bytes(fetch(program))
        except nvrtc.NVRTCError as error:
            raise CompileError(f"NVRTC failed: {error}\n{nvrtc.getProgramLog(program)}") from None
        finally:
            nvrtc.destroyProgram(program)

    return cached("\n".join([str(nvrtc.getVersion()), *options, source]), build)

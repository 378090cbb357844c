"""The system's C compiler, with the flags that keep NumPy's bits."""

import contextlib
import ctypes
import os
import shlex
import subprocess
import sys

from lazytensor.runtime.caches import Cache
from lazytensor.runtime.errors import PlatformError
from lazytensor.runtime.interrupts import let_through

from .building import TIMEOUT_SECONDS, Build

# These vectorise, and keep NumPy's bits: no contraction, no regrouping, no flush to zero.
FLAGS = ["-O2", "-ftree-vectorize", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-ffp-contract=off", "-fno-strict-aliasing", "-w", "-fPIC"]
# GCC makes branches, which don't vectorise, of a chain of selects in its partial redundancy pass,
# and of a select whose condition is the same for all lanes unless it may move that out of the loop.
GCC_FLAGS = ["-fno-tree-pre", "-funswitch-loops"]
# Threading jumps copies the work after a select into each of its arms, and then does them all.
GCC_FLAGS += ["-fno-thread-jumps"]
# Outside loops, GCC 12's vectoriser drops a cast of two doubles to floats and back.
GCC_FLAGS += ["-fno-tree-slp-vectorize"]
_X86 = "x86_64", "amd64"
_MOST_BUILDS = 256


class Toolchain:
    def __init__(self, command: str | None = None) -> None:
        if sys.platform == "win32":
            raise PlatformError("kernels can't be compiled on Windows. Use WSL, where they can")
        given = shlex.split(command or os.environ.get("CC") or "cc")
        self._builds: Cache[str, Build] = Cache(_MOST_BUILDS)
        self.command, self._identity = _for_this_cpu(given)
        self.predefined = dict(
            line.split(" ", 2)[1:] for line in self._identity.splitlines() if line.count(" ") > 1
        )
        self.version = f"{given[0]} {self.predefined.get('__VERSION__', '').strip(chr(34))}"
        is_gcc = "__GNUC__" in self.predefined and "__clang__" not in self.predefined
        self.flags = FLAGS + GCC_FLAGS * is_gcc
        # On Intel's CPUs, both compilers would otherwise use half of each vector.
        if "__AVX512F__" in self.predefined:
            self.flags.append("-mprefer-vector-width=512")
        self.vector_maths: ctypes.CDLL | None = None
        """glibc's. Kernels find it in the process, since conda's compilers have an older one."""
        with contextlib.suppress(OSError):
            self.vector_maths = ctypes.CDLL("libmvec.so.1", ctypes.RTLD_GLOBAL)

    def build(self, source: str) -> Build:
        """The library of some source. Nothing is compiled until that is asked for."""
        if (known := self._builds.get(source)) is not None:
            return known
        command = [*self.command, *self.flags, "-shared"]
        key = "\n".join([*command, self._identity, source])
        return self._builds.put(source, Build(command, source, key))


def _tunings(command: list[str]) -> list[list[str]]:
    """The ways to ask for this CPU's instructions, best first, unless the command names a CPU."""
    machine = os.uname().machine
    # Under Rosetta, Python and the compiler may be built for different CPUs.
    always = ["-arch", machine] if sys.platform == "darwin" else []
    if any(word.startswith(("-march=", "-mcpu=")) for word in command):
        return [always]
    # On ARM, `-march` would leave out the tuning. Apple's older compilers may refuse either.
    return [[*always, "-march=native" if machine in _X86 else "-mcpu=native"], always]


def _for_this_cpu(command: list[str]) -> tuple[list[str], str]:
    """The full command, and its predefined macros, which name its version and instruction sets."""
    try:
        for tuning in _tunings(command):
            arguments = [*command, *tuning, "-dM", "-E", "-x", "c", os.devnull]
            ran = subprocess.run(
                arguments, input=b"", capture_output=True, timeout=TIMEOUT_SECONDS, check=False
            )
            if not ran.returncode:
                return [*command, *tuning], ran.stdout.decode(errors="replace")
        fault = f"failed:\n{ran.stderr.decode(errors='replace')[-2000:]}"
    except (OSError, subprocess.TimeoutExpired) as error:
        let_through(error)
        fault = f"could not be run: {error}"
    remedy = ": xcode-select --install" if sys.platform == "darwin" else " (gcc or clang)"
    raise PlatformError(
        f"the C compiler {shlex.join(command)} {fault}\n"
        f"  Install a C compiler{remedy}, or name one in CC."
    )

"""The system's C compiler, with the flags that keep NumPy's bits."""

import contextlib
import ctypes
import os
import shlex
import subprocess

from lazytensor.runtime.caches import Cache
from lazytensor.runtime.errors import PlatformError
from lazytensor.runtime.interrupts import let_through

from .building import TIMEOUT_SECONDS, Build

# These vectorise, and keep NumPy's bits: no contraction, no regrouping, no flush to zero.
FLAGS = ["-O2", "-ftree-vectorize", "-march=native", "-fopenmp-simd", "-fno-math-errno"]
FLAGS += ["-fno-trapping-math", "-ffp-contract=off", "-fno-strict-aliasing", "-w", "-fPIC"]
# GCC makes branches, which don't vectorise, of a chain of selects in its partial redundancy pass,
# and of a select whose condition is the same for all lanes unless it may move that out of the loop.
GCC_FLAGS = ["-fno-tree-pre", "-funswitch-loops"]
# Threading jumps copies the work after a select into each of its arms, and then does them all.
GCC_FLAGS += ["-fno-thread-jumps"]
# Outside loops, GCC 12's vectoriser drops a cast of two doubles to floats and back.
GCC_FLAGS += ["-fno-tree-slp-vectorize"]
_MOST_BUILDS = 256


class Toolchain:
    def __init__(self) -> None:
        self._command = shlex.split(os.environ.get("CC") or "cc")
        self._builds: Cache[str, Build] = Cache(_MOST_BUILDS)
        self._identity = _macros(self._command)
        self.macros = macros = dict(
            line.split(" ", 2)[1:] for line in self._identity.splitlines() if line.count(" ") > 1
        )
        self.version = f"{self._command[0]} {macros.get('__VERSION__', '').strip(chr(34))}"
        is_gcc = "__GNUC__" in macros and "__clang__" not in macros
        self.flags = FLAGS + GCC_FLAGS * is_gcc
        self._vector_maths: ctypes.CDLL | None = None
        with contextlib.suppress(OSError):
            self._vector_maths = ctypes.CDLL("libmvec.so.1")

    def has_vector_function(self, name: str, arity: int) -> bool:
        """Whether this C library has a vector version of a maths function."""
        lanes = 4 if name.endswith("f") else 2
        return hasattr(self._vector_maths, f"_ZGVbN{lanes}{'v' * arity}_{name}")

    def build(self, source: str) -> Build:
        """The library of some source. Nothing is compiled until that is asked for."""
        if (known := self._builds.get(source)) is not None:
            return known
        command = [*self._command, *self.flags, "-shared"]
        libraries = ["-lmvec", "-lm"] if self._vector_maths else ["-lm"]
        key = "\n".join([*command, *libraries, self._identity, source])
        return self._builds.put(source, Build(command, source, libraries, key))


def _macros(command: list[str]) -> str:
    """The predefined macros, which name the compiler's version and the CPU's instruction sets."""
    arguments = [*command, "-march=native", "-dM", "-E", "-x", "c", os.devnull]
    try:
        ran = subprocess.run(
            arguments, input=b"", capture_output=True, timeout=TIMEOUT_SECONDS, check=False
        )
        if not ran.returncode:
            return ran.stdout.decode(errors="replace")
        fault = f"failed:\n{ran.stderr.decode(errors='replace')[-2000:]}"
    except (OSError, subprocess.TimeoutExpired) as error:
        let_through(error)
        fault = f"could not be run: {error}"
    raise PlatformError(
        f"the C compiler {shlex.join(command)} {fault}\n"
        "  Install a C compiler (gcc or clang), or name one in CC."
    )

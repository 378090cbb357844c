"""Builds C with the system's compiler, and loads the result."""

import _ctypes
import contextlib
import ctypes
import os
import shlex
import signal
import subprocess
import tempfile
import weakref
from pathlib import Path

from lazytensor.compiler.cache import cached
from lazytensor.runtime.errors import CompileError, PlatformError

# These vectorise, and keep NumPy's bits: no contraction, no regrouping, no flush to zero.
FLAGS = ["-O2", "-ftree-vectorize", "-march=native", "-fopenmp-simd", "-fno-math-errno"]
FLAGS += ["-fno-trapping-math", "-ffp-contract=off", "-fno-strict-aliasing", "-w", "-fPIC"]
# GCC makes branches, which don't vectorise, of a chain of selects in its partial redundancy pass,
# and of a select whose condition is the same for all lanes unless it may move that out of the loop.
GCC_FLAGS = ["-fno-tree-pre", "-funswitch-loops"]
# Outside loops, GCC 12's vectoriser drops a cast of two doubles to floats and back.
GCC_FLAGS += ["-fno-tree-slp-vectorize"]
# GCC 12 crashes on some loops over bytes when it vectorises them for AVX-512.
SCALAR_FLAGS = ["-fno-tree-vectorize", "-fno-openmp-simd"]
TIMEOUT_SECONDS = 60.0


class Toolchain:
    def __init__(self) -> None:
        self._command = shlex.split(os.environ.get("CC") or "cc")
        try:
            # The predefined macros name the compiler's version and the CPU's instruction sets.
            self._identity = self._run("-march=native", "-dM", "-E", "-x", "c", os.devnull)
        except CompileError as error:
            raise PlatformError(
                f"{error}\n  Install a C compiler (gcc or clang), or name one in CC."
            ) from None
        macros = dict(
            line.split(" ", 2)[1:] for line in self._identity.splitlines() if line.count(" ") > 1
        )
        self.version = f"{self._command[0]} {macros.get('__VERSION__', '').strip(chr(34))}"
        is_gcc = "__GNUC__" in macros and "__clang__" not in macros
        self._flags = [*FLAGS, *GCC_FLAGS] if is_gcc else FLAGS
        self._vector_maths: ctypes.CDLL | None = None
        with contextlib.suppress(OSError):
            self._vector_maths = ctypes.CDLL("libmvec.so.1")

    def has_vector_function(self, name: str, arity: int) -> bool:
        """Whether this C library has a vector version of a maths function."""
        lanes = 4 if name.endswith("f") else 2
        return hasattr(self._vector_maths, f"_ZGVbN{lanes}{'v' * arity}_{name}")

    def load(self, source: str) -> ctypes.CDLL:
        """The library built from some source. It is unloaded when nothing refers to it."""
        libraries = ["-lmvec", "-lm"] if self._vector_maths else ["-lm"]
        key = [*self._command, *self._flags, *libraries, self._identity, source]

        def build(folder: str) -> bytes:
            code, built = Path(folder, "kernel.c"), Path(folder, "built.so")
            code.write_text(source)
            files = "-shared", str(code), "-o", str(built), *libraries
            try:
                self._run(*self._flags, *files)
            except CompileError as error:
                if "internal compiler error" not in str(error):
                    raise
                self._run(*self._flags, *SCALAR_FLAGS, *files)
            # What doesn't load must not reach the cache.
            _ctypes.dlclose(ctypes.CDLL(str(built))._handle)
            return built.read_bytes()

        try:
            with tempfile.TemporaryDirectory(prefix="lazytensor-") as folder:
                binary = Path(folder, "kernel.so")
                binary.write_bytes(cached("\n".join(key), lambda: build(folder)))
                library = ctypes.CDLL(str(binary))
        except OSError as error:
            raise CompileError(f"a compiled kernel could not be loaded: {error}") from None
        weakref.finalize(library, _ctypes.dlclose, library._handle).atexit = False
        return library

    def _run(self, *arguments: str) -> str:
        name = shlex.join(self._command)
        try:
            process = subprocess.Popen(
                [*self._command, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise CompileError(f"the C compiler {name} could not be run: {error}") from None
        with process:
            try:
                output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
            except BaseException as error:
                os.killpg(process.pid, signal.SIGKILL)
                if isinstance(error, subprocess.TimeoutExpired):
                    message = f"the C compiler {name} was stopped after {TIMEOUT_SECONDS:g} seconds"
                    raise CompileError(message) from None
                raise
        if process.returncode:
            raise CompileError(f"the C compiler {name} failed:\n{errors[-2000:]}")
        return output

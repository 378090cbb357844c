"""The `native` platform: generated C, vectorised and threaded."""

import ctypes
import struct
from typing import Any

from lazytensor.compiler.codegen.cpu import MOST_TASK_WORK
from lazytensor.compiler.codegen.rendering import Rendered
from lazytensor.compiler.generated import Generated, Launcher, Loaded
from lazytensor.compiler.plan.products import has_pending_matrix
from lazytensor.compiler.plan.steps import Call
from lazytensor.compiler.plan.target import Target, has_numpy_library
from lazytensor.compiler.program import Action, Program
from lazytensor.ops.node import Op
from lazytensor.runtime import flags
from lazytensor.runtime.errors import CompileError
from lazytensor.runtime.interrupts import suppressed
from lazytensor.runtime.platform import Platform
from lazytensor.runtime.pool import address_of
from lazytensor.runtime.threads import share

from . import products, relays
from .dialect import C
from .toolchain import Toolchain


def _has_library(node: Op) -> bool:
    return has_numpy_library(node) and not has_pending_matrix(node)


class Native(Generated):
    name = "native"
    target = Target(_has_library, argument_bytes=4096)
    overhead = 2048

    def __init__(self, compiler: str | None = None) -> None:
        super().__init__()
        self.toolchain = Toolchain(compiler)
        self.dialect = C(self.toolchain.predefined, self.toolchain.vector_maths)
        self.description = self.toolchain.version

    def call(self, call: Call, program: Program) -> Action:
        width = products.vector_bytes(self.toolchain.predefined) * products.suits(program.steps)
        if width and (kernel := products.rendered(call, program, self.dialect, width)):
            return Action(Loaded(kernel), call, self, kernel.arrays, kernel.source)
        return super().call(call, program)

    def joined(self, actions: list[Action]) -> list[Action]:
        with suppressed(CompileError):
            return relays.in_relays(actions, self.toolchain)
        return actions

    def has_compiled(self, source: str) -> bool:
        return self.toolchain.build(source).ready()

    def compile(self, source: str) -> Any:
        function = self.toolchain.build(source).library().run
        function.argtypes = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64
        function.restype = ctypes.c_int
        return function

    def launcher(self, function: Any, rendered: Rendered) -> Launcher:
        addresses = struct.Struct(f"{len(rendered.arrays)}P").pack
        tasks, work = rendered.tasks, rendered.work
        pieces = max(relays.threads_for(work), work // MOST_TASK_WORK)

        def launch(arrays: list[Any], arguments: bytes) -> None:
            def run(first: int, last: int, alive: object = arrays) -> None:
                if raised := function(pointers, arguments, first, last):
                    flags.raised.append(raised)

            pointers = addresses(*map(address_of, arrays))
            if pieces == 1:
                run(0, tasks)
            else:
                share(run, tasks, pieces)

        return launch


def discover() -> list[Platform]:
    return [Native()]

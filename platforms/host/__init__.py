"""The `host` platform: NumPy, in cache-sized blocks."""

from collections.abc import Iterator

import numpy as np

from lazytensor.compiler import calls
from lazytensor.compiler.plan.steps import Call, Group
from lazytensor.compiler.plan.target import Target
from lazytensor.compiler.program import Action, Backend, Program
from lazytensor.runtime.platform import Platform


class Host(Backend):
    name = "host"
    description = f"NumPy {np.__version__}"
    target = Target(lambda node: True, argument_bytes=4096, compiled=False)

    def kernels(self, group: Group, program: Program) -> Iterator[Action]:
        from .blocks import Blocked

        slots = [program.slots[node] for node in (*group.reads, *group.results)]
        yield Action(Blocked(group, program), group, self, slots)

    def call(self, call: Call, program: Program) -> Action:
        return calls.in_numpy(call, program)


def discover() -> list[Platform]:
    return [Host()]

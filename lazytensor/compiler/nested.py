"""Runs the program of one block of a chain on each block in turn, or on several side by side."""

from __future__ import annotations

import functools

import numpy as np

from ..runtime.errors import HalfWrittenError
from ..runtime.settings import settings
from ..runtime.threads import alone, share
from .calls import slots_of
from .plan.blocks import Blocks
from .plan.graph import Nested
from .plan.steps import Call
from .program import Action, Memory, Program

# With this many tasks for each thread, few of them are idle at the end.
_LEAST_SHARE = 4


def in_blocks(call: Call, blocks: Blocks, program: Program) -> Action:
    platform, count = program.platform, blocks.task_count
    inner = {length: Program(graph, platform) for length, graph in blocks.graphs.items()}
    for each in inner.values():
        written = zip(each.graph.outputs, blocks.arrays, strict=False)
        assert all(each.slots[node] is each.slots[array] for node, array in written)
    parts = {node.part: program.slots[node] for node in call.results if type(node) is Nested}

    def run(memory: Memory) -> None:
        arrays = [platform.empty(array.shape, array.dtype) for array in blocks.arrays]
        memory.update({slot: arrays[part] for part, slot in parts.items()})
        given = [*(program.data(memory, each.node) for each in call.operands), *arrays]

        def work(first: int, last: int) -> None:
            for task in range(first, last):
                for length, scalars in blocks.task(task):
                    inner[length].run([*given, *map(np.int64, scalars)])

        threads = settings.threads
        try:
            if blocks.are_small and (count % threads == 0 or count >= _LEAST_SHARE * threads):
                share(functools.partial(alone, work), count, count)
            else:
                work(0, count)
        except HalfWrittenError as error:
            # Blocks write only into the new arrays.
            raise error.__cause__ or error from None

    reason = f"it runs {blocks}, so that the product is never stored whole"
    return Action(run, call, platform, slots_of(call, program), "", reason, [*inner.values()])

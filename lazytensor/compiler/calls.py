"""Library calls made in NumPy, which any platform can fall back on."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..ops.indexed import Scatter
from ..ops.library import MatMul, Routine
from ..ops.node import Op
from ..runtime import flags, pool, selector
from ..runtime.counters import counters
from ..runtime.types import Array, is_half
from .plan.graph import is_scalar
from .plan.memory import Slot
from .plan.steps import Call
from .program import Action, Memory, Program


def slots_of(call: Call, program: Program) -> list[Slot]:
    arrays = [node for node, _, _ in call.operands if not is_scalar(node)]
    return [program.slots[node] for node in (*arrays, *call.results)]


def in_numpy(call: Call, program: Program) -> Action:
    """A call that runs on the host, with transfers if the platform has memory of its own."""
    platform = program.platform if program.platform.memory == "host" else selector.named("host")
    run = functools.partial(run_in_numpy, call, program)
    return Action(run, call, platform, slots_of(call, program))


@flags.noting
def run_in_numpy(call: Call, program: Program, memory: Memory) -> None:
    platform, node = program.platform, call.results[0]

    def fetched(source: Op) -> Array:
        data: Any = program.data(memory, source)
        if platform.memory != "host" and not is_scalar(source):
            counters.transferred_bytes += source.nbytes
            data = platform.download(data, source.dtype, 0, source.size).reshape(source.shape)
        return np.asarray(data)

    arrays = [fetched(node)] if call.base else []
    for source, shift, view in call.operands:
        array = program.moved(memory, fetched(source), shift)
        arrays.append(view.view(array) if view else array)
    if isinstance(node, Scatter):
        node.store(*arrays)
        found = arrays[:1]
    elif isinstance(node, MatMul) and not is_half(node.dtype):
        found = [np.matmul(arrays[0], arrays[1], out=pool.empty(node.shape, node.dtype))]
    elif isinstance(node, Routine):
        found = node.call(np, arrays, call.results)
    else:
        found = [np.asarray(node.apply(*arrays))]
    for each, result in zip(call.results, found, strict=True):
        shared = call.base is None and any(np.may_share_memory(result, a) for a in arrays)
        if shared or not (result.flags.c_contiguous and result.flags.writeable):
            result = pool.copy(result)
        if platform.memory != "host":
            counters.transferred_bytes += each.nbytes
        slot = program.slots[each]
        memory[slot] = platform.upload(result.reshape(slot.shape))

"""Runs a job in NumPy without a plan: for small work, planning would cost more than it saves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.graph import is_input
from ..ops.indexed import Scatter
from ..ops.leaves import Parameter
from ..ops.movement import Movement, Reshape
from ..ops.node import LARGE_SIZE, Op, Request
from ..ops.patchwork import Update
from ..ops.pointwise import Tabled
from ..ops.regions import Box, spread
from ..ops.restriction import blocks
from ..runtime import pool
from ..runtime.counters import counters
from ..runtime.types import Array
from .job import Job


def run_whole(job: Job, overwritten: list[Op]) -> list[Array]:
    """The outputs, computed a node at a time. Donors whose memory is used join `overwritten`."""
    values: dict[Op, Array] = {}
    with np.errstate(all="ignore"):
        if len(job.nodes) < 64 and job.work < 64 * LARGE_SIZE and not job.donated:
            for node in job.nodes:
                if node.buffer is None:
                    values[node] = node.apply(*map(values.__getitem__, node.inputs))
                else:
                    values[node] = node.buffer._host()
        else:
            _run_frugally(job, values, overwritten)
    seen = {id(values[node]) for node in job.nodes if node.buffer is not None or not node.inputs}
    seen -= {id(values[node]) for node in overwritten}
    return [_own(values[node], seen) for node in job.outputs]


def _run_frugally(job: Job, values: dict[Op, Array], overwritten: list[Op]) -> None:
    """Let go of each array after its last use, and write in place into those that are done with."""
    remaining = dict(job.uses)
    for node in job.outputs:
        remaining[node] += 1
    # The arrays that may be written into, each with the donor that it came from.
    private: dict[Op, Op | None] = {node: node for node in job.donated}
    for node in job.nodes:
        if node.buffer is not None:
            values[node] = node.buffer._host()
            continue
        arrays = [values[source] for source in node.inputs]
        for source in node.inputs:
            remaining[source] -= 1
            if not remaining[source] and source.buffer is None and source.inputs:
                del values[source]
        base = node.inputs[0] if node.inputs else node
        inherits = base in private and not remaining[base]
        if isinstance(node, Update | Scatter):
            if not inherits:
                arrays[0] = pool.copy(np.asarray(arrays[0]))
            elif donor := private[base]:
                overwritten.append(donor)
            node.store(*arrays)
            values[node], private[node] = arrays[0], None
            continue
        values[node] = result = node.apply(*arrays)
        if inherits and type(node) is Reshape:
            private[node] = private[base]
        elif base in private and np.may_share_memory(result, arrays[0]):
            if isinstance(node, Movement) and 8 * node.size <= base.size:
                values[node] = result.copy()
            else:
                del private[base]


def straight_line(job: Job) -> Callable[[list[Array]], list[Array]]:
    """`run_whole` as a Python function of the inputs' arrays, with no walk over the graph."""
    names = {node: f"t{k}" for k, node in enumerate(job.nodes)}
    inputs = [node for node in job.nodes if is_input(node)]
    scope: dict[str, Any] = {}
    remaining = dict(job.uses)
    lines = [f"def run(inputs):\n  [{', '.join(names[node] for node in inputs)}] = inputs"]
    for node in job.nodes:
        if not is_input(node):
            scope[f"f{names[node]}"] = (
                node.row.function if isinstance(node, Tabled) else _shell(node).apply
            )
            lines.append(
                f"  {names[node]} = f{names[node]}({', '.join(map(names.__getitem__, node.inputs))})"
            )
            for source in node.inputs:
                remaining[source] -= 1
                if (
                    not remaining[source]
                    and source.size >= LARGE_SIZE
                    and source not in job.outputs
                ):
                    lines.append(f"  del {names[source]}")
    lines.append(f"  return [{', '.join(names[node] for node in job.outputs)}]")
    exec("\n".join(lines), scope)
    compute = np.errstate(all="ignore")(scope["run"])

    def run(arrays: list[Array]) -> list[Array]:
        counters.launches += 1
        seen = set(map(id, arrays))
        return [_own(value, seen) for value in compute(arrays)]

    return run


def _shell(node: Op) -> Op:
    """A twin that doesn't keep the node's inputs alive."""
    return node.with_inputs(tuple(Parameter(source.shape, source.dtype) for source in node.inputs))


def run_regions(job: Job) -> list[Array]:
    """The outputs, computing only the elements that they need."""
    wanted = [node for node in job.outputs if node.size]
    requests = [Request(node, Box.whole(node.shape).at) for node in wanted]
    found = dict(zip(wanted, blocks(requests), strict=True))
    return [
        pool.copy(spread(found[node], node.shape))
        if node.size
        else np.empty(node.shape, node.dtype)
        for node in job.outputs
    ]


def _own(value: Array, seen: set[int]) -> Array:
    """The value as a row-major array that shares memory with no other."""
    array = np.asarray(value)
    if id(array) in seen or isinstance(array.base, np.ndarray) or not array.flags.c_contiguous:
        return pool.copy(array)
    seen.add(id(array))
    return array

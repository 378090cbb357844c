"""Runs a job in NumPy without a plan: for small work, planning would cost more than it saves."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..compiler.plan.graph import is_input
from ..ops.coordinates import window_of
from ..ops.indexed import Scatter
from ..ops.leaves import Constant, Parameter
from ..ops.movement import Movement, Reshape
from ..ops.node import LARGE_SIZE, Op, Request
from ..ops.patchwork import Update
from ..ops.pointwise import Dual, Tabled, Unary
from ..regions.sets import Box, spread
from ..regions.walker import blocks
from ..runtime import pool
from ..runtime.counters import counters
from ..runtime.types import Array
from .job import Job

# An array of this many elements is worth freeing early, so that the next one finds warm memory.
_FREED_SIZE = 1024


@np.errstate(all="ignore")
def run_whole(job: Job, overwritten: list[Op]) -> list[Array]:
    """The outputs, computed a node at a time. Donors whose memory is used join `overwritten`."""
    values: dict[Op, Array] = {node: node.buffer._host() for node in job.leaves if node.buffer}
    seen = set(map(id, values.values()))
    if job.extensive or job.work > 64 * LARGE_SIZE:
        with ExitStack() as undo:
            private = _run_frugally(job, values, overwritten, undo)
            outputs = [values[n] if n in private else _own(values[n], seen) for n in job.outputs]
            undo.pop_all()
        return outputs
    for node in job.nodes:
        if node.buffer is not None:
            continue
        if type(node) is Dual:
            left, right = node.inputs
            values[node] = node.parameters.function(values[left], values[right])
        elif type(node) is Constant:
            values[node] = node.value
        elif type(node) is Unary:
            values[node] = node.parameters.function(values[node.inputs[0]])
        else:
            values[node] = node.apply(*[values[source] for source in node.inputs])
    return [_own(values[node], seen) for node in job.outputs]


def _run_frugally(
    job: Job, values: dict[Op, Array], overwritten: list[Op], undo: ExitStack
) -> Collection[Op]:
    """Let go of each array after its last use, and write in place into those that are done with.

    `undo` gives donors their values back, in case memory runs out before the end. Returns the
    nodes whose arrays nothing else can see.
    """
    remaining = dict(job.uses)
    for node in job.outputs:
        remaining[node] += 1
    # The arrays that may be written into, each with the donor that it came from.
    private: dict[Op, Op | None] = {node: node for node in job.donated}
    # A view of one of those counts as a use of it, until the view's last user has run.
    viewed: dict[Op, Op] = {}
    ended: list[Op] = []

    def let_go(source: Op) -> None:
        remaining[source] -= 1
        if not remaining[source] and source.buffer is None and source.inputs:
            values.pop(source, None)
            ended.extend([viewed[source]] if source in viewed else [])

    for node in job.nodes:
        if node.buffer is not None:
            continue
        while ended:
            let_go(ended.pop())
        arrays = [values[source] for source in node.inputs]
        for source in node.inputs:
            let_go(source)
        base = node.inputs[0] if node.inputs else node
        inherits = base in private and not remaining[base]
        if isinstance(node, Update | Scatter):
            donor = private[base] if inherits else None
            if not inherits:
                arrays[0] = pool.copy(np.asarray(arrays[0]))
            elif donor:
                overwritten += [] if donor in overwritten else [donor]
                _remember(node, arrays, undo)
            node.store(*arrays)
            values[node], private[node] = arrays[0], donor
            continue
        if node.size >= LARGE_SIZE and isinstance(node, Tabled) and node.row.is_ufunc:
            # Nothing can undo this, so a donor is given up only when nothing is left to fail.
            final = job.outputs == [node]
            spent = [
                source
                for source in node.inputs
                if source in private and not remaining[source] and (final or not private[source])
                if (source.shape, source.dtype) == (node.shape, node.dtype)
            ]
            out = (
                arrays[node.inputs.index(spent[0])] if spent else pool.empty(node.shape, node.dtype)
            )
            values[node], private[node] = node.row.function(*arrays, out=out), None
            if spent and (donor := private[spent[0]]) and donor not in overwritten:
                overwritten.append(donor)
            continue
        values[node] = result = node.apply(*arrays)
        if inherits and type(node) is Reshape:
            private[node] = donor = private[base]
            overwritten += [donor] if donor and donor not in overwritten else []
        elif (owner := viewed.get(base, base)) in private and np.may_share_memory(
            result, arrays[0]
        ):
            if isinstance(node, Movement) and 8 * node.size <= owner.size:
                values[node] = result.copy()
            else:
                viewed[node] = owner
                remaining[owner] += 1
    return private.keys() - {viewed.get(node) for node in job.outputs}


def _remember(write: Update | Scatter, arrays: list[Array], undo: ExitStack) -> None:
    if isinstance(write, Update):
        window = window_of(arrays[0], write.parameters)
        undo.callback(np.copyto, window, window.copy())
    else:
        undo.callback(np.put, arrays[0], arrays[1].copy(), np.take(arrays[0], arrays[1]))


def straight_line(job: Job) -> Callable[[list[Array]], list[Array]]:
    """`run_whole` as a Python function of the inputs' arrays, with no walk over the graph."""
    names = {node: f"t{k}" for k, node in enumerate(job.nodes)}
    inputs = [node for node in job.nodes if is_input(node)]
    scope: dict[str, Any] = {}
    remaining = dict(job.uses)
    lines = ["def run(inputs):", f"  [{', '.join(names[node] for node in inputs)}] = inputs"]
    for node in job.nodes:
        if is_input(node):
            continue
        name, operands = names[node], ", ".join(names[source] for source in node.inputs)
        scope[f"f{name}"] = node.row.function if isinstance(node, Tabled) else _shell(node).apply
        lines.append(f"  {name} = f{name}({operands})")
        for source in node.inputs:
            remaining[source] -= 1
            if not remaining[source] and source.size >= _FREED_SIZE and source not in job.outputs:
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
    shared = id(array) in seen or isinstance(array.base, np.ndarray) or not array.ndim
    if shared or not array.flags.c_contiguous:
        return pool.copy(array)
    seen.add(id(array))
    return array

"""Evaluations that leave no trace: nothing is stored on a node, and no history is dropped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..engine.history import keep_history
from ..engine.job import Job
from ..engine.placement import place
from ..ops.leaves import Overwritten, Stored
from ..ops.node import Op, graph_lock, pending
from ..runtime.platform import Platform


def evaluate(
    roots: Sequence[Op], target: Platform | None, substitutes: Mapping[Op, Op]
) -> list[Stored]:
    """New nodes with the values of some pending ones, reading `substitutes` in place of theirs."""
    # While history is kept, no result takes an input's memory.
    with graph_lock, keep_history():
        job = Job(_twins(roots, substitutes))
        buffers = place(job, target).run(job, [])
    return [Stored(buffer.wait()) for buffer in buffers[: len(roots)]]


def _twins(roots: Sequence[Op], substitutes: Mapping[Op, Op]) -> list[Op]:
    """A copy of the graph. No tensor holds its nodes, so the engine stores only the roots."""
    twins = dict(substitutes)
    for node in pending(roots):
        if node not in twins and node.buffer is None:
            twins[node] = node.with_inputs(tuple(twins.get(s, s) for s in node.inputs))
    return [twins[root] for root in roots]


def from_inputs(root: Op) -> Op:
    """A pending twin of a node, which goes as far back through history as values survive."""
    twins: dict[Op, Op] = {}
    broken: set[Op] = set()
    stack = [root]
    while stack:
        node = stack.pop()
        if node in twins:
            continue
        if waiting := [source for source in node.inputs if source not in twins]:
            stack += [node, *waiting]
            continue
        twins[node] = node
        if isinstance(node, Overwritten) or not broken.isdisjoint(node.inputs):
            if node.buffer is None:
                broken.add(node)
        elif node.inputs:
            twins[node] = node.with_inputs(tuple(twins[source] for source in node.inputs))
    return twins[root]

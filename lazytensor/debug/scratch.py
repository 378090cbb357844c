"""Evaluations that leave no trace: nothing is stored on a node, and no history is dropped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..engine.evaluation import aside
from ..ops.graph import inputs_first, on_inputs, pending, rewritten
from ..ops.leaves import Stored
from ..ops.node import Op, graph_lock
from ..runtime.platform import Platform
from .wording import is_overwritten


def evaluate(
    roots: Sequence[Op], target: Platform | None, substitutes: Mapping[Op, Op]
) -> list[Stored]:
    """New nodes with the values of some pending ones, reading `substitutes` in place of theirs."""
    with graph_lock:
        twins = rewritten(pending(roots), on_inputs, substitutes)
        return [Stored(buffer.wait()) for buffer in aside([twins[root] for root in roots], target)]


def from_inputs(root: Op) -> Op:
    """A pending twin of a node, which goes as far back through history as values survive."""
    broken: set[Op] = set()

    def unevaluated(node: Op, inputs: tuple[Op, ...]) -> Op:
        if is_overwritten(node) or (node.buffer is None and not broken.isdisjoint(node.inputs)):
            broken.add(node)
        return node.rebuild(inputs) if inputs and broken.isdisjoint(node.inputs) else node

    # The history of a `jit` call is built after its result.
    past = inputs_first([root], lambda node: reversed(node.inputs))
    return rewritten(past, unevaluated)[root]

"""Evaluations that leave no trace: nothing is stored on a node, and no history is dropped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..engine.evaluation import aside
from ..ops.graph import pending, rewritten
from ..ops.leaves import Stored
from ..ops.node import Op, graph_lock
from ..runtime.platform import Platform
from .wording import is_overwritten


def evaluate(
    roots: Sequence[Op], target: Platform | None, substitutes: Mapping[Op, Op]
) -> list[Stored]:
    """New nodes with the values of some pending ones, reading `substitutes` in place of theirs."""
    with graph_lock:
        twins = rewritten(pending(roots), _on_stored, substitutes)
        return [Stored(buffer.wait()) for buffer in aside([twins[root] for root in roots], target)]


def _on_stored(node: Op, inputs: tuple[Op, ...]) -> Op:
    return node if node.buffer is not None or inputs == node.inputs else node.rebuild(inputs)


def from_inputs(root: Op) -> Op:
    """A pending twin of a node, which goes as far back through history as values survive."""
    broken: set[Op] = set()

    def unevaluated(node: Op, inputs: tuple[Op, ...]) -> Op:
        if is_overwritten(node) or (node.buffer is None and not broken.isdisjoint(node.inputs)):
            broken.add(node)
        return node.rebuild(inputs) if inputs and broken.isdisjoint(node.inputs) else node

    return rewritten(_past(root), unevaluated)[root]


def _past(root: Op) -> list[Op]:
    """A node's whole history, inputs first. That of a `jit` call is built after its result."""
    found: dict[Op, None] = {}
    stack = [root]
    while stack:
        node = stack.pop()
        if waiting := [source for source in node.inputs if source not in found]:
            stack += [node, *waiting]
        else:
            found[node] = None
    return list(found)

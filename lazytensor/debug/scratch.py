"""Evaluations that leave no trace: nothing is stored on a node, and no history is dropped."""

from __future__ import annotations

import contextlib
import heapq
from collections.abc import Mapping, Sequence

from ..engine.evaluation import aside
from ..engine.history import step_of
from ..engine.journal import KEPT
from ..engine.recall import MOST_REPLAYED
from ..ops.graph import inputs_first, on_inputs, pending, rewritten
from ..ops.leaves import Stored
from ..ops.node import Op, graph_lock
from ..runtime.errors import OverwrittenError
from ..runtime.platform import Platform
from .recollection import Recalled, Recollection
from .wording import is_lost, is_overwritten

_MOST_STEPS = 128


def evaluate(
    roots: Sequence[Op], target: Platform | None, substitutes: Mapping[Op, Op]
) -> list[Stored]:
    """New nodes with the values of some pending ones, reading `substitutes` in place of theirs."""
    with graph_lock:
        twins = rewritten(pending(roots), on_inputs, substitutes)
        return [Stored(buffer.wait()) for buffer in aside([twins[root] for root in roots], target)]


def from_inputs(root: Op) -> Op:
    """A pending twin of a node, which goes as far back through history as values survive.

    Of a past that is in the journal, it has the latest steps.
    """
    # The history of a `jit` call is built after its result.
    past = inputs_first([root], lambda node: reversed(node.inputs))
    if any(is_lost(node) and node.state.step for node in past) and root.reach <= MOST_REPLAYED:
        with contextlib.suppress(OverwrittenError):
            return _latest(root)
    broken: set[Op] = set()

    def unevaluated(node: Op, inputs: tuple[Op, ...]) -> Op:
        if is_overwritten(node) or (node.buffer is None and not broken.isdisjoint(node.inputs)):
            broken.add(node)
        return node.rebuild(inputs) if inputs and broken.isdisjoint(node.inputs) else node

    return rewritten(past, unevaluated)[root]


def _latest(root: Op) -> Op:
    memory = Recollection()
    top = memory.made(step_of(root))
    if top is None or top.kind == KEPT:
        raise OverwrittenError("history no longer has this step")
    todo, inner = [-top.number], set[int]()
    while todo and len(inner) < _MOST_STEPS:
        if (step := memory.made(-heapq.heappop(todo))) and step.number not in inner:
            inner.add(step.number)
            for source in step.operands:
                heapq.heappush(todo, -source)
    built = memory.built(top, inner)
    if any(isinstance(node, Recalled) for node in pending([built])):
        raise OverwrittenError("history no longer has these values")
    return built

"""The storage that a tensor shares with its views."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from ..engine.evaluation import DEPTH_LIMIT, PINNED_LIMIT, flush, is_storable, relieve, true_depth
from ..engine.job import bystanders
from ..ops.node import LARGE_SIZE, Intake, Op
from .tracing import note, under_way
from .views import Stage

# Writes into a large array are made once this many nodes are waiting on one another.
_WRITE_DEPTH_LIMIT = 32


class Cell:
    """Holds the node that is an array's current value. A write replaces the node."""

    __slots__ = ("__weakref__", "node", "version")

    def __init__(self, node: Op) -> None:
        self.node = node
        self.version = 0
        if under_way:
            note(self, new=True)
        if node.reach >= LARGE_SIZE or node.depth > DEPTH_LIMIT:
            self._watch(node)

    @property
    def _is_state(self) -> bool:
        """Whether it is a large array that is written again and again."""
        return self.version > 2 and self.node.size >= LARGE_SIZE

    def _watch(self, node: Op) -> None:
        if node.size >= LARGE_SIZE:
            node.owner = weakref.ref(self)
        if 8 * node.size <= node.reach or self._is_state:
            bystanders.append(weakref.ref(self))
        if node.depth > DEPTH_LIMIT or Intake.now - node.since > PINNED_LIMIT:
            relieve(node)

    def write(self, stages: Sequence[Stage], value: Op) -> None:
        """Write a value of the right dtype through a view, to whose shape it broadcasts."""
        self.rebind(self._written(stages, value))

    def _written(self, stages: Sequence[Stage], value: Op) -> Op:
        sources = [self.node]
        for stage in stages[:-1]:
            sources.append(stage.node(sources[-1]))
        for stage in reversed(stages):
            value = stage.write(sources.pop(), value)
        return value

    def rebind(self, node: Op) -> None:
        """Replace the whole value by a node of the same shape and dtype."""
        if under_way:
            note(self)
        if node is not self.node:
            self.node.superseded = node.written = True
            self.node = node
            self.version += 1

    def settle(self) -> None:
        """Keep the graph behind a write bounded. The writer has let go of the nodes it built."""
        node = self.node
        deep = node.depth > _WRITE_DEPTH_LIMIT and self._is_state
        if deep and is_storable(node) and 4 * true_depth(node) > 3 * _WRITE_DEPTH_LIMIT:
            flush(node)
        if node.reach >= LARGE_SIZE or node.depth > DEPTH_LIMIT:
            self._watch(node)

"""Gives each stored node its memory, reusing a dead node's wherever no read can be disturbed."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

from ...ops.coordinates import shape_of, size_of, whole
from ...ops.movement import Reshape
from ...ops.node import Op
from ...runtime.types import DType, Shape
from .elements import expand
from .fusion import Fusion
from .graph import Graph, is_input
from .overlap import is_harmless
from .primitives import Placement
from .steps import Alias, Group, Step


@dataclass(eq=False)
class Slot:
    """One block of memory, which may hold several nodes in turn."""

    shape: Shape
    dtype: DType
    writable: bool = True

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Layout:
    """The `slots` of a graph's stored nodes, and the nodes that hold its `outputs`."""

    def __init__(self, graph: Graph, fused: Fusion) -> None:
        self.steps: list[Step] = []
        """The fused steps, with a copy wherever a write or an output can't have its base's slot."""
        self.slots: dict[Op, Slot] = {}
        self.outputs: list[Op] = []
        self._graph = graph
        self._fused = fused
        self._needed_until: dict[Slot, int] = defaultdict(int)
        self._last_use: dict[Op, int] = {}
        for time, step in enumerate(fused.steps):
            self._last_use |= dict.fromkeys([*step.reads, *filter(None, [step.base])], time)
        self._last_use |= dict.fromkeys(graph.outputs, len(fused.steps))
        # An alias keeps its base's values alive, even before the alias is made.
        for step in reversed(fused.steps):
            if isinstance(step, Alias) and step.base is not None:
                times = (self._last_use.get(node, 0) for node in (step.base, *step.results))
                self._last_use[step.base] = max(times)
        self._assign_all()

    def _assign_all(self) -> None:
        for node in self._graph.nodes:
            if is_input(node):
                self._assign(node, Slot(node.shape, node.dtype, node in self._graph.donated))
        for time, step in enumerate(self._fused.steps):
            if step.base is None:
                spare = {node: self._spare(step, node, time) for node in step.results}
                used = set()
                for node in step.results:
                    fits = (slot for slot in spare[node] if slot not in used)
                    self._assign(node, next(fits, None) or self._fresh(node))
                    used.add(self.slots[node])
            else:
                if not isinstance(step, Alias) and not self._can_overwrite(step, time):
                    step.base = self._copy(step.base, "it is written into while still in use")
                self._assign(step.results[0], self.slots[step.base])
            self.steps.append(step)
        taken = set()
        for node in self._graph.outputs:
            shared = self.slots[node] in taken or not self.slots[node].writable
            self.outputs.append(self._copy(node, "it is a result") if shared else node)
            taken.add(self.slots[self.outputs[-1]])

    def _assign(self, node: Op, slot: Slot) -> None:
        self.slots[node] = slot
        self._needed_until[slot] = max(self._needed_until[slot], self._last_use.get(node, 0))

    def _fresh(self, node: Op) -> Slot:
        return Slot(shape_of(self._fused.windows[node]), node.dtype)

    def _is_dead(self, slot: Slot, time: int) -> bool:
        return slot.writable and self._needed_until[slot] <= time

    def _reads_are_harmless(self, step: Step, like: Op) -> bool:
        """Whether a step can write into the memory of `like`, addressing it as `like` does."""
        slot, windows = self.slots[like], self._fused.windows
        sharing = [node for node in step.reads if self.slots[node] is slot]
        if not sharing:
            return True
        return (
            isinstance(step, Group)
            and not isinstance(step.results[0], Placement)
            and all(windows[node] == windows[like] for node in sharing)
            and all(is_harmless(at, step) for node in sharing for at in step.reads[node])
            # A reduction's loop may share a variable with the pass, and yet run ahead of it.
            and not any(
                expansion.loops and any(step.at in step.reads[node] for node in sharing)
                for expansion in step.expansions.values()
            )
        )

    def _can_overwrite(self, step: Step, time: int) -> bool:
        assert step.base is not None
        dead = self._is_dead(self.slots[step.base], time)
        return dead and self._reads_are_harmless(step, step.base)

    def _spare(self, step: Step, result: Op, time: int) -> list[Slot]:
        """The memory that a kernel reads for the last time, an element before it writes one."""
        if not isinstance(step, Group):
            return []
        windows = self._fused.windows
        is_safe = self._is_read_in_sweep if result in step.swept else self._reads_are_harmless
        return [
            self.slots[node]
            for node in step.reads
            if (windows[node], node.dtype) == (windows[result], result.dtype)
            and self._is_dead(self.slots[node], time)
            and is_safe(step, node)
        ]

    def _is_read_in_sweep(self, group: Group, like: Op) -> bool:
        """Whether only the step of a sweep that writes an element of some memory reads that."""
        assert group.sweep is not None
        slot, at = self.slots[like], group.sweep.at(like)
        sharing = [node for node in group.reads if self.slots[node] is slot]
        folds = sum(bool(expansion.loops) for expansion in group.expansions.values())
        return folds == 1 and sharing == [like] and set(group.reads[like]) == {at}

    def _copy(self, node: Op, reason: str) -> Op:
        twin = Reshape(node, node.shape)
        self._graph.places[twin] = self._graph.places[node]
        self._fused.windows[twin] = window = whole(node.shape)
        self._assign(twin, self._fresh(twin))
        if not size_of(window):
            self.steps.append(Step([twin], reason))
            return twin
        group = Group(window, reason)
        group.results.append(twin)
        group.expansions[twin, group.at] = expand(twin, group.at, len(group.loops))
        group.reads[node] = [group.at]
        self.steps.append(group)
        return twin

"""The part of a graph that one evaluation computes, with how much work that is."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from ..compiler.plan.structure import Structure
from ..ops.graph import pending
from ..ops.leaves import Constant
from ..ops.library import Routine
from ..ops.movement import Mapped, Movement
from ..ops.node import LARGE_SIZE, MINOR, Op
from ..ops.pointwise import Pointwise
from ..runtime.buffer import Buffer
from ..runtime.platform import Platform


class Job:
    """On its own it stores its roots and overwrites nothing. `policy.job_for` decides the rest."""

    nodes: list[Op]
    """All the nodes involved, in program order, so that a write is in place where NumPy's is."""
    leaves: list[Op]
    """Those that have been evaluated already."""
    outputs: list[Op]
    """The nodes to store."""
    donated: frozenset[Op] = frozenset()
    """Leaves that nothing will read afterwards, so that results may take their memory."""
    frozen: Mapping[Op, bytes] | None = None
    """If its plan will be replayed, the constants that stay the same, with their bits."""
    repeats = 1
    """How many evaluations it stands for."""
    extensive: bool
    """Whether any node is large. If none is, `work` is a rough bound and `needed` is empty."""
    needed: Mapping[Op, float] = MappingProxyType({})
    """About how many elements of each node the outputs need."""
    work: float
    """Element-operations, counting only those elements."""
    library_work = 0.0
    """The part of `work` that library calls do."""
    sparse = False
    """Whether `work` is a minor share of what computing every node whole would take."""
    widest: int
    """The size of the largest array that NumPy would make, running the nodes one by one."""

    def __init__(self, roots: Sequence[Op]) -> None:
        self.outputs = list(dict.fromkeys(roots))
        self.nodes = pending(roots)
        self.leaves = [node for node in self.nodes if node.state.buffer is not None]
        self.widest = max([root.state.reach for root in roots])
        self.work = self.widest * len(self.nodes)
        self.extensive = self.widest >= LARGE_SIZE
        if self.extensive:
            self._measure()

    @functools.cached_property
    def structure(self) -> Structure:
        """What a plan has to know of it, once its outputs and donors are settled."""
        return Structure(self.nodes, self.outputs, self.donated, self.frozen)

    def store_too(self, nodes: Sequence[Op]) -> None:
        """Add some of its own nodes to the outputs."""
        self.outputs = list(dict.fromkeys([*self.outputs, *nodes]))
        if self.extensive and any(self.needed[node] < node.size for node in nodes):
            self._measure()

    def absent_from(self, platform: Platform) -> list[Buffer]:
        """The stored values that would have to be moved to a platform's memory."""
        stored = (node.buffer for node in self.nodes)
        return [buffer for buffer in stored if buffer and not buffer._resident(platform.memory)]

    def unsupported(self, platform: Platform) -> Op | None:
        """A node of a dtype that a platform lacks."""
        return next((node for node in self.nodes if not platform.supports(node.dtype)), None)

    def _measure(self) -> None:
        needed: dict[Op, float] = dict.fromkeys(self.nodes, 0)
        copied = [root.size for root in self.outputs if not root.cost]
        total, library, widest, whole = float(sum(copied)), 0.0, max(copied, default=0), 0
        for root in self.outputs:
            needed[root] = root.size
        for node in reversed(self.nodes):
            size, state = node.size, node.state
            if state.buffer is not None or not size or type(node) is Constant:
                continue
            # A routine computes whole cores, however little of one is needed.
            count = needed[node] * (math.prod(node.core_shape) if type(node) is Routine else 1)
            count = needed[node] = count if count < size else size
            work = node.work
            whole += work
            total += work * count / size
            if not node.fusible:
                library += work * count / size
            if isinstance(node, Pointwise):
                widest = size if size > widest else widest
                for source in state.inputs:
                    needed[source] += count
                continue
            if not node.fusible:
                widest = max(widest, size if size <= work else 0)
            elif not isinstance(node, Mapped):
                widest = max(widest, size if isinstance(node, Movement) else work)
            for source, demand in zip(state.inputs, node.demands(count), strict=True):
                needed[source] += demand
        self.needed, self.work, self.library_work = needed, total, library
        self.widest, self.sparse = widest, MINOR * total < whole

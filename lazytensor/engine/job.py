"""The part of a graph that one evaluation computes, with how much work that is."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import TypeVar

from ..compiler.plan.moving import STILL
from ..compiler.plan.structure import Outline, Structure
from ..ops.graph import pending
from ..ops.indexed import Repeats, Scatter, Search
from ..ops.interpolation import Interpolation
from ..ops.leaves import Constant
from ..ops.library import Routine
from ..ops.movement import Mapped, Movement
from ..ops.node import LARGE_SIZE, MINOR, Op
from ..ops.pointwise import Pointwise
from ..ops.reduction import Scan
from ..runtime.buffer import Buffer
from ..runtime.platform import Platform
from ..runtime.types import DType

T = TypeVar("T")
# NumPy takes these whole, as it does a library call, but a compiled platform has kernels for them.
_COMPILED = Interpolation, Repeats, Scan, Scatter, Search


class Job:
    """On its own it stores its roots and overwrites nothing: `policy.completed` adds the rest."""

    nodes: list[Op]
    """All the nodes involved, in program order, so that a write is in place where NumPy's is."""
    leaves: list[Op]
    """Those that have been evaluated already."""
    outputs: list[Op]
    """The nodes to store."""
    held: Sequence[Op] = ()
    """The large nodes that are wanted, though they were not asked for."""
    donated: frozenset[Op] = frozenset()
    """Leaves that nothing will read afterwards, so that results may take their memory."""
    frozen: Mapping[Op, bytes] | None = None
    """If its plan will be replayed, the constants that stay the same, with their bits."""
    moves = STILL
    """The offsets that won't."""
    repeats = 1
    """How many evaluations it stands for."""
    ahead = 0.0
    """The work of the steps like it that are sure to follow."""
    is_patient = False
    """Whether it may run in NumPy while its kernels are compiled."""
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
            self.outline = Outline(self.nodes)
            self._measure()

    @functools.cached_property
    def outline(self) -> Outline:
        return Outline(self.nodes)

    @functools.cached_property
    def is_step(self) -> bool:
        """Whether it carries a loop on: it has another run of a call that gives an output."""
        runs = {node.origin.site: node.origin.run for node in self.outputs}
        origins = [node.origin for node in self.nodes]
        return any(runs.get(origin.site, origin.run) != origin.run for origin in origins)

    @functools.cached_property
    def structure(self) -> Structure:
        """What a plan has to know of it, once its outputs and donors are settled."""
        return Structure(self.outline, self.outputs, self.donated, self.frozen, self.moves)

    def recall(self, question: Callable[..., T], *facts: Hashable) -> T:
        """`question(job, *facts)`, which is asked only once for all graphs of this kind.

        So its answer depends on no value, offset or state but the facts, and names nodes by place.
        """
        answers, key = self.outline.kind.answers, (question, facts)
        known: tuple[T] = answers.get(key) or answers.kept(key, (question(self, *facts),))
        return known[0]

    def store_too(self, nodes: Sequence[Op]) -> None:
        """Add some of its own nodes to the outputs."""
        if nodes:
            self.outputs = list(dict.fromkeys([*self.outputs, *nodes]))
            if self.extensive:
                self._measure()

    def absent_from(self, platform: Platform) -> list[Buffer]:
        """The stored values that would have to be moved to a platform's memory."""
        stored = (node.buffer for node in self.nodes)
        return [buffer for buffer in stored if buffer and not buffer._resident(platform.memory)]

    def unsupported(self, platform: Platform) -> Op | None:
        """A node of a dtype that a platform lacks."""
        place = self.recall(_unsupported, platform.supports)
        return None if place is None else self.nodes[place]

    def _measure(self) -> None:
        counts, self.work, self.library_work, self.widest, self.sparse = self.recall(
            Job._weighed, self.outline.places_of(self.outputs)
        )
        self.needed = dict(zip(self.nodes, counts))  # noqa: B905  A keyword takes too long.

    def _weighed(self, outputs: tuple[int, ...]) -> tuple[list[float], float, float, int, bool]:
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
            if not (node.fusible or type(node) in _COMPILED):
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
        return list(needed.values()), total, library, widest, MINOR * total < whole


def _unsupported(job: Job, supports: Callable[[DType], bool]) -> int | None:
    return next((k for k, node in enumerate(job.nodes) if not supports(node.dtype)), None)

"""What one evaluation computes, what it stores, and whose memory it may reuse."""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from sys import getrefcount
from types import MappingProxyType
from typing import Any

from ..ops.leaves import Constant
from ..ops.library import Routine
from ..ops.movement import Mapped, Movement, Reshape
from ..ops.node import LARGE_SIZE, Op, pending
from ..ops.pointwise import Pointwise
from ..runtime.platform import Platform
from ..runtime.settings import settings
from .history import history, keeping

bystanders: deque[Callable[[], Any]] = deque(maxlen=1024)
"""Weak references to the latest cells that are better evaluated than left to pin what they read:
those much smaller than an array that they read, and those that a loop keeps writing into."""


def _referred_to(uses: dict[Any, int], more_than: int) -> list[Any]:
    return [node for node, count in uses.items() if getrefcount(node) - count > more_than]


class _Probe:
    def __init__(self) -> None:
        self.buffer = object()


def _buffer_references(node: Any) -> int:
    return getrefcount(node.buffer)


# What the interpreter counts for an object that only the graph refers to.
_ONLY_GRAPH = next(count for count in range(8) if not _referred_to({object(): 0}, count))
_ONLY_NODE = _buffer_references(_Probe())


def _listed_references(nodes: list[Any], position: int) -> int:
    return getrefcount(nodes[position])


_ONLY_LIST = _listed_references([object()], 0)


def _owns_memory(node: Op) -> bool:
    shared = node.buffer is None or node.buffer._borrowed or node.buffer._base is not None
    return not shared and _buffer_references(node) == _ONLY_NODE


def is_exclusive(nodes: list[Op], position: int) -> bool:
    """Whether only this list and one tensor can see the memory of an evaluated node."""
    only_two = _listed_references(nodes, position) == _ONLY_LIST + 1
    return only_two and nodes[position].owned and _owns_memory(nodes[position])


class Job:
    """The pending part of a graph, on its way to being evaluated."""

    nodes: list[Op]
    """All the nodes involved, inputs first."""
    leaves: list[Op]
    """Those that have been evaluated already."""
    outputs: list[Op]
    """The roots, then the nodes that are worth storing because something else will need them."""
    donated: frozenset[Op] = frozenset()
    """Evaluated nodes that nothing will read afterwards, so that results may take their memory."""
    frozen: Mapping[Op, bytes] = MappingProxyType({})
    """The constants that will be the same whenever it is repeated, with their bits."""
    work: float
    """Element-operations, counting only the elements that the roots need."""
    library_work = 0.0
    """The part of `work` that library calls do."""
    extensive: bool
    """Whether any node is large."""
    keeps_all: bool
    """Whether NumPy makes every array anyway, so that all the held ones may as well be kept."""
    repeats = 1
    """How many evaluations it stands for."""
    avoided: object = None
    """A platform that has just run out of memory on it."""
    remarks = ""
    """Why platforms that would have suited it were passed over."""
    sparse = False
    """Whether the roots need only a small share of what the nodes hold."""
    widest: int
    """The size of the largest array that NumPy would make, running the nodes one by one."""

    def __init__(
        self,
        roots: Sequence[Op],
        target: Platform | None = None,
        *,
        flushing: bool = False,
        trial: bool = False,
        alone: bool = False,
    ) -> None:
        """When `flushing`, the aim is to shorten the graph, so everything still in use is stored.

        A `trial` changes no history. A job that is `alone` stores its roots and nothing else.
        """
        self.outputs = list(dict.fromkeys(roots))
        self.uses = pending(roots)
        self.widest = max([root.reach for root in roots])
        self.extensive = self.widest >= LARGE_SIZE
        self.keeps_all = not self.extensive and (target is None or target.name == "host")
        if self.keeps_all:
            if not alone:
                self._keep(self._held())
            self.nodes = list(self.uses)
            self.leaves = [node for node in self.nodes if node.buffer is not None]
            self.work = self.widest * len(self.nodes)
            return
        replaced = any(node.superseded and node.size >= LARGE_SIZE for node in self.uses)
        if not alone and (flushing or replaced):
            self._add_bystanders()
        if replaced and not keeping() and not trial:
            history.release({node for node in self.uses if self._may_donate(node)})
        held = [] if alone else self._held()
        # Program order lets a write happen in place wherever NumPy's would.
        self.nodes = list(self.uses)
        self.leaves = [node for node in self.nodes if node.buffer is not None]
        needed = self._measure()
        self._keep(self._worth_storing(held, needed, flushing))
        if replaced and not alone:
            self._find_donors(held)

    def _held(self) -> list[Op]:
        """The nodes that something outside this graph refers to."""
        return _referred_to(self.uses, _ONLY_GRAPH)

    def _keep(self, nodes: list[Op]) -> None:
        worthwhile = [node for node in nodes if node.buffer is None and node.inputs]
        self.outputs = list(dict.fromkeys(self.outputs + worthwhile))

    def _add_bystanders(self) -> None:
        """Evaluate bystanders now, if they would pin arrays that this job is the last to need."""
        references = [bystanders.popleft() for _ in range(len(bystanders))]
        cells = {cell: None for reference in references if (cell := reference()) is not None}
        bystanders.extend(map(weakref.ref, cells))
        readers = [
            node
            for node in {cell.node: None for cell in cells}
            if node.buffer is None and node.reach <= self.widest and node not in self.uses
        ]
        pinning: set[Op] = set()
        risky: set[Op] = set()
        for node in pending(readers):
            if node in self.uses:
                if node.size >= LARGE_SIZE and (node.superseded or not node.owned):
                    pinning.add(node)
            elif node.buffer is None:
                if not pinning.isdisjoint(node.inputs):
                    pinning.add(node)
                if node.fallible or not risky.isdisjoint(node.inputs):
                    risky.add(node)
        self.outputs += [node for node in readers if node in pinning and node not in risky]
        self.uses = pending(self.outputs)

    def _measure(self) -> dict[Op, float]:
        """Total the work, returning about how many elements of each node are needed."""
        needed: dict[Op, float] = dict.fromkeys(self.nodes, 0)
        copied = [root.size for root in self.outputs if not root.cost]
        total, widest, whole = float(sum(copied)), max(copied, default=0), 0
        for root in self.outputs:
            needed[root] = root.size
        for node in reversed(self.nodes):
            size = node.size
            if node.buffer is not None or not size or type(node) is Constant:
                continue
            # A routine computes whole cores, however little of one is needed.
            count = needed[node] * (math.prod(node.core_shape) if type(node) is Routine else 1)
            count = needed[node] = count if count < size else size
            work = node.work
            whole += work
            total += work * count / size
            if not node.fusible:
                self.library_work += work * count / size
            if isinstance(node, Pointwise):
                widest = size if size > widest else widest
                for source in node.inputs:
                    needed[source] += count
                continue
            if not node.fusible:
                widest = max(widest, size if size <= work else 0)
            elif not isinstance(node, Mapped):
                widest = max(widest, size if isinstance(node, Movement) else work)
            for source, demand in zip(node.inputs, node.demands(count), strict=True):
                needed[source] += demand
        self.work, self.widest, self.sparse = total, widest, 8 * total < whole
        return needed

    def _worth_storing(self, held: list[Op], needed: dict[Op, float], flushing: bool) -> list[Op]:
        """The held nodes that look like a loop's state: left pending, they'd be computed again."""
        stored = set(self.outputs)
        viewed = dict.fromkeys(map(_viewed, held))
        candidates = [n for n in viewed if n.buffer is None and n.inputs and n not in stored]
        if not candidates:
            return []
        recurring: set[Op] = set()
        largest = LARGE_SIZE
        for node in self.nodes:
            if node.buffer is not None:
                largest = max(largest, node.size)
            if node.computed or (node.buffer is None and not recurring.isdisjoint(node.inputs)):
                recurring.add(node)
        room = settings.memory_limit // 4
        kept = []
        for node in candidates:
            if node.nbytes > room:
                continue
            whole = 2 * needed[node] >= node.size or node.size < LARGE_SIZE
            state = node in recurring and node.size <= largest
            costly = isinstance(node, Routine)
            if (node.written and (whole or state)) or (whole and (flushing or state or costly)):
                kept.append(node)
                room -= node.nbytes
        return kept

    @staticmethod
    def _may_donate(node: Op) -> bool:
        return node.superseded and node.size >= LARGE_SIZE and _owns_memory(node)

    def _find_donors(self, held: list[Op]) -> None:
        candidates = [node for node in self.nodes if self._may_donate(node)]
        # After an error, the old values have to be there still.
        if not candidates or keeping() or any(n.fallible and n.buffer is None for n in self.nodes):
            return
        stored = set(self.outputs)
        exposed = set(held)
        for node in reversed(self.nodes):
            if node in exposed and node.buffer is None and node not in stored:
                exposed.update(node.inputs)
        self.donated = frozenset(node for node in candidates if node not in exposed)


def _viewed(node: Op) -> Op:
    """The node whose values a view shows."""
    while isinstance(node, Mapped | Reshape) and node.buffer is None and not node.written:
        node = node.inputs[0]
    return node

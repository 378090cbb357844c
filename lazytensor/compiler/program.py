"""A graph's steps, made ready to run on one platform."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..ops.coordinates import shape_of, size_of
from ..ops.leaves import Constant
from ..ops.node import Op
from ..ops.pointwise import Check
from ..runtime import pool
from ..runtime.platform import Platform
from ..runtime.settings import settings
from ..runtime.types import DType, Shape
from .codegen import births
from .course import Course
from .faults import Faults
from .plan.blocks import in_blocks
from .plan.fusion import Fusion
from .plan.graph import Graph, Nested
from .plan.memory import Layout, Slot
from .plan.moving import Moved
from .plan.primitives import INT32, Blank
from .plan.rewrites import restated
from .plan.steps import Alias, Call, Group, Step
from .plan.target import Target

Memory = dict[Slot, Any]
"""Each live slot's data. A scalar's is a 0-d NumPy array."""

# A program takes all its memory before its first launch, if that wastes less than one such share.
_LIGHT_SHARES = 256


@dataclass(eq=False)
class Action:
    """One launch."""

    run: Callable[[Memory], None]
    step: Step
    platform: Platform
    slots: list[Slot]
    """All that it reads or writes."""
    source: str = ""
    reason: str = ""
    """Why its results are stored, if that is not for the step's own reason."""
    inner: Sequence[Program] = ()
    """The programs that it runs on blocks of its arrays."""
    is_given_memory: bool = False
    """Whether a library call writes where it is told to, as a kernel does."""
    allocates: list[Slot] = field(default_factory=list)
    releases: list[Slot] = field(default_factory=list)
    number: int = 0
    """How many launches come before it."""
    places: list[int] = field(default_factory=list)
    """The positions in the user's graph of the nodes that it computes."""


class Backend(Platform):
    """A platform that runs fused plans."""

    target: Target

    def prepare(self, graph: Graph) -> Program:
        return Program(in_blocks(graph, self.target), self, graph.is_watched)

    def empty(self, shape: Shape, dtype: DType) -> Any:
        """Uninitialised data. The default suits host memory."""
        return pool.empty(shape, dtype)

    @abstractmethod
    def kernels(self, group: Group, program: Program) -> Iterator[Action]:
        """The launches that compute a group."""

    @abstractmethod
    def call(self, call: Call, program: Program) -> Action:
        """The launch of a library call. As a rule it puts its result into memory itself."""

    def build(self, actions: Sequence[Action]) -> None:
        """Compile whatever these launches need."""

    def has_built(self, sources: Sequence[str]) -> bool:
        """Whether `build` would be quick. If not, the compiler works in the background."""
        return True

    def joined(self, actions: list[Action]) -> list[Action]:
        """The same work, which is built and has its memory, in fewer launches if that can be."""
        return actions


class Program(Course):
    """Evaluates a graph, again and again, for any values of its inputs."""

    platform: Backend
    actions: list[Action]
    due: float | None = None
    """When the engine expects its kernels, in element-operations."""

    def __init__(self, graph: Graph, platform: Backend, is_watched: bool = False) -> None:
        super().__init__([])
        self.platform, self.is_watched = platform, is_watched
        self.marking: dict[Slot, Group] = {}
        """The groups that mark births. Its last inputs are their array, then each one's place."""
        self.graph = graph = graph.rewritten(functools.partial(restated, platform.target))
        fused = Fusion(graph, platform.target)
        layout = Layout(graph, fused)
        self.windows, self.slots = fused.windows, layout.slots
        self.checks = [n for n in graph.nodes if isinstance(n, Check) and platform.target.compiled]
        self.fault: Op = Blank((len(self.checks),), INT32, ())
        """Where kernels mark the checks that fail."""
        self._fault = self.slots[self.fault] = Slot(self.fault.shape, INT32)
        self._faults = Faults(graph, self.checks, platform) if self.checks else None
        self.steps = tuple(layout.steps)
        for step in layout.steps:
            if isinstance(step, Group):
                self.actions += platform.kernels(step, self)
            elif isinstance(step, Call):
                self.actions.append(platform.call(step, self))
        self._inputs = [self.slots[node] for node in graph.inputs]
        self._constants = {self.slots[n]: n.value for n in graph.nodes if type(n) is Constant}
        outputs = [(self.slots[node], node.shape) for node in layout.outputs]
        self._outputs = [(slot, None if slot.shape == own else own) for slot, own in outputs]
        written = {self.slots[n] for s in layout.steps if type(s) is not Alias for n in s.results}
        taken = written | {slot for slot, _ in self._outputs}
        self.overwrites = [k for k, slot in enumerate(self._inputs) if slot in taken]
        """The inputs whose memory it takes."""
        self._inputs += [births.MARKS, *self.marking] if self.marking else []
        self._plan_lifetimes()
        self._find_first_write()

    def _plan_lifetimes(self) -> None:
        outputs = [slot for slot, _ in self._outputs]
        live = {*self._inputs, self._fault}
        for number, action in enumerate(self.actions):
            action.number, action.places = number, self.places(action)
            step, is_given = action.step, action.source or action.is_given_memory
            if isinstance(step, Call) and step.base is None and not is_given:
                live.update(self.slots[node] for node in step.results)
            action.allocates = [slot for slot in dict.fromkeys(action.slots) if slot not in live]
            live.update(action.slots)
        self._at_start = [[slot] for slot in outputs if slot not in live]
        needed = {*self._inputs, *outputs, self._fault}
        for action in reversed(self.actions):
            action.releases = [slot for slot in dict.fromkeys(action.slots) if slot not in needed]
            needed.update(action.slots)
        shared, room = self._shared_arrays(), self.platform.capacity or settings.memory_limit
        early = sum(slots[0].nbytes for slots in shared)
        late = sum(slot.nbytes for slot in live.difference(self._inputs, *shared))
        self._is_light = min(early, early + late - self.peak_bytes) * _LIGHT_SHARES <= room
        if self._is_light:
            self._at_start += shared
            for action in self.actions:
                action.allocates = []

    def _find_first_write(self) -> None:
        inputs = set(self._inputs)
        writing = (a for a in self.actions if inputs & {self.slots[n] for n in a.step.results})
        self._harmless = next((action.number for action in writing), len(self.actions))
        early = [action.slots for action in self.actions[: self._harmless + 1]]
        known = inputs.union([self._fault], *self._at_start, *early)
        self._allocates_late = not all(known.issuperset(action.slots) for action in self.actions)

    def _shared_arrays(self) -> list[list[Slot]]:
        """The slots that launches allocate, in groups that can have one array in turn."""
        groups: dict[Slot, list[Slot]] = {}
        idle: dict[tuple[Shape, DType], list[list[Slot]]] = defaultdict(list)
        for action in self.actions:
            for slot in action.allocates:
                spare = idle[slot.shape, slot.dtype]
                groups[slot] = spare.pop() if spare else []
                groups[slot].append(slot)
            for slot in filter(groups.__contains__, action.releases):
                idle[slot.shape, slot.dtype].append(groups[slot])
        return [group for slot, group in groups.items() if group[0] is slot]

    @functools.cached_property
    def peak_bytes(self) -> int:
        """The most memory that it holds at once, beyond its inputs."""
        seen, held, peak = set(self._inputs), 0, 0
        for action in self.actions:
            held += sum(slot.nbytes for slot in set(action.slots) - seen)
            seen.update(action.slots)
            peak = max(peak, held, *(held + each.peak_bytes for each in action.inner))
            held -= sum(slot.nbytes for slot in action.releases)
        return peak

    @property
    def all_actions(self) -> list[Action]:
        """Its launches, and those that they make for each block."""
        inner = (each for action in self.actions for each in action.inner)
        return [*self.actions, *(action for each in inner for action in each.actions)]

    def places(self, action: Action) -> list[int]:
        """The positions in the user's graph of the nodes that a launch computes."""
        nodes, places = action.step.nodes, self.graph.places
        return sorted({k for n in nodes for k in (n.places if type(n) is Nested else [places[n]])})

    @functools.cached_property
    def sources(self) -> list[str]:
        """The different kernels that have to be compiled."""
        return list(dict.fromkeys(action.source for action in self.all_actions if action.source))

    @functools.cached_property
    def largest(self) -> Slot:
        return max(self.slots.values(), key=lambda slot: slot.nbytes)

    def bytes_moved(self, action: Action) -> int:
        """About how much a launch reads from memory and writes to it."""
        step = action.step
        read = {self.slots[node] for node in step.reads} & set(action.slots)
        others = [
            s for s in set(action.slots) if s not in read or s in map(self.slots.get, step.results)
        ]
        if not isinstance(step, Group):
            return sum(slot.nbytes for slot in (*read, *others))
        count = step.widest * max(map(len, step.reads.values()), default=1)
        return sum(min(slot.nbytes, count * slot.dtype.itemsize) for slot in read) + sum(
            size_of(step.window) * slot.dtype.itemsize if step.base else slot.nbytes
            for slot in others
        )

    def data(self, memory: Memory, node: Op) -> Any:
        """The stored part of a node, in its own shape."""
        slot, shape = self.slots[node], shape_of(self.windows[node])
        return memory[slot] if slot.shape == shape else self.platform.reshape(memory[slot], shape)

    def moved(self, memory: Memory, array: Any, node: Op | None) -> Any:
        """An array from the corner that a node has moved to, if it is one that moves."""
        if not isinstance(node, Moved):
            return array
        return node.view(array, [memory[self.slots[scalar]] for scalar in node.scalars])

    def build(self) -> None:
        """Compile the kernels, if that hasn't been done."""
        if not self._built:
            self.platform.build(self.all_actions)
            self._built = True

    def is_ready(self) -> bool:
        """Whether it can run without waiting for a compiler. If not, one works meanwhile."""
        return self._built or self.platform.has_built(self.sources)

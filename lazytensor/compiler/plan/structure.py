"""Which graphs share a plan: those that differ only in their values and in offsets that move.

A plan may rely on whatever has held in every such graph so far: that an offset stays put, that two
move together, that two scalars are equal. A graph that breaks one gets a more general plan.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ...ops.leaves import Constant, Parameter
from ...ops.node import Op
from ...ops.patchwork import Update
from ...runtime.caches import Cache
from ...runtime.types import INT64
from .graph import Graph, detach, is_input, is_scalar, sharing
from .moving import STILL, Movable, Moves, moving, parted

T = TypeVar("T")

# Offsets that come back this often, among this many others, have a plan to themselves again.
_STEADY_VISITS, _MOST_POSITIONS = 32, 16
# Kinds and plans are forgotten, least recently used first, past this many nodes in all.
MOST_REMEMBERED_NODES = 40_000
# Each weighs at least as much as this many.
LEAST_WEIGHT = 30
_MOST_ANSWERS = 48

Motion = tuple[tuple[int, int], ...]
"""Each offset's group, of which 0 stays put, and its lead over the group's first."""


class Answers(dict[Hashable, Any]):
    """Starts afresh when it is full, which is quicker than a `Cache` for what is cheap to redo."""

    def kept(self, key: Hashable, value: T) -> T:
        if len(self) >= _MOST_ANSWERS:
            self.clear()
        self[key] = value
        return value


class Kind:
    """All the graphs of one `form`, with what has been worked out about them."""

    def __init__(self, form: tuple[Hashable, ...]) -> None:
        self.form = form
        self.answers, self.habits = Answers(), Answers()
        self.runs = 0
        """How many of them have been evaluated."""


_kinds: Cache[int, Kind] = Cache(MOST_REMEMBERED_NODES)


class Outline:
    """Some nodes, parted into their `kind` and what differs among graphs of that kind."""

    def __init__(self, nodes: Sequence[Op]) -> None:
        self.nodes = nodes
        self.places = dict(zip(nodes, range(len(nodes))))  # noqa: B905  Keywords are slow.
        self.inputs: list[Op] = []
        self.scalars: list[Constant] = []
        self.ends: dict[Op, Sequence[tuple[int, int]]] = {}
        place = self.places.__getitem__
        parts: list[Hashable] = []
        for node in nodes:
            state = node.state
            if state.buffer is None and (inputs := state.inputs):
                if isinstance(node, Movable) and node.size:
                    part, self.ends[node] = parted(node)
                    parts.append((type(node), part))
                else:
                    parts.append(node.definition)
                parts += map(place, inputs)
            elif type(node) is Constant:
                self.inputs.append(node)
                self.scalars.append(node)
                parts.append((None, node.dtype))
            elif state.buffer is not None or is_input(node):
                self.inputs.append(node)
                parts.append((node.shape, node.dtype, None if state.buffer else is_scalar(node)))
            else:
                parts.append(node.definition)
        form = tuple(parts)
        kind = _kinds.get(label := hash(form))
        if kind is None or kind.form != form:
            kind = _kinds.put(label, Kind(form), max(len(nodes), LEAST_WEIGHT))
        self.kind = kind

    def places_of(self, nodes: Iterable[Op]) -> tuple[int, ...]:
        return tuple(map(self.places.__getitem__, nodes))


class _Habit:
    """What has held for one kind of graph."""

    def __init__(self, offsets: tuple[int, ...], free: list[bool], scalars: int) -> None:
        self.free = free
        self.motion = _fixed(offsets)
        self.equals = (0,) * scalars
        """For each scalar, the first that has always been equal to it."""
        self.visits: Cache[tuple[int, ...], int] = Cache(_MOST_POSITIONS)
        self.visits.put(offsets, _STEADY_VISITS)
        self._steady: tuple[tuple[int, ...] | None, Motion] = offsets, self.motion
        """The last offsets, if they were steady, with their motion."""

    def follow(self, offsets: tuple[int, ...]) -> tuple[Motion, list[int]]:
        """The motion of some offsets, with how far each group has come."""
        last, motion = self._steady
        if offsets == last:
            return motion, [0]
        visits = self.visits.put(offsets, (self.visits.get(offsets) or 0) + 1)
        if visits > _STEADY_VISITS:
            self._steady = _, motion = offsets, _fixed(offsets)
            return motion, [0]
        self._steady = None, ()
        each = zip(self.motion, offsets, self.free, strict=True)
        steps = [(group, now - lead if free else 0) for (group, lead), now, free in each]
        groups = _numbered([(0, 0), *steps])[1:]
        distances = [0] + [max(offsets, default=0)] * max(groups, default=0)
        for group, offset in zip(groups, offsets, strict=True):
            distances[group] = min(distances[group], offset)
        leads = [offset - distances[group] for group, offset in zip(groups, offsets, strict=True)]
        self.motion = motion = tuple(zip(groups, leads, strict=True))
        return motion, distances

    def compare(self, bits: list[bytes]) -> tuple[int, ...]:
        """`equals`, once it holds for these scalars too."""
        equals = self.equals
        if list(map(bits.__getitem__, equals)) != bits:
            first: dict[Hashable, int] = {}
            pairs = enumerate(zip(equals, bits, strict=True))
            self.equals = equals = tuple([first.setdefault(pair, k) for k, pair in pairs])
        return equals


def _fixed(offsets: tuple[int, ...]) -> Motion:
    return tuple([(0, offset) for offset in offsets])


def _numbered(labels: Iterable[Hashable]) -> tuple[int, ...]:
    numbers: dict[Hashable, int] = {}
    return tuple([numbers.setdefault(label, len(numbers)) for label in labels])


class Structure:
    """A graph's `key`, and the `arguments` that its plan takes after the graph's own inputs."""

    def __init__(
        self,
        outline: Outline,
        outputs: Sequence[Op],
        donated: Collection[Op],
        frozen: Mapping[Op, bytes] | None = None,
        moves: Moves = STILL,
    ) -> None:
        """With `frozen`, the plan is replayed: only those constants are known, and `moves` move."""
        self._given = outline.nodes, outputs, donated, frozen or {}
        self._ends, kind = outline.ends, outline.kind
        self._scalars = outline.scalars
        roles = outline.places_of(outputs), frozenset(map(outline.places.get, donated))
        offsets = tuple([low for ends in self._ends.values() for low, _ in ends])
        self._equals: tuple[Hashable, ...]
        self._motion: Motion
        self._distances: list[int]
        if frozen is None:
            if (habit := kind.habits.get(roles)) is None:
                habit = kind.habits.kept(roles, _Habit(offsets, self._free(), len(self._scalars)))
            self._motion, self._distances = habit.follow(offsets)
            self._equals = habit.compare([node.value.tobytes() for node in self._scalars])
        else:
            self._distances, each = [0, *moves.distances], self._ends.items()
            groups = [g for node, ends in each for g, _ in zip(moves.of(node), ends, strict=False)]
            pairs = zip(groups, offsets, strict=True)
            self._motion = tuple([(g, offset - self._distances[g]) for g, offset in pairs])
            self._equals = tuple(map(frozen.get, self._scalars))
        self.key = kind, roles, self._motion, self._equals
        self.arguments = [np.array(distance, INT64) for distance in self._distances[1:]]

    def graph(self) -> Graph:
        """The graph to plan, in which nothing is computed twice."""
        nodes, graph = self._given[0], detach(*self._given)
        twins = dict(zip(nodes, graph.nodes, strict=True))
        scalars = [Parameter((), INT64, scalar=True) for _ in self.arguments]
        motion, groups, bounds = iter(self._motion), {}, [2**62] * len(self._distances)
        for node, ends in self._ends.items():
            groups[twins[node]] = own = [next(motion)[0] for _ in ends]
            for group, (_, high), extent in zip(own, ends, node.inputs[0].shape, strict=False):
                bounds[group] = min(bounds[group], extent - high + self._distances[group])

        def move(node: Op, inputs: tuple[Op, ...]) -> Op | None:
            own = groups.get(node, ())
            moves = {axis: (scalars[g - 1], bounds[g]) for axis, g in enumerate(own) if g}
            return moving(node, inputs, [self._distances[g] for g in own], moves) if moves else None  # type: ignore[arg-type]

        graph.inputs += scalars
        labels = zip(self._scalars, self._equals, strict=True)
        alike = {twins[node]: (node.dtype, label) for node, label in labels if label is not None}
        return (graph.rewritten(move) if scalars else graph).rewritten(sharing(alike))

    def _free(self) -> list[bool]:
        """Whether each offset may be an argument.

        A plan that doesn't know an offset may store all of what is sliced or written into. So that
        must be stored anyway, or be light work and no larger than something that is.
        """
        nodes, outputs, *_ = self._given
        stored = {*filter(is_input, nodes), *outputs}
        for node in outputs:
            while type(node) is Update and node.buffer is None and node.inputs[0] not in stored:
                stored.add(node := node.inputs[0])
        largest, dear = max([node.size for node in stored]), set[Op]()
        for node in nodes:
            if node not in stored:
                heavy = node.size > largest or node.fallible or not node.fusible
                if heavy or not dear.isdisjoint(node.inputs):
                    dear.add(node)
        wholes = {node: node if type(node) is Update else node.inputs[0] for node in self._ends}
        return [wholes[node] not in dear for node, ends in self._ends.items() for _ in ends]

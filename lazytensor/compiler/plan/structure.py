"""Which graphs share a plan: those that differ only in their values and in offsets that move.

A plan may rely on whatever has held in every such graph so far: that an offset stays put, that two
move together, that two scalars are equal. A graph that breaks one gets a more general plan.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

import numpy as np

from ...ops.leaves import Constant, Parameter
from ...ops.node import Op
from ...ops.patchwork import Update
from ...runtime.caches import Cache
from ...runtime.types import INT64
from .graph import Graph, detach, is_input, is_scalar, sharing
from .moving import Movable, moving, parted

# Offsets that come back this often, among this many others, have a plan to themselves again.
_STEADY_VISITS, _MOST_POSITIONS = 32, 16
# Habits and plans are forgotten, least recently used first, past this many nodes in all.
MOST_REMEMBERED_NODES = 40_000


class _Habit:
    """What has held for one kind of graph. Offsets or scalars that are alike share a number."""

    def __init__(self, offsets: tuple[int, ...], free: list[bool], scalars: int) -> None:
        self.free = free
        self.motion = tuple((0, offset) for offset in offsets)
        """Each offset's group, of which 0 stays put, and its lead over the group's first."""
        self.equals = (0,) * scalars
        self.visits: Cache[tuple[int, ...], int] = Cache(_MOST_POSITIONS)
        self.visits.put(offsets, _STEADY_VISITS)

    def follow(self, offsets: tuple[int, ...]) -> tuple[tuple[tuple[int, int], ...], list[int]]:
        """The motion of some offsets, with how far each group has come."""
        visits = self.visits.put(offsets, (self.visits.get(offsets) or 0) + 1)
        if visits > _STEADY_VISITS:
            return tuple([(0, offset) for offset in offsets]), [0]
        each = zip(self.motion, offsets, self.free, strict=True)
        steps = [(group, now - lead if free else 0) for (group, lead), now, free in each]
        groups = _numbered([(0, 0), *steps])[1:]
        distances = [0] + [max(offsets, default=0)] * max(groups, default=0)
        for group, offset in zip(groups, offsets, strict=True):
            distances[group] = min(distances[group], offset)
        leads = [offset - distances[group] for group, offset in zip(groups, offsets, strict=True)]
        self.motion = motion = tuple(zip(groups, leads, strict=True))
        return motion, distances


def _numbered(labels: Iterable[Hashable]) -> tuple[int, ...]:
    numbers: dict[Hashable, int] = {}
    return tuple([numbers.setdefault(label, len(numbers)) for label in labels])


_habits: Cache[Hashable, _Habit] = Cache(MOST_REMEMBERED_NODES)


class Structure:
    """A graph's `key`, and the `arguments` that its plan takes after the graph's own inputs."""

    def __init__(
        self,
        nodes: Sequence[Op],
        outputs: Sequence[Op],
        donated: Collection[Op],
        frozen: Mapping[Op, bytes] | None = None,
    ) -> None:
        """With `frozen`, the plan is replayed at these offsets, with only those constants known."""
        self._given = nodes, outputs, donated, frozen or {}
        self._ends: dict[Op, list[tuple[int, int]]] = {}
        places: dict[Op, int] = {}
        place = places.__getitem__
        key: list[Hashable] = []
        scalars = []
        for node in nodes:
            places[node], state = len(places), node.state
            if state.buffer is None and (inputs := state.inputs):
                if frozen is None and isinstance(node, Movable) and node.size:
                    form, self._ends[node] = parted(node)
                    key += type(node), form, *map(place, inputs)
                else:
                    key += node.definition, *map(place, inputs)
            elif type(node) is Constant:
                scalars.append(node)
                key.append(node.dtype)
            elif is_input(node):
                key += None, is_scalar(node), node.shape, node.dtype, node in donated
            else:
                key.append(node.definition)
        key += None, *map(place, outputs), *[(place(n), bits) for n, bits in (frozen or {}).items()]
        form = tuple(key)
        offsets = tuple([low for ends in self._ends.values() for low, _ in ends])
        if frozen is not None:
            scalars.clear()
        # Two kinds of graph with one hash only make each other's plans more general.
        kind = hash(form), len(offsets), len(scalars)
        if (habit := _habits.get(kind)) is None:
            habit = _habits.put(kind, _Habit(offsets, self._free(), len(scalars)), len(nodes))
        self._motion, self._distances = habit.follow(offsets)
        bits = [node.value.tobytes() for node in scalars]
        habit.equals = equals = _numbered(zip(habit.equals, bits, strict=True))
        self._alike: Mapping[Op, Hashable] = frozen or dict(zip(scalars, equals, strict=True))
        self.key = form, self._motion, equals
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
        alike = {twins[node]: (node.dtype, label) for node, label in self._alike.items()}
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

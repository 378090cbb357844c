"""A graph as the compiler sees it: structure alone, with parameters in place of all values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from ...ops.graph import on_inputs, reachable, rewritten
from ...ops.leaves import Constant, External, Parameter
from ...ops.library import MatMul, Routine
from ...ops.node import Op

Rule = Callable[[Op, tuple[Op, ...]], Op | None]
"""What a node becomes, given its new inputs; `None` if it only takes those."""


@dataclass
class Graph:
    """Nodes that refer to no data, so that a plan for them can be kept and used again."""

    inputs: list[Op]
    outputs: list[Op]
    donated: frozenset[Op]
    """The inputs whose memory may be overwritten."""
    places: dict[Op, int]
    """For each node, the position of the one that it stands for in the user's graph."""
    is_watched = False
    """Whether its kernels are to mark the births of NaNs and infinities."""

    @property
    def nodes(self) -> list[Op]:
        """Inputs first, in the order in which the program built them."""
        return list(self.places)

    def add(self, root: Op, place: int) -> list[Op]:
        """Take in a node and those that it is built on. Returns the new ones, inputs first."""
        places = self.places
        if root in places:
            return []
        added = reachable([root], lambda node: [s for s in node.inputs if s not in places])
        places.update(dict.fromkeys(added, place))
        return added

    def rewritten(self, rule: Rule) -> Graph:
        """The graph with a rule applied to each node but its inputs."""
        graph = Graph(self.inputs, [], self.donated, {})

        def apply(node: Op, inputs: tuple[Op, ...]) -> Op:
            twin = node if is_input(node) else rule(node, inputs) or on_inputs(node, inputs)
            graph.add(twin, self.places[node])
            return twin

        twins = rewritten(self.places, apply)
        graph.outputs += [twins[node] for node in self.outputs]
        return graph


class Nested(Op):
    """One `part` of the results of some nodes that have a `plan` of their own."""

    plan: object
    part: int
    fusible = False

    def __init__(
        self, plan: object, part: int, like: Op, inputs: tuple[Op, ...], places: Collection[int]
    ) -> None:
        super().__init__(like.shape, like.dtype, inputs)
        self.plan, self.part, self.places = plan, part, places


_GIVEN = Constant, External, Parameter


def is_input(node: Op) -> bool:
    """Whether a node's values are handed to a program, rather than computed by it."""
    return node.state.buffer is not None or isinstance(node, _GIVEN)


def is_scalar(node: Op) -> bool:
    """Whether an input is passed by value."""
    return type(node) is Constant or (type(node) is Parameter and node.scalar)


def detach(
    nodes: Sequence[Op], outputs: Sequence[Op], donated: Collection[Op], frozen: Mapping[Op, bytes]
) -> Graph:
    """A copy of some nodes, which are in order and include all their own pending inputs."""

    def copy(node: Op, inputs: tuple[Op, ...]) -> Op:
        if not is_input(node):
            return node.rebuild(inputs)
        parameter = Parameter(node.shape, node.dtype, is_scalar(node))
        parameter.frozen = frozen.get(node)
        return parameter

    twins = rewritten(nodes, copy)
    return Graph(
        [twin for twin in twins.values() if type(twin) is Parameter],
        [twins[node] for node in outputs],
        frozenset(twins[node] for node in donated),
        {twin: place for place, twin in enumerate(twins.values())},
    )


def sharing(alike: Mapping[Op, Hashable]) -> Rule:
    """The rule that gives equal nodes one twin. Inputs with one label in `alike` are equal."""
    first: dict[Hashable, Op] = {}

    def share(node: Op, inputs: tuple[Op, ...]) -> Op:
        key = node.definition, *[alike.get(source, source) for source in inputs]
        return first.get(key) or first.setdefault(key, on_inputs(node, inputs))

    return share


def repeats_a_call(nodes: Sequence[Op]) -> bool:
    """Whether one library call could serve several of these nodes, as it would in a plan."""
    calls = [node for node in nodes if type(node) in (MatMul, Routine) and node.buffer is None]
    if len(calls) < 2:
        return False
    bits = {n: (n.dtype, n.value.tobytes()) for n in nodes if type(n) is Constant}
    twins = rewritten([node for node in nodes if not is_input(node)], sharing(bits))  # type: ignore[arg-type]
    return len({call_of(twins[node]) for node in calls}) < len(calls)


def call_of(node: Op) -> Hashable:
    """A key that is equal for the several results of one library call."""
    if isinstance(node, Routine) and node.part is not None:
        return node.function, node.options, node.place, node.inputs
    return id(node.plan) if type(node) is Nested else node

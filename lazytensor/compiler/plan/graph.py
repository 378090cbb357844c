"""A graph as the compiler sees it: structure alone, with parameters in place of all values."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from ...ops.leaves import Constant, External, Parameter
from ...ops.node import Op


@dataclass
class Graph:
    """Nodes that refer to no data, so that a plan for them can be kept and used again."""

    nodes: list[Op]
    """Inputs first, in the order in which the program built them."""
    inputs: list[Op]
    outputs: list[Op]
    donated: frozenset[Op]
    """The inputs whose memory may be overwritten."""
    places: dict[Op, int]
    """For each node, the position of the one that it stands for in the user's graph."""


def is_input(node: Op) -> bool:
    """Whether a node's values are handed to a program, rather than computed by it."""
    return node.buffer is not None or isinstance(node, Constant | External | Parameter)


def is_scalar(node: Op) -> bool:
    """Whether an input is passed by value."""
    return type(node) is Constant or (type(node) is Parameter and node.scalar)


def structure(
    nodes: Sequence[Op], outputs: Sequence[Op], donated: Collection[Op], frozen: Mapping[Op, bytes]
) -> Hashable:
    """A key that is equal for graphs that the same program evaluates."""
    places: dict[Op, int] = {}
    place = places.__getitem__
    key: list[Hashable] = []
    for node in nodes:
        places[node] = len(places)
        if node.buffer is None and node.inputs:
            key += node.definition, *map(place, node.inputs)
        elif is_input(node):
            key += None, is_scalar(node), node.shape, node.dtype, node in donated
        else:
            key.append(node.definition)
    return *key, None, *map(place, outputs), *zip(map(place, frozen), frozen.values(), strict=True)


def detach(
    nodes: Sequence[Op], outputs: Sequence[Op], donated: Collection[Op], frozen: Mapping[Op, bytes]
) -> Graph:
    """A copy of some nodes, which are in order and include all their own pending inputs."""
    twins: dict[Op, Op] = {}
    for node in nodes:
        if is_input(node):
            twins[node] = parameter = Parameter(node.shape, node.dtype, is_scalar(node))
            parameter.frozen = frozen.get(node)
        else:
            twins[node] = node.rebuild(tuple([twins[source] for source in node.inputs]))
    return Graph(
        list(twins.values()),
        [twin for twin in twins.values() if type(twin) is Parameter],
        [twins[node] for node in outputs],
        frozenset(twins[node] for node in donated),
        {twin: place for place, twin in enumerate(twins.values())},
    )


def new_nodes(root: Op, known: Collection[Op]) -> list[Op]:
    """The few nodes that a rewrite has built on top of known ones, inputs first."""
    found: dict[Op, None] = {}

    def visit(node: Op) -> None:
        if node not in known and node not in found:
            for source in node.inputs:
                visit(source)
            found[node] = None

    visit(root)
    return list(found)

"""Finds the work that follows a wide product row by row, such as a softmax and a second product.

Such a *chain* needs only some rows of the product at a time. What leaves it is narrow.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

from ...ops.leaves import Linear
from ...ops.library import MatMul
from ...ops.movement import Mapped, Reshape
from ...ops.node import MINOR, Op
from ...ops.pointwise import Pointwise
from ...ops.reduction import ArgReduce, Reduce
from ...regions.index import Index, Var
from ...runtime.types import is_half
from .graph import is_input, is_scalar
from .moving import Shift
from .primitives import is_fusible

# The hidden layer of a transformer is this many times its input, and gains nothing from blocks.
_WIDER = 4

Axes = tuple[int | None, ...]
"""For each axis of the product that is cut, the one of a node that runs with it, if any. A fold's
terms are numbered after its axes."""
Steps = dict[int, int | None]
"""The source's axis that each of a node's runs along, or `None` if it does so unevenly."""


def is_wide(node: Op) -> bool:
    """Whether a node is a product that is much larger than its operands."""
    return type(node) is MatMul and node.size > _WIDER * max(source.size for source in node.inputs)


def steps_of(node: Op) -> list[Steps] | None:
    """How a node steps through each input, if it is of a kind that is alike in every block."""
    kind = isinstance(node, Pointwise | Reduce | Mapped | Reshape) and is_fusible(node)
    if not (kind or type(node) is MatMul) or node.fallible or not node.size or 0 in node.terms:
        return None
    space = (*node.shape, *node.terms)
    at = tuple(Index.of(Var(str(k), n) if n > 1 else 0) for k, n in enumerate(space))
    found: list[Steps] = []
    for source, where in node.reads(at):
        found.append(steps := {})
        for axis, coordinate in enumerate(map(Index.of, where)):
            for k in (int(variable.level) for variable in coordinate.free):
                even = coordinate == at[k] and source.shape[axis] == space[k] and k not in steps
                steps[k] = axis if even else None
    return found


def inputs_axes(node: Op, axes: Axes) -> list[Axes] | None:
    """The axes of each input that run with these, if a block of it needs only a block of each."""
    every = steps_of(node)
    if every is None or any(
        steps.get(k, 0) is None for steps in every for k in axes if k is not None
    ):
        return None
    return [tuple(None if k is None else steps.get(k) for k in axes) for steps in every]


class Usage:
    """The nodes that a graph's outputs need, in order, and who reads them."""

    def __init__(self, nodes: Sequence[Op], outputs: Sequence[Op]) -> None:
        self.outputs = set(outputs)
        self.readers: dict[Op, list[Op]] = defaultdict(list)
        self.needed: dict[Op, float] = defaultdict(float, {node: node.size for node in outputs})
        for node in reversed(nodes):
            if node in self.needed:
                demands = node.demands(min(self.needed[node], node.size))
                for source, count in zip(node.inputs, demands, strict=True):
                    self.readers[source].append(node)
                    self.needed[source] += count
        self.nodes = [node for node in nodes if node in self.needed]

    @functools.cached_property
    def generated(self) -> set[Op]:
        """The nodes that come from scalars and positions alone, as a causal mask does."""
        found = set(filter(is_scalar, self.nodes))
        for node in self.nodes:
            light = isinstance(node, Pointwise | Mapped | Reshape | Linear) and is_fusible(node)
            if light and not node.fallible and found.issuperset(node.inputs):
                found.add(node)
        return found


class Chain:
    """All that follows from a product in step with some of its leading axes, the `cuts`.

    A fold over the last of those ends the chain, since each block has only some of its terms.
    """

    def __init__(self, product: Op, cuts: Sequence[int], usage: Usage) -> None:
        self.product, self.cuts, self._usage = product, cuts, usage
        self.members: dict[Op, Axes] = {product: tuple(cuts)}
        self._grow()
        self._trim()
        inside = set(self.members)
        self.results = [node for node in self.members if self._leaves(node, inside)]
        """The members that are needed outside it."""

    def is_summed(self, member: Op) -> bool:
        return (self.members[member][-1] or 0) >= member.ndim

    def is_worthwhile(self) -> bool:
        """Whether nothing wide has to be stored, and its results are wanted whole."""
        wanted = any(2 * self._usage.needed[node] >= node.size for node in self.results)
        return wanted and not any(map(self._is_large, self.results))

    def _is_large(self, node: Op) -> bool:
        return 2 * node.size >= self.product.size

    def _leaves(self, node: Op, inside: set[Op]) -> bool:
        return node in self._usage.outputs or not inside.issuperset(self._usage.readers[node])

    def _grow(self) -> None:
        nodes, later = self._usage.nodes, set[Op]()
        for node in nodes[nodes.index(self.product) + 1 :]:
            if not later.isdisjoint(node.inputs):
                later.add(node)
            elif any(source in self.members for source in node.inputs):
                if axes := self._axes_of(node):
                    self.members[node] = axes
                if not axes or self.is_summed(node):
                    later.add(node)

    def _axes_of(self, node: Op) -> Axes | None:
        if (every := steps_of(node)) is None:
            return None
        source, steps = next(
            p for p in zip(node.inputs, every, strict=True) if p[0] in self.members
        )
        along = {axis: k for k, axis in steps.items()}
        own = [along.get(axis, -1) for axis in self.members[source]]
        if -1 in own or max(own[:-1], default=-1) >= node.ndim:
            return None
        if own[-1] >= node.ndim and (isinstance(node, ArgReduce) or is_half(node.dtype)):
            return None
        if (given := inputs_axes(node, tuple(own))) is None:
            return None
        agreed = all(self.members.get(s, a) == a for s, a in zip(node.inputs, given, strict=True))
        return tuple(own) if agreed else None

    def _trim(self) -> None:
        """Keep what leads to a reader of something wide, or to an op that joins two of those."""
        kept = {n for n in self.members if any(map(self._is_large_member, (n, *n.inputs)))}
        near = set(kept)
        for node in self.members:
            arrays = {source for source in node.inputs if source not in self._usage.generated}
            if not node.terms and arrays <= near:
                near.add(node)
                kept.update([node] if len(arrays) > 1 else [])
        for node in reversed(self.members):
            kept.update(node.inputs if node in kept else ())
        self.members = {node: axes for node, axes in self.members.items() if node in kept}

    def _is_large_member(self, node: Op) -> bool:
        return node in self.members and self._is_large(node)

    @functools.cached_property
    def helpers(self) -> set[Op]:
        """The other nodes that are best computed inside it: views, masks and large operands."""
        inside = set(self.members)
        for node in reversed(self._usage.nodes):
            if is_input(node) or node.fallible or inside.isdisjoint(self._usage.readers[node]):
                continue
            source = node.inputs[0] if isinstance(node, Mapped) else None
            is_view = source and (is_input(source) or MINOR * node.size >= source.size)
            is_light = is_fusible(node) and not node.terms and self.is_fused(node)
            is_own = (is_light or is_wide(node)) and not self._leaves(node, inside)
            if type(source) is not Shift and (is_view or is_own or node in self._usage.generated):
                inside.add(node)
        return inside.difference(self.members)

    def is_fused(self, node: Op) -> bool:
        """Whether storing a helper would be a waste, of a launch or of more than linear memory."""
        is_large = node.size > _WIDER * max(source.size for source in self.product.inputs)
        return is_large or node in self._usage.generated

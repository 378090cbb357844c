"""Evaluates a graph on some elements only.

A backward pass asks each node, consumers first, which elements of its inputs it needs, merging
repeats. A forward pass then computes just those, in NumPy.
"""

import heapq
import itertools
from collections.abc import Generator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from ..runtime.buffer import Buffer
from ..runtime.types import Array, Shape
from .coordinates import Coordinates, Line, pick
from .node import Op, Recipe, Request, graph_lock
from .regions import Box, Region, enclose, merge, offsets, spread

Known: TypeAlias = Mapping[Op, tuple[Box, Array]]
"""Nodes that need no computing, each with the part of it that is at hand."""

# Blocks up to this size are remembered between the stages of one evaluation.
_REMEMBERED_SIZE = 4096
# A transfer's fixed cost is worth about this many elements.
_TRANSFER_GAP = 16384


class _Part:
    """One region of one node, on its way to being computed."""

    __slots__ = ("block", "combine", "needs", "node", "readers", "region")

    def __init__(self, node: Op, region: Region) -> None:
        self.node = node
        self.region = region
        self.readers = 0
        self.block: Array | None = None


class _Need:
    """One request, with the part that will meet it."""

    __slots__ = ("at", "block", "part", "region")
    part: _Part
    region: Region

    def __init__(self, at: Coordinates) -> None:
        self.at = at
        self.block: Array | None = None

    def take(self) -> Array:
        if self.block is not None:
            return self.block
        part = self.part
        assert part.block is not None
        block = part.region.extract(part.block, self.at)
        part.readers -= 1
        if not part.readers and part.region.size > _REMEMBERED_SIZE:
            part.block = None
        return block


def read(node: Op, at: Coordinates) -> Array:
    """The elements of a node at some coordinates, as a block of their broadcast shape."""
    shape = block_shape(at)
    if 0 in shape:
        return np.empty(shape, node.dtype)
    with graph_lock:
        block = blocks([Request(node, at)])[0]
        # A copy, since a view of a buffer would show a later in-place store.
        return np.array(spread(block, shape), order="C")


def block_shape(at: Coordinates) -> Shape:
    """The shape of the block that some coordinates pick."""
    shapes = [
        (len(c.span), *(1,) * (c.dimension - 1)) if type(c) is Line else np.shape(c) for c in at
    ]
    return np.broadcast_shapes(*shapes)


def blocks(requests: Sequence[Request], known: Known | None = None) -> list[Array]:
    """A block for each request, none of which is empty. The caller holds the graph lock.

    A block may be unexpanded along a dimension where it doesn't vary, and may be a view.
    """
    remembered: dict[Op, list[_Part]] = {}
    stack = [_Pass(known or {}, remembered).run(requests)]
    answer: list[Array] | None = None
    with np.errstate(all="ignore"):
        while stack:
            try:
                nested = stack[-1].send(answer)  # type: ignore[arg-type]
            except StopIteration as finished:
                stack.pop()
                answer = finished.value
            else:
                stack.append(_Pass(known or {}, remembered).run(nested))
                answer = None
    assert answer is not None
    return answer


class _Pass:
    """One backward and forward pass. It yields the requests that a staged recipe needs first."""

    def __init__(self, known: Known, remembered: dict[Op, list[_Part]]) -> None:
        self._known = known
        self._remembered = remembered
        self._waiting: dict[Op, list[_Need]] = {}
        self._deepest: list[tuple[int, int, Op]] = []
        self._tickets = itertools.count()

    def run(
        self, requests: Sequence[Request]
    ) -> Generator[Sequence[Request], list[Array], list[Array]]:
        wanted = [self._ask(node, at, None) for node, at in requests]
        order: list[tuple[_Part, Recipe, list[_Need]]] = []
        while self._deepest:
            node = heapq.heappop(self._deepest)[2]
            for part in self._assign(node, self._waiting.pop(node)):
                recipe = node.recipe(part.region)
                while recipe.staged:
                    recipe = recipe.combine(*(yield recipe.requests))
                needs = [self._ask(source, at, part.region) for source, at in recipe.requests]
                order.append((part, recipe, needs))
        while order:
            part, recipe, needs = order.pop()
            part.block = np.asarray(recipe.combine(*[need.take() for need in needs]))
            if part.region.size <= _REMEMBERED_SIZE:
                self._remembered.setdefault(part.node, []).append(part)
        return [need.take() for need in wanted]

    def _ask(self, node: Op, at: Coordinates, consumer: Region | None) -> _Need:
        need = _Need(at)
        if node in self._known:
            box, array = self._known[node]
            need.block = box.extract(array, at)
        elif node.buffer is not None:
            need.block = _stored(node.buffer, at)
        else:
            shared = consumer is not None and at is consumer.at and isinstance(consumer, Box)
            need.region = consumer if consumer and shared else enclose(at, node.shape)
            if node not in self._waiting:
                self._waiting[node] = []
                heapq.heappush(self._deepest, (-node.depth, next(self._tickets), node))
            self._waiting[node].append(need)
        return need

    def _assign(self, node: Op, needs: list[_Need]) -> list[_Part]:
        """Give each need a part, returning the parts that have yet to be computed."""
        earlier = self._remembered.get(node, [])[-8:]
        missing = [n.region for n in needs if not any(p.region.covers(n.region) for p in earlier)]
        fresh = [_Part(node, region) for region in merge(missing, node.shape)]
        parts = earlier + fresh
        for need in needs:
            covering = (part for part in parts if part.region.covers(need.region))
            need.part = parts[0] if len(parts) == 1 else next(covering)
            need.part.readers += 1
        return [part for part in fresh if part.readers]


def _stored(buffer: Buffer, at: Coordinates) -> Array:
    """Elements of a buffer. From a device, only the runs that hold them are transferred."""
    if buffer._resident("host"):
        return pick(buffer._host(), at)
    region = enclose(at, buffer.shape)
    wanted = offsets(region, buffer.shape)
    runs = np.split(wanted, np.nonzero(np.diff(wanted) > _TRANSFER_GAP)[0] + 1)
    values = [buffer._run(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs]
    return region.extract(np.concatenate(values).reshape(region.shape), at)

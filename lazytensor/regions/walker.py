"""Evaluates a graph on some elements only.

A backward pass asks each node, consumers first, which elements of its inputs it needs, merging
repeats. A forward pass then computes just those, in NumPy.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Generator, Mapping, Sequence
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from ..ops.coordinates import Coordinates, block_shape, pick, spread
from ..ops.leaves import Constant
from ..ops.node import LARGE_SIZE, MINOR, Op, graph_lock
from ..ops.pointwise import Tabled
from ..ops.reduction import Fold
from ..runtime import flags
from ..runtime.buffer import Buffer
from ..runtime.memory import UNCHECKED_BYTES, too_large
from ..runtime.system import usable_memory
from ..runtime.types import Array
from .recipes import CHUNK_SIZE, Recipe, recipe
from .sets import OVERHEAD, Box, Region, enclose, merge, offsets

Item = TypeVar("Item")
Wanted: TypeAlias = tuple[Op, Coordinates]
Known: TypeAlias = Mapping[Op, tuple[Box, Array]]
"""Nodes that need no computing, each with the part of it that is at hand."""

# This many of each node's small blocks are remembered from one pass to the next.
_REMEMBERED_PARTS = 16
# A transfer's fixed cost is worth about this many elements.
_TRANSFER_GAP = 16384
# NumPy's inner loop takes longer to start than to cover this many elements.
_SHORT = 4


def read(node: Op, at: Coordinates) -> Array:
    """The elements of a node at some coordinates, as a block of their broadcast shape."""
    return Restriction().read(node, at)


def blocks(requests: Sequence[Wanted], known: Known | None = None) -> list[Array]:
    """A block for each request, none of which is empty. The caller holds the graph lock.

    A block may be unexpanded along a dimension where it doesn't vary, and may be a view.
    """
    return Restriction(known).blocks(requests)


class _Part:
    """One region of one node, on its way to being computed."""

    __slots__ = ("block", "disposable", "kept", "readers", "region")

    def __init__(self, region: Region, kept: bool) -> None:
        self.region = region
        self.kept = kept
        self.readers = 0
        self.disposable = False
        """Whether its block is new memory with one reader, which may then write into it."""
        self.block: Array | None = None


class _Need:
    """One request, with the block that meets it or the part that will."""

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
        if not part.readers and not part.kept:
            part.block = None
        return block


class Agenda(Generic[Item]):
    """What has been asked of the nodes that a backward pass has yet to visit, consumers first."""

    def __init__(self) -> None:
        self.needs: dict[Op, list[Item]] = {}
        self._deepest: list[tuple[int, int, Op]] = []
        self._tickets = itertools.count()

    def add(self, node: Op, need: Item) -> None:
        if node not in self.needs:
            self.needs[node] = []
            heapq.heappush(self._deepest, (-node.serial, next(self._tickets), node))
        self.needs[node].append(need)

    def pop(self) -> tuple[Op, list[Item]]:
        node = heapq.heappop(self._deepest)[2]
        return node, self.needs.pop(node)


class Restriction:
    """Reads from one graph, which share the small blocks that they compute."""

    def __init__(self, known: Known | None = None) -> None:
        self._known = known or {}
        self._remembered: dict[Op, deque[_Part]] = {}
        self._visits: defaultdict[Op, int] = defaultdict(int)

    def recipe(self, node: Op, region: Region) -> Recipe:
        """How to compute part of a node. A subclass may refuse the work, or send it elsewhere."""
        return recipe(node, region)

    def read(self, node: Op, at: Coordinates) -> Array:
        """As the function `read`."""
        shape = block_shape(at)
        if 0 in shape:
            return np.empty(shape, node.dtype)
        with graph_lock:
            block = self.blocks([(node, at)])[0]
            # A copy, since a view of a buffer would show a later in-place store.
            return np.array(spread(block, shape), order="C")

    @flags.noting
    def blocks(self, requests: Sequence[Wanted]) -> list[Array]:
        """As the function `blocks`."""
        stack = [self._pass(requests)]
        answer: list[Array] | None = None
        while stack:
            try:
                stack.append(self._pass(stack[-1].send(answer)))  # type: ignore[arg-type]
                answer = None
            except StopIteration as finished:
                stack.pop()
                answer = finished.value
        assert answer is not None
        return answer

    def _pass(
        self, requests: Sequence[Wanted]
    ) -> Generator[Sequence[Wanted], list[Array], list[Array]]:
        """One backward and forward pass. It yields what a staged recipe needs first."""
        agenda: Agenda[_Need] = Agenda()
        wanted = [self._ask(agenda, request, None) for request in requests]
        order: list[tuple[Op, _Part, Recipe, list[_Need]]] = []
        while agenda.needs:
            node, needs = agenda.pop()
            for part in self._assign(node, needs):
                recipe = self.recipe(node, part.region)
                while recipe.staged:
                    recipe = recipe.combine(*(yield recipe.reads))
                needs = [self._ask(agenda, request, part.region) for request in recipe.reads]
                order.append((node, part, recipe, needs))
        while order:
            node, part, recipe, needs = order.pop()
            if not part.kept and isinstance(node, Tabled) and node.row.is_ufunc:
                _apply_frugally(node, part, needs)
            else:
                part.block = np.asarray(recipe.combine(*[need.take() for need in needs]))
            if part.kept:
                self._remembered.setdefault(node, deque(maxlen=_REMEMBERED_PARTS)).appendleft(part)
        return [need.take() for need in wanted]

    def _ask(self, agenda: Agenda[_Need], request: Wanted, consumer: Region | None) -> _Need:
        node, at = request
        need = _Need(at)
        if node in self._known:
            box, array = self._known[node]
            # Regions are rounded up to boxes, whose spare elements may lie outside what is known.
            need.block = box.extract(array, at if box.size == node.size else box.nearest(at))
        elif node.buffer is not None:
            need.block = _stored(node.buffer, at)
        elif type(node) is Constant:
            need.block = node.value
        else:
            need.region = consumer if consumer and at is consumer.at else enclose(at, node.shape)
            agenda.add(node, need)
        return need

    def _assign(self, node: Op, needs: list[_Need]) -> list[_Part]:
        """Give each need a part, returning the parts that have yet to be computed."""
        if earlier := self._remembered.get(node):
            needs = [need for need in needs if not _recall(need, earlier)]
            if not needs:
                return []
        self._visits[node] += 1
        # A node that passes keep coming back to, as they do after `p = p[p]`, is computed whole.
        revisits = self._visits[node] - _REMEMBERED_PARTS
        whole = revisits * OVERHEAD >= max(node.reach, 1) and not self._known
        regions = [need.region for need in needs]
        covers = [Box.whole(node.shape)] * len(needs) if whole else merge(regions, node.shape)
        # Each chunk of an outer reduction asks again for an inner one, as in a variance.
        most_kept = CHUNK_SIZE if isinstance(node, Fold) else OVERHEAD
        parts: dict[Region, _Part] = {}
        for need, region in zip(needs, covers, strict=True):
            if region not in parts:
                nbytes = region.size * node.dtype.itemsize
                if nbytes > UNCHECKED_BYTES and nbytes > (room := usable_memory()):
                    raise too_large(region.shape, node.dtype, nbytes, room)
                parts[region] = _Part(region, kept=whole or region.size <= most_kept)
            need.part = parts[region]
            need.part.readers += 1
        return list(parts.values())


def _apply_frugally(node: Tabled, part: _Part, needs: list[_Need]) -> None:
    """Compute a part over an operand that is done with, which is in cache already."""
    operands, out = [need.take() for need in needs], None
    for need, operand in zip(needs, operands, strict=True):
        fits = operand.shape == part.region.shape and operand.dtype == node.dtype
        if fits and need.block is None and need.part.disposable:
            out = operand
    if (axis := _short_axis(operands, part.region)) is None:
        part.block = np.asarray(node.row.function(*operands, out=out))
    else:
        rank = len(part.region.shape)
        planes = [np.moveaxis(np.array(x, copy=None, ndmin=rank), axis, 0) for x in operands]
        # A minor operand is read many times, and far quicker without gaps.
        planes = [x.copy() if MINOR * x.size < part.region.size else x for x in planes]
        into = None if out is None else np.moveaxis(out, axis, 0)
        into = into if into is not None and into.flags.c_contiguous else None
        part.block = np.moveaxis(node.row.function(*planes, out=into, order="C"), 0, axis)
    part.disposable = part.readers == 1


def _short_axis(operands: list[Array], region: Region) -> int | None:
    """A short axis, such as that of a point's coordinates, if NumPy might loop innermost over it.

    It can join that loop with the next only where no operand is broadcast. Once a block has been
    made in planes across the axis, NumPy keeps that order in what follows from it.
    """
    if region.size < LARGE_SIZE or len({x.shape for x in operands if x.size > 1}) < 2:
        return None
    return next((k for k, n in enumerate(region.shape) if 1 < n <= _SHORT), None)


def _recall(need: _Need, parts: deque[_Part]) -> bool:
    """Meet a need from a part that has been computed, if one covers it."""
    for part in parts:
        if part.region.covers(need.region):
            need.part = part
            return True
    return False


def _stored(buffer: Buffer, at: Coordinates) -> Array:
    """Elements of a buffer. From a device, only the runs that hold them are transferred."""
    if buffer._resident("host"):
        return pick(buffer._host(), at)
    region = enclose(at, buffer.shape)
    wanted = offsets(region, buffer.shape)
    runs = np.split(wanted, np.nonzero(np.diff(wanted) > _TRANSFER_GAP)[0] + 1)
    values = [buffer._run(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs]
    return region.extract(np.concatenate(values).reshape(region.shape), at)

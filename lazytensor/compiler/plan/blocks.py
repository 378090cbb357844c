"""Restates each chain as a graph of its own, which runs on one block of rows after another."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator, Sequence

from ...ops import table
from ...ops.coordinates import unravel, whole
from ...ops.graph import inputs_first, on_inputs, reachable, rewritten
from ...ops.leaves import Parameter
from ...ops.movement import AxisMap, Mapped, RangeSlice, reshape
from ...ops.node import Op
from ...ops.patchwork import Update
from ...ops.pointwise import Dual
from ...ops.reduction import Fold, Reduce
from ...runtime.types import INT64, Shape, unrounded
from .chains import Axes, Chain, Usage, inputs_axes, is_wide
from .folds import identity
from .fusion import SHORT
from .graph import Graph, Nested, is_input, is_scalar
from .moving import Shift, moving
from .primitives import dual, either
from .products import copied
from .target import Target

# The bytes of a block of the product. The first stays in a CPU's cache, with those made from it.
# The others only bound memory. A GPU's fills the device in a second product, which is narrow.
CACHED_BLOCK, CPU_BLOCK, GPU_BLOCK = 1 << 20, 1 << 27, 1 << 29
# A block of up to this many times the first still gains. A product of up to the second doesn't.
_SLACK, _FEWEST_BLOCKS = 4, 16
# A product of fewer elements stays in any cache.
LEAST_SIZE = 1 << 19
_LEAST_ROWS = 64
# The tasks that keep any CPU's threads busy. Each has a copy of the sums that it adds into.
_LEAST_TASKS = 16

Piece = tuple[Op, Axes | None]
"""A block of a node. With no axes, it is the whole node, as it is given."""
Span = tuple[int, Op]
"""A block's length on one axis, and the scalar that says where it starts."""


def in_blocks(graph: Graph, target: Target) -> Graph:
    """The graph with `Nested` nodes in place of the chains that would store something wide."""
    products = [node for node in graph.nodes if target.compiled and is_wide(node)]
    usage = None
    while products:
        product, usage = products.pop(0), usage or Usage(graph.nodes, graph.outputs)
        if product in usage.needed and (found := _nested(product, usage, graph, target)):
            graph, twins = _replaced(graph, usage, *found)
            products, usage = [twins[node] for node in products if node in twins], None
    return graph


def _nested(
    product: Op, usage: Usage, graph: Graph, target: Target
) -> tuple[Chain, list[Op]] | None:
    """A product's chain, with a node for each of its results."""
    if product.size < LEAST_SIZE or not (product.terms[0] > SHORT or target.has_library(product)):
        return None
    leading = [axis for axis, extent in enumerate(product.shape[:-1]) if extent > 1]
    if target.has_kernel and (chain := Chain(product, leading, usage)).is_worthwhile():
        leaves: dict[Op, Op] = {}
        inner = _Pieces(chain, graph.places, leaves).graph
        if target.has_kernel(inner):
            return chain, _parts(inner, chain, graph, leaves, inner.outputs)
    for last, length, tasks in _cuts(product, target):
        if (chain := Chain(product, [k for k in leading if k <= last], usage)).is_worthwhile():
            blocks = Blocks(chain, length, tasks, graph.places)
            return chain, _parts(blocks, chain, graph, blocks.leaves, blocks.arrays)
    return None


def _cuts(product: Op, target: Target) -> Iterator[tuple[int, int, int]]:
    """Ways to cut, the best first: the last axis, a block's length on it, and the tasks to make."""
    itemsize = unrounded(product.dtype).itemsize
    if not target.group_size and product.size * itemsize > _FEWEST_BLOCKS * CACHED_BLOCK:
        for axis, length in _lengths(product, CACHED_BLOCK // itemsize):
            if length * math.prod(product.shape[axis + 1 :]) * itemsize <= _SLACK * CACHED_BLOCK:
                yield axis, length, _LEAST_TASKS
    room = (GPU_BLOCK if target.group_size else CPU_BLOCK) // itemsize
    yield from ((axis, length, 1) for axis, length in _lengths(product, room))


def _lengths(product: Op, room: int) -> Iterator[tuple[int, int]]:
    """Each axis that can be cut last, with the length at which a block is nearest to some size."""
    for axis in reversed(range(product.ndim - 1)):
        extent, length = product.shape[axis], max(room // math.prod(product.shape[axis + 1 :]), 1)
        if axis == product.ndim - 2:
            # Each block reads all of the right operand.
            length = max(length, 2 * product.terms[0], _LEAST_ROWS)
        if length < extent:
            even = (n for n in range(length, length // 2, -1) if extent % n == 0)
            yield axis, next(even, length)


def _parts(
    plan: object, chain: Chain, graph: Graph, leaves: Collection[Op], like: Sequence[Op]
) -> list[Op]:
    inputs = tuple(copied(n) if isinstance(n, Mapped | Shift) else n for n in leaves)
    places = {graph.places[n] for n in (*chain.members, *chain.helpers) if n not in leaves}
    return [Nested(plan, part, node, inputs, places) for part, node in enumerate(like)]


def _totalled(result: Op, part: Op) -> Op:
    """A result, from the copies of it that tasks have added into."""
    if isinstance(result, Fold) and part.size > result.size:
        return Reduce(result.fold, part, [0])
    return reshape(part, result.shape)


def _replaced(
    graph: Graph, usage: Usage, chain: Chain, parts: Sequence[Op]
) -> tuple[Graph, dict[Op, Op]]:
    """The graph with some parts for a chain's results, and what each of its nodes has become."""
    after = set(chain.members)
    for node in usage.nodes:
        after.update([] if after.isdisjoint(node.inputs) else [node])
    # A call's results stand together. All else keeps its order, as far as that allows.
    read = reachable(parts, lambda node: () if node in graph.places else node.inputs)
    nodes = [node for node in graph.nodes if node in usage.needed or is_input(node)]
    end = max(k for k, node in enumerate(nodes) if node in read or node is chain.product)
    new = Graph(graph.inputs, [], graph.donated, {})
    new.places |= {node: graph.places[node] for node in nodes[: end + 1] if node not in after}
    results = dict(zip(chain.results, map(_totalled, chain.results, parts), strict=True))
    for old, node in (*zip(chain.results, parts, strict=True), *results.items()):
        new.add(node, graph.places[old])
    rest = [node for node in nodes if node not in new.places and node not in chain.members]
    twins = {node: node for node in new.places} | rewritten(rest, on_inputs, results)
    new.places |= {twins[node]: graph.places[node] for node in rest}
    new.outputs += [twins[node] for node in graph.outputs]
    return new, twins


class Blocks:
    """A chain in blocks that have one position on each cut but the last, and `length` on that.

    It has a graph for each length of block. One takes the `leaves`, the `arrays` that the results
    are written into, and some scalars: the block's corner, which copy of the sums it adds into, and
    its turn among the blocks that do.
    """

    def __init__(self, chain: Chain, length: int, tasks: int, places: dict[Op, int]) -> None:
        self._chain, self._length, self._places = chain, length, places
        *self._outer, self._extent = (chain.product.shape[axis] for axis in chain.cuts)
        self._starts = range(0, self._extent, length)
        self._copies = len(self._starts)
        if any(map(chain.is_summed, chain.results)):
            self._copies = min(-(-tasks // math.prod(self._outer)), -(-self._copies // 2))
        self.are_small = tasks > 1
        """Whether each thread is to take blocks of its own, rather than a share of every block."""
        self.task_count = math.prod(self._outer) * self._copies
        self.arrays = [
            Parameter((self._copies,) * chain.is_summed(node) + node.shape, node.dtype)
            for node in chain.results
        ]
        self.leaves: dict[Op, Op] = {}
        self.graphs = {n: self._graph(n) for n in {length, self._extent - self._starts[-1]}}

    def __str__(self) -> str:
        count = math.prod(self._outer) * len(self._starts)
        return f"in {count} blocks of a product of shape {self._chain.product.shape}"

    def task(self, number: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        """A task's blocks, which have to run in order: their lengths and their scalars."""
        *corner, copy = unravel(number, (*self._outer, self._copies))
        for turn, start in enumerate(self._starts[copy :: self._copies]):
            yield min(self._length, self._extent - start), (*corner, start, copy, turn)

    def _graph(self, length: int) -> Graph:
        chain, lengths = self._chain, [1] * len(self._outer) + [length]
        scalars: list[Op] = [Parameter((), INT64, scalar=True) for _ in range(len(lengths) + 2)]
        *corner, copy, turn = scalars
        spans = list(zip(lengths, corner, strict=True))
        graph = _Pieces(chain, self._places, self.leaves, spans).graph
        for part, (node, array) in enumerate(zip(chain.results, self.arrays, strict=True)):
            value, moves = graph.outputs[part], _moves(chain.members[node], spans)
            if isinstance(node, Fold) and chain.is_summed(node):
                moves = {0: (1, copy)} | {k + 1: span for k, span in moves.items() if k < node.ndim}
                start = identity(node.fold, node.dtype)
                total = either(dual(table.EQUAL, turn, 0), start, _sliced(array, moves))
                # It is stored first, since a kernel with a fold doesn't overwrite what it reads.
                graph.outputs.append(value)
                value = Dual(node.fold, node.dtype, total, value)
            write = Update(array, whole(_shortened(array.shape, moves)), value)
            graph.outputs[part] = _moved(write, moves)
            graph.add(graph.outputs[part], self._places[node])
        graph.inputs += [*self.arrays, *scalars]
        graph.places = dict.fromkeys(graph.inputs, 0) | graph.places
        graph.donated = frozenset(self.arrays)
        return graph


class _Pieces:
    """The `graph` of one block of a chain's results, or of all of them if there are no `spans`.

    `leaves` gets the nodes that it reads, each with the parameter that stands for it.
    """

    def __init__(
        self, chain: Chain, places: dict[Op, int], leaves: dict[Op, Op], spans: Sequence[Span] = ()
    ) -> None:
        self._chain, self._leaves, self._spans = chain, leaves, spans
        self.graph = Graph([], [], frozenset(), {})
        roots: list[Piece] = [(node, chain.members[node][: len(spans)]) for node in chain.results]
        below, twins = functools.cache(self._below), dict[Piece, Op]()
        for piece in inputs_first(roots, below):
            twins[piece] = self._twin(*piece, below(piece), [twins[each] for each in below(piece)])
            self.graph.add(twins[piece], places[piece[0]])
        self.graph.inputs += leaves.values()
        self.graph.outputs += [twins[root] for root in roots]

    def _below(self, piece: Piece) -> list[Piece]:
        """The pieces that one is computed from, or the whole that it is sliced from."""
        (node, axes), chain = piece, self._chain
        if axes is None:
            return []
        uncut = (None,) * len(axes)
        is_helper = node in chain.helpers and (axes != uncut or not node.terms)
        if (node in chain.members or is_helper) and (given := inputs_axes(node, axes)):
            return [*zip(node.inputs, given, strict=True)]
        if not is_helper or node.terms or not chain.is_fused(node):
            return [(node, None)]
        return [(source, uncut) for source in node.inputs] if axes == uncut else [(node, uncut)]

    def _twin(self, node: Op, axes: Axes | None, below: list[Piece], inputs: list[Op]) -> Op:
        if axes is None:
            leaf = Parameter(node.shape, node.dtype, is_scalar(node))
            leaf.frozen = getattr(node, "frozen", None)
            return self._leaves.setdefault(node, leaf)
        moves = _moves(axes, self._spans)
        if below and below[0][0] is node:
            return _sliced(inputs[0], moves) if moves else inputs[0]
        space = _shortened((*node.shape, *node.terms), moves)
        shape, terms = space[: node.ndim], space[node.ndim :]
        if isinstance(node, Mapped):
            return node.rebuild((*inputs,), shape=shape, axes=node.axes._replace(shape=shape))
        return node.rebuild((*inputs,), shape=shape, terms=terms)


def _moves(axes: Axes, spans: Sequence[Span]) -> dict[int, Span]:
    return {axis: span for axis, span in zip(axes, spans, strict=True) if axis is not None}


def _shortened(shape: Shape, moves: dict[int, Span]) -> Shape:
    return tuple(moves[axis][0] if axis in moves else n for axis, n in enumerate(shape))


def _moved(node: Mapped | Update, moves: dict[int, Span]) -> Op:
    shape = node.inputs[0].shape
    bounds = {axis: (scalar, shape[axis] - n + 1) for axis, (n, scalar) in moves.items()}
    return moving(node, node.inputs, [0] * len(shape), bounds)


def _sliced(node: Op, moves: dict[int, Span]) -> Op:
    return _moved(RangeSlice(node, AxisMap.slicing(whole(_shortened(node.shape, moves)))), moves)

"""Rewrites the graph for one example into the graph for a batch, which lies along axis 0."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from weakref import WeakSet

from ..engine.evaluation import vetted
from ..functions.algebra.contraction import Term, contract
from ..ops import table
from ..ops.coordinates import Coordinates, whole
from ..ops.correlation import Correlation
from ..ops.graph import reachable, rewritten
from ..ops.indexed import Gather, Scatter, Search
from ..ops.leaves import Linear
from ..ops.library import MatMul, Routine
from ..ops.movement import AxisMap, Mapped, RangeSlice, Reshape, Roll, Windows, broadcast_to
from ..ops.node import MAX_SIZE, Op, past_limits
from ..ops.origin import attributed
from ..ops.patchwork import Concat, Overlay, Update
from ..ops.pointwise import Check, Pointwise, broadcast_shapes
from ..ops.reduction import Reduce, Scan
from ..runtime.errors import TraceError
from ..runtime.types import Array
from ..tensor.positions import ramp
from ..tensor.promotion import binary
from .building import labelled, moved, with_axes, zeros
from .marks import Custom


class Example(Op):
    """Any one item of a batch. It has no values, so nothing that is built on it is evaluated."""

    fusible = False

    def __init__(self, batch: Op) -> None:
        super().__init__(batch.shape[1:], batch.dtype, (batch,))
        self.state.reach = MAX_SIZE

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        raise TraceError(
            "a value that differs between the examples of a vmap was needed on its own (by if, "
            "bool, int, float, print, a mask or a NumPy call). Use where, or a loop"
        )


def batched(results: Sequence[Op], examples: Sequence[Op], size: int) -> list[Op]:
    """The results for all the examples. One that is the same for all stays as it is."""
    batches = {example: example.inputs[0] for example in examples}
    start, alive = min((each.serial for each in examples), default=MAX_SIZE), WeakSet(examples)

    def below(node: Op) -> tuple[Op, ...]:
        return node.inputs if node.serial > start and node not in batches else ()

    def rule(node: Op, inputs: tuple[Op, ...]) -> Op:
        if inputs == node.inputs:
            return node
        if size * node.size > MAX_SIZE:
            raise past_limits((size, *node.shape))
        with attributed(node.origin):
            if not size * node.size:
                return zeros((size, *node.shape), node.dtype)
            twin = _rule(node, Inputs(node, inputs, size, alive))
            return vetted(twin) if twin.fallible else twin

    twins = rewritten(reachable(results, below), rule, batches)
    return [twins[node] for node in results]


def over(
    function: Callable[[Sequence[Op]], list[Op]], batches: Sequence[Op], beside: Iterable[Op] = ()
) -> list[Op]:
    """A function of nodes, for each item of some batches. It may close over examples `beside`."""
    examples, size = [Example(batch) for batch in batches], batches[0].shape[0]
    results = function(examples)
    pairs = zip(results, batched(results, [*examples, *beside], size), strict=True)
    return [broadcast_to(twin, (size, *node.shape)) for node, twin in pairs]


class Inputs:
    """A node's new inputs. Those that vary with the example have one more axis than they had."""

    def __init__(self, node: Op, nodes: tuple[Op, ...], size: int, examples: WeakSet[Op]) -> None:
        self.nodes, self.size, self.examples = nodes, size, examples
        self.varies = [new is not old for new, old in zip(nodes, node.inputs, strict=True)]
        self._node = node

    def aligned(self, k: int, rank: int) -> Op:
        """An input that broadcasts against an example of this rank."""
        new = self.nodes[k]
        return with_axes(new, 1, rank + 1 - new.ndim) if self.varies[k] else new

    def spread(self) -> list[Op]:
        """Every input with the batch's axis."""
        pairs = zip(self.nodes, self._node.inputs, strict=True)
        return [broadcast_to(new, (self.size, *old.shape)) for new, old in pairs]

    def grown(self, inputs: Sequence[Op] | None = None, **changes: object) -> Op:
        """The node with the batch's axis in front."""
        shape = self.size, *self._node.shape
        return self._node.rebuild(tuple(inputs or self.nodes), shape=shape, **changes)


@functools.singledispatch
def _rule(node: Op, inputs: Inputs) -> Op:
    """Any node can be repeated for each example."""

    def item(batch: Op, k: int) -> Op:
        return RangeSlice(batch, AxisMap.slicing([k, *whole(batch.shape[1:])]))

    pairs = list(zip(inputs.nodes, inputs.varies, strict=True))
    each = ([item(x, k) if varies else x for x, varies in pairs] for k in range(inputs.size))
    return Concat([with_axes(node.rebuild((*items,)), 0, 1) for items in each], 0)


@_rule.register
def _(node: Pointwise, inputs: Inputs) -> Op:
    return inputs.grown([inputs.aligned(k, node.ndim) for k in range(len(inputs.nodes))])


@_rule.register
def _(node: Check, inputs: Inputs) -> Op:
    return inputs.grown(inputs.spread())


@_rule.register
def _(node: Mapped, inputs: Inputs) -> Op:
    later = [(start, step, axis + 1 if step else 0) for start, step, axis in node.axes.sources]
    return inputs.grown(axes=AxisMap((inputs.size, *node.shape), ((0, 1, 0), *later)))


@_rule.register
def _(node: Reshape, inputs: Inputs) -> Op:
    return inputs.grown()


@_rule.register
def _(node: Roll | Windows | Concat, inputs: Inputs) -> Op:
    return inputs.grown(inputs.spread(), axis=node.axis + 1)


@_rule.register
def _(node: Overlay, inputs: Inputs) -> Op:
    base = broadcast_to(inputs.aligned(0, node.ndim), (inputs.size, *node.shape))
    return Update(base, (range(inputs.size), *node.window), inputs.aligned(1, node.ndim))


@_rule.register
def _(node: Reduce, inputs: Inputs) -> Op:
    return inputs.grown(axes=tuple(axis + 1 for axis in node.axes))


@_rule.register
def _(node: Scan, inputs: Inputs) -> Op:
    return Scan(node.fold, inputs.nodes[0], node.axis + 1)


@_rule.register
def _(node: MatMul, inputs: Inputs) -> Op:
    """A batch that only one factor has joins its rows or columns, to make one larger product."""
    terms = [
        Term(new, ["example"] * varies + [*labelled(old, last).labels])
        for new, old, varies, last in zip(
            inputs.nodes, node.inputs, inputs.varies, ("ik", "kj"), strict=True
        )
    ]
    ordered = terms if inputs.varies[0] else terms[::-1]
    return contract(ordered, ["example", *labelled(node, "ij").labels])


@_rule.register
def _(node: Correlation, inputs: Inputs) -> Op:
    return inputs.grown([inputs.aligned(k, node.ndim) for k in range(2)])


@_rule.register
def _(node: Routine, inputs: Inputs) -> Op:
    outer = node.ndim - len(node.lanes)
    aligned = [inputs.aligned(k, outer + core) for k, core in enumerate(node.cores)]
    return inputs.grown(aligned, lanes=tuple(lane + 1 for lane in node.lanes))


@_rule.register
def _(node: Search, inputs: Inputs) -> Op:
    return Search(inputs.aligned(0, node.ndim + 1), inputs.aligned(1, node.ndim), node.side)


@_rule.register
def _(node: Gather, inputs: Inputs) -> Op:
    source, *indices = inputs.nodes
    if not any(inputs.varies[1:]):
        return Gather(source, node.axis + 1, indices)
    rank = len(broadcast_shapes("vmap", *(index.shape for index in node.inputs[1:])))
    indices = [inputs.aligned(k, rank) for k in range(1, len(inputs.nodes))]
    if inputs.varies[0]:
        source, indices = moved(source, 0, node.axis), [ramp(inputs.size, rank), *indices]
    return moved(Gather(source, node.axis, indices), node.axis, 0)


@_rule.register
def _(node: Scatter, inputs: Inputs) -> Op:
    base, offsets, values = inputs.spread()
    starts = binary(table.MULTIPLY, with_axes(Linear(inputs.size), 1, 1), node.size)
    places, values = (Reshape(x, (x.size,)) for x in (binary(table.ADD, offsets, starts), values))
    return Scatter(base, places, values, node.ufunc)


@_rule.register
def _(node: Custom, inputs: Inputs) -> Op:
    backward = functools.partial(over, node.backward, beside=inputs.examples)
    return inputs.grown(inputs.spread(), backward=backward)

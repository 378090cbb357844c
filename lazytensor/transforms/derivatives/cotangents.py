"""The transpose of each linear node: what a cotangent of the node adds to those of its inputs."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from ...functions.algebra.contraction import contract
from ...ops import table
from ...ops.coordinates import replaced, shape_of, whole
from ...ops.correlation import Correlation
from ...ops.following import Derived
from ...ops.indexed import Gather, Scatter
from ...ops.leaves import Linear
from ...ops.library import MatMul, Routine
from ...ops.movement import (
    AxisMap,
    AxisView,
    Mapped,
    Movement,
    Reshape,
    Roll,
    Windows,
    broadcast_to,
    crop,
    reshape,
)
from ...ops.node import Op
from ...ops.patchwork import Concat, Overlay, Pad, Patchwork, Update
from ...ops.pointwise import Cast, Check, Cond, Dual, Tabled, cast
from ...ops.reduction import Reduce, Scan
from ...runtime.types import FLOAT32, INT64, Shape
from ...tensor.intake import constant
from ...tensor.operands import node_of
from ...tensor.promotion import binary, truth, unary
from ...tensor.tensor import Tensor
from ..building import labelled, moved, part, summed_to, total, zeros
from . import routines
from .slopes import through
from .sums import BRANCHED, PARTIAL, WHOLE, Flow, Gated, Placed, Scattered, Term
from .tangents import ADDING, no_rule

Inputs = Sequence[Op]
Terms = Iterable[Term | None]


def discarding(node: Op, inputs: Sequence[Op]) -> int:
    """Whether a node discards some values, so that it puts zeros into a derivative."""
    if type(node) is Cond:
        return PARTIAL if type(node.origin) is Derived else BRANCHED
    chooses = getattr(node, "fold", node.row) in table.CHOICES or node.row is table.SCALE
    crops = isinstance(node, Mapped) and _shown(node) < inputs[0].size
    return PARTIAL if chooses or crops or isinstance(node, Patchwork | Gather | Scatter) else WHOLE


def _shown(node: Mapped) -> int:
    """How many of its source's elements a view has, without their repeats."""
    return math.prod(node.shape[k] for k in {axis for _, step, axis in node.axes.sources if step})


@functools.singledispatch
def transposed(node: Op, inputs: Inputs, flow: Flow) -> Terms | None:
    """A term for each input, or `None` if the node is not linear."""
    return None


@transposed.register
def _(node: Tabled, inputs: Inputs, flow: Flow) -> Terms:
    gated, inside = flow.gated, flow.gated or flow
    changes = [inside.node if wanted else None for wanted in flow.wanted]
    terms = through(node, inputs, changes, inside.masking > WHOLE, backward=True)
    for term, x in zip(terms, inputs, strict=True):
        if term and gated:
            masking = max(gated.masking, discarding(node, inputs))
            yield _gated_to(gated._replace(node=term, masking=masking), x.shape)
        else:
            yield term and summed_to(term, x.shape)


def _gated_to(term: Gated, shape: Shape) -> Term:
    return term if term.node.shape == shape else summed_to(term.shut(), shape)


@transposed.register
def _(node: Cast | Check, inputs: Inputs, flow: Flow) -> Terms:
    return [flow.node]


@transposed.register
def _(node: Cond, inputs: Inputs, flow: Flow) -> Terms:
    condition, *arms = inputs
    yield None
    for side, arm, wanted in zip((True, False), arms, flow.wanted[1:], strict=True):
        inside = flow.gated if flow.gated and flow.gated[:2] == (condition, side) else flow
        gated = Gated(condition, side, inside.node, inside.masking)
        yield _gated_to(gated, arm.shape) if wanted else None


@transposed.register
def _(node: Movement, inputs: Inputs, flow: Flow) -> Terms:
    """Any movement, applied to the source's offsets, says where each element came from."""
    source, *others = inputs
    offsets = node.rebuild((reshape(Linear(source.size), source.shape), *others), dtype=INT64)
    return [Scattered(reshape(offsets, (node.size,)), reshape(flow.node, (node.size,)))]


@transposed.register
def _(node: Mapped, inputs: Inputs, flow: Flow) -> Terms:
    window = []
    followers: dict[int, list[tuple[int, int, int]]] = {}
    """For each axis of the node, the ways back from the source's axes that move with it."""
    for k, (start, step, axis) in enumerate(node.axes.sources):
        count = node.shape[axis] if step else 1
        span = range(start, start + count * step, step) if count > 1 else range(start, start + 1)
        window.append(span if step > 0 or count == 1 else span[::-1])
        if count > 1:
            followers.setdefault(axis, []).append((0, 1, k) if step > 0 else (count - 1, -1, k))
    extents = shape_of(window)
    value = total(flow.node, [k for k, n in enumerate(node.shape) if n > 1 and k not in followers])
    back = AxisMap(extents, tuple(followers.get(k, [(0, 0, 0)])[0] for k in range(node.ndim)))
    if extents != value.shape or back != AxisMap.slicing(whole(extents)):
        value = AxisView(value, back)
    for axis, ways in followers.items():
        first, *others = (AxisView(Linear(node.shape[axis]), AxisMap(extents, (w,))) for w in ways)
        for other in others:
            value = Cond(binary(table.EQUAL, first, other), value, constant(0, value.dtype))
    return [value if extents == inputs[0].shape else Placed(tuple(window), value)]


@transposed.register
def _(node: Reshape, inputs: Inputs, flow: Flow) -> Terms:
    return [reshape(flow.node, inputs[0].shape)]


@transposed.register
def _(node: Roll, inputs: Inputs, flow: Flow) -> Terms:
    return [Roll(flow.node, -node.shift, node.axis)]


@transposed.register
def _(node: Windows, inputs: Inputs, flow: Flow) -> Terms:
    """Element `j` is the sum of `cotangent[j - k, k]`, in which the two axes play the same part."""
    axis, last, value = node.axis, node.ndim - 1, flow.node
    if node.shape[axis] < node.shape[last]:
        value = moved(moved(value, last, axis), axis + 1, last)
    width = value.shape[last]
    widths = replaced([(0, 0)] * node.ndim, axis, (width - 1, width - 1))
    runs = Windows(Pad(value, widths, constant(0, node.dtype)), width, axis)
    sources = *((0, 1, k) for k in range(node.ndim)), (width - 1, -1, last)
    skewed = AxisView(runs, AxisMap(runs.shape[:-1], sources))
    return [reshape(total(skewed, [last]), inputs[0].shape)]


@transposed.register
def _(node: Concat, inputs: Inputs, flow: Flow) -> Terms:
    start = 0
    for source, wanted in zip(inputs, flow.wanted, strict=True):
        span = range(start, start := start + source.shape[node.axis])
        yield part(flow.node, node.axis, span) if wanted else None


@transposed.register
def _(node: Overlay, inputs: Inputs, flow: Flow) -> Terms:
    (base, value), cleared = inputs, constant(0, node.dtype)
    yield summed_to(Update(flow.node, node.window, cleared), base.shape) if flow.wanted[0] else None
    yield summed_to(crop(flow.node, node.window), value.shape) if flow.wanted[1] else None


@transposed.register
def _(node: Scatter, inputs: Inputs, flow: Flow) -> Terms | None:
    if node.ufunc not in ADDING:
        return None
    offsets, zero = inputs[1], constant(0, node.dtype)
    picked: Op = Gather(reshape(flow.node, (node.size,)), 0, [offsets])
    if node.ufunc is not None:
        return flow.node, None, picked if node.ufunc is np.add else unary(table.NEGATIVE, picked)
    turns = Linear(offsets.size)
    last = Gather(Scatter(zeros((node.size,), INT64), offsets, turns), 0, [offsets])
    cleared = Scatter(flow.node, offsets, broadcast_to(zero, offsets.shape))
    return cleared, None, Cond(binary(table.EQUAL, last, turns), picked, zero)


@transposed.register
def _(node: Reduce, inputs: Inputs, flow: Flow) -> Terms | None:
    if node.fold is not table.ADD:
        return None
    kept = [k for k in range(inputs[0].ndim) if node.keepdims or k not in node.axes]
    sources = tuple((0, 0, 0) if k in node.axes else (0, 1, k) for k in kept)
    return [AxisView(flow.node, AxisMap(inputs[0].shape, sources))]


@transposed.register
def _(node: Scan, inputs: Inputs, flow: Flow) -> Terms | None:
    if node.fold is not table.ADD:
        return None
    axis, reverse = node.axis, range(node.shape[node.axis])[::-1]
    return [part(Scan(table.ADD, part(flow.node, axis, reverse), axis), axis, reverse)]


@transposed.register
def _(node: MatMul, inputs: Inputs, flow: Flow) -> Terms:
    (a, b), cotangent = inputs, labelled(flow.node, "ij")

    def product(of: Op, last: str, other: Op, axis: int) -> Op:
        if flow.masking == BRANCHED and node.shape[axis] == 1:
            terms = Dual(table.SCALE, node.dtype, flow.node, other)
            ends = total(terms, [terms.ndim - 3 - axis])
            return summed_to(moved(ends, ends.ndim - 1, ends.ndim - 2), of.shape)
        if flow.masking == BRANCHED:
            # A NaN in a row or a column that `where` has discarded must not spread.
            used = Reduce(table.LOGICAL_OR, truth(flow.node), [node.ndim + axis], keepdims=True)
            other = _finite_unless(used, other)
        pair = [cotangent, labelled(other, "kj" if axis == -2 else "ik")]
        # A library may copy a stack of matrices to transpose it, so the smaller one is transposed.
        if (axis == -1) != (other.ndim > 2 and other.size > node.size):
            pair.reverse()
        labels = zip(labelled(of, last).labels, of.shape, strict=True)
        return contract(pair, [label if n > 1 else (label,) for label, n in labels])

    yield product(a, "ik", b, -2) if flow.wanted[0] else None
    yield product(b, "kj", a, -1) if flow.wanted[1] else None


def _finite_unless(used: Op, factor: Op) -> Op:
    """A factor with zeros for the NaNs and infinities that no cotangent meets."""
    harmless = binary(table.LOGICAL_OR, used, unary(table.ISFINITE, factor))
    return Cond(harmless, factor, constant(0, factor.dtype))


@transposed.register
def _(node: Correlation, inputs: Inputs, flow: Flow) -> Terms:
    (signal, taps), width = inputs, inputs[1].shape[-1]

    def spread(cotangent: Op, weights: Op) -> Op:
        backwards = part(weights, weights.ndim - 1, range(width)[::-1])
        return Correlation(cotangent, backwards, width - 1 - node.before, signal.shape[-1])

    yield summed_to(spread(flow.node, taps), signal.shape) if flow.wanted[0] else None
    if flow.wanted[1]:
        if flow.masking == BRANCHED:
            # A gap in the signal must not spread, if `where` has discarded each window with it.
            ones = broadcast_to(constant(1, FLOAT32), (width,))
            signal = _finite_unless(truth(spread(cast(truth(flow.node), FLOAT32), ones)), signal)
        yield summed_to(Correlation(signal, flow.node, node.before, width), taps.shape)


@transposed.register
def _(node: Routine, inputs: Inputs, flow: Flow) -> Terms | None:
    if node.name not in routines.TRANSPOSES or any(flow.wanted[:-1]):
        return None
    try:
        found = routines.TRANSPOSES[node.name](node, Tensor._of(flow.node), Tensor._of(inputs[0]))
    except routines.UndefinedError as error:
        raise no_rule(node, str(error)) from None
    return *[None] * (len(inputs) - 1), summed_to(node_of(found), inputs[-1].shape)

"""For each kind of node, the smaller node that is one box of it."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..ops.coordinates import Line, broadcast, ravel
from ..ops.indexed import Gather, Scatter
from ..ops.leaves import Constant
from ..ops.library import MatMul, Routine
from ..ops.movement import (
    AxisMap,
    AxisView,
    Mapped,
    Reshape,
    Roll,
    Windows,
    broadcast_to,
    covering_run,
    crop,
    matching_axes,
    reshape,
)
from ..ops.node import Op
from ..ops.patchwork import Concat, Overlay, box_overlap
from ..ops.pointwise import Pointwise
from ..ops.reduction import Reduce, Scan
from ..regions.sets import Box
from .storage import Spans, shape_of, size_of, whole

Need: TypeAlias = tuple[Op, Spans]

# A box of a reshape is asked for a run at a time if it has no more runs than this.
_MOST_RUNS = 64


class Cut(NamedTuple):
    """One box of a node: `build` takes a node for each need, of that box's shape."""

    needs: Sequence[Need]
    build: Callable[..., Op]


def need(node: Op, at: Sequence[Any]) -> Need:
    """The box of a node that holds some coordinates, each a position, a `Line` or a range."""
    spans = [c.span if type(c) is Line else range(c, c + 1) if type(c) is int else c for c in at]
    return node, tuple([span if span.step > 0 else span[::-1] for span in spans])


def within(outer: Spans, inner: Spans) -> Spans:
    """Where one box sits in the block of another that holds it."""
    found = []
    for around, span in zip(outer, inner, strict=True):
        first, step = around.index(span[0]), span.step // around.step if len(span) > 1 else 1
        found.append(range(first, first + step * len(span), step))
    return tuple(found)


def widened(node: Op, spans: Spans, tiling: bool) -> Spans:
    """The box that computing these elements yields anyway."""
    if isinstance(node, Routine):
        return (*spans[: node.ndim - len(node.core_shape)], *whole(node.core_shape))
    if isinstance(node, Scan):
        # Whole lanes make every tile cost the same, so that a few samples speak for all.
        stop = node.shape[node.axis] if tiling else spans[node.axis][-1] + 1
        return _with(spans, node.axis, range(stop))
    if isinstance(node, Windows):
        return tuple(
            range(span[0], span[-1] + 1) if axis in (node.parameters, node.ndim - 1) else span
            for axis, span in enumerate(spans)
        )
    return spans


def _with(spans: Spans, axis: int, span: range) -> Spans:
    return (*spans[:axis], span, *spans[axis + 1 :])


def _twin(node: Op, spans: Spans, *inputs: Op, **changes: Any) -> Op:
    """A new node that does what this one does, at a box's shape."""
    twin = object.__new__(type(node))
    twin.__dict__.update(vars(node), pin=None, **changes)
    Op.__init__(twin, shape_of(spans), node.dtype, inputs)
    twin.origin = node.origin
    return twin


def _joined(parts: Sequence[Cut], axis: int) -> Cut:
    """Boxes that lie end to end along an axis."""

    def build(*inputs: Op) -> Op:
        given = iter(inputs)
        return Concat([part.build(*[next(given) for _ in part.needs]) for part in parts], axis)

    return Cut([each for part in parts for each in part.needs], build) if parts[1:] else parts[0]


def _taken(wanted: Need) -> Cut:
    return Cut([wanted], lambda source: source)


@functools.singledispatch
def cut(node: Op, spans: Spans) -> Cut:
    """How to make a box, which is `widened` and not empty.

    By default it is a slice of the whole node. That costs nothing extra for ramps and random
    numbers, of which kernels compute only the slice.
    """
    return Cut(
        [(source, whole(source.shape)) for source in node.inputs],
        lambda *inputs: crop(_twin(node, whole(node.shape), *inputs), spans),
    )


@cut.register
def _constant(node: Constant, spans: Spans) -> Cut:
    return Cut((), lambda: Constant(node.value, node.origin))


@cut.register
def _pointwise(node: Pointwise, spans: Spans) -> Cut:
    needs = [need(source, broadcast(spans, source.shape)) for source in node.inputs]
    return Cut(needs, functools.partial(_twin, node, spans))


@cut.register
def _mapped(node: Mapped, spans: Spans) -> Cut:
    at = node.source_coordinates(Box(spans).at)

    def build(source: Op) -> Op:
        sources = tuple(
            (0, 0, 0)
            if type(c) is int
            else (0, 1, node.ndim - c.dimension)
            if c.span.step > 0
            else (len(c.span) - 1, -1, node.ndim - c.dimension)
            for c in at
        )
        axes = AxisMap(shape_of(spans), sources)
        unmoved = axes == AxisMap.slicing(whole(source.shape))
        return source if unmoved else _twin(node, spans, source, parameters=axes)

    return Cut([need(node.inputs[0], at)], build)


@cut.register
def _roll(node: Roll, spans: Spans) -> Cut:
    (shift, axis), (source,) = node.parameters, node.inputs
    span = spans[axis]
    if len(span) == node.shape[axis]:
        return Cut([(source, spans)], functools.partial(_twin, node, spans))
    seam = bisect.bisect_left(span, shift)
    sides = [Box(_with(spans, axis, side)) for side in (span[:seam], span[seam:]) if side]
    return _joined([_taken(need(source, node.source_coordinates(box.at))) for box in sides], axis)


@cut.register
def _windows(node: Windows, spans: Spans) -> Cut:
    first, last = (node.source_coordinates(tuple(span[k] for span in spans)) for k in (0, -1))
    axis = node.parameters
    wanted = _with(spans[:-1], axis, range(first[axis], last[axis] + 1))
    return Cut([(node.inputs[0], wanted)], functools.partial(_twin, node, spans))


@cut.register
def _reshape(node: Reshape, spans: Spans) -> Cut:
    """In each group of axes that the reshape mixes, a box of the source that holds one run."""
    (source,) = node.inputs
    wanted: list[range] = []
    made: list[range] = []
    lengths, runs = [], []
    for old, new in matching_axes(source.shape, node.shape):
        before, after, asked = source.shape[old], node.shape[new], spans[new]
        if before == after:
            outer = inner = list(asked)
            skipped = 0
        else:
            inner = covering_run(*_ends(asked, after), after)
            outer = covering_run(*_ends(inner, after), before)
            skipped = _ends(inner, after)[0] - _ends(outer, before)[0]
            rows = size_of(asked[:-1])
            dense = rows * (asked[-1][-1] - asked[-1][0] + 1) if asked else 1
            if size_of(outer) > 3 * (dense if rows <= _MOST_RUNS else size_of(inner)):
                axis = next(k for k in range(new.start, new.stop) if len(spans[k]) > 1)
                middle = len(spans[axis]) // 2
                halves = spans[axis][:middle], spans[axis][middle:]
                return _joined([_reshape(node, _with(spans, axis, half)) for half in halves], axis)
        wanted += outer
        made += inner
        lengths.append(size_of(outer))
        runs.append(range(skipped, skipped + size_of(inner)))

    def build(block: Op) -> Op:
        if size_of(made) < block.size:
            block = crop(reshape(block, tuple(lengths)), runs)
        return crop(reshape(block, shape_of(made)), within(tuple(made), spans))

    return Cut([(source, tuple(wanted))], build)


def _ends(spans: Sequence[range], shape: tuple[int, ...]) -> tuple[int, int]:
    """The offsets of a box's first and last elements."""
    return ravel([span[0] for span in spans], shape), ravel([span[-1] for span in spans], shape)


@cut.register
def _concat(node: Concat, spans: Spans) -> Cut:
    box = Box(spans)
    overlaps = {k: box_overlap(box, node.window(k)) for k in node.candidates(box)}
    needs = [
        need(node.inputs[k], node.source_coordinates(k, at))
        for k, (at, _, count) in overlaps.items()
        if count
    ]
    return _joined(list(map(_taken, needs)), node.parameters)


@cut.register
def _overlay(node: Overlay, spans: Spans) -> Cut:
    box, (background, patch) = Box(spans), node.inputs
    at, key, count = box_overlap(box, node.parameters)
    needs = [need(background, broadcast(spans, background.shape))] if count < box.size else []
    needs += [need(patch, node.source_coordinates(1, at))] if count else []
    if len(needs) == 1:
        return Cut(needs, lambda source: broadcast_to(source, box.shape))
    window = tuple(range(extent)[part] for extent, part in zip(box.shape, key, strict=True))
    return Cut(needs, functools.partial(_twin, node, spans, parameters=window))


def terms_of(node: Op) -> tuple[int, ...]:
    """The extents of the terms that each element combines, if they can be taken in parts."""
    if isinstance(node, Reduce | MatMul):
        return node.extents if isinstance(node, Reduce) else (node.inner,)
    return ()


def term_needs(node: Reduce | MatMul, spans: Spans, terms: Spans) -> list[Need]:
    """The boxes that hold some of the terms of a box's elements."""
    if isinstance(node, Reduce):
        return [need(node.inputs[0], node.source_coordinates(spans, terms))]
    return [need(*factor) for factor in node.factors(spans, *terms)]


@cut.register
def _reduce(node: Reduce, spans: Spans) -> Cut:
    """Kept axes become a view, so that reductions share a sweep whether they keep them or not."""

    def build(source: Op) -> Op:
        total = type(node)(node.row, source, node.axes)
        total.origin = node.origin
        if not node.keepdims:
            return total
        key = [None if axis in node.axes else range(len(span)) for axis, span in enumerate(spans)]
        return AxisView(total, AxisMap.slicing(key))

    return Cut(term_needs(node, spans, whole(node.extents)), build)


@cut.register
def _matmul(node: MatMul, spans: Spans) -> Cut:
    return Cut(term_needs(node, spans, whole((node.inner,))), MatMul)


@cut.register
def _scan(node: Scan, spans: Spans) -> Cut:
    return Cut([(node.inputs[0], spans)], functools.partial(_twin, node, spans))


@cut.register
def _routine(node: Routine, spans: Spans) -> Cut:
    return Cut(
        [need(*request) for request in node.lane_requests(spans, 0)],
        lambda *inputs: Routine(
            node.function, inputs, node.cores, node.core_shape, node.dtype, node.options
        ),
    )


@cut.register
def _gather(node: Gather, spans: Spans) -> Cut:
    source, axis = node.inputs[0], node.parameters
    indexed = whole(source.shape[axis : axis + len(node.inputs) - 1])
    needs = [need(source, node.indexed_coordinates(spans, indexed))]
    needs += [need(*request) for request in node.index_requests(spans)]
    return Cut(needs, functools.partial(_twin, node, spans))


def likely_needs(node: Op, spans: Spans, room: float) -> list[Need] | None:
    """Boxes as large as those that a node reads, if only its indices' values can say which.

    A gather from a box of no more than `room` bytes takes all of that box instead.
    """
    if isinstance(node, Scatter) and size_of(spans) < node.size:
        base, *others = node.inputs
        return [(base, spans), *((other, whole(other.shape)) for other in others)]
    if not isinstance(node, Gather):
        return None
    (source, every), *indices = cut(node, spans).needs
    if size_of(every) * source.dtype.itemsize <= room:
        return None
    extents = source.shape[node.parameters :][: len(indices)]
    picks = size_of(spans) * math.prod(extents) // size_of(every)
    last = min(picks, math.prod(extents)) - 1
    first = tuple(covering_run(0, last, extents))
    return [need(source, node.indexed_coordinates(spans, first)), *indices]

"""The smaller graph that is one window of a node, from what the node says that it reads."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..ops.coordinates import (
    Coordinate,
    Coordinates,
    Window,
    replaced,
    shape_of,
    size_of,
    whole,
    within,
)
from ..ops.correlation import Correlation
from ..ops.indexed import Scatter
from ..ops.leaves import Constant
from ..ops.movement import AxisMap, AxisView, Mapped, Movement, Reshape, broadcast_to, crop, reshape
from ..ops.node import Lookup, Op, Read, lookups
from ..ops.patchwork import Concat, Overlay, Patchwork
from ..ops.pointwise import Tabled
from ..ops.reduction import Fold, Reduce, Scan
from ..ops.table import Elementwise
from ..runtime.types import Shape
from .index import Index, Var
from .sets import MOST_WASTE, inside

Need: TypeAlias = tuple[Op, Window]

# A window of a reshape is asked for a run at a time if it has no more runs than this.
_MOST_RUNS = 64


class Cut(NamedTuple):
    """One window of a node: `build` takes a node for each need, of that window's shape."""

    needs: Sequence[Need]
    build: Callable[..., Op]


class Reindexed(Movement):
    """The source at symbolic coordinates, whose variables are named after this node's axes."""

    name = "view"
    sources: tuple[Index, ...]

    def __init__(self, source: Op, shape: Shape, sources: tuple[Index, ...]) -> None:
        super().__init__(shape, source.dtype, (source,))
        self.sources = sources

    def source_coordinates(self, at: Coordinates) -> Coordinates:
        return tuple(each.evaluated(lambda axis: at[int(axis.level)]) for each in self.sources)


class Tally(Fold):
    """A scatter into neutral elements, as a fold of its writes. Only its cuts are ever computed."""

    def __init__(
        self, fold: Elementwise, shape: Shape, neutral: Op, offsets: Op, values: Op
    ) -> None:
        super().__init__(shape, values.dtype, (neutral, offsets, values))
        self.fold, self.terms = fold, offsets.shape

    @property
    def work(self) -> int:
        return 4 * self.terms[0]

    def reads(self, at: Coordinates) -> Sequence[Read]:
        return [Read(source, at[-1:] if source.shape else ()) for source in self.inputs]

    def part(self, window: Window, neutral: Op, offsets: Op, values: Op) -> Op:
        ufunc: Any = self.fold.function
        return crop(Scatter(broadcast_to(neutral, self.shape), offsets, values, ufunc), window)


def cropped(node: Op, window: Window) -> Op:
    """One window of a node, computed from windows of its inputs."""
    wide = widened(node, window)
    needs, build = cut(node, wide)
    return crop(build(*[crop(*need) for need in needs]), within(wide, window))


def widened(node: Op, window: Window, evenly: bool = False) -> Window:
    """What computing a window yields anyway. `evenly`, it costs the same wherever it is."""
    partly = isinstance(node, Scan) and not evenly
    return tuple(
        range(span[-1] + 1 if partly else node.shape[axis]) if axis in node.lanes else span
        for axis, span in enumerate(window)
    )


def needs(node: Op, window: Window) -> list[Need]:
    """The window of an input behind each of a node's reads, then each of its lookups."""
    return _needs(node.reads(_symbols((*window, *whole(node.terms)))))


def cut(node: Op, window: Window, terms: Window | None = None) -> Cut:
    """How to make a window, which is `widened` and not empty, from some or all of its terms."""
    if type(node) is Constant:
        return Cut((), lambda: Constant(node.value, node.origin))
    if type(node) is Reshape:
        return _reshaped(node, window)
    if isinstance(node, Correlation):
        return Cut(needs(node, window), functools.partial(node.part, window))
    if isinstance(node, Concat | Overlay):
        return _patched(node, window)
    space = (*window, *(whole(node.terms) if terms is None else terms))
    at = _symbols(space)
    reads = () if isinstance(node, Patchwork) else node.reads(at)
    if isinstance(node, Tally):
        return Cut(_needs(reads), functools.partial(node.part, window))
    plain = reads and not any(type(c) in (Lookup, range) for read in reads for c in read.at)
    if plain and isinstance(node, Movement):
        return _moved(node, space, 0)
    if _is_aligned(node, space, at, reads):
        return Cut(_needs(reads), functools.partial(_twin, node, space))
    if plain and (node.row or node.terms) and shape_of(space) != (*node.shape, *node.terms):
        parts = [_moved(node, space, position) for position in range(len(reads))]
        return _composed(parts, functools.partial(_combined, node))
    # Of ramps and random numbers, kernels still compute only the slice.
    return Cut(
        [(source, whole(source.shape)) for source in node.inputs],
        lambda *inputs: crop(node.rebuild(inputs, pin=None), window),
    )


@functools.lru_cache(1024)
def _symbol(axis: int, span: range) -> Index:
    return Index({Var(str(axis), len(span)): span.step} if len(span) != 1 else {}, span.start)


def _symbols(window: Window) -> tuple[Index, ...]:
    return tuple([_symbol(axis, span) for axis, span in enumerate(window)])


def _span(coordinate: Coordinate, extent: int) -> range:
    """The positions that a coordinate may take."""
    if type(coordinate) is range:
        return coordinate
    if type(coordinate) is Lookup or not extent:
        return range(extent)
    index = Index.of(coordinate)
    span = range(index.low, index.high + 1, math.gcd(*index.terms.values()) or 1)
    return span if index.low >= 0 and index.high < extent else inside(span, range(extent))[0]


def _needs(reads: Sequence[Read]) -> list[Need]:
    every = (*reads, *(each.read for each in lookups(reads)))
    return [(node, tuple(map(_span, at, node.shape))) for node, at in every]


def _is_aligned(node: Op, space: Window, at: Coordinates, reads: Sequence[Read]) -> bool:
    """Whether it reads each input once and unmoved, so that it does the same in every window."""
    found = lookups(reads)
    every = (*reads, *(each.read for each in found))
    if tuple(read.node for read in every) != node.inputs or any(each.derived for each in found):
        return False
    # Windows of one position have equal symbols, which are still distinct objects.
    used = {
        id(c) for s, where in every for c, n in zip(where, s.shape, strict=True)
        if type(c) not in (Lookup, range) and not (type(c) is int and n == 1)
    }  # fmt: skip
    extents = enumerate((*node.shape, *node.terms))
    partial = {id(at[k]) for k, n in extents if len(space[k]) < n and k not in node.lanes}
    return partial <= used <= set(map(id, at))


def _twin(node: Op, space: Window, *inputs: Op) -> Op:
    shape, terms = shape_of(space[: node.ndim]), shape_of(space[node.ndim :])
    if not (isinstance(node, Reduce) and node.keepdims):
        return node.rebuild(inputs, shape=shape, terms=terms, pin=None)
    # Kept axes become a view, so that reductions share a sweep whether they keep them or not.
    total = type(node)(node.fold, inputs[0], node.axes)
    total.origin = node.origin
    key = [None if axis in node.axes else range(n) for axis, n in enumerate(shape)]
    return AxisView(total, AxisMap.slicing(key))


def _combined(node: Op, *parts: Op) -> Op:
    """A node, from an array of the elements behind each of its reads."""
    value = Tabled(node.row, node.dtype, *parts) if node.row else parts[0]
    value.origin = node.origin
    terms = range(node.ndim, value.ndim)
    return Reduce(node.fold, value, terms) if isinstance(node, Fold) else value


def _composed(parts: Sequence[Cut], combine: Callable[..., Op]) -> Cut:
    def build(*inputs: Op) -> Op:
        given = iter(inputs)
        return combine(*[part.build(*[next(given) for _ in part.needs]) for part in parts])

    return Cut([need for part in parts for need in part.needs], build)


def _halves(make: Callable[[Window], Cut], window: Window, axis: int, edge: int) -> Cut:
    sides = window[axis][:edge], window[axis][edge:]
    parts = [make(replaced(window, axis, side)) for side in sides]
    return _composed(parts, lambda *built: Concat(built, axis))


def _moved(node: Op, space: Window, position: int) -> Cut:
    """The elements behind one of a node's reads. Each side of a seam, as in a roll, is apart."""

    def seams(window: Window) -> list[Var]:
        at = map(Index.of, node.reads(_symbols(window))[position].at)
        return [variable for c in at for atom in c.atoms() for variable in atom.inner.free]

    read, shape = node.reads(_symbols(space))[position], shape_of(space)
    (need,) = _needs([read])
    if size_of(need[1]) > size_of(space) and len(set(found := seams(space))) == 1:
        axis = int(found[0].level)
        span = space[axis]
        edge = bisect.bisect(
            range(len(span)), False, key=lambda k: bool(seams(replaced(space, axis, span[: k + 1])))
        )
        if not seams(replaced(space, axis, span[edge:])):
            return _halves(lambda side: _moved(node, side, position), space, axis, edge)
    local = tuple((Index.of(c) - s.start) // s.step for c, s in zip(read.at, need[1], strict=True))
    sources = []
    for index in local:
        (term, step), *others = index.terms.items() or [(Var("0", 1), 0)]
        if others or not isinstance(term, Var):
            return Cut([need], lambda source: Reindexed(source, shape, local))
        sources.append((index.constant, step, int(term.level)))
    axes = AxisMap(shape, tuple(sources))
    kind = type(node) if isinstance(node, Mapped) else AxisView
    unmoved = axes == AxisMap.slicing(whole(shape_of(need[1])))
    return Cut([need], lambda source: source if unmoved else kind(source, axes))


def _reshaped(node: Reshape, window: Window) -> Cut:
    """A window of the source that holds one run, unless most of that would be wasted."""
    runs = node.runs(window)
    for run in runs:
        asked = window[run.axes]
        rows = size_of(asked[:-1])
        # A few elements that are far apart are each a run.
        apart = not asked or size_of(asked) <= _MOST_RUNS < asked[-1].step
        dense = size_of(asked) if apart else rows * (asked[-1][-1] - asked[-1][0] + 1)
        if size_of(run.source) > MOST_WASTE * (dense if rows <= _MOST_RUNS else len(run.part)):
            axis = next(k for k in range(node.ndim)[run.axes] if len(window[k]) > 1)
            return _halves(functools.partial(_reshaped, node), window, axis, len(window[axis]) // 2)
    made = sum((run.made for run in runs), ())

    def build(block: Op) -> Op:
        if size_of(made) < block.size:
            flat = reshape(block, tuple(size_of(run.source) for run in runs))
            block = crop(flat, [run.part for run in runs])
        return crop(reshape(block, shape_of(made)), within(made, window))

    return Cut([(node.inputs[0], sum((run.source for run in runs), ()))], build)


def _patched(node: Concat | Overlay, window: Window) -> Cut:
    shape = shape_of(window)
    reads: list[Read] = []
    places = []
    for patch in node.patches(_symbols(window)):
        parts = list(map(inside, window, patch.window))
        if all(spans := tuple(positions for positions, _ in parts)):
            reads.insert(0, patch.read(_symbols(spans)))
            places.append(tuple(range(n)[key] for n, (_, key) in zip(shape, parts, strict=True)))
        if spans == window:
            break

    def build(*inputs: Op) -> Op:
        if len(inputs) == 1:
            return broadcast_to(inputs[0], shape)
        if isinstance(node, Concat):
            return Concat(inputs, node.axis)
        return node.rebuild(inputs, shape=shape, window=places[0], pin=None)

    return Cut(_needs(reads), build)

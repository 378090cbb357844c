"""The element of each kind of node, at symbolic coordinates, in terms of its inputs' elements."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ...ops import table
from ...ops.coordinates import Coordinates, broadcast, ravel
from ...ops.indexed import Gather
from ...ops.leaves import Linear
from ...ops.movement import Movement
from ...ops.node import Op, Request
from ...ops.patchwork import Patchwork
from ...ops.pointwise import Bitcast, Cast, Check, Cond, Pointwise, Tabled
from ...ops.random import Random
from ...ops.reduction import Reduce
from ...runtime.types import DType, Shape, kind
from ..plan.index import LOADED, Atom, Index, Var
from ..plan.rewrites import Blank, Inside
from . import arithmetic, values
from .draws import drawn
from .values import FALSE, TRUE, Value, formula, select

At: TypeAlias = tuple[Index, ...]


class Expansion(NamedTuple):
    """`combine` takes a value for each read. The reads are made inside `loops`."""

    reads: Sequence[Request]
    combine: Callable[..., Value]
    loops: tuple[Var, ...] = ()


def symbolic(at: Coordinates) -> At:
    return tuple(map(Index.of, at))


def loops_over(shape: Shape, depth: int = 0) -> tuple[At, tuple[Var, ...]]:
    """The coordinates of every element of a shape, with the loops that run through them."""
    at: list[Var | int] = []
    loops: list[Var] = []
    for extent in shape:
        if extent != 1:
            loops.append(Var(str(depth + len(loops)), extent))
        at.append(0 if extent == 1 else loops[-1])
    return symbolic(tuple(at)), tuple(loops)


def element_of(indices: Op, at: Coordinates, extent: int) -> Index:
    """An element of a stored index array, which is known to lie in `range(extent)`."""
    return Index.of(Atom(LOADED, Index.of(ravel(at, indices.shape)), 0, extent - 1, indices))


def _same(value: Value) -> Value:
    return value


@functools.singledispatch
def expand(node: Op, at: At, depth: int) -> Expansion:
    """How to compute one element of a node, inside `depth` loops."""
    raise NotImplementedError(f"kernels can't compute {node}")


@expand.register
def _blank(node: Blank, at: At, depth: int) -> Expansion:
    return Expansion((), lambda: arithmetic.zero(node.dtype))


@expand.register
def _linear(node: Linear, at: At, depth: int) -> Expansion:
    return Expansion((), lambda: values.position(at[0]))


@expand.register
def _movement(node: Movement, at: At, depth: int) -> Expansion:
    return Expansion([Request(node.inputs[0], node.source_coordinates(at))], _same)


@expand.register
def _gather(node: Gather, at: At, depth: int) -> Expansion:
    source = node.inputs[0]
    if not source.size:
        return Expansion((), lambda: arithmetic.zero(node.dtype))
    pairs = zip(node.index_requests(at), source.shape[node.parameters :], strict=False)
    indices = tuple(element_of(*request, extent) for request, extent in pairs)
    return Expansion([Request(source, node.indexed_coordinates(at, indices))], _same)


@expand.register
def _pointwise(node: Pointwise, at: At, depth: int) -> Expansion:
    inner = node.inputs[0].dtype

    def combine(*operands: Value) -> Value:
        if isinstance(node, Tabled):
            return arithmetic.applied(node.row, inner, node.dtype, *operands)
        if isinstance(node, Cast):
            return arithmetic.converted(operands[0], inner, node.dtype)
        if isinstance(node, Bitcast):
            return arithmetic.reinterpreted(operands[0], inner, node.dtype)
        if isinstance(node, Check):
            return select(operands[1], operands[0], arithmetic.zero(node.dtype))
        assert isinstance(node, Cond)
        return select(*operands)

    reads = [
        Request(s, at if s.shape == node.shape else broadcast(at, s.shape)) for s in node.inputs
    ]
    return Expansion(reads, combine)


@expand.register
def _patchwork(node: Patchwork, at: At, depth: int) -> Expansion:
    """A select for each window. Every piece is read at the nearest point of its window."""
    reads, tests = [], []
    for position in reversed(range(len(node.inputs))):
        window = node.window(position)
        inside = _window_tests(at, window) if all(window) else [FALSE]
        if FALSE not in inside:
            nearest = tuple(c.clamped(s[0], s[-1]) for c, s in zip(at, window, strict=True))
            reads.append(Request(node.inputs[position], node.source_coordinates(position, nearest)))
            tests.append(inside)
            if not inside:
                break

    def combine(*pieces: Value) -> Value:
        result = pieces[-1]
        for piece, inside in reversed(list(zip(pieces[:-1], tests, strict=False))):
            result = select(_all(inside), piece, result)
        return result

    return Expansion(reads, combine)


@expand.register
def _inside(node: Inside, at: At, depth: int) -> Expansion:
    return Expansion((), lambda: _all(_window_tests(at, node.parameters)))


def _all(tests: list[Value]) -> Value:
    return functools.reduce(lambda a, b: select(a, b, FALSE), tests, TRUE)


def _window_tests(at: At, window: Sequence[range]) -> list[Value]:
    tests = []
    for coordinate, span in zip(at, window, strict=True):
        tests.append(values.inside(coordinate, span[0], span[-1]))
        if len(span) > 1:
            tests.append(values.inside((coordinate - span.start) % span.step, 0, 0))
    return [test for test in tests if test is not TRUE]


@expand.register
def _reduce(node: Reduce, at: At, depth: int) -> Expansion:
    def folded(body: Value, dtype: DType) -> Value:
        return values.fold(arithmetic.Operation(node.row, dtype), arithmetic.truth(body), loops)

    def combine(body: Value) -> Value:
        if kind(node.dtype) != "c" or node.row is not table.ADD:
            return folded(body, node.dtype)
        # As two real sums, which are kept accurate.
        real = np.finfo(node.dtype).dtype
        parts = (formula(arithmetic.part_type(body.type), "{0}." + p, body) for p in ("re", "im"))
        return formula(
            body.type, f"make_{body.type}({{0}}, {{1}})", *(folded(p, real) for p in parts)
        )

    if not node.cost:
        type = arithmetic.computed_type(node.dtype)
        return Expansion(
            (), lambda: formula(type, arithmetic.Operation(node.row, node.dtype).identity)
        )
    term, loops = loops_over(node.extents, depth)
    return Expansion([Request(node.inputs[0], node.source_coordinates(at, term))], combine, loops)


@expand.register
def _random(node: Random, at: At, depth: int) -> Expansion:
    offset = Index.of(ravel(at, node.shape))
    reads = [*(Request(part, ()) for part in node.seed), *node.lookups(offset)]
    return Expansion(reads, functools.partial(drawn, node, offset))

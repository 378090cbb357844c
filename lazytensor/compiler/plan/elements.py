"""What one element of a node reads, at symbolic coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ...ops.coordinates import Coordinates, ravel
from ...ops.node import Lookup, Op, Read, lookups
from ...ops.random import Random
from ...regions.index import LOADED, Atom, Index, Var
from ...runtime.types import Shape

At: TypeAlias = tuple[Index, ...]


class Expansion(NamedTuple):
    """The reads are made inside `loops`. The last few are `lookups`, which give coordinates."""

    reads: Sequence[tuple[Op, At]]
    loops: tuple[Var, ...] = ()
    lookups: int = 0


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


def loaded(lookup: Lookup) -> Index:
    return Index.of(lookup.then(element_as_index(*lookup.read, lookup.bound)))


def element_as_index(node: Op, at: Coordinates, bound: int) -> Index:
    """An element of a node, which lies in `range(bound)`."""
    return Index.of(Atom(LOADED, Index.of(ravel(at, node.shape)), 0, bound - 1, node))


def expand(node: Op, at: At, depth: int) -> Expansion:
    """The reads of one element, inside `depth` loops. None is made of an empty array."""
    term, loops = loops_over(node.terms, depth) if node.terms else ((), ())
    reads: Sequence[Read] = node.reads(at + term if term else at)
    if isinstance(node, Random):
        reads = [*reads, *node.lookups(Index.of(ravel(at, node.shape)))]
    if 0 in node.terms or not all(source.size for source, _ in reads):
        return Expansion(())
    if found := {each: loaded(each) for each in lookups(reads)}:
        reads = [*(read.given(found) for read in reads), *(each.read for each in found)]
    resolved = [(source, at if where is at else symbolic(where)) for source, where in reads]
    return Expansion(resolved, loops, len(found))

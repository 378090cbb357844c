"""Reshapes a kernel's loops, so that they are few, long and free of divisions."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator

from ...ops.table import ADD, MULTIPLY, SQUARE
from ...regions.index import CLAMP, QUOTIENT, REMAINDER, Index, Var
from ..plan.fusion import SHORT, TINY
from . import values
from .form import Kernel
from .values import APPLY, FOLD, INSIDE, LOAD, NARROW, SCAN, WIDEN, Value

# Unrolling specialises a kernel to an extent, which small work doesn't repay.
LEAST_UNROLLED_WORK = 4096
# A compiler's time grows much faster than the length of a loop's body.
_MOST_UNROLLED_STEPS = 640
# The statements in a complex op, or in a conversion of a 16-bit float.
_ROUTINE_STEPS = 8
# Each stretch of an axis repeats the body.
_MOST_SEGMENTS = 5
# The most that a GPU's group can tally in its local memory.
_LOCAL_BYTES = 32 << 10


def normalised(kernel: Kernel, fuses: bool = False) -> Kernel:
    """The same stores, from simpler loops. If it `fuses`, short sums of products use FMA."""
    while simpler := _without_division(kernel):
        kernel = simpler
    while simpler := _merged(kernel):
        kernel = simpler
    if kernel.work < LEAST_UNROLLED_WORK:
        return kernel
    kernel = kernel.transformed(functools.partial(_unrolled, fuses))
    for axis in reversed(kernel.axes):
        if _worth_unrolling(kernel, axis):
            parts = [kernel.substituted(axis, Index.of(k)) for k in range(axis.extent)]
            kernel = Kernel(parts[0].axes, tuple(store for part in parts for store in part.stores))
    return kernel


def _divisions(kernel: Kernel) -> list[tuple[Index, int]]:
    return [(a.inner, a.detail) for a in kernel.atoms if a.kind in (QUOTIENT, REMAINDER)]


def _without_division(kernel: Kernel) -> Kernel | None:
    """Split one loop in two, where the inner one's extent is what its variable is divided by."""
    divisions = _divisions(kernel)
    candidates = dict.fromkeys(
        (term, divisor // math.gcd(coefficient, divisor))
        for index, divisor in divisions
        for term, coefficient in index.terms.items()
        if isinstance(term, Var) and not _is_scanned(term, kernel)
    )
    for variable, extent in candidates:
        if 1 < extent < variable.extent and variable.extent % extent == 0:
            outer = Var(variable.level + "a", variable.extent // extent)
            inner = Var(variable.level + "b", extent)
            index = Index({outer: extent, inner: 1})
            split = kernel.renamed({variable: index}, {variable: (outer, inner)})
            if len(_divisions(split)) < len(divisions):
                return split
    return None


def _is_scanned(variable: Var, kernel: Kernel) -> bool:
    return any(variable in scan.offset.free for scan in kernel.of_kind(SCAN))


def _merged(kernel: Kernel) -> Kernel | None:
    """Make one loop of two nested ones that step through every index evenly."""
    folds = kernel.of_kind(FOLD)
    nested = [(f.over, f.operands[0].over) for f in folds if f.operands[0].kind == FOLD]
    indices = kernel.all_indices
    for outer, inner in (*itertools.pairwise(kernel.axes), *nested):
        even = all(i.terms.get(outer, 0) == i.terms.get(inner, 0) * inner.extent for i in indices)
        if even and _always_nested(kernel, outer, inner):
            both = Var(f"{outer.level}_{inner.level}", outer.extent * inner.extent)
            changes = {outer: Index.of(0), inner: Index.of(both)}
            return kernel.renamed(changes, {outer: (), inner: (both,)})
    return None


def _always_nested(kernel: Kernel, outer: Var, inner: Var) -> bool:
    if {outer, inner} & set(kernel.axes) and (outer, inner) not in itertools.pairwise(kernel.axes):
        return False
    uses = Counter([*kernel.roots, *(each for value in kernel.values for each in value.operands)])
    wrapped = set()
    for fold in kernel.of_kind(FOLD):
        if fold.over == outer:
            (body,) = fold.operands
            if body.variable != inner or body.detail != fold.detail or uses[body] > 1:
                return False
            wrapped.add(body)
    return all(fold in wrapped for fold in kernel.of_kind(FOLD) if fold.over == inner)


def _length(body: Iterable[Value]) -> int:
    """About how many statements some values come to, with their functions inlined."""
    return sum(
        value.row.cost * (_ROUTINE_STEPS if value.operands[0].type[0] == "c" else 1)
        if value.row
        else (_ROUTINE_STEPS if value.kind in (WIDEN, NARROW) else 1)
        for value in body
    )


def _unrolled(fuses: bool, value: Value, operands: list[Value]) -> Value:
    """A short fold as a tree of formulas, and any other value as it is."""
    if value.kind == FOLD and value.over.extent <= SHORT:
        varying = [each for each in values.ordered(operands) if value.over in each.free]
        plain = not any(each.kind == FOLD for each in varying)
        if plain and _length(varying) * value.over.extent <= _MOST_UNROLLED_STEPS:
            steps = map(Index.of, range(value.over.extent))
            terms = [values.substituted(operands, value.over, step)[0] for step in steps]
            if fuses and value.row is ADD and all(map(_is_product, terms)):
                return functools.reduce(_plus_product, terms)
            while len(terms) > 1:
                terms = [*terms[2:], Value(APPLY, value.type, tuple(terms[:2]), value.detail)]
            return terms[0]
    return values.rebuilt(value, operands, {})


def _is_product(value: Value) -> bool:
    return value.kind == APPLY and value.type[0] == "f" and value.row in (MULTIPLY, SQUARE)


def _plus_product(total: Value, product: Value) -> Value:
    factors = product.operands[0], product.operands[-1]
    return values.formula(total.type, "fma({0}, {1}, {2})", *factors, total)


def _worth_unrolling(kernel: Kernel, axis: Var) -> bool:
    """Whether the steps of a short axis share work or cache lines, or would leave lanes idle."""
    varying = _length(value for value in kernel.values if axis in value.free)
    if axis.extent > SHORT or varying * axis.extent > _MOST_UNROLLED_STEPS:
        return False
    if _is_scanned(axis, kernel) or axis in kernel.serial[:-1]:
        return False
    if len(kernel.stores) * axis.extent > 2 * SHORT:
        return False
    # Neighbouring threads' atomics on neighbouring elements reach a GPU's cache as one.
    if any(s.combine and not s.ordered and s.array.nbytes > _LOCAL_BYTES for s in kernel.stores):
        return False
    shared = [value for value in kernel.values if value.free and axis not in value.free]
    if axis.extent > TINY:
        return axis == kernel.axes[-1] and len(shared) >= axis.extent
    strides = {load.offset.stride(axis) for load in kernel.of_kind(LOAD)}
    sharing = bool(shared) or not strides.isdisjoint((1, -1))
    return axis == kernel.axes[-1] or (sharing and not kernel.folds)


def _cuts(kernel: Kernel, axis: Var) -> list[int]:
    """The ends of a loop, with the edges of the pads, concats and rolls between them."""
    edges = [(v.offset, v.detail[0], v.detail[1] + 1) for v in kernel.of_kind(INSIDE)]
    for atom in kernel.atoms:
        if atom.kind == CLAMP:
            edges.append((atom.inner, atom.low, atom.high + 1))
        elif atom.kind in (QUOTIENT, REMAINDER) and atom.inner.high < 3 * atom.detail:
            edges.append((atom.inner, atom.detail, 2 * atom.detail))
    cuts = {0, axis.extent}
    for index, *thresholds in edges:
        if index.free == {axis} and (stride := index.stride(axis)):
            gaps = [threshold - index.constant for threshold in thresholds]
            cuts.update(-(-gap // stride) if stride > 0 else gap // stride + 1 for gap in gaps)
    return sorted(cut for cut in cuts if 0 <= cut <= axis.extent)


def trimmed(kernel: Kernel) -> Kernel:
    """The kernel, with the few terms beyond such edges taken out of each innermost fold's loop."""

    def change(value: Value, operands: list[Value]) -> Value:
        if value.kind == FOLD and value.over.extent >= 4 * SHORT and value.over not in kernel.axes:
            over, body = value.over, values.ordered(operands)
            start, stop = max(itertools.pairwise(_cuts(kernel, over)), key=lambda p: p[1] - p[0])
            innermost = not any(each.kind == FOLD and over in each.free for each in body)
            spare = over.extent - (stop - start)
            if innermost and 0 < spare <= TINY and _length(body) * spare <= _MOST_UNROLLED_STEPS:
                part = Var(f"{over.level}s", stop - start)
                (term,) = values.substituted(operands, over, Index.of(part) + start)
                total = values.fold(value.detail, term, [part])
                for step in (*range(start), *range(stop, over.extent)):
                    (term,) = values.substituted(operands, over, Index.of(step))
                    total = Value(APPLY, value.type, (total, term), value.detail)
                return total
        return values.rebuilt(value, operands, {})

    return kernel.transformed(change) if kernel.folds and kernel.atoms else kernel


def segments(kernel: Kernel) -> Iterator[tuple[int, Kernel]]:
    """The kernel on each stretch of its last axis between such edges."""
    axis = kernel.axes[-1]
    starts = _cuts(kernel, axis)
    if len(starts) == 2 or axis.extent < 4 * SHORT:
        yield 0, kernel
        return
    if len(starts) > _MOST_SEGMENTS + 1:
        longest = max(itertools.pairwise(starts), key=lambda pair: pair[1] - pair[0])
        starts = sorted({0, *longest, axis.extent})
    for start, stop in itertools.pairwise(starts):
        part = Var(f"{axis.level}s", stop - start)
        yield start, kernel.substituted(axis, Index.of(part) + start)

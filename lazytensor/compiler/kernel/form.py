"""The loop form: stores of values, inside a nest of loops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...ops import table
from ...ops.coordinates import Window, ravel, shape_of
from ...ops.leaves import Parameter
from ...ops.node import Op
from ...ops.pointwise import Check
from ...regions.index import LOADED, Atom, Index, Term, Var, trips
from ...runtime.types import BOOL, DType
from ..plan.elements import At, element_as_index
from ..plan.fusion import SHORT
from ..plan.graph import is_scalar
from ..plan.primitives import Placement
from ..plan.steps import Group
from . import arithmetic, values
from .arithmetic import Operation
from .lowering import combined
from .values import FOLD, LOAD, SCALAR, SCAN, Value, formula


class Store(NamedTuple):
    array: Op
    offset: Index
    value: Value
    condition: Value | None = None
    given: tuple[Value, ...] = ()
    """The computed terms of the offset."""
    combine: Operation | None = None
    """How the value joins what is there: atomically, unless the steps are `ordered`."""
    ordered: bool = False

    @property
    def roots(self) -> list[Value]:
        return [self.value, *filter(None, [self.condition]), *self.given]


@dataclass(frozen=True)
class Kernel:
    axes: tuple[Var, ...]
    stores: tuple[Store, ...]
    apart: int = 0
    """How many of the first axes keep ordered stores out of one another's way."""

    @property
    def roots(self) -> list[Value]:
        return [each for store in self.stores for each in store.roots]

    @functools.cached_property
    def serial(self) -> tuple[Var, ...]:
        """The axes whose steps have to run in order. Those of the others are independent."""
        if any(store.ordered for store in self.stores):
            return self.axes[self.apart :]
        return tuple({axis for scan in self.of_kind(SCAN) for axis in scan.offset.free})

    @functools.cached_property
    def values(self) -> list[Value]:
        """Everything that is computed, operands first."""
        return values.ordered(self.roots)

    @functools.cached_property
    def indices(self) -> list[Index]:
        used = [value.index for value in self.values if value.index]
        return list(dict.fromkeys([*used, *(store.offset for store in self.stores)]))

    @functools.cached_property
    def atoms(self) -> list[Atom]:
        """The divisions, clamps and loads in its indices."""
        return list(dict.fromkeys(atom for index in self.indices for atom in index.atoms()))

    @property
    def all_indices(self) -> list[Index]:
        """Its indices, with those inside their atoms."""
        return [*self.indices, *(atom.inner for atom in self.atoms)]

    @property
    def size(self) -> int:
        return trips(self.axes)

    @functools.cached_property
    def folds(self) -> list[Value]:
        """The long folds that run outside every other fold's loop."""
        return list(filter(is_long, outermost(self.roots)))

    @functools.cached_property
    def work(self) -> int:
        """About how many operations the kernel takes. A row's fold runs once for the row."""
        return sum(
            _work(v) * trips(self.axes[: self.depth(v)]) if v.kind == FOLD else self.size
            for v in outermost(self.roots)
        )

    def depth(self, value: Value) -> int:
        """How many of the loops, from the outermost, a value has to be inside."""
        return max((k + 1 for k, axis in enumerate(self.axes) if axis in value.free), default=0)

    def of_kind(self, kind: str) -> list[Value]:
        return [value for value in self.values if value.kind == kind]

    def changed(
        self, axes: Sequence[Var], roots: Sequence[Value], indices: Mapping[Var, Index]
    ) -> Kernel:
        """A kernel with other axes, other roots, and indices in place of some variables."""
        given = iter(roots)
        stores = [
            store._replace(
                offset=store.offset.substituted(indices),
                value=next(given),
                condition=store.condition and next(given),
                given=tuple([next(given) for _ in store.given]),
            )
            for store in self.stores
        ]
        return Kernel(tuple(axes), tuple(stores))

    def transformed(self, change: Callable[[Value, list[Value]], Value]) -> Kernel:
        """The kernel with `change(value, new operands)` for each value, from the leaves up."""
        return self.changed(self.axes, values.transformed(self.roots, change), {})

    def substituted(self, axis: Var, index: Index) -> Kernel:
        """The part of the kernel where one axis takes the values of an index."""
        axes = [each for old in self.axes for each in (index.free if old == axis else [old])]
        return self.changed(axes, values.substituted(self.roots, axis, index), {axis: index})

    def renamed(self, indices: Mapping[Var, Index], loops: Mapping[Var, Sequence[Var]]) -> Kernel:
        """The same kernel, with other loops in place of some."""
        axes = [each for old in self.axes for each in loops.get(old, [old])]
        return self.changed(axes, values.renamed(self.roots, indices, loops), indices)


def outermost(roots: Sequence[Value]) -> list[Value]:
    """The values that the roots need, without entering any fold's loop."""
    return values.ordered(roots, lambda value: value.needs)


def is_long(value: Value) -> bool:
    """Whether a value is a fold that is worth sharing among lanes or threads."""
    return value.kind == FOLD and _terms(value) > SHORT


def _terms(fold: Value) -> int:
    inner = (v for v in outermost(fold.operands) if v.kind == FOLD and fold.over in v.free)
    return fold.over.extent * max(map(_terms, inner), default=1)


def _work(value: Value) -> int:
    if value.kind != FOLD:
        return 1
    step = sum(_work(each) for each in outermost(value.operands) if value.over in each.free)
    return value.over.extent * step + 1


def loads_in(roots: Sequence[Value]) -> Iterator[Value]:
    return (value for value in values.ordered(roots) if value.kind == LOAD)


def load(array: Op, offset: Index, dtype: DType) -> Value:
    return arithmetic.unpacked(values.load(arithmetic.stored_type(dtype), array, offset), dtype)


def lower(
    group: Group, windows: Mapping[Op, Window], fault: Op, checks: Sequence[Op], literals: bool
) -> Kernel:
    """A group's kernel. One of the `checks` that fails sets its own element of `fault`.

    With `literals`, frozen scalars are compiled in.
    """

    def offset(node: Op, at: At) -> Index:
        inside = [c - span.start for c, span in zip(at, windows[node], strict=True)]
        return Index.of(ravel(inside, shape_of(windows[node])))

    known: dict[tuple[Op, At], Value] = {}

    def element(node: Op, at: At) -> Value:
        if (node, at) in known:
            return known[node, at]
        if literals and type(node) is Parameter and node.frozen:
            return arithmetic.from_bytes(node.frozen, node.dtype)
        if is_scalar(node):
            scalar = Value(SCALAR, arithmetic.stored_type(node.dtype), (), node)
            return arithmetic.unpacked(scalar, node.dtype)
        return load(node, offset(node, at), node.dtype)

    def after_stores(term: Value) -> Value:
        assert group.sweep is not None
        stored = {n: arithmetic.packed(known[n, at], n.dtype) for n, at in group.swept.items()}
        return values.storing(term, stored, group.sweep.offset)

    positions: dict[tuple[Op, Index], Value] = {}

    def index_of(node: Op, at: At) -> None:
        positions[node, Index.of(ravel(at, node.shape))] = element(node, at)

    for key, (reads, loops, lookups) in reversed(group.expansions.items()):
        count = len(reads) - lookups
        operands = [element(*read) for read in reads[:count]]
        sweeps = group.swept and group.sweep and key == group.sweep.fold
        known[key] = combined(*key, loops, operands, after_stores if sweeps else None)
        for read in reads[count:]:
            index_of(*read)
    stores = []
    for node in (node for node in group.results if node not in group.swept):
        source = node if group.base is None else node.inputs[1]
        at = group.at if group.base is None else group.spread(source)
        value = arithmetic.packed(element(source, at), node.dtype)
        if not isinstance(node, Placement):
            stores.append(Store(node, offset(node, group.at), value))
            continue
        _, _, offsets, *masks = node.inputs
        index_of(offsets, group.at)
        place = element_as_index(offsets, group.at, node.size)
        where = element(masks[0], group.spread(masks[0])) if masks else None
        combine = Operation(node.fold, node.dtype) if node.fold else None
        stores.append(Store(node, place, value, where, (), combine, node.ordered))
    for (node, _), expansion in reversed(group.expansions.items()):
        if isinstance(node, Check):
            failed = formula("b8", "!{0}", element(*expansion.reads[1]))
            terms = sorted(failed.free.difference(group.loops), key=lambda term: int(term.level))
            failed = values.fold(Operation(table.LOGICAL_OR, BOOL), failed, terms)
            stores.append(Store(fault, Index.of(checks.index(node)), formula("i32", "1"), failed))
    return _with_positions(Kernel(group.loops, tuple(stores)), positions)


def _with_positions(kernel: Kernel, positions: Mapping[tuple[Op, Index], Value]) -> Kernel:
    """The kernel, with each element that stands in an index made an operand of what has it."""

    def numbered(index: Index, found: list[Value]) -> Index:
        terms: dict[Term, int] = {}
        for term, coefficient in index.terms.items():
            if isinstance(term, Atom) and term.kind != LOADED:
                term = term._replace(inner=numbered(term.inner, found))
            elif isinstance(term, Atom) and not is_scalar(term.detail):
                found.append(positions[term.detail, term.inner])
                term = term._replace(detail=len(found) - 1)
            terms[term] = coefficient
        return Index(terms, index.constant)

    def needs(value: Value) -> list[Value]:
        found = list(value.operands)
        indices[value] = value.index and numbered(value.index, found)
        operands[value] = found
        return found

    if all(is_scalar(node) for node, _ in positions):
        return kernel
    indices: dict[Value, Index | None] = {}
    operands: dict[Value, list[Value]] = {}
    stores = []
    for store in kernel.stores:
        given: list[Value] = []
        stores.append(store._replace(offset=numbered(store.offset, given), given=tuple(given)))
    kernel, new = Kernel(kernel.axes, tuple(stores)), dict[Value, Value]()
    for old in values.ordered(kernel.roots, needs):
        own = tuple([new[each] for each in operands[old]])
        new[old] = Value(old.kind, old.type, own, old.detail, indices[old], old.variable)
    return kernel.changed(kernel.axes, [new[root] for root in kernel.roots], {})

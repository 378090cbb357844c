"""Sums of products over labelled axes, which is what `einsum`, `tensordot` and `dot` all are."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from ...ops import table
from ...ops.library import MatMul
from ...ops.movement import AxisMap, AxisView, reshape
from ...ops.node import Op
from ...ops.pointwise import Dual, cast
from ...ops.reduction import Reduce
from ...runtime.types import BOOL, unrounded


class Term(NamedTuple):
    """A node with a label for each axis. Axes with one label have the same length, or length 1."""

    node: Op
    labels: Sequence[Hashable]

    @property
    def extents(self) -> dict[Hashable, int]:
        return dict(zip(self.labels, self.node.shape, strict=True))

    def axis_map(self, labels: Sequence[Hashable]) -> AxisMap:
        """Lays the axes out as `labels`. A label that the term repeats picks a diagonal."""
        extents = self.extents
        shape = tuple(extents.get(label, 1) for label in labels)
        sources = ((0, 1, labels.index(k)) if k in labels else (0, 0, 0) for k in self.labels)
        return AxisMap(shape, tuple(sources))

    def arranged(self, labels: Sequence[Hashable]) -> Op:
        """The node with its axes as `labels`. Those that come or go have length 1."""
        same = list(labels) == list(self.labels)
        return self.node if same else AxisView(self.node, self.axis_map(labels))

    def keeping(self, labels: Collection[Hashable]) -> Term:
        """The term summed over its other labels."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in labels]
        kept = [label for label in self.labels if label in labels]
        return (
            Term(cast(_total(_widened(self.node), axes), self.node.dtype), kept) if axes else self
        )


def _widened(node: Op) -> Op:
    return cast(node, unrounded(node.dtype))


def _total(node: Op, axes: Iterable[int]) -> Op:
    return Reduce(table.LOGICAL_OR if node.dtype == BOOL else table.ADD, node, axes)


def sum_of_products(left: Op, right: Op, axes: Sequence[int]) -> Op:
    """`(left * right).sum(axes)` in the operands' own dtype. Unlike a `MatMul`, it fuses."""
    first, second = _widened(left), _widened(right)
    product = Dual(table.MULTIPLY, first.dtype, first, second)
    return cast(_total(product, axes) if axes else product, left.dtype)


def contract(terms: Sequence[Term], output: Sequence[Hashable]) -> Op:
    """The product of terms of one dtype, summed over the labels that `output` lacks."""
    pool = [_plain(term) for term in terms]
    while len(pool) > 1:
        pairs = itertools.combinations(range(len(pool)), 2)
        i, j = min(pairs, key=lambda pair: _growth(pool, pair, output))
        needed = _needed(pool, (i, j), output)
        right, left = pool.pop(j), pool.pop(i)
        pool.insert(i, _multiplied(left, right, needed))
    return pool[0].keeping(output).arranged(output)


def _plain(term: Term) -> Term:
    """The term without repeated labels, and without the axes of length 1, which may broadcast."""
    labels = [label for label, extent in term.extents.items() if extent != 1]
    return Term(term.arranged(labels), labels)


def _needed(pool: list[Term], pair: Collection[int], output: Sequence[Hashable]) -> set[Hashable]:
    """The labels that outlive the product of a pair of terms."""
    return set(output).union(*(term.labels for k, term in enumerate(pool) if k not in pair))


def _growth(pool: list[Term], pair: tuple[int, int], output: Sequence[Hashable]) -> int:
    """How many more elements there are once a pair is multiplied. The least goes first."""
    left, right = (pool[k] for k in pair)
    extents, needed = left.extents | right.extents, _needed(pool, pair, output)
    size = math.prod(extent for label, extent in extents.items() if label in needed)
    return size - left.node.size - right.node.size


def _multiplied(left: Term, right: Term, needed: set[Hashable]) -> Term:
    left = left.keeping(needed.union(right.labels))
    right = right.keeping(needed.union(left.labels))
    batch = [label for label in left.labels if label in right.labels and label in needed]
    inner = [label for label in left.labels if label not in needed]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    labels = batch + rows + columns
    if not inner or not (rows or columns):
        every = list(dict.fromkeys([*left.labels, *right.labels]))
        axes = [every.index(label) for label in inner]
        product = sum_of_products(left.arranged(every), right.arranged(every), axes)
        return Term(product, [label for label in every if label in needed])
    extents = left.extents | right.extents

    def matrices(term: Term, first: list[Hashable], second: list[Hashable]) -> Op:
        groups = [*([label] for label in batch), first, second]
        shape = tuple(math.prod(extents[label] for label in group) for group in groups)
        return reshape(term.arranged(batch + first + second), shape)

    product = MatMul(matrices(left, rows, inner), matrices(right, inner, columns))
    return Term(reshape(product, tuple(extents[label] for label in labels)), labels)

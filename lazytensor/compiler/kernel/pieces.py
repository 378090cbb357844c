"""Cuts the long loop of a fold, a scan or a scatter into pieces that can run side by side."""

from __future__ import annotations

import dataclasses

import numpy as np

from ...ops.coordinates import ravel
from ...ops.leaves import Parameter
from ...regions.index import Index, Var, trips
from ...runtime.types import DType
from . import values
from .arithmetic import computed_type, type_size
from .form import Kernel, Store, outermost
from .values import APPLY, SCAN, Value


def cut(variable: Var, pieces: int, least: int) -> tuple[Var, Var, Index]:
    """Loops over about so many pieces and over the steps of one, and the variable in those terms.

    A piece's length is a multiple of `least`.
    """
    length = max(-(-variable.extent // pieces), least)
    length += -length % least
    piece = Var("piece" + variable.level, -(-variable.extent // length))
    start = Index.of(piece) * length
    stop = (variable.extent - start).clamped(0, length) if variable.extent % length else None
    step = Var(variable.level, length, stop)
    return piece, step, start + Index.of(step)


def dtype_of(type: str) -> DType:
    """The dtype in which values of a C type pass from one kernel to the next."""
    return np.dtype(f"{type[0]}{type_size(type)}")


def offset_in(axes: tuple[Var, ...]) -> Index:
    """The row-major offset of the steps of some loops."""
    return Index.of(ravel([*map(Index.of, axes)], tuple(axis.extent for axis in axes)))


def split_folds(kernel: Kernel, pieces: int, least: int) -> tuple[Kernel, Kernel] | None:
    """A kernel that folds pieces of at least `least` terms side by side, and one that ends them."""
    folds = kernel.folds
    variable = folds[0].over
    independent = all(set(folds).isdisjoint(outermost(fold.needs)) for fold in folds)
    if not independent or variable.stop:
        return None
    folds = [fold for fold in folds if fold.over == variable]
    piece, term, index = cut(variable, pieces, least)
    if piece.extent < 2 or variable in kernel.axes:
        return None
    axes = (piece, *kernel.axes)
    offset = offset_in(axes)
    terms, index = ([term], index) if term.extent > 1 else ([], Index.of(piece))
    bodies = values.substituted([f.operands[0] for f in folds], variable, index)
    stores, totals = [], {}
    for fold, body in zip(folds, bodies, strict=True):
        partials = Parameter((piece.extent * kernel.size,), dtype_of(fold.type))
        stores.append(Store(partials, offset, values.fold(fold.detail, body, terms)))
        totals[fold] = values.fold(fold.detail, values.load(fold.type, partials, offset), [piece])

    def finished(value: Value, operands: list[Value]) -> Value:
        return totals.get(value) or values.rebuilt(value, operands, {})

    return Kernel(axes, tuple(stores)), kernel.transformed(finished)


def split_scans(kernel: Kernel, pieces: int, least: int) -> tuple[Kernel, Kernel, Kernel]:
    """Kernels that total each piece, scan those totals, and scan each piece on from there."""
    (axis,) = kernel.serial
    piece, step, index = cut(axis, pieces, least)
    axes = tuple(piece if each == axis else each for each in kernel.axes)
    offset, later = offset_in(axes), values.inside(Index.of(piece), 1, piece.extent)
    previous = offset.substituted({piece: (Index.of(piece) - 1).clamped(0, piece.extent)})
    totalling, scanning = [], []

    def resumed(value: Value, operands: list[Value]) -> Value:
        if value.kind != SCAN:
            return values.rebuilt(value, operands, {axis: index})
        type, operation = value.type, value.detail
        totals, ends = (Parameter((trips(axes),), dtype_of(type)) for _ in range(2))
        totalling.append(Store(totals, offset, values.fold(operation, operands[0], [step])))
        total = values.load(type, totals, offset)
        scanning.append(Store(ends, offset, values.scan(operation, total, piece)))
        own = values.scan(operation, operands[0], step)
        onward = Value(APPLY, type, (values.load(type, ends, previous), own), operation)
        return values.select(later, onward, own)

    roots = values.transformed(kernel.roots, resumed, lambda value: axis in value.free)
    loops = [new for old in kernel.axes for new in ((piece, step) if old == axis else (old,))]
    last = kernel.changed(loops, roots, {axis: index})
    return Kernel(axes, tuple(totalling)), Kernel(axes, tuple(scanning)), last


def split_scatter(kernel: Kernel, pieces: int) -> tuple[Kernel, Kernel, Kernel]:
    """Kernels that clear a copy of the target for each piece, scatter into those, and join them."""
    target, operation = next((s.array, s.combine) for s in kernel.stores if s.ordered)
    assert operation is not None
    piece, step, index = cut(axis := kernel.axes[0], pieces, 1)
    copies = Parameter((piece.extent * target.size,), target.dtype)
    roots = values.substituted(kernel.roots, axis, index)
    parted = kernel.changed((piece, step, *kernel.axes[1:]), roots, {axis: index})
    corner = Index.of(piece) * target.size
    stores = [
        store._replace(array=copies, offset=store.offset + corner) if store.ordered else store
        for store in parted.stores
    ]
    type, every, place = computed_type(target.dtype), Var("0", copies.size), Var("0", target.size)
    cleared = Store(copies, Index.of(every), values.formula(type, operation.identity))
    total = values.fold(operation, values.load(type, copies, corner + Index.of(place)), [piece])
    joined = Value(APPLY, type, (values.load(type, target, Index.of(place)), total), operation)
    return (
        Kernel((every,), (cleared,)),
        dataclasses.replace(parted, stores=tuple(stores), apart=1),
        Kernel((place,), (Store(target, Index.of(place), joined),)),
    )

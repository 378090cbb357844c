"""Gives a GPU's thread a few rows at once, where they read much the same elements.

A stencil's rows share their neighbours, and the rows of a batch share what is broadcast to them.
"""

from __future__ import annotations

from ...regions.index import Index, Var
from ..kernel import values
from ..kernel.form import Kernel, Store
from ..kernel.values import FALSE, FOLD, LOAD, TRUE

_ROWS = 4
# Less work needs all its threads, and a longer body all its registers.
_LEAST_SIZE, _MOST_VALUES = 1 << 21, 96
# An array of fewer bytes stays in the nearest cache.
_CACHED_BYTES = 1 << 17
# The rows of a stack make at most this share of the loads that they would make apart.
_MOST_LOADS = 0.65


def stacked(kernel: Kernel) -> Kernel:
    """The same stores, with several steps of an outer loop in each step if that pays."""
    if kernel.size < _LEAST_SIZE or len(kernel.values) > _MOST_VALUES or kernel.of_kind(FOLD):
        return kernel
    stacks = [_stack(kernel, axis) for axis in kernel.axes[:-1] if _suits(axis)]
    best = min(stacks, key=_loads, default=kernel)
    return best if 0 < _loads(best) <= _MOST_LOADS * _ROWS * _loads(kernel) else kernel


def abreast(kernel: Kernel, count: int) -> Kernel:
    """A kernel whose every step makes the stores of this many columns, from its own onwards."""
    if count == 1:
        return kernel
    last = kernel.axes[-1]
    first = Index.of(Var(f"{last.level}n", last.extent - count + 1))
    parts = [kernel.substituted(last, first + column) for column in range(count)]
    return Kernel(parts[0].axes, tuple(store for part in parts for store in part.stores))


def _suits(axis: Var) -> bool:
    """Whether few rows would be computed twice."""
    return axis.stop is None and axis.extent > _ROWS and 8 * (-axis.extent % _ROWS) <= axis.extent


def _loads(kernel: Kernel) -> int:
    last = kernel.axes[-1]
    return sum(last in v.free and v.detail.nbytes > _CACHED_BYTES for v in kernel.of_kind(LOAD))


def _stack(kernel: Kernel, axis: Var) -> Kernel:
    """The last stack overlaps the one before it, and doesn't store the rows that both compute."""
    stack = Var(f"{axis.level}k", -(-axis.extent // _ROWS))
    top = (Index.of(stack) * _ROWS).clamped(0, axis.extent - _ROWS)
    is_earlier = values.inside(Index.of(stack), 0, stack.extent - 2)
    stores: list[Store] = []
    for row in range(_ROWS):
        part = kernel.substituted(axis, top + row)
        for store in part.stores:
            own = values.select(is_earlier, store.condition or TRUE, FALSE)
            stores.append(store._replace(condition=own) if row < -axis.extent % _ROWS else store)
    return Kernel(part.axes, tuple(stores))

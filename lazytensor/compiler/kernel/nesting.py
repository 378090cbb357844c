"""Which of a kernel's loops are spread over the device, and which over the lanes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...regions.index import Var
from ..plan.fusion import SHORT
from .form import Kernel, Store, is_long, loads_in
from .values import Value, ordered

# A load that steps further than this between lanes uses a cache line for each.
_FAR = 16
# Fewer elements than this are transposed within the cache anyway.
_LEAST_TRANSPOSED = 4096


class Nesting(NamedTuple):
    rows: tuple[Var, ...]
    """The outer axes, whose steps are handed out as tasks."""
    inner: tuple[Var, ...]
    by_columns: bool
    """Whether the one inner axis is cut into tasks too. If not, folds may use the lanes."""


def nesting(kernel: Kernel) -> Nesting:
    axes = kernel.axes
    depth = min(map(kernel.depth, kernel.folds), default=len(axes))
    columns = axes and depth == len(axes) and not _sets_a_length(axes[-1], kernel.values)
    if columns and (not kernel.folds or suits_lanes(axes[-1], kernel.roots)):
        return Nesting(axes[:-1], axes[-1:], True)
    return Nesting(axes[:depth], axes[depth:], False)


def _sets_a_length(variable: Var, values: Sequence[Value]) -> bool:
    """Lanes run in step, so they can't each have a loop of their own length."""
    return any(v.variable and v.variable.stop and variable in v.variable.stop.free for v in values)


def is_scattered(access: Value | Store, variable: Var) -> bool:
    return access.offset.stride(variable) not in (0, 1, -1)


def _gathering(load: Value, variable: Var) -> int:
    """What a load costs on a variable's lanes, in loads whose lanes share cache lines."""
    stride = load.offset.stride(variable)
    return _FAR // 2 if stride is None or abs(stride) >= _FAR else is_scattered(load, variable)


def suits_lanes(variable: Var, roots: Sequence[Value]) -> bool:
    """Whether a variable runs through memory as well as those of the long folds inside its loop."""
    inner = [v for v in ordered(roots) if is_long(v) and variable in v.free]
    if not inner:
        return any(variable in root.free for root in roots)
    deepest = inner[0].over
    loads = [load for load in loads_in(inner[0].operands) if deepest in load.free]
    own, other = (sum(_gathering(load, v) for load in loads) for v in (variable, deepest))
    return own < other or (own == other and variable.extent >= min(4 * SHORT, deepest.extent))


def shared_row(kernel: Kernel, nest: Nesting, longest: int) -> Var | None:
    """A variable that several passes sweep, if its values are few enough to keep between them."""
    swept = [fold.over for fold in kernel.folds if suits_lanes(fold.over, fold.operands)]
    for variable in swept:
        fits = variable.extent <= longest and variable.stop is None and variable not in nest.rows
        if fits and (nest.inner == (variable,) or (not nest.inner and swept.count(variable) > 1)):
            return variable
    return None


def transposed(kernel: Kernel) -> tuple[Var, list[Value]] | None:
    """An axis along which some loads are contiguous while they stride along the last, and those."""
    *outer, last = kernel.axes
    if kernel.folds or last.extent < _FAR or kernel.size < _LEAST_TRANSPOSED:
        return None
    far = [load for load in loads_in(kernel.roots) if abs(load.offset.stride(last) or 0) >= _FAR]
    for axis in reversed(outer):
        loads = [load for load in far if load.offset.stride(axis) in (1, -1)]
        if axis.extent >= _FAR and (loads := [v for v in loads if v.free <= set(kernel.axes)]):
            return axis, loads
    return None


def next_power_of_two(number: float) -> int:
    return 1 << max(math.ceil(number) - 1, 0).bit_length()

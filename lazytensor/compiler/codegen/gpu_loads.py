"""Finds the loads that a GPU can make more cheaply than one by one from its memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from ...regions.index import Var
from ..kernel.arithmetic import type_size
from ..kernel.form import Kernel
from ..kernel.values import LOAD, Value, formula

# The bytes of the widest load.
_PIECE = 16
# A longer array is gone from the cache by the time that a kernel comes back to its start.
_CACHED_BYTES = 1 << 22
# Memory is as quick for scattered rows of this many bytes as for consecutive ones.
_LEAST_ROW = 512


def runs_in(kernel: Kernel) -> dict[Value, Value]:
    """For each load of some that are adjacent and fill whole pieces, a value that has them all."""
    alike: dict[Hashable, list[Value]] = defaultdict(list)
    for load in kernel.of_kind(LOAD):
        if load.type[0] != "c" and not load.operands:
            alike[load.detail, load.offset - load.offset.constant].append(load)
    found: dict[Value, Value] = {}
    for loads in alike.values():
        loads.sort(key=lambda load: load.offset.constant)
        first, last, count, size = loads[0], loads[-1], len(loads), type_size(loads[0].type)
        steps = count, first.offset.constant, *first.offset.terms.values()
        is_whole = last.offset.constant - first.offset.constant == count - 1
        if is_whole and not any(step * size % _PIECE for step in steps):
            found |= dict.fromkeys(loads, formula(first.type, "", *loads))
    return found


def sharing_last(kernel: Kernel) -> list[Var]:
    """The outer axes, ending with those whose every step reads the same long array again."""
    *outer, last = kernel.axes
    long = [v for v in kernel.of_kind(LOAD) if last in v.free and v.detail.nbytes > _CACHED_BYTES]
    if kernel.folds or any(last.extent * type_size(v.type) < _LEAST_ROW for v in long):
        return outer
    return sorted(outer, key=lambda axis: sum(axis not in load.free for load in long))

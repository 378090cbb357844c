"""Turns a rehearsal that has had effects into the call itself, so that they happen only once."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from types import CellType
from typing import Any

import numpy as np

from ..runtime.errors import TraceError
from ..tensor.cell import Cell
from ..tensor.operands import node_of
from ..tensor.promotion import WeakFloat
from ..tensor.tensor import Tensor
from ..tensor.trees import leaves as leaves_of
from ..tensor.trees import mapped
from .purity import is_inert
from .rehearsal import Rehearsal, is_confused, write
from .signature import argument
from .watching import Watch


def has_effects(run: Rehearsal, watch: Watch) -> bool:
    """Whether the function did, or may have done, what a replay would not."""
    if watch.is_opaque or watch.needs_values or run.error or run.copies.updated():
        return True
    # An object that the function makes has to be made again for each call.
    made = [item for item in leaves_of(run.returned, run.outside) if id(item) not in run.outside]
    followed = watch.cells.keys() >= run.captured.keys() and all(map(_is_returnable, made))
    return not followed or watch.has_changed()


def _is_returnable(item: Any) -> bool:
    return (
        type(item) is Tensor or is_inert(item) or (type(item) is np.ndarray and item.base is None)
    )


def complete(run: Rehearsal, watch: Watch, leaves: list[Any]) -> Any:
    """Give real values to every tensor that the function has left anywhere; return its result."""
    ways = [*leaves, *map(Tensor._on, run.captured), *watch.guards.arrays]
    written = [
        *run.written,
        *(len(leaves) + list(run.captured).index(cell) for cell in run.escaped),
    ]
    originals, updated = run.copies.originals, run.copies.updated()
    shared = [each for each in originals.values() if type(each) in (dict, list)]
    shared = [each for each in shared if id(each) in watch.objects]
    if is_confused(ways, written, run.measured) or (shared and (updated or watch.has_changed())):
        raise TraceError(
            "jit: the function has effects, and writes into something that it reaches in two ways "
            "or reshapes an argument that is not contiguous. Pass each only once, or as a copy"
        )
    # What another thread has made from the stand-ins counts as captured.
    ends = {cell: cell.node for cell in (*run.trace.own_cells, *run.captured)} | run.escaped
    arguments = [*map(argument, leaves), *(node_of(v) for draw in run.draws for v in draw())]
    twins = run.template(list(ends.values())).original.twins(arguments, 0)
    for cell, node in ends.items():
        if twins[node] is not cell.node:
            Tensor._on(cell)._assign(twins[node])
    for k in run.written:
        write(leaves[k], run.cells[k].node)
    _redirect({c: leaf for c, leaf in zip(run.cells, leaves, strict=True) if type(leaf) is Tensor})

    def real(value: Any) -> Any:
        own = type(value) is Tensor and value._cell in run.trace.own_cells
        weak = own and type(ends.get(value._cell)) is WeakFloat
        return value.item() if weak else originals.get(id(value), value)

    for copy in updated:
        original = originals[id(copy)]
        contents = {k: real(v) for k, v in copy.items()} if type(copy) is dict else map(real, copy)
        original.clear()
        (original.update if type(copy) is dict else original.extend)(contents)
    for owner in watch.owners():
        _replace(owner, real)
    if run.error:
        raise run.error
    return mapped(run.returned, real, run.outside)


def _redirect(arguments: dict[Cell, Tensor]) -> None:
    """Make what is left of the stand-ins, and of their views, into views of the arguments."""
    if not arguments:
        return
    fields = [each for each in gc.get_referrers(*arguments) if type(each) is tuple]
    for tensor in gc.get_referrers(*fields):
        if type(tensor) is Tensor and (given := arguments.get(tensor._cell)) is not None:
            stages = given._stages + tensor._stages
            tensor._show(given._cell, stages, tensor._shape, tensor._dtype, tensor._scalar)


def _replace(owner: Any, real: Callable[[Any], Any]) -> None:
    """Put Python's floats, and the arguments themselves, where the function stored stand-ins."""
    if type(owner) is CellType:
        with suppress(ValueError):
            if (value := real(owner.cell_contents)) is not owner.cell_contents:
                owner.cell_contents = value
    elif isinstance(owner, dict | list | deque):
        for key, item in list(owner.items() if isinstance(owner, dict) else enumerate(owner)):
            if (value := real(item)) is not item:
                owner[key] = value

"""A traced function's graph, with how that connects to the caller's tensors.

The build compiles this module if it can.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import alarms
from ..engine.evaluation import catch_up, flush
from ..ops.graph import pending
from ..ops.node import Op, graph_lock
from ..tensor import late
from ..tensor.cell import Cell
from ..tensor.layout import arranged, memory_order
from ..tensor.operands import node_of
from ..tensor.tensor import Tensor
from ..tensor.trees import leaves as leaves_of
from ..tensor.trees import mapped
from ..tensor.views import Stage
from .encore import is_undisturbed, unchecked
from .guards import BYTES_A_CHECK
from .rehearsal import Rehearsal, is_confused, write
from .signature import argument, containers, describe
from .watching import Watch

# Cython would take this builtin exactly, and recording.pxd gives a C type in its place.
Flag = bool

# In the time that building one node takes, this many places can be checked.
_CHECKS_A_NODE = 100
_FREE_CHECKS = 1000
_lock, _Tensor = graph_lock, Tensor


@dataclass(frozen=True)
class _Returned:
    """A tensor that the function returned: a view of an argument, or of a new array."""

    cell: int
    """Counting the arguments, then the new arrays."""
    stages: tuple[Stage, ...]
    scalar: bool
    order: tuple[int, ...] = ()
    """The axes in memory of a new array that isn't row-major. It is computed as if it were."""


@dataclass(frozen=True)
class _Made:
    """An array of NumPy's, a list or a dict that is returned, from a call's arguments."""

    make: Callable[[Any], Any]


class Recording:
    """A rehearsal with no effects. `lifted` are its outside cells that count as arguments.

    `given` is always a call's arguments as they came.
    """

    def __init__(self, run: Rehearsal, watch: Watch, lifted: Collection[Cell], given: Any) -> None:
        self.guards = watch.guards
        self._lifted = _readers(watch, lifted)
        self._described = [describe(read()) for read in self._lifted]
        # The signature names these by their addresses.
        self._kept = run.copies.others
        cells = list(run.cells)
        uses = Counter(x._cell for x in leaves_of(run.returned) if type(x) is Tensor)

        def described(item: Any) -> Any:
            if type(item) is not Tensor:
                return _other(item, run, given)
            if item._cell not in cells:
                if item._cell not in run.trace.own_cells:
                    return item
                if item._stages and uses[item._cell] == 1 and _is_whole(item):
                    cells.append(Tensor._of(item._node)._cell)
                    return _Returned(len(cells) - 1, (), False, memory_order([item], item.ndim))
                cells.append(item._cell)
            return _Returned(cells.index(item._cell), item._stages, item._scalar)

        self._returned = mapped(run.returned, described, run.outside)
        self._is_plain = type(self._returned) is _Returned and self._returned == _Returned(
            len(run.cells), (), False
        )
        """Whether it returns one new array and nothing else."""
        self._draws, self._written, self._measured = run.draws, run.written, run.measured
        self._captured = list(run.captured.items())
        self._others = [*map(Tensor._on, run.captured), *self.guards.arrays]
        results = [*(run.ends[k] for k in run.written), *(c.node for c in cells[len(run.cells) :])]
        for cell in run.captured:
            flush(cell.node)
        self._template = run.template(results)
        self.form = self._template.form
        nodes = pending(results)
        taken = sum(node.nbytes for node in nodes if not node.inputs) // BYTES_A_CHECK
        self.pays = self.guards.cost <= _FREE_CHECKS + _CHECKS_A_NODE * len(nodes) + 2 * taken
        """Whether checking the guards is quicker than running the function."""

    @property
    def holds_arrays(self) -> Flag:
        """Whether the values of outside arrays are built into the graph."""
        return bool(self._others)

    def _is_spent(self) -> Flag:
        for cell, version in self._captured:
            cell.current()
            if cell.version != version:
                return True
        return False

    def matched(self, leaves: list[Any]) -> list[Any] | None:
        """The leaves with the lifted tensors, if all else is as it was in the trace."""
        if not self.guards.hold() or (self._captured and self._is_spent()):
            return None
        if not self._lifted:
            return leaves
        found = [read() for read in self._lifted]
        whole = all([type(each) is Tensor and not each._stages for each in found])  # noqa: C419
        return leaves + found if whole and list(map(describe, found)) == self._described else None

    def is_confused_by(self, leaves: list[Any]) -> Flag:
        if not (self._written or self._measured):
            return False
        return is_confused(leaves + self._others, self._written, self._measured)

    def replay(self, leaves: list[Any], given: Any) -> Any:
        encore, results = self._template.encore, None
        if encore is not None and not (self._draws or self._written) and is_undisturbed():
            with _lock:
                if (results := encore.play(leaves, None, None)) is not None:
                    found = [late.whole(_Tensor, late.cell_for(each)) for each in results]
                    if nodes := unchecked(results):
                        alarms.check(nodes)
        if results is None:
            return self._replayed(leaves, given)
        catch_up()
        return found[0] if self._is_plain else self._assembled(leaves, found, given)

    def _replayed(self, leaves: list[Any], given: Any) -> Any:
        drawn = [node_of(value) for draw in self._draws for value in draw()]

        def gather() -> list[Op]:
            return [*map(argument, leaves), *drawn]

        def deliver(results: list[Any]) -> Any:
            nodes = [late.unclaimed(each) for each in results]
            for position, node in zip(self._written, nodes):  # noqa: B905  Keywords are slow.
                write(leaves[position], node)
            found = [*map(Tensor._of, nodes[len(self._written) :])]
            return found[0] if self._is_plain else self._assembled(leaves, found, given)

        return self._template.replay(gather, self._written, deliver)

    def _assembled(self, leaves: list[Any], new: list[Tensor], given: Any) -> Any:
        bases = [*leaves, *new]

        def rebuilt(item: Any) -> Any:
            if type(item) is not _Returned:
                return item.make(given) if type(item) is _Made else item
            tensor = bases[item.cell]
            if item.order:
                return _laid_out(tensor._node, item.order)
            if item.cell >= len(leaves):
                tensor._restage(tensor._stages, item.scalar)
            elif item.stages and type(tensor) is not Tensor:
                tensor = Tensor._of(node_of(tensor))
            return functools.reduce(Tensor._view, item.stages, tensor)

        return mapped(self._returned, rebuilt)


def _is_whole(tensor: Tensor) -> Flag:
    return tensor.flags.owndata and tensor.flags.writeable


def _laid_out(node: Op, order: tuple[int, ...]) -> Tensor:
    tensor = arranged(Tensor._of(node), order)
    tensor._evaluated = tensor._cell.version, node, node.state.claim()
    return tensor


def _other(item: Any, run: Rehearsal, given: Any) -> Any:
    """How to return something that is no tensor."""
    if type(item) is np.ndarray and id(item) not in run.outside:
        kept = item.copy("K")
        return _Made(lambda given: kept.copy("K"))
    if type(item) not in (dict, list):
        return item
    if (original := run.copies.originals.get(id(item))) is None:
        return _Made(lambda given: item)
    place = list(map(id, containers(given))).index(id(original))
    return _Made(lambda given: list(containers(given))[place])


def _readers(watch: Watch, cells: Collection[Cell]) -> list[Callable[[], Any]]:
    """How to find the tensor for each cell. One that a single place holds may be rebound there."""
    places = {
        place.value._cell: place
        for place in watch.guards.places.values()
        if type(place.value) is Tensor and not place.value._stages
    }
    free = {cell: places[cell] for cell in cells if cell in places and watch.cells[cell] == 1}
    watch.guards.release({id(place.value) for place in free.values()})
    return [free[c].read if c in free else functools.partial(Tensor._on, c) for c in cells]

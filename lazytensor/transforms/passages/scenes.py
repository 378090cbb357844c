"""A passage's graph on stand-ins, which ends later passages like it with no node built."""

from __future__ import annotations

import functools
import weakref
from array import array
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ...compiler.plan.moving import Groups, Moves, shifted_axes
from ...engine import alarms
from ...engine.evaluation import catch_up
from ...engine.history import history
from ...ops import pointwise
from ...ops.graph import pending
from ...ops.leaves import Constant, Parameter
from ...ops.node import LARGE_SIZE, Op, graph_lock
from ...ops.origin import Origin
from ...runtime.errors import TraceError
from ...runtime.interrupts import uninterrupted
from ...runtime.platform import Platform
from ...runtime.types import DType
from ...tensor import late
from ...tensor.cell import Cell, written
from ...tensor.deferral import Passage
from ...tensor.promotion import promote
from ...tensor.tensor import Tensor
from ...tensor.views import Mapping, Reshaping, Stage
from ..encore import unchecked
from ..originals import Variation
from ..replay import Template
from .building import Survivor, bases_of, close, enact
from .drift import Drift, Drifting
from .guises import copied
from .steps import Call, Cast, Intake, Shown


class Overtaken(Exception):
    """Another thread, or a signal's handler, has ended the passage."""


class _Understudies(Cast):
    """A cast in which whatever has varied is a parameter, and a run is its place in `runs`."""

    def __init__(self, passage: Passage, drift: Drift) -> None:
        self.parameters: list[Op] = []
        for step in passage.turn.step.history():
            if type(step) is Intake:
                value = step.value
                self.parameters.append(Parameter(value.shape, value.dtype, step.is_constant))
                self.parameters[-1].pin = step.own_pin
        cells = [Cell(parameter, new=False) for parameter in self.parameters]
        runs = [~k for k in range(len(passage.runs))]
        super().__init__(cells, runs, passage.numbers, passage.given)
        self._drift = drift
        self.moves: dict[Op, Groups] = {}
        self.variables: list[tuple[int, DType, Origin]] = []
        """For each further parameter, its place among the numbers."""
        self._rounded: set[Op] = set()

    def number(self, step: Call, partner: Tensor) -> Any:
        number = super().number(step, partner)
        if step.numbers - 1 not in self._drift.varying:
            return number
        kind: Any = type(number)
        if kind in (int, float):
            dtype = partner.dtype if step.is_write else promote(partner.dtype, kind)
        else:
            dtype = number.dtype
        self.parameters.append(node := Parameter((), dtype, scalar=True))
        self.variables.append((step.numbers - 1, dtype, node.origin))
        if kind in (int, float) and dtype.kind not in "iub" and dtype.char not in "dD":
            self._rounded.add(node)
        return Tensor._of(node, True)

    def has_lost_bits(self, node: Op) -> bool:
        """Whether it converts a Python number that we have rounded, as `float_power` would."""
        source = node.inputs[0] if type(node) is pointwise.Cast else node
        return source in self._rounded and source.dtype != node.dtype

    def _groups(self, step: Call | Shown) -> Groups:
        return tuple(self._drift.groups[step.before.offsets : step.offsets])  # type: ignore[union-attr]

    def stages(self, step: Shown) -> Sequence[Stage]:
        stages, groups = [*map(copied, super().stages(step))], self._groups(step)
        for stage, run in zip(stages, self.runs[step.runs - len(stages) :], strict=False):
            stage.origin = stage.origin.again(run)
        if any(groups) and len(stages) > 1:
            raise TraceError("only a plain view can drift")
        return [Drifting(stages[0], groups, self.moves)] if any(groups) else stages  # type: ignore[arg-type]

    def subscripted(self, step: Call, tensor: Tensor, *value: Any) -> Any:
        if not any(groups := self._groups(step)):
            return super().subscripted(step, tensor, *value)
        cell, key = tensor._cell, self.given[step.given - 1]
        cell.base = cell.base or weakref.ref(tensor)
        stage = Drifting.over(tensor._stages, tensor.shape, groups, self.moves)
        tensor = tensor._on(cell)
        tensor._show(cell, (stage,), stage.shape, tensor.dtype, False)
        if value or not step.gives_scalar:
            return step.lazy(tensor, key, *value)
        # An element is a slice of its array's node, which would hide it from the stage.
        parts = key if type(key) is tuple else (key,)
        return Tensor._of(step.lazy(tensor, (*parts, ...))._node, True)


class Scene:
    """`survivors` and `asked` are the numbers of tensors, and `kept` the places of inputs."""

    def __init__(
        self,
        passage: Passage,
        drift: Drift,
        survivors: Collection[int],
        kept: Collection[int],
        asked: Collection[int],
    ) -> None:
        cast = _Understudies(passage, drift)
        played = enact(passage.turn.step, cast)
        values = [v for step in passage.turn.step.history() for v in step.made]
        if any(
            (v.shape, v.dtype) != (t.shape, t.dtype) for v, t in zip(values, played, strict=True)
        ):
            raise TraceError("a number that varies has changed a result's dtype")
        self._variables, self._leaders = cast.variables, drift.leaders
        self._distances = [passage.offsets[k] for k in drift.leaders]
        users = Counter(played[k]._cell for k in survivors)
        inputs = len(cast.cells)
        cells = list(dict.fromkeys([*cast.cells, *users]))
        self._written = [
            k
            for k, cell in enumerate(cast.cells)
            if cell.node is not cast.parameters[k] and (k in kept or cell in users)
        ]
        self._survivors = [(cells.index(played[k]._cell), played[k]._stages) for k in survivors]
        self._bases = [(cells.index(cell), k) for cell, k in bases_of(played, survivors).items()]
        shown = {played[k]._cell: k for k in asked if users[played[k]._cell] == 1}
        shown = {cell: k for cell, k in shown.items() if cell in cells[inputs:]}
        shown = {cell: k for cell, k in shown.items() if _is_rearranged(played[k])}
        self._shown = [([*survivors].index(k), _blank(cell)) for cell, k in shown.items()]
        """The survivors that are computed as they are seen, in place of their storage."""
        results = [cells[k].node for k in self._written]
        results += [(played[shown[c]]._node if c in shown else c.node) for c in cells[inputs:]]
        for node in pending(results):
            if cast.has_lost_bits(node):
                raise TraceError("a number that varies is not used in the dtype of its array")
            if node.buffer is not None:
                node.origin = Variation(passage.runs, ()).origin(node.origin)
        self._template = Template(cast.parameters, results, Moves(cast.moves, self._distances))
        if not self._template.is_closed:
            raise TraceError("the passage reads an array that a trace has")
        fresh = {(node.shape, node.dtype) for node in results if node.size >= LARGE_SIZE}
        self._dropped = [
            k
            for k in self._template.arrays
            if k < inputs and k not in kept and cast.cells[k] not in users
            if (cast.parameters[k].shape, cast.parameters[k].dtype) in fresh
        ]
        wanted = {played[k]._cell for k in asked if played[k].size == played[k]._cell.node.size}
        new = sum(cell.node.size for cell in cells[inputs:] if cell not in wanted)
        gone = sum(cast.parameters[k].size for k in range(inputs) if k not in kept)
        self.surplus = max(new - gone, 0)
        """The elements that it stores unasked, beyond those that it lets go of."""
        self.largest = max([node.size for node in results], default=0)
        self.nodes, self.arrays = self._template.size, self._template.arrays

    def play(
        self,
        passage: Passage,
        inputs: list[Any],
        tensors: Sequence[Tensor],
        target: Platform | None,
    ) -> None:
        """End a passage, of which these are the survivors, unless something else does first."""
        offsets, runs = passage.offsets, passage.runs
        arguments = [source for _, source, _ in inputs]
        for place, dtype, origin in self._variables:
            value = np.array(passage.numbers[place], dtype)
            arguments.append(Constant(value, origin.again(runs[~origin.run])))
        shifts = [0]
        for k, distance in zip(self._leaders, self._distances):  # noqa: B905  Keywords are slow.
            shifts.append(offsets[k] - distance)
        variation = Variation(array("q", runs), shifts)
        if (encore := self._template.encore) and not (self._written or self._dropped):
            with graph_lock:
                if found := passage.ended_at is None and encore.play(arguments, target, variation):
                    self._deliver(passage, inputs, tensors, variation, found)
                    alarms.check(unchecked(found))
            if found:
                catch_up()
                return

        def gather() -> list[Any]:
            if passage.ended_at is not None:
                raise Overtaken
            # This is the next evaluation, so late inputs need no inputs of their own.
            history.retire_late()
            return arguments

        deliver = functools.partial(self._deliver, passage, inputs, tensors, variation)
        # An array that came from outside may be all that explains its results.
        dropped = self._dropped and [k for k in self._dropped if late.is_computed(arguments[k])]
        self._template.replay(gather, self._written, deliver, variation, target, dropped)

    def _deliver(
        self,
        passage: Passage,
        inputs: list[Any],
        tensors: Sequence[Tensor],
        variation: Variation,
        found: list[Any],
    ) -> None:
        cells = [late.holding(source, claim) for _, source, claim in inputs]
        for place, source in zip(self._written, found):  # noqa: B905  Keywords are slow.
            cells[place] = cell = late.cell_for(source)
            if cell.bare:
                cell.build()
        cells += map(late.cell_for, found[len(self._written) :])
        survivors = [
            Survivor(tensor, cells[k], stages and _restaged(stages, variation))
            for tensor, (k, stages) in zip(tensors, self._survivors)  # noqa: B905
        ]
        for place, storage in self._shown:
            tensor, cell, stages, _ = survivors[place]
            cell.rebind(written(storage, stages, node := cell.node))
            evaluated = cell.version, node, node.state.claim()
            survivors[place] = Survivor(tensor, cell, stages, evaluated)
        with uninterrupted(len(survivors) > 1 or bool(self._written)):
            close(passage, cells, survivors, {cells[k]: base for k, base in self._bases})
        inputs.clear()


def _blank(cell: Cell) -> Op:
    """What a cell holds before all of it is written."""
    return Parameter(cell.node.shape, cell.node.dtype)


def _is_rearranged(view: Tensor) -> bool:
    """Whether it shows each element of its storage once, in another order."""
    stages, storage = view._stages, view._cell.node
    if not all(type(stage) in (Mapping, Reshaping) and stage.writable for stage in stages):
        return False
    if not any(type(stage) is Mapping for stage in stages) or view.size != storage.size:
        return False
    blank = _blank(view._cell)
    return blank not in pending([written(blank, stages, Parameter(view.shape, view.dtype))])


def _restaged(stages: Sequence[Stage], variation: Variation) -> tuple[Stage, ...]:
    found = []
    for stage in stages:
        own = copied(stage.mapping if isinstance(stage, Drifting) else stage)
        if isinstance(stage, Drifting) and isinstance(own, Mapping):
            own.axes = shifted_axes(own.axes, stage.groups, variation.shifts)
        own.origin = variation.origin(own.origin)
        found.append(own)
    return tuple(found)

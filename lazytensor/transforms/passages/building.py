"""Ends a passage by building its nodes, just as its calls would have."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...engine.evaluation import shorten
from ...engine.recurrence import recurrence
from ...ops.node import graph_lock
from ...ops.origin import Origin
from ...runtime.interrupts import uninterrupted
from ...tensor import late
from ...tensor.cell import Cell
from ...tensor.deferral import MAIN_THREAD, Passage, living
from ...tensor.tensor import Tensor
from ...tensor.views import Stage
from .outcomes import apart
from .picks import Unpicked
from .steps import Cast, Step


class Survivor(NamedTuple):
    """One of a passage's tensors that outlives it."""

    tensor: Tensor
    cell: Any
    stages: tuple[Stage, ...]
    evaluated: Any = None


def resolve(tensor: Any) -> None:
    """Take a tensor a step towards having a cell that no passage has a hand in."""
    holder = tensor._fields[0]
    if type(holder) is Passage:
        build(holder)
    elif type(holder) is Unpicked:
        # An error would leave it as it is, and another thread's result is as good.
        found = holder.picked()
        with graph_lock:
            if tensor._fields[0] is holder:
                tensor._size, tensor._fields = found._size, found._fields
    else:
        settle(holder)


def settle(cell: Cell) -> None:
    """Let something else use a cell that a passage has marked."""
    with graph_lock:
        passage = cell.passage and cell.passage()
        if passage is None or passage.ended_at is not None:
            cell.passage = cell.writer = cell.value = None
            return
    build(passage)


def build(passage: Passage) -> None:
    with graph_lock:
        if not passage.turn.step.calls:
            passage.ended_at = passage.turn
            return
        with uninterrupted():
            if passage.ended_at is not None:
                return
            cells = [late.holding(source, claim) for _, source, claim in passage.inputs]
            survivors, bases = apart(_built, passage, cells, living(passage))
            close(passage, cells, survivors, bases)
        recurrence.earn(-passage.turn.step.calls)
    changed = [cell for cell in cells if cell.version] + [each.cell for each in survivors]
    del cells
    for cell in dict.fromkeys(changed):
        if type(cell) is Cell:
            shorten(cell.node, rewritten=cell.version > 2)


def _built(
    passage: Passage, cells: list[Cell], made: dict[int, Tensor]
) -> tuple[list[Survivor], dict[Cell, int]]:
    last = passage.turn.step
    played = enact(last, Cast(cells, passage.runs, passage.numbers, passage.given))
    survivors = []
    for number, tensor in made.items():
        cell: Cell | Unpicked = played[number]._cell
        value = tensor._fields[1]
        if value.mask is not None:
            step: Any = next(step for step in last.history() if value in step.made)
            origin = Origin.at("getitem", step.site, passage.runs[step.runs - 1], step.warns)
            cell = Unpicked(played[number], played[value.mask.number], origin)
        survivors.append(Survivor(tensor, cell, played[number]._stages))
    return survivors, bases_of(played, made)


def enact(last: Step, cast: Cast) -> list[Tensor]:
    """Make a passage's calls. The caller holds the graph lock, so nothing is evaluated."""
    for step in last.history():
        step.enact(cast)
    return cast.tensors


def bases_of(played: Sequence[Tensor], numbers: Iterable[int]) -> dict[Cell, int]:
    """For the cells of some tensors, the number of any tensor that shows all of each."""
    cells = [played[k]._cell for k in numbers]
    owners = {id(base): cell for cell in cells if cell.base and (base := cell.base()) is not None}
    return {owners[id(each)]: k for k, each in enumerate(played) if id(each) in owners}


def close(
    passage: Passage,
    stand_ins: Sequence[Cell],
    survivors: Sequence[Survivor],
    bases: dict[Cell, int],
) -> None:
    """Give a passage's tensors their cells. `stand_ins` have what its inputs have come to hold.

    The caller holds the graph lock, and holds signals back for a write or a second survivor.
    """
    inputs, real = passage.inputs, {}
    for (reference, _, _), stand_in in zip(inputs, stand_ins):  # noqa: B905  Keywords are slow.
        if (cell := reference()) is not None:
            real[stand_in] = cell
    for cell, number in bases.items():
        cell.base = passage.tensors[number] or _gone
    given = [
        (tensor, (real.get(cell, cell), stages, *tensor._fields[2:]), evaluated)
        for tensor, cell, stages, evaluated in survivors
    ]
    # A signal's handler can't run from here until the first tensor has its cell.
    if passage.ended_at is not None:
        return
    passage.ended_at = passage.turn
    for tensor, fields, evaluated in given:
        tensor._fields, tensor._evaluated = fields, evaluated
    for stand_in, cell in real.items():
        if cell.passage is passage.passage:
            if stand_in.bare is None and stand_in.node is not cell.node:
                cell.succeed(stand_in)
            cell.thread = MAIN_THREAD
            cell.passage = cell.writer = cell.value = None
    passage.inputs = [(_gone, None, None)] * len(inputs)


def _gone() -> None:
    """A weak reference to a tensor that has died."""

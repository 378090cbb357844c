"""What an array was after each run of the statement that last made or wrote it."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from ..engine.history import history, step_of
from ..engine.journal import CALL, KEPT, NODE, WRITE
from ..engine.recall import Replay, Step, ancestry, as_node, layout_of, needs, on_host, step_at
from ..engine.retention import past
from ..ops.indexed import Scatter
from ..ops.movement import Mapped, Reshape, reshape, transpose
from ..ops.node import Op, coordinates_of, graph_lock
from ..ops.patchwork import Update
from ..runtime import pool
from ..runtime.errors import OverwrittenError
from ..runtime.sites import sites
from ..runtime.types import Array
from ..tensor.handle import Handle
from ..tensor.intake import adopt
from ..tensor.loans import LOAN
from ..tensor.striding import dense_order
from .arguments import as_count
from .recollection import Recollection
from .wording import HISTORY_ADVICE, Line, counted

T = TypeVar("T", bound=Handle)


class Runs:
    """The steps that are a node and its earlier selves, oldest first. The caller holds the lock."""

    def __init__(self, node: Op, only_ancestors: bool = False) -> None:
        history.retire()
        self.node = node
        self.steps: list[Step] = []
        self.is_whole = False
        """Whether there were no runs before the first of them."""
        self.is_plain = True
        """Whether the latest frame was its step's value as it is."""
        self._views: list[Op] = []
        self._shape = node.shape
        """That of the array behind them."""
        self._layouts: dict[int, Op] = {}
        self._back: list[int] | None = None
        self._present: list[int] | None = None
        self._firsts: dict[int, Step | None] = {}
        """For each write, the step that made the array."""
        last = self._behind_copies()
        self.origin = node.origin if last is None else last.origin
        self._is_reshaped = last is not None and _is_reshaped(last)
        if last is None or last.site is None:
            return
        found, oldest, is_cut = _ancestors_at_site(last)
        # No run may use the one before, as with a loop's diagnostics.
        first, *later = (found[run] for run in sorted(found)[:2])
        if not (only_ancestors or (later and _uses(later[0], first, node.size))):
            every = _all_at_site(last)
            found = {run: step for run, step in every.items() if step.number >= oldest}
            found = found if len(found) > 1 else every
            unbroken = _unbroken(sorted(found))
            stride = unbroken[1] - unbroken[0] if len(unbroken) > 1 else 1
            is_cut |= unbroken[0] >= stride and unbroken[0] - stride not in every
            found = {run: found[run] for run in unbroken}
        elif (lost := _last_unrecorded(last, sorted(found))) is not None:
            found, is_cut = {run: step for run, step in found.items() if run > lost}, True
        elif isinstance(first.how, Mapped) and first.run:
            # A write that only puts a value in the array's order is undone by the next read.
            is_cut |= first.run - 1 not in _all_at_site(last)
        self.steps = [found[run] for run in sorted(found)]
        self._layouts = _skipped_layouts(self.steps)
        self.is_whole = not (is_cut and self.steps[0].run)
        if last.kind == KEPT and last.operands and last.origin.name == LOAN:
            # With no values from before the loan, it may have written nothing.
            self.is_whole &= Recollection().value(last.operands[0]) is not None

    def _behind_copies(self) -> Step | None:
        """The step that made the values, which the node may only show or copy."""
        memory = Recollection()
        if (last := memory.made(step_of(self.node))) is None:
            return None
        try:
            node, views = memory.opened(memory.leaf(last.number)), list[Op]()
        except OverwrittenError:
            return last
        while True:
            if node.state.step and (step := memory.made(node.state.step)) and step.site:
                last, self._views, self._shape = step, views.copy(), node.shape
            if not (isinstance(node, Mapped | Reshape) and node.inputs) or _is_write(last, node):
                break
            views.append(node)
            node = memory.opened(node.inputs[0])
        if _is_write(last, node) and isinstance(value := memory.value(last.number), np.ndarray):
            order = dense_order(value) if last.kind == WRITE else range(value.ndim)
            self._back, self._present = np.argsort(order).tolist(), self._order(last, order)
        return last

    def _order(self, write: Step, dense: Sequence[int]) -> list[int] | None:
        """The order in memory of the axes of the user's array, if that is known after a write."""
        chain, step = [], write if len(dense) > 1 else None
        while step and step.number not in self._firsts and (step.maker or _is_store(step)):
            chain.append(step.number)
            step = step_at(step.maker or step.operands[0])
        first = step and self._firsts.get(step.number, step)
        self._firsts.update(dict.fromkeys(chain, first))
        is_input = first and first.kind == KEPT and not (first.how.is_unknown or first.operands)
        if first is None or not (is_input or first.kind in (CALL, NODE)):
            return None
        if isinstance(first.how, Mapped | Reshape):
            return [*getattr(first.how, "arrangement", ())] or None
        return [*dense]

    def frames(self, steps: Sequence[Step], function: str) -> Iterator[Any]:
        """The node at some of its steps, as a node or as an array that is good until the next."""
        for step, value in zip(steps, _values(steps, function), strict=True):
            if layout := self._layouts.get(step.number):
                value = _shown(layout, value)
            axes = [*range(value.ndim)]
            if self._back is not None and value.ndim == len(self._back):
                # What is written into has the order of its memory, unless hot work made it.
                order = dense_order(value) if step.kind == WRITE else range(value.ndim)
                own, present = self._order(step, order), self._present
                if own and present and own != present:
                    order = [order[own.index(axis)] for axis in present]
                axes = [order[k] for k in self._back]
            if axes != sorted(axes):
                value = transpose(value, axes) if isinstance(value, Op) else value.transpose(axes)
            self.is_plain = not (self._views or layout) and axes == sorted(axes)
            is_alike = value.shape != self._shape and value.size == math.prod(self._shape)
            if is_alike and (_is_reshaped(step) or self._is_reshaped):
                shaped = reshape if isinstance(value, Op) else np.reshape
                value, self.is_plain = shaped(value, self._shape), False
            for view in reversed(self._views):
                if value.shape != view.inputs[0].shape:
                    raise ValueError(
                        f"{function}: this shows an array that had shape {value.shape}"
                    )
                value = _shown(view, value)
            yield value

    def last(self, count: int | None, function: str) -> list[Step]:
        """The latest so many, or all, if history has them."""
        known, place = len(self.steps), Line.of(self.origin).place
        if self.is_whole and (count or 0) > known:
            raise IndexError(f"{function}: it comes from only {counted(known, 'run')} of {place}")
        if not self.is_whole and (count is None or count > known):
            hint = f"ask for runs={known}, " * (count is None and known > 0)
            raise OverwrittenError(
                f"{function}: history reaches only the last {counted(known, 'run')} of {place}: "
                f"{hint}{HISTORY_ADVICE}"
            )
        return self.steps[known - (known if count is None else count) :]


def _shown(view: Op, value: Any) -> Any:
    return view.rebuild((value,)) if isinstance(value, Op) else view.apply(value)


def _skipped_layouts(steps: list[Step]) -> dict[int, Op]:
    """For each run whose result was read before it was put in its array's order, what does that."""
    found, layout, shape = dict[int, Op](), None, None
    for step in reversed(steps):
        if step.kind != NODE or _is_store(step):
            continue
        if isinstance(step.how, Mapped):
            source = step_at(step.operands[0])
            layout, shape = step.how, source and getattr(source.how, "shape", None)
        elif layout is not None and step.how.shape == shape:
            found[step.number] = layout
    return found


def _is_write(step: Step, node: Op) -> bool:
    """Whether a step writes into memory, and the node is that write's result."""
    is_own = node.state.step == step.number and node.origin.site is step.site
    return is_own and _is_store(step)


def _uses(later: Step, earlier: Step, size: int) -> bool:
    """Whether one of two ancestors comes from the other. A write of all of an array doesn't."""

    def follow(step: Step) -> Sequence[int]:
        is_whole = step.kind == WRITE and math.prod(layout_of(step)[0]) == size
        sources = [step.maker] if step.maker else step.operands[is_whole:]
        return [number for number in sources if number >= earlier.number]

    return ancestry([later.number], follow)[0].number == earlier.number


def _ancestors_at_site(last: Step) -> tuple[dict[int, Step], int, bool]:
    """Each run's result among a step's ancestors; the oldest ancestor; whether some are lost."""
    found: dict[int, Step] = {}
    wanted: defaultdict[int, list[int]] = defaultdict(list)
    oldest, is_cut, inputs = last.number, False, set()

    def want(number: int) -> bool:
        if epoch := past.epoch_of(number):
            wanted[epoch.start].append(number)
        return epoch is None

    want(last.number)
    for epoch in reversed(past.epochs.copy().values()):
        if epoch.start in wanted:
            marks = epoch.ancestry(wanted[epoch.start])
            oldest = epoch.start + marks.index(1)
            for number, kept in epoch.kept.items():
                if marks[number - epoch.start]:
                    is_cut |= want(kept.maker) if kept.maker else kept.is_unknown
                    inputs.add(kept)
            _collect(found, last, [n for n in epoch.steps_at(last.site) if marks[n - epoch.start]])
    # An input has a step in each epoch that has used it.
    every = (item for epoch in past.epochs.copy().values() for item in epoch.kept.copy().items())
    return found, min([oldest, *(number for number, kept in every if kept in inputs)]), is_cut


def _all_at_site(last: Step) -> dict[int, Step]:
    found = {last.run: last}
    for epoch in reversed(past.epochs.copy().values()):
        _collect(found, last, epoch.steps_at(last.site))
    return found


def _collect(found: dict[int, Step], last: Step, numbers: list[int]) -> None:
    """A call may take several steps, and its result is the last.

    The views of an array that hot work has had are put down to the call that made it.
    """
    for step in map(step_at, reversed(numbers)):
        # A last transpose only gives a result its order in memory.
        is_layout = step and isinstance(step.how, Mapped) and last.kind != WRITE
        if step and step.run <= last.run and (not is_layout or isinstance(last.how, Mapped)):
            later = found.setdefault(step.run, step)
            is_result = step.kind == CALL or (step.kind == WRITE and _is_store(last))
            if is_result and isinstance(later.how, Mapped | Reshape):
                found[step.run] = step


def _is_store(step: Step) -> bool:
    return step.kind == WRITE or isinstance(step.how, Update | Scatter)


def _is_reshaped(step: Step) -> bool:
    """Whether it is of a write through a reshaped array, which is on record in either shape."""
    source = step_at(step.operands[0]) if _is_store(step) else step
    return source is not None and isinstance(source.how, Reshape)


def _last_unrecorded(last: Step, runs: list[int]) -> int | None:
    """The latest run that is out of step with some, and on record for no other array.

    Lazy work that is overwritten unread leaves no trace, as in a statement's first passes.
    """
    gaps = {later - earlier for earlier, later in itertools.pairwise(runs)}
    missing = set(range(runs[0], runs[-1])).difference(runs) if len(gaps) > 1 else set()
    ways = {site for site in sites.by_position.values() if site.call is last.site.call}
    for epoch, site in itertools.product(past.epochs.copy().values(), ways if missing else ()):
        missing -= {epoch.row(number)[4] for number in epoch.steps_at(site)}
    return max(missing, default=None)


def _unbroken(runs: list[int]) -> list[int]:
    """The last runs, as far back as none is missing. Other callers may take turns with this one."""
    gaps = [later - earlier for earlier, later in itertools.pairwise(runs)]
    broken = [k + 1 for k, gap in enumerate(gaps) if gap != min(gaps)]
    return runs[max(broken, default=0) :]


def _values(steps: Sequence[Step], function: str) -> Iterator[Any]:
    numbers = [step.number for step in steps]
    waiting, early, turn = set(numbers), {}, 0
    every = (kept for epoch in past.epochs.copy().values() for kept in epoch.kept.copy().values())
    known = {kept.maker: kept.read() for kept in every if kept.maker in waiting and kept.is_known}
    replayed = iter(Replay(ancestry(numbers, needs, known, is_whole=True)))
    while turn < len(numbers):
        with np.errstate(all="ignore"):
            number, value = next((s.number, v) for s, v in replayed if s.number in waiting)
        if value is None:
            raise OverwrittenError(
                f"{function}: these arrays were too large for history to keep: {HISTORY_ADVICE}"
            )
        value = value if isinstance(value, Op) else np.asarray(on_host(value))
        # A node that was pending for long is filed after later runs.
        early[number] = (
            value if number == numbers[turn] or isinstance(value, Op) else np.array(value)
        )
        while turn < len(numbers) and numbers[turn] in early:
            yield early.pop(numbers[turn])
            turn += 1


def rewind(tensor: T, runs: int = 1) -> T:
    """The tensor as it stood so many runs ago of the statement that last made or wrote it."""
    runs = as_count(runs, "rewind: runs", 0)
    with graph_lock:
        node = tensor._cell.current()
        if runs:
            earlier = Runs(node)
            step = earlier.last(runs + 1, "rewind")[0]
            (value,) = earlier.frames([step], "rewind")
            if tensor._stages and value.shape != node.shape:
                raise ValueError(f"rewind: this is a view of an array that had shape {value.shape}")
            node = value if isinstance(value, Op) else adopt(pool.copy(value))
            if not node.inputs:
                node.origin, node.state.forgotten = step.origin, True
                node.state.step = step.number * earlier.is_plain
        return tensor._of(tensor._through(node), tensor._scalar)


def timeline(tensor: Handle, index: int | Sequence[int] = (), runs: int | None = None) -> Array:
    """One element after each run of the statement that last made or wrote a tensor."""
    at = coordinates_of(index, tensor.shape)
    if runs is not None:
        runs = as_count(runs, "timeline: runs", 1)
    with graph_lock:
        node = tensor._cell.current()
        earlier, found = Runs(node), []
        for value in earlier.frames(earlier.last(runs, "timeline"), "timeline"):
            if value.shape != node.shape:
                raise ValueError(
                    f"timeline: the array has shape {node.shape}, and had shape {value.shape}"
                )
            if tensor._stages or isinstance(value, Op):
                found.append(tensor._through(as_node(value)).read_value(at))
            else:
                found.append(value[at])
        return np.array(found)

"""What an array was after each run of the statement that last made or wrote it."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from ..engine.history import history, step_of
from ..engine.journal import KEPT
from ..engine.recall import Step, ancestry, as_node, needs, replay, step_at
from ..engine.retention import past
from ..ops.node import Op, coordinates_of, graph_lock
from ..runtime import pool
from ..runtime.errors import OverwrittenError
from ..runtime.types import Array
from ..tensor.handle import Handle
from ..tensor.intake import adopt
from .arguments import check_count
from .recollection import Recollection, dense_order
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
        last = Recollection().made(step_of(node))
        if last is None or last.site is None:
            return
        found, oldest, is_cut = _ancestors_at_site(last)
        if last.kind == KEPT and last.how.is_unknown:
            is_cut = True
        elif len(found) == 1 and not only_ancestors:
            # No run uses the one before, as with a loop's diagnostics.
            every = _all_at_site(last)
            found = {run: step for run, step in every.items() if step.number >= oldest}
            found = found if len(found) > 1 else every
            unbroken = _unbroken(sorted(found))
            is_cut = is_cut or len(unbroken) < len(found) or (len(found) == 1 and last.run > 0)
            found = {run: found[run] for run in unbroken}
        self.steps = [found[run] for run in sorted(found)]
        self.is_whole = not (is_cut and self.steps[0].run)

    def last(self, count: int | None, function: str) -> list[Step]:
        """The latest so many, or all, if history has them."""
        known, place = len(self.steps), Line.of(self.node.origin).place
        if self.is_whole and (count or 0) > known:
            raise IndexError(f"{function}: {place} has run only {counted(known, 'time')}")
        if not self.is_whole and (count is None or count > known):
            hint = f"ask for runs={known}, " * (count is None and known > 0)
            raise OverwrittenError(
                f"{function}: history reaches only the last {counted(known, 'run')} of {place}: "
                f"{hint}{HISTORY_ADVICE}"
            )
        return self.steps[known - (known if count is None else count) :]


def _ancestors_at_site(last: Step) -> tuple[dict[int, Step], int, bool]:
    """Each run's result among a step's ancestors; the oldest ancestor; whether some are lost."""
    found: dict[int, Step] = {}
    wanted: defaultdict[int, list[int]] = defaultdict(list)
    oldest, is_cut = last.number, False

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
            rows = itertools.compress(range(epoch.count), marks)
            _collect(found, last, [epoch.start + k for k in rows if epoch.sites[k] is last.site])
    return found, oldest, is_cut


def _all_at_site(last: Step) -> dict[int, Step]:
    found = {last.run: last}
    for epoch in reversed(past.epochs.copy().values()):
        _collect(
            found, last, [epoch.start + k for k, s in enumerate(epoch.sites) if s is last.site]
        )
    return found


def _collect(found: dict[int, Step], last: Step, numbers: list[int]) -> None:
    """A call may take several steps, and its result is the last."""
    for step in map(step_at, reversed(numbers)):
        if step is not None and step.run <= last.run:
            found.setdefault(step.run, step)


def _unbroken(runs: list[int]) -> list[int]:
    """The last runs, as far back as none is missing. Other callers may take turns with this one."""
    gaps = [later - earlier for earlier, later in itertools.pairwise(runs)]
    broken = [k + 1 for k, gap in enumerate(gaps) if gap != min(gaps)]
    return runs[max(broken, default=0) :]


def frames(steps: Sequence[Step], function: str) -> Iterator[Any]:
    """The storage at each of some steps, as a node or as an array that is good until the next."""
    numbers = [step.number for step in steps]
    waiting, early, turn = set(numbers), {}, 0
    replayed = replay(ancestry(numbers, needs), ())
    while turn < len(numbers):
        with np.errstate(all="ignore"):
            number, value = next((s.number, v) for s, v in replayed if s.number in waiting)
        if value is None:
            raise OverwrittenError(
                f"{function}: these arrays were too large for history to keep: {HISTORY_ADVICE}"
            )
        if isinstance(value, np.ndarray) and not _is_node(number):
            value = value.transpose(dense_order(value))
        # A node that was pending for long is filed after later runs.
        early[number] = (
            value if number == numbers[turn] or isinstance(value, Op) else np.array(value)
        )
        while turn < len(numbers) and numbers[turn] in early:
            yield early.pop(numbers[turn])
            turn += 1


def _is_node(number: int) -> bool:
    return isinstance(getattr(step_at(number), "how", None), Op)


def rewind(tensor: T, runs: int = 1) -> T:
    """The tensor as it stood so many runs ago of the statement that last made or wrote it."""
    check_count(runs, "rewind: runs", 0)
    with graph_lock:
        node = tensor._cell.current()
        if runs:
            step = Runs(node).last(int(runs) + 1, "rewind")[0]
            (value,) = frames([step], "rewind")
            if tensor._stages and value.shape != node.shape:
                raise ValueError(f"rewind: this is a view of an array that had shape {value.shape}")
            node = value if isinstance(value, Op) else adopt(pool.copy(np.asarray(value)))
            if not node.inputs:
                node.origin, node.state.step, node.state.forgotten = step.origin, step.number, True
        return tensor._of(tensor._through(node), tensor._scalar)


def timeline(tensor: Handle, index: int | Sequence[int] = (), runs: int | None = None) -> Array:
    """One element after each run of the statement that last made or wrote a tensor."""
    at = coordinates_of(index, tensor.shape)
    if runs is not None:
        check_count(runs, "timeline: runs", 1)
    with graph_lock:
        node = tensor._cell.current()
        found = []
        for value in frames(Runs(node).last(runs, "timeline"), "timeline"):
            if value.shape != node.shape:
                raise ValueError(
                    f"timeline: the array has shape {node.shape}, and had shape {value.shape}"
                )
            if tensor._stages or isinstance(value, Op):
                found.append(tensor._through(as_node(value)).read_value(at))
            else:
                found.append(value[at])
        return np.array(found)

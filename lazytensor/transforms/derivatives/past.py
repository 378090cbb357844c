"""Gives back the values of a tape's steps, a segment at a time and within the memory limit.

A short tape is one segment, and stays lazy. A long one is cut where few bytes cross, which in a
loop is the same place in every pass, so that its segments share their plans.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence

from ...engine.evaluation import enqueue
from ...engine.policy import is_affordable
from ...ops.graph import inputs_first
from ...ops.movement import Movement
from ...ops.node import Op
from ...ops.state import Claim
from ...runtime.settings import settings
from ...tensor import tracing
from ..marks import Mark
from ..watching import NeedsValuesError
from .tape import HELD_SHARE, Step

# A tape of up to this many steps isn't cut, unless memory calls for it.
_MOST_UNCUT = 512
# The steps in a segment. It is short for want of memory, and long while it does less than copy
# what crosses its end.
_LEAST_STEPS, _USUAL_STEPS, _MOST_STEPS = 64, 128, 2048
# The parts of the memory limit for the nodes of one segment, and for all checkpoints.
_SEGMENT_SHARE, _CHECKPOINT_SHARE = 4, 2
# Fusion stores about one in this many of a loop's nodes.
_STORED_SHARE = 4

Held = tuple[Op, Claim]


def held(node: Op) -> Held:
    return node, node.state.claim()


def settle(nodes: Iterable[Op]) -> None:
    """Evaluate what crosses the end of a segment. Its memory is free once nothing holds it."""
    roots = [node for node in nodes if node.buffer is None and node.inputs and is_affordable(node)]
    for node in roots:
        node.state.replaced = True
    if roots:
        enqueue(roots)


class Past:
    """The steps that lead to some results, in `segments`."""

    def __init__(self, results: Sequence[Step]) -> None:
        steps = [step for step in inputs_first(results, _inputs) if step.inputs]
        steps.sort(key=operator.attrgetter("serial"))
        self._last_uses = {source: k for k, step in enumerate(steps) for source in step.inputs}
        self._last_uses |= dict.fromkeys(results, len(steps))
        self._kept: dict[Step, Held] = {}
        self._widest = 1
        self.steps = steps
        self.nbytes = sum(map(_weight, steps))
        """About what it would take to store every step."""
        self.segments = list(self._cut()) if self._is_long() else [range(len(steps))]

    def _is_long(self) -> bool:
        limit, many = settings.memory_limit, len(self.steps) > _MOST_UNCUT
        if all(is_affordable(step.node) for step in self.steps if step.is_held):
            return many or self.nbytes > limit // HELD_SHARE
        if many and tracing.current.get() and self.nbytes > _STORED_SHARE * limit:
            raise NeedsValuesError(
                "jit: this derivative needs checkpoints, which can't be traced: call it without jit"
            )
        return False

    def _cut(self) -> Iterator[range]:
        steps, room = self.steps, settings.memory_limit // _SEGMENT_SHARE
        changes = [0] * (len(steps) + 2)
        for k, step in enumerate(steps):
            changes[k + 1] += step.node.nbytes
            changes[self._last_uses[step] + 1] -= step.node.nbytes
        crossing = list(itertools.accumulate(changes))
        start = weight = 0
        for stop, step in enumerate(steps[:-1], 1):
            weight, count = weight + _weight(step), stop - start
            is_full = count >= _MOST_STEPS or (count >= _LEAST_STEPS and weight > room)
            is_due = is_full or (count >= _USUAL_STEPS and weight >= crossing[stop])
            # What is too wide to store is left to fuse.
            if is_due and crossing[stop] <= room:
                cut = min(range(stop, (start + stop) // 2, -1), key=crossing.__getitem__)
                self._widest = max(self._widest, crossing[cut])
                yield range(start, cut)
                start, weight = cut, sum(map(_weight, steps[cut:stop]))
        yield range(start, len(steps))

    def values(self) -> Values:
        """The values for one segment, once those before it have been passed."""
        return Values(self._kept, is_cut=len(self.segments) > 1)

    def outliving(self, segment: range) -> list[Step]:
        """A segment's steps that a later one reads."""
        steps = self.steps[segment.start : segment.stop]
        return [step for step in steps if self._last_uses[step] >= segment.stop]

    def spent(self, segment: range) -> set[Step]:
        """The steps that a segment is the last to read."""
        sources = {source for k in segment for source in self.steps[k].inputs}
        return {step for step in sources if self._last_uses[step] < segment.stop}

    def keep(self, segment: range, values: Values, since: int = 0) -> list[Op]:
        """Keep what outlives a segment. Drop what it has spent, of the steps `since` one."""
        fresh = {step: held(values[step]) for step in self.outliving(segment)}
        values.clear()
        first = self.steps[since].serial
        for step in self.spent(segment):
            if step.serial >= first:
                self._kept.pop(step, None)
        self._kept |= fresh
        return [node for node, _ in fresh.values()]

    def backwards(self) -> Iterator[range]:
        """Each segment from the last to the first, with what it reads at hand."""
        return self._backwards(self.segments, settings.memory_limit // _CHECKPOINT_SHARE)

    def _backwards(self, segments: list[range], room: int) -> Iterator[range]:
        """Half the room takes evenly spaced checkpoints, and the rest serves between any two."""
        if len(segments) == 1:
            yield segments[0]
            return
        stride = -(-len(segments) // max(room // 2 // self._widest, 2))
        runs = [segments[k : k + stride] for k in range(0, len(segments), stride)]
        for run in runs[:-1]:
            for segment in run:
                settle(self.keep(segment, self.values(), run[0].start))
        for run in reversed(runs):
            for step in self.steps[run[0].start : run[-1].stop]:
                self._kept.pop(step, None)
            yield from self._backwards(run, room // 2)


class Values(dict[Step, Op]):
    """Each step's node: a checkpoint, the function's own if that is intact, or else a new one."""

    def __init__(self, kept: dict[Step, Held], is_cut: bool) -> None:
        self._kept, self._is_cut = kept, is_cut
        self._intact: dict[Op, bool] = {}
        self._claims: list[Claim] = []

    def __setitem__(self, step: Step, node: Op) -> None:
        # Segments bound the depth. Were each deep value evaluated on its own, from the last to
        # the first, the time would be quadratic.
        if self._is_cut:
            node.state.depth = min(node.state.depth, 1)
        super().__setitem__(step, node)

    def clear(self) -> None:
        super().clear()
        self._intact, self._claims = {}, []

    def __missing__(self, wanted: Step) -> Op:
        if self._is_known(wanted):
            return self[wanted]
        for step in inputs_first([wanted], lambda s: () if self._is_known(s) else s.inputs):
            if step not in self:
                # Equal nodes share a plan's work, so what is to be redone starts from new ones.
                self[step] = step.node.rebuild(tuple(self._source(step, s) for s in step.inputs))
        return self[wanted]

    def _source(self, step: Step, source: Step) -> Op:
        apart = step.is_redone and not source.is_redone and source.node.shape
        return Mark(self[source]) if apart else self[source]

    def _is_known(self, step: Step) -> bool:
        if step in self._kept:
            self[step] = self._kept[step][0]
        elif step not in self and step.is_held and (not step.inputs or self._is_intact(step.node)):
            self[step] = step.node
        return step in self

    def _is_intact(self, root: Op) -> bool:
        """Whether no write has taken the memory that a node is computed from. None will now."""
        intact = self._intact
        if root not in intact:
            for node in inputs_first([root], lambda n: () if n in intact or n.buffer else n.inputs):
                if node.buffer is not None:
                    intact[node] = node.buffer._failure is None
                    self._claims.append(node.state.claim())
                elif node not in intact:
                    intact[node] = all(intact[source] for source in node.inputs)
        return intact[root]


def _inputs(step: Step) -> tuple[Step, ...]:
    return step.inputs


def _weight(step: Step) -> int:
    """The bytes that a step writes."""
    node = step.node
    if isinstance(node, Movement):
        return 0
    count = step.inputs[1].node.size if node.name == "write" else node.size
    return count * node.dtype.itemsize

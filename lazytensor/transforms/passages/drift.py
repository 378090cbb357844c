"""Lets one recording serve the times that a passage comes with other numbers and offsets."""

from __future__ import annotations

import operator
from array import array
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...compiler.plan.moving import Groups
from ...ops.movement import AxisMap, RangeSlice
from ...ops.node import Op
from ...ops.patchwork import Update
from ...runtime.errors import TraceError
from ...tensor.deferral import Passage
from ...tensor.views import Mapping, Stage
from .steps import Step


class Drift:
    """What has varied among some passages that have had the same calls."""

    def __init__(self, passage: Passage) -> None:
        self._last: Step = passage.turn.step
        self._numbers, self._offsets = list(passage.numbers), list(passage.offsets)
        self.varying: list[int] = []
        """The places of the numbers that have."""
        self.groups = [0] * len(self._offsets)
        """Offsets of one group have always moved together."""
        self.leaders: list[int] = []
        """The place of the least offset in each group but 0."""
        self._settle()

    def _settle(self) -> None:
        fixed = sorted(set(range(len(self._numbers))).difference(self.varying))
        self._pick_fixed = operator.itemgetter(*fixed) if fixed else len
        self._fixed = self._pick_fixed(self._numbers)
        least: dict[int, int] = {}
        for k in sorted(range(len(self._offsets)), key=self._offsets.__getitem__):
            least.setdefault(self.groups[k], k)
        self.leaders = [least[group] for group in sorted(least) if group]
        # The place past the end has a zero, which leads the offsets that stay put.
        self._leads = np.array([least[g] if g else len(self.groups) for g in self.groups], np.intp)
        self._lags = self._lags_of(self._offsets)

    def _lags_of(self, offsets: list[int]) -> bytes:
        padded = np.frombuffer(array("q", [*offsets, 0]), np.int64)
        return (padded[:-1] - padded.take(self._leads)).tobytes()

    def allows(self, passage: Passage) -> bool:
        """Whether a passage differs from the earlier ones only as they did."""
        if self._pick_fixed(passage.numbers) != self._fixed:
            return False
        offsets = passage.offsets
        return offsets == self._offsets or (
            bool(self.leaders) and self._lags_of(offsets) == self._lags
        )

    def widen(self, passage: Passage) -> None:
        """Allow for one more passage."""
        pairs = enumerate(zip(self._numbers, passage.numbers, strict=True))
        self.varying = [k for k, (old, new) in pairs if old != new or k in self.varying]
        if self._lags_of(passage.offsets) != self._lags:
            # An inner loop may start again at any pass, so a second surprise parts all the passes.
            passes = self._passes() if self.leaders else [0] * len(self.groups)
            moves = map(operator.sub, passage.offsets, self._offsets)
            numbers: dict[Hashable, int] = {None: 0}
            self.groups = [
                numbers.setdefault((group, move, turn) if group or move else None, len(numbers))
                for group, move, turn in zip(self.groups, moves, passes, strict=True)
            ]
        self._settle()

    def _passes(self) -> list[int]:
        found: list[int] = []
        for step in self._last.history():
            found += [step.repeat] * (step.offsets - len(found))
        return found


class Drifting(Stage):
    """A mapping whose offsets will differ in a replay. It lists the nodes that have them."""

    __slots__ = ("groups", "mapping", "moves")

    def __init__(self, mapping: Mapping, groups: Groups, moves: dict[Op, Groups]) -> None:
        self.mapping, self.groups, self.moves = mapping, groups, moves
        self.shape, self.origin = mapping.shape, mapping.origin
        self.writable, self.owns, self.reorders = mapping.writable, mapping.owns, mapping.reorders

    @staticmethod
    def over(stages: Sequence[Stage], shape: Any, groups: Groups, moves: Any) -> Drifting:
        """A stage in place of a tensor's, from which a subscript with these groups drifts."""
        first = stages[0] if stages else Mapping(RangeSlice, AxisMap.slicing([*map(range, shape)]))
        mapping = first.mapping if isinstance(first, Drifting) else first
        if len(stages) > 1 or type(mapping) is not Mapping:
            raise TraceError("only a plain view can drift")
        found = list(
            first.groups if isinstance(first, Drifting) else [0] * len(mapping.axes.sources)
        )
        for k, (_, step, axis) in enumerate(mapping.axes.sources):
            if step and groups[axis]:
                if step != 1 or found[k]:
                    raise TraceError("an axis drifts by one offset, and by whole elements")
                found[k] = groups[axis]
        return Drifting(mapping, tuple(found), moves)

    def node(self, source: Op) -> Op:
        node = self.mapping.kind(source, self.mapping.axes, self.origin)
        self.moves[node] = self.groups
        return node

    def write(self, source: Op, value: Op) -> Op:
        node = self.mapping.write(source, value)
        if type(node) is not Update or node.inputs[0] is not source:
            raise TraceError("only a window can drift")
        self.moves[node] = self.groups
        return node

    def strides(self, shape: Any, strides: Sequence[int]) -> Sequence[int] | None:
        return self.mapping.strides(shape, strides)

    def offset(self, shape: Any, strides: Sequence[int]) -> int:
        raise TraceError("a view that drifts has no one offset")

    def shows_same(self, other: Stage) -> bool:
        is_alike = isinstance(other, Drifting) and other.groups == self.groups
        return is_alike and self.mapping.shows_same(other.mapping)  # type: ignore[attr-defined]

    def then(self, later: Mapping) -> Stage | None:
        return Drifting(self.mapping.then(later), self.groups, self.moves)  # type: ignore[arg-type]

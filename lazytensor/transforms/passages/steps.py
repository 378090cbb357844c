"""The things that a passage does, each of which can be done again on real tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...ops.origin import enacted
from ...runtime.sites import Site
from ...tensor.cell import Cell
from ...tensor.deferral import Value
from ...tensor.tensor import Tensor
from ...tensor.trees import leaves, mapped
from ...tensor.views import Stage
from .guises import on
from .outcomes import Outcome


class Cast:
    """Gives the steps of one passage their cells, numbers and subscripts, as those were."""

    def __init__(
        self, cells: Sequence[Cell], runs: Sequence[int], numbers: Any, given: Any
    ) -> None:
        self.cells, self.runs, self.numbers, self.given = cells, runs, numbers, given
        self.tensors: list[Tensor] = []
        """One for each value so far."""

    def number(self, step: Call, partner: Tensor) -> Any:
        return self.numbers[step.numbers - 1]

    def stages(self, step: Shown) -> Sequence[Stage]:
        return self.given[step.given - 1]  # type: ignore[no-any-return]

    def subscripted(self, step: Call, tensor: Tensor, *value: Any) -> Any:
        return step.lazy(tensor, self.given[step.given - 1], *value)


class Step:
    """It counts what the passage has had of each kind, up to and with itself."""

    site: Site | None = None
    made: tuple[Value, ...] = ()
    repeat = 0
    """How many of the passage's calls had been made at its site before."""
    taken = 0
    """The bytes of the inputs that have come since the last call, up to and with this step."""

    def __init__(self, before: Step | None) -> None:
        self.before = before
        self.pin: str | None = before and before.pin  # type: ignore[assignment]
        self.values: int = before.values if before else 0
        self.inputs: int = before.inputs if before else 0
        self.calls: int = before.calls if before else 0
        self.large_calls: int = before.large_calls if before else 0
        """Those that work on many elements, unlike a view or a subscript that picks a few."""
        self.runs: int = before.runs if before else 0
        self.numbers: int = before.numbers if before else 0
        self.offsets: int = before.offsets if before else 0
        self.given: int = before.given if before else 0
        self.is_ragged: bool = before.is_ragged if before else False
        """Whether it is in a loop over ever new shapes, no stretch of which is like another."""
        self.fed: int = before.fed if before else 0
        """The bytes of the inputs that a loop's later passes have taken, and may have dropped."""
        self.masks: frozenset[Value] = before.masks if before else frozenset()
        """The storage of those that have picked, which must stay as it is."""
        self.at_hand: frozenset[Value] = before.at_hand if before else frozenset()
        """The large inputs of integers on the host. As indices, they are checked at the call."""
        self.is_away: bool = before.is_away if before else False
        """Whether a large input is only on a device."""
        self.endings: dict[Any, Any] = {}
        """What is known of the passages that end here, by the tensors that outlive them."""

    def history(self) -> list[Step]:
        """All the passage's steps, in order."""
        found, step = [], self
        while step.before is not None:
            found.append(step)
            step = step.before
        return found[::-1]

    def enact(self, cast: Cast) -> None:
        """Do it, adding its tensors to the cast's."""


class Intake(Step):
    """A cell from outside becomes an input."""

    def __init__(self, before: Step, value: Value, pin: str | None, is_constant: bool) -> None:
        super().__init__(before)
        self.value, self.own_pin, self.is_constant = value, pin, is_constant
        self.pin, self.made = pin or self.pin, (value,)
        self.taken = before.taken + value.size * value.dtype.itemsize
        value.input = self.inputs
        self.values += 1
        self.inputs += 1

    def enact(self, cast: Cast) -> None:
        cast.tensors.append(on(cast.cells[self.value.input], (), self.value.guise))


class Shown(Step):
    """A view or a scalar from outside is used."""

    def __init__(self, before: Step, value: Value, offsets: int) -> None:
        super().__init__(before)
        self.value, self.made, self.taken = value, (value,), before.taken
        self.values += 1
        self.offsets += offsets
        self.runs += len(value.guise.stages)
        self.given += 1

    def enact(self, cast: Cast) -> None:
        cell = cast.cells[self.value.storage.input]
        cast.tensors.append(on(cell, cast.stages(self), self.value.guise))


class Call(Step):
    """`pattern` has its arguments, with values for tensors."""

    site: Site
    live = 0
    """The weight of the passage's tensors that were alive when it was first made."""

    def __init__(
        self,
        before: Step,
        key: tuple[Any, ...],
        pattern: Any,
        outcome: Outcome,
        number: int | None,
        offsets: int,
    ) -> None:
        """The argument in the place `number` varies, and so does a subscript with `offsets`."""
        super().__init__(before)
        self.lazy, self.site, self.warns = key[:3]
        self._args, self._kwargs = pattern
        self._is_flat = not (self._kwargs or {tuple, list} & {*map(type, self._args)})
        self.outcome, self._number, self.is_subscript = outcome, number, offsets > 0
        self.is_write = outcome.returned is None
        self.gives_scalar = any(guise.scalar for guise, _ in outcome.new)
        self._operands = [each for each in leaves(pattern) if type(each) is Value]
        self.values += len(outcome.new)
        self.calls += 1
        self.runs += 1
        self.numbers += number is not None
        self.offsets += offsets
        self.given += self.is_subscript

    def returned(self, new: list[Tensor], args: Any, kwargs: Any) -> Any:
        """The answer to a call, from its new tensors."""
        tensors = [each for each in leaves((args, kwargs)) if type(each) is Tensor] + new
        return mapped(self.outcome.returned, tensors.__getitem__)

    def enact(self, cast: Cast) -> None:
        tensors = cast.tensors
        enacted.set((self.site, cast.runs[self.runs - 1], self.warns))
        if self._is_flat:
            args, kwargs = [tensors[x.number] if type(x) is Value else x for x in self._args], {}
        else:
            pattern = list(self._args), self._kwargs
            args, kwargs = mapped(pattern, lambda x: tensors[x.number] if type(x) is Value else x)
        if self._number is not None:
            args[self._number] = cast.number(self, tensors[self._operands[0].number])
        if self.is_subscript:
            answer = cast.subscripted(self, args[0], *args[2:])
        else:
            answer = self.lazy(*args, **kwargs)
        if type(answer) is Tensor:
            tensors += [answer] * len(self.outcome.new)
        elif answer is not None:
            found = dict(zip(leaves(self.outcome.returned), leaves(answer), strict=True))
            tensors += [found[k] for k in sorted(found) if k >= len(self._operands)]

"""Nodes that change no value, and tell a derivative how to pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ..ops.coordinates import Coordinates
from ..ops.movement import AxisMap, Mapped, Movement
from ..ops.node import Op
from ..runtime.types import Array

Backward = Callable[[Sequence[Op]], list[Op]]
"""From a cotangent followed by the residuals, the cotangent of each argument."""


class Mark(Mapped):
    """The source under another identity, so that its uses can be told from the source's others."""

    name = "argument"

    def __init__(self, source: Op, axes: AxisMap | None = None) -> None:
        super().__init__(source, axes or AxisMap.permuting(source.shape, range(source.ndim)))


class Stop(Mark):
    """The source, as a constant to the derivative on one tape, or by default to all."""

    name = "stop_gradient"

    def __init__(self, source: Op, axes: AxisMap | None = None, tape: int | None = None) -> None:
        self.tape = tape
        super().__init__(source, axes)


class Custom(Movement):
    """A result whose derivative, on one tape, is the user's. Others see only the result."""

    name = "custom_vjp"

    def __init__(
        self, result: Op, arguments: Sequence[Op], kept: Sequence[Op], backward: Backward, tape: int
    ) -> None:
        self.count, self.backward, self.tape = len(arguments), backward, tape
        super().__init__(result.shape, result.dtype, (result, *arguments, *kept))

    def source_coordinates(self, at: Coordinates) -> Coordinates:
        return at

    def demands(self, count: float) -> Iterable[float]:
        return count, *[0] * (len(self.inputs) - 1)

    def apply(self, *arrays: Array) -> Array:
        return arrays[0]

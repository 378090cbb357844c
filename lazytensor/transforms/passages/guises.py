"""All that a call can tell about a tensor without its values."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

from ...compiler.plan.moving import parted_map
from ...ops.leaves import Parameter
from ...runtime.types import DType, Shape
from ...tensor.cell import Cell
from ...tensor.fields import Core
from ...tensor.tensor import Tensor
from ...tensor.views import Mapping, Reshaping, Stage

_known: dict[Hashable, Guise] = {}
forget = _known.clear


class Guise:
    """Equal ones are one object. Its `stages` have the offsets of the first such tensor."""

    def __init__(self, whole: Shape, dtype: DType, stages: Sequence[Stage], scalar: bool) -> None:
        self.whole, self.dtype, self.stages, self.scalar = whole, dtype, tuple(stages), scalar
        self.shape = stages[-1].shape if stages else whole
        self.size = math.prod(self.shape)

    def stand_in(self) -> Tensor:
        cell = Cell(Parameter(self.whole, self.dtype), new=False)
        return on(cell, self.stages, self)


def on(cell: Cell, stages: Sequence[Stage], guise: Guise) -> Tensor:
    """A tensor that shows a cell through stages which give it this guise."""
    tensor: Tensor = Core.__new__(Tensor)
    return tensor._show(cell, tuple(stages), guise.shape, guise.dtype, guise.scalar)  # type: ignore[no-any-return]


def guise_of(whole: Shape, dtype: DType, stages: Sequence[Stage], scalar: bool) -> Guise | None:
    """That of a view of some storage, if it is a plain one."""
    key: list[Hashable] = [whole, dtype, scalar]
    for stage in stages:
        if type(stage) is Mapping:
            key += stage.kind, parted_map(stage.axes)[0], stage.reorders
        elif type(stage) is not Reshaping:
            return None
        key += stage.shape, stage.writable, stage.owns
    found = _known.get(label := tuple(key))
    return found or _known.setdefault(label, Guise(whole, dtype, [*map(copied, stages)], scalar))


def copied(stage: Stage) -> Stage:
    """A stage that its owner may change."""
    twin = object.__new__(type(stage))
    for kind in type(stage).__mro__[:-1]:
        for name in kind.__slots__:  # type: ignore[attr-defined]
            if hasattr(stage, name):
                setattr(twin, name, getattr(stage, name))
    return twin

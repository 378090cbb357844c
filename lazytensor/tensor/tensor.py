"""The tensor: NumPy's array methods, each a delegate to a function."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..ops import table
from ..ops.movement import AxisMap, RangeSlice
from ..ops.node import Op
from ..ops.origin import operation
from ..runtime.types import Array
from .handle import Handle
from .intake import snapshot
from .promotion import Operand, binary, convert
from .views import Mapping


class Tensor(Handle):
    """A lazy array. It behaves as NumPy's does, but computes nothing until a value is needed."""

    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __add__(self, other: Any) -> Tensor:
        return result(binary(table.ADD, self.op, operand(other)))

    def __mul__(self, other: Any) -> Tensor:
        return result(binary(table.MULTIPLY, self.op, operand(other)))

    @operation
    def __getitem__(self, key: tuple[slice, ...]) -> Tensor:
        spans = [range(extent)[part] for part, extent in zip(key, self.shape, strict=True)]
        return self._view(Mapping(RangeSlice, AxisMap.slicing(spans)))

    @operation
    def __setitem__(self, key: tuple[slice, ...], value: Any) -> None:
        self[key]._assign(convert(operand(value), self.dtype))
        self._cell.settle()


def result(node: Op) -> Tensor:
    """A computed result, which stands for a NumPy scalar if it has no axes."""
    return Tensor._of(node, not node.shape)


def operand(value: Any) -> Operand:
    """A tensor's node, a Python number as it is, or a snapshot of anything else."""
    if isinstance(value, Handle):
        return value.op
    return value if type(value) in (int, float, bool, complex) else snapshot(np.asarray(value))

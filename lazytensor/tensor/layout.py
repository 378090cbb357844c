"""Describes a tensor's memory as NumPy would."""

from __future__ import annotations

from collections.abc import Sequence

from ..ops.movement import AxisMap, AxisView
from ..runtime.types import Shape
from .handle import Handle
from .views import Mapping, row_major

_LETTERS = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "O": "owndata"}


class _Lock(Mapping):
    """The last stage of a tensor that the user has made read-only."""

    __slots__ = ()


class Flags:
    """What `ndarray.flags` says. Only `writeable` can be set."""

    __slots__ = ("_tensor",)

    aligned = True

    def __init__(self, tensor: Handle) -> None:
        self._tensor = tensor

    @property
    def c_contiguous(self) -> bool:
        return _is_row_major(self._tensor.shape, element_strides(self._tensor))

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return _is_row_major(self._tensor.shape[::-1], element_strides(self._tensor)[::-1])

    @property
    def owndata(self) -> bool:
        return all(type(stage) is _Lock for stage in self._tensor._stages)

    @property
    def writeable(self) -> bool:
        return not self._tensor._scalar and all(stage.writable for stage in self._tensor._stages)

    @writeable.setter
    def writeable(self, allowed: bool) -> None:
        tensor = self._tensor
        if bool(allowed) == self.writeable:
            return
        if not allowed:
            same = AxisMap.broadcasting(tensor.shape, tensor.shape)
            tensor._stages += (_Lock(AxisView, same, writable=False),)
        elif tensor._stages and type(tensor._stages[-1]) is _Lock:
            tensor._stages = tensor._stages[:-1]
        else:
            raise ValueError("a read-only view or a scalar can't be made writeable: copy it")
        tensor._evaluated = None

    def __getitem__(self, name: str) -> bool:
        return bool(getattr(self, _LETTERS.get(name, name.lower())))

    def __repr__(self) -> str:
        return "\n".join(f"  {name.upper()} : {self[name]}" for name in _LETTERS.values())


def element_strides(tensor: Handle) -> Sequence[int]:
    """The strides, in elements, that a view has in its row-major storage."""
    return tensor._strides(tensor._stages) or row_major(tensor.shape)


def _is_row_major(shape: Shape, strides: Sequence[int]) -> bool:
    found = zip(shape, strides, row_major(shape), strict=True)
    return 0 in shape or all(extent == 1 or given == dense for extent, given, dense in found)

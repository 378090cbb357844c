"""Describes a tensor's memory as NumPy would."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..runtime.types import Shape
from .handle import Handle
from .views import row_major, view_strides


class Flags(NamedTuple):
    """What `ndarray.flags` says, for reading only."""

    c_contiguous: bool
    f_contiguous: bool
    writeable: bool
    owndata: bool
    aligned: bool = True

    @property
    def contiguous(self) -> bool:
        return self.c_contiguous

    def __getitem__(self, name: str) -> bool:  # type: ignore[override]
        short = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}
        return bool(getattr(self, short.get(name, name.lower())))


def element_strides(tensor: Handle) -> Sequence[int]:
    """The strides, in elements, that a view has in its row-major storage."""
    return view_strides(tensor._cell.node.shape, tensor._stages) or row_major(tensor.shape)


def flags_of(tensor: Handle) -> Flags:
    strides, shape = element_strides(tensor), tensor.shape
    return Flags(
        _is_row_major(shape, strides),
        _is_row_major(shape[::-1], strides[::-1]),
        not tensor._scalar and all(stage.writable for stage in tensor._stages),
        not tensor._stages,
    )


def _is_row_major(shape: Shape, strides: Sequence[int]) -> bool:
    found = zip(shape, strides, row_major(shape), strict=True)
    return 0 in shape or all(extent == 1 or given == dense for extent, given, dense in found)

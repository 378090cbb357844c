"""Describes a tensor's memory as NumPy would.

Storage is always row-major. An array in another order is a transposed view that owns its storage.
"""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..ops.movement import AxisMap, AxisView
from ..runtime.types import Shape
from .handle import Handle
from .views import Mapping, row_major

T = TypeVar("T", bound=Handle)

_ARRAYS = Handle, np.ndarray
_REORDERS = operator.attrgetter("reorders")
_NAMES = {"C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable"}
_NAMES |= {"A": "aligned", "X": "writebackifcopy", "B": "behaved", "CA": "carray", "FA": "farray"}


class _Lock(Mapping):
    """The last stage of a tensor that the user has made read-only."""

    __slots__ = ()


class Flags:
    """What `ndarray.flags` says. Only `writeable` can be set."""

    __slots__ = ("_tensor",)

    aligned = True
    writebackifcopy = False

    def __init__(self, tensor: Handle) -> None:
        self._tensor = tensor

    @property
    def c_contiguous(self) -> bool:
        return not self._tensor._stages or self._is_dense(1)

    @property
    def f_contiguous(self) -> bool:
        return self._is_dense(-1)

    def _is_dense(self, direction: int) -> bool:
        shape, given = self._tensor.shape[::direction], strides(self._tensor)[::direction]
        axes = zip(shape, given, row_major(shape, self._tensor.dtype.itemsize), strict=True)
        return 0 in shape or all(extent == 1 or step == dense for extent, step, dense in axes)

    @property
    def owndata(self) -> bool:
        return all(stage.owns for stage in self._tensor._stages)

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
            tensor._restage((*tensor._stages, _Lock(AxisView, same, writable=False, owns=True)))
        elif tensor._stages and type(tensor._stages[-1]) is _Lock:
            tensor._restage(tensor._stages[:-1])
        else:
            raise ValueError("a read-only view or a scalar can't be made writeable: copy it")

    contiguous, fortran = c_contiguous, f_contiguous
    behaved = property(lambda self: self.writeable)
    forc = property(lambda self: self.f_contiguous or self.c_contiguous)
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    carray = property(lambda self: self.writeable and self.c_contiguous)
    farray = property(lambda self: self.writeable and self.fnc)

    def __getitem__(self, name: str) -> bool:
        return bool(getattr(self, _NAMES.get(name, name.lower())))

    def __setitem__(self, name: str, value: bool) -> None:
        setattr(self, _NAMES.get(name, name.lower()), value)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {self[name]}\n" for name in [*_NAMES.values()][:6])


def strides(tensor: Handle) -> tuple[int, ...]:
    """The step along each axis, in bytes."""
    return tuple(tensor._strides(tensor._stages) or row_major(tensor.shape, tensor.dtype.itemsize))


def arranged(fresh: T, axes: Sequence[int]) -> T:
    """A new array like one that nothing else holds, with its axes from slowest to fastest."""
    maps = _transposes(fresh._shape, tuple(axes))
    if maps is None:
        return fresh._of(fresh._node) if fresh._stages else fresh
    rows = AxisView(fresh._node, maps[0])
    rows.arrangement = tuple(axes)  # type: ignore[assignment]
    storage = fresh._of(rows)
    owner = storage._view(Mapping(AxisView, maps[1], owns=True))
    owner._cell.base = weakref.ref(owner)
    return owner


@functools.lru_cache(256)
def _transposes(shape: Shape, axes: tuple[int, ...]) -> tuple[AxisMap, AxisMap] | None:
    """From an array to its storage and back, unless it is row-major."""
    long = [axis for axis in axes if shape[axis] > 1]
    if long == sorted(long) or 0 in shape:
        return None
    there = AxisMap.permuting(shape, axes)
    return there, AxisMap.permuting(there.shape, [axes.index(k) for k in range(len(axes))])


def order_letter(order: Any, like: Any = None) -> str:
    """A checked `order=`: C, F or K. `A` is F if `like` is column-major and not row-major too."""
    letter = "C" if order is None else str(order).upper()
    if letter not in (("C", "F") if like is None else ("C", "F", "A", "K")):
        known = "'C' or 'F'" if like is None else "'C', 'F', 'A' or 'K'"
        raise ValueError(f"order is {known}, not {order!r}")
    if letter == "A":
        return "F" if isinstance(like, _ARRAYS) and _flags(like).fnc else "C"
    return letter


def ordered(fresh: T, order: Any, like: Any = None) -> T:
    """A new array in the order that `order=` asks of a copy of `like`."""
    letter = (
        order if order == "C" or (order == "K" and like is not None) else order_letter(order, like)
    )
    axes: Sequence[int] = range(len(fresh._shape))
    if letter == "K" and is_reordered(like) and like.ndim == fresh.ndim > 1:
        steps = _steps(like)
        axes = axes if _flags(like).c_contiguous else sorted(axes, key=lambda k: -abs(steps[k]))
    elif letter != "F" and not fresh._stages:
        return fresh
    return arranged(fresh, axes[::-1] if letter == "F" else axes)


def following(fresh: T, *operands: Any, joined: bool = False) -> T:
    """A new array in the order of the operands that it was computed or `joined` from."""
    if len(fresh._shape) > 1:
        for each in operands:
            if is_reordered(each):
                return arranged(fresh, memory_order(operands, len(fresh._shape), joined))
    return fresh


def memory_order(
    operands: Iterable[Any], rank: int, joined: bool = False, core: int = 0
) -> tuple[int, ...]:
    """Broadcast operands' axes from slowest to fastest, but for the last `core` of each.

    Where two disagree, row-major wins.
    """
    kept = slice(-core or None)
    layouts = {(x.shape[kept], _steps(x)[kept]) for x in operands if isinstance(x, _ARRAYS)}
    return _order(rank, joined, *layouts)


@functools.lru_cache(256)
def _order(rank: int, joined: bool, *layouts: tuple[Shape, Shape]) -> tuple[int, ...]:
    """`concatenate` sorts from the other end than ufuncs, which shows in axes of one element."""
    way = -1 if joined else 1
    tables = [
        [0] * (rank - len(shape))
        + [way * (abs(s) + joined) * (n > 1) for n, s in zip(shape, steps, strict=True)]
        for shape, steps in layouts
    ]
    order: list[int] = []
    for axis in range(rank)[::-way]:
        place = 0
        for k, other in enumerate(order):
            votes = [moves[other] > moves[axis] for moves in tables if moves[other] * moves[axis]]
            if not all(votes):
                break
            place = k + 1 if votes else place
        order.insert(place, axis)
    return tuple(order[::way])


def is_reordered(value: Any) -> bool:
    """Whether a value is an array whose axes may not be in row-major order."""
    if isinstance(value, Handle):
        return True in map(_REORDERS, value._stages)
    return isinstance(value, np.ndarray) and not value.flags.c_contiguous


def _steps(array: Any) -> Shape:
    return strides(array) if isinstance(array, Handle) else array.strides


def _flags(array: Any) -> Any:
    return Flags(array) if isinstance(array, Handle) else array.flags

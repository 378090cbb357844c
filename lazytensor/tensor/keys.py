"""Reads what is written between a tensor's square brackets."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..ops.movement import AxisMap
from ..ops.node import Op, graph_lock
from ..runtime.types import BOOL, INT64, Shape
from .handle import Handle
from .operands import node_of
from .positions import at_hand, out_of_bounds

_PLAIN = frozenset({int, slice, type(None), type(Ellipsis)})
_VALID = (
    "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays "
    "are valid indices"
)


def basic_map(shape: Shape, parts: Sequence[Any]) -> AxisMap | None:
    """The index map of plain integers, slices, `None` and `...`; `None` for any other key."""
    extents: list[int] = []
    sources: list[tuple[int, int, int]] = []
    rank = len(shape)
    for place, part in enumerate(parts):
        axis = len(sources)
        if part is None:
            extents.append(1)
        elif part is Ellipsis:
            rest = parts[place + 1 :]
            if any(later is Ellipsis for later in rest):
                raise IndexError("an index can only have a single ellipsis ('...')")
            for extent in shape[axis : max(rank - sum(p is not None for p in rest), 0)]:
                sources.append((0, 1, len(extents)) if extent > 1 else (0, 0, 0))
                extents.append(extent)
        elif type(part) is not slice and type(part) is not int:
            return None
        elif axis == rank:
            raise IndexError(f"too many indices for a tensor of shape {shape}")
        elif type(part) is slice:
            start, stop, step = part.indices(shape[axis])
            count = len(range(start, stop, step))
            sources.append((start, step, len(extents)) if count > 1 else (start * count, 0, 0))
            extents.append(count)
        elif -shape[axis] <= part < shape[axis]:
            sources.append((part % shape[axis], 0, 0))
        else:
            raise out_of_bounds(part, axis, shape[axis])
    for extent in shape[len(sources) :]:
        sources.append((0, 1, len(extents)) if extent > 1 else (0, 0, 0))
        extents.append(extent)
    return AxisMap(tuple(extents), tuple(sources))


def is_plain(parts: Sequence[Any]) -> bool:
    """Whether `basic_map` takes these parts as they are."""
    return _PLAIN.issuperset(map(type, parts))


@dataclass
class Picker:
    """An index array or a mask, within a key."""

    node: Op
    axis: int
    """The first axis of the tensor that it indexes."""
    place: int
    """The same axis, once the rest of the key has been applied."""
    given: Any
    """What the user wrote."""

    @property
    def scalar(self) -> bool:
        """Whether it stands for a NumPy integer, which picks a view."""
        return getattr(self.given, "_scalar", False)

    @property
    def is_mask(self) -> bool:
        return self.node.dtype == BOOL


@dataclass
class Key:
    """Any key, as a view of the tensor and the arrays that then pick from the view."""

    axes: AxisMap
    pickers: list[Picker]
    adjacent: bool
    """Whether the picked axes stay in place. Otherwise NumPy moves them to the front."""
    element: bool
    """Whether a result with no axes is a scalar."""


def parse(shape: Shape, given: Sequence[Any]) -> Key:
    """Check a key against a shape."""
    parts = [_part(part) for part in given]
    if sum(part is Ellipsis for part in parts) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    spare = len(shape) - sum(map(_axes_taken, parts))
    if spare < 0:
        raise IndexError(f"too many indices for a tensor of shape {shape}")
    basic: list[Any] = []
    pickers = []
    axis = 0
    for part, original in zip(parts, given, strict=True):
        taken = spare if part is Ellipsis else _axes_taken(part)
        if isinstance(part, Op):
            place = sum(type(each) is not int for each in basic)
            pickers.append(Picker(part, axis, place, original))
            extents = zip(part.shape, shape[axis:], strict=False)
            if part.dtype == BOOL and any(own not in (0, extent) for own, extent in extents):
                raise IndexError(
                    f"a boolean index of shape {part.shape} does not match a tensor of "
                    f"shape {shape} from axis {axis}"
                )
            basic += [slice(None)] * taken or [None]
        else:
            basic += [slice(None)] * spare if part is Ellipsis else [part]
        axis += taken
    axes = basic_map(shape, basic)
    assert axes is not None
    places = [k for k, part in enumerate(parts) if isinstance(part, Op | int)]
    adjacent = not places or places[-1] - places[0] == len(places) - 1
    return Key(axes, pickers, adjacent, not any(part is Ellipsis for part in parts))


def _axes_taken(part: Any) -> int:
    if isinstance(part, Op) and part.dtype == BOOL:
        return part.ndim
    return part is not None and part is not Ellipsis


def _part(part: Any) -> Any:
    """One part of a key, as `None`, `...`, a slice, an `int` or a node."""
    if part is None or part is Ellipsis or type(part) is slice:
        return part
    if not isinstance(part, Handle | np.ndarray | bool | np.bool) and hasattr(part, "__index__"):
        try:
            return operator.index(part)
        except TypeError:
            pass
    try:
        node = node_of(part)
    except TypeError:
        raise IndexError(f"{_VALID}, not {type(part).__name__}") from None
    if not node.size and isinstance(part, list | tuple | range):
        return node_of(part, INT64)
    if node.dtype.kind not in "biu":
        raise IndexError(f"{_VALID}, not {node.dtype} values")
    if node.dtype != BOOL and getattr(part, "_scalar", False):
        with graph_lock:
            if found := at_hand(node):
                return int(found[0])
    return node

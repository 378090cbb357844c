"""Reads and writes the elements that a key names."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..ops.indexed import Gather, Scatter
from ..ops.movement import AxisMap, RangeSlice, broadcast_to, reshape
from ..ops.node import Op
from ..ops.origin import called, refuse_deferral
from ..ops.pointwise import Cond, broadcast_shapes
from ..runtime import versions
from ..runtime.types import DType, Shape
from .callers import needs_ndarrays
from .handle import Handle, _fitted
from .keys import Key, basic_map, is_plain, parse
from .layout import arranged, following, is_reordered, memory_order
from .operands import item_of, node_of
from .positions import checked, offsets, ramp, true_coordinates, true_offsets, widened
from .promotion import NUMBERS
from .swaps import copy_row, is_compiled, past_core
from .views import Mapping, Reshaping, Stage, row_major
from .writes import assign, update

T = TypeVar("T", bound=Handle)


class Selection(NamedTuple):
    """Index arrays on consecutive axes of a view, as `Gather` takes them."""

    axes: AxisMap
    first: int
    indices: Sequence[Op]

    def read(self, source: Op) -> Op:
        whole = self.axes == basic_map(source.shape, ())
        return Gather(source if whole else RangeSlice(source, self.axes), self.first, self.indices)

    def write(self, base: Op, value: Op, ufunc: np.ufunc | None = None) -> Op:
        """`base` after a value is stored in the selected elements, or combined into them."""
        extents, stop = self.axes.shape, self.first + len(self.indices)
        picked = broadcast_shapes("indexing", *(index.shape for index in self.indices))
        shape = (*extents[: self.first], *picked, *extents[stop:])
        value = _fitted(value, shape)
        if 0 in shape:
            return base
        layout = row_major(base.shape)
        start = sum(s[0] * stride for s, stride in zip(self.axes.sources, layout, strict=True))
        terms = []
        for axis, stride in enumerate(self.axes.strides(layout)):
            if self.first <= axis < stop:
                index = self.indices[axis - self.first]
                terms.append((widened(index, len(extents) - stop), stride))
            elif extents[axis] > 1:
                rank = len(shape) if axis < self.first else len(extents)
                terms.append((ramp(extents[axis], rank - axis - 1), stride))
        places, values = (
            reshape(broadcast_to(node, shape), (math.prod(shape),))
            for node in (offsets(start, terms), value)
        )
        return Scatter(base, places, values, ufunc)


class Picking(Stage):
    """A position on some axes that has yet to be computed, as in `x[x[:, 0].argmax()]`."""

    __slots__ = ("_claims", "_selection")
    holds_nodes = True

    def __init__(self, selection: Selection) -> None:
        super().__init__(selection.read, tuple(self._others(selection, selection.axes.shape)))
        self._selection = selection
        self._claims = [index.state.claim() for index in selection.indices]
        self.writable = True

    @staticmethod
    def _others(selection: Selection, values: Sequence[int]) -> list[int]:
        return [*values[: selection.first], *values[selection.first + len(selection.indices) :]]

    def write(self, source: Op, value: Op) -> Op:
        return self._selection.write(source, value)

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int] | None:
        return self._others(self._selection, self._selection.axes.strides(strides))


def get_item(tensor: T, key: Any) -> T:
    """`tensor[key]`."""
    parts = key if type(key) is tuple else (key,)
    axes = basic_map(tensor.shape, parts) if len(parts) == 1 or is_plain(parts) else None
    if axes is None:
        with called("getitem"):
            return _get_any(tensor, parse(tensor.shape, _parts(key)))
    if axes.shape or Ellipsis in parts:
        return tensor._view(Mapping(RangeSlice, axes))
    return _element_at(tensor, axes)


def _element_at(tensor: T, axes: AxisMap) -> T:
    if tensor._cell.loan is None:
        return tensor._of(RangeSlice(tensor._node, axes), True)
    return tensor._of(tensor._picked(lambda node: RangeSlice(node, axes)), True)


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _get_any(tensor: T, key: Key) -> T:
    if not key.pickers:
        if key.axes.shape or not key.element:
            return tensor._view(Mapping(RangeSlice, key.axes))
        return _element_at(tensor, key.axes)
    if _is_whole_mask(tensor, key):
        flat = reshape(RangeSlice(tensor._node, key.axes), (tensor.size,))
        return tensor._of(Gather(flat, 0, [true_offsets(key.pickers[0].node)]))
    selection = _select(tensor.shape, key)
    if all(picker.scalar and not picker.is_mask for picker in key.pickers):
        stage = Picking(selection)
        if stage.shape or not key.element:
            return tensor._view(stage)
    node = tensor._picked(selection.read)
    fresh = tensor._of(node, key.element and not node.shape)
    if len(selection.indices) == len(selection.axes.shape):
        return following(fresh, *(picker.given for picker in key.pickers if not picker.is_mask))
    if node.ndim > 1 and (selection.first or is_reordered(tensor)):
        return arranged(fresh, _layout(tensor, selection, node.ndim))
    return fresh


def _is_whole_mask(tensor: Handle, key: Key) -> bool:
    first = key.pickers[0]
    return first.is_mask and first.node.shape == key.axes.shape == tensor.shape


def _layout(tensor: Handle, selection: Selection, rank: int) -> list[int]:
    """NumPy puts the picked axes slowest in memory, and keeps the order of the others."""
    first, count = selection.first, len(selection.indices)
    view = tensor._view(Mapping(RangeSlice, selection.axes))
    growth = rank - view.ndim
    others = [k for k in memory_order([view], view.ndim) if not first <= k < first + count]
    return [*range(first, first + count + growth), *(k + growth * (k > first) for k in others)]


def _select(shape: Shape, key: Key) -> Selection:
    """Evaluate a key's masks, check its indices and bring their axes together."""
    places: list[int] = []
    indices: list[Op] = []
    for picker in key.pickers:
        if picker.is_mask:
            indices += true_coordinates(picker.node)
        else:
            indices.append(picker.node)
        places += range(picker.place, picker.place + len(indices) - len(places))
    try:
        picked = broadcast_shapes("indexing", *(index.shape for index in indices))
    except ValueError as error:
        raise IndexError(*error.args) from None
    for picker in key.pickers:
        if not picker.is_mask:
            index = broadcast_to(picker.node, picked) if 0 in picked else picker.node
            indices[places.index(picker.place)] = checked(index, picker.axis, shape[picker.axis])
    if key.adjacent or not places:
        return Selection(key.axes, places[0] if places else 0, indices)
    order = [*places, *(axis for axis in range(len(key.axes.shape)) if axis not in places)]
    return Selection(key.axes.then(AxisMap.permuting(key.axes.shape, order)), 0, indices)


def set_item(tensor: Handle, key: Any, value: Any) -> None:
    """`tensor[key] = value`."""
    if tensor._scalar:
        # The array API has no scalars, so the libraries that use it write into any 0-d result.
        if not needs_ndarrays(past_core()):
            assign(tensor, tensor._node)
        tensor = tensor._on(tensor._cell)
    parts = _parts(key)
    axes = basic_map(tensor.shape, parts) if is_plain(parts) else None
    if axes is not None:
        view = tensor._view(Mapping(RangeSlice, axes))
        shared = isinstance(value, Handle) and value._cell is view._cell
        if shared and type(key) is int and is_compiled(caller := past_core()):
            return copy_row(view, value, caller)
        if not axes.shape and type(value) not in NUMBERS and Ellipsis not in parts:
            value = _element(value, view.dtype)
        _set_view(view, value)
    else:
        with called("setitem"):
            _set_any(tensor, parse(tensor.shape, parts), value)


def _element(value: Any, dtype: DType) -> Any:
    """A value for one element, which NumPy converts more strictly than one for a slice."""
    if isinstance(value, Handle):
        if value.shape and value.size == 1 and versions.ELEMENT_TAKES_ARRAY:
            refuse_deferral()
            message = "setting an array element with an array is an error from NumPy 2.4"
            warnings.warn(message, DeprecationWarning, stacklevel=2)
        elif value.shape:
            raise ValueError(f"setting an array element with a sequence of shape {value.shape}")
        return value
    element = np.empty((), dtype)
    element[()] = value
    return element


def _set_view(view: Handle, value: Any) -> None:
    # `x[key] += y` has written through the view already, and then assigns it to itself.
    if not (isinstance(value, Handle) and _same_elements(view, value)):
        assign(view, item_of(value, view.dtype))


def _same_elements(view: Handle, other: Handle) -> bool:
    if view._cell is not other._cell or len(view._stages) != len(other._stages):
        return False
    pairs = zip(view._stages, other._stages, strict=True)
    return all(mine.writable and mine.shows_same(theirs) for mine, theirs in pairs)


def _set_any(tensor: Handle, key: Key, given: Any) -> None:
    if not key.pickers:
        return _set_view(tensor._view(Mapping(RangeSlice, key.axes)), given)
    basic = all(picker.scalar and not picker.is_mask for picker in key.pickers)
    value = (item_of if basic else node_of)(given, tensor.dtype)
    mask, *others = key.pickers
    if value.ndim > 1 and not others and key.element and _is_whole_mask(tensor, key):
        raise TypeError(f"a mask of all axes takes a scalar or a vector, not shape {value.shape}")
    after = len(key.axes.shape) - mask.place - max(mask.node.ndim, 1)
    varying = value.shape[: max(value.ndim - after, 0)] if key.adjacent else value.shape
    if mask.is_mask and not others and math.prod(varying) == 1:
        # Every picked position gets the same value, so the mask needn't be evaluated.
        value = _fitted(value, key.axes.shape[len(key.axes.shape) - after :])
        view = tensor._view(Mapping(RangeSlice, key.axes))
        where = widened(mask.node, after)
        return update(view, lambda before: Cond(where, value, before) if where.size else before)
    if _is_whole_mask(tensor, key) and not tensor._stages:
        picked = Selection(AxisMap.permuting((tensor.size,), [0]), 0, [true_offsets(mask.node)])
        return scatter(tensor._view(Reshaping((tensor.size,))), picked, value)
    scatter(tensor, _select(tensor.shape, key), value)


def combine_at(tensor: Handle, key: Any, value: Op, ufunc: np.ufunc) -> None:
    """`ufunc.at`, for a value of the tensor's dtype."""
    scatter(tensor, _select(tensor.shape, parse(tensor.shape, _parts(key))), value, ufunc)


def scatter(tensor: Handle, selection: Selection, value: Op, ufunc: np.ufunc | None = None) -> None:
    """Write into selected elements: straight into the storage, if the tensor is a plain view."""
    stages = tensor._stages
    if len(stages) == 1 and type(stages[0]) is Mapping and stages[0].writable:
        selection = selection._replace(axes=stages[0].axes.then(selection.axes))
        tensor = tensor._on(tensor._cell)
    update(tensor, lambda before: selection.write(before, value, ufunc))

"""Functions that give views: the same elements, in another shape or order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from ...ops import movement, pointwise
from ...ops.coordinates import replaced
from ...ops.movement import AxisMap, AxisView, Flip, Windows
from ...ops.origin import operation
from ...runtime.types import Shape
from ...tensor.layout import memory_order, order_letter
from ...tensor.tensor import Tensor
from ...tensor.views import Mapping, Reshaping, Stage
from ..arguments import ArrayLike, Axes, ShapeLike, axes_of, axis_of, integers, shape_of
from ..arrays.creation import asarray
from ..reductions.folding import reduced_axes

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "expand_dims",
    "flip",
    "fliplr",
    "flipud",
    "moveaxis",
    "pack_downsample",
    "permute_dims",
    "ravel",
    "reshape",
    "rot90",
    "sliding_window_view",
    "squeeze",
    "swapaxes",
    "transpose",
]


def sliced(x: Tensor, axis: int, start: Any, stop: Any, step: int | None = None) -> Tensor:
    """A slice of one checked axis."""
    return x[(*[slice(None)] * axis, slice(start, stop, step))]


def _shown(given: ArrayLike, x: Tensor, stage: Stage) -> Tensor:
    """A view of `x`, which is `given` as an array. A scalar that gains no axis stays a scalar."""
    view = x._view(stage)
    return view[()] if not stage.shape and isinstance(given, Tensor) and given._scalar else view


def reshape(
    a: ArrayLike, /, shape: ShapeLike, order: str | None = "C", *, copy: bool | None = None
) -> Tensor:
    """The same elements under another shape, in which one extent may be -1.

    The result is a view wherever NumPy's would be.
    """
    x, given = asarray(a), integers("reshape", shape)
    if order != "C" and (letter := order_letter(order, x)) != "C":
        if letter == "K":
            raise ValueError("reshape: order is 'C', 'F' or 'A', not 'K'")
        return reshape(x.T, given[::-1], copy=copy).T
    known = math.prod([extent for extent in given if extent >= 0])
    extents = tuple([x.size // (known or 1) if extent < 0 else extent for extent in given])
    unknown = sum([extent < 0 for extent in given])
    if unknown > bool(known) or math.prod(extents) != x.size:
        raise ValueError(f"reshape: cannot reshape {x.shape}, of size {x.size}, into {given}")
    if copy:
        return Tensor._of(movement.reshape(x._node, extents))
    if extents == x.shape:
        return x[...]
    shaped = _shown(a, x, Reshaping(extents))
    if copy is False and shaped._cell is not x._cell:
        raise ValueError(f"reshape: copy=False, but this view can't become {given} without a copy")
    return shaped


def ravel(a: ArrayLike, order: str | None = "C") -> Tensor:
    """The elements on one axis: a view if they are contiguous, and otherwise a copy."""
    x = asarray(a)
    if order != "C" and (letter := order_letter(order, x)) != "C":
        x = transpose(x, memory_order([x], x.ndim) if letter == "K" else None)
    return reshape(x, x.size, copy=None if not x._stages or x.flags.c_contiguous else True)


def transpose(a: ArrayLike, axes: Axes = None) -> Tensor:
    """A view with the axes in this order, or reversed."""
    x = asarray(a)
    order = range(x.ndim)[::-1] if axes is None else axes_of("transpose", axes, x.shape)
    if len(order) != x.ndim:
        raise ValueError(f"transpose: axes {axes} don't match shape {x.shape}")
    return _shown(a, x, Mapping(AxisView, AxisMap.permuting(x.shape, order)))


permute_dims = transpose


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Tensor:
    """A view with two axes swapped."""
    x = asarray(a)
    first, second = axis_of("swapaxes", axis1, x.shape), axis_of("swapaxes", axis2, x.shape)
    return transpose(x, [{first: second, second: first}.get(k, k) for k in range(x.ndim)])


def moveaxis(a: ArrayLike, source: ShapeLike, destination: ShapeLike) -> Tensor:
    """A view with some axes in new places, and the others in their old order."""
    x = asarray(a)
    moved, places = (axes_of("moveaxis", axes, x.shape) for axes in (source, destination))
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: {source} and {destination} differ in length")
    others = (axis for axis in range(x.ndim) if axis not in moved)
    placed = dict(zip(places, moved, strict=True))
    return transpose(x, [placed[k] if k in placed else next(others) for k in range(x.ndim)])


def squeeze(a: ArrayLike, axis: Axes = None) -> Tensor:
    """A view without some axes of length 1, or without all of them."""
    x = asarray(a)
    if axis is None:
        axis = [k for k, extent in enumerate(x.shape) if extent == 1]
    gone = reduced_axes("squeeze", axis, x.shape)
    if any(x.shape[k] != 1 for k in gone):
        raise ValueError(f"squeeze: axis {axis} of shape {x.shape} does not have length 1")
    key = [0 if k in gone else range(extent) for k, extent in enumerate(x.shape)]
    return _shown(a, x, Mapping(AxisView, AxisMap.slicing(key)))


def expand_dims(a: ArrayLike, axis: ShapeLike = 0) -> Tensor:
    """A view with new axes of length 1, at these places in the result."""
    x = asarray(a)
    rank = x.ndim + len(integers("expand_dims", axis))
    new = normalize_axis_tuple(integers("expand_dims", axis), rank, "expand_dims")
    old = map(range, x.shape)
    key = [None if k in new else next(old) for k in range(rank)]
    return x._view(Mapping(AxisView, AxisMap.slicing(key)))


def _at_least(arrays: Sequence[ArrayLike], new_axes: Sequence[tuple[int, ...]]) -> Any:
    """The arrays, with new axes at the places listed for each rank that is too low."""
    found = [
        expand_dims(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x
        for x in map(asarray, arrays)
    ]
    return found[0] if len(found) == 1 else tuple(found)


def atleast_1d(*arys: ArrayLike) -> Any:
    """Each array with at least one axis."""
    return _at_least(arys, [(0,)])


def atleast_2d(*arys: ArrayLike) -> Any:
    """Each array with at least two axes. A vector becomes a row."""
    return _at_least(arys, [(0, 1), (0,)])


def atleast_3d(*arys: ArrayLike) -> Any:
    """Each array with at least three axes."""
    return _at_least(arys, [(0, 1, 2), (0, 2), (2,)])


def flip(m: ArrayLike, axis: Axes = None) -> Tensor:
    """A view with some axes reversed, or all of them."""
    x = asarray(m)
    axes = axes_of("flip", axis, x.shape)
    if not x.shape:
        return x[()]
    key = [range(extent)[:: -1 if k in axes else 1] for k, extent in enumerate(x.shape)]
    return x._view(Mapping(Flip, AxisMap.slicing(key)))


def fliplr(m: ArrayLike) -> Tensor:
    """A view with axis 1 reversed."""
    return flip(m, 1)


def flipud(m: ArrayLike) -> Tensor:
    """A view with axis 0 reversed."""
    return flip(m, 0)


@operation
def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """A view turned by `k` right angles, from the first of two axes towards the second."""
    x = asarray(m)[...]
    first, second = axes_of("rot90", axes, x.shape)
    for _ in range(k % 4):
        x = swapaxes(flip(x, second), first, second)
    return x


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that these broadcast to."""
    checked = (shape_of("broadcast_shapes", shape) for shape in shapes)
    return pointwise.broadcast_shapes("broadcast_shapes", *checked)


def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> Tensor:
    """A read-only view at a larger shape."""
    x, extents = asarray(array), shape_of("broadcast_to", shape)
    if pointwise.broadcast_shapes("broadcast_to", x.shape, extents) != extents:
        raise ValueError(f"broadcast_to: shape {x.shape} does not broadcast to {extents}")
    return x._view(Mapping(AxisView, AxisMap.broadcasting(x.shape, extents), writable=False))


def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Tensor, ...]:
    """The arrays at their common shape, as views."""
    tensors = [asarray(arg) for arg in args]
    shape = pointwise.broadcast_shapes("broadcast_arrays", *(x.shape for x in tensors))
    return tuple(
        x if x.shape == shape else x._view(Mapping(AxisView, AxisMap.broadcasting(x.shape, shape)))
        for x in tensors
    )


class _Windowing(Stage):
    """Every run of some elements along one axis, on a new last axis."""

    __slots__ = ("_axis",)

    def __init__(self, shape: Shape, width: int, axis: int) -> None:
        extents = replaced(shape, axis, shape[axis] - width + 1)
        super().__init__(lambda source: Windows(source, width, axis), (*extents, width))
        self._axis = axis

    def strides(self, shape: Shape, strides: Sequence[int]) -> Sequence[int] | None:
        return [*strides, strides[self._axis]]


@operation
def sliding_window_view(
    x: ArrayLike, window_shape: ShapeLike, axis: Axes = None, *, subok: bool = False
) -> Tensor:
    """A read-only view of every window of this shape, with the window's axes last."""
    name, view = "sliding_window_view", asarray(x)
    widths, shape = shape_of(name, window_shape), view.shape
    axes = (
        range(view.ndim)
        if axis is None
        else [axis_of(name, k, shape) for k in integers(name, axis)]
    )
    if len(axes) != len(widths):
        raise ValueError(f"{name}: window {widths} needs one extent for each of {len(axes)} axes")
    for width, along in zip(widths, axes, strict=True):
        if width > view.shape[along]:
            raise ValueError(f"{name}: window {widths} is larger than shape {shape}")
        view = view._view(_Windowing(view.shape, width, along))
    return view


@operation
def pack_downsample(x: ArrayLike, factor: int) -> Tensor:
    """(rows, cols) as (rows / factor, cols * factor): each run of rows becomes one row."""
    tensor, (count,) = asarray(x), integers("pack_downsample", factor)
    if tensor.ndim != 2:
        raise ValueError(f"pack_downsample: needs shape (rows, cols), not {tensor.shape}")
    rows, columns = tensor.shape
    if count < 1 or rows % count:
        raise ValueError(
            f"pack_downsample: the factor must be positive and divide {rows} rows, not {count}"
        )
    return reshape(tensor, (rows // count, columns * count))

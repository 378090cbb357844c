"""A tensor as text: `repr` and `str`."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from ..ops.movement import Mapped, Reshape
from ..ops.node import Op
from ..regions.sets import Box, Positions
from ..regions.walker import read
from ..runtime.settings import settings
from ..runtime.types import Array, Shape
from ..tensor.handle import Handle
from .preview import UnavailableError, preview

_PREFIX = "Tensor("
# `repr` evaluates a scalar that involves no array with more elements than this.
_MOST_EVALUATED = 2**24


def represent(tensor: Handle) -> str:
    """The corner values, shape, dtype and state; for a scalar, NumPy's text."""
    node = tensor._node
    if tensor._scalar:
        with contextlib.suppress(UnavailableError):
            return repr(_scalar_value(tensor))
    values = corner_text(node, separator=", ", prefix=_PREFIX, suffix=",")
    facts = f"shape={node.shape}, dtype={node.dtype}, {state(node)})"
    text = f"{_PREFIX}{values},"
    fits = len(text.rpartition("\n")[2]) + len(facts) < np.get_printoptions()["linewidth"]
    return f"{text} {facts}" if fits else f"{text}\n{' ' * len(_PREFIX)}{facts}"


def _scalar_value(tensor: Handle) -> Any:
    """A list of scalars prints by `repr`, so one that is only slow to preview is evaluated."""
    try:
        return preview(tensor._node, ())[()]
    except UnavailableError as reason:
        if tensor._node.reach > _MOST_EVALUATED or reason.__context__ is not None:
            raise
    return tensor.numpy()[()]


def show(tensor: Handle) -> str:
    """The values as NumPy prints them, whatever they cost."""
    if tensor.size <= np.get_printoptions()["threshold"] or not tensor.shape:
        return str(tensor.numpy()[()] if tensor._scalar else tensor.numpy())
    node = tensor._node
    box = Box(_corner_positions(node.shape))
    try:
        corners = preview(node, box.axes)
    except UnavailableError:
        if node.nbytes <= settings.memory_limit // 4 and node.reach <= settings.memory_limit:
            node.enqueue().wait()
        corners = read(node, box.at).reshape(box.shape)
    return _format_corners(corners, node.shape)


def corner_text(node: Op, **layout: Any) -> str:
    """The values that NumPy would print, or the reason why they aren't shown."""
    try:
        return _format_corners(preview(node, _corner_positions(node.shape)), node.shape, **layout)
    except UnavailableError as reason:
        return f"<{reason}>"


def state(node: Op) -> str:
    """`pending`, or where the values are. A view of stored values is where they are."""
    while node.buffer is None and isinstance(node, Mapped | Reshape):
        node = node.inputs[0]
    return "pending" if node.buffer is None else f"on {node.buffer.platform.device}"


def _corner_positions(shape: Shape) -> tuple[Positions, ...]:
    """The positions on each axis that NumPy would print."""
    options = np.get_printoptions()
    edge = max(options["edgeitems"], 1)
    summarised = np.prod(shape) > options["threshold"]
    return tuple(
        np.r_[:edge, extent - edge : extent] if summarised and extent > 2 * edge else range(extent)
        for extent in shape
    )


def _format_corners(corners: Array, shape: Shape, **layout: Any) -> str:
    """NumPy's text for an array of this shape, given the elements that it would print."""
    if corners.shape == shape:
        return np.array2string(corners, **layout)
    # NumPy writes its dots in place of whatever lies between the edges.
    for axis, (shown, extent) in enumerate(zip(corners.shape, shape, strict=True)):
        if shown < extent:
            corners = np.insert(corners, shown // 2, 0, axis)
    return np.array2string(corners, threshold=0, **layout)

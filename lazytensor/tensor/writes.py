"""Stores a computed node in the array that the user named."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..ops.node import Op
from ..ops.pointwise import broadcast_shapes, cast
from .devices import pinned
from .handle import Handle
from .promotion import check_cast
from .tracing import refuse_if_tracing


def assign(target: Handle, value: Op) -> None:
    """Write a node of the target's dtype."""
    _refuse_scalar(target)
    target._assign(_beside(target, value))


def update(target: Handle, change: Callable[[Op], Op]) -> None:
    """Write a function of the target's current node, losing no write that another thread makes.

    `change` only builds nodes, since it is called again if the target is written meanwhile.
    """
    _refuse_scalar(target)
    target._update(lambda current: _beside(target, change(current)))


def _refuse_scalar(target: Handle) -> None:
    if target._scalar:
        raise TypeError("a scalar result can't be written into: make an array of it with asarray")


def _beside(target: Handle, value: Op) -> Op:
    """A value on the target's device."""
    pin = target._cell.node.pin
    if pin is not None and value.pin != pin:
        if value.pin is not None and value.pin.removesuffix(":0") != pin.removesuffix(":0"):
            raise ValueError(
                f"a write mixes tensors pinned to {pin!r} and {value.pin!r}: "
                "move one with to_device"
            )
        value = pinned(value, pin)
    return value


def write_output(name: str, out: Any, value: Op, casting: str = "same_kind") -> None:
    """Write a result into `out=`: lazily into a tensor, and at once into a NumPy array."""
    if not isinstance(out, Handle | np.ndarray):
        raise TypeError(f"{name}: out must be a tensor or a NumPy array, not {type(out).__name__}")
    check_cast(name, value.dtype, out.dtype, casting)
    if value.shape != out.shape and broadcast_shapes(name, value.shape, out.shape) != out.shape:
        raise ValueError(
            f"{name}: a result of shape {value.shape} doesn't fit an output of shape {out.shape}"
        )
    if isinstance(out, Handle):
        assign(out, cast(value, out.dtype))
    else:
        refuse_if_tracing("a write into a NumPy array")
        np.copyto(out, value.read(), "unsafe")

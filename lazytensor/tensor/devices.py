"""Pins nodes to devices."""

from __future__ import annotations

from typing import TypeAlias

from ..engine.evaluation import flush
from ..ops.node import Op
from ..ops.pointwise import Cast
from ..runtime import selector
from ..runtime.platform import Platform

Device: TypeAlias = Platform | str | None
"""A platform, a name such as `cuda:1`, or `auto`. `None` leaves a tensor's device as it is."""


def pin_of(device: Platform | str) -> str | None:
    """The checked pin that a device stands for. NumPy's one device, `cpu`, is `host`."""
    if isinstance(device, Platform):
        return device.device
    if device == "auto":
        return None
    name = "host" if device == "cpu" else device
    selector.named(name)
    return name


def pinned(node: Op, device: Device) -> Op:
    """The node's values on a device: the node itself, if it is there already."""
    if device is None or (pin := pin_of(device)) == node.pin:
        return node
    if node.pin is not None and node.buffer is None:
        # The work so far belongs on the device that is being left.
        flush(node)
    moved = Cast(node, node.dtype)
    moved.pin = pin
    return moved

"""Decides from where a tensor is lent to another library, and whether it can be."""

from __future__ import annotations

from typing import Any

from ..runtime import pool, selector
from ..runtime.platform import Platform
from ..tensor.layout import Flags
from ..tensor.partial_loans import kind_for
from ..tensor.tensor import Tensor
from ..tensor.tracing import refuse_if_tracing
from .strided import Strided


def home(tensor: Tensor) -> Platform:
    """Evaluate a tensor, and say where it is lent from: a CUDA device, or else the host."""
    refuse_if_tracing("an export")
    cell = tensor._cell
    if (loan := cell.loan) is not None and not loan.is_over:
        return loan.platform
    shown = tensor if tensor._is_lent_packed else tensor._on(cell)
    buffer = shown._node.buffer or shown.enqueue()
    if buffer._failure is not None:
        raise buffer._failure
    platform = selector.named(cell.node.pin) if cell.node.pin else buffer.platform
    return platform if platform.name == "cuda" else selector.named("host")


def obstacle(tensor: Tensor) -> str | None:
    """Why a tensor that `home` has evaluated can only be exported as a copy, if that is so."""
    if not Flags(tensor).writeable:
        return "it is read-only, and consumers ignore that flag"
    if tensor._is_lent_packed:
        return "it is a view of an array that is too large to store"
    if (strided := Strided.of_view(tensor)) is None:
        return "it is a view in another dtype"
    if any(stride < 0 for stride in strided.strides):
        return "it has a negative stride, which consumers mishandle"
    return None


def exported(tensor: Tensor, platform: Platform, shared: bool) -> Any:
    """A platform's data: a loan of the tensor's whole storage, or else a copy of its values."""
    if platform.memory == "host":
        if not shared:
            return pool.copy(tensor.numpy())
        return tensor._cell.lend(platform, kind_for(tensor._cell), tensor._stages)
    from . import cuda

    if shared:
        return tensor._cell.lend(platform, cuda.DeviceLoan)
    node = tensor._node
    return cuda.guarded(platform, cuda.copy_of(node.buffer or tensor.enqueue(), platform))

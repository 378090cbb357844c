"""Evaluates several tensors at once."""

from __future__ import annotations

from ...runtime.buffer import Buffer
from ...runtime.selector import PlatformLike
from ...tensor.handle import enqueue_all
from ...tensor.tensor import Tensor

__all__ = ["enqueue"]


def enqueue(*tensors: Tensor, platform: PlatformLike | None = None) -> list[Buffer]:
    """Start computing several tensors, sharing their work, and return a `Buffer` for each."""
    for each in tensors:
        if not isinstance(each, Tensor):
            raise TypeError(
                f"enqueue takes tensors, and a platform by keyword, not {type(each).__name__}"
            )
    return list(map(Tensor._handed, tensors, enqueue_all(tensors, platform)))

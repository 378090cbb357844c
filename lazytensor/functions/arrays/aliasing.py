"""Whether a write through one tensor shows in another."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ops.leaves import Linear
from ...ops.movement import reshape
from ...runtime.types import Array
from ...tensor.tensor import Tensor
from ...tensor.views import Converting
from ..arguments import ArrayLike

__all__ = ["may_share_memory", "shares_memory"]


def may_share_memory(a: ArrayLike, b: ArrayLike, /, max_work: Any = None) -> bool:
    """Whether two tensors are views of one array. Beside a NumPy array, a tensor is evaluated."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a._cell is b._cell and bool(a.size and b.size) and not a._scalar
    return np.may_share_memory(np.asarray(a), np.asarray(b))


def shares_memory(a: ArrayLike, b: ArrayLike, /, max_work: Any = None) -> bool:
    """Whether two tensors show a common element. A view in another dtype counts as showing all."""
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        return np.shares_memory(np.asarray(a), np.asarray(b))
    if not may_share_memory(a, b):
        return False
    if not (a._stages and b._stages) or Converting in map(type, a._stages + b._stages):
        return True
    return bool(np.isin(_offsets(a), _offsets(b)).any())


def _offsets(view: Tensor) -> Array:
    """Where in its storage each element of a view is."""
    storage = view._cell.node
    node = reshape(Linear(storage.size), storage.shape)
    for stage in view._stages:
        node = stage.node(node)
    return node.read()

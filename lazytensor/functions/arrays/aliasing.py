"""Whether a write through one tensor shows in another."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from ...tensor.layout import strides
from ...tensor.tensor import Tensor
from ...tensor.views import view_offset
from ..arguments import ArrayLike

__all__ = ["may_share_memory", "shares_memory"]

_SOME_ADDRESS = 4096


def may_share_memory(a: ArrayLike, b: ArrayLike, /, max_work: Any = None) -> bool:
    """Whether the spans of two arrays overlap. Beside a NumPy array, a tensor is evaluated."""
    return shares_memory(a, b, max_work or 0)


def shares_memory(a: ArrayLike, b: ArrayLike, /, max_work: Any = None) -> bool:
    """Whether two arrays show a common byte. Beside a NumPy array, a tensor is evaluated."""
    ask: Any = np.may_share_memory if max_work == 0 else np.shares_memory
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        return bool(ask(np.asarray(a), np.asarray(b), max_work))
    return a._cell is b._cell and not a._scalar and bool(ask(_outline(a), _outline(b), max_work))


def _outline(view: Tensor) -> Any:
    """An array with a view's offset and strides, but no memory: NumPy compares only addresses."""
    address = _SOME_ADDRESS + view_offset(view._cell.node, view._stages)
    layout = {"shape": view.shape, "strides": strides(view), "typestr": f"V{view.itemsize}"}
    return SimpleNamespace(__array_interface__={**layout, "data": (address, True), "version": 3})

"""Keeps `x[mask]` at the shape of `x`, so that `x[mask] = f(y[mask])` needn't count the mask.

Such a value has its `mask` beside it, and only elementwise calls take it. If one outlives its
passage, its elements are picked when it is next used.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...ops.origin import Origin, attributed, called
from ...ops.pointwise import Cond
from ...runtime.types import BOOL
from ...tensor.deferral import ARITHMETIC, GET, SET, Value
from ...tensor.indexing import get_item
from ...tensor.intake import constant
from ...tensor.operands import node_of
from ...tensor.tensor import Tensor
from ...tensor.writes import update


def pick(tensor: Tensor, mask: Tensor) -> Tensor:
    return Tensor._of(tensor._node)


def put(tensor: Tensor, mask: Tensor, picked: Tensor) -> None:
    with called("setitem"):
        where, value = mask._node, node_of(picked, tensor.dtype)
        update(tensor, lambda before: Cond(where, value, before))


def masked(
    lazy: Callable[..., Any], way: int, args: Sequence[Any], values: list[Value]
) -> tuple[Callable[..., Any], Value | None] | None:
    """What stands for a call, with the mask of its result. `None` if it needs a real pick."""
    masks = {each.mask for each in values if each.shape}
    # A list would broadcast against the shape of the whole.
    if any(masks) and any(type(each) in (list, tuple) for each in args):
        return None
    if way >= GET and type(args[1]) is Value:
        array, mask = args[:2]
        if mask.dtype == BOOL and mask.shape == array.shape and mask.size > 1:
            if way == GET and masks == {None}:
                return pick, mask
            if way == SET and [each.mask for each in values] == [None, None, mask]:
                return put, None
    if masks <= {None}:
        return lazy, None
    return (lazy, masks.pop()) if way == ARITHMETIC and len(masks) == 1 else None


class Unpicked:
    """What a tensor has in place of a cell, until its elements are picked."""

    writer = None

    def __init__(self, whole: Tensor, mask: Tensor, origin: Origin) -> None:
        self._whole, self._mask, self._origin = whole, Tensor._of(mask._node), origin
        self.passage = type(None)

    def picked(self) -> Tensor:
        with attributed(self._origin):
            # A floating-point error is no cause for a warning once a `where` has discarded it.
            whole = self._whole._node
            kept = Cond(self._mask._node, whole, constant(0, whole.dtype))
            return get_item(Tensor._of(kept), self._mask)

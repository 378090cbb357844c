"""Raises floating-point errors at the call, while `errstate` asks for more than a warning."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..ops.graph import reachable
from ..ops.indexed import Scatter
from ..ops.leaves import Parameter
from ..ops.library import MatMul
from ..ops.node import Op, graph_lock
from ..ops.origin import enacted
from ..ops.pointwise import Cast, Cond, Tabled
from ..ops.reduction import Reduce, Scan
from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.errors import TraceError
from ..runtime.flags import is_strict
from .direct import unshared
from .evaluation import choose_target, enqueue, is_nested, store
from .policy import is_affordable

__all__ = ["check", "is_strict"]

_ARITHMETIC = Tabled, Cast, Reduce, Scan, MatMul


def check(root: Op) -> None:
    """Compute in NumPy, under the user's `errstate`, the arithmetic that one call has built."""
    # Only stand-ins meet a strict `errstate` in a deferred call, and they have no values.
    if enacted.get():
        return
    new = reachable([root], lambda node: node.inputs if node.state.is_new else ())
    # A ufunc's `where=` leaves the other elements alone.
    conditions = [node for node in new if type(node) is Cond and node.state.is_new]
    masks = {each: n.inputs[0] for n in conditions for each in (n.inputs[1], _uncast(n.inputs[1]))}
    for node in new:
        combines = isinstance(node, Scatter) and node.ufunc is not None
        if node.state.is_new and (combines or isinstance(node, _ARITHMETIC)):
            if is_affordable(node):
                _compute(node, masks.get(node))
            elif any(type(each) is Parameter for each in reachable([node], lambda n: n.inputs)):
                raise TraceError("jit: errstate can't raise inside a trace: set it around the call")


def _uncast(node: Op) -> Op:
    return node.inputs[0] if type(node) is Cast and node.state.is_new else node


def _compute(node: Op, mask: Op | None) -> None:
    operands: list[Any] = [buffer.numpy() for buffer in enqueue(node.inputs)]
    if mask is not None and isinstance(node, Tabled | Cast):
        *operands, where = np.broadcast_arrays(*operands, mask.read())
        node.apply(*[operand[where] for operand in operands])
        return
    values = unshared(node.apply, *operands)
    if choose_target([node], None) in (None, "host") and not is_nested():
        with graph_lock:
            buffer = Buffer(selector.named("host"), values, node.shape, node.dtype)
            store([node], [buffer], node.inputs, 1)

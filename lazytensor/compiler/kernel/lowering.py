"""An element of a node as a kernel's value, given the values that it reads."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ...ops import table
from ...ops.coordinates import Window, ravel
from ...ops.leaves import Linear
from ...ops.node import Op
from ...ops.patchwork import Patchwork
from ...ops.pointwise import Bitcast, Cast, Check, Cond
from ...ops.random import Random
from ...ops.reduction import Fold
from ...regions.index import Index, Var
from ...runtime.types import kind
from ..plan.elements import At
from ..plan.primitives import Inside, Running
from . import arithmetic, values
from .arithmetic import Operation
from .draws import drawn
from .values import FALSE, TRUE, Value, formula, select


def combined(
    node: Op,
    at: At,
    loops: Sequence[Var],
    operands: Sequence[Value],
    each_term: Callable[[Value], Value] | None = None,
) -> Value:
    """What is not a primitive applies its row to its reads, and folds them over `loops`."""
    if operands and node.row:
        operands = [arithmetic.applied(node.row, node.inputs[0].dtype, node.dtype, *operands)]
    match node:
        case Fold() if operands:
            return _folded(node, each_term(operands[0]) if each_term else operands[0], loops)
        case Fold():
            empty = Operation(node.fold, node.dtype).identity
            return formula(arithmetic.computed_type(node.dtype), empty)
        case Running():
            (along,) = at[node.axis].free
            return values.scan(
                Operation(node.fold, node.dtype), arithmetic.truth(operands[0]), along
            )
        case Linear():
            return values.position(at[0])
        case Inside():
            return _inside(at, node.window)
        case Random():
            return drawn(node, Index.of(ravel(at, node.shape)), *operands)
        case Cast():
            return arithmetic.converted(operands[0], node.inputs[0].dtype, node.dtype)
        case Bitcast():
            return arithmetic.reinterpreted(operands[0], node.inputs[0].dtype, node.dtype)
        case Check():
            return select(operands[1], operands[0], arithmetic.zero(node.dtype))
        case Cond():
            return select(*operands)
        case Patchwork():
            *upper, (_, result) = zip(node.patches(at), operands, strict=True)
            for patch, value in reversed(upper):
                result = select(_inside(at, patch.window), value, result)
            return result
    return operands[0] if operands else arithmetic.zero(node.dtype)


def _inside(at: At, window: Window) -> Value:
    tests = []
    for coordinate, span in zip(at, window, strict=True):
        tests.append(values.inside(coordinate, span[0], span[-1]))
        if len(span) > 1:
            tests.append(values.inside((coordinate - span.start) % span.step, 0, 0))
    return functools.reduce(lambda a, b: a if b is TRUE else select(a, b, FALSE), tests, TRUE)


def _folded(node: Fold, body: Value, loops: Sequence[Var]) -> Value:
    if kind(node.dtype) != "c" or node.fold is not table.ADD:
        return values.fold(Operation(node.fold, node.dtype), arithmetic.truth(body), loops)
    # As two real sums, which are kept accurate.
    add = Operation(table.ADD, np.finfo(node.dtype).dtype)
    parts = (formula(arithmetic.part_type(body.type), "{0}." + p, body) for p in ("re", "im"))
    sums = (values.fold(add, part, loops) for part in parts)
    return formula(body.type, f"make_{body.type}({{0}}, {{1}})", *sums)

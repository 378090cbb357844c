"""The ufuncs that have two results."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ops import table
from ...ops.pointwise import Unary
from ...tensor.layout import following
from ...tensor.operands import DTypeError, operand
from ...tensor.promotion import convert, loop, promotion_type
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike
from .composed import where as select
from .named import copysign, floor_divide, isinf, ldexp, positive, remainder, trunc

__all__ = ["divmod", "frexp", "modf"]

Pair = tuple[Tensor, Tensor]


def _delivered(found: Pair, outs: tuple[Any, ...], out: Any, mask: ArrayLike) -> Pair:
    """Both results, or the arrays that they go into, which are named by position or by `out`."""
    if len(outs) > 2 or (out is not None and (outs or type(out) is not tuple or len(out) != 2)):
        raise TypeError("a ufunc with two results takes two arrays to write into, in one way")
    targets = out or (*outs, None, None)[:2]
    if targets[0] is targets[1] is not None:
        raise DTypeError("which result one array keeps depends on NumPy's loop, so NumPy runs it")
    first, second = (
        each if into is None and mask is True else positive(each, out=into, where=mask)
        for each, into in zip(found, targets, strict=True)
    )
    return first, second


def _floating(x: ArrayLike) -> Tensor:
    source = operand(x)
    return following(result(convert(source, loop(table.FABS, promotion_type(source))[0])), x)


def divmod(
    x1: ArrayLike, x2: ArrayLike, /, *outs: Any, out: Any = None, where: ArrayLike = True
) -> Pair:
    """`x1 // x2` and `x1 % x2`."""
    return _delivered((floor_divide(x1, x2), remainder(x1, x2)), outs, out, where)


def frexp(x: ArrayLike, /, *outs: Any, out: Any = None, where: ArrayLike = True) -> Pair:
    """A fraction whose size is in [0.5, 1), and the power of 2 that scales it to `x`."""
    values = _floating(x)
    exponent = following(result(Unary(table.EXPONENT, np.dtype(np.int32), values._node)), x)
    return _delivered((ldexp(values, -exponent), exponent), outs, out, where)


def modf(x: ArrayLike, /, *outs: Any, out: Any = None, where: ArrayLike = True) -> Pair:
    """The fractional part and the whole part, both with the sign of `x`."""
    values = _floating(x)
    finite = select(isinf(values), 0, values)
    fraction = copysign(finite - trunc(finite), values)
    return _delivered((following(fraction, x), trunc(values)), outs, out, where)

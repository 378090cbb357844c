"""Regroups the sums of `exp(x - max(x))`, so that they needn't wait for the maximum.

Their terms are taken from the maximum so far, and they are scaled down whenever that rises.
"""

from __future__ import annotations

import itertools
import struct
from typing import NamedTuple

from lazytensor.compiler.kernel.arithmetic import from_bytes, rounded
from lazytensor.compiler.kernel.form import Kernel
from lazytensor.compiler.kernel.values import (
    APPLY,
    CALL,
    FOLD,
    NARROW,
    SELECT,
    WIDEN,
    Value,
    formula,
    ordered,
    rebuilt,
    select,
)
from lazytensor.ops.table import ADD, DIVIDE, MAXIMUM, MULTIPLY, SUBTRACT, Elementwise
from lazytensor.regions.index import Var
from lazytensor.runtime.types import FLOAT32, DType, is_half

from .halves import near

SLACK = 8
"""In a chain of halves, a weight may reach two to this power before its sum follows the maximum."""
# The difference comes first, or a rounding error of the maximum, which may be vast, would stay.
RATIO = "rough_exp2(({0} - {1}) * {2})"
"""The weight of a score beside another, at some rate."""
_WEIGHT = "rough_exp2(fma({0} - {1}, {2}, {3})) * {4}"
_LOG2_E = "0x1.715476p0f"


class Peak(NamedTuple):
    """A maximum that sums follow as it rises."""

    fold: Value
    rate: Value
    """How many times a weight halves for each unit that its score is below that."""


def peak_of(term: Value) -> Peak | None:
    """That of a sum's term, if the sum has been regrouped."""
    weight = _bare(term)
    return Peak(*weight.operands[1:3]) if weight.detail == _WEIGHT else None


def regrouped(kernel: Kernel, dtype: DType) -> Kernel:
    """The kernel, if its maximum serves only such sums. A division by one comes after a product.

    So that the product, of factors of `dtype`, can't overflow meanwhile, its weights are shrunk.
    """
    found = [(value, peak) for value in kernel.values if (peak := _subtracted(value))]
    if len(found) != 1:
        return kernel
    ((exponential, peak),) = found
    x, rate = _without_rate(peak.operands[0], peak.over)
    # As a formula, it isn't looked into, and the maximum is of just these values.
    x = formula("f32", "{0}", x)
    bits = 0 if dtype.name == "float16" else peak.over.extent.bit_length() + SLACK * is_half(dtype)
    # A lower exponent is free, but has fewer of the bits that float32 needs.
    shrinking = (0.0, 2.0**-bits) if dtype == FLOAT32 else (-bits, 1.0)
    weight = formula("f32", _WEIGHT, x, rebuilt(peak, [x], {}), rate, *map(_number, shrinking))
    whole, new = _number(2.0**bits), dict[Value, Value]()

    def is_total(value: Value) -> bool:
        is_sum = (value.kind, value.row, value.variable) == (FOLD, ADD, peak.over)
        return is_sum and _bare(value.operands[0]) is exponential

    def weighted(total: Value, share: Value, other: Value) -> Value | None:
        top, bottom = _bare(share).operands if _bare(share).row is DIVIDE else (share, None)
        if _bare(top) is not exponential:
            return None
        factor = rounded(weight, dtype) if is_half(dtype) else weight
        term = rebuilt(total.operands[0], [factor, new[other]], {})
        if bottom is not None and not is_total(_bare(bottom)):
            return None
        scale = formula("f32", "{0} / {1}", whole, new[bottom]) if bottom else whole
        return formula("f32", "{0} * {1}", rebuilt(total, [term], {}), scale)

    def change(value: Value, operands: list[Value]) -> Value:
        if is_total(value):
            new[value] = formula("f32", "{0} * {1}", rebuilt(value, [weight], {}), whole)
        elif value.kind == WIDEN and is_total(_bare(value)):
            new[value] = new[_bare(value)]
        elif (value.kind, value.row, value.variable) == (FOLD, ADD, peak.over):
            (term,) = value.operands
            is_product = term.row is MULTIPLY and not term.free <= {*exponential.free}
            for pair in itertools.permutations(term.operands) if is_product else ():
                if product := weighted(value, *pair):
                    new[value] = product
        return new.setdefault(value, rebuilt(value, operands, {}))

    changed = kernel.transformed(change)
    return kernel if peak in changed.values else changed


def _number(number: float) -> Value:
    return from_bytes(struct.pack("f", number), FLOAT32)


def _without_rate(x: Value, column: Var) -> tuple[Value, Value]:
    """Unrounded scores, and their rate. That takes over their scale, if it is an ordinary one.

    The compiler knows which a frozen scale is, and then spares each score a product.
    """
    found = _scaling(x, column)
    if found is None or found[2].free:
        return _unrounded(x, column), formula("f32", _LOG2_E)
    row, a, b = found
    is_ordinary, one = formula("b8", "{0} > 0x1p-60f && {0} < 0x1p60f", b), _number(1)
    if b.kind == WIDEN and b.detail.name == "float16":
        # It doesn't look through that conversion.
        is_ordinary = formula("b8", "{0} > 0 && {0} < 0x7c00", *b.operands)
    rate = f"{_LOG2_E} {'*' if row is MULTIPLY else '/'} {{0}}"
    scaled = _scaled(row, _unrounded(a, column), select(is_ordinary, one, b))
    return scaled, formula("f32", rate, select(is_ordinary, b, one))


def _scaling(x: Value, column: Var) -> tuple[Elementwise, Value, Value] | None:
    """If scores are multiplied or divided by what is the same along a row, the op and operands."""
    bare = _bare(x)
    if bare.kind != APPLY or bare.row not in (MULTIPLY, DIVIDE):
        return None
    a, b = bare.operands
    if bare.row is MULTIPLY and column not in a.free:
        a, b = b, a
    return None if column in b.free else (bare.detail.row, a, b)


def _scaled(row: Elementwise, a: Value, b: Value) -> Value:
    return formula("f32", "{0} * {1}", a, b) if row is MULTIPLY else near(a, b)


def _unrounded(x: Value, column: Var) -> Value:
    """Scores that are scaled or masked, in float32. Halves with a bias added are rounded."""
    if x.kind == SELECT:
        return select(x.operands[0], *(_unrounded(each, column) for each in x.operands[1:]))
    if x.kind == APPLY and x.row in (ADD, SUBTRACT) and all(v.kind != WIDEN for v in ordered([x])):
        return rebuilt(x, [_unrounded(each, column) for each in x.operands], {})
    if found := _scaling(x, column):
        row, a, b = found
        return _scaled(row, _unrounded(a, column), b)
    bare = _bare(x)
    return bare if bare.kind == FOLD else _unrounded(bare, column) if bare.kind == SELECT else x


def _subtracted(value: Value) -> Value | None:
    """If a value is `exp(x - max(x))`, the maximum."""
    if (value.kind, value.detail, value.type) != (CALL, "exp", "f32"):
        return None
    if (difference := _bare(value.operands[0])).row is not SUBTRACT:
        return None
    x, most = difference.operands
    peak = _bare(most)
    if (peak.kind, peak.row) != (FOLD, MAXIMUM) or peak.operands != (x,) or peak.over not in x.free:
        return None
    return peak if most is peak or (x.kind == WIDEN and most is rounded(peak, x.detail)) else None


def _bare(value: Value) -> Value:
    """A value before it was rounded to 16 bits."""
    while value.kind in (WIDEN, NARROW):
        (value,) = value.operands
    return value

"""Regroups the sums of `exp(x - max(x))`, so that they needn't wait for the maximum.

Their terms are taken from the maximum so far, and they are scaled down whenever that rises.
"""

from __future__ import annotations

import itertools

from lazytensor.compiler.kernel.arithmetic import rounded
from lazytensor.compiler.kernel.form import Kernel
from lazytensor.compiler.kernel.values import (
    APPLY,
    CALL,
    FOLD,
    FORMULA,
    NARROW,
    SELECT,
    WIDEN,
    Value,
    formula,
    ordered,
    rebuilt,
    select,
)
from lazytensor.ops.table import ADD, DIVIDE, MAXIMUM, MULTIPLY, SUBTRACT
from lazytensor.regions.index import Var

from .halves import near

# A fused product would leave a rounding error of the maximum, which may be vast, in the exponent.
WEIGHT = "rough_exp2(({0} - {1}) * 0x1.715476p0f)"


def peak_of(term: Value) -> Value | None:
    """The maximum that a sum's term follows as it rises, if the sum has been regrouped."""
    weight = _bare(term)
    return weight.operands[1] if (weight.kind, weight.detail) == (FORMULA, WEIGHT) else None


def regrouped(kernel: Kernel) -> Kernel:
    """The kernel, if its maximum serves only such sums. A division by one comes after a product."""
    found = [(value, peak) for value in kernel.values if (peak := _subtracted(value))]
    if len(found) != 1:
        return kernel
    ((exponential, peak),) = found
    # As a formula, it isn't looked into, and the maximum is of just these values.
    x = formula("f32", "{0}", _unrounded(peak.operands[0], peak.over))
    weight, new = formula("f32", WEIGHT, x, rebuilt(peak, [x], {})), dict[Value, Value]()

    def is_total(value: Value) -> bool:
        is_sum = (value.kind, value.row, value.variable) == (FOLD, ADD, peak.over)
        return is_sum and _bare(value.operands[0]) is exponential

    def weighted(total: Value, share: Value, other: Value) -> Value | None:
        top, bottom = _bare(share).operands if _bare(share).row is DIVIDE else (share, None)
        if _bare(top) is not exponential:
            return None
        factor = rounded(weight, share.detail) if share.kind == WIDEN else weight
        term = rebuilt(total.operands[0], [factor, new[other]], {})
        if bottom is None:
            return rebuilt(total, [term], {})
        if not is_total(_bare(bottom)):
            return None
        inverse = formula("f32", "1 / {0}", new[bottom])
        return formula("f32", "{0} * {1}", rebuilt(total, [term], {}), inverse)

    def change(value: Value, operands: list[Value]) -> Value:
        if is_total(value):
            new[value] = rebuilt(value, [weight], {})
        elif (value.kind, value.row, value.variable) == (FOLD, ADD, peak.over):
            (term,) = value.operands
            is_product = term.row is MULTIPLY and not term.free <= {*exponential.free}
            for pair in itertools.permutations(term.operands) if is_product else ():
                if product := weighted(value, *pair):
                    new[value] = product
        return new.setdefault(value, rebuilt(value, operands, {}))

    changed = kernel.transformed(change)
    return kernel if peak in changed.values else changed


def _unrounded(x: Value, column: Var) -> Value:
    """Scores that are scaled or masked, in float32. Halves with a bias added are rounded."""
    if x.kind == SELECT:
        return select(x.operands[0], *(_unrounded(each, column) for each in x.operands[1:]))
    if x.kind == APPLY and x.row in (ADD, SUBTRACT) and all(v.kind != WIDEN for v in ordered([x])):
        return rebuilt(x, [_unrounded(each, column) for each in x.operands], {})
    bare = _bare(x)
    if bare.kind == APPLY and bare.row in (MULTIPLY, DIVIDE):
        a, b = bare.operands
        if bare.row is MULTIPLY and column not in a.free:
            a, b = b, a
        if column not in b.free:
            scaled = _unrounded(a, column), b
            return formula("f32", "{0} * {1}", *scaled) if bare.row is MULTIPLY else near(*scaled)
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

"""The element of a random draw, as a kernel's value."""

from __future__ import annotations

from collections.abc import Sequence

from ...ops import table
from ...ops.pcg import PcgUniform
from ...ops.random import Random, RandomFloat, RandomNormal
from ...regions.index import Index
from ...runtime.types import FLOAT64
from . import arithmetic
from .values import CALL, Value, formula, position


def drawn(node: Random, offset: Index, *reads: Value) -> Value:
    """The element at a row-major offset, from the values of the node's seed and lookups."""
    if isinstance(node, PcgUniform):
        words = [_pcg_word(node, offset, reads)]
    else:
        words = [_philox_word(offset * node.words + k, reads) for k in range(node.words)]
    if not isinstance(node, RandomFloat):
        return words[0]
    type = arithmetic.computed_type(node.dtype)
    text = f"({type})(i64)({{0}} >> {64 - node.digits}) * (1 / ({type}){2**node.digits})"
    uniform, *others = (formula(type, text, bits) for bits in words)
    if not isinstance(node, RandomNormal):
        return uniform
    logarithm = Value(CALL, type, (formula(type, "1 - {0}", uniform),), "log")
    cosine = Value(CALL, type, (formula(type, f"2 * PI_{type} * {{0}}", *others),), "cos")
    square = formula(type, "-2 * {0}", logarithm)
    radius = arithmetic.applied(table.SQRT, node.dtype, node.dtype, square)
    return formula(type, "{0} * {1}", radius, cosine)


def _philox_word(number: Index, seed: Sequence[Value]) -> Value:
    block = formula("w256", "philox({0}, {1}, {2}, {3})", position(number // 4), *seed)
    return formula("u64", "philox_word({0}, {1})", block, position(number % 4))


def _pcg_word(node: PcgUniform, offset: Index, reads: Sequence[Value]) -> Value:
    """A word whose top bits are the element's."""
    spare, *halves = reads
    pairs = zip(halves[::2], halves[1::2], strict=True)
    start, increment, jump, *coarser = (formula("w128", "wide({0}, {1})", *p) for p in pairs)
    for total, power in zip(coarser[::2], coarser[1::2], strict=True):
        jump = formula("w128", "wide_step({0}, {1}, {2})", power, jump, total)
    if node.dtype == FLOAT64:
        return formula("u64", "pcg_word({0}, {1}, {2}, 1)", jump, start, increment)
    text = "(u64)pcg_half({0}, {1}, {2}, {3}, {4}) << 32"
    return formula("u64", text, jump, start, increment, spare, position(offset))

"""Picks the one operand that does most to make a value as large, or as small, as it is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

_SUMS = {"add", "subtract", "sum", "mean", "cumsum", "matmul", "dot", "hypot"}
_PRODUCTS = {"multiply", "term", "prod", "divide", "floor_divide", "reciprocal", "pow", "power"}
# A constant takes the blame only if it outweighs an array's element this many times.
_CONSTANT_HANDICAP = math.log(1e3)
# A sum this much smaller than its largest term has cancelled, and that is why it is small.
_CANCELLATION = math.log(1e2)


def dominant(
    op: str, value: Any, operands: Sequence[Any], constants: Sequence[bool], is_large: bool
) -> tuple[int, bool] | None:
    """The operand's place, and whether the question for it is why it is large. `None` ends it."""
    sizes = [*map(_logarithm, operands)]
    places = [k for k, operand in enumerate(operands) if operand is not None]
    if not places:
        return None
    if op == "where":
        return places[-1], is_large
    # What only picks a value gives it before the index or the bound that picked it.
    if op not in _SUMS | _PRODUCTS and (equal := [k for k in places if operands[k] == value]):
        return equal[0], is_large
    # How the value's logarithm moves with each operand's.
    signs = [1] * len(operands)
    if op in ("divide", "floor_divide", "reciprocal"):
        signs[-1] = -1
    elif op in ("pow", "power") and len(places) == 2:
        places, signs[0] = [0], -1 if operands[1].real < 0 else 1
    if op in _PRODUCTS:
        way = 1 if is_large else -1
        best = max(
            places, key=lambda k: way * signs[k] * sizes[k] - _CONSTANT_HANDICAP * constants[k]
        )
        return best, is_large == (signs[best] > 0)
    best = max(places, key=sizes.__getitem__)
    if op in _SUMS and not is_large and sizes[best] - _logarithm(value) > _CANCELLATION:
        return None
    return best, is_large or op.startswith("exp")


def is_leap(value: Any, operand: Any) -> bool:
    """Whether a step changes the order of magnitude enough to be worth showing."""
    return abs(_logarithm(value) - _logarithm(operand)) > _CANCELLATION


def _logarithm(value: Any) -> float:
    size = math.nan if value is None else abs(complex(value))
    return 2e3 if math.isnan(size) else min(math.log(size), 1e3) if size else -1e3

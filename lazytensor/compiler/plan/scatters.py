"""Restates scatters so that every run gives the same bits.

A CPU makes the writes in order. A GPU makes them all at once, so there they become atomic
operations on integers, whose order can't matter.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops import table
from ...ops.indexed import Gather, Nonzero, Scatter
from ...ops.leaves import Linear
from ...ops.library import Routine
from ...ops.movement import Mapped, Reshape, Roll, broadcast_to, crop, reshape
from ...ops.node import Op
from ...ops.patchwork import Concat, Pad
from ...ops.pointwise import Bitcast, Unary, cast
from ...ops.table import (
    ADD,
    BITWISE_AND,
    BITWISE_OR,
    BITWISE_XOR,
    DIVIDE,
    EQUAL,
    GREATER,
    LEFT_SHIFT,
    LESS,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    NOT_EQUAL,
    RIGHT_SHIFT,
    SUBTRACT,
    Elementwise,
)
from ...runtime.types import BOOL, INT64, UINT64, is_half, kind, unrounded
from .folds import identity
from .primitives import INT32, Blank, Placement, dual, either, filled, is_nan, number, ramp
from .searches import Compaction
from .target import Target

# Passes over all of an array are made only if it has a write for this many of its elements.
_MOST_SPREAD = 4
# A GPU's cache holds two to the first power of turns, and the second is the most passes that pay.
_CACHED_BITS, _MOST_PARTS = 23, 8
_ATOMIC = {
    **{row: row for row in (ADD, MAXIMUM, MINIMUM, BITWISE_AND, BITWISE_OR, BITWISE_XOR)},
    table.FMAX: MAXIMUM,
    table.FMIN: MINIMUM,
    table.LOGICAL_AND: BITWISE_AND,
    table.LOGICAL_OR: BITWISE_OR,
    table.LOGICAL_XOR: BITWISE_XOR,
}

Method = Callable[[Op, Op, Op], Op]
"""A vector after some writes, given it, the offsets and the values."""


def placed(node: Scatter, target: Target) -> Op:
    """A scatter as placements, or as it is if only NumPy can make it."""
    base, offsets, values = node.inputs
    if not offsets.size:
        return reshape(Reshape(base, (base.size,)), base.shape)
    row = next((r for r in table.TABLE.values() if r.function is node.ufunc), None)
    if node.ufunc is None and (isinstance(offsets, Nonzero | Compaction) or _scalar(values)):
        return Placement(base, offsets, values)
    if not target.group_size:
        plain = row and row.expression(node.dtype) and not row.call
        as_stored = node.dtype != BOOL and not is_half(node.dtype)
        if node.ufunc is None or (plain and as_stored):
            return Placement(base, offsets, values, row, ordered=True)
        return node
    if row is SUBTRACT:
        row, values = ADD, Unary(table.NEGATIVE, values.dtype, values)
    method = _last_values if node.ufunc is None else _method(row, values)
    if method is None or offsets.size >= 2**31:
        return node
    flat = reshape(base, (base.size,))
    if base.size <= _MOST_SPREAD * offsets.size:
        return reshape(method(flat, offsets, values), base.shape)
    # The last write to each place stands for the place, so that all the work is on the writes.
    turns = ramp(offsets.size)
    cleared = Placement(Blank(flat.shape, INT32, ()), offsets, number(0, INT32))
    last = cast(Gather(Placement(cleared, offsets, turns, MAXIMUM), 0, [offsets]), INT64)
    if node.ufunc is not None:
        values = method(Gather(flat, 0, [offsets]), last, values)
    return Placement(base, offsets, Gather(values, 0, [last]))


def _scalar(values: Op) -> Op | None:
    """The one element that some values repeat, if they are a broadcast of one."""
    while isinstance(values, Mapped | Reshape) and values.size > 1:
        values = values.inputs[0]
    return reshape(values, ()) if values.size == 1 else None


def _method(row: Elementwise | None, values: Op) -> Method | None:
    code = kind(values.dtype)
    if row is ADD and code in "fc":
        return _float_sums if code == "f" else _complex_sums
    if row is ADD and code != "b" and _scalar(values):
        return _counted
    if row in _ATOMIC and code != "c":
        return functools.partial(_atomically, row)
    if row and identity(row, values.dtype) is not None:
        return functools.partial(_by_sorting, row)
    return None


def _last_values(base: Op, offsets: Op, values: Op) -> Op:
    places, mine, end = offsets, None, base.size - 1
    shift = max(_CACHED_BITS, (end // _MOST_PARTS).bit_length())
    if (parts := (end >> shift) + 1) > 2:
        # Atomics are quicker in the cache, so a large array is taken a part at a time.
        mine = dual(EQUAL, dual(RIGHT_SHIFT, offsets, shift), reshape(Linear(parts), (parts, 1)))
        places = broadcast_to(offsets, mine.shape)
    turns = ramp(offsets.size)
    last = Placement(filled(base.shape, -1, INT32), places, turns, MAXIMUM, where=mine)
    return either(
        dual(LESS, last, 0), base, Gather(values, 0, [cast(dual(MAXIMUM, last, 0), INT64)])
    )


def _counted(base: Op, offsets: Op, values: Op) -> Op:
    """Adds one value many times. Narrow atomics are the quicker."""
    counts = Placement(filled(base.shape, 0, INT32), offsets, number(1, INT32), ADD)
    added = dual(MULTIPLY, cast(counts, base.dtype), _scalar(values))
    return either(dual(EQUAL, counts, 0), base, dual(ADD, base, added))


def _atomically(row: Elementwise, base: Op, offsets: Op, values: Op) -> Op:
    """Combines signed integers of 32 or 64 bits that stand for the values, in the same order."""
    dtype, atomic = base.dtype, _ATOMIC[row]
    narrow = dtype.itemsize < 4 or (dtype.itemsize == 4 and dtype.kind != "u")
    signed = INT32 if narrow else INT64
    limits = np.iinfo(signed)

    def turned(bits: Op) -> Op:
        """Doing this twice changes nothing."""
        if kind(dtype) == "f":
            return either(dual(LESS, bits, 0), dual(BITWISE_XOR, bits, limits.max), bits)
        ranked = dtype == UINT64 and atomic in (MAXIMUM, MINIMUM)
        return dual(BITWISE_XOR, bits, limits.min) if ranked else bits

    def key(node: Op) -> Op:
        if kind(dtype) != "f":
            return turned(cast(node, signed))
        nan = limits.max if row in (MAXIMUM, table.FMIN) else limits.min
        return either(is_nan(node), nan, turned(Bitcast(cast(node, unrounded(dtype)), signed)))

    found = turned(Placement(key(base), offsets, key(values), atomic))
    return cast(Bitcast(found, unrounded(dtype)) if kind(dtype) == "f" else found, dtype)


def _argsort(xp: Any, offsets: Any) -> Any:
    return xp.argsort(offsets, kind="stable")


def _by_sorting(row: Elementwise, base: Op, offsets: Op, values: Op) -> Op:
    """Brings each place's values together, and folds ever longer runs of them into their first."""
    order = Routine(_argsort, [offsets], [1], offsets.shape, INT64)
    offsets, values = Gather(offsets, 0, [order]), Gather(values, 0, [order])
    values, count = cast(values, unrounded(base.dtype)), offsets.size
    for distance in (1 << k for k in range((count - 1).bit_length())):
        later = Pad(crop(offsets, [range(distance, count)]), [(0, distance)], number(-1, INT64))
        joined = dual(row, values, Roll(values, -distance, 0))
        values = either(dual(EQUAL, offsets, later), joined, values)
    earlier = Pad(crop(offsets, [range(count - 1)]), [(1, 0)], number(-1, INT64))
    values = cast(dual(row, cast(Gather(base, 0, [offsets]), values.dtype), values), base.dtype)
    return Placement(base, offsets, values, where=dual(NOT_EQUAL, offsets, earlier))


def _complex_sums(base: Op, offsets: Op, values: Op) -> Op:
    real = np.finfo(base.dtype).dtype
    for part, joined in ((table.REAL, table.WITH_REAL), (table.IMAG, table.WITH_IMAG)):
        sums = _float_sums(Unary(part, real, base), offsets, Unary(part, real, values))
        base = dual(joined, base, cast(sums, base.dtype))
    return base


def _float_sums(base: Op, offsets: Op, values: Op) -> Op:
    """Adds in fixed point, below the largest exponent that comes to each place.

    A term is two 64-bit digits, with room left for all the carries. Where one is infinite, the
    digits count the infinities of either sign instead.
    """
    real = unrounded(base.dtype)
    if real != base.dtype:
        return cast(_float_sums(cast(base, real), offsets, cast(values, real)), base.dtype)
    if _scalar(values):
        return _counted(base, offsets, values)
    signed, mantissa = np.dtype(f"i{real.itemsize}"), np.finfo(real).nmant
    infinite = 2 * np.finfo(real).maxexp - 1
    exponents = cast(dual(RIGHT_SHIFT, Bitcast(values, signed), mantissa), INT32)
    ranks = either(is_nan(values), infinite + 1, dual(BITWISE_AND, exponents, infinite))
    tops = Placement(filled(base.shape, -1, INT32), offsets, ranks, MAXIMUM)
    radix = 2.0 ** (61 - offsets.size.bit_length())

    def power(top: Op, inverse: bool) -> Op:
        """A power of two that is over a quarter of every term, and whose inverse is normal."""
        exponent = cast(dual(MINIMUM, dual(MAXIMUM, top, 1), infinite - 2), signed)
        exponent = dual(SUBTRACT, number(infinite - 1, signed), exponent) if inverse else exponent
        return Bitcast(dual(LEFT_SHIFT, exponent, mantissa), real)

    top = Gather(tops, 0, [offsets])
    scaled = dual(MULTIPLY, dual(MULTIPLY, values, power(top, True)), radix)
    high = Unary(table.RINT, real, scaled)
    low = Unary(table.RINT, real, dual(MULTIPLY, dual(SUBTRACT, scaled, high), radix))
    digits = [
        either(dual(LESS, top, infinite), digit, cast(dual(EQUAL, values, sign * np.inf), real))
        for digit, sign in ((high, 1), (low, -1))
    ]
    terms = cast(_side_by_side(*digits), INT64)
    places = dual(MULTIPLY, offsets, 2)
    places = _side_by_side(places, dual(ADD, places, 1))
    zeros = filled((base.size, 2), 0, INT64)
    sums = cast(Placement(zeros, places, terms, ADD, where=dual(NOT_EQUAL, terms, 0)), real)
    upper, lower = (
        reshape(crop(sums, [range(base.size), range(k, k + 1)]), base.shape) for k in (0, 1)
    )
    total = dual(DIVIDE, dual(ADD, upper, dual(DIVIDE, lower, radix)), radix)
    total = dual(MULTIPLY, total, power(tops, False))
    rising, falling = (either(dual(GREATER, n, 0), np.inf, number(0, real)) for n in (upper, lower))
    total = either(dual(LESS, tops, infinite), total, dual(SUBTRACT, rising, falling))
    total = either(dual(GREATER, tops, infinite), np.nan, total)
    return either(dual(LESS, tops, 0), base, dual(ADD, base, total))


def _side_by_side(left: Op, right: Op) -> Op:
    return Concat([reshape(each, (each.size, 1)) for each in (left, right)], 1)

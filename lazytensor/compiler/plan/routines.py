"""Restates a GPU's sorts and transforms, so that kernels make the passes round the library's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops.leaves import Linear, Parameter
from ...ops.library import Routine, scale_of
from ...ops.movement import reshape
from ...ops.node import Op
from ...ops.pointwise import Bitcast, cast
from ...ops.reduction import Reduce
from ...ops.table import (
    ADD,
    BITWISE_AND,
    EQUAL,
    GREATER,
    LEFT_SHIFT,
    LESS,
    MINIMUM,
    MULTIPLY,
    SUBTRACT,
)
from ...runtime.types import INT64
from .primitives import Placement, Running, counting, dual, either, is_nan, number
from .searches import ranking

# Comparing all pairs of a lane this long beats a library's sort.
_LONGEST_RANKED = 256
# For each width of float, the longest lane whose zeros can have two keys each: NaN needs only one.
_LONGEST_NUMBERED = {4: 2**22 - 1, 8: 2**51 - 1}


class InPlace(Routine):
    """A sort or a partition of integers, which takes the memory of its operand."""

    def call(self, xp: Any, arrays: Sequence[Any], wanted: Sequence[Any]) -> list[Any]:
        if xp is np:
            return super().call(xp, arrays, wanted)
        arrays[0].sort(axis=-1)
        return [arrays[0]]


def on_gpu(node: Routine) -> Op:
    """A routine with what a GPU's kernels can do of it taken out."""
    source = node.inputs[0]
    if node.name in ("fft", "ifft", "rfft", "irfft"):
        return _transform(node)
    if node.name not in ("sort", "argsort", "partition", "argpartition"):
        return node
    if node.name.endswith("sort") and node.shape[-1] <= _LONGEST_RANKED:
        return ranking(node)
    if node.name.startswith("arg"):
        return node.rebuild((_keys(source, 0, 0),)) if source.dtype.kind == "f" else node
    if source.dtype.kind == "f":
        return _floats_in_order(node)
    return (
        node if source.dtype.kind == "c" or type(source) is Parameter else _in_place(node, source)
    )


def _transform(node: Routine) -> Op:
    """The scaling is an op of its own. For `irfft` it makes the copy that cuFFT overwrites."""
    (source,), options = node.inputs, node.options
    lengths: Any = options[0]
    scale = scale_of(node.name, math.prod(lengths), options[1])
    options = lengths, "forward" if node.name.startswith("i") else "backward"
    if node.name == "irfft":
        source, scale, options = dual(MULTIPLY, source, scale), 1, (*options, True)
    sums = Routine(node.function, [source], node.cores, node.core_shape, node.dtype, options)
    return sums if scale == 1 else dual(MULTIPLY, sums, scale)


def _in_place(node: Routine, keys: Op) -> Op:
    return InPlace(node.function, [keys], [1], node.core_shape, keys.dtype, node.options)


def _bits(floats: Op) -> Op:
    return Bitcast(floats, np.dtype(f"i{floats.dtype.itemsize}"))


def _infinity(floats: Op) -> int:
    return int(np.array(np.inf, floats.dtype).view(f"i{floats.dtype.itemsize}"))


def _keys(floats: Op, zeros: Op | int, room: int) -> Op:
    """Integers in the order of some floats, since CuPy misplaces NaN and flushes subnormals.

    The zeros' own keys lie in `range(room)`, and the positive numbers' come after them.
    """
    bits = _bits(floats)
    negated = dual(SUBTRACT, number(np.iinfo(bits.dtype).min, bits.dtype), bits)
    keys = either(dual(LESS, bits, 0), negated, dual(ADD, bits, room))
    keys = either(dual(EQUAL, floats, 0), zeros, keys)
    return either(is_nan(floats), _infinity(floats) + room + 1, keys)


def _floats_in_order(node: Routine) -> Op:
    """A zero's key ends in its sign. Its position comes first, if there is room for that."""
    (floats,), length = node.inputs, node.shape[-1]
    signed = _bits(floats).dtype
    zeros = signs = cast(dual(LESS, _bits(floats), 0), signed)
    room = 2 * length if length <= _LONGEST_NUMBERED[floats.dtype.itemsize] else 2
    if room > 2:
        zeros = dual(ADD, dual(MULTIPLY, cast(Linear(length), signed), 2), signs)
    keys = _in_place(node, _keys(floats, zeros, room))
    if room == 2 and node.name == "sort":
        keys = _with_stable_zeros(keys, floats, signs)
    negated = dual(SUBTRACT, number(np.iinfo(signed).min, signed), keys)
    zeros = dual(LEFT_SHIFT, dual(BITWISE_AND, keys, 1), 8 * signed.itemsize - 1)
    bits = either(dual(LESS, keys, room), zeros, dual(SUBTRACT, keys, room))
    found = Bitcast(either(dual(LESS, keys, 0), negated, bits), floats.dtype)
    return either(dual(GREATER, keys, _infinity(floats) + room), np.nan, found)


def _with_stable_zeros(keys: Op, floats: Op, signs: Op) -> Op:
    """Each zero writes its sign after the negative numbers and the zeros that came before it."""
    axis, length, dtype = floats.ndim - 1, floats.shape[-1], counting(floats.size)
    starts = dual(MULTIPLY, reshape(Linear(floats.size // length), (*floats.shape[:-1], 1)), length)
    negatives = Reduce(ADD, cast(dual(LESS, floats, 0), dtype), [axis], keepdims=True)
    is_zero = dual(EQUAL, floats, 0)
    counts = cast(dual(ADD, negatives, Running(ADD, cast(is_zero, dtype), axis)), INT64)
    places = dual(ADD, dual(SUBTRACT, starts, 1), counts)
    # Values that are computed again may round otherwise than when they were counted.
    return Placement(keys, dual(MINIMUM, places, floats.size - 1), signs, where=is_zero)

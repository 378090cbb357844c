"""Matrix products as cuBLAS calls on pointers, with all else worked out when the plan is made."""

from __future__ import annotations

import functools
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.compiler import calls
from lazytensor.compiler.plan.fusion import SHORT
from lazytensor.compiler.plan.moving import Moved
from lazytensor.compiler.plan.products import (
    MOST_BLAS_INT,
    Matrices,
    batch_loops,
    dense_strides,
    has_pending_matrix,
    is_thin,
)
from lazytensor.compiler.plan.steps import Call, Operand
from lazytensor.compiler.program import Action, Memory, Program
from lazytensor.ops.library import MatMul
from lazytensor.runtime.pool import address_of
from lazytensor.runtime.types import FLOAT32, DType, kind, unrounded

from .captures import Captures

# These are values of `cudaDataType`, `cublasComputeType_t`, `cublasMath_t` and `cublasGemmAlgo_t`.
_TYPES = {"float32": 0, "float64": 1, "float16": 2, "complex64": 4, "complex128": 5, "bfloat16": 14}
_IN_FLOAT32, _IN_FLOAT64 = 68, 70
_NO_HALF_PARTIAL_SUMS = 16
_DEFAULT_ALGORITHM = -1
# A thin product's kernel beats cuBLAS in float32, from this many terms and elements of its matrix.
_VAST_TERMS, _VAST_SIZE = 1024, 1 << 25
# Making a graph costs about what it saves on this many calls.
_REPAYING_CALLS = 32
# A product remembers this many combinations of addresses.
_MOST_ADDRESSES = 64


def has_library(node: MatMul) -> bool:
    """Kernels make short or thin products, and those with more rows than cuBLAS can count."""
    fits = max(node.size // min(node.shape[-2:]), node.inner) <= MOST_BLAS_INT
    suits = kind(node.dtype) in "fc" and node.inner > SHORT and fits
    return suits and not (has_pending_matrix(node) or _is_quicker_thin(node))


def _is_quicker_thin(node: MatMul) -> bool:
    is_vast = node.inner >= _VAST_TERMS and node.inputs[1].size >= _VAST_SIZE
    return node.dtype == FLOAT32 and is_vast and is_thin(node)


class _Handle:
    """CuPy's own handle has whatever modes the program has given it, such as TF32."""

    def __init__(self) -> None:
        # This loads the library, which takes a while, and fails if it isn't installed.
        from cupy_backends.cuda.libs import cublas

        self.multiply, self.address = cublas.gemmStridedBatchedEx, cublas.create()
        weakref.finalize(self, cublas.destroy, self.address).atexit = False
        cublas.setMathMode(self.address, _NO_HALF_PARTIAL_SUMS)
        self.captured = Captures(self.address).of


class Cublas(threading.local):
    """A device's library. Threads can't share a handle."""

    @functools.cached_property
    def handle(self) -> _Handle:
        return _Handle()


@functools.cache
def _one_and_zero(dtype: DType) -> Any:
    return np.array([1, 0], dtype)


def in_cublas(call: Call, program: Program, library: Cublas) -> Action:
    """cuBLAS is column-major, so it is asked for the transpose: `right.T @ left.T`."""
    (node,), platform = call.results, program.platform
    shape, dtype, slot = node.shape, node.dtype, program.slots[node]
    (*batch, rows, columns), (inner,) = shape, node.terms
    left, right = (Matrices.of(each.node.shape, each.view) for each in call.operands)
    loops = batch_loops(tuple(batch), left.batch, right.batch, dense_strides(shape)[:-2])
    *outer, (count, (left_step, right_step, step)) = loops
    corners = [(left.start, right.start, 0)]
    for extent, (di, dj, dk) in outer:
        corners = [
            (i + n * di, j + n * dj, k + n * dk) for i, j, k in corners for n in range(extent)
        ]
    offsets = [[dtype.itemsize * each for each in corner] for corner in corners]
    left_at, right_at = (_address(each, program) for each in call.operands)
    numbers, type = _one_and_zero(unrounded(dtype)), _TYPES[dtype.name]
    one, zero = address_of(numbers), address_of(numbers) + numbers.itemsize
    precision = _IN_FLOAT64 if numbers.real.itemsize == 8 else _IN_FLOAT32
    sizes = right.by_columns, left.by_columns, columns, rows, inner, one
    right_layout, left_layout = (type, right.leading, right_step), (type, left.leading, left_step)
    rest = type, columns, step, count, precision, _DEFAULT_ALGORITHM

    counts: Counter[tuple[int, int, int]] = Counter()
    graphs: dict[tuple[int, int, int], Any] = {}

    def arguments(a: int, b: int, c: int) -> tuple[int, ...]:
        return *sizes, b, *right_layout, a, *left_layout, zero, c, *rest

    def run(memory: Memory) -> None:
        addresses = a, b, c = left_at(memory), right_at(memory), memory[slot].data.ptr
        if graph := graphs.get(addresses):
            graph.launch()
            return
        handle = library.handle
        for i, j, k in offsets:
            handle.multiply(handle.address, *arguments(a + i, b + j, c + k))
        if len(counts) >= _MOST_ADDRESSES:
            counts.clear()
            graphs.clear()
        counts[addresses] += 1
        if counts[addresses] == _REPAYING_CALLS and len(offsets) == 1:
            graphs[addresses] = handle.captured(arguments(a + i, b + j, c + k))

    return Action(run, call, platform, calls.slots_of(call, program), is_given_memory=True)


def _address(operand: Operand, program: Program) -> Callable[[Memory], Any]:
    """Finds an operand's array, from the corner that it has moved to."""
    node, shift, _ = operand
    slot = program.slots[node]
    if not isinstance(shift, Moved):
        return lambda memory: memory[slot].data.ptr
    strides = dense_strides(node.shape)
    moves = [
        (program.slots[scalar], strides[axis] * node.dtype.itemsize)
        for scalar, (axis, _) in zip(shift.scalars, shift.moves, strict=True)
    ]
    return lambda memory: memory[slot].data.ptr + sum([int(memory[s]) * n for s, n in moves])

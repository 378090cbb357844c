"""Library calls on the GPU: cuFFT, cuSOLVER and CuPy's sorts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import cupy
import cupyx
import numpy as np

from lazytensor.compiler import calls
from lazytensor.compiler.plan.graph import is_scalar
from lazytensor.compiler.plan.steps import Call
from lazytensor.compiler.program import Action, Memory, Program
from lazytensor.ops.library import MatMul, Routine
from lazytensor.ops.movement import AxisMap
from lazytensor.ops.node import Op
from lazytensor.runtime.interrupts import suppressed

from . import products

_rehearsed: set[Hashable] = set()


def has_library(node: Op) -> bool:
    """Kernels make short products, and all else that a library would make in passes of its own."""
    return isinstance(node, MatMul) and products.has_library(node)


def in_cupy(call: Call, program: Program) -> Action | None:
    """The launch of a call on the device, if CuPy has the function and the dtypes."""
    node = call.results[0]
    everything = (node, *node.inputs)
    if not isinstance(node, Routine) or any(n.dtype.kind == "V" or not n.size for n in everything):
        return None

    def operand(memory: Memory, source: Op, shift: Op | None, view: AxisMap | None) -> Any:
        data = program.moved(memory, program.data(memory, source), shift)
        data = cupy.asarray(data) if is_scalar(source) else data
        return _viewed(data, view) if view else data

    def run(memory: Memory) -> None:
        arrays = [operand(memory, *each) for each in call.operands]
        based = [program.data(memory, node)] if call.base else []
        try:
            with cupyx.errstate(linalg="raise"):
                results = node.call(cupy, based + arrays, call.results)
        except NotImplementedError:
            calls.run_in_numpy(call, program, memory)
            return
        for each, result in zip(call.results, results, strict=True):
            shared = any(result.data.mem is array.data.mem for array in arrays)
            own = result.copy("C") if shared or not result.flags.c_contiguous else result
            memory[program.slots[each]] = own.reshape(program.slots[each].shape)

    return Action(run, call, program.platform, calls.slots_of(call, program))


def rehearsals(actions: Sequence[Action]) -> list[Callable[[], None]]:
    """A call on tiny matrices for each new kind of factorisation among some launches.

    The first loads its library and compiles CuPy's own kernels, which takes up to a second.
    """
    found: list[Callable[[], None]] = []
    for node in (action.step.results[0] for action in actions):
        if not (isinstance(node, Routine) and set(node.cores) == {2} and node.ndim <= 2):
            continue
        if (kind := (node.function, node.dtype)) not in _rehearsed:
            _rehearsed.add(kind)
            found.append(functools.partial(_rehearse, node))
    return found


def _rehearse(node: Routine) -> None:
    # Whatever goes wrong will do so again, at the real call.
    with suppressed(Exception), cupyx.errstate(linalg="raise"):
        node.call(cupy, [cupy.asarray(np.eye(2, dtype=x.dtype)) for x in node.inputs], [node])


def _viewed(data: Any, view: AxisMap) -> Any:
    corner = sum(
        start * stride for (start, _, _), stride in zip(view.sources, data.strides, strict=True)
    )
    strided = cupy.ndarray(
        view.shape, data.dtype, data.data + corner, tuple(view.strides(data.strides))
    )
    # The libraries take either order of a dense array, and not much else.
    if strided.flags.f_contiguous:
        return strided
    return cupy.ascontiguousarray(strided).reshape(view.shape)

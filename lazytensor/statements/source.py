"""Writes a form of statement as C: two loops, whose extents and strides are arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiler.codegen.dialect import Dialect
from ..compiler.kernel.arithmetic import Operation, computed_type
from ..runtime.types import BOOL, DType
from .rules import ROWS

STILL, DENSE, STRIDED = range(3)
"""How a window moves along a row."""


def source_of(steps: Sequence[Any], moves: Sequence[int], dialect: Dialect) -> str:
    """Each step is a loop and its operands: earlier steps, or the complements of windows."""
    types = {0: computed_type(steps[-1][0].output)}

    def element(k: int) -> str:
        return (
            f"*({types[k]}*)(p{k} + i * along{k})"
            if moves[k] == STRIDED
            else f"(({types[k]}*)p{k})[i]"
        )

    def operand(k: int, dtype: DType) -> str:
        if k >= 0:
            return f"v{k}"
        types[~k] = computed_type(dtype)
        value = f"s{~k}" if moves[~k] == STILL else element(~k)
        return f"({value} != 0)" if dtype == BOOL else f"({value})"

    body = []
    for number, (loop, operands) in enumerate(steps):
        given = [*map(operand, operands, loop.inputs)]
        body.append(f"const {computed_type(loop.output)} v{number} = {_text(loop, given)};")
    body.append(f"{element(0)} = v{len(steps) - 1};")
    head = [f"char* const p{k} = at[{k}] + row * across[{k}];" for k in types]
    head += [f"const {types[k]} s{k} = *({types[k]}*)p{k};" for k in types if moves[k] == STILL]
    head += [f"const idx along{k} = along[{k}];" for k in types if moves[k] == STRIDED]
    lines = [
        "void run(char** at, const idx* across, const idx* along, idx rows, idx count) {",
        "  for (idx row = 0; row < rows; row++) {",
        *(f"    {line}" for line in head),
        "    VECTORISE for (idx i = 0; i < count; i++) {",
        *(f"      {line}" for line in body),
        "    }\n  }\n}\n",
    ]
    return dialect.source("\n".join(lines), 64)


def _text(loop: Any, given: Sequence[str]) -> str:
    if loop.operation is None:
        return f"{given[0]} != 0" if loop.output == BOOL else given[0]
    if loop.operation is np.where:
        return "{} ? {} : {}".format(*given)
    return Operation(ROWS[loop.operation], loop.inputs[0]).text(*given)

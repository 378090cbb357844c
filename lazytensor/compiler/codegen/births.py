"""What a watched kernel adds to its stores, on a platform that has no floating-point flags.

A thread that stores a NaN or an infinity, and has loaded none, marks which error it has met.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from ...ops import table
from ...ops.leaves import Parameter
from ...ops.node import Op
from ...regions.index import Index
from ..kernel.arithmetic import Operation
from ..kernel.form import outermost
from ..kernel.values import CALL, LOAD, SCALAR, Value
from ..plan.memory import Slot
from ..plan.primitives import INT32
from .text import Text

_MARKS, _PLACE = Parameter((1,), INT32), Parameter((), INT32, True)
SLOTS: dict[Op, Slot] = {node: Slot(node.shape, INT32) for node in (_MARKS, _PLACE)}
"""The array of marks, and where a launch's three begin: division by zero, overflow, invalid."""
MARKS = SLOTS[_MARKS]
_RISKY = table.DIVIDE, table.RECIPROCAL, table.SQRT


def mark(text: Text, stored: Value, names: Mapping[Value, str], guards: list[str]) -> None:
    """Write what follows a store, if the kernel is watched. As a rule it makes only one test."""
    if stored.type[0] not in "fc" or stored.kind == LOAD or not text.takes(_MARKS):
        return
    seen = [value for value in outermost([stored]) if value in names and value.type[0] in "fc"]

    def finite(values: Iterable[Value]) -> list[str]:
        tests = [(_test(value.type), names[value]) for value in values if value in seen]
        return [f"({test.text(name)})" for test, name in tests]

    def is_birth(value: Value, sources: Iterable[Value]) -> list[str]:
        return [f"!{test}" for test in finite([value])] + finite(sources)

    error = "1"
    for value in reversed(seen):
        is_risky = value.kind == CALL or value.row in _RISKY
        if is_risky and value.type[0] == "f" and value.operands[-1] in seen:
            name, last = names[value], names[value.operands[-1]]
            own = f"{name} != {name} ? 2 : {last} != 0 && fabs({last}) != 1"
            error = f"{' && '.join(is_birth(value, value.operands))} ? ({own}) : {error}"
    given = [value for value in seen if value.kind in (LOAD, SCALAR)]
    marks = text.element(_MARKS, Index.of(0), {}, write=True)
    test = " && ".join([*guards, *is_birth(stored, given)])
    text.line(f"if ({test}) (&{marks})[{text.scalar(_PLACE)} + ({error})] = 1;")


def _test(type: str) -> Operation:
    return Operation(table.ISFINITE, np.dtype(f"{type[0]}{int(type[1:]) // 8}"))

"""Reads off the user's code which variable a call's result went into."""

from __future__ import annotations

import dis
import functools
from collections.abc import Sequence
from types import CodeType

from ..ops.origin import Origin
from ..runtime.sites import Call

_STORES = "STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF"
_LOADS = "LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF"
_IDLE = "PRECALL", "KW_NAMES", "NOP", "EXTENDED_ARG"
_RETURNED = "return"


def assigned(origin: Origin) -> str | None:
    """`u`, for the call in `u = call()`, which may also be the `return` of a function."""
    for call in (origin.site.call, *origin.site.callers[:1]):
        if (name := _taker(_around(call)[1][1:])) != _RETURNED:
            return name
    return None


def written(origin: Origin) -> str | None:
    """`u`, for the write in `u[key] = value` or `u[key] += value`."""
    before, (write, *_) = _around(origin.site.call)
    if not (write.opname.startswith("STORE_S") or write.argrepr.endswith("=")):
        return None
    for k in reversed(range(len(before))):
        if before[k].opname.startswith(_LOADS) and _start(before[k]) == _start(write):
            return _dotted(before[k:])
    return None


def is_function_call(origin: Origin) -> bool:
    return "CALL" in _around(origin.site.call)[1][0].opname


@functools.lru_cache(16)
def _instructions(code: CodeType, filename: str) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _around(call: Call) -> tuple[list[dis.Instruction], list[dis.Instruction]]:
    """The instructions before a call, and those from it on."""
    every = _instructions(call.code, call.filename)
    place = sum(each.offset < call.instruction for each in every)
    return every[:place], every[place:]


def _start(instruction: dis.Instruction) -> object:
    return instruction.positions and (instruction.positions[0], instruction.positions[2])


def _dotted(loads: Sequence[dis.Instruction]) -> str:
    first = loads[0].argval
    names = [first[0] if isinstance(first, tuple) else first]
    for each in loads[1:]:
        if each.opname != "LOAD_ATTR":
            break
        names.append(each.argval)
    return ".".join(names)


def _taker(following: Sequence[dis.Instruction]) -> str | None:
    """The variable that takes the value on top of the stack, unless an operation does first."""
    above = 0
    for k, each in enumerate(following):
        name, count = each.opname, each.arg or 0
        if name == "SWAP":
            above = {0: count - 1, count - 1: 0}.get(above, above)
        elif name.startswith(_STORES):
            names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            if above < name.count("STORE"):
                return names[above] if names[above].isidentifier() else None
            above += dis.stack_effect(each.opcode, each.arg)
        elif name == "STORE_ATTR" and above < 2:
            is_plain = above == 1 and following[k - 1].opname.startswith(_LOADS)
            return f"{following[k - 1].argval}.{each.argval}" if is_plain else None
        elif name == "RETURN_VALUE":
            return None if above else _RETURNED
        elif "JUMP" in name or (name.startswith("UNPACK") and not above):
            return None
        else:
            above += dis.stack_effect(each.opcode, each.arg)
            if above <= -(name in _IDLE or name.startswith("STORE")):
                return None
    return None

"""Reads off the user's code which variable a call's result went into."""

from __future__ import annotations

import dis
import functools
from collections.abc import Sequence
from types import CodeType
from typing import NamedTuple

from ..ops.origin import Origin
from ..runtime.sites import Call

_STORES = "STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF"
_LOADS = "LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF"
_IDLE = "PRECALL", "KW_NAMES", "NOP", "EXTENDED_ARG"


class _Returned(NamedTuple):
    """A value that leaves its function."""

    item: int | None
    """Its place in the tuple that is returned, if it is in one."""


def assigned(origin: Origin) -> str | None:
    """`u`, for the call in `u = call()`, which may also be what a function returns, or a part."""
    found: str | _Returned | None = _Returned(None)
    for call in (origin.site.call, *origin.site.callers[:1]):
        if isinstance(found, _Returned):
            found = _taker(*_around(call), found.item)
    return found if isinstance(found, str) else None


def written(origin: Origin) -> str | None:
    """`u`, for the write in `u[key] = value` or `u[key] += value`."""
    before, (write, *_) = _around(origin.site.call)
    if not (write.opname.startswith("STORE_S") or write.argrepr.endswith("=")):
        return None
    parts = _target([*before, write])
    while parts and _may_be_index(parts[-1]):
        parts.pop()
    return "".join(parts) or None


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


def _target(code: Sequence[dis.Instruction]) -> list[str]:
    """The parts of what the last instruction writes, such as `layers`, `[k]` and `.w`."""
    code = [each for each in code if each.opname not in ("COPY", "EXTENDED_ARG")]
    start = _start(code[-1])
    loads = (k for k in reversed(range(len(code))) if code[k].opname.startswith(_LOADS))
    if (k := next((k for k in loads if _start(code[k]) == start), None)) is None:
        return []
    names = code[k].argval if isinstance(code[k].argval, tuple) else (code[k].argval,)
    parts, keys = [names[0]], [*names[1:]]
    for each in code[k + 1 :]:
        if each.opname.endswith("_ATTR") and not keys:
            parts.append(f".{each.argval}")
        elif (each.opname.endswith("_SUBSCR") or each.argrepr == "[]") and keys:
            parts.append(f"[{keys.pop()}]")
        elif each.opname.startswith("LOAD") and not keys:
            keys.append(each.argval if each.opname.startswith(_LOADS) else repr(each.argval))
        else:
            break
    return parts


def _may_be_index(part: str) -> bool:
    """Only a string is sure to be the key of a whole array."""
    return part.startswith("[") and part[1] not in "'\""


def _taker(
    before: list[dis.Instruction], rest: list[dis.Instruction], item: int | None
) -> str | _Returned | None:
    """What takes the result of the first of the `rest`, or an `item` of it, unless an op does."""
    above, first = 0, 1
    if item is not None:
        if rest[1].opname != "UNPACK_SEQUENCE":
            return None
        above, first = item, 2
    for k, each in enumerate(rest[first:], first):
        name, count = each.opname, each.arg or 0
        if name == "SWAP":
            above = {0: count - 1, count - 1: 0}.get(above, above)
        elif name.startswith(_STORES):
            names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            if above < name.count("STORE"):
                return names[above] if names[above].isidentifier() else None
            above += dis.stack_effect(each.opcode, each.arg)
        elif (name, above) in (("STORE_ATTR", 1), ("STORE_SUBSCR", 2)):
            parts = _target([*before, *rest[: k + 1]])
            is_whole = len(parts) > 1 and parts[-1][0] == ".["[above - 1]
            return "".join(parts) if is_whole and not _may_be_index(parts[-1]) else None
        elif name == "RETURN_VALUE":
            return None if above else _Returned(None)
        elif name == "BUILD_TUPLE" and above < count and rest[k + 1].opname == "RETURN_VALUE":
            return _Returned(count - 1 - above)
        elif "JUMP" in name or (name.startswith("UNPACK") and not above):
            return None
        else:
            above += dis.stack_effect(each.opcode, each.arg)
            if above <= -(name in _IDLE or name.startswith("STORE")):
                return None
    return None

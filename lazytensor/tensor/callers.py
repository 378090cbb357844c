"""Finds out whether compiled code, which has no frames of its own, is behind a call."""

import dis
import functools
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from types import CodeType, FrameType, ModuleType
from typing import Any

from ..runtime.caches import Cache

# By identity, since hashing code takes as long as the code is. An entry keeps its code alive.
_known: Cache[int, tuple[CodeType, dict[int, list[str]]]] = Cache(1024)
_SUBSCRIPTS = "BINARY_SUBSCR", "STORE_SUBSCR", "STORE_SLICE", "BINARY_OP"


def _outside() -> FrameType:
    """The nearest frame outside this folder."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame


def is_subscripting() -> bool:
    """Whether that frame is at a subscript, which later Pythons count among the operators."""
    frame = _outside()
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in _SUBSCRIPTS


def compiled_caller() -> Any:
    """What that frame is calling, if a dotted name gives it."""
    frame = _outside()
    code = frame.f_code
    _, callees = _known.get(id(code)) or _known.put(id(code), (code, _callees(code)))
    first, *attributes = callees.get(frame.f_lasti, [""])
    local = first in code.co_varnames or first in code.co_freevars or first in code.co_cellvars
    found = (frame.f_locals if local else frame.f_globals).get(first, frame.f_builtins.get(first))
    for name in attributes:
        found = vars(found).get(name) if isinstance(found, ModuleType) else None
    return found


def _callees(code: CodeType) -> dict[int, list[str]]:
    """For each call's offset, the names loaded by the expression that starts where it does."""
    names: dict[Any, list[str]] = {}
    found = {}
    for step in dis.get_instructions(code):
        start = step.positions and (step.positions.lineno, step.positions.col_offset)
        if step.opname.startswith("LOAD_") and isinstance(step.argval, str):
            earlier = names.get(start, []) if step.opname in ("LOAD_ATTR", "LOAD_METHOD") else []
            names[start] = [*earlier, step.argval]
        elif "CALL" in step.opname and start in names:
            found[step.offset] = names[start]
    return found


def needs_ndarrays(caller: FrameType | None) -> bool:
    """Whether a caller of NumPy's functions may hand their results to compiled code of its own."""
    module = caller and caller.f_globals.get("__name__")
    return _is_compiled(str(module).partition(".")[0])


@functools.lru_cache(256)
def _is_compiled(package: str) -> bool:
    members = (each for name, each in sys.modules.copy().items() if name.startswith(f"{package}."))
    files = (str(vars(each).get("__file__")) for each in members if hasattr(each, "__dict__"))
    return package != "lazytensor" and any(f.endswith(tuple(EXTENSION_SUFFIXES)) for f in files)

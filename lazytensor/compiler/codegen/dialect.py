"""What differs between C, OpenCL C and CUDA C."""

from __future__ import annotations

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from ...ops.table import CALLS
from . import inline_maths, prelude

_MOST_SOURCES = 256
_CALL = re.compile(r"([a-z0-9]+?)(_lanes)?_(f32|f64)")
# Vector maths functions are given a multiple of this many elements, so none meets a scalar tail.
VECTOR = 16


class Dialect(ABC):
    """Kernel bodies are the same in every dialect, thanks to a few macros and type names."""

    words: Mapping[str, str]
    """The definitions of those, and of any functions that replace the prelude's."""
    header = ""

    @abstractmethod
    def entry(self, pointers: Sequence[str], body: str, group_size: int) -> str:
        """The function `run`, which takes these pointers and an `Arguments` named `arguments`."""

    def vector_loop(self, function: str, type: str, operands: Sequence[str]) -> str | None:
        """On a CPU, the statements that set `result[:count]` to a function of the operands."""
        return None

    @functools.lru_cache(_MOST_SOURCES)  # noqa: B019  A dialect lives as long as its platform.
    def source(self, text: str, index_bits: int) -> str:
        """Some text, after the definitions that it needs. New shapes often give an old text."""
        indices = {"idx": f"typedef i{index_bits} idx;", "uidx": f"typedef u{index_bits} uidx;"}

        def define(name: str) -> str | None:
            known = indices.get(name) or self.words.get(name) or prelude.definition(name)
            return known or self._maths(name) or inline_maths.definition(name)

        return "\n".join([self.header, *prelude.definitions(text, define), "", text]).lstrip()

    def _maths(self, name: str) -> str | None:
        match = _CALL.fullmatch(name)
        if match is None or match[1] not in CALLS:
            return None
        function, on_lanes, type = match.groups()
        operands = "ab"[: CALLS[function]]
        loop = self.vector_loop(function, type, operands)
        if on_lanes:
            arrays = "".join(f"{type}* {operand}, " for operand in operands)
            padding = ", ".join(f"{operand}[count] = {operand}[0]" for operand in operands)
            return (
                f"ROUTINE void {name}({type}* result, {arrays}idx count) {{\n"
                f"  for (; count % {VECTOR}; count++) {padding};\n"
                f"  count &= -{VECTOR};  // A compiler then makes no scalar tail.\n  {loop}\n}}"
            )
        signature = f"FUNCTION {type} {name}({', '.join(f'{type} {each}' for each in operands)})"
        if loop is None:
            return f"{signature} {{ return {function}({', '.join(operands)}); }}"
        arrays = "".join(f", {operand}s[{VECTOR}] = {{{operand}}}" for operand in operands)
        given = "".join(f"{operand}s, " for operand in operands)
        return (
            f"{signature} {{\n  {type} result[{VECTOR}]{arrays};\n"
            f"  {function}_lanes_{type}(result, {given}1);\n  return result[0];\n}}"
        )


def type_names(long: str, byte: str = "signed char") -> dict[str, str]:
    """The definitions of `i8` to `f64`, given the name of the 64-bit integer."""
    signed = {"i8": byte, "i16": "short", "i32": "int", "i64": long}
    unsigned = {f"u{n[1:]}": f"unsigned {c.removeprefix('signed ')}" for n, c in signed.items()}
    types = signed | unsigned | {"b8": "unsigned char", "f32": "float", "f64": "double"}
    return {name: f"typedef {c_type} {name};" for name, c_type in types.items()}


def macros(**bodies: str) -> dict[str, str]:
    """`#define` lines. A body that starts with `(a, b)` belongs to a macro with parameters."""
    return {
        name: f"#define {name}{'' if body.startswith('(a, b)') else ' '}{body}"
        for name, body in bodies.items()
    }


def atomics(define: Callable[[str, str], str]) -> dict[str, str]:
    """The atomic operations, given the body in `a` and `b` for each short name and type."""
    rows = {"add": "add", "maximum": "max", "minimum": "min"}
    rows |= {f"bitwise_{name}": name for name in ("and", "or", "xor")}
    each = ((row, short, type) for row, short in rows.items() for type in ("i32", "i64"))
    return macros(
        **{f"atomic_{row}_{type}": f"(a, b) {define(short, type)}" for row, short, type in each}
    )

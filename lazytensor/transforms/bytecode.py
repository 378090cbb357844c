"""The names that some code uses."""

from __future__ import annotations

import dis
import functools
import re
from types import CodeType
from typing import NamedTuple

# With one of these, code can reach attributes that it doesn't name.
REFLECTIVE = {"getattr", "setattr", "delattr", "vars", "attrgetter", "globals", "MATCH_CLASS"}
REFLECTIVE |= {"__dict__", "__getattribute__", "__setattr__", "__reduce_ex__"}

_NUMBER = r"LOAD_(?:CONST|SMALL_INT):\d+ "
# These are `n += 1`, `n.append(...)` and `n[0] += 1`, on a global or a closure's variable.
_TALLY = re.compile(
    rf"LOAD_(?:GLOBAL|DEREF):(\w+) (?:{_NUMBER}BINARY_OP:\+= STORE_\w+:\1 |LOAD_\w+:append "
    rf"|LOAD_\w+:\w+ COPY:2 COPY:2 BINARY_\S+ {_NUMBER}BINARY_OP:\+= )"
)


class Names(NamedTuple):
    variables: set[str]
    """Globals and built-ins."""
    attributes: set[str]
    modules: set[str]
    tallies: set[str]
    """The variables that it adds to and uses in no other way."""


@functools.lru_cache(256)
def names_in(code: CodeType) -> Names:
    variables, modules, listing = set(), set(), ""
    texts = [each for each in code.co_consts if type(each) is str]
    # `hasattr` names an attribute in a string, and so does a field of `str.format`.
    attributes = {*texts, *re.findall(r"\.(\w+)(?=[^{}\s]*})", " ".join(texts))}
    for step in dis.get_instructions(code):
        if step.opname.endswith(("_GLOBAL", "LOAD_NAME")):
            variables.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            modules.add(step.argval)
        elif step.opcode in dis.hasname or step.opname in REFLECTIVE:
            attributes.add(step.argval if step.opcode in dis.hasname else step.opname)
        listing += f"{step.opname}:{step.argrepr if step.opname == 'BINARY_OP' else step.argval} "
    used = re.findall(r"(?:_GLOBAL|_DEREF|_CLOSURE|_FAST\w*):(\w+) ", _TALLY.sub("", listing))
    tallies = set(_TALLY.findall(listing)) - set(used)
    return Names(variables, attributes | (variables & REFLECTIVE), modules, tallies)

"""The floating-point errors that the evaluation under way has met, in any of its threads."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar

DIVIDE, OVERFLOW, UNDERFLOW, INVALID = 1, 2, 4, 8
"""NumPy's bits."""
BITS = {"divide": DIVIDE, "over": OVERFLOW, "under": UNDERFLOW, "invalid": INVALID}
_MOST_BLAMED = 1024

raised: list[int] = []
"""The bits of each kernel or NumPy call that has met any."""
blamed: list[tuple[int, list[int]]] = []
"""Those of each launch, with the places in its job of the nodes that it computed."""


def note(kind: str, bits: int) -> None:
    """For `np.errstate(all="call", under="ignore", call=note)`."""
    if bits not in raised:
        raised.append(bits)


def take() -> int:
    """The bits that have been raised since the last call."""
    bits = 0
    while raised:
        bits |= raised.pop()
    return bits


def blame(places: Iterable[int]) -> None:
    """Put what has been raised down to one launch."""
    blamed.append((take(), sorted(places)))
    del blamed[_MOST_BLAMED:]


def clear() -> None:
    raised.clear()
    blamed.clear()


_modes = _extobj_contextvar.get
_decoded: tuple[object, int, bool] = None, 0, False


def _decode() -> tuple[object, int, bool]:
    """`np.geterr` takes longer than a small op, so its last answer is kept."""
    global _decoded
    modes: Any = np.geterr()
    is_strict = not {"ignore", "warn"}.issuperset(modes.values())
    bits = sum(bit for kind, bit in BITS.items() if modes[kind] == "warn")
    found = _decoded = _modes(), 0 if is_strict else bits, is_strict
    return found


def warned() -> int:
    """The errors for which `errstate` now asks for a warning, and which can wait for one."""
    known = _decoded
    return (known if known[0] is _modes() else _decode())[1]


def is_strict() -> bool:
    """Whether an error must raise, or reach a handler."""
    known = _decoded
    return (known if known[0] is _modes() else _decode())[2]

"""What `recorder` asks of arrays and of Python. `spans.pxd` has the same, for compiled code."""

from array import array
from typing import Any

import numpy as np

from ..runtime.sites import sites

# A shorter first extent is left out of a layout, so that a loop's views share few of them.
_LONG = 1 << 22


def caller_position() -> int:
    """A number that tells apart the callers of the function that the user's program is in."""
    return id(sites.here())


def hide(items: list[Any]) -> None:
    """Spare the collector a list that is part of no cycle. Only compiled code can."""


def count(part: Any) -> int:
    return int(part.size)


def first_extent(part: Any) -> int:
    """What `layout` leaves out."""
    return len(part) if part.ndim and len(part) < _LONG else 0


def layout(part: Any) -> bytes:
    """The extent and the stride of each axis, as 64-bit integers."""
    numbers = array("q", [n for pair in zip(part.shape, part.strides, strict=True) for n in pair])
    if numbers:
        numbers[0] -= first_extent(part)
    return numbers.tobytes()


def offset(part: Any, storage: Any) -> int:
    """In bytes."""
    return int(part.ctypes.data - storage.ctypes.data)


def is_same(first: Any, second: Any) -> bool:
    """Whether two values are arrays, and show the same memory in the same way."""
    if type(first) is not np.ndarray or type(second) is not np.ndarray:
        return False
    is_alike = (first.shape, first.strides) == (second.shape, second.strides)
    return first is second or (is_alike and not offset(first, second))


def is_equal(first: Any, second: Any) -> bool:
    """Whether two of NumPy's arrays are row-major, and have the same dtype, shape and bits."""
    is_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    is_dense = first.flags.c_contiguous and second.flags.c_contiguous
    return bool(is_alike and is_dense and first.tobytes() == second.tobytes())

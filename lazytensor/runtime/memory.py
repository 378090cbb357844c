"""Amounts of memory: reading them and writing them."""

import re

from .types import DType, Shape

UNCHECKED_BYTES = 1 << 30
"""No more than this is allocated without asking how much memory there is."""

_PREFIXES = "KMGTPE"


def parse_bytes(amount: object) -> int:
    """Bytes from a number, or from text such as `512MiB` or `2GB`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([KMGTPE])(I?))?B?", str(amount).strip().upper())
    if match is None:
        raise ValueError("expected a number of bytes, such as 1000000, 512MiB or 2GB")
    number, prefix, binary = match.groups()
    power = _PREFIXES.index(prefix) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def format_bytes(count: float) -> str:
    """An amount of memory for people to read, such as `3.6 TiB`."""
    power = min(max(int(count).bit_length() - 1, 0) // 10, len(_PREFIXES))
    return f"{count / 1024**power:.1f} {_PREFIXES[power - 1]}iB" if power else f"{count:.0f} B"


def too_large(shape: Shape, dtype: DType, needed: int, room: int) -> MemoryError:
    """The error for a result that cannot be stored."""
    return MemoryError(
        f"a {dtype} result of shape {shape} needs {format_bytes(needed)} and there is room for "
        f"{format_bytes(room)}.\n"
        "  Slice it, reduce it, call read_value, or stream it with lazytensor.save."
    )

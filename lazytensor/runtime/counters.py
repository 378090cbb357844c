"""Running totals of the work that this process has done."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stats:
    """Totals since the process started."""

    compiles: int
    """Kernels built by a compiler. One that was found in a cache doesn't count."""
    launches: int
    """Kernels and library calls run, on any platform."""
    transferred_bytes: int
    """Bytes copied between the host and a device."""


class _Counters:
    compiles = 0
    launches = 0
    transferred_bytes = 0
    operations = 0.0
    """The element-operations of the jobs that have been evaluated, and of walking them."""
    allocated_bytes = 0
    """The bytes of all the large host arrays that have been made, recycled ones included."""


counters = _Counters()


def stats() -> Stats:
    """A snapshot of the running totals."""
    return Stats(counters.compiles, counters.launches, counters.transferred_bytes)

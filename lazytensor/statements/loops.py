"""`loops.pyx` where it has not been compiled."""

from typing import Any


class Operation:
    """A ufunc or `where`."""

    def __init__(self, function: Any) -> None:
        self.function = function

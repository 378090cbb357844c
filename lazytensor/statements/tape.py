"""`tape.pyx` where it has not been compiled: nothing is put off, and NumPy runs each op at once."""

from typing import Any

from .loops import Operation


class Term:
    """An op that has been put off."""

    size: int


def record(operation: Operation, first: Any, second: Any, third: Any, place: int, most: int) -> Any:
    return None


def computed(value: Any) -> Any:
    return value


def settle() -> None:
    pass


def assign(target: Any, value: Any) -> bool:
    return False


def update(operation: Operation, target: Any, value: Any, place: int) -> bool:
    return False

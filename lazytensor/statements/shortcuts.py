"""`shortcuts.pyx` where it has not been compiled: there are none."""

from typing import Any


def shortcut_for(function: Any, way: str, most: int) -> Any:
    return None


def product(left: Any, right: Any) -> Any:
    return None


def pick(array: Any, key: Any) -> Any:
    return None


def put(array: Any, key: Any, value: Any) -> bool:
    return False

"""`lane.pyx` where it has not been compiled: `core` answers every hot call."""

from collections.abc import Callable
from typing import Any, TypeVar

General = TypeVar("General", bound=Callable[..., Any])


def install(kind: type) -> None:
    """Answer the plainest operators and subscripts of a class before its own methods do."""


def function(general: General, way: str, ufunc: Any) -> General:
    """A function whose plainest hot calls are answered in one way, by a ufunc's loops."""
    return general


def ufunc_method(general: General, way: str) -> General:
    """The same for a method of an object that has one of NumPy's ufuncs as `_numpy`."""
    return general

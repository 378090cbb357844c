"""Tells the derivatives that are being taken of each new node, and of each value that leaves."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, ParamSpec, Protocol, TypeVar

from ..runtime.errors import TraceError
from .origin import Origin, here

if TYPE_CHECKING:
    from .node import Op

P = ParamSpec("P")
R = TypeVar("R")


class Follower(Protocol):
    def record(self, node: Op) -> None:
        """Hear of a node that has just been given its inputs. Its other fields may come later."""

    def carries(self, node: Op) -> bool:
        """Whether a derivative passes through a node."""


followers: list[Follower] = []
"""Those of all threads, outermost first."""
_looking = ContextVar("looking", default=False)


def tell(node: Op) -> None:
    for each in tuple(followers):
        each.record(node)


def is_followed(node: Op) -> bool:
    """Whether a node carries a gradient."""
    return bool(followers) and any(each.carries(node) for each in tuple(followers))


def refuse_exit(node: Op, way: str = "reading a tensor into NumPy") -> None:
    """Refuse to turn a node into plain numbers, if that would drop its gradient."""
    if followers and is_followed(node) and not _looking.get():
        message = (
            f"{way} would drop its gradient. Keep to lazy functions, make it a constant with "
            "stop_gradient, or give the derivative with custom_vjp"
        )
        raise TraceError(here().cite(message))


def only_looking(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that may read any value, since it gives only text, a truth or an integer."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if not followers:
            return function(*args, **kwargs)
        before = _looking.get()
        try:
            _looking.set(True)
            return function(*args, **kwargs)
        finally:
            _looking.set(before)

    return call


class Derived(Origin):
    """The line of a node, for the nodes of its derivative."""

    __slots__ = ()

    def __init__(self, node: Op) -> None:
        for slot in Origin.__slots__:
            setattr(self, slot, getattr(node.origin, slot))
        # A slope is infinite in many places where its cotangent is zero.
        self.warns = 0
        if type(node.origin) is not Derived:
            self.name = node.name

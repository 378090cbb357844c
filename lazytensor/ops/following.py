"""Tells the derivatives that are being taken of each new node, and of each value that leaves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from ..runtime.errors import TraceError
from .origin import here

if TYPE_CHECKING:
    from .node import Op


class Follower(Protocol):
    def record(self, node: Op) -> None:
        """Hear of a node that has just been given its inputs. Its other fields may come later."""

    def carries(self, node: Op) -> bool:
        """Whether a derivative passes through a node."""


followers: list[Follower] = []
"""Those of all threads, outermost first."""


def is_followed(node: Op) -> bool:
    """Whether a node carries a gradient."""
    return bool(followers) and any(each.carries(node) for each in tuple(followers))


def refuse_exit(node: Op, way: str = "reading a value out of the graph") -> None:
    """Refuse to turn a node into plain numbers, if that would drop its gradient."""
    if followers and is_followed(node):
        raise dropped(way)


def dropped(way: str) -> TraceError:
    """The error for a way out of the graph that a gradient can't take."""
    message = (
        f"{way} would drop its gradient. Keep it a tensor, mark it as a constant with "
        "stop_gradient, or supply the derivative with custom_vjp"
    )
    return TraceError(here().cite(message))

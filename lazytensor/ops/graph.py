"""Walks graphs and rewrites them. Both visit a node once, and neither recurses."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping

from .node import Op

_serial = operator.attrgetter("serial")


def pending(roots: Iterable[Op]) -> list[Op]:
    """The nodes that evaluating `roots` involves, in the order in which they were built."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:
        state = node.state
        if state.buffer is None:
            for source in state.inputs:
                if source not in seen:
                    seen.add(source)
                    found.append(source)
    found.sort(key=_serial)
    return found


def reachable(roots: Iterable[Op], follow: Callable[[Op], Iterable[Op]]) -> list[Op]:
    """The roots and all that `follow` leads to from them, in the order in which they were built."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:
        for other in follow(node):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return sorted(found, key=_serial)


def copied(node: Op, inputs: tuple[Op, ...]) -> Op:
    """The rule that copies what is pending, and shares what is stored."""
    return node.rebuild(inputs) if node.buffer is None else node


def rewritten(
    nodes: Iterable[Op],
    rule: Callable[[Op, tuple[Op, ...]], Op] = copied,
    given: Mapping[Op, Op] | None = None,
) -> dict[Op, Op]:
    """What each node becomes: its entry in `given`, or else `rule` of it and its new inputs.

    The nodes come inputs first. An input that is not among them stays as it is.
    """
    found = dict(given or {})
    for node in nodes:
        if node not in found:
            found[node] = rule(node, tuple([found.get(source, source) for source in node.inputs]))
    return found

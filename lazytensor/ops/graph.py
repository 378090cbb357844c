"""Walks graphs and rewrites them. A node is visited once, and nothing recurses."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from .node import Op

T = TypeVar("T")

_serial = operator.attrgetter("serial")


def pending(roots: Iterable[Op]) -> list[Op]:
    """The nodes that evaluating `roots` involves: `reachable`, without a call for each node."""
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


def inputs_first(roots: Iterable[T], below: Callable[[T], Iterable[T]]) -> list[T]:
    """All that the roots reach, each after what is `below` it, whenever that was built."""
    found: dict[T, None] = {}
    stack: list[tuple[T | None, Iterator[T]]] = [(None, iter(roots))]
    while stack:
        for each in stack[-1][1]:
            if each not in found:
                stack.append((each, iter(below(each))))
                break
        else:
            if (finished := stack.pop()[0]) is not None:
                found[finished] = None
    return list(found)


def on_inputs(node: Op, inputs: tuple[Op, ...]) -> Op:
    """The rule that rebuilds a pending node only if its inputs have changed."""
    return node if inputs == node.inputs or node.buffer is not None else node.rebuild(inputs)


def rewritten(
    nodes: Iterable[Op],
    rule: Callable[[Op, tuple[Op, ...]], Op],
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

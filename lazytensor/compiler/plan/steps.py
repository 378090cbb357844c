"""The steps that fusion divides a graph into."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from ...ops.coordinates import Window, broadcast, shape_of, size_of, unravel, whole
from ...ops.movement import AxisMap
from ...ops.node import Lookup, Op
from ...ops.patchwork import Update
from ...regions.index import Index, Var
from .elements import At, Expansion, loaded, loops_over, symbolic
from .moving import MovedWrite


@dataclass(eq=False)
class Step:
    """Something that stores nodes. On its own, it only sets their memory aside."""

    results: list[Op]
    reason: str
    """Why the results are stored."""
    reads: dict[Op, list[At | None]] = field(default_factory=dict)
    """The inputs and earlier results that it uses, each with where; `None` is anywhere."""
    base: Op | None = None
    """The node whose memory, or a copy of it, becomes the result."""

    @property
    def nodes(self) -> list[Op]:
        """The nodes that it computes."""
        return self.results


class Alias(Step):
    """Gives its base another shape, which takes no work."""


class Operand(NamedTuple):
    """A stored node, and how to view it."""

    node: Op
    shift: Op | None
    view: AxisMap | None


@dataclass(eq=False)
class Call(Step):
    """A library call, which may have several results."""

    operands: list[Operand] = field(default_factory=list)
    """One for each input but the base."""


class Sweep(NamedTuple):
    """A fold's `loops` with those around it, which meet each `offset` of an array exactly once."""

    fold: tuple[Op, At]
    offset: Index
    loops: tuple[Var, ...]

    def at(self, node: Op) -> At:
        """The element of a node of that size which each step meets."""
        return symbolic(unravel(self.offset, node.shape))


class Group(Step):
    """Nodes that one kernel computes, in a pass over one window of its results."""

    def __init__(self, window: Window, reason: str) -> None:
        super().__init__([], reason)
        self.window = window
        self.loops: tuple[Var, ...]
        self.counts, self.loops = loops_over(shape_of(window))
        self.at = tuple(k * s.step + s.start for k, s in zip(self.counts, window, strict=True))
        self.expansions: dict[tuple[Op, At], Expansion] = {}
        """Every element that is computed in a step of the pass, consumers first."""
        self.operands: set[Op] = set()
        """The nodes that are read, or that have been asked for and not yet fused."""
        self.hoisted: set[tuple[Op, At]] = set()
        """The elements that are computed ahead of a long loop which uses them."""
        self.positions: set[tuple[Op, At]] = set()
        """The elements that positions to read at are computed from."""
        self.in_order = False
        """Whether the pass scans or scatters, which leaves no room for a long reduction."""
        self.rows = math.inf
        """The most tasks that the pass can have, given the reductions that precede its loops."""
        self.widest = size_of(window)
        """The most elements of any one node that the pass computes."""
        self.sweep: Sweep | None = None
        self.swept: dict[Op, At] = {}
        """The results that are stored from inside the sweep, rather than over the window."""

    @property
    def nodes(self) -> list[Op]:
        fused = [node for node, _ in reversed(self.expansions)]
        return list(dict.fromkeys([*fused, *self.results]))

    def spread(self, node: Op) -> At:
        """Where a node that is broadcast to the window's shape is read."""
        return symbolic(broadcast(self.counts, node.shape))


def writing(node: Op, reason: str) -> Group:
    """The pass that writes a node's second input into its first."""
    windowed = isinstance(node, Update | MovedWrite)
    group = Group(node.window if windowed else whole(node.inputs[2].shape), reason)  # type: ignore[attr-defined]
    group.results.append(node)
    if isinstance(node, MovedWrite):
        group.at = tuple(loaded(c) if type(c) is Lookup else c for c in node.moved(group.at))
    return group

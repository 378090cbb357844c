"""Whether a write can disturb the reads that it is fused with."""

from __future__ import annotations

from collections.abc import Mapping

from ...ops.movement import Mapped
from ...ops.node import MAX_RANK, Op
from ...ops.patchwork import Update
from ...ops.pointwise import Pointwise
from ..kernel.lowering import At, loops_over, symbolic
from .rewrites import is_fusible
from .steps import Group


def is_harmless(at: At | None, group: Group) -> bool:
    """Whether a read is of the very element being written, or of one that is never written."""
    if at is None or len(at) != len(group.at):
        return False
    apart = (c.high < w.low or w.high < c.low for c, w in zip(at, group.at, strict=True))
    return at == group.at or any(apart)


def reads_own_window(update: Update, order: Mapping[Op, int]) -> bool:
    """Whether the value of a write seems to read other elements of the window that it fills.

    This only picks a strategy. Memory planning decides what is safe, from the actual reads.
    """
    base, value = update.inputs
    group = Group(update.parameters, "")
    stack: list[tuple[Op, At | None]] = [(value, group.spread(value))]
    seen = set(stack)
    while stack:
        node, at = stack.pop()
        if node is base:
            if not is_harmless(at, group):
                return True
        elif order[node] > order[base] and is_fusible(node) and not isinstance(node, Update):
            onward = at if isinstance(node, Pointwise) else None
            if isinstance(node, Mapped):
                onward = symbolic(node.source_coordinates(at or _anywhere(node)))
            for source in node.inputs:
                aligned = isinstance(node, Mapped) or source.shape == node.shape
                if (entry := (source, onward if aligned else None)) not in seen:
                    seen.add(entry)
                    stack.append(entry)
    return False


def _anywhere(node: Op) -> At:
    """Coordinates that range over a whole node, in loops that no group has."""
    return loops_over(node.shape, depth=MAX_RANK)[0]

"""Whether a write can disturb the reads that it is fused with."""

from __future__ import annotations

from collections.abc import Mapping

from ...ops.node import Op
from ...ops.patchwork import Update
from .elements import At, expand
from .rewrites import is_fusible
from .steps import Group

# A value that takes more elements than this is too long to share a kernel with its write.
_MOST_FOLLOWED = 1024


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
    group = Group(update.window, "")
    found = [(value, group.spread(value))]
    seen = set(found)
    for node, at in found:
        if len(found) > _MOST_FOLLOWED or (node is base and not is_harmless(at, group)):
            return True
        if order[node] > order[base] and is_fusible(node) and not isinstance(node, Update):
            expansion = expand(node, at, len(group.loops))
            if base in expansion.tables:
                return True
            found += [read for read in dict.fromkeys(expansion.reads) if read not in seen]
            seen.update(expansion.reads)
    return False

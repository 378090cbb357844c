"""Whether a write can disturb the reads that it is fused with."""

from __future__ import annotations

from collections.abc import Mapping

from ...ops.node import Op
from ...ops.patchwork import Update
from ...regions.index import Atom, Index
from .elements import At, expand
from .primitives import is_fusible
from .steps import Group, writing

# A value that takes more elements than this is too long to share a kernel with its write.
_MOST_FOLLOWED = 1024


def is_harmless(at: At | None, group: Group) -> bool:
    """Whether a read is of the very element being written, or of one that is never written."""
    if at is None or len(at) != len(group.at):
        return False
    return at == group.at or any(map(_are_apart, at, group.at))


def _are_apart(read: Index, written: Index) -> bool:
    """A distance that both have been moved by doesn't count."""
    distance = Index({term: c for term, c in written.terms.items() if isinstance(term, Atom)})
    read, written = read - distance, written - distance
    return read.high < written.low or written.high < read.low


def reads_own_window(update: Op, order: Mapping[Op, int]) -> bool:
    """Whether the value of a write seems to read other elements of the window that it fills.

    This only picks a strategy. Memory planning decides what is safe, from the actual reads.
    """
    base, value, *_ = update.inputs
    group = writing(update, "")
    found = [(value, group.spread(value))]
    seen = set(found)
    for node, at in found:
        if len(found) > _MOST_FOLLOWED or (node is base and not is_harmless(at, group)):
            return True
        if order[node] > order[base] and is_fusible(node) and not isinstance(node, Update):
            expansion = expand(node, at, len(group.loops))
            found += [read for read in dict.fromkeys(expansion.reads) if read not in seen]
            seen.update(expansion.reads)
    return False

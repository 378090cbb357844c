"""Says who may still ask for a node's values.

Tensors hold claims on their nodes, and each node knows its living readers. Nothing else counts, so
no answer depends on the engine's own variables.
"""

from __future__ import annotations

from collections.abc import Container, Iterator

from ..ops.node import Op
from ..statements.tape import settle

# One of more readers than this is taken to be waiting: a copy costs less than listing them at
# every evaluation.
_MOST_READERS = 1024


def is_held(node: Op) -> bool:
    """Whether a tensor has the node, or the user may."""
    return node.state.is_claimed or node.state.escaped


def pending_readers(node: Op) -> Iterator[Op]:
    """The pending nodes that have it as an input. Those evaluated since are struck off."""
    readers = node.state.readers
    for reference in readers.copy():
        if (reader := reference()) is not None and reader.state.buffer is None:
            yield reader
        else:
            readers.discard(reference)


def is_awaited(node: Op, ignored: Container[Op] = ()) -> bool:
    """Whether something that is held still has to read the node, other than through `ignored`."""
    found, seen = [node], {node}
    for each in found:
        if len(each.state.readers) > _MOST_READERS:
            return True
        for reader in pending_readers(each):
            if reader not in seen and reader not in ignored:
                # History keeps alive only the nodes that an evaluation has met.
                if is_held(reader) or not reader.state.rent:
                    return True
                seen.add(reader)
                found.append(reader)
    return False


def owns_memory(node: Op) -> bool:
    """Whether a node is stored, in memory that is ours and that nobody sees in any other way."""
    # Hot work that has been put off may have yet to read it.
    settle()
    buffer = node.state.buffer
    return not (buffer is None or buffer._borrowed or buffer._failure or buffer._is_seen())


def is_private(node: Op) -> bool:
    """Whether the one tensor that holds a node is all that can ask for its values."""
    return node.state.has_one_holder and not node.state.escaped and not is_awaited(node)


def is_spare(node: Op) -> bool:
    """Whether the tensor that holds a node may give its memory to a result."""
    return is_private(node) and owns_memory(node)

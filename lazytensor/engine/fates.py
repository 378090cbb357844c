"""Tells a loop's named temporaries from its state, by what became of them on earlier passes."""

from __future__ import annotations

from collections.abc import Hashable

from ..ops.node import Op
from ..ops.state import Fate
from ..runtime.caches import Cache
from .job import Job
from .ownership import pending_readers

_MOST_FATES = 1024
_fates: Cache[Hashable, Fate] = Cache(_MOST_FATES)


def _maker(node: Op) -> Hashable:
    return node.origin.site, node.shape


def follow(job: Job) -> None:
    """Watch the nodes that were held while a job ran."""
    for node in job.held:
        node.state.fate = _fates.get(maker := _maker(node)) or _fates.put(maker, Fate())


def note_reads(job: Job) -> None:
    """Learn which of the watched nodes a job needs again."""
    for node in job.nodes:
        if (fate := node.state.fate) is not None and not fate.is_read:
            # A reader that an evaluation has met is from the node's own pass.
            is_new = any(not reader.state.rent for reader in pending_readers(node))
            fate.is_read = is_new or node in job.outputs


def is_idle(node: Op) -> bool:
    """Whether nodes like this one have been held before, and none was needed again."""
    fate = _fates.get(_maker(node))
    return fate is not None and not fate.is_read

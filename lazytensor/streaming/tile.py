"""A small graph that reads its own inputs, and runs on any thread or in any process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..engine.costs import TRANSFER_BYTE
from ..engine.placement import computed, place
from ..engine.routes import Launch
from ..engine.tiling import TileJob
from ..ops.graph import pending, rewritten
from ..ops.node import Op
from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.interrupts import Lock
from ..runtime.platform import Platform
from ..runtime.settings import settings
from ..runtime.system import at_fork
from ..runtime.types import Array, DType
from .storage import Memory, Source

# Tiles take turns at the kernels, which use every core. They can't use the graph lock for that:
# the thread that waits for them may hold it.
_kernel_lock = Lock()
at_fork(after_in_child=lambda: _kernel_lock._at_fork_reinit())  # type: ignore[attr-defined]


class Tile:
    """Nodes that belong to no tensor, whose only arrays are `Source`s."""

    def __init__(self, roots: Sequence[Op]) -> None:
        self.roots = roots

    def _sources(self) -> list[Source]:
        return [node for node in pending(self.roots) if isinstance(node, Source)]

    def run(self, platform: Platform | Totals | None) -> list[Array]:
        """The roots' values. With no platform and no totals, it is selected as for any job."""
        sources = self._sources()
        try:
            for source in sources:
                _lend(source, source.apply())
            with _kernel_lock:
                if isinstance(platform, Totals):
                    buffers = computed(self.roots, TileJob, None, platform.best_platform())
                else:
                    buffers = computed(self.roots, TileJob, platform)
                return [buffer.wait()._host() for buffer in buffers]
        finally:
            for source in sources:
                source.state.buffer = None

    def launches(self, platform: Platform | None) -> list[Launch]:
        """What `run` would launch. The tile can't be run afterwards."""
        for source in self._sources():
            _lend(source, None)
        if not (todo := [root for root in self.roots if root.buffer is None]):
            return []
        job = TileJob(todo)
        return place(job, platform, trial=True).launches(job)

    def __reduce__(self) -> tuple[Any, ...]:
        """Blocks that only this process can read are read now. Inputs go first, so that pickle
        doesn't recurse along the graph."""

        def portable(node: Op, inputs: tuple[Op, ...]) -> Op:
            local = isinstance(node, Source) and not node.storage.shared
            return Source(Memory(node.apply())) if local else node.rebuild(inputs)

        sent = rewritten(pending(self.roots), portable)
        return _received, (list(sent.values()), [sent[root] for root in self.roots])


def _received(nodes: list[Op], roots: list[Op]) -> Tile:
    return Tile(roots)


def _lend(source: Source, array: Array | None) -> None:
    source.state.buffer = buffer = Buffer(selector.named("host"), array, source.shape, source.dtype)
    buffer._borrowed = True


class Totals(NamedTuple):
    """What all the tiles of an evaluation come to."""

    work: float
    traffic: float
    dtypes: frozenset[DType]

    def best_platform(self) -> Platform:
        """This machine's platform for them. Its history has no say, so every tile gets the same
        last bits whichever process runs it."""
        if settings.platform not in ("auto", "dask"):
            return selector.named(settings.platform)
        for name, least in selector.thresholds().items():
            platform = selector.candidate(name) if self.work >= least else None
            if platform is None or not all(map(platform.supports, self.dtypes)):
                continue
            if platform.memory == "host" or self.work > TRANSFER_BYTE * self.traffic:
                return platform
        return selector.named("host")

"""Finds the first op on which two platforms disagree."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..ops.coordinates import unravel
from ..ops.graph import pending
from ..ops.node import Op, graph_lock
from ..runtime import flags, selector
from ..runtime.errors import OverwrittenError, PlatformError
from ..runtime.memory import format_bytes
from ..runtime.platform import Platform
from ..runtime.selector import PlatformLike
from ..runtime.settings import settings
from ..runtime.types import Array, kind
from ..tensor.handle import Handle
from . import scratch
from .arguments import check_tolerances, node_of
from .wording import HISTORY_ADVICE, Line, is_lost, subscript, word

# Steps are stored and compared this many at a time, since each batch is compiled.
_BATCH = 16
_CHUNK = 1 << 18
_SAMPLE = 4096


@dataclass(frozen=True, repr=False)
class Disagreement:
    """The first element on which two platforms differ. It prints with the source line."""

    op: str
    index: tuple[int, ...]
    platforms: tuple[Platform, Platform]
    values: tuple[Any, Any]
    """The element, as each of `platforms` computes it."""
    filename: str
    lineno: int
    source: str
    _step: str = field(compare=False)
    _caveat: str = field(compare=False)

    def __repr__(self) -> str:
        (first, second), (a, b) = self.platforms, self.values
        name = self.op if self._step == self.op else f"the {self._step} in {self.op}"
        return (
            f"{first.device} and {second.device} first disagree at {name}{subscript(self.index)}: "
            f"{a!s} against {b!s}.\n{Line(self.filename, self.lineno, self.source)}{self._caveat}"
        )


def compare_platforms(
    tensor: Handle,
    platforms: Sequence[PlatformLike] | PlatformLike | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> Disagreement | None:
    """Recompute a tensor from its inputs on several platforms, and say where they first differ.

    The first of `platforms` is the reference. One alone is compared with `host`, and the default is
    all that this machine has. Integers must be equal. Floats may differ by `atol + rtol * |value|`:
    `rtol` defaults to half the dtype's digits, and `atol` to `rtol` times an array's median
    magnitude. The answer is `None` if the results agree. The tensor stays as it is.
    """
    node = node_of(tensor, "compare_platforms")
    check_tolerances("compare_platforms", rtol, atol)
    reference, *others = _platforms(platforms)
    if node.nbytes > settings.memory_limit // 2:
        raise MemoryError(
            f"compare_platforms: two {node.dtype} results of shape {node.shape} don't fit in the "
            f"memory limit of {format_bytes(settings.memory_limit)}: compare a slice"
        )
    with graph_lock:
        root = scratch.from_inputs(node)
        if is_lost(root) or (node.inputs and root is node):
            raise OverwrittenError(
                f"compare_platforms: the history of this tensor has been dropped: {HISTORY_ADVICE}"
            )
        if root.buffer is not None:
            return None
        expected = scratch.evaluate([root], reference, {})[0]
        for other in others:
            judge = _Judge((reference, other), rtol, atol)
            if found := judge.compare(root, expected, scratch.evaluate([root], other, {})[0]):
                # A fault of fusion vanishes once the steps are stored, and then shows only here.
                return judge.first_step(root) or found
    return None


def _platforms(given: Sequence[PlatformLike] | PlatformLike | None) -> list[Platform]:
    if given is None:
        found = [platform for platform in selector.available() if platform.name != "dask"]
        if len(found) < 2:
            raise PlatformError(
                "compare_platforms needs two platforms, and this machine has only host: "
                "python -m lazytensor says what to install"
            )
        return found
    if not isinstance(given, Iterable | Platform):
        raise TypeError(
            f"compare_platforms: platforms must be a name or a list of them, not {given!r}"
        )
    listed = [given] if isinstance(given, str | Platform) else list(given)
    found = [selector.named(each) for each in (["host", *listed] if len(listed) == 1 else listed)]
    if len({platform.device for platform in found}) < 2:
        raise ValueError(f"compare_platforms needs two different platforms, not {given!r}")
    return found


@dataclass(frozen=True)
class _Judge:
    platforms: tuple[Platform, Platform]
    rtol: float | None
    atol: float | None

    def first_step(self, root: Op) -> Disagreement | None:
        """Run the graph a few steps at a time on both sides, each from its own earlier results."""
        nodes = pending([root])
        uses = Counter(s for node in nodes if node.buffer is None for s in node.inputs)
        sides: tuple[dict[Op, Op], ...] = ({}, {})
        for batch in _batches([node for node in nodes if node.buffer is None and node.inputs]):
            for platform, side in zip(self.platforms, sides, strict=True):
                side.update(zip(batch, scratch.evaluate(batch, platform, side), strict=True))
            for node in batch:
                if found := self.compare(node, *(side[node] for side in sides)):
                    return found
            uses.subtract(source for node in batch for source in node.inputs)
            for side, node in itertools.product(sides, list(sides[0])):
                if uses[node] <= 0:
                    del side[node]
        return None

    def compare(self, node: Op, *results: Op) -> Disagreement | None:
        expected, actual = (result.read().reshape(-1) for result in results)
        rtol, atol = self._tolerances(expected) if kind(node.dtype) in "fc" else (0, 0)
        offset = first_unequal(expected, actual, rtol, atol)
        if offset is None:
            return None
        values = expected[offset], actual[offset]
        at, line = unravel(offset, node.shape), Line.of(node.origin)
        unseen = any(n.buffer is None and n.nbytes > _room() for n in pending(node.inputs))
        caveat = "\nSome earlier steps are too large to store, and were not compared." * unseen
        return Disagreement(word(node), at, self.platforms, values, *line, node.name, caveat)

    def _tolerances(self, expected: Array) -> tuple[float, float]:
        epsilon = float(np.spacing(np.ones((), expected.real.dtype)))
        rtol = epsilon**0.5 if self.rtol is None else self.rtol
        sample = np.abs(expected[:: expected.size // _SAMPLE + 1]).astype(np.float64)
        finite = sample[np.isfinite(sample)]
        typical = float(np.median(finite)) if finite.size else 0.0
        return rtol, rtol * typical if self.atol is None else self.atol


@flags.quiet
def first_unequal(expected: Array, actual: Array, rtol: float, atol: float) -> int | None:
    """The row-major offset of the first elements that differ by more than is allowed."""
    kinds = kind(expected.dtype) + kind(actual.dtype)
    wide = np.complex128 if "c" in kinds else np.float64
    expected, actual = expected.reshape(-1), actual.reshape(-1)
    for start in range(0, expected.size, _CHUNK):
        a, b = expected[start : start + _CHUNK], actual[start : start + _CHUNK]
        if not (same := a == b).all() and (rtol or atol or "f" in kinds or "c" in kinds):
            same = np.isclose(b.astype(wide), a.astype(wide), rtol, atol, True)
        if not same.all():
            return start + int(same.argmin())
    return None


def _room() -> int:
    """The bytes that one batch of steps may take on each side."""
    return settings.memory_limit // 8


def _batches(nodes: list[Op]) -> Iterator[list[Op]]:
    """Runs of nodes that fit in memory together. One that is too large to store is passed over."""
    room = _room()
    batch: list[Op] = []
    for node in nodes:
        if node.nbytes <= room:
            if len(batch) == _BATCH or sum(each.nbytes for each in batch) + node.nbytes > room:
                yield batch
                batch = []
            batch.append(node)
    if batch:
        yield batch

"""Records the nodes that a function builds, whatever the engine does with them afterwards.

The engine evaluates, forgets and overwrites as ever. A tape only has to be able to make any node
again, so it keeps each one's definition and inputs, and the values of the leaves.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from threading import get_ident
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from ...engine.policy import is_affordable
from ...ops import table
from ...ops.following import followers
from ...ops.leaves import Stored
from ...ops.movement import Mapped
from ...ops.node import LARGE_SIZE, Op, next_serial
from ...runtime.settings import settings
from ...runtime.types import Array
from ...tensor import tracing
from ..building import is_inexact
from ..marks import Mark, Stop

HELD_SHARE = 8
"""A tape holds on to nodes that would take up to this part of the memory limit."""


class Step:
    """One node on a tape. A leaf has no inputs, and a claim on its values."""

    def __init__(self, node: Op, inputs: tuple[Step, ...], is_active: bool) -> None:
        self.node, self.inputs, self.serial = node, inputs, node.serial
        self.is_active = is_active
        """Whether a derivative passes through it."""
        self.is_held = True
        """Whether `node` is the function's own, rather than a bare definition."""
        self.is_redone = False
        """Whether `checkpoint` wants it computed again, even within one plan."""
        self.claim = None if inputs else node.state.claim()

    def release(self) -> None:
        """Let go of the node, and so of any values that it keeps alive."""
        node = self.node
        if node.dtype.kind in "iu" and node.buffer and not node.buffer._failure:
            # Positions may have decided a shape, so they must not come out otherwise.
            self.inputs, self.claim = (), node.state.claim()
        elif self.is_held and self.inputs:
            self.node, self.is_held = node.rebuild(()), False


class Tape:
    """The steps of one derivative. Its `serial` names it."""

    def __init__(self) -> None:
        self.serial = next_serial()
        self._thread = get_ident()
        self._steps: WeakKeyDictionary[Op, Step] = WeakKeyDictionary()
        self._held: deque[tuple[Step, int]] = deque()
        self._room = settings.memory_limit // HELD_SHARE
        self._snapshots: WeakValueDictionary[Hashable, Step] = WeakValueDictionary()

    @contextmanager
    def recording(self) -> Iterator[None]:
        followers.append(self)
        try:
            with tracing.unhurried():
                yield
        finally:
            followers.remove(self)

    def argument(self, source: Op) -> Op:
        """A new node for the source's values, at which the derivative starts."""
        mark = Mark(source)
        self._steps[mark] = Step(mark, (), is_inexact(mark))
        return mark

    def step(self, node: Op) -> Step:
        """A node's step. One that the tape did not see being built is a leaf."""
        return self._steps.get(node) or self._leaf(node)

    def carries(self, node: Op) -> bool:
        step = self._steps.get(node)
        return step is not None and step.is_active

    def record(self, node: Op) -> None:
        sources = node.state.inputs
        if not sources or (get_ident() != self._thread and not any(map(self.carries, sources))):
            return
        inputs = tuple(map(self.step, sources))
        is_active = any(step.is_active for step in inputs) and self._has_slope(node)
        self._steps[node] = step = Step(node, inputs, is_active)
        # Only earlier nodes are complete enough to be released.
        while self._room < 0 and self._held:
            oldest, nbytes = self._held.popleft()
            oldest.release()
            self._room += nbytes
        nbytes = node.nbytes if is_affordable(node) and not isinstance(node, Mapped) else 0
        self._held.append((step, nbytes))
        self._room -= nbytes

    def _has_slope(self, node: Op) -> bool:
        if type(node) is Stop:
            return node.tape not in (None, self.serial)
        return is_inexact(node) and not (node.row and node.row.slope is table.flat)

    def redo_since(self, serial: int) -> None:
        """Have the later steps computed again when they are needed, but those that tensors hold."""
        later = []
        while self._held and self._held[-1][0].serial > serial:
            later.append(entry := self._held.pop())
            if not (step := entry[0]).node.state.is_claimed:
                step.is_redone = True
                step.release()
        self._held += reversed(later)

    def _leaf(self, node: Op) -> Step:
        """Each use of a NumPy array takes a snapshot. A loop's equal ones are kept only once."""
        step, buffer = Step(node, (), False), node.buffer
        is_new = type(node) is Stored and node.serial > self.serial and node.size >= LARGE_SIZE
        if not (is_new and buffer and buffer._resident("host") and not buffer._borrowed):
            return step
        bits = _bits(node)
        key = node.definition, node.pin, node.origin.place, bits[:: bits.size // 61].tobytes()
        last = self._snapshots.setdefault(key, step)
        if last.node is node or np.array_equal(_bits(last.node), bits):
            return last
        self._snapshots[key] = step
        return step


def _bits(node: Op) -> Array:
    return node.read().reshape(-1).view(np.uint8)

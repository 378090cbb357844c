"""The cell of a replayed result, which is spared a node for as long as nothing asks for one."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from threading import get_ident
from typing import Any

from ..engine import alarms
from ..engine.evaluation import admit
from ..ops.node import graph_lock
from ..runtime import flags, selector
from ..runtime.buffer import Buffer
from ..runtime.types import Array
from .cell import Bare, Cell
from .fields import Core
from .tracing import under_way


class _Awaited:
    """A field that a late cell lacks at first. Once it has it, Python doesn't ask here."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, cell: Late, owner: type | None = None) -> Any:
        cell.build()
        return vars(cell)[self._name]


class Late(Cell):
    """Until then it is `bare`."""

    node: Any = _Awaited()
    _claim: Any = _Awaited()

    def __init__(self, bare: Bare) -> None:
        self.bare, self.thread = bare, get_ident()

    def build(self) -> None:
        if (bare := self.bare) is None:
            return
        model, buffer, step, run = bare
        node = model.rebuild(())
        node.origin, state = model.origin.again(run), node.state
        state.buffer, state.depth, state.rent = buffer, 0, node.size
        state.step, state.forgotten, claim = step, True, state.claim()
        with graph_lock:
            # A signal's handler may have been first, and can't run between these lines.
            if self.bare is not None:
                self.node, self._claim, self.bare = node, claim, None
                alarms.await_reading(node)
                admit(node)

    def handed(self) -> Buffer | None:
        """Its values for someone to keep, unless they must move or a trace must hear of it."""
        if (bare := self.bare) is None or under_way or self.thread != get_ident():
            return None
        model, buffer, _, _ = bare
        target = selector.named(model.pin) if model.pin else selector.requested()
        if target is not buffer.platform and target is not None:
            return None
        if buffer.platform.name not in flags.FLAGGING:
            buffer._audit = functools.partial(_audit, weakref.ref(self))
        return buffer._kept()


def handed(tensors: Sequence[Core]) -> list[Buffer] | None:
    """The values of some tensors, if each is all of a late cell that can hand them over."""
    found = []
    for tensor in tensors:
        fields = tensor._fields
        if fields is None or type(fields[0]) is not Late or fields[1]:
            return None
        if (buffer := fields[0].handed()) is None:
            return None
        found.append(buffer)
    return found


def _audit(reference: weakref.ref[Late], values: Array) -> None:
    """Building the node gives its buffer an audit, which takes this one's turn."""
    if (cell := reference()) is not None and (buffer := cell.node.buffer) is not None:
        buffer._submit()

"""The cell of a replayed result, which is spared a node for as long as nothing asks for one.

The build compiles this module if it can.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

from ..engine import alarms
from ..engine.evaluation import admit
from ..engine.history import history
from ..ops.node import graph_lock
from ..runtime import flags, selector
from ..runtime.types import Array
from . import primitives
from .cell import Cell
from .fields import Core
from .tracing import under_way

# Cython would take this builtin exactly, and late.pxd gives a C type in its place.
Word = int

_new, _partial, _tracing, _FLAGGING = object.__new__, functools.partial, under_way, flags.FLAGGING


class _Awaited:
    """A field that a late cell lacks at first. Once it has it, Python doesn't ask here."""

    def __set_name__(self, owner: Any, name: str) -> None:
        self._name = name

    def __get__(self, cell: Any, owner: Any = None) -> Any:
        cell.build()
        return vars(cell)[self._name]


class Late(Cell):
    """Until then it is `bare`."""

    node: Any = _Awaited()
    _claim: Any = _Awaited()
    inputs: Any = None
    """Those of its node, for as long as history lets it hold them."""

    def build(self) -> None:
        if (bare := self.bare) is None:
            return
        model, buffer, step, run = bare
        node = model.rebuild(())
        node.origin, state = model.origin.again(run), node.state
        state.buffer, state.depth, state.rent = buffer, 0, node.size
        state.step, claim = step, state.claim()
        with graph_lock:
            if self.inputs is not None:
                history.linger(node)
            # A signal's handler may have been first, and can't run between these lines.
            if self.bare is not None:
                state.forgotten = self.inputs is None
                state.inputs = () if state.forgotten else self.inputs
                self.node, self._claim, self.bare, self.inputs = node, claim, None, None
                alarms.await_reading(node)
                admit(node)


def cell_for(bare: Any) -> Any:
    cell = _new(Late)
    cell.bare, cell.thread = bare, primitives.thread()
    return cell


def whole(kind: Any, cell: Any) -> Any:
    """A tensor that shows all of a cell, late or not."""
    bare = cell.bare
    model = cell.node if bare is None else bare[0]
    tensor: Core = primitives.blank(Core, kind)
    return tensor._show(cell, (), model.shape, model.dtype, False)


def source_of(tensor: Any, start: Word) -> Any:
    """A tensor's node, or what it has in place of one, if that has a step from `start` on.

    The tensor is settled, and no trace is under way.
    """
    fields = tensor._fields
    if not fields[1]:
        bare = fields[0].bare
        if bare is not None and bare[2] >= start:
            return bare
        if fields[0].thread == primitives.thread():
            return fields[0].node
    return tensor._node


def handed(tensors: Any) -> list[Any] | None:
    """The values of some tensors for someone to keep, if each is the whole of a late cell.

    Nor is there an answer if they must move, or if a trace must hear of it.
    """
    found = []
    for tensor in tensors:
        fields = tensor._fields
        if fields is None or type(fields[0]) is not Late or fields[1] or _tracing:
            return None
        cell = fields[0]
        bare = cell.bare
        if bare is None or cell.thread != primitives.thread():
            return None
        pin, buffer = bare[0].pin, bare[1]
        target = selector.named(pin) if pin else selector.requested()
        if target is not buffer.platform and target is not None:
            return None
        if buffer.platform.name not in _FLAGGING:
            buffer._audit = _partial(_audit, primitives.reference(cell))
        found.append(buffer._kept())
    return found


def _audit(reference: weakref.ref[Late], values: Array) -> None:
    """Building the node gives its buffer an audit, which takes this one's turn."""
    if (cell := reference()) is not None and (buffer := cell.node.buffer) is not None:
        buffer._submit()

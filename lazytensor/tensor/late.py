"""A replayed result, which is spared a node for as long as nothing asks for one.

The build compiles this module if it can.
"""

from __future__ import annotations

import functools
from typing import Any

from ..engine import alarms
from ..engine.evaluation import admit
from ..engine.history import history
from ..ops.node import graph_lock
from ..runtime import flags, selector
from ..runtime.buffer import Buffer
from ..runtime.types import Array
from . import primitives
from .cell import Cell
from .fields import Core
from .tracing import under_way

_new, _partial, _tracing, _FLAGGING = object.__new__, functools.partial, under_way, flags.FLAGGING
_named, _requested, _Buffer = selector.named, selector.requested, Buffer


class Bare:
    """What a result has in place of a node: one that is like it, its values, step and run."""

    def __init__(self, model: Any, buffer: Any, step: Any, run: Any) -> None:
        self.model, self.buffer, self.step, self.run = model, buffer, step, run
        self.shape, self.dtype = buffer.shape, buffer.dtype
        self.size, self.pin = model.size, model.pin
        self.inputs: Any = None
        """What gives the inputs of its node, for as long as history lets it hold them."""
        self.node: Any = None
        self.claim: Any = None

    def built(self) -> Any:
        """Its one node."""
        if self.node is not None:
            return self.node
        node = self.model.rebuild(())
        node.origin, state = self.model.origin.again(self.run), node.state
        state.buffer, state.depth, state.rent = self.buffer, 0, self.size
        state.step, claim = self.step, state.claim()
        with graph_lock:
            inputs = () if self.inputs is None else self.inputs(self.model)
            if self.inputs is not None:
                history.linger(node)
            # A signal's handler may have been first, and can't run between these lines.
            if self.node is None:
                state.forgotten = self.inputs is None
                state.inputs = () if state.forgotten else inputs
                self.node, self.claim, self.inputs = node, claim, None
                alarms.await_reading(node)
                admit(node)
        return self.node


class _Awaited:
    """A field that a late cell lacks at first. Once it has it, Python doesn't ask here."""

    def __set_name__(self, owner: Any, name: str) -> None:
        self._name = name

    def __get__(self, cell: Any, owner: Any = None) -> Any:
        cell.build()
        return vars(cell)[self._name]


class Late(Cell):
    """A cell that is `bare` until its node is first used."""

    node: Any = _Awaited()
    _claim: Any = _Awaited()

    def build(self) -> None:
        if (bare := self.bare) is not None:
            node = bare.built()
            if self.bare is not None:
                self.node, self._claim, self.bare = node, bare.claim, None


def node_of(source: Any) -> Any:
    """A source is a node, or a `Bare`."""
    return source.built() if type(source) is Bare else source


def unclaimed(source: Any) -> Any:
    """The node of a source that no cell has had, so that the first to take it is its one holder."""
    node = node_of(source)
    if type(source) is Bare:
        source.claim = None
    return node


def is_computed(source: Any) -> Any:
    """Whether a source has had its values from an evaluation, and not from outside."""
    return type(source) is Bare or bool(source.state.rent)


def holding(source: Any, claim: Any) -> Any:
    """A cell that stands in for the one that has a source."""
    return cell_for(source) if type(source) is Bare else Cell.holding(source, claim)


def cell_for(source: Any) -> Any:
    """The cell of an array that has been made already."""
    if type(source) is not Bare:
        return Cell(source, False)
    cell = _new(Late)
    cell.bare, cell.thread = source, primitives.thread()
    return cell


def whole(kind: Any, cell: Any) -> Any:
    """A tensor that shows all of a cell, late or not."""
    source = cell.bare or cell.node
    tensor: Core = primitives.blank(Core, kind)
    return tensor._show(cell, (), source.shape, source.dtype, False)


def described(tensor: Any) -> Any:
    """The shape, dtype, scalar flag and pin of a tensor that is no view, with no node built."""
    fields = tensor._settled()
    if fields[1]:
        return None
    return fields[2], fields[3], fields[4], (fields[0].bare or fields[0].node).pin


def source_of(tensor: Any) -> Any:
    """That of a tensor which is settled, while no trace is under way."""
    fields = tensor._fields
    if not fields[1]:
        bare = fields[0].bare
        if bare is not None:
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
        if bare is None or bare.node is not None or cell.thread != primitives.thread():
            return None
        buffer = bare.buffer
        target, platform = _named(bare.pin) if bare.pin else _requested(), buffer.platform
        if target is not platform and target is not None:
            return None
        if platform.name not in _FLAGGING:
            buffer._audit = _partial(_audit, primitives.reference(bare))
        found.append(buffer._shown_by(_Buffer(platform, buffer._data, bare.shape, bare.dtype)))
    return found


def _audit(reference: Any, values: Array) -> None:
    """Building the node gives its buffer an audit, which takes this one's turn."""
    if (bare := reference()) is not None and (buffer := bare.built().buffer) is not None:
        buffer._submit()

"""Turns steps of the journal back into nodes, one call at a time, as the debugger reaches them."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Container
from typing import Any

import numpy as np

from ..engine.bisection import approached
from ..engine.history import step_of
from ..engine.journal import CALL, CONSTANT, KEPT, NODE, RERUN, VIEW, WRITE
from ..engine.recall import (
    MOST_REPLAYED,
    Replay,
    Step,
    ancestry,
    as_node,
    needs,
    on_host,
    step_at,
    viewed,
)
from ..functions.dispatch.forwarding import LAZY_FORMS
from ..ops.coordinates import along, pick
from ..ops.graph import pending
from ..ops.leaves import External
from ..ops.movement import reshape, transpose
from ..ops.node import Op
from ..ops.origin import Origin, attributed
from ..ops.pointwise import cast
from ..regions.walker import read
from ..runtime import flags
from ..runtime.buffer import Buffer
from ..runtime.errors import OverwrittenError
from ..runtime.settings import settings
from ..runtime.types import Array, DType, Shape, as_dtype
from ..tensor.keeping import Called, overwritten
from ..tensor.loans import LOAN
from ..tensor.operators import _SYMBOLS
from ..tensor.striding import dense_order, stage_of
from ..tensor.tensor import Tensor
from .wording import is_overwritten

# A graph of more nodes is replayed whole, which is quicker than finding what each element needs.
_MOST_LIVE = 128
# A replay keeps its last values, since the next question is likely to be about those.
_KEPT_STEPS, _KEPT_WRITES, _KEPT_BYTES = 256, 64, 128 << 20
_OPERATORS = {name: row.name for row, name in _SYMBOLS.items()} | {
    "neg": "negative", "pos": "positive", "invert": "bitwise_invert", "assigned": "setitem",
    "absolute": "abs", "power": "pow",
}  # fmt: skip
_UNNAMED = {"", "getitem", "array", "asarray", "astype", "copy"}


class Recalled(External):
    """The values of a step, which are replayed when they are read."""

    def __init__(self, past: Recollection, step: Step, shape: Shape, dtype: DType) -> None:
        super().__init__(shape, dtype, functools.partial(_read, weakref.ref(past), step.number))
        self.origin, self.state.step = past.origin(step), step.number
        self.state.forgotten = step.how.is_unknown if step.kind == KEPT else not is_given(step)
        self.sources = list[Op]()
        """What it was computed from, if that was by a function that we can't see into."""


def _read(past: Any, number: int, axes: tuple[Any, ...]) -> Array:
    if (values := past().value(number)) is None:
        raise OverwrittenError("history no longer has these values")
    at = tuple(along(positions, len(axes) - k) for k, positions in enumerate(axes))
    return np.array(read(values, at) if isinstance(values, Op) else pick(np.asarray(values), at))


class Recollection:
    """One look at the past. The caller holds the graph lock."""

    def __init__(self) -> None:
        self._values: dict[int, Any] = {}
        self.stored: dict[int, Buffer] = {}
        """The values that a pending graph starts from, which history may have no room for."""
        self._bytes, self._room = 0, max(_KEPT_BYTES, settings.history_limit)
        self.approached = functools.lru_cache(1)(approached)
        self._unwritten: dict[int, bool] = {}
        self._leaves: dict[int, Op] = {}
        self._opened: dict[Op, Op] = {}
        self._origins: dict[tuple[object, ...], Origin] = {}

    @flags.quiet
    def value(self, number: int) -> Any:
        """A step's array or number, a pending node if it is too large, or `None` if it is lost."""
        known = self._values | self.stored if self.stored else self._values
        if number in known:
            return on_host(known[number])
        steps = ancestry([number], needs, known, is_whole=True)
        last = [step for step in steps[-_KEPT_STEPS:] if step.kind not in (VIEW, RERUN)]
        writes = [step.number for step in last if step.kind == WRITE]
        wanted = {step.number for step in last}.difference(writes[:-_KEPT_WRITES]) | {number}
        found = None
        for step, found in Replay(steps, wanted):
            if step.number in wanted:
                self.remember(step.number, found)
        return on_host(found)

    def remember(self, number: int, value: Any) -> None:
        self._bytes += _weight(value) - _weight(self._values.pop(number, None))
        self._values[number] = value
        while self._bytes > self._room and len(self._values) > 1:
            self._bytes -= _weight(self._values.pop(next(iter(self._values))))

    def made(self, number: int) -> Step | None:
        """The step that made a value, rather than a checkpoint of it, if that is still known."""
        step = step_at(number)
        while step is not None and (maker := step_at(step.maker or self._lent(step))):
            if maker.number not in self._values and step.how.is_known:
                self.remember(maker.number, step.how.read())
            step = maker
        return step

    def _lent(self, step: Step) -> int:
        """The step that was lent, if this one is what has come back, and nothing was written."""
        if step.kind != KEPT or step.origin.name != LOAN or not step.operands:
            return 0
        if step.number not in self._unwritten:
            before, after = self.value(step.operands[0]), self.value(step.number)
            # Replay may give other last bits than a kernel did.
            rtol = np.finfo(step.how.dtype).eps ** 0.5 if step.how.dtype.kind in "fc" else 0
            are_known = isinstance(before, np.ndarray) and isinstance(after, np.ndarray)
            self._unwritten[step.number] = are_known and np.allclose(before, after, rtol, 0, True)
        return step.operands[0] * self._unwritten[step.number]

    def origin(self, step: Step) -> Origin:
        """The one object for all the steps of a call."""
        origin = step.origin
        key = origin.site, origin.run, origin.name, type(origin)
        return self._origins.setdefault(key, origin)

    def leaf(self, number: int) -> Op:
        """A node that has a step's values, and is yet to be `opened`."""
        if (step := self.made(number)) is None:
            raise OverwrittenError("history no longer has this step")
        if step.number not in self._leaves:
            like = step.how if step.kind in (NODE, KEPT) else self.value(step.number)
            if like is None:
                raise OverwrittenError("history no longer has these values")
            like = np.asarray(like) if type(like) in (bool, int, float, complex) else like
            self._leaves[step.number] = Recalled(self, step, like.shape, as_dtype(like.dtype))
        return self._leaves[step.number]

    def opened(self, node: Op) -> Op:
        """A node with the same values, that has its inputs if history can give them."""
        if node not in self._opened:
            try:
                found = self._open(node)
            except OverwrittenError:
                found = node
            self._opened[node] = self._opened[found] = found
        return self._opened[node]

    def _open(self, node: Op) -> Op:
        state = node.state
        if state.forgotten or type(node) is Recalled or (is_overwritten(node) and state.step):
            number = state.step
        elif state.buffer is not None and any(map(is_overwritten, pending(node.inputs))):
            number = step_of(node)
        else:
            return node
        if (step := self.made(number)) is None:
            return node
        if not is_given(step):
            built = self.built(step)
            if built.shape != node.shape:
                built = reshape(built, node.shape)
            built.state.step = built.state.step or step.number
            return self._open(built) if type(built) is Recalled else built
        leaf = self.leaf(step.number)
        assert isinstance(leaf, Recalled)
        leaf.sources = [source for source in map(self.leaf, step.operands) if source.size]
        return leaf

    def entered(self, node: Op) -> Op:
        """A node as the place to start from: itself, or its step if its graph is long."""
        found, seen = [node], {node}
        for each in found:
            if len(found) > _MOST_LIVE:
                if max(n.state.reach for n in found) > MOST_REPLAYED:
                    return node
                leaves = [n for n in pending([node]) if n.buffer and not is_overwritten(n)]
                self.stored |= {step_of(leaf): leaf.buffer for leaf in leaves}  # type: ignore[misc]
                return self.leaf(step_of(node))
            found += [source for source in each.inputs if source not in seen]
            seen.update(each.inputs)
        return node

    def built(self, top: Step, inner: Container[int] | None = None) -> Op:
        """The graph of a step's call on leaves, or that of the `inner` steps on stored values."""

        def is_inner(number: int) -> bool:
            step = step_at(number) if inner is None else self.made(number)
            if step is None or is_given(step):
                return False
            if step.kind in (CONSTANT, VIEW) or (inner and step.number in inner):
                return True
            # The views of an array that hot work has made bear that call's name, and are no part.
            is_viewed = top.kind == NODE and step.kind != NODE
            return step.site is top.site and step.run == top.run and not is_viewed

        def resolved(number: int) -> int:
            return step.number if (step := self.made(number)) and is_inner(number) else 0

        nodes: dict[int, Any] = {}

        def operand(number: int) -> Any:
            if resolved(number):
                return nodes[resolved(number)]
            if inner is None or (value := self.value(number)) is None:
                return self.leaf(number)
            stored = as_node(value)
            stored.origin = self.leaf(number).origin
            return nodes.setdefault(number, stored)

        for step in ancestry(
            [top.number], lambda step: [*filter(None, map(resolved, step.operands))]
        ):
            nodes[step.number] = self._node(step, [*map(operand, step.operands)], top)
        return _plain(nodes[top.number], self.origin(top))

    def _node(self, step: Step, operands: list[Any], top: Step) -> Any:
        """A step's node. A Python number stays one, for promotion, and so do several results."""
        if step.kind == NODE:
            origin = self.origin(step)
            return step.how.rebuild(tuple(_plain(x, origin) for x in operands), origin=origin)
        if step.kind == CONSTANT:
            if step.how is None:
                raise OverwrittenError("history has no copy of this array")
            own = step.site is top.site or step.site is None
            is_weak = not isinstance(step.how, np.ndarray | np.generic)
            return step.how if is_weak else _plain(step.how, self.origin(top if own else step))
        origin = self.origin(step)
        if step.kind == CALL:
            origin = self._named(step)
            with attributed(origin):
                return _called(step.how, operands)
        if step.kind == WRITE and isinstance(value := operands[1], Op):
            # A write that is part of its value's call, as in `+=`, goes by that call's name.
            is_part = value.origin.site is step.site and value.origin.run == step.run
            origin = value.origin if is_part and value.inputs else origin
        with attributed(origin):
            return self._through(step, *(_plain(x, origin) for x in operands))

    def _named(self, step: Step) -> Origin:
        """The origin that a hot call would have had, had it been lazy."""
        function = getattr(step.how, "function", step.how)
        function = step.how.args[0] if function is overwritten else function
        name = getattr(function, "__name__", "").strip("_")
        name = _OPERATORS.get(name) or name
        origin = Origin.at(None if name in _UNNAMED else name, step.site, step.run)
        return self._origins.setdefault((step.site, step.run, origin.name, Origin), origin)

    def _through(self, step: Step, base: Op, value: Op | None = None) -> Op:
        """A view of an array in any order, or that array after a write through the view."""
        if (storage := self.value(step.operands[0])) is None:
            raise OverwrittenError("history no longer has these values")
        storage = np.asarray(storage.read() if isinstance(storage, Op) else storage)
        is_lazy = (made := self.made(step.operands[0])) and made.kind == NODE
        storage = np.asarray(storage, order="C") if is_lazy else storage
        order = dense_order(storage)
        stage = stage_of(storage.transpose(order), viewed(storage, step))
        if value is None:
            return stage.node(transpose(base, order))
        value = reshape(value, value.shape[max(value.ndim - len(stage.shape), 0) :])
        written = stage.write(transpose(base, order), cast(value, base.dtype))
        return transpose(written, np.argsort(order).tolist())


def is_given(step: Step) -> bool:
    """Whether a step has an array from outside, which may have been drawn again."""
    is_array = step.kind == CONSTANT and np.ndim(step.how) > 0
    return step.kind == KEPT or is_array or (step.kind == CALL and hasattr(step.how, "state"))


def _called(function: Any, operands: list[Any]) -> Any:
    """What a function of hot work builds, when it is given lazy tensors."""
    given = [Tensor._of(x, not x.shape) if isinstance(x, Op) else x for x in operands]
    if type(function) is Called and function.function is overwritten:
        write, *others = function.args
        function = function._replace(args=(_lazy_form(write), *others))
    elif type(function) is Called:
        function = function._replace(function=_lazy_form(function.function))
    found = _lazy_form(function)(*given)
    found = Tensor._of(as_node(found)) if isinstance(found, np.ndarray | np.generic) else found
    return found._node if isinstance(found, Tensor) else found


def _lazy_form(function: Any) -> Any:
    function = getattr(function, "writes_by", function)
    if getattr(function, "__objclass__", None) is np.ndarray:
        return getattr(Tensor, function.__name__)
    return function if type(function) is Called else LAZY_FORMS.get(function, function)


def _plain(value: Any, origin: Origin) -> Op:
    if isinstance(value, Op):
        return value
    node = as_node(value)
    node.origin = origin
    return node


def _weight(value: Any) -> int:
    return value.nbytes if isinstance(value, np.ndarray | Buffer) else 0

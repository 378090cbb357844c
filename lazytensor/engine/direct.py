"""Runs a graph in NumPy, a node at a time: for small work, a plan would cost more than it saves."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..compiler.plan.graph import is_input
from ..ops.coordinates import window_of
from ..ops.indexed import Scatter
from ..ops.library import MatMul
from ..ops.movement import AxisMap, Mapped, Movement, Reshape
from ..ops.node import LARGE_SIZE, MINOR, Op
from ..ops.patchwork import Update
from ..ops.pointwise import Tabled
from ..runtime import flags, pool
from ..runtime.counters import counters
from ..runtime.types import Array, is_half
from .costs import MOST_UNWATCHED

Function = Callable[..., Any]


class Script:
    """NumPy calls on a list of arrays, one place for each node. It can be run again and again."""

    def __init__(self, nodes: Sequence[Op], outputs: Sequence[Op], donated: Collection[Op]) -> None:
        places = {node: place for place, node in enumerate(nodes)}
        self.inputs = [node for node in nodes if is_input(node)]
        self._count = len(nodes)
        self._starts = [places[node] for node in self.inputs]
        self._outputs = [places[node] for node in outputs]
        self._steps: list[tuple[Function, Function, int, Sequence[int]]] = []
        self.overwrites: list[int] = []
        """The inputs whose memory it takes."""
        widest = max([node.size for node in nodes])
        # A long graph of small arrays has to let go of them too.
        crowded = widest >= LARGE_SIZE or widest * len(nodes) > MOST_UNWATCHED
        memory = _Memory(nodes, outputs, donated) if crowded else None
        ends = set(outputs)
        for place, node in enumerate(nodes):
            if is_input(node):
                if node in ends:
                    self._steps.append((pool.copy, _getter([place]), place, ()))
                continue
            operands = [places[source] for source in node.state.inputs]
            function = node.row.function if isinstance(node, Tabled) else node.apply
            spent: Sequence[int] = ()
            if memory is not None:
                function = memory.function(node, place, function)
                spent = [places[source] for source in memory.spent(node, place)]
            if node in ends:
                is_own = memory and node in memory.writable
                function = functools.partial(_in_rows if is_own else unshared, function)
            self._steps.append((function, _getter(operands), place, spent))
        if memory is not None and memory.taken:
            self.overwrites = [k for k, node in enumerate(self.inputs) if node in memory.taken]
            self._undo = memory.undo

    @flags.noting
    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The outputs, each a row-major array of its own. If this fails, no input has changed."""
        values: list[Any] = [None] * self._count
        for place, array in zip(self._starts, inputs):  # noqa: B905  A keyword takes too long.
            values[place] = array
        try:
            for function, operands, place, spent in self._steps:
                values[place] = function(*operands(values))
                if flags.raised:
                    flags.blame([place])
                for other in spent:
                    values[other] = None
        except BaseException:
            if self.overwrites:
                self._undo.close()
            raise
        if self.overwrites:
            self._undo.pop_all()
        counters.launches += 1
        return [values[place] for place in self._outputs]


def _getter(places: Sequence[int]) -> Function:
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


class _Memory:
    """Decides, node by node, which large results go into an array that is done with."""

    def __init__(self, nodes: Sequence[Op], outputs: Sequence[Op], donated: Collection[Op]) -> None:
        self.writable: dict[Op, Op | None] = {node: node for node in donated}
        """The arrays that nothing else shows, each with the input whose memory it is, if any."""
        self.taken: set[Op | None] = set()
        self.undo = ExitStack()
        """Gives the inputs their values back, in case memory runs out before the end."""
        self._nodes, self._final = nodes, len(nodes) - 1
        self._made: set[Op] = set()
        """The writes whose values are computed straight into their windows."""
        self._writes = bool(donated) or any(isinstance(n, Update | Scatter) for n in nodes)
        self._until: dict[Op, float] = dict.fromkeys(outputs, math.inf)
        """The last place at which each array is read, directly or through a view."""
        self._uses: dict[Op, list[float]] = {node: [math.inf] for node in outputs}
        self._last: dict[Op, float] = self._until.copy()
        for place, node in reversed(list(enumerate(nodes))):
            if not is_input(node):
                until = place if self._is_fresh(node) else self._until[node]
                for source in node.state.inputs:
                    self._last.setdefault(source, place)
                    self._uses.setdefault(source, []).append(until)
                    self._until[source] = max(self._until.get(source, 0), until)

    def _is_fresh(self, node: Op) -> bool:
        """Whether a node's array is sure to share no memory with an input that is still in use."""
        if isinstance(node, Tabled):
            return node.row.is_ufunc
        return isinstance(node, Update | Scatter) or node.work > node.size or self._is_copied(node)

    def _is_copied(self, node: Op) -> bool:
        """A minor view is copied, so that it doesn't keep a write from being made in place."""
        minor = isinstance(node, Movement) and MINOR * node.size <= node.inputs[0].size
        return minor and self._writes

    def spent(self, node: Op, place: int) -> list[Op]:
        """The inputs that a node is the last to read."""
        return [source for source in node.state.inputs if self._last[source] == place]

    def _write_of(self, node: Op, place: int) -> Update | None:
        """The write that puts a node back where its first operand is, as in `x[window] += y`."""
        write, old = self._nodes[min(place + 1, self._final)], node.inputs[0]
        if type(write) is not Update or is_input(write) or self._uses[node] != [place + 1]:
            return None
        base = write.inputs[0]
        is_free = base in self.writable and self._uses[base].count(place + 1) == 1
        if not (is_free and self._until[base] == place + 1 and write.inputs[1] is node):
            return None
        is_view = isinstance(old, Mapped) and not is_input(old) and not self._is_copied(old)
        fits = is_view and (old.inputs[0], old.shape, old.dtype) == (base, node.shape, node.dtype)
        return write if fits and old.axes == AxisMap.slicing(write.window) else None  # type: ignore[attr-defined]

    def function(self, node: Op, place: int, plain: Function) -> Function:
        """What computes a node from its inputs' arrays."""
        inputs, writable = node.state.inputs, self.writable
        free = [source for source in inputs if source in writable and self._until[source] == place]
        if isinstance(node, Update | Scatter):
            in_place = inputs[0] in free
            writable[node] = donor = writable[inputs[0]] if in_place else None
            self.taken.add(donor)
            if node in self._made:
                return lambda base, value: base
            return functools.partial(_written, node, in_place, self.undo if donor else None)
        if node.size >= LARGE_SIZE and isinstance(node, Tabled) and node.row.is_ufunc:
            if write := self._write_of(node, place):
                self._made.add(write)
                is_safe = place + 1 == self._final or writable[write.inputs[0]] is None
                return functools.partial(_through, plain, None if is_safe else self.undo)
            writable[node] = None
            for source in free:
                # Nothing can undo this, so an input is given up only when nothing is left to fail.
                safe = place == self._final or writable[source] is None
                if safe and (source.shape, source.dtype) == (node.shape, node.dtype):
                    self.taken.add(writable[source])
                    return functools.partial(_over, plain, inputs.index(source))
            return functools.partial(_beside, plain, node)
        if type(node) is MatMul and node.size >= LARGE_SIZE and not is_half(node.dtype):
            writable[node] = None
            return lambda left, right: np.matmul(
                left, right, out=pool.empty(node.shape, node.dtype)
            )
        if type(node) is Reshape and inputs[0] in writable:
            if sum(until > place for until in self._uses[inputs[0]]) == 1:
                writable[node] = donor = writable.pop(inputs[0])
                self.taken.add(donor)
        elif self._is_copied(node):
            return lambda *arrays: np.array(plain(*arrays), order="C")
        return plain


def _over(ufunc: Function, position: int, *arrays: Array) -> Any:
    return ufunc(*arrays, out=arrays[position])


def _through(ufunc: Function, undo: ExitStack | None, window: Array, *others: Array) -> Any:
    if undo is not None:
        undo.callback(np.copyto, window, pool.copy(window))
    return ufunc(window, *others, out=window)


def _beside(ufunc: Function, node: Op, *arrays: Array) -> Any:
    """A ufunc's result in new memory, in the order of its operands: to transpose is slow."""
    whole = [array for array in arrays if array.shape == node.shape]
    if not whole or any(array.flags.c_contiguous for array in whole):
        return ufunc(*arrays, out=pool.empty(node.shape, node.dtype))
    order = np.argsort([-abs(stride) or -math.inf for stride in whole[0].strides], kind="stable")
    memory = pool.empty(tuple(node.shape[axis] for axis in order), node.dtype)
    return ufunc(*arrays, out=memory.transpose(np.argsort(order)))


def _in_rows(function: Function, *operands: Array) -> Array:
    array: Array = function(*operands)
    return array if array.flags.c_contiguous else pool.copy(array)


def _written(
    write: Update | Scatter, in_place: bool, undo: ExitStack | None, base: Array, *others: Array
) -> Array:
    if not (in_place and base.flags.c_contiguous):
        base = pool.copy(np.asarray(base))
    elif undo is not None and isinstance(write, Update):
        window = window_of(base, write.window)
        undo.callback(np.copyto, window, window.copy())
    elif undo is not None:
        undo.callback(np.put, base, others[0].copy(), np.take(base, others[0]))
    write.store(base, *others)
    return base


def unshared(function: Function, *operands: Array) -> Array:
    """A function's result, as a row-major array that shares memory with no other."""
    array = np.asarray(function(*operands))
    if isinstance(array.base, np.ndarray) or not array.flags.c_contiguous:
        return pool.copy(array)
    for operand in operands:
        if array is operand:
            return pool.copy(array)
    return array

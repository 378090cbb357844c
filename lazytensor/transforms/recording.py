"""One trace of a function: its graph, and how that connects to the caller's tensors."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from ..engine.evaluation import flush
from ..ops.leaves import Constant, Parameter
from ..ops.node import Op
from ..ops.origin import here
from ..runtime.errors import TraceError
from ..runtime.types import FLOAT64, as_dtype
from ..tensor import tracing
from ..tensor.cell import Cell
from ..tensor.operands import node_of
from ..tensor.promotion import WeakFloat
from ..tensor.tensor import Tensor
from ..tensor.views import Stage
from .replay import Template
from .signature import mapped


@dataclass(frozen=True)
class _Returned:
    """A tensor that the function returned: a view of an argument, or of a new array."""

    cell: int
    """Counting the arguments, then the new arrays."""
    stages: tuple[Stage, ...]
    scalar: bool


class Recording:
    """`call` takes stand-ins for `leaves`. Captured cells in `implicit` count as more arguments."""

    def __init__(
        self, call: Callable[[list[Any]], Any], leaves: list[Any], implicit: Sequence[Cell] = ()
    ) -> None:
        self.implicit = [weakref.ref(cell) for cell in implicit]
        self.escaped: list[Cell] = []
        """Captured cells that the function wrote into. If there are any, it is traced again."""
        parameters = [*map(_parameter, leaves), *(_like(cell.node) for cell in implicit)]
        with tracing.recording() as trace:
            given = list(map(_stand_in, leaves, parameters))
            cells = [*(tensor._cell for tensor in given), *implicit]
            for cell, parameter in zip(implicit, parameters[len(leaves) :], strict=True):
                trace.note(cell)
                cell.node = parameter
            starts = [cell.node for cell in cells]
            try:
                returned = call(given)
                ends = [cell.node for cell in cells]
                self._returned = mapped(returned, lambda item: self._describe(item, cells, trace))
                made = [cell.node for cell in cells[len(starts) :]]
            finally:
                for cell, (restore, version) in trace.captured.items():
                    if cell not in implicit and cell.version != version:
                        self.escaped.append(cell)
                    restore()
        self._draws = [draw for draw, _ in trace.draws]
        self._written = [k for k, node in enumerate(ends) if node is not starts[k]]
        read = [cell for cell in trace.captured if cell not in implicit]
        self._measured = [k for k, tensor in enumerate(given) if tensor._cell in trace.measured]
        self.is_pure = not (trace.captured or self._written or self._measured)
        """Whether it holds for any arguments of these shapes and dtypes, at any time."""
        self._captured = [(weakref.ref(cell), cell.version) for cell in read]
        for cell in read:
            flush(cell.node)
        parameters += [parameter for _, drawn in trace.draws for parameter in drawn]
        self._template = Template(parameters, [*(ends[k] for k in self._written), *made])
        if not self._template.is_closed:
            raise TraceError(
                "jit: the function uses a tensor that was left over from another trace"
            )

    @staticmethod
    def _describe(item: Any, cells: list[Cell], trace: tracing.Trace) -> Any:
        if not isinstance(item, Tensor):
            if any(isinstance(part, Tensor) for part in getattr(item, "__dict__", {}).values()):
                raise TraceError(
                    f"jit: the function returns tensors inside a {type(item).__name__}: "
                    "return them in tuples, lists or dicts"
                )
            return item
        if any(stage.holds_nodes for stage in item._stages):
            item = item.copy()
        if item._cell not in trace.own_cells:
            return item
        if item._cell not in cells:
            cells.append(item._cell)
        return _Returned(cells.index(item._cell), item._stages, item._scalar)

    def is_stale(self) -> bool:
        """Whether a captured tensor has been written into, or has gone."""
        for reference, version in self._captured:
            if (cell := reference()) is None or (cell.current() and cell.version) != version:
                return True
        return any(reference() is None for reference in self.implicit) if self.implicit else False

    def is_confused_by(self, leaves: list[Any]) -> bool:
        """Whether the function reshapes an argument that, unlike its stand-in, is not row-major,
        or writes into an array that it also reaches by another way."""
        if not all(
            type(leaves[k]) is float or leaves[k].flags.c_contiguous for k in self._measured
        ):
            return True
        if not self._written:
            return False
        ways = [*leaves, *(reference() for reference in self.implicit)]
        ways += [reference() for reference, _ in self._captured]
        ways = [way._cell if type(way) is Tensor else way for way in ways]
        return any(
            k != other and _overlap(ways[k], way)
            for k in self._written
            for other, way in enumerate(ways)
        )

    def replay(self, leaves: list[Any]) -> Any:
        if self.implicit:
            leaves = [*leaves, *(Tensor._on(reference()) for reference in self.implicit)]

        def gather() -> list[Op]:
            arguments = [leaf._node if type(leaf) is Tensor else _node(leaf) for leaf in leaves]
            return arguments + drawn

        drawn: list[Op] = [Constant(value, here()) for draw in self._draws for value in draw()]
        if not self._written and (nodes := self._template.again(gather())) is not None:
            return self._deliver(leaves, nodes)
        return self._template.replay(
            gather, self._written, lambda nodes: self._deliver(leaves, nodes)
        )

    def _deliver(self, leaves: list[Any], nodes: list[Op]) -> Any:
        returned = self._returned
        if not self._written and type(returned) is _Returned and nodes and not returned.stages:
            return Tensor._of(nodes[0], returned.scalar)
        for position, node in zip(self._written, nodes, strict=False):
            if type(leaves[position]) is Tensor:
                leaves[position]._assign(node)
            else:
                leaves[position][...] = node.read()
        bases = [*leaves, *map(Tensor._of, nodes[len(self._written) :])]

        def rebuilt(item: Any) -> Any:
            if type(item) is not _Returned:
                return item.copy() if type(item) is np.ndarray else item
            cell, stages, scalar = item.cell, item.stages, item.scalar
            tensor = bases[cell]
            if cell >= len(leaves):
                tensor._scalar = scalar
            for stage in stages:
                tensor = (tensor if type(tensor) is Tensor else Tensor._of(node_of(tensor)))._view(
                    stage
                )
            return tensor

        return mapped(returned, rebuilt)


def _overlap(first: Any, second: Any) -> bool:
    if type(first) is np.ndarray and type(second) is np.ndarray:
        return bool(np.may_share_memory(first, second))
    return first is second


def _like(node: Op) -> Op:
    parameter = Parameter(node.shape, node.dtype)
    parameter.pin = node.pin
    return parameter


def _parameter(leaf: Any) -> Op:
    if type(leaf) is Tensor:
        return _like(leaf._node)
    dtype = FLOAT64 if type(leaf) is float else as_dtype(leaf.dtype)
    return Parameter(np.shape(leaf), dtype, scalar=type(leaf) is not np.ndarray)


def _stand_in(leaf: Any, parameter: Op) -> Tensor:
    if type(leaf) is float:
        return Tensor._of(WeakFloat(parameter, FLOAT64), True)
    return Tensor._of(
        parameter, leaf._scalar if type(leaf) is Tensor else type(leaf) is not np.ndarray
    )


def _node(leaf: Any) -> Op:
    return node_of(leaf) if type(leaf) is np.ndarray else Constant(np.array(leaf), here())


def bindings(function: Any) -> Iterator[Callable[[], Any]]:
    """A way to read each closure variable and global that a function names."""
    function = getattr(function, "__func__", function)
    for cell in getattr(function, "__closure__", None) or ():
        yield lambda cell=cell: _contents(cell)  # type: ignore[misc]
    codes = [function.__code__] if hasattr(function, "__code__") else []
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for name in code.co_names:
            yield lambda name=name: function.__globals__.get(name)  # type: ignore[misc]


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None

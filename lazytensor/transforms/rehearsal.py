"""One run of a function on stand-ins for its arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import ExitStack
from threading import get_ident
from typing import Any

import numpy as np

from ..ops.leaves import Parameter
from ..ops.node import Op, graph_lock
from ..runtime.errors import TraceError
from ..runtime.types import FLOAT64, as_dtype
from ..tensor import tracing
from ..tensor.cell import Cell
from ..tensor.promotion import WeakFloat
from ..tensor.tensor import Tensor
from ..tensor.trees import mapped
from .replay import Template
from .signature import Copies


class Rehearsal:
    """`call` takes the copier of the arguments. The `lifted` cells count as more arguments.

    Outside tensors are as they were afterwards. Any other effect has taken place.
    """

    def __init__(
        self,
        call: Callable[[Copies], Any],
        leaves: list[Any],
        reached: dict[int, Any],
        lifted: Collection[Cell] = (),
        exclusion: ExitStack | None = None,
    ) -> None:
        """`reached` has the outside objects by `id`, once the call is over.

        From then until `exclusion` closes, no other thread writes into a tensor.
        """
        self.error: Exception | None = None
        self.returned = None
        self.parameters = [*map(_parameter, leaves), *(_like(cell.node) for cell in lifted)]
        self.escaped: dict[Cell, Op] = {}
        """The outside cells that were written into, with what they came to hold."""
        with tracing.recording() as trace:
            given = list(map(_stand_in, leaves, self.parameters))
            self.trace, self.copies = trace, Copies(given)
            self.cells = [*(tensor._cell for tensor in given), *lifted]
            for cell, parameter in zip(lifted, self.parameters[len(leaves) :], strict=True):
                trace.save(cell)
                cell.node, cell.loan, cell.thread = parameter, None, get_ident()
            starts = [cell.node for cell in self.cells]
            try:
                returned = call(self.copies)
                self.outside = reached.keys() | self.copies.originals.keys()
                self.returned = mapped(returned, _detached, self.outside)
            except TraceError:
                raise
            except Exception as error:
                self.error, self.outside = error, set()
            finally:
                if exclusion is not None:
                    exclusion.enter_context(graph_lock)
                self.ends = [cell.node for cell in self.cells]
                for cell, restore in trace.saved.items():
                    if cell not in lifted:
                        self.escaped[cell] = cell.node
                    restore()
        self.written = [k for k, node in enumerate(self.ends) if node is not starts[k]]
        self.measured = [k for k, cell in enumerate(self.cells) if cell in trace.measured]
        self.captured = {cell: v for cell, v in trace.captured.items() if cell not in lifted}
        self.draws = [draw for draw, _ in trace.draws]
        self.parameters += [parameter for _, drawn in trace.draws for parameter in drawn]

    def template(self, results: list[Op]) -> Template:
        template = Template(self.parameters, results)
        if not template.is_closed:
            raise TraceError("jit: the function uses a tensor left over from another trace")
        return template


def write(leaf: Any, node: Op) -> None:
    if type(leaf) is Tensor:
        leaf._assign(node)
    else:
        leaf[...] = node.read()


def is_confused(ways: list[Any], written: list[int], measured: list[int]) -> bool:
    """Whether a trace's stand-ins, which are separate, writable and dense, would mislead it.

    `ways` are the leaves, and then the other arrays that the function reaches.
    """
    if not all(type(ways[k]) is float or ways[k].flags.c_contiguous for k in measured):
        return True
    return any(
        not _is_writable(ways[k])
        or any(j != k and _overlap(ways[k], w) for j, w in enumerate(ways))
        for k in written
    )


def _is_writable(leaf: Any) -> bool:
    return (type(leaf) is Tensor and not leaf._stages) or bool(leaf.flags.writeable)


def _overlap(first: Any, second: Any) -> bool:
    if type(first) is Tensor or type(second) is Tensor:
        return type(first) is type(second) and first._cell is second._cell
    return isinstance(second, np.ndarray) and bool(np.may_share_memory(first, second))


def _detached(item: Any) -> Any:
    """A view whose position is computed is returned as a copy."""
    if type(item) is not Tensor:
        return item
    tracing.note(item._cell)
    return item.copy() if any(stage.holds_nodes for stage in item._stages) else item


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

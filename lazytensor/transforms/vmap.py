"""`vmap`: runs a function for one example, and rewrites its graph for a batch."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from ..functions.arguments import axis_of
from ..ops.graph import reachable
from ..ops.movement import broadcast_to
from ..ops.node import Op, next_serial
from ..ops.origin import here
from ..runtime.errors import TraceError
from ..tensor import tracing
from ..tensor.operands import is_foreign, node_of
from ..tensor.tensor import Tensor, result
from . import nests
from .batching import Example, batched
from .building import moved


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """A function that applies `fun` to each slice of its arguments, and stacks the results.

    `in_axes` is the axis to slice along, or `None` for an argument that all examples share. It may
    be a tuple with an entry for each argument, nested as that is. `out_axes` places the batch in
    the results likewise. Keyword arguments are sliced along axis 0.
    """
    if not callable(fun):
        raise TypeError(f"vmap: expected a function, not {type(fun).__name__}")

    @functools.wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = args, kwargs
        axes = nests.matching("vmap: in_axes", given, (in_axes, 0), prefix=True)
        leaves = nests.leaves(given)
        batches = {k: _batch(leaves[k], axis) for k, axis in enumerate(axes) if axis is not None}
        size = _common_size([batch.shape[0] for batch in batches.values()], axis_size)
        start = next_serial()
        examples = {k: Example(batch) for k, batch in batches.items()}
        with tracing.mapping(functools.partial(_check_write, start, {*examples.values()})):
            for k, example in examples.items():
                leaves[k] = result(example)
            args, kwargs = nests.like(given, leaves)
            returned = fun(*args, **kwargs)
        nodes = [_node(leaf, "return") for leaf in nests.leaves(returned)]
        places = nests.matching("vmap: out_axes", returned, out_axes, prefix=True)
        each = zip(nodes, batched(nodes, [*examples.values()], size), places, strict=True)
        return nests.like(returned, [_stacked(*output, size) for output in each])

    return call


def _check_write(start: int, examples: set[Op], born: int, node: Op) -> None:
    if born < start and examples & {*reachable([node], lambda n: n.inputs * (n.serial > start))}:
        message = (
            "vmap: a value that differs between the examples can't be written into an array that "
            "they all share. Return it, or write into a copy"
        )
        raise TraceError(here().cite(message))


def _node(leaf: Any, verb: str) -> Op:
    if is_foreign(leaf) or isinstance(leaf, str):
        raise TypeError(f"vmap can only {verb} arrays of numbers, not a {type(leaf).__name__}")
    return node_of(leaf)


def _batch(leaf: Any, axis: Any) -> Op:
    node = _node(leaf, "slice")
    if not node.shape:
        raise ValueError("vmap: a scalar has no axis to slice along: give it in_axes=None")
    return moved(node, axis_of("vmap", axis, node.shape), 0)


def _common_size(sizes: list[int], asked: int | None) -> int:
    sizes += [] if asked is None else [operator.index(asked)]
    if not sizes:
        raise ValueError("vmap: needs an argument whose in_axes is not None, or an axis_size")
    if len(set(sizes)) > 1 or sizes[0] < 0:
        raise ValueError(f"vmap: the sliced axes must have one length, not {sizes}")
    return sizes[0]


def _stacked(one: Op, every: Op, axis: Any, size: int) -> Tensor:
    if axis is None:
        if every is not one:
            raise ValueError("vmap: out_axes is None for a result that differs between examples")
        return result(one)
    shape = size, *one.shape
    return Tensor._of(moved(broadcast_to(every, shape), 0, axis_of("vmap", axis, shape)))

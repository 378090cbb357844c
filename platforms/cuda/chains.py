"""Recognises a chain from one product to another, which is then one kernel.

The first product is made again for each fold that has to wait for another, which costs tensor cores
less than memory would. Those of a softmax don't wait. In float32, only a chain with no wait gains.
"""

from __future__ import annotations

from typing import NamedTuple

from lazytensor.compiler.kernel.form import Kernel, lower, outermost
from lazytensor.compiler.kernel.values import APPLY, FOLD, LOAD, WIDEN, Value, ordered
from lazytensor.compiler.plan.elements import At, expand
from lazytensor.compiler.plan.graph import Graph, is_input
from lazytensor.compiler.plan.primitives import is_fusible
from lazytensor.compiler.plan.steps import Group
from lazytensor.ops.coordinates import whole
from lazytensor.ops.leaves import Linear
from lazytensor.ops.library import MatMul
from lazytensor.ops.movement import Movement
from lazytensor.ops.node import Op
from lazytensor.ops.pointwise import Cast, Cond, Tabled, cast
from lazytensor.ops.reduction import Reduce
from lazytensor.ops.table import ADD, MULTIPLY
from lazytensor.regions.index import Var
from lazytensor.runtime.types import FLOAT32, DType, is_half

from . import halves, softmax
from .float_cores import Tile

# A thread keeps its part of this many terms of the first product, and columns of the second.
_MOST_DEPTH = 128
# Fewer rows than this leave most of a device idle, and a longer kernel is slow to compile.
_LEAST_ROWS, _MOST_ELEMENTS = 2048, 128
# The most folds that wait for one another.
_MOST_PASSES = 5
# In float32 a group works for long, so cuBLAS is quicker if fewer groups than this leave much of a
# large device idle, or if less than this share of their tiles is real.
_LEAST_GROUPS, _LEAST_FILLED = 96, 0.7


class Form(NamedTuple):
    """A kernel in which `scores[row, column]` is the product of `queries` and `keys`, and
    `sums[row, last]` is that of `weights` and `values`. All four are `dtype` as it is stored."""

    kernel: Kernel
    dtype: DType
    row: Var
    column: Var
    last: Var
    scores: Value
    queries: Value
    keys: Value
    sums: Value
    weights: Value
    values: Value
    passes: list[list[Value]]
    """The folds along rows, `sums` among them, each after those that it needs."""
    peaks: dict[Value, softmax.Peak | None]
    """For each of those, the maximum in its own pass that it follows, if there is one."""


def has_kernel(graph: Graph, architecture: int) -> bool:
    form = form_of(graph)
    return form is not None and (is_half(form.dtype) or _beats_blocks(form, architecture))


def _beats_blocks(form: Form, architecture: int) -> bool:
    """Whether a chain of float32 is quicker as a kernel than with cuBLAS and stored scores."""
    tile = Tile.of(form.scores.over.extent, form.last.extent)
    rows, columns = form.row.extent, form.column.extent
    blocks, stages = -(-rows // tile.rows), -(-columns // tile.lines)
    groups = form.kernel.size // (form.last.extent * rows) * blocks
    is_filled = rows * columns >= _LEAST_FILLED * blocks * tile.rows * stages * tile.lines
    return (
        len(form.passes) == 1 and tile.fits(architecture) and groups >= _LEAST_GROUPS and is_filled
    )


def form_of(graph: Graph) -> Form | None:
    products = [node for node in graph.nodes if type(node) is MatMul]
    if len(products) != 2 or not all(is_half(n.dtype) or n.dtype == FLOAT32 for n in products):
        return None
    if len(graph.outputs) > 1 or len(graph.nodes) > _MOST_ELEMENTS:
        return None
    kernel = _lowered(graph.rewritten(_unrounded))
    if kernel is None:
        return None
    return _recognised(softmax.regrouped(kernel, products[1].dtype).transformed(halves.simplified))


def _lowered(graph: Graph) -> Kernel | None:
    """A chain as one kernel, whose folds along the rows of its first product share a variable."""
    first, (result,) = next(node for node in graph.nodes if type(node) is MatMul), graph.outputs
    group, asked = Group(whole(result.shape), ""), dict[Op, dict[At, None]]()
    group.results.append(result)
    asked[result] = {group.at: None}
    for node in reversed(graph.nodes):
        for at in () if is_input(node) else asked.get(node, ()):
            is_nested = any(not c.free <= set(group.loops) for c in at)
            if (node.terms and node is not first and is_nested) or len(asked[node]) > _MOST_PASSES:
                return None
            if not _is_plain(node):
                return None
            expansion = expand(node, at, len(group.loops) + (node is first))
            group.expansions[node, at] = expansion
            for source, where in expansion.reads:
                asked.setdefault(source, {})[where] = None
    return lower(group, {node: whole(node.shape) for node in graph.nodes}, result, (), True)


def _is_plain(node: Op) -> bool:
    """Whether a kernel computes a node as it stands. Others, such as an argmax, are restated."""
    is_map = isinstance(node, Tabled | Cond | Cast | Movement | Linear)
    return type(node) is MatMul or ((is_map or type(node) is Reduce) and is_fusible(node))


def _unrounded(node: Op, inputs: tuple[Op, ...]) -> Op | None:
    """The rule that has products add up in float32."""
    return cast(MatMul.unrounded(*inputs), node.dtype) if type(node) is MatMul else None


def _recognised(kernel: Kernel) -> Form | None:
    # Every other fold needs the first product, so that comes first.
    scores, *folds = kernel.of_kind(FOLD)
    apart = set(kernel.axes) - scores.free
    others = [fold for fold in folds if apart.isdisjoint(fold.free)]
    if len(apart) != 1 or len(others) != len(folds) - 1:
        return None
    (last,), (sums,) = apart, set(folds).difference(others)
    column = sums.over
    if any(fold.over != column or fold.type[0] == "c" for fold in others):
        return None
    if column not in scores.free or any(sums in ordered(fold.operands) for fold in others):
        return None
    first, second = _factors(scores, column), _factors(sums, last)
    if not (first and second and first[0] == second[0]):
        return None
    (dtype, queries, keys), (_, weights, values) = first, second
    rows = [axis for axis in kernel.axes if axis not in keys.free | values.free]
    strided = [(queries, scores.over), (keys, scores.over), (keys, column), (values, column)]
    for load, variable in (*strided, (values, last)):
        if load.kind != LOAD or load.operands or load.offset.stride(variable) is None:
            return None
    if not rows or max(scores.over.extent, last.extent) > _MOST_DEPTH:
        return None
    passes: list[list[Value]] = []
    peaks = {fold: softmax.peak_of(weights if fold is sums else fold.operands[0]) for fold in folds}
    for fold in folds:
        needed = set(outermost(fold.operands)) - {peak.fold if (peak := peaks[fold]) else None}
        turn = max((k + 1 for k, done in enumerate(passes) if needed & set(done)), default=0)
        passes += [[]] if turn == len(passes) else []
        passes[turn].append(fold)
    row = max(rows, key=lambda axis: axis.extent)
    if len(passes) > _MOST_PASSES or kernel.size // last.extent < _LEAST_ROWS:
        return None
    factors = scores, queries, keys, sums, weights, values
    return Form(kernel, dtype, row, column, last, *factors, passes, peaks)


def _factors(fold: Value, right: Var) -> tuple[DType, Value, Value] | None:
    """If a fold adds up products, their dtype and stored factors. Only the second has `right`."""
    (body,) = fold.operands
    if (fold.row, body.kind, body.row) != (ADD, APPLY, MULTIPLY):
        return None
    a, b = sorted(body.operands, key=lambda factor: right in factor.free)
    if right in a.free:
        return None
    if (a.kind, b.kind) == (WIDEN, WIDEN) and a.detail == b.detail:
        return a.detail, a.operands[0], b.operands[0]
    return (FLOAT32, a, b) if body.type == "f32" else None

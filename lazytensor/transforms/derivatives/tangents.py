"""The forward rule of each kind of node: its tangent, from those of its inputs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...functions.elementwise.composed import where
from ...functions.shapes.joining import concatenate
from ...functions.shapes.views import moveaxis
from ...ops import table
from ...ops.correlation import Correlation
from ...ops.indexed import Scatter
from ...ops.library import MatMul, Routine
from ...ops.movement import Movement, broadcast_to
from ...ops.node import Op
from ...ops.patchwork import Patchwork
from ...ops.pointwise import Cast, Check, Cond, Dual, Tabled, cast
from ...ops.reduction import Reduce, Scan
from ...runtime.types import unrounded
from ...tensor.operands import node_of
from ...tensor.tensor import Tensor
from ..building import added, is_inexact, zeros
from . import routines
from .slopes import through

Inputs = Sequence[Op]
Tangents = Sequence[Op | None]

ADDING = None, np.add, np.subtract
"""The ways of scattering that are linear."""


def no_rule(node: Op, reason: str = "") -> NotImplementedError:
    message = f"{node.name} has no derivative{reason and ': '}{reason}"
    return NotImplementedError(node.origin.cite(f"{message}. See stop_gradient and custom_vjp"))


@functools.singledispatch
def tangent(node: Op, inputs: Inputs, tangents: Tangents, masked: bool) -> Op | None:
    """A tangent that broadcasts to the node. `None` stands for zeros, here and in `tangents`."""
    raise no_rule(node)


@tangent.register(Movement | Patchwork | Cond)
def _linear(node: Op, inputs: Inputs, tangents: Tangents, _: bool) -> Op:
    """A linear node is its own derivative."""
    return node.rebuild(_filled(inputs, tangents))


def _filled(inputs: Inputs, tangents: Tangents) -> tuple[Op, ...]:
    pairs = zip(inputs, tangents, strict=True)
    return tuple(dx or (zeros(x.shape, x.dtype) if is_inexact(x) else x) for x, dx in pairs)


def _tensors(*nodes: Op) -> list[Tensor]:
    return list(map(Tensor._of, nodes))


def _scaled(factor: Tensor, other: Tensor) -> Tensor:
    """The product, which is zero wherever the factor is."""
    return Tensor._of(Dual(table.SCALE, other.dtype, node_of(factor, other.dtype), other._node))


@tangent.register
def _(node: Cast | Check, inputs: Inputs, tangents: Tangents, masked: bool) -> Op | None:
    return tangents[0]


@tangent.register
def _(node: Tabled, inputs: Inputs, tangents: Tangents, masked: bool) -> Op | None:
    terms = filter(None, through(node, inputs, tangents, masked, backward=False))
    return functools.reduce(added, [cast(term, node.dtype) for term in terms], None)


@tangent.register
def _(node: MatMul | Correlation, inputs: Inputs, tangents: Tangents, masked: bool) -> Op | None:
    (a, b), (da, db) = inputs, tangents
    first = da and node.rebuild((da, b))
    return added(first, node.rebuild((a, db))) if db else first


@tangent.register
def _(node: Routine, inputs: Inputs, tangents: Tangents, masked: bool) -> Op | None:
    if node.name in routines.TRANSPOSES and len(inputs) == 1:
        return _linear(node, inputs, tangents, masked)
    if node.name not in routines.RULES:
        raise no_rule(node)
    try:
        rule = routines.RULES[node.name]
        return node_of(rule(node, *_tensors(node, *inputs, *_filled(inputs, tangents))))
    except routines.UndefinedError as error:
        raise no_rule(node, str(error)) from None


@tangent.register
def _(node: Reduce, inputs: Inputs, tangents: Tangents, masked: bool) -> Op | None:
    if node.fold is table.ADD:
        return _linear(node, inputs, tangents, masked)
    x, dx = _tensors(*inputs, *_filled(inputs, tangents))
    if not x.size:
        return None
    if node.fold is table.MULTIPLY:
        last = tuple(range(-len(node.axes), 0))
        x, dx = (moveaxis(each, node.axes, last).reshape(*node.shape, -1) for each in (x, dx))
        others = _earlier_products(x) * _earlier_products(x[..., ::-1])[..., ::-1]
        return node_of((dx * others).sum(-1))
    # The extreme is found again, since `x` may be computed again, with other last bits.
    extreme = Tensor._of(Reduce(node.fold, inputs[0], node.axes, keepdims=True))
    hit, options = x == extreme, {"keepdims": node.keepdims, "dtype": unrounded(node.dtype)}
    return node_of(_scaled(hit, dx).sum(node.axes, **options) / hit.sum(node.axes, **options))


def _earlier_products(x: Tensor) -> Tensor:
    """The product of what comes before each element. A division would fail at zeros."""
    return concatenate([np.ones((*x.shape[:-1], 1), x.dtype), x[..., :-1].cumprod(-1)], -1)


@tangent.register
def _(node: Scan, inputs: Inputs, tangents: Tangents, masked: bool) -> Op | None:
    if node.fold is table.ADD:
        return _linear(node, inputs, tangents, masked)
    nodes = node.rebuild((*inputs,)), *inputs, *_filled(inputs, tangents)
    y, x, dx = (moveaxis(each, node.axis, 0) for each in _tensors(*nodes))
    slope: Any = node.fold.slope
    carried, taken = (each.astype(dx.dtype) for each in slope(y[:-1], x[1:], y[1:]))
    # The slopes of a choice discard. Those of a product may be NaN where they are discarded.
    times = _scaled if node.fold in table.CHOICES else operator.mul
    factors, terms = concatenate([x[:1], carried]), concatenate([dx[:1], times(taken, dx[1:])])
    return node_of(moveaxis(_recurrence(factors, terms, times), 0, node.axis))


def _recurrence(factors: Tensor, terms: Tensor, times: Callable[..., Tensor]) -> Tensor:
    """`y[k] = factors[k] * y[k - 1] + terms[k]`, by halving: the odd elements, then the others."""
    if len(terms) < 2:
        return terms
    even, odd = slice(0, len(terms) // 2 * 2, 2), slice(1, None, 2)
    joined = times(factors[odd], terms[even]) + terms[odd]
    y = terms.copy()
    y[odd] = halved = _recurrence(factors[odd] * factors[even], joined, times)
    y[2::2] = times(factors[2::2], halved[: (len(terms) - 1) // 2]) + terms[2::2]
    return y


@tangent.register
def _(node: Scatter, inputs: Inputs, tangents: Tangents, masked: bool) -> Op | None:
    if node.ufunc in ADDING:
        return _linear(node, inputs, tangents, masked)
    base, at, x, dbase, _, dx = _tensors(*inputs, *_filled(inputs, tangents))

    def scattered(start: Any, values: Any, ufunc: Any = np.add) -> Tensor:
        flat = broadcast_to(node_of(start, x.dtype), node.shape)
        return Tensor._of(Scatter(flat, inputs[1], node_of(values, x.dtype), ufunc))

    def picked(array: Tensor) -> Tensor:
        return array.reshape(-1)[at]

    y = scattered(base, x, node.ufunc)
    if node.ufunc in (np.maximum, np.minimum, np.fmax, np.fmin):
        stays, hit = base == y, x == picked(y)
        return node_of(scattered(where(stays, dbase, 0), where(hit, dx, 0)) / scattered(stays, hit))
    if node.ufunc is np.divide:
        return node_of(dbase * scattered(1, x, np.divide) - y * scattered(0, dx / x))
    if node.ufunc is np.multiply:
        # A place's other factors are those that aren't zero, times the one zero if there is one.
        safe, zero = where(x == 0, 1, x), where(x == 0, x, 0)
        count = picked(scattered(0, x == 0)) - (x == 0)
        gap = where(count == 0, 1, where(count == 1, picked(scattered(0, zero)) - zero, 0))
        others = picked(scattered(base, safe, np.multiply)) / safe * gap
        return node_of(scattered(dbase * scattered(1, x, np.multiply), dx * others))
    raise no_rule(node, f"no rule covers {node.ufunc.__name__}.at")

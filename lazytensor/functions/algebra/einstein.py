"""Einstein's notation for sums of products."""

from __future__ import annotations

import operator
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...ops.movement import AxisView, MatDiag
from ...ops.pointwise import cast
from ...tensor.promotion import common_dtype
from ...tensor.tensor import Tensor
from ...tensor.views import Mapping
from ..arguments import DTypeLike, deliver, dtype_named
from ..arrays.creation import asarray
from ..dispatch.fallback import call_numpy
from .contraction import Term, contract

__all__ = ["einsum"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def einsum(
    *operands: Any,
    out: Any = None,
    dtype: DTypeLike = None,
    order: str | None = "K",
    casting: Any = "safe",
    optimize: object = False,
) -> Tensor:
    """The sum of products that subscripts such as `"ij,jk->ik"` describe.

    Operands are multiplied two at a time, by matmul, in an order that keeps the intermediate
    results small, whatever `optimize` says.
    """
    if not operands:
        raise ValueError("einsum: needs subscripts and at least one operand")
    subscripts, *arrays = operands if isinstance(operands[0], str) else _from_sublists(operands)
    tensors = [asarray(array) for array in arrays]
    terms, output = _parse(subscripts, tensors)
    (first, *others), plain = terms, out is None and dtype is None
    if plain and output and not others and set(first.labels) == set(output):
        if isinstance(arrays[0], np.ndarray):
            return call_numpy(np.einsum, *operands)  # type: ignore[no-any-return]
        kind = MatDiag if len(first.labels) > len(output) else AxisView
        return tensors[0]._view(Mapping(kind, first.axis_map(output)))
    common = common_dtype(*(term.node for term in terms)) if dtype is None else dtype_named(dtype)
    for tensor in tensors:
        if not np.can_cast(tensor.dtype, common, casting):
            raise TypeError(f"einsum: can't cast {tensor.dtype} to {common} with {casting=}")
    terms = [Term(cast(node, common), labels) for node, labels in terms]
    return deliver("einsum", contract(terms, output), out)


def _from_sublists(operands: Sequence[Any]) -> tuple[Any, ...]:
    """From `a, [0, 1], b, [1, 2], [0, 2]` to `"AB,BC->AC", a, b`."""

    def letter(label: Any) -> str:
        if label is ...:
            return "..."
        if not 0 <= operator.index(label) < len(_LETTERS):
            raise ValueError(f"einsum: subscript {label} is not within [0, {len(_LETTERS)})")
        return _LETTERS[operator.index(label)]

    subscripts = ",".join("".join(map(letter, labels)) for labels in operands[1::2])
    if len(operands) % 2:
        return f"{subscripts}->{''.join(map(letter, operands[-1]))}", *operands[:-1:2]
    return subscripts, *operands[::2]


def _parse(subscripts: str, tensors: Sequence[Tensor]) -> tuple[list[Term], list[Hashable]]:
    """The labelled operands, and the labels of the result."""
    inputs, explicit, named = subscripts.replace(" ", "").partition("->")
    groups = inputs.split(",")
    if len(groups) != len(tensors):
        raise ValueError(f"einsum: {subscripts!r} takes {len(groups)} operands, not {len(tensors)}")
    terms = []
    for group, tensor in zip(groups, tensors, strict=True):
        labels = _labels(group, tensor.ndim - len(group.replace("...", "")))
        if len(labels) != tensor.ndim:
            raise ValueError(f"einsum: subscripts {group!r} don't fit shape {tensor.shape}")
        terms.append(Term(tensor._node, labels))
    _check_extents(subscripts, terms)
    counts = Counter(label for term in terms for label in term.labels)
    if not explicit:
        named = "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    unnamed = sum(isinstance(label, int) for label in counts)
    output = _labels(named, unnamed)
    if unnamed and "..." not in named:
        raise ValueError(f"einsum: the output of {subscripts!r} needs '...' for its unnamed axes")
    if len(set(output)) < len(output) or not all(label in counts for label in output):
        raise ValueError(
            f"einsum: each output subscript of {subscripts!r} must be unique, and be in an input"
        )
    return terms, output


def _labels(group: str, unnamed: int) -> list[Hashable]:
    """A label for each axis. An ellipsis stands for `unnamed` axes, numbered from the last."""
    before, ellipsis, after = group.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise ValueError(f"einsum: subscripts are letters and at most one '...', not {group!r}")
    return [*before, *range(-unnamed if ellipsis else 0, 0), *after]


def _check_extents(subscripts: str, terms: Sequence[Term]) -> None:
    longest: dict[Hashable, int] = {}
    for term in terms:
        own = term.extents
        for label, extent in zip(term.labels, term.node.shape, strict=True):
            if own[label] != extent or (
                extent != 1 and longest.setdefault(label, extent) != extent
            ):
                shapes = " and ".join(str(each.node.shape) for each in terms)
                name = label if isinstance(label, str) else "..."
                raise ValueError(
                    f"einsum: the axes named {name!r} in {subscripts!r} differ in length, "
                    f"for shapes {shapes}"
                )

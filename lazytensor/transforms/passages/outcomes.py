"""Learns what a kind of call returns and writes, by making one on stand-ins."""

from __future__ import annotations

import contextvars
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...ops.graph import pending
from ...ops.indexed import Position
from ...ops.origin import enacted
from ...ops.pointwise import Check, Pointwise
from ...runtime.interrupts import let_through
from ...runtime.sites import Site
from ...tensor.deferral import SET, Value
from ...tensor.tensor import Tensor
from ...tensor.trees import leaves, mapped
from .guises import Guise, guise_of

R = TypeVar("R")

_known: dict[Hashable, Outcome | bool] = {}
"""`False` for a kind that can't be deferred."""
_streaks: Counter[Site] = Counter()


def forget() -> None:
    _known.clear()
    _streaks.clear()


_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")


def apart(work: Callable[..., R], *arguments: Any) -> R:
    """Call a function out of reach of whatever `errstate`, trace or open call is in force.

    A signal's handler would be out of their reach too, so the caller holds signals back.
    """
    return _quiet.copy().run(work, *arguments)


class Outcome(NamedTuple):
    """A call's tensors are numbered: its operands first, and then the new ones."""

    returned: Any
    """With its number in place of each tensor."""
    new: list[tuple[Guise, int]]
    """Each new tensor's guise, and the number of the first tensor on its cell."""
    written: list[int]
    """The operands that it may write."""
    is_elementwise: bool
    has_indices: bool
    needs_a_device: bool
    """Whether it has a check that, for data on the host, is made at the call."""
    novelty: int
    """How many new kinds of call in a row its site had made, when this one was first met."""


def count() -> int:
    return len(_known) + len(_streaks)


def outcome_of(key: tuple[Any, ...], way: int, pattern: Any) -> Outcome | bool:
    """What a call does, or whether that may be known the next time. `pattern` has its arguments.

    A line that runs only once is not worth learning.
    """
    lazy, site, _, *rest = key
    # A call can tell when it is given one tensor twice.
    values = [each for each in rest if type(each) is Value]
    kind = lazy, *[(x.guise, values.index(x)) if type(x) is Value else x for x in rest]
    found = _known.get(kind)
    # A call that builds no node doesn't count its runs.
    if found is None and not site.call.counter[0] and site not in _streaks:
        _streaks[site] = 0
        return True
    _streaks[site] = _streaks[site] + 1 if found is None else 0
    if found is None:
        try:
            found = apart(_tried, lazy, site, way, pattern)
        except Exception as error:
            let_through(error)
            found = False
        _known[kind] = found
    return found


def _tried(lazy: Any, site: Site, way: int, pattern: Any) -> Outcome | bool:
    enacted.set((site, 0, 0))
    # A number that overflows as it is converted has to warn at the call.
    np.seterr(over="raise", invalid="raise")
    stand_ins = {x: x.guise.stand_in() for x in leaves(pattern) if type(x) is Value}
    args, kwargs = mapped(pattern, lambda x: stand_ins[x] if type(x) is Value else x)
    tensors = [each for each in leaves((args, kwargs)) if type(each) is Tensor]
    operands, answer = len(tensors), lazy(*args, **kwargs)
    results = [] if answer is None else leaves(answer)
    if any(type(each) is not Tensor for each in results):
        return False
    numbers = {id(tensor): k for k, tensor in reversed([*enumerate(tensors)])}
    for each in results:
        if numbers.setdefault(id(each), len(tensors)) == len(tensors):
            tensors.append(each)
    cells = [tensor._cell for tensor in tensors]
    # A pin is no part of a guise.
    nodes = pending([cell.node for cell in cells])
    if any(node.pin for node in nodes):
        return False
    new = []
    for tensor, cell in zip(tensors[operands:], cells[operands:], strict=True):
        guise = guise_of(cell.node.shape, cell.node.dtype, tensor._stages, tensor._scalar)
        if guise is None:
            return False
        new.append((guise, cells.index(cell)))
    written = [k for k in range(operands) if cells[k].version or (way == SET and not k)]
    # NumPy warns, at the call, as it takes the real part of one of its scalars.
    is_real = any(each.dtype.kind != "c" for each in [*results, *map(tensors.__getitem__, written)])
    if is_real and any(isinstance(each, np.complexfloating) for each in leaves(pattern)):
        return False
    returned = None if answer is None else mapped(answer, lambda x: numbers[id(x)])
    arrays = [node for node in nodes if any(source.shape for source in node.inputs)]
    is_elementwise = all(isinstance(node, Pointwise) for node in arrays)
    has_indices = Position in map(type, nodes)
    is_patient = any(type(node) is Check and node.is_patient for node in nodes)
    return Outcome(returned, new, written, is_elementwise, has_indices, is_patient, _streaks[site])

"""Carries tangents forwards along a tape, or cotangents backwards."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ...ops.following import Derived
from ...ops.leaves import Parameter
from ...ops.movement import broadcast_to
from ...ops.node import Op
from ...ops.origin import attributed
from ...ops.pointwise import cast
from ...runtime.errors import TraceError
from ...tensor import tracing
from ...tensor.devices import pinned
from ..building import added, zeros
from ..marks import Custom
from .cotangents import Terms, discarding, transposed
from .past import Held, Past, Values, held, settle
from .sums import WHOLE, Flow, Gated, Sum
from .tangents import tangent
from .tape import Step, Tape


class Linearisation:
    """The derivative of the nodes that a function returns, by its arguments, as a linear map."""

    def __init__(self, function: Callable[[list[Op]], Sequence[Op]], at: Sequence[Op]) -> None:
        tape = Tape()
        with tape.recording():
            arguments = list(map(tape.argument, at))
            self._starts = list(map(tape.step, arguments))
            self.results = function(arguments)
            self._ends = list(map(tape.step, self.results))
        self.arguments, self._tape = arguments, tape.serial

    def past(self) -> Past:
        return Past([step for step in self._ends if step.is_active])

    def is_custom(self, node: Op) -> bool:
        """Whether the user has given this derivative a rule for a node."""
        return type(node) is Custom and node.tape == self._tape

    def forward(self, given: Sequence[Op], masking: int = WHOLE) -> list[Op]:
        """The tangents of the results, from those of the arguments."""
        past, masked = self.past(), set(self._starts if masking else ())
        tangents = dict(zip(self._starts, map(held, given), strict=True))
        for segment in past.segments:
            values = past.values()
            for step in past.steps[segment.start : segment.stop]:
                if step.is_active and step.node.size:
                    self._push(step, values, tangents, masked)
            for step in past.spent(segment):
                tangents.pop(step, None)
            if segment is not past.segments[-1]:
                moving = [tangents[s][0] for s in past.outliving(segment) if s in tangents]
                settle([*past.keep(segment, values), *moving])
        return [tangents[step][0] if step in tangents else _zeros(step) for step in self._ends]

    def backward(self, given: Sequence[Op], masking: int = WHOLE) -> list[Op]:
        """The cotangents of the arguments, from those of the results."""
        past, sums = self.past(), _Sums()
        for step, cotangent in zip(self._ends, given, strict=True):
            if step.is_active:
                sums[step].add(_like(cotangent, step.node), masking)
        for segment in past.backwards():
            values, steps = past.values(), past.steps[segment.start : segment.stop]
            for step in reversed(steps):
                if step in sums and step.node.size:
                    self._pull(step, values, sums)
            values.clear()
            if segment.start:
                reached = {source: None for step in steps for source in step.inputs}
                settle([sums[step].total() for step in reached if step in sums])
        return [_like(sums[s].total(), s.node) if s in sums else _zeros(s) for s in self._starts]

    def _push(
        self, step: Step, values: Values, tangents: dict[Step, Held], masked: set[Step]
    ) -> None:
        changes = [tangents[source][0] if source in tangents else None for source in step.inputs]
        if not any(changes):
            return
        node, inputs = values[step], [values[source] for source in step.inputs]
        is_masked = not masked.isdisjoint(step.inputs)
        with _deriving(node):
            if (found := self._tangent(node, inputs, changes, is_masked)) is not None:
                tangents[step] = held(_like(broadcast_to(found, node.shape), node))
        if is_masked or discarding(node, inputs):
            masked.add(step)

    def _pull(self, step: Step, values: Values, sums: _Sums) -> None:
        node, inputs = values[step], [values[source] for source in step.inputs]
        wanted = [source.is_active and source.node.size > 0 for source in step.inputs]
        own = sums.pop(step)
        masking = max(own.masking, discarding(node, inputs))
        with _deriving(node):
            terms = self._terms(node, inputs, own.flow(wanted))
            for source, is_wanted, term in zip(step.inputs, wanted, terms, strict=False):
                if not is_wanted or term is None:
                    continue
                if isinstance(term, Gated) and (node.pin or term.node.dtype != source.node.dtype):
                    term = term.shut()
                fitted = _like(term, source.node) if isinstance(term, Op) else term
                sums[source].add(fitted, masking)

    def _tangent(
        self, node: Op, inputs: list[Op], changes: list[Op | None], masked: bool
    ) -> Op | None:
        if type(node) is not Custom:
            return tangent(node, inputs, changes, masked)
        if not self.is_custom(node):
            return changes[0]
        # The user's rule is linear, so it is the transpose of its own derivative.
        arguments, kept = inputs[1 : node.count + 1], inputs[node.count + 1 :]
        start = zeros(node.shape, node.dtype)
        try:
            rule = Linearisation(lambda c: node.backward([*c, *kept]), [start])
        except TraceError as error:
            message = "jvp: the bwd of a custom_vjp must keep its cotangent in the graph: use vjp"
            raise TraceError(node.origin.cite(message)) from error
        given = [
            dx or zeros(x.shape, x.dtype) for x, dx in zip(arguments, changes[1:], strict=False)
        ]
        return added(changes[0], rule.backward(given)[0])

    def _terms(self, node: Op, inputs: list[Op], flow: Flow) -> Terms:
        if type(node) is Custom:
            kept = inputs[node.count + 1 :]
            return flow.node, *(node.backward([flow.node, *kept]) if self.is_custom(node) else [])
        if (terms := transposed(node, inputs, flow)) is not None:
            return terms

        # A forward rule is made of linear nodes, whose transposes need no values of its tangents.
        def rule(stand_ins: list[Op]) -> list[Op]:
            each = iter(stand_ins)
            found = tangent(node, inputs, [next(each) if w else None for w in flow.wanted], False)
            return [broadcast_to(found or zeros((), node.dtype), node.shape)]

        varied = [x for x, wanted in zip(inputs, flow.wanted, strict=True) if wanted]
        linear = Linearisation(rule, [Parameter(x.shape, x.dtype) for x in varied])
        found = iter(linear.backward([flow.node], flow.masking))
        return [next(found) if wanted else None for wanted in flow.wanted]


class _Sums(dict[Step, Sum]):
    def __missing__(self, step: Step) -> Sum:
        return self.setdefault(step, Sum(step.node))


@contextmanager
def _deriving(node: Op) -> Iterator[None]:
    """A derivative's nodes carry the line of the node that they come from, and are all lazy."""
    with attributed(Derived(node)), np.errstate(all="ignore"), tracing.unhurried():
        yield


def _like(change: Op, node: Op) -> Op:
    """A tangent or a cotangent in the dtype of its node, and on its device."""
    change = cast(change, node.dtype)
    return change if change.pin == node.pin else pinned(change, node.pin or "auto")


def _zeros(step: Step) -> Op:
    return _like(zeros(step.node.shape, step.node.dtype), step.node)

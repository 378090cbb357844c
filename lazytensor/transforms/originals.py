"""A recorded graph, from which the nodes of any later run are made."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..compiler.plan.graph import is_input
from ..compiler.plan.moving import Groups, Moves, shifted
from ..engine.evaluation import store
from ..engine.history import Form, Rerun, Table
from ..ops.graph import pending, rewritten
from ..ops.leaves import Constant
from ..ops.node import Op
from ..ops.origin import Origin
from ..runtime.buffer import Buffer
from ..tensor import late


class Variation(NamedTuple):
    """How one replay differs from its original, whose runs are the complements of places here."""

    runs: Sequence[int]
    shifts: Sequence[int]
    """How far each group of offsets has moved."""

    def run(self, run: int) -> int:
        return run if run >= 0 else self.runs[~run]

    def origin(self, origin: Origin) -> Origin:
        return origin.again(self.run(origin.run))

    def row(self, rows: list[Any], moved: dict[int, Groups], place: int) -> tuple[Any, int]:
        """The model and the run of one of the rows of a `Table`."""
        how, run = rows[place][1], self.run(rows[place][3])
        if place in moved:
            fields = how.__dict__ | shifted(how, moved[place], self.shifts)
            (how := object.__new__(type(how))).__dict__ = fields
        return how, run


class _Inputs(Sequence[Op]):
    """The history of a replayed result, which is built only if someone looks into it."""

    def __init__(
        self, original: Original, node: Op, call: Callable[[], Rerun], when: Variation | int
    ) -> None:
        self._original, self.node, self._call, self._when = original, node, call, when

    @functools.cached_property
    def call(self) -> Rerun:
        return self._call()

    @functools.cached_property
    def _nodes(self) -> tuple[Op, ...]:
        return self._original.twins(self.call.arguments, self._when)[self.node].inputs

    def __getitem__(self, key: Any) -> Any:
        return self._nodes[key]

    def __len__(self) -> int:
        return len(self.node.inputs)


class Original:
    """A graph whose leaves include parameters. A run is a `Variation`, or how many came before."""

    def __init__(self, parameters: list[Op], results: list[Op], moves: Moves) -> None:
        self.parameters, self.results = parameters, results
        self.nodes = pending(results)
        self.form = Form(self.nodes, parameters)
        self._claims = [node.state.claim() for node in self.nodes if node.buffer is not None]
        self.roots = [n for n in dict.fromkeys(results) if n.inputs and n.buffer is None]
        """The results that take work."""
        self.is_pinned = any(node.pin for node in self.roots)
        self.read = set(pending(self.roots))
        self.groups = {n: each for n, each in moves.groups.items() if n in self.read and n.size}
        """Those of the offsets that move, by node."""
        used = sorted({group for each in self.groups.values() for group in each if group})
        self.distances = {group: moves.distances[group - 1] for group in used}
        self.is_fallible = any(node.fallible and node.buffer is None for node in self.nodes)
        self.is_simple = results == self.roots and not (self.is_fallible or self.groups)
        """Whether each result of a run is just like one of its roots, and sure to have values."""
        self._moved = {self.form.places[node]: each for node, each in self.groups.items()}

    def twins(self, arguments: list[Op], when: Variation | int) -> dict[Op, Op]:
        """A new graph, with arguments in place of the parameters, for one of the runs."""
        origins = {node.origin: node.origin for node in self.nodes}
        origins = {each: self._origin(each, when) for each in origins}

        def twin(node: Op, inputs: tuple[Op, ...]) -> Op:
            if is_input(node) and not (type(node) is Constant and node.origin.run < 0):
                return node
            return self._twin(node, inputs, origins[node.origin], when)

        return rewritten(self.nodes, twin, dict(zip(self.parameters, arguments, strict=True)))

    def _origin(self, origin: Origin, when: Variation | int) -> Origin:
        if isinstance(when, Variation):
            return when.origin(origin)
        runs = when * self.form.strides[origin.site.call]
        return origin.again(origin.run + runs) if runs else origin

    def _twin(self, node: Op, inputs: tuple[Op, ...], origin: Origin, when: Variation | int) -> Op:
        groups = self.groups.get(node)
        if groups and isinstance(when, Variation):
            twin = node.rebuild(inputs, **shifted(node, groups, when.shifts))
        else:
            twin = node.rebuild(inputs)
        twin.origin = origin
        return twin

    def varied(self, table: Table, variation: Variation) -> Table:
        """The table of one run alone."""
        return Table(*table[:-1], functools.partial(variation.row, table.rows, self._moved))

    def inputs(
        self, sources: list[Any], table: Table, when: tuple[Any, int, int], root: Op
    ) -> Sequence[Op]:
        """Those of a result that is filed. `when` is its run's variation, time and first step."""
        variation, time, first = when

        def call() -> Rerun:
            return Rerun.on_record(self.form, [*map(late.node_of, sources)], table, time, first)

        return _Inputs(self, root, call, variation or time)

    def stored(
        self, table: Table, arguments: list[Op], buffers: list[Buffer], variation: Variation | None
    ) -> list[Op]:
        """The results of a run, which has given the roots these values."""
        call = Rerun(self.form, arguments, self.varied(table, variation) if variation else table)
        when, found = variation or call.time, []
        for root in self.roots:
            found.append(node := self._twin(root, (), self._origin(root.origin, when), when))
            node.state.inputs = _Inputs(self, root, lambda: call, when)  # type: ignore[assignment]
        store(found, buffers, arguments, 1)
        if len(found) == len(self.results):
            return found
        known = dict(zip([*self.roots, *self.parameters], [*found, *arguments], strict=True))
        return [known.get(node) or self._leaf(node, when) for node in self.results]

    def _leaf(self, node: Op, when: Variation | int) -> Op:
        """A result that takes no work."""
        is_shared = node.buffer is not None or node.origin.run >= 0
        return node if is_shared else self._twin(node, (), self._origin(node.origin, when), when)

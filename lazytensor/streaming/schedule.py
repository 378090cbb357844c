"""Splits a graph into sweeps, by deciding which nodes are computed once and kept."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ..ops.coordinates import replaced, size_of, whole
from ..ops.graph import pending, reachable, rewritten
from ..ops.indexed import Gather
from ..ops.node import Op
from ..ops.pointwise import Pointwise
from ..ops.reduction import Fold, Reduce
from ..regions.cuts import Tally
from .blocks import in_blocks
from .cropping import Cropping, Part
from .storage import Source
from .sweep import Sweep
from .tile import Totals
from .tile_shapes import Budget, loaded, measure, middle, refusal, sample, shaped

# The work in a tile that goes to another process: enough to repay sending it, yet quick to redo.
_LEAST_SHARE, _MOST_SHARE = 1e8, 2e10
# A result is not counted against the room for kept ones, if this many like it would fit.
_SMALL_RESULTS = 32


class Schedule:
    """The sweeps that compute some nodes, in order. It has a graph of its own, cropped to them."""

    def __init__(self, roots: Sequence[Op], budget: Budget) -> None:
        """The caller holds the graph lock. Nothing is read."""
        own = Cropping([(root, whole(root.shape)) for root in roots], {}).build()
        blocked = rewritten(pending(own), functools.partial(in_blocks, budget))
        own = [blocked[root] for root in own]
        # Inputs come first, here and among the attributes, so that pickle doesn't recurse deeply.
        self.nodes = pending(own)
        self.roots = own
        self.budget = budget
        self._kept: set[Op] = {node for node in self.nodes if isinstance(node, Tally)}
        self._room = budget.kept_bytes
        self.sweeps = self._plan()
        self.totals = Totals(
            sum(sweep.count * sweep.load.work for sweep in self.sweeps),
            sum(sweep.count * sweep.load.traffic for sweep in self.sweeps),
            frozenset(node.dtype for node in self.nodes),
        )

    def _plan(self) -> list[Sweep]:
        wanted = list(dict.fromkeys(root for root in self.roots if root.size))
        if not wanted:
            return []
        shape = wanted[0].shape if len(wanted) == 1 else ()
        single = Sweep(wanted, shape, (), shape, (), self.budget.gather_bytes)
        load = measure(single, whole(shape))
        if self.budget.shares > 1:
            share = min(max(load.work / self.budget.shares, _LEAST_SHARE), _MOST_SHARE)
            self.budget = self.budget._replace(tile_work=share)
        if self.budget.strain(load) <= 1:
            return [replace(single, load=load)]
        self._keep_long_lanes()
        while True:
            sweeps = [shaped(sweep, self.budget) for sweep in self._group(wanted)]
            if not [node for sweep in sweeps for node in self._keep_repeated(sweep)]:
                break
        for sweep in sweeps:
            if sweep.load.memory > self.budget.most_bytes:
                raise refusal(sweep, self.budget)
        return sweeps

    def _keep(self, node: Op) -> bool:
        """Give a node a sweep of its own, if there is room for its values."""
        # Each is let go after its last use, so many small ones don't add up.
        if node not in self.roots and _SMALL_RESULTS * node.nbytes > self.budget.kept_bytes:
            if node.nbytes > self._room:
                return False
            self._room -= node.nbytes
        self._kept.add(node)
        return True

    def _keep_long_lanes(self) -> None:
        """Keep the nodes of which even one element is too much for a tile."""
        for node in self.nodes:
            if node.size and node.inputs and _is_costly(node) and node not in self._kept:
                lane = self._lane(node)
                touched = lane.load._replace(memory=lane.load.memory + lane.load.traffic)
                kept = self.budget.strain(touched) > 0.5 and self._keep(node)
                while not kept and lane.load.memory > self.budget.most_bytes:
                    if not list(self._keep_repeated(lane)):
                        raise refusal(lane, self.budget)
                    lane = self._lane(node)

    def _lane(self, node: Op) -> Sweep:
        """A sweep whose tiles are single elements of a node."""
        return loaded(replace(self._sweep([node]), terms=(), tile=(1,) * node.ndim))

    def _keep_repeated(self, sweep: Sweep) -> Iterator[Op]:
        """Keep the costly nodes of which neighbouring tiles need the same part."""
        if sweep.count == 1:
            return
        index = middle(sweep)
        here = sample(sweep, sweep.box(index)).parts
        neighbours = [
            sample(sweep, sweep.box(replaced(index, axis, index[axis] + 1))).parts
            for axis, count in enumerate(sweep.counts)
            if count > 1
        ]
        reached = {source for node in sweep.results for source in node.inputs}
        for node in reversed(self.nodes):
            if node not in reached or node in self._kept:
                continue
            if node in here:
                repeated = any(_overlap(here[node], parts.get(node, [])) for parts in neighbours)
            else:
                # No sample shows what it takes, so it is safest in a sweep that is shaped for it.
                repeated = bool(node.size and node.inputs)
            if repeated and _is_costly(node) and self._keep(node):
                yield node
            else:
                reached.update(node.inputs)

    def _group(self, wanted: Collection[Op]) -> list[Sweep]:
        """Nodes share a sweep if they span the same space, and wait for as many others."""
        levels: dict[Op, int] = {}
        groups: dict[tuple[object, ...], list[Op]] = {}
        for node in self.nodes:
            levels[node] = max([0, *(levels[s] + (s in self._kept) for s in node.inputs)])
            if node in self._kept or node in wanted:
                axes = node.axes if isinstance(node, Reduce) else None
                groups.setdefault((levels[node], node.shape, node.terms, axes), []).append(node)
        return list(map(self._sweep, sorted(groups.values(), key=lambda nodes: levels[nodes[0]])))

    def _sweep(self, results: list[Op]) -> Sweep:
        """A sweep of one tile."""
        earlier = self._kept.difference(results)
        reached = reachable(results, lambda node: () if node in earlier else node.inputs)
        inputs = [node for node in reached if node in earlier]
        shape, terms = results[0].shape, results[0].terms
        terms = terms if all(terms) else ()
        return Sweep(results, shape, terms, (*shape, *terms), inputs, self.budget.gather_bytes)


def _is_costly(node: Op) -> bool:
    """Whether computing a node again costs more than the few operations that a kernel adds."""
    if isinstance(node, Source):
        return not node.storage.in_memory
    return isinstance(node, Fold | Gather) or not (node.fusible or isinstance(node, Pointwise))


def _overlap(first: list[Part], second: list[Part]) -> bool:
    """Whether most of one of these parts is also in one of those."""
    for one in first:
        for other in second:
            common = [
                range(max(a.start, b.start), min(a.stop, b.stop), a.step)
                for a, b in zip(one.spans, other.spans, strict=True)
            ]
            if 2 * size_of(common) > size_of(one.spans):
                return True
    return False

"""Decides which nodes are stored, and so divides a graph into kernels and library calls.

Nodes are visited consumers first. By then every kernel that needs a node has said at which symbolic
coordinates, so the price of computing it there is known, and can be set against storing it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from ...ops.coordinates import Window, ravel, replaced, size_of, whole
from ...ops.graph import reachable
from ...ops.indexed import Scatter
from ...ops.leaves import Constant, Parameter
from ...ops.movement import Mapped, Reshape
from ...ops.node import MINOR, Op
from ...ops.patchwork import Patchwork, Update
from ...ops.pointwise import Check, Cond, Dual, Pointwise
from ...ops.reduction import Fold
from ...regions.cuts import cropped
from ...regions.index import LOADED, Index, Var, trips
from .elements import At, Expansion, expand, loops_over
from .graph import Graph, call_of, is_scalar
from .moving import MovedWrite, Shift
from .overlap import reads_own_window
from .primitives import Blank, Placement, Running, is_fusible
from .products import is_thin
from .routines import InPlace
from .steps import Alias, Call, Group, Operand, Step, Sweep, writing
from .target import Target

# What a kernel spends on writing an element and reading it back, and on a load, in its operations.
STORE_COST, LOAD_COST = 64, 2
# Estimates of an element's cost stop here, where storing it is already certain to pay.
_MOST_COST = 1e6
# The elements that one step of a kernel computes. Compilers slow down on more.
MOST_ELEMENTS = 256
# A loop of no more steps than the first is elementwise work; one of the second is always unrolled.
SHORT, TINY = 16, 4
# Work on no more elements than this gains nothing from being spread over a device.
SERIAL_SIZE = 16384

Write = Placement | MovedWrite
Loops = tuple[Var, ...]
Uses = dict[tuple[Group, At], Loops]
"""The kernels that need an element of a node, with the loops that enclose it there."""


def _unshifted(node: Op) -> Op:
    return node.inputs[0] if type(node) is Shift else node


def _is_reshape(node: Op) -> bool:
    """Whether a node has its source's elements in their order, as a view with a new axis does."""
    if not (isinstance(node, Mapped) and node.size == node.inputs[0].size):
        return type(node) is Reshape
    at = loops_over(node.shape)[0]
    return Index.of(ravel(node.axes(at), node.inputs[0].shape)) == Index.of(ravel(at, node.shape))


def _is_long(node: Op) -> bool:
    return isinstance(node, Fold) and node.cost > SHORT


def _evaluations(at: At, loops: Loops) -> int:
    """How often an element is computed. The steps of a tiny loop are unrolled, and share it."""
    return trips(tuple(v for v in loops if v.extent > TINY or any(v in c.free for c in at)))


class Fusion:
    """The `steps` that evaluate a graph, in order."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.steps: list[Step] = []
        self.windows: dict[Op, Window] = {}
        """The part of each stored node that is stored."""
        self._graph = graph
        self._target = target
        self._waiting = graph.nodes
        self._order = {node: position for position, node in enumerate(graph.nodes)}
        self._uses: dict[Op, Uses] = defaultdict(dict)
        self._required = dict.fromkeys(graph.outputs, "it is a result")
        """The nodes that must be stored whole, with why."""
        self._overwritten: dict[Op, int] = {}
        """The nodes that are written into, with how many steps come after the write."""
        self._later: dict[Step, int] = {}
        self._costs: dict[Op, float] = {}
        self._parts: dict[Op, dict[Op, float]] = {}
        self._links: dict[Op, int] = {}
        """How many ops of one row lead up to a node in a chain, as they do in a running total."""
        self._asked: dict[Op, int] = {}
        """How many steps there were when a node was last asked for."""
        self._estimate(graph.nodes)
        self._in_place: set[Op] = set()
        for node in graph.nodes:
            if isinstance(node, Update) and self._suits_in_place(node):
                self._in_place.add(node)
        self._visit_all()

    def _visit_all(self) -> None:
        while self._waiting:
            node = self._waiting.pop()
            uses = self._uses.pop(node, {})
            if type(node) is Parameter or type(node) is Constant:
                self.windows[node] = whole(node.shape)
                self._load(node, uses)
            elif uses or node in self._required:
                self._visit(node, uses)
        self.steps.reverse()

    def _estimate(self, nodes: list[Op]) -> None:
        """The cost of one element of each node, were everything below it fused."""
        for node in nodes:
            # Elementwise ops of one shape compute what they share only once.
            parts: dict[Op, float] = {}
            for source in node.inputs:
                shared = min(source.size / max(node.size, 1), 1)
                if source in self._required or not is_fusible(source):
                    parts[source] = LOAD_COST
                elif shared < 1:
                    # What is broadcast is sooner stored than the larger node that reads it.
                    parts[source] = min(self._costs[source], STORE_COST) * shared
                else:
                    parts |= self._parts.get(source) or {source: self._costs[source]}
            below = sum(parts.values()) * (node.cost if node.terms and node.fusible else 1)
            leaf = LOAD_COST if type(node) is Parameter and not node.scalar else 0
            self._costs[node] = min(node.cost + below + leaf, _MOST_COST)
            if isinstance(node, Pointwise) and len(parts) < MOST_ELEMENTS // 4:
                self._parts[node] = parts | {node: node.cost}
            if type(node) is Dual and 2 * self._costs[node.inputs[1]] > STORE_COST:
                total = node.inputs[0]
                same = total.row is node.row and total.size == node.inputs[1].size > SERIAL_SIZE
                self._links[node] = 1 + same * self._links.get(total, 0)

    def _visit(self, node: Op, uses: Uses) -> None:
        window = whole(node.shape) if node in self._required else _enclosing(node, uses)
        if isinstance(node, Running):
            window = replaced(window, node.axis, range(max(window[node.axis].stop, 2)))
        reason = self._required.get(node) or self._reason_to_store(node, uses, window)
        if reason is None:
            for (group, at), loops in uses.items():
                self._inline(node, group, at, loops)
            return
        is_whole = window == whole(node.shape)
        if not node.size or type(node) is Blank:
            window = whole(node.shape)
            self._add(Step([node], reason))
        elif isinstance(node, Write) or (is_whole and node in self._in_place):
            window = whole(node.shape)
            self._write(node, reason)
        elif not is_fusible(node):
            window = self._call(node, window, reason)
        elif is_whole and _is_reshape(node) and not is_scalar(node.inputs[0]):
            self._take_over(Alias([node], reason), node.inputs[0], reason)
        else:
            uses = self._compute(node, window, uses, reason)
        self.windows[node] = window
        self._load(node, uses)

    def _reason_to_store(self, node: Op, uses: Uses, window: Window) -> str | None:
        if isinstance(node, Write):
            return "it is written at computed positions"
        if not is_fusible(node):
            return "a library computes it"
        if isinstance(node, Running) and (len(uses) > 1 or not _can_scan(node, *next(iter(uses)))):
            return "a scan needs a pass along its axis"
        if any(self._is_full(group, node) for group, _ in uses):
            return "the kernel that uses it is at its limit of operands or length"
        size = size_of(window)
        computed = sum(_evaluations(at, loops) for (_, at), loops in uses.items())
        if node.fallible and not (self._target.compiled and _covers(uses, size)):
            return "every element has to be checked"
        if MINOR * computed < size:
            return None
        if MINOR * size >= node.size and node in self._in_place:
            return "it is written in place"
        # A thin border repeats a few elements, and so never adds much.
        if SHORT * (computed - size) > size:
            worth = (STORE_COST * size + LOAD_COST * computed) / (computed - size)
            if self._costs[node] > worth and self._cost_over_shared(node) > worth:
                return f"each element would be computed {computed / size:.3g} times"
        if self._links.get(node, 0) > 1 and self._asked[node] < len(self.steps):
            return "a running total is kept, rather than all of its terms"
        if _is_long(node):
            if not all(self._can_reduce(node, *use, loops) for use, loops in uses.items()):
                return "the reduction needs a pass of its own"
        elif isinstance(node, Mapped) and MINOR * node.size <= node.inputs[0].size:
            after = self._overwritten.get(_unshifted(node.inputs[0]), 0)
            if any(self._later[group] < after for group, _ in uses):
                return "its source is about to be written into"
        return None

    def _cost_over_shared(self, node: Op) -> float:
        """The cost of an element, if one dear node below it has other uses and is stored anyway."""

        def is_loaded(each: Op) -> bool:
            return each in self._required or not each.inputs or not is_fusible(each)

        found, shared = [node], set[Op]()
        for each in found:
            if len(found) > 2 * SHORT or len(shared) > 1 or each.terms:
                return math.inf
            if each in self._uses and self._costs[each] > STORE_COST and each.size <= 2 * node.size:
                shared.add(each)
            elif not is_loaded(each):
                found += [s for s in each.inputs if s not in found or isinstance(each, Mapped)]
        if len(shared) != 1:
            return math.inf
        return sum(LOAD_COST if n in shared or is_loaded(n) else n.cost for n in found)

    def _is_full(self, group: Group, node: Op) -> bool:
        operands = len(group.operands) + len(node.inputs) - 1
        crowded = operands > self._target.most_operands or len(group.expansions) >= MOST_ELEMENTS
        return crowded and bool(node.inputs) and not isinstance(node, Mapped | Shift)

    def _can_reduce(self, node: Op, group: Group, at: At, loops: Loops) -> bool:
        """Whether a kernel can run a reduction in its own loops, and still keep the device busy."""
        if group.in_order or (self._target.group_size and is_thin(node)):
            return False
        if trips(loops) * node.cost <= SERIAL_SIZE and group.widest <= SERIAL_SIZE:
            return True
        if group.rows < min(trips(loops), self._target.least_rows):
            return False
        repeats = trips(group.loops[len(loops) :])
        if repeats <= TINY and (node, at) not in group.hoisted:
            return True
        reads, terms, _ = expand(node, at, len(loops))
        for source, where in reads:
            axes = zip(where, source.shape, strict=True)
            swept = [not c.free.isdisjoint(terms) for c, extent in axes if extent > 1]
            if swept != sorted(swept):
                return False
        return trips(loops) >= self._target.least_rows

    def _suits_in_place(self, node: Update) -> bool:
        """Whether a write is best made into its base's memory."""
        if 2 * node.work < node.size:
            return True
        base = node.inputs[0]
        while type(base) is Reshape:
            base = base.inputs[0]
        stored = base in self._in_place or type(base) is Blank or not is_fusible(base)
        reusable = base in self._graph.donated or (stored and base not in self._required)
        return reusable and not reads_own_window(node, self._order)

    def _add(self, step: Step) -> None:
        self._later[step] = len(self.steps)
        self.steps.append(step)

    def _take_over(self, step: Step, base: Op, reason: str) -> None:
        self._add(step)
        step.base = base
        self._required.setdefault(base, reason)
        if not isinstance(step, Alias):
            self._overwritten[base] = self._later[step]

    def _require(self, step: Step, node: Op, reason: str) -> None:
        self._required.setdefault(node, reason)
        step.reads.setdefault(node, []).append(None)

    def _call(self, node: Op, window: Window, reason: str) -> Window:
        if 2 * size_of(window) <= node.size:
            part = cropped(node, window)
            added = self._graph.add(part, self._graph.places[node])
            if sum(each.work for each in added) < node.work:
                self._order |= dict.fromkeys(added, self._order[node])
                self._estimate(added)
                self._waiting += added
                self._take_over(Alias([node], reason), part, reason)
                return window
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Call) and call_of(last.results[0]) == call_of(node):
            last.results.append(node)
            return whole(node.shape)
        call, inputs = Call([node], reason), list(node.inputs)
        if isinstance(node, Scatter | InPlace):
            self._take_over(call, inputs.pop(0), "it is written into")
        else:
            self._add(call)
        for source in inputs:
            view = None
            while isinstance(source, Mapped) and self._is_cheap_view(source):
                view = source.axes.then(view) if view else source.axes
                source = source.inputs[0]
            shift, source = source if type(source) is Shift else None, _unshifted(source)
            call.operands.append(Operand(source, shift, view))
            self._require(call, source, f"{node.name} is a library call, and reads it")
        return whole(node.shape)

    def _is_cheap_view(self, view: Mapped) -> bool:
        source = _unshifted(view.inputs[0])
        stored = isinstance(source, Parameter | Update) or not is_fusible(source)
        return view not in self._required and view.size > 0 and (stored or view.size >= source.size)

    def _write(self, node: Op, reason: str) -> None:
        base, value, *tables = node.inputs
        group = writing(node, reason)
        self._take_over(group, base, "it is written into")
        if isinstance(node, Placement):
            group.in_order = True
            for source in (value, *tables):
                if self._is_made_from(source, base):
                    self._required.setdefault(source, "it reads the array that is written into")
                self._ask(source, group, group.spread(source), group.loops)
            return
        self._look_up(group, tables)
        if reads_own_window(node, self._order):
            self._required.setdefault(value, "it overlaps the window that it is written into")
        self._ask(value, group, group.spread(value), group.loops)

    def _is_made_from(self, node: Op, base: Op) -> bool:
        """Whether a kernel that computes a node may read another's memory."""
        while type(base) is Reshape:
            base = base.inputs[0]
        first = self._order[base]
        fused = reachable(
            [node], lambda n: n.inputs if self._order[n] > first and is_fusible(n) else ()
        )
        return base in fused

    def _compute(self, node: Op, window: Window, uses: Uses, reason: str) -> Uses:
        """Store a node, from the next kernel if possible. Returns the uses that load it."""
        group = self.steps[-1] if self.steps else None
        if not (isinstance(group, Group) and (place := self._place_in(group, node, window, uses))):
            group = Group(window, reason)
            self._add(group)
            place = group.at, group.loops
        elif group.window != window:
            group.swept[node] = place[0]
        group.results.insert(0, node)
        self._inline(node, group, *place)
        return {use: loops for use, loops in uses.items() if use[0] is not group}

    def _place_in(
        self, group: Group, node: Op, window: Window, uses: Uses
    ) -> tuple[At, Loops] | None:
        """Where a kernel could store a node too: in its own loops, or in a reduction's."""
        crowded = len(group.operands) + len(group.results) >= self._target.most_operands
        if crowded or group.base is not None or node in group.reads or self._is_full(group, node):
            return None
        if group.window == window:
            at, loops = group.at, group.loops
        elif (sweep := group.sweep) and size_of(window) == node.size == trips(sweep.loops):
            at, loops = sweep.at(node), sweep.loops
            if node.fallible or _is_long(node):
                return None
        else:
            return None
        if isinstance(node, Running) and not _can_scan(node, group, at):
            return None
        if _is_long(node) and not self._can_reduce(node, group, at, loops):
            return None
        return (at, loops) if all(at == where for user, where in uses if user is group) else None

    def _inline(self, node: Op, group: Group, at: At, loops: Loops) -> None:
        expansion = group.expansions[node, at] = expand(node, at, len(loops))
        group.operands.discard(node)
        group.in_order |= isinstance(node, Running)
        if _is_long(node) and (len(loops) < len(group.loops) or (node, at) in group.hoisted):
            group.rows = min(group.rows, trips(loops))
        if _is_long(node) and loops == group.loops and self._target.stores_in_folds:
            group.sweep = group.sweep or _sweep(group, node, at, expansion)
        loops += expansion.loops
        group.widest = max(group.widest, trips(loops))
        for source, where in expansion.reads:
            self._ask(source, group, where, loops)
            rare = trips(self._uses[source][group, where]) * SHORT < trips(loops)
            if rare or (node, at) in group.hoisted:
                group.hoisted.add((source, where))
        looked_up = expansion.reads[len(expansion.reads) - expansion.lookups :]
        guiding = (node, at) in group.positions or isinstance(node, Check)
        group.positions.update(expansion.reads if guiding else looked_up)
        if not self._target.compiled:
            self._look_up(group, [table for table, _ in looked_up])

    def _look_up(self, group: Group, tables: Sequence[Op]) -> None:
        for table in tables:
            self._require(group, table, "it holds positions to read or write at")
            group.operands.add(table)

    def _ask(self, node: Op, group: Group, at: At, loops: Loops) -> None:
        """An element is computed outside the loops that it doesn't depend on."""
        depth = len(loops)
        while depth and not any(loops[depth - 1] in coordinate.free for coordinate in at):
            depth -= 1
        self._uses[node][group, at] = loops[:depth]
        self._asked[node] = len(self.steps)
        group.operands.add(node)

    def _load(self, node: Op, uses: Uses) -> None:
        for group, at in uses:
            # A spare lane repeats a read, and must not find a result where a position was.
            group.reads.setdefault(node, []).append(None if (node, at) in group.positions else at)


def _can_scan(node: Running, group: Group, at: At) -> bool:
    """Whether one of a kernel's own loops, and nothing else, steps along the axis of a scan."""
    others = [c for axis, c in enumerate(at) if axis != node.axis]
    along = [v for v in group.loops if at[node.axis] == Index.of(v)]
    if not along or any(along[0] in c.free for c in others):
        return False
    return not any(
        each.loops or (isinstance(other, Running) and (other, where) != (node, at))
        for (other, where), each in group.expansions.items()
    )


def _covers(uses: Uses, size: int) -> bool:
    """Whether the kernels that use some elements go through them all, a new one at each step."""
    return sum(map(trips, uses.values())) >= size and all(
        set(loops) <= {v for c in at for v in c.free}
        and not any(atom.kind == LOADED for c in at for atom in c.atoms())
        for (_, at), loops in uses.items()
    )


def _sweep(group: Group, fold: Op, at: At, expansion: Expansion) -> Sweep | None:
    """A fold's loops, if they go once through a large array with long rows."""
    loops = group.loops + expansion.loops
    # A kernel leaves out what it knows that a selection won't pick.
    if any(isinstance(node, Patchwork | Cond) for node, _ in group.expansions):
        return None
    for source, where in expansion.reads:
        moving = [c for c, extent in zip(where, source.shape, strict=True) if extent > 1]
        is_once = source.size == trips(loops) and set(moving) == set(map(Index.of, loops))
        if is_once and source.size > SERIAL_SIZE and moving[-1].high >= SHORT:
            return Sweep((fold, at), Index.of(ravel(where, source.shape)), loops)
    return None


def _enclosing(node: Op, uses: Uses) -> Window:
    """The box around the elements that kernels use, or all of them if that is most."""
    axes = zip(zip(*(at for _, at in uses), strict=True), node.shape, strict=True)
    box = tuple(
        range(max(min(c.low for c in used), 0), min(max(c.high for c in used) + 1, extent))
        for used, extent in axes
    )
    return box if 2 * size_of(box) <= node.size else whole(node.shape)

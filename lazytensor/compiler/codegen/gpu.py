"""Schedules for GPUs: a group's threads stand in rows, and each thread has a few lanes.

Neighbouring threads take neighbouring elements, and a thread issues all its lanes' loads before it
uses any, which keeps memory busy with no demand on alignment.
"""

from __future__ import annotations

import struct

from ...ops.table import DIVIDE, MAXIMUM, MINIMUM, RECIPROCAL, SQRT
from ...regions.index import Var, trips
from ...runtime.types import FLOAT32
from ..kernel.arithmetic import from_bytes, type_size
from ..kernel.form import Kernel, Store, is_long, loads_in, outermost
from ..kernel.loops import segments
from ..kernel.nesting import nesting, next_power_of_two, shared_row, suits_lanes
from ..kernel.pieces import split_folds, split_scans
from ..kernel.values import CALL, LOAD, Value
from ..plan.target import Target
from .gpu_loads import runs_in, sharing_last
from .gpu_stacks import abreast, stacked
from .text import Text
from .writer import Lanes, Writer

WARP = 32
# About twice the threads that a large GPU runs at once.
_ENOUGH_THREADS = 1 << 19
# Below this much work, one layout serves every shape, so that few kernels are compiled.
_SMALL_WORK = 1 << 16
# From this much work, a nest of folds repays two more launches.
_NESTED_WORK = 1 << 22
# A thread's lanes in an elementwise pass, in a fold, and where they hold a whole row.
_MAP_LANES, _FOLD_LANES, _ROW_LANES = 4, 8, 16
# The lanes of a pass whose quotients share their branch, and the columns in a lane of bytes.
_QUICK_LANES, _ADJACENT = 6, 2
# The least piece of a fold that repays another launch: the steps down a column, the terms of a row
# that a group shares, and the operations of a row that one thread takes.
_LEAST_STEPS, _LEAST_TERMS, _LEAST_WORK = 32, 4096, 8192
# How many loaded values a thread holds at once, and how many values its lanes compute in all.
_MOST_LOADS, _MOST_VALUES = 32, 2048
# From this many writes for each element, an atomic is made only if it would change the element.
_CROWD, _ONLY_IF = 8, {MAXIMUM: "if ({} > {}) ", MINIMUM: "if ({} < {}) "}
_ONE = from_bytes(struct.pack("f", 1), FLOAT32)
GROUP_SIZE = 256
"""The threads in a group, on the devices that the schedules are tuned for."""


def divided(kernel: Kernel) -> list[Kernel]:
    """The kernel, in stages if long loops leave too few threads. The order of terms is fixed."""
    if kernel.serial:
        (axis,) = kernel.serial
        sharing = scanning_threads(kernel)
        pieces = 2 * _ENOUGH_THREADS // (kernel.size // axis.extent * sharing)
        if pieces < 8 or axis.extent <= 2 * sharing * _LEAST_STEPS:
            return [kernel]
        totalling, scanning, last = split_scans(kernel, pieces, sharing * _LEAST_STEPS)
        return [totalling, *divided(scanning), last]
    nest = nesting(kernel)
    if not kernel.folds or kernel.work < _SMALL_WORK or (nest.inner and not nest.by_columns):
        return [kernel]
    fold = kernel.folds[0]
    step_work = max(kernel.work // kernel.size // fold.over.extent, 1)
    # A sum of long sums has few terms, each too long for one thread. So the terms get a kernel.
    is_nested = any(is_long(v) and fold.over in v.free for v in outermost(fold.operands))
    is_few = kernel.size * fold.over.extent <= _ENOUGH_THREADS and kernel.work >= _NESTED_WORK
    if is_nested and is_few and (apart := split_folds(kernel, fold.over.extent, 1)):
        return [*divided(apart[0]), *divided(apart[1])]
    if nest.by_columns:
        # A thread takes several columns.
        threads, least = -(-kernel.size // 2), _LEAST_STEPS
    else:
        own = suits_lanes(fold.over, fold.operands)
        threads = kernel.size * GROUP_SIZE
        least = _LEAST_TERMS if own else next_power_of_two(_LEAST_WORK / step_work)
    stages = 4 * threads <= _ENOUGH_THREADS and split_folds(
        kernel, 2 * _ENOUGH_THREADS // threads, least
    )
    return [stages[0], *divided(stages[1])] if stages else [kernel]


def scanning_threads(kernel: Kernel) -> int:
    """A warp shares a scan along a row. Down columns, each thread has its own."""
    last = kernel.axes[-1]
    return min(next_power_of_two(last.extent), WARP) if last in kernel.serial else 1


def _branches(value: Value) -> bool:
    """A correctly rounded quotient or root has a second path, for extreme operands."""
    return value.row in (DIVIDE, RECIPROCAL, SQRT) and value.type[0] == "f" and bool(value.free)


def _is_narrow(kernel: Kernel) -> bool:
    """Narrow loads, like shared ones, need more lanes to keep as many bytes on their way."""
    return all(type_size(load.type) <= 2 for load in loads_in(kernel.roots))


class GpuWriter(Writer):
    lane_pragma = serial_pragma = "UNROLL"
    looks_first = True

    def __init__(self, kernel: Kernel, text: Text, target: Target) -> None:
        super().__init__(kernel, text)
        self.target = target
        self.group_size = target.group_size
        self._threads = 1
        """How many threads share a row."""
        self._width = 1
        self._live: list[str] = []
        self._has_branches = any(v.kind == CALL or _branches(v) for v in kernel.values)
        self._runs = runs_in(kernel)
        self._reads_bytes = {type_size(load.type) for load in loads_in(kernel.roots)} == {1}

    def write(self) -> None:
        nest = nesting(self.kernel)
        if nest.by_columns:
            self._write_columns(nest.inner[0])
            return
        swept = [
            v.over for v in self.kernel.values if is_long(v) and suits_lanes(v.over, v.operands)
        ]
        longest = max((variable.extent for variable in (*swept, *nest.inner[-1:])), default=1)
        held = self._lanes(_ROW_LANES * (2 if _is_narrow(self.kernel) else 1))
        row = shared_row(self.kernel, nest, self.group_size * held)
        share = held if row else _FOLD_LANES
        self._threads = min(next_power_of_two(longest / share), self.group_size)
        self._width = self._lanes(_FOLD_LANES)
        # Small work takes one warp a row, unless each of a long row's loads would wait its turn.
        if self.kernel.work < _SMALL_WORK and not (nest.inner and longest > _MAP_LANES * WARP):
            self._threads, self._width, row = min(WARP, self.group_size), 1, None
        if any(value.variable and value.variable.stop for value in self.kernel.values):
            # Rows may loop for different lengths, and all a group's threads must meet each barrier.
            self.group_size = self._threads = min(max(self._threads, WARP), self.group_size)
        self._place_rows(trips(nest.rows), 1)
        self.text.line(f"const idx held = smaller(row, {self.text.number(trips(nest.rows) - 1)});")
        self._live = ["row == held"]
        self.decode(nest.rows, "held")
        self.write_row(nest.inner, row and self._whole_row(row))

    def _whole_row(self, row: Var) -> Lanes:
        """Only the last lane can pass the end. A test on each would make loads wait in turn."""
        width = -(-row.extent // self._threads)
        lanes = self._strided(row, "x", None, width)._replace(whole=True)
        if width * self._threads == row.extent:
            return lanes
        edge, inside = self._strided(row, "x", self.stop(row), width), f"l < {width - 1}"
        return lanes._replace(
            variables={row: f"{inside} ? {lanes.variables[row]} : {edge.variables[row]}"},
            guard=f"({inside} || {edge.guard})",
        )

    def _lanes(self, wanted: int, axis: Var | None = None) -> int:
        """How many lanes a thread has room for. It holds what doesn't follow their `axis` once."""
        loads = [v for v in self.kernel.of_kind(LOAD) if (axis in v.free if axis else v.free)]
        # Loads at computed positions wait for one another, so few of those are held at once.
        held = [v for v in loads if not v.operands] + [v for v in loads if v.operands][:2]
        words = sum(-(-type_size(v.type) // 4) for v in held)
        by_loads = wanted * _MOST_LOADS // (4 * max(words, 1))
        return max(min(wanted, by_loads, _MOST_VALUES // len(self.kernel.values)), 1)

    def _place_rows(self, count: int, tiles: int) -> None:
        rows = self.group_size // self._threads
        self.tasks = -(-count // rows) * tiles
        block = "GROUP" if tiles == 1 else f"quotient(GROUP, {self.text.number(tiles)})"
        top = f"{block} * {rows}" if count > 1 else 0
        self.text.line(
            f"const idx x = residue(THREAD, {self._threads});",
            f"const idx row = {top} + quotient(THREAD, {self._threads});",
        )

    def _column_layout(self, axis: Var, plain: Kernel) -> tuple[int, int, int]:
        """A row's threads, the lanes of each, and a lane's columns. `plain` has no stacks."""
        kernel = self.kernel
        loads = [load for load in loads_in(kernel.roots) if not load.operands]
        is_tall = trips(kernel.axes[:-1]) >= self.group_size
        stencil = is_tall and len({load.detail for load in loads}) < len(loads)
        light = (stencil or _is_narrow(kernel)) and len(plain.stores) == 1
        divides = not kernel.folds and any(map(self._is_quick, kernel.values))
        wanted = 2 * _MAP_LANES if light else _QUICK_LANES if divides else _MAP_LANES
        width = min(self._lanes(wanted, axis), max(2 * kernel.size // _ENOUGH_THREADS, 1))
        # Where a fold's steps load nothing for each lane, more lanes only take registers.
        if kernel.folds and not any({axis, kernel.folds[0].over} <= v.free for v in loads):
            width = min(width, 2)
        # Rows that read one array at several offsets share cache lines, if a group holds several.
        most = min(WARP, self.group_size) if stencil and not kernel.folds else self.group_size
        threads = max(
            next_power_of_two(axis.extent / width), min(next_power_of_two(axis.extent), WARP)
        )
        # A stencil of bytes is limited by instructions, which a lane's adjacent columns share.
        is_long_row = kernel is not plain and axis.extent >= self.group_size
        adjacent = _ADJACENT if stencil and is_long_row and _is_narrow(kernel) else 1
        return min(WARP if kernel.work < _SMALL_WORK else threads, most), width, adjacent

    def _write_columns(self, axis: Var) -> None:
        plain = self.kernel
        kernel = self.kernel = stacked(plain)
        count = trips(kernel.axes[:-1])
        self._threads, width, adjacent = self._column_layout(axis, plain)
        step = self._threads * adjacent
        tiles = -(-axis.extent // (step * width))
        self._width = width = -(-axis.extent // (step * tiles))
        self.cooperative = False
        self._place_rows(count, tiles)
        tile = "GROUP" if count == 1 else f"residue(GROUP, {self.text.number(tiles)})"
        stop = self.stop(axis)
        self.text.line(
            f"const idx start = {tile if tiles > 1 else 0} * {step * width} + x * {adjacent};",
            f"if (row >= {self.text.number(count)} || start >= {stop}) return;",
        )
        self.decode(sharing_last(kernel), "row")
        # Away from the edges there are no tests, so a compiler keeps the loads ahead of the stores.
        first, inner = max(segments(kernel), key=lambda segment: segment[1].axes[-1].extent)
        if 8 * inner.axes[-1].extent < 7 * axis.extent:
            first, inner = 0, kernel
        if kernel.folds and inner is kernel:
            # Taken a lane at a time, the edge would run its folds while the whole group waits.
            self.spread(self.lanes_at(axis, "start", stop))
            self.write_stores(kernel)
            return
        inner = abreast(inner, adjacent)
        edge, end = self.text.number(first), self.text.number(first + inner.axes[-1].extent)
        with self.scope(f"if (start >= {edge} && start + {step * (width - 1)} < {end})"):
            self.compute(inner.roots)
            self.spread(Lanes({inner.axes[-1]: f"start - {edge} + l * {step}"}, width, str(width)))
            self.write_stores(inner)
        if width > 1 or inner is not kernel:
            last = f"smaller(start + {step * width}, {stop})"
            onward = f"(k + 1) % {adjacent} ? 1 : {step - adjacent + 1}" if adjacent > 1 else step
            with self.scope(f"else ROLLED for (idx k = start; k < {last}; k += {onward})"):
                self.spread(self._strided(axis, "k", None, 1))
                self.write_stores(kernel)

    def _strided(self, variable: Var, start: str, stop: str | None, width: int) -> Lanes:
        position = f"{start} + l * {self._threads}"
        if stop is None:
            return Lanes({variable: position}, width, str(width))
        held = f"smaller({position}, {stop} - 1)"
        return Lanes({variable: held}, width, str(width), f"{position} < {stop}")

    def store_guards(self) -> list[str]:
        one_a_row = self._live and not nesting(self.kernel).inner
        return [*self._live, "x == 0"] if one_a_row else [*self._live, *super().store_guards()]

    def storing(self, store: Store, place: str, value: str) -> str:
        """Few of many values raise a maximum, and a load costs less than an atomic."""
        plain, size = super().storing(store, place, value), self.kernel.size
        is_crowded = self.looks_first and size >= _CROWD * store.array.size
        if is_crowded and store.combine and store.value.type == "i32":
            return _ONLY_IF.get(store.combine.row, "").format(value, place) + plain
        return plain

    def _expression(self, value: Value) -> str:
        if (run := self._runs.get(value)) is None:
            return super()._expression(value)
        if (name := self.names.get(run)) is None:
            name, first = self.text.fresh("v"), super()._expression(run.operands[0])
            count, self.names[run] = len(run.operands), name
            given = f"{name}, &{first}, {count}, {first.partition('[')[0]}"
            self.text.line(f"{value.type} {name}[{count}];", f"READ_RUN({given});")
        return f"{name}[{run.operands.index(value)}]"

    def is_apart(self, value: Value) -> bool:
        """With branches apart, the arithmetic between them interleaves a few lanes."""
        few = self.lanes is not None and 1 < self.lanes.width <= _QUICK_LANES
        return value.kind == LOAD or (few and _branches(value))

    def write_plain(self, values: list[Value]) -> None:
        """A compiler moves each value down to its first use, and can't lift it past a branch."""
        quick = list(filter(self._is_quick, values))
        super().write_plain([value for value in values if value not in quick])
        held = [value for value in values if value.type[0] != "c" and value not in quick]
        if held and self._has_branches:
            with self.each_lane():
                self.text.line(*(f"NEEDED_HERE({self.names[value]});" for value in held))
        if quick:
            self._write_quickly(quick)

    def _is_quick(self, value: Value) -> bool:
        """Whether to try a form with no branch. That fails on zeros, of which bytes have many."""
        return value.type == "f32" and _branches(value) and not self._reads_bytes

    def _write_quickly(self, values: list[Value]) -> None:
        """Quotients and roots, with one branch for them all: to where they are made again."""
        names, sure = {value: self.declare("f32", True) for value in values}, self.text.fresh("v")
        self.text.line(f"int {sure} = 1;")
        with self.each_lane():
            for value, name in names.items():
                row, given = value.detail.row, [self.names[each] for each in value.operands]
                if row is DIVIDE and value.operands[0] is _ONE:
                    row, given = RECIPROCAL, given[1:]
                self.text.line(f"{name} = quick_{row.name}_f32({', '.join(given)}, &{sure});")
        with self.text.block(f"if (!{sure})"), self.each_lane():
            self.text.line(*(f"{name} = {self._expression(v)};" for v, name in names.items()))
        self.names |= names

    def stride(self) -> tuple[str, int]:
        return "x", self._threads * self._width

    def lanes_at(self, variable: Var, start: str, stop: str) -> Lanes:
        exact = variable.stop is None and variable.extent % (self._threads * self._width) == 0
        return self._strided(
            variable, start, None if exact or self._width == 1 else stop, self._width
        )

    def across_lanes(self, fold: Value, array: str) -> str:
        assert self.lanes is not None
        identity, total, guard = fold.detail.identity, self.text.fresh("v"), self.lanes.guard
        self.text.line(f"{fold.type} {total} = {identity};")
        with self.each_lane():
            term = f"{guard} ? {array}[l] : {identity}" if guard else f"{array}[l]"
            self.text.line(f"const {fold.type} term = {term};")
            self.absorb(fold, total, "term")
        return total

    def across_threads(self, fold: Value, name: str) -> None:
        """Within a warp by shuffles where there are any, and otherwise through local memory."""
        together = 1
        if self.target.shuffles and fold.type[0] != "c":
            together = min(self._threads, WARP)
            with self.text.block(f"UNROLL for (int step = {together // 2}; step; step /= 2)"):
                self.text.line(f"const {fold.type} other = SHUFFLE({name}, step);")
                self.absorb(fold, name, "other")
        while together < self._threads:
            ways = min(self._threads // together, 8)
            shared = f"shared_{fold.type}"
            declaration = f"LOCAL {fold.type} {shared}[{self.group_size}];"
            if declaration not in self.text.declarations:
                self.text.declarations.append(declaration)
            first = f"(THREAD & ~{together * (ways - 1)})"
            self.text.line(
                "BARRIER;",
                f"{shared}[THREAD] = {name};",
                "BARRIER;",
                f"{name} = {shared}[{first}];",
            )
            with self.text.block(f"UNROLL for (int way = 1; way < {ways}; way++)"):
                self.text.line(f"const {fold.type} other = {shared}[{first} + way * {together}];")
                self.absorb(fold, name, "other")
            together *= ways

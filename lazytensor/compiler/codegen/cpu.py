"""Schedules for CPUs: a thread takes a range of tasks, and lanes are loops that vectorise."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ...ops.node import MINOR
from ...ops.table import REGROUPED
from ...regions.index import Index, Var, trips
from ..kernel.arithmetic import type_size
from ..kernel.form import Kernel, Store, loads_in
from ..kernel.loops import segments, trimmed
from ..kernel.nesting import is_scattered, nesting, next_power_of_two, shared_row, transposed
from ..kernel.pieces import split_folds, split_scans, split_scatter
from ..kernel.values import CALL, LOAD, SCAN, SELECT, Value
from ..plan.folds import identity
from .dialect import VECTOR
from .text import Text
from .writer import Lanes, Writer

# Lanes for work that streams through memory, for a fold, and for work that stays in L1.
WIDE, SWEEP, NARROW = 1024, 256, 128
# How many bytes ahead of a block its successors are asked for.
_AHEAD = 2048
# The most elements of the last axis in one task.
_SPAN = 8192
# A transposed tile's lines, and the elements in each.
_TILE = 64, 256
# What a kernel may put on its thread's stack.
_STACK_BYTES = 256 << 10
# The tasks that keep any CPU's threads busy.
_LEAST_TASKS = 16
# Operations: in a kernel whose folds are worth splitting, and in a piece of a fold.
_LEAST_SPLIT_WORK, _LEAST_PIECE_WORK = 1 << 18, 1 << 15
# The operations that a thread takes at a time. An interrupt is noticed between those.
MOST_TASK_WORK = 1 << 27
# The elements of the longest row that is kept between passes.
_LONGEST_ROW = 4096
# Prefetching is for this many arrays of a kernel, each too large for the second cache.
_MOST_PREFETCHED, _CACHED_BYTES, _LINE_BYTES = 8, 1 << 20, 64

# Several vectors of running results, joined by a fixed tree. The last terms join at the level that
# has their width, so that the results stay in registers.
_FOLD = """(const {type}* terms, idx count) {{
#define FOLD(into, term) {{ const {type} a = into, b = term; into = {combined}; }}
  {type} parts[32];
  UNROLL for (idx l = 0; l < 32; l++) parts[l] = {identity};
  for (; count >= 32; count -= 32, terms += 32)
    UNROLL for (idx l = 0; l < 32; l++) FOLD(parts[l], terms[l])
  VECTORISE for (idx l = 0; l < 16; l++) FOLD(parts[l], parts[l + 16])
  if (count & 16) {{ VECTORISE for (idx l = 0; l < 16; l++) FOLD(parts[l], terms[l]) }}
  VECTORISE for (idx l = 0; l < 8; l++) FOLD(parts[l], parts[l + 8])
  if (count & 8) {{ VECTORISE for (idx l = 0; l < 8; l++) FOLD(parts[l], terms[(count & 16) + l]) }}
  VECTORISE for (idx l = 0; l < 4; l++) FOLD(parts[l], parts[l + 4])
  FOLD(parts[0], parts[2]) FOLD(parts[1], parts[3]) FOLD(parts[0], parts[1])
  for (idx l = count & 24; l < count; l++) FOLD(parts[0], terms[l])
  return parts[0];
#undef FOLD
}}"""


def divided(kernel: Kernel) -> list[Kernel]:
    """The kernel, in stages if its long loops leave too few tasks. Threads play no part in this."""
    if kernel.serial:
        return list(_serial_stages(kernel) or [kernel])
    kernel = trimmed(kernel)
    nest = nesting(kernel)
    if not kernel.folds or kernel.work < _LEAST_SPLIT_WORK or (nest.inner and not nest.by_columns):
        return [kernel]
    tasks = trips(nest.rows) * (-(-nest.inner[0].extent // _width(kernel)) if nest.inner else 1)
    pieces = -(-max(4 * _LEAST_TASKS, kernel.work // MOST_TASK_WORK) // tasks)
    if tasks >= _LEAST_TASKS and kernel.work // tasks <= MOST_TASK_WORK:
        return [kernel]
    step_work = kernel.work // tasks // kernel.folds[0].over.extent
    least = next_power_of_two(max(_LEAST_PIECE_WORK / max(step_work, 1), 1))
    return list(split_folds(kernel, pieces, least) or [kernel])


def _serial_stages(kernel: Kernel) -> tuple[Kernel, ...] | None:
    """Pieces of a scatter that folds into a small array, or of a scan that pieces don't change."""
    pieces = min(kernel.work // _LEAST_SPLIT_WORK, 2 * _LEAST_TASKS)
    scans, scatters = kernel.of_kind(SCAN), [store for store in kernel.stores if store.ordered]
    if scatters and not scans and (combine := scatters[0].combine):
        pieces = min(pieces, kernel.size // (MINOR * scatters[0].array.size), kernel.axes[0].extent)
        if pieces > 1 and identity(*combine) is not None:
            return split_scatter(kernel, pieces)
    exact = not any(scan.row in REGROUPED and scan.type[0] in "fc" for scan in scans)
    if not scatters and exact and len(kernel.axes) == 1 and pieces >= _LEAST_TASKS:
        return split_scans(kernel, pieces, WIDE)
    return None


def _width(kernel: Kernel) -> int:
    """How many lanes a sweep has."""
    nest = nesting(kernel)
    if nest.by_columns and kernel.folds:
        both = {nest.inner[0], kernel.folds[0].over}
        width = WIDE if any(both <= load.free for load in loads_in(kernel.folds)) else NARROW
    else:
        # Each call, and each scattered load, keeps an array of lanes.
        scattered = sum(is_scattered(a, v) for a in kernel.of_kind(LOAD) for v in kernel.axes[-1:])
        width = SWEEP if kernel.folds else NARROW if kernel.of_kind(CALL) or scattered > 4 else WIDE
    return min(width, _most_lanes(kernel))


def _most_lanes(kernel: Kernel) -> int:
    lane_bytes = sum(type_size(value.type) for value in kernel.values if value.free)
    return max(next_power_of_two(_STACK_BYTES / max(lane_bytes, 1)), VECTOR)


class CpuWriter(Writer):
    lane_pragma, serial_pragma = "VECTORISE", ""
    folds_in_lanes = True

    def __init__(self, kernel: Kernel, text: Text) -> None:
        super().__init__(kernel, text)
        self._width = _width(kernel)
        self._masks: dict[str, str] = {}

    def write(self) -> None:
        nest = nesting(self.kernel)
        if self.kernel.serial:
            self._write_in_order()
        elif not nest.by_columns:
            with self._each_task(nest.rows):
                row = shared_row(self.kernel, nest, min(_most_lanes(self.kernel), _LONGEST_ROW))
                width = max(next_power_of_two(row.extent), WIDE) if row else 0
                self.write_row(
                    nest.inner, row and Lanes({row: "l"}, width, self.stop(row), whole=True)
                )
        elif found := transposed(self.kernel):
            self._write_tiles(*found)
        else:
            self._write_columns(nest.rows, nest.inner[0])

    @contextmanager
    def _each_task(self, axes: tuple[Var, ...]) -> Iterator[None]:
        self.tasks = trips(axes)
        with self.scope("for (idx task = first; task < last; task++)"):
            self.decode(axes, "task")
            yield

    def _write_in_order(self) -> None:
        """A task runs through all of the serial axes, for one row or for one block of columns."""
        kernel, last = self.kernel, self.kernel.axes[-1]
        rows = [axis for axis in kernel.axes[:-1] if axis not in kernel.serial]
        blocks = [] if last in kernel.serial else [Var("span", -(-last.extent // self._width))]
        self.cooperative = False
        with self._each_task((*rows, *blocks)), ExitStack() as loops:
            for block in blocks:
                start = f"{self.variables[block]} * {self._width}"
                self.spread(self.lanes_at(last, start, self.stop(last)))
            self.start_scans()
            for axis in kernel.serial:
                self.compute(kernel.roots)
                counter, stop = self.text.fresh("k"), self.stop(axis)
                loops.enter_context(
                    self.loop(counter, "0", stop, self._width if axis == last else 1)
                )
                if axis == last:
                    self.spread(self.lanes_at(axis, counter, stop))
                else:
                    self.bind(axis, counter)
            self.write_stores(kernel)

    def _write_columns(self, rows: tuple[Var, ...], axis: Var) -> None:
        span = self._width if self.kernel.folds else _SPAN
        piece = Var("span", -(-axis.extent // span))
        self.cooperative = False
        with self._each_task((*rows, piece) if piece.extent > 1 else rows):
            for start, part in segments(self.kernel):
                variable, counter = part.axes[-1], self.text.fresh("k")
                first, stop = "0", self.stop(variable)
                if piece.extent > 1:
                    shifted = self.text.index(Index.of(piece) * span - start, self.variables)
                    first, stop = f"larger({shifted}, 0)", f"smaller({shifted} + {span}, {stop})"
                self.compute(part.roots)
                with self.loop(counter, first, stop, self._width):
                    if part.of_kind(CALL) and not part.folds:
                        self._prefetch(part, variable, counter)
                    self.spread(self.lanes_at(variable, counter, stop))
                    self.write_stores(part)

    def _prefetch(self, kernel: Kernel, variable: Var, start: str) -> None:
        """Ask for a later block, so that memory isn't idle during this one's calls.

        A loop with no calls is left to the hardware, which asking can slow to half its speed.
        """
        places = [(load.detail, load.offset) for load in loads_in(kernel.roots)]
        places += [(store.array, store.offset) for store in kernel.stores]
        for array, offset in places[:_MOST_PREFETCHED]:
            linear = not any(a.inner.free or type(a.detail) is int for a in offset.atoms())
            known = linear and offset.free <= {variable, *self.variables}
            if known and offset.stride(variable) == 1 and array.nbytes > _CACHED_BYTES:
                later = {variable: f"({start} + {_AHEAD // array.dtype.itemsize} + l)"}
                element = self.text.element(array, offset, self.variables | later)
                step = _LINE_BYTES // array.dtype.itemsize
                lines = f"for (idx l = 0; l < {self._width}; l += {step})"
                self.text.line(f"UNROLL {lines} __builtin_prefetch(&{element});")

    def _write_tiles(self, across: Var, loads: list[Value]) -> None:
        """Copy a tile of each transposed array along its own rows, then read that from cache."""
        *outer, last = self.kernel.axes
        sides = dict(zip((across, last), _TILE, strict=True))
        tiles = {v: Var(f"tile{v.level}", -(-v.extent // side)) for v, side in sides.items()}
        staged = {load: self.text.fresh("tile") for load in loads if type_size(load.type) <= 8}
        staged = dict(itertools.islice(staged.items(), 2))
        shape = f"[{sides[last]}][{sides[across] + 1}]"
        self.text.line(*(f"{load.type} {name}{shape};" for load, name in staged.items()))

        @contextmanager
        def each_line(axis: Var, along: Var) -> Iterator[None]:
            top, left = (f"{self.variables[tiles[v]]} * {sides[v]}" for v in (axis, along))
            count = f"smaller({sides[axis]}, {self.stop(axis)} - {top})"
            with self.scope(f"for (idx t = 0; t < {count}; t++)"):
                self.bind(axis, f"({top} + t)")
                self._width = sides[along]
                self.spread(self.lanes_at(along, left, self.stop(along)))
                yield

        def stage() -> None:
            self.text.line(*(f"{name}[t][l] = {self.names[v]};" for v, name in staged.items()))

        with self._each_task((*(axis for axis in outer if axis != across), *tiles.values())):
            with each_line(last, across):
                self.compute(list(staged), stage)
            with each_line(across, last):
                self.names |= {load: f"{name}[l][t]" for load, name in staged.items()}
                self.write_stores(self.kernel)

    def spread(self, lanes: Lanes) -> None:
        super().spread(lanes)
        self.text.vectorised.update(self.variables[variable] for variable in lanes.variables)

    def write_stores(self, kernel: Kernel, on_lanes: bool = True) -> None:
        """Scattered stores get a loop of their own, as scattered loads do, and so do checks."""
        if not on_lanes or self.lanes is None:
            return super().write_stores(kernel, on_lanes)
        checks = [store for store in kernel.stores if store.condition and not store.offset.terms]
        stores = [store for store in kernel.stores if store not in checks]
        failures = {store: self.text.fresh("failed") for store in checks}
        self.text.line(*(f"int {name} = 0;" for name in failures.values()))

        def finish() -> None:
            self.write_each(stores)
            self.text.line(*(f"{n} |= {self.names[s.roots[1]]};" for s, n in failures.items()))

        if any(store.ordered or self._is_scattered(store) for store in stores):
            self.compute(kernel.roots)
            with self.each_lane(in_order=any(store.ordered for store in stores)):
                finish()
        else:
            self.compute(kernel.roots, finish)
        for store, name in failures.items():
            self.text.line(f"if ({name}) {self.place_of(store)} = {self.names[store.value]};")
        return None

    def _define(self, value: Value) -> None:
        """A shared condition gets its mask here. Made inside a loop, it stops that vectorising."""
        super()._define(value)
        if value.type == "b8" and not self.on_lanes(value):
            name = self.names[value]
            self._masks[name] = self.text.fresh("mask")
            self.text.line(f"const u64 {self._masks[name]} = -(u64)({name} != 0);")

    def _expression(self, value: Value) -> str:
        """GCC branches on a choice that all lanes share, and past two of them can't vectorise."""
        mask = self._masks.get(self.names[value.operands[0]]) if value.kind == SELECT else None
        if not (mask and value.type[0] == "f" and self.on_lanes(value)):
            return super()._expression(value)
        arms, mask = [self.names[arm] for arm in value.operands[1:]], f"(u{value.type[1:]}){mask}"
        then, otherwise = (f"bits_of_{value.type}({arm})" for arm in arms)
        return f"from_bits_{value.type}(({then} & {mask}) | ({otherwise} & ~{mask}))"

    def is_apart(self, value: Value) -> bool:
        """Calls go through whole vectors, and a scattered load would stop its loop vectorising."""
        return value.kind == CALL or (value.kind == LOAD and self._is_scattered(value))

    def _is_scattered(self, access: Value | Store) -> bool:
        return self.lanes is not None and any(is_scattered(access, v) for v in self.lanes.variables)

    def stride(self) -> tuple[str, int]:
        return "0", self._width

    def lanes_at(self, variable: Var, start: str, stop: str) -> Lanes:
        count = self.text.fresh("count")
        self.text.line(f"const idx {count} = smaller({self._width}, {stop} - {start});")
        return Lanes({variable: f"{start} + l"}, self._width, count)

    def _array(self, value: Value) -> str:
        name = self.names[value]
        if not name.endswith("[l]"):
            name = self.declare(value.type, True)
            with self.each_lane():
                self.text.line(f"{name} = {self.names[value]};")
        return name.removesuffix("[l]")

    def write_calls(self, calls: list[Value]) -> None:
        for call in calls:
            assert self.lanes is not None
            arrays = [*map(self._array, call.operands)]
            self.names[call] = self.declare(call.type, True)
            arguments = ", ".join([self._array(call), *arrays, self.lanes.used])
            self.text.line(f"{call.detail}_lanes_{call.type}({arguments});")

    def across_lanes(self, fold: Value, array: str) -> str:
        assert self.lanes is not None
        type, combined = fold.type, fold.detail.text("a", "b")
        definition = _FOLD.format(type=type, identity=fold.detail.identity, combined=combined)
        functions = self.text.functions
        name = f"fold{[*functions, definition].index(definition)}"
        functions[definition] = f"ROUTINE {type} {name}{definition}"
        return f"{name}({array}, {self.lanes.used})"

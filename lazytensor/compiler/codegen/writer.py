"""Writes a kernel's values in order, each in the outermost loop that can hold it.

One loop variable at a time may be spread over *lanes*: SIMD lanes on a CPU, and the elements that
each thread handles on a GPU. A value that depends on it is computed in a loop over the lanes, and
is kept in a small array if a later loop needs it. A subclass says how lanes map to its hardware.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import NamedTuple

from ...ops.table import ADD
from ...regions.index import Var
from ..kernel.form import Kernel, Store, is_long
from ..kernel.nesting import suits_lanes
from ..kernel.values import (
    APPLY,
    CALL,
    FOLD,
    INSIDE,
    LOAD,
    NARROW,
    POSITION,
    SCALAR,
    SCAN,
    SELECT,
    STORING,
    WIDEN,
    Value,
    ordered,
)
from . import births
from .text import Names, Text

# A float sum adds this many terms in a row, then passes the result on with compensation.
RUN = 32


class Lanes(NamedTuple):
    variables: dict[Var, str]
    """Each variable's value in lane `l`."""
    width: int
    used: str
    """How many of them there are this time."""
    guard: str | None = None
    """Whether lane `l` holds a real element, rather than a repeat of the last."""
    whole: bool = False
    """Whether the lanes cover all of their variable's range."""


class Writer(ABC):
    """Writes one kernel. Afterwards `tasks` and `group_size` say how to launch it."""

    tasks = 1
    group_size = 0
    local_bytes = 0
    """The local memory that each group is given at the launch, beyond what the text declares."""
    lane_pragma: str
    serial_pragma: str
    """For lanes that have to run in order."""
    folds_in_lanes = False
    """Whether each lane of a long sweep keeps a running result, so that steps need no joining."""

    def __init__(self, kernel: Kernel, text: Text) -> None:
        self.kernel = kernel
        self.text = text
        self.names: dict[Value, str] = {}
        self.variables: dict[Var | int, str] = {}
        self.lanes: Lanes | None = None
        self.carries: dict[Value, str] = {}
        """What each scan has come to in the steps before this one."""
        self.cooperative = True
        """Whether a fold may spread its own variable over the lanes."""

    @abstractmethod
    def write(self) -> None:
        """Write the whole body."""

    @abstractmethod
    def is_apart(self, value: Value) -> bool:
        """Whether a value on lanes is made in a loop of its own."""

    @abstractmethod
    def stride(self) -> tuple[str, int]:
        """Where a sweep of a variable over the lanes starts, and how far each step goes."""

    @abstractmethod
    def lanes_at(self, variable: Var, start: str, stop: str) -> Lanes:
        """The lanes of one step of a sweep."""

    @abstractmethod
    def across_lanes(self, fold: Value, array: str) -> str:
        """The fold of an array over the current lanes."""

    def across_threads(self, fold: Value, name: str) -> None:  # noqa: B027
        """Make a variable the fold of its values in all the threads that share the sweep."""

    def write_plain(self, values: list[Value]) -> None:
        """Write loads and formulas that stand apart."""
        self._write_lanes(values, set(values))

    def write_calls(self, calls: list[Value]) -> None:
        self._write_lanes(calls, set(calls))

    def write_scan(self, scan: Value) -> None:
        """Take a scan on by one step, or by one in each lane if its loop is on the lanes."""
        carry, name = self.carries[scan], self.declare(scan.type, self.on_lanes(scan))
        with self.each_lane(self.on_lanes(scan), in_order=not carry.endswith("[l]")):
            self.absorb(scan, carry, self.names[scan.operands[0]])
            self.text.line(f"{name} = {carry};")
        self.names[scan] = name

    def store_guards(self) -> list[str]:
        return [self.lanes.guard] if self.lanes and self.lanes.guard else []

    # Scopes

    @contextmanager
    def scope(self, header: str | None = None) -> Iterator[None]:
        saved = dict(self.names), dict(self.variables), self.lanes
        with nullcontext() if header is None else self.text.block(header):
            yield
        self.names, self.variables, self.lanes = saved

    def loop(self, counter: str, start: str, stop: str, step: int) -> AbstractContextManager[None]:
        return self.scope(f"for (idx {counter} = {start}; {counter} < {stop}; {counter} += {step})")

    def bind(self, variable: Var, name: str) -> None:
        if variable in self.variables:
            self.names = {v: text for v, text in self.names.items() if variable not in v.free}
        self.variables[variable] = name

    def spread(self, lanes: Lanes) -> None:
        """Put variables on the lanes, in place of any that are there."""
        for variable in self.lanes.variables if self.lanes else ():
            self.bind(variable, "")
            del self.variables[variable]
        for variable in lanes.variables:
            self.bind(variable, self.text.fresh("j"))
        self.lanes = lanes

    def decode(self, axes: Sequence[Var], offset: str) -> None:
        """Bind axes to the coordinates of a row-major offset."""
        for axis in reversed(axes):
            name, extent = self.text.fresh("at"), "" if axis is axes[0] else self.stop(axis)
            coordinate = f"residue({offset}, {extent})" if extent else offset
            self.text.line(f"const idx {name} = {coordinate};")
            offset = f"quotient({offset}, {extent})"
            self.bind(axis, name)

    def stop(self, variable: Var) -> str:
        if variable.stop is None:
            return self.text.number(variable.extent)
        return self.text.index(variable.stop, self.variables)

    def on_lanes(self, value: Value) -> bool:
        return self.lanes is not None and not value.free.isdisjoint(self.lanes.variables)

    @contextmanager
    def each_lane(self, wanted: bool = True, in_order: bool = False) -> Iterator[None]:
        if not wanted or self.lanes is None:
            yield
            return
        pragma = self.serial_pragma if in_order else self.lane_pragma
        with self.scope(f"{pragma} for (idx l = 0; l < {self.lanes.used}; l++)".lstrip()):
            for variable, value in self.lanes.variables.items():
                self.text.line(f"const idx {self.variables[variable]} = {value};")
            yield

    def declare(self, type: str, on_lanes: bool) -> str:
        """A new variable, with a place for each lane if need be."""
        name = self.text.fresh("v")
        if on_lanes and self.lanes is not None:
            self.text.line(f"{type} {name}[{self.lanes.width}];")
            return f"{name}[l]"
        self.text.line(f"{type} {name};")
        return name

    # Values

    def compute(
        self,
        targets: Sequence[Value],
        finish: Callable[[], None] | None = None,
        on_lanes: bool = True,
    ) -> None:
        """Write what the targets need and can be known here. `finish` then uses the targets."""
        reached = ordered(targets, lambda value: () if value in self.names else self._needs(value))
        ready = [v for v in reached if v not in self.names and v.free <= self.variables.keys()]
        apart = set(filter(self._stands_apart, ready))
        users: dict[Value, list[Value | None]] = defaultdict(list)
        for value in reached:
            for operand in () if value in self.names else self._needs(value):
                users[operand].append(value)
        for target in targets:
            users[target].append(None)

        # What stands apart comes as early as it can, and the rest as late.
        stages: dict[Value | None, int] = {}
        for value in ready:
            earlier = (stages[v] + (v in apart) for v in self._needs(value) if v in stages)
            stages[value] = max(earlier, default=0)
        last = max((stages[value] + (value in apart) for value in ready), default=0)
        for value in reversed(ready):
            if value not in apart:
                stages[value] = min(stages.get(user, last) for user in users[value])
        if finish is not None and on_lanes:
            stages[None] = last

        for stage in range(last + 1):
            now = [value for value in ready if stages[value] == stage]
            laned = [value for value in now if value not in apart and self.on_lanes(value)]
            for value in now:
                if value not in apart and not self.on_lanes(value):
                    self._define(value)
            kept = {v for v in laned if any(u in apart or stages.get(u) != stage for u in users[v])}
            self._write_lanes(laned, kept, finish if stage == last and on_lanes else None)
            self._write_apart([value for value in now if value in apart])
        if finish is not None and not on_lanes:
            finish()

    def write_stores(self, kernel: Kernel, on_lanes: bool = True) -> None:
        self.compute(kernel.roots, lambda: self.write_each(kernel.stores), on_lanes)

    def write_each(self, stores: Sequence[Store]) -> None:
        for store in stores:
            guards = self.store_guards() + (
                [self.names[store.condition]] if store.condition else []
            )
            action = self.storing(store, self.place_of(store), self.names[store.value])
            self.text.line(f"if ({' && '.join(guards)}) {action};" if guards else f"{action};")
            if not store.given:
                births.mark(self.text, store.value, self.names, guards)

    def place_of(self, store: Store) -> str:
        return self.text.element(store.array, store.offset, self.terms(store.given), write=True)

    def storing(self, store: Store, place: str, value: str) -> str:
        if store.combine is None:
            return f"{place} = {value}"
        if store.ordered:
            return f"{place} = {store.combine.text(place, value)}"
        return f"atomic_{store.combine.row.name}_{store.value.type}(&{place}, {value})"

    def terms(self, operands: Sequence[Value]) -> Names:
        """What an index with these computed terms is written in."""
        return self.variables | {k: self.names[each] for k, each in enumerate(operands)}

    def start_scans(self) -> None:
        for scan in self.kernel.of_kind(SCAN):
            self.carries[scan] = self.declare(scan.type, self.on_lanes(scan))
            # Only a negative zero leaves both zeros as they are.
            sign = "-" if scan.row is ADD and scan.type[0] == "f" else ""
            with self.each_lane(self.on_lanes(scan)):
                self.text.line(f"{self.carries[scan]} = {sign}{scan.detail.identity};")

    def _is_row_fold(self, value: Value) -> bool:
        whole = self.lanes.variables if self.lanes and self.lanes.whole else ()
        return value.variable in whole and value.variable in value.operands[0].free

    def _needs(self, value: Value) -> tuple[Value, ...]:
        return value.operands if self._is_row_fold(value) else value.needs

    def _stands_apart(self, value: Value) -> bool:
        return value.kind in (FOLD, SCAN) or (self.on_lanes(value) and self.is_apart(value))

    def _expression(self, value: Value) -> str:
        operands = [self.names[operand] for operand in value.operands]
        if value.kind == LOAD:
            return self.text.element(value.detail, value.offset, self.terms(value.operands))
        if value.kind == SCALAR:
            return self.text.scalar(value.detail)
        if value.kind == POSITION:
            return self.text.index(value.offset, self.terms(value.operands))
        if value.kind == INSIDE:
            low, high = value.detail
            index = self.text.index(value.offset, self.terms(value.operands))
            tests = [f"({index} >= {self.text.number(low)})"] if value.offset.low < low else []
            tests += [f"({index} <= {self.text.number(high)})"] if value.offset.high > high else []
            return " & ".join(tests)
        if value.kind == STORING:
            places = [
                self.text.element(a, value.offset, self.variables, True) for a in value.detail
            ]
            return f"({''.join(map('{} = {}, '.format, places, operands[1:]))}{operands[0]})"
        if value.kind == SELECT:
            return "{} ? {} : {}".format(*operands)
        if value.kind == CALL:
            return f"{value.detail}_{value.type}({', '.join(operands)})"
        if value.kind in (WIDEN, NARROW):
            return f"{'from' if value.kind == WIDEN else 'to'}_{value.detail.name}({operands[0]})"
        return str((value.detail.text if value.kind == APPLY else value.detail.format)(*operands))

    def _define(self, value: Value) -> None:
        expression = self._expression(value)
        self.names[value] = self.text.fresh("v")
        self.text.line(f"const {value.type} {self.names[value]} = {expression};")

    def _write_lanes(
        self, values: list[Value], kept: set[Value], finish: Callable[[], None] | None = None
    ) -> None:
        if not values and finish is None:
            return
        arrays = {value: self.declare(value.type, True) for value in values if value in kept}
        with self.each_lane():
            for value in values:
                self._define(value)
                if value in arrays:
                    self.text.line(f"{arrays[value]} = {self.names[value]};")
            if finish is not None:
                finish()
        self.names |= arrays

    def _write_apart(self, values: list[Value]) -> None:
        self.write_plain([value for value in values if value.kind not in (CALL, FOLD, SCAN)])
        self.write_calls([value for value in values if value.kind == CALL])
        for scan in (value for value in values if value.kind == SCAN):
            self.write_scan(scan)
        siblings: dict[tuple[Var, bool, bool], list[Value]] = defaultdict(list)
        for fold in (value for value in values if value.kind == FOLD):
            if self._is_row_fold(fold):
                name = self.declare(fold.type, False)
                array = self.names[fold.operands[0]].removesuffix("[l]")
                self.text.line(f"{name} = {self.across_lanes(fold, array)};")
                self.across_threads(fold, name)
                self.names[fold] = name
            else:
                siblings[fold.over, self.on_lanes(fold), self._takes_lanes(fold)].append(fold)
        for (variable, on_lanes, takes_lanes), folds in siblings.items():
            self._write_folds(variable, folds, on_lanes, takes_lanes)

    # Folds

    def _takes_lanes(self, fold: Value) -> bool:
        free = self.lanes is None or (self.lanes.whole and not self.on_lanes(fold))
        return self.cooperative and free and is_long(fold) and suits_lanes(fold.over, fold.operands)

    def _write_folds(self, variable: Var, folds: list[Value], on_lanes: bool, sweeps: bool) -> None:
        """One loop for sibling folds, which `sweeps` its variable over the lanes or is serial."""
        start, stride = self.stride() if sweeps else ("0", 1)
        stop, counter = self.stop(variable), self.text.fresh("k")
        partial = {fold: self.declare(fold.type, on_lanes) for fold in folds}
        long = variable.extent > RUN * stride
        sums = [f for f in folds if long and f.type[0] == "f" and f.row is ADD]
        totals = {f: (self.declare(f.type, on_lanes), self.declare(f.type, on_lanes)) for f in sums}
        with self.each_lane(on_lanes):
            self.text.line(*(f"{partial[fold]} = {fold.detail.identity};" for fold in folds))
            self.text.line(*(f"{total} = {error} = 0;" for total, error in totals.values()))

        with ExitStack() as runs:
            if sums:
                run = self.text.fresh("k")
                runs.enter_context(self.loop(run, start, stop, RUN * stride))
                start, end = run, f"smaller({run} + {RUN * stride}, {stop})"
            in_lanes = sweeps and long and self.folds_in_lanes
            with (
                self._running_lanes(partial, stride) if in_lanes else nullcontext(partial) as into,
                self.loop(counter, start, end if sums else stop, stride),
            ):
                if sweeps:
                    self.spread(self.lanes_at(variable, counter, stop))
                else:
                    # Loops share variables, so the lanes may be on this one in a loop outside.
                    if not on_lanes and self.lanes and variable in self.lanes.variables:
                        self.spread(Lanes({}, 1, "1"))
                    self.bind(variable, counter)
                self._write_step(into, on_lanes or in_lanes, joins=sweeps and not in_lanes)
            with self.each_lane(on_lanes and bool(sums)):
                for fold, (total, error) in totals.items():
                    self.text.line(f"carry_{fold.type}(&{partial[fold]}, &{total}, &{error});")
        for fold in folds:
            self.names[fold] = totals[fold][0] if fold in totals else partial[fold]
            if sweeps:
                self.across_threads(fold, self.names[fold])

    def _write_step(self, into: dict[Value, str], on_lanes: bool, joins: bool) -> None:
        """Pass each fold's terms to its running result, after folding the lanes if it `joins`."""
        bodies = {fold: fold.operands[0] for fold in into}

        def pass_on() -> None:
            for fold, body in bodies.items():
                (self._join if joins else self.absorb)(fold, into[fold], self.names[body])

        if joins:
            self.compute([*bodies.values()])
            pass_on()
        else:
            self.compute([*bodies.values()], pass_on, on_lanes)

    @contextmanager
    def _running_lanes(self, into: dict[Value, str], width: int) -> Iterator[dict[Value, str]]:
        """For each fold, a running result in every lane. They are joined at the end."""
        with self.scope():
            self.spread(Lanes({}, width, str(width)))
            running = {fold: self.declare(fold.type, True) for fold in into}
            with self.each_lane():
                self.text.line(*(f"{name} = {f.detail.identity};" for f, name in running.items()))
            yield running
            for fold, name in running.items():
                self._join(fold, into[fold], name)

    def absorb(self, fold: Value, into: str, term: str) -> None:
        self.text.line(f"{into} = {fold.detail.text(into, term)};")

    def _join(self, fold: Value, into: str, lanes: str) -> None:
        term, array = self.text.fresh("v"), lanes.removesuffix("[l]")
        self.text.line(f"const {fold.type} {term} = {self.across_lanes(fold, array)};")
        self.absorb(fold, into, term)

    # The kernel's own loops

    def write_row(self, axes: Sequence[Var], row: Lanes | None) -> None:
        """All that follows from the axes bound so far: folds, and loops over the other axes."""
        if row is not None:
            self.spread(row)
        if row is not None or not axes:
            self.write_stores(self.kernel, on_lanes=bool(axes))
            return
        self.compute(self.kernel.roots)
        counter, stop = self.text.fresh("k"), self.stop(axes[0])
        start, stride = ("0", 1) if axes[1:] else self.stride()
        with self.loop(counter, start, stop, stride):
            if axes[1:]:
                self.bind(axes[0], counter)
                self.write_row(axes[1:], None)
            else:
                self.spread(self.lanes_at(axes[0], counter, stop))
                self.write_stores(self.kernel)

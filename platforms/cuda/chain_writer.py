"""Writes a chain of two products. A warp keeps some rows, and sweeps their columns in stages.

Its lanes are the elements of a product that a thread is left with. A subclass says which those are,
and how the products are made.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from lazytensor.compiler.codegen.gpu import GpuWriter
from lazytensor.compiler.codegen.text import Text
from lazytensor.compiler.codegen.writer import Lanes
from lazytensor.compiler.kernel.values import Value
from lazytensor.compiler.plan.target import Target
from lazytensor.regions.index import Var, trips

from .chains import Form
from .softmax import RATIO, Peak

_LOWEST = "-0x1.fffffep127f"
"""It stands for a maximum of minus infinity, until the end of the row."""


class Layout(NamedTuple):
    """How a group's threads share a tile of either product. Each has its own `top` and `left`."""

    group_rows: int
    lines: int
    """The columns of the first product that one stage has."""
    rows: int
    """Those of a thread."""
    sharers: int
    """The threads that share a row."""
    row: str
    """Which of its thread's rows lane `l` is on."""
    down: str
    """How far the thread's row `{0}` is from its `top`."""
    along: str
    """How far lane `l` is from its thread's `left`."""
    partner: str
    """The bit in which two threads of a row differ, for each `l` in turn."""

    def lanes(self, width: int) -> int:
        return self.rows * width // self.sharers


class ChainWriter(GpuWriter):
    def __init__(self, form: Form, text: Text, target: Target, layout: Layout, last: int) -> None:
        super().__init__(form.kernel, text, target)
        self.form, self.layout, self.cooperative = form, layout, False
        self._last = last
        """The columns of the second product, with padding."""
        self._rows: dict[Value, str] = {}
        """The arrays of the values that are known for each of a thread's rows."""

    @abstractmethod
    def _load_queries(self) -> None:
        """Put the left factor of the first product where every pass finds it."""

    @abstractmethod
    def _sweep(self, totals: dict[Value, str], peak: Peak | None, weighs: bool) -> None:
        """The loop over stages, which makes `scores` and adds to `sums` if it `weighs`."""

    @abstractmethod
    def _keep_weights(self, weight: str) -> None:
        """Make some lanes the left factor of the second product."""

    def _if_risen(self, peak: Peak, most: str) -> AbstractContextManager[None]:
        """A block that has to run if a thread's own maximum is too far above its `base`."""
        return nullcontext()

    def _store(self) -> None:
        self.write_stores(self.kernel)

    def _find_block(self) -> str:
        """Bind the batch axes. Returns which block of rows is the group's."""
        form = self.form
        block = Var("block", -(-form.row.extent // self.layout.group_rows))
        axes = [*(axis for axis in self.kernel.axes if axis not in (form.row, form.last)), block]
        self.tasks = trips(axes)
        self.decode(axes, "GROUP")
        return self.variables[block]

    def _write_rows(self) -> None:
        """All that a thread does, once it knows its `top` and `left`."""
        form = self.form
        self._load_queries()
        for folds in form.passes:
            self._write_pass([fold for fold in folds if fold is not form.sums], form.sums in folds)
        self._compute_rows(self.kernel.roots, None)
        with self._on_tiles(form.last, "0", self._last):
            self.names[form.sums] = "sums[l]"
            self._store()

    def _write_pass(self, folds: list[Value], weighs: bool) -> None:
        """One pass along the rows, for some folds, and for the second product if it `weighs`."""
        form, line, rows = self.form, self.text.line, self.layout.rows
        totals = {fold: self._per_row(fold) for fold in folds}
        peak = next((each for each in form.peaks.values() if each and each.fold in folds), None)
        terms = [fold.operands[0] for fold in folds] + [form.weights] * weighs
        self._compute_rows(terms, peak and peak.fold)
        if peak:
            line(f"f32 base[] = {{{', '.join([_LOWEST] * rows)}}}, scale[{rows}];")
        if weighs:
            line(f"f32 sums[{self.layout.lanes(self._last)}] = {{0}};")
        self._sweep(totals, peak, weighs)
        if peak:
            # A row of nothing but minus infinity has NaNs for weights.
            self._rebase("{0}", peak, totals)
        for fold in _others(totals, peak):
            self._share(fold, totals[fold])
        self._rows |= totals

    def _between_products(self, totals: dict[Value, str], peak: Peak | None, weighs: bool) -> None:
        """Fold the `scores` of the stage at column `k`, and make its weights."""
        form, lines = self.form, self.layout.lines
        is_ragged = form.column.extent % lines
        within = f"{self._column('k')} < {self.stop(form.column)}" if is_ragged else "1"
        with self._on_tiles(form.column, "k", lines):
            self.names[form.scores] = "scores[l]"
            if peak:
                self.compute(peak.fold.operands)
                self._fold(peak.fold, totals[peak.fold], within)
                with self._if_risen(peak, totals[peak.fold]):
                    self._rebase(f"maximum_f32({{0}}, {_LOWEST})", peak, totals)
                self.names[peak.fold] = f"base[{self.layout.row}]"
            others = _others(totals, peak)
            self.compute([fold.operands[0] for fold in others] + [form.weights] * weighs)
            for fold in others:
                self._fold(fold, totals[fold], within)
            if weighs:
                self._keep_weights(f"{within} ? {self.names[form.weights]} : 0")

    def _matrix(self, load: Value, down: Var, along: Var, start: str = "0") -> str:
        """The address of a right factor from some column on, and its strides on two axes."""
        corner = self.variables | {down: "0", along: "0", self.form.column: start}
        first = self.text.element(load.detail, load.offset, corner)
        strides = (self.text.number(load.offset.stride(axis) or 0) for axis in (down, along))
        return ", ".join([f"&{first}", *strides])

    def _fold(self, fold: Value, total: str, within: str) -> None:
        """A stage's terms are folded first, which keeps a long sum accurate."""
        part, term = self._per_row(fold), self.names[fold.operands[0]]
        with self.each_lane():
            self.text.line(f"const {fold.type} term = {within} ? {term} : {fold.detail.identity};")
            self.absorb(fold, f"{part}[{self.layout.row}]", "term")
        with self.text.block(f"UNROLL for (int l = 0; l < {self.layout.rows}; l++)"):
            self.absorb(fold, f"{total}[l]", f"{part}[l]")

    def _share(self, fold: Value, total: str) -> None:
        """Join the columns that each of a row's threads has folded."""
        layout, steps = self.layout, self.layout.sharers.bit_length() - 1
        own = f"{total}[l / {steps}]"
        with self.text.block(f"UNROLL for (int l = 0; l < {layout.rows * steps}; l++)"):
            self.text.line(f"const {fold.type} other = SHUFFLE({own}, {layout.partner});")
            self.absorb(fold, own, "other")

    def _rebase(self, bounded: str, peak: Peak, totals: dict[Value, str]) -> None:
        """Take weights from a formula of the maximum so far, and scale the sums so far to suit."""
        self._share(peak.fold, totals[peak.fold])
        most = bounded.format(f"{totals[peak.fold]}[l]")
        ratio = RATIO.format("base[l]", most, self.names[peak.rate])
        with self.text.block(f"UNROLL for (int l = 0; l < {self.layout.rows}; l++)"):
            self.text.line(f"scale[l] = {ratio}, base[l] = {most};")
            scaled = (total for fold, total in totals.items() if self.form.peaks[fold] == peak)
            self.text.line(*(f"{total}[l] *= scale[l];" for total in scaled))
        if self.form.peaks[self.form.sums] == peak:
            loop = f"UNROLL for (int l = 0; l < {self.layout.lanes(self._last)}; l++)"
            self.text.line(f"{loop} sums[l] *= scale[{self.layout.row}];")

    def _per_row(self, fold: Value) -> str:
        name, start = self.text.fresh("row"), fold.detail.identity
        self.text.line(f"{fold.type} {name}[] = {{{', '.join([start] * self.layout.rows)}}};")
        return name

    def _compute_rows(self, targets: list[Value], peak: Value | None) -> None:
        """Write what some values need that is the same all along a row, but for a `peak`."""
        outside, rows = dict(self.names) | ({peak: ""} if peak else {}), self.layout.rows
        with self.scope():
            self.spread(Lanes({self.form.row: self._held("l")}, rows, str(rows)))
            self.names |= outside | {value: f"{name}[l]" for value, name in self._rows.items()}
            self.compute(targets)
            found = {value: name for value, name in self.names.items() if value not in outside}
        self._rows |= {v: name[:-3] for v, name in found.items() if name.endswith("[l]")}
        self.names |= {v: name for v, name in found.items() if v not in self._rows}

    @contextmanager
    def _on_tiles(self, across: Var, start: str, width: int) -> Iterator[None]:
        """Lanes on some columns of the warp's rows. Those past an end repeat the last."""
        column, stop, count = self._column(start), self.stop(across), self.layout.lanes(width)
        row = self.layout.row
        held = f"smaller({column}, {stop} - 1)" if across.extent % width else column
        guard = f"top + {self.layout.down.format(row)} < {self.stop(self.form.row)}"
        guard += f" && {column} < {stop}" if across.extent % width else ""
        with self.scope():
            self.spread(
                Lanes({self.form.row: self._held(row), across: held}, count, str(count), guard)
            )
            self.names |= {value: f"{name}[{row}]" for value, name in self._rows.items()}
            yield

    def _held(self, row: str) -> str:
        return f"smaller(top + {self.layout.down.format(row)}, {self.stop(self.form.row)} - 1)"

    def _column(self, start: str) -> str:
        return f"{start} + left + {self.layout.along}"


def _others(totals: dict[Value, str], peak: Peak | None) -> list[Value]:
    """The folds of a pass but for its peak."""
    return [fold for fold in totals if not (peak and fold is peak.fold)]

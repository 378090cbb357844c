"""The schedule of a chain of two products. A warp keeps some rows, and sweeps their columns.

Its lanes are the elements that tensor cores leave with a thread, so a tile of the first product is
already laid out as a factor of the second. The next keys arrive while a stage is worked on.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from lazytensor.compiler.codegen.gpu import WARP, GpuWriter
from lazytensor.compiler.codegen.rendering import Renderer
from lazytensor.compiler.codegen.text import Text
from lazytensor.compiler.codegen.writer import Lanes
from lazytensor.compiler.generated import Loaded
from lazytensor.compiler.kernel.values import NARROW, Value
from lazytensor.compiler.plan.graph import Graph
from lazytensor.compiler.plan.steps import Call
from lazytensor.compiler.plan.target import Target
from lazytensor.compiler.program import Action, Program
from lazytensor.regions.index import Var, trips

from . import halves, tensor_cores
from .chains import Form, form_of
from .softmax import WEIGHT
from .tensor_cores import Product

_ROW = "l / 2 % 2"
"""Which of its thread's rows a lane is on."""
_LOWEST = "-0x1.fffffep127f"
"""It stands for a maximum of minus infinity, until the end of the row."""
_REASON = "it goes from one product to the next, and stores nothing between them"


def launch(
    call: Call, graph: Graph, program: Program, renderer: Renderer, architecture: int
) -> Action:
    """The kernel for a call whose work is a graph that `chains.has_kernel` for."""
    form = form_of(graph)
    assert form is not None
    inner = [*graph.inputs, form.kernel.stores[0].array]
    outer = [*(operand.node for operand in call.operands), *call.results]
    slots = {node: program.slots[each] for node, each in zip(inner, outer, strict=True)}
    target = program.platform.target
    kernel = renderer.render(
        form.kernel, slots, lambda text: _ChainWriter(form, text, target, architecture)
    )
    return Action(Loaded(kernel), call, program.platform, kernel.arrays, kernel.source, _REASON)


def _layout(form: Form, is_hopper: bool) -> tuple[int, int]:
    """A group's warps, and the lines of a stage."""
    return 8, 128 if is_hopper else 64


class _ChainWriter(GpuWriter):
    def __init__(self, form: Form, text: Text, target: Target, architecture: int) -> None:
        super().__init__(form.kernel, text, target)
        is_hopper = architecture == tensor_cores.HOPPER
        self._cores = (tensor_cores.InGroups if is_hopper else tensor_cores.InWarps)(text)
        self._depth, self._last = (-(-v.extent // 16) * 16 for v in (form.scores.over, form.last))
        warps, self._lines = _layout(form, is_hopper)
        self.form, self.group_size, self.cooperative = form, warps * WARP, False
        self._keys, self._values = (
            tensor_cores.stage_size(text, self._lines, n) for n in (self._depth, self._last)
        )
        self.local_bytes = 2 * (self._keys + self._values) * form.dtype.itemsize
        self._rows: dict[Value, str] = {}
        """The arrays of the values that are known for each of a thread's two rows."""

    def write(self) -> None:
        form, warps = self.form, self.group_size // WARP
        block = Var("block", -(-form.row.extent // (warps * 16)))
        axes = [*(axis for axis in self.kernel.axes if axis not in (form.row, form.last)), block]
        self.tasks = trips(axes)
        self.decode(axes, "GROUP")
        warp = f"({self.variables[block]} * {warps} + quotient(THREAD, {WARP}))"
        self.text.line(
            f"const idx lane = residue(THREAD, {WARP}), left = residue(lane, 4) * 2;",
            f"const idx top = {warp} * 16 + quotient(lane, 4);",
        )
        for number, folds in enumerate(form.passes):
            self.text.line("BARRIER;")
            self._start_stage(True, "0", "0")
            if not number:
                self._load_queries()
            self._sweep([fold for fold in folds if fold is not form.sums], form.sums in folds)
        with self._on_tiles(form.last, "0", self._last):
            self.names[form.sums] = "sums[l]"
            self.write_stores(self.kernel)

    def _load_queries(self) -> None:
        form, count = self.form, self._depth // 4
        self.text.line(f"u32 queries[{count}];")
        with self._on_tiles(form.scores.over, "0", self._depth):
            self.compute([form.queries])
            within = f"{self._column('0')} < {self.stop(form.scores.over)}"
            self._pair_up("queries", f"{within} ? {self.names[form.queries]} : 0", count)
        # But for a shuffle, the assembler would keep the halves apart and pair them at each step.
        self.text.line(
            f"UNROLL for (int l = 0; l < {count}; l++) queries[l] = SHUFFLE(queries[l], 0);"
        )

    def _sweep(self, folds: list[Value], weighs: bool) -> None:
        """One pass along the rows, for some folds, and for the second product if it `weighs`.

        That product lags by a stage, so that tensor cores work on it beside the next weights.
        """
        form, line, lines = self.form, self.text.line, self._lines
        stop, totals = self.stop(form.column), {fold: self._per_row(fold) for fold in folds}
        peak = next((fold for fold in folds if fold in form.peaks.values()), None)
        later = [fold for fold in folds if fold is not peak]
        terms = [fold.operands[0] for fold in later] + [form.weights] * weighs
        self._compute_rows([*terms, *(peak.operands if peak else ())], peak)
        if peak:
            line(f"f32 base[] = {{{_LOWEST}, {_LOWEST}}}, scale[2];")
        if weighs:
            line(f"f32 sums[{self._last // 2}] = {{0}};", f"u32 weights[{lines // 4}] = {{0}};")
            self._start_stage(False, "1", "0", "0")
        with self.scope(f"for (idx k = 0; k < {stop}; k += {lines})"):
            line("AWAIT_COPIES;", "BARRIER;", f"const idx turn = residue(quotient(k, {lines}), 2);")
            line(f"f32 scores[{lines // 2}];")
            self.names[form.scores], keys = "scores[l]", self._stage(True, "turn")
            self._cores.start(
                Product(form.dtype, "scores", "queries", keys, self._depth, lines, False)
            )
            if weighs:
                self._weigh("turn ^ 1")
                self._start_stage(False, "turn", "k")
            with self.text.block(f"if (k + {lines} < {stop})"):
                self._start_stage(True, "turn ^ 1", f"(k + {lines})")
            self._cores.finish()
            with self._on_tiles(form.column, "k", lines):
                within = f"{self._column('k')} < {stop}" if form.column.extent % lines else "1"
                if peak:
                    self.compute(peak.operands)
                    self._fold(peak, totals[peak], within)
                    self._share(peak, totals[peak])
                    self._rebase(f"maximum_f32({totals[peak]}[l], {_LOWEST})", peak, totals)
                    self.names[peak] = f"base[{_ROW}]"
                self.compute([term.operands[0] if term.kind == NARROW else term for term in terms])
                for fold in later:
                    self._fold(fold, totals[fold], within)
                    line(f"NEEDED_HERE({totals[fold]}[0]); NEEDED_HERE({totals[fold]}[1]);")
                if weighs:
                    self._rescale()
                    self._cores.finish()
                    self.compute([form.weights])
                    weights = f"{within} ? {self.names[form.weights]} : 0"
                    self._pair_up("weights", weights, lines // 4)
        if weighs:
            line("AWAIT_COPIES;", "BARRIER;")
            self._weigh(f"residue(quotient({stop} - 1, {lines}), 2)")
            self._cores.finish()
        if peak:
            # A row of nothing but minus infinity has NaNs for weights.
            self._rebase(f"{totals[peak]}[l]", peak, totals)
        if weighs:
            self._rescale()
        for fold in later:
            self._share(fold, totals[fold])
        self._rows |= totals

    def _stage(self, is_keys: bool, turn: str) -> str:
        first, size = (0, self._keys) if is_keys else (2 * self._keys, self._values)
        return f"stages + {first} + ({turn}) * {size}"

    def _start_stage(self, is_keys: bool, turn: str, start: str, stop: str = "") -> None:
        form, number = self.form, self.text.number
        load = form.keys if is_keys else form.values
        across, room = (form.scores.over, self._depth) if is_keys else (form.last, self._last)
        corner = self.variables | {form.column: start, across: "0"}
        first = self.text.element(load.detail, load.offset, corner)
        strides = ", ".join(number(load.offset.stride(v) or 0) for v in (form.column, across))
        ends = f"{stop or self.stop(form.column)} - {start}, {self.stop(across)}"
        to = f"{self._stage(is_keys, turn)}, {room}, {self.group_size}"
        self.text.line(f"stage({to}, &{first}, {strides}, {ends});")

    def _weigh(self, turn: str) -> None:
        factors = "weights", self._stage(False, turn), self._lines, self._last
        self._cores.start(Product(self.form.dtype, "sums", *factors, True))

    def _fold(self, fold: Value, total: str, within: str) -> None:
        """A stage's terms are folded first, which keeps a long sum accurate."""
        part, term = self._per_row(fold), self.names[fold.operands[0]]
        with self.each_lane():
            self.text.line(f"const {fold.type} term = {within} ? {term} : {fold.detail.identity};")
            self.absorb(fold, f"{part}[{_ROW}]", "term")
        with self.text.block("UNROLL for (int l = 0; l < 2; l++)"):
            self.absorb(fold, f"{total}[l]", f"{part}[l]")

    def _share(self, fold: Value, total: str) -> None:
        """Join the columns that each of a row's four threads has folded."""
        with self.text.block("UNROLL for (int l = 0; l < 4; l++)"):
            self.text.line(f"const {fold.type} other = SHUFFLE({total}[l / 2], 1 + l % 2);")
            self.absorb(fold, f"{total}[l / 2]", "other")

    def _rebase(self, most: str, peak: Value, totals: dict[Value, str]) -> None:
        """Take weights from a new maximum, and scale the sums of those so far to suit."""
        with self.text.block("UNROLL for (int l = 0; l < 2; l++)"):
            self.text.line(f"scale[l] = {WEIGHT.format('base[l]', most)}, base[l] = {most};")
            scaled = (total for fold, total in totals.items() if self.form.peaks[fold] is peak)
            self.text.line(*(f"{total}[l] *= scale[l];" for total in scaled))

    def _rescale(self) -> None:
        """The branch also keeps the assembler from lifting a wait above the exponentials."""
        if self.form.peaks[self.form.sums]:
            with self.text.block("if (IN_WARP(scale[0] != 1 || scale[1] != 1))"):
                self._cores.wait()
                loop = f"UNROLL for (int l = 0; l < {self._last // 2}; l++)"
                self.text.line(f"{loop} sums[l] *= scale[{_ROW}];")

    def _per_row(self, fold: Value) -> str:
        name, start = self.text.fresh("row"), fold.detail.identity
        self.text.line(f"{fold.type} {name}[] = {{{start}, {start}}};")
        return name

    def _compute_rows(self, targets: list[Value], peak: Value | None) -> None:
        """Write what some values need that is the same all along a row, but for a `peak`."""
        outside = dict(self.names) | ({peak: ""} if peak else {})
        with self.scope():
            self.spread(Lanes({self.form.row: self._held("l")}, 2, "2"))
            self.names |= outside | {value: f"{name}[l]" for value, name in self._rows.items()}
            self.compute(targets)
            found = {value: name for value, name in self.names.items() if value not in outside}
        self._rows |= {v: name[:-3] for v, name in found.items() if name.endswith("[l]")}
        self.names |= {v: name for v, name in found.items() if v not in self._rows}

    @contextmanager
    def _on_tiles(self, across: Var, start: str, width: int) -> Iterator[None]:
        """Lanes on some columns of the warp's rows. Those past an end repeat the last."""
        column, stop, count = self._column(start), self.stop(across), width // 2
        held = f"smaller({column}, {stop} - 1)" if across.extent % width else column
        guard = f"top + 8 * ({_ROW}) < {self.stop(self.form.row)} && {column} < {stop}"
        with self.scope():
            self.spread(
                Lanes({self.form.row: self._held(_ROW), across: held}, count, str(count), guard)
            )
            self.names |= {value: f"{name}[{_ROW}]" for value, name in self._rows.items()}
            yield

    def _held(self, row: str) -> str:
        return f"smaller(top + 8 * ({row}), {self.stop(self.form.row)} - 1)"

    def _column(self, start: str) -> str:
        return f"{start} + left + l / 4 * 8 + l % 2"

    def _pair_up(self, words: str, bits: str, count: int) -> None:
        loop = f"UNROLL for (int l = 0; l < {2 * count}; l += 2)"
        self.text.line(f"{loop} {words}[l / 2] = pair_of({bits}, {_in_next_lane(bits)});")

    def is_apart(self, value: Value) -> bool:
        return halves.is_paired(value)

    def write_plain(self, values: list[Value]) -> None:
        for value in values:
            assert self.lanes is not None
            low = [self.names[operand] for operand in value.operands]
            name = self.names[value] = self.declare(value.type, True)
            places = f"&{name}, &{_in_next_lane(name)}"
            statement = halves.paired(value, low, [*map(_in_next_lane, low)], places)
            self.text.line(f"UNROLL for (int l = 0; l < {self.lanes.width}; l += 2) {statement}")


def _in_next_lane(text: str) -> str:
    return re.sub(r"\bl\b", "(l + 1)", text)

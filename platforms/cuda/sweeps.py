"""The schedule of a chain of two products. A warp keeps some rows, and sweeps their columns.

Its lanes are the elements that tensor cores leave with a thread, so a tile of the first product is
already laid out as a factor of the second. Other warps fetch the next keys meanwhile.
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
from lazytensor.compiler.kernel.values import Value
from lazytensor.compiler.plan.graph import Graph
from lazytensor.compiler.plan.steps import Call
from lazytensor.compiler.plan.target import Target
from lazytensor.compiler.program import Action, Program
from lazytensor.regions.index import Var, trips

from . import halves, tensor_cores
from .chains import Form, form_of
from .softmax import WEIGHT
from .tensor_cores import Product

# The threads that compute, in two halves, and those that copy for them.
_WORKERS, _CARRIERS = 8 * WARP, 4 * WARP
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


class _ChainWriter(GpuWriter):
    def __init__(self, form: Form, text: Text, target: Target, architecture: int) -> None:
        super().__init__(form.kernel, text, target)
        is_hopper = architecture == tensor_cores.HOPPER
        self._cores = (tensor_cores.InGroups if is_hopper else tensor_cores.InWarps)(text)
        self._depth, self._last = _padded(form.scores.over), _padded(form.last)
        self._lines = 128 if is_hopper else 64
        """Those of a stage, which other GPUs have less room for."""
        self.form, self.group_size, self.cooperative = form, _WORKERS + _CARRIERS, False
        self._keys, self._values = (
            tensor_cores.stage_size(text, self._lines, n) for n in (self._depth, self._last)
        )
        self.local_bytes = 3 * (self._keys + self._values) * form.dtype.itemsize
        self._rows: dict[Value, str] = {}
        """The arrays of the values that are known for each of a thread's two rows."""

    def write(self) -> None:
        form, line = self.form, self.text.line
        block = Var("block", -(-form.row.extent // (_WORKERS // WARP * 16)))
        axes = [*(axis for axis in self.kernel.axes if axis not in (form.row, form.last)), block]
        self.tasks = trips(axes)
        self.decode(axes, "GROUP")
        line(f"const idx warp = UNIFORM(quotient(THREAD, {WARP}));")
        with self.scope(f"if (warp >= {_WORKERS // WARP})"):
            line("FEW_REGISTERS;")
            for folds in form.passes:
                self._carry(form.sums in folds)
        with self.scope("else"):
            tile = f"({self.variables[block]} * {_WORKERS // WARP} + warp)"
            line(
                "MANY_REGISTERS;",
                f"const idx lane = residue(THREAD, {WARP}), left = residue(lane, 4) * 2;",
                f"const idx top = {tile} * 16 + quotient(lane, 4);",
                f"const int is_early = UNIFORM(+(THREAD < {_WORKERS // 2}));",
            )
            self._load_queries()
            for folds in form.passes:
                self._sweep([fold for fold in folds if fold is not form.sums], form.sums in folds)
            self._compute_rows(self.kernel.roots, None)
            with self._on_tiles(form.last, "0", self._last):
                self.names[form.sums] = "sums[l]"
                self._store()

    def _carry(self, weighs: bool) -> None:
        """Fill each stage two turns ahead: with keys, and the values of the keys before those."""
        form, line, lines = self.form, self.text.line, self._lines
        stop = self.stop(form.column)
        if form.passes[1:]:
            line("TAKE_TURNS;")
        with self.text.block(f"for (idx k = 0; k < {stop} + {3 * lines}; k += {lines})"):
            line(f"if (k >= {2 * lines}) {{ AWAIT_COPIES(1); TAKE_TURNS; }}")
            keys = self._stage(f"residue(quotient(k, {lines}), 3)")
            with self.text.block(f"if (k < {stop})"):
                self._start_copies(keys, form.keys, form.scores.over, "k", stop)
            if weighs:
                span = f"larger(k - {lines}, 0)", f"k ? {stop} : 0"
                with self.text.block(f"if (k < {stop} + {lines})"):
                    self._start_copies(f"{keys} + {self._keys}", form.values, form.last, *span)
            line("END_COPIES;")

    def _store(self) -> None:
        """Halves that are neighbours go in one word."""
        (store,), last = self.kernel.stores, self.form.last
        steps = [step for variable, step in store.offset.terms.items() if variable != last]
        is_even = not any(n % 2 for n in (*steps, last.extent, store.offset.constant))
        if not (is_even and store.offset.stride(last) == 1 and store.value.type == "u16"):
            self.write_stores(self.kernel)
            return
        self.compute([store.value])
        with self.each_lane():
            bits, guards = (
                self.names[store.value],
                " && ".join(["l % 2 == 0", *self.store_guards()]),
            )
            word = f"*(u32*)&{self.place_of(store)}"
            self.text.line(f"if ({guards}) {word} = pair_of({bits}, {_in_next_lane(bits)});")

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

        That product lags by a stage, so that both come together. Half of the warps meet each
        barrier before the products and half after, so that they take turns on the tensor cores.
        """
        form, line, lines = self.form, self.text.line, self._lines
        stop, totals = self.stop(form.column), {fold: self._per_row(fold) for fold in folds}
        peak = next((fold for fold in folds if fold in form.peaks.values()), None)
        terms = [fold.operands[0] for fold in folds] + [form.weights] * weighs
        self._compute_rows(terms, peak)
        if peak:
            line(f"f32 base[] = {{{_LOWEST}, {_LOWEST}}}, scale[2];")
        if weighs:
            line(f"f32 sums[{self._last // 2}] = {{0}};", f"u32 weights[{lines // 4}] = {{0}};")
        if form.passes[1:]:
            line("TAKE_TURNS;")
        line(f"idx {(turn := self.text.fresh('turn'))} = 0;", "if (!is_early) TAKE_TURNS;")
        with self.scope(f"for (idx k = 0; k < {stop}; k += {lines})"):
            line("if (is_early) TAKE_TURNS;", f"f32 scores[{lines // 2}];")
            self.names[form.scores] = "scores[l]"
            factors = "queries", self._stage(turn), self._depth, lines
            self._cores.start(Product(form.dtype, "scores", *factors, False))
            if weighs:
                self._weigh(turn)
            self._cores.finish()
            # Were it no loop, the assembler would lift all the arithmetic above the barrier.
            line("ROLLED for (int n = is_early; n < 1; n++) TAKE_TURNS;")
            line(f"{turn} = {turn} < 2 ? {turn} + 1 : 0;")
            with self._on_tiles(form.column, "k", lines):
                self._between_products(totals, peak, weighs)
        line("if (is_early) TAKE_TURNS;")
        if weighs:
            self._weigh(turn)
            self._cores.finish()
        if peak:
            # A row of nothing but minus infinity has NaNs for weights.
            self._rebase(f"{totals[peak]}[l]", peak, totals)
        for fold, total in totals.items():
            if fold is not peak:
                self._share(fold, total)
        self._rows |= totals

    def _between_products(self, totals: dict[Value, str], peak: Value | None, weighs: bool) -> None:
        form, is_ragged = self.form, self.form.column.extent % self._lines
        within = f"{self._column('k')} < {self.stop(form.column)}" if is_ragged else "1"
        if peak:
            self.compute(peak.operands)
            self._fold(peak, totals[peak], within)
            self._share(peak, totals[peak])
            self._rebase(f"maximum_f32({totals[peak]}[l], {_LOWEST})", peak, totals)
            self.names[peak] = f"base[{_ROW}]"
        others = [fold for fold in totals if fold is not peak]
        self.compute([fold.operands[0] for fold in others] + [form.weights] * weighs)
        for fold in others:
            self._fold(fold, totals[fold], within)
        if weighs:
            self._pair_up("weights", f"{within} ? {self.names[form.weights]} : 0", self._lines // 4)

    def _stage(self, turn: str) -> str:
        return f"stages + ({turn}) * {self._keys + self._values}"

    def _start_copies(self, to: str, load: Value, across: Var, start: str, stop: str) -> None:
        column, number = self.form.column, self.text.number
        first = self.text.element(
            load.detail, load.offset, self.variables | {column: "0", across: "0"}
        )
        strides = ", ".join(number(load.offset.stride(v) or 0) for v in (column, across))
        stage = f"{to}, {_padded(across)}, THREAD - {_WORKERS}, {_CARRIERS}"
        self.text.line(
            f"stage({stage}, &{first}, {strides}, {start}, {stop}, {self.stop(across)});"
        )

    def _weigh(self, turn: str) -> None:
        factors = "weights", f"{self._stage(turn)} + {self._keys}", self._lines, self._last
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
        if self.form.peaks[self.form.sums] is peak:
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
        guard = f"top + 8 * ({_ROW}) < {self.stop(self.form.row)}"
        guard += f" && {column} < {stop}" if across.extent % width else ""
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


def _padded(variable: Var) -> int:
    return -(-variable.extent // 16) * 16


def _in_next_lane(text: str) -> str:
    return re.sub(r"\bl\b", "(l + 1)", text)

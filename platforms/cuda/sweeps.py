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
from lazytensor.compiler.kernel.values import Value
from lazytensor.compiler.plan.graph import Graph
from lazytensor.compiler.plan.steps import Call
from lazytensor.compiler.plan.target import Target
from lazytensor.compiler.program import Action, Program
from lazytensor.regions.index import Var, trips

from . import halves, tensor_cores
from .chains import Form, form_of
from .tensor_cores import LINES, Product

_WARPS = 4
# From this many rows, there are enough for each warp to take two tiles of them.
_MANY_ROWS = 1 << 15
# Beside its queries and sums, a thread has registers for the scores of a whole stage up to here.
_MOST_HELD = 96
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
        self.form, self.group_size, self.cooperative = form, _WARPS * WARP, False
        is_hopper = architecture == tensor_cores.HOPPER
        self._multiply = tensor_cores.in_groups if is_hopper else tensor_cores.in_warps
        self._depth, self._last = (-(-v.extent // 16) * 16 for v in (form.scores.over, form.last))
        self._tiles = 2 if form.kernel.size >= _MANY_ROWS * form.last.extent else 1
        """How many tiles of rows a warp has."""
        self._rows: dict[Value, str] = {}
        """The arrays of the values that are known for each of a thread's rows."""

    def write(self) -> None:
        form, line, height = self.form, self.text.line, 16 * self._tiles
        tensor_cores.declare_stages(self.text, "keys", 2, self._depth)
        tensor_cores.declare_stages(self.text, "values", 1, self._last)
        block = Var("block", -(-form.row.extent // (_WARPS * height)))
        axes = [*(axis for axis in self.kernel.axes if axis not in (form.row, form.last)), block]
        self.tasks = trips(axes)
        self.decode(axes, "GROUP")
        warp = f"({self.variables[block]} * {_WARPS} + quotient(THREAD, {WARP}))"
        line(
            f"const idx lane = residue(THREAD, {WARP}), left = residue(lane, 4) * 2;",
            f"const idx top = {warp} * {height} + quotient(lane, 4);",
        )
        self._load_queries()
        for folds in form.passes:
            self._sweep([fold for fold in folds if fold is not form.sums], form.sums in folds)
        with self._on_tiles(form.last, "0", self._last):
            self.names[form.sums] = "sums[l]"
            self.write_stores(self.kernel)

    def _load_queries(self) -> None:
        form, count = self.form, self._tiles * self._depth // 4
        self.text.line(f"u32 queries[{count}];")
        with self._on_tiles(form.scores.over, "0", self._depth):
            self.compute([form.queries])
            within = f"{self._column('0', self._depth)} < {self.stop(form.scores.over)}"
            self._pair_up("queries", f"{within} ? {self.names[form.queries]} : 0", count)
        # But for a shuffle, the assembler would keep the halves apart and pair them at each step.
        self.text.line(
            f"UNROLL for (int l = 0; l < {count}; l++) queries[l] = SHUFFLE(queries[l], 0);"
        )

    def _sweep(self, folds: list[Value], weighs: bool) -> None:
        """One pass along the rows, for some folds, and for the second product if it `weighs`."""
        form, line, stop = self.form, self.text.line, self.stop(self.form.column)
        targets = [fold.operands[0] for fold in folds] + [form.weights] * weighs
        totals = {fold: self._per_row(fold) for fold in folds}
        self._compute_rows(targets)
        if weighs:
            line(f"f32 sums[{self._tiles * self._last // 2}] = {{0}};")
        held = self._tiles * (self._depth // 4 + weighs * self._last // 2)
        width = LINES if held <= _MOST_HELD else LINES // 2
        line("BARRIER;")
        self._start_stage("keys[0]", form.keys, "0")
        with self.scope(f"for (idx k = 0, turn = 0; k < {stop}; k += {LINES}, turn ^= 1)"):
            line("END_COPIES;", "AWAIT_COPIES(0);", "BARRIER;")
            if weighs:
                self._start_stage("values[0]", form.values, "k")
                line("END_COPIES;")
            with self.text.block(f"if (k + {LINES} < {stop})"):
                self._start_stage("keys[turn ^ 1]", form.keys, f"(k + {LINES})")
            with (
                self.scope(f"UNROLL for (int step = 0; step < {LINES}; step += {width})"),
                self._on_tiles(form.column, "k + step", width, LINES),
            ):
                self._score(width)
                self.compute(targets)
                is_ragged = form.column.extent % LINES
                within = f"{self._column('k + step', width)} < {stop}" if is_ragged else "1"
                self._fold(totals, width, within)
                if weighs:
                    self._weigh(width, within)
        # The four threads that share a row have each folded their own columns.
        for fold, total in totals.items():
            with self.text.block(f"UNROLL for (int l = 0; l < {4 * self._tiles}; l++)"):
                line(f"const {fold.type} other = SHUFFLE({total}[l / 2], 1 + l % 2);")
                self.absorb(fold, f"{total}[l / 2]", "other")
        self._rows |= totals

    def _start_stage(self, stage: str, load: Value, start: str) -> None:
        form, number = self.form, self.text.number
        is_keys = stage.startswith("keys")
        across, room = (form.scores.over, self._depth) if is_keys else (form.last, self._last)
        corner = self.variables | {form.column: start, across: "0"}
        first = self.text.element(load.detail, load.offset, corner)
        strides = ", ".join(number(load.offset.stride(v) or 0) for v in (form.column, across))
        ends = f"{self.stop(form.column)} - {start}, {self.stop(across)}"
        self.text.line(f"stage({stage}, {room}, {self.group_size}, &{first}, {strides}, {ends});")

    def _score(self, width: int) -> None:
        self.text.line(f"f32 scores[{self._tiles * width // 2}];")
        factors = "queries", "keys[turn] + staged(step, 0)", self._depth, width
        self._multiply(self.text, Product(self.form.dtype, self._tiles, "scores", *factors, False))
        self.names[self.form.scores] = "scores[l]"

    def _fold(self, totals: dict[Value, str], width: int, within: str) -> None:
        """A step's terms are folded first, which keeps a long sum accurate."""
        for fold, total in totals.items():
            part, term = self._per_row(fold), self.names[fold.operands[0]]
            with self.each_lane():
                self.text.line(
                    f"const {fold.type} term = {within} ? {term} : {fold.detail.identity};"
                )
                self.absorb(fold, f"{part}[{self._row(width)}]", "term")
            with self.text.block(f"UNROLL for (int l = 0; l < {2 * self._tiles}; l++)"):
                self.absorb(fold, f"{total}[l]", f"{part}[l]")

    def _per_row(self, fold: Value) -> str:
        name, starts = self.text.fresh("row"), [fold.detail.identity] * (2 * self._tiles)
        self.text.line(f"{fold.type} {name}[] = {{{', '.join(starts)}}};")
        return name

    def _weigh(self, width: int, within: str) -> None:
        form, count = self.form, self._tiles * width // 4
        self.text.line(f"u32 weights[{count}];")
        self._pair_up("weights", f"{within} ? {self.names[form.weights]} : 0", count)
        self.text.line("if (!step) { END_COPIES; AWAIT_COPIES(1); BARRIER; }")
        factors = "weights", "values[0] + staged(step, 0)", width, self._last
        self._multiply(self.text, Product(form.dtype, self._tiles, "sums", *factors, True))

    def _compute_rows(self, targets: list[Value]) -> None:
        """Write what some values need that is the same all along a row."""
        count, outside = 2 * self._tiles, dict(self.names)
        with self.scope():
            self.spread(Lanes({self.form.row: self._held("l")}, count, str(count)))
            self.names |= {value: f"{name}[l]" for value, name in self._rows.items()}
            self.compute(targets)
            found = {value: name for value, name in self.names.items() if value not in outside}
        self._rows |= {v: name[:-3] for v, name in found.items() if name.endswith("[l]")}
        self.names |= {v: name for v, name in found.items() if v not in self._rows}

    @contextmanager
    def _on_tiles(self, across: Var, start: str, width: int, multiple: int = 0) -> Iterator[None]:
        """Lanes on some columns of the warp's rows. Those past an end repeat the last."""
        row, column, stop = self._row(width), self._column(start, width), self.stop(across)
        held = f"smaller({column}, {stop} - 1)" if across.extent % (multiple or width) else column
        guard = f"top + 8 * ({row}) < {self.stop(self.form.row)} && {column} < {stop}"
        count = self._tiles * width // 2
        with self.scope():
            self.spread(
                Lanes({self.form.row: self._held(row), across: held}, count, str(count), guard)
            )
            self.names |= {value: f"{name}[{row}]" for value, name in self._rows.items()}
            yield

    def _row(self, width: int) -> str:
        """Which of its thread's rows a lane is on."""
        return f"l / {width // 2} * 2 + l / 2 % 2"

    def _held(self, row: str) -> str:
        return f"smaller(top + 8 * ({row}), {self.stop(self.form.row)} - 1)"

    def _column(self, start: str, width: int) -> str:
        return f"{start} + left + l % {width // 2} / 4 * 8 + l % 2"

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

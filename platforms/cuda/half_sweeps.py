"""The schedule of a chain of halves, on tensor cores.

They leave a tile of the first product already laid out as a factor of the second. Other warps fetch
the next keys meanwhile.
"""

from __future__ import annotations

import re
from contextlib import AbstractContextManager

from lazytensor.compiler.codegen.gpu import WARP
from lazytensor.compiler.codegen.text import Text
from lazytensor.compiler.kernel.values import Value
from lazytensor.compiler.plan.target import Target
from lazytensor.regions.index import Var

from . import halves, tensor_cores
from .chain_writer import ChainWriter, Layout
from .chains import Form
from .softmax import SLACK, Peak
from .tensor_cores import Product

# The threads that compute, in two halves, and those that copy for them.
_WORKERS, _CARRIERS = 8 * WARP, 4 * WARP


class HalfWriter(ChainWriter):
    def __init__(self, form: Form, text: Text, target: Target, architecture: int) -> None:
        is_hopper = architecture == tensor_cores.HOPPER
        layout = Layout(
            group_rows=_WORKERS // WARP * 16,
            # Other GPUs have less room for stages.
            lines=128 if is_hopper else 64,
            rows=2,
            sharers=4,
            row="l / 2 % 2",
            down="8 * ({0})",
            along="l / 4 * 8 + l % 2",
            partner="1 + l % 2",
        )
        super().__init__(form, text, target, layout, _padded(form.last))
        self._cores = (tensor_cores.InGroups if is_hopper else tensor_cores.InWarps)(text)
        self._depth, self.group_size = _padded(form.scores.over), _WORKERS + _CARRIERS
        self._keys, self._values = (
            tensor_cores.stage_size(text, layout.lines, n) for n in (self._depth, self._last)
        )
        self.local_bytes = 3 * (self._keys + self._values) * form.dtype.itemsize

    def write(self) -> None:
        form, line, block = self.form, self.text.line, self._find_block()
        line(f"const idx warp = UNIFORM(quotient(THREAD, {WARP}));")
        with self.scope(f"if (warp >= {_WORKERS // WARP})"):
            line("FEW_REGISTERS;")
            for folds in form.passes:
                self._carry(form.sums in folds)
        with self.scope("else"):
            tile = f"({block} * {_WORKERS // WARP} + warp)"
            line(
                "MANY_REGISTERS;",
                f"const idx lane = residue(THREAD, {WARP}), left = residue(lane, 4) * 2;",
                f"const idx top = {tile} * 16 + quotient(lane, 4);",
                f"const int is_early = UNIFORM(+(THREAD < {_WORKERS // 2}));",
            )
            self._write_rows()

    def _carry(self, weighs: bool) -> None:
        """Fill each stage two turns ahead: with keys, and the values of the keys before those."""
        form, line, lines = self.form, self.text.line, self.layout.lines
        stop = self.stop(form.column)
        if form.passes[1:]:
            line("TAKE_TURNS;")
        with self.text.block(f"for (idx k = 0; k < {stop} + {3 * lines}; k += {lines})"):
            line(f"if (k >= {2 * lines}) {{ AWAIT_COPIES(1); TAKE_TURNS; }}")
            keys = self._stage(f"residue(quotient(k, {lines}), 3)")
            with self.text.block(f"if (k < {stop})"):
                self._start_copies(keys, form.keys, form.scores.over, "k", stop)
            if weighs:
                span = f"k - {lines}", stop
                with self.text.block(f"if (k && k < {stop} + {lines})"):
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

    def _sweep(self, totals: dict[Value, str], peak: Peak | None, weighs: bool) -> None:
        """The second product lags by a stage, so that both come together.

        Half of the warps meet each barrier before the products and half after, so that they take
        turns on the tensor cores.
        """
        form, line, lines = self.form, self.text.line, self.layout.lines
        stop = self.stop(form.column)
        if weighs:
            line(f"u32 weights[{lines // 4}] = {{0}};")
        if form.passes[1:]:
            line("TAKE_TURNS;")
        line(f"idx {(turn := self.text.fresh('turn'))} = 0;", "if (!is_early) TAKE_TURNS;")
        with self.scope(f"for (idx k = 0; k < {stop}; k += {lines})"):
            line("if (is_early) TAKE_TURNS;", f"f32 scores[{lines // 2}];")
            factors = "queries", self._stage(turn), self._depth, lines
            self._cores.start(Product(form.dtype, "scores", *factors, False))
            if weighs:
                with self.text.block("if (k)"):
                    self._weigh(turn)
            self._cores.finish()
            # Were it no loop, the assembler would lift all the arithmetic above the barrier.
            line("ROLLED for (int n = is_early; n < 1; n++) TAKE_TURNS;")
            line(f"{turn} = {turn} < 2 ? {turn} + 1 : 0;")
            self._between_products(totals, peak, weighs)
        line("if (is_early) TAKE_TURNS;")
        if weighs:
            self._weigh(turn)
            self._cores.finish()

    def _if_risen(self, peak: Peak, most: str) -> AbstractContextManager[None]:
        """Few stages raise any of a warp's rows by much, and scaling its sums takes long."""
        rise = f"maximum_f32({most}[0] - base[0], {most}[1] - base[1]) * {self.names[peak.rate]}"
        return self.text.block(f"if (!ALL({rise} < {SLACK}))")

    def _keep_weights(self, weight: str) -> None:
        self._pair_up("weights", weight, self.layout.lines // 4)

    def _stage(self, turn: str) -> str:
        return f"stages + ({turn}) * {self._keys + self._values}"

    def _start_copies(self, to: str, load: Value, across: Var, start: str, stop: str) -> None:
        matrix = self._matrix(load, self.form.column, across)
        stage = f"{to}, {_padded(across)}, THREAD - {_WORKERS}, {_CARRIERS}"
        self.text.line(f"stage({stage}, {matrix}, {start}, {stop}, {self.stop(across)});")

    def _weigh(self, turn: str) -> None:
        factors = "weights", f"{self._stage(turn)} + {self._keys}", self.layout.lines, self._last
        self._cores.start(Product(self.form.dtype, "sums", *factors, True))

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

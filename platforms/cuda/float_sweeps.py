"""The schedule of a chain of float32, whose weights pass through local memory.

The values arrive during the first product, and the next keys during the second, so that each needs
only one stage.
"""

from __future__ import annotations

from lazytensor.compiler.codegen.text import Text
from lazytensor.compiler.kernel.values import Value
from lazytensor.compiler.plan.target import Target

from .chain_writer import ChainWriter, Layout
from .chains import Form
from .float_cores import QUAD, THREAD_ROWS, Stage, Tile, multiply, padded
from .softmax import Peak


class FloatWriter(ChainWriter):
    def __init__(self, form: Form, text: Text, target: Target, architecture: int) -> None:
        tile = self._tile = Tile.of(form.scores.over.extent, form.last.extent)
        assert tile.fits(architecture) and len(form.passes) == 1
        column, steps = f"l / {THREAD_ROWS}", tile.sharers.bit_length() - 1
        layout = Layout(
            group_rows=tile.rows,
            lines=tile.lines,
            rows=THREAD_ROWS,
            sharers=tile.sharers,
            row=f"l % {THREAD_ROWS}",
            down="{0}",
            along=f"{column} / {QUAD} * {QUAD * tile.sharers} + {column} % {QUAD}",
            partner=f"l % {steps} ? 2 << l % {steps} : 1",
        )
        super().__init__(form, text, target, layout, tile.values.width)
        self.group_size, self.local_bytes = tile.threads, tile.nbytes

    def write(self) -> None:
        """Bit 0 of a thread picks a column and bit 1 a row, so pairs of them read the same quads.

        Local memory then serves half a warp at a time, rather than a quarter.
        """
        tile, block = self._tile, self._find_block()
        across = f"residue(quotient(THREAD, 4), {tile.sharers // 2}) * 2 + residue(THREAD, 2)"
        down = f"quotient(THREAD, {2 * tile.sharers}) * 2 + residue(quotient(THREAD, 2), 2)"
        self.text.line(
            f"const idx left = ({across}) * {QUAD};",
            f"const idx own = ({down}) * {THREAD_ROWS};",
            f"const idx top = {block} * {tile.rows} + own;",
        )
        self._start_keys("0")
        self._write_rows()

    def _load_queries(self) -> None:
        form, stage = self.form, self._tile.queries
        with self._on_tiles(form.scores.over, "0", padded(stage.lines, QUAD * self._tile.sharers)):
            self.compute([form.queries])
            within = f"{self._column('0')} < {self.stop(form.scores.over)}"
            self._keep(stage, f"{within} ? {self.names[form.queries]} : 0")

    def _sweep(self, totals: dict[Value, str], peak: Peak | None, weighs: bool) -> None:
        form, tile, line = self.form, self._tile, self.text.line
        stop, count = self.stop(form.column), self.layout.lanes(self._last)
        with self.scope(f"ROLLED for (idx k = 0; k < {stop}; k += {tile.lines})"):
            line("AWAIT_FLOATS;", "BARRIER;")
            self._start_values("k")
            multiply(self.text, "scores", tile.queries, tile.keys, tile.sharers)
            self._between_products(totals, peak, weighs)
            line("AWAIT_FLOATS;", "BARRIER;")
            with self.text.block(f"if (k + {tile.lines} < {stop})"):
                self._start_keys(f"(k + {tile.lines})")
            # A stage's terms are added up first, which keeps a long sum accurate.
            multiply(self.text, "part", tile.weights, tile.values, tile.sharers)
            line(f"UNROLL for (int l = 0; l < {count}; l++) sums[l] += part[l];")

    def _keep_weights(self, weight: str) -> None:
        self._keep(self._tile.weights, weight)

    def _keep(self, stage: Stage, element: str) -> None:
        """Write the lanes to the stage of a left factor, whose lines are their columns."""
        assert self.lanes is not None
        name, count, column = self.text.fresh("v"), self.lanes.width, self._column("0")
        is_inside = f"{column} < {stage.lines}" if count > self.layout.lanes(stage.lines) else "1"
        place = f"{stage.first} + ({column}) * {stage.pitch} + own + {self.layout.row}"
        self.text.line(
            f"f32 {name}[{count}];",
            f"UNROLL for (int l = 0; l < {count}; l++) {name}[l] = {element};",
            f"UNROLL for (int l = 0; l < {count}; l += {QUAD})",
            f"  if ({is_inside}) write_quad({place}, {name} + l);",
        )

    def _start_keys(self, start: str) -> None:
        form = self.form
        matrix = self._matrix(form.keys, form.scores.over, form.column, start)
        extents = f"{self.stop(form.scores.over)}, {self._rest(start)}"
        self._start_copy(self._tile.keys, matrix, extents)

    def _start_values(self, start: str) -> None:
        form = self.form
        matrix = self._matrix(form.values, form.column, form.last, start)
        self._start_copy(self._tile.values, matrix, f"{self._rest(start)}, {self.stop(form.last)}")

    def _rest(self, start: str) -> str:
        """The columns from `start` on. Where every stage is full, a constant spares a test."""
        column, lines = self.form.column, self._tile.lines
        return f"{self.stop(column)} - {start}" if column.extent % lines else str(lines)

    def _start_copy(self, stage: Stage, matrix: str, extents: str) -> None:
        to = f"{stage.first}, {stage.lines}, {stage.width}, {stage.pitch}, {self.group_size}"
        self.text.line(f"stage_floats({to}, {matrix}, {extents});")

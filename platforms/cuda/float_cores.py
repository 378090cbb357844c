"""Products of float32 by plain multiply-adds, of two *stages* in local memory.

Each line of a stage holds one term of every row or column. A thread reads *quads*, four neighbours
at once, and adds the outer product of its parts of two lines to its registers.
"""

from __future__ import annotations

from typing import NamedTuple

from lazytensor.compiler.codegen.text import Text

from .tensor_cores import HOPPER

QUAD = 4
THREAD_ROWS = 8
# The rows of a group, and the keys of a stage.
_GROUP_ROWS, _LINES = 128, 64
# The terms in a turn of a product's loop. All of them would overflow the instruction cache.
_UNROLLED = 8
# A thread's sums, with those of one stage, leave it registers for this many columns.
_THREAD_COLUMNS = 8
# The local memory that a group may have on Hopper, and on any GPU from Ampere on.
_HOPPER_BYTES, _LEAST_BYTES = 227 << 10, 99 << 10

WORDS = {
    "floats": "extern __shared__ __align__(16) f32 floats[];",
    "Quad": "struct __align__(16) Quad { f32 each[4]; };",
    "read_quad": """FUNCTION void read_quad(f32* to, const f32* from) {
  const Quad quad = *(const Quad*)from;
  UNROLL for (int k = 0; k < 4; k++) to[k] = quad.each[k];
}""",
    "write_quad": """FUNCTION void write_quad(f32* to, const f32* from) {
  *(Quad*)to = {{from[0], from[1], from[2], from[3]}};
}""",
    **{
        f"start_{name}": f"""FUNCTION void start_{name}(f32* to, const f32* from, bool real) {{
  asm volatile("cp.async.{cache}.shared.global [%0], [%1], {size}, %2;" :: "r"(
               (u32)__cvta_generic_to_shared(to)), "l"(from), "r"(real ? {size} : 0) : "memory");
}}"""
        for name, cache, size in (("float", "ca", 4), ("quad", "cg", 16))
    },
    "AWAIT_FLOATS": '#define AWAIT_FLOATS asm volatile("cp.async.wait_all;" ::: "memory")',
    # Addresses that come from it aren't kept from one stage to the next. With no registers to
    # spare, the assembler would put a multiply-add's operands in one bank.
    "thread_anew": """FUNCTION idx thread_anew() {
  u32 thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}""",
    # To transpose, a warp takes 8 lines of 4 floats: whole sectors, which land in all 32 banks.
    "stage_floats": """/* Starts a copy of `height` lines of `breadth`, padded with zeros. */
FUNCTION void stage_floats(f32* to, const int lines, const int width, const int pitch,
                           const int threads, const f32* from, idx down, idx along, idx height,
                           idx breadth) {
  const idx own = thread_anew();
  const int quads = width / 4, step = threads / quads;
  const int is_aligned = along == 1 && (down | breadth) % 4 == 0 && (u64)from % 16 == 0;
  if (is_aligned && lines % step == 0 && height >= lines) {
    const idx line = quotient(own, quads), at = residue(own, quads) * 4;
    to += line * pitch + at, from += line * down + (at < breadth ? at : 0);
    UNROLL for (int k = 0; k < lines; k += step)
      start_quad(to + k * pitch, from + (i64)k * down, at < breadth);
  } else if (down == 1 && width % (threads / 8) == 0 && height >= lines && breadth >= width) {
    const idx line = residue(own, 8), at = quotient(own, 8);
    to += line * pitch + at, from += line + at * along;
    UNROLL for (int n = 0; n < width; n += threads / 8)
      UNROLL for (int k = 0; k < lines; k += 8)
        start_float(to + k * pitch + n, from + (i64)n * along + k, 1);
  } else {
    ROLLED for (u32 k = own; k < lines * width; k += threads) {
      const idx line = down == 1 ? k / (8 * width) * 8 + k % 8 : k / width;
      const idx at = (down == 1 ? k / 8 : k) % width, real = line < height && at < breadth;
      start_float(to + line * pitch + at, from + (real ? line * down + at * along : 0), real);
    }
  }
}""",
}


class Stage(NamedTuple):
    """A factor in local memory, which counts in floats."""

    start: int
    lines: int
    width: int
    pitch: int

    @property
    def end(self) -> int:
        return self.start + self.lines * self.pitch

    @property
    def first(self) -> str:
        return f"floats + {self.start}"


class Tile(NamedTuple):
    """What a group holds of the four factors."""

    sharers: int
    """The threads that share a row."""
    queries: Stage
    keys: Stage
    weights: Stage
    values: Stage

    @staticmethod
    def of(depth: int, last: int) -> Tile:
        """The tile for a first product of `depth` terms, and a second of `last` columns."""
        # Deep stages leave a multiprocessor room for only one group, which then needs more warps.
        sharers = 8 if max(depth, last) <= 8 * _THREAD_COLUMNS else 16
        depth, last = padded(depth, max(_UNROLLED, 8)), padded(last, QUAD * sharers)
        # Those that are written by columns have a spare quad, which shifts each line's banks.
        queries = Stage(0, depth, _GROUP_ROWS, _GROUP_ROWS + QUAD)
        keys = Stage(queries.end, depth, _LINES, _LINES + QUAD)
        weights = Stage(keys.end, _LINES, _GROUP_ROWS, _GROUP_ROWS + QUAD)
        return Tile(sharers, queries, keys, weights, Stage(weights.end, _LINES, last, last))

    @property
    def rows(self) -> int:
        return self.queries.width

    @property
    def lines(self) -> int:
        return self.keys.width

    @property
    def threads(self) -> int:
        return self.rows // THREAD_ROWS * self.sharers

    @property
    def nbytes(self) -> int:
        return 4 * self.values.end

    def fits(self, architecture: int) -> bool:
        return self.nbytes <= (_HOPPER_BYTES if architecture == HOPPER else _LEAST_BYTES)


def padded(extent: int, unit: int) -> int:
    return -(-extent // unit) * unit


def multiply(text: Text, name: str, left: Stage, right: Stage, sharers: int) -> None:
    """Declare a thread's part of a product, a column after another. It reads one term ahead.

    The thread's quads start at `own` on the left, side by side, and at `left` on the right.
    """
    rows, columns, terms = THREAD_ROWS, right.width // sharers, left.lines
    total = f"{name}[c * {rows} + r]"

    def read(slot: str, term: str) -> None:
        text.line(
            f"UNROLL for (int l = 0; l < {rows}; l += {QUAD})",
            f"  read_quad(a[{slot}] + l, {left.first} + own + {term} * {left.pitch} + l);",
            f"UNROLL for (int l = 0; l < {columns}; l += {QUAD})",
            f"  read_quad(b[{slot}] + l,",
            f"            {right.first} + left + {term} * {right.pitch} + l * {sharers});",
        )

    text.line(f"f32 {name}[{rows * columns}] = {{0}};")
    with text.block(""):
        text.line(f"f32 a[2][{rows}], b[2][{columns}];")
        read("0", "0")
        with (
            text.block(f"ROLLED for (int turn = 0; turn < {terms}; turn += {_UNROLLED})"),
            text.block(f"UNROLL for (int t = 0; t < {_UNROLLED}; t++)"),
        ):
            # What lies past the last line is another stage's, and may be being written.
            wrapped = f"residue(turn + {_UNROLLED}, {terms})"
            text.line(f"const int ahead = t < {_UNROLLED - 1} ? turn + t + 1 : {wrapped};")
            read("1 - t % 2", "ahead")
            # Up one column and down the next, each multiply-add reuses a register of the last.
            with text.block(f"UNROLL for (int l = 0; l < {rows * columns}; l++)"):
                text.line(
                    f"const int c = l / {rows}, r = c % 2 ? {rows - 1} - l % {rows} : l % {rows};",
                    f"{total} = fma(a[t % 2][r], b[t % 2][c], {total});",
                )

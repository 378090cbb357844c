"""Products of halves on tensor cores: registers times a *stage* of lines in local memory.

A warp holds 16 rows of the left factor and of the sums. Of each 8 columns, a thread has two
neighbours in each of two rows.
"""

from __future__ import annotations

from typing import NamedTuple

from lazytensor.compiler.codegen.text import Text
from lazytensor.runtime.types import DType

from .halves import SHORT_NAMES

# A stage is made of panels of this many elements a line, and has this many lines.
PANEL = LINES = 64

_MMA = """FUNCTION void mma_NAME(f32* sums, const u32* a, const u32* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.SHORT.SHORT.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}"""
_FETCH = """FUNCTION void fetch_NAME(u32* b, const u16* line) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4ORDER.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
               : "r"((u32)__cvta_generic_to_shared(line)) : "memory");
}"""
WORDS = {
    **{f"mma_{n}": _MMA.replace("NAME", n).replace("SHORT", s) for n, s in SHORT_NAMES.items()},
    "fetch_columns": _FETCH.replace("NAME", "columns").replace("ORDER", ""),
    "fetch_terms": _FETCH.replace("NAME", "terms").replace("ORDER", ".trans"),
    "start_copy": """FUNCTION void start_copy(u16* to, const u16* from, bool real) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"((u32)__cvta_generic_to_shared(to)), "l"(from), "r"(real ? 16 : 0) : "memory");
}""",
    "END_COPIES": '#define END_COPIES asm volatile("cp.async.commit_group;" ::: "memory")',
    "AWAIT_COPIES": """#define AWAIT_COPIES(but) \\
  asm volatile("cp.async.wait_group " #but ";" ::: "memory")""",
}

# The pieces of a line are permuted, which spreads a column over the banks.
_STAGES = f"""FUNCTION u32 staged(u32 line, u32 at) {{
  return (at / {PANEL} * {LINES} + line) * {PANEL} + (at % {PANEL} ^ line % 8 * 8);
}}

/* Starts a copy of some lines, with zeros beyond their ends. */
FUNCTION void stage(u16* to, const u32 room, const u32 threads, const u16* from, idx down,
                    idx along, idx lines, idx width) {{
  const u32 pieces = room / 8;
  if (along == 1 && (down | width) % 8 == 0 && (u64)from % 16 == 0) {{
    UNROLL for (u32 first = 0; first < {LINES} * pieces; first += threads) {{
      const idx line = (first + THREAD) / pieces, at = (first + THREAD) % pieces * 8;
      const int real = line < lines && at < width;
      if (first + threads <= {LINES} * pieces || line < {LINES})
        start_copy(to + staged(line, at), from + (real ? line * down + at : 0), real);
    }}
    return;
  }}
  ROLLED for (u32 k = THREAD; k < {LINES} * room; k += threads) {{
    const idx line = down == 1 ? k % {LINES} : k / room, at = down == 1 ? k / {LINES} : k % room;
    to[staged(line, at)] = line < lines && at < width ? from[line * down + at * along] : 0;
  }}
}}"""


def declare_stages(text: Text, name: str, count: int, width: int) -> None:
    text.functions["stages"] = _STAGES
    size = -(-width // PANEL) * PANEL * LINES
    text.declarations.append(f"LOCAL u16 {name}[{count}][{size}] __attribute__((aligned(1024)));")


class Product(NamedTuple):
    """The `sums` of some `tiles` of 16 rows: pairs of halves in `left`, times part of a stage."""

    dtype: DType
    tiles: int
    sums: str
    left: str
    right: str
    """Where the first of the lines starts."""
    terms: int
    columns: int
    adds: bool
    """Whether the lines are terms that add to the sums, rather than columns that start them."""


def in_warps(text: Text, product: Product) -> None:
    dtype, tiles, sums, left, right, terms, columns, adds = product
    if adds:
        fetch, line, at = "terms", "16 * t + lane % 16", "16 * n + lane / 16 * 8"
    else:
        fetch, line, at = "columns", "16 * n + lane / 16 * 8 + lane % 8", "16 * t + (lane & 8)"
        text.line(f"UNROLL for (int l = 0; l < {tiles * columns // 2}; l++) {sums}[l] = 0;")
    into = f"{sums} + m / 2 * {columns // 2} + 8 * n + m % 2 * 4"
    with (
        text.block(f"UNROLL for (int t = 0; t < {terms // 16}; t++)"),
        text.block(f"UNROLL for (int n = 0; n < {columns // 16}; n++)"),
    ):
        text.line(
            "u32 b[4];",
            f"fetch_{fetch}(b, {right} + staged({line}, {at}));",
            f"UNROLL for (int m = 0; m < {2 * tiles}; m++)",
            f"  mma_{dtype.name}({into}, {left} + m / 2 * {terms // 4} + 4 * t, b + m % 2 * 2);",
        )

"""Products of halves on tensor cores: registers times a *stage* of lines in local memory.

A warp holds 16 rows of the left factor and of the sums. Of each 8 columns, a thread has two
neighbours in each of two rows. Hopper's instruction does the same for four warps at once.
"""

from __future__ import annotations

from typing import NamedTuple

from lazytensor.compiler.codegen.text import Text
from lazytensor.runtime.types import DType

from .halves import SHORT_NAMES

# A stage is made of panels of this many elements a line. A kernel defines its number of `LINES`.
PANEL = 64
HOPPER = 90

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
    "ON_HOPPER": """#if __CUDA_ARCH__ == 900
#define ON_HOPPER(text) text
#else
#define ON_HOPPER(text) ""
#endif""",
    "AWAIT_COPIES": """#define AWAIT_COPIES(but) asm volatile( \\
  "cp.async.wait_group " #but ";" ON_HOPPER("fence.proxy.async.shared::cta;") ::: "memory")""",
    # Each of 384 threads starts with 168.
    **{
        name: f'#define {name} asm volatile(ON_HOPPER("setmaxnreg.{way}.sync.aligned.u32 {n};"))'
        for name, way, n in (("FEW_REGISTERS", "dec", 40), ("MANY_REGISTERS", "inc", 232))
    },
    # Unlike `__syncthreads`, it may stand in different places for different warps.
    "TAKE_TURNS": '#define TAKE_TURNS asm volatile("bar.sync 0;" ::: "memory")',
    # It tells the compiler that a warp's threads agree on a value, and nothing more about that.
    "UNIFORM": "#define UNIFORM(a) __shfl_sync(0xffffffff, a, 0)",
    "ALL": "#define ALL(a) __all_sync(0xffffffff, a)",
    "stages": "extern __shared__ __align__(1024) u16 stages[];",
}

# The pieces of a line are permuted as Hopper expects, which also spreads a column over the banks.
_STAGES = f"""FUNCTION u32 staged(u32 line, u32 at) {{
  return (at / {PANEL} * LINES + line) * {PANEL} + (at % {PANEL} ^ line % 8 * 8);
}}

/* Starts a copy of the lines from `first` on, with zeros beyond their ends. */
FUNCTION void stage(u16* to, const u32 room, const u32 thread, const u32 threads, const u16* from,
                    idx down, idx along, idx first, idx lines, idx width) {{
  const u32 pieces = room / 8, step = threads / pieces;
  const int is_aligned = along == 1 && (down | width) % 8 == 0 && (u64)from % 16 == 0;
  const int is_even = width == room && threads % (8 * pieces) == 0 && step <= LINES;
  from += first * down, lines -= first;
  if (__builtin_expect(is_aligned && is_even && lines >= LINES, 1)) {{
    const u32 line = thread / pieces, at = thread % pieces * 8;
    to += staged(line, at), from += line * down + at;
    UNROLL for (i64 k = 0; k < LINES; k += step) start_copy(to + k * {PANEL}, from + k * down, 1);
  }} else if (is_aligned) {{
    ROLLED for (u32 k = thread; k < LINES * pieces; k += threads) {{
      const idx line = k / pieces, at = k % pieces * 8;
      const int real = line < lines && at < width;
      start_copy(to + staged(line, at), from + (real ? line * down + at : 0), real);
    }}
  }} else {{
    ROLLED for (u32 k = thread; k < LINES * room; k += threads) {{
      const idx line = down == 1 ? k % LINES : k / room, at = down == 1 ? k / LINES : k % room;
      to[staged(line, at)] = line < lines && at < width ? from[line * down + at * along] : 0;
    }}
  }}
}}"""


def stage_size(text: Text, lines: int, width: int) -> int:
    """The elements of a stage, which a kernel may then use."""
    text.functions["stages"] = _STAGES.replace("LINES", str(lines))
    return -(-width // PANEL) * PANEL * lines


class Product(NamedTuple):
    """The `sums` of 16 rows: pairs of halves in `left`, times a stage."""

    dtype: DType
    sums: str
    left: str
    right: str
    terms: int
    columns: int
    adds: bool
    """Whether the lines are terms that add to the sums, rather than columns that start them."""


class InWarps:
    """Each warp multiplies by itself, at once."""

    def __init__(self, text: Text) -> None:
        self.text = text

    def start(self, product: Product) -> None:
        text, (dtype, sums, left, right, terms, columns, adds) = self.text, product
        if adds:
            fetch, line, at = "terms", "16 * t + lane % 16", "16 * n + lane / 16 * 8"
        else:
            fetch, line, at = "columns", "16 * n + lane / 16 * 8 + lane % 8", "16 * t + (lane & 8)"
            text.line(f"UNROLL for (int l = 0; l < {columns // 2}; l++) {sums}[l] = 0;")
        with (
            text.block(f"UNROLL for (int t = 0; t < {terms // 16}; t++)"),
            text.block(f"UNROLL for (int n = 0; n < {columns // 16}; n++)"),
        ):
            text.line(
                "u32 b[4];",
                f"fetch_{fetch}(b, {right} + staged({line}, {at}));",
                "UNROLL for (int m = 0; m < 2; m++)",
                f"  mma_{dtype.name}({sums} + 8 * n + 4 * m, {left} + 4 * t, b + 2 * m);",
            )

    def finish(self) -> None:
        """Wait for the products that are under way. Nothing has touched their operands."""


class InGroups(InWarps):
    """Four warps multiply together."""

    def __init__(self, text: Text) -> None:
        super().__init__(text)
        self._under_way: list[Product] = []

    def start(self, product: Product) -> None:
        dtype, sums, left, right, terms, columns, adds = product
        # A descriptor counts in 16 bytes: its address, then how far apart panels and 8 lines are.
        panel, eight, permuted = (terms if adds else columns) * PANEL // 8, PANEL, 1 << 62
        form = permuted | eight << 32 | panel << 16
        firsts = range(0, terms, 16)
        starts = [t // 8 * eight if adds else t // PANEL * panel + t % PANEL // 8 for t in firsts]
        held, given = columns // 2, terms // 4
        outputs = [f'"{"+" if adds else "="}f"({sums}[{k}])' for k in range(held)]
        inputs = [f'"r"({left}[{k}])' for k in range(given)]
        inputs += [f'"l"(descriptor + {start})' for start in starts]

        def operands(first: int, count: int) -> str:
            return f"{{{', '.join(f'%{k}' for k in range(first, first + count))}}}"

        short = SHORT_NAMES[dtype.name]
        steps = [
            f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{short}.{short}"
            f" {operands(0, held)}, {operands(held + 4 * t, 4)},"
            f" %{held + given + t}, {int(adds or t > 0)}, 1, 1, {int(adds)}"
            for t in range(terms // 16)
        ]
        with self.text.block(""):
            self.text.line(
                f"const u32 address = __cvta_generic_to_shared({right});",
                f"const u64 descriptor = {form:#x}ull | address % (1 << 18) / 16;",
                'asm volatile("wgmma.fence.sync.aligned;"',
                *(f'  "{step};"' for step in (*steps, "wgmma.commit_group.sync.aligned")),
                f"  : {', '.join(outputs)}",
                f'  : {", ".join(inputs)} : "memory");',
            )
        self._under_way.append(product)

    def finish(self) -> None:
        each = (f"{p.sums}[{k}]" for p in self._under_way for k in range(p.columns // 2))
        sums = ", ".join(map('"+f"({})'.format, each))
        self.text.line(f'asm volatile("wgmma.wait_group.sync.aligned 0;" : {sums} :: "memory");')
        self._under_way = []

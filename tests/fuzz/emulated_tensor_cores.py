"""Runs the kernels of chains on the emulated GPU, with C for each of Ampere's instructions.

A copy spoils its destination when it starts and fills it only when it is awaited, so a missing
wait or barrier gives a wrong value. A misaligned access traps.
"""

import dataclasses
import functools

from lazytensor.platforms.cuda import chains, float_cores, sweeps

from lazytensor.compiler.plan.graph import Graph

from .emulation import EmulatedGpu

_TYPED = {
    "rounded": """FUNCTION u32 rounded_NAME(f32 low, f32 high) {
  return pair_of(to_NAME(low), to_NAME(high));
}""",
    "widen": """FUNCTION void widen_NAME(u32 both, f32* low, f32* high) {
  *low = from_NAME(both), *high = from_NAME(both >> 16);
}""",
    "fused": """FUNCTION u32 fused_NAME(u32 a, u32 b, u32 c) {
  return rounded_NAME(from_NAME(a) * from_NAME(b) + from_NAME(c),
                      from_NAME(a >> 16) * from_NAME(b >> 16) + from_NAME(c >> 16));
}""",
    "mma": """OPTIMISED void mma_NAME(f32* sums, const u32* a, const u32* b) {
  static f32 factors[2][256][12];
  f32 (*all)[12] = factors[turns[thread] ^= 1], *own = all[thread];
  for (int k = 0; k < 6; k++) widen_NAME(k < 4 ? a[k] : b[k - 4], own + 2 * k, own + 2 * k + 1);
  BARRIER;
  const int row = thread & ~3, column = (thread & ~31) + (thread & 3) * 8;
  UNROLL for (int l = 0; l < 4; l++)
    UNROLL for (int k = 0; k < 16; k++)
      sums[l] += all[row + k % 8 / 2][k / 8 * 4 + l / 2 * 2 + k % 2] *
                 all[column + l % 2 * 4 + k % 8 / 2][8 + k / 8 * 2 + k % 2];
}""",
}
_WORDS = {
    **{
        f"{word}_{name}": text.replace("NAME", name)
        for word, text in _TYPED.items()
        for name in ("float16", "bfloat16")
    },
    "pair_of": "FUNCTION u32 pair_of(u16 low, u16 high) { return low | (u32)high << 16; }",
    "unpair": "FUNCTION void unpair(u32 x, u16* low, u16* high) { *low = x, *high = x >> 16; }",
    "rough_exp2": "#define rough_exp2 __builtin_exp2f",
    # Threads show each other their operands in two places by turns, which saves a barrier.
    "turns": "static int turns[256];",
    "OPTIMISED": '#define OPTIMISED static __attribute__((optimize("O2")))',
    "fetch": """static void fetch(u32* b, const u16* line, int turned) {
  static const u16* lines[2][256];
  const u16** own = lines[turns[thread] ^= 1] + thread / 32 * 32;
  own[thread % 32] = line;
  BARRIER;
  for (int k = 0, i = thread % 32 / 4, j = thread % 4 * 2; k < 4; k++, own += 8)
    b[k] = turned ? pair_of(own[j][i], own[j + 1][i]) : pair_of(own[i][j], own[i][j + 1]);
}""",
    "fetch_columns": "#define fetch_columns(b, line) fetch(b, line, 0)",
    "fetch_terms": "#define fetch_terms(b, line) fetch(b, line, 1)",
    # A `BARRIER` here only lets the others run. This one counts them, and keeps a warp in step.
    "take_turns": """static void take_turns(void) {
  static int arrived, passed;
  const int own = passed;
  for (arrived++; passed == own;) {
    BARRIER;
    if (!thread && arrived == 384) arrived = 0, passed++;
  }
}""",
    "TAKE_TURNS": "#define TAKE_TURNS take_turns()",
    "UNIFORM": "#define UNIFORM(a) (a)",
    "ALL": """static int ALL(int own) {
  for (int step = 1; step < 32; step *= 2) own &= SHUFFLE(own, step);
  return own;
}""",
    "stages": "static u16 stages[1 << 16];",
    **{name: f"#define {name}" for name in ("FEW_REGISTERS", "MANY_REGISTERS")},
    "stage_floats": float_cores.WORDS["stage_floats"],
    "thread_anew": "#define thread_anew() THREAD",
    "floats": "static f32 floats[1 << 16] __attribute__((aligned(16)));",
    "moved": """static void moved(void* to, const void* from, const void* local, int size) {
  if ((u64)local % size) __builtin_trap();
  __builtin_memcpy(to, from, size);
}""",
    "read_quad": "#define read_quad(to, from) moved(to, from, from, 16)",
    "write_quad": "#define write_quad(to, from) moved(to, from, to, 16)",
    "copies": """static struct {
  struct { void* to; const void* from; int size, batch; } each[64];
  int started, ended, batches;
} copies[384];""",
    "start_bytes": """static void start_bytes(void* to, const void* from, int real, int size) {
  static const char zeros[16];
  __auto_type own = &copies[thread];
  __auto_type copy = &own->each[own->started++ % 64];
  if (((u64)to | (u64)from) % size) __builtin_trap();
  copy->to = __builtin_memset(to, 255, size), copy->from = real ? from : zeros;
  copy->size = size, copy->batch = own->batches;
}""",
    **{
        name: f"#define {name}(to, from, real) start_bytes(to, from, real, {size})"
        for name, size in (("start_copy", 16), ("start_quad", 16), ("start_float", 4))
    },
    "AWAIT_FLOATS": "#define AWAIT_FLOATS END_COPIES, AWAIT_COPIES(0)",
    "END_COPIES": "#define END_COPIES copies[thread].batches++",
    "AWAIT_COPIES": """static void AWAIT_COPIES(int but) {
  for (__auto_type own = &copies[thread]; own->ended < own->started; own->ended++) {
    __auto_type copy = &own->each[own->ended % 64];
    if (copy->batch >= own->batches - but) return;
    __builtin_memcpy(copy->to, copy->from, copy->size);
  }
}""",
}


class EmulatedTensorCores(EmulatedGpu):
    name = "tensor-cores"

    def __init__(self, architecture=80):
        """With Hopper's `architecture`, it runs only chains of float32."""
        has_kernel = functools.partial(chains.has_kernel, architecture=architecture)
        self.target = dataclasses.replace(EmulatedGpu.target, has_kernel=has_kernel)
        self._architecture = architecture
        super().__init__()
        self.dialect.words |= _WORDS
        entry = self.dialect.entry
        # All threads have to end in the same round.
        self.dialect.entry = lambda pointers, body, size: entry(
            pointers, body + "TAKE_TURNS;" * ("TAKE_TURNS" in body), size
        )

    def call(self, call, program):
        if isinstance(plan := getattr(call.results[0], "plan", None), Graph):
            return sweeps.launch(call, plan, program, self._renderer, self._architecture)
        return super().call(call, program)

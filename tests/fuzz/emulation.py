"""Runs the CUDA schedules, shuffles included, as C in which each GPU thread is a coroutine.

A thread runs alone from one barrier to the next, so a missing barrier gives a wrong value.
"""

import ctypes

from lazytensor.platforms.native import Native
from lazytensor.platforms.native.dialect import C

from lazytensor.compiler.codegen.dialect import atomics, macros
from lazytensor.compiler.plan.target import Target

_STATE = """
#include <setjmp.h>
#include <ucontext.h>
static int thread, group, running;
static ucontext_t fresh;
static jmp_buf scheduler, threads[384];
static char stacks[384][1 << 16], lent[384][16];
static void one_thread(void);
/* Contexts only start the threads, since each switch between two is a system call. */
static void pause_thread(void) { if (!_setjmp(threads[thread])) _longjmp(scheduler, 1); }
static void resume_thread(void) { if (!_setjmp(scheduler)) _longjmp(threads[thread], 1); }
static void whole_thread(void) { one_thread(); pause_thread(); }
static void start_thread(void) {
  getcontext(&fresh);
  fresh.uc_stack.ss_sp = stacks[thread];
  fresh.uc_stack.ss_size = sizeof stacks[0];
  makecontext(&fresh, whole_thread, 0);
  if (!_setjmp(scheduler)) setcontext(&fresh);
}
"""
_SHUFFLE = """(a, b) ({ __auto_type mine = +(a); \\
  __builtin_memcpy(lent[thread], &mine, sizeof mine); BARRIER; \\
  __builtin_memcpy(&mine, lent[thread ^ (b)], sizeof mine); BARRIER; mine; })"""
_ATOMICS = {"max": "*(a) < (b) ? (b) : *(a)", "min": "*(a) < (b) ? *(a) : (b)"}
_ATOMICS |= {"add": "(u64)*(a) + (b)", "and": "*(a) & (b)", "or": "*(a) | (b)", "xor": "*(a) ^ (b)"}
_IN_TURN = "for (thread = 0; thread < {size}; thread++) one_thread();"
_TOGETHER = """running = {size};
    for (thread = 0; thread < {size}; thread++) start_thread();
    while (running == {size})
      for (thread = 0; thread < {size}; thread++) resume_thread();
    if (running) __builtin_trap();  /* Some threads have left others waiting. */"""


class _Coroutines(C):
    header = _STATE

    def __init__(self, predefined):
        super().__init__(predefined)
        self.words |= macros(
            GROUP="((idx)group)",
            THREAD="((idx)thread)",
            LOCAL="static",
            ALIGNED="",
            ROLLED="",
            BARRIER="pause_thread()",
            SHUFFLE=_SHUFFLE,
        )
        self.words |= atomics(lambda name, type: f"*(a) = {_ATOMICS[name]}")
        # Some of its roots are wrong and say so, as on a device.
        self.words |= macros(quick_sqrt_f32="(a, b) ((a) < 1 ? *(b) = 0 : sqrt(a))")

    def entry(self, pointers, body, group_size):
        given = "".join(f"arrays[{k}], " for k in range(len(pointers)))
        schedule = _TOGETHER if "BARRIER" in body or "SHUFFLE" in body else _IN_TURN
        return f"""
static void kernel({", ".join(pointers)}, Arguments arguments) {{\n{body}\n}}
static void** arrays;
static const Arguments* given;
static void one_thread(void) {{ kernel({given}*given); running--; }}
void run(void** pointers, const Arguments* arguments, i64 first, i64 last) {{
  arrays = pointers, given = arguments;
  for (group = last - 1; group >= first; group--) {{
    {schedule.format(size=group_size)}
  }}
}}
"""


class EmulatedGpu(Native):
    name = "emulated"
    target = Target(
        lambda node: False, group_size=256, local_bytes=48 << 10, shuffles=True, argument_bytes=4096
    )

    def __init__(self):
        super().__init__()
        self.dialect = _Coroutines(self.toolchain.predefined)
        # Compiling takes longer than running, and far less with no optimiser.
        self.toolchain.flags.append("-O0")

    def launcher(self, function, rendered):
        def launch(arrays, arguments):
            pointers = (ctypes.c_void_p * len(arrays))(*[array.ctypes.data for array in arrays])
            function(pointers, arguments, 0, rendered.tasks)

        return launch

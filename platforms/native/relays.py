"""Runs kernels that follow one another in a single call, during which the threads stay awake.

Waking a thread from Python takes as long as a kernel on a megabyte. In a relay a thread also starts
on the same part of each kernel, and so finds in its own cache what it wrote in the last.
"""

from __future__ import annotations

import ctypes
import dataclasses
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from lazytensor.compiler.codegen.cpu import MOST_TASK_WORK
from lazytensor.compiler.generated import Loaded
from lazytensor.compiler.program import Action, Memory
from lazytensor.runtime import flags
from lazytensor.runtime.pool import address_of
from lazytensor.runtime.settings import settings
from lazytensor.runtime.threads import share

from .toolchain import Toolchain

# Waking a thread takes about as long as this many operations.
_LEAST_SHARED_WORK = 1 << 19
# Handing a piece to a thread that is awake takes about as long as a tenth of this many.
_LEAST_PIECE_WORK = 1 << 15
# With this many pieces each, threads that are held up delay the others little.
_PIECES_EACH = 4

# Any thread may take any piece, so one that comes late, or never, is not waited for.
_SOURCE = """typedef long long i64;
typedef int (*Kernel)(void**, const char*, i64, i64);
typedef struct { i64 kernel, arrays, arguments, tasks, pieces, taken; } Leg;
int sched_yield(void);

void run(const Leg* legs, i64 count, void** arrays, const char* arguments, int* state, i64 thread,
         i64 threads) {
  int *raised = state, *done = state + count, *taken = state + 2 * count;
  for (i64 k = 0; k < count; k++) {
    const Leg leg = legs[k];
    for (i64 turn = 0; turn < leg.pieces; turn++) {
      const i64 piece = (thread * leg.pieces / threads + turn) % leg.pieces;
      int* mark = taken + leg.taken + piece;
      if (__atomic_load_n(mark, __ATOMIC_RELAXED) || __atomic_exchange_n(mark, 1, __ATOMIC_RELAXED))
        continue;
      const int bits = ((Kernel)leg.kernel)(arrays + leg.arrays, arguments + leg.arguments,
          leg.tasks * piece / leg.pieces, leg.tasks * (piece + 1) / leg.pieces);
      if (bits) __atomic_fetch_or(raised + k, bits, __ATOMIC_RELAXED);
      __atomic_fetch_add(done + k, 1, __ATOMIC_RELEASE);
    }
    for (i64 spins = 0; __atomic_load_n(done + k, __ATOMIC_ACQUIRE) < leg.pieces; spins++)
      if (spins > 1 << 16) sched_yield();
  }
}
"""


def threads_for(work: int) -> int:
    """Threads wake one after another, so n of them repay only n squared times the work."""
    return math.isqrt(4 * work // _LEAST_SHARED_WORK) if work >= _LEAST_SHARED_WORK else 1


def in_relays(actions: Sequence[Action], toolchain: Toolchain) -> list[Action]:
    """The launches, with one in place of each run of kernels that would wake threads."""
    found = []
    for run in _runs(actions):
        if len(run) > 1 and sum(map(_work, run)) >= 2 * _LEAST_SHARED_WORK:
            relay = _Relay(toolchain.build(_SOURCE).library(), run)
            releases = [slot for action in run for slot in action.releases]
            run = [dataclasses.replace(run[0], run=relay, releases=releases)]
        found += run
    return found


def _work(action: Action) -> float:
    return action.run.rendered.work if type(action.run) is Loaded else math.inf


def _runs(actions: Sequence[Action]) -> Iterator[list[Action]]:
    """Runs that are short enough for an interrupt to wait for. A library call stands alone."""
    run: list[Action] = []
    total = 0.0
    for action in actions:
        total += _work(action)
        if total > 2 * MOST_TASK_WORK:
            yield run
            run, total = [], _work(action)
        run.append(action)
    yield run


class _Relay:
    """The `run` of several kernels. It keeps no array, and no state between calls."""

    def __init__(self, library: Any, actions: Sequence[Action]) -> None:
        self._run = library.run
        self._run.argtypes = *[ctypes.c_char_p, ctypes.c_int64], *[ctypes.c_void_p] * 3
        self._run.argtypes += ctypes.c_int64, ctypes.c_int64
        self._kernels = [cast(Loaded, action.run) for action in actions]
        self._places = [action.places for action in actions]
        self._threads = threads_for(sum(kernel.rendered.work for kernel in self._kernels))
        self._arrays = [slot for kernel in self._kernels for slot in kernel.rendered.arrays]
        self._addresses = struct.Struct(f"{len(self._arrays)}P").pack
        self._legs, self._pieces, arrays, arguments = b"", 0, 0, 0
        for kernel in self._kernels:
            each = kernel.rendered
            most = _PIECES_EACH * min(self._threads, settings.threads)
            pieces = min(each.tasks, each.work // _LEAST_PIECE_WORK + 1, most)
            start = ctypes.cast(kernel.function, ctypes.c_void_p).value
            self._legs += struct.pack(
                "6q", start, arrays, arguments, each.tasks, pieces, self._pieces
            )
            self._pieces += pieces
            arrays += len(each.arrays)
            arguments += len(each.numbers + each.padding) + sum(s.nbytes for s in each.scalars)

    def __call__(self, memory: Memory) -> None:
        count, threads = len(self._kernels), min(self._threads, settings.threads)
        arrays = [memory[slot] for slot in self._arrays]
        addresses = self._addresses(*map(address_of, arrays))
        arguments = b"".join([kernel.arguments(memory) for kernel in self._kernels])
        state = np.zeros(2 * count + self._pieces, np.intc)

        def run(thread: int, _: int, alive: object = arrays) -> None:
            self._run(self._legs, count, addresses, arguments, address_of(state), thread, threads)

        share(run, threads, threads)
        for k in state[:count].nonzero()[0]:
            flags.raised.append(int(state[k]))
            flags.blame(self._places[k])

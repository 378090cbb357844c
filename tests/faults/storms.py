"""Loops that run under a hail of signals, each at a random moment.

    python -m tests.faults.storms 1000

sends that many to every kind of loop, by SIGINT and by SIGALRM.
"""

import _thread
import contextlib
import faulthandler
import inspect
import itertools
import os
import queue
import random
import signal
import sys
import time

import numpy as np

import lazytensor as lt
from lazytensor.ops import origin

SIZES = {"small": 1000, "medium": 2**17, "large": 2**18}
KINDS = list(itertools.product(["host", "native"], SIZES, ["plain", "jit"]))


def advance(u):
    u += 1
    u[1:] += u[:-1] - u[1:]


def measure(u):
    return lt.maximum(u + 1, 0).sum()


class Loop:
    """An array whose elements are all equal, with steps that write it and that read it."""

    def __init__(self, size, style):
        wrap = lt.jit if style == "jit" else lambda function: function
        self.u = lt.asarray(np.zeros(SIZES[size]))
        self._advance, self._measure = wrap(advance), wrap(measure)
        self.steps = 0

    def write(self):
        self._advance(self.u)
        self.u[3] = self.u[2]
        self.steps += 1
        if self.steps % 3:
            self.u.enqueue()
        else:
            assert np.asarray(self.u.data)[-1] >= self.steps

    def read(self):
        assert float(self._measure(self.u)) >= (self.steps + 1) * self.u.size

    def check(self):
        """The step that was interrupted has been made whole, or not at all."""
        values = self.u.numpy()
        assert values.min() == values.max() and values[0] - self.steps in (0, 1)
        self.steps = int(values[0])

    def pace(self, step):
        """About how long a few steps take, once their kernels are built."""
        for _ in range(12):
            step()
        start = time.process_time()
        for _ in range(3):
            step()
        return time.process_time() - start + 1e-4


def is_unlocked():
    """Whether another thread can evaluate."""
    found = queue.SimpleQueue()
    # A `Thread` would leave a finaliser behind, and Python drops what a handler raises in those.
    _thread.start_new_thread(lambda: found.put(int(lt.arange(4).sum())), ())
    return found.get(timeout=120) == 6


def send(number, delay):
    time.sleep(delay)
    os.kill(os.getpid(), number)


def raising(loop, step, number, count, rng):
    """Each signal's exception must reach the loop, before the step that it lands in has ended."""
    error, fired = KeyboardInterrupt if number == signal.SIGINT else TimeoutError, []

    def interrupt(*_):
        fired.append(1)
        raise error

    signal.signal(number, interrupt)
    span = loop.pace(step)
    for _ in range(count):
        fired.clear()
        delay = rng.uniform(1e-6, span)
        try:
            if number == signal.SIGINT:
                _thread.start_new_thread(send, (number, delay))
            else:
                signal.setitimer(signal.ITIMER_REAL, delay)
            while not fired:
                step()
        except error:
            pass
        else:
            raise AssertionError("the interrupt was swallowed")
        loop.check()
        assert is_unlocked()


def stepping(loop, step, stride):
    """A signal at each of the places where Python runs handlers, in turn: the edges of calls."""

    def count_down(frame, event, callee):
        nonlocal left
        # Closing a generator looks like a call, and runs no handler.
        is_call = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if (is_call or event == "c_return") and (left := left - 1) == 0:
            signal.raise_signal(signal.SIGINT)

    def watched(moment):
        """How many of those places three steps have, unless they reach the one numbered so."""
        nonlocal left
        left = moment
        try:
            sys.setprofile(count_down)
            for _ in range(3):
                step()
        finally:
            sys.setprofile(None)
        assert left > 0, "the interrupt was swallowed"
        return moment - left

    signal.signal(signal.SIGINT, signal.default_int_handler)
    modes, left = np.geterr(), 0
    loop.pace(step)
    for moment in range(1, watched(sys.maxsize), stride):
        with contextlib.suppress(KeyboardInterrupt):
            watched(moment)
        loop.check()
        assert np.geterr() == modes and origin.here("none is open").name == "none is open"


def looking(loop, step, count, rng):
    """A handler keeps what it sees of the array, and writes into another."""
    other, seen = lt.asarray(np.zeros(loop.u.size)), []
    looks = [
        np.asarray,
        np.array,
        lt.Tensor.numpy,
        lt.copy,
        lt.Tensor.enqueue,
        lambda u: u[::2] * 1,
    ]

    def look(*_):
        nonlocal other
        other += 1
        other.enqueue()
        seen.append((rng.choice(looks)(loop.u), loop.u.read_value(-1)))

    signal.signal(signal.SIGALRM, look)
    span = loop.pace(step)
    for _ in range(count):
        signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, span))
        while not seen:
            step()
        step()
        kept, value = seen.pop()
        assert (np.asarray(kept) == value).all()
        loop.check()
    assert (other.numpy() == count).all()


def weather(platform, size, style, count):
    """Both loops, under each signal that raises and under a handler that only looks."""
    rng, loop = random.Random(count), Loop(size, style)
    # Loans then take the array's own memory.
    lt.settings.history_limit = 1 << 20
    with lt.use_platform(platform):
        for step in (loop.write, loop.read):
            faulthandler.dump_traceback_later(200, exit=True)
            for number in (signal.SIGINT, signal.SIGALRM):
                raising(loop, step, number, count, rng)
            looking(loop, step, count, rng)
    faulthandler.cancel_dump_traceback_later()


def comb(platform, size, style, stride=1):
    loop = Loop(size, style)
    lt.settings.history_limit = 1 << 20
    with lt.use_platform(platform):
        for step in (loop.write, loop.read):
            stepping(loop, step, stride)


def storm(count, kinds=KINDS):
    # Otherwise the thread that sends SIGINT waits for the loop to let go of the GIL.
    sys.setswitchinterval(1e-5)
    for kind in kinds:
        weather(*kind, count)
    print(f"{6 * count * len(kinds)} signals")


if __name__ == "__main__":
    storm(int(sys.argv[1]))

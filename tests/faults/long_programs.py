"""Programs that must run in bounded memory, however long they are.

    python -m tests.faults.long_programs chain 1000000

runs one under a 2 GB cap, and prints its CPU time and its peak memory.
"""

import argparse
import resource
import time

import numpy as np

import lazytensor as lt

CHUNK = 10**6


def chain(length):
    """One expression of `length` ops."""
    x = lt.asarray(np.zeros(100))
    for _ in range(length):
        x = x + 1
    assert x.read_value(7) == length and (x.numpy() == length).all()


def loop(length):
    """Time steps that write in place and keep a log, and never ask for a value."""
    u, log = lt.asarray(np.zeros(2**15, np.int32)), []
    for step in range(length):
        u[1:-1] = lt.maximum(u[:-2], u[2:]) + 1
        if step % 100 == 0:
            log.append(u[2**14])
    assert (lt.stack(log).numpy() == np.arange(1, length + 1, 100)).all()


def concat(length):
    """`length` pending tensors, joined at once."""
    joined = lt.concat([lt.asarray(np.full(1000, k)) * 2 for k in range(length)])
    assert joined.read_value(-1) == 2 * length - 2
    assert (joined.numpy() == np.arange(length).repeat(1000) * 2).all()


def accumulate(length):
    """A running total of `length` chunks of 8 MB."""
    total, chunk = lt.zeros(CHUNK), np.ones(CHUNK)
    for _ in range(length):
        total += lt.asarray(chunk)
    assert (total.numpy() == length).all()


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def evaluation(step):
    """One of an endless series, with a new scalar each time and a new shape every tenth."""
    turn = step // 10
    rows, columns, first = 5 + turn % 7, 200 + turn * 37 % 1009, turn % 5
    x = lt.asarray(np.ones((rows, columns), np.float32))
    found = (x[:, first:] * (step % 4093 + 0.5)).max(axis=0).numpy()
    assert found.shape == (columns - first,) and found[-1] == step % 4093 + 0.5


def evaluations(length):
    """Many evaluations, with the resident memory after each tenth of them."""
    for step in range(length):
        evaluation(step)
        if (step + 1) % (length // 10) == 0:
            print(f"{resident_bytes() / 1e6:.0f}", end=" ", flush=True)
    print(f"MB, {lt.stats().compiles} compiles")


PROGRAMS = {each.__name__: each for each in (chain, loop, concat, accumulate, evaluations)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("length", type=int)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
    start = time.process_time()
    PROGRAMS[options.program](options.length)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{options.program} {options.length}: {seconds:.1f} s, {peak / 1e6:.0f} MB")

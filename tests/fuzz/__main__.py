"""Compares many random programs with NumPy: `python -m tests.fuzz --platform native`."""

import argparse
import contextlib
import faulthandler
import multiprocessing
import multiprocessing.connection
import random
import sys
import time
import traceback

from . import targets
from .programs import random_program
from .running import expectation, verify

_HANG_SECONDS = 120
_SHRINK_SECONDS = 5


def program(seed, options):
    """On the host, many small programs do most. Where compiles dominate, large ones are free."""
    large = options.large if options.large is not None else 2 if options.platform == "host" else 50
    return random_program(random.Random(seed).randrange, large, options.checks, options.ops)


def failure(statements, platform, expected):
    """The kind of error that a program meets, with its text, if it meets one."""
    try:
        verify(statements, platform, expected)
    except Exception as error:
        return type(error), "".join(traceback.format_exception(error, limit=-3))[-1500:]
    return None


def shrunk(statements, platform, found):
    """A shorter program that fails in the same way, with its error."""
    deadline = time.monotonic() + _SHRINK_SECONDS
    for position in reversed(range(len(statements))):
        if time.monotonic() > deadline:
            break
        fewer = statements[:position] + statements[position + 1 :]
        try:
            expected = expectation(fewer).expected
        except Exception:
            continue
        if (other := failure(fewer, platform, expected)) and other[0] is found[0]:
            statements, found = fewer, other
    return statements, found[1]


def report(seed, statements, text):
    print("\n".join([f"\n# FAILED: --seed {seed} --programs 1", *statements, text]), flush=True)


def work(options, started, finished, failed, current):
    platform = targets.named(options.platform)
    while True:
        with started.get_lock():
            number = started.value
            started.value += 1
        if number >= options.programs:
            return
        current.value = seed = options.seed + number
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
        statements, expected = program(seed, options)
        if found := failure(statements, platform, expected):
            with failed.get_lock():
                failed.value += 1
            report(seed, *shrunk(statements, platform, found))
        with finished.get_lock():
            finished.value += 1


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument(
        "--platform",
        default="host",
        help="a platform, gpu-schedules, emulated, nvrtc, arm64-gcc or arm64-clang",
    )
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--large", type=int, help="the percentage of programs on large arrays")
    parser.add_argument("--checks", type=int, default=3, help="the most evaluations in a program")
    parser.add_argument("--ops", nargs="+", help="keep to these kinds, such as gather or fold")
    return parser.parse_args()


def main():
    options, context = parse(), multiprocessing.get_context("spawn")
    _, finished, failed = totals = [context.Value("q", 0) for _ in range(3)]
    workers, start = {}, time.monotonic()

    def launch():
        from tests.fuzz.__main__ import work

        current = context.Value("q", -1)
        process = context.Process(target=work, args=(options, *totals, current), daemon=True)
        process.start()
        workers[process.sentinel] = process, current

    for _ in range(options.jobs):
        launch()
    while workers and (left := start + options.seconds - time.monotonic()) > 0:
        for sentinel in multiprocessing.connection.wait(workers, min(left, 10)):
            process, current = workers.pop(sentinel)
            process.join()
            if process.exitcode:
                with failed.get_lock():
                    failed.value += 1
                if current.value >= 0:
                    statements = []
                    # The fault may be in writing the program, which the worker has then printed.
                    with contextlib.suppress(Exception):
                        statements, _ = program(current.value, options)
                    report(current.value, statements, f"the process ended with {process.exitcode}")
                    launch()
        seconds = time.monotonic() - start
        counts = f"{finished.value} programs, {failed.value} failed"
        print(
            f"{options.platform}: {counts}, {seconds:.0f} s",
            flush=True,
        )
    return 1 if failed.value else 0


if __name__ == "__main__":
    sys.exit(main())

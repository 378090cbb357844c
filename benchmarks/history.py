"""`python -m benchmarks.history`: what default history costs the whole programs, in processor time.

Each is run in a new process with history off, then on. The least of some rounds counts.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy

import lazytensor as lt

from . import everyday, npbench
from .tables import markdown

_REPEATS, _ENOUGH_SECONDS = 3, 0.5


def _own(program, limit):
    lt.settings.history_limit = limit
    start = time.process_time()
    found = program(lt)
    lt.enqueue(*(found if type(found) is tuple else [found]))[0].wait()
    return time.process_time() - start


def _theirs(case, limit):
    """As in NPBench's own table, the first call is left out."""
    lt.settings.history_limit = limit
    path, preset = case
    sys.path.insert(0, str(path.parents[1]))
    info = json.loads(path.read_text())["benchmark"]
    given = npbench._arguments(info, preset)
    function, put, wait = npbench._prepared(info, lt.__name__)
    times = []
    while len(times) <= _REPEATS and sum(times[1:]) < _ENOUGH_SECONDS:
        arguments = [put(each) if isinstance(each, numpy.ndarray) else each for each in given]
        start = time.process_time()
        found = function(*arguments)
        found = (*arguments, *(found if type(found) is tuple else [found]))
        wait([each for each in found if isinstance(each, lt.Tensor)])
        times.append(time.process_time() - start)
    return min(times[1:])


def _in_new_process(*call):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(*call).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--npbench", type=Path, help="time this checkout of NPBench")
    parser.add_argument("--preset", default="M")
    parser.add_argument("--only", nargs="*", help="the names of some programs")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    programs = {each.__name__: (_own, each) for each in everyday.PROGRAMS}
    if given.npbench:
        paths = sorted(given.npbench.glob("bench_info/*.json"))
        programs = {path.stem: (_theirs, (path, given.preset)) for path in paths}
    rows, ratios = [], []
    for name in given.only or programs:
        rounds = [
            [_in_new_process(*programs[name], limit) for limit in (0, None)]
            for _ in range(given.rounds)
        ]
        off, on = map(min, zip(*rounds, strict=True))
        ratios.append(on / off)
        rows.append([name, f"{off * 1e3:.1f}", f"{on * 1e3:.1f}", f"{on / off:.2f}"])
        print(*rows[-1], file=sys.stderr)
    rows.append(["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"])
    print(markdown(["ms", "history off", "on", "ratio"], rows))


if __name__ == "__main__":
    main()

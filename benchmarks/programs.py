"""`python -m benchmarks.programs`: whole NumPy programs, unchanged, under automatic selection.

Each run is a new process, timed from after its imports, first with an empty kernel cache.
"""

import argparse
import importlib
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy

from . import everyday, npbench
from .tables import markdown


def _run(program, module):
    np = importlib.import_module(module)
    start = time.perf_counter()
    found = program(np)
    arrays = [numpy.array(each) for each in (found if type(found) is tuple else [found])]
    return time.perf_counter() - start, numpy.concatenate([each.ravel() for each in arrays])


def _in_new_process(program, module):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, program, module).result()


def own_table(only=None, rounds=3):
    rows, ratios = [], []
    for program in everyday.PROGRAMS:
        if only and program.__name__ not in only:
            continue
        times = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as cache:
                os.environ["LAZYTENSOR_CACHE_DIR"] = cache
                runs = [_in_new_process(program, m) for m in ("numpy", "lazytensor", "lazytensor")]
            for _, result in runs[1:]:
                numpy.testing.assert_allclose(result, runs[0][1], rtol=1e-6, atol=1e-9)
            times.append([seconds for seconds, _ in runs])
        plain, *ours = map(statistics.median, zip(*times, strict=True))
        rows.append(
            [program.__name__, f"{plain:.2f}", *(f"{s:.2f} ({plain / s:.2f}x)" for s in ours)]
        )
        ratios.append([plain / seconds for seconds in ours])
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    rows.append(["geometric mean", "", *(f"{mean:.2f}x" for mean in means)])
    return markdown(["seconds", "NumPy", "empty cache", "warm cache"], rows)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    parser.add_argument("--npbench", type=Path, help="time this checkout of NPBench instead")
    parser.add_argument("--preset", default="M", choices=["S", "M", "L"])
    parser.add_argument("--against", default="numpy", choices=npbench.TABLES)
    parser.add_argument("--jobs", type=int, default=1, help="programs that get ready at once")
    parser.add_argument("--peers", nargs="*", default=[], choices=npbench.PORTS)
    parser.add_argument("--only", nargs="*", help="the names of some programs")
    parser.add_argument("--patience", type=float, default=120, help="seconds for each system")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each of our own programs")
    options = parser.parse_args()
    if options.npbench is None:
        print(own_table(options.only, options.rounds))
        if not options.only:
            from . import statements

            print("\n" + statements.table())
    else:
        setup = npbench.Setup(
            options.npbench.resolve(), options.preset, options.patience, options.jobs
        )
        print(npbench.TABLES[options.against](setup, options.peers, options.only))


if __name__ == "__main__":
    main()

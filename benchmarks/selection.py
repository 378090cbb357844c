"""`python -m benchmarks.selection`: automatic selection against each platform by name.

Inputs start on the host and the result ends there. A *one-off* is the first evaluation in a new
process with an empty kernel cache; *repeated* is the median once the choice has settled.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import lazytensor as lt

from .workloads import WORKLOADS

NAMES = "gelu", "polynomial", "softmax", "stencil"
MODES = "one-off", "repeated"
_MOST_REPEATS = 10_000
# Seconds. Every platform is timed for as long: the best of shorter windows would be luckier.
_NAMED_SETTLING, _WINDOW = 0.1, 0.3


def _time(name, size, platform, settling):
    arrays = WORKLOADS[name].inputs(size)
    tensors = [lt.asarray(array, copy=False) for array in arrays]
    lt.settings.platform = platform

    def once():
        start = time.perf_counter()
        WORKLOADS[name].function(lt, *tensors).numpy()
        return time.perf_counter() - start

    def repeat(seconds):
        times, spent = [once()], 0
        while len(times) < 5 or (spent < seconds and len(times) < _MOST_REPEATS):
            times.append(once())
            # A call that starts a platform up is no repeat.
            spent += min(times[-2:])
        return statistics.median(times)

    with tempfile.TemporaryDirectory() as cache:
        os.environ["LAZYTENSOR_CACHE_DIR"] = os.environ["POCL_CACHE_DIR"] = cache
        first = once()
        repeat(settling)
        return first, repeat(_WINDOW)


def _measure(pool, point, platforms, options):
    """Each platform's best one-off and repeated times. One that is far behind has one round."""
    found = dict.fromkeys(platforms, np.full(2, np.inf))
    for _ in range(options.rounds):
        best = np.min([found[platform] for platform in options.platforms], axis=0)
        for platform in platforms:
            if platform == "auto" or any(found[platform] <= 2 * best):
                settling = options.settling if platform == "auto" else _NAMED_SETTLING
                times = pool.submit(_time, *point, platform, settling).result()
                found[platform] = np.minimum(found[platform], times)
    return found


def draw(found, name, sizes, platforms, path):
    from matplotlib.figure import Figure

    picture = Figure((8, 3.4), layout="constrained")
    for k, axes in enumerate(picture.subplots(1, 2, sharey=True)):
        for platform in platforms:
            times = [found[name, size, platform][k] for size in sizes]
            axes.loglog(sizes, times, "ko" if platform == "auto" else "-", label=platform)
        axes.set(title=f"{name}, {MODES[k]}", xlabel="elements", ylabel="" if k else "seconds")
    axes.legend()
    picture.savefig(path)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.selection", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="workloads")
    parser.add_argument("--platforms", nargs="+", default=["host", "native"])
    parser.add_argument("--powers", nargs="+", type=int, default=range(1, 9), help="of ten")
    parser.add_argument("--settling", type=float, default=3.0, help="seconds for auto to settle")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each; the best counts")
    parser.add_argument("--chart", help="draw the crossovers here")
    options = parser.parse_args()
    sizes, platforms = [10**power for power in options.powers], [*options.platforms, "auto"]
    points = [(name, size) for name in options.names for size in sizes]
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        found = {}
        for point in points:
            for platform, times in _measure(pool, point, platforms, options).items():
                found[*point, platform] = times
            listed = (f"{p} {found[*point, p][0]:.2e} {found[*point, p][1]:.2e}" for p in platforms)
            print(*point, *listed, file=sys.stderr, flush=True)
    for k, mode in enumerate(MODES):
        best = {p: min(found[*p, name][k] for name in options.platforms) for p in points}
        ratios = {p: found[*p, "auto"][k] / best[p] for p in points}
        close = np.mean([ratio <= 1.3 for ratio in ratios.values()])
        worst = ", ".join(
            f"{p[0]} {p[1]:.0e}: {ratios[p]:.2f}x" for p in sorted(points, key=ratios.get)[-5:]
        )
        print(f"{mode}: {close:.0%} of {len(points)} points within 1.3x of best. Worst: {worst}")
    if options.chart:
        draw(found, options.names[0], sizes, platforms, options.chart)


if __name__ == "__main__":
    main()

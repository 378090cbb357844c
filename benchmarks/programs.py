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

from . import npbench
from .tables import markdown


def heat(np):
    """200 steps on a 1000 x 1000 plate."""
    u = np.zeros((1000, 1000))
    u[0, :] = 100.0
    for _ in range(200):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] = u[1:-1, 1:-1] + 0.2 * (around - 4 * u[1:-1, 1:-1])
    return u


def conjugate_gradients(np):
    """A shifted Poisson problem on 10^6 unknowns."""

    def apply(v):
        result = 4.01 * v
        result[1:, :] -= v[:-1, :]
        result[:-1, :] -= v[1:, :]
        result[:, 1:] -= v[:, :-1]
        result[:, :-1] -= v[:, 1:]
        return result

    r = np.asarray(numpy.random.default_rng(0).random((1000, 1000)))
    x, p, squared = np.zeros_like(r), r.copy(), np.sum(r * r)
    while np.sqrt(squared) > 1e-4:
        q = apply(p)
        step = squared / np.sum(p * q)
        x += step * p
        r -= step * q
        previous, squared = squared, np.sum(r * r)
        p = r + (squared / previous) * p
    return x


def k_means(np):
    """30 rounds on 10^5 points of 8 coordinates, with 16 centres."""
    points = np.asarray(numpy.random.default_rng(0).normal(size=(100_000, 8)))
    centres = points[:16].copy()
    for _ in range(30):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        members = (distances.argmin(axis=1)[:, None] == np.arange(16)).astype(points.dtype)
        centres = members.T @ points / members.sum(axis=0)[:, None]
    return centres


def _run(program, module):
    np = importlib.import_module(module)
    start = time.perf_counter()
    result = numpy.array(program(np))
    return time.perf_counter() - start, result


def _in_new_process(program, module):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, program, module).result()


def own_table():
    rows = []
    for program in (heat, conjugate_gradients, k_means):
        times = []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as cache:
                os.environ["LAZYTENSOR_CACHE_DIR"] = cache
                runs = [_in_new_process(program, m) for m in ("numpy", "lazytensor", "lazytensor")]
            for _, result in runs[1:]:
                numpy.testing.assert_allclose(result, runs[0][1], rtol=1e-6, atol=1e-9)
            times.append([seconds for seconds, _ in runs])
        plain, *ours = map(statistics.median, zip(*times, strict=True))
        rows.append(
            [program.__name__, f"{plain:.2f}", *(f"{s:.2f} ({plain / s:.1f}x)" for s in ours)]
        )
    return markdown(["seconds", "NumPy", "empty cache", "warm cache"], rows)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    parser.add_argument("--npbench", type=Path, help="time this checkout of NPBench instead")
    parser.add_argument("--preset", default="M", choices=["S", "M", "L"])
    parser.add_argument("--peers", nargs="*", default=[], choices=npbench.PORTS)
    parser.add_argument("--only", nargs="*", help="the names of some programs")
    parser.add_argument("--patience", type=float, default=120, help="seconds for each system")
    options = parser.parse_args()
    if options.npbench is None:
        print(own_table())
    else:
        chosen = options.preset, options.peers, options.only, options.patience
        print(npbench.table(options.npbench.resolve(), *chosen))


if __name__ == "__main__":
    main()

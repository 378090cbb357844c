"""Measures streaming past memory, scaling over Dask workers, and planning for a terabyte.

Run as `python -m benchmarks.streaming [file] [scaling] [planning]`. Each timing is taken in a
process of its own, so that its peak resident memory is its own too.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lazytensor as lt

COLUMNS = 10_000
CHECKED_ROWS = 64


def smoothed(x):
    """Standardise the columns, then apply a five-point stencil."""
    u = (x - x.mean(axis=0)) / x.std(axis=0)
    return 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[1:-1, 1:-1])


def with_lazytensor(source, target):
    lt.save(target, smoothed(lt.load(source)))


def with_dask(source, target):
    """Dask's threads, with its default chunk size cut along rows, as suits this file."""
    import dask.array

    mapped = np.load(source, mmap_mode="r")
    result = smoothed(dask.array.from_array(mapped, chunks=("auto", -1), name=False))
    output = np.lib.format.open_memmap(target, "w+", result.dtype, result.shape)
    dask.array.store(result, output, lock=False)


def planned(source, target):
    """Everything that the client does before a terabyte's first tile runs."""
    with cluster(1) as started, started.get_client(), lt.use_platform("dask"):
        before, start = peak_bytes(), time.perf_counter()
        result = smoothed(lt.load(source))
        lt.plan(result)
        figures = {"plan_seconds": time.perf_counter() - start, "plan_bytes": peak_bytes() - before}
        start = time.perf_counter()
        tasks = len(result.to_dask().dask)
        seconds = time.perf_counter() - start
    return figures | {
        "tasks": tasks,
        "graph_seconds": seconds,
        "graph_bytes": peak_bytes() - before,
    }


CHILDREN = {"lazytensor": with_lazytensor, "dask.array": with_dask, "planned": planned}


def peak_bytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def in_child(name, source, target, limit):
    command = [sys.executable, "-m", "benchmarks.streaming", "--child", name, source, target]
    environment = os.environ | {"LAZYTENSOR_MEMORY_LIMIT": limit}
    return json.loads(subprocess.check_output(command, env=environment))


def write_input(path, rows):
    """A file of noise whose columns differ, and its columns' float64 means and deviations."""
    rng = np.random.default_rng(0)
    scale = np.linspace(1, 3, COLUMNS, dtype=np.float32)
    sums, squares = np.zeros(COLUMNS), np.zeros(COLUMNS)
    with open(path, "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, COLUMNS)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, rows, 500):
            block = rng.random((min(500, rows - start), COLUMNS), np.float32) * scale
            block.tofile(file)
            sums += block.sum(0, dtype=np.float64)
            squares += np.square(block, dtype=np.float64).sum(0)
    mean = sums / rows
    return mean, np.sqrt(squares / rows - mean**2)


def largest_error(source, target, mean, deviation):
    """The error against float64, over bands of rows from all along the file."""
    x, y = np.load(source, mmap_mode="r"), np.load(target, mmap_mode="r")
    assert y.shape == (len(x) - 2, COLUMNS - 2)
    worst = 0.0
    for start in np.linspace(0, len(y) - CHECKED_ROWS, 100).astype(int):
        u = (x[start : start + CHECKED_ROWS + 2] - mean) / deviation
        total = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[1:-1, 1:-1]
        worst = np.maximum(worst, np.abs(y[start : start + CHECKED_ROWS] - 0.2 * total).max())
    return worst


def measure_file(options, folder):
    source, target = folder / "input.npy", folder / "output.npy"
    moments = write_input(source, int(options.gigabytes * 1e9) // (4 * COLUMNS))
    runs = {"lazytensor": [], "dask.array": []}
    for _ in range(options.repeats):
        for name, found in runs.items():
            # Neither waits for the disk, so neither may be slowed by what the other left to write.
            os.sync()
            figures = in_child(name, source, target, options.limit)
            found.append(figures | {"error": largest_error(source, target, *moments)})
            target.unlink()
    source.unlink()
    print(f"\n{options.gigabytes:g} GB, limit {options.limit}, {options.repeats} runs each\n")
    print("| | Median time | Range | Peak resident | Largest error |\n|---|---|---|---|---|")
    medians = []
    for name, found in runs.items():
        seconds = [run["seconds"] for run in found]
        medians.append(statistics.median(seconds))
        peak, error = (np.max([run[key] for run in found]) for key in ("peak_bytes", "error"))
        spread = f"{min(seconds):.1f} to {max(seconds):.1f} s"
        print(f"| {name} | {medians[-1]:.1f} s | {spread} | {peak / 1e9:.2f} GB | {error:.1e} |")
    print(f"\nlazytensor is {medians[1] / medians[0]:.2f}x dask.array")


def cluster(workers):
    from distributed import LocalCluster

    return LocalCluster(
        host="127.0.0.1", dashboard_address=None, n_workers=workers, threads_per_worker=1
    )


def option_price(paths):
    """A Monte Carlo estimate, which reads nothing and returns one number."""
    growth = lt.exp(0.2 * lt.random.counter_rng(1).standard_normal(paths) - 0.02)
    return lt.maximum(growth - 1, 0).mean().item()


def measure_scaling(options, folder):
    paths = int(options.paths)
    print(f"\n{paths:.0e} paths, {options.repeats} runs each after one that compiles\n")
    print("| One-thread workers | Median time | Result |\n|---|---|---|")
    medians = []
    for workers in (1, 2):
        seconds = []
        with cluster(workers) as started, started.get_client(), lt.use_platform("dask"):
            for _ in range(1 + options.repeats):
                start = time.perf_counter()
                price = option_price(paths)
                seconds.append(time.perf_counter() - start)
        medians.append(statistics.median(seconds[1:]))
        print(f"| {workers} | {medians[-1]:.2f} s | {price!r} |")
    print(f"\ntwo workers are {medians[0] / medians[1]:.2f}x one")


def measure_planning(options, folder):
    source = folder / "sparse.npy"
    np.lib.format.open_memmap(source, "w+", np.float32, (10**12 // (4 * COLUMNS), COLUMNS))
    found = in_child("planned", source, source, options.limit)
    source.unlink()
    print("\n| For a 1 TB input | Time | Added resident |\n|---|---|---|")
    steps = {"plan": "building and planning", "graph": f"`to_dask`, {found['tasks']:,} tasks"}
    for key, label in steps.items():
        print(
            f"| {label} | {found[f'{key}_seconds']:.2f} s | {found[f'{key}_bytes'] / 1e6:.0f} MB |"
        )


MEASUREMENTS = {"file": measure_file, "scaling": measure_scaling, "planning": measure_planning}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(MEASUREMENTS)}; default all")
    parser.add_argument("--gigabytes", type=float, default=8, help="the input file's size")
    parser.add_argument("--limit", default="512MiB", help="lazytensor's memory limit")
    parser.add_argument("--paths", type=float, default=1e9, help="the size of the scaling job")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", help="where the files go: it needs twice the input's size")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(MEASUREMENTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    if options.child:
        name, *paths = options.child
        if name == "dask.array":
            import dask.array  # noqa: F401
        start = time.perf_counter()
        figures = CHILDREN[name](*paths) or {}
        seconds = time.perf_counter() - start
        print(json.dumps(figures | {"seconds": seconds, "peak_bytes": peak_bytes()}))
        return
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for part in options.parts or MEASUREMENTS:
            MEASUREMENTS[part](options, Path(folder))


if __name__ == "__main__":
    main()

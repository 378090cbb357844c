"""`python -m benchmarks`: the workloads, timed beside whichever peers are installed."""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np

from . import cases, expressions, tables
from .comparison import compare
from .systems import ON_CPU, ON_GPU
from .workloads import CPU_SIZE, GPU_SIZE


def copy_bandwidth(gpu: bool, size: int) -> float:
    """Bytes read plus bytes written in a second, by a copy between arrays that exist already."""
    xp = __import__("cupy") if gpu else np
    source, target = xp.ones(size, "float32"), xp.ones(size, "float32")
    parts = 1 if gpu else len(os.sched_getaffinity(0))
    pairs = xp.array_split(target, parts), xp.array_split(source, parts)

    def seconds(copy: Callable[..., object]) -> float:
        start = time.perf_counter()
        list((map if gpu else pool.map)(copy, *pairs))
        if gpu:
            xp.cuda.Stream.null.synchronize()
        return time.perf_counter() - start

    # On some CPUs `memcpy` is much slower than a plain loop.
    ways = xp.copyto, lambda to, values: xp.negative(values, out=to)
    with ThreadPoolExecutor(parts) as pool:
        least = min(statistics.median(seconds(copy) for _ in range(21)) for copy in ways)
    return 2 * source.nbytes / least


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="rows to time (default: all)")
    parser.add_argument("--gpu", action="store_true", help="compare on a CUDA GPU")
    parser.add_argument("--size", type=int, help="elements in the largest array")
    parser.add_argument("--systems", nargs="+", help="the first is the reference for results")
    parser.add_argument("--usual", action="store_true", help="skip the odd shapes and dtypes")
    parser.add_argument("--programs", action="store_true", help="also whole programs, small arrays")
    parser.add_argument(
        "--expressions", action="store_true", help="time masks, scans, searches ... instead"
    )
    parser.add_argument(
        "--dtype", default="float64", choices=["float32", "float64"], help="of the expressions"
    )
    parser.add_argument("--json", type=Path, help="write all the figures here")
    parser.add_argument("--chart", help="draw the leads here")
    options = parser.parse_args()

    if options.expressions:
        if unknown := set(options.names) - set(expressions.EXPRESSIONS):
            parser.error(f"{', '.join(unknown)}: choose among {', '.join(expressions.EXPRESSIONS)}")
        size = options.size or (expressions.GPU_SIZE if options.gpu else expressions.CPU_SIZE)
        systems = ["CuPy", "cuda", "opencl"] if options.gpu else ["NumPy", "auto"]
        print(expressions.table(options.names, options.systems or systems, size, options.dtype))
        return
    size = options.size or (GPU_SIZE if options.gpu else CPU_SIZE)
    chosen = cases.usual(size) + ([] if options.usual else cases.unusual(size, halves=options.gpu))
    chosen = [case for case in chosen if case.workload in options.names or not options.names]
    systems = options.systems or list(ON_GPU if options.gpu else ON_CPU)
    ours = next(name for name in systems if name.startswith(("native", "cuda", "opencl", "host")))
    bandwidth = copy_bandwidth(options.gpu, size)
    # Empty kernel caches make the first calls real ones.
    with tempfile.TemporaryDirectory() as cache:
        for system in ("LAZYTENSOR", "TORCHINDUCTOR", "POCL"):
            os.environ[f"{system}_CACHE_DIR"] = os.path.join(cache, system)
        rows, versions = compare(chosen, systems, options.gpu)
    if options.json:
        figures = {"rows": list(map(asdict, rows)), "versions": versions, "bandwidth": bandwidth}
        options.json.write_text(json.dumps(figures, indent=1))

    print(*(f"{name}: {version}" for name, version in versions.items()), sep="\n")
    print(f"A copy moves {bandwidth / 1e9:.1f} GB/s. `lead` and `of copy` are those of `{ours}`.\n")
    usual = [row for row, case in zip(rows, chosen, strict=True) if not case.variant]
    for group in filter(None, (usual, [row for row in rows if row not in usual])):
        print(tables.report(group, ours, bandwidth), end="\n\n")
    for name in versions:
        firsts = [row.first[name] for row in usual if name in row.first] or [float("nan")]
        print(f"First call, median: {name} {statistics.median(firsts):.2f} s")
    if options.chart:
        tables.chart(usual, ours, versions[ours], options.chart)
    if options.programs:
        from . import programs, small

        print(programs.own_table())
        small.main()


if __name__ == "__main__":
    main()

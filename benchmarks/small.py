"""`python -m benchmarks.small`: what laziness costs on small arrays, and how work scales."""

import os
import statistics
import subprocess
import sys
import tempfile
import timeit
import tracemalloc

import numpy as np

import lazytensor as lt
from lazytensor.runtime.pool import host_pool

from .tables import figure, markdown
from .workloads import CPU_SIZE, WORKLOADS


def twenty_ops(xp, a, b):
    for _ in range(4):
        a = xp.sqrt(a * b + 1.0) - b / 3.0
    return a


def typical(call, number):
    return statistics.median(timeit.repeat(call, number=number, repeat=15)) / number


def overheads():
    rows, fast = [], lt.jit(lambda a, b: twenty_ops(lt, a, b))
    for size in (100, 10**4, 10**5, 10**6, 10**7):
        arrays = np.random.default_rng(0).random((2, size))
        tensors, number = list(map(lt.asarray, arrays)), min(10**7 // size, 300)
        calls = (
            lambda arrays=arrays: twenty_ops(np, *arrays),
            lambda tensors=tensors: twenty_ops(lt, *tensors).numpy(),
            lambda tensors=tensors: fast(*tensors).numpy(),
        )
        for call in calls:
            np.testing.assert_array_equal(call(), calls[0]())
        plain, *ours = (typical(call, number) for call in calls)
        rows.append([f"{size:,}", figure(1e6 * plain), *(f"{s / plain:.2f}" for s in ours)])
    return markdown(["elements", "NumPy, µs", "lazy / NumPy", "jit / NumPy"], rows)


def scaling():
    def chain(ops, size):
        start = lt.asarray(np.ones(size, np.float32))

        def run():
            x = start
            for _ in range(ops // 2):
                x = x * 0.5 + start
            x.enqueue("native").wait()

        run()
        return typical(run, 1)

    return (
        f"Ten times the ops (100 to 1,000) cost {chain(1000, 10**6) / chain(100, 10**6):.1f}x; "
        f"ten times the elements (10^7 to 10^8) cost {chain(10, 10**8) / chain(10, 10**7):.1f}x."
    )


def extra_memory():
    """The most that any workload allocates beyond its result, as a share of inputs and result."""
    shares = {}
    for name, workload in WORKLOADS.items():
        tensors = list(map(lt.asarray, workload.inputs(CPU_SIZE)))
        workload.function(lt, *tensors).enqueue("native")
        host_pool.clear()
        tracemalloc.start()
        result = workload.function(lt, *tensors).enqueue("native")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        shares[name] = peak - result.nbytes, sum(t.nbytes for t in tensors) + result.nbytes
        del result
    worst = sorted(shares, key=lambda name: -shares[name][0] / shares[name][1])[:3]
    listed = (f"{n} {shares[n][0] / shares[n][1]:.1%} ({shares[n][0] >> 10} KiB)" for n in worst)
    return f"Memory beyond inputs and result, the three largest shares: {', '.join(listed)}."


def import_time():
    """With bytecode, as after an installation, whatever this process's environment says."""

    program = "import numpy, time; t = time.time(); import lazytensor; print(time.time() - t)"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-X", f"pycache_prefix={folder}", "-c", program]
        times = [float(subprocess.check_output(command, env=environment)) for _ in range(11)]
    extra = statistics.median(times)
    return f"`import lazytensor` adds {1e3 * extra:.0f} ms to NumPy's import."


def main():
    for section in (overheads, scaling, extra_memory, import_time):
        print(section(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()

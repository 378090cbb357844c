"""`python -m benchmarks.details`: a GPU's matrix product, launch cost and transfers."""

import os
import statistics
import time
from importlib.util import find_spec

import numpy as np

import lazytensor as lt


def median_seconds(work, runs=9):
    work()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def resident(array, platform):
    tensor = lt.asarray(array) * 1
    tensor.enqueue(platform).wait()
    return tensor


def product(platform, side=4096):
    array = np.random.default_rng(0).random((side, side), np.float32)
    a = resident(array, platform)
    np.testing.assert_allclose((a @ a).enqueue(platform).numpy()[::99], array[::99] @ array, 1e-4)
    return 2 * side**3 / median_seconds(lambda: (a @ a).enqueue(platform).wait())


def call_cost(fast, x, calls=200):
    """Host time for a jitted call of one kernel, which is not waited for."""

    def run():
        for _ in range(calls):
            fast(x)

    return median_seconds(run, 101) / calls


def one_kernel(x):
    return x * 2.0 + x


def own_call_cost(platform):
    with lt.use_platform(platform):
        return call_cost(lt.jit(one_kernel), resident(np.ones(1000, np.float32), platform))


def peers_call_costs():
    if find_spec("torch"):
        import torch

        yield "torch.compile", call_cost(torch.compile(one_kernel), torch.ones(1000, device="cuda"))
    if find_spec("jax"):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        yield "jax.jit", call_cost(jax.jit(one_kernel), jax.numpy.ones(1000))


def transfers(platform):
    array = np.ones(1 << 26, np.float32)
    x = resident(array, platform)
    up = median_seconds(lambda: lt.asarray(array, copy=False).enqueue(platform).wait(), 3)
    down = median_seconds(lambda: (x + 1).enqueue(platform).numpy(), 3)
    return array.nbytes / up, array.nbytes / down


def main():
    for platform in lt.Platform.available():
        if platform.memory != "host" and platform.name != "dask":
            call, (up, down) = own_call_cost(platform), transfers(platform)
            print(
                f"{platform.device}: 4096^3 product {product(platform) / 1e12:.1f} TFLOP/s, "
                f"jitted call {1e6 * call:.1f} µs, "
                f"upload {up / 1e9:.1f} GB/s, download {down / 1e9:.1f} GB/s",
                flush=True,
            )
    for name, seconds in peers_call_costs() if "cuda" in lt.Platform.available() else ():
        print(f"{name}: jitted call {1e6 * seconds:.1f} µs")


if __name__ == "__main__":
    main()

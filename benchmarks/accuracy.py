"""The worst error of each inexact function, in units in the last place (ULP).

    python -m benchmarks.accuracy --platform native --platform opencl

The reference is NumPy in a wider dtype: float64 for float32, and long double for float64.
"""

import argparse

import numpy as np

import lazytensor as lt
from lazytensor.ops.table import TABLE

WIDER = {np.float32: np.float64, np.float64: np.longdouble}
FUNCTIONS = [row.function for row in TABLE.values() if row.call and row.name != "float_power"]
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.0, 3.0, -3.0, np.inf, -np.inf, np.nan]


def inputs(dtype, count, seed):
    """Numbers from every binade, with more where functions bend, overflow, or cross zero."""
    rng, limits, share = np.random.default_rng(seed), np.finfo(dtype), count // 8
    signs = rng.choice([-1, 1], share)
    kinds = [
        rng.integers(0, 256, 2 * share * limits.bits // 8, np.uint8).view(dtype),
        signs * 2 ** rng.uniform(-30, 30, share),
        rng.uniform(-1, 1, share),
        rng.uniform(-12, 12, share),
        rng.uniform(-1.2, 1.2, share) * limits.maxexp,
        signs * (1 + rng.normal(size=share) * 2 ** rng.uniform(-limits.nmant, 0, share)),
        np.rint(signs * 2 ** rng.uniform(0, 24, share)) * (np.pi / 2),
    ]
    edges = np.array([*EDGES, limits.max, -limits.max, limits.tiny, limits.smallest_subnormal])
    pairs = np.meshgrid(edges, edges)[seed % 2].ravel()
    return np.concatenate([pairs, rng.permutation(np.concatenate(kinds))]).astype(dtype)


def errors(found, exact):
    """Each error in ULP. An infinity or a NaN that is out of place is an infinite error."""
    limits, nearest = np.finfo(found.dtype), exact.astype(found.dtype)
    unit = np.spacing(np.minimum(np.abs(nearest), np.nextafter(limits.max, 0)))
    # An overflow counts as the next number after the largest.
    beyond = exact.dtype.type(2) ** limits.maxexp
    gap = np.abs(np.clip(found.astype(exact.dtype), -beyond, beyond) - exact) / unit
    agreed = (found == nearest) & np.isinf(found) | np.isnan(found) & np.isnan(nearest)
    return np.where(agreed, 0, np.where(np.isnan(gap), np.inf, gap))


@np.errstate(all="ignore")
def measure(platform, dtype, count):
    """For each function, its worst error and the operands that give it."""
    operands = [inputs(dtype, count, seed) for seed in range(2)]
    tensors = [lt.asarray(operand) for operand in operands]
    results = [getattr(lt, f.__name__)(*tensors[: f.nin]) for f in FUNCTIONS]
    worst = {}
    for function, buffer in zip(FUNCTIONS, lt.enqueue(*results, platform=platform), strict=True):
        given = operands[: function.nin]
        exact = function(*(operand.astype(WIDER[dtype]) for operand in given))
        gaps = errors(buffer.numpy(), exact)
        at = gaps.argmax()
        worst[function.__name__] = float(gaps[at]), tuple(float(each[at]) for each in given)
    return worst


def dtypes():
    """Those that this machine has a wider dtype to judge by."""
    return [dtype for dtype, wide in WIDER.items() if np.finfo(wide).eps < np.finfo(dtype).eps]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", action="append", help="may be repeated; by default, all")
    parser.add_argument("--samples", type=int, default=2**17, help="for each function and dtype")
    parser.add_argument("--where", action="store_true", help="show each error's operands")
    options = parser.parse_args()
    names = options.platform or [p.name for p in lt.Platform.available() if p.name != "dask"]
    columns = {
        f"{name} {dtype.__name__}": measure(name, dtype, options.samples)
        for dtype in dtypes()
        for name in names
    }
    print(f"| Function | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for function in FUNCTIONS:
        found = (column[function.__name__] for column in columns.values())
        cells = (f"{error:.1f}" + f" at {at}" * options.where for error, at in found)
        print(f"| `{function.__name__}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

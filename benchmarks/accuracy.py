"""The worst error of each inexact function, in units in the last place (ULP).

    python -m benchmarks.accuracy --platform native --platform opencl

The reference is NumPy in a wider dtype: float64 for float32, and long double for float64. For
`--kind special` it is mpmath, which takes about a millisecond a sample.
"""

import argparse
import functools
import itertools

import numpy as np

import lazytensor as lt
from lazytensor.ops.table import TABLE
from lazytensor.runtime import selector

WIDER = {np.float32: np.float64, np.float64: np.longdouble}
FUNCTIONS = [row.function for row in TABLE.values() if row.call and row.name != "float_power"]
# NumPy's own formulas for the others lose digits, and ours follow them.
COMPLEX_FUNCTIONS = [
    row.function
    for row in TABLE.values()
    if row.parts and row.name not in ("pow", "float_power", "exp2", "expm1", "log1p")
]
# Each special function's definition in mpmath, and the stretches of arguments that it is tried on.
SPECIAL = {
    "erf": (lambda m, x: m.erf(x), [(-6, 6)]),
    "erfc": (lambda m, x: m.erfc(x), [(-6, 6), (0, 27)]),
    "erfinv": (lambda m, x: m.erfinv(x), [(-1, 1), (0.999, 1), (1 - 1e-12, 1)]),
    "ndtr": (lambda m, x: m.ncdf(x), [(-6, 6), (-38, 0)]),
    "expit": (lambda m, x: 1 / (1 + m.exp(-x)), [(-6, 6), (-700, 40)]),
    "logit": (lambda m, x: m.log(x / (1 - x)), [(0, 1), (0.499, 0.501)]),
    "xlogy": (lambda m, x: x * m.log(x), [(0, 3), (0, 1e9)]),
    "gamma": (lambda m, x: m.gamma(x), [(-12, 12), (-35, 35), (-170, 170)]),
    "gammaln": (lambda m, x: m.loggamma(x), [(0, 3), (0, 30), (0, 1e9)]),
    "digamma": (lambda m, x: m.digamma(x), [(0, 3), (0, 30), (0, 1e9)]),
    "i0": (lambda m, x: m.besseli(0, x), [(-30, 30), (0, 700)]),
}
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


@np.errstate(all="ignore")
def measure_complex(platform, dtype, count):
    """The same for complex functions, in units of the result's larger part, where it is finite."""
    z = np.stack([inputs(dtype, count, seed) for seed in range(2)], -1)
    z = z.view(np.result_type(dtype, 1j))[:, 0]
    # As in NumPy, the sign and the reciprocal need a size that is a normal number.
    z = z[(np.finfo(dtype).tiny < abs(z)) & (abs(z) < np.finfo(dtype).max / 2)]
    tensor, worst = lt.asarray(z), {}
    results = [getattr(lt, f.__name__)(tensor) for f in COMPLEX_FUNCTIONS]
    for f, buffer in zip(COMPLEX_FUNCTIONS, lt.enqueue(*results, platform=platform), strict=True):
        exact = f(z.astype(np.result_type(WIDER[dtype], 1j)))
        unit = np.spacing(np.maximum(abs(exact.real), abs(exact.imag)).astype(dtype))
        gaps = np.nan_to_num(abs(buffer.numpy() - exact) / unit, nan=np.inf)
        at = np.where(np.isfinite(unit), gaps, 0).argmax()
        worst[f.__name__] = float(gaps[at]), complex(z[at])
    return worst


@functools.cache
def _special_cases(name, dtype, count):
    import mpmath

    (definition, stretches), rng = SPECIAL[name], np.random.default_rng(0)
    x = np.concatenate([rng.uniform(*ends, count // (len(stretches) + 1)) for ends in stretches])
    x = np.r_[x, 2 ** rng.uniform(-100, 0, count - len(x))].astype(dtype)
    x = x[(x > 0) & (x != 1) | (x != np.floor(x))]
    with mpmath.workdps(30):
        exact = [mpmath.nstr(definition(mpmath, mpmath.mpf(each)), 25) for each in x.tolist()]
    # SciPy gives zero for some subnormal results.
    normal = abs(exact := np.array(exact, np.longdouble)) >= np.finfo(dtype).tiny
    return x[normal], exact[normal]


@np.errstate(all="ignore")
def measure_special(platform, dtype, count):
    """The same for the special functions."""
    worst = {}
    for name in SPECIAL:
        x, exact = _special_cases(name, dtype, count)
        result = getattr(lt.special, name)(*[lt.asarray(x)] * (2 if name == "xlogy" else 1))
        gaps = errors(result.enqueue(platform).numpy(), exact)
        worst[name] = float(gaps.max()), float(x[gaps.argmax()])
    return worst


def dtypes():
    """Those that this machine has a wider dtype to judge by."""
    return [dtype for dtype, wide in WIDER.items() if np.finfo(wide).eps < np.finfo(dtype).eps]


def main():
    kinds = {"real": measure, "complex": measure_complex, "special": measure_special}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", action="append", help="may be repeated; by default, all")
    parser.add_argument("--kind", choices=kinds, default="real", help="of functions")
    parser.add_argument("--samples", type=int, help="for each function and dtype")
    parser.add_argument("--where", action="store_true", help="show each error's operands")
    parser.add_argument("--no-glibc", action="store_true", help="as on ARM, macOS and musl")
    options = parser.parse_args()
    if options.no_glibc:
        native = selector.named("native")
        native.dialect = type(native.dialect)(native.toolchain.predefined, library=None)
    names = options.platform or [p.name for p in lt.Platform.available() if p.name != "dask"]
    count = options.samples or ({"real": 2**17, "complex": 2**15, "special": 2**11}[options.kind])
    columns = {}
    for dtype, name in itertools.product(dtypes(), names):
        # Unless a platform is named, the small work of a loop goes to NumPy.
        with lt.use_platform(name):
            columns[f"{name} {dtype.__name__}"] = kinds[options.kind](name, dtype, count)
    print(f"| Function | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for function in next(iter(columns.values())):
        found = (column[function] for column in columns.values())
        cells = (f"{error:.1f}" + f" at {at}" * options.where for error, at in found)
        print(f"| `{function}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

"""Short expressions round NumPy's functions that are neither maps nor reductions.

Each is `function(xp, *arrays)`, and its parameters are named after the `INPUTS` that it takes.
"""

import importlib
import inspect
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np

from .tables import figure, markdown

CPU_SIZE = 2**22
GPU_SIZE = 2**25

# NumPy adds up a float32 scan one term after another, so it is itself this far off.
_TOLERANCES = {"float32": 2e-3, "float64": 1e-9}
_SAMPLES = 250_000
# Automatic selection starts a platform only for work that keeps coming back.
_WARM_RUNS, _WARM_SECONDS = 24, 0.4
_LEAST_RUNS, _MOST_RUNS, _SECONDS = 5, 41, 0.2
# Beside a GPU, this many processes prepare their rows side by side, and time them in turn.
_GPU_PROCESSES = 7

INPUTS = {
    "x": lambda rng, n: rng.random(n),
    "y": lambda rng, n: rng.random(n),
    "order": lambda rng, n: rng.permutation(n),
    "labels": lambda rng, n: rng.integers(0, 1000, n),
    "edges": lambda rng, n: np.sort(rng.random(256)),
    "heights": lambda rng, n: rng.random(256),
    "taps": lambda rng, n: rng.random(15),
    "wanted": lambda rng, n: rng.choice(1000, 50, replace=False),
    "counts": lambda rng, n: rng.integers(0, 3, n),
    "window": lambda rng, n: np.hanning(1024),
}
EXPRESSIONS = {}


def expression(function):
    EXPRESSIONS[function.__name__] = function
    return function


@expression
def gather(xp, x, order):
    return x[order] * 2 + x


@expression
def scatter(xp, x, order):
    y = xp.zeros_like(x)
    y[order] = x * 2
    return y


@expression
def mask(xp, x, y):
    return (x * y)[x > 0.5]


@expression
def add_at(xp, x, labels):
    totals = xp.zeros(1000, x.dtype)
    xp.add.at(totals, labels, x * 2)
    return totals


@expression
def bincount(xp, x, labels):
    return xp.bincount(labels, weights=x * 2)


@expression
def histogram(xp, x, y):
    return xp.histogram(x + y, 100, (0.0, 2.0))[0]


@expression
def cumsum(xp, x):
    return xp.cumsum(x * 2) + 1


@expression
def fft(xp, x):
    return xp.fft.irfft(xp.fft.rfft(x) * 0.5)


@expression
def interp(xp, x, edges, heights):
    return xp.interp(x * 0.9, edges, heights) + 1


@expression
def digitize(xp, x, edges):
    return xp.digitize(x * 0.9, edges) + 1


@expression
def convolve(xp, x, taps):
    return xp.convolve(x * 2, taps, "same") + 1


@expression
def complex_exp(xp, x, y):
    return xp.exp(1j * x - y) * y


@expression
def isin(xp, labels, wanted):
    return xp.isin(labels + 1, wanted)


@expression
def sort(xp, x):
    return xp.sort(x * 2) + 1


@expression
def argmax_of_rows(xp, x, y):
    return xp.argmax((x * y).reshape(-1, 1024), axis=1)


@expression
def einsum(xp, x, y):
    return xp.einsum("hid,hid->hi", x.reshape(8, -1, 64), y.reshape(8, -1, 64)) * 0.125


@expression
def nonzero(xp, x, y):
    return xp.nonzero(x * y > 0.5)[0]


@expression
def searchsorted(xp, x, edges):
    return xp.searchsorted(edges, x * x)


@expression
def unique(xp, labels):
    return xp.unique(labels // 3)


@expression
def repeat(xp, x, counts):
    return xp.repeat(x * 2, counts)


@expression
def choose(xp, x, y, counts):
    return xp.choose(counts, xp.stack([x, y, x * y]))


@expression
def unwrap(xp, x):
    return xp.unwrap(x * 6)


@expression
def fft_of_rows(xp, x, window):
    return xp.abs(xp.fft.rfft(x.reshape(-1, 1024) * window)) ** 2


@expression
def complex_log(xp, x, y):
    return xp.log(xp.sqrt(x + 1j * y) + 1)


def _special(xp):
    if xp.__name__ == "lazytensor":
        return xp.special
    return importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special")


@expression
def erf(xp, x):
    return 0.5 * x * (1 + _special(xp).erf(x * 4 - 2))


@expression
def gammaln(xp, x, labels):
    return labels * xp.log(x + 1) - x - _special(xp).gammaln(labels + x + 1)


class _Peer:
    """NumPy or CuPy."""

    def __init__(self, name):
        self.name, self.xp = name, __import__(name.lower())

    def put(self, array):
        return self.xp.array(array)

    def run(self, function, arrays):
        result = function(self.xp, *arrays)
        if self.xp is not np:
            self.xp.cuda.Stream.null.synchronize()
        return result

    def moved(self):
        return 0


class _Ours:
    """One of our platforms, or `auto`."""

    def __init__(self, name):
        import lazytensor

        self.name, self.xp = name, lazytensor

    def put(self, array):
        if self.name not in ("cuda", "opencl"):
            return self.xp.asarray(array)
        # A product stays on the device, where an input would be only a copy.
        return self.run(lambda xp: xp.asarray(array) * 1, [])

    def run(self, function, arrays):
        self.xp.settings.platform = self.name
        result = function(self.xp, *arrays)
        result.enqueue().wait()
        return result

    def moved(self):
        return self.xp.stats().transferred_bytes


def _seconds(system, function, arrays):
    start = time.perf_counter()
    system.run(function, arrays)
    return time.perf_counter() - start


def _warmed(system, function, arrays):
    """The shape of the result and evenly spaced elements, from the route that will be timed."""
    times = [0.0]
    while len(times) <= _WARM_RUNS and sum(times[2:]) < _WARM_SECONDS:
        times.append(_seconds(system, function, arrays))
        if isinstance(system, _Peer):
            break
    result = system.run(function, arrays)
    sample = result.reshape(-1)[:: result.size // _SAMPLES | 1]
    sample = sample.get() if hasattr(sample, "get") else np.array(sample)
    return (result.shape, result.dtype), sample


def _agreeing(function, arrays, tolerance):
    """The arrays of the systems that agree with the first."""
    able, reference = {}, None
    for system in arrays:
        try:
            form, sample = _warmed(system, function, arrays[system])
        except Exception as error:
            print(f"{system.name} raised on {function.__name__}: {error!r:.300}", file=sys.stderr)
            if reference is None:
                return {}
            continue
        shape, expected = reference = reference or (form, sample)
        margin = tolerance * np.abs(expected).max() if expected.dtype.kind in "fc" else 0
        if form == shape and np.allclose(sample, expected, 0, margin):
            able[system] = arrays[system]
        else:
            print(f"{system.name} is WRONG on {function.__name__}", file=sys.stderr)
    return able


def _timed(function, arrays):
    """The median seconds and the bytes moved of each system."""
    # The systems take turns, so that a change in the machine's load meets them all.
    times, moved = {system: [] for system in arrays}, {}
    for run in range(_MOST_RUNS):
        for system, own in times.items():
            if sum(own) < _SECONDS * (_LEAST_RUNS if run < _LEAST_RUNS else 1):
                before = system.moved()
                own.append(_seconds(system, function, arrays[system]))
                moved[system] = system.moved() - before
    found = {s.name: (statistics.median(own), moved[s]) for s, own in times.items()}
    cells = (f"{name} {1e3 * seconds:.3g}" for name, (seconds, _) in found.items())
    print(f"{function.__name__}:", ", ".join(cells), file=sys.stderr, flush=True)
    return found


def _rows(systems, size, dtype, ready, turn, names):
    """One process's rows. None is timed until all processes are `ready`, or out of its `turn`."""

    @cache
    def made(name):
        array = INPUTS[name](np.random.default_rng([*INPUTS].index(name)), size)
        array = array.astype(dtype) if array.dtype.kind == "f" else array
        return {system: system.put(array) for system in systems}

    def checked(function):
        inputs = [made(each) for each in [*inspect.signature(function).parameters][1:]]
        arrays = {system: [each[system] for each in inputs] for system in systems}
        return _agreeing(function, arrays, _TOLERANCES[dtype])

    try:
        systems = [(_Peer if name in ("NumPy", "CuPy") else _Ours)(name) for name in systems]
        prepared = {name: checked(EXPRESSIONS[name]) for name in names}
    finally:
        ready.wait()
    with turn:
        return {name: _timed(EXPRESSIONS[name], arrays) for name, arrays in prepared.items()}


def table(names, systems, size, dtype):
    """Each system's time, and its speed over the first's, as Markdown."""
    (peer, *ours), names = systems, names or list(EXPRESSIONS)
    on_devices = [name for name in ours if name in ("cuda", "opencl")]
    count = min(_GPU_PROCESSES, len(names)) if peer == "CuPy" else 1
    context, measured = multiprocessing.get_context("spawn"), {}
    with context.Manager() as shared, ProcessPoolExecutor(count, context) as pool:
        measure = partial(_rows, systems, size, dtype, shared.Barrier(count), shared.Lock())
        for part in pool.map(measure, [names[k::count] for k in range(count)]):
            measured |= part
    rows, leads = [], {name: [] for name in ours}
    for name in names:
        found = measured[name]
        row = [name, *(figure(1e3 * found[n][0]) if n in found else "failed" for n in systems)]
        for each in ours:
            leads[each] += [found[peer][0] / found[each][0]] if each in found else []
            row.append(f"{leads[each][-1]:.2f}x" if each in found else "")
        rows.append(row + [f"{found[each][1]:,}" if each in found else "" for each in on_devices])
    for label, summary in {"geometric mean": statistics.geometric_mean, "least": min}.items():
        cells = [f"{summary(each):.2f}x" if each else "" for each in leads.values()]
        rows.append([f"**{label}**", *[""] * len(systems), *cells, *[""] * len(on_devices)])
    header = ["ms", peer, *ours, *(f"{name}'s lead" for name in ours)]
    return markdown([*header, *(f"bytes to and from {name}" for name in on_devices)], rows)

"""NPBench's programs, from a checkout of `spcl/npbench`, with only `np` rebound."""

import contextlib
import copy
import fcntl
import functools
import importlib.util
import json
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy

from .tables import figure, markdown

# The endings of each system's port. Numba has several, of which the first that exists is taken.
PORTS = {"Numba": ("numba_np", "numba_npr", "numba_n", "numba_o"), "JAX": ("jax",)}
# The programs that work on whole arrays, as a GPU needs.
WHOLE_ARRAYS = """arc_distance atax azimint_hist bicg cavity_flow compute conv2d_bias covariance
    doitgen fdtd_2d gemver gesummv go_fast hdiff heat_3d jacobi_2d mandelbrot1 mlp softmax
    stockham_fft""".split()  # noqa: SIM905
# After a first call, calls are repeated until there are this many or they have taken this long.
_REPEATS, _ENOUGH_SECONDS = 5, 1.0
_GPU_REPEATS, _GPU_SECONDS = 10, 10.0
_ON_GPU = "cuda", "CuPy"
_MOST_READ = 1 << 22


class Setup(NamedTuple):
    root: Path
    preset: str
    patience: float
    """The seconds that each system may take over a program."""
    jobs: int = 1
    """How many programs make their first calls at once. Each is timed alone."""


def _module(info, ending):
    folder = info["relative_path"].replace("/", ".")
    return importlib.import_module(f"npbench.benchmarks.{folder}.{info['module_name']}{ending}")


def _arguments(info, preset):
    known = dict(info["parameters"][preset])
    if start := info.get("init"):
        made = getattr(_module(info, ""), start["func_name"])(*map(known.get, start["input_args"]))
        names = start["output_args"]
        known.update(zip(names, made if len(names) > 1 else [made], strict=True))
    return [known[name] for name in info["input_args"]]


def _prepared(info, system):
    """A system's function, with how to give it an array and how to wait for some."""
    if system in ("lazytensor", "cuda"):
        import lazytensor as lt

        # A copy of the module, since NumPy is timed on the first.
        spec = _module(info, "_numpy").__spec__
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        module.np = lt
        convert = functools.partial(lt.asarray, device=system if system == "cuda" else None)
        function = getattr(module, info["func_name"])
        if system == "cuda" and not info["array_args"]:
            lt.settings.platform = system
        return function, convert, lambda arrays: [b.wait() for b in lt.enqueue(*arrays)]
    if system == "CuPy":
        import cupy

        function = getattr(_module(info, "_cupy"), info["func_name"])
        return function, cupy.array, lambda arrays: cupy.cuda.Stream.null.synchronize()
    for ending in PORTS.get(system, ("numpy",)):
        with contextlib.suppress(ModuleNotFoundError):
            if system == "JAX":
                import jax

                jax.config.update("jax_enable_x64", True)
                function = getattr(_module(info, "_jax"), info["func_name"])
                return function, jax.numpy.array, jax.block_until_ready
            return getattr(_module(info, f"_{ending}"), info["func_name"]), numpy.array, list
    raise LookupError(f"there is no port for {system}")


def _call(prepared, given, unwritten=()):
    """The seconds that one call takes on fresh arguments, then its results and its arrays.

    It waits for all of those but the arrays that are `unwritten`, by their places among them.
    """
    function, convert, wait = prepared
    arguments = [convert(x) if type(x) is numpy.ndarray else copy.copy(x) for x in given]
    inputs = [x for x, y in zip(arguments, given, strict=True) if type(y) is numpy.ndarray]
    written = [x for k, x in enumerate(inputs) if k not in unwritten]
    wait(inputs)
    start = time.perf_counter()
    returned = function(*arguments)
    results = [*returned] if type(returned) is tuple else [] if returned is None else [returned]
    wait([x for x in (*results, *written) if hasattr(x, "shape")])
    return time.perf_counter() - start, [*results, *inputs]


def _on_host(array):
    return array.get() if type(array).__module__ == "cupy" else numpy.array(array)


def _time(prepared, given, unwritten, is_gpu):
    """The median seconds of some calls, and the arrays of the last."""
    repeats, enough = (_GPU_REPEATS, _GPU_SECONDS) if is_gpu else (_REPEATS, _ENOUGH_SECONDS)
    times = []
    while len(times) < repeats and sum(times) < enough:
        arrays = None
        seconds, arrays = _call(prepared, given, unwritten)
        times.append(seconds)
    return statistics.median(times), arrays


def _agrees(info, found, expected):
    """NPBench's own test: close elements, or else a small relative error in norm."""
    close = numpy.allclose(found, expected, info.get("rtol", 1e-5), info.get("atol", 1e-8), True)
    error = close or numpy.linalg.norm(found - expected) / numpy.linalg.norm(expected)
    return close or error < info.get("norm_error", 1e-5)


class _Entry:
    """One system's calls of one program."""

    def __init__(self, info, system, given):
        self._info, self._system, self._given = info, system, given
        self._prepared = self.seconds = self.failure = None

    def attempt(self, work):
        """The values that some calls gave or wrote, unless anything has gone wrong."""
        try:
            self.seconds, arrays = (None, ()) if self.failure else work()
        except Exception as error:
            name = self._info["short_name"]
            print(f"{name} on {self._system}: {error!r:.200}", file=sys.stderr)
            self.failure, arrays = "raised", ()
        return arrays

    def first(self):
        function, convert, wait = self._prepared = _prepared(self._info, self._system)
        if self._system in _ON_GPU:
            # Each call's arguments are copied on the device, which is quicker than an upload.
            kept = {id(x): convert(x) for x in self._given if type(x) is numpy.ndarray}
            self._prepared = function, lambda x: kept[id(x)] * 1, wait
        return _call(self._prepared, self._given)

    def timed(self, unwritten, is_gpu):
        return _time(self._prepared, self._given, unwritten, is_gpu)

    def check(self, arrays, expected):
        # The ports return what NumPy's programs write, in no fixed order.
        if not (self.failure or self._system in PORTS):
            pairs = [pair for pair in zip(arrays, expected, strict=True) if pair[1] is not None]
            agree = all(_agrees(self._info, _on_host(found), wanted) for found, wanted in pairs)
            self.failure = None if agree else "wrong"


def _expected(arrays, given):
    """NumPy's results and arrays, less large ones that it only read; and all that it only read."""
    inputs = [x for x in given if type(x) is numpy.ndarray]
    results, after = arrays[: len(arrays) - len(inputs)], arrays[len(arrays) - len(inputs) :]
    unwritten = [k for k, old in enumerate(inputs) if numpy.array_equal(old, after[k])]
    kept = [None if k in unwritten and x.size > _MOST_READ else x for k, x in enumerate(after)]
    return results + kept, unwritten


def _measure(setup, name, systems, environment, turns, reports):
    """Report each system's seconds. The first and the last call are checked against NumPy's."""
    os.environ.update(environment)
    sys.path.insert(0, str(setup.root))
    info = json.loads((setup.root / "bench_info" / f"{name}.json").read_text())["benchmark"]
    # It stays open, since the process's exit would disturb the next one's timing.
    turn = os.open(turns, os.O_RDONLY)
    fcntl.flock(turn, fcntl.LOCK_SH)
    given = _arguments(info, setup.preset)
    entries = {system: _Entry(info, system, given) for system in ("NumPy", *systems)}
    expected, unwritten = _expected(entries["NumPy"].first()[1], given)
    for entry in [entries[system] for system in systems if system != "NumPy"]:
        entry.check(entry.attempt(entry.first), expected)
    fcntl.flock(turn, fcntl.LOCK_EX)
    for entry in map(entries.get, systems):
        timed = functools.partial(entry.timed, unwritten, systems[0] in _ON_GPU)
        entry.check(entry.attempt(timed), expected)
        reports.put(entry.failure or entry.seconds)
    if systems == ["lazytensor"] and sys.modules["lazytensor"].stats().transferred_bytes:
        print(f"{name} has moved to a device", file=sys.stderr)


def _row(setup, turns, systems, name, **environment):
    """Seconds for each system, in a new process with no kernels, or why not."""
    context = multiprocessing.get_context("spawn")
    reports, found = context.Queue(), []
    with tempfile.TemporaryDirectory() as cache:
        environment |= {"LAZYTENSOR_CACHE_DIR": cache, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        arguments = setup, name, systems, environment, turns, reports
        process = context.Process(target=_measure, args=arguments)
        process.start()
        with contextlib.suppress(multiprocessing.queues.Empty):
            for _ in systems:
                found.append(reports.get(timeout=setup.patience * (1 if found else len(systems))))
            process.join(5)
        process.kill()
    return found + ["timed out"] * (len(systems) - len(found))


def _table(setup, names, systems, measure):
    """Each system's speed over the first one's, as Markdown."""
    rows, ratios = [], {system: [] for system in systems[1:]}
    with tempfile.NamedTemporaryFile() as turns, ThreadPoolExecutor(setup.jobs) as pool:
        found = pool.map(functools.partial(measure, turns.name), names)
        for name, (plain, *others) in zip(names, found, strict=True):
            row = [name, plain if type(plain) is str else figure(1e3 * plain)]
            for system, seconds in zip(ratios, others, strict=True):
                if type(seconds) is str or type(plain) is str:
                    row.append(seconds if type(seconds) is str else "")
                else:
                    ratios[system].append(plain / seconds)
                    row.append(f"{plain / seconds:.2f}")
            print(*row, file=sys.stderr, flush=True)
            rows.append(row)
    means = [statistics.geometric_mean(found or [math.nan]) for found in ratios.values()]
    rows.append(["programs that finish", "", *map(len, ratios.values())])
    rows.append(["their geometric mean", "", *(f"{mean:.2f}" for mean in means)])
    return markdown([f"preset {setup.preset}", f"{systems[0]}, ms", *ratios], rows)


def _names(setup):
    return sorted(path.stem for path in setup.root.glob("bench_info/*.json"))


def against_numpy(setup, peers, only):
    systems = ["NumPy", "lazytensor", *peers]
    return _table(setup, only or _names(setup), systems, _each(setup, systems))


def against_cupy(setup, peers, only):
    """With the inputs pinned to `cuda`, which is named for a program that takes no arrays."""
    systems = ["CuPy", "cuda", *peers]
    return _table(setup, only or WHOLE_ARRAYS, systems, _each(setup, systems))


def _each(setup, systems):
    return lambda turns, name: _row(setup, turns, systems, name)


def against_no_gpu(setup, peers, only):
    """Under automatic selection, with the machine's GPU hidden and in sight."""

    def measure(turns, name):
        row = functools.partial(_row, setup, turns, ["lazytensor"], name)
        with ThreadPoolExecutor(1) as pool:
            hidden, seen = pool.submit(row, CUDA_VISIBLE_DEVICES=""), row()
        return hidden.result() + seen

    names = only or [name for name in _names(setup) if name not in WHOLE_ARRAYS]
    return _table(setup, names, ["no GPU", "with the GPU"], measure)


TABLES = {"numpy": against_numpy, "cupy": against_cupy, "no-gpu": against_no_gpu}

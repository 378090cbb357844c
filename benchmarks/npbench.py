"""NPBench's programs, from a checkout of `spcl/npbench`, with only `np` rebound."""

import contextlib
import copy
import fcntl
import functools
import importlib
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
_GPU_REPEATS, _GPU_SECONDS = 10, 3.0
_ON_GPU = "cuda", "CuPy"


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

        module = _module(info, "_numpy")
        module.np = lt
        convert = functools.partial(lt.asarray, device=system if system == "cuda" else None)
        function = getattr(module, info["func_name"])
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


def _call(prepared, given):
    """The seconds that one call takes on fresh arguments, and all that it gave or wrote."""
    function, convert, wait = prepared
    arguments = [convert(x) if type(x) is numpy.ndarray else copy.copy(x) for x in given]
    inputs = [x for x, y in zip(arguments, given, strict=True) if type(y) is numpy.ndarray]
    wait(inputs)
    start = time.perf_counter()
    returned = function(*arguments)
    results = [*returned] if type(returned) is tuple else [] if returned is None else [returned]
    wait([x for x in (*results, *inputs) if hasattr(x, "shape")])
    return time.perf_counter() - start, [*results, *inputs]


def _on_host(arrays):
    return [x.get() if type(x).__module__ == "cupy" else numpy.array(x) for x in arrays]


def _time(prepared, given, is_gpu):
    """The median seconds of some calls, and the arrays of the last."""
    repeats, enough = (_GPU_REPEATS, _GPU_SECONDS) if is_gpu else (_REPEATS, _ENOUGH_SECONDS)
    times = []
    while len(times) < repeats and sum(times) < enough:
        arrays = None
        seconds, arrays = _call(prepared, given)
        times.append(seconds)
    return statistics.median(times), arrays


def _agrees(info, found, expected):
    """NPBench's own test: close elements, or else a small relative error in norm."""
    close = numpy.allclose(found, expected, info.get("rtol", 1e-5), info.get("atol", 1e-8), True)
    error = close or numpy.linalg.norm(found - expected) / numpy.linalg.norm(expected)
    return close or error < info.get("norm_error", 1e-5)


def _measure(setup, name, systems, environment, turns, reports):
    """Report each system's seconds. The first and the last call's answers are checked."""
    os.environ.update(environment)
    sys.path.insert(0, str(setup.root))
    info = json.loads((setup.root / "bench_info" / f"{name}.json").read_text())["benchmark"]
    is_gpu, prepared = systems[0] in _ON_GPU, {}

    def attempt(system, work):
        try:
            seconds, arrays = work()
        except Exception as error:
            print(f"{name} on {system}: {error!r:.200}", file=sys.stderr)
            return "raised"
        return seconds if system in PORTS else (seconds, arrays)

    def checked(outcome):
        # The ports return what NumPy's programs write, in no fixed order.
        if type(outcome) is not tuple:
            return outcome
        pairs = zip(_on_host(outcome[1]), expected, strict=True)
        return outcome[0] if all(_agrees(info, *pair) for pair in pairs) else "wrong"

    def first(system):
        prepared[system] = _prepared(info, system)
        return _call(prepared[system], given)

    with open(turns) as turn:
        fcntl.flock(turn, fcntl.LOCK_SH)
        given = _arguments(info, setup.preset)
        expected = _on_host(first("NumPy")[1])
        for system in systems:
            outcome = checked(attempt(system, functools.partial(first, system)))
            if type(outcome) is not str:
                fcntl.flock(turn, fcntl.LOCK_EX)
                outcome = attempt(system, functools.partial(_time, prepared[system], given, is_gpu))
                fcntl.flock(turn, fcntl.LOCK_SH)
            reports.put(checked(outcome))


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
                found.append(reports.get(timeout=setup.patience))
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
    """With the inputs pinned to `cuda`."""
    systems = ["CuPy", "cuda", *peers]
    return _table(setup, only or WHOLE_ARRAYS, systems, _each(setup, systems))


def _each(setup, systems):
    return lambda turns, name: _row(setup, turns, systems, name)


def against_no_gpu(setup, peers, only):
    """Under automatic selection, with the machine's GPU hidden and then in sight."""

    def measure(turns, name):
        hidden = _row(setup, turns, ["lazytensor"], name, CUDA_VISIBLE_DEVICES="")
        return hidden + _row(setup, turns, ["lazytensor"], name)

    names = only or [name for name in _names(setup) if name not in WHOLE_ARRAYS]
    return _table(setup, names, ["no GPU", "with the GPU"], measure)


TABLES = {"numpy": against_numpy, "cupy": against_cupy, "no-gpu": against_no_gpu}

"""NPBench's programs, from a checkout of `spcl/npbench`, with only `np` rebound."""

import contextlib
import copy
import importlib
import json
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy

from .tables import figure, markdown

# The endings of each system's port. Numba has several, of which the first that exists is taken.
PORTS = {"Numba": ("numba_np", "numba_npr", "numba_n", "numba_o"), "JAX": ("jax",)}
# After a first call, calls are repeated until there are this many or they have taken this long.
_REPEATS, _ENOUGH_SECONDS = 5, 1.0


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
    if system == "lazytensor":
        import lazytensor as lt

        module = _module(info, "_numpy")
        module.np = lt
        function = getattr(module, info["func_name"])
        return function, lt.asarray, lambda arrays: [b.wait() for b in lt.enqueue(*arrays)]
    for ending in PORTS.get(system, ("numpy",)):
        with contextlib.suppress(ModuleNotFoundError):
            if system == "JAX":
                import jax

                jax.config.update("jax_enable_x64", True)
                function = getattr(_module(info, "_jax"), info["func_name"])
                return function, jax.numpy.array, jax.block_until_ready
            return getattr(_module(info, f"_{ending}"), info["func_name"]), numpy.array, list
    raise LookupError(f"there is no port for {system}")


def _time(info, system, given):
    """The median seconds of the calls after the first, and all that the first gave or wrote."""
    function, convert, wait = _prepared(info, system)
    times, first = [], None
    while len(times) <= _REPEATS and (len(times) < 2 or sum(times[1:]) < _ENOUGH_SECONDS):
        arguments = [convert(x) if type(x) is numpy.ndarray else copy.copy(x) for x in given]
        inputs = [x for x, y in zip(arguments, given, strict=True) if type(y) is numpy.ndarray]
        wait(inputs)
        start = time.perf_counter()
        returned = function(*arguments)
        results = [*returned] if type(returned) is tuple else [] if returned is None else [returned]
        wait([x for x in (*results, *inputs) if hasattr(x, "shape")])
        times.append(time.perf_counter() - start)
        first = first or [numpy.array(x) for x in (*results, *inputs)]
        del arguments, inputs, returned, results
    return statistics.median(times[1:]), first


def _agrees(info, found, expected):
    """NPBench's own test: close elements, or else a small relative error in norm."""
    close = numpy.allclose(found, expected, info.get("rtol", 1e-5), info.get("atol", 1e-8), True)
    error = close or numpy.linalg.norm(found - expected) / numpy.linalg.norm(expected)
    return close or error < info.get("norm_error", 1e-5)


def _measure(root, name, preset, systems, reports):
    sys.path.insert(0, str(root))
    info = json.loads((root / "bench_info" / f"{name}.json").read_text())["benchmark"]
    given = _arguments(info, preset)
    seconds, expected = _time(info, "NumPy", given)
    reports.put(seconds)
    for system in systems:
        try:
            seconds, found = _time(info, system, given)
        except Exception as error:
            print(f"{name} on {system}: {error!r:.200}", file=sys.stderr)
            seconds = "raised"
        else:
            # The ports return what NumPy's programs write, in no fixed order.
            if system not in PORTS and not all(map(_agrees, [info] * len(found), found, expected)):
                seconds = "wrong"
        reports.put(seconds)


def _row(root, name, preset, systems, patience):
    """Seconds for NumPy and each system, in a new process with no kernels, or why not."""
    context = multiprocessing.get_context("spawn")
    reports = context.Queue()
    process = context.Process(target=_measure, args=(root, name, preset, systems, reports))
    found = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["LAZYTENSOR_CACHE_DIR"] = cache
        process.start()
        with contextlib.suppress(multiprocessing.queues.Empty):
            for _ in range(1 + len(systems)):
                found.append(reports.get(timeout=patience))
            process.join(5)
        process.kill()
    return found + ["timed out"] * (1 + len(systems) - len(found))


def table(root: Path, preset, peers, only, patience):
    """Each program's speed over NumPy's, as Markdown."""
    systems = ["lazytensor", *peers]
    rows, ratios = [], {system: [] for system in systems}
    for name in only or sorted(path.stem for path in root.glob("bench_info/*.json")):
        plain, *others = _row(root, name, preset, systems, patience)
        row = [name, plain if type(plain) is str else figure(1e3 * plain)]
        for system, seconds in zip(systems, others, strict=True):
            ratios[system] += [] if type(seconds) is str else [plain / seconds]
            row.append(seconds if type(seconds) is str else f"{plain / seconds:.2f}")
        print(*row, file=sys.stderr, flush=True)
        rows.append(row)
    means = [statistics.geometric_mean(found or [math.nan]) for found in ratios.values()]
    rows.append(["programs that finish", "", *map(len, ratios.values())])
    rows.append(["their geometric mean", "", *(f"{mean:.2f}" for mean in means)])
    return markdown([f"preset {preset}", "NumPy, ms", *systems], rows)

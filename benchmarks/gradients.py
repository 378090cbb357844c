"""`python -m benchmarks.gradients`: eight derivatives, beside `jax.jit` and `torch.compile`.

Each problem is one function of a namespace, which all three systems run. Answers are compared.
"""

import argparse
import contextlib
import functools
import itertools
import json
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

OURS, PEERS = "lazytensor", ("jax.jit", "torch.compile")
TIMED, TURNS = {"derivative", "function"}, 5
CPU_PERIOD, GPU_PERIOD = 0.25, 0.015
"""The seconds of one turn. On a CPU, it outlasts the spinning of the last system's threads."""
PREPARED = {}


def logistic(xp, w, x, y):
    z = x @ w
    return (xp.log1p(xp.exp(-xp.abs(z))) + xp.relu(z) - y * z).mean() + 1e-3 * (w * w).sum()


def network(xp, layers, x, y, activation="relu"):
    *hidden, (w, b) = layers
    for weights, bias in hidden:
        x = getattr(xp, activation)(x @ weights + bias)
    z = x @ w + b
    z = z - xp.amax(z, axis=-1, keepdims=True)
    return (xp.log(xp.exp(z).sum(axis=-1)) - (z * y).sum(axis=-1)).mean()


def attention(xp, qkv, target):
    q, k, v = qkv
    scores = q @ k.mT / q.shape[-1] ** 0.5
    weights = xp.exp(scores - xp.amax(scores, axis=-1, keepdims=True))
    return (((weights / weights.sum(axis=-1, keepdims=True)) @ v - target) ** 2).mean()


def gaussian_process(xp, logs, x, y, identity):
    scaled = x / xp.exp(logs[2:])
    distances = ((scaled[:, None] - scaled[None]) ** 2).sum(axis=-1)
    covariance = xp.exp(logs[0] - distances / 2) + xp.exp(logs[1]) * identity
    factor = xp.linalg.cholesky(covariance)
    return (xp.linalg.solve(factor, y) ** 2).sum() / 2 + xp.log(factor.diagonal()).sum()


def lennard_jones(xp, positions, labels):
    apart = labels[:, None] != labels[None]
    squares = xp.where(apart, ((positions[:, None] - positions[None]) ** 2).sum(axis=-1), 1)
    sixth = 1 / (squares * squares * squares)
    return 2 * xp.where(apart, sixth * sixth - sixth, 0).sum()


def wave(xp, speed, u, observed):
    inner = slice(1, -1), slice(1, -1)

    def step(state):
        u, v = state
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        v = xp.add_into(v, inner, speed[inner] ** 2 * (around - 4 * u[inner]))
        return u + 0.1 * v, v

    return ((xp.repeated(step, 24, (u, 0 * u))[0] - observed) ** 2).sum()


def usual(system, loss):
    return system.value_and_grad(loss)


def per_sample(system, loss):
    return system.vmap(system.value_and_grad(loss), (None, 0, 0))


def hessian_vector(system, loss):
    def product(direction, layers, *data):
        return system.jvp(lambda at: system.grad(loss)(at, *data), (layers,), (direction,))

    return product


class Problem(NamedTuple):
    function: Callable[..., Any]
    inputs: Callable[[np.random.Generator, bool], tuple[Any, ...]]
    """From a generator and whether it is for a GPU."""
    transform: Callable[..., Any] = usual


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def samples(rng, batch, *widths):
    pairs = zip(widths, (*widths[1:], 10), strict=True)
    layers = [(normal(rng, m, n) / m**0.5, normal(rng, n) / 10) for m, n in pairs]
    return (
        layers,
        normal(rng, batch, widths[0]),
        np.eye(10, dtype="f")[rng.integers(10, size=batch)],
    )


def directed(rng, batch, *widths):
    return samples(rng, 1, *widths)[0], *samples(rng, batch, *widths)


def labelled(rng, count, width):
    rows = np.tile(normal(rng, 2**17, width), (count >> 17, 1))
    return normal(rng, width) / 10, rows, rng.random(count, "f").round()


def heads(rng, *shape):
    return [normal(rng, *shape) for _ in range(3)], normal(rng, *shape)


def readings(rng, count):
    return np.array([0, -2, 0, 0, 0.0]), rng.random((count, 3)), rng.random(count), np.eye(count)


def lattice(rng, side):
    corners = 1.2 * np.indices((side,) * 3).reshape(3, -1).T
    return corners + rng.uniform(-0.1, 0.1, corners.shape), np.arange(side**3)


def fields(rng, side):
    return tuple(rng.random((3, side, side), "f"))


smooth_network = functools.partial(network, activation="tanh")
PROBLEMS = {
    "logistic": Problem(logistic, lambda rng, gpu: labelled(rng, 2**21 if gpu else 2**17, 128)),
    "mlp": Problem(
        network,
        lambda rng, gpu: samples(rng, *((8192, 784, 2048, 2048) if gpu else (512, 784, 512, 512))),
    ),
    "attention": Problem(
        attention, lambda rng, gpu: heads(rng, *((32, 2048, 64) if gpu else (8, 512, 64)))
    ),
    "gaussian_process": Problem(
        gaussian_process, lambda rng, gpu: readings(rng, 4096 if gpu else 800)
    ),
    "lennard_jones": Problem(lennard_jones, lambda rng, gpu: lattice(rng, 20 if gpu else 12)),
    "wave": Problem(wave, lambda rng, gpu: fields(rng, 2048 if gpu else 512)),
    "per_sample": Problem(
        smooth_network,
        lambda rng, gpu: samples(rng, *((2048, 256, 256) if gpu else (256, 128, 128))),
        per_sample,
    ),
    "hessian_vector": Problem(
        smooth_network,
        lambda rng, gpu: directed(rng, *((8192, 512, 1024, 1024) if gpu else (512, 256, 256, 256))),
        hessian_vector,
    ),
}


def add_in_place(array, window, values):
    array[window] += values
    return array


def repeated(step, count, state):
    for _ in range(count):
        state = step(state)
    return state


def namespace(module, **others):
    others = {"add_into": add_in_place, "repeated": repeated} | others
    names = ["abs", "amax", "exp", "linalg", "log", "log1p", "tanh", "where"]
    return SimpleNamespace(**{name: getattr(module, name) for name in names}, **others)


def transforms(module, **others):
    names = {"grad", "jit", "jvp", "value_and_grad", "vmap"} - set(others)
    return SimpleNamespace(**{name: getattr(module, name) for name in names}, **others)


def lazytensor(gpu):
    import lazytensor as lt

    lt.settings.platform = "cuda" if gpu else "auto"

    def put(array):
        resident = lt.asarray(array) * 1
        resident.enqueue().wait()
        return resident

    xp = namespace(lt, relu=lambda x: lt.maximum(x, 0))
    return transforms(lt, xp=xp, put=put, wait=lambda found: found[-1].enqueue().wait())


def jax_jit(gpu, is_rewritten=True):
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", JAX_PLATFORMS="cuda" if gpu else "cpu")
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    xp = namespace(
        jax.numpy,
        relu=jax.nn.relu,
        add_into=lambda array, window, values: array.at[window].add(values),
        # XLA is far slower on the unrolled loop.
        repeated=lambda step, count, at: jax.lax.fori_loop(0, count, lambda _, x: step(x), at),
    )
    xp.repeated = xp.repeated if is_rewritten else repeated
    return transforms(jax, xp=xp, put=jax.numpy.array, wait=jax.block_until_ready)


def torch_compile(gpu):
    import torch

    def value_and_grad(function):
        return lambda *args: torch.func.grad_and_value(function)(*args)[::-1]

    def add_into(array, window, values):
        """Inductor takes minutes to compile a chain of writes."""
        spans = [range(n)[part] for n, part in zip(array.shape, window, strict=True)]
        edges = [(span.start, n - span.stop) for n, span in zip(array.shape, spans, strict=True)]
        return array + torch.nn.functional.pad(values, sum(edges[::-1], ()))

    return transforms(
        torch.func,
        xp=namespace(torch, relu=torch.relu, add_into=add_into),
        jit=functools.partial(torch.compile, dynamic=False, fullgraph=True),
        value_and_grad=value_and_grad,
        put=lambda array: torch.tensor(array, device="cuda" if gpu else "cpu"),
        wait=lambda found: gpu and torch.cuda.synchronize(),
    )


SYSTEMS = {OURS: lazytensor, "jax.jit": jax_jit, "torch.compile": torch_compile}
SYSTEMS["jax.jit, Python's loop"] = functools.partial(jax_jit, is_rewritten=False)


def each(change, nest):
    if isinstance(nest, tuple | list):
        return type(nest)(each(change, item) for item in nest)
    return change(nest)


def flat(nest):
    return [x for item in nest for x in flat(item)] if isinstance(nest, tuple | list) else [nest]


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(key, least, period):
    """The time of a call that this process has prepared."""
    end, times = time.perf_counter() + period, []
    while len(times) < least or time.perf_counter() < end:
        times.append(seconds(PREPARED[key]))
    return statistics.median(times)


def prepare(name, problems, gpu):
    """Compile and warm up one system's calls, and keep them in this process."""
    system, figures = SYSTEMS[name](gpu), {}

    def compiled(function, inputs):
        fast = system.jit(function)

        def call():
            system.wait(found := flat(fast(*inputs)))
            return found

        return call

    for problem in problems:
        function, inputs, transform = PROBLEMS[problem]
        given = each(system.put, inputs(np.random.default_rng(0), gpu))
        loss = functools.partial(function, system.xp)
        calls = {"derivative": compiled(transform(system, loss), given)}
        if name == OURS and transform is usual:
            calls["function"] = compiled(loss, given)
        first = seconds(calls["derivative"])
        print(f"{name} {problem}: first call {first:.2f} s", file=sys.stderr, flush=True)
        for what, call in calls.items():
            PREPARED[problem, what] = call
            # Under automatic selection, a graph moves to its kernels within so many calls.
            median_seconds((problem, what), 70 if name == OURS and not gpu else 5, 0)
        norms = [math.sqrt(float((x * x).sum())) for x in calls["derivative"]()]
        figures[problem] = {"first": first, "norms": norms, **{what: [] for what in calls}}
    return figures


def compare(systems, problems, gpu, parallel, patience):
    """Each system's figures for each problem. A system has processes of its own.

    They are timed in turns, so that a slow spell of the machine falls on all alike.
    """
    context, figures = multiprocessing.get_context("spawn"), {name: {} for name in systems}
    lists = [[problem] for problem in problems] if parallel else [problems]
    with contextlib.ExitStack() as stack:
        started, workers, end = [], {}, time.monotonic() + patience
        for name, listed in itertools.product(systems, lists):
            worker = stack.enter_context(context.Pool(1))
            started.append((name, listed, worker, worker.apply_async(prepare, (name, listed, gpu))))
            started[-1][-1].wait(0 if parallel else patience)
        for name, listed, worker, answer in started:
            try:
                figures[name] |= answer.get(max(end - time.monotonic(), 0))
                workers |= {(problem, name): worker for problem in listed}
            except Exception as error:
                print(f"{name} failed on {', '.join(listed)}: {error!r:.300}")
                worker.terminate()
        for (problem, name), worker in sorted(workers.items()) * TURNS:
            for what in figures[name][problem].keys() & TIMED:
                task = (problem, what), 3, GPU_PERIOD if gpu else CPU_PERIOD
                figures[name][problem][what].append(worker.apply(median_seconds, task))
    for own in (own for each_system in figures.values() for own in each_system.values()):
        own |= {what: statistics.median(own[what]) for what in own.keys() & TIMED}
    return figures


def report(figures):
    peers = [name for name in SYSTEMS if name != OURS and figures.get(name)]
    heads = ["problem", *(f"{name}, ms" for name in (OURS, *peers)), "lead", "of its function"]
    rows, leads = [[*heads, "first call, s"], ["---", *["--:"] * len(heads)]], []
    for problem, ours in figures.get(OURS, {}).items():
        theirs = [figures[name].get(problem) for name in peers]
        for other in filter(None, theirs):
            np.testing.assert_allclose(ours["norms"], other["norms"], rtol=2e-3, err_msg=problem)
        best = min((other["derivative"] for other in theirs if other), default=float("nan"))
        leads.append(best / ours["derivative"])
        times = [f"{1e3 * x['derivative']:.3g}" if x else "" for x in (ours, *theirs)]
        cost = f"{ours['derivative'] / ours['function']:.1f}x" if "function" in ours else ""
        firsts = " / ".join(f"{x['first']:.2f}" if x else "-" for x in (ours, *theirs))
        rows.append([problem, *times, f"{leads[-1]:.2f}", cost, firsts])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    mean = np.exp(np.mean(np.log(leads or [np.nan])))
    return f"{table}\n\nGeometric mean of the leads: {mean:.2f}"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.gradients", description=__doc__)
    parser.add_argument("names", nargs="*", help="problems to time (default: all)")
    parser.add_argument("--gpu", action="store_true", help="compare on a CUDA GPU")
    parser.add_argument("--systems", nargs="+", default=[OURS, *PEERS], choices=list(SYSTEMS))
    parser.add_argument("--parallel", action="store_true", help="compile all at once; time in turn")
    parser.add_argument("--wait", type=float, default=1800, help="seconds allowed for compiling")
    parser.add_argument("--json", type=Path, help="figures to add to, and to keep")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROBLEMS):
        parser.error(f"{', '.join(unknown)}: choose among {', '.join(PROBLEMS)}")
    # Empty kernel caches make the first calls real ones.
    with tempfile.TemporaryDirectory() as cache:
        for system in ("LAZYTENSOR", "TORCHINDUCTOR"):
            os.environ.setdefault(f"{system}_CACHE_DIR", os.path.join(cache, system))
        if options.parallel:
            # Or each process would start a pool of compilers as large as the machine.
            os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        problems = options.names or list(PROBLEMS)
        figures = compare(options.systems, problems, options.gpu, options.parallel, options.wait)
    if options.json:
        earlier = json.loads(options.json.read_text()) if options.json.exists() else {}
        figures = {name: earlier.get(name, {}) | figures.get(name, {}) for name in SYSTEMS}
        options.json.write_text(json.dumps(figures, indent=1))
    print(report(figures))


if __name__ == "__main__":
    main()

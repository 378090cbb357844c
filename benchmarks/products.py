"""`python -m benchmarks.products`: half-precision products and attention, beside PyTorch.

Each problem is one function of a namespace, which both systems run. Answers are checked against
float64. Without `--gpu`, only attention in float32 is timed.
"""

import argparse
import collections
import functools
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from .tables import figure, markdown

ROUNDS, SECONDS = 9, 0.02
"""Systems take turns in rounds. In each, they make the calls that fit in this time, or three."""
QUEUED = 20
"""The calls that are made before one wait, for the figures in which a GPU is kept busy."""
TOLERANCES = {"float32": 1e-5, "float16": 5e-3, "bfloat16": 4e-2}
"""The norm of the error, over that of the answer. Attention rounds five times."""
CHECKED_ROWS = 16


def product(xp, a, b):
    return a @ b


def dense_layer(xp, x, w, b):
    return xp.relu(x @ w + b)


def attention(xp, q, k, v, causal=False):
    scores = q @ k.mT / q.shape[-1] ** 0.5
    if causal:
        scores = xp.where(xp.tri(*scores.shape[-2:]), scores, -np.inf)
    weights = xp.exp(scores - xp.amax(scores, axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def causal_attention(xp, q, k, v):
    return attention(xp, q, k, v, causal=True)


class Problem(NamedTuple):
    name: str
    function: Callable[..., Any]
    dtype: str
    shapes: list[tuple[int, ...]]

    def inputs(self):
        """Normal numbers. They repeat with a long prime period, since drawing all takes seconds."""
        rng = np.random.default_rng(0)
        dtype = ml_dtypes.bfloat16 if self.dtype == "bfloat16" else self.dtype
        return [np.resize(rng.standard_normal(1_000_003).astype(dtype), s) for s in self.shapes]

    def expected(self, inputs):
        """The first rows of the answer, in float64."""
        first, *others = inputs
        wide = [each.astype(float) for each in (first[..., :CHECKED_ROWS, :], *others)]
        return self.function(namespace(np), *wide)


def layers():
    for dtype in ("float16", "bfloat16"):
        for n in (1024, 2048, 4096, 8192):
            yield Problem(f"product, {n}", product, dtype, [(n, n)] * 2)
            yield Problem(f"dense layer, {n}", dense_layer, dtype, [(n, n), (n, n), (n,)])


def attentions(gpu):
    def problem(dtype, heads, width, causal=False):
        name = f"{heads} x 4096 x {width}{', causal' * causal}"
        function = causal_attention if causal else attention
        return Problem(name, function, dtype, [(1, heads, 4096, width)] * 3)

    if not gpu:
        return [problem("float32", 2, 64), problem("float32", 2, 64, causal=True)]
    halves = [problem(dtype, 16, width) for dtype in ("float16", "bfloat16") for width in (64, 128)]
    others = problem("bfloat16", 16, 64, causal=True), problem("float16", 1, 64)
    return [*halves, *others, problem("float32", 16, 64)]


def namespace(module, **others):
    """What the problems call. Those that aren't given are made as in NumPy."""
    others.setdefault("relu", lambda x: module.maximum(x, 0))
    others.setdefault("tri", lambda *shape: module.tri(*shape, dtype=bool))
    return SimpleNamespace(amax=module.amax, exp=module.exp, where=module.where, **others)


def ours(problem, inputs, gpu):
    """Each variant's call, how to wait for a result and to fetch one, and the peak of memory."""
    import lazytensor as lt

    lt.settings.platform = "cuda" if gpu else "native"
    given = [lt.asarray(each) * 1 for each in inputs]
    lt.enqueue(*given)
    function = functools.partial(problem.function, namespace(lt))
    peak = lt.plan(function(*given)).peak_bytes
    calls = {"lazytensor": functools.partial(lt.jit(function), *given)}
    return calls, lambda found: found.enqueue().wait(), lambda rows: rows.numpy(), peak


def pytorch(problem, inputs, gpu):
    import torch
    from torch.nn import functional

    def tri(*shape):
        return torch.ones(shape, dtype=torch.bool, device=device).tril()

    device, xp = "cuda" if gpu else "cpu", namespace(torch, relu=torch.relu, tri=tri)
    bits = (torch.from_numpy(each.view(f"i{each.itemsize}")) for each in inputs)
    given = [each.to(device).view(getattr(torch, problem.dtype)) for each in bits]
    function = functools.partial(problem.function, xp)
    if problem.function is product:
        variants = {"PyTorch": torch.matmul}
    elif problem.function is dense_layer:
        variants = {"PyTorch": function, "fused": lambda x, w, b: torch.addmm(b, x, w).relu_()}
    else:
        is_causal = problem.function is causal_attention
        fused = functools.partial(functional.scaled_dot_product_attention, is_causal=is_causal)
        variants = {"PyTorch": torch.compile(function, dynamic=False), "fused": fused}
    calls = {name: functools.partial(variant, *given) for name, variant in variants.items()}
    return (
        calls,
        lambda _: gpu and torch.cuda.synchronize(),
        lambda x: x.float().cpu().numpy(),
        None,
    )


def median_seconds(call, wait, count):
    def timed():
        start = time.perf_counter()
        for _ in range(count - 1):
            call()
        wait(call())
        return (time.perf_counter() - start) / count

    end, times = time.perf_counter() + SECONDS, []
    while len(times) < 3 or time.perf_counter() < end:
        times.append(timed())
    return statistics.median(times)


def measure(problems, gpu, ready, turn):
    """Figures by problem and variant. Processes compile side by side, then take turns to time."""
    figures, prepared = {}, []
    try:
        for problem in problems:
            inputs, own = problem.inputs(), figures.setdefault((problem.name, problem.dtype), {})
            expected, variants = problem.expected(inputs), {}
            for system in (ours, pytorch):
                calls, wait, fetch, peak = system(problem, inputs, gpu)
                own.setdefault("peak", peak)
                for name, call in calls.items():
                    check = functools.partial(checked, problem, name, call, fetch, expected)
                    variants[name] = call, wait, check
                    check()
            prepared.append((own, variants))
    finally:
        ready.wait()
    try:
        with turn:
            for own, variants in prepared:
                own |= timed_in_turns(variants, gpu)
    finally:
        # A process that ends keeps the driver busy.
        ready.wait()
    return figures


def checked(problem, name, call, fetch, expected):
    rows = fetch(call()[..., :CHECKED_ROWS, :]).astype(float)
    error = np.linalg.norm(rows - expected) / np.linalg.norm(expected)
    assert error < TOLERANCES[problem.dtype], f"{name}: {error:.2g} off, {problem}"


def timed_in_turns(variants, gpu):
    """Each variant's seconds for a call, alone and queued. Its answer is then checked again."""
    figures = {}
    # Queued calls heat a GPU, which slows those that follow, so they come last.
    for is_queued in (False, True):
        rounds = collections.defaultdict(list)
        for _ in range(ROUNDS):
            for name, (call, wait, _) in variants.items():
                count = max(min(int(0.01 / figures[name]), QUEUED), 1) if is_queued and gpu else 1
                key = (name, "queued") if is_queued else name
                rounds[key].append(median_seconds(call, wait, count))
        figures |= {key: statistics.median(times) for key, times in rounds.items()}
    for _, _, check in variants.values():
        check()
    return figures


def compare(shares, gpu):
    context, count = multiprocessing.get_context("spawn"), len(shares)
    with context.Manager() as shared, ProcessPoolExecutor(count, context) as pool:
        run = functools.partial(measure, gpu=gpu, ready=shared.Barrier(count), turn=shared.Lock())
        return {key: own for figures in pool.map(run, shares) for key, own in figures.items()}


def lead(own, name):
    alone, queued = own[name] / own["lazytensor"], own[name, "queued"] / own["lazytensor", "queued"]
    return f"{alone:.2f} / {queued:.2f}"


def table(problems, figures, names):
    """`names` are the headings of PyTorch's columns."""

    def row(problem):
        own = figures[problem.name, problem.dtype]
        times = [figure(own.get(name) and 1e3 * own[name]) for name in ("lazytensor", *names)]
        leads = [lead(own, name) if name in own else "" for name in names]
        return [problem.name, problem.dtype, *times, *leads, figure(own["peak"] / 2**20)]

    leads = [f"lead over {heading}" for heading in names.values()]
    return markdown(
        ["ms", "dtype", "lazytensor", *names.values(), *leads, "MiB"], map(row, problems)
    )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.products", description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="compare on a CUDA GPU")
    gpu = parser.parse_args().gpu
    dense, wide = [*layers()] if gpu else [], attentions(gpu)
    shares = [dense[k::4] for k in range(4)] + [[each] for each in wide] if gpu else [wide]
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", cache)
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        figures = compare(shares, gpu)
    print("Leads are with a wait after each call / with several calls queued.\n")
    if dense:
        print(table(dense, figures, {"PyTorch": "PyTorch", "fused": "addmm"}), end="\n\n")
    print(table(wide, figures, {"PyTorch": "torch.compile", "fused": "fused attention"}))


if __name__ == "__main__":
    main()

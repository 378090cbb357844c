"""Seeded loops, made of the things that can make a lazy engine repeat work or keep arrays alive.

    python -m tests.engine.random_loops 0 200

checks the loops with those seeds.
"""

import gc
import random
import sys
import tracemalloc
from typing import NamedTuple
from unittest import mock

import numpy as np

import lazytensor as lt
from lazytensor.engine import evaluation, policy
from lazytensor.runtime import pool
from lazytensor.runtime.counters import counters

SETUP = """
u, v, w, idle, total = (xp.array(rng.random((rows, 128))) for _ in range(5))
many = [xp.array(rng.random((rows, 128))) for _ in range(6)]
costly = xp.exp(-xp.sqrt(u * v + 1)) / xp.log(w + 2)
exact = ((u * 3 + v) * (w - 2) + u * u) / (v + 1)
scaled = (u - u.mean(0)) / u.std(0)
weights, log, i = xp.ones(128), [], 0
"""
UPDATES = [
    "u = u * 0.5 + 0.5 * xp.roll(u, 1, 0)",
    "u = xp.tanh(u + v)",
    "u[1:-1] = (u[2:] + u[:-2]) / 2",
    "u *= 0.5; u += 0.25",
    "u[i] = u[i - 1] * 0.5 + 0.1",
    "u[[i, i // 2], 3] = 0.5",
    "u = xp.where(u > 0.5, u * 0.5, u + 0.25)",
    "v = xp.sin(v) + 0.1 * u",
    "u, v = v, (u + v) / 2",
    "shared = xp.cos(u - v); u = u * 0.5 + shared * 0.1; v = v * 0.5 - shared * 0.1; del shared",
    "shared = u - v; u -= shared * 0.25; v += shared * 0.25",
    "w = u / (abs(u).max() + 1)",
    "idle = idle * 0.5 + u",
    "idle[:, 1:] += xp.exp(-abs(v[:, 1:]))",
    "total += xp.asarray(np.full((rows, 128), step))",
    "many[step % 6] *= 0.5; many[step % 6] += u",
    "many = [*many[1:], u * 0.5]",
    "for x in many: x *= 0.99",
    "weights = (costly * weights).sum(0) / rows",
    "weights = xp.tanh(exact[:128].T @ exact[:128, 0] * 0.001 + weights)",
]
READS = [
    "log.append(float(u[i, 5]))",
    "log.append(float(u[i].max()))",
    "log.append(float(v.sum()))",
    "log.append(float(w[:, 7].mean()))",
    "log.append(float(weights.max()))",
    "log.append(float(scaled[i].max()))",
    "log.append(float(costly[i, 3]))",
    "log.append(float(exact[i].min()))",
    "log.append(float((exact * u).max()))",
    "log.append(float(many[step % 6][i, 0]))",
    "log.append(float(np.asarray(u)[i, 0]))",
    "step % 7 or log.append(float(u.min()))",
    "log.append(u[i, 5])",
    "log.append(v[i, :4].copy())",
    "log.append(u[::32, ::32] * 1)",
    "log.append((u * v).sum())",
    "log.append(xp.exp(-abs(u)).mean(0)[:2].copy())",
    "log.append(xp.asarray(np.full((rows, 128), step * 1.0)).mean())",
]
# What the engine may hold beyond NumPy: these are scaled down with the arrays.
BACKLOG_ARRAYS, HISTORY_ARRAYS = 6, 4


class Cost(NamedTuple):
    operations: float
    calls: int
    peak_bytes: int


class Loop:
    def __init__(self, seed):
        rng = random.Random(seed)
        self.rows = rng.choice([128, 256, 512])
        self.nbytes = self.rows * 128 * 8
        self.body = rng.sample(UPDATES, rng.randint(1, 3)) + rng.sample(READS, rng.randint(0, 2))
        rng.shuffle(self.body)
        self.forgets_idle, self.is_recorded = rng.random() < 0.5, rng.random() < 0.75

    def __repr__(self):
        return f"{self.rows} rows: " + " | ".join(self.body)

    def run(self, xp, steps, eagerly=False):
        """Sums of all that the loop leaves. `eagerly` evaluates each statement, as NumPy does."""
        names = {"xp": xp, "np": np, "rng": np.random.default_rng(0), "rows": self.rows}
        body = [compile(statement, "<loop>", "exec") for statement in self.body]
        exec(SETUP, names)
        for step in range(steps):
            names.update(step=step, i=step * 7 % self.rows)
            for statement in body:
                exec(statement, names)
                held = [*names.values(), *names["many"], *names["log"][-1:]] if eagerly else ()
                lt.enqueue(*[each for each in held if isinstance(each, lt.Tensor)])
                del held
        left = [names[name] for name in ("u", "v", "w", "total", "weights")]
        left += [*names["many"], *names["log"], *[names["idle"]] * (not self.forgets_idle)]
        return [float(xp.sum(each)) for each in left]

    def measure(self, xp, steps, eagerly=False):
        calls = 0

        def count(frame, event, argument):
            nonlocal calls
            calls += 1

        gc.collect()
        before = counters.operations
        tracemalloc.start()
        sys.setprofile(count)
        try:
            values = self.run(xp, steps, eagerly)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            sys.setprofile(None)
            tracemalloc.stop()
        return values, Cost(counters.operations - before, calls, peak)

    def check(self, steps=12):
        lt.settings.history_limit = HISTORY_ARRAYS * self.nbytes
        # A threshold this low keeps hot work from running at once in NumPy.
        lt.settings.thresholds = {"native": 0} if self.is_recorded else None
        with (
            mock.patch.object(policy, "BACKLOG_BYTES", BACKLOG_ARRAYS * self.nbytes),
            mock.patch.object(evaluation, "_backlog", policy.Backlog()),
            mock.patch.object(pool.host_pool, "enabled", False),
            lt.use_platform("host"),
        ):
            _, eager = self.measure(lt, steps, eagerly=True)
            _, short = self.measure(lt, steps)
            found, long = self.measure(lt, 10 * steps)
        expected, numpys = self.measure(np, 10 * steps)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
        return {
            "work": long.operations / (10 * eager.operations),
            "growth": long.operations / max(short.operations, eager.operations),
            "growth of calls": long.calls / max(short.calls, eager.calls),
            "arrays beyond NumPy's": (long.peak_bytes - numpys.peak_bytes) / self.nbytes,
        }


BOUNDS = {"work": 3, "growth": 12, "growth of calls": 12, "arrays beyond NumPy's": 32}

if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        found = Loop(seed).check()
        mark = "!" if any(found[name] > bound for name, bound in BOUNDS.items()) else " "
        print(mark, seed, *(f"{figure:5.1f}" for figure in found.values()), Loop(seed), flush=True)

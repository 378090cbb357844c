"""Generated loops, each with one NaN or infinity planted at a random step and cell.

`python -m tests.debug.planted` traces many of them, and times each search beside its loop.
"""

import argparse
import itertools
import multiprocessing
import time
import warnings
from dataclasses import dataclass

import numpy as np

import lazytensor as lt

# Each keeps `u` and `v` finite and bounded, and lets a NaN in `u` live on.
# The infinities in `logs` do no harm.
STATEMENTS = [
    "u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] - 3 * u[1:-1, 1:-1])",
    "u = 0.5 * u + 0.25 * (xp.roll(u, 1, 0) + xp.roll(v, -1, 1))",
    "v[:, 1:] = 0.9 * v[:, 1:] + 0.05 * (u[:, 1:] - u[:, :-1])",
    "v = 0.5 * v + 0.25 * u.T",
    "u *= 0.99",
    "u -= 0.01 * u.mean()",
    "u[0] += 0.01 * (v[-1] - u[0])",
    "u = u + 0.01 * xp.sin(v)",
    "v = xp.where(w > 0, 0.1 * xp.sqrt(w), 0.5 * v)",
    "v = 0.5 * v + 0.01 * xp.asarray(np.full(w.shape[1], np.sin(t)))",
    "v = 0.9 * v + 0.01 * rng.random(w.shape)",
    "u, v = 0.9 * u + 0.1 * v, 0.9 * v - 0.1 * u",
    "logs[1:] -= 0.001 * abs(w[1:]); v = 0.9 * v + 0.01 * xp.exp(logs)",
]
# `spike` is 1 at one cell of one step, and 0 otherwise.
PLANTS = {
    "sqrt": "u += 0.001 * xp.sqrt(1 + 0.01 * abs(u) - 9 * spike)",
    "log": "u = u + 0.001 * xp.log(1 + 0.01 * abs(u) - 9 * spike)",
    "divide": "u[:, :] += 0.001 / (1 - spike)",
    "exp": "u = u + 0.001 * xp.exp(1000 * spike - abs(u))",
}


@dataclass
class Loop:
    source: str
    op: str
    index: tuple
    lineno: int
    run: int
    side: int
    steps: int

    @staticmethod
    def generate(rng, sides=(8, 24, 64), steps=(100, 5000)):
        side, count = int(rng.choice(sides)), int(np.exp(rng.uniform(*np.log(steps))))
        op, body = str(rng.choice(list(PLANTS))), list(rng.choice(STATEMENTS, rng.integers(1, 5)))
        place = int(rng.integers(len(body) + 1))
        body.insert(place, PLANTS[op])
        lines = ["def step(u, v, spike, t):", *(f"    {line}" for line in body), "    return u, v"]
        index = tuple(rng.integers(side, size=2).tolist())
        return Loop("\n".join(lines), op, index, place + 2, int(rng.integers(count)), side, count)

    def simulate(self, xp, jit=False, frames=None):
        start = np.random.default_rng(0).uniform(-1, 1, (3, self.side, self.side))
        u, v, w = (xp.asarray(each.copy()) for each in start)
        calm, spike = np.zeros((2, self.side, self.side))
        spike[self.index] = 1
        calm, spike = xp.asarray(calm), xp.asarray(spike)
        names = {"xp": xp, "np": np, "w": w, "rng": xp.random.default_rng(1)}
        names["logs"] = xp.where(w > 0, -np.inf, w)
        exec(compile(self.source, "planted.py", "exec"), names)
        step = lt.jit(names["step"]) if jit else names["step"]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            for t in range(self.steps):
                u, v = step(u, v, spike if t == self.run else calm, float(t))
                if frames is not None:
                    frames.append(np.array(u))
            if xp is lt:
                u.enqueue().wait()
        return u

    def is_traced_by(self, found):
        answer = found and (found.op, found.index, found.filename, found.lineno, found.run)
        return answer == (self.op, self.index, "planted.py", self.lineno, self.run)


def trace(given, loops):
    """Whether each loop's fault is traced, and the search's time over the loop's."""
    lt.settings.platform, found = given.platform, []
    (lt.ones(1) + 1).enqueue().wait()
    lt.find_nonfinite(lt.ones(1))
    for loop, jit in loops:
        start = time.perf_counter()
        u = loop.simulate(lt, jit)
        middle = time.perf_counter()
        birth = lt.find_nonfinite(u)
        ratio = (time.perf_counter() - middle) / (middle - start)
        found.append((loop.is_traced_by(birth), ratio))
        if given.verbose or not loop.is_traced_by(birth) or ratio > 2:
            print(f"{loop}, jit={jit}, {ratio:.2f} of {middle - start:.3f} s")
        if not loop.is_traced_by(birth):
            print(birth)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loops", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sides", type=int, nargs="+", default=[8, 24, 64])
    parser.add_argument("--steps", type=int, nargs=2, default=[100, 5000])
    parser.add_argument("--platform", default="auto")
    parser.add_argument("--jit", type=float, default=0.1, help="the share of loops under jit")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes share the loops")
    parser.add_argument("--verbose", action="store_true")
    given = parser.parse_args()
    rng, loops = np.random.default_rng(given.seed), []
    for _ in range(given.loops):
        loop, jit = Loop.generate(rng, given.sides, given.steps), rng.random() < given.jit
        loops.append((loop, jit and "np.sin(t)" not in loop.source))
    with multiprocessing.get_context("spawn").Pool(given.jobs) as pool:
        shares = pool.starmap(trace, [(given, loops[k :: given.jobs]) for k in range(given.jobs)])
    traced, ratios = zip(*itertools.chain(*shares), strict=True)
    steps = [loop.steps for loop, _ in loops]
    print(
        f"{sum(traced)} of {given.loops} traced, in loops of {min(steps)} to {max(steps)} steps. "
        f"The search took {np.median(ratios):.2f} of its loop's time at the median, "
        f"and {max(ratios):.2f} at most"
    )


if __name__ == "__main__":
    main()

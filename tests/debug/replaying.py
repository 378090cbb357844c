"""Random loops, whose past as the debugger tells it is compared with NumPy's saved frames.

`python -m tests.debug.replaying FIRST LAST [PLATFORM]` checks those seeds.
"""

import collections
import contextlib
import sys
import warnings

import numpy as np

import lazytensor as lt
from lazytensor.debug.timeline import Runs
from lazytensor.runtime import places
from tests.statements.looping import ERRORS, Writer

# Whole arrays, which are exact. `X`, `Y` and `Z` are any of the four.
CALLS = [
    "X[...], Y[...] = Y.copy(), X.copy()",
    "X = np.roll(Y, k % 3, 0) - X",
    "X[...] = np.sort(Y, axis=-1)",
    "X.sort(axis=0)",
    "X = np.concatenate([Y[1:], X[:1]])",
    "X = np.asfortranarray(X - Y)",
    "X = np.ascontiguousarray(X)",
    "X = X.copy()",
    "X = X[::-1].copy()",
    "X = X.copy('F')",
    "X = X.ravel()[::-1].reshape(X.shape).copy()",
    "X.reshape(-1)[k % 7 :: 5] = k % 11",
    "X.flat[k % 9] = 3",
    "X[0].fill(k % 5) if X.ndim > 1 else X.fill(k % 5)",
    "np.minimum(X, Y, out=Z)",
    "np.subtract(X, 1, out=X, where=Y > 2)",
    "np.copyto(X, Y, where=Z > 2, casting='unsafe')",
    "np.clip(X, 1, 4, out=X)",
    "np.put(X, [k % 4, 5], 2)",
    "np.putmask(X, Y > 3, 1)",
    "np.maximum.at(X, [k % 3, 1, 1], Y[:3])",
    "X[[0, k % 3]] = Y[[2, 1]]",
    "X[rows] = Y[:2]; rows[0] = k % 2",
    "X[picks] += Y[:2]; picks[0] = k % 2",
    "X[0], X[1] = X[1].copy(), X[0].copy()",
    "X = np.maximum.accumulate(Y - X, axis=0)",
    "X = np.stack([X, Y]).min(axis=0)",
    "X = np.take(X, (numpy.arange(len(X)) + k) % len(X), axis=0)",
    "X = np.pad(X, 1, mode='edge')[(slice(2, None),) * X.ndim].copy()",
    "X = X - np.diff(Y, axis=0, prepend=Y[:1])",
    "X = np.nan_to_num(X, posinf=1, neginf=2)",
    "X = np.divmod(X, 3)[1] + Y",
    "X = X + rng.integers(0, 3, X.shape, dtype='u1')",
    "X[...] = rng.random(X.shape) * 4",
    "X[0] = rng.standard_normal(X.shape[1:]) ** 2",
    "rng.shuffle(X)",
    "X = np.asarray(plain) + X; plain[0] = k % 6",
    "X[1] = X.tolist()[0]",
    "X[0] = Y.max().item()",
    "X[...] = np.array(Y)",
    "kept.append(numpy.asarray(X).max())",
    "kept.append(numpy.array(X))",
    "X = np.polyval([1, 0], X)",
    "X = np.unwrap(X, period=4, axis=0).astype(X.dtype)",
    "view = X[1:]; view += view[::-1]",
    "X[:] = X % 5",
]
READS = ["pass"] * 3 + ["wait(a)", "wait(a, b, c, d)", "k % 7 or wait(b, c)", "k % 23 or wait(d)"]


def source_of(writer):
    choose, corner = writer.random.choice, ", ".join("0" for _ in writer.shape)
    lines = ["def loop(np, a, b, c, d, plain, steps, wait, kick):", "  kept = []"]
    lines += ["  rng, rows = np.random.default_rng(1), numpy.arange(2) * 2"]
    lines += ["  picks = np.array(rows)", "  for k in range(steps):", f"    s = b[{corner}]"]
    for _ in range(writer.random.randint(1, 4)):
        names = dict(zip(b"XYZ", writer.random.sample("abcd", 3), strict=True))
        group = choose([writer.statements(), [choose(CALLS).translate(names)]])
        lines += [f"    if {choose(['True'] * 3 + ['k % 3', 'k > 24', 'k < 3 or k > 40'])}:"]
        lines += ["      try:", *(f"        {line}" for line in group)]
        lines += ["      except ERRORS:", "        pass"]
    lines += [f"    {name}[{corner}] = kick(k, {name})" for name in "abcd"]
    return "\n".join([*lines, f"    {choose(READS)}; kept.clear()", "  return a, b, c, d"])


def run(xp, writer, source, steps, kicked=None):
    """The arrays, with NumPy's after each step and the lines and steps of its errors."""
    names, frames, errors = {"numpy": np, "ERRORS": ERRORS}, [], set()
    exec(compile(source, "<loop>", "exec"), names)
    rng, corner = np.random.default_rng(0), (0,) * len(writer.shape)
    *arrays, plain = [(rng.random(writer.shape) * 4 + 0.5).astype(each) for each in writer.dtypes]

    def kick(k, array):
        if xp is np:
            frames.append(array.copy())
            frames[-1][corner] = k % 2
        return (k + (k == kicked)) % 2

    def note(*_):
        frame = sys._getframe()
        while frame.f_code.co_name != "loop":
            frame = frame.f_back
        errors.add(frame.f_lineno)

    wait = lt.enqueue if xp is lt else lambda *_: None
    noting = np.errstate(all="call", under="ignore", call=note)
    with warnings.catch_warnings(action="ignore"), noting if xp is np else contextlib.nullcontext():
        found = names["loop"](xp, *map(xp.asarray, arrays), plain, steps, wait, kick)
        wait(*found)
    return found, [frames[k::4] for k in range(4)], errors


def same(found, expected, note):
    np.testing.assert_array_equal(np.array(found), expected, note, strict=True)


def check(seed):
    """Says how far it got: history need not reach everything, but never tells a false story."""
    writer = Writer(seed, exact=True, sums=False)
    # Some are large enough to be written in place, and some outgrow history.
    writer.shape = (190, 180) if seed % 8 == 7 else writer.shape
    lt.settings.history_limit = "4MiB" if seed % 3 == 2 else None
    choose, source = writer.random.choice, source_of(writer)
    is_lazy = writer.random.random() < 0.25
    steps = choose([12, 30] if is_lazy else [20, 60, 120])
    note = f"seed {seed}, {writer.shape}, {writer.dtypes}, {steps} steps, {is_lazy}:\n{source}"
    places.cool(sys.maxsize * is_lazy)
    try:
        expected, frames, errors = run(np, writer, source, steps)
        found, _, _ = run(lt, writer, source, steps)
        other, _, _ = run(lt, writer, source, steps, kicked := writer.random.randrange(steps))
    finally:
        places.known.grace = 0
    k = writer.random.randrange(4)
    ours, past, runs = found[k], frames[k], writer.random.randrange(steps)
    at = tuple(map(writer.random.randrange, ours.shape))
    same(ours, expected[k], note)
    if birth := lt.find_nonfinite(ours):
        is_given = not birth.complete or birth.op in ("input", "constant")
        assert is_given or birth.lineno in errors, f"{birth}\n{errors} in {note}"
    assert (birth is None) == np.isfinite(expected[k]).all(), note
    same(ours.explain(at).value, expected[k][at], note)
    repr(ours.explain(at, follow="dominant", depth=40))
    try:
        # A tensor that has been overwritten whole need not come from every run.
        series = ours.timeline(at)
        past, runs = (
            [past[step.run] for step in Runs(ours._cell.current()).steps],
            runs % len(series),
        )
        same(ours.rewind(runs), past[-1 - runs], f"{runs} back in {'abcd'[k]} of {note}")
        if len({frame.dtype for frame in past}) == 1:
            same(series, np.array(past)[:, *at], f"{'abcd'[k]}{at} of {note}")
    except LookupError as error:
        assert not isinstance(error, IndexError), f"{error} for {'abcd'[k]} of {note}"
        return "out of reach"
    same(ours.rewind(runs).explain(at).value, past[-1 - runs][at], note)
    if len(series) < steps:
        return "in part"
    parting = lt.first_difference(ours, other[k])
    if parting is None:
        same(ours, np.array(other[k]), note)
        return "healed"
    assert parting.run == kicked or not parting.complete, f"{parting}\n{kicked} in {note}"
    return "whole"


if __name__ == "__main__":
    lt.settings.platform, outcomes = (*sys.argv[3:], "auto")[0], collections.Counter()
    for seed in range(*map(int, sys.argv[1:3])):
        outcomes[check(seed)] += 1
    print(dict(outcomes))

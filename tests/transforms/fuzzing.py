"""Checks derivatives and `vmap` on random programs with writes and views.

    python -m tests.transforms.fuzzing --programs 20000 --platform host --jobs 2

`jvp` is compared with NumPy's central differences, `vjp` with `jvp` by the dot-product identity,
and `vmap` with a loop in NumPy. Some programs also run under `jit`, to second order, or on a tape
that holds nothing and is cut every few steps.
"""

import argparse
import contextlib
import multiprocessing
import random
import sys
import time
from collections import Counter
from unittest import mock

import numpy as np

import lazytensor as lt
from lazytensor.transforms.derivatives import past, tape

words = str.split
SHAPES = [(), (1,), (3,), (4,), (6,), (2, 3), (3, 3), (4, 2), (1, 4), (2, 2, 3), (3, 1, 2)]
UNARY = words("""
    np.sin(A) np.cos(A) np.tanh(A) np.arctan(A) -A A*A np.exp(-A*A) abs(A-.137) A**3/9
    np.sqrt(A*A+1) np.log1p(A*A) 1/(2+A*A) np.clip(A,-.413,.521) np.where(A>.113,np.log(A),A)
    np.where(A<-.217,0.,np.sqrt(A+.3)) A-np.floor(A*1.7+.131) np.arcsinh(A) np.sinc(A/3+7.1)
    np.exp(1j*A).imag abs(A+.7j) np.angle(A+1j) ((A+2j)/(1+A*1j)).conj().real A.copy()""")
BINARY = words("""
    A+B A-B A*B A/(1.5+B*B) np.maximum(A,B*.9+.013) np.minimum(A+.017,B*1.1) np.hypot(A,B*B+1)
    np.where(A>.119,A,B) np.arctan2(A,B*B+1) np.logaddexp(A,B) (A*A+.5)**np.sin(B)
    np.fmax(A,B*.8+.019) np.multiply.outer(A,B).sum(None) np.concatenate([A,B],None)""")
ALONG = words("""
    A.sum(X) A.mean(X,keepdims=True) A.max(X) A.min(X,keepdims=True) np.sin(A).prod(X)
    A.cumsum(X) np.cos(A).cumprod(X) np.maximum.accumulate(A,X) np.sort(A,X) np.flip(A,X)
    A.var(X) np.roll(A,N,X) np.diff(A,1,X) np.repeat(A,2,X) np.take(A,[0,-1,0],X)
    np.expand_dims(A,X) np.moveaxis(A,X,0) np.stack([A,A*A],X)
    np.fft.irfft(np.fft.rfft(A,N+1,X)*(1+.5j),N+2,X) np.fft.fft(A,None,X).imag
    np.linalg.norm(A+3,axis=X) np.median(A,X) np.lib.stride_tricks.sliding_window_view(A,2,X)
    np.take_along_axis(A,np.argsort(A,X),X) A.T A.reshape(-1) A.ravel()[::-1] A.reshape(-1,2)
    np.pad(A,1) np.pad(A,1,'wrap') A.diagonal() np.tile(A,2) np.broadcast_to(A,(2,*A.shape))
    np.triu(A) np.trace(A) A[K] A[K] A[K] A[I] A[I] A@B A@B.T A.T@A np.dot(A,B)
    np.einsum('...i,...i',A,B).copy() np.einsum('ij,kj->ik',A,B).copy() A.ravel()[A.argmax()]
    np.linalg.solve(A@A.T+np.eye(len(A)),A) np.linalg.det(A)
    np.linalg.cholesky(A@A.swapaxes(-1,-2)+np.eye(A.shape[-2]))""")
# The `+` makes a copy, since NumPy's own guard against overlap misses some strides.
WRITES = [
    "A[K]=B",
    "A[K]=+B[K]",
    "A[K]+=B",
    "A[K]*=np.sin(B)",
    "A[K]=np.sin(A[K][::-1])",
    "A[K]=.3",
]
WRITES += ["A+=B", "A-=A.mean()", "A*=np.cos(A)", "A[...]=A.T", "A[1:]+=A[:-1]/2", "A[I]=B"]
WRITES += [
    "A[I]+=B",
    "A[A>.211]=B.sum()/9",
    "np.add.at(A,np.s_[I],B)",
    "np.maximum.at(A,np.s_[I],B*.9+.023)",
]
WRITES += [
    "np.multiply.at(A,np.s_[I],np.cos(B))",
    "np.sin(B,out=A)",
    "A.sort()",
    "A.flat[N]=B.mean()",
]
WRITES += ["np.add(A,B,out=A,where=A<.317)", "A.T[K]=B", "A.reshape(-1)[::2]=B.max()"]
# These need values, which `vmap` and `jit` don't have.
FORCING = ["if A.sum()>.123: B*=.5", "A[A>.109]*=.7", "A+=B[B<.207].sum()/9", "text=str(A)"]
FORCING += ["for e in A.flat: B+=np.sin(e)/9"]


def key(rng, shape):
    def part(n):
        start = rng.randrange(n)
        return rng.choice([":", "::-1", f"{start}:", f":{start + 1}", f"{start}::2", f"{start}"])

    parts = [part(n) for n in shape[: rng.randint(1, 3)]]
    return ",".join(parts + rng.choice([[], [], ["None"], ["..."]])) or "..."


def indices(rng, shape):
    picks = [str([rng.randrange(-n, n) for _ in range(3)]) for n in shape[: rng.randint(1, 2)]]
    return ",".join(rng.choice([picks, picks, [":", *picks[1:]], [*picks[:1], "::-1"]])) or "..."


def filled(rng, template, arrays):
    """A template with names, keys, axes and small numbers in place of its capitals."""
    names = [name for name in arrays if name[0] == "v"]
    first, second = rng.choice(names[-4:] if rng.random() < 0.6 else names), rng.choice(names)
    shape = np.shape(arrays[first])
    holes = {"A": first, "B": second, "K": key(rng, shape), "I": indices(rng, shape)}
    holes |= {"X": str(rng.randrange(len(shape) or 1)), "N": str(rng.randint(1, 3))}
    template = template.replace("None", "none")
    return template.translate(str.maketrans(holes)).replace("none", "None")


class Program:
    """Statements that NumPy has accepted, on `inputs`."""

    def __init__(self, seed):
        rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        shapes = rng.choice(SHAPES[1:]), rng.choice(SHAPES)
        self.inputs = self.like([np.empty(shape) for shape in shapes])
        self.is_forcing, self.rng = rng.random() < 0.15, rng
        arrays = {"np": np, "v0": self.inputs[0].copy(), "v1": self.inputs[1].copy()}
        lines, length = [], rng.randint(3, 8)
        while len(lines) < length:
            group = rng.choice([UNARY, BINARY, ALONG, ALONG, WRITES, WRITES, WRITES, FORCING])
            if group is FORCING and not self.is_forcing:
                continue
            # NumPy's `at` would write even into a read-only view.
            template = rng.choice(group)
            line = filled(rng, "A+=0;" * (".at(" in template) + template, arrays)
            if not (group is WRITES or group is FORCING):
                if not self._is_fit(line, arrays):
                    continue
                line = f"v{len(lines) + 2}={line}"
            with contextlib.suppress(ValueError, IndexError, TypeError, np.linalg.LinAlgError):
                exec(line, arrays)
                lines.append(line)
        names = [name for name in arrays if name[0] == "v"]
        returned = ",".join(dict.fromkeys([names[-1], *rng.sample(names, 2)]))
        body = ["v0,v1=v0.copy(),v1.copy()", *lines, f"return ({returned},)"]
        self.source = "def f(v0,v1):\n" + "".join(f"    {line}\n" for line in body)
        code = compile(self.source, f"<program {seed}>", "exec")
        self.in_numpy, self.function = (self._defined(code, module) for module in (np, lt))

    @staticmethod
    def _is_fit(expression, arrays):
        try:
            value = eval(expression, arrays)
        except (ValueError, IndexError, TypeError):
            return False
        return 0 < np.size(value) <= 60 and np.abs(value).max() < 30

    @staticmethod
    def _defined(code, module):
        exec(code, names := {"np": module})
        return names["f"]

    def like(self, arrays, batch=()):
        return [np.asarray(self.numbers.uniform(-1, 1, (*batch, *np.shape(a)))) for a in arrays]


def flat(arrays):
    if tensors := [each for each in arrays if isinstance(each, lt.Tensor)]:
        lt.enqueue(*tensors)
    return np.concatenate([np.asarray(each).ravel() for each in arrays])


def agree(what, found, expected, tolerance):
    scale = 1 + np.abs(expected).max()
    if (
        np.shape(found) != np.shape(expected)
        or not np.abs(found - expected).max() <= tolerance * scale
    ):
        raise AssertionError(f"{what}:\n{found}\nexpected\n{expected}")


def differences(function, inputs, direction):
    """Central differences, or `None` if a kink or a jump lies within their reach."""

    def at(step):
        return flat(
            function(*[np.asarray(x + step * d) for x, d in zip(inputs, direction, strict=True)])
        )

    wide, narrow = ((at(h) - at(-h)) / (2 * h) for h in (4e-6, 1e-6))
    return narrow if np.abs(wide - narrow).max() <= 1e-7 * (1 + np.abs(narrow).max()) else None


@contextlib.contextmanager
def forgetful():
    with (
        mock.patch.multiple(past, _MOST_UNCUT=0, _MOST_STEPS=6, _CHECKPOINT_SHARE=2**62),
        mock.patch.object(tape, "HELD_SHARE", 2**62),
    ):
        yield


def check_first_order(program, done):
    f, inputs, rng = program.function, program.inputs, program.rng
    expected = program.in_numpy(*inputs)
    direction, weights = program.like(inputs), tuple(program.like(expected))

    def both(inputs, direction, weights):
        values, tangents = lt.jvp(f, inputs, direction)
        return values, tangents, lt.vjp(f, *inputs)[1](weights)

    way = rng.choices(["plain", "cut", "jit"], [0.8, 0.15, 0 if program.is_forcing else 0.05])[0]
    with forgetful() if way == "cut" else contextlib.nullcontext():
        found = (lt.jit(both) if way == "jit" else both)(inputs, direction, weights)
    lt.enqueue(*found[0], *found[1], *found[2])
    values, tangents, cotangents = map(flat, found)
    agree("value", values, flat(expected), 1e-9)
    agree("dot product", cotangents @ flat(direction), tangents @ flat(weights), 1e-9)
    done[way] += 1
    if (slope := differences(program.in_numpy, inputs, direction)) is not None:
        agree("jvp", tangents, slope, 1e-6)
        done["differences"] += 1


def check_second_order(program, done):
    def energy(*inputs):
        return sum(lt.sin(each).sum() for each in program.function(*inputs))

    gradient, direction = lt.grad(energy, (0, 1)), program.like(program.inputs)
    forward = flat(lt.jvp(gradient, program.inputs, direction)[1])
    agree("symmetry", flat(lt.vjp(gradient, *program.inputs)[1](direction)), forward, 1e-8)
    if (slope := differences(gradient, program.inputs, direction)) is not None:
        agree("second derivative", forward, slope, 1e-6)
        done["second order"] += 1


def check_vmap(program, done):
    size, axes = (
        program.rng.choice([1, 2, 3]),
        program.rng.choice([(0, 0), (0, None), (None, 0), (-1, 0)]),
    )
    batches = program.like(program.inputs, [size])
    given = [
        x if axis is None else np.moveaxis(batch, 0, axis)
        for x, batch, axis in zip(program.inputs, batches, axes, strict=True)
    ]
    examples = [
        [x if axis is None else x.take(k, axis)[...] for x, axis in zip(given, axes, strict=True)]
        for k in range(size)
    ]
    # An example from a vector is a scalar, as it is in a loop.
    looped = [
        np.stack(each) for each in zip(*(program.in_numpy(*x) for x in examples), strict=True)
    ]
    found = lt.vmap(lambda *xs: program.function(*map(lt.array, xs)), axes)(*given)
    assert [each.shape for each in found] == [each.shape for each in looped]
    agree("vmap", flat(found), flat(looped), 1e-9)
    done["vmap"] += 1


@np.errstate(all="ignore")
def check(seed, platform="host"):
    """Which checks a program passed."""
    program, done = Program(seed), Counter()
    try:
        with lt.use_platform(platform):
            check_first_order(program, done)
            if not program.is_forcing:
                check_vmap(program, done)
            if program.rng.random() < 0.05:
                check_second_order(program, done)
    except Exception as error:
        error.add_note(f"seed {seed}, shapes {[x.shape for x in program.inputs]}\n{program.source}")
        raise
    return done


def attempt(task):
    try:
        return check(*task)
    except Exception as error:
        print(f"{error!r}"[:400], *error.__notes__, sep="\n", flush=True)
        return Counter(failed=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--platform", default="host")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=np.inf, help="stop early after this long")
    options = parser.parse_args()
    tasks = [(options.first + k, options.platform) for k in range(options.programs)]
    done, end = Counter(), time.monotonic() + options.seconds
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        for checks in pool.imap_unordered(attempt, tasks):
            done += checks + Counter(programs=1)
            if time.monotonic() > end:
                break
    print(f"On {options.platform}: {dict(done)}")
    return bool(done["failed"])


if __name__ == "__main__":
    sys.exit(main())

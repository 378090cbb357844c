"""Runs a program's statements in NumPy and in lazytensor, and compares what they show."""

import contextlib
import dis
import functools
import sys
import tempfile
import warnings

import lazytensor.platforms.host.blocks
import numpy as np

import lazytensor as lt
from lazytensor.runtime import places

from .oracle import Oracle, parts, running, scattered, segments

SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.5,
    -3.5,
    np.nan,
    np.inf,
    -np.inf,
    65504.0,
    1e-40,
    6e-8,
    3e38,
]
SPECIAL += [5e-324, 1e308, 2.0**24 + 1, 2.0**31, -(2.0**63), 0.1]
METHODS = running, scattered, segments


def heat(code):
    """Make three in four of some instructions hot, so that hot and recorded work take turns."""
    for step in dis.get_instructions(code):
        if (step.offset + len(code.co_code)) % 8:
            # A call is at the end of its caches, and a subscript's key is odd.
            is_call = "CALL" in step.opname
            for offset in range(0, 10, 2) if is_call else (0, 1):
                places.mark(id(code) + step.offset + offset, True)


# With these, small arrays take the paths that the engine keeps for large ones.
LOWERED = {
    "in_place": {"LARGE_SIZE": 2, "_LEAST_POOLED": 8},
    "planned": {"CACHED_SIZE": 0, "PLAN_NODE": 1, "LOOKUP_NODE": 0},
    "blocks": {"BLOCK_BYTES": 256, "CHUNK_SIZE": 16, "_SPAN": 32, "SERIAL_SIZE": 16},
    "flushes": {"MOST_DEPTH": 5, "MOST_WRITTEN_DEPTH": 2, "BACKLOG_BYTES": 256},
    "unrolled": {"LEAST_UNROLLED_WORK": 0, "_SMALL_WORK": 0, "_ENOUGH_THREADS": 64},
    "crowded": {"MOST_ELEMENTS": 6, "MOST_PIECES": 2, "SERIAL_SIZE": 8},
    "pieces": {"_LEAST_SPLIT_WORK": 16, "_LONGEST_ROW": 8, "_LEAST_BLOCK": 2, "_LEAST_STEPS": 2},
    "steps": {"LEAST_STEP": 1, "PLAN_NODE": 1, "LARGE_SIZE": 2, "_DISTINCT_SHARE": 1},
    "hot": {},
    "forgetful": {"NODE_BYTES": 1 << 30},
}


def coarse(name, *operands):
    return lt.rint(getattr(lt if hasattr(np, name) else lt.special, name)(*operands) * 8) + 0


class Disagreement(AssertionError):
    """lazytensor and NumPy differ."""


def data(seed, shape, dtype, style):
    """An input: `small` whole numbers, `special` values, or `any` numbers at all."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        pairs = data(seed, (*shape, 2), np.finfo(dtype).dtype, style)
        return pairs.view(dtype).reshape(shape)
    if dtype.kind == "b":
        truths = rng.random(shape) < (0.5 if style == "small" else 0.05)
        # Any byte but 0 is True.
        return np.asarray(truths * rng.integers(1, 256 if seed % 2 else 2, shape, "u1")).view(bool)
    if style == "small":
        values = rng.integers(0 if dtype.kind == "u" else -4, 5, shape)
    elif dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges = np.array(
            [low, low + 1, high, high - 1, 0, 1, 2, 8 * dtype.itemsize, -1 * (low < 0)], dtype
        )
        values = (
            rng.choice(edges, shape)
            if style == "special"
            else rng.integers(low, high, shape, dtype)
        )
    else:
        values = rng.choice(SPECIAL, shape) if style == "special" else rng.normal(0, 9, shape)
    return np.asarray(values).astype(dtype)


def mapped(array):
    with tempfile.TemporaryFile() as file:
        found = np.memmap(file, array.dtype, "w+", shape=array.shape)
    found[...] = array
    return found


def positions(seed, shape, extent):
    """Indices into an axis, with repeats and negative ones."""
    return np.random.default_rng(seed).integers(-extent, extent, shape)


class Run:
    """The variables of one program, and the words that its statements use."""

    def __init__(self, xp, **words):
        self.names = {"xp": xp, "data": data, "positions": positions, "mapped": mapped, **words}
        self.names["numpy"] = np
        self.names |= {name: getattr(self, name) for name in ("check", "peek", "start", "lower")}

    def execute(self, statement):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            exec(_compiled(statement), self.names)


_compiled = functools.lru_cache(256)(functools.partial(compile, filename="<program>", mode="exec"))


class Expectation(Run):
    """A run in NumPy, which notes the values at every check."""

    def __init__(self):
        self.oracle, self.expected = Oracle(), []
        super().__init__(
            self.oracle,
            jit=lambda function: function,
            coarse=self.oracle.coarse,
            **{each.__name__: getattr(self.oracle, each.__name__) for each in METHODS},
            uniform=lambda seed, shape: np.random.default_rng(seed).random(shape),
            bitcast=lambda array, dtype: self.oracle.view(array, dtype).copy(),
            tricks=np.lib.stride_tricks,
            spared=np.array,
        )

    def check(self, *arrays, hold=False):
        self.expected += [(np.array(array), self.oracle.zeros_are_signed) for array in arrays]

    def peek(self, array):
        self.check(array)

    def start(self, array, platform=None):
        pass

    def lower(self, *groups):
        pass


class Trial(Run):
    """A run in lazytensor, against the values of an `Expectation`."""

    def __init__(self, expected, undo):
        self._expected, self._undo, self.held = iter(expected), undo, []
        self._is_hot = False
        super().__init__(
            lt,
            jit=lt.jit,
            **{each.__name__: functools.partial(each, lt) for each in METHODS},
            coarse=coarse,
            uniform=lambda seed, shape: lt.asarray(lt.random.default_rng(seed).random(shape)),
            bitcast=lambda tensor, dtype: tensor.view(dtype).copy(),
            tricks=lt.lib.stride_tricks,
            spared=np.asarray,
        )

    def check(self, *tensors, hold=False):
        """Evaluate tensors together. The results that are held must never change."""
        for buffer in lt.enqueue(*tensors):
            found, expected = buffer.numpy(), next(self._expected)
            compare("enqueue", found, *expected)
            if hold:
                self.held.append((found, *expected))

    def peek(self, tensor):
        expected, signed = next(self._expected)
        for offset in {0, expected.size * 5 // 8, expected.size - 1} if expected.size else ():
            found = tensor.read_value(offset)
            compare(f"read_value({offset})", found, expected.reshape(-1)[offset], signed)

    def start(self, tensor, platform=None):
        tensor.enqueue(platform)

    def execute(self, statement):
        if self._is_hot:
            heat(_compiled(statement))
        try:
            super().execute(statement)
        finally:
            places.cool()

    def lower(self, *groups):
        self._is_hot |= "hot" in groups
        for group in groups:
            for module, name, value in _constants(group):
                self._undo.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, value)


@functools.cache
def _constants(group):
    modules = [module for name, module in sys.modules.items() if name.startswith("lazytensor.")]
    return [
        (module, name, value)
        for name, value in LOWERED[group].items()
        for module in modules
        if name in vars(module)
    ]


def compare(route, found, expected, signed):
    found, expected = np.asarray(found), np.asarray(expected)
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        raise Disagreement(
            f"{route} gives {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
        )
    if found.tobytes() == expected.tobytes():
        return
    if expected.dtype.kind in "biu":
        wrong = found != expected
    else:
        ours, theirs = parts(found), parts(expected)
        wrong = (ours != theirs) | (signed & (np.signbit(ours) != np.signbit(theirs)))
        wrong &= ~(np.isnan(ours) & np.isnan(theirs))
        wrong = wrong.any(0) if expected.dtype.kind == "c" else wrong
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        raise Disagreement(
            f"{route} gives {found[at]!r}, not {expected[at]!r}, at {at}: "
            f"{wrong.sum()} of {expected.shape} differ"
        )


def expectation(statements):
    run = Expectation()
    for statement in statements:
        run.execute(statement)
    return run


def verify(statements, platform, expected=None):
    """Raise an error unless a program gives NumPy's values on a platform."""
    expected = expectation(statements).expected if expected is None else expected
    with contextlib.ExitStack() as undo, lt.use_platform(platform):
        trial = Trial(expected, undo)
        undo.callback(trial.names.clear)
        for statement in statements:
            trial.execute(statement)
        for held in trial.held:
            compare("an earlier result now", *held)

"""Every op, on every dtype that it takes, agrees three ways: NumPy, `enqueue` and `read_value`.

The ops of a family mostly give one shape and are enqueued together, so they share a few kernels.
"""

import itertools
import operator
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_same_values

DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]  # noqa: SIM905
SHAPE = (4, 6)
# What the maths libraries of all platforms stay within, in units of rounding.
LIBRARY_ULPS = 16


def sample(dtype, turn):
    """Small values of both signs, with the dtype's extremes or its non-finite values."""
    plain = np.random.default_rng(turn).integers(-7, 8, (2, 24))
    if dtype.kind == "b":
        values = plain[0] > 0
    elif dtype.kind in "iu":
        values = (plain[0] if dtype.kind == "i" else abs(plain[0])).astype(dtype)
        values[:4] = np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1
    elif dtype.kind == "f":
        values = (plain[0] * 0.37).astype(dtype)
        values[:7] = np.nan, np.inf, -np.inf, -0.0, 0.5, 2.5, np.finfo(dtype).smallest_subnormal
    else:
        values = (plain[0] * 0.37 + 0.1 + plain[1] * 0.29j).astype(dtype)
    return np.roll(values, 2 * turn).reshape(SHAPE)


def operands(xp, dtype):
    """`x` and `y` are awkward; `tame` sums, multiplies and casts exactly in any dtype."""
    tame = np.random.default_rng(3).choice([0, 1, 1, 2, 3], SHAPE).astype(dtype)
    arrays = {"x": sample(dtype, 0), "y": sample(dtype, 1), "tame": tame}
    arrays["mask"] = sample(np.dtype(bool), 2)
    return SimpleNamespace(xp=xp, **{name: xp.asarray(array) for name, array in arrays.items()})


def logn(xp, base, x):
    if xp is lt:
        return lt.logn(base, x)
    dtype = np.log(np.ones((), np.result_type(base, x))).dtype
    wide = np.result_type(dtype, np.float32)
    return (np.log(x.astype(wide)) / np.log(np.asarray(base, wide))).astype(dtype)


def call(name, *arguments):
    """An op that calls a function on named operands and plain values."""
    return lambda o: getattr(o.xp, name)(*(vars(o).get(each, each) for each in arguments))


def unary():
    exact = "abs negative sqrt round isinf isnan logical_not real imag conj"
    library = "exp log sin cos tan asin acos atan sinh cosh tanh angle"
    yield from ((name, call(name, "x"), "c") for name in exact.split())
    yield from ((name, call(name, "x"), "biufc") for name in library.split())


def dual():
    exact = """add subtract floor_divide remainder fmod minimum maximum equal not_equal less
        less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or
        bitwise_xor left_shift right_shift"""
    inexact = dict.fromkeys(exact.split(), "") | {"multiply": "c", "divide": "c"}
    for name, kinds in inexact.items():
        for pair in [("x", "y"), ("x", 3), (3, "y")]:
            yield f"{name}{pair}", call(name, *pair), kinds
    for pair in [("x", "tame"), ("x", 3), (3, "tame")]:
        yield f"pow{pair}", call("pow", *pair), "fc"
    yield "square", lambda o: o.x**2, "c"
    yield "logn", lambda o: logn(o.xp, o.tame + o.tame, o.y), "biufc"
    yield "logn of a scalar base", lambda o: logn(o.xp, 3, o.y), "biufc"
    for choices in [("x", "y"), ("x", 1), (1, "y")]:
        yield f"where{choices}", call("where", "mask", *choices), ""


def cast():
    def convert(o, dtype):
        in_range = dtype.kind not in "iu" or o.x.dtype.kind in "biu"
        return (o.x if in_range else o.tame * 1.25).astype(dtype)

    yield from ((str(dtype), partial(convert, dtype=dtype), "") for dtype in DTYPES)


def repeat_kv(xp, x, repeats):
    return lt.repeat_kv(x, repeats) if xp is lt else x.repeat(repeats, 1)


def pack_downsample(xp, x, factor):
    return lt.pack_downsample(x, factor) if xp is lt else x.reshape(len(x) // factor, -1)


def drawn(o, method):
    """Draws have no NumPy twin, so the host's evaluation of them stands in for one."""
    draw = getattr(lt.random.counter_rng(7), method)(SHAPE, dtype=o.x.dtype)
    return draw if o.xp is lt else draw.enqueue("host").numpy()


def construction():
    ops = {
        "stored": lambda o: o.x,
        "constant": lambda o: o.xp.full(SHAPE, 3, o.x.dtype),
        "arange": lambda o: o.xp.arange(2, 74, 3, o.x.dtype).reshape(SHAPE),
        "linspace": lambda o: o.xp.linspace(0, 9, 24, dtype=o.x.dtype).reshape(SHAPE),
        "concat": lambda o: o.xp.concat([o.x[:1], o.y[:0], o.y[1:]]),
        "concat of columns": lambda o: o.xp.concat([o.x[:, 4:], o.y[:, :4]], axis=1),
        "stack": lambda o: o.xp.stack([o.x[0], o.y[1], o.x[2], o.y[3]]),
    }
    yield from ((name, op, "") for name, op in ops.items())
    yield "uniform", lambda o: drawn(o, "random"), ""
    yield "normal", lambda o: drawn(o, "standard_normal"), "f"


def movement():
    ops = {
        "list": lambda o: o.x[:, [5, 0, 0, -2, 3, 1]],
        "position": lambda o: o.xp.broadcast_to(o.x[2], SHAPE),
        "range": lambda o: o.xp.tile(o.x, (3, 2))[1:9:2, ::-2],
        "flip": lambda o: o.xp.flip(o.x, 1),
        "transpose": lambda o: o.x.reshape(6, 4).T,
        "reshape": lambda o: o.x.reshape(2, 3, 4).transpose(2, 0, 1).reshape(SHAPE),
        "squeeze": lambda o: o.xp.expand_dims(o.x, 1).squeeze(1),
        "pad": lambda o: o.xp.pad(o.x[:2, :3], ((1, 1), (2, 1)), constant_values=1),
        "roll": lambda o: o.xp.roll(o.x, (1, -2), (0, 1)),
        "tile": lambda o: o.xp.tile(o.x[:2, :2], (2, 3)),
        "repeat": lambda o: o.x[:, :2].repeat(3, 1),
        "ascontiguousarray": lambda o: o.xp.ascontiguousarray(o.x[::-1]),
        "diagonal": lambda o: o.xp.tile(o.x, 6).reshape(4, 6, 6).diagonal(0, 1, 2),
        "repeat_kv": lambda o: repeat_kv(o.xp, o.x[:2].reshape(1, 2, 2, 3), 2).reshape(SHAPE),
        "pack_downsample": lambda o: pack_downsample(o.xp, o.x.reshape(8, 3), 2),
    }
    yield from ((name, op, "") for name, op in ops.items())


def reductions(shape, axes, keepdims=False):
    def reduce(o, name):
        source = o.x if name in ("min", "max", "all", "any") else o.tame
        return getattr(source.reshape(shape), name)(axes, keepdims=keepdims)

    for name in ["sum", "prod", "min", "max", "all", "any", "mean"]:
        yield f"{name} of {shape} over {axes}", partial(reduce, name=name), "fc" * (name == "mean")


def reduction():
    yield from reductions((4, 6), -1, keepdims=True)
    yield from reductions((2, 4, 1, 3), (0, 3))
    yield "matmul", lambda o: o.tame @ o.tame[:1].T, ""
    yield "batched matmul", lambda o: o.tame.reshape(2, 1, 4, 3) @ o.tame.reshape(4, 3, 2), ""


def write():
    def written(o, change):
        target = o.x.copy()
        change(target, o)
        return target

    def through(view, method, *arguments):
        if isinstance(view, lt.Tensor):
            return getattr(view, method)(*arguments)
        view.flat[arguments[0] if method == "write_value_at" else ...] = arguments[-1]

    changes = {
        "write_value_at": lambda t, o: through(t[:, 2], "write_value_at", 3, 1),
        "write": lambda t, o: through(t[1:3], "write", o.y[0]),
        "write_value": lambda t, o: through(t[:3, 1:], "write_value", 1),
        "assign": lambda t, o: operator.setitem(t.T, np.s_[::-2], o.y.T[:3]),
        "mask": lambda t, o: operator.setitem(t, o.mask, 0),
        "add": lambda t, o: operator.iadd(t, o.y),
    }
    yield from ((name, partial(written, change=change), "") for name, change in changes.items())


def positions():
    """Scans, searches and scatters, with indices that repeat and that a kernel has to compute."""

    def index(o):
        return o.mask.cumsum(1) * 5 % 8 - 4

    def scattered(o, name, source, rows):
        target = getattr(o, source).copy()
        key, values = (index(o)[:rows], index(o)[::-1][:rows]), target[::-1][:rows].copy()
        (getattr(o.xp, name).at if name else operator.setitem)(target, key, values)
        return target

    def table(o):
        return o.xp.sort(o.y, None)

    ops = {
        "gather": lambda o: o.x[index(o), index(o)[::-1]],
        "cumsum": lambda o: o.tame.cumsum(1) + o.tame.cumsum(0),
        "running maximum": lambda o: o.xp.maximum.accumulate(o.x, 1),
        "argmax": lambda o: o.x.argmax(0) + o.y.argmin(1, keepdims=True),
        "search on the left": lambda o: o.xp.searchsorted(table(o), o.x),
        "search on the right": lambda o: o.xp.searchsorted(table(o), o.x, "right"),
        "search of nothing": lambda o: o.xp.searchsorted(table(o)[:0], o.x),
        "histogram": lambda o: o.xp.histogram(index(o), 5, (-3, 2))[0],
        "interp": lambda o: o.xp.interp(index(o) / 2, [-1, 0, 1], [4, 2, 7]),
        "mask": lambda o: o.x[o.mask],
        "empty mask": lambda o: o.x[o.mask & False],
        "repeat": lambda o: o.x.repeat(o.mask[0] * 2, 1),
        "reduceat": lambda o: o.xp.add.reduceat(o.tame, index(o)[0] + 2 & 3, 1),
    }
    for name, source in [("", "x"), ("add", "tame"), ("maximum", "x")]:
        for rows in (4, 0):
            ops[f"{name} at {rows} rows"] = partial(scattered, name=name, source=source, rows=rows)
    yield from ((name, op, "") for name, op in ops.items())


def everyday():
    """Windows, choices, and the parts of a float."""
    ops = {
        "convolve": lambda o: o.xp.convolve(o.tame.ravel(), o.tame[0, :3], "same").reshape(SHAPE),
        "correlate": lambda o: o.xp.correlate(o.tame.ravel()[:21], o.tame[1, :4], "full"),
        "choose": lambda o: o.xp.choose(o.mask.cumsum(1), [o.x, o.y, o.tame], mode="wrap"),
        "empty choice": lambda o: o.xp.choose(o.mask[:0], [o.x[0], o.y[0]]),
        "insert": lambda o: o.xp.insert(o.x[:, :3], [3, 0, 0], o.y[:, :3], 1),
        "delete": lambda o: o.xp.delete(o.xp.tile(o.x, 2), np.s_[2:8], 1),
        "lexsort": lambda o: o.xp.lexsort((o.x, o.mask)),
        "partition": lambda o: o.xp.partition(o.x, range(6)),
        "ldexp": lambda o: o.xp.ldexp(o.x, o.mask.cumsum(1) * 50 - 160),
    }
    for name, part in itertools.product(["frexp", "modf"], range(2)):
        ops[f"{name} {part}"] = lambda o, name=name, part=part: getattr(o.xp, name)(o.x)[part]
    yield from ((name, op, "") for name, op in ops.items())


def special():
    scipy = pytest.importorskip("scipy.special")

    def op(o, name):
        return getattr(lt.special if o.xp is lt else scipy, name)(*[o.x] * (1 + (name == "xlogy")))

    names = "erf erfc erfinv gamma gammaln digamma expit logit xlogy ndtr i0"
    yield from ((name, partial(op, name=name), "f") for name in names.split())


def degenerate():
    """Operands or results with no axes, or with no elements."""
    for label, key in {"0-d": (3, 5, ...), "empty": np.s_[:0]}.items():
        yield f"{label} unary", lambda o, key=key: o.xp.isnan(o.x[key]), ""
        yield f"{label} dual", lambda o, key=key: o.x[key] + o.y[key], ""
        yield f"{label} cast", lambda o, key=key: o.x[key].astype("complex64"), ""
        yield f"{label} where", lambda o, key=key: o.xp.where(o.mask[key], o.x[key], o.y[key]), ""
        yield f"{label} movement", lambda o, key=key: o.xp.flip(o.x[key].T).copy(), ""
        yield f"{label} sum", lambda o, key=key: o.tame[key].sum(), ""
    yield "empty matmul", lambda o: o.tame[0, :0] @ o.tame[1, :0], ""
    yield from reductions((2, 2, 6), None)


FAMILIES = [unary, dual, cast, construction, movement, reduction, write, degenerate]
# Each of these ops is a kernel or more, so they take one dtype for each way of combining.
CASES = [*itertools.product(FAMILIES, DTYPES)]
CASES += [(positions, np.dtype(code)) for code in ("u8", "f4", "c8")]
CASES += [(everyday, np.dtype(code)) for code in ("i1", "f4", "c16")]
CASES += [(special, np.dtype("f4"))]


@pytest.mark.parametrize(("family", "dtype"), CASES, ids=lambda x: getattr(x, "__name__", str(x)))
def test_numpy_enqueue_and_read_value_agree(recorded, platform, family, dtype):
    cases = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, op, inexact_kinds in family():
            try:
                expected = np.asarray(op(operands(np, dtype)))
            except TypeError:
                with pytest.raises(TypeError):
                    op(operands(lt, dtype))
            else:
                cases.append((name, op, expected, LIBRARY_ULPS * (dtype.kind in inexact_kinds)))
        enqueued, read = (
            [op(given) for _, op, _, _ in cases] for given in [operands(lt, dtype) for _ in "12"]
        )
    # As results, reshapes and writes take a kernel each. One dtype pays for that, and for the
    # others they are fused under a flip.
    fused = family in (construction, movement, write) and dtype != np.float32
    flipped = np.flip if fused else lambda x: x
    enqueued = [flipped(tensor).copy() for tensor in enqueued]
    launches = lt.stats().launches
    buffers = lt.enqueue(*enqueued, platform=platform.name)
    assert lt.stats().launches > launches
    for (name, _, expected, ulps), buffer, tensor in zip(cases, buffers, read, strict=True):
        assert buffer.platform.name == platform.name, name
        assert_same_values(flipped(buffer.numpy()), expected, ulps, f"{name}, by enqueue")
        # Reading is NumPy's work whatever the platform, so only `host` reads every element.
        offsets = range(0, tensor.size, 1 if platform.name == "host" else 7)
        values = [tensor.read_value(offset) for offset in offsets]
        assert tensor.shape == expected.shape and {v.dtype for v in values} <= {expected.dtype}
        found = np.array(values, tensor.dtype)
        assert_same_values(found, expected.reshape(-1)[offsets], ulps, f"{name}, by read_value")

"""A call means the same at a hot place as at a cold one."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt
from lazytensor.functions.dispatch.bounds import BOUNDS
from lazytensor.ops.node import next_serial
from lazytensor.runtime import places

pytestmark = pytest.mark.filterwarnings("ignore")

MATRIX = np.array([[4.0, 1, 2], [2, 5, 0], [2, 0, 6]])
INPUTS = {
    "vector": lambda xp: xp.array([2, 0, 1]),
    "matrix": lambda xp: xp.array(MATRIX),
    "transposed": lambda xp: xp.array(MATRIX * (1 + 1j)).T,
    "strided": lambda xp: xp.arange(6, dtype="f4")[::-2],
    "ndarray": lambda xp: MATRIX.copy(),
}
ARGUMENTS = "a | a, a | a, 1 | a, 0, 1 | a, axis=0 | [a, a] | a > 1, a, 0 | 3"
CALLS = """
    xp.einsum("i...->...", a) | xp.einsum("...", a) | xp.einsum("...,...", a, a, out=a)
    xp.pad(a, 1, "wrap") | xp.percentile(a, [5, 50]) | xp.nan_to_num(a, copy=False)
    xp.median(a, overwrite_input=True) | xp.quantile(a, 0.5, None, None, True)
    xp.meshgrid(a, a, copy=False) | xp.histogram(a.real, 3) | xp.tile(a, (2, 1))
    a.T | a.copy("F") | a.flatten() | a.reshape(-1, copy=True) | a.astype(a.dtype, copy=False)
    a[None] | a[..., 0] | a[a > 1] | a[..., [0, 1]].T | a[a.argmax() % 2] | a ** 2 | a @ a
    xp.add(a, 1, out=a) | xp.add(a, 1, out=(a,)) | xp.add(a, 1, out=...) | xp.add.reduce(a)
    xp.add.accumulate(a, 0, None, a) | xp.cumsum(a, 0, None, a) | xp.round(a, 1, a)
    xp.sort(a, stable=True) | xp.argsort(a, stable=False) | xp.sort(a, kind="heapsort")
    xp.argsort(a, descending=True) | xp.sort(a, kind="none") | xp.sort(a, kind="stable", stable=1)
    xp.std(a, correction=1) | xp.sum(a, where=a > 1) | xp.average(a, 0, returned=True)
    xp.clip(a, 1, 2, where=a > 1) | xp.clip(a, min=1) | xp.clip(a, 1, 2, a)
    xp.array(a, copy=None, ndmin=3) | xp.asarray(a, order="F") | xp.asarray(a, device="cpu")
    xp.zeros("a") | xp.zeros(()) | xp.arange(2**70) | xp.linspace(0, 1, 3, retstep=True)
    xp.fft.fft(a, 5) | xp.fft.fft2(a, s=(2, 4)) | xp.fft.ifft2(a, out=a) | xp.fft.fft(a, out=a)
    a.mT | xp.linalg.pinv(a, rtol=0.5)
    a.flat[1] | a.flat[::2] | a.flat[[0, 2]] | a.flat[9] | a.flat[...] | a.flat[a.ravel() > 1]
"""


@pytest.fixture
def heat(settings, monkeypatch):
    """Makes every place hot, or every place cold."""
    settings.platform = "auto"

    def switch(hot):
        places.cool()
        places.known.clear()
        places.known.grace = 0
        monkeypatch.setattr(places, "RECORDED_PASSES", 0 if hot else math.inf)

    yield switch
    switch(False)


def split(text):
    return [each.strip() for each in text.strip().replace("\n", "|").split("|")]


def outcome(call, make, heat, hot):
    """The error, or what the results are and their values as they and the input are written."""
    heat(False)
    a, before = make(lt), make(lt)
    heat(hot)
    try:
        # The lane answers from a place's second pass, and so does a bound that is learnt.
        call(lt, before)
        found = call(lt, a)
    except (TypeError, ValueError, IndexError) as error:
        return next(e for e in (TypeError, ValueError, IndexError) if isinstance(error, e)), []
    heat(False)
    if type(found) is bool:
        return found, []
    parts = found if isinstance(found, tuple | list) else [found]
    kinds = [(type(p), lt.isscalar(p), p.dtype, p.shape, p.flags.writeable) for p in parts]
    values = [np.array(part) for part in parts]
    a[...] = 7
    values += map(np.array, parts)
    for part in parts:
        if part.shape and part.flags.writeable:
            part[...] = 0
    return [type(found).__name__, *kinds], [*values, np.array(a)]


def assert_alike(source, heat, only_valid=False):
    call = eval(f"lambda xp, a: {source}")
    for name, make in INPUTS.items():
        if only_valid and not is_valid(call, make):
            continue
        cold, hot = (outcome(call, make, heat, each) for each in (False, True))
        assert hot[0] == cold[0], (source, name)
        for ours, expected in zip(hot[1], cold[1], strict=True):
            assert_allclose(ours, expected, 1e-6, 1e-6, err_msg=f"{source} of {name}")


def is_valid(call, make):
    try:
        call(np, make(np))
    except (TypeError, ValueError, IndexError, AttributeError, ZeroDivisionError):
        return False
    return True


@pytest.mark.parametrize("name", sorted(BOUNDS.keys() - {"accumulate", "reduce"}))
def test_every_listed_function(name, heat):
    modules = {"fft.": np.fft, "linalg.": np.linalg, "": np}
    for prefix, module in modules.items():
        if callable(getattr(module, name, None)):
            for arguments in split(ARGUMENTS):
                assert_alike(f"xp.{prefix}{name}({arguments})", heat, only_valid=True)


@pytest.mark.parametrize("source", split(CALLS))
def test_methods_and_keywords(source, heat):
    assert_alike(source, heat)


@pytest.mark.parametrize(
    "source",
    split("""
        lt.eye(np.int64(2000)) | lt.identity(lt.array([2000])[0]) | lt.eye(lt.array(2000))
        lt.fft.fft(lt.ones(3), 10**6) | lt.fft.fft2(lt.ones((3, 3)), s=(1000, 1000))
        lt.linspace(0, [1] * 200, 10**4)
    """),
)
def test_a_large_result_of_small_arguments_stays_lazy(source, heat):
    heat(True)
    tracemalloc.start()
    try:
        found = eval(source)
        assert tracemalloc.get_traced_memory()[1] < found.nbytes / 10
    finally:
        tracemalloc.stop()


LITTLE_OF_MUCH = """
    s += xp.take(f, i + k).max() | s += u.take(i + k, axis=1).max() | s += u.T[k, 3]
    s += u.ravel()[k] | s += u.reshape(2, -1)[1, k] | s += xp.flip(u, 0)[k, 2] | s += u.flat[k]
    s += xp.diag(u).max() + k | s += xp.split(u, 2)[1][k, 0] | s += xp.searchsorted(f, k * 99.5)
    s += xp.interp(k + 0.5, f, f) | s += u[xp.ix_(i, i + k)].max() | u.T[k, 3] += k
    u.ravel()[i + k] = k | u.flat[k] += 1 | u.T.flat[k::90001] = i | xp.add.at(u, (i, i // 2), k)
    u.put(i + k, k) | xp.fill_diagonal(u, u[0, k] + 1) | s += xp.take_along_axis(f, i + k, 0)[3]
"""


@pytest.mark.parametrize("statement", split(LITTLE_OF_MUCH))
def test_little_work_on_a_large_array_is_hot(statement, settings):
    settings.platform = "auto"
    code = compile(f"for k in steps: {statement}", "loop.py", "exec")

    def start(xp):
        f, u = map(xp.array, (np.arange(800.0**2), np.arange(800.0**2).reshape(800, 800)))
        names = {"xp": xp, "f": f, "u": u, "i": xp.arange(8), "s": 0, "steps": range(100)}
        exec(code, names)
        return names

    ours, numpys = start(lt), start(np)
    before = next_serial()
    for names in (ours, numpys):
        names["steps"] = range(100, 200)
        exec(code, names)
    assert next_serial() - before < 10
    assert ours["s"] == numpys["s"]
    np.testing.assert_array_equal(ours["u"].numpy(), numpys["u"])


@pytest.mark.parametrize(
    "write", ["u.flat[k] = v", "lt.add.at(u, (0, k), v)", "u.T[k, 0] = v", "u.put(k, v)"]
)
def test_a_birth_is_traced_through_a_hot_write(write, settings):
    settings.platform = "auto"
    names = {"lt": lt, "u": lt.array(np.ones((100, 100))), "x": lt.array(np.ones(100))}
    source = f"x[70] = -1\nfor k in range(100):\n v = lt.sqrt(x[k : k + 1])[0]\n {write}"
    exec(compile(source, "loop.py", "exec"), names)
    found = lt.find_nonfinite(names["u"])
    assert (found.op, found.lineno, found.run, found.result_index) == ("sqrt", 3, 70, (0, 70))


@pytest.mark.parametrize("hot", [False, True])
@pytest.mark.parametrize("dtype", ["i1", "i8", "u1"])
@pytest.mark.parametrize(
    "write",
    split("""
        x[0] = s | x[:] = s | x[xp.arange(2)[1]] = s | x.fill(s) | x[[0]] = s | x[0] = xp.asarray(s)
        x[:] = [s, 1] | x = xp.array([s, 1], x.dtype) | x[:] = np.asarray(s)[()]
    """),
)
def test_a_scalar_must_fit_a_signed_element(write, dtype, hot, heat):
    def run(xp, value):
        names = {"np": np, "xp": xp, "x": xp.zeros(2, dtype), "s": xp.array([value])[0]}
        try:
            exec(write, names)
        except (ValueError, OverflowError) as error:
            return type(error)
        # What an unchecked cast makes of a float that doesn't fit is up to the processor.
        return names["x"].tolist() if isinstance(value, int) or 0 <= value < 128 else None

    heat(hot)
    for value in [np.nan, -np.inf, 127.9, 128.0, -128.9, -129.0, 2.0**63, 127, 128, -129, 2**63]:
        assert run(lt, value) == run(np, value), value


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_long_rows_are_sorted_stably(heat, dtype):
    values = np.random.default_rng(0).integers(-9, 9, (2, 1500)).astype(dtype)
    values[:, ::2] *= -1
    heat(True)
    for name in ("sort", "argsort"):
        found = getattr(lt, name)(lt.array(values))
        assert type(found.op) is lt.ops.Stored
        assert found.numpy().tobytes() == getattr(np, name)(values, stable=True).tobytes()

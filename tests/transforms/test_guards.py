"""Whatever a jitted function reads or changes outside itself, it acts as the plain function does.

Each program defines `f`, calls it, and changes something between calls with `change(k)`.
"""

import contextlib
import cProfile
import logging
import random
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lazytensor as lt
from tests.transforms.counting import counted

PRELUDE = """
import collections, dataclasses, functools, itertools, math, operator, os, random, types, numpy
box = types.SimpleNamespace(rate=1.0, w=xp.ones(3))
def change(k): box.rate, box.w = k / 2, xp.full(3, k + 0.5)
def call(f, x): return f(x)
def state(): return None
"""

READS = {
    "attributes": "def f(x): return x * box.w + box.rate",
    "global": """
        n = 1
        def change(k): globals()["n"] = k
        def f(x): return x * n
    """,
    "shadowed builtin": """
        def change(k): globals()["abs"] = lambda x: x * k
        def f(x): return abs(x)
    """,
    "flag in a closure": """
        def make():
            flag = True
            def change(k): nonlocal flag; flag = not flag
            return (lambda x: x if flag else -x), change
        f, change = make()
    """,
    "sign of zero": """
        def change(k): box.rate = 0.0 if k % 2 else -0.0
        def f(x): return xp.copysign(x, box.rate)
    """,
    "items": """
        table = {"a": [xp.ones(3), 2]}
        def change(k): table["a"][k % 2] = xp.full(3, k + 2.0)
        def f(x): return x * table["a"][0] + table["a"][1]
    """,
    "growing containers": """
        layers, seen, names = [], set(), {}
        def change(k): [layers.append, seen.add, names.setdefault][k % 3](k)
        def f(x): return x + sum(layers) + 10 * (4 in seen) + 100 * len(names)
    """,
    "callee": """
        def inner(x): return [x * box.rate for _ in range(1)][0]
        def f(x): return inner(x) + (lambda: box.w)()
    """,
    "rebound callee": """
        def inner(x): return x
        def change(k): globals()["inner"] = lambda x: x + k
        def f(x): return inner(x)
    """,
    "inner jit": """
        inner = jit((lambda own: lambda x: x * own.rate)(box))
        def f(x): return inner(x) + 1
    """,
    "property, operator and class attribute": """
        class Base:
            gain = 1
            def __call__(self, x): return x * self.scale + self[0]
            def __getitem__(self, k): return self.gain
        class Layer(Base):
            scale = property(lambda self: box.rate)
        layer = Layer()
        def change(k): setattr(*[(box, "rate"), (Base, "gain"), (layer, "gain")][k % 3], k + 2)
        def f(x): return layer(x)
    """,
    "slots": """
        class Point: __slots__ = ("a",)
        p = Point(); p.a = 1
        def change(k): p.a = k
        def f(x): return x * p.a
    """,
    "module": """
        config = types.ModuleType("config"); config.n = 1
        def change(k): config.n = k
        def f(x): return x * config.n
    """,
    "environment": """
        os.environ["LAZYTENSOR_TEST"] = "9"
        def change(k): os.environ["LAZYTENSOR_TEST"] = str(k)
        def f(x): return x * int(os.getenv("LAZYTENSOR_TEST"))
    """,
    "default arguments": """
        def inner(x, *, other=box): return x + other.rate
        def f(x, own=box): return inner(x) * own.w
    """,
    "computed name": "def f(x): return x * getattr(box, 'etar'[::-1])",
    "format field": "def f(x): return x * float('{0.rate}'.format(box))",
    "write through a loan": """
        lent = numpy.asarray(box.w)
        def change(k): lent[0] = k
        def f(x): return x * box.w
    """,
    "containers that are returned": """
        own, names = {"u": xp.zeros(3)}, ["a"]
        def f(x, own): own["u"] += x; return own, names, box.w
        def call(f, x): return list(map(operator.is_, f(x, own), (own, names, box.w)))
        def state(): return own["u"]
    """,
    "new attribute": """
        def change(k): box.bias = k
        def f(x): return x + (box.bias if hasattr(box, "bias") else -1)
    """,
    "partial": "f = functools.partial(lambda own, x: x * own.rate, box)",
    "memoised getter": """
        own = functools.cache(lambda: types.SimpleNamespace(n=1))
        own()
        def change(k): own().n = k
        def f(x): return x * own().n
    """,
    "object argument": """
        def f(x, own): return x * own.rate + own.w
        def call(f, x): return f(x, box)
    """,
    "self": """
        class Model:
            n = 1
            @jit
            def predict(self, x): return x * self.n * box.w
        models = [Model(), Model()]
        def change(k): models[0].n = k
        def call(f, x): return models[0].predict(x) + models[1].predict(x)
        f = abs
    """,
    "frozen dataclass": """
        Config = dataclasses.make_dataclass("Config", ["n", "extra"], frozen=True)
        extra = [1]
        def change(k): extra[0] = k
        def f(x, config): return x * config.n + config.extra[0]
        def call(f, x): return f(x, Config(2, extra))
    """,
    "refilled arrays": """
        a, b = numpy.ones(3), numpy.ones((3, 2))[::-1, 0]
        def change(k): (a, b)[k % 2][k % 3] = k + 2
        def f(x): return x * a + b.sum()
    """,
    "written tensor": """
        def change(k): box.w[k % 3] += k
        def f(x): return x * box.w[::-1]
    """,
    "tensor that steers": """
        def change(k): box.w[0] = k % 2
        def f(x): return x if box.w[0] else -x
    """,
    "tensor of a new shape": """
        def change(k): box.w = xp.ones(1 + k // 3)
        def f(x): return x * box.w.sum() + len(box.w)
    """,
    "one tensor in two places": """
        box.v = box.w
        def change(k): box.w = box.v if k % 3 else xp.zeros(3)
        def f(x): box.w[...] += x; return box.v * 1
    """,
    "aliased arguments": """
        def f(x, y): return x * 2 if x is y else x + 1
        def call(f, x): return f(x, x if box.rate % 1 else x + 0)
    """,
    "memory order": """
        def f(m): return (m + 1).ravel("K")
        def call(f, x): return f((x * x[:, None] ** 2).T if box.rate % 1 else xp.eye(3))
    """,
}

EFFECTS = {
    "dict argument": """
        own = {"u": xp.zeros(3), "inner": [0]}
        def f(x, own): own["u"] = own["u"] + x; own["inner"].append(x.sum()); return x
        def call(f, x): return f(x, own)
        def state(): return own["u"], own["inner"]
    """,
    "list argument": """
        pair = [xp.zeros(3), xp.ones(3)]
        def f(x, pair): pair.reverse(); pair[0] += x; return pair[1] * 1
        def call(f, x): return f(x, pair)
        def state(): return pair
    """,
    "counter": """
        n = 0
        def f(x): global n; n += 1; return x * n
        def state(): return n
    """,
    "counter that another function reads": """
        n = 0
        def f(x): global n; n += 1; return scaled(x)
        def scaled(x): return x * n
    """,
    "list of results": """
        losses = []
        def f(x): losses.append(x.sum()); return x
        def state(): return losses
    """,
    "list that is read by another name": """
        marks = box.marks = []
        def f(x): marks.append(1); return x * len(box.marks)
    """,
    "counter on an object": """
        box.steps = 0
        def f(x): box.steps += 1; return x
        def state(): return box.steps
    """,
    "optimiser": """
        box.t = 0.0
        def f(x, dt): box.t += dt; box.w = box.w - dt * x; return box.w * box.t
        def call(f, x): return f(x, 0.25)
        def change(k): pass
        def state(): return box.w, type(box.t) is float, box.t
    """,
    "log": """
        log = collections.deque()
        def f(x): log.append(types.SimpleNamespace(total=x.sum())); return x + 1
        def state(): return [entry.total for entry in log]
    """,
    "kept view of an argument": """
        def f(x): box.head = x[:2]; x += 1; return x[1:]
        def call(f, x): tail = f(x); x *= 2; return tail
        def state(): return box.head
    """,
    "lazy initialisation": """
        def f(x):
            if not hasattr(box, "mask"): box.mask = xp.arange(3) > 0
            return x * box.mask
    """,
    "scratch array": """
        total = numpy.zeros(3)
        def f(x): total[:] += 1; return x * total
    """,
    "iterators": """
        ticks, batches = itertools.count(), (xp.full(3, k) for k in range(99))
        def f(x): return x * next(ticks) + next(batches)
    """,
    "numpy generator": """
        rng = numpy.random.default_rng(0)
        def f(x): return x + rng.normal(size=3)
    """,
    "numpy random state": """
        draw = numpy.random.RandomState(0).rand
        def f(x): return x + draw(3)
    """,
    "numpy global state": """
        numpy.random.seed(0)
        def f(x): return x + numpy.random.rand(3)
    """,
    "numpy reseeded": """
        def f(x): numpy.random.seed(0); return x + numpy.random.rand(3)
        def call(f, x): f(x); f(x); return numpy.random.rand() + f(x) + numpy.random.rand()
    """,
    "python random": """
        random.seed(0)
        def f(x): return x * random.random() + random.randint(0, 99)
    """,
    "imported inside": """
        random.seed(0)
        def f(x): from random import gauss; return x + gauss(0, 1)
    """,
    "file": """
        def change(k): numpy.save(folder / "w.npy", numpy.full(3, k))
        change(9)
        def f(x): return x * xp.load(folder / "w.npy")
    """,
    "exception after writes": """
        def f(x): box.w[...] += 1; x += 1; box.last = x * 2; raise KeyError
        def call(f, x):
            try: f(x)
            except KeyError: return x + box.w + box.last
    """,
    "flat iterator": """
        values = xp.arange(99.0).flat
        def f(x): return x * next(values)
    """,
    "threads inside": """
        from concurrent.futures import ThreadPoolExecutor
        def f(x):
            with ThreadPoolExecutor(2) as pool: return list(pool.map(lambda k: x * k, range(3)))
    """,
    "returned object": """
        def f(x): return types.SimpleNamespace(y=x * 2, notes=set())
        def call(f, x): r = f(x); r.notes.add(len(r.notes)); return r.y + len(r.notes)
    """,
}


def outcomes(program, xp, jit, folder):
    names = {"xp": xp, "jit": jit, "folder": folder}
    exec(PRELUDE + textwrap.dedent(program), names)
    f, found = jit(names["f"]), []
    for k in range(8):
        for _ in range(1 + k % 2):
            result = names["call"](f, xp.arange(3.0) + k)
            found.append(np.array(result).tolist())
            found.append(plain(names["state"]()))
        names["change"](k)
    return found


def plain(value):
    return list(map(plain, value)) if type(value) in (list, tuple) else np.array(value).tolist()


@pytest.mark.parametrize("name", READS | EFFECTS)
def test_jit_gives_numpys_answers(name, tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_TEST", "")
    program = (READS | EFFECTS)[name]
    expected = outcomes(program, np, lambda function: function, tmp_path)
    assert outcomes(program, lt, lt.jit, tmp_path) == expected


@pytest.mark.parametrize("name", [name for name in READS if name not in ("self", "partial")])
def test_python_is_skipped_while_nothing_changes(name):
    names = {"xp": lt, "jit": lt.jit}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAZYTENSOR_TEST", "")
        exec(PRELUDE + textwrap.dedent(READS[name]), names)
        fast, runs = counted(names["f"])
        for _ in range(6):
            names["call"](fast, lt.arange(3.0))
    assert len(runs) <= 2


def test_clocks_and_printed_tensors_happen_at_every_call(capsys):
    stamped = lt.jit(lambda x: x + time.monotonic_ns() % 10**12)
    assert len({int(stamped(lt.zeros((), int))) for _ in range(5)}) == 5
    noisy = lt.jit(lambda x: print(x + 1))
    for k in range(4):
        noisy(lt.full(1, k))
    assert capsys.readouterr().out.split() == ["[1]", "[2]", "[3]", "[4]"]


def test_messages_and_tallies_count_traces(capsys, caplog):
    traces, calls, counts = [], 0, {"f": 0}

    @lt.jit
    def f(x):
        nonlocal calls
        calls += 1
        counts["f"] += 1
        traces.append((x.shape, x.dtype))
        print("tracing", file=sys.stderr)
        logging.getLogger("model").warning("tracing %s", x.shape)
        return x + 1

    assert [f(lt.zeros(n)).sum().item() for n in (2, 2, 3, 2, 3)] == [2, 2, 3, 2, 3]
    assert len(traces) == calls == counts["f"] == len(caplog.records) == 2
    assert capsys.readouterr().err == "tracing\n" * 2


@pytest.mark.parametrize("inside", [False, True])
def test_errstate_raises_at_every_call(inside):
    def divide(x):
        with np.errstate(divide="raise") if inside else contextlib.nullcontext():
            return 1 / x

    fast = lt.jit(divide)
    assert [fast(lt.ones(1)).item() for _ in range(3)] == [1] * 3
    with np.errstate(divide="ignore" if inside else "raise"), pytest.raises(FloatingPointError):
        fast(lt.zeros(1))


def test_what_is_named_but_not_run_costs_nothing():
    rng, verbose = np.random.default_rng(0), False
    fast, runs = counted(lambda x: print(rng.random(), random.random()) if verbose else x * np.pi)
    assert [fast(lt.ones(1)).item() for _ in range(4)] == [np.pi] * 4 and len(runs) == 1


@pytest.mark.parametrize("rebind", [False, True])
def test_weights_that_change_at_every_call_become_arguments(rebind):
    weights = {"w": lt.zeros(3)}
    fast, runs = counted(lambda x: x * weights["w"])
    for k in range(20):
        assert fast(lt.ones(3)).tolist() == [k] * 3
        if rebind:
            weights["w"] = weights["w"] + 1
        else:
            weights["w"] += 1
    assert len(runs) == 3


def test_a_flag_that_alternates_keeps_both_traces():
    fast, runs = counted(lambda x: x + 1 if training else x)
    for training in [True, False] * 10:
        assert fast(lt.zeros(1)).item() == training
    assert len(runs) == 2


def test_a_number_that_changes_at_every_call_is_seldom_traced():
    fast = lt.jit(lambda x: x * rate)
    started = 0
    for rate in range(300):
        with lt.keep_history():  # Plain calls then stay pending, however hot.
            result = fast(lt.ones(1))
        started += result.op.buffer is not None
        assert result.item() == rate
    assert started < 12


def test_many_signatures_are_all_traced_if_they_come_back():
    fast, runs = counted(lambda x, n: x * n)
    for _ in range(5):
        assert [fast(lt.ones(1), n).item() for n in range(30)] == list(range(30))
    assert len(runs) < 60


def test_effects_with_a_write_that_the_trace_could_not_follow_are_refused():
    log = []

    @lt.jit
    def shift(a, b):
        log.append(a.sum())
        a += 1
        return a * b

    x = lt.ones(4)
    with pytest.raises(lt.TraceError, match="two ways"):
        shift(x[:3], x[1:])


def test_threads_that_write_through_one_function_lose_nothing():
    out, log = lt.zeros((200, 2)), []

    @lt.jit
    def fill(k):
        out[k] += k
        if k % 7 == 0:
            time.sleep(0.001)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, range(200)))
        list(pool.map(lt.jit(lambda k: log.extend([k])), range(200)))
    assert out[:, 1].tolist() == sorted(log) == list(range(200))


def test_a_profiler_goes_on_working():
    def afterwards():
        pass

    with cProfile.Profile() as profile:
        assert lt.jit(lambda x: x + 1)(lt.ones(1)).item() == 2
        afterwards()
    assert afterwards.__code__ in [entry.code for entry in profile.getstats()]

"""Which graphs share a plan, and which nodes of a graph share their work."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from lazytensor.compiler import program
from lazytensor.engine import placement
from tests.fuzz.emulation import EmulatedGpu

ROWS, WIDTH = 48, 1500


@pytest.fixture
def plans(monkeypatch):
    """The plans that are made, on `host` too."""
    made, make = [], program.Program.__init__
    monkeypatch.setattr(placement, "_is_worth_blocking", lambda job, frugal: True)
    monkeypatch.setattr(
        program.Program, "__init__", lambda self, *given: made.append(self) or make(self, *given)
    )
    return made


def window(xp, u, k):
    return u[k : k + 5, 2 * k : 2 * k + 1000 : 3] * 2 + u[k + 4 : k - 1 : -1, :334]


def rolled(xp, u, k):
    return xp.roll(u, k, 1) - xp.roll(u, (-k, 1), (0, 1))


def row_written(xp, u, k):
    u[k] = k


def recurrence(xp, u, k):
    u[k] += u[k - 1] * 3 % 7


def overlapping(xp, u, k):
    u[k : k + 4] = u[k - 1 : k + 3] + 1


def crossing(xp, u, k):
    u[k : k + 3, 1:] = u[40 - k : 43 - k, :-1] + u[20, 1:]


def swapped(xp, u, k):
    other = k * 7 % ROWS
    u[k], u[other] = u[other] + 1, u[k] + 0


def strided(xp, u, k):
    u[k, k : k + 900 : 2] = u[k, k + 1 : k + 901 : 2] + u[k, k + 2 : k + 902 : 2].sum() % 5


def multiplied(xp, u, k):
    u[k, :4] = u[k - 1 : k + 3].astype(float) @ u[k + 1].astype(float) % 11
    return xp.sort(u[k + 2])


STEPS = [
    window,
    rolled,
    row_written,
    recurrence,
    overlapping,
    crossing,
    swapped,
    strided,
    multiplied,
]


@pytest.mark.parametrize("step", STEPS)
def test_a_moving_window_makes_a_handful_of_plans(step, platform, plans):
    expected = np.random.default_rng(0).integers(100, size=(ROWS, WIDTH))
    u, compiles = lt.asarray(expected), lt.stats().compiles
    for k in range(1, 40):
        found, wanted = step(lt, u, k), step(np, expected, k)
        lt.enqueue(*([u] if found is None else [u, found]))
        assert wanted is None or np.array_equal(found, wanted)
    assert_array_equal(u.numpy(), expected)
    assert len(plans) <= 6 and lt.stats().compiles - compiles <= 12


def test_rows_that_move_together_are_one_kernel_in_place(compiled_platform):
    u = lt.asarray(np.ones((ROWS, WIDTH + 1)))
    for k in range(1, 9):
        u[k] += u[k - 1]
        launches = lt.stats().launches
        lt.enqueue(u)
    assert lt.stats().launches - launches == 1
    assert_array_equal(u.numpy()[:9, 0], np.arange(1, 10))


def test_offsets_that_settle_get_their_own_kernel_back(compiled_platform):
    # Platforms share what they have seen of a graph, so each has a size of its own.
    x = lt.asarray(np.arange(70_001.0 + sum(compiled_platform.name.encode())))
    sources = [lt.plan(lt.roll(x, k) + 1).kernels[0].source for k in [500, *[900] * 40]]
    assert sources[0] == sources[-1] != sources[1]


def test_a_moving_slice_of_a_vast_expression_computes_only_itself(compiled_platform):
    ramp = lt.arange(10**6)
    table = lt.cumsum(ramp[:, None] + ramp, axis=0)
    for k in range(5):
        assert_array_equal(table[3, k : k + 2].numpy(), [6 + 4 * k, 10 + 4 * k])


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: calls.append(1) or function(*a, **k))
    return calls


@pytest.mark.parametrize("size", [5, 300])
@pytest.mark.parametrize("name", [None, "host", "native"])
def test_equal_products_are_computed_once(name, size, monkeypatch):
    # Every CPU platform leaves a complex product to NumPy, where it can be counted.
    data = np.arange(size * size).reshape(size, size) % 7 + 1j
    x, expected = lt.asarray(data), 2 * (data * 2 @ data.T)
    calls = counted(monkeypatch, np, "matmul")
    assert_array_equal((x * 2 @ x.T + x * 2 @ x.T).enqueue(name).numpy(), expected)
    assert len(calls) == 1


def test_scalars_are_equal_only_while_their_bits_are(platform, plans):
    x = lt.asarray(np.ones(40_003))
    for a, b in [(0.0, 0.0), (0.0, -0.0), (2.0, 2.0), (2.0, 3.0)]:
        both = lt.stack([x * a, x * b]).numpy()[:, 0]
        assert both.tobytes() == np.array([a, b]).tobytes()


def test_jit_does_not_take_its_scalars_to_stay_equal(compiled_platform):
    fast = lt.jit(lambda x, a, b: lt.exp(x * a) - lt.exp(x * b))
    x = lt.asarray(np.ones(40_003))
    for b in (1.0, 1.0, 1.0, 0.0):
        assert_allclose(fast(x, 1.0, b).numpy(), np.e - np.exp(b), atol=1e-15)


def test_equal_results_have_their_own_memory(platform, plans):
    x = lt.asarray(np.ones((200, 200)))
    first, second = x @ x, x @ x
    lt.enqueue(first, second)
    first[0] = 5
    assert_array_equal(first.numpy()[:2, 0], [5, 200])
    assert_array_equal(second.numpy(), 200)


@pytest.mark.parametrize("name", ["qr", "svd", "eigh", "eig", "slogdet"])
@pytest.mark.parametrize("wrap", [lambda function: function, lt.jit])
def test_a_factorisation_is_one_call(name, wrap, monkeypatch):
    data = np.random.default_rng(0).random((3, 6, 6)) * (1 + 1j)
    expected = getattr(np.linalg, name)(data)
    calls = counted(monkeypatch, np.linalg, name)
    found = wrap(lambda a: tuple(getattr(lt.linalg, name)(a)))(lt.asarray(data))
    lt.enqueue(*found)
    assert len(calls) == 1
    for part, wanted in zip(found, expected, strict=True):
        assert_array_equal(part.numpy(), wanted, strict=True)


def random_statement(rng):
    """A function of a namespace, an array and a step, whose windows each move in their own way."""
    shape = rng.integers(1, 6), rng.integers(1, 300)

    def key():
        steps, speeds = rng.choice([1, 1, 2, -1], 2), rng.choice([0, 1, 1, 5], 2)
        starts = rng.integers(3, size=2)

        def one(k, n, step, speed, start, extent):
            first = (start + speed * k) % (extent - 2 * n)
            span = range(first, first + abs(step) * n, abs(step))[:: np.sign(step)]
            return slice(span.start, None if span.stop < 0 else span.stop, span.step)

        return lambda k: tuple(map(one, (k, k), shape, steps, speeds, starts, (ROWS, WIDTH)))

    target, left, right = key(), key(), key()
    values = [
        lambda xp, u, k: u[left(k)] + u[right(k)],
        lambda xp, u, k: u[target(k)] * 3 + u[right(k)].sum(1, keepdims=True),
        lambda xp, u, k: xp.roll(u[left(k)], k, 1) - (u * 2)[right(k)],
        lambda xp, u, k: xp.cumsum(u[left(k)], 1),
        lambda xp, u, k: u[left(k)],
    ]
    value = values[rng.integers(len(values))]
    return lambda xp, u, k: u.__setitem__(target(k), value(xp, u, k))


@pytest.mark.parametrize("seed", range(3))
def test_random_loops_over_moving_windows_match_numpy(seed, platform, plans):
    rng = np.random.default_rng(seed)
    expected = rng.integers(100, size=(ROWS, WIDTH))
    u, statements = lt.asarray(expected), [random_statement(rng) for _ in range(1 + seed % 3)]
    for k in range(12):
        for statement in statements:
            statement(lt, u, k)
            statement(np, expected, k)
        lt.enqueue(u)
    assert_array_equal(u.numpy(), expected)


@pytest.mark.parametrize(
    "value",
    [
        lambda xp, x, k: xp.stack([x[k : k + 9000, 0] * n for n in (1, 2, 3)], 1),
        lambda xp, x, k: x[k : k + 9000] - x[2 * k : 2 * k + 9000].sum(0),
    ],
)
def test_moving_windows_in_the_schedules_of_a_device(value):
    data = np.arange(30_000, dtype=np.int32).reshape(-1, 3)
    x, u, expected = lt.asarray(data), lt.asarray(data), data.copy()
    with lt.use_platform(EmulatedGpu()):
        for k in (1, 5, 9):
            u[k : k + 9000], expected[k : k + 9000] = value(lt, x, k), value(np, data, k)
            assert_array_equal(u.numpy(), expected)

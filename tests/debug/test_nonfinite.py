"""find_nonfinite names the op, the element and the line where a NaN or an infinity was born."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime.sites import sites
from tests.debug.planted import PLANTS as LOOP_PLANTS
from tests.debug.planted import STATEMENTS as LOOP_STATEMENTS
from tests.debug.planted import Loop

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

STENCIL = LOOP_STATEMENTS[0]
SHAPE = (6, 6)
# Each statement keeps `x` finite and square. The last four make NaNs that never reach it.
STATEMENTS = [
    "x = x.T",
    "x = x[::-1]",
    "x = xp.roll(x, 2, axis=1)",
    "x = x.reshape(4, 9).T.reshape(6, 6)",
    "x = xp.pad(x, 1)[2:, :-2]",
    "x = xp.concatenate([x[3:], w[:3]])",
    "x = x[order]",
    "x = x * 0.5 + w",
    "x = xp.maximum(x, w)",
    "x = x - x.mean(axis=0)",
    "x = x + w.sum(axis=1, keepdims=True) * x.max()",
    "x = (x @ w) / 6",
    "x = xp.cumsum(x, axis=1) / 6",
    "x = x * 1; x[1:3] = x[4:] * 2",
    "x = x * 1; x[:, ::2] += w[:, 1::2]",
    "x = x * 1; x[order[:2], order[2:4]] = x[0, :2]",
    "x = xp.where(w > 0, xp.log(w), x)",
    "x = xp.where(w < 0, x, x + xp.sqrt(w))",
    "x = xp.concatenate([xp.log(w), x])[6:]",
    "y = xp.log(w); y[:3] = x[:3]; y[3:] = x[3:]; x = y",
]
# `spike` is 1 at one element and 0 elsewhere.
PLANTS = {
    "log": "x = xp.log((abs(x) + 1) * (1 - 2 * spike))",
    "sqrt": "x = xp.sqrt((abs(x) + 1) * (1 - 2 * spike))",
    "divide": "x = (abs(x) + 1) / (1 - spike)",
    "exp": "x = xp.exp(xp.tanh(x) + 1000 * spike)",
    "input": "x = x + xp.asarray(np.where(np.asarray(spike), np.nan, 0))",
}


def run(program, xp, arrays):
    names = {"xp": xp, "np": np} | {name: xp.asarray(a.copy()) for name, a in arrays.items()}
    with np.errstate(all="ignore"):
        exec(compile("\n".join(program), "planted.py", "exec"), names)
    return names["x"]


def test_planted_element_is_found_in_200_random_graphs():
    rng = np.random.default_rng(4)
    found_count = 0
    while found_count < 200:
        op, index = rng.choice(list(PLANTS)), tuple(rng.integers(SHAPE).tolist())
        program = list(rng.choice(STATEMENTS, rng.integers(4, 12)))
        line = int(rng.integers(len(program) - 1))
        program.insert(line, PLANTS[op])
        arrays = {name: rng.uniform(-1, 1, SHAPE) for name in "xw"}
        arrays |= {"order": rng.permutation(6), "spike": np.zeros(SHAPE)}
        arrays["spike"][index] = 1
        bad = np.argwhere(~np.isfinite(run(program, np, arrays)))
        result = run(program, lt, arrays)
        if rng.random() < 0.5:
            result.enqueue()
        found = lt.find_nonfinite(result)
        if not len(bad):
            assert found is None, program
            continue
        found_count += 1
        assert (found.op, found.index) == (op, index), program
        assert (found.filename, found.lineno) == ("planted.py", line + 1), program
        assert found.result_index == tuple(bad[0]) and found.complete


def test_report_gives_operands_and_the_source_line():
    y = lt.log(lt.asarray([[1.0, 2.0], [-3.0, 4.0]]))
    found = lt.find_nonfinite(y.T * 2)
    assert (found.op, found.index, found.result_index) == ("log", (1, 0), (0, 1))
    assert found.operands == (-3.0,) and found.filename == __file__
    assert "born in log[1, 0]: log(-3.0) gave nan" in str(found)
    assert "y = lt.log(lt.asarray(" in str(found)


@pytest.mark.parametrize("values", [[1, 2], [True], [], [1.5], 2.0, [1j]])
def test_finite_tensors_have_none(values):
    assert lt.find_nonfinite(lt.asarray(values)) is None


def test_infinity_minus_infinity_leads_to_the_overflow():
    big = lt.exp(lt.asarray(np.float32([1, 100])))
    found = lt.find_nonfinite(big - big.max())
    assert (found.op, found.index, found.operands) == ("exp", (1,), (100,))
    found = lt.find_nonfinite(big - big)
    assert found.op == "exp" and "became nan in subtract[1]: subtract(inf, inf)" in str(found)


def test_a_nan_is_followed_past_a_harmless_infinity():
    x = lt.asarray([0.0, -1.0])
    assert lt.find_nonfinite(lt.maximum(lt.log(x[:1]), lt.sqrt(x[1:]))).op == "sqrt"
    assert lt.find_nonfinite(lt.concatenate([lt.log(x[:1]), lt.sqrt(x)]).sum()).op == "sqrt"


def test_a_fully_masked_softmax_leads_to_the_constant():
    scores = lt.where(lt.asarray([[True], [False]]), lt.ones((2, 3)), -np.inf)
    found = lt.find_nonfinite(lt.exp(scores - scores.max(axis=1, keepdims=True)))
    assert (found.op, found.index, found.value) == ("constant", (1, 0), -np.inf)
    assert "lt.where" in found.source


@pytest.mark.parametrize(
    ("compute", "op", "index"),
    [
        (lambda x: x.mean(axis=1), "mean", (1,)),
        (lambda x: x @ x.T, "matmul", (1, 1)),
        (lambda x: lt.cumsum(x, axis=1)[:, -1], "cumsum", (1, 1)),
        (lambda x: x.astype(np.float16), "astype", (1, 0)),
        (lambda x: x.var(axis=0), "var", (0,)),
    ],
)
def test_overflow_is_named_in_the_users_words(compute, op, index):
    found = lt.find_nonfinite(compute(lt.asarray(np.float32([[0, 0, 0], [3e38, 3e38, 1]]))))
    assert (found.op, found.index) == (op, index)


def test_complex_and_sorted_values_are_followed():
    x = lt.asarray([4.0, -1.0, 9.0])
    assert lt.find_nonfinite(lt.sort(lt.sqrt(x))).index == (1,)
    assert lt.find_nonfinite(lt.fft.fft(lt.sqrt(x) * 1j)).index == (1,)


def test_large_result_is_scanned_without_being_evaluated(platform):
    data = np.ones(1 << 22, np.float32)
    data[3_000_001] = -1
    logs = lt.log(lt.asarray(data))
    centred = logs - logs.mean()
    found = lt.find_nonfinite(centred)
    assert (found.op, found.index, found.result_index) == ("log", (3_000_001,), (0,))
    assert centred.op.buffer is None and logs.op.buffer is None


def test_search_does_not_drop_the_history_that_it_follows(settings):
    settings.history_limit = 0
    y = lt.sqrt(lt.asarray(np.arange(float(1 << 22))[::-1] - 1))
    y.enqueue()
    assert [lt.find_nonfinite(y).op for _ in range(2)] == ["sqrt", "sqrt"]


def test_early_element_of_a_vast_tensor_is_found():
    x = lt.arange(10**6, dtype=np.float64)
    assert lt.find_nonfinite(1 / (x[:, None] + x - 7)).index == (0, 7)


def two_evaluations():
    y = lt.log(lt.asarray([1.0, -1.0]))
    y.enqueue()
    z = y + 1
    z.enqueue()
    return z


def test_dropped_history_is_reported(settings):
    settings.history_limit = 0
    found = lt.find_nonfinite(two_evaluations())
    assert not found.complete and found.index == (1,)
    assert "history has been dropped" in str(found) and "lt.keep_history()" in str(found)
    with lt.keep_history():
        found = lt.find_nonfinite(two_evaluations())
    assert found.complete and found.operands == (-1.0,)


@pytest.mark.parametrize(("limit", "operand"), [("64MiB", -1.0), ("64KiB", None)])
def test_values_overwritten_in_place_are_recalled_or_else_not_blamed(settings, limit, operand):
    settings.history_limit = limit
    x = lt.asarray(np.full(1 << 16, -1.0))
    x[:5] = lt.sqrt(x[:5])
    x.enqueue()
    found = lt.find_nonfinite(x)
    assert (found.op, found.operands, found.complete) == ("sqrt", (operand,), operand is not None)


def test_a_numpy_array_is_refused():
    with pytest.raises(TypeError, match="find_nonfinite takes a lazytensor Tensor, not ndarray"):
        lt.find_nonfinite(np.ones(3))


@pytest.mark.parametrize("seed", range(24))
def test_a_birth_is_traced_through_a_hot_loop(seed):
    loop = Loop.generate(np.random.default_rng(seed), steps=(100, 1500))
    assert loop.is_traced_by(found := lt.find_nonfinite(loop.simulate(lt))), (loop, found)
    assert [caller.name for caller in found.callers][:1] == ["simulate"]


@pytest.mark.parametrize("jit", [False, True])
def test_a_birth_is_traced_through_a_loop_on_any_platform(platform, jit):
    source = f"def step(u, v, spike, t):\n  {STENCIL}\n  {LOOP_PLANTS['sqrt']}\n  return u, v"
    loop = Loop(source, "sqrt", (50, 60), lineno=3, run=70, side=200, steps=100)
    assert loop.is_traced_by(lt.find_nonfinite(loop.simulate(lt, jit)))


@pytest.mark.parametrize("when", [0, 1, 2, 137, 297, 298])
@pytest.mark.parametrize("is_masked", [False, True])
def test_a_birth_is_traced_among_many_jitted_steps(when, is_masked):
    @lt.jit
    def step(u, v, floor):
        u[1:] += 0.25 * (v[:-1] - u[1:])
        v[:8] = 0.5 * v[:8] + 0.5 * lt.sqrt(u[:8] * 0 + 1 - floor * (lt.arange(8) == 3))
        return u.sum()

    u, v = lt.ones(12), lt.asarray([1.0] * 10 + [np.nan if is_masked else 1, 1])
    for t in range(300):
        total = step(u, v, 9.0 * (t == when))
    for result in (u, u[:9].sum(), *[total] * (not is_masked)):
        found = lt.find_nonfinite(result)
        assert (found.op, found.index, found.run) == ("sqrt", (3,), when)


def spoil(u, steps, when, at):
    for t in range(steps):
        floor = np.zeros(u.shape)
        floor[at] = 9 * (t == when)
        u += 0.001 * lt.sqrt(u - floor) - 0.001 * u
    return u


def test_the_epoch_of_a_birth_outlives_the_others(settings):
    settings.history_limit = "2MiB"
    found = lt.find_nonfinite(spoil(lt.ones((20, 20)), 6000, 1234, (3, 4)))
    assert (found.op, found.index, found.run, found.complete) == ("sqrt", (3, 4), 1234, True)


def test_another_arrays_nan_is_not_taken_for_this_ones():
    first = spoil(lt.ones(8), 300, 20, 5)
    second = spoil(lt.ones(8), 300, 200, 2)
    found = [(each.index, each.run) for each in map(lt.find_nonfinite, (first, second))]
    assert found == [((5,), 20), ((2,), 500)]


@pytest.mark.parametrize(("mask", "op", "index"), [(7, "sqrt", (3,)), (0, "input", (0,))])
def test_a_mask_of_nans_is_told_from_a_birth(mask, op, index):
    start = np.ones(8)
    start[mask] = np.nan
    found = lt.find_nonfinite(spoil(lt.asarray(start), 900, 600, 3))
    assert (found.op, found.index) == (op, index)


@pytest.mark.parametrize("when", [10, 40, 290, 598])
@pytest.mark.parametrize("is_computed", [False, True])
def test_infinities_that_another_array_keeps_are_not_blamed(when, is_computed):
    distances = lt.ones(30) / 0 if is_computed else lt.full(30, np.inf)
    distances[0], weights = 0, lt.ones(30)
    for t in range(600):
        distances[1:20] = lt.minimum(distances[1:20], distances[:19] + 1)
        near = lt.minimum(distances, 2)
        weights = 0.5 * weights + 1 / (near + 1 - 3 * (t == when) * (lt.arange(30) == 4))
    found = lt.find_nonfinite(weights)
    assert (found.op, found.index, found.run) == ("divide", (4,), when)


@pytest.mark.parametrize("run", [3, 94, 400])
def test_harmless_infinities_are_not_blamed_under_jit(run):
    source = f"def step(u, v, spike, t):\n  {LOOP_PLANTS['exp']}\n  {LOOP_STATEMENTS[-1]}\n"
    loop = Loop(source + "  return u + 0.01 * v, v", "exp", (3, 6), 2, run, side=16, steps=500)
    assert loop.is_traced_by(lt.find_nonfinite(loop.simulate(lt, jit=True)))


def test_the_end_of_a_passage_counts_as_no_run(settings):
    def flux(h):
        return lt.sqrt(h) * 0.01

    settings.platform, h = "native", lt.linspace(1, 2, 40)
    for t in range(100):
        low = h - 0.012 * t * (lt.arange(40) == 3)
        h = h + 0 * (flux(h) - flux(h[::-1] + 0.1) + flux(low) - flux(low[::-1] + 0.2))
    calls = [each for each in sites.by_position.values() if each.call.code is flux.__code__]
    assert {each.call.counter[0] for each in calls} == {400}
    assert lt.find_nonfinite(h).run == 4 * 90 + 2


@pytest.mark.parametrize("run", (2, 4, 10, 70))
@pytest.mark.parametrize("jit", [False, True])
def test_what_a_where_discards_is_not_blamed_for_the_nans_of_its_other_branch(run, jit):
    body = [LOOP_STATEMENTS[k] for k in (8, 2, 11)] + [LOOP_PLANTS["exp"], "return u, v"]
    source = "\n  ".join(["def step(u, v, spike, t):", *body])
    loop = Loop(source, "exp", (1, 6), lineno=5, run=run, side=8, steps=102)
    assert loop.is_traced_by(lt.find_nonfinite(loop.simulate(lt, jit)))


def test_a_birth_that_recurs_is_traced_to_its_first_run_beside_log_probabilities():
    moves = lt.log(lt.asarray(np.eye(12, k=1) + np.eye(12)) / 2)
    best, total = lt.log(lt.asarray(np.eye(12)[0])), lt.zeros(12)
    for t in range(500):
        best = (best[:, None] + moves).max(0)
        best[-1] = -np.inf
        total = total + lt.exp(best) + lt.log(lt.arange(12) + 400.5 - t)
    assert ((found := lt.find_nonfinite(total)).op, found.index, found.run) == ("log", (0,), 401)


def test_a_forwarded_result_keeps_its_inputs_through_a_long_loop():
    rates = lt.polyder(lt.log(lt.asarray([2.0, -1.0, 3.0, 4.0])))
    u = lt.ones(3)
    for t in range(400):
        u = 0.5 * u + (rates if t > 300 else 1)
    assert lt.find_nonfinite(u).op == "log"


@pytest.mark.parametrize("name", ["auto", "native"])
def test_a_state_too_large_to_keep_still_has_its_line_and_run(settings, name, in_four_threads):
    def hot_work(_):
        x = lt.ones(20)
        for _ in range(100):
            x = x * 0.5 + 1

    in_four_threads(hot_work)
    settings.history_limit, settings.platform = "1MiB", name
    u = lt.asarray(np.full((300, 300), 50.5))
    for _ in range(90):
        u[1:] -= 1 + 0 * u[:-1]
        u[1:] += 0 * lt.sqrt(u[1:])
    found = lt.find_nonfinite(u + 0)
    assert (found.op, found.run, found.complete) == ("sqrt", 50, False), found
    assert found.source == "u[1:] += 0 * lt.sqrt(u[1:])" and "history_limit" in str(found)


@pytest.mark.parametrize("wrap", [lambda step: step, lt.jit], ids=["plain", "jit"])
def test_kernels_tell_of_a_birth_in_a_state_too_large_to_keep(settings, scheduled_platform, wrap):
    @wrap
    def step(u, v):
        u[1:] -= 1 + 0 * u[:-1]
        v[1:] += 0 * lt.sqrt(u[1:] + 10) + 1 / u[1:]
        u[1:] += 0 * v[:-1]

    settings.history_limit, start = "3MiB", np.full((400, 400), 25.0)
    start[-1, -1] = np.nan
    for runs_before in (0, 40):
        # On a device, the host's copy of an input could be replayed from.
        u, v = lt.asarray(start) * 1, lt.zeros(start.shape)
        lt.enqueue(u, v)
        for _ in range(40):
            step(u, v)
            lt.enqueue(u, v)
        found = lt.find_nonfinite(u[:9, :9] + 0)
        assert (found.op, found.run, found.complete) == ("divide", runs_before + 24, False), found
        assert found.source.startswith("v[1:] +=")


def test_a_state_that_barely_fits_still_has_its_line_and_run(settings, scheduled_platform):
    settings.history_limit = "4MiB"
    lines = "v = 0.5 * v + 0.25 * u.T", "u[:, :] += 0.001 / (1 - spike)", "logs[1:] -= abs(w[1:])"
    source = "\n    ".join(["def step(u, v, spike, t):", *lines, "return u, v"])
    loop = Loop(source, "divide", (170, 2), lineno=3, run=150, side=250, steps=450)
    found = lt.find_nonfinite(loop.simulate(lt, jit=True))
    assert (found.op, found.lineno, found.run) == ("divide", 3, 150), found


def test_a_nan_is_followed_through_a_forwarded_call_and_through_iteration():
    x = lt.log(lt.asarray(np.r_[np.ones(30), -1, 1]))
    found = lt.find_nonfinite(lt.polyder(x))
    assert (found.op, found.index) == ("log", (30,)) and "passed through polyder" in str(found)
    for part in (x, x[25:]):
        assert lt.find_nonfinite(sum(v for v in part)).index == (30,)


@pytest.mark.parametrize("name", ["putmask", "place"])
@pytest.mark.parametrize("steps", [1, 40])
def test_a_nan_is_followed_through_a_forwarded_write(name, steps):
    u, x = lt.asarray(np.ones(50)), lt.asarray([1.0] * (steps - 1) + [-1.0])
    for k in range(steps):
        getattr(lt, name)(u, lt.arange(50) == k, lt.sqrt(x[k]))
    found = lt.find_nonfinite(u)
    assert (found.op, found.operands, found.result_index) == ("sqrt", (-1,), (steps - 1,))


@pytest.mark.parametrize("make", [lambda: lt.asarray(np.ones(5)), lambda: lt.ones(5) * 2])
def test_nothing_is_claimed_about_what_a_borrower_wrote(make):
    u = make()
    np.asarray(u)[3] = np.nan
    found = lt.find_nonfinite(u + 1)
    assert found.source == "np.asarray(u)[3] = np.nan" and "after the array was lent" in str(found)


@pytest.mark.parametrize("seed", range(3))
def test_each_rerun_of_a_program_is_traced_in_a_history_of_few_checkpoints(settings, seed):
    rng = np.random.default_rng(seed)
    settings.history_limit = 24 * 8 * 64**2 * 8
    for _ in range(8):
        loop = Loop.generate(rng, [128], [300, 900])
        assert loop.is_traced_by(lt.find_nonfinite(loop.simulate(lt))), loop


def test_a_forwarded_call_can_be_the_birth():
    found = lt.find_nonfinite(lt.polyder(lt.asarray([1e308, 1, 1, 1])))
    assert found.op == "polyder" and "ran in NumPy" in str(found)


def test_a_python_number_has_no_past():
    lost = float(lt.log(lt.asarray(-1.0)))
    assert "whose own past is not known" in str(lt.find_nonfinite(lt.ones(2) * lost))


def test_a_loop_over_elements_pauses_its_record_and_takes_it_up_at_a_birth():
    u = lt.ones(100)
    for k in range(60_000):
        u[k % 100] = lt.sqrt(u[k % 100] - 2 * (k == 55_555))
    found = lt.find_nonfinite(u)
    assert (found.op, found.run, found.operands, found.result_index) == (
        "sqrt",
        55_555,
        (-1,),
        (55,),
    )
    with pytest.raises(LookupError, match="history reaches only the last 4,445 runs"):
        u.rewind(10_000)


def test_a_loop_over_short_rows_takes_its_record_up_at_a_birth():
    path = lt.ones((20_000, 3))
    for k in range(1, len(path)):
        path[k] = lt.sqrt(path[k - 1] - 2 * (k == 19_000))
    found = lt.find_nonfinite(path[-1])
    assert (found.op, found.run, found.operands) == ("sqrt", 18_999, (-1,))


def test_a_large_device_has_room_for_the_past_of_a_large_loop(scheduled_platform, monkeypatch):
    monkeypatch.setattr(scheduled_platform, "capacity", 80 << 30)
    monkeypatch.setattr("lazytensor.runtime.settings._usable_memory", lambda: 32 << 30)
    (lt.arange(3) + 1).enqueue()
    assert lt.settings.history_limit == (64 if scheduled_platform.memory == "host" else 256) << 20


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("wrap", [lambda step: step, lt.jit], ids=["plain", "jit"])
def test_runs_are_counted_through_all_shapes(wrap):
    step, runs = wrap(lambda u: lt.sqrt(u - 0.5) ** 2), []
    for size in (5, 6, 5):
        u = lt.full(size, 10.25)
        for _ in range(30):
            u = step(u)
        runs.append(lt.find_nonfinite(u).run)
    calm, doomed = lt.full(6, 99.0), lt.full(5, 5.25)
    for _ in range(30):
        calm, doomed = step(calm), step(doomed)
    assert [*runs, lt.find_nonfinite(doomed).run] == [20, 50, 80, 111]
    assert doomed.timeline(0).shape == (30,)


def test_a_product_that_only_just_overflows_is_its_own_birth():
    def descend(xp):
        rng, w, rate = np.random.default_rng(0), xp.zeros(20, np.float32), 0.01
        for _ in range(300):
            x = xp.asarray(rng.normal(size=(32, 20)).astype(np.float32))
            w -= rate * (x.T @ (x @ w - xp.asarray(rng.normal(size=32).astype(np.float32))))
            rate *= 1.01
            yield w

    run = next(k for k, w in enumerate(descend(np)) if not np.isfinite(w).all())
    found = lt.find_nonfinite([*descend(lt)][-1])
    assert (found.op, found.run, np.isfinite(found.value)) == ("matmul", run, False)
    assert "NumPy gets a finite value" not in str(found)


@pytest.mark.parametrize("size", [100, 20_000])
@pytest.mark.parametrize("wrap", [lambda step: step, lt.jit], ids=["plain", "jit"])
def test_a_call_that_goes_on_giving_birth_is_traced_to_its_first(wrap, size):
    step = wrap(lambda depth, total: (depth - 2**-8, total + lt.sqrt(depth)))
    depth, total = lt.linspace(1, 0.25, size), lt.zeros(size)
    for _ in range(150):
        depth, total = step(depth, total)
        total.enqueue()
    found = lt.find_nonfinite(total)
    assert (found.op, found.run) == ("sqrt", 65)


def test_an_array_that_has_been_through_numpy_is_not_called_data():
    x = lt.asarray([1.0, -1.0])
    found = lt.find_nonfinite(x + 2 * np.asarray(lt.log(x)))
    assert "input[1] = nan, whose own past is not known" in str(found)


def test_a_value_prints_in_its_own_precision():
    found = lt.find_nonfinite(lt.asarray(np.complex64([complex(0.1, np.inf)])))
    assert str(found).count("(0.1+infj)") == 2


@pytest.mark.parametrize("read", [np.array, np.asarray])
def test_a_small_view_keeps_its_past_once_numpy_has_read_it(read):
    u = lt.full((300, 300), 2.1)
    for _ in range(20):
        u = lt.sqrt(u * u - 0.25)
    row = u[-1]
    seen = read(row)
    found = lt.find_nonfinite(row)
    assert np.isnan(seen).all() and (found.op, found.run) == ("sqrt", 17)
    assert "(sqrt, run 19)" in str(row.explain(0))


@pytest.mark.parametrize("convert", [np.asarray, lambda batch: lt.asarray(batch)], ids=["np", "lt"])
def test_a_bad_batch_given_to_jit_has_its_run(convert):
    step, u, batches = lt.jit(lambda u, batch: 0.5 * u + batch), lt.ones(9), np.ones((99, 9))
    batches[70, 3] = np.nan
    for batch in batches:
        u = step(u, convert(batch))
    found = lt.find_nonfinite(u)
    assert (found.op, found.index, found.run) == ("input", (3,), 70)


def test_the_first_in_the_past_of_an_empty_cluster_is_the_first():
    clusters = 4
    points = lt.asarray(np.random.default_rng(0).normal(size=(300, 2)))
    centres = points[:clusters].copy()
    with pytest.warns(RuntimeWarning):
        for step in range(150):
            labels = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
            for k in range(clusters):
                centres[k] = points[labels == k].sum(0) / (labels == k).sum()
            if step == 100:
                centres[1] += 100
    found = lt.find_nonfinite(centres)
    assert (found.op, found.run) == ("divide", 101 * clusters + 1)

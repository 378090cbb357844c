"""rewind and timeline give a loop's past, bit for bit."""

import tracemalloc

import numpy as np
import pytest

import lazytensor as lt
from tests.debug import replaying


def in_place(xp, u, t, rng):
    u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] - 2 * u[1:-1, 1:-1])
    return u


def rebound(xp, u, t, rng):
    return 0.5 * u + 0.25 * (xp.roll(u, 1, 0) + u.T) + t


def overwritten(xp, u, t, rng):
    u[:] = xp.maximum(u[::-1] * 0.5, u - 0.125)
    return u


def copied(xp, u, t, rng):
    new = u.copy()
    new[:, 1:] = 0.75 * u[:, :-1] + 0.25 * u[:, 1:]
    return new


def moving_row(xp, u, t, rng):
    u[t % len(u)] = u[(t + 3) % len(u)] * 0.5 + u[t % len(u), 2]
    return u


def scattered(xp, u, t, rng):
    u[[t % 5, 7], [3, t % 4]] += 1.5
    return u


def column_major(xp, u, t, rng):
    u = xp.asfortranarray(u) * 0.5 + 0.125
    u[1:] -= u[:-1] * 0.25
    return u


def transposed(xp, u, t, rng):
    return u.T * 0.5 + 0.125 * t


def flipping(xp, u, t, rng):
    u = u.T * 0.5 + 1
    u[0, 1] = t
    return u


def cropped(xp, u, t, rng):
    u[...] = (xp.concatenate([u, u]) * 0.5 + t)[1 : len(u) + 1]
    return u


def shifted(xp, u, t, rng):
    u[1:] = u[:-1]
    u[0] = u[-1] * 0.5 + t
    return u


def masked(xp, u, t, rng):
    u[u > 0.9] = 0.25
    u[xp.asarray([7, t % 5])] += u[u[:, 0].argsort(stable=True)[:2]] * 0.125
    u += 0.03125
    return u


def with_out(xp, u, t, rng):
    return xp.add(u[::-1] * 0.5, xp.cumsum(u, axis=1)[:, :1] / 4, out=u)


def noisy(xp, u, t, rng):
    u += 0.1 * rng.standard_normal(u.shape) - 0.1 * rng.random(u.shape) * u
    return u


def forced(xp, u, t, rng, forcing=np.zeros(1000)):  # noqa: B008
    forcing[:] = np.arange(1000) * t % 7
    u += forcing[: len(u)] - 0.5 * u
    return u


STEPS = [in_place, rebound, overwritten, copied, moving_row, scattered, column_major, noisy, forced]
STEPS += [transposed, flipping, cropped, shifted, masked, with_out]


def simulate(xp, step, count, side=12, frames=None, each=lambda u: None):
    u, rng = xp.asarray(np.random.default_rng(0).random((side, side))), xp.random.default_rng(1)
    for t in range(count):
        u = step(xp, u, t, rng)
        each(u)
        if frames is not None:
            frames.append(u.copy())
    return u


def assert_same_past(step, count, side=12, ours=None, each=lambda u: None):
    frames = []
    simulate(np, step, count, side, frames)
    u = simulate(lt, ours or step, count, side, each=each)
    for runs in (0, 1, count // 2, count - 1):
        assert u.rewind(runs).numpy().tobytes() == frames[-1 - runs].tobytes(), runs
    for index in ((7, 3), (1, 0)):
        assert u.timeline(index).tobytes() == np.array(frames)[:, *index].tobytes()
    return u, frames


@pytest.mark.parametrize("step", STEPS)
def test_a_hot_loop_has_numpys_frames(step):
    assert_same_past(step, 400)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("each", [lambda u: None, lt.enqueue], ids=["pending", "evaluated"])
def test_a_lazy_loop_has_numpys_frames(recorded, step, each):
    assert_same_past(step, 60, each=each)


@pytest.mark.parametrize("step", [in_place, noisy])
def test_a_loop_that_overwrites_has_numpys_frames(platform, step):
    assert_same_past(step, 40, side=200, each=lt.enqueue)


def test_a_loop_under_jit_has_numpys_frames():
    fast = lt.jit(lambda u: in_place(lt, u, 0, None))
    assert_same_past(in_place, 100, side=200, ours=lambda xp, u, t, rng: fast(u))


def test_a_jitted_loop_is_replayed_by_its_own_kernels(compiled_platform):
    @lt.jit
    def step(u, v, t):
        u[1:] += 0.5 * lt.sin(v[:-1] * t)
        return u, lt.tanh(u) + v.mean()

    u, v, frames = lt.ones(2**15, np.float32), lt.zeros(2**15, np.float32), []
    for t in range(200):
        u, v = step(u, v, float(t))
        frames.append(float(v[77]))
    assert v.timeline(77).tolist() == frames and v.rewind(123)[77] == frames[-124]
    assert v.rewind(123).explain(77).run == 76


def test_a_loop_that_lends_its_array_has_numpys_frames():
    assert_same_past(in_place, 100, side=200, each=np.asarray)


def limit_afresh(settings, limit):
    """An epoch of an earlier test might be too large for the limit, and take ours with it."""
    settings.history_limit = 0
    simulate(lt, in_place, 40)
    settings.history_limit = limit


def test_an_array_that_was_lent_with_no_copy_kept_still_has_its_past(settings):
    limit_afresh(settings, "2MiB")
    frames = []
    simulate(np, in_place, 30, 200, frames)
    u = simulate(lt, in_place, 30, 200)
    np.asarray(u).sum()
    np.testing.assert_array_equal(u.timeline((7, 3)), np.array(frames)[:, 7, 3])
    assert u.explain((7, 3)).op == "add"
    np.asarray(u)[7, 3] = 9
    assert u.explain((7, 3)).op == "a write through a loan"


def test_thinned_checkpoints_are_made_again(settings):
    limit_afresh(settings, "4MiB")
    assert_same_past(in_place, 1500, side=100)


def test_large_draws_are_made_again_rather_than_kept(settings):
    limit_afresh(settings, "4MiB")
    assert_same_past(noisy, 150, side=100)


def test_a_second_simulation_has_only_its_own_past():
    simulate(lt, rebound, 50)
    assert_same_past(rebound, 70)


def test_views_scalars_and_rewound_tensors_have_a_past():
    u, frames = assert_same_past(in_place, 50)
    np.testing.assert_array_equal(u[2:, ::-1].rewind(9), frames[-10][2:, ::-1])
    np.testing.assert_array_equal(u.T[3].timeline(7, runs=5), np.array(frames)[-5:, 7, 3])
    np.testing.assert_array_equal(u.rewind(9).rewind(30), frames[-40])
    assert u.rewind(9).explain((5, 5)).run == 40


def test_a_replay_writes_into_no_checkpoint_or_tensor_that_it_starts_from():
    u, frames = assert_same_past(in_place, 300)
    earlier = u.rewind(100)
    np.testing.assert_array_equal(earlier + 0, frames[-101])
    for _ in range(2):
        np.testing.assert_array_equal(u.timeline((7, 3)), np.array(frames)[:, 7, 3])
    np.testing.assert_array_equal(earlier, frames[-101])


def test_a_number_that_no_later_run_uses_has_a_past():
    def peaks(xp):
        u, found = xp.arange(9.0), []
        for _ in range(40):
            u = u * 0.5 + 1
            peak = u.max()
            found.append(float(peak))
        return peak, found

    assert peaks(lt)[0].timeline().tolist() == peaks(np)[1]


def test_what_history_does_not_reach_is_refused(settings):
    settings.history_limit = "256KiB"
    frames = []
    simulate(np, rebound, 2000, frames=frames)
    u = simulate(lt, rebound, 2000)
    with pytest.raises(LookupError, match=r"rewind: history reaches only the last \d+ runs of"):
        u.rewind(1500)
    with pytest.raises(LookupError, match=r"ask for runs=\d+, raise lt.settings.history_limit"):
        u.timeline((0, 0))
    np.testing.assert_array_equal(u.timeline((0, 0), runs=20), np.array(frames)[-20:, 0, 0])


def test_runs_that_were_overwritten_unread_are_not_passed_over():
    u, speed = lt.ones(8), lt.zeros(8)
    for _ in range(50):
        u = u * 0.5 + 1
        speed[:] = abs(u)
        speed[0] = 0
    with pytest.raises(LookupError, match=r"history reaches only the last 3\d runs"):
        speed.timeline(3)


def test_bad_arguments_are_refused():
    u = simulate(lt, rebound, 5)
    with pytest.raises(IndexError, match="comes from only 5 runs of"):
        u.rewind(5)
    with pytest.raises(ValueError, match="runs must be 0 or more"):
        u.rewind(-1)
    with pytest.raises(TypeError, match="runs must be an integer"):
        u.rewind(1.5)
    with pytest.raises(IndexError, match="out of bounds"):
        u.timeline((12, 0))


def test_history_stays_within_its_limit(settings):
    settings.history_limit = 1 << 20
    simulate(lt, forced, 2000)
    tracemalloc.start()
    try:
        simulate(lt, forced, 10_000)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_writes_to_fixed_edges_do_not_pause_the_record():
    def edged(xp, u, t, rng):
        u[0], u[-1], u[:, 0], u[:, -1] = u[1], u[-2], u[:, 1], u[:, -2]
        return in_place(xp, u, t, rng)

    assert_same_past(edged, 3000, side=16)


@pytest.mark.parametrize("seed", [198, 411, 414, 447, *range(6)])
def test_random_loops_have_numpys_frames(settings, seed):
    assert replaying.check(seed) != "out of reach"


def test_runs_may_be_counted_by_a_tensor():
    u = lt.zeros(3)
    for _ in range(9):
        u = u + 1
    runs = lt.asarray(2)
    assert u.rewind(runs)[0] == 7 and u.timeline(0, runs).tolist() == [8, 9]


@pytest.mark.parametrize("side", [6, 300])
@pytest.mark.parametrize("before", [(-1,), (2, -1)])
@pytest.mark.parametrize("write", ["u += 1", "u[1:] += 1", "u -= 1; u += 0.5 * u"])
@pytest.mark.parametrize("look", ["u", "u[2:].T", "u[-1, -2]", "u.copy()"])
def test_a_reshaped_array_has_its_past(side, before, write, look):
    def looks(xp):
        names = {"u": (xp.arange(side**2.0).reshape(before) + 1).reshape(side, side)}
        statement = compile(write, "loop.py", "exec")
        for _ in range(40):
            exec(statement, names)
            yield names

    expected = [np.array(eval(look, names)) for names in looks(np)]
    *_, names = looks(lt)
    found = eval(look, names)
    np.testing.assert_array_equal(found.rewind(30), expected[-31])
    assert found.timeline(found.size - 1).tolist() == [each.flat[-1] for each in expected]


def test_a_masked_write_into_a_view_of_a_reshaped_array_has_its_past():
    u = lt.arange(36.0).reshape(6, 6).T
    for _ in range(25):
        u[u > 3] += 1
    assert u.timeline((1, 2)).tolist() == [*range(14, 39)]


def test_an_array_that_hot_work_has_reshaped_has_its_past():
    for _ in range(20):
        u = lt.linspace(0, 35, 36).reshape(6, 6)
        for _ in range(5):
            u += 1
    assert u[-1, -2].timeline().tolist() == [35, 36, 37, 38, 39]


@pytest.mark.parametrize("side", [3, 30])
@pytest.mark.parametrize("write", ["u += 1", "np.add(u, 1, out=u)", "u[::-1] += 1", "u = u + 1"])
def test_an_array_in_another_order_has_its_past_the_same_way_round(side, write):
    def frames(xp):
        names = {"np": np, "u": xp.arange(side**3.0).reshape((side,) * 3).transpose(1, 2, 0) * 2}
        statement = compile(write, "loop.py", "exec")
        for _ in range(25):
            exec(statement, names)
            yield names["u"]

    expected, (*_, u) = [each.copy() for each in frames(np)], frames(lt)
    np.testing.assert_array_equal(u.rewind(20), expected[-21])
    assert u.timeline((0, 1, 2)).tolist() == [each[0, 1, 2] for each in expected]


@pytest.mark.parametrize("runs", [10, 25])
def test_a_write_through_a_flattened_transpose_has_its_past(runs):
    def frames(xp):
        u = xp.arange(36.0).reshape(6, 6).T + 1
        for t in range(runs):
            np.fill_diagonal(u, t)
            yield u

    expected, (*_, u) = [each.copy() for each in frames(np)], frames(lt)
    for back in range(runs):
        np.testing.assert_array_equal(u.rewind(back), expected[-1 - back])


def test_first_writes_that_left_no_trace_are_not_passed_over():
    u = lt.arange(36.0).reshape(6, 6).T + 1
    for _ in range(25):
        u[:] = u + 1
    assert u.timeline((0, 1), runs=5).tolist() == [28, 29, 30, 31, 32]
    with pytest.raises(LookupError, match="history reaches only the last"):
        u.timeline((0, 1))


@pytest.mark.parametrize("write", ["u += 1", "u[1:] += 1", "u[u > 3] += 1"])
def test_a_copy_of_a_transpose_that_hot_work_has_made_has_its_past(write):
    program = f"u = (xp.linspace(0, 35, 36).reshape(6, 6) + 1).T\nfor _ in range(n): {write}"
    expected, names, code = {"xp": np, "n": 2}, {"xp": lt, "n": 5}, compile(program, "", "exec")
    exec(code, expected)
    for _ in range(20):
        exec(code, names)
    np.testing.assert_array_equal(names["u"].copy().rewind(3), expected["u"])


@pytest.mark.parametrize("side", [6, 300])
def test_a_view_keeps_the_past_of_an_array_that_has_gone(side):
    def interior():
        u = lt.zeros((side, side))
        for _ in range(40):
            u[1:] += 1
        return u[1:-1, 1:-1]

    assert interior().timeline((0, 0)).tolist() == [*range(1, 41)]

"""The counter-based stream: its source, its distributions and its arguments."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import lazytensor as lt
from lazytensor.random import counter_rng


def words(seed, draw, count):
    key = np.random.Philox(seed).state["state"]["key"]
    return np.random.Philox(key=key, counter=[0, draw, 0, 0]).random_raw(count).tolist()


def test_uniform_numbers_are_those_of_numpys_philox(platform):
    rng = counter_rng(7)
    first, second = rng.random((3, 50)), rng.random(150)
    assert isinstance(first.op, lt.ops.RandomUniform)
    assert second.read_value(149) == (words(7, 1, 150)[-1] >> 11) / 2**53
    np.testing.assert_array_equal(first, np.random.Generator(np.random.Philox(7)).random((3, 50)))


@pytest.mark.parametrize(("low", "high"), [(-3, 4), (-(2**62), 2**63 - 5)])
def test_integers_are_the_same_on_every_platform(low, high, platform):
    fractions = (a << 64 | b for a, b in zip(words(1, 0, 999), words(1, 1, 999), strict=True))
    expected = [low + (fraction * (high - low) >> 128) for fraction in fractions]
    found = counter_rng(1).integers(low, high, 999)
    assert found.read_value(500) == expected[500]
    assert found.tolist() == expected


@pytest.mark.parametrize("dtype", [bool, "int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integers_span_a_whole_dtype(dtype):
    low, high = (0, 1) if dtype is bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    found = counter_rng(0).integers(low, high, 4000, dtype, endpoint=True).numpy()
    assert found.dtype == dtype
    shares = (found.astype(float) - low) / (high - low)
    assert shares.min() < 0.01 and shares.max() > 0.99 and abs(shares.mean() - 0.5) < 0.03


def test_a_long_range_has_no_bias():
    # From one word, multiples of 3 would be half of this range.
    found = counter_rng(0).integers(3 << 62, size=30_000, dtype=np.uint64)
    assert stats.chisquare(np.bincount((found.numpy() % 3).astype(int))).pvalue > 0.01


@pytest.mark.parametrize("bounds", [np.asarray, lt.asarray, list])
def test_integer_bounds_broadcast(bounds):
    found = counter_rng(0).integers(bounds([-2, 0, 5]), bounds([0, 3, 6]), (500, 3)).numpy()
    assert [sorted(set(column)) for column in found.T] == [[-2, -1], [0, 1, 2], [5]]


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda rng: rng.random(20_000, np.float32), stats.uniform()),
        (lambda rng: rng.uniform(-2, 3, 20_000), stats.uniform(-2, 5)),
        (lambda rng: rng.standard_normal(20_000, np.float32), stats.norm()),
        (lambda rng: rng.normal(lt.full(20_000, 5), lt.asarray(2)), stats.norm(5, 2)),
        (lambda rng: rng.exponential(lt.asarray(2.0), 20_000), stats.expon(0, 2)),
    ],
)
def test_distributions(draw, law):
    found = draw(counter_rng(3))
    assert isinstance(found, lt.Tensor)
    assert stats.kstest(found.numpy(), law.cdf).pvalue > 0.01


def test_a_draw_is_never_stored_to_be_read():
    rng = counter_rng(0)
    x = rng.normal(size=(10**6, 10**6)) + rng.integers(10, size=10**6)
    assert x.read_value((5, 7)) == pytest.approx(x[5, :9].numpy()[7], rel=1e-14)


def test_without_a_size_a_draw_is_a_scalar():
    rng = counter_rng(0)
    assert rng.random().shape == rng.normal().shape == rng.uniform().shape == ()
    assert ["a", "b"][rng.integers(1, 2)] == "b"
    assert rng.integers(0, 0, size=0).shape == (0,)


def test_out_is_filled():
    out = lt.zeros(5, dtype=np.float32)
    assert counter_rng(0).random(dtype=np.float32, out=out) is out
    np.testing.assert_array_equal(out, counter_rng(0).random(5, np.float32))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("random(-1)", ValueError, "negative"),
        ("random(2.5)", TypeError, "integer"),
        ("random(3, 'int32')", TypeError, "float32 or float64"),
        ("random(3, out=np.zeros(4))", ValueError, "out must be"),
        ("normal(0, -1)", ValueError, "scale is negative"),
        ("normal([0, 1], 1, 3)", ValueError, "broadcast"),
        ("normal(np.zeros((2, 3)), 1, 3)", ValueError, "broadcast"),
        ("uniform(1, 0)", ValueError, "below"),
        ("uniform(0, np.inf)", OverflowError, "overflows"),
        ("uniform(0, 1j)", TypeError, "real"),
        ("integers(0)", ValueError, "none from low to high"),
        ("integers([0, 5], 5)", ValueError, "none from low to high"),
        ("integers(257, dtype='uint8')", ValueError, "out of bounds for uint8"),
        ("integers(5, dtype=float)", TypeError, "integer or bool"),
        ("rand(3)", AttributeError, "rand"),
    ],
)
def test_bad_arguments_raise_as_in_numpy(call, error, message):
    with pytest.raises(error):
        eval(f"np.random.default_rng(0).{call}")
    with pytest.raises(error):
        eval(f"lt.random.default_rng(0).{call}")
    with pytest.raises(error, match=message):
        eval(f"counter_rng(0).{call}")


def test_a_bad_computed_parameter_raises():
    with pytest.raises(ValueError, match="scale is negative"):
        counter_rng(0).normal(0, lt.arange(3) - 1).numpy()


def test_copies_and_saved_states_continue_the_stream():
    rng = counter_rng(4)
    rng.random(3)
    state = rng.bit_generator.state
    copies = pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng)
    expected = rng.random(5).tolist()
    rng.bit_generator.state = state
    assert [each.random(5).tolist() for each in (rng, *copies)] == [expected] * 3


def test_seeds_of_every_kind_give_distinct_repeatable_streams():
    def firsts():
        shared = np.random.default_rng(1)
        seeds = [1, [1, 2], lt.asarray(3), np.random.SeedSequence(4), shared, shared]
        built = counter_rng(np.random.PCG64(5))
        return [float(r.random()) for r in (*map(counter_rng, seeds), built, *built.spawn(2))]

    assert firsts() == firsts() and len(set(firsts())) == 9
    assert counter_rng().random() != counter_rng().random()


def test_threads_never_share_a_draw():
    rng = counter_rng(0)
    with ThreadPoolExecutor(8) as pool:
        draws = list(pool.map(lambda _: rng.random(1), range(2000)))
    assert len(set(lt.concat(draws).tolist())) == 2000


def test_methods_that_numpy_runs_advance_the_stream_and_write_into_tensors():
    rng, x = counter_rng(0), lt.arange(50)
    assert rng.permutation(50).tolist() != rng.permutation(50).tolist()
    rng.shuffle(x)
    assert x.tolist() != sorted(x.tolist()) == list(range(50))


def test_jit_draws_afresh_from_a_captured_generator():
    rng, twin = counter_rng(0), counter_rng(0)
    noisy = lt.jit(lambda x: x + rng.random(3))
    for _ in range(3):
        assert noisy(lt.zeros(3)).tolist() == twin.random(3).tolist()


def test_jit_repeats_a_generator_made_inside_only_if_it_is_seeded():
    seeded = lt.jit(lambda x: x + counter_rng(0).random(3))
    unseeded = lt.jit(lambda x: x + counter_rng().random(3))
    assert seeded(lt.zeros(3)).tolist() == seeded(lt.zeros(3)).tolist()
    assert unseeded(lt.zeros(3)).tolist() != unseeded(lt.zeros(3)).tolist()


@pytest.mark.parametrize("size", [None, ()])
@pytest.mark.parametrize(
    ("method", "arguments"),
    [("random", ()), ("standard_normal", ()), ("uniform", ()), ("normal", ()), ("integers", (5,))],
)
def test_one_number_is_a_scalar_only_without_a_size(method, arguments, size):
    def is_written_in_place(rng):
        drawn = alias = getattr(rng, method)(*arguments, size=size)
        alias += 1
        return bool(drawn == alias)

    assert is_written_in_place(counter_rng(0)) == is_written_in_place(np.random.default_rng(0))

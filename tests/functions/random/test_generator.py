"""A seed gives NumPy's numbers, whatever is drawn and in whatever order."""

import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

import lazytensor as lt
from lazytensor.random import default_rng

BITS = ["PCG64", "PCG64DXSM", "Philox", "SFC64", "MT19937"]
SHARED_CALLS = [
    *("random()", "random(5)", "random((2, 3))", "random(0)", "random(())", "bytes(5)"),
    *("uniform()", "uniform(-2, 3.3, 4)", "uniform(xp.arange(3), 7)", "uniform([0, 1], 3, (3, 2))"),
    *("normal()", "normal(1, 2, 3)", "normal(xp.ones(2), xp.asarray(3))", "standard_normal(3)"),
    *("choice(9)", "choice(xp.arange(9.0), 4, False)", "choice(3, 5, p=xp.ones(3) / 3)"),
    *("permutation(6)", "permutation(xp.eye(3))", "permutation(xp.arange(4).sum())"),
    *("beta(1, 2, 2)", "binomial(9, 0.3)", "binomial(xp.arange(3), 0.5)", "chisquare(2, 2)"),
    *("dirichlet(xp.ones(3), 2)", "exponential(2, xp.asarray(3))", "f(2, 3, 2)", "gamma(2)"),
    *("geometric(0.2, 2)", "gumbel(size=2)", "hypergeometric(5, 6, 4, 2)", "laplace(size=2)"),
    *("logistic(size=2)", "lognormal(size=2)", "logseries(0.5, 2)", "multinomial(5, [0.5, 0.5])"),
    *("multivariate_normal(xp.zeros(2), xp.eye(2), 2)", "negative_binomial(3, 0.5, 2)"),
    *("noncentral_chisquare(2, 1, 2)", "noncentral_f(2, 3, 1, 2)", "pareto(2, 2)", "poisson(4)"),
    *("power(2, 2)", "rayleigh(size=2)", "standard_cauchy(2)", "standard_exponential(2)"),
    *("standard_gamma(2, 2)", "standard_t(3, 2)", "triangular(0, 1, 3, 2)", "vonmises(0, 1, 2)"),
    *("wald(1, 2, 2)", "weibull(2, 2)", "zipf(2, 2)"),
]
CALLS = [
    *SHARED_CALLS,
    *(f"random({size}, 'float32')" for size in (None, 0, 1, 2, 3, 4, (3, 3))),
    *("integers(9)", "integers(2, 99, 3, 'uint8')", "integers(xp.arange(1, 4), endpoint=True)"),
    *("standard_normal(3, 'float32')", "permuted(xp.eye(3), axis=1)"),
    *("multivariate_hypergeometric(xp.arange(4), 3)", "integers(xp.arange(2), 5, 0)"),
]


def assert_same_draws(ours, numpys, calls, state):
    for call in random.Random(0).sample(calls * 2, 2 * len(calls)):
        found = eval(f"rng.{call}", {"rng": ours, "xp": lt})
        expected = eval(f"rng.{call}", {"rng": numpys, "xp": np})
        numeric = isinstance(expected, np.ndarray | np.generic)
        assert type(found) is (lt.Tensor if numeric else type(expected)), call
        assert_array_equal(found.numpy() if numeric else found, expected, call, strict=True)
        assert_equal(state(ours), state(numpys), call)


def pair(seed):
    return default_rng(seed), np.random.default_rng(seed)


@pytest.mark.parametrize("name", BITS)
def test_every_method_follows_numpys_stream(name):
    ours, numpys = (xp.random.Generator(getattr(xp.random, name)(11)) for xp in (lt, np))
    assert_same_draws(ours, numpys, CALLS, lambda rng: rng.bit_generator.state)
    assert str(ours) == str(numpys)
    methods = {each for each in dir(numpys) if not each.startswith("_")}
    assert methods - {c.split("(")[0] for c in CALLS} == {"bit_generator", "shuffle", "spawn"}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_lazy_draws_have_numpys_bits(dtype, platform):
    ours, numpys = pair(3)
    for shape in [(3, 5), (3, 5), (70_001,), (70_001,), (1,)]:
        found, expected = ours.random(shape, dtype), numpys.random(shape, dtype)
        assert isinstance(found.op, lt.ops.RandomUniform)
        assert [found.read_value(k) for k in (0, -1)] == [expected.flat[0], expected.flat[-1]]
        assert_array_equal(found.numpy(), expected, strict=True)


def test_a_spare_half_outlasts_doubles_and_can_be_set(platform):
    ours, numpys = pair(3)
    state = numpys.bit_generator.state | {"has_uint32": 1, "uinteger": 0xFEDCBA98}
    ours.bit_generator.state = numpys.bit_generator.state = state
    for dtype in ["float64", "float32"]:
        assert_array_equal(ours.random((3, 5), dtype).numpy(), numpys.random((3, 5), dtype))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("key", [np.s_[:, 0], np.s_[::-40, 7:], np.s_[[4, 0, 299], ::50]], ids=str)
def test_parts_of_a_draw_have_numpys_bits(dtype, key, platform):
    ours, numpys = pair(4)
    assert ours.integers(9) == numpys.integers(9)
    found, expected = (rng.random((300, 101), dtype)[key] for rng in (ours, numpys))
    assert_array_equal(found.numpy(), expected)


def test_the_largest_draw_is_read_by_jumping(platform):
    ours, numpys = pair(5)
    x = ours.random((2**17, 2**17))
    numpys.bit_generator.advance(2**34 - 9)
    expected = numpys.random(9)
    assert x.read_value(-1) == expected[-1]
    assert_array_equal(x[-1, -9:].numpy(), expected)
    assert ours.normal() == numpys.normal()


def test_uniform_fuses_and_a_loop_compiles_once(compiled_platform):
    ours, numpys = pair(6)

    def step(rng):
        return (rng.uniform(-1, 3, 5001) * rng.random(5001, "float32")).max()

    # A GPU reduces in pieces, which a second kernel of the same ops combines.
    assert len({kernel.ops for kernel in lt.plan(step(default_rng(0))).kernels}) == 1
    assert float(step(ours)) == step(numpys)
    compiles = lt.stats().compiles
    assert [float(step(ours)) for _ in range(4)] == [step(numpys) for _ in range(4)]
    assert lt.stats().compiles == compiles


@pytest.mark.parametrize("name", ["PCG64", "MT19937"])
@pytest.mark.parametrize("call", ["random(size)", "normal(2, 3, size)", "integers(9, size=size)"])
def test_a_draw_that_numpy_could_not_hold_is_lazy_and_follows_the_state(name, call):
    def corners():
        rng = lt.random.Generator(getattr(lt.random, name)(1))
        draws = [eval(f"rng.{call}", {"rng": rng, "size": (10**6, 10**6)}) for _ in range(2)]
        return [x[-1, -20:].tolist() for x in draws]

    first, second = corners()
    assert first != second and corners() == [first, second]


def test_an_unseeded_generator_is_lazy_until_its_state_is_known():
    rng = default_rng()
    x = rng.standard_normal(10**10)
    assert isinstance(x.op, lt.ops.RandomNormal)
    assert x.read_value(5) != default_rng().standard_normal(10**10).read_value(5)
    numpys = np.random.default_rng(1)
    rng.bit_generator.state = numpys.bit_generator.state
    assert rng.normal(size=3).tolist() == numpys.normal(size=3).tolist()


@pytest.mark.parametrize(
    "seed",
    [
        "xp.arange(3).sum()",
        "xp.arange(3)",
        "[xp.arange(3).sum(), 2**70]",
        "xp.random.SeedSequence(xp.arange(2), spawn_key=(xp.arange(2).sum(),))",
        "xp.random.SeedSequence(5).spawn(2)[1]",
        "xp.random.SFC64(xp.arange(3).sum())",
        "xp.random.Philox(key=xp.arange(2, dtype='uint64'))",
        "xp.random.PCG64(1).jumped()",
        "xp.random.RandomState(xp.arange(3))",
        "xp.random.default_rng(2).spawn(2)[1].spawn(1)[0]",
        "np.random.default_rng(2)",
    ],
)
def test_seeds(seed):
    found, expected = (
        xp.random.default_rng(eval(seed, {"xp": xp, "np": np})).random(3) for xp in (lt, np)
    )
    assert found.numpy().tolist() == expected.tolist()


def test_generators_on_the_same_bits_share_one_stream():
    numpys = np.random.default_rng(1)
    ours = default_rng(numpys)
    found = [*ours.random(2).tolist(), numpys.random(), *ours.random(2).tolist()]
    assert found == np.random.default_rng(1).random(5).tolist()
    assert default_rng(ours) is ours and np.random.default_rng(ours) is ours


@pytest.mark.parametrize("name", ["Generator", "RandomState", "SeedSequence", *BITS])
def test_each_class_counts_the_others_instances(name):
    ours, numpys = getattr(lt.random, name), getattr(np.random, name)
    seed = np.random.PCG64(0) if name == "Generator" else 0
    assert isinstance(ours(seed), numpys) and isinstance(numpys(seed), ours)
    assert not isinstance(numpys(seed), type("Own", (ours,), {})) and not isinstance(0, ours)


def test_copies_continue_the_stream():
    ours, numpys = pair(4)
    assert ours.random(1, "float32") == numpys.random(1, "float32")
    expected = numpys.random(4, "float32").tolist()
    for rng in (pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours), ours):
        assert rng.random(4, "float32").numpy().tolist() == expected
        assert rng.spawn(1)[0].random() == np.random.default_rng(4).spawn(1)[0].random()


@pytest.mark.parametrize("method", ["random", "standard_normal", "standard_exponential"])
@pytest.mark.parametrize("make", [lt.zeros, np.zeros])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1], lambda x: x.T])
def test_out_is_filled_as_in_numpy(method, make, view):
    found, expected = make((3, 4)), np.zeros((3, 4))
    for rng, base in zip(pair(0), (found, expected), strict=True):
        out = view(base)
        assert getattr(rng, method)(out=out) is out
    assert found.tolist() == expected.tolist()


def test_threads_divide_the_stream_among_them():
    ours, numpys = pair(0)
    with ThreadPoolExecutor(8) as pool:
        draws = pool.map(lambda k: ours.random(3) if k % 2 else [ours.random()], range(1000))
        found = [float(number) for draw in draws for number in np.array(draw)]
    assert sorted(found) == sorted(numpys.random(2000))


def test_other_libraries_arrays_give_numpys_results():
    ours, numpys = pair(0)
    found = ours.normal(pd.Series([1.0, 2.0]))
    assert type(found) is np.ndarray and found.tolist() == numpys.normal([1.0, 2.0]).tolist()
    pool = np.array([np.ones(1), np.ones(2)], object)
    assert ours.choice(pool) is numpys.choice(pool)

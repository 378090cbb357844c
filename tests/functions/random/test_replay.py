"""Under `jit` a draw advances its stream just as it does without, or is refused."""

import numpy as np
import pytest

import lazytensor as lt

CALLS = ["random(3)", "random()", "uniform(-1, 2, 3)", "normal()", "normal(1, 2, 3)"]
CALLS += ["exponential(size=3)", "permutation(3)", "choice(np.arange(5), 3)"]
GENERATOR_CALLS = ["random(3, 'float32')", "integers(9)", "normal(x, 2)", "uniform(0, x.sum())"]


@pytest.mark.parametrize(
    ("make", "calls"),
    [
        (lambda xp: xp.random.default_rng(1), CALLS + GENERATOR_CALLS),
        (lambda xp: xp.random.Generator(xp.random.SFC64(1)), CALLS + GENERATOR_CALLS),
        (lambda xp: xp.random.RandomState(1), [*CALLS, "randn(3)"]),
        (lambda xp: xp.random.seed(1) or xp.random, [*CALLS, "randn(3)"]),
    ],
)
def test_draws_advance_as_in_numpy(make, calls):
    def run(xp, wrap):
        rng, traces = make(xp), []
        body = eval(f"lambda rng, x: [{', '.join(f'x + rng.{call}' for call in calls)}]")
        step = wrap(lambda x: body(rng, x))
        for k in range(1, 4):
            traces += [(y.dtype, y.tolist()) for y in step(xp.full(3, k, "float32"))]
            traces.append(rng.random())
        return traces

    assert run(lt, lt.jit) == run(np, lambda function: function)


@pytest.mark.parametrize("make", [lt.random.default_rng, lt.random.counter_rng])
def test_a_generator_made_inside_repeats_only_if_it_is_seeded(make):
    seeded = lt.jit(lambda x: x + make(0).spawn(1)[0].exponential(size=3) + make(0).random(3))
    unseeded = lt.jit(lambda x: x + make().exponential(size=3))
    assert seeded(lt.zeros(3)).tolist() == seeded(lt.zeros(3)).tolist()
    assert unseeded(lt.zeros(3)).tolist() != unseeded(lt.zeros(3)).tolist()


@pytest.mark.parametrize(
    "call",
    [
        *("rng.shuffle(order)", "rng.choice(['a', 'b'])", "rng.spawn(1)", "rng.bit_generator"),
        *("rng.random(out=np.zeros(2))", "rng.poisson(x)", "lt.random.randint(5)"),
        *("lt.random.seed(0)", "lt.random.RandomState()", "lt.random.SeedSequence()"),
        *("lt.random.Generator(bits)", "lt.random.default_rng(sequence).spawn(1)"),
    ],
)
def test_what_a_replay_would_not_repeat_is_refused(call):
    rng, bits = lt.random.default_rng(0), lt.random.PCG64(0)
    names = {"rng": rng, "bits": bits, "sequence": lt.random.SeedSequence(0), "order": [1, 2]}
    with pytest.raises(lt.TraceError):
        lt.jit(eval(f"lambda x: [{call}, x][1]", {**names, "lt": lt, "np": np}))(lt.ones(3))
    assert rng.random() == np.random.default_rng(0).random()


def test_a_captured_bit_generator_is_followed():
    def run(xp, wrap):
        bits = xp.random.PCG64(0)
        step = wrap(lambda x: x + bits.random_raw(2) % 100)
        return [step(xp.zeros(2)).tolist() for _ in range(3)]

    assert run(lt, lt.jit) == run(np, lambda function: function)


def test_a_state_given_to_an_unseeded_generator_is_followed():
    ours, numpys = lt.random.default_rng(), np.random.default_rng(0)
    step = lt.jit(lambda: ours.normal(size=3))
    step()
    ours.bit_generator.state = numpys.bit_generator.state
    assert step().tolist() == numpys.normal(size=3).tolist()

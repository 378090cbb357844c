"""What follows a wide product runs on some of its rows at a time, and gives NumPy's values."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.compiler.plan import blocks


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for name in ("CACHED_BLOCK", "CPU_BLOCK", "GPU_BLOCK"):
        monkeypatch.setattr(blocks, name, 1 << 15)
    monkeypatch.setattr(blocks, "LEAST_SIZE", 1 << 12)
    monkeypatch.setattr(blocks, "_FEWEST_BLOCKS", 1)


def normal(*shapes, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def softmax(xp, scores, axis=-1):
    weights = xp.exp(scores - scores.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


def attention(xp, q, k, v):
    return softmax(xp, q @ k.mT / q.shape[-1] ** 0.5) @ v


def causal(xp, q, k, v):
    scores = q @ k.mT * 0.25
    return softmax(xp, xp.where(xp.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)) @ v


def late_division(xp, q, k, v):
    scores = q @ k.mT
    weights = xp.exp(scores - scores.max(axis=-1)[..., None])
    return weights @ v / weights.sum(axis=-1)[..., None]


def interleaved_heads(xp, q, k, v, bias):
    q, k, v = (x.swapaxes(1, 2) for x in (q[:, 1:], k, v))
    return softmax(xp, q @ k.mT + bias) @ v


def over_queries(xp, q, k, v):
    return softmax(xp, q @ k.mT, axis=-2) @ v


def nearest(xp, x, centres):
    return ((centres**2).sum(axis=1) - 2 * x @ centres.T).argmin(axis=1)


def extremes_and_sums(xp, x, y):
    near = xp.tanh(x @ y.T)
    return xp.concatenate([near.max(axis=0), near.sum(axis=1), (near.T @ x).ravel()])


CHAINS = {
    attention: [(3, 150, 20), (3, 130, 20), (3, 130, 8)],
    causal: [(2, 3, 131, 20), (2, 1, 131, 20), (1, 1, 131, 20)],
    late_division: [(300, 20), (140, 20), (140, 24)],
    interleaved_heads: [(2, 129, 2, 20), (2, 100, 2, 20), (2, 100, 2, 20), (2, 1, 1, 100)],
    over_queries: [(4, 100, 20), (4, 100, 20), (4, 100, 20)],
    nearest: [(400, 20), (120, 20)],
    extremes_and_sums: [(331, 20), (140, 20)],
}


def is_chained(*tensors):
    return any("never stored" in kernel.reason for kernel in lt.plan(*tensors).kernels)


def check(function):
    arrays = normal(*CHAINS[function])
    found = function(lt, *map(lt.asarray, arrays))
    assert is_chained(found)
    np.testing.assert_allclose(found.numpy(), function(np, *arrays), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("function", CHAINS)
def test_a_chain_runs_in_blocks(function):
    with lt.use_platform("native"):
        check(function)


@pytest.mark.parametrize("platform", ["opencl", "cuda"], indirect=True)
def test_other_platforms_have_blocks(platform):
    check(causal)


def test_a_gradient_adds_up_its_blocks_alike_on_any_threads(settings):
    arrays = normal((330, 20), (140, 20), (140, 20))
    gradient = lt.grad(lambda *qkv: (attention(lt, *qkv) ** 2).sum(), (0, 1, 2))
    with lt.use_platform("host"):
        expected = [each.numpy() for each in gradient(*map(lt.asarray, arrays))]
    found = []
    for settings.threads in (1, 3):
        with lt.use_platform("native"):
            results = gradient(*map(lt.asarray, arrays))
            assert is_chained(*results)
            found.append([buffer.numpy() for buffer in lt.enqueue(*results)])
    for one, three, right in zip(*found, expected, strict=True):
        np.testing.assert_array_equal(one, three)
        np.testing.assert_allclose(one, right, rtol=1e-10, atol=1e-12)


def test_memory_is_linear_in_the_tokens(compiled_platform):
    def peak(tokens):
        q, k, v = (lt.asarray(np.zeros((2, tokens, 32), "f")) for _ in range(3))
        return lt.plan(causal(lt, q, k, v)).peak_bytes

    assert peak(8192) <= 2 * peak(4096) < 2 * 4096**2 * 4 / 8


def test_scores_that_are_wanted_are_stored_and_a_slice_stays_cheap():
    q, k, v = map(lt.asarray, normal(*CHAINS[attention]))
    with lt.use_platform("native"):
        rows = attention(lt, q, k, v)[:, :2] + 1
        assert not is_chained(rows)
        weights = softmax(lt, q @ k.mT)
        assert not is_chained(weights @ v, weights)


def test_an_element_is_read_and_explained():
    arrays = normal(*CHAINS[attention])
    with lt.use_platform("native"):
        found, expected = attention(lt, *map(lt.asarray, arrays)), attention(np, *arrays)
        assert found.read_value((2, 7, 3)) == pytest.approx(expected[2, 7, 3])
        (kernel,) = lt.plan(found).kernels
        assert {"matmul", "exp", "max", "sum"} <= set(kernel.ops) and "exp" in kernel.source
        found.enqueue()
        assert "matmul" in str(found.explain((2, 7, 3)))


def test_an_overflow_in_a_block_warns():
    q, k, _ = map(lt.asarray, normal(*CHAINS[attention]))
    with lt.use_platform("native"), pytest.warns(RuntimeWarning, match="overflow .* exp"):
        lt.exp(q @ k.mT * 1000).sum(axis=-1).numpy()

"""Whatever a program computes from an unchanged tensor sees the same bits."""

import pickle

import numpy as np
import pytest

import lazytensor as lt

INEXACT = {
    "function": lambda x: lt.exp(x) * 3 + 1,
    "sum": lambda x: (x[:, :, None] * x[0, :16]).sum(-1),
    "product": lambda x: x @ x[:256],
    "scan": lambda x: x.cumsum(0),
    "view of a dropped result": lambda x: lt.tanh(x).T[::-1],
    "written": lambda x: x.copy().__itruediv__(lt.cosh(x)),
}


def saved(y, folder):
    lt.save(folder / "y.npy", y)
    return np.load(folder / "y.npy")


# Each gives an element of the tensor's second row, or all of that row.
USES = {
    "element": lambda y, _: np.array([float(y[1, k]) for k in range(3)]),
    "row": lambda y, _: y[1].numpy(),
    "copy": lambda y, _: y.copy().numpy()[1],
    "copy of a view": lambda y, _: y.T.copy().T[1].numpy(),
    "gather": lambda y, _: y[[1, 0]].numpy()[0],
    "fused": lambda y, _: lt.maximum(y, y).numpy()[1],
    "reduced": lambda y, _: y[1:2].max(0).numpy(),
    "jit": lambda y, _: lt.jit(lambda a: a[1] * 1)(y).numpy(),
    "captured": lambda y, _: lt.jit(lambda a: y[1] * a)(lt.ones((), y.dtype)).numpy(),
    "loan": lambda y, _: np.asarray(y[1]).copy(),
    "pickle": lambda y, _: pickle.loads(pickle.dumps(y)).numpy()[1],
    "file": lambda y, folder: saved(y, folder)[1],
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("made", INEXACT)
@pytest.mark.parametrize(("first", "then"), [("host", "native"), ("native", "host")])
def test_every_use_agrees_with_the_first(tmp_path, first, then, made, use):
    x = lt.asarray(np.random.default_rng(0).random((256, 256), np.float32))
    y = INEXACT[made](x)
    with lt.use_platform(first):
        taken = USES[use](y, tmp_path)
    with lt.use_platform(then):
        assert (y[1, : len(taken)] == taken).all()
        np.testing.assert_array_equal(y.numpy()[1, : len(taken)], taken)


def test_readers_of_a_dropped_result_agree(compiled_platform):
    y = lt.exp(lt.asarray(np.random.default_rng(0).random(2**16, np.float32)))
    peak, same = y.max(), y * 1
    del y
    assert float(peak) in same.enqueue("host").numpy()
    first, second = same[:99] + 0, same[:99] * 1
    np.testing.assert_array_equal(first.enqueue("host"), second)

"""Everyday statements give NumPy's values in a hot loop, and build no nodes there."""

import re

import numpy
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.ops.node import next_serial

IDIOMS = """
    r = sum(v) + max(v) | r = sorted(v)[3] | r = [x * 2 for x in w][-1] | r = [x for x in m][1]
    for k, x in enumerate(v): v[-k] = x + 1 | r = v[3] in v | r = m[0].tolist() | r = m.tobytes()
    m.fill(v[2]) | m[1].sort() | v.put(at, [1, 2, 3]) | np.copyto(m, v, where=m > 0.5)
    np.fill_diagonal(m, v) | np.put_along_axis(m, at[None], 7, 1) | np.add.at(v, at, v[:3])
    r = np.allclose(m, v) | r = np.array_equal(m, m.T) | r = np.split(m, 2)[1]; r += 1
    r = np.linalg.eigh(m).eigenvalues | r = np.linalg.svd(m).S | r = m.nonzero()[1]; r += 1
    r = np.arange(at[1]) | r = np.arange(0, 1, 0.25) | r = np.broadcast_to(v, (2, 20))
    r = np.einsum("ij,j->i", m, v) | r = np.pad(m, 1) | r = np.tile(v, 2) | r = np.median(m, 0)
    r = plain[at * 1] | plain += v | r = numpy.sum(v) + numpy.dot(v, v) | r = m[at * 1]
    r = rng.normal(v[0], 1) | r = rng.choice(v) | r = rng.choice(20, p=v / v.sum())
    m[m > 0.9] = 0.5 | m[m > 0.5] *= 0.99 | r = v[v > v[0]] | m[1][2] += 1 | v.put(at, 1.0)
"""


def looped(np, statement):
    """A function that runs a statement so many times, and gives the state."""
    given = numpy.random.default_rng(0).random((23, 20))
    names = {"np": np, "numpy": numpy, "rng": np.random.default_rng(1), "plain": given[22], "r": 0}
    names |= {"m": given[:20], "v": given[20], "w": given[21], "at": [1, 3, 3]}
    names |= {name: np.array(names[name]) for name in ("m", "v", "w", "at")}
    code = compile(f"for _ in range(passes):\n    {statement}", "<idiom>", "exec")

    def run(passes):
        names["passes"] = passes
        exec(code, names)

    return run, lambda: [numpy.array(names[name]) for name in ("r", "m", "v", "plain")]


@pytest.mark.parametrize("statement", re.split(r" *[|\n] *", IDIOMS.strip()))
def test_an_idiom_in_a_hot_loop(statement, settings):
    settings.platform = "auto"
    (ours, found), (numpys, expected) = looped(lt, statement), looped(numpy, statement)
    ours(40)
    before = next_serial()
    ours(20)
    assert next_serial() == before + 1
    numpys(60)
    for each, wanted in zip(found(), expected(), strict=True):
        assert_array_equal(each, wanted, strict=True)

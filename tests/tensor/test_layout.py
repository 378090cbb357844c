"""The order in memory that a program can observe is NumPy's."""

import itertools

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs

OBSERVED = """; f = x.flags; y = x.reshape(-1); shared = xp.shares_memory(x, y);
    x.ravel("K"), x.flatten("A"), x.strides, f.c_contiguous, f.f_contiguous, shared"""


@programs("""
    x = xp.zeros((2, 3), order="F"); x[0] = 1
    x = xp.eye(2, 3, order="f")
    x = xp.asarray(np.asfortranarray(np.arange(6).reshape(2, 3))); x[:, 1] += 9
    x = xp.asarray(np.arange(24).reshape(2, 3, 4).swapaxes(0, 1), copy=False)
    x = xp.asfortranarray(t).astype("f4")
    x = xp.ascontiguousarray(m.T)
    x = t.transpose(1, 2, 0).copy("K")
    x = xp.ones_like(t.T).sum(1)
    x = m.T * m[0, :3] + np.asfortranarray(np.ones((4, 3)))
    x = m.T + m.T.copy()
    x = xp.exp2(t.T)[::2].cumsum(0)
    x = xp.concatenate([m.T, m.T], 1)
    x = xp.add(m, 1, order="F")
    x = xp.maximum.reduce(t.T, 0)
    x = xp.sort(m.T, 0)
    x = xp.tril(t.transpose(1, 0, 2), 1)
    x = xp.delete(m.T, 0, 0)
    x = xp.array(xp.broadcast_to(v, (2, 5)))
""")
def test_order_matches_numpy(platform, program):
    assert_program_agrees(program + OBSERVED.replace("\n   ", ""))


@programs("""
    xp.zeros(3, order="K")
    xp.asarray(m.T, order="C", copy=False)
    m.copy("X")
    m.reshape(-1, order="K")
""")
def test_bad_orders_are_refused(program):
    assert_program_fails_alike(program)


def test_an_array_in_another_order_owns_its_data():
    x = lt.ones((2, 3), order="F")
    assert x.flags.owndata and x.base is None and not x[:].flags.owndata


def test_keeping_the_order_adds_no_work(compiled_platform):
    x = lt.asarray(np.ones((64, 32)))
    y = (x.T * 2 + 1) * 3
    assert y.flags.f_contiguous and len(lt.plan(y).kernels) == 1
    assert type(y.op.inputs[0]) is lt.ops.Dual


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("shape", [(2, 3, 4), (4, 1, 3), (1, 2, 3), (3, 2, 1)])
def test_joined_arrays_have_numpys_order(shape, axes):
    def steps(xp):
        x = xp.asarray(np.zeros(shape)).transpose(axes)
        joined = [xp.concatenate([x, x], k) for k in range(3)]
        joined += [xp.stack([x, x], k) for k in range(4)]
        return [each.squeeze().strides for each in joined]

    assert steps(lt) == steps(np)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(4))))
def test_products_and_empty_reductions_have_numpys_order(axes):
    def steps(xp):
        x, empty = (xp.zeros((n, 3, 4, 5)).transpose(axes) for n in (2, 0))
        products = [x @ xp.zeros((x.shape[-1], *rest)) for rest in [(), (2,)]]
        return [each.strides for each in (*products, empty, empty.prod(axes.index(0)))]

    assert steps(lt) == steps(np)

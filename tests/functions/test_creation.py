"""New arrays, ranges and grids."""

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs


@programs("""
    xp.asarray(3), xp.asarray(2.5), xp.asarray(True), xp.asarray(1j), xp.asarray(np.float32(2))
    xp.asarray([[1, 2], [3, 4.5]]), xp.asarray([]), xp.asarray(range(4)), xp.asarray((1, 2), "f4")
    xp.asarray([v, v * 2]), xp.asarray([[v[0], 1], [2, v.sum()]]),
        xp.array([u[1], u[2]], dtype=float)
    xp.asarray(np.arange(3), bool), xp.asarray(["1.5", "2"], float), xp.asarray(bytearray(b"ab"))
    xp.asarray(v) is v, xp.asarray(v, float) is v, xp.array(v) is v, xp.asarray(v.sum())
    xp.array(v, ndmin=3), xp.array(2, ndmin=1), xp.array(m, "int8"), xp.copy(m.T)
    xp.ascontiguousarray(m.T), xp.ascontiguousarray(s), xp.ascontiguousarray(m) is m
    xp.zeros(3), xp.zeros([2, 0]), xp.zeros((), bool),
        xp.ones((2, 3), "float32"), xp.ones(2, complex)
    xp.zeros(np.array([2, 3])), xp.zeros(np.int64(2)), xp.zeros(u[1]), xp.zeros(u[:2] + 1)
    xp.full(3, 7), xp.full((2, 5), v), xp.full(2, 2.7, int), xp.full((), True), xp.full(2, v.max())
    xp.zeros_like(t), xp.ones_like([1.0]), xp.full_like(u, 2.5), xp.ones_like(m, bool, shape=2)
    xp.full_like(t, np.nan).dtype, xp.empty((2, 3), "int8").dtype, xp.empty_like(f).shape
    xp.arange(5), xp.arange(2, 11, 3), xp.arange(5, 0, -2), xp.arange(3, 3), xp.arange(4, 1)
    xp.arange(0, 1, 0.1), xp.arange(-1.3, 7, 0.7, "float32"), xp.arange(0, 5, 0.5, dtype=int)
    xp.arange(250, 260, dtype="uint8"), xp.arange(9, 0, -2, "uint8"), xp.arange(0, 9, 0.3, "f2")
    xp.arange(u[1]), xp.arange(np.float32(4)), xp.arange(stop=3), xp.arange(2, dtype=bool)
    xp.arange(2**62, 2**62 + 5), xp.arange(1, 2), xp.arange(4, dtype=complex), xp.arange(0, 3, None)
    1 / xp.arange(0, -3, -1.0), xp.arange(-1e8, 3e8, 1e8 + 0.1, "float32")
    xp.linspace(0, 1), xp.linspace(-3, 0.7, 11, endpoint=False), xp.linspace(0, 10, 4, dtype=int)
    xp.linspace(1, 2, 1), xp.linspace(1, 2, 0), xp.linspace(2, 2, 3), xp.linspace(0, 1j, 3)
    xp.linspace(0, 1, 5, retstep=True), xp.linspace(np.float32(0), 1, 7), xp.linspace(0, 5e-324, 9)
    xp.linspace(np.inf, np.inf, 3), xp.linspace(xp.array([np.inf, 1]), np.inf, 3)
    xp.linspace(v.min(), v.max(), 7), xp.linspace([0, 1], [[2], [5]], 4, axis=-1)
    xp.meshgrid(v, u), xp.meshgrid(v, u, [1, 2], indexing="ij"), xp.meshgrid(v, u, sparse=True)
    xp.meshgrid(), xp.meshgrid(m), xp.indices((2, 3)), xp.indices((2, 3), sparse=True)
    xp.mgrid[0:3, 1:6:2], xp.mgrid[-1:1:5j], xp.mgrid[:4], xp.mgrid[0:1:0.25, 0:1:3j]
    xp.ogrid[0:3, -1:1:4j], xp.ix_([0, 2], [True, False, True]), m[xp.ix_([0, 2], [1, 3])]
    xp.fromfunction(lambda i, j: i * 10 + j, (2, 3))
    xp.eye(3), xp.eye(2, 4, 1, int), xp.eye(3, k=-7), xp.eye(0),
        xp.identity(2, bool), xp.tri(3, 4, -1)
    xp.tril(m), xp.triu(t, 1), xp.tril(v), xp.triu(b, -1), xp.tril(e)
    xp.diag(m), xp.diag(m, 2), xp.diag(m, -5), xp.diag(v), xp.diag(odd, 2), xp.diag(u, -1)
    xp.diagonal(t, 1, 2, 0), t.diagonal(), xp.diagonal(t, -1, -2, -1), xp.diagflat(m[:2, :2], 1)
""")
def test_creation_matches_numpy(program):
    assert_program_agrees(program)


@programs("""
    xp.logspace(0, 3, 4), xp.logspace(0, 1, 3, base=[2, 3]), xp.logspace(0, 1, 3, dtype="float32")
""")
def test_logspace_is_close(program):
    assert_program_agrees(program, ulps=8)


@programs("""
    xp.zeros(-1)
    xp.zeros(2.5)
    xp.zeros(3, "no such dtype")
    xp.asarray([[1], [2, 3]])
    xp.asarray([v, u])
    xp.asarray([300], "uint8")
    xp.asarray([1, 2], copy=False)
    xp.asarray(v, int, copy=False)
    xp.full(2, 300, "uint8")
    xp.full(2, v)
    xp.arange(0, 1, 0)
    xp.arange(np.inf)
    xp.linspace(0, 1, -1)
    xp.linspace(0, 1, 2.5)
    xp.meshgrid(v, indexing="yx")
    xp.diag(t)
    xp.diagonal(v)
    xp.diagonal(m, 0, 1, 1)
    xp.diagonal(m).fill(0)
""")
def test_bad_creation_fails_as_in_numpy(program):
    assert_program_fails_alike(program)


def test_an_array_is_snapshotted_unless_it_is_borrowed():
    source = np.arange(4.0)
    copied, borrowed = lt.asarray(source), lt.asarray(source, copy=False)
    assert np.shares_memory(borrowed.numpy(), source)
    borrowed[0] = 9
    assert borrowed.tolist() == [9, 1, 2, 3] and source[0] == 0
    source[1] = -1
    assert copied.tolist() == [0, 1, 2, 3]


def test_huge_constructions_take_no_memory():
    n = 10**6
    rows, columns = lt.ogrid[:n, :n]
    grid = lt.tril(lt.eye(n) + lt.ones((n, n)) * lt.linspace(0, 1, n)) + rows - columns
    assert grid.read_value((n - 1, n - 1)) == 2.0


@pytest.mark.parametrize("value", ["text", [None], np.array(["2020"], "datetime64[Y]"), 2**70])
def test_what_no_tensor_holds_stays_numpys(value):
    found = lt.asarray(value)
    assert type(found) is np.ndarray
    np.testing.assert_array_equal(found, np.asarray(value), strict=True)

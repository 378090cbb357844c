"""Products, against NumPy."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.ops.graph import pending
from tests.functions.expressions import (
    ARRAYS,
    assert_agrees,
    assert_close,
    assert_lazy,
    assert_refused,
    evaluate,
)

LAZY = [
    "m @ s, m @ v, w @ m, v @ v, t @ s, t @ cube, t @ v, w @ t, t[:, None] @ cube",
    "f @ s, h @ h.T, h[0] @ h[1], z @ s, small @ small.T, small[0] @ small[1], i @ s",
    "b @ b.T, b[0] @ b[1], empty @ s, empty.T @ empty, empty[:, 0] @ empty[:, 0]",
    'xp.matmul(m, [1, 2, 3, 4]), np.ones((2, 3)) @ m, xp.matmul(small, small.T, dtype="int32")',
    "xp.dot(v, v), xp.dot(m, v), xp.dot(w, m), xp.dot(t, cube), xp.dot(2.0, f), m.dot(s)",
    "xp.dot(m[:1], s[:, :1]), xp.dot(m[:, :1], s[:1]), xp.dot(empty.T, empty), xp.dot(b, b.T)",
    "xp.inner(t, m), xp.inner(v, v), xp.inner(m, 3), xp.vdot(z, z[::-1]), xp.vdot(m, m.T)",
    "xp.outer(v, m), xp.outer(b, b), xp.outer(2, w), la.outer(v, w)",
    "xp.vecdot(z, v), xp.vecdot(m, z, axis=0), xp.vecdot(t, h), la.vecdot(b, b)",
    "xp.tensordot(t, m), xp.tensordot(t, s, 1), xp.tensordot(v, w, 0), xp.tensordot(m, t, (0, 1))",
    "xp.tensordot(t, cube, ([0, -1], [0, 1])), la.tensordot(m, m, axes=2)",
    "xp.kron(m, i), xp.kron(v, t), xp.kron(2, m), xp.kron(empty, m)",
    "xp.cross(m.T, w), xp.cross(m, i, axis=0), xp.cross(t, w, axisa=1, axisc=0)",
    "la.cross(m, z, axis=-2)",
    'xp.trace(m), xp.trace(t, 1, 1, 2), small.trace(), la.trace(t, offset=-1, dtype="float32")',
    "xp.matrix_transpose(t), la.diagonal(t, offset=1)",
    'xp.einsum("ij,jk->ik", m, s), xp.einsum("ij,jk", m, s), xp.einsum("kj, ji", m, s)',
    'xp.einsum("ii", s), xp.einsum("ii->i", s), xp.einsum("bii->ib", cube), xp.einsum("ji", m)',
    'xp.einsum("ij->", small), xp.einsum("ij->j", b)',
    'xp.einsum("i,i", v, v), xp.einsum(",i", 2, v)',
    'xp.einsum("...j,...jk->...k", t, cube[:, None]), xp.einsum("i...,i...", t, cube[:, :1])',
    'xp.einsum("bij,bkj->bki", t, cube), xp.einsum("ij,ij->i", m, z), xp.einsum("i,j->ji", v, w)',
    'xp.einsum("i,ij,jk,k", w, m, s, v), xp.einsum("ij,ij,ij->j", m, f, i)',
    'xp.einsum("iB,a", m, v)',
    'xp.einsum("ij,jk->ik", m[:, :1], s), xp.einsum("bij,kk->b", t, s)',
    'xp.einsum("ij,ik", empty, empty)',
    "xp.einsum(m, [0, 1], s, [1, 2]), xp.einsum(t, [..., 1], v, [1], [...])",
    'xp.einsum("ij,kj", small, small, dtype="int64"), xp.einsum("ij,kj", b, b)',
    'xp.einsum("ij,kj", h, h)',
]
REFUSED = [
    ("m @ m", "matmul: shapes \\(3, 4\\) and \\(3, 4\\) do not align: 4 != 3"),
    ("v @ w", "do not align: 4 != 3"),
    ("xp.matmul(m, 2)", "scalar"),
    ("t @ xp.ones((3, 4, 4))", "matmul: .* broadcast"),
    ("xp.dot(m, w)", "dot: shapes"),
    ("xp.vdot(v, w)", "vdot: shapes"),
    ("xp.vecdot(m, m[:, :1])", "vecdot: shapes"),
    ("xp.tensordot(m, s, ([0, 1], [0]))", "pair up"),
    ("xp.cross(v, v)", "2 or 3 components"),
    ("xp.matrix_transpose(v)", "2 axes"),
    ('xp.einsum("ij,jk", m, m)', "'j' .* differ in length"),
    ('xp.einsum("ii", m)', "'i' .* differ in length"),
    ('xp.einsum("ijk", m)', "don't fit"),
    ('xp.einsum("ij,jk", m)', "takes 2 operands"),
    ('xp.einsum("ij->ii", m)', "unique"),
    ('xp.einsum("ij->k", m)', "in an input"),
    ('xp.einsum("...j->j", m)', "unnamed axes"),
    ('xp.einsum("i1", m)', "letters"),
    ('xp.einsum("ij,j", m, v, dtype="float32")', "can't cast"),
]


@pytest.mark.parametrize("expression", LAZY)
def test_is_lazy_and_agrees_with_numpy(expression):
    assert_lazy(expression)
    assert_agrees(expression)


@pytest.mark.parametrize(("expression", "message"), REFUSED)
def test_bad_arguments_raise_at_once(expression, message):
    assert_refused(expression, message)


def node_types(tensor):
    return {type(node) for node in pending([tensor.op])}


def test_contractions_go_to_matmul():
    assert isinstance(evaluate("m @ s", lt)[0].op, lt.ops.MatMul)
    for product in evaluate("xp.einsum('bij,bkj->ikb', t, cube), xp.tensordot(t, s, 1)", lt):
        assert lt.ops.MatMul in node_types(product)


def test_a_product_of_vectors_is_one_kernel(compiled_platform):
    x = lt.asarray(np.arange(1000.0))
    product = (x + 1) @ (x - 1)
    assert len(lt.plan(product).kernels) == 1
    assert product.numpy() == (np.arange(1000) ** 2 - 1).sum()


def test_einsum_keeps_its_intermediate_results_small():
    column, row = lt.ones((10**5, 2)), lt.ones((2, 10**5))
    product = lt.einsum("ij,jk,k->i", column, row, lt.ones(10**5))
    assert max(node.size for node in pending([product.op])) == column.size
    assert product.read_value(7) == 2e5


def test_a_half_precision_product_accumulates_in_float32():
    x = lt.ones(4096, dtype=np.float16)
    assert (x @ x).numpy() == lt.einsum("i->", x).numpy() == 4096


def test_einsum_without_a_sum_is_a_view():
    x = lt.zeros((3, 3))
    lt.einsum("ii->i", x)[:] = [1, 2, 3]
    lt.einsum("ij->ji", x)[0, 2] = 4
    np.testing.assert_array_equal(x.numpy(), [[1, 0, 0], [0, 2, 0], [4, 0, 3]])


def test_out_receives_the_product():
    m, s, out = lt.asarray(ARRAYS["m"]), ARRAYS["s"], lt.zeros((3, 4))
    assert lt.matmul(m, s, out=out) is out
    m @= s
    assert_close(out.numpy(), ARRAYS["m"] @ s)
    assert_close(m.numpy(), ARRAYS["m"] @ s)


def test_vectors_of_two_components_lie_in_a_plane():
    """NumPy took these until 2.5."""
    rows, vector, space = ARRAYS["m"][:, :2], ARRAYS["v"][:2], ARRAYS["w"]
    lifted_rows, lifted = np.pad(rows, ((0, 0), (0, 1))), np.pad(vector, (0, 1))
    assert_close(lt.cross(vector, space).numpy(), np.cross(lifted, space))
    assert_close(lt.cross(rows, vector).numpy(), np.cross(lifted_rows, lifted)[:, 2])

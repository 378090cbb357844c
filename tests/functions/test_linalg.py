"""`linalg`, against NumPy."""

from unittest.mock import Mock

import numpy as np
import pytest

import lazytensor as lt
from tests.functions.expressions import (
    assert_agrees,
    assert_lazy,
    assert_refused,
    evaluate,
)

LAZY = [
    "la.det(cube)",
    "la.det(s), la.det(z[:, :3]), la.det(empty[:, :0])",
    "la.slogdet(cube)",
    "la.slogdet(z[:, :3])",
    "la.qr(t.mT)",
    'la.qr(z.T, mode="complete")',
    "la.norm(t), la.norm(z), la.norm(i, axis=1)",
    "la.norm(f, keepdims=True), la.norm(empty), la.norm(h)",
    "tuple(la.norm(z, order, 0) for order in (0, 1, 2, 3, -1, 0.5, np.inf, -np.inf))",
    "la.vector_norm(t, axis=(0, 2), ord=1, keepdims=True), la.vector_norm(f, ord=3)",
    "la.vector_norm(b)",
]
EVALUATING = [
    "la.inv(cube), la.inv(i[:, :3])",
    "la.solve(s, v), la.solve(cube, v), la.solve(cube, m.T)",
    "la.solve(s, t.mT), la.solve(f[:, :3], z)",
    "la.cholesky(m @ m.T), la.cholesky(z @ z.T.conj(), upper=True), la.cholesky(t @ t.mT)",
    "la.eigh(cube)",
    'la.eigh(z[:, :3], "U")',
    'la.eigvalsh(s), la.svdvals(t), la.svd(f, compute_uv=False), la.qr(t, "r")',
    "la.svd(t)",
    "la.svd(z, full_matrices=False)",
    "la.svd(empty)",
    "la.svd(s, hermitian=True).S",
    "la.pinv(t), la.pinv(z), la.pinv(f), la.pinv(s, 0.5), la.pinv(t, rtol=None), la.pinv(empty)",
    "la.matrix_rank(m.T @ m), la.matrix_rank(t, 1.0)",
    "la.matrix_rank(t, rtol=w[:2] / 4), la.matrix_rank(v)",
    "la.matrix_power(cube, 5), la.matrix_power(s, -2), la.matrix_power(i[:, :3], 0)",
    'tuple(la.norm(t, order, (2, 0)) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf))',
    "la.matrix_norm(t), la.matrix_norm(f, ord=2, keepdims=True)",
    "la.eig(cube)",
    "la.eig(s + s.T)",
    "la.eigvals(s), la.eigvals(f @ f.T), la.eigvals(z[:, :3])",
    'la.qr(m, "raw")',
    "la.lstsq(m.T, v)",
    "la.cond(s), la.multi_dot([m, s, v])",
]
REFUSED = [
    ("la.inv(m)", "inv: needs square matrices .* \\(3, 4\\)"),
    ("la.svd(v)", "svd: needs matrices"),
    ("la.det(h[:, :3])", "float16"),
    ("la.solve(s, w)", "do not align"),
    ("la.solve(s, 1.0)", "do not align"),
    ('la.eigh(s, "X")', "UPLO"),
    ('la.qr(m, "thin")', "thin"),
    ("la.matrix_power(m, 2)", "square"),
    ("la.norm(t, 1)", "one axis or two"),
    ('la.norm(v, "fro")', "for vectors"),
    ("la.norm(m, 3)", "for matrices"),
    ("la.outer(m, v)", "two vectors"),
    ("la.cross(v[:2], v[:2])", "length 3"),
    ("la.pinv(m, 0.1, rtol=0.1)", "not both"),
]


@pytest.mark.parametrize("expression", LAZY)
def test_is_lazy_and_agrees_with_numpy(expression):
    assert_lazy(expression)
    assert_agrees(expression)


@pytest.mark.parametrize("expression", EVALUATING)
def test_agrees_with_numpy(expression):
    assert_agrees(expression)


@pytest.mark.parametrize(("expression", "message"), REFUSED)
def test_bad_arguments_raise_at_once(expression, message):
    assert_refused(expression, message)


@pytest.mark.parametrize(
    "expression", ["la.inv(0 * s)", "la.solve(0 * s, v)", "la.cholesky(-s @ s.T)"]
)
def test_a_matrix_without_the_factorisation_raises_at_the_call(expression, platform):
    with pytest.raises(lt.linalg.LinAlgError):
        evaluate(expression, lt)


@pytest.mark.parametrize("size", [5, 300])
def test_results_share_one_factorisation(size, monkeypatch):
    svd = Mock(wraps=np.linalg.svd)
    monkeypatch.setattr(np.linalg, "svd", svd)
    a = np.random.default_rng(0).normal(size=(size, size))
    u, s, vh = lt.linalg.svd(a)
    np.testing.assert_allclose(s.numpy() * u.numpy() @ vh.numpy(), a, atol=1e-12)
    assert svd.call_count == 1


def test_read_value_factorises_one_matrix():
    stack = lt.random.default_rng(0).random((10**12, 3, 3))
    expected = np.linalg.qr(stack[77].numpy()).R[1, 2]
    assert lt.linalg.qr(stack).R.read_value((77, 1, 2)) == expected


def test_routines_run_on_every_platform(platform):
    assert_agrees("la.inv(cube), la.det(s), la.solve(cube, v), la.solve(s, m.T)")
    assert_agrees("la.slogdet(cube)")
    assert_agrees("la.cholesky(m @ m.T), la.eigvalsh(cube), la.svdvals(t), la.eigvals(s)")
    # The signs of singular vectors and eigenvectors are the library's choice.
    assert_agrees("abs(la.svd(m).U), abs(la.eigh(s)[1]), abs(la.qr(t).R)")


@pytest.mark.parametrize("platform", ["host", "cuda"], indirect=True)
@pytest.mark.parametrize("shapes", [((150, 150), (150,)), ((2, 70, 70), (70, 150))])
def test_a_cholesky_factor_is_solved_with_as_a_triangle(shapes, platform):
    a, b = (np.random.default_rng(0).normal(size=(*shape, 2)) @ [1, 1j] for shape in shapes)
    a = a @ a.mT.conj() + np.eye(a.shape[-1])
    for view in (lambda x: x, lambda x: x.mT.conj(), lambda x: x.mT.mT, lambda x: x[..., ::-1]):
        found = lt.linalg.solve(view(lt.linalg.cholesky(a)), b)
        expected = np.linalg.solve(view(np.linalg.cholesky(a)), b)
        np.testing.assert_allclose(found, expected, atol=1e-11)

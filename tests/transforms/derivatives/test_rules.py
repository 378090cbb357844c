"""Every op and routine has a derivative, and it agrees with central differences."""

import ast
import inspect
from pathlib import Path

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.ops import table
from lazytensor.ops.pointwise import Dual, Unary
from lazytensor.transforms.derivatives import routines
from tests.transforms import fuzzing

RNG = np.random.default_rng(0)
WITHOUT_RULES = {
    "argsort": "it gives integers",
    "argpartition": "it gives integers",
    "lexsort": "it gives integers",
    "reduceat": "a transform gets other nodes in its place",
}


def random(*shape, dtype=float):
    values = RNG.uniform(-1, 1, shape)
    return np.asarray(values + 1j * RNG.uniform(-1, 1, shape) if dtype is complex else values)


def like(array):
    return random(*array.shape, dtype=complex if array.dtype.kind == "c" else float)


def check(function, *inputs, order=2):
    """Both modes, on the function and then on a gradient of it, and `vmap`."""
    direction = [like(x) for x in inputs]

    def at(step):
        moved = [lt.asarray(x + step * d) for x, d in zip(inputs, direction, strict=True)]
        return np.asarray(function(*moved))

    value, tangent = map(np.asarray, lt.jvp(function, inputs, direction))
    np.testing.assert_allclose(tangent, (at(1e-6) - at(-1e-6)) / 2e-6, rtol=2e-5, atol=2e-6)
    weights = like(value)
    cotangents = lt.vjp(function, *inputs)[1](weights)
    assert [(c.shape, c.dtype) for c in cotangents] == [(x.shape, x.dtype) for x in inputs]
    paired = sum((np.asarray(c) * d).sum().real for c, d in zip(cotangents, direction, strict=True))
    np.testing.assert_allclose(paired, (tangent * weights).sum().real, rtol=1e-9, atol=1e-11)
    if order > 1:

        def gradient(*inputs):
            value, pullback = lt.vjp(function, *inputs)
            return lt.concatenate(pullback(value * weights), None)

        check(gradient, *inputs, order=order - 1)


def gives_floats(row):
    ufunc = row.function
    if not isinstance(ufunc, np.ufunc):
        return row is not table.EXPONENT
    return any(types[-1] in "dD" for types in ufunc.types)


def test_every_row_with_a_float_result_has_a_slope():
    assert [row.name for row in table.TABLE.values() if gives_floats(row) and not row.slope] == []


def routine_names():
    """The functions that take `xp` first, and that their module hands on, rather than calls."""
    for path in Path(lt.__file__).parent.rglob("*.py"):
        if "Routine" in (text := path.read_text()):
            nodes = list(ast.walk(ast.parse(text)))
            called = {node.func for node in nodes if isinstance(node, ast.Call)}
            passed = {n.id for n in nodes if isinstance(n, ast.Name) and n not in called}
            for node in nodes:
                is_passed = isinstance(node, ast.FunctionDef) and node.name in passed
                if is_passed and [each.arg for each in node.args.args[:1]] == ["xp"]:
                    yield node.name.strip("_")


def test_every_routine_has_a_rule_or_a_reason():
    names = set(routine_names())
    assert {"cholesky", "rfft", "sort", "view"} <= names
    assert names - {*routines.RULES, *routines.TRANSPOSES, *WITHOUT_RULES} == set()


def operands(row, dtype):
    """Arguments in the row's domain, away from its jumps, or `None` if it lacks the dtype."""
    count = getattr(row.function, "nin", None) or len(inspect.signature(row.function).parameters)
    found = [random(4, dtype=dtype) * 0.3 + 0.55 + (row is table.ACOSH) for _ in range(count)]
    if row is table.LDEXP:
        found[1] = np.arange(4)
    if row.name == "polygamma":
        found[0] = np.array([1.0, 1, 2, 3])
    try:
        return found, np.asarray(row.function(*found)).dtype
    except TypeError:
        return None


ROWS = [
    pytest.param(row, *found, id=f"{row.name}-{dtype.__name__}")
    for row in table.TABLE.values()
    for dtype in (float, complex)
    if row.slope and (row.complex or dtype is float or isinstance(row.function, np.ufunc))
    if dtype is complex or row not in (table.REAL, table.IMAG, table.WITH_REAL, table.WITH_IMAG)
    if (found := operands(row, dtype))
]


@pytest.mark.parametrize(("row", "inputs", "dtype"), ROWS)
def test_a_row_to_second_order(row, inputs, dtype):
    fixed = {table.LDEXP: 1}.get(row, 0 if row.name == "polygamma" else None)

    def function(*varied):
        given = list(varied)
        if fixed is not None:
            given.insert(fixed, lt.asarray(inputs[fixed]))
        kind = Dual if len(given) == 2 else Unary
        return lt.Tensor._of(kind(row, dtype, *[each._node for each in given]))

    check(function, *[x for k, x in enumerate(inputs) if k != fixed])


def hermitian(a):
    return a @ a.mT.conj() + np.eye(a.shape[-1])


def rebuilt(u, s, vh):
    return (u * lt.sin(s)[..., None, :]) @ vh


def spectral(values, vectors):
    return (vectors * lt.sin(values)[..., None, :]) @ vectors.mT.conj()


MATRICES = {
    "solve": (lambda a, b: lt.linalg.solve(hermitian(a) + a, b), (2, 3, 3), (3, 2)),
    "solve for a vector": (lambda a, b: lt.linalg.solve(hermitian(a), b), (3, 3), (3,)),
    "inv": (lambda a: lt.linalg.inv(hermitian(a) + a), (2, 3, 3)),
    "det": (lt.linalg.det, (2, 3, 3)),
    "slogdet": (lambda a: lt.stack(lt.linalg.slogdet(a)), (2, 3, 3)),
    "cholesky": (lambda a: lt.linalg.cholesky(hermitian(a)), (2, 3, 3)),
    "upper cholesky": (lambda a: lt.linalg.cholesky(hermitian(a), upper=True), (3, 3)),
    "eigh": (lambda a: spectral(*lt.linalg.eigh(hermitian(a))), (2, 3, 3)),
    "eigvalsh": (lambda a: lt.linalg.eigvalsh(hermitian(a), "U"), (3, 3)),
    "svdvals": (lt.linalg.svdvals, (2, 4, 3)),
    "square svd": (lambda a: rebuilt(*lt.linalg.svd(a)), (3, 3)),
    "tall svd": (lambda a: rebuilt(*lt.linalg.svd(a, full_matrices=False)), (2, 4, 2)),
    "wide svd": (lambda a: rebuilt(*lt.linalg.svd(a, full_matrices=False)), (2, 4)),
    "tall qr": (lambda a: lt.concatenate(lt.linalg.qr(a), None), (2, 4, 3)),
    "wide qr": (lambda a: lt.concatenate(lt.linalg.qr(a), None), (2, 4)),
    "r": (lambda a: lt.linalg.qr(a, "r"), (4, 3)),
    "complete r": (lambda a: lt.linalg.qr(a, "complete").R, (4, 2)),
    "pinv": (lt.linalg.pinv, (4, 2)),
    "matmul": (lt.matmul, (2, 1, 3, 4), (3, 4, 2)),
    "einsum": (lambda a, b: lt.einsum("iij,kj,k->ji", a, b, b[:, 0]), (2, 2, 3), (4, 3)),
    "fft": (lambda x: lt.fft.fftn(x, (2, 5), (0, 1), "ortho"), (3, 4)),
    "ifft": (lambda x: lt.fft.ifft(x, 3, 0, "forward"), (4, 2)),
    "rfft": (lambda x: lt.fft.rfft2(x.real, (4, 5)), (3, 6)),
    "irfft": (lambda x: lt.fft.irfft2(x, (4, 6)), (3, 5)),
    "odd irfft": (lambda x: lt.fft.irfft(x, 7, norm="ortho"), (3,)),
    "hfft": (lt.fft.hfft, (4,)),
    "prod": (lambda x: x.prod((0, 2)), (2, 2, 3)),
    "cumprod": (lambda x: x.cumprod(1), (2, 7)),
    "sort": (lambda x: lt.sort(x, 0), (4, 2)),
    "partition": (lambda x: lt.partition(x, 2), (2, 6)),
    "tall lstsq": (lambda a, b: lt.concatenate(lt.linalg.lstsq(a, b)[:2], None), (4, 2), (4, 3)),
    "wide lstsq": (lambda a, b: lt.concatenate(lt.linalg.lstsq(a, b)[::3]), (2, 4), (2,)),
    "convolve": (lt.convolve, (6,), (3,)),
    "correlate": (lambda a, v: lt.correlate(a, v, "same"), (2,), (9,)),
    "mapped convolve": (lt.vmap(lambda a, v: lt.convolve(a, v, "valid")), (2, 9), (2, 3)),
    "frexp": (lambda x: lt.frexp(x.real)[0] * lt.modf(x.real * 5)[0], (4,)),
    "logsumexp": (lambda x: lt.special.logsumexp(x, 1), (2, 3)),
    "pairs": (lambda x: (x.view(float) ** 2).view(x.dtype), (2, 2)),
}


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", MATRICES)
def test_a_routine_to_second_order(name, dtype):
    function, *shapes = MATRICES[name]
    inputs = [random(*shape, dtype=dtype) for shape in shapes]
    check(function, *inputs)
    batches = [np.stack([x, 0.9 * x[::-1]]) for x in inputs]
    looped = [function(*[lt.asarray(x[k]) for x in batches]) for k in range(2)]
    np.testing.assert_allclose(lt.vmap(function)(*batches), lt.stack(looped), atol=1e-11)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_factor_by_halves_to_second_order(dtype, monkeypatch):
    monkeypatch.setattr(routines, "_LEAST_HALVED", 2)
    check(lambda a: lt.linalg.cholesky(hermitian(a)), random(2, 5, 5, dtype=dtype))


def test_large_triangles_are_solved_by_halves():
    def likelihood(a, b):
        factor = lt.linalg.cholesky(hermitian(a))
        return lt.linalg.solve(factor, b) + lt.linalg.qr(factor, "r")[0]

    check(likelihood, random(201, 201) / 10, random(201), order=1)


def test_general_eigenvalues():
    check(lambda a: lt.sin(lt.linalg.eigvals(a)).sum(), random(3, 3), order=1)
    with pytest.raises(NotImplementedError, match="eigenvectors"):
        lt.grad(lambda a: abs(lt.linalg.eig(a).eigenvectors).sum())(random(3, 3))


def test_arbitrary_vectors_are_refused():
    with pytest.raises(NotImplementedError, match="full_matrices=False"):
        lt.grad(lambda a: lt.linalg.svd(a).U.sum())(random(3, 2))
    with pytest.raises(NotImplementedError, match="reduced"):
        lt.grad(lambda a: lt.linalg.qr(a, "complete").Q.sum())(random(3, 2))


def test_a_singular_determinant_has_its_cofactors_for_a_gradient():
    found = lt.grad(lt.linalg.det)(np.array([[1.0, 2.0], [2.0, 4.0]]))
    np.testing.assert_allclose(found, [[4, -2], [-2, 1]], atol=1e-12)


@pytest.mark.parametrize("rank", [0, 1, 2, 3])
def test_the_hessian_of_a_determinant_of_any_rank(rank):
    def expanded(a):
        return lt.cross(a[0], a[1]) @ a[2]

    a = (RNG.integers(-4, 5, (3, rank)) @ RNG.integers(-4, 5, (rank, 3))).astype(float)
    expected = lt.hessian(expanded)(a)
    np.testing.assert_allclose(lt.hessian(lt.linalg.det)(a), expected, atol=1e-12)
    pulled = lt.vjp(lt.grad(lt.linalg.det), a)[1](weights := random(3, 3))[0]
    np.testing.assert_allclose(pulled, lt.tensordot(weights, expected), atol=1e-12)


def test_a_nan_spoils_the_derivatives_of_its_own_determinant_alone():
    a = np.array([np.full((3, 3), np.nan), np.diag([2.0, 3, 0])])
    gradient = lt.grad(lambda a: lt.linalg.det(a).sum())
    with np.errstate(invalid="ignore"):
        first, second = (each.numpy() for each in lt.jvp(gradient, (a,), (0 * a + np.eye(3),)))
    assert np.isnan(first[0]).all() and np.isnan(second[0]).all()
    np.testing.assert_allclose(first[1], np.diag([0, 0, 6]), atol=1e-12)
    np.testing.assert_allclose(second[1], np.diag([3, 2, 5]), atol=1e-12)


@pytest.mark.parametrize("size", [1, 4])
def test_a_determinant_to_fourth_order(size):
    direction = random(size, size)
    check(lt.grad(lambda a: (lt.grad(lt.linalg.det)(a) * direction).sum()), random(size, size))


@pytest.mark.parametrize("x", [[2.0, 0.0, 3.0], [0.0, 0.0, 3.0]])
def test_products_with_zeros(x):
    def at(x):
        y = lt.full(2, 1.5)
        lt.multiply.at(y, [1, 1, 1], x)
        return y

    for function in (lt.prod, lt.cumprod, at):
        check(function, np.array(x))


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "maximum", "fmin"])
def test_ufunc_at(name):
    def function(x, values):
        getattr(lt, name).at(x, [0, 2, 2, 0], values)
        return x

    check(function, random(3) + 2, random(4) + 2)


@pytest.mark.parametrize(
    ("function", "at", "expected"),
    [
        (lambda x: lt.maximum(x, 1.0), 1.0, 0.5),
        (lambda x: lt.clip(x, 0, 1), 0.0, 0.5),
        (lambda x: lt.fmax(x, 1.0), 1.0, 0.0),
        (abs, 0.0, 1.0),
        (abs, 0j, 0.0),
        (abs, 3 + 4j, 0.6 - 0.8j),
        (lambda z: z.imag, 1j, -1j),
        (lambda x: lt.hypot(x, 0.0), 0.0, 0.5),
        (lambda x: x**0, 0.0, 0.0),
        (lambda x: 0.0**x, 2.0, 0.0),
        (lambda x: lt.logaddexp(x, 0.0), np.inf, 1.0),
        (lambda x: lt.logaddexp(x, x), -np.inf, 1.0),
        (lt.max, np.array([2.0, 1.0, 2.0]), [0.5, 0.0, 0.5]),
        (lambda x: lt.maximum.accumulate(x).sum(), np.ones(2), [1.5, 0.5]),
    ],
)
def test_kinks_and_complex_numbers_follow_jax(function, at, expected):
    np.testing.assert_allclose(lt.grad(function)(at), expected)


def test_random_programs(platform):
    for seed in range(120 if platform.name == "host" else 1):
        fuzzing.check(seed, platform)


@pytest.mark.parametrize("function", [lt.logaddexp, lt.logaddexp2])
@pytest.mark.parametrize("x", [np.float32(1e5), -1e30])
def test_the_shares_of_large_logarithms_add_up_to_one(function, x):
    assert lt.grad(function, (0, 1))(x, x) == (0.5, 0.5)


def test_logaddexp_is_smooth_at_a_tie():
    check(lt.logaddexp, np.zeros(2), np.zeros(2), order=3)


def fitted(a, rcond=None):
    return lt.linalg.lstsq(a, np.arange(1.0, len(a) + 1), rcond)[0]


@pytest.mark.parametrize("function", [lt.linalg.pinv, fitted])
@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4)])
def test_a_pseudo_inverse_is_smooth_where_singular_values_repeat(function, shape):
    check(function, np.eye(*shape))
    check(lambda a: function(a, 1e-9), np.eye(*shape), order=1)


@pytest.mark.parametrize("function", [lt.linalg.pinv, fitted])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("shape", [(5, 3), (3, 4)])
def test_a_pseudo_inverse_that_cuts_singular_values(function, dtype, shape):
    u, _, vh = np.linalg.svd(random(*shape, dtype=dtype), full_matrices=False)
    check(lambda a: function(a, 0.4), u * [2, 1, 0.5] @ vh)


def test_a_negative_cutoff_is_the_rounding_error():
    def total(a, rcond):
        return fitted(a, rcond).sum()

    a = np.array([[1.0, 0], [2, 0], [3, 0]])
    np.testing.assert_allclose(lt.grad(total)(a, -1), lt.grad(total)(a, None))
    assert np.isfinite(lt.grad(total)(a, -1)).all()


def test_sinc_is_smooth_at_zero():
    x = np.array([0, 1e-9, 1e-4, 0.159, 0.16, 2.5])
    check(lt.sinc, x)
    np.testing.assert_allclose(lt.vjp(lt.sinc, x)[0], np.sinc(x), rtol=1e-15)
    np.testing.assert_allclose(lt.grad(lt.sinc)(np.float32(1e-4)), -(np.pi**2) / 3e4, rtol=1e-6)


def test_logsumexp_is_smooth_in_a_weight_of_zero():
    check(lambda x, b: lt.special.logsumexp(x, b=b), np.array([1.0, 2, 3]), np.array([0, 1.0, 0]))
    value, slopes = lt.value_and_grad(lt.special.logsumexp)(np.array([1e3, 2.0]), b=[0, 1])
    assert (value, slopes.tolist()) == (2, [0, 1])


@pytest.mark.parametrize("wrap", [lt.jit, lambda function: function])
def test_interp_has_a_slope_at_its_knots(wrap):
    def total(at, knots, heights):
        return lt.interp(at, knots, heights).real.sum()

    by_all, grid = wrap(lt.grad(total, (0, 1, 2))), np.arange(3.0)
    found = by_all(np.array([0, 1, 2, 0.5, 3]), grid, grid**2)
    assert [each.tolist() for each in found] == [[1, 3, 3, 1, 0], [-1.5, -3.5, -3], [1.5, 1.5, 2]]
    assert by_all(grid, grid, grid**2 + 1j)[0].tolist() == [1, 3, 3]
    # A jump at the last knot, and a lone knot, have no slope.
    assert by_all(grid, np.array([0.0, 2, 2]), grid)[0].tolist() == [0.5, 0.5, 0]
    assert by_all(grid, grid[1:2], grid[1:2])[0].tolist() == [0, 0, 0]

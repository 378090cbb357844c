"""NumPy's own functions on tensors, and those that are only forwarded."""

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs


@programs("""
    xp.triu_indices(3), xp.unravel_index(m.argmax(), m.shape), xp.r_[v, 1:3], xp.resize(v, (2, 4))
    xp.apply_along_axis(xp.sum, 0, m), xp.array_repr(np.arange(2)), xp.polyadd([1, 2], v[0])
    np.polyder(v), np.trim_zeros(u)
    xp.logical_xor.at(v, 0, xp.transpose(s, [])); v
    xp.put(v, [0, 1], u[:2]); xp.place(m, b, [1, 2]); np.putmask(f, b, 0); v, m, f
    xp.modf(v, out=(odd, v), casting="no")[0] is odd, odd, v
    xp.modf(m, f, casting="unsafe"); f
""")
def test_forwarded_functions_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    np.add(m, 1), np.sum(t, axis=1), np.concatenate([v, np.ones(2)]),
        np.where(b, m, 0), np.clip(m, 0, 1)
    np.add.reduce(m), np.maximum.accumulate(v), np.multiply.outer(v, v), np.divmod(t, 4), np.abs(m)
    np.add.at(v, [0, 0], 1); np.multiply(m, 2, out=m); np.copyto(f, 1); v, m, f
    np.shape(m), np.ndim(m), np.size(m, 1), np.result_type(f, 1.0),
        np.iscomplexobj(z), np.zeros_like(u)
    np.broadcast_arrays(u, None)[1].tolist(), np.zeros_like(u, dtype=object).tolist()
    np.add(f, f, signature="dd->d"), np.copy(v), np.asarray([1, 2], like=v), np.arange(3, like=v)
    np.concatenate([u, np.array(["a"])]).tolist(), np.where(v > 0, "yes", "no").tolist()
""")
def test_numpy_functions_on_tensors_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    xp.no_such_function
    xp.fill_diagonal(v, 0)
    xp.fill_diagonal(xp.broadcast_to(v, (5, 5)), 0)
""")
def test_forwarded_errors_are_numpys(program):
    assert_program_fails_alike(program)


def test_numpy_functions_with_a_lazy_form_stay_lazy(settings):
    settings.fallback = "error"
    x = lt.ones((10**6, 10**6))
    total = np.sum(np.exp(np.zeros_like(x)) + np.roll(np.transpose(x), 1, 0), axis=0)
    assert total.read_value(3) == 2e6


def test_the_setting_makes_a_fallback_warn_or_fail(settings):
    x = lt.arange(3.0)
    settings.fallback = "warn"
    with pytest.warns(lt.FallbackWarning, match="polydiv") as caught:
        lt.polydiv(x, x + 1)
    assert [each.filename for each in caught] == [__file__]
    settings.fallback = "error"
    for call in (lambda: np.polyder(x), lambda: lt.tril_indices(3), lambda: lt.place(x, x, 9)):
        with pytest.raises(lt.FallbackError, match="runs in NumPy"):
            call()
    assert x.tolist() == [0, 1, 2] and lt.binary_repr(5) == "101"


def test_only_public_names_are_forwarded():
    assert lt.errstate is np.errstate and lt.intp is np.intp and lt.euler_gamma == np.euler_gamma
    assert not any(hasattr(lt, name) for name in ("_core", "__config__", "__wrapped__"))


def test_a_view_of_a_numpy_argument_stays_numpys():
    source = np.array([1.0, 2.0])
    assert lt.real_if_close(source) is source
    lt.rollaxis(source, 0)[0] = lt.flip(source)[0] = 9
    assert source.tolist() == [9, 9]


def test_a_function_writes_where_there_is_no_loan():
    @lt.jit
    def scaled(x):
        weights = lt.zeros((2, 2))
        lt.putmask(weights, np.eye(2, dtype=bool), 3)
        return weights @ x

    assert scaled(lt.ones(2)).tolist() == scaled(lt.ones(2)).tolist() == [3, 3]
    huge = lt.zeros((10**6, 10**6))
    lt.place(huge[5, :4], [0, 1, 0, 0], 9)
    assert huge.read_value((5, 1)) == 9


def test_a_view_of_storage_too_large_to_compute_has_its_values():
    column = (lt.arange(10**6)[:, None] + lt.zeros(10**6, int))[:4, 7]
    windows = lt.lib.stride_tricks.as_strided(column, (3, 2), column.strides * 2)
    assert windows.tolist() == [[0, 1], [1, 2], [2, 3]] and not windows.flags.writeable


@pytest.mark.parametrize(
    "view", [lambda x: x.T.real, lambda x: x.T[::2], lambda x: np.einsum("ii...->...i", x[:3, :3])]
)
def test_numpys_view_of_a_reordered_view_is_on_the_same_memory(view):
    def program(xp):
        base = xp.asarray(np.arange(24).reshape(3, 4, 2) + 0j)
        xp.rollaxis(view(base), 1)[1:, 0] = -1
        return base

    np.testing.assert_array_equal(program(lt), program(np))

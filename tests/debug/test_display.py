"""repr and str show NumPy's text, from the corner elements alone."""

import numpy as np
import pytest

import lazytensor as lt

MILLION = 10**6


@pytest.mark.parametrize("shape", [(0, 3), (5,), (2000,), (1, 2000), (40, 50), (7, 6, 30)])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, np.complex128])
def test_text_is_numpys(shape, dtype):
    array = (np.random.default_rng(0).normal(size=shape) * np.ones(shape) * 9).astype(dtype)
    tensor = lt.asarray(array) * lt.ones((), dtype)
    values = np.array2string(np.asarray(array), separator=", ", prefix="Tensor(", suffix=",")
    assert repr(tensor).startswith(f"Tensor({values},")
    assert repr(tensor).endswith(f"shape={shape}, dtype={np.dtype(dtype)}, pending)")
    assert str(tensor) == str(array)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, np.complex128])
def test_scalars_print_as_numpys(dtype):
    found, expected = ([xp.arange(4.0).astype(dtype).max()] for xp in (lt, np))
    assert (str(found), f"{found[0]}") == (str(expected), f"{expected[0]}")
    assert repr(lt.asarray(found[0])).startswith("Tensor(")


def test_a_scalar_at_the_end_of_a_long_loop_prints_its_value():
    x = lt.zeros(300_000)
    for _ in range(200):
        x = x + 1
    assert repr(x.sum()) == "np.float64(60000000.0)"


def test_print_options_are_followed():
    array = np.arange(100.0).reshape(10, 10) / 7
    with np.printoptions(threshold=10, edgeitems=1, precision=2):
        assert str(lt.asarray(array) + 0) == str(array)


def test_repr_says_where_the_values_are(platform):
    tensor = lt.asarray([1.0, 2.0]) + 1
    assert repr(tensor) == "Tensor([2., 3.], shape=(2,), dtype=float64, pending)"
    tensor.enqueue()
    assert repr(tensor[1:]) == f"Tensor([3.], shape=(1,), dtype=float64, on {platform.device})"


def test_a_vast_tensor_prints_without_a_launch():
    x = lt.arange(MILLION)
    table = x[:, None] * x
    before = lt.stats()
    assert "999998000001]]" in repr(table) and "999998000001]]" in str(table)
    assert lt.stats() == before


def test_costly_corners_are_left_out_of_repr_but_not_of_str():
    assert "too costly" in repr(lt.ones((MILLION, MILLION)).sum())
    totals = lt.broadcast_to(lt.arange(10**8).max(), (2000,))
    assert "too costly" in repr(totals)
    assert str(totals) == str(np.full(2000, 10**8 - 1))


def test_repr_reports_an_error_that_str_raises():
    picked = lt.arange(3)[lt.arange(2**16) + 5]
    assert "raises IndexError" in repr(picked)
    with pytest.raises(IndexError):
        str(picked)


def test_a_slice_of_a_vast_tensor_evaluates_alone(platform):
    x = lt.arange(MILLION)
    window = (x[:, None] * x)[5:8, -2:]
    np.testing.assert_array_equal(window.numpy(), np.outer([5, 6, 7], [999998, 999999]))

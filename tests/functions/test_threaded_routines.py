"""Routines on arrays that are large enough to be shared among threads."""

import numpy as np
import pytest

import lazytensor as lt

RNG = np.random.default_rng(0)


def noise(shape, dtype=float):
    real, imaginary = RNG.normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options"),
    [
        ("fft", (2**18,), "c16", {}),
        ("fft", (2**18 + 7,), "f4", {"n": 2**18, "norm": "ortho"}),
        ("ifft", (300_000,), "c8", {}),
        ("ifft", (200_000, 2), "c16", {"n": 3**12, "axis": 0, "norm": "forward"}),
        ("rfft", (2**18,), "f8", {}),
        ("rfft", (2, 270_000), "f4", {"norm": "forward"}),
        ("rfft", (3**12,), "f8", {}),
        ("irfft", (2**17 + 1,), "c16", {}),
        ("irfft", (2**17 + 9,), "c8", {"n": 300_000, "norm": "ortho"}),
        ("rfft", (300, 1000), "f8", {}),
        ("fft2", (400, 500), "f8", {"s": (410, 480), "axes": (0, 1)}),
        ("ifft2", (2**18, 2), "c8", {}),
        ("rfftn", (50, 60, 70), "f4", {}),
        ("irfft2", (2, 300, 301), "c16", {"norm": "ortho"}),
    ],
)
def test_transforms(name, shape, dtype, options, settings):
    x = noise(shape, dtype)
    expected = getattr(np.fft, name)(x, **options)
    tensor, found = lt.asarray(x), []
    for settings.threads in (1, 3):
        found.append(getattr(lt.fft, name)(tensor, **options).numpy())
    margin = 8 * np.finfo(dtype).eps * abs(expected).max()
    np.testing.assert_allclose(found[0], expected, rtol=0, atol=margin, strict=True)
    assert np.array_equal(*found) and np.array_equal(tensor, x)


def test_a_long_real_signal_has_real_ends():
    assert not lt.fft.rfft(noise((2**18,))).numpy().imag[[0, -1]].any()


def test_batches_of_matrices_have_numpys_bits():
    a, b = noise((2, 3000, 6, 6)), noise((3000, 6, 2))
    np.testing.assert_array_equal(lt.linalg.solve(a, b), np.linalg.solve(a, b))
    for found, expected in zip(lt.linalg.slogdet(a), np.linalg.slogdet(a), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    np.testing.assert_array_equal(lt.argsort(a, 1), np.argsort(a, 1))


def test_one_singular_matrix_of_a_batch_raises_at_the_call():
    a = noise((5000, 6, 6))
    a[-1] = 0
    with pytest.raises(lt.linalg.LinAlgError, match="Singular"):
        lt.linalg.inv(a)


def test_a_routine_is_followed_by_no_copy(compiled_platform):
    x = lt.asarray(noise((8, 8)))
    # On a GPU, kernels scale a transform and turn floats into keys.
    unscaled, whole = lt.fft.ifft2(x, norm="forward"), lt.asarray(np.eye(8, dtype=int))
    for result in (lt.fft.rfft(x), unscaled, lt.linalg.qr(x, "r"), lt.partition(whole, 2)):
        assert len(lt.plan(result).kernels) == 1

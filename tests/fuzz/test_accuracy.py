"""Inexact functions keep within their libraries' bounds, over their whole range."""

import numpy as np
import pytest

from benchmarks import accuracy

# glibc promises 4 ULP of its vector functions. OpenCL allows 16, which covers CUDA's bounds too.
BOUNDS = {"host": 4, "native": 4, "opencl": 16, "cuda": 16}


@pytest.mark.parametrize("dtype", accuracy.dtypes())
def test_worst_errors(platform, dtype):
    worst = accuracy.measure(platform, dtype, 2**13)
    assert {name: found for name, found in worst.items() if found[0] > BOUNDS[platform.name]} == {}


def test_errors_are_counted_in_the_last_place():
    found = np.array([1 + 3 * 2**-23, np.inf, np.nan, np.nan, 2**-149, np.inf], np.float32)
    exact = np.array([1, 1e60, np.nan, 1, 0, 1])
    with np.errstate(all="ignore"):
        errors = accuracy.errors(found, exact)
    assert errors[:5].tolist() == [3, 0, 0, np.inf, 1] and errors[5] > 1e30

"""Exact ops stay exact on ARM64, where `char` is unsigned and compilers like to fuse products."""

import os

import numpy as np
import pytest

import lazytensor as lt
from benchmarks import accuracy
from lazytensor.runtime import flags

from ..compiler.test_inline_maths import assert_like_the_c_library
from ..compiler.test_prelude import hard_divisions
from ..conftest import REQUIRED
from .arm import COMPILERS, Arm
from .running import compare, data
from .test_programs import sample

pytestmark = pytest.mark.slow
WHOLES = "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"


@pytest.fixture(params=COMPILERS, scope="module")
def device(request):
    try:
        return Arm(request.param)
    except lt.PlatformError as error:
        (pytest.fail if "arm64" in REQUIRED else pytest.skip)(str(error))


@pytest.fixture
def arm(device, recorded):
    with lt.use_platform(device), np.errstate(all="ignore"):
        yield device


def assert_exact(function, *arrays):
    found = lt.enqueue(*function(*map(lt.asarray, arrays)))
    for k, (buffer, expected) in enumerate(zip(found, function(*arrays), strict=True)):
        assert buffer.platform.name.startswith("arm64")
        compare(f"result {k}", buffer.numpy(), expected, signed=True)


def products(a, b, c):
    return a * b + c, c - a * b, a * b - c * c, a / b, a // b, a % b, np.sqrt(a), np.rint(c)


def test_random_programs(arm):
    sample(arm, range(int(os.environ.get("ARM_PROGRAMS", 60))), large_share=40, most_checks=2)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_products_are_rounded_before_they_are_added(arm, dtype):
    styles = "any", "special"
    assert_exact(products, *(np.r_[*(data(k, (500,), dtype, s) for s in styles)] for k in range(3)))


def test_a_fused_product_would_be_seen(arm):
    fusing = Arm(arm.name)
    fusing.name += "-fusing"
    fusing.toolchain.flags.append("-ffp-contract=fast")
    with lt.use_platform(fusing), pytest.raises(AssertionError, match=r"gives .* differ"):
        assert_exact(products, *(data(k, (500,), "float32", "any") for k in range(3)))


def test_bytes_keep_their_signs(arm):
    def mixed(a, b):
        return a < b, a >> 2, a // b, a % b, abs(a), a.astype("int32"), a.astype("float32"), a.min()

    for dtype in ("int8", "uint8"):
        assert_exact(mixed, *(data(k, (1000,), dtype, "any") for k in range(2)))


def test_whole_quotients_and_remainders(arm):
    for whole in WHOLES:
        assert_exact(divmod, *hard_divisions(np.dtype(whole)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_casts(arm, dtype):
    """Floats that fit each integer, up to its ends; and all of them, to and from the narrower."""
    x = accuracy.inputs(np.dtype(dtype).type, 2**11, 0)
    limits = [np.iinfo(whole) for whole in WHOLES]
    fits = [np.where((x > each.min - 1) & (x < each.max), x, 0) for each in limits]
    assert_exact(lambda *floats: [*map(lambda a, to: a.astype(to), floats, WHOLES)], *fits)
    wholes = [data(0, x.shape, whole, "any") for whole in WHOLES]
    assert_exact(lambda *ints: [a.astype(to) for a in ints for to in (dtype, "float16")], *wholes)
    assert_exact(lambda a: [a.astype("float16"), a.astype("float16").astype(dtype) + 0], x)


def test_every_half(arm):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_exact(lambda a, b: [a.astype("float32"), a * b + a], halves, halves[::-1].copy())


@pytest.mark.parametrize(
    ("top", "bottom", "flag"),
    [
        (1, 0, flags.DIVIDE),
        (1e300, 1e-300, flags.OVERFLOW),
        (0, 0, flags.INVALID),
        (1e-300, 3e9, 0),
    ],
)
def test_flags_have_numpys_numbers(arm, monkeypatch, top, bottom, flag):
    taken, take = [], flags.take
    monkeypatch.setattr(flags, "take", lambda: taken.append(take()) or taken[-1])
    (lt.asarray(np.full(99, float(top))) / lt.asarray(np.full(99, float(bottom)))).numpy()
    assert {*taken} - {0} == {flag} - {0}


@pytest.mark.parametrize("dtype", accuracy.dtypes())
def test_maths(arm, dtype):
    assert_like_the_c_library(arm, dtype)

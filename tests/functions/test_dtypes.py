"""Questions about dtypes, and bfloat16."""

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs


@programs("""
    xp.result_type(u, 1), xp.result_type(u, 1.0),
        xp.result_type(f, "int32"), xp.result_type(f[0, 0], 1j)
    xp.result_type(float, f), xp.result_type(True),
        xp.result_type("U3", "U5"), xp.promote_types("i1", "u1")
    xp.can_cast(u, "int16"), xp.can_cast(m.dtype, "f4"), xp.can_cast("f8", "f4", "same_kind")
    xp.finfo(f.dtype).bits, xp.finfo(complex).dtype, xp.iinfo(u.dtype).max, xp.finfo(1.0).bits
    xp.isdtype(f.dtype, "real floating"), xp.isdtype(u.dtype, ("bool", xp.uint8)),
        xp.isdtype(xp.int8, "bool"), xp.isdtype(np.dtype(">f8"), xp.float64)
    xp.issubdtype(u.dtype, xp.integer), xp.isscalar(v[0]), xp.isscalar(s), xp.isrealobj(z)
    isinstance(m, xp.ndarray), xp.float32 is np.float32, xp.shape([[1]])
    xp.size(t, (0, 1))  # from 2.4
""")
def test_dtype_functions_match_numpy(program):
    assert_program_agrees(program)


@programs("""
    xp.finfo(int)
    xp.iinfo(float)
    xp.result_type()
    xp.isdtype(xp.int8, "no such kind")
""")
def test_bad_dtypes_fail_as_in_numpy(program):
    assert_program_fails_alike(program)


def test_the_namespace_describes_itself():
    assert lt.ones(1).__array_namespace__(api_version="2025.12") is lt
    info = lt.__array_namespace_info__()
    assert {"auto", "host"} <= set(info.devices()) and info.default_device() == lt.ones(1).device
    assert list(info.dtypes(kind="complex floating")) == ["complex64", "complex128"]
    with pytest.raises(ValueError, match="1999"):
        lt.ones(1).__array_namespace__(api_version="1999.12")


@pytest.fixture
def bfloat16():
    return np.dtype(pytest.importorskip("ml_dtypes").bfloat16)


def test_bfloat16_promotes_as_float16_does(bfloat16):
    x = lt.ones(3, "bfloat16")
    same = [x * 2.5, x + 1, x / lt.ones(3, "int8"), lt.exp(x), x**2, x**x, lt.where(x > 0, x, 0.0)]
    same += [x.sum(), x.mean(), x.max(), x.cumsum(), lt.clip(x, 0, 0.5), lt.concat([x, x > 0])]
    same += [lt.round(x, 1), lt.nan_to_num(x), lt.arange(5, dtype=lt.bfloat16), lt.logn(2, x)]
    assert {(y.dtype, y.numpy().dtype) for y in same} == {(bfloat16, bfloat16)}
    for other, expected in {"float16": "float32", "int16": "float32", "int64": "float64"}.items():
        assert (x + lt.ones(3, other)).dtype == lt.result_type(x, other) == expected
    assert (x * 1j).dtype == np.complex64
    assert lt.finfo(x).eps == 2**-7 and lt.isdtype(x.dtype, "real floating")
    x += lt.ones(3)
    assert x.dtype == bfloat16 and x.tolist() == [2, 2, 2]


def test_bfloat16_rounds_each_step_and_sums_in_float32(platform, bfloat16):
    x = lt.asarray(np.ones((1000, 2), bfloat16))
    rounded, total = lt.enqueue((x[0] + 256) - 256, x.sum(0))
    assert rounded.numpy().tolist() == [0, 0] and total.numpy().tolist() == [1000, 1000]


def test_every_ufunc_of_float16_takes_bfloat16(bfloat16, recorded):
    values = np.array([0.25, 0.5, 1.5, 3.0], "float32")
    ufuncs = [
        name for name in lt._defined if "e" in "".join(getattr(getattr(lt, name), "types", ""))
    ]
    assert len(ufuncs) > 60
    # These have two results, or are not elementwise.
    others = {"divmod", "frexp", "modf", "matvec", "vecmat"}
    for name in set(ufuncs) - others - {"ldexp", "nextafter", "spacing"}:
        ufunc = getattr(lt, name)
        found = ufunc(*[values.astype(bfloat16)] * ufunc.nin).numpy()
        expected = ufunc(*[values] * ufunc.nin).numpy()
        assert found.dtype == (bool if expected.dtype == bool else bfloat16), name
        np.testing.assert_allclose(found.astype("f4"), expected, rtol=2**-7, err_msg=name)

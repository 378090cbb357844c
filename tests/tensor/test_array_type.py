"""A tensor has what NumPy's array has, and a scalar what NumPy's scalar has."""

import abc
import collections.abc
import copy
import ctypes
import functools
import hashlib
import math
import numbers
import pickle
import random
import statistics
import sys
from fractions import Fraction

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime import versions
from tests.agreement import assert_program_agrees, assert_program_fails_alike, programs

DTYPES = [bool, np.uint8, np.int64, np.float32, np.float64, np.complex128]
# Hooks by which NumPy and Python build their own objects.
INTERNAL = {"__array_finalize__", "__getformat__", "__getnewargs__", "__setstate__"}
INTERNAL |= {"__release_buffer__"}
# The scalars of NumPy 2.3 still list this, and raise when it is called.
INTERNAL |= {"tostring"}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("key", [..., (0, 0)])
def test_every_attribute_is_there(dtype, key):
    found, expected = (xp.ones((2, 2), dtype)[key] for xp in (lt, np))
    names = [name for name in dir(expected) if name not in INTERNAL and hasattr(expected, name)]
    assert [name for name in names if not hasattr(found, name) or name not in dir(found)] == []
    for name in ("__len__", "hex", "is_integer", "numerator"):
        assert hasattr(found, name) == hasattr(expected, name), name


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("key", [..., (0, 0), (0, 0, ...)])
def test_isinstance_answers_as_for_numpy_without_computing(dtype, key):
    found, expected = ((xp.ones((2, 2), dtype) * xp.ones((), dtype))[key] for xp in (lt, np))
    kinds = [bool, int, float, complex, np.generic, np.floating, np.integer, dtype]
    kinds += [np.ndarray, lt.ndarray, numbers.Number, numbers.Real, numbers.Integral]
    kinds += [getattr(collections.abc, name) for name in ("Iterable", "Sized", "Hashable")]
    before = lt.stats()
    assert [k for k in kinds if isinstance(found, k) != isinstance(expected, k)] == []
    assert isinstance(found, lt.Tensor) and not isinstance(expected, lt.Tensor)
    assert lt.stats() == before


def test_ndarray_is_the_class_of_both_kinds_of_array():
    @functools.singledispatch
    def kind(value):
        return "other"

    kind.register(lt.ndarray, lambda value: "array")
    for array in (lt.eye(2), np.eye(2)):
        assert type(array) in (list, lt.ndarray) and issubclass(type(array), lt.ndarray)
        assert kind(array) == "array" and lt.ndarray.flatten(array).tolist() == [1, 0, 0, 1]
    assert kind([1]) == "other" and not isinstance([1], lt.ndarray | None)
    assert lt.ndarray[tuple[int], float].__args__ == (tuple[int], float)
    assert type(lt.ndarray((2, 3), "i2", order="F")) is lt.Tensor
    assert lt.ndarray((2, 3), "i2", order="F").strides == (2, 4)


def test_ndarray_on_a_buffer_shares_it():
    memory = bytearray(b"abc")
    lt.ndarray(2, "u1", memory, 1)[0] = ord("x")
    assert memory == b"axc"


def test_a_subclass_is_numpys():
    class Track(lt.ndarray, abc.ABC):
        def __new__(cls, values, unit):
            track = lt.asarray(values).view(cls)
            track.unit = unit
            return track

        def __array_finalize__(self, source):
            self.unit = getattr(source, "unit", None)

    track = Track([1.0, 4.0], "m")[::-1] * 2
    assert Track.__bases__ == (np.ndarray, abc.ABC) and not isinstance(lt.ones(1), Track)
    assert (type(track), track.unit, track.tolist()) == (Track, "m", [8, 2])
    assert type(track.view(lt.ndarray) + 1) is np.ndarray
    assert repr(track.view(lt.ndarray)) == "array([8., 2.])"
    assert type(lt.ndarray.__new__(Track, (2,))) is Track


@programs("""
    w = m[0]; m.shape = (2, -1); m[0, 0] = 9; m, w, m.base, m.flags.owndata, m[0].flags.owndata
    w = v[1:]; w.shape = (2, 2); w[0] = 0; v, w
    f.dtype = "u1"; f[0, 0] = 1; m.strides = (8, 24); v.strides = 0; f, m, v
    m.resize(2, 2, refcheck=False); u.resize((2, 3), refcheck=False); m, u, u.flags.owndata
    c = m.copy("F"); c.resize((4, 4), refcheck=False); v.resize(1, 5); c, c.strides, v
    w = (m + 1)[1:]; c = m.copy("F"); w.base is w[0].base, c[1:].base is c
    v[1:][1:].base is v, m.T.base is m, v[[0]].base, v[0].base
    bytes(u), bytes(m.T), bytes(v[0]), bytes(u[1]), m.T.tobytes("A"), m.T.tobytes("K")
    k = v + 0; v.data[0] = 9.0; np.asarray(v)[1] = 8; np.array(v)[2] = 7; v, k, m.T.data.strides
    z.setfield(7, "f8", 8); z.getfield("f8")[0] = 3; z
    w = u.astype("u2"); w.byteswap(inplace=True) is w, w, m.T.byteswap().strides
    m.view(np.matrix)[0, 0] = 9; m.view(type=np.recarray)[1] = 0; m
    i = m.T.flat; next(i), next(i), i.index, i.coords, list(i), i.index, i.coords
    m.flat == 0, m.flat > m.T.flat, m.flat.copy(), m.flat[...], list(s.flat), list(e.flat)
    m.T.flat[[1, 2]] = [7, 8, 9]; m.T.flat[3:] = []; f.flat[b.ravel()] = [1, 2]; m, f
    [m.__setitem__(..., m + x) for x in m.T.flat]; m
    round(v[1]), round(v[1], 0), math.floor(v[1]), math.ceil(f[0, 0]), float(z[0]), hash(z[0])
    v[1].is_integer(), f[0, 0].as_integer_ratio(), v[1].hex(), u[1].bit_count(), u[1].denominator
    f"{f[0, 0] / 7} {b[0, 0]:>6} {s} {v[0]=}", str({"total": u.sum()}), "%x" % u[2]
""")
def test_attributes_match_numpy(program):
    assert_program_agrees(f"import math; {program}")


@programs("""
    w = m.T; w.shape = 12; w
    m.shape = 5; m
    a = v[0]; a.shape = (1,); a
    v.strides = 800; v
    m[0].resize(9)
    m[:, ::2].resize(6)
    m.copy("x")
    v.is_integer()
    len(v[0])
    del v[0]; v
    v[0] = [1]; v
    v[0] = v[1:3]; v
    v[0] = v[1:2]; v  # from 2.4
    t[0, 0, 0] = np.float64("nan"); t
    m["field"]
    m[["one", "two"]]
    v + {}
    v < None
    v += None; v
""")
def test_misuse_fails_as_in_numpy(program):
    assert_program_fails_alike(program)


@programs("""
    m.T + 1, 1 - m.T, m.T * m.T, m.T + m.T.copy(), v[:3] * m.T, -m.T, b.T**2, m.T == None
    [m.T + 1, m.T * m.T, -m.T, m.T + 1, m.T * m.T, -m.T, v[:3] + np.ones((3, 4)).T]
    m.T.copy(), m.T.copy("K"), m.copy("F"), m.T.copy("A"), m.T.astype("f4"), m.T.astype("f4", "C")
    m[:, [0, 2]], t[:, :, [0, 2]], t.T[[0, 1]], t.T[:, [0, 1]], t[:, [[0], [1]], [0, 1]], t[:, b]
    t[[0, 1], :, [0, 2]], v[(b * 1).T], m[(b * 1).T], t.T[b.T]
""")
def test_results_have_numpys_memory_order(program):
    assert_program_agrees(f"[(x, x.strides) for x in ({program})]")


@pytest.mark.skipif(not versions.ELEMENT_TAKES_ARRAY, reason="this NumPy refuses it")
def test_an_array_of_one_element_is_put_in_an_element_with_a_warning():
    x = lt.arange(3.0)
    with pytest.warns(DeprecationWarning, match="array element"):
        x[0] = x[None, 2:]
    assert x.tolist() == [2, 1, 2]


def pickling(protocol):
    return lambda x: pickle.loads(pickle.dumps(x, protocol))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, pickling(4), pickling(5), np.array])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_a_clone_keeps_its_order(clone, axes):
    found, expected = (clone(xp.arange(24).reshape(2, 3, 4).transpose(axes)) for xp in (lt, np))
    assert found.strides == expected.strides and found.tolist() == expected.tolist()


@programs("""
    v[0] = "1.5"; v[1] = None; v[2] = Fraction(1, 4); v[3] = np.ma.masked; v
    v[:2] = np.array([1, 2], "m8[s]"); v[2:4] = np.array([1, 2], ">f4"); v[4:] = ["5"]; v
    m[np.array([1, 2], ">i4")], m[np.ma.array([0, 1])], m[memoryview(bytes(2))], m[u.flat[:1]]
    w = v; v *= np.full(5, 2, ">f8"); v += np.ma.array(np.ones(5), mask=[0, 1, 0, 0, 0]); w
    (v * Fraction(1, 2)).tolist(), (u + Fraction(1)).tolist(), "ab" * u[1], v == [None] * 5
    str(np.datetime64("2020-01-01") + u), str(u * np.timedelta64(2, "h")), str(u[1] * timedelta(1))
    str(v > np.ma.masked_less([1, 2, 3, 4, 5], 3)), str(m @ np.matrix(np.ones((4, 1))))
""")
def test_foreign_operands_give_numpys_result(program):
    imports = "from fractions import Fraction; from datetime import timedelta"
    assert_program_agrees(f"{imports}; {program}")


def test_probing_a_vast_tensor_computes_nothing():
    table = lt.arange(10**6)[:, None] * lt.arange(10**6)
    assert hasattr(table, "__array_interface__") and isinstance(table, np.ndarray)
    assert table[:2, :3].strides == np.asarray(table[:2, :3]).strides


def test_an_address_stays_good_while_its_tensor_lives():
    x = lt.arange(4.0) + 1
    earlier, address = x * 1, x.ctypes.data
    ctypes.memset(address, 0, 8)
    assert x.tolist() == [0, 2, 3, 4] and earlier.tolist() == [1, 2, 3, 4]
    assert x[1:].__array_interface__["data"][0] == x.__array_interface__["data"][0] + 8


@pytest.mark.skipif(sys.version_info < (3, 12), reason="classes in Python have no buffers yet")
def test_a_tensor_is_a_buffer():
    x = lt.arange(6, dtype="i2").reshape(2, 3) * 3
    assert hashlib.sha1(x).digest() == hashlib.sha1(x.numpy()).digest()
    assert bytearray(x) == x.tobytes() and memoryview(x.T).strides == (2, 6)
    memoryview(x)[1, 1] = -1
    assert x[1, 1] == -1 and memoryview(lt.broadcast_to(x, (2, 2, 3))).readonly


def test_scalars_serve_the_standard_library():
    x = lt.asarray([0.5, 1.5, 4.0])
    assert (statistics.mean(x), statistics.variance(x), statistics.median(x)) == (2, 3.25, 1.5)
    assert Fraction(x[1]) == Fraction(3, 2) == Fraction(x.argmax() + 1, 2)
    assert math.isclose(x.sum(), 6) and pytest.approx(x.sum()) == 6.0
    gap = x[0] * np.nan
    assert {gap: 1}[gap] == 1


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState, random.Random])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[::-2], lambda x: x[0, 0]])
def test_other_libraries_shuffle_a_tensor_as_an_array(generator, view):
    found, expected = (xp.arange(180).reshape(12, 3, 5) * 2 for xp in (lt, np))
    for array in (found, expected):
        generator(5).shuffle(view(array))
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState])
def test_numpys_permutation_leaves_the_tensor_alone(generator):
    x = lt.arange(9) * 2
    assert generator(1).permutation(x).tolist() == generator(1).permutation(x.numpy()).tolist()
    assert x.tolist() == list(range(0, 18, 2))

"""What is not ours stays NumPy's."""

import array
import collections

import numpy as np
import pytest

import lazytensor as lt
from tests.agreement import assert_program_agrees, programs
from tests.numpy_examples import alike, frozen


class Track(np.ndarray):
    pass


FOREIGN = {
    "masked": np.ma.masked_less([[1.0, -9.0], [4.0, 2.0]], 0),
    "subclass": np.arange(4.0).reshape(2, 2).view(Track),
    "big-endian": np.arange(4.0).reshape(2, 2).astype(">f8"),
    "longdouble": np.arange(4, dtype=np.longdouble).reshape(2, 2),
    "objects": np.array([[1, 2.5], [3, 4]], object),
}


@pytest.mark.parametrize("kind", FOREIGN)
@programs("""
    xp.abs(x), xp.add(t, x), xp.multiply.outer(x, t), xp.add.reduce(x), xp.add.accumulate(x)
    xp.sum(x, 0), xp.mean(a=x, axis=1), xp.max(x, 1), xp.sort(x), xp.clip(x, 1, t)
    xp.concatenate([t, x]), xp.where(t > 0, x, t), xp.zeros_like(x), xp.dot(t, x), t.dot(x)
    xp.ravel(x), xp.transpose(x), xp.asanyarray(x), xp.array(x, subok=True), xp.delete(x, 0, 0)
    xp.linalg.matmul(x, t), xp.fft.fftshift(x), xp.cumsum(x, 1), xp.diff(x)
""")
def test_a_call_on_a_foreign_array_is_numpys(program, kind):
    found, expected = (
        eval(program, {"xp": xp, "x": FOREIGN[kind], "t": xp.eye(2)}) for xp in (lt, np)
    )
    assert [*map(type, found)] == [*map(type, expected)]
    assert alike(frozen(found), frozen(expected))


def test_tables_keep_their_labels():
    pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    frame = pd.DataFrame({"t": [1.0, None, 100.0]})
    frame["l"] = lt.log10(frame.t[::-1])
    assert frame.l.tolist()[::2] == [0, 2] and lt.mean(frame.t) == 50.5
    assert frame.apply(lt.sqrt).rank().t.tolist()[::2] == [1, 2]
    field = xr.DataArray([4.0, 9.0], coords={"x": [5, 6]})
    assert lt.sqrt(field).sel(x=6) == 3 and lt.add(lt.ones(2), field).sel(x=5) == 5
    assert type(lt.asarray(frame)) is lt.Tensor and lt.asarray(frame).flags.f_contiguous


@programs("""
    xp.array(["a", "bc"]), xp.full(2, "x"), xp.zeros(2, "M8[D]"), xp.where(t > 0, "y", "n")
    xp.ones(2, ">i4"), xp.asarray(np.ones(2, ">i4")), t.astype(">f4"), t.view(">u8")
    t.astype(str), xp.astype(t, object), xp.array([t[0], None], object), xp.array([2**70])
    t.view([("a", "f8"), ("b", "f8")]), xp.arange(2, dtype=np.longdouble), xp.unique(["b", "a"])
""")
def test_values_that_no_tensor_holds_are_numpys(program):
    found, expected = (eval(program, {"xp": xp, "np": np, "t": xp.eye(2)}) for xp in (lt, np))
    assert all(type(each) is np.ndarray for each in found)
    assert alike(frozen(found), frozen(expected))


@programs("""
    xp.asarray(np.ma.array([1, 2], mask=[0, 1])), xp.array(np.ones(2, ">i4"), float)
    xp.zeros(2, like=v), xp.arange(3, like=np.ones(1)), xp.array([1], like=None)
    xp.add(f, f, signature="dd->d"), xp.matmul(m, m.T, axes=[(0, 1)] * 3), xp.add(s, 1, out=...)
    xp.sum(m, keepdims=np._NoValue), xp.divmod.outer(u, 7), xp.matmul.signature
    m[0] = np.ones(4, ">f4"); xp.copyto(f, np.ones(4, ">f4")); m, f
""")
def test_doors_and_rare_keywords_give_numpys_values(program):
    assert_program_agrees(program)


def test_tensors_in_other_containers_reach_numpy():
    rows = collections.deque([lt.ones(1), np.array(["a"])])
    assert lt.concatenate(rows).tolist() == np.concatenate(rows).tolist() == ["1.0", "a"]


@pytest.mark.parametrize("memory", [bytearray(2), array.array("B", [0, 0])])
def test_what_exists_to_share_memory_shares_it(memory):
    lt.frombuffer(memory, "u1")[0] = 7
    lt.reshape(memory, (1, 2))[0, 1] = 8
    assert list(memory) == [7, 8]


def test_functions_write_into_a_memmap(tmp_path):
    mapped = lt.memmap(tmp_path / "m", "f8", "w+", shape=(2, 2))
    lt.copyto(mapped, 1)
    lt.fill_diagonal(mapped, lt.sum(mapped))
    lt.add(mapped, lt.ones(2), out=mapped, where=[True, False])
    lt.ravel(mapped)[1] = 7
    assert np.fromfile(tmp_path / "m").tolist() == [5, 7, 2, 4]


@programs("""
    xp.apply_along_axis(lambda row: row.sort(), 1, m); m
    it = xp.nditer([m.T, f.T], [], [["readonly"], ["readwrite"]]);
        [y.__setitem__(..., x) for x, y in it]; f
    [v.__setitem__(min(k + 1, 4), x + 1) for (k,), x in xp.ndenumerate(v)]; v
""")
def test_writes_made_during_a_call_reach_the_tensor(program):
    assert_program_agrees(program)


def test_forwarded_calls_honour_errstate():
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        lt.polyder(lt.full(3, 1e308))

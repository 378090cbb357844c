"""Any byte but 0 is True, and moving a bool keeps its byte."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt

BYTES = np.random.default_rng(0).choice(np.array([0, 0, 1, 2, 128, 255], np.uint8), (2, 40, 50))
ORDER = np.random.default_rng(1).integers(40, size=40)


def scattered(xp, a, b):
    result = a.copy()
    result[ORDER[:1]] = b[:1]
    result[5:9] = b[1:5]
    return result


def added_at(xp, a, b):
    counts = xp.zeros(a.shape, np.int64)
    xp.add.at(counts, ORDER, a)
    return counts


MEANINGS = {
    "logic": lambda xp, a, b: xp.stack([a & b, a | b, a ^ b, ~a, a * b, a + b, a == b, a < b]),
    "chosen": lambda xp, a, b: xp.where(a, a, b) & xp.concatenate([a[:9], b[9:]]),
    "casts": lambda xp, a, b: a.astype(np.uint8) + b.astype(np.float32) + a * 1j,
    "folds": lambda xp, a, b: xp.stack([a.sum(0), a.prod(0), a[:3].all(0), a.argmax(0), a.max(0)]),
    "parity": lambda xp, a, b: xp.logical_xor.reduce(a, 1),
    "scan": lambda xp, a, b: xp.cumsum(a, 1) + xp.logical_and.accumulate(b, 1),
    "scalar": lambda xp, a, b: a & np.uint8(2).view(bool),
    "matmul": lambda xp, a, b: a[:, :3] @ b[:3],
    "argsort": lambda xp, a, b: xp.argsort(a, stable=True),
    "search": lambda xp, a, b: xp.searchsorted(xp.sort(a[0]), b, "right"),
    "mask": lambda xp, a, b: xp.arange(2000).reshape(40, 50)[a],
    "add.at": added_at,
}
MOVES = {
    "itself": lambda xp, a, b: a,
    "views": lambda xp, a, b: xp.roll(a.T[::-1], 3, 0).copy(),
    "joined": lambda xp, a, b: xp.concatenate([a, xp.where(a, a, b)]),
    "gathered": lambda xp, a, b: a[ORDER],
    "written": scattered,
}


@pytest.fixture(params=["array", "view"])
def bools(request):
    if request.param == "view":
        return [lt.asarray(each).view(bool) for each in BYTES]
    return [lt.asarray(each.view(bool)) for each in BYTES]


@pytest.mark.parametrize("name", MEANINGS)
def test_any_byte_but_zero_is_true(name, bools, platform):
    expected = MEANINGS[name](np, *(BYTES != 0))
    result = MEANINGS[name](lt, *bools)
    assert result.read_value(-1) == expected.flat[-1]
    assert_array_equal(result.numpy(), expected, strict=True)


@pytest.mark.parametrize("name", MOVES)
def test_moving_a_bool_keeps_its_byte(name, bools, platform):
    expected = MOVES[name](np, *BYTES.view(bool))
    for dtype in (np.uint8, np.uint16):
        assert_array_equal(MOVES[name](lt, *bools).view(dtype).numpy(), expected.view(dtype))


def test_any_true_byte_is_one_in_bfloat16(platform):
    truths = lt.asarray(np.array([0, 3, 255], np.uint8).view(bool))
    assert (truths * lt.ones(3, lt.bfloat16)).tolist() == [0, 1, 1]
    assert truths.astype(lt.bfloat16).read_value(2) == 1

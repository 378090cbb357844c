"""Products on `cuda` read their operands in place. With no GPU, NumPy answers cuBLAS's calls."""

import ctypes
import math
import weakref
from collections import defaultdict
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import lazytensor as lt
from lazytensor.ops.library import MatMul
from lazytensor.runtime.buffer import tracked
from tests.conftest import using
from tests.fuzz.emulation import EmulatedGpu
from tests.fuzz.targets import planning_for_cuda
from tests.platforms.memory import OwnMemory, Pointed

pytest.importorskip("cupy")
DTYPES = {0: "f4", 1: "f8", 2: "f2", 4: "c8", 5: "c16", 14: ml_dtypes.bfloat16}


def multiply(handle, turn_a, turn_b, m, n, k, alpha, *rest):
    """`cublasGemmStridedBatchedEx`, whose matrices are column-major."""
    count, precision, _ = rest[-3:]

    def matrices(address, type, leading, step, rows, columns):
        assert leading >= rows and step >= 0
        size = (dtype := np.dtype(DTYPES[type])).itemsize
        length = size * (step * (count - 1) + leading * (columns - 1) + rows)
        memory = (ctypes.c_char * length).from_address(address)
        return np.ndarray(
            (count, rows, columns), dtype, memory, 0, (step * size, size, leading * size)
        )

    a = matrices(*rest[:4], k, m).mT if turn_a else matrices(*rest[:4], m, k)
    b = matrices(*rest[4:8], n, k).mT if turn_b else matrices(*rest[4:8], k, n)
    wide = np.promote_types({68: "f4", 70: "f8"}[precision], "c8" if a.dtype.kind == "c" else "f4")
    one, zero = (
        np.frombuffer(ctypes.string_at(at, wide.itemsize), wide) for at in (alpha, rest[8])
    )
    assert one == 1 and zero == 0
    matrices(*rest[9:13], m, n)[...] = a.astype(wide) @ b.astype(wide)


class Captured:
    def __init__(self, arguments):
        self.arguments = arguments

    def launch(self):
        multiply(0, *self.arguments)


class StandIn(OwnMemory, EmulatedGpu):
    def __init__(self):
        super().__init__()
        self.target = planning_for_cuda(90).target
        self._idle = defaultdict(list)

    def empty(self, shape, dtype):
        """Addresses come back, as they do from CuPy's pool, whatever else the heap holds."""
        idle = self._idle[size := math.prod(shape) * dtype.itemsize]
        block = idle.pop() if idle else np.empty(size, np.uint8)
        weakref.finalize(lent := tracked(block, writable=True), idle.append, block)
        return lent.view(dtype).reshape(shape).view(Pointed)

    def call(self, call, program):
        from lazytensor.platforms.cuda.products import in_cublas

        handle = SimpleNamespace(multiply=multiply, address=0, captured=Captured)
        library = SimpleNamespace(handle=handle)
        is_product = type(call.results[0]) is MatMul
        return in_cublas(call, program, library) if is_product else super().call(call, program)


@pytest.fixture(scope="module")
def stand_in():
    return StandIn()


@pytest.fixture(params=["cuda", "stand-in"])
def gpu(request):
    yield from using("cuda" if request.param == "cuda" else request.getfixturevalue("stand_in"))


def check(function, shapes, dtype="f8"):
    """Returns how many launches it takes. Small integers make every sum exact."""
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-3, 4, (2, *shape)) for shape in shapes]
    arrays = [(a + 1j * b if np.dtype(dtype).kind == "c" else a).astype(dtype) for a, b in arrays]
    found = function(*map(lt.asarray, arrays))
    launches = len(lt.plan(found).kernels)
    expected = function(*(a.astype(np.promote_types("f8", a.dtype)) for a in arrays))
    assert found.dtype == dtype
    np.testing.assert_array_equal(
        found.numpy().astype(expected.dtype), expected.astype(dtype).astype(expected.dtype)
    )
    return launches


IN_PLACE = {
    "plain": (lambda a, b: a @ b, [(30, 40), (40, 20)]),
    "transposed": (lambda a, b: a.T @ b.T, [(40, 30), (20, 40)]),
    "gram": (lambda a: a.T @ a, [(40, 30)]),
    "sliced": (lambda a, b: a[3::2, 1:41] @ b[:, 5:9], [(30, 50), (40, 20)]),
    "column by columns": (lambda a: a[:, 3] @ a[:, 3:], [(40, 30)]),
    "matrix by diagonal": (lambda a: a @ a.diagonal(), [(40, 40)]),
    "batch": (lambda a, b: a @ b.mT, [(2, 3, 5, 40), (2, 3, 7, 40)]),
    "broadcast": (lambda a, b: a @ b, [(2, 1, 4, 5, 40), (3, 1, 40, 7)]),
    "shared left": (lambda a, b: a @ b[1::2], [(5, 40), (6, 40, 7)]),
}
COPIED = {
    "flipped": (lambda a, b: a[::-1] @ b, [(30, 40), (40, 20)]),
    "no unit stride": (lambda a, b: a @ b[::2, ::2], [(30, 20), (40, 20)]),
    "repeated rows": (lambda a, b: np.broadcast_to(a, (5, 40)) @ b, [(40,), (40, 20)]),
    "batch backwards": (lambda a, b: a[::-1] @ b, [(3, 5, 40), (3, 40, 7)]),
    "small heads": (lambda a, b: a.swapaxes(1, 2) @ b, [(4, 5, 3, 40), (4, 3, 40, 7)]),
}


@pytest.mark.parametrize("name", IN_PLACE)
@pytest.mark.parametrize("dtype", DTYPES.values())
def test_a_product_of_views_is_one_call(gpu, name, dtype):
    assert check(*IN_PLACE[name], dtype) == 1


@pytest.mark.parametrize("name", COPIED)
def test_a_view_that_blas_cannot_take_is_copied(gpu, name):
    assert check(*COPIED[name]) == 2


def test_a_constant_or_empty_operand(gpu):
    check(lambda a: np.ones_like(a).T @ a, [(40, 30)])
    for rows, inner in ((0, 40), (30, 0)):
        check(lambda a, b: a @ b, [(rows, inner), (inner, 20)])


def test_a_corner_of_a_product_reads_parts_of_its_operands(gpu):
    assert check(lambda a, b: (a @ b)[2:5, 1:4] + 1, [(30, 40), (40, 20)]) == 2


def test_an_operand_moves_within_one_plan(gpu):
    for k in range(5):
        assert (
            check(lambda a, b, k=k: a[k : k + 4, 2 * k :][:, :20] @ b[k], [(9, 30), (5, 20, 6)])
            == 1
        )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_add_up_in_float32_and_are_rounded_before_the_bias(gpu, dtype):
    terms = np.ones((16, 1 << 15), dtype)
    terms[:, 1 << 14 :], terms[:, 0] = -1, 2050
    x, w = lt.asarray(terms), lt.asarray(np.ones((1 << 15, 16), dtype))
    total = dtype(float(terms[0, 0]) - 1)
    np.testing.assert_array_equal((x @ w - total).numpy().astype("f"), np.zeros((16, 16)))


def test_float32_keeps_all_its_digits(gpu):
    x = np.full((256, 256), 1 + 2.0**-20, "f")
    np.testing.assert_array_equal((lt.asarray(x) @ lt.asarray(np.eye(256, dtype="f"))).numpy(), x)


def repeat_product(inner, dtype):
    values = np.random.default_rng(0).standard_normal((3, 128, inner)).astype(dtype)
    weights, *inputs = (lt.asarray(each) * 1 for each in values)
    fast = lt.jit(lambda x, w: x @ w.T)
    first = [fast(x, weights).numpy().tobytes() for x in inputs]
    for k in range(300):
        assert fast(inputs[k % 2], weights).numpy().tobytes() == first[k % 2]


@pytest.mark.parametrize("inner", [24, 2048], ids=["short", "with a workspace"])
@pytest.mark.parametrize("dtype", DTYPES.values())
def test_a_product_that_keeps_coming_is_a_graph_with_the_same_bits(gpu, inner, dtype, monkeypatch):
    from lazytensor.platforms.cuda.launches import Graph

    kind, started = Captured if type(gpu) is StandIn else Graph, []
    launch = kind.launch
    monkeypatch.setattr(kind, "launch", lambda graph: started.append(launch(graph)))
    repeat_product(inner, dtype)
    assert len(started) >= 50

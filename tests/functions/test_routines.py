"""The calls that library routines make under CuPy, checked without a GPU."""

import inspect
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from unittest import mock

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.functions.algebra import factorisations
from lazytensor.ops.graph import pending
from lazytensor.ops.library import Routine
from tests.functions.expressions import assert_close, evaluate

cupy = pytest.importorskip("cupy")


class Rehearsal:
    """Takes only the calls that CuPy's signatures allow, and has NumPy run them."""

    def __init__(self, theirs=cupy, ours=np):
        self._theirs, self._ours = theirs, ours

    def __getattr__(self, name):
        theirs, ours = getattr(self._theirs, name), getattr(self._ours, name)
        if isinstance(theirs, type | ModuleSpec):
            return ours
        if isinstance(theirs, ModuleType):
            return Rehearsal(theirs, ours)

        def call(*args, **kwargs):
            if isinstance(theirs, cupy.ufunc):
                assert (len(args), kwargs) == (theirs.nin, {})
            else:
                inspect.signature(theirs).bind(*args, **kwargs)
            return ours(*args, **kwargs)

        return call


def routine_in(expression):
    """The last routine of an expression, with its read-only inputs."""
    with mock.patch.object(factorisations, "vetted", lambda node: node):
        nodes = pending([evaluate(expression, lt)[0].op])
    routine = [node for node in nodes if isinstance(node, Routine)][-1]
    return routine, [source.read() for source in routine.inputs]


@pytest.mark.parametrize(
    "expression",
    [
        *(f"xp.{name}(m)" for name in ["fft.fft", "fft.ifftn", "fft.rfft2"]),
        *(f"la.{name}(cube)" for name in ["det", "slogdet", "inv", "eigh", "eigvalsh"]),
        *(f"la.{name}(t)" for name in ["qr", "svd", "svdvals"]),
        "la.cholesky(m @ m.T)",
        "la.solve(cube, v)",
        "xp.sort(i)",
        "xp.argsort(i)",
        "xp.fft.irfft(z)",
        "xp.fft.irfft(z, 12)",
        "xp.fft.irfft2(z, (5, 5), norm='ortho')",
    ],
)
def test_cupy_has_each_call_and_the_values_are_the_same(expression, monkeypatch):
    theirs, ours = pytest.importorskip("cupyx.scipy.fft"), pytest.importorskip("scipy.fft")
    monkeypatch.setitem(sys.modules, "cupyx.scipy.fft", Rehearsal(theirs, ours))
    routine, arrays = routine_in(expression)
    assert_close(routine.call(Rehearsal(), arrays, [routine])[0], routine.apply(*arrays))


def test_the_general_eigensolver_is_left_to_the_host():
    routine, arrays = routine_in("la.eigvals(z[:, :3])")
    with pytest.raises(NotImplementedError):
        routine.call(Rehearsal(), arrays, [routine])

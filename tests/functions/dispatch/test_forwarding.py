"""NumPy's names, submodules and help are there under ours."""

import importlib
import pickle
import pydoc

import numpy as np
import pytest

import lazytensor as lt


@pytest.mark.parametrize("ours, theirs", [(lt, np), (lt.linalg, np.linalg), (lt.fft, np.fft)])
def test_every_name_is_listed_and_starred(ours, theirs):
    public = {name for name in theirs.__all__ if name[0] != "_"}
    starred = {}
    exec(f"from {ours.__name__} import *", starred)
    assert public <= set(dir(ours)) and public <= set(starred)


@pytest.mark.parametrize(
    "name", ["typing", "ma", "ma.core", "polynomial.chebyshev", "exceptions", "strings", "dtypes"]
)
def test_submodules_are_numpys_own(name):
    assert importlib.import_module(f"lazytensor.{name}") is importlib.import_module(f"numpy.{name}")


def test_submodules_that_need_memory_take_tensors():
    from lazytensor.lib import recfunctions
    from lazytensor.lib.stride_tricks import as_strided, sliding_window_view
    from lazytensor.testing import assert_equal

    assert sliding_window_view is lt.sliding_window_view
    assert as_strided is lt.lib.stride_tricks.as_strided
    assert recfunctions.unstructured_to_structured(lt.eye(2))["f1"].tolist() == [0, 1]
    assert_equal({"a": [lt.arange(2), lt.ones(2).sum()]}, {"a": [np.arange(2), 2]})
    with pytest.raises(AssertionError):
        assert_equal(lt.arange(2), lt.ones(2))


@pytest.mark.parametrize("name", ["nothing", "lib.nothing", "sum.x"])
def test_other_submodules_are_not_found(name):
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module(f"lazytensor.{name}")


@pytest.mark.parametrize("name", ["sum", "add", "polyder", "frexp", "matmul", "fft.rfft"])
def test_functions_have_numpys_help_and_pickle(name):
    ours, theirs = eval(f"lt.{name}"), eval(f"np.{name}")
    longest = max(theirs.__doc__.splitlines(), key=len).strip()
    assert longest in pydoc.render_doc(ours)
    assert pickle.loads(pickle.dumps(ours)).__doc__ == ours.__doc__
    assert isinstance(ours, lt.ufunc) == isinstance(theirs, np.ufunc)


def test_limits_keep_their_dtype():
    assert type(lt.finfo(lt.ones(1, "float32")).eps) is np.float32

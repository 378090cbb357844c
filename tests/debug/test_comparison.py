"""compare_platforms names the first op on which two platforms differ."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.ops import table
from lazytensor.ops.pointwise import Unary
from lazytensor.tensor.tensor import result

# A function whose kernel is wrong above 5, as a faulty maths library's might be.
FAULTY = table.Elementwise("faulty", np.negative, real="{0} > 5 ? {0} : -{0}")


def program():
    x = lt.asarray(np.arange(6.0).reshape(2, 3)) + 2
    wrong = result(Unary(FAULTY, x.dtype, x.op))
    return (wrong * 3).sum(axis=0)


def test_first_differing_op_is_named(compiled_platform):
    tensor = program()
    tensor.enqueue("host")
    found = lt.compare_platforms(tensor, compiled_platform.name)
    assert (found.op, found.index, found.values) == ("faulty", (1, 1), (-6.0, 6.0))
    assert [platform.name for platform in found.platforms] == ["host", compiled_platform.name]
    assert found.filename == __file__ and "wrong = result(" in str(found)
    assert lt.compare_platforms(tensor, compiled_platform, atol=100) is None


def test_platforms_that_agree_give_none(compiled_platform):
    x = lt.asarray(np.random.default_rng(0).normal(size=(50, 400)).astype(np.float32))
    tensor = lt.log(lt.sin(x).sum(axis=1))
    assert lt.compare_platforms(tensor, ["host", compiled_platform]) is None
    assert lt.compare_platforms(tensor, compiled_platform, rtol=0).op in ("sin", "sum")
    assert tensor.op.buffer is None


def test_a_nan_that_only_a_kernel_makes_is_flagged(compiled_platform):
    row = table.Elementwise("lossy", np.negative, real="({0} - {0}) / ({0} - {0})")
    tensor = result(Unary(row, np.dtype(float), lt.asarray([1.0, 2.0]).op))
    tensor.enqueue()
    assert "compare_platforms" in str(lt.find_nonfinite(tensor))


def test_dropped_history_is_an_error(compiled_platform, settings):
    settings.history_limit = 0
    tensor = program()
    tensor.enqueue("host")
    (tensor + 1).enqueue("host")
    with pytest.raises(LookupError, match="keep_history"):
        lt.compare_platforms(tensor)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"platforms": "host"}, "two different platforms"),
        ({"platforms": "tpu"}, "unknown platform"),
        ({"rtol": -1}, "rtol must be 0 or more"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        lt.compare_platforms(program(), **arguments)


def test_a_tolerance_is_not_taken_for_platforms():
    with pytest.raises(TypeError, match="platforms must be a name or a list of them"):
        lt.compare_platforms(program(), 0.01)


def test_steps_too_large_to_store_are_owned_up_to(compiled_platform):
    ramp = lt.arange(10.0**6)
    vast = result(Unary(FAULTY, ramp.dtype, (ramp[:, None] + ramp).op))
    with pytest.raises(MemoryError, match="compare a slice"):
        lt.compare_platforms(vast)
    found = lt.compare_platforms(vast[:4, :4], compiled_platform)
    assert found.index == (3, 3) and "too large to store" in str(found)

"""Under `errstate`, a floating-point error reaches the call that makes it, as in NumPy."""

import io

import numpy as np
import pytest

import lazytensor as lt

STATEMENTS = [
    *("1 / zeros", "zeros / zeros", "xp.log(zeros)", "xp.sqrt(zeros - 1)", "huge * huge"),
    *("xp.exp(huge)", "tiny * tiny", "huge ** 2", "(1 / zeros[3], 1)", "counts // 0", "counts % 0"),
    *("ones /= zeros", "huge[1:] *= huge[1:]", "huge[[1, 2]] *= 1e300", "huge[ones > 0] *= 1e300"),
    *("xp.divide(ones, zeros, out=ones)", "xp.log(zeros[::2], out=ones[::2])"),
    *("xp.divide(ones, zeros, out=huge, where=ones > 0)", "xp.multiply.at(huge, [0, 0], 1e300)"),
    *("xp.divide(ones, zeros, out=huge, where=zeros > 0)", "xp.where(zeros > 0, 1 / zeros, 0)"),
    "xp.divide(ones, zeros, out=single, where=zeros > 0)",
    "xp.multiply(huge, ones, out=single, where=zeros > 0)",
    *("huge.sum()", "huge.prod()", "huge.cumsum()", "huge.mean()", "huge.reshape(2, -1).sum(0)"),
    *("huge.astype(xp.float32)", "single[:] = huge", "single += huge", "huge.astype(int)"),
    *("huge @ huge", "huge.reshape(2, -1) @ huge.reshape(-1, 2)", "ones @ ones", "ones.std()"),
    *("spoilt + 1", "spoilt.max()", "ones[:] = spoilt", "spoilt[1:].copy()", "spoilt > 0"),
    *("xp.concatenate([spoilt, ones])", "float(spoilt[0])", "spoilt += 1"),
]


def outcome(xp, statement, size, mode):
    """Which errors a statement meets. `spoilt` was written where its own were ignored."""
    names = {"zeros": 0.0, "ones": 1.0, "huge": 1.5e308, "tiny": 1e-300, "counts": 3}
    names = {name: xp.asarray(np.full(size, value)) for name, value in names.items()}
    names["single"] = xp.ones(size, np.float32)
    with np.errstate(all="ignore"):
        names["spoilt"] = names["ones"] / names["zeros"] + 1
    calls, log = [], io.StringIO()
    handler = log if mode == "log" else lambda kind, flag: calls.append(kind)
    with xp.errstate(all=mode, call=handler):
        try:
            exec(statement, names | {"xp": xp})
        except FloatingPointError as error:
            calls.append(str(error).split(" encountered")[0])
    with np.errstate(all="raise"):
        for array in names.values():
            np.asarray(array)
    return calls + [line.split(" encountered")[0] for line in log.getvalue().splitlines()]


@pytest.mark.parametrize("mode", ["raise", "call", "log"])
@pytest.mark.parametrize("size", [8, 2**16])
def test_each_statement_meets_numpys_errors(size, mode):
    found = {statement: outcome(lt, statement, size, mode) for statement in STATEMENTS}
    assert found == {statement: outcome(np, statement, size, mode) for statement in STATEMENTS}


@pytest.mark.parametrize("statement", ["1 / zeros", "huge[1:] *= 2", "huge.sum()", "spoilt + 1"])
def test_every_platform_raises(platform, statement):
    assert outcome(lt, statement, 2**16, "raise") == outcome(np, statement, 2**16, "raise")


def test_only_the_errors_that_were_asked_for_raise():
    earlier = lt.seterr(divide="raise", invalid="ignore")
    try:
        assert np.isnan((lt.zeros(3) / 0).numpy()).all()
        with pytest.raises(FloatingPointError, match="divide by zero"):
            lt.ones(3) / 0
    finally:
        lt.seterr(**earlier)
    assert np.isinf((lt.ones(3) / 0).numpy()).all()


def test_a_jitted_function_raises_on_a_later_call():
    invert = lt.jit(lambda x: 1 / x)
    assert invert(lt.ones(2)).tolist() == [1, 1]
    with lt.errstate(divide="raise"), pytest.raises(FloatingPointError):
        invert(lt.zeros(2))


def test_work_on_a_huge_expression_stays_lazy():
    ramp = lt.arange(1e6)
    with lt.errstate(all="raise"):
        assert (ramp[:, None] * ramp + 1).read_value((2, 3)) == 7

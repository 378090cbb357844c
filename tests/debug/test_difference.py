"""first_difference names the op, element, run and line at which two runs part."""

import numpy as np
import pytest

import lazytensor as lt


def simulate(steps, when=-1, kick=1e-9, rate=0.1, start=0.0):
    u = lt.asarray(np.arange(64.0).reshape(8, 8) + start * np.eye(8)[::-1])
    v = lt.zeros((8, 8))
    for t in range(steps):
        push = np.zeros((8, 8))
        push[2, 5] = kick * (t == when)
        v += push
        u[1:] += rate * (u[:-1] - u[1:]) + v[1:]
    return u


@pytest.mark.parametrize("when", [0, 9, 250])
def test_a_kick_is_found_at_its_run(when):
    found = lt.first_difference(simulate(300), simulate(300, when))
    assert (found.op, found.index, found.run, found.source) == ("add", (2, 5), when, "v += push")
    assert found.values == (0, 1e-9) and found.complete
    assert "different input[2, 5]: 0.0 against 1e-09" in str(found)


def test_lazy_runs_are_compared_too(platform):
    found = lt.first_difference(simulate(12, 7), simulate(12))
    assert (found.index, found.run, found.source) == ((2, 5), 7, "v += push")


def test_equal_runs_have_none():
    assert lt.first_difference(simulate(100), simulate(100)) is None
    assert lt.first_difference(simulate(100), simulate(100, 50), atol=1e-6) is None
    assert lt.first_difference(lt.asarray([np.nan]), lt.asarray([np.nan])) is None


def test_a_different_constant_or_input_is_named():
    found = lt.first_difference(simulate(50), simulate(50, rate=0.2))
    assert (found.op, found.run) == ("multiply", 0) and "constant: 0.1 against 0.2" in str(found)
    found = lt.first_difference(simulate(50), simulate(50, start=1.0))
    assert (found.op, found.index, found.values) == ("input", (0, 7), (7, 8))


def test_different_programs_part_where_their_values_do():
    x = lt.asarray([1.0, 4.0])
    found = lt.first_difference(lt.sqrt(x) + 1, lt.square(x) + 1)
    assert (found.op, found.index, found.values) == ("sqrt", (1,), (2, 16))
    assert "The second has square there" in str(found)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match=r"shapes \(2,\) and \(3,\) differ"):
        lt.first_difference(lt.ones(2), lt.ones(3))
    with pytest.raises(ValueError, match="rtol must be 0 or more"):
        lt.first_difference(lt.ones(2), lt.ones(2), rtol=-1)
    with pytest.raises(TypeError, match="atol must be a number, not '1e-9'"):
        lt.first_difference(lt.ones(2), lt.ones(2), atol="1e-9")
    with pytest.raises(TypeError, match="not ndarray"):
        lt.first_difference(lt.ones(2), np.ones(2))


def test_a_loop_of_one_step_is_compared_as_far_as_it_has_run():
    assert lt.first_difference(simulate(50), simulate(1)) is None
    assert lt.first_difference(simulate(1), simulate(50, 20)) is None
    assert lt.first_difference(simulate(1, 0), simulate(50)).source == "v += push"


def test_different_calls_each_have_their_own_line():
    def run(is_kicked):
        u = lt.ones(8)
        for t in range(40):
            u *= 0.5
            if is_kicked and t == 30:
                u[5] = 7
            u = u + 1
        return u

    found = lt.first_difference(run(False), run(True))
    assert (found.op, found.run, found.source) == ("multiply", 30, "u *= 0.5")
    assert "The second has write there" in str(found) and "u[5] = 7" in str(found)

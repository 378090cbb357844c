"""A write through a loan shows in the tensor, and in nothing that was made before it."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.runtime.counters import counters


def through_buffer(tensor):
    if sys.version_info < (3, 12):
        return np.asarray(tensor.data)
    return np.asarray(memoryview(tensor))


@pytest.fixture(params=[np.asarray, np.from_dlpack, through_buffer], ids=lambda f: f.__name__)
def lend(request):
    return request.param


@pytest.fixture(params=["small", "large", "past the history limit"])
def values(request, settings):
    if request.param.startswith("past"):
        settings.history_limit = 1 << 16
    rows = 4 if request.param == "small" else 256
    return np.arange(rows * 256.0).reshape(rows, 256)


def stored(tensor):
    tensor.enqueue()
    return tensor


EARLIER = {
    "pending": lambda t: t * 1,
    "evaluated": lambda t: stored(t * 1),
    "deep": lambda t: (t + 1).T.copy().T - 1,
    "copy": lambda t: t.copy(),
    "reshaped copy": lambda t: stored(t.reshape(-1).copy()).reshape(t.shape),
    "numpy": lambda t: t.numpy(),
    "buffer": lambda t: t.enqueue(),
    "array": np.array,
    "jit": lambda t: lt.jit(lambda x: x * 1)(t),
}


@pytest.mark.parametrize("made", EARLIER)
@pytest.mark.parametrize("keeps", [False, True], ids=["dropped", "kept"])
def test_a_write_shows_in_the_tensor_and_its_views_alone(lend, values, made, keeps):
    t = lt.asarray(values) * 1
    view, earlier = stored(t.T[1:]), EARLIER[made](t)
    loan = lend(t)
    loan[2, 3] = -1
    loan = loan if keeps else None
    assert t[2, 3] == view[2, 2] == t.read_value((2, 3)) == t.min() == -1
    assert_array_equal(earlier, values)


def test_each_use_sees_the_writes_made_so_far(lend, values):
    t, seen = lt.asarray(values), []
    whole, row = lend(t), lend(t[1])
    for step in range(4):
        (whole[1] if step % 2 else row)[0] = step
        seen.append((t * 1, t[1] * 1, t[1, 0], t.numpy()))
        assert whole[1, 0] == row[0] == step
    for step, (all_of_it, part, element, array) in enumerate(seen):
        assert all_of_it[1, 0] == part[0] == element == array[1, 0] == step


@pytest.mark.parametrize("wrap", [lambda function: function, lt.jit], ids=["plain", "jit"])
def test_a_write_to_the_tensor_changes_no_loan(lend, values, wrap):
    @wrap
    def advance(u):
        u[1:] += 1

    t, frames = lt.asarray(values), []
    for _ in range(6):
        frames.append((lend(t), lend(t[2])))
        advance(t)
        t.enqueue()
    for step, (whole, row) in enumerate(frames):
        assert_array_equal(whole[1:], values[1:] + step)
        assert_array_equal(row, values[2] + step)


@pytest.mark.parametrize("view", [lambda a: a[1], lambda a: a.T, lambda a: a[1:, ::3], np.ravel])
def test_a_view_is_lent_with_numpys_strides(lend, values, view):
    t, expected = lt.asarray(values), values.copy()
    loan = lend(view(t))
    assert loan.strides == view(t).strides == view(expected).strides
    loan += 1
    view(expected)[...] += 1
    assert_array_equal(t, expected)


def test_a_jitted_function_follows_a_captured_tensors_loan(lend, values):
    t = lt.asarray(values)
    shifted = lt.jit(lambda x: x + t[0, 0] + t.min())
    first, loan = shifted(lt.zeros(2)), lend(t)
    for step in (-1, -2):
        loan[0, 0] = step
        assert shifted(lt.zeros(2)).tolist() == [2 * step] * 2
    assert first.tolist() == [0, 0]


def test_a_loan_keeps_the_pin(values, lend):
    t = lt.asarray(values, device="native")
    lend(t)[0, 0] = 5
    assert (t.device, (t + 1).enqueue().platform.name, t[0, 0]) == ("native", "native", 5)


def test_a_loan_that_only_reads_keeps_the_history(lend):
    t = lt.sqrt(lt.asarray([4.0, 9.0]))
    assert lend(t).sum() == 5
    assert t.explain(1).op == "sqrt"


def test_a_loan_of_borrowed_memory_spares_what_was_made_before(lend, values):
    source = values.copy()
    t = lt.asarray(source, copy=False)
    earlier = t + 0
    lend(t)[0, 0] = -1
    t += 1
    assert (t[0, 0], earlier[0, 0], source[0, 1]) == (0, 0, 1)


def test_a_scalar_is_lent_as_a_copy():
    total = lt.arange(4.0).sum()
    np.asarray(total)[()] = 0
    assert total == 6


def only_writes(t, lend):
    for i in range(len(t)):
        lend(t[i])[:] = i


def reads_then_writes(t, lend):
    for i in range(1, len(t)):
        t[i] = lend(t[i - 1]) + 1


def holds_a_row(t, lend):
    for i in range(1, len(t)):
        row = lend(t[i - 1])
        t[i] = row + 1


def holds_two_rows_and_writes_both_ways(t, lend):
    for i in range(1, len(t)):
        above, row = lend(t[i - 1]), lend(t[i])
        row[1:] = above[1:] + 1
        t[i, 0] = t[i, 1]


def reads_beside_a_whole_loan(t, lend):
    whole = lend(t)
    for i in range(1, len(t)):
        whole[i] = float(t[i - 1].max()) + 1


def ends_with_many_rows(t, lend):
    holds_a_row(t[:9], lend)
    for i, row in enumerate([lend(row) for row in t]):
        row[:] = i


LOOPS = only_writes, reads_then_writes, holds_a_row, holds_two_rows_and_writes_both_ways


@pytest.mark.parametrize("loop", [*LOOPS, reads_beside_a_whole_loan, ends_with_many_rows])
def test_a_loop_that_lends_a_row_a_step_copies_a_few_arrays(lend, loop, monkeypatch):
    from lazytensor.tensor import loans

    t, same_bits, compared = lt.asarray(np.zeros((256, 1024))), loans.same_bits, []
    monkeypatch.setattr(loans, "same_bits", lambda *a: compared.append(1) or same_bits(*a))
    before = counters.allocated_bytes
    loop(t, lend)
    assert (t.numpy() == np.arange(256)[:, None]).all()
    assert len(compared) + (counters.allocated_bytes - before) / t.nbytes < 24

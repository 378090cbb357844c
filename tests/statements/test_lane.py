"""The compiled lane answers as NumPy does, errors and warnings included."""

import gc
import itertools
import operator
import random
import warnings
import weakref

import numpy as np
import pytest

import lazytensor as lt

NAMES = "lt le eq ne gt ge add sub mul truediv floordiv mod and_ or_ xor lshift rshift pow iadd"
WHOLES = [0, 1, -1, 7, 31, 100, -128, 255, 2**31 - 1, -(2**31), 2**53 + 1, 2**63 - 1]
REALS = [0.0, -0.0, 2.5, -1e-200, 1e200, 2.0**53, np.inf, np.nan]


def outcome(function, *operands):
    """What a call gives or raises, and what it warns of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = function(*operands)
            array = np.asarray(found)
            found = array.dtype, array.shape, repr(array.tolist()), np.isscalar(found)
        except (TypeError, ValueError, OverflowError, IndexError) as error:
            found = [isinstance(error, each) for each in (TypeError, ValueError, IndexError)]
    return found, [str(each.message) for each in caught]


def scalars():
    for code in "?", "u1", "i1", "i4", "i8", "u8":
        yield from np.unique(np.array(WHOLES).astype(code))
    yield from np.array(REALS)
    yield from (np.float32(1.5), np.complex128(1 + 2j))


@pytest.mark.parametrize("name", NAMES.split())
def test_operators_on_scalars(name):
    symbol, numpys = getattr(operator, name), list(scalars())
    ours = [lt.asarray([each])[0] for each in numpys]
    plain = [*WHOLES, *REALS, True, 2**64, 1j]
    pairs = [*zip(numpys, ours, strict=True)]
    cases = [*itertools.product(pairs, pairs)]
    for pair, number in itertools.product(pairs, plain):
        cases += [(pair, (number, number)), ((number, number), pair)]
    for (a, x), (b, y) in random.Random(0).sample(cases, 700):
        if name != "pow" or abs(complex(b)) < 1000:
            assert outcome(symbol, x, y) == outcome(symbol, a, b), (a, b)


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize("function", [bool, float, operator.index, operator.neg, abs, len, list])
def test_functions_of_one_scalar(function):
    for scalar in [np.float64(0.25), *scalars()]:
        assert outcome(function, lt.asarray([scalar])[0] * True) == outcome(function, scalar * True)


def test_iteration_sees_writes_and_gives_views():
    def program(xp):
        x, rows = xp.arange(40.0) + 0, xp.ones((20, 3)) + 0
        for k, (number, row) in enumerate(zip(x, rows, strict=False)):
            x[k + 1] += number
            row *= number
        first, second, third = rows[-1]
        return x.tolist(), rows.tolist(), first + second * third

    assert [program(lt), program(lt)] == [program(np)] * 2


def random_key(rng, xp):
    def whole():
        number = rng.choice([0, 1, 2, -1, -3, 4, -5, 2**70])
        return rng.choice([number, number, xp.arange(-9, 9)[number + 9] if number < 9 else number])

    def part():
        ends = [rng.choice([None, whole()]) for _ in range(3)]
        rare = rng.choice([None, None, ..., True, 1.0, np.uint8(1), xp.asarray([2, -1, 0])])
        return rng.choice([whole(), whole(), slice(*ends), slice(*ends), slice(None), rare])

    parts = tuple(part() for _ in range(rng.randint(0, 3)))
    return parts[0] if len(parts) == 1 and rng.random() < 0.7 else parts


@pytest.mark.parametrize("shape", [(5,), (4, 3), (3, 1, 4)])
def test_subscripts(shape):
    def program(xp, seed):
        rng = random.Random(seed)
        array = xp.asarray(np.arange(np.prod(shape)).reshape(shape).astype(rng.choice("dlfB")))
        view = array[rng.choice([slice(None), slice(None, None, -1)])]
        key, other = random_key(rng, xp), random_key(rng, xp)
        value = rng.choice([7, 2.5, 300, np.float32(3), array[0], None])

        def write():
            view[key] = view[other] if value is None else value
            return array

        return outcome(lambda: view[key]), outcome(write)

    for seed in range(600):
        assert program(lt, seed) == program(np, seed), seed


def test_a_scalar_that_is_held_is_not_used_again():
    x = lt.arange(100.0)
    kept = [x[k] * 2 for k in range(100)]
    numbers = [(x[k] + 1).item() for k in range(100)]
    assert kept == [*range(0, 200, 2)] and numbers == [*range(1, 101)]


def test_a_dead_tensor_keeps_nothing():
    x = lt.ones(1000) * 2
    view, called = x[1:], []
    references = weakref.ref(view, called.append), weakref.ref(x._array)
    del x, view
    assert [each() for each in references] == [None, None] and called


def test_a_tensor_that_is_made_while_garbage_is_cleared_is_not_cleared():
    x, kept = lt.arange(100.0), []

    def six():
        return x[3] * 2

    for _ in range(5):
        # This uses up the spares.
        kept += [six() for _ in range(200)]
        cycle = [np.ones(3)]
        weakref.finalize(cycle[0], lambda kept=kept: kept.append(six()))
        cycle += [cycle, *(six() for _ in range(30))]
        del cycle
        gc.collect(1)
    assert [*map(float, kept)] == [6] * 1005

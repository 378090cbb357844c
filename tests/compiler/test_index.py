"""The index simplifier, against the same arithmetic done on every value of the variables."""

import itertools
import random

import numpy as np
import pytest

from lazytensor.compiler.codegen.text import Text
from lazytensor.regions.index import CLAMP, QUOTIENT, Index, Var

EXTENTS = [1, 2, 3, 4, 5, 6, 8, 12]
FACTORS = [1, -1, 2, 3, 4, 6, 8, 12, 24, -2, -5, 7, 0]


def evaluated(index, grid):
    total = index.constant
    for term, coefficient in index.terms.items():
        if isinstance(term, Var):
            value = grid[term]
        elif term.kind == CLAMP:
            value = np.clip(evaluated(term.inner, grid), term.low, term.high)
        else:
            inner = evaluated(term.inner, grid)
            assert np.all(inner >= 0), "kernels divide without a sign"
            value = inner // term.detail if term.kind == QUOTIENT else inner % term.detail
        total = total + coefficient * value
    return total


def as_written(index, grid):
    """The value of the index's C text, which is Python too once its functions are given."""
    names = {variable: variable.level for variable in grid}
    scope = {variable.level: values for variable, values in grid.items()}
    scope |= {"quotient": np.floor_divide, "residue": np.remainder}
    scope |= {"smaller": np.minimum, "larger": np.maximum}
    scope["wrapped"] = lambda a, b: np.where(a < b, a, a - b)
    return eval(Text({}, most_numbers=0).index(index, names), scope)


def combined(rng, first, second):
    """A random operation on two indices, each of which comes with its values worked out plainly."""
    (a, x), (b, y) = first, second
    k, d, low = rng.choice(FACTORS), rng.choice([*EXTENTS, 7, 16, 24]), rng.randint(-3, 8)
    forms = [
        lambda: (a * k + b, x * k + y),
        lambda: (a * d + b, x * d + y),
        lambda: (low - a, low - x),
        lambda: (a - b + low, x - y + low),
        lambda: (a // d, x // d),
        lambda: (a % d, x % d),
        lambda: (a // d * d * k + b + a % d * k, x * k + y),
        lambda: (a.clamped(low, low + d), np.clip(x, low, low + d)),
    ]
    return rng.choice(forms)()


def expressions(rng, grid, count):
    """Indices that build on one another."""
    known = [(Index.of(variable), values) for variable, values in grid.items()]
    for _ in range(count):
        first = known[-1] if rng.random() < 0.6 else rng.choice(known)
        known.append(combined(rng, first, rng.choice(known)))
        yield known[-1]


def grid_of(variables):
    return dict(zip(variables, np.indices([v.extent for v in variables]), strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_values_bounds_and_text(seed):
    rng = random.Random(seed)
    for _ in range(400):
        grid = grid_of([Var(name, rng.choice(EXTENTS)) for name in "ijk"])
        for index, expected in expressions(rng, grid, 8):
            assert np.all(evaluated(index, grid) == expected), index
            assert np.all(as_written(index, grid) == expected), index
            assert index.low <= expected.min() and expected.max() <= index.high, index
            for axis, variable in enumerate(grid):
                steps = np.diff(expected, axis=axis)
                assert variable in index.free or not steps.any()
                assert index.stride(variable) is None or np.all(steps == index.stride(variable))


@pytest.mark.parametrize("seed", range(2))
def test_splitting_a_variable(seed):
    rng = random.Random(seed)
    for _ in range(300):
        outer, inner, other = (Var(name, rng.choice(EXTENTS)) for name in "abj")
        whole = Var("i", outer.extent * inner.extent)
        grid = grid_of([outer, inner, other])
        before = {whole: grid[outer] * inner.extent + grid[inner], other: grid[other]}
        for index, expected in expressions(rng, before, 6):
            split = index.substituted({whole: Index.of(outer) * inner.extent + Index.of(inner)})
            assert np.all(evaluated(split, grid) == expected), index


def test_a_reshape_and_its_inverse_leave_no_division():
    for rows, columns, width in itertools.product([2, 3, 8], [2, 5, 6], [2, 3, 4, 7]):
        row, column = Index.of(Var("i", rows)), Index.of(Var("j", columns))
        offset = row * columns + column
        assert (offset // columns, offset % columns) == (row, column)
        assert offset // width * width + offset % width == offset

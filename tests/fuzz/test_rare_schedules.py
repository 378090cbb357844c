"""Shapes for the schedules that random programs seldom reach."""

import pytest

from tests.transforms import fuzzing

from .running import verify
from .test_programs import target

# Each is the shapes of `a` and `b`, and an expression.
CASES = {
    "ragged product": ((2, 65, 33), (33, 97), "xp.add(xp.matmul(a, b), 1)"),
    "large product": ((1025, 19), (1027, 19), "xp.matmul(a, xp.transpose(b))"),
    "split sum": ((300_007,), (1,), "xp.sum(xp.multiply(a, b))"),
    "split columns": ((70_001, 5), (5,), "xp.argmax(xp.add(a, b), axis=0)"),
    "rows in lanes": (
        (300, 1025),
        (1025,),
        "xp.subtract(a, xp.sum(xp.add(a, b), axis=1)[:, None])",
    ),
    "short rows": ((9001, 7), (7,), "xp.subtract(a, xp.max(xp.add(a, b), axis=1)[:, None])"),
    "transposed tiles": ((3, 129, 65), (65, 129), "xp.add(xp.flip(a, 2), xp.transpose(b))"),
}


@pytest.mark.parametrize("name", ["native", "emulated"])
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_numpy(case, name):
    first, second, expression = CASES[case]
    statements = [
        f"a = xp.asarray(data(0, {first}, 'float32', 'small'))",
        f"b = xp.asarray(data(1, {second}, 'float32', 'small'))",
        f"check({expression})",
    ]
    verify(statements, target(name))


def test_a_serial_fold_inside_lanes_on_its_own_variable(scheduled_platform):
    """A derivative of this program has a fold of folds, inside a sweep of the same length."""
    assert fuzzing.check(1069, scheduled_platform)["differences"] == 1

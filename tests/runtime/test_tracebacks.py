"""The traceback of a mistake ends at the user's line, where the compiled core is in use."""

import traceback

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.tensor import core

pytestmark = pytest.mark.skipif(
    not core.IS_COMPILED, reason="Python's own frames can't be left out"
)

MISTAKES = [
    "x + lt.ones(4)",
    "x @ lt.ones(4)",
    "x[7]",
    "x[:] = lt.ones(4)",
    "x += 1j",
    "x.reshape(2, 2)",
    "x.sum(axis=3)",
    "lt.sqrt(x, x, x)",
    "lt.broadcast_to(x, (2, 2))",
    "lt.linalg.inv(lt.zeros((2, 2)))",
    "x.read_value(9)",
    "np.sum(x, axis=3)",
]


def files_in_traceback(statement):
    code, names = compile(statement, "mistaken.py", "exec"), {"lt": lt, "np": np, "x": lt.ones(3)}
    for _ in range(20):
        with pytest.raises((IndexError, TypeError, ValueError)) as caught:
            exec(code, names)
        yield [frame.filename for frame in traceback.extract_tb(caught.tb)[1:]]


@pytest.mark.parametrize("statement", MISTAKES)
def test_a_mistake_ends_at_its_line_lazy_or_hot(statement):
    assert all(files == ["mistaken.py"] for files in files_in_traceback(statement))


def test_a_users_own_frames_stay():
    files = next(files_in_traceback("lt.fromfunction(lambda k: int('x'), (2,))"))
    assert files.count("mistaken.py") == 2


def test_full_tracebacks_can_be_asked_for(settings):
    settings.tracebacks = "full"
    assert len(next(files_in_traceback(MISTAKES[0]))) > 1

"""Generated C, under AddressSanitizer and UBSan."""

import os
import subprocess
import sys

import pytest

from ..faults.processes import finish, start

# A float that is out of range gives an unspecified integer, as in NumPy, so that cast is let be.
COMPILER = "cc -fsanitize=address,undefined -fno-sanitize-recover=all"
# Blocks from the pool are padded, which would hide a small overrun.
PROGRAMS = """
    from lazytensor.runtime import pool
    from tests.fuzz import running
    from tests.fuzz.test_programs import sample

    pool._LEAST_POOLED = float("inf")
    del running.LOWERED["in_place"]["_LEAST_POOLED"]
    sample("native", range(200, 200 + {count}), large_share=40)
"""
OVERRUN = """
    from lazytensor.compiler.codegen.text import Text

    right = Text.element
    Text.element = lambda *given, **named: right(*given, **named)[:-1] + " + 1]"
    (lt.asarray(np.ones(1000)) * 2).enqueue("native")
"""


@pytest.fixture
def sanitized():
    found = subprocess.run(["cc", "-print-file-name=libasan.so"], capture_output=True, text=True)
    if sys.platform != "linux" or not os.path.isabs(library := found.stdout.strip()):
        pytest.skip("the C compiler has no AddressSanitizer")
    return {"CC": COMPILER, "LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0"}


def test_random_programs_are_clean(sanitized):
    count = int(os.environ.get("SANITIZED_PROGRAMS", 8))
    finish(start(PROGRAMS.format(count=count), **sanitized))


def test_an_overrun_of_one_element_is_seen(sanitized):
    _, errors = start(OVERRUN, **sanitized).communicate()
    assert "heap-buffer-overflow" in errors

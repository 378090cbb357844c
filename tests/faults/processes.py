"""Runs a script in an interpreter of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def start(script, **variables):
    """The script finds `np` and `lt` imported, and no platform chosen for it."""
    inherited = {name: value for name, value in os.environ.items() if name != "LAZYTENSOR_PLATFORM"}
    return subprocess.Popen(
        [sys.executable, "-c", "import numpy as np, lazytensor as lt\n" + textwrap.dedent(script)],
        cwd=ROOT,
        env=inherited | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """What a script printed, once it has ended with success and no complaint."""
    try:
        output, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, ""), output + errors
    return output


def run(script, **variables):
    return finish(start(script, **variables))
